"""An agent, an environment and a store, put together for a run."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast, get_args

from agmr.app.runtime.ablations import fill_ablation
from agmr.app.runtime.episodes import Episodes
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.runtime.local import LocalPool
from agmr.app.runtime.pool import Pool, PooledModel, Slot
from agmr.app.runtime.progress import Pace
from agmr.app.setup.config import check_settings
from agmr.app.setup.endpoints import open_agent_server
from agmr.app.setup.fingerprint import env_fingerprint, part_key
from agmr.app.setup.models import as_embedder, as_model, as_spec, in_form, served
from agmr.app.setup.plugins import make_env, make_refiner, make_reflector
from agmr.app.setup.settings import ENVIRONMENTS, OnProgress, PathLike, Settings, quiet
from agmr.cache.bank import DraftBank, StoredBank
from agmr.cache.runs import Played, Progress, Recipe, Run, Spec
from agmr.cache.store import Store, as_store
from agmr.interp.agent.cases import LabelReflector
from agmr.interp.agent.retrieval import Retriever
from agmr.interp.agent.rollout import NO_MEMORY, Agent, env_errors, episode_key, state_key_of
from agmr.interp.agent.scene import Companion
from agmr.interp.endpoint.token_server import TokenServer
from agmr.interp.errors import EnvError, InputError
from agmr.interp.protocols import Abilities, Environment, Model, Refiner, Reflector
from agmr.interp.records import Analysis, Memory, Split, Task, digest, slug
from agmr.interp.repair.llm import PROMPTS
from agmr.interp.repair.loop import Loop
from agmr.interp.repair.rerun import BestGain, NoHarm, Rerun

T = TypeVar("T")
_BATCH = 8
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    agent: Agent
    env: Environment
    abilities: Abilities
    store: Store
    retriever: Retriever
    reflector: Reflector
    refiner: Refiner
    settings: Settings
    recipe: Recipe
    progress: OnProgress
    pool: Pool
    parts: tuple[str, ...]  # what stands for the embedder, the reflector and the refiner in keys
    measures: bool = True  # whether the episodes that it plays get their C
    pace: Pace = field(default_factory=Pace)
    reused: dict[str, bool] = field(default_factory=dict)  # by episode: whether the store had it before this command
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def bank_name(self) -> str:
        """One bank for each world and way of seeding it, so that `run` finds what `refine` left."""
        name = slug(self.env.name, "env")
        name += "" if name.endswith(f"-{self.recipe.seed}") else f"-{self.recipe.seed}"
        name += f"-{digest(repr(sorted(self.settings.env_options.items())))[:6]}" if self.settings.env_options else ""
        name += f"-{self.abilities.split_name}" if self.abilities.split_name else ""
        return name if self.settings.seed_memory else f"{name}-cold"

    def tasks(self, split: Split, count: int) -> Sequence[Task]:
        return _tasks(self.env, split, count)

    def in_slot(self, work: Callable[[Agent, Environment], T], sample: int = 0) -> T:
        """Do the work with a free slot's environment, and with this agent on that slot's model."""
        agent_fields = {name: value for name, value in vars(self.agent).items() if name != "model"}
        return self.pool.play(partial(_in_slot, work, agent_fields | {"sample": sample}))

    def play(
        self, run: Run, how: Played, task: Task, memory: Memory, sample: int = 0, companion: Companion | None = None
    ) -> Analysis:
        key = episode_key(replace(self.agent, sample=sample), self.env, task, memory, companion)
        self.reused.setdefault(key, key in self.store)
        analysis = Episodes(self.store, partial(self.in_slot, sample=sample)).play(
            key, task, memory, self.measures, companion
        )
        run.add_episode(analysis.id, how)
        return analysis

    def measure_all(self, run: Run) -> None:
        """Add C to each of the run's episodes that lacks it."""
        ids, episodes = sorted(run.episodes()), Episodes(self.store, self.in_slot)
        self.pool.each(
            lambda id_: episodes.measured(id_).id, ids, lambda done: self.report(run, done, len(ids), "Measuring C")
        )

    def nearest(self, tasks: Sequence[Task], memories: Sequence[Memory]) -> dict[Task, Memory]:
        return {task: self.retriever.retrieve(task, memories) or NO_MEMORY for task in tasks}

    def play_all(
        self, run: Run, how: Played, memories: Mapping[Task, Memory], doing: str, companion: Companion | None = None
    ) -> list[Analysis]:
        """Play each task with its memory. Tasks are grouped by memory, so that each memory's KV cache is reused."""
        ordered = sorted(memories, key=lambda task: memories[task].version)
        self.report(run, 0, len(ordered), doing)
        played = self.pool.each(
            lambda task: self.play(run, how, task, memories[task], companion=companion),
            ordered,
            lambda done: self.report(run, done, len(ordered), doing),
        )
        return [played[ordered.index(task)] for task in memories]

    @contextmanager
    def running(self, command: str, **details: Any) -> Iterator[Run]:
        """The run that these settings name: a new one, or the one to resume."""
        s = self.settings
        settings = {
            "env": self.env.name,
            "world": self.bank_name,
            "model": self.agent.model.info.name,
            "agent": self.agent.key,
            "parts": list(self.parts),
            "endpoint_model": s.language_model,
            "min_similarity": self.retriever.min_similarity,
            "retries": s.retries,
            "gate": s.gate,
            "confirm": s.confirm,
            **{name: value for name in ("budget", "max_memory_tokens") if (value := getattr(s, name)) is not None},
            # Each is left out where it does not apply, so that a run from before it existed keeps its name.
            **({"repeats": "by state"} if state_key_of(self.agent, self.env) else {}),
            **({"retrieval": "by task type"} if self.retriever.task_type else {}),
            **({"revision": self.abilities.loop_revision} if self.abilities.loop_revision else {}),
            **({"prompts": PROMPTS} if "llm" in self.parts else {}),
            **details,
        }
        run = self.store.run(f"{command}-{digest(settings)[:10]}")
        if run.progress():
            _log.warning("Resuming the run %s, which has the same settings and plug-ins.", run.id)
        with run.hold(Spec(command, settings, self.recipe)):
            yield run
        if (old := sum(self.reused.values())) or self.tally["tasks"]:
            _log.warning(
                "Reused from the store: %d finished training tasks and %d other episodes. Newly played: %d episodes.",
                *(self.tally["tasks"], old, len(self.reused) - old),
            )

    def seeded_bank(self, run: Run, name: str) -> StoredBank:
        bank = StoredBank(self.store.memories, name)
        if self.settings.seed_memory and self.abilities.seed_memories and run.progress() is None:
            self.progress(0, 0, "Seeding the memory from gold paths")
            with env_errors(self.env, "give its seed memories"):
                seeds = self.abilities.seed_memories()
            bank.seed(seeds)
        return bank

    def seeds(self, run: Run) -> StoredBank:
        """The unedited seed memories. All of a store's evaluations share them, since gold paths can vary."""
        return self.seeded_bank(run, "-".join(filter(None, [self.bank_name, self.agent.env_code, "seeds"])))

    def report(self, run: Run, done: int, total: int, message: str) -> None:
        run.report(Progress(done, total, self.pace.described(done, total, message)))
        self.progress(done, total, message)

    def loop(self, run: Run, tasks: Sequence[Task]) -> Loop:
        """Its bank is empty: training gives it one for each task."""

        def confirmed(analysis: Analysis) -> Analysis | None:
            checked = fill_ablation(
                self.agent.model, analysis, "mask", analysis.findings[0].segments, self.store, quiet
            )
            return None if checked.findings[0].ablation == "contradicted" else checked

        s, play = self.settings, partial(self.play, run, Played("train"))
        gate = {"paper": Rerun(play), "gain": BestGain(play), "strict": NoHarm(play, tasks, self.retriever)}[s.gate]
        parts = (self.retriever, self.reflector, self.refiner, gate, s.retries, self.store.put_findings)
        loop = Loop(play, DraftBank(), *parts)
        return replace(loop, screen=confirmed) if s.confirm else loop


