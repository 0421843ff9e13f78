"""The demo: the paper's loop on five planted faults, and a repair that influence finds and the text control misses."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from agmr.app.jobs.analyze import read_episode
from agmr.app.jobs.explain import explain
from agmr.app.jobs.refine import Refinement, refine
from agmr.app.runtime.guided import Searcher, table_cases
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.runtime.journals import stored_journal
from agmr.app.setup.models import as_embedder, as_model
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, Settings, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.agent.cases import labelled_case, placed
from agmr.interp.envs.dataset import Dataset
from agmr.interp.envs.runbook.faults import FAULTS
from agmr.interp.evidence.experiments import Explanation
from agmr.interp.evidence.interventions import steerable
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Memory
from agmr.interp.repair.checks import Checker
from agmr.interp.repair.search import Repair

# Both parts are illustrations: the world, the deal of tickets and the budget were chosen because they show the effect.
_SEED = 100
_SAMPLES = Path(__file__).with_name("samples")
_BUDGET = 2800


@dataclass(frozen=True)
class Contest:
    """The same search under two rankers, on a help desk's past tickets, every one of which is filed correctly.

    `right` counts each method's right answers among `held_out` new tickets. `explanation` is of a training `ticket`
    that only `guided` fixed, if there is one.
    """

    memory: Memory
    repairs: dict[str, Repair]
    held_out: int
    right: dict[str, int]
    ticket: str = ""
    taken: str = ""
    explanation: Explanation | None = None


@dataclass(frozen=True)
class Demo(Refinement):
    contest: Contest | None  # None for a model that has no gradient

    def to_dict(self) -> dict[str, Any]:
        plain = super().to_dict()
        if self.contest:
            plain["contest"]["repairs"] = {name: repair.to_dict() for name, repair in self.contest.repairs.items()}
        return plain


def demo(
    *, model: PathLike | Model = DEFAULT_MODEL, store: PathLike | Store = DEFAULT_STORE, progress: OnProgress = quiet
) -> Demo:
    progress(0, 0, "Loading the model")
    loaded, opened = as_model(model), as_store(store)
    settings = Settings(batch=1)  # so that the viewer shows one repair after another
    loop = refine(
        "runbook", model=loaded, store=opened, tasks=len(FAULTS), seed=_SEED, bank="demo", settings=settings,
        progress=progress,
    )  # fmt: skip
    return Demo(
        **vars(loop), contest=contest(steerable(loaded), opened, progress) if hasattr(loaded, "gradient") else None
    )


def contest(model: Steerable, store: Store, progress: OnProgress) -> Contest:
    data, settings = _SAMPLES / "helpdesk.csv", Settings(budget=_BUDGET)
    env, embedder = (
        Dataset(data, _SAMPLES / "helpdesk.md", "Name the queue for a help desk ticket."),
        as_embedder(settings.embedder),
    )
    (memory,) = env.seed_memories()
    training, held_out = (table_cases(env, data, split) for split in ("train", "test"))
    repairs = {
        method: Searcher(method, model, embedder, env, settings, store, progress).search(training)
        for method in ("guided-text", "guided")
    }
    progress(0, 0, "Scoring new tickets")
    seen, unseen = (
        Checker(model, cases, partial(placed, env), stored_journal(store, model.info, cases))
        for cases in (training, held_out)
    )
    memories = {"unedited": memory} | {method: repair.memory for method, repair in repairs.items()}
    found = Contest(
        memory, repairs, len(held_out), {name: unseen.check(memory).right() for name, memory in memories.items()}
    )
    first, text, guided = map(seen.check, memories.values())
    only = {*first.failures()} & {*text.failures()} - {*guided.failures()}
    if not only:
        return found
    case = first.cases[max(only, key=lambda n: first.leads[n])]
    episode = replace(
        labelled_case(env, memory, case.episode.task, case.taken).episode,
        reward=0,
        origin="helpdesk",
        agent=model.info.name,
    )
    result = read_episode(model, episode, pick_heads(model, None, "action", store, progress), "action", store)
    explanation = explain(result, 0, wanted=case.wanted, model=model, store=store, progress=progress)
    return replace(found, ticket=episode.task.description, taken=case.taken, explanation=cast(Explanation, explanation))
