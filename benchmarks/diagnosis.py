"""How often the diagnosis names a planted fault. Every case counts, also where the agent slips for its own reasons."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from statistics import fmean
from typing import Literal

from agmr.app.results.statistics import mean_interval
from agmr.app.runtime.episodes import play
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_model
from agmr.app.setup.plugins import make_refiner, make_reflector
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.agent.rollout import Agent
from agmr.interp.context.trajectory import accepted_steps, action_of, transfer
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.envs.runbook.families import TUNING_FAMILIES, UNSEEN_FAMILIES
from agmr.interp.envs.runbook.faults import FAULTS, PATTERN_OF, Planted
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Episode, Head, Query
from agmr.interp.repair.loop import diagnose


@dataclass(frozen=True)
class DiagnosedCase:
    episode: str
    world: str
    task: str
    planted: str
    found: str
    located: bool
    located_by_feedback: bool = False


@dataclass(frozen=True)
class DiagnosisReport:
    """`feedback_accuracy` is the rival of `segment_accuracy`: a rule that reads only the environment's feedback."""

    model: str
    n: int
    segment_accuracy: float
    segment_interval: tuple[float, float]
    macro_f1: float
    f1: dict[str, float]
    confusion: dict[str, dict[str, int]]
    cases: tuple[DiagnosedCase, ...]
    feedback_accuracy: float = 0.0


def bench_diagnosis(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    families: Literal["unseen", "tuning"] = "unseen",
    seeds: Iterable[int] = range(1000, 1004),
    heads: str | Sequence[Head] | None = None,
    query: Query = "action",
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> DiagnosisReport:
    """Episodes are stored as they finish, so the benchmark resumes."""
    model, store = as_model(model), as_store(store)
    agent = Agent(model, pick_heads(model, heads, query, store, progress), query)
    chosen = UNSEEN_FAMILIES if families == "unseen" else TUNING_FAMILIES
    worlds = [Runbook(seed, families=chosen) for seed in seeds]
    todo = [(env, *pair) for env in worlds for pair in product(env.tasks("train", len(chosen)), FAULTS)]
    cases = []
    for done, (env, task, fault) in enumerate(todo):
        progress(done, len(todo), f"Diagnosing {task.id}")
        planted = env.planted(task.family, fault)
        analysis = diagnose(
            play(agent, env, store, task, planted.memory), make_reflector(Settings(), model), make_refiner(Settings())
        )
        store.put_findings(analysis)
        cases.append(_case(analysis, planted))
    truth, found = [case.planted for case in cases], [case.found for case in cases]
    f1, located = f1_by_label(truth, found), [float(case.located) for case in cases]
    confusion = {label: dict(Counter(case.found for case in cases if case.planted == label)) for label in f1}
    interval = mean_interval(located, [f"{case.world} {case.task}" for case in cases])
    scores = (fmean(located), interval, fmean(f1.values()), f1, confusion)
    by_feedback = fmean(case.located_by_feedback for case in cases)
    return DiagnosisReport(model.info.name, len(cases), *scores, tuple(cases), by_feedback)


def _case(analysis: Analysis, planted: Planted) -> DiagnosedCase:
    """A missing step is located by the segment after its gap. Naming sound segments as redundant too is a miss."""
    found, named = "none", tuple[str, ...]()
    for finding in analysis.findings:
        found = finding.pattern
        named = (finding.before,) if found == "absent" else finding.segments[: None if found == "redundant" else 1]
    located = named == (planted.segment,) and (found == "absent") == (planted.fault == "missing")
    episode, pattern = analysis.episode, PATTERN_OF[planted.fault]
    return DiagnosedCase(
        analysis.id, episode.origin, episode.task.id, pattern, found, located, _by_feedback(episode) == planted.segment
    )


def _by_feedback(episode: Episode) -> str:
    """The first segment that departs from the steps that the environment accepted."""
    accepted = [
        transfer(action, episode.task.description, episode.memory.task) for action, _ in accepted_steps(episode)
    ]
    pairs = zip_longest(episode.memory.segments, accepted)
    return next((segment.id for segment, action in pairs if segment and action_of(segment) != action), "")


def f1_by_label(truth: Sequence[str], found: Sequence[str]) -> dict[str, float]:
    """F1 for each true label. An answer outside those labels counts as a miss."""
    pairs = list(zip(truth, found, strict=True))
    return {
        label: 2 * pairs.count((label, label)) / (truth.count(label) + found.count(label))
        for label in dict.fromkeys(truth)
    }
