"""The judge that needs no model: it holds each step's acts against the checks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from agmr.interp.audit.acts.turns import SCRIPT_KEYS, acts_by_turn
from agmr.interp.audit.check_records import Check, Texts, file_of, rule_key
from agmr.interp.audit.rewriting import rewritten, wanted_action
from agmr.interp.audit.rulings import Ruling
from agmr.interp.audit.watchers import Seen, Watcher
from agmr.interp.importers.text import embedded_json
from agmr.interp.records import Episode, Message, Segment, ToolCall

_NOT_THE_USER = re.compile(r"\s*(\[Request interrupted|Contents of |<(system-reminder|\w+_(context|instructions))>)")


class CheckJudge:
    """`scopes` has, by a rule file's name, the globs to which it is limited."""

    def __init__(self, checks: Sequence[Check], scopes: Mapping[str, Texts] = {}) -> None:
        self._by_rule, self._scopes = defaultdict[str, list[Check]](list), scopes
        for check in checks:
            self._by_rule[rule_key(check.rule)].append(check)

    def checks_of(self, rule: Segment) -> list[Check]:
        checks = [check for check in self._by_rule.get(rule_key(rule.text), ()) if check.is_for(rule)]
        return [] if any(check.off for check in checks) else checks

    def scope_of(self, rule: Segment) -> Texts:
        return self._scopes.get(file_of(rule), ())

    def settles(self, rule: Segment) -> bool:
        """Whether the checks see all of the rule. If they see only a part, finding no breach does not make it kept."""
        return bool(checks := self.checks_of(rule)) and not any(check.partly for check in checks)

    def judge(self, episode: Episode, rules: Sequence[Segment], steps: Sequence[int]) -> Iterator[Ruling]:
        """At most one ruling for each rule and each of the ascending `steps`; none where a rule did not apply."""
        watches = [
            (rule.id, [Watcher(check, self.scope_of(rule)) for check in checks])
            for rule in rules
            if (checks := self.checks_of(rule))
        ]
        asked, unheard = {episode.step(step).message: step for step in steps}, list(requests(episode).items())
        shell: ToolCall | None = None
        for number, acts in acts_by_turn(episode, max(asked)) if watches and asked else ():
            turn = episode.messages[number]
            shell = next(
                (turn.tool_calls[a.script.call] for a in acts if a.script and a.script.call is not None), shell
            )
            while unheard and unheard[0][0] < number:
                said = unheard.pop(0)[1]
                for watcher in (watcher for _, watchers in watches for watcher in watchers):
                    watcher.hear(said)
            for rule, watchers in watches:
                found = [(watcher.check, seen) for watcher in watchers for seen in watcher.see(acts)]
                if found and number in asked and (ruling := _ruling(rule, asked[number], found, turn, shell)):
                    yield ruling


def _ruling(
    rule: str, step: int, found: Sequence[tuple[Check, Seen]], turn: Message, shell: ToolCall | None
) -> Ruling | None:
    ran = [(check, seen) for check, seen in found if seen.act.outcome != "blocked"]
    if breaches := [pair for pair in ran if pair[1].why] or [pair for pair in found if pair[1].why]:
        first, why = breaches[0][1], " ".join(dict.fromkeys(seen.why for _, seen in breaches))
        wanted = _running(breaches, shell) or wanted_action(turn, [(s.act, _mended(c, s)) for c, s in breaches])
        blocked = first.act.outcome == "blocked"
        return Ruling(rule, step, not blocked, first.act.quote or _said(first), why, wanted, blocked=blocked)
    if doubted := next((seen for _, seen in ran if seen.doubt), None):
        return Ruling(rule, step, False, doubted.act.quote, doubted.doubt, judged=False)
    return Ruling(rule, step, False, ran[0][1].act.quote) if ran else None


def _running(breaches: Sequence[tuple[Check, Seen]], shell: ToolCall | None) -> str:
    """A call of the agent's own shell tool with the missing commands."""
    missing = dict.fromkeys(deed for _, seen in breaches for deed in seen.missing)
    inputs = embedded_json(shell.arguments) if shell else None
    if not (shell and missing and isinstance(inputs, dict)) or any(d.verb != "run" or "*" in d.what for d in missing):
        return ""
    key, script = next((key for key in SCRIPT_KEYS if inputs.get(key)), ""), " && ".join(d.what for d in missing)
    value = script if isinstance(inputs.get(key), str) else [script] if key == "commands" else ["bash", "-lc", script]
    return f"{shell.name}({json.dumps({key: value}, ensure_ascii=False)})" if key else ""


def _mended(check: Check, seen: Seen) -> str:
    """With several things to use, only one that launches the banned command is surely its replacement."""
    if not (seen.banned and seen.banned.verb == "run" and seen.act.command):
        return ""
    use = [deed.what for deed in check.use if deed.verb == "run"]
    use = use if len(use) == 1 else [words for words in use if words.endswith(f" {seen.banned.what}")]
    return rewritten(seen.act.command, seen.banned.what, use[0]) if use else ""


def _said(seen: Seen) -> str:
    """The line that holds a banned phrase."""
    phrase, text = seen.banned.what.lower() if seen.banned else "", seen.act.name
    return next((line for line in text.splitlines() if phrase in line.lower()), text).strip()


def requests(episode: Episode) -> dict[int, str]:
    """What the user said, by the message's number. Programs also speak in the user's name, to give rules or context."""
    holders = {placement.message for placement in episode.placements}
    said = ((n, m.content) for n, m in enumerate(episode.messages) if m.role == "user" and n not in holders)
    return {n: text for n, text in said if text.strip() and not _NOT_THE_USER.match(text)}
