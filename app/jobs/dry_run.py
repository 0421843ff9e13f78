"""Check what an evaluation needs, and estimate its size. No weights load, and nothing is stored."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from agmr.app.runtime.head_choice import named_heads
from agmr.app.runtime.methods import Method
from agmr.app.runtime.runner import batch_size, recipe_of, split_tasks
from agmr.app.runtime.workload import EpisodeSize, Span, Workload, episode_size, workload
from agmr.app.setup.endpoints import make_endpoint, open_agent_server
from agmr.app.setup.models import as_embedder, as_model, as_spec, in_form
from agmr.app.setup.plugins import make_env, resolve
from agmr.app.setup.settings import OnProgress, PathLike, Settings
from agmr.interp.agent.rollout import env_errors
from agmr.interp.agent.served import require_same_tokens
from agmr.interp.errors import AgmrError, EndpointError
from agmr.interp.heads.names import check_heads
from agmr.interp.protocols import Abilities, Environment, Model
from agmr.interp.records import Split

Status = Literal["ok", "warning", "failed", "not checked"]
_PARTS = ("environment", "model", "parts of the loop", "endpoint", "agent endpoint", "context", "memory")


@dataclass(frozen=True)
class Readiness:
    status: Status
    detail: str


@dataclass
class DryRun:
    """`methods` is empty if the environment or the model failed. A warning is of what the longest episodes may meet."""

    checks: dict[str, Readiness] = field(default_factory=dict)
    methods: dict[str, Workload] = field(default_factory=dict)
    episode: EpisodeSize | None = None

    @property
    def failed(self) -> list[str]:
        return [part for part, found in self.checks.items() if found.status == "failed"]

    def note(self, part: str, detail: str, status: Status = "ok") -> None:
        self.checks[part] = Readiness(status, detail)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        """A failure is noted, and the other checks go on."""
        try:
            yield
        except AgmrError as error:
            self.note(part, str(error), "failed")


def check_evaluation(
    env: str | Environment,
    methods: Mapping[str, Method],
    model: PathLike | Model,
    counts: tuple[int, Split, int],
    seed: int,
    s: Settings,
    progress: OnProgress,
) -> DryRun:
    """`counts` are the training tasks, the held-out split and its tasks."""
    found = DryRun(dict.fromkeys(_PARTS, Readiness("not checked", "it depends on what failed")))
    made = abilities = server = outlined = agent = None
    with ExitStack() as stack:
        progress(0, 0, "Checking the environment")
        with found.checking("environment"):
            made = make_env(env, seed, s.env_options)
            stack.callback(made.close if isinstance(env, str) else lambda: None)
            training, held_out = split_tasks(made, *counts)
            with env_errors(made, "give its seed memories"):
                seed_memories = Abilities.of(made).seed_memories
                seeds = seed_memories() if s.seed_memory and seed_memories else ()
            abilities, tasks = Abilities.of(made), f"{len(training)} training and {len(held_out)} {counts[1]} tasks"
            short = len(training) < counts[0] or len(held_out) < counts[2]
            said = f"{made.name} has {'only ' * short}{tasks}, and {len(seeds)} seed memories"
            found.note("environment", said, "warning" if short else "ok")
        progress(0, 0, "Checking the model and the endpoints")
        with found.checking("model"):
            from agmr.interp.models.outline import outline

            model = in_form(model, s.form, abilities.form if abilities else None)
            outlined = outline(**vars(as_spec(model))) if isinstance(model, str | os.PathLike) else None
            agent = outlined or as_model(model)
            if (heads := named_heads(s.heads)) and not isinstance(heads, str):
                check_heads(heads, agent.info)
            found.note("model", f"{agent.info.name} in {agent.info.dtype}")
        with found.checking("parts of the loop"):
            for what, name in (("reflector", s.reflector), ("refiner", s.refiner)):
                if isinstance(name, str) and name not in ("local", "llm"):
                    resolve(what, name, {"local": "", "llm": ""})
            as_embedder(s.embedder).embed(["A task."])
            found.note("parts of the loop", "the embedder runs, and the reflector and the refiner are found")
        with found.checking("endpoint"):
            found.note("endpoint", *_endpoint(s))
        with found.checking("agent endpoint"):
            if (server := open_agent_server(s)) is None:
                found.note("agent endpoint", "none: the agent plays here")
            elif agent:
                require_same_tokens(server, agent.tokenizer, agent.info.name)
                said = f"{server.kind} serves {server.name} with our tokens. The weights are compared when a run starts"
                found.note("agent endpoint", said)
        if made and abilities and agent:
            with found.checking("environment"):
                batch = batch_size(recipe_of(env, seed, s), s, server)
                found.episode = episode_size(agent.info, agent.tokenizer, made, training, seeds, s)
    if agent and (size := found.episode):
        numbers = (len(training), len(held_out), len(seeds))
        found.methods = {name: workload(method, size, *numbers, s) for name, method in methods.items()}
        context = min(agent.info.context, server.context) if server else agent.info.context
        said = f"an episode has about {size.length[0]:,} tokens, and {size.length[1]:,} at the limit of steps"
        found.note("context", f"{said}; the agent reads {context:,}", _fit(size.length, context))
        if outlined is None or outlined.weights is None or s.on_ray:
            why = "Ray's workers load it" if s.on_ray else "it is quantized" if outlined else "it is already loaded"
            found.note("memory", f"the model's size is not judged, since {why}", "not checked")
        else:
            caches = 1 if server else batch
            need = [outlined.weights + caches * outlined.per_token * length for length in size.length]
            said = (
                f"{outlined.weights / 1e9:.1f} GB of weights and {caches} KV caches need about {need[0] / 1e9:.1f} to "
                f"{need[1] / 1e9:.1f} GB; the {outlined.device} has {outlined.free / 1e9:.1f} GB free"
            )
            found.note("memory", said, _fit((need[0], need[1]), outlined.free))
    return found


def _endpoint(s: Settings) -> tuple[str, Status]:
    if not s.endpoint and "llm" not in (s.reflector, s.refiner):
        return "none: rules reflect and refine", "ok"
    endpoint = make_endpoint(s, None)
    if endpoint.url.startswith("batch:"):
        return "a batch answers later", "not checked"
    if not endpoint.complete("Reply with one word: ready."):
        raise EndpointError(f"{endpoint.url} gave no usable reply to a short request")
    return "it answered a short request", "ok"


def _fit(need: Span, room: int) -> Status:
    return "failed" if need[0] > room else "warning" if need[1] > room else "ok"
