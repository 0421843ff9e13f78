"""How many episodes and tokens an evaluation will take, told from a few steps that no model plays."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

from agmr.app.runtime.guided import SEARCHES
from agmr.app.runtime.methods import Method, author, is_policies
from agmr.app.setup.policies import is_verified, policy_names
from agmr.app.setup.settings import Settings
from agmr.interp.agent.rollout import NO_MEMORY, Agent, act, opening
from agmr.interp.protocols import Environment, Model, Tokenizer
from agmr.interp.records import Memory, ModelInfo, Task

_TRIED_TASKS, _TRIED_STEPS = 3, 4
_STRICT_RERUNS = 4  # two neighbours, each with and without the edit
Span = tuple[int, int]


@dataclass(frozen=True)
class EpisodeSize:
    """In tokens: an episode as long as the seed memories' paths, and one of `max_steps` with the longest memory."""

    length: Span
    written: Span


@dataclass(frozen=True)
class Workload:
    """One method's work, from least to most, in a new store and before methods share episodes.

    `tokens` go through the agent's model, and it writes `written` of them. `requests` is the most for `--endpoint`.
    """

    episodes: Span
    tokens: Span
    written: Span
    requests: int | None


@dataclass(frozen=True)
class _FirstOption:
    """Stands in for the agent's model."""

    info: ModelInfo
    tokenizer: Tokenizer

    def choose(self, *_: object) -> int:
        return 0

    def generate(self, *_: object, **__: object) -> list[int]:
        return self.tokenizer.encode([" look around"])[0]


class _FewSteps:
    def __init__(self, env: Environment) -> None:
        self._env, self.max_steps = env, min(env.max_steps, _TRIED_STEPS)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


def episode_size(
    info: ModelInfo, tokenizer: Tokenizer, env: Environment, tasks: Sequence[Task], seeds: Sequence[Memory], s: Settings
) -> EpisodeSize:
    agent, short = Agent(cast(Model, _FirstOption(info, tokenizer)), ()), cast(Environment, _FewSteps(env))
    tried = [prompts for task in tasks[:_TRIED_TASKS] if (prompts := act(agent, short, task, NO_MEMORY)[1])]
    thought = s.thought_tokens if s.decoding == "free" else 0
    start = fmean([len(prompts[0].ids) for prompts in tried] or [0]) + thought
    action = fmean([len(prompt.action) for prompts in tried for prompt in prompts] or [0]) + thought
    growth = [(len(prompts[-1].ids) - len(prompts[0].ids)) / len(prompts[1:]) for prompts in tried if prompts[1:]]
    bare, *full = map(len, tokenizer.encode([opening(env, memory)[0].content for memory in (NO_MEMORY, *seeds)]))
    memories = [length - bare for length in full] or [0]
    paths = [(len(seed.segments), size) for seed, size in zip(seeds, memories, strict=False) if seed.task]
    # The first option is often refused, and a refusal is shorter than what a gold path sees.
    step = max(fmean(growth or [0]), fmean([size / max(1, count) for count, size in paths] or [0])) + thought
    steps = min(env.max_steps, fmean([count for count, _ in paths] or [env.max_steps]))
    length = (fmean(memories) + start + (steps - 1) * step, max(memories) + start + (env.max_steps - 1) * step)
    return EpisodeSize((round(length[0]), round(length[1])), (round(steps * action), round(env.max_steps * action)))


def workload(method: Method, size: EpisodeSize, training: int, held_out: int, seeds: int, s: Settings) -> Workload:
    least, most, asked = _for_each_task(method, s)
    episodes = (held_out + training * least, held_out + training * most)
    uses_endpoint = "llm" in (s.reflector, s.refiner) and author(method, s) != "rules"
    requests = None if asked is None else training * asked + seeds * (method == "awm")
    return Workload(
        episodes,
        (episodes[0] * size.length[0], episodes[1] * size.length[1]),
        (episodes[0] * size.written[0], episodes[1] * size.written[1]),
        requests if uses_endpoint else 0,
    )


def _for_each_task(method: Method, s: Settings) -> tuple[int, int, int | None]:
    """The least and the most episodes for a training task, and the most requests to a language model if known."""
    if is_policies(method):
        checked = len(policy_names(method)) if isinstance(method, str) and is_verified(method) else 0
        return 0, 1 + 2 * checked, None
    tries = 1 + s.retries
    fixed: dict[str, tuple[int, int, int | None]] = {
        "none": (0, 0, 0),
        "traj": (0, 1, 0),
        "awm": (1, 1, 1),
        "dc": (1, 1, 1),
        "reflexion": (1, tries, s.retries),
        "retry": (1, tries, 0),
        **dict.fromkeys(SEARCHES, (0, tries, None)),
    }
    strict = method == "agmr-strict" or s.gate == "strict"
    loop = (1, tries + strict * s.retries * _STRICT_RERUNS, 2 * tries)  # each try is reflected on, and refined
    return fixed.get(method, loop) if isinstance(method, str) else loop