def split_tasks(env: Environment, train_tasks: int, split: Split, tasks: int) -> tuple[list[Task], list[Task]]:
    """The training tasks and the held-out ones."""
    training, held_out = _tasks(env, "train", train_tasks), _tasks(env, split, tasks)
    if shared := {task.id for task in training} & {task.id for task in held_out}:
        raise EnvError(f"{env.name} has the task {min(shared)} in both its train and its {split} split")
    return training, held_out


def _tasks(env: Environment, split: Split, count: int) -> list[Task]:
    if count < 1:
        raise InputError(f"the number of tasks must be at least 1, not {count}")
    if split not in get_args(Split):
        raise InputError(f"unknown split {split!r}: use train, dev or test")
    with env_errors(env, f"list its {split} tasks"):
        tasks = list(env.tasks(split, count))[:count]
    if not tasks:
        raise EnvError(f"{env.name} has no {split} tasks")
    return tasks


def _in_slot(work: Callable[[Agent, Environment], T], agent_fields: dict[str, Any], slot: Slot) -> T:
    return work(Agent(slot.model, **agent_fields), slot.env)


@contextmanager
def open_runner(
    command: str,
    env: str | Environment,
    model: PathLike | Model,
    store: PathLike | Store,
    seed: int,
    settings: Settings | None,
    progress: OnProgress,
) -> Iterator[Runner]:
    """An environment that was given by name is closed at the end; one given as an object stays the caller's."""
    settings, store = settings or Settings(), as_store(store)
    check_settings(settings)
    with ExitStack() as stack:
        made, recipe = make_env(env, seed, settings.env_options), recipe_of(env, seed, settings)
        if isinstance(env, str):
            stack.callback(made.close)
        abilities, code = Abilities.of(made), env_fingerprint(made, recipe)
        model = in_form(model, settings.form, abilities.form)
        server = open_agent_server(settings)
        pool = stack.enter_context(closing(_pool(model, server, made, recipe, settings, progress)))
        pooled = cast(Model, PooledModel(pool))
        embedder, reflector = as_embedder(settings.embedder), make_reflector(settings, pooled, store)
        refiner = make_refiner(settings, pooled, store)
        given = (settings.embedder, settings.reflector, settings.refiner)
        parts = tuple(map(part_key, given, (embedder, reflector, refiner)))
        min_similarity = abilities.min_similarity if settings.min_similarity is None else settings.min_similarity
        retriever = Retriever(embedder, min_similarity, abilities.task_type)
        heads = pick_heads(pooled, settings.heads, settings.query, store, progress)
        agent = Agent(
            pooled,
            heads,
            settings.query,
            settings.decoding,
            settings.thought_tokens,
            env_code=code,
            server=server.key if server else "",
        )
        reflector = with_labels(reflector, abilities)
        yield Runner(
            agent, made, abilities, store, retriever, reflector, refiner, settings, recipe, progress, pool, parts
        )


