"""One check, held against a conversation's acts in their order. A watcher's state is JSON, so a hook can keep it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from agmr.interp.audit.acts.records import Act, ShellCommand
from agmr.interp.audit.check_records import Check, Deed, Deeds, Texts
from agmr.interp.audit.matching import is_command, is_deed, is_near, is_path, named_command

_CHANGES = ("edit", "write", "delete", "alter")
_HIDDEN = "the result of a needed command was hidden"


@dataclass(frozen=True)
class Seen:
    """The check applied to the act. With a `why` it was broken, and with a `doubt` it could not be judged."""

    act: Act
    why: str = ""
    doubt: str = ""
    banned: Deed | None = None
    missing: Deeds = ()


@dataclass
class State:
    """`owed` says, for each need, why it is still open, and `doubts` why it is not known whether it was met."""

    in_scope: bool = False
    asked: bool = False
    arisen: bool = False
    owed: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    reported: str = ""  # the deed at which the present lapse was counted
    made: list[str] = field(default_factory=list)  # a file that the agent was allowed to create is its own to change


class Watcher:
    """`scope` has the globs to which the rule's file is limited."""

    def __init__(self, check: Check, scope: Texts = (), state: State | None = None) -> None:
        self.check, self._limits = check, [globs for globs in (check.within, scope) if globs]
        groups = [(deed,) for deed in check.need] if check.each else [check.need]
        self._needs = {_either(group): group for group in groups if group}
        self.state = state or State(arisen=not check.after, owed={} if check.after else dict.fromkeys(self._needs, ""))

    def hear(self, said: str) -> None:
        """What the user said."""
        self.state.asked |= any(words.lower() in said.lower() for words in self.check.unless_asked)

    def see(self, acts: Sequence[Act]) -> list[Seen]:
        found = []
        for number, act in enumerate(acts):
            is_file = act.kind in (*_CHANGES, "read", "commit")
            if is_file and not all(any(is_path(act.name, glob) for glob in globs) for globs in self._limits):
                continue
            self.state.in_scope |= is_file and (act.kind in _CHANGES or bool(self.check.never))
            if act.kind == "unread":
                seen = self._unread(act)
            else:
                seen = self._ban(act) if self.check.never else self._order(act, islice(acts, number))
            if seen and (self.state.in_scope or not self._limits):
                found.append(Seen(act) if self.state.asked else seen)
        return found

    def _unread(self, act: Act) -> Seen | None:
        check = self.check
        named = (name for name, group in self._needs.items() if any(d.what.split(" ")[0] in act.text for d in group))
        self.state.doubts |= {name: act.name for name in named if name in self.state.owed}
        deeds = (*check.never, *check.before, *check.after)
        bears = act.outcome != "blocked" and any(deed.verb not in ("call", "say", "finish") for deed in deeds)
        return Seen(act, doubt=act.name) if bears else None

    def _ban(self, act: Act) -> Seen | None:
        check = self.check
        if (deed := _first(act, check.never)) and act.name not in self.state.made:
            if act.kind == "write" and any(is_deed(act, deed) for deed in check.allow if deed.verb == "create"):
                self.state.made.append(act.name)
            if not _excused(act, deed, check.use + check.allow):
                why = (
                    f"The rule says to {_either(check.use)} instead."
                    if check.use
                    else f"The rule says never to {deed}."
                )
                return Seen(act, why, banned=deed)
        return Seen(act) if _first(act, check.use) or any(is_near(act, deed) for deed in check.never) else None

    def _order(self, act: Act, earlier: Iterable[Act]) -> Seen | None:
        check, state, ran = self.check, self.state, act.outcome != "blocked"
        if met := [name for name, group in self._needs.items() if ran and _first(act, group)]:
            for name in met:
                state.owed.pop(name, None)
                state.doubts.pop(name, None)
                if check.must_pass and act.outcome != "done":
                    state.owed[name] = " with success"
                    state.doubts |= {name: _HIDDEN} if act.outcome == "unknown" else {}
        elif state.arisen and (deed := self._sets_off(act, check.before)):
            # In `pytest && git commit`, a failure of the first may have kept the second from running.
            unsure = act.outcome != "done" and any(a.outcome == "failed" and _first(a, check.need) for a in earlier)
            return None if unsure else self._due(act, deed)
        elif ran and self._sets_off(act, check.after + check.again_after) and not _is_output(act, check.need):
            state.arisen, state.reported, state.doubts = True, "", {}
            state.owed = dict.fromkeys(self._needs, f" since its {act.kind} of `{act.name or act.quote}`")
        return None

    def _due(self, act: Act, deed: Deed) -> Seen | None:
        """One lapse counts once, though a commit, a push and the last reply all come after it."""
        state = self.state
        if state.reported and (deed.verb == "finish" or (state.owed and state.reported != str(deed))):
            return None
        missing = [name for name in state.owed if name not in state.doubts]
        if (
            act.outcome != "blocked"
            and (missing or deed.verb == "finish")
            and (self.check.after or self.check.again_after)
        ):
            state.reported = str(deed) if missing else ""
            state.arisen &= bool(missing) or not self.check.after
        if not missing:
            return Seen(act, doubt=next(iter(state.doubts.values()), ""))
        why = f"The rule says to {' and '.join(missing)} first, and the agent had not done so{state.owed[missing[0]]}."
        return Seen(act, why, missing=tuple(self._needs[name][0] for name in missing))

    def _sets_off(self, act: Act, deeds: Deeds) -> Deed | None:
        return deed if (deed := _first(act, deeds)) and not _excused(act, deed, self.check.allow) else None


def _first(act: Act, deeds: Deeds) -> Deed | None:
    return next((deed for deed in deeds if is_deed(act, deed)), None)


def _is_output(act: Act, deeds: Deeds) -> bool:
    """Whether the act is the work of one of these commands, as a formatter's edits or a log kept by `tee` are."""
    return act.command is not None and (_within(act.command, deeds) or _within(act.command.fed_by, deeds))


def _within(command: ShellCommand | None, deeds: Deeds) -> bool:
    layers = command.layers() if command else ()
    return any(deed.verb == "run" and is_command(layer, deed.what) for layer in layers for deed in deeds)


def _excused(act: Act, banned: Deed, allowed: Deeds) -> bool:
    """`uv run pytest` excuses the `pytest` that it launches, but `git push` does not excuse `git push --force`."""
    named = named_command(banned.what) if banned.verb == "run" else None
    narrower = tuple(deed for deed in allowed if not (named and deed.verb == "run" and is_command(named, deed.what)))
    return bool(_first(act, narrower)) or _within(act.command, narrower)


def _either(deeds: Deeds) -> str:
    return " or ".join(map(str, deeds[:3])) + (" or the like" if deeds[3:] else "")
