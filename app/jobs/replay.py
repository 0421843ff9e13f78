"""The gate that replays a measured log, and stores what the heads read under the edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from agmr.app.jobs.ablate import critical_step
from agmr.app.jobs.analyze import read_episode
from agmr.app.results.breaches import with_breaches_failed
from agmr.app.setup.models import model_of
from agmr.app.setup.settings import OnProgress, PathLike
from agmr.cache.store import Store
from agmr.interp.context.actions import is_taken, wanted_case
from agmr.interp.context.splice import edit_episode
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Episode, Verdict
from agmr.interp.repair.gates import Attempt
from agmr.interp.repair.replay import Replay


@dataclass(frozen=True)
class StoredReplay:
    analysis: Analysis
    others: Sequence[Analysis]
    min_gain: float
    model: PathLike | Model | None
    store: Store | None
    progress: OnProgress
    endpoint: Endpoint | None = None

    def judge(self, attempt: Attempt) -> Verdict:
        attempt, edited = self._aimed(attempt), edit_episode(attempt.episode, attempt.edits)
        model, failed = model_of(self.analysis, self.model), partial(with_breaches_failed, store=self.store)
        moved = attempt.episode.memory != self.analysis.episode.memory
        before = failed(self._read_again(model, attempt.episode) if moved else self.analysis)
        self.progress(0, 2, "Replaying the log with the edit and without it")
        gate = Replay(model, list(map(failed, self.others)), self.min_gain, self.endpoint)
        verdict = gate.judge(replace(attempt, episode=before.episode, episode_id=before.id))
        if not self.store:
            return verdict
        self.progress(1, 2, "Reading the heads under the edit")
        return replace(verdict, rerun=self._read_again(model, edited).id)

    def _aimed(self, attempt: Attempt) -> Attempt:
        """With the critical step and the action wanted there. A bad one is refused before the model loads."""
        analysis, step, wanted = self.analysis, attempt.step, attempt.wanted
        found = next((finding.wanted for finding in analysis.findings if step in (None, finding.step)), "")
        if not wanted and found and not is_taken(analysis.episode, critical_step(analysis, step), found):
            wanted = found
        if wanted:
            step = critical_step(analysis, step)
            wanted_case(analysis.episode, step, wanted)
        elif not attempt.only_shortens:
            raise InputError("a replay needs the action that the agent should have taken: give it with --wanted")
        return replace(attempt, step=step, wanted=wanted)

    def _read_again(self, model: Model, episode: Episode) -> Analysis:
        source, u = self.analysis.id, self.analysis.utilization
        note = f"these are the actions of episode {source}, read again under an edited memory"
        return read_episode(model, episode.read_again(source, note), u.heads, u.query, self.store)
