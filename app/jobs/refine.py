"""Run tasks with a memory, or refine the memory on them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from agmr.app.render.tables import frame, html_table
from agmr.app.results.episode import Result
from agmr.app.results.trials import Trial
from agmr.app.runtime.runner import open_runner
from agmr.app.runtime.training import Training
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.runs import Finished, Played
from agmr.cache.store import Store
from agmr.interp.context.edits import describe_edits
from agmr.interp.errors import map_past_waits
from agmr.interp.protocols import Environment, Model
from agmr.interp.records import Analysis, Split
from agmr.interp.repair.loop import diagnose

if TYPE_CHECKING:
    from pandas import DataFrame

_TRIAL_COLUMNS = ("committed", "reward_before", "reward_after", "tokens_before", "tokens_after", "before", "after")


@dataclass(frozen=True)
class Refinement:
    """Each task's first episode, and every trial of an edit."""

    run: str
    bank: str
    tasks: tuple[Finished, ...]
    trials: tuple[Trial, ...]

    @property
    def commits(self) -> int:
        return sum(trial.committed for trial in self.trials)

    @property
    def rollbacks(self) -> int:
        return len(self.trials) - self.commits

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"commits": self.commits, "rollbacks": self.rollbacks}

    def to_pandas(self) -> DataFrame:
        """One row for each trial."""
        return frame(
            {
                "memory": t.memory,
                "pattern": t.finding and t.finding.pattern,
                "edits": describe_edits(t.edits),
                **{name: getattr(t, name) for name in _TRIAL_COLUMNS},
            }
            for t in self.trials
        )

    def _repr_html_(self) -> str:
        return html_table(self.to_pandas(), f"{self.commits} committed and {self.rollbacks} rolled back")


def run(
    env: str | Environment = "runbook",
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    tasks: int = 10,
    seed: int = 0,
    split: Split = "train",
    bank: str | None = None,
    settings: Settings | None = None,
    progress: OnProgress = quiet,
) -> list[Result]:
    """Play tasks with the bank as it stands, and measure C. Episodes are diagnosed unless they are test tasks."""
    with open_runner("run", env, model, store, seed, settings, progress) as runner:
        chosen, bank = runner.tasks(split, tasks), bank or runner.bank_name
        with runner.running("run", bank=bank, split=split) as job:

            def diagnosed(analysis: Analysis) -> Result:
                if split != "test" and analysis.episode.memory.segments:
                    analysis = diagnose(analysis, runner.reflector, runner.refiner)
                    runner.store.put_findings(analysis)
                return Result.of(analysis)

            nearest = runner.nearest(chosen, runner.seeded_bank(job, bank).memories())
            results = map_past_waits(diagnosed, runner.play_all(job, Played(split), nearest, "Playing tasks"))
            runner.report(job, len(chosen), len(chosen), "Finished")
            return results


def refine(
    env: str | Environment = "runbook",
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    tasks: int = 20,
    seed: int = 0,
    bank: str | None = None,
    settings: Settings | None = None,
    progress: OnProgress = quiet,
) -> Refinement:
    """Run the AGMR loop on training tasks. The same call resumes where it stopped, and a larger `tasks` goes on."""
    with open_runner("refine", env, model, store, seed, settings, progress) as runner:
        chosen, bank = runner.tasks("train", tasks), bank or runner.bank_name
        with runner.running("refine", bank=bank) as job:
            seeded = runner.seeded_bank(job, bank)
            finished = Training(runner, job, seeded, runner.loop(job, chosen)).on(chosen)
            trials = tuple(Trial.of(job.trial(id_), id_) for task in finished for id_ in task.trials)
            return Refinement(job.id, bank, tuple(finished), trials)
