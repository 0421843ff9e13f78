"""Generated supervision for the head scores, so that nobody has to label anything. No environment of agmr uses it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.records import Episode, Memory, Message, Placement, Segment, Step, Task


@dataclass(frozen=True)
class Example:
    """An episode, with the id of each step's key context: the segment that its action needs, or "" if none does."""

    episode: Episode
    keys: tuple[str, ...]


def generate_examples(kind: str = "chores", count: int = 6, seed: int = 0) -> list[Example]:
    """`count` conversations of one of KINDS."""
    rng = random.Random(seed)
    return [KINDS[kind](rng) for _ in range(count)]


_Steps = list[tuple[str, str]]
_CHORES = "You do chores in a house."
_THINGS = ("mug", "towel", "lantern", "basket", "kettle", "jacket", "vase", "radio", "pillow", "bucket", "tray", "hat")
_PLACES = ("shelf", "bench", "cupboard", "desk", "porch", "attic", "dresser", "pantry", "cellar", "wardrobe")
_FETCH = (
    ("walk to the {start}", "On the {start} you see a {thing} and a {other}."),
    ("take the {thing} from the {start}", "You are holding the {thing}."),
)
_CARE = (
    ("rinse the {thing} in the basin", "Water runs over it."),
    ("dry the {thing} with a cloth", "It is no longer wet."),
    ("weigh the {thing} on the scales", "The needle settles."),
    ("wrap the {thing} in paper", "The paper crinkles."),
    ("dust the {thing} with a brush", "A grey cloud rises."),
    ("inspect the {thing} under the lamp", "You find no cracks."),
    ("label the {thing} with a pen", "The ink dries."),
    ("warm the {thing} by the stove", "It feels warm."),
)
_STOW = (
    ("carry the {thing} to the {end}", "On the {end} you see a {other}."),
    ("leave the {thing} on the {end}", "You put it down."),
)


def _chore(rng: random.Random) -> Example:
    """A chore as memory, and the same with other things as the episode. A key is the step with the same verb."""
    plan = [*_FETCH, *rng.sample(_CARE, 3), *_STOW]

    def chore() -> tuple[str, _Steps]:
        words = rng.sample(_THINGS, 2) + rng.sample(_PLACES, 2)
        names = dict(zip(("thing", "other", "start", "end"), words, strict=True))
        task = "Tidy the {thing} from the {start} away to the {end}.".format(**names)
        return task, [(action.format(**names), seen.format(**names)) for action, seen in plan]

    memory = from_steps("chore", *chore())
    task, steps = chore()
    return Example(replayed(_CHORES, memory, Task("chore", task), steps), tuple(s.id for s in memory.segments))


_VERBS = (
    ("walk to", "unlatch", "lift", "set"),
    ("approach", "unlock", "grab", "drop"),
    ("move to", "search", "collect", "stow"),
    ("visit", "uncover", "fetch", "leave"),
)
_STATIONS = (("wash", "basin"), ("warm", "stove"), ("weigh", "scales"), ("polish", "wheel"), ("mend", "workbench"))


def _search(rng: random.Random) -> Example:
    """A chore that starts with a search, so the memory repeats its verbs and the episode strays from it."""
    (go, open_, take, put), (treat, station) = rng.choice(_VERBS), rng.choice(_STATIONS)

    def chore() -> tuple[str, _Steps]:
        (wanted, *others), (end, *kinds) = rng.sample(_THINGS, 6), rng.sample(_PLACES, 3)
        thing, steps = f"{wanted} {rng.randint(1, 3)}", _Steps()
        spots = [f"{kind} {n}" for kind in kinds for n in range(1, rng.randint(2, 3))]
        for spot in spots:
            held = [f"{other} {rng.randint(1, 3)}" for other in rng.sample(others, 2)] + [thing] * (spot == spots[-1])
            if rng.random() < 0.4:
                steps += [(f"{go} {spot}", f"The {spot} is shut."), (f"{open_} {spot}", f"Inside: {', '.join(held)}.")]
            else:
                steps += [(f"{go} {spot}", f"At the {spot}: {', '.join(held)}.")]
        return f"{treat.capitalize()} a {wanted} and bring it to the {end}.", [
            *steps,
            (f"{take} {thing} off {spots[-1]}", f"You now hold the {thing}."),
            (f"{go} {station} 1", f"The {station} 1 is free."),
            (f"{treat} {thing} at {station} 1", f"The {thing} is ready."),
            (f"{go} {end} 1", f"At the {end} 1: {others[0]} 1."),
            (f"{put} {thing} onto {end} 1", f"The {thing} is in its place."),
        ]

    memory = from_steps("search", *chore())
    task, steps = chore()
    ending = tuple(segment.id for segment in memory.segments[-5:])
    return Example(replayed(_CHORES, memory, Task("search", task), steps), ("",) * (len(steps) - 5) + ending)


_TOPICS = ("a refund", "a repair", "a late parcel", "a new address", "a gift", "a discount", "a lost key", "a bill")
_DEMANDS = (
    "the order number and the date of purchase", "a photograph of the damage", "the full name and date of birth",
    "the last four digits of the card", "a signed form from the manager", "the membership tier and account id",
    "an explicit confirmation before any change", "the reason for the request", "a telephone number for the courier",
)  # fmt: skip
_REPLIES = ("I can help with that. Please give me {}.", "Certainly. First I will need {}.", "Could you provide {}?")


def _policy(rng: random.Random) -> Example:
    """A list of rules as memory, and a customer whose every request falls under one."""
    rules = list(zip(rng.sample(_TOPICS, 8), rng.sample(_DEMANDS, 8), strict=True))
    lines = [f"- If the customer asks about {topic}, the agent must first obtain {demand}." for topic, demand in rules]
    turns = [
        (row, f"I have a question about {rules[row][0]}.", rng.choice(_REPLIES).format(rules[row][1]))
        for row in rng.sample(range(8), 5)
    ]
    return _dialogue("You are a shop's support agent. Follow this policy.", lines, turns)


def _needles(rng: random.Random) -> Example:
    """Needle questions: each asks for one of several facts, which can only be copied."""
    facts = list(zip(rng.sample(_THINGS, 8), rng.sample(_PLACES, 8), rng.sample(range(100, 1000), 8), strict=True))
    lines = [f"The {thing} is kept in {place} {number}." for thing, place, number in facts]
    turns = [(row, f"Where is the {facts[row][0]} kept?", lines[row]) for row in rng.sample(range(8), 7)]
    return _dialogue("Answer each question from these notes.", lines, turns)


def _dialogue(system: str, lines: Sequence[str], turns: Sequence[tuple[int, str, str]]) -> Example:
    """Each turn is the row of its key, a question and the answer."""
    segments, placements, messages, steps = [], [], list[Message](), []
    for row, line in enumerate(lines):
        system += f"\n{line}"
        segments.append(Segment(f"s{row}", line))
        placements.append(Placement(f"s{row}", 0, len(system) - len(line), len(system), len(system)))
    for _, question, answer in turns:
        messages += [Message("user", question), Message("assistant", answer)]
        steps.append(Step(len(messages), answer))
    memory, opening = Memory("notes", "", tuple(segments)), Message("system", system)
    episode = Episode(Task("dialogue", ""), memory, (opening, *messages), tuple(placements), tuple(steps))
    return Example(episode, tuple(f"s{row}" for row, _, _ in turns))


KINDS: dict[str, Callable[[random.Random], Example]] = {
    "chores": _chore,
    "searches": _search,
    "policies": _policy,
    "needles": _needles,
}
