"""Episodes an hour on a llama.cpp server, beside our own batch."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch

from agmr.app.runtime.runner import open_runner
from agmr.app.setup.settings import OnProgress, PathLike, Settings, quiet
from agmr.cache.runs import Played
from agmr.interp.agent.rollout import Decoding
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Floats
from benchmarks.llama_server import llama_server, write_gguf
from benchmarks.workload import bench_heads, warm_model

_WAYS = {"batch, with C": (False, True), "server": (True, False), "server, with C": (True, True)}


@dataclass(frozen=True)
class Way:
    """`speedup` is in steps an hour over the batch, and `same` counts the episodes that had the batch's turns."""

    seconds: float
    steps: int
    episodes_an_hour: float
    speedup: float
    same: int


@dataclass(frozen=True)
class ServingReport:
    model: str
    dtype: str
    gguf: str
    decoding: str
    episodes: int
    ways: dict[str, Way]


class _ShortRunbook(Runbook):
    def __init__(self, max_steps: int) -> None:
        super().__init__()
        self.max_steps = max_steps


def bench_serving(
    *,
    model: PathLike | Model,
    gguf: Path | None = None,
    episodes: int = 8,
    steps: int = 5,
    decoding: Decoding = "choice",
    thought_tokens: int = 16,
    heads: str | None = None,
    progress: OnProgress = quiet,
) -> ServingReport:
    """Runbook episodes, all at once, as `eval` plays and stores them. Each way has a new store and cold KV caches."""
    hooked, seconds, played = warm_model(model), dict[str, float](), dict[str, list[Analysis]]()
    settings = Settings(
        heads=bench_heads(hooked, heads, None, progress), decoding=decoding, thought_tokens=thought_tokens,
        batch=episodes, env_options={"max_steps": steps}, embedder=_NoEmbedder(),
    )  # fmt: skip
    memories = {task: Runbook().gold_memory(task.family) for task in Runbook().tasks("dev", episodes)}
    with TemporaryDirectory() as folder:
        gguf = gguf or write_gguf(hooked.hf, hooked.tokenizer.hf, Path(folder, "float16.gguf"))
        for done, (name, (is_served, measures)) in enumerate(_WAYS.items()):
            progress(done, len(_WAYS), f"Timing {name}")
            with ExitStack() as stack:
                server = llama_server(gguf, episodes, 1024 + 128 * steps, torch.get_num_threads())
                how = replace(settings, agent_endpoint=stack.enter_context(server) if is_served else None)
                opened = open_runner("run", f"{__name__}:_ShortRunbook", hooked, Path(folder, name), 0, how, quiet)
                runner = replace(stack.enter_context(opened), measures=measures)
                run = stack.enter_context(runner.running("run"))
                hooked.forget()
                start = perf_counter()
                played[name] = runner.play_all(run, Played("dev"), memories, name)
                seconds[name] = perf_counter() - start

    def way(name: str) -> Way:
        count, ours = sum(len(a.episode.steps) for a in played[name]), next(iter(_WAYS))
        pace = sum(len(a.episode.steps) for a in played[ours]) / seconds[ours]
        same = sum(a.episode.messages == b.episode.messages for a, b in zip(played[name], played[ours], strict=True))
        return Way(seconds[name], count, 3600 * len(memories) / seconds[name], count / seconds[name] / pace, same)

    ways = {name: way(name) for name in _WAYS}
    return ServingReport(hooked.info.name, hooked.info.dtype, gguf.name, decoding, len(memories), ways)


class _NoEmbedder:
    """Each task is given its memory, so none is retrieved."""

    def embed(self, texts: Sequence[str]) -> Floats:
        return np.ones((len(texts), 1), np.float32)
