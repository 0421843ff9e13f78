"""What `analyze` would read, and how long that would take. No model is loaded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from agmr.app.jobs.read_logs import Logs, OnSkip, read_logs, warn_skipped
from agmr.app.jobs.speed import Shape, cpu_speed, last_speed, model_file
from agmr.app.runtime.head_choice import named_heads
from agmr.app.setup.judges import Judges
from agmr.app.setup.settings import DEFAULT_MODEL, PathLike, user_folder
from agmr.cache.files import each_that_opens
from agmr.cache.store import Store
from agmr.interp.context.fit import BUDGET, Extent, fresh_tokens, log_size
from agmr.interp.context.prompt import Prompt, prompts_of
from agmr.interp.context.rough import RoughTokenizer
from agmr.interp.context.shorten import measured_steps
from agmr.interp.errors import InputError
from agmr.interp.heads.names import ALL
from agmr.interp.heads.published import PAPER, SHIPPED
from agmr.interp.heads.supervision import generate_examples
from agmr.interp.records import Episode, Head, Query
from agmr.interp.repair.rules import RuleReflector


@dataclass(frozen=True)
class Estimate:
    """`tokens` are those to read: fewer than `log_tokens` where steps are left out or the log starts as another does.

    `timed` says that `seconds` comes from this model's last run here, and not from a test of the CPU. The first episode
    that is read also has the seconds to load the model, and to find its heads if that is still to do.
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
    """An episode's forward passes: for each, the tokens that the KV cache holds, and those that are read."""

    passes: tuple[tuple[int, int], ...]

    @property
    def tokens(self) -> int:
        return sum(fresh for _, fresh in self.passes)


def estimate(
    path_or_messages: Logs,
    *,
    model: PathLike = DEFAULT_MODEL,
    memory: PathLike | Sequence[PathLike] | None = None,
    heads: str | Sequence[Head] | None = None,
    query: Query = "action",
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
    """One estimate for each episode, given the arguments of `analyze`. It counts as if the store had none of the steps.

    An episode that cannot be measured has no steps, and a note on why.
    """
    extent, shape, named = Extent(steps, step, whole, window, budget), Shape.of(model), named_heads(heads)
    tokenizer = RoughTokenizer(model_file(model, "tokenizer.json"))
    episodes = read_logs(
        path_or_messages, memory=memory, insert_memory=insert_memory, memory_messages=memory_messages,
        memory_tools=memory_tools, episode=episode, skipped=skipped,
    )  # fmt: skip
    speed, found, fitted = last_speed(model), {}, {}
    panel = Judges(checks).panel([rule for log in episodes for rule in log.memory.segments])
    for n, log in enumerate(episodes):
        try:
            require_measurable(log)
            telling = RuleReflector(step, None, panel.breaches(log)).telling_steps(log)
            fitted[n] = extent.fitted(tokenizer, log, shape.max_position_embeddings, telling)
        except InputError as error:
            why = f"it {lack}" if (lack := _lack(log)) else str(error)  # so that logs with one cause share a note
            found[n] = Estimate(log, (), (*log.notes, why), log_size(log), 0, 0, bool(speed))
    order = sorted(fitted, key=lambda n: opening(fitted[n]))
    pace, last_layer = speed or cpu_speed(), [(shape.num_hidden_layers - 1, 0)]
    known = last_layer if named == ALL else _known_heads(model, query) if isinstance(named, str | None) else named
    examples = () if known else (prompts_of(tokenizer, example.episode) for example in generate_examples("chores"))
    finding_heads = sum(shape.work(load.passes, last_layer) for load in loads(examples))
    before = pace.loading + finding_heads / pace.operations_per_second
    for n, load in zip(order, loads(prompts_of(tokenizer, fitted[n]) for n in order), strict=True):
        seconds, before = before + shape.work(load.passes, known) / pace.operations_per_second, 0
        measured, counts = tuple(measured_steps(fitted[n])), (log_size(episodes[n]), load.tokens)
        found[n] = Estimate(episodes[n], measured, fitted[n].notes, *counts, seconds, bool(speed))
    return [found[n] for n in range(len(episodes))]


def _known_heads(model: PathLike, query: Query) -> Sequence[Head] | None:
    """Those that agmr ships for a model of this name, or has found for one on this machine."""
    name, cache = os.fspath(model), Store(user_folder())
    shipped = (heads for (own, _, reading), heads in SHIPPED.items() if (own, reading) == (name, query))
    cached = filter(None, each_that_opens(cache.heads, cache.head_keys()))
    found = (scores.top() for scores in cached if (scores.model.name, scores.query) == (name, query))
    return next(shipped, None) or PAPER.get(name) or next(found, None)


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


def loads(episodes: Iterable[Sequence[Prompt]]) -> Iterator[Load]:
    """The load of each episode's prompts, when the episodes are read in this order."""
    cached: Sequence[int] = ()
    for prompts in episodes:
        passes = []
        for known, ids in fresh_tokens(prompts, cached):
            passes.append((known, len(ids) - known))
            cached = ids
        yield Load(tuple(passes))
