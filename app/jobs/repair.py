"""Search for edits that fix stored episodes' failed steps, or that slim their memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from agmr.app.jobs.ablate import critical_step
from agmr.app.memory.entries import DecidedVerdict
from agmr.app.results.breaches import breaches_of
from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.results.origins import origin_of
from agmr.app.runtime.journals import stored_journal
from agmr.app.setup.fingerprint import part_key
from agmr.app.setup.models import as_embedder, model_of
from agmr.app.setup.settings import DEFAULT_EMBEDDER, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.actions import measured_cases, wanted_case
from agmr.interp.context.edits import net_edits
from agmr.interp.context.prompt import is_measured
from agmr.interp.errors import InputError
from agmr.interp.evidence.fidelity import proxy_note_until
from agmr.interp.evidence.interventions import steerable
from agmr.interp.protocols import Embedder, Model
from agmr.interp.records import Analysis, Case, Verdict
from agmr.interp.repair.gates import Attempt
from agmr.interp.repair.rankers import RANKERS, make_ranker
from agmr.interp.repair.replay import StepOnlyReplay
from agmr.interp.repair.search import Repair, Search
from agmr.interp.ticks import moving


@dataclass(frozen=True)
class Repaired(Repair):
    """`verdict` holds all kept edits as one set, on the first episode. It is None if nothing was kept."""

    verdict: DecidedVerdict | None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"verdict": self.verdict and self.verdict.to_dict()}


def repair(
    episodes: str | Analysis | Sequence[str | Analysis],
    *,
    step: int | None = None,
    wanted: str | None = None,
    budget: int | None = None,
    max_memory_tokens: int | None = None,
    ranker: str = "text",
    embedder: str | Embedder = DEFAULT_EMBEDDER,
    model: PathLike | Model | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> Repaired:
    """Try edits to the episodes' one memory, and keep those that fix more steps than they break. No file is changed.

    `step` and `wanted` are about the first episode. The others bring the wanted actions of their findings, and every
    step that went well must stay as it is. `budget` is the tokens that the model may read. With a store, it resumes.
    """
    given = [episodes] if isinstance(episodes, str | Analysis) else list(episodes)
    if not given:
        raise InputError("name at least one episode to repair")
    if ranker not in RANKERS:
        raise InputError(f"unknown ranker {ranker!r}: choose among {', '.join(RANKERS)}")
    opened = store_for(given[0], store)
    first, *others = results = list({(r := as_result(one, opened)).id: r for one in given}.values())
    for result in results:
        _require_repairable(result, first, opened)
    cases = [
        *_cases(first, step, wanted, opened),
        *(case for other in others for case in _cases(other, None, None, opened)),
    ]
    if not cases or (max_memory_tokens is None and not any(case.wanted for case in cases)):
        raise InputError("no step has a wanted action: give --step and --wanted, or --max-memory-tokens to slim")
    progress(0, 0, "Loading the model")
    loaded, embed = steerable(model_of(first, model)), as_embedder(embedder)
    journal = stored_journal(opened, loaded.info, cases, part_key(embedder, embed))
    with moving(progress, in_tokens=True) as report:
        ranking, limits = make_ranker(ranker, loaded, embed), (budget, max_memory_tokens)
        search = Search(loaded, embed, ranking, StepOnlyReplay(loaded), *limits, journal=journal, report=report)
        found = search.repair(cases)
    if verdict := _verdict(first, found):
        verdict = replace(verdict, proxy=proxy_note_until(loaded, first, cases[0].step))
    if opened and verdict:
        opened.put_verdict(verdict)
    return Repaired(**vars(found), verdict=DecidedVerdict.of(verdict) if verdict else None)


def _require_repairable(result: Result, first: Result, store: Store | None) -> None:
    if store and origin_of(result.id, store).held_out:
        raise InputError(f"episode {result.id} is a test task's, and no edit may come from one")
    if not result.episode.placements:
        raise InputError(f"episode {result.id} had no memory in its prompt, so there is nothing to repair")
    if result.episode.memory.version != first.episode.memory.version:
        raise InputError(f"episodes {first.id} and {result.id} had different memories; repair one memory at a time")


def _cases(result: Result, step: int | None, wanted: str | None, store: Store | None) -> list[Case]:
    """The steps with a wanted action, and then those that went well."""
    episode, labelled = result.episode, dict[int, Case]()
    faults = [
        (breach.step, breach.wanted) for breach in breaches_of(result, store) if is_measured(episode.steps[breach.step])
    ]
    faults += [(finding.step, finding.wanted) for finding in result.findings if finding.step is not None]
    for t, action in faults if wanted is None else ():
        if action and step in (None, t):
            with suppress(InputError):  # a reflector may want the very action that was taken
                labelled[t] = wanted_case(episode, t, action)
    if wanted is not None:
        step = critical_step(result, step)
        labelled[step] = wanted_case(episode, step, wanted)
    if step is not None and not labelled:
        episode.step(step)
        raise InputError(f"say with --wanted what the agent should have done at step {step}")
    doubted = {*labelled, *(t for t, _ in faults)}
    sound = (case for case in measured_cases(episode) if case.step not in doubted)
    return [*labelled.values(), *(case for case in sound if not episode.steps[case.step].rejected)]


def _verdict(first: Result, found: Repair) -> Verdict | None:
    """Only slimming can break more than it fixes, and it is then not accepted."""
    if not (edits := net_edits(first.episode.memory, found.memory)):
        return None
    fixed, broken = sum(len(k.verdict.fixed) for k in found.kept), sum(len(k.verdict.broken) for k in found.kept)
    change = found.tokens_after - found.tokens_before
    said = f"The search tried {found.tried} edits. Steps fixed: {fixed}. Regressions: {broken}. Tokens: {change:+d}."
    return Attempt(first.episode, edits, first.id).verdict(
        "replayed", "accepted" if broken <= fixed else "rejected", said, token_change=change
    )
