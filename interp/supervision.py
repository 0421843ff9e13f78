"""A generated supervision set for the head score, so that nobody has to label anything.

Each example shows one household chore as memory, and the same chore with other things as the episode. A step's key
context is the memory's step with the same verb. No environment of agmr uses these chores.
"""

from __future__ import annotations

import random

from agmr.interp.heads import Example
from agmr.interp.records import Message
from agmr.interp.trajectory import ACTION, from_steps, system_message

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


def generate_examples(count: int = 6, seed: int = 0) -> list[Example]:
    """`count` conversations, of seven pairs each."""
    rng = random.Random(seed)
    return [_example(rng) for _ in range(count)]


def _example(rng: random.Random) -> Example:
    plan = [*_FETCH, *rng.sample(_CARE, 3), *_STOW]

    def chore() -> tuple[str, list[tuple[str, str]]]:
        names = dict(
            zip(("thing", "other", "start", "end"), rng.sample(_THINGS, 2) + rng.sample(_PLACES, 2), strict=True)
        )
        task = "Tidy the {thing} from the {start} away to the {end}.".format(**names)
        return task, [(action.format(**names), seen.format(**names)) for action, seen in plan]

    system, placements = system_message("You do chores in a house.", from_steps("chore", *chore()))
    task, steps = chore()
    messages, keys = [system, Message("user", f"Task: {task}")], []
    for (action, seen), placement in zip(steps, placements, strict=True):
        keys.append((len(messages), placement))
        messages += [Message("assistant", f"{ACTION} {action}"), Message("user", f"Observation: {seen}")]
    return Example(tuple(messages), tuple(keys))
