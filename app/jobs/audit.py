"""Judge every rule in any number of logs."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from heapq import nlargest
from operator import attrgetter
from pathlib import Path
from typing import Any

from agmr.app.jobs.analyze import Measuring, measure_logs
from agmr.app.jobs.read_logs import Files, Logs, OnSkip, each_log, memory_choice, named_paths, read_logs, warn_skipped
from agmr.app.jobs.suspects import SuspectFinder
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import as_model
from agmr.app.setup.project import RULE_FILES, Project, last_change
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.audit.check_records import Texts
from agmr.interp.audit.panel import Panel
from agmr.interp.audit.report import JUDGE_FAILED, Audit, Breach, Skipped, Suspect
from agmr.interp.audit.suspects import SuspectProbe
from agmr.interp.audit.tally import Tally
from agmr.interp.context.fit import Extent
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import AgmrError, EndpointError, InputError, OverBudgetError, StoreError, map_past_waits
from agmr.interp.importers.conversation import EmptyLogError
from agmr.interp.importers.episodes import MemoryChoice
from agmr.interp.importers.text import Caveat, Guess
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Segment

_QUIET_LOGS = 100  # checks are too quick to report each log


def audit(
    logs: Logs | None = None,
    *,
    memory: Files = None,
    checks: PathLike | None = None,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    budget: int | None = None,
    measure: int = 0,
    suspects: int = 0,
    probe: PathLike | SuspectProbe | None = None,
    dry_run: bool = False,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
    skipped: OnSkip = warn_skipped,
) -> Audit:
    """How often each rule applied, and each breach. `read_logs` explains the inputs. One log is in memory at a time.

    With no `logs`, they and the rule files are those of the project around the current folder. Checks are read from
    `checks`, or from beside the rules, and are drafted for plain orders. The other rules are judged only on an
    `endpoint`, and only if that takes no more than `budget` tokens. With a `store`, its verdicts are kept.
    `measure` is how many breaches of each rule the local `model` reads, to name their cause. With `suspects`, it reads
    every step, and lists that many of the likeliest to break a rule, by agmr's probe or by one from `fit_probe`.
    A `dry_run` sends nothing and loads no model. A note says what the endpoint would have been sent.
    """
    opened, passed_over, notes = None if store is None else as_store(store), dict[str, Skipped](), dict[str, None]()
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, opened)
    if suspects < 0 or (probe and not suspects):
        raise InputError("--suspects is how many steps to list, from 1 on; a --probe needs it")
    named: dict[str, Texts] = dict.fromkeys(named_paths(memory), ())
    sources = [(logs, named)] if logs is not None else _found(Project.here(), named, notes.setdefault)

    def skip(file: str, reason: str, unread: bool = True) -> None:
        if file not in passed_over:
            passed_over[file] = Skipped(file, reason, unread)
            skipped(file, reason)

    @cache
    def panel_for(source: int, rules: tuple[Segment, ...], judges: Judges) -> Panel:
        return judges.panel(rules, sources[source][1], notes.setdefault)

    def read(given: Logs, choice: MemoryChoice) -> Iterator[tuple[str, Episode]]:
        """A log that the user named must be readable, but one that was found is only skipped."""
        for one in named_paths(given) if logs is None else [given]:
            try:
                yield from each_log(one, choice, skip, empty=partial(skip, unread=False))
            except InputError as error:
                if logs is not None:
                    raise
                skip(str(one), str(error), not isinstance(error, EmptyLogError))

    def episodes(judges: Judges) -> Iterator[tuple[str, Episode, Panel]]:
        """A log counts once, though it be named beside its folder."""
        seen = set[tuple[str, str]]()
        for number, (given, files) in enumerate(sources):
            for file, episode in read(given, memory_choice(list(files))):
                if (key := (os.path.realpath(file), episode.task.id)) not in seen:
                    seen.add(key)
                    yield file, episode, panel_for(number, episode.memory.segments, judges)

    tally, total, failure, finder = Tally(), 0, "", None
    if suspects and not dry_run:  # a probe that does not fit is refused before anything is sent
        progress(0, 0, "Loading the model")
        finder = SuspectFinder.of(model, probe, opened)
    if remote := judges.endpoint:
        allowed = 0 if dry_run else math.inf if budget is None else budget
        try:
            costs = map_past_waits(lambda log: log[2].tokens(log[1], allowed), episodes(judges))
        except EndpointError as error:
            costs, failure = [], str(error)
        if dry_run:
            notes[f"nothing was sent; judging on the endpoint would take about {sum(costs):,} tokens at most"] = None
            judges = Judges(checks)
        elif sum(costs) > allowed:
            raise OverBudgetError(sum(costs), allowed)
        else:
            remote.announce(sum(costs))
            total = len(costs)

    def judge(numbered: tuple[int, tuple[str, Episode, Panel]]) -> None:
        """Once the endpoint has failed it is sent no more, but the checks and its earlier replies still count."""
        nonlocal failure
        done, (file, episode, panel) = numbered
        if total or not (done + 1) % _QUIET_LOGS:
            progress(done, total, f"Judging {episode.task.id}")
        try:
            rulings = None if failure and panel.tokens(episode) else panel.rulings(episode)
        except EndpointError as error:
            rulings, failure = None, str(error)
        if rulings is None:
            rulings = panel.rulings_of_checks(episode, JUDGE_FAILED)
            notes[f"{JUDGE_FAILED}: {failure}"] = None
        tally.add(file, episode, panel.judges(episode.memory), rulings)
        notes.update(dict.fromkeys(note for note in episode.notes if isinstance(note, Caveat)))

    count = len(map_past_waits(judge, enumerate(episodes(judges))))
    if not (rules := tally.rules(lambda rule: last_change(rule.source, rule.text))):
        raise InputError("these logs hold no rules: name the agent's rule file with --memory FILE")
    if any(isinstance(note, Guess) for note in notes):  # a garbled rule would match nothing, and so seem to be kept
        rules = tuple(rule if rule.broken or rule.text.isascii() else replace(rule, judge="none") for rule in rules)
    paths = tuple(path for given, _ in sources for path in named_paths(given))
    files = tuple(dict.fromkeys(file for _, files in sources for file in files))
    found = Audit(
        count, tuple(passed_over.values()), rules, paths, files, tuple(notes), folder=str(Path.cwd()),
        found=() if logs is not None else ("logs",) if named else ("logs", "memory"),
        checks=str(Path(checks).absolute()) if checks else "",
    )  # fmt: skip
    if finder:
        ranked = list[Suspect]()
        for done, (file, log, _) in enumerate(episodes(judges)):
            progress(done, count, f"Looking for suspects in {log.task.id}")
            ranked = nlargest(
                suspects, [*ranked, *finder.suspects(file, log, partial(tally.id_of, log))], key=attrgetter("score")
            )
        found = replace(
            found, suspects=tuple(ranked), notes=(*found.notes, f"suspects are a probe's guesses. {finder.probe.note}")
        )
    if measure and found.breaches and not dry_run:
        progress(0, 0, "Loading the model")
        loaded = finder.model if finder else as_model(model)

        def with_cause(breach: Breach) -> Breach:
            try:
                inside = (s for s in sources if any(map(Path(breach.log).is_relative_to, named_paths(s[0]))))
                given, files = next(inside, sources[0])
                log = read_logs(breach.log if paths else given, memory=list(files), episode=breach.episode)
                breach.require_in(log[0])
                panel = judges.panel(log[0].memory.segments, files, notes.setdefault)
                how = Measuring(loaded, Extent([breach.step], breach.step), breach.segment)
                (result,) = measure_logs(list(map(how.checked, log)), how, panel, opened, progress)
            except AgmrError as error:
                return replace(breach, cause=f"not measured: {error}")
            finding = result.findings[0]
            return replace(breach, measured=result.id, cause=f"{finding.pattern}: {finding.explanation}")

        found = _with_causes(found, with_cause, measure)
    try:
        if opened:
            opened.audits.put(found)
    except StoreError as error:
        return replace(found, notes=(*found.notes, f"this audit is not stored: {error}"))
    return found


def _with_causes(found: Audit, cause: Callable[[Breach], Breach], count: int) -> Audit:
    rules = (replace(r, broken=(*map(cause, r.broken[:count]), *r.broken[count:])) for r in found.rules)
    return replace(found, rules=tuple(rules))


def _found(
    project: Project, named: dict[str, Texts], noted: Callable[[str], object]
) -> list[tuple[Logs, dict[str, Texts]]]:
    """Each agent's logs, with the `named` rule files or else those that this agent loads."""
    sources: list[tuple[Logs, dict[str, Texts]]] = []
    for agent in RULE_FILES:
        if not (logs := project.logs(agent)):
            continue
        files = named or project.rule_files(agent)
        rules = ", ".join(f"{name} (for {scope[0]})" if scope else name for name, scope in files.items())
        noted(f"found {agent}'s logs in {os.path.commonpath(logs)}, and {rules or 'no rule file that it loads'}")
        sources += [(logs, files)] if files else []
    if not sources:
        raise InputError(
            f"none of {', '.join(RULE_FILES)} has both logs and a rule file for {project.root}: "
            "name them, as in `agmr audit LOGS --memory FILE`"
        )
    return sources
