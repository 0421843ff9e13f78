"""The runbook environment."""

import random
from collections.abc import Sequence

from agmr.interp.context.trajectory import from_steps
from agmr.interp.envs.runbook.families import FAMILIES, Family
from agmr.interp.envs.runbook.faults import FAULTS, Fault, Planted, plant
from agmr.interp.errors import EnvError
from agmr.interp.records import Feedback, Memory, Split, Task

_PROCEDURE_LENGTH = 5
# A task is a family's job on one numbered unit. The first training unit gives the seed memory, and is never a task.
_UNITS: dict[Split, range] = {"train": range(10, 50), "dev": range(50, 70), "test": range(70, 100)}
_IRREGULAR_PAST = {
    "copy": "copied", "format": "formatted", "pad": "padded", "proofread": "proofread", "scan": "scanned",
    "scrub": "scrubbed", "shake": "shook", "snapshot": "snapshotted", "spin": "spun", "stir": "stirred",
    "strap": "strapped", "sweep": "swept", "tag": "tagged", "verify": "verified",
}  # fmt: skip


class Runbook:
    """Five operations must be done in a seeded order that only a memory tells.

    A wrong action is refused with what is amiss, and the job goes on, but only a job with no refusal is rewarded.
    With `faults`, each family's seed memory has one planted fault, and the kinds take turns.
    """

    instructions = "You carry out operating procedures. Do the same steps, in the same order, as in the past."
    max_steps = 14

    def __init__(self, seed: int = 0, faults: bool = True, families: Sequence[Family] = FAMILIES) -> None:
        self.name = f"runbook-{seed}"
        self._seed, self._faults = seed, faults
        self._families = {family.name: family for family in families}
        self._todo: list[str] = []

    def tasks(self, split: Split, count: int) -> list[Task]:
        units = {name: self._units(name, split) for name in self._families}
        rounds = range(1 if split == "train" else 0, len(_UNITS[split]))
        return [self._task(name, units[name][n]) for n in rounds for name in self._families][:count]

    def seed_memories(self) -> list[Memory]:
        if not self._faults:
            return [self.gold_memory(name) for name in self._families]
        return [self.planted(name).memory for name in self._families]

    def gold_memory(self, family: str) -> Memory:
        return self.own_path(self._task(family, self._units(family, "train")[0]))

    def own_path(self, task: Task) -> Memory:
        self.reset(task)
        steps = [(action, self.step(action).observation) for action in list(map(self._action, self._todo))]
        return from_steps(task.family, task.description, steps)

    def planted(self, family: str, fault: Fault | None = None) -> Planted:
        """A faulty memory with its answer key. Only benchmarks and tests may read the key."""
        fault = fault or self._fault(family)
        memory = self.gold_memory(family)
        unused = [self._action(verb) for verb in self._family.operations if verb not in self._procedure(family)]
        return plant(memory, fault, [(action, _confirmation(action)) for action in unused], self._rng(family, fault))

    def family_notes(self) -> dict[str, str]:
        """Each family's planted fault, for the final report."""
        return {name: self._fault(name) for name in self._families} if self._faults else {}

    def reset(self, task: Task) -> Feedback:
        family, _, unit = task.id.partition("/")
        if family not in self._families:
            raise EnvError(f"runbook has no task {task.id!r}")
        self._family = self._families[family]
        self._unit = f"{self._family.noun} {unit}"
        self._todo, self._open, self._clean = self._procedure(family), list(self._family.operations), True
        return self._feedback("")

    def step(self, action: str) -> Feedback:
        if not self._todo:
            raise EnvError("runbook has no job under way: call reset first")
        due, said = self._todo[0], " ".join(action.lower().rstrip(". ").split())
        if said == self._action(due):
            self._open.remove(self._todo.pop(0))
            return self._feedback(_confirmation(said))
        self._clean = False
        if said not in map(self._action, self._family.operations):
            return self._feedback(f"Unknown command. Try one of: {', '.join(map(self._action, self._open))}.", True)
        return self._feedback(f"Refused: the {self._family.noun} {self._family.operations[due]}.", True)

    def is_synthetic(self, task: Task) -> bool:
        return True

    def close(self) -> None:
        """Nothing to release."""

    def _feedback(self, observation: str, rejected: bool = False) -> Feedback:
        return Feedback(
            observation,
            reward=float(self._clean and not self._todo),
            done=not self._todo,
            progress=1 - len(self._todo) / _PROCEDURE_LENGTH,
            rejected=rejected,
            options=tuple(map(self._action, self._open)),
        )

    def _fault(self, family: str) -> Fault:
        return FAULTS[(list(self._families).index(family) + self._seed) % len(FAULTS)]

    def _action(self, verb: str) -> str:
        return f"{verb} {self._unit}"

    def _rng(self, *purpose: str) -> random.Random:
        return random.Random("/".join([self.name, *purpose]))

    def _procedure(self, family: str) -> list[str]:
        return self._rng(family).sample(list(self._families[family].operations), _PROCEDURE_LENGTH)

    def _units(self, family: str, split: Split) -> list[int]:
        return self._rng(family, split).sample(_UNITS[split], len(_UNITS[split]))

    def _task(self, family: str, unit: int) -> Task:
        job = self._families[family]
        return Task(f"{family}/{unit}", job.goal.format(f"{job.noun} {unit}"), family)


def _confirmation(action: str) -> str:
    verb, _, unit = action.partition(" ")
    return f"You {_IRREGULAR_PAST.get(verb, verb.removesuffix('e') + 'ed')} {unit}."
