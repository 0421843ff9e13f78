"""How often `explain` names the segment that masking every one would name, on real policy logs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import get_args

import numpy as np

from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.context.actions import at_step
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.evidence.experiments import MASK, shortlist, step_influences
from agmr.interp.evidence.interventions import steerable
from agmr.interp.evidence.margins import totals
from agmr.interp.evidence.probes import WholeAction
from agmr.interp.evidence.utilization import measure, utilization_matrix
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Floats, Reach, digest
from benchmarks.faithfulness import Estimate
from benchmarks.replays import public_file, short_openings

_GROUP = 7  # steps whose gradients are taken and stored together


@dataclass(frozen=True)
class ExplainReport:
    """`top1` is how often each way names the segment whose masking costs most, over the steps where one matters.

    The logs share one policy, so the intervals resample logs.
    """

    model: str
    dtype: str
    logs: int
    steps: int
    segments: int
    top1: dict[str, Estimate]


def bench_explain(
    *,
    log: PathLike | None = None,
    logs: int = 28,
    tokens: int = 260,
    steps: int | None = None,
    reaches: Sequence[Reach] = get_args(Reach),
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> ExplainReport:
    """The steps within `tokens` of the system prompt, in the first `logs` conversations of `log` that differ.

    `steps` scores only the first so many.
    By default `log` is tau-bench's airline runs, from $AGMR_TEST_DATA. Every pass is stored, so the benchmark resumes.
    """
    loaded, opened = steerable(as_model(model)), as_store(store)
    episodes = short_openings(loaded, log or public_file("failures", "taubench_gpt4o_airline.json.xz"), logs, tokens)
    cases = [Case(episode, step) for episode in episodes for step in range(len(episode.steps))]
    probes, texts = [WholeAction.of(loaded, case) for case in cases], [s.text for s in episodes[0].memory.segments]
    heads, key = (
        pick_heads(loaded, None, "action", opened, progress),
        digest(loaded.info.identity, list(map(asdict, episodes))),
    )

    def stored(name: str, compute: Callable[[], Floats]) -> Floats:
        if (found := opened.checkpoint(f"{key}-{name}", dict)) is None:
            opened.put_checkpoint(f"{key}-{name}", found := {"values": compute().tolist()})
        return np.array(found["values"], np.float32)

    def margins(bias: Sequence[float]) -> Floats:
        """The cases are of several logs, which share one reading of their system prompt."""
        return totals(loaded.score([probe.readings[0] for probe in probes], bias))

    def influences(group: Sequence[int], reach: Reach) -> Floats:
        return np.array([values for _, values in step_influences(loaded, [cases[n] for n in group], reach)])

    def shares(case: Case) -> Floats:
        prompts = episode_prompts(loaded, at_step(case.episode, case.step))
        return utilization_matrix(measure(loaded, case.episode.memory, prompts, heads), "share")[:, 0]

    whole, drops = stored("whole", partial(margins, ())), np.zeros((len(texts), len(cases)), np.float32)
    for done, row in enumerate(reversed(range(len(texts)))):
        progress(done, len(texts), "Masking each segment")
        bias = np.where(np.arange(len(texts)) == row, MASK, 0).tolist()
        drops[row] = whole - stored(f"mask-{row}", partial(margins, bias))
    if not len(scored := np.flatnonzero(drops.max(axis=0) > MATTERS)[:steps]):
        raise InputError(f"masking no segment cost an action {MATTERS} nats: nothing to compare")
    named = dict[str, list[int]]()
    for done, n in enumerate(scored):
        progress(done, len(scored), "Taking gradients")
        share = stored(f"share-{digest(heads)}-{n}", partial(shares, cases[n]))
        ways = {"C": share.argmax(), "C's top three, masked": _best(np.argsort(-share)[:3].tolist(), drops[:, n])}
        for reach in reaches:
            group = scored[done - done % _GROUP :][:_GROUP].tolist()
            values = stored(f"{reach}-{digest(group)}", partial(influences, group, reach))[done % _GROUP]
            ways[f"explain, reach {reach}"] = _best(shortlist(values, share, False), drops[:, n])
            ways[f"influence alone, reach {reach}"] = values.argmax()
        ways |= {
            "BM25": bm25_scores(cases[n].taken, texts).argmax(),
            "one fixed segment, the best": np.bincount(drops[:, scored].argmax(axis=0)).argmax(),
        }
        for way, top in ways.items():
            named.setdefault(way, []).append(int(top))
    truth, groups = drops[:, scored].argmax(axis=0), [cases[n].episode.task.id for n in scored]
    top1 = {way: Estimate.of((truth == rows).astype(float).tolist(), groups) for way, rows in named.items()}
    return ExplainReport(loaded.info.name, loaded.info.dtype, len(episodes), len(scored), len(texts), top1)


def _best(rows: Sequence[int], drops: Floats) -> np.intp:
    return np.intp(max(rows, key=lambda row: drops[row]))
