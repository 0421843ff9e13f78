"""What shortening a log and 8-bit weights save, and how much they change C."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np

from agmr.app.jobs.analyze import analyze, read_episode
from agmr.app.jobs.read_logs import Logs, read_logs
from agmr.app.results.episode import Result
from agmr.app.setup.models import as_spec
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store
from agmr.interp.context.fit import Extent
from agmr.interp.context.shorten import Shortener, measured_steps
from agmr.interp.context.steps import with_steps
from agmr.interp.errors import InputError
from agmr.interp.models.hooked import HookedModel
from agmr.interp.models.int8 import INT8
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import Episode, Head
from benchmarks.meter import race
from benchmarks.workload import bench_heads, warm_model

_CLEAR_LEAD = 1.5
_Message = dict[str, object]


@dataclass(frozen=True)
class Comparison:
    """One log, read the exact way and then the quick way. The counts are of the `steps` that both measured.

    `same_top` steps have the same top segment, and in `top_three` the exact top is among the quick way's three highest.
    In `clear` steps the exact top has 1.5 times the next one's C. `constant` is the control: the steps that always
    naming the log's most frequent top would get. `moved` is the mean share of attention that changes segment.
    """

    log: str
    tokens: tuple[int, int]
    seconds: tuple[float, float]
    steps: int
    same_top: int
    top_three: int
    clear: int
    clear_same_top: int
    constant: int
    moved: float


@dataclass(frozen=True)
class ComparisonReport:
    model: str
    logs: tuple[Comparison, ...]
    speedup: float
    same_top: float


@dataclass(frozen=True)
class LengthReport:
    """Each pair is the long log with no flags, and then the log of a tenth of its length, read whole."""

    model: str
    log_tokens: tuple[int, int]
    tokens_read: tuple[int, int]
    steps: tuple[int, int]
    measured: tuple[int, int]
    seconds: tuple[float, float]
    ratio: float


class _AllShortened(Extent):
    def fitted(self, tokenizer: Tokenizer, episode: Episode, context: int, telling: Sequence[int] = ()) -> Episode:
        return with_steps(episode, dict(enumerate(map(Shortener(episode).shortened, episode.steps))))


def bench_shortening(
    logs: Logs,
    *,
    memory: PathLike | Sequence[PathLike] | None = None,
    model: PathLike | Model = DEFAULT_MODEL,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> ComparisonReport:
    """Each log whole, and with every step shortened as if it did not fit. Each must fit the model's context."""
    episodes, hooked = read_logs(logs, memory=memory), warm_model(model, heads)
    ways = {"whole": (hooked, Extent(whole=True)), "shortened": (hooked, _AllShortened())}
    return _compare(episodes, ways, bench_heads(hooked, heads, store, progress), progress)


