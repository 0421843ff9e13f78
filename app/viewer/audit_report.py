"""An audit's report: its rules by status, each breach among its neighbouring steps, and the suspects apart."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlencode

from agmr.app.hook.agents import AGENTS
from agmr.app.jobs.read_logs import read_logs
from agmr.app.render.grid import shorten
from agmr.app.render.labels import action_label, counted, rule_label
from agmr.app.setup.project import RULE_FILES
from agmr.app.viewer import job_bar, logs
from agmr.app.viewer.audit_checks import RuleChecks
from agmr.app.viewer.messages import for_browser
from agmr.app.viewer.site import Site
from agmr.app.viewer.widgets import node, sender
from agmr.cache.audits import breach_key
from agmr.interp.audit.checks import requests
from agmr.interp.audit.report import Audit, Breach, RuleAudit
from agmr.interp.errors import InputError

# Each status's name on the page, its tone, and what it means. "Kept" is the word for an edit.
_STATUSES = {
    "broken": ("broken", "bad", "A breach is a step that broke a rule."),
    "dismissed": ("with only false alarms", "", "You dismissed every breach of these."),
    "kept": ("followed", "good", "These came up, and no breach was found."),
    "never applied": ("never came up", "", "These were judged, and no step called for them."),
    "not judged": ("not judged", "", "These may have been broken. Open one to give it a check."),
}
_JUDGES = {"check": "judged by a check", "llm": "judged by a language model", "none": "it has no check"}
_SUSPECTS = "Guesses from a small model's attention, the likeliest first. None counts as a breach: read each one."
_CHECK_HELP = (
    "A ban has `never`, and perhaps `allow`. An order has `need` and `before`. Each lists deeds, such as "
    "`run: git push`, `change: vendor/` or `finish`. `off: true` turns the check off."
)
_SHOWN_BREACHES, _NEIGHBOURS, _LONGEST = 100, 2, 1500


@dataclass(frozen=True)
class Report:
    site: Site
    id: str
    audit: Audit

    @classmethod
    def of(cls, site: Site, audit_id: str) -> "Report":
        return cls(site, audit_id, site.store.audits.get(audit_id))

    @cached_property
    def home(self) -> tuple[Path, dict[str, Any]]:
        return logs.home_of(self.site, self.id, self.audit)

    def suspects(self) -> Iterator[tuple[RuleAudit, Breach]]:
        """Each with its likeliest rule, in the form of a breach's place and quotation."""
        rules = {rule.id: rule for rule in self.audit.rules}
        return ((rules[s.rule], Breach(s.log, s.step, s.quote, s.episode, s.segment)) for s in self.audit.suspects)

    def named(self, key: str) -> tuple[RuleAudit, Breach]:
        """The page names a step by a hash, so that it cannot name a file, nor a breach of a later audit."""
        breaches = ((rule, b) for rule in self.audit.rules for b in (*rule.broken, *rule.dismissed))
        for rule, breach in (*breaches, *self.suspects()):
            if breach_key(self.audit, rule, breach) == key:
                return rule, breach
        raise InputError("these logs have been audited again. Reload the page.")

    def checks(self, rule_id: str) -> RuleChecks:
        if not self.site.local:
            raise InputError("this viewer is open to the network, so it opens no file of checks.")
        return RuleChecks.of(self.audit, rule_id, self.home[0], self.site.store.audits.checks_path(self.id))

    def nodes(self) -> list[Any]:
        audit, groups = self.audit, {s: [r for r in self.audit.rules if r.status == s] for s in _STATUSES}
        groups["broken"].sort(key=lambda rule: -len(rule.broken) - len(rule.dismissed))
        tiles = [
            node("div", [node("b", str(len(groups[s])), class_=tone if groups[s] else None), name], class_="card")
            for s, (name, tone, _) in _STATUSES.items()
            if s != "dismissed" or groups[s]
        ]
        cards = {status: self._group(status, rules, not groups["broken"]) for status, rules in groups.items() if rules}
        asides = [*map(for_browser, audit.notes), *(f"Skipped {log.file}: {log.reason}" for log in audit.skipped)]
        about = node("summary", f"{counted(len(audit.skipped), 'file')} skipped, {counted(len(audit.notes), 'note')}")
        return [
            node("div", tiles, class_="tiles"),
            cards.pop("broken", None),
            self._suspects(),
            *cards.values(),
            self._hook(),
            asides and node("details", [about, *(node("p", text, class_="muted") for text in asides)], class_="card"),
        ]

    def context(self, key: str) -> list[Any]:
        """The conversation's task, and the steps around this one, from the log itself."""
        (_, breach), (folder, files) = self.named(key), self.home
        if not self.site.local:
            job_bar.require_uploads(self.site, {"logs": [breach.log], "uploads": files.get("uploads")})
        episode = read_logs(folder / breach.log, episode=breach.episode or None)[0]
        breach.require_in(episode)
        said = requests(episode)
        near = range(max(0, breach.step - _NEIGHBOURS), min(len(episode.steps), breach.step + _NEIGHBOURS + 1))
        typed = (text for text in said.values() if not text.lstrip().startswith("<"))  # not a command and its output
        lines = [_line("Task", next(typed, episode.task.description))]
        for t in near:
            step, since = episode.steps[t], episode.steps[t - 1].message if t else min(said, default=0)
            lines += (_line("User", text) for n, text in said.items() if since < n < step.message)
            lines.append(_line(f"Step {t}", step.action, step.observation, step.rejected, t == breach.step))
        return lines

    def check_form(self, rule_id: str) -> list[Any]:
        found = self.checks(rule_id)
        origin = "Drafted from the rule's words. " if found.drafted and found.checks else ""
        text = node("textarea", found.text, rows=found.text.count("\n") + 2, spellcheck="false", aria_label="The check")
        save = sender("Save and audit again", "triage", {"do": "save", "rule": rule_id})
        place = node("small", f"{origin}It is saved in {found.path}")
        helped = [node("code", part) if n % 2 else part for n, part in enumerate(_CHECK_HELP.split("`"))]
        parts = [text, node("p", helped, class_="muted"), node("div", [save, place], class_="buttons")]
        return [node("div", parts, class_="form field")]

    def _group(self, status: str, rules: list[RuleAudit], clean: bool) -> Any:
        name, _, meaning = _STATUSES[status]
        title = node("summary", [f"{counted(len(rules), 'rule')} {name}", node("small", meaning)])
        parts = [title, *(self._rule(rule, n == 0) for n, rule in enumerate(rules))]
        opened = status in ("broken", "dismissed") or clean
        return node("details", parts, class_="card status", data_status=status, data_key=status, open=opened)

    def _rule(self, rule: RuleAudit, first: bool) -> Any:
        counts = (f"broken at {len(rule.broken):,} of " if rule.broken else "") + counted(rule.applied, "step")
        line = [
            node("span", shorten(rule_label(rule.text), 240)),
            rule.broken and node("progress", value=len(rule.broken), max=rule.applied),
            rule.applied and node("span", counts, class_="count", title="The steps at which the rule came up"),
        ]
        where = " · ".join(filter(None, [rule.heading, PurePath(rule.source).name, _JUDGES[rule.judge]]))
        remarks = [
            (rule.changed or rule.blocked) and rule.summary,
            rule.suspect and not (rule.changed or rule.blocked) and "Nearly every step broke it, so read its check.",
            rule.unjudged and f"{counted(rule.unjudged, 'step')} got no verdict: {', '.join(rule.causes)}.",
            (more := len(rule.broken) - _SHOWN_BREACHES) > 0 and f"The downloads hold {more:,} more breaches.",
        ]
        check = "Read or correct its check" if rule.judge == "check" else "Give it a check"
        shown = sorted((*rule.broken[:_SHOWN_BREACHES], *rule.dismissed), key=lambda b: (b.log, b.episode, b.step))
        body = [
            node("div", rule.text, class_="quote"),
            node("small", where, title=f"{rule.id}, {rule.source}"),
            *(node("p", remark, class_="muted") for remark in remarks if remark),
            self.site.local and self._fold(check, "check", rule.id),
            *(self._step(rule, b, "dismissed" if b in rule.dismissed else "broke") for b in shown),
        ]
        opened = first and bool(shown)
        return node("details", [node("summary", line), *body], class_="audited", data_key=rule.id, open=opened)

    def _suspects(self) -> Any:
        steps = [self._step(rule, step, "suspect") for rule, step in self.suspects()]
        title = node("summary", [counted(len(steps), "suspect step"), node("small", _SUSPECTS)])
        parts = [title, node("div", steps, class_="audited")]
        return steps and node("details", parts, class_="card status", id="suspects", data_key="suspects", open=True)

    def _step(self, rule: RuleAudit, breach: Breach, kind: str) -> Any:
        key, place = breach_key(self.audit, rule, breach), breach.episode or PurePath(breach.log).name
        said = [
            node("code", shorten(action_label(breach.quote), 600)),
            kind == "suspect" and node("p", f"It may break: {shorten(rule_label(rule.text), 240)}"),
            *(node("p", text) for text in (breach.why, for_browser(breach.cause)) if text),
            breach.asked and node("p", f"The user had asked: {shorten(breach.asked, 300)}", class_="asked"),
            self._fold(f"{place}, step {breach.step}: the task and the steps around it", "context", key),
        ]
        offers = {
            "broke": [("See why", "why", "Have a model read this step"), ("Dismiss", "dismiss", "A false alarm")],
            "suspect": [("See why", "why", "Have a model read this step")],
            "dismissed": [("Restore", "restore", "Count it as a breach again")],
        }
        pressable = (sender(text, "triage", {"do": do, "key": key}, title=hint) for text, do, hint in offers[kind])
        return node("div", [node("div", said), *pressable], class_=f"flagged {kind}")

    def _fold(self, title: str, part: str, key: str) -> Any:
        address = f"/audit/{part}?{urlencode({'audit': self.id, 'key': key})}"
        return node("details", [node("summary", title)], class_=f"fold {part}", data_load=address, data_key=address)

    def _hook(self) -> Any:
        """A hook reads the agent's own rule files, and the checks beside them."""
        if not any(rule.judge == "check" for rule in self.audit.rules):
            return None
        folder, files = self.home
        paths = {PurePath(path).name: folder / path for path in reversed(self.audit.memory)}
        own = {agent: paths[RULE_FILES[agent][0]] for agent in AGENTS if RULE_FILES[agent][0] in paths}
        lines = []
        for agent, path in own.items():
            project = path.parent.parent if path.parent.name == ".claude" else path.parent
            uploaded = "uploads" in files and path.is_relative_to(folder)
            lines.append(f"cd {shlex.quote(str(project))} && " * (not uploaded) + f"agmr hook install {agent}")
        lines = lines or [f"agmr hook install {agent}    # for {RULE_FILES[agent][0]}" for agent in AGENTS]
        how = (
            "A hook runs checks inside your coding agent, and stops a call that would break one. It reads the "
            "project's rule files, and agmr-checks.yaml beside them. Run this in the project:"
        )
        parts = [node("h2", "Stop the next breach"), node("p", how), node("div", "\n".join(lines), class_="quote")]
        return node("section", parts, class_="card", id="hook")


def _line(who: str, text: str, result: str = "", failed: bool = False, marked: bool = False) -> Any:
    def cut(whole: str) -> str:
        return whole if len(whole) <= _LONGEST else f"{whole[:_LONGEST]}…"

    brief = node("summary", [node("b", who + " ✗" * failed), node("span", shorten(action_label(text), 300))])
    whole = [node("div", cut(text), class_="quote"), result and node("div", f"Result: {cut(result)}", class_="quote")]
    return node("details", [brief, *whole], class_="turn marked" if marked else "turn", open=marked)
