"""An agent, an environment and a store, put together for a run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from agmr.app.jobs.ablate import fill_ablation
from agmr.app.jobs.heads import pick_heads
from agmr.app.models import as_model
from agmr.app.plugins import make_env, make_refiner, make_reflector
from agmr.app.settings import OnProgress, PathLike, Settings, quiet
from agmr.cache.bank import StoredBank
from agmr.cache.runs import Finished, Progress, Recipe, Run, Spec
from agmr.cache.store import Store, as_store
from agmr.interp.errors import EnvError, InputError
from agmr.interp.protocols import Embedder, Environment, Model, Refiner, Reflector, Seeded
from agmr.interp.records import Analysis, Memory, Split, Task, digest, slug
from agmr.interp.refine import Loop, Outcome
from agmr.interp.retrieval import Retriever
from agmr.interp.rollout import NO_MEMORY, Agent, Decoding, OnStep, env_errors, episode_key, rollout


@dataclass(frozen=True)
class Harness:
    agent: Agent
    env: Environment
    store: Store
    retriever: Retriever
    reflector: Reflector
    refiner: Refiner
    settings: Settings
    recipe: Recipe
    progress: OnProgress

    @property
    def bank_name(self) -> str:
        """One bank for each world and way of seeding it, so that `run` finds what `refine` left."""
        name = slug(self.env.name, "env")
        name += "" if name.endswith(f"-{self.recipe.seed}") else f"-{self.recipe.seed}"
        name += f"-{digest(repr(sorted(self.settings.env_options.items())))[:6]}" if self.settings.env_options else ""
        return name if self.settings.seed_memory else f"{name}-cold"

    def tasks(self, split: Split, count: int) -> Sequence[Task]:
        if count < 1:
            raise InputError(f"the number of tasks must be at least 1, not {count}")
        if split not in get_args(Split):
            raise InputError(f"unknown split {split!r}: use train, dev or test")
        with env_errors(self.env, f"list its {split} tasks"):
            tasks = list(self.env.tasks(split, count))[:count]
        if not tasks:
            raise EnvError(f"{self.env.name} has no {split} tasks")
        return tasks

    def play(self, run: Run, split: Split, task: Task, memory: Memory, sample: int = 0) -> Analysis:
        analysis = play(replace(self.agent, sample=sample), self.env, self.store, task, memory)
        run.add_episode(analysis.id, split)
        return analysis

    def attempt(self, run: Run, split: Split, task: Task, memories: Sequence[Memory]) -> Analysis:
        """Play with the nearest of these memories, and change none."""
        return self.play(run, split, task, self.retriever.retrieve(task, memories) or NO_MEMORY)

    @contextmanager
    def running(self, command: str, **details: Any) -> Iterator[Run]:
        """The run that these settings name: a new one, or the one to resume."""
        s = self.settings
        parts = (s.embedder, s.reflector, s.refiner)
        settings = {
            "env": self.env.name,
            "world": self.bank_name,
            "model": self.agent.model.info.name,
            "agent": self.agent.key,
            "parts": [part if isinstance(part, str) else type(part).__qualname__ for part in parts],
            "endpoint_model": s.endpoint_model,
            "min_similarity": s.min_similarity,
            "retries": s.retries,
            "gate": s.gate,
            "confirm": s.confirm,
            **details,
        }
        run = self.store.run(f"{command}-{digest(settings)[:10]}")
        with run.hold(Spec(command, settings, self.recipe)):
            yield run

    def seeded_bank(self, run: Run, name: str) -> StoredBank:
        bank = StoredBank(self.store.memories, name, run)
        if self.settings.seed_memory and isinstance(self.env, Seeded) and run.progress() is None:
            self.progress(0, 0, "Seeding the memory from gold paths")
            with env_errors(self.env, "give its seed memories"):
                seeds = self.env.seed_memories()
            bank.seed(seeds)
        return bank

    def report(self, run: Run, done: int, total: int, message: str) -> None:
        run.report(Progress(done, total, message))
        self.progress(done, total, message)

    def loop(self, run: Run, bank: StoredBank, tasks: Sequence[Task]) -> Loop:
        def confirm(analysis: Analysis) -> Analysis:
            return fill_ablation(self.agent.model, analysis, "mask", analysis.findings[0].segments, self.store, quiet)

        s, play = self.settings, partial(self.play, run, "train")
        return Loop(
            play, bank, self.retriever, self.reflector, self.refiner, s.retries, self.store.put_findings,
            neighbours=tasks if s.gate == "strict" else (), confirm=confirm if s.confirm else None,
        )  # fmt: skip

    def train(
        self, run: Run, bank: StoredBank, loop: Loop, tasks: Sequence[Task], method: str = "agmr"
    ) -> list[Finished]:
        """Take each task through the loop, skipping those that the run has finished. `traj` only collects."""
        results = []
        for done, task in enumerate(tasks):
            key = digest(bank.prefix, task.id)
            finished = run.finished(key)
            if finished is None and (method != "traj" or self.retriever.retrieve(task, bank.memories()) is None):
                self.report(
                    run, done, len(tasks), f"{'Refining' if method == 'agmr' else f'Training {method}'} on {task.id}"
                )
                finished = _finished(loop.refine(task), method)
                run.finish(key, finished)
            results += [finished] if finished else []
        self.report(run, len(tasks), len(tasks), "Training tasks finished")
        return results


def play(
    agent: Agent, env: Environment, store: Store, task: Task, memory: Memory, stepped: OnStep = lambda *_: None
) -> Analysis:
    """The episode, from the store if it has run before. It is stored before anything else happens to it."""
    key = episode_key(agent, env, task, memory)
    if key in store:
        stored = store.get(key)
        return replace(stored, episode=replace(stored.episode, memory=memory))  # the same content, by this name
    analysis = rollout(agent, env, task, memory, stepped)
    store.put(analysis)
    return analysis


def _finished(outcome: Outcome, method: str) -> Finished:
    analysis, episode = outcome.analysis, outcome.analysis.episode
    return Finished(
        task=episode.task.id,
        episode=analysis.id,
        reward=episode.reward or 0.0,
        steps=len(episode.steps),
        memory=episode.memory.name,
        memory_tokens=analysis.utilization.memory_tokens,
        patterns=tuple(finding.pattern for finding in analysis.findings),
        trials=tuple(trial.id for trial in outcome.trials),
        stored=outcome.stored,
        reruns=outcome.reruns,
        method=method,
    )


@contextmanager
def open_harness(
    env: str | Environment,
    model: PathLike | Model,
    store: PathLike | Store,
    seed: int,
    settings: Settings | None,
    progress: OnProgress,
) -> Iterator[Harness]:
    """An environment that was given by name is closed at the end; one given as an object stays the caller's."""
    settings, store = settings or Settings(), as_store(store)
    if settings.decoding not in get_args(Decoding):
        raise InputError(f"unknown decoding {settings.decoding!r}: use choice or free")
    if settings.gate not in ("paper", "strict"):
        raise InputError(f"unknown gate {settings.gate!r}: use paper or strict")
    made = make_env(env, seed, settings.env_options)
    with closing(made) if isinstance(env, str) else nullcontext():
        progress(0, 0, "Loading the model")
        model = as_model(model)
        reflector, refiner = make_reflector(settings, model), make_refiner(settings, model)
        retriever = Retriever(_embedder(settings.embedder), settings.min_similarity)
        heads = pick_heads(model, settings.heads, settings.query, store, progress)
        agent = Agent(model, heads, settings.query, settings.decoding)
        recipe = _recipe(env, seed, settings)
        yield Harness(agent, made, store, retriever, reflector, refiner, settings, recipe, progress)


def _recipe(env: str | Environment, seed: int, settings: Settings) -> Recipe:
    with suppress(TypeError, ValueError):  # options that are not JSON cannot be kept
        options = json.loads(json.dumps(dict(settings.env_options)))
        return Recipe(env if isinstance(env, str) else "", seed, options, settings.decoding)
    return Recipe("", seed, {}, settings.decoding)


def _embedder(embedder: str | Embedder) -> Embedder:
    if not isinstance(embedder, str):
        return embedder
    from agmr.interp.models.embedder import SentenceEmbedder

    return SentenceEmbedder(embedder)
