"""What `analyze` would read, and how long that would take. No model is loaded."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agmr.app.jobs.read_logs import Logs, OnSkip, read_logs, warn_skipped
from agmr.app.setup.judges import Judges
from agmr.app.setup.settings import DEFAULT_MODEL, PathLike, user_folder
from agmr.cache.files import publish, read_record, seal
from agmr.interp.context.fit import BUDGET, Extent, fresh_tokens, log_size
from agmr.interp.context.prompt import Prompt, prompts_of
from agmr.interp.context.rough import RoughTokenizer
from agmr.interp.context.shorten import measured_steps
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Episode, digest
from agmr.interp.repair.rules import RuleReflector

_ANY_CONTEXT = 1 << 30
_DOUBLING = 1800  # a token at this position costs a small model twice as much as the first, by attending to the rest
_WORTH_TIMING = 2000  # units of work


@dataclass(frozen=True)
class Estimate:
    """`tokens` are those to read: fewer than `log_tokens` where the log is shortened or starts as another does.

    `timed` says that `seconds` comes from this model's last run here, and not from a 350M model on two CPU cores.
    """

    episode: Episode
    steps: tuple[int, ...]
    notes: tuple[str, ...]
    log_tokens: int
    tokens: int
    seconds: float
    timed: bool


@dataclass(frozen=True)
class Load:
    """The tokens that an episode's passes read, and their `work`, in units of a prompt's first token."""

    tokens: int
    work: float


@dataclass(frozen=True)
class _Speed:
    work_per_second: float


_TWO_CORES = _Speed(440)  # with `_DOUBLING`, fitted to granite-4.0-350m on prompts of 4,000 to 20,000 tokens


def estimate(
    path_or_messages: Logs,
    *,
    model: PathLike = DEFAULT_MODEL,
    memory: PathLike | Sequence[PathLike] | None = None,
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    step: int | None = None,
    steps: str | Sequence[int] | None = None,
    whole: bool = False,
    window: bool | int = False,
    budget: int = BUDGET,
    episode: str | None = None,
    checks: PathLike | None = None,
    skipped: OnSkip = warn_skipped,
) -> list[Estimate]:
    """One estimate for each episode, given the arguments of `analyze`. Tokens are counted roughly.

    The model's context is taken to be long enough. An episode that cannot be measured has no steps, and a note on why.
    """
    extent, tokenizer = Extent(steps, step, whole, window, budget), RoughTokenizer()
    episodes = read_logs(
        path_or_messages, memory=memory, insert_memory=insert_memory, memory_messages=memory_messages,
        memory_tools=memory_tools, episode=episode, skipped=skipped,
    )  # fmt: skip
    speed, found, fitted = _last_speed(os.fspath(model)), {}, {}
    panel = Judges(checks).panel([rule for log in episodes for rule in log.memory.segments])
    for n, log in enumerate(episodes):
        try:
            require_measurable(log)
            telling = RuleReflector(step, None, panel.breaches(log)).telling_step(log)
            fitted[n] = extent.fitted(tokenizer, log, _ANY_CONTEXT, telling)
        except InputError as error:
            why = f"it {lack}" if (lack := _lack(log)) else str(error)  # so that logs with one cause share a note
            found[n] = Estimate(log, (), (*log.notes, why), log_size(log), 0, 0, bool(speed))
    order = sorted(fitted, key=lambda n: opening(fitted[n]))
    for n, load in zip(order, loads(prompts_of(tokenizer, fitted[n]) for n in order), strict=True):
        seconds, shortened = load.work / (speed or _TWO_CORES).work_per_second, fitted[n]
        counts = log_size(episodes[n]), load.tokens
        found[n] = Estimate(
            episodes[n], tuple(measured_steps(shortened)), shortened.notes, *counts, seconds, bool(speed)
        )
    return [found[n] for n in range(len(episodes))]


def require_measurable(episode: Episode) -> None:
    if lack := _lack(episode):
        raise InputError(f"{episode.task.id} {lack}")


def _lack(episode: Episode) -> str:
    if not episode.steps:
        return "has no assistant turn, so there is no step to measure"
    if not episode.memory.segments:
        return (
            "has no memory to measure: by default that is the system prompt. Name one with "
            "--memory FILE, --memory-message N or --memory-tool NAME."
        )
    return ""


def opening(episode: Episode) -> tuple[str, ...]:
    """Sorted by this, logs that share a prefix are neighbours, so that its KV cache is reused."""
    first, *rest = (message.content for message in episode.messages)
    return first, episode.tools, *rest


def loads(episodes: Iterator[Sequence[Prompt]]) -> Iterator[Load]:
    """The load of each episode's prompts, when the episodes are read in this order."""
    cached: Sequence[int] = ()
    for prompts in episodes:
        tokens, work = 0, 0.0
        for known, ids in fresh_tokens(prompts, cached):
            fresh, cached = len(ids) - known, ids
            tokens, work = tokens + fresh, work + fresh * (1 + (known + fresh / 2) / _DOUBLING)
        yield Load(tokens, work)


def keep_speed(model: str, work: float, seconds: float) -> None:
    """Remember how fast a model read, for the next estimate."""
    if work >= _WORTH_TIMING:
        with suppress(StoreError):
            publish(_speed_path(model), seal(_Speed(work / seconds)), replace=True)


def _last_speed(model: str) -> _Speed | None:
    with suppress(StoreError):
        return read_record(_Speed, _speed_path(model))
    return None


def _speed_path(model: str) -> Path:
    return user_folder() / "speeds" / f"{digest(model)}.json"
