"""Run an agent in an environment, and measure C on the very ids that it read and wrote."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from agmr.interp.agent.options import open_options
from agmr.interp.agent.scene import Companion, Scene
from agmr.interp.context.actions import option_ids
from agmr.interp.context.prompt import Prompt, open_prompt, visible
from agmr.interp.context.trajectory import ACTION, THOUGHT, system_message, task_message
from agmr.interp.errors import AgmrError, EnvError
from agmr.interp.evidence.utilization import measure
from agmr.interp.protocols import Abilities, Environment, Model
from agmr.interp.records import Analysis, Episode, Feedback, Head, Memory, Message, Placement, Query, Task, digest

Decoding = Literal["choice", "free"]
OnStep = Callable[[int, str], None]
NO_MEMORY = Memory("", "", ())
_LINE_END = r"\S[^\n]*\n"


@dataclass(frozen=True)
class Agent:
    """A model, how it decodes, and the heads that are read. Decoding is greedy, unless `sample` is a seed.

    `choice` writes one of the environment's valid actions; `free` writes a thought and then any action.
    `env_code` stands for the code and the options of a user's environment, and `server` for the one that decodes.
    """

    model: Model
    heads: tuple[Head, ...]
    query: Query = "action"
    decoding: Decoding = "choice"
    max_thought_tokens: int = 48
    max_action_tokens: int = 32
    sample: int = 0
    env_code: str = ""
    server: str = ""

    @property
    def key(self) -> str:
        limits = (self.max_thought_tokens, self.max_action_tokens, *filter(None, [self.sample]))
        return digest(
            self.model.info.identity,
            self.heads,
            self.query,
            self.decoding,
            limits,
            *filter(None, [self.env_code, self.server]),
        )


def state_key_of(agent: Agent, env: Environment) -> Callable[[], object] | None:
    """What tells the environment's states apart, if it can and the agent's options depend on that."""
    return Abilities.of(env).state_key if agent.decoding == "choice" else None


def episode_key(agent: Agent, env: Environment, task: Task, memory: Memory, companion: Companion | None = None) -> str:
    """Everything that decides an episode, so that one with a stored key need not run again."""
    world = (env.name, env.instructions, env.max_steps, task.id, task.description)
    rules = ["repeats barred by state"] if state_key_of(agent, env) else []
    return digest(agent.key, *world, memory.version, *([companion.key] if companion else []), *rules)


def rollout(
    agent: Agent,
    env: Environment,
    task: Task,
    memory: Memory = NO_MEMORY,
    stepped: OnStep = lambda *_: None,
    companion: Companion | None = None,
) -> Analysis:
    episode, prompts = act(agent, env, task, memory, stepped, companion)
    utilization = measure(agent.model, episode.memory, prompts, agent.heads, agent.query)
    return Analysis(episode_key(agent, env, task, memory, companion), episode, agent.model.info, utilization)


def act(
    agent: Agent,
    env: Environment,
    task: Task,
    memory: Memory,
    stepped: OnStep = lambda *_: None,
    companion: Companion | None = None,
) -> tuple[Episode, list[Prompt]]:
    """The episode, and each step as the model read and wrote it. A `companion` may add to its memory on the way."""
    system, placements = opening(env, memory)
    with env_errors(env, f"start the task {task.id}"):
        feedback = _checked(env, env.reset(task))
    scene = Scene(agent.model, agent.heads, memory, (system, task_message(task, feedback.observation)), placements)
    watch, prompts = companion.start(task) if companion else None, []
    state_key, states = state_key_of(agent, env), list[object]()
    while not feedback.done and len(scene.steps) < env.max_steps:
        if state_key:
            with env_errors(env, "tell its state"):
                states.append((feedback.progress, state_key()))
        scene = replace(scene, options=tuple(feedback.options))
        scene = watch(scene) if watch else scene
        messages, shown = visible(scene.messages, scene.placements, scene.dropped)
        if scene.options and agent.decoding == "choice":
            options = open_options(feedback, scene.memory, task, scene.steps, states)
            prompt, action = choose_action(agent.model, messages, options, shown, agent.sample)
            turn = f"{ACTION} {action}"
        else:
            limit = Abilities.of(env).max_action_tokens or agent.max_action_tokens
            prompt, turn, action = _write(agent, messages, shown, limit)
        with env_errors(env, f"take the action {action!r}"):
            feedback = _checked(env, env.step(action))
        scene = scene.after(turn, action, feedback)
        prompts.append(prompt)
        stepped(len(scene.steps), action)
    played = (scene.memory, scene.messages, scene.placements, scene.steps)
    return Episode(task, *played, feedback.reward, env.name, agent.model.info.name, notes=scene.notes), prompts


def opening(env: Environment, memory: Memory) -> tuple[Message, tuple[Placement, ...]]:
    """The system message in which an environment's agent gets this memory."""
    return system_message(env.instructions, memory, Abilities.of(env).headings)


def choose_action(
    model: Model,
    messages: Sequence[Message],
    options: Sequence[str],
    placements: Sequence[Placement] = (),
    sample: int = 0,
) -> tuple[Prompt, str]:
    """The option that the model writes after `Action:`, and the prompt with that action's ids."""
    prompt, tails = open_prompt(model.tokenizer, messages, placements, ACTION), option_ids(model.tokenizer, options)
    best = model.choose(prompt.ids, tails, sample)
    return prompt.followed_by((), tails[best][:-1]), options[best]


def _write(
    agent: Agent, messages: Sequence[Message], placements: Sequence[Placement], action_tokens: int
) -> tuple[Prompt, str, str]:
    model, tokenizer = agent.model, agent.model.tokenizer

    def line(prompt: Prompt, limit: int) -> list[int]:
        ids = model.generate(prompt.ids, max_tokens=limit, stop=_LINE_END, sample=agent.sample)
        while ids and not tokenizer.decode(ids[-1:]).strip():
            ids.pop()
        return ids

    lead = ACTION
    if agent.max_thought_tokens:
        thought = tokenizer.decode(line(open_prompt(tokenizer, messages, (), THOUGHT), agent.max_thought_tokens))
        lead = f"{THOUGHT} {thought.partition(ACTION)[0].strip()}\n{ACTION}"
    prompt = open_prompt(tokenizer, messages, placements, lead)
    ids = line(prompt, action_tokens)
    action = tokenizer.decode(ids).strip().partition("\n")[0]
    return prompt.followed_by((), ids or [tokenizer.end_of_turn]), f"{lead} {action}".strip(), action


@contextmanager
def env_errors(env: Environment, doing: str) -> Iterator[None]:
    """Say which environment failed, and at what, when it raises an error of its own."""
    try:
        yield
    except AgmrError:
        raise
    except Exception as error:
        raise EnvError(f"the environment {env.name} failed to {doing}: {type(error).__name__}: {error}") from error


def _checked(env: Environment, feedback: Feedback) -> Feedback:
    if not isinstance(feedback, Feedback):
        raise EnvError(f"{env.name} returned a {type(feedback).__name__}; reset and step must return an agmr.Feedback")
    if not 0 <= feedback.reward <= 1:
        raise EnvError(f"{env.name} gave the reward {feedback.reward}; rewards run from 0 to 1")
    return feedback
