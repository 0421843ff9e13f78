"""Policies by name. A system is names joined by `+`, such as `hybrid+merge+evict-utilization`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from agmr.app.setup.fingerprint import fingerprint
from agmr.app.setup.plugins import arguments_for, resolve
from agmr.interp.errors import InputError
from agmr.interp.policies import context, external, manage, read, remind, write
from agmr.interp.policies.learned.reader import ReadLearned
from agmr.interp.policies.learned.trigger import RemindLearned
from agmr.interp.policies.learned.writer import EvictLearned
from agmr.interp.policies.policy import Policy, System

VERIFIED = "verified"  # not a policy: it has every manager's change checked by a re-run
POLICIES: dict[str, Callable[..., Policy]] = {
    "gate": write.ImportanceGate,
    "read-only": write.ReadOnly,
    "merge": manage.Merge,
    "contradictions": manage.FlagContradictions,
    "consolidate": manage.Consolidate,
    **{f"evict-{by}": partial(manage.Evict, by=by) for by in ("recency", "importance", "utilization")},
    "evict-typical": manage.EvictTypical,
    "evict-learned": partial(EvictLearned, signal="influence"),
    "evict-learned-reward": partial(EvictLearned, batch=2),
    "vector": read.Vector,
    "bm25": read.BM25,
    "hybrid": read.Hybrid,
    "kv": external.KeyValues,
    "read-learned": partial(ReadLearned, signal="influence"),
    "read-learned-reward": ReadLearned,
    "recall": context.Recall,
    "summary-first": context.SummaryFirst,
    "window": context.Window,
    "remind-never": remind.RemindNever,
    "remind-always": remind.RemindAlways,
    "remind-schedule": remind.RemindSchedule,
    "remind-random": remind.RemindRandom,
    "remind-words": remind.RemindWords,
    "remind-attention": remind.RemindAttention,
    "remind-learned": RemindLearned,
    "remind-learned-blind": partial(RemindLearned, attends=False),
}


def policy_names(system: str) -> list[str]:
    return [name for name in map(str.strip, system.split("+")) if name != VERIFIED]


def is_verified(system: str) -> bool:
    return VERIFIED in map(str.strip, system.split("+"))


def is_system(name: str) -> bool:
    return bool(names := policy_names(name)) and all(part in POLICIES or ":" in part for part in names)


def check_options(systems: Iterable[str], options: Mapping[str, Any]) -> None:
    """An option goes to every policy that takes it, and some policy must."""
    factories = [_factory(name) for system in systems for name in ("vector", *policy_names(system))]
    known = {name for factory in factories for name in inspect.signature(factory).parameters}
    known -= {"count_tokens", "keeper", "archive", "by", "signal", "attends", "trained"}
    if unknown := options.keys() - known:
        raise InputError(f"no chosen policy takes the option {min(unknown)}. They take: {', '.join(sorted(known))}")
    for factory in factories:
        _arguments(factory, {}, options)


def make_system(system: str | Policy, options: Mapping[str, Any], offered: Mapping[str, Callable[[], Any]]) -> System:
    """A policy gets each of `offered` that it names. With no policy that reads, `vector` does."""

    def make(name: str) -> Policy:
        factory = _factory(name)
        if not isinstance(policy := factory(**_arguments(factory, offered, options)), Policy):
            raise InputError(f"{name} is not an agmr.Policy")
        return policy

    policies = {"own": system} if isinstance(system, Policy) else {name: make(name) for name in policy_names(system)}
    if sum(isinstance(policy, remind.RemindNever) for policy in policies.values()) > 1:
        raise InputError(f"{system} has two ways to remind; compare them as two methods")
    fingerprints = {name: fingerprint(policy) for name, policy in policies.items() if name not in POLICIES}
    reading = {} if System(policies).does("read") else {"vector": make("vector")}
    return System(reading | policies, fingerprints)


def _factory(name: str) -> Any:
    return POLICIES.get(name) or resolve("policy", name, dict.fromkeys(POLICIES, ""))


def _arguments(factory: Any, offered: Mapping[str, Callable[[], Any]], options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(factory).parameters
    return arguments_for(factory, offered, {name: value for name, value in options.items() if name in parameters})
