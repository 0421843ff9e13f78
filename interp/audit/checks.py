"""The judge that needs no model: it holds each step's acts against the checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agmr.interp.audit.acts.records import Act, ShellCommand
from agmr.interp.audit.acts.turns import acts_by_turn
from agmr.interp.audit.check_records import Check, Deed, Deeds, rule_key
from agmr.interp.audit.matching import is_command, is_deed, is_near, named_command
from agmr.interp.audit.rewriting import rewritten, wanted_action
from agmr.interp.audit.rulings import Ruling
from agmr.interp.records import Episode, Message, Segment


class CheckJudge:
    def __init__(self, checks: Sequence[Check]) -> None:
        self._by_rule: dict[str, list[Check]] = defaultdict(list)
        for check in checks:
            self._by_rule[rule_key(check.rule)].append(check)

    def checks_of(self, rule: Segment) -> list[Check]:
        return [check for check in self._by_rule.get(rule_key(rule.text), ()) if check.is_for(rule)]

    def settles(self, rule: Segment) -> bool:
        """Whether the checks see all of the rule. If they see only a part, finding no breach does not make it kept."""
        return bool(checks := self.checks_of(rule)) and not any(check.partly for check in checks)

    def judge(self, episode: Episode, rules: Sequence[Segment], steps: Sequence[int]) -> Iterator[Ruling]:
        """At most one ruling for each rule and each of the ascending `steps`; none where a rule did not apply."""
        watches = [
            (rule.id, self.settles(rule), [_Ban(check) if check.never else _Order(check) for check in checks])
            for rule in rules
            if (checks := self.checks_of(rule))
        ]
        asked = {episode.step(step).message: step for step in steps}
        failed = {step.message for step in episode.steps if step.rejected}
        for number, acts in acts_by_turn(episode, max(asked)) if watches and asked else ():
            turn = episode.messages[number]
            for rule, settled, watchers in watches:
                found = [ruling for watcher in watchers if (ruling := watcher.see(turn, acts, number in failed))]
                ruling = max(found, key=lambda ruling: ruling.broken, default=None)
                if ruling and number in asked and (ruling.broken or settled):
                    yield replace(ruling, rule=rule, step=asked[number])


class _Ban:
    def __init__(self, check: Check) -> None:
        self._check = check
        self._made: set[str] = set()  # a file that the agent was allowed to create is its own to change

    def see(self, turn: Message, acts: Sequence[Act], failed: bool) -> Ruling | None:
        check = self._check
        breaches = [(act, deed) for act in acts if (deed := self._banned(act))]
        if not breaches:
            near = (a for a in acts if _first(a, check.use) or any(is_near(a, deed) for deed in check.never))
            return Ruling("", 0, False, act.quote) if (act := next(near, None)) else None
        act, deed = breaches[0]
        why = f"The rule says to {_either(check.use)} instead." if check.use else f"The rule says never to {deed}."
        wanted = wanted_action(turn, [(breach, self._mended(breach, banned)) for breach, banned in breaches])
        return Ruling("", 0, True, act.quote or _said(act, deed), why, wanted)

    def _banned(self, act: Act) -> Deed | None:
        deed = _first(act, self._check.never)
        if not deed or act.name in self._made:
            return None
        if act.kind == "write" and any(is_deed(act, deed) for deed in self._check.allow if deed.verb == "create"):
            self._made.add(act.name)
        return None if _excused(act, deed, self._check.use + self._check.allow) else deed

    def _mended(self, act: Act, banned: Deed) -> str:
        """With several things to use, only one that launches the banned command is surely its replacement."""
        use = [deed.what for deed in self._check.use if deed.verb == "run"]
        use = use if len(use) == 1 else [words for words in use if words.endswith(f" {banned.what}")]
        return rewritten(act.command, banned.what, use[0]) if use and act.command and banned.verb == "run" else ""


class _Order:
    """`_owed` says why the needed deed is still to be done, and is None when it is not."""

    def __init__(self, check: Check) -> None:
        self._check, self._arisen = check, not check.after
        self._owed: str | None = None if check.after else ""

    def see(self, turn: Message, acts: Sequence[Act], failed: bool) -> Ruling | None:
        check, ruling, done = self._check, None, False
        for act in acts:
            if _first(act, check.need):
                self._owed, done = None, True
            elif self._arisen and (deed := self._sets_off(act, check.before)):
                if not (ruling and ruling.broken):
                    why = f"The rule says to {_either(check.need)} first, and the agent had not done so{self._owed}."
                    broken = self._owed is not None
                    ruling = Ruling("", 0, broken, act.quote, why if broken else "")
                if deed.verb == "finish" and check.after:  # later replies do not repeat the breach
                    self._owed, self._arisen = None, False
            elif self._sets_off(act, check.after + check.again_after) and not _is_output(act, check.need):
                self._arisen = True
                self._owed = f" since its {act.kind} of `{act.name or act.quote}`"
        # The log says that a step failed, not which of its commands did, so only a last one is taken to have.
        if check.must_pass and done and failed and len(turn.tool_calls) <= 1 and _ends_with(acts, check.need):
            self._owed = " with success"
        return ruling

    def _sets_off(self, act: Act, deeds: Deeds) -> Deed | None:
        return deed if (deed := _first(act, deeds)) and not _excused(act, deed, self._check.allow) else None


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


def _ends_with(acts: Sequence[Act], deeds: Deeds) -> bool:
    last = next((act for act in reversed(acts) if act.kind in ("run", "call")), None)
    return last is not None and (_within(last.command, deeds) or bool(_first(last, deeds)))


def _either(deeds: Deeds) -> str:
    return " or ".join(map(str, deeds[:3])) + (" or the like" if deeds[3:] else "")


def _said(act: Act, deed: Deed) -> str:
    """The line that holds a banned phrase."""
    return next((line for line in act.name.splitlines() if deed.what.lower() in line.lower()), act.name).strip()
