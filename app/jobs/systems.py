"""A system of policies as one of `eval`'s methods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agmr.app.memory.library import read_library, token_counter
from agmr.app.runtime.practice import Learning, trained
from agmr.app.runtime.runner import Runner
from agmr.app.runtime.training import Training
from agmr.app.setup.endpoints import make_endpoint
from agmr.app.setup.policies import is_verified, make_system, policy_names
from agmr.cache.bank import DraftBank, StoredBank
from agmr.cache.runs import Played, Run
from agmr.interp.context.trajectory import seed_family
from agmr.interp.policies.entries import Entry, episodic, from_memory
from agmr.interp.policies.files import unique
from agmr.interp.policies.keeper import Keeper, LLMKeeper, RuleKeeper
from agmr.interp.policies.library import Library
from agmr.interp.policies.policy import Policy
from agmr.interp.policies.training import PolicyLoop
from agmr.interp.policies.write import ReadOnly
from agmr.interp.records import Analysis, Split, Task, digest, slug


def live(
    runner: Runner,
    run: Run,
    method: str,
    given: str | Policy,
    seeds: StoredBank,
    training: Sequence[Task],
    held_out: tuple[Split, Sequence[Task]],
    options: Mapping[str, Any],
) -> tuple[list[Analysis], int, list[Learning]]:
    """The held-out episodes under the frozen library, the re-runs that training spent, and what was learned."""
    offered = {"count_tokens": lambda: token_counter(runner.agent.model), "keeper": lambda: _keeper(runner)}
    offered["archive"] = lambda: runner.store.keys
    system = make_system(given, dict(options) | dict(runner.settings.policy_options), offered)
    entries, loop = _first_entries(runner, seeds), runner.loop(run, training)
    system, learned = trained(runner, run, system, Library(entries, runner.retriever.embedder), training)
    draft = DraftBank(f"{run.id}-{slug(method, '')}-{digest(method, system.key, repr(entries))[:6]}.")
    policy_loop = PolicyLoop(
        **vars(replace(loop, bank=draft)),
        system=system,
        embedder=runner.retriever.embedder,
        accompanied=lambda task, memory, companion: runner.play(run, Played("train", True), task, memory, 0, companion),
        verify=isinstance(given, str) and is_verified(given),
    )
    policy_loop.start(entries)
    bank = StoredBank(runner.store.memories, draft.prefix.removesuffix("."))
    bank.apply(draft.changes)
    named = [given] if isinstance(given, Policy) else [system.policies[name] for name in policy_names(given)]
    learns = any(policy.needs_training for policy in named) and ReadOnly() not in named
    finished = Training(runner, run, bank, policy_loop, method).on(training) if learns else []
    library, (split, tasks) = policy_loop.library(bank.memories()), held_out
    recalled = {task: policy_loop.recall(task, library) for task in tasks}
    played = runner.play_all(run, Played(split, True), recalled, f"Scoring {method}", system.companion(library))
    if split != "test":
        played = [policy_loop.examined(analysis, library) for analysis in played]
    return played, sum(task.reruns for task in finished), learned


def _first_entries(runner: Runner, seeds: StoredBank) -> list[Entry]:
    """The user's files, then the seeds. A gold path is one entry, and a file gives an entry a segment."""
    entries = read_library(runner.settings.library)
    for memory in seeds.memories():
        family = seed_family(memory.name.removeprefix(seeds.prefix))
        entries += [episodic(memory, family)] if memory.task else from_memory(memory)
    return unique(entries)


def _keeper(runner: Runner) -> Keeper:
    return LLMKeeper(make_endpoint(runner.settings, runner.store)) if runner.settings.refiner == "llm" else RuleKeeper()