def with_labels(reflector: Reflector, abilities: Abilities) -> Reflector:
    return LabelReflector(reflector, abilities.answer) if abilities.answer else reflector


def batch_size(recipe: Recipe, s: Settings, server: TokenServer | None) -> int:
    """Each slot needs an environment of its own. A user's may not bear that, so it gets one slot unless asked."""
    batch = s.batch or ((server.slots if server else _BATCH) if recipe.env in ENVIRONMENTS else 1)
    if not recipe.env and (batch > 1 or s.on_ray):
        raise InputError("a batch or workers need several environments: name it, as my_pkg:MyEnv, with JSON options")
    return batch


def _pool(
    model: PathLike | Model,
    server: TokenServer | None,
    env: Environment,
    recipe: Recipe,
    s: Settings,
    progress: OnProgress,
) -> Pool:
    batch = batch_size(recipe, s, server)
    if s.on_ray:
        from agmr.app.runtime.cluster import Cluster

        progress(0, 0, "Waiting for Ray's workers to load the model")
        return Cluster(as_spec(model), recipe, batch, s.workers, s.ray, s.gpus_per_worker)
    progress(0, 0, "Loading the model")
    loaded = served(as_model(model), server) if server else as_model(model)
    return LocalPool(loaded, batch, partial(make_env, recipe.env, recipe.seed, s.env_options), env)


def recipe_of(env: str | Environment, seed: int, settings: Settings) -> Recipe:
    with suppress(TypeError, ValueError):  # options that are not JSON cannot be kept
        options = json.loads(json.dumps(dict(settings.env_options)))
        return Recipe(env if isinstance(env, str) else "", seed, options, settings.decoding, settings.thought_tokens)
    return Recipe("", seed, {}, settings.decoding, settings.thought_tokens)
