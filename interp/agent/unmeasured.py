"""An episode whose C no method needs yet. It is stored with empty cells, and can be measured without playing again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from agmr.interp.agent.rollout import Agent, act, episode_key
from agmr.interp.context.actions import option_ids
from agmr.interp.context.prompt import Prompt, open_prompt
from agmr.interp.evidence.utilization import measure
from agmr.interp.protocols import Environment, Model, Tokenizer
from agmr.interp.records import Analysis, Episode, Floats, Head, Memory, Step, Task

UNMEASURED = "C was not measured, since no method read it. To add it, run the same eval with --measure-all."
ActionIds = dict[int, list[int]]  # by step


@dataclass(frozen=True)
class _NoAttention:
    """Stands in for the model in `measure`, which then only counts tokens."""

    tokenizer: Tokenizer

    def attend(self, ids: Sequence[int], queries: Sequence[Sequence[int]], heads: Sequence[Head]) -> Iterator[Floats]:
        return (np.zeros((len(heads), len(ids)), np.float32) for _ in queries)


def is_unmeasured(analysis: Analysis) -> bool:
    return UNMEASURED in analysis.episode.notes


def unmeasured_rollout(agent: Agent, env: Environment, task: Task, memory: Memory) -> tuple[Analysis, ActionIds]:
    """Also the ids of each action that the model wrote in other tokens than its text encodes to."""
    episode, prompts = act(agent, env, task, memory)
    empty = measure(cast(Model, _NoAttention(agent.model.tokenizer)), memory, prompts, agent.heads, agent.query)
    empty = replace(empty, attention=np.full_like(empty.attention, np.nan))  # as in a log's unmeasured steps
    noted = replace(episode, notes=(*episode.notes, UNMEASURED))
    written = zip(prompts, _encoded(agent.model.tokenizer, episode), strict=True)
    actions = {t: ids for t, (p, usual) in enumerate(written) if (ids := list(p.ids[p.length :])) != usual}
    return Analysis(episode_key(agent, env, task, memory), noted, agent.model.info, empty), actions


def measured_later(model: Model, analysis: Analysis, actions: ActionIds) -> Analysis:
    """With the C that its rollout would have had."""
    episode, u = analysis.episode, analysis.utilization
    written = (actions.get(t, usual) for t, usual in enumerate(_encoded(model.tokenizer, episode)))
    prompts = [_as_played(model.tokenizer, episode, *pair) for pair in zip(episode.steps, written, strict=True)]
    episode = replace(episode, notes=tuple(note for note in episode.notes if note != UNMEASURED))
    return replace(analysis, episode=episode, utilization=measure(model, episode.memory, prompts, u.heads, u.query))


def _encoded(tokenizer: Tokenizer, episode: Episode) -> list[list[int]]:
    return [ids[:-1] for ids in option_ids(tokenizer, [step.action for step in episode.steps])]


def _as_played(tokenizer: Tokenizer, episode: Episode, step: Step, action: Sequence[int]) -> Prompt:
    lead = episode.messages[step.message].content.removesuffix(step.action.rstrip()).rstrip()
    return open_prompt(tokenizer, episode.messages[: step.message], episode.placements, lead).followed_by((), action)
