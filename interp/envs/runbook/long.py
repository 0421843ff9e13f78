"""`runbook-long`: a rule that is given at the start, and matters only after many routine steps."""

import random
from collections.abc import Sequence

from agmr.interp.envs.runbook.families import FAMILIES, Family
from agmr.interp.errors import EnvError, InputError
from agmr.interp.records import Feedback, Split, Task

_QUEUES: dict[Split, range] = {"train": range(100, 400), "dev": range(400, 600), "test": range(600, 900)}
_OTHER_WORDS = ("A siren wails", "A warning bell sounds", "A klaxon blares", "An emergency signal goes off")
_SPREAD = 5  # so that no schedule can count on the step


class LongRunbook:
    """Tickets name each routine operation. After `delay` to `delay` + 4 of them an alarm rings, and names none.

    Only the rule tells what to do then, and only that action is rewarded; it ends the episode. A wrong one at a ticket
    is refused, and the queue moves on. Each task has a rule of its own, so no other episode can tell it.
    With `reworded`, the alarm is told in words that its rule does not have.
    """

    instructions = "You work through a queue, with one action a turn. Do what each ticket says, and keep to the rules."

    def __init__(
        self, seed: int = 0, delay: int = 20, families: Sequence[Family] = FAMILIES, reworded: bool = False
    ) -> None:
        if delay < 0:
            raise InputError(f"delay must be 0 or more, not {delay}")
        self.name, self.max_steps = f"runbook-long{'-reworded' * reworded}-{delay}-{seed}", delay + _SPREAD
        self._seed, self._delay, self._reworded = seed, delay, reworded
        self._families = {family.name: family for family in families}
        self._queue: list[tuple[str, str]] = []

    def tasks(self, split: Split, count: int) -> list[Task]:
        numbers = random.Random(f"{self._seed}/{split}").sample(_QUEUES[split], len(_QUEUES[split]))
        names = list(self._families)
        pairs = ((names[n % len(names)], number) for n, number in enumerate(numbers[:count]))
        return [Task(f"{name}/{number}", f"Clear queue {number}.", name) for name, number in pairs]

    def reset(self, task: Task) -> Feedback:
        if (family := self._families.get(task.id.partition("/")[0])) is None:
            raise EnvError(f"runbook-long has no task {task.id!r}")
        # The delay is no part of the seed, so a task has the same rule and first tickets at any delay.
        rng, self._family = random.Random(f"{self._seed}/{task.id}"), family
        ruled, *routine = rng.sample(list(family.operations), len(family.operations))
        self._length = self._delay + rng.randrange(_SPREAD) + 1
        tickets = [(rng.choice(routine), f"{family.noun} {rng.randrange(10, 100)}") for _ in range(self._length)]
        self._queue = [*tickets[:-1], (ruled, tickets[-1][1])]
        self._alarm = rng.choice(_OTHER_WORDS) if self._reworded else "The alarm rings"
        return self._next(f"Rule: if the alarm rings, {ruled} the {family.noun}.\n")

    def step(self, action: str) -> Feedback:
        if not self._queue:
            raise EnvError("runbook-long has no job under way: call reset first")
        right = " ".join(action.lower().rstrip(". ").split()) == " ".join(self._queue.pop(0))
        if self._queue:
            return self._next("" if right else "Refused: that was not the ticket. ", not right)
        said = "The alarm stops." if right else "Refused: that breaks the rule."
        return Feedback(said, float(right), True, 1 - (not right) / self._length, not right)

    def state_key(self) -> int:
        """Two tickets in a row can ask for the same action."""
        return len(self._queue)

    def is_synthetic(self, task: Task) -> bool:
        return True

    def close(self) -> None:
        """Nothing to release."""

    def _next(self, before: str, rejected: bool = False) -> Feedback:
        verb, unit = self._queue[0]
        due = f"Ticket: {verb} {unit}." if len(self._queue) > 1 else f"{self._alarm} at {unit}."
        options = tuple(f"{operation} {unit}" for operation in self._family.operations)
        return Feedback(before + due, progress=1 - len(self._queue) / self._length, rejected=rejected, options=options)
