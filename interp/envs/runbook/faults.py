"""Plant one fault in a memory, so that its diagnosis has a known right answer."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from agmr.interp.context.trajectory import ACTION, action_of
from agmr.interp.records import Memory, Pattern, Segment

Fault = Literal["stale", "buried", "distractor", "filler", "missing"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
PATTERN_OF: dict[Fault, Pattern] = {
    "stale": "attended-but-wrong",
    "buried": "missed",
    "distractor": "distracted",
    "filler": "redundant",
    "missing": "absent",
}
_CHATTER = (
    "The night shift left the handover notes in the blue folder",
    "The canteen closes early on Fridays",
    "A visitor from head office asked about parking",
    "The meeting room is booked for most of the week",
    "The coffee machine upstairs has been mended",
    "Holiday requests are due by the end of the month",
    "The weather was poor and the bus was late",
    "New badges will be handed out at reception",
)


@dataclass(frozen=True)
class Planted:
    """The answer key. `segment` is the faulty one or, for a missing step, the one that follows the gap."""

    memory: Memory
    fault: Fault
    segment: str


def plant(memory: Memory, fault: Fault, wrong_steps: Sequence[tuple[str, str]], rng: random.Random) -> Planted:
    """`wrong_steps` are actions that the procedure does not use, each with the observation of its success."""
    segments = list(memory.segments)
    at = rng.randrange(1, len(segments) - 1)
    step, (wrong, seen) = segments[at], rng.choice(wrong_steps)
    first, second = rng.sample(_CHATTER, 2)
    if fault == "stale":
        segments[at] = Segment("", f"{ACTION} {wrong}", seen)
    elif fault == "buried":
        prose = f"Note: {first}, and at some point we had to {action_of(step)} as well. {second}."
        segments[at] = Segment("", prose)
    elif fault == "distractor":
        segments.insert(at, Segment("", f"{ACTION} {wrong}\n(copied from another team's job)", seen))
    elif fault == "filler":
        # Filler must be harmless. Between two steps it is not: a small model then skips the second.
        at = rng.choice([0, len(segments)])
        segments.insert(at, Segment("", f"Note: {first}. {second}."))
    else:
        del segments[at]
    # Ids and sources are dealt afresh, so that neither gives the fault away.
    dealt = tuple(replace(s, id=f"s{n}", source=f"{memory.name}, step {n}") for n, s in enumerate(segments))
    return Planted(replace(memory, segments=dealt), fault, dealt[at].id)
