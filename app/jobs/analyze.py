"""Measure C on users' logs, by replaying them on an open model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from agmr.app.jobs.read_logs import Logs, read_logs
from agmr.app.memory.patch import MemoryDocument
from agmr.app.results.episode import Result
from agmr.app.runtime.ablations import fill_ablation
from agmr.app.runtime.head_choice import check_query, named_heads, pick_heads
from agmr.app.setup.models import as_model, model_for_heads
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.context.prompt import episode_prompts, last_prompt
from agmr.interp.context.window import windowed
from agmr.interp.errors import InputError
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.evidence.utilization import measure
from agmr.interp.patterns import classify
from agmr.interp.protocols import Model
from agmr.interp.records import Analysis, Episode, Finding, Head, ModelInfo, Query, digest
from agmr.interp.repair.rules import RuleReflector

_GUESS = "That this rule is the relevant one is a guess from its wording; --segment names another."


def analyze(
    path_or_messages: Logs,
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    memory: PathLike | None = None,
    heads: str | Sequence[Head] | None = None,
    query: Query = "action",
    insert_memory: bool = False,
    memory_messages: Sequence[int] = (),
    memory_tools: Sequence[str] = (),
    step: int | None = None,
    segment: str | None = None,
    window: bool | int = False,
    ablate: bool = False,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
) -> list[Result]:
    """One result for each episode in the logs. `read_logs` explains the inputs and the choice of memory.

    `step` and `segment` name the step that went wrong and the rule that it broke, where you know them. `window` cuts
    old turns to fit the model's context, or that many tokens. `ablate` checks each finding's segments causally.
    With a `store`, each episode is kept as it finishes, and one that is already there is not measured again.
    """
    episodes = read_logs(
        path_or_messages, memory=memory, insert_memory=insert_memory, memory_messages=memory_messages,
        memory_tools=memory_tools,
    )  # fmt: skip
    reflector, kept = RuleReflector(step, segment), None if store is None else as_store(store)
    check_query(query)
    heads, file = named_heads(heads), None if memory is None else MemoryDocument.read(Path(memory))
    for episode in episodes:
        _require_measurable(episode)
        reflector.check(episode)
    progress(0, 0, "Loading the model")
    model = as_model(model_for_heads(model, heads))
    if window:
        limit = model.info.context if window is True else min(window, model.info.context)
        episodes = [windowed(model.tokenizer, episode, limit) for episode in episodes]
    # This refuses any that is too long before the first is measured.
    lengths = [len(last_prompt(model, e).ids) for e in episodes]
    chosen, results, before = pick_heads(model, heads, query, kept, progress), {}, 0

    def reached(position: int) -> None:
        progress(before + position, sum(lengths), f"Reading the tokens of {episode.task.id}")

    for number in sorted(range(len(episodes)), key=lambda n: _opening(episodes[n])):
        episode = episodes[number]
        reached(0)
        with getattr(model, "reporting", nullcontext)(reached):
            analysis: Analysis = (result := read_episode(model, episode, chosen, query, kept))
        finding = classify(analysis, reflector.reflect(episode)) if episode.placements else _absent(episode)
        if finding and finding.step is not None and finding.segments and segment is None:
            finding = replace(finding, explanation=f"{finding.explanation} {_GUESS}")
        analysis = with_ablation(replace(analysis, findings=(finding,) if finding else ()), analysis.ablation)
        if kept is not None:
            kept.put_findings(analysis)
            if file:
                kept.put_source(analysis.id, file.source)
        if ablate and finding and finding.segments:
            analysis = fill_ablation(model, analysis, "mask", finding.segments, kept, progress)
        results[number], before = Result.of(analysis, result.prompts), before + lengths[number]
    return [results[number] for number in range(len(episodes))]


def log_key(model: ModelInfo, heads: Sequence[Head], query: Query, episode: Episode) -> str:
    return digest(asdict(model), heads, query, asdict(episode))


def read_episode(model: Model, episode: Episode, heads: Sequence[Head], query: Query, store: Store | None) -> Result:
    """Measure a recorded episode and store it, unless the store has it already."""
    prompts, id_ = episode_prompts(model, episode), log_key(model.info, heads, query, episode)
    if store is not None and id_ in store:
        return Result.of(store.get(id_), prompts)
    analysis = Analysis(id_, episode, model.info, measure(model, episode.memory, prompts, heads, query))
    if store is not None:
        store.put(analysis)
    return Result.of(analysis, prompts)


def _opening(episode: Episode) -> tuple[str, ...]:
    """Sorted by this, logs that share a prefix are neighbours, so that its KV cache is reused."""
    first, *rest = (message.content for message in episode.messages)
    return first, episode.tools, *rest


def _require_measurable(episode: Episode) -> None:
    if not episode.steps:
        raise InputError(f"{episode.task.id} has no assistant turn, so there is no step to measure")
    if not episode.memory.segments:
        raise InputError(
            f"{episode.task.id} has no memory to measure: by default that is the system prompt. Name one with "
            "--memory FILE, --memory-message N or --memory-tool NAME."
        )


def _absent(episode: Episode) -> Finding:
    explanation = f"{episode.memory.name} was never in the prompt, so the agent could not have used it."
    return Finding("absent", None, (), explanation)