def bench_int8(
    logs: Logs,
    *,
    memory: PathLike | Sequence[PathLike] | None = None,
    model: PathLike = DEFAULT_MODEL,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> ComparisonReport:
    """Each log as `analyze` reads it by default on a CPU, in float32 and in int8."""
    episodes, spec = read_logs(logs, memory=memory), replace(as_spec(model), device="cpu")
    ways = {dtype: (warm_model(replace(spec, dtype=dtype), heads), Extent()) for dtype in ("float32", INT8)}
    return _compare(episodes, ways, bench_heads(ways["float32"][0], heads, store, progress), progress)


def bench_length(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    tokens: int = 300_000,
    heads: str | Sequence[Head] | None = None,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> LengthReport:
    """`analyze` from messages to findings, on a synthetic coding session of about `tokens` and on a tenth of that."""
    hooked = warm_model(model, heads)
    chosen = bench_heads(hooked, heads, store, progress)
    logs, lengths = zip(*(_session(hooked, size) for size in (tokens, tokens // 10)), strict=True)

    def read(log: list[_Message], whole: bool) -> tuple[Result, int]:
        return _counted(hooked, lambda: analyze(log, model=hooked, heads=chosen, whole=whole)[0])

    ways = {"the long log": partial(read, logs[0], False), "a tenth of it, whole": partial(read, logs[1], True)}
    costs, results = race(ways, progress, before=hooked.forget)
    (long, long_read), (short, short_read) = results.values()
    first, second = (cost.seconds for cost in costs.values())
    measured = len(measured_steps(long.episode)), len(measured_steps(short.episode))
    steps = len(long.steps), len(short.steps)
    return LengthReport(
        hooked.info.name, lengths, (long_read, short_read), steps, measured, (first, second), first / second
    )


def _compare(
    episodes: Sequence[Episode],
    ways: Mapping[str, tuple[HookedModel, Extent]],
    heads: Sequence[Head],
    progress: OnProgress,
) -> ComparisonReport:
    def read(model: HookedModel, extent: Extent, episode: Episode) -> tuple[Result, int]:
        model.forget()
        fitted = extent.fitted(model.tokenizer, episode, model.info.context)
        return _counted(model, partial(read_episode, model, fitted, heads, "action", None))

    if not (episodes := [episode for episode in episodes if episode.steps and episode.placements]):
        raise InputError("no log has both a step and a memory in its prompt")
    rows = []
    for episode in episodes:
        costs, results = race({name: partial(read, *way, episode) for name, way in ways.items()}, progress)
        (exact, exact_read), (quick, quick_read) = results.values()
        slow, fast = (cost.seconds for cost in costs.values())
        rows.append(compared(exact, quick, (exact_read, quick_read), (slow, fast)))
    speedup = sum(row.seconds[0] for row in rows) / sum(row.seconds[1] for row in rows)
    same = sum(row.same_top for row in rows) / sum(row.steps for row in rows)
    return ComparisonReport(exact.model.name, tuple(rows), speedup, same)


def compared(exact: Result, quick: Result, tokens: tuple[int, int], seconds: tuple[float, float]) -> Comparison:
    steps = measured_steps(quick.episode)
    a, b = (np.nan_to_num(result.scaled("share")[:, steps]) for result in (exact, quick))
    top, ordered = a.argmax(axis=0), np.sort(a, axis=0)
    same, clear = top == b.argmax(axis=0), ordered[-1] >= _CLEAR_LEAD * ordered[-2:-1].sum(axis=0)
    return Comparison(
        log=exact.episode.task.id,
        tokens=tokens,
        seconds=seconds,
        steps=len(steps),
        same_top=int(same.sum()),
        top_three=int((np.argsort(-b, axis=0)[:3] == top).sum()),
        clear=int(clear.sum()),
        clear_same_top=int((clear & same).sum()),
        constant=int(np.bincount(top).max()),
        moved=float(np.abs(a - b).sum(axis=0).mean() / 2),
    )


def _counted(model: HookedModel, read: Callable[[], Result]) -> tuple[Result, int]:
    before = model.engine.tokens_read
    return read(), model.engine.tokens_read - before


def _session(model: Model, tokens: int) -> tuple[list[_Message], int]:
    """A log in which an agent with 50 rules reads files of several sizes, and the tokens of its texts."""
    rules = "".join(f"- Before you change module {n}, run its tests and read its notes.\n" for n in range(50))
    log: list[_Message] = [{"role": "system", "content": rules}, {"role": "user", "content": "Fix the failing build."}]
    length = len(model.tokenizer.encode([rules])[0])
    for n, lines in enumerate(cycle((5, 120, 20, 2, 60, 10, 200))):
        action = f"Module {n} may hold the fault.\nAction: cat src/module_{n}.py"
        seen = "".join(f"    total_{k} = add(total, {n})\n" for k in range(lines))
        seen = f"Error: the file is cut off.\n{seen}" if n % 11 == 10 else seen
        log += [{"role": "assistant", "content": action}, {"role": "user", "content": seen}]
        if (longer := length + sum(map(len, model.tokenizer.encode([action, seen])))) > tokens:
            break
        length = longer
    return log, length
