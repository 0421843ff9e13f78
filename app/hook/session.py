"""One conversation as the hook follows it. It keeps each check's state, and never replays the transcript."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any

from agmr.app.hook.agents import Moment, has_failed, result_of
from agmr.interp.audit.acts.outcomes import STOPPED
from agmr.interp.audit.acts.records import Act
from agmr.interp.audit.acts.turns import acts_of_call, is_last_reply
from agmr.interp.audit.check_records import Check, Deed
from agmr.interp.audit.watchers import State, Watcher

_TRIES = 2  # a check may be wrong, so the next try after these goes through
_RESTATED, _LONGEST = 5, 600  # rules after a compaction, and characters of each
_OPEN = "Not finished: a rule of this project is still open. Meet it, or tell the user why not."


@dataclass(frozen=True)
class Rule:
    """A check as the hook holds it. `broken` counts the rule's breaches in the last audit."""

    check: Check
    source: str
    scope: tuple[str, ...]
    broken: int

    @classmethod
    def of(cls, plain: dict[str, Any]) -> "Rule":
        """From `asdict`, by way of JSON."""

        def typed(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(typed, value))
            return Deed(**value) if isinstance(value, dict) else value

        check = Check(**{name: typed(value) for name, value in plain["check"].items()})
        return cls(check, plain["source"], tuple(plain["scope"]), plain["broken"])

    def __str__(self) -> str:
        return f"{self.source}: {self.check.rule[:_LONGEST]}"


@dataclass
class Session:
    """`states` is by a check's hash. The stops are counted by a call's hash in `tries`, and by a rule in `stops`."""

    states: dict[str, dict[str, Any]] = field(default_factory=dict)
    tries: dict[str, int] = field(default_factory=dict)
    stops: dict[str, int] = field(default_factory=dict)

    def follow(self, moment: Moment, payload: dict[str, Any], rules: list[Rule], root: str) -> str:
        """What the agent must be told, if anything."""
        if moment == "start":
            return self._restated(rules) if payload.get("source") == "compact" else ""
        keys = [key_of(rule.check, rule.scope) for rule in rules]
        states = [State(**deepcopy(self.states[key])) if key in self.states else None for key in keys]
        watchers = [Watcher(rule.check, rule.scope, state) for rule, state in zip(rules, states, strict=True)]
        acts, faults = _acts(moment, payload, root), dict[Rule, str]()
        said = str(payload.get("prompt") or "") if moment == "prompt" else ""
        for rule, watcher in zip(rules, watchers, strict=True):
            watcher.hear("" if said.startswith(_OPEN) else said)  # Gemini CLI sends the hook's words as a prompt
            if moment == "before":  # an audit counts a lapse once, but here each call that it affects is stopped
                watcher.state.reported = ""
            faults.update((rule, seen.why) for seen in watcher.see(acts) if seen.why)
        if moment == "before":  # a call changes no state until it has run
            return self._stopped(faults, key_of([act.quote for act in acts])) if faults else ""
        self.states = {key: asdict(watcher.state) for key, watcher in zip(keys, watchers, strict=True)}
        if moment != "stop" or not faults or payload.get("stop_hook_active"):
            return ""
        return _told(_OPEN, faults)

    def _stopped(self, faults: dict[Rule, str], call: str) -> str:
        self.tries[call] = (self.tries.get(call, 0) + 1) % (_TRIES + 1)
        if not self.tries[call]:
            return ""
        self.stops |= {rule.check.rule: self.stops.get(rule.check.rule, 0) + 1 for rule in faults}
        return _told(f"{STOPPED} this call would break a rule of this project, and did not run.", faults)

    def _restated(self, rules: list[Rule]) -> str:
        counts = {str(rule): rule.broken + self.stops.get(rule.check.rule, 0) for rule in rules}
        worst = sorted(filter(counts.__getitem__, counts), key=lambda text: -counts[text])[:_RESTATED]
        return (
            "\n".join(["These rules of this project have been broken before, and still hold.", *worst]) if worst else ""
        )


def _told(opening: str, faults: dict[Rule, str]) -> str:
    return "\n".join([opening, *dict.fromkeys(f"{rule}\n{why}" for rule, why in faults.items())])


def _acts(moment: Moment, payload: dict[str, Any], root: str) -> list[Act]:
    if moment == "prompt":
        return []
    if moment == "stop":
        reply = str(payload.get("last_assistant_message") or payload.get("prompt_response") or "Done.")
        return [Act("say", reply, ""), *[Act("finish", "", "")] * is_last_reply(reply)]
    if isinstance(inputs := payload.get("tool_input"), dict) and payload.get("cwd") != root:
        inputs = {"workdir": payload.get("cwd")} | inputs
    failed = moment == "failed" or (moment == "after" and has_failed(payload))
    return acts_of_call(root, str(payload["tool_name"]), inputs, result_of(payload), failed)


def key_of(*parts: object) -> str:
    """Not `records.digest`, whose module imports numpy."""
    return sha256(ascii(parts).encode()).hexdigest()[:16]
