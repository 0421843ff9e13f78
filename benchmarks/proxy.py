"""How often a shortlist from small proxies and the text holds the rule behind a larger model's answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

from agmr.app.runtime.guided import table_cases
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_embedder, as_model
from agmr.app.setup.settings import DEFAULT_EMBEDDER, DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.agent.cases import labelled_case, placed
from agmr.interp.context.edits import apply_edits
from agmr.interp.context.prompt import episode_prompts
from agmr.interp.envs.dataset import Dataset
from agmr.interp.evidence.experiments import step_influences
from agmr.interp.evidence.interventions import steerable
from agmr.interp.evidence.probes import OptionChoice, leads, read_probes
from agmr.interp.evidence.utilization import measure, utilization_matrix
from agmr.interp.protocols import Model, Steerable
from agmr.interp.records import Case, Edit, Floats, digest
from agmr.interp.repair.shortlist import joint_evidence, nearness, text_evidence, top
from benchmarks.banking import write_task
from benchmarks.faithfulness import Estimate
from benchmarks.replays import public_file

AGENT = "HuggingFaceTB/SmolLM3-3B"
_GROUP = 10  # decisions whose evidence is stored together


@dataclass(frozen=True)
class ProxyReport:
    """By way of ranking: how often its first rule, and one of its first three, is the one whose cut costs most.

    `wrong` is the top three's figure on the `mistakes` alone: the decisions that the agent got wrong.
    """

    agent: str
    decisions: int
    mistakes: int
    rules: int
    top1: dict[str, Estimate]
    top3: dict[str, Estimate]
    wrong: dict[str, Estimate]


def bench_proxy(
    *,
    agent: PathLike | Model = AGENT,
    proxies: Sequence[PathLike | Model] = (DEFAULT_MODEL,),
    data: PathLike | None = None,
    seed: int = 0,
    split: Literal["dev", "test"] = "test",
    decisions: int = 60,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> ProxyReport:
    """The agent answers Banking77 queries under a rulebook, and again with each rule cut. The benchmark resumes."""
    opened, embedder = as_store(store), as_embedder(DEFAULT_EMBEDDER)
    with TemporaryDirectory() as folder:
        options = write_task("rulebook", seed, Path(data or public_file("labelled")), Path(folder))
        env = Dataset(options["data"], options["memory"], options["instructions"])
        labelled = table_cases(env, Path(options["data"]), split)[:decisions]

    def stored(model: Model, name: object, compute: Callable[[], Floats]) -> Floats:
        key = f"proxy-{digest(model.info.identity, env.name, split, decisions, name)}"
        if (found := opened.checkpoint(key, dict)) is None:
            opened.put_checkpoint(key, found := {"values": compute().tolist()})
        return np.array(found["values"], np.float32)

    acting, memory = steerable(as_model(agent)), labelled[0].episode.memory
    answers = labelled[0].episode.steps[0].options
    chosen = [answers[int(n)] for n in stored(acting, "answers", partial(_answers, acting, labelled))]
    cases = [
        replace(labelled_case(env, memory, case.episode.task, answer), wanted="")
        for case, answer in zip(labelled, chosen, strict=True)
    ]

    def without(id_: str) -> Floats:
        cut = apply_edits(memory, [Edit("prune", id_)])
        return leads(acting, [OptionChoice.of(acting, replace(c, episode=placed(env, c.episode, cut))) for c in cases])

    left = []
    for done, segment in enumerate(reversed(memory.segments)):  # from the last, so that each reuses the KV cache
        progress(done, len(memory.segments), f"Cutting each rule for {acting.info.name}")
        left.append(stored(acting, segment.id, partial(without, segment.id)))
    truth, text = np.array(left[::-1]).argmin(axis=0), [text_evidence(embedder, case) for case in cases]
    ways = {"embeddings": [nearness(embedder, case) for case in cases], "text": text}
    for proxy in map(steerable, map(as_model, proxies)):
        evidence, name = [], proxy.info.name.rpartition("/")[2]
        for start in range(0, len(cases), _GROUP):
            progress(start, len(cases), f"Reading the decisions with {name}")
            group = partial(_evidence, proxy, cases[start : start + _GROUP], opened)
            evidence += list(stored(proxy, (chosen, start), group))
        ways[f"C of {name}"], ways[f"influence of {name}"] = map(list, zip(*evidence, strict=True))
        ways[f"shortlist with {name}"] = [joint_evidence(own, *pair) for own, pair in zip(text, evidence, strict=True)]
    mistakes = [n for n, case in enumerate(labelled) if chosen[n] != case.wanted]

    def hits(count: int, among: Sequence[int]) -> dict[str, Estimate]:
        found = {way: [float(truth[n] in top(rows[n], count)) for n in among] for way, rows in ways.items() if among}
        return {way: Estimate.of(values, ()) for way, values in found.items()}

    every = range(len(cases))
    figures = hits(1, every), hits(3, every), hits(3, mistakes)
    return ProxyReport(acting.info.name, len(cases), len(mistakes), len(memory.segments), *figures)


def _answers(model: Steerable, cases: Sequence[Case]) -> Floats:
    """The number of the option that the model chooses in each case."""
    probes = [OptionChoice.of(model, case) for case in cases]
    found = zip(cases, probes, read_probes(model, probes), strict=True)
    return np.array(
        [c.episode.steps[0].options.index(p.chosen(picks) or c.wanted) for c, p, picks in found], np.float32
    )


def _evidence(proxy: Steerable, cases: Sequence[Case], store: Store) -> Floats:
    """As `analyze` and `explain` measure them: [case, share or influence, segment]."""
    heads = pick_heads(proxy, None, "action", store, quiet)
    used = (measure(proxy, case.episode.memory, episode_prompts(proxy, case.episode), heads) for case in cases)
    shares = [utilization_matrix(own, "share")[:, 0] for own in used]
    return np.stack([shares, [values for _, values in step_influences(proxy, cases, "all")]], axis=1)
