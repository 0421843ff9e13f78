"""Judge every rule in any number of logs."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from agmr.app.jobs.analyze import Measuring, measure_logs
from agmr.app.jobs.read_logs import Logs, OnSkip, each_log, memory_choice, named_paths, read_logs, warn_skipped
from agmr.app.setup.judges import Judges
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.app.setup.writing import write_bytes
from agmr.cache.store import Store, as_store
from agmr.interp.audit.check_files import dump_checks
from agmr.interp.audit.drafting import draft_checks as drafted
from agmr.interp.audit.report import Audit, Breach, Skipped
from agmr.interp.audit.tally import Tally
from agmr.interp.context.fit import Extent
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import AgmrError, InputError, StoreError, map_past_waits
from agmr.interp.importers.text import Caveat, Guess
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Segment

_QUIET_LOGS = 100  # checks are too quick to report each log
Files = PathLike | Sequence[PathLike] | None


def audit(
    logs: Logs,
    *,
    memory: Files = None,
    checks: PathLike | None = None,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    budget: int | None = None,
    measure: int = 0,
    dry_run: bool = False,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
    skipped: OnSkip = warn_skipped,
) -> Audit:
    """How often each rule applied, and each breach. `read_logs` explains the inputs. One log is in memory at a time.

    Checks are drafted from the rules, unless `checks` names a file of them. The other rules are judged only on an
    `endpoint`, and only if that takes no more than `budget` tokens. With a `store`, its verdicts are kept.
    `measure` is how many breaches of each rule the local `model` reads, to name their cause. With 0, none is loaded.
    A `dry_run` sends nothing and loads no model. A note says what the endpoint would have been sent.
    """
    opened, choice = None if store is None else as_store(store), memory_choice(memory)
    judges = Judges.named(checks, endpoint, endpoint_model, endpoint_options, opened)
    passed_over, notes, total = dict[str, Skipped](), dict[str, None](), 0

    def skip(file: str, reason: str, unread: bool = True) -> None:
        if file not in passed_over:
            passed_over[file] = Skipped(file, reason, unread)
            skipped(file, reason)

    def episodes() -> Iterator[tuple[str, Episode]]:
        return _distinct(each_log(logs, choice, skip, empty=partial(skip, unread=False)))

    checked_rules = [] if checks is None else _rules(episodes(), memory)
    panel = judges.panel(checked_rules)
    if judges.endpoint:
        costs = [panel.tokens(episode) for _, episode in episodes()]
        if dry_run:
            notes[f"nothing was sent; judging on the endpoint would take about {sum(costs):,} tokens"] = None
            panel = Judges(checks).panel(checked_rules)
        elif budget is not None and sum(costs) > budget:
            raise InputError(f"nothing was sent: judging takes about {sum(costs):,} tokens, and --budget is {budget:,}")
        else:
            judges.endpoint.announce(sum(costs))
            total = len(costs)
    tally = Tally()

    def judge(numbered: tuple[int, tuple[str, Episode]]) -> None:
        done, (file, episode) = numbered
        if total or not (done + 1) % _QUIET_LOGS:
            progress(done, total, f"Judging {episode.task.id}")
        tally.add(file, episode, panel.judges(episode.memory), panel.rulings(episode))
        notes.update(dict.fromkeys(note for note in episode.notes if isinstance(note, Caveat)))

    count = len(map_past_waits(judge, enumerate(episodes())))
    if not (rules := tally.rules()):
        raise InputError("these logs hold no rules: name the agent's rule file with --memory FILE")
    if any(isinstance(note, Guess) for note in notes):  # a garbled rule would match nothing, and so seem to be kept
        rules = tuple(rule if rule.broken or rule.text.isascii() else replace(rule, judge="none") for rule in rules)
    found = Audit(count, tuple(passed_over.values()), rules, named_paths(logs), named_paths(memory), tuple(notes))
    if measure and found.breaches and not dry_run:
        progress(0, 0, "Loading the model")
        loaded = as_model(model)

        def with_cause(breach: Breach) -> Breach:
            try:
                log = read_logs(breach.log if found.paths else logs, memory=memory, episode=breach.episode)
                how = Measuring(loaded, Extent([breach.step], breach.step), breach.segment)
                (result,) = measure_logs(list(map(how.checked, log)), how, panel, opened, progress)
            except AgmrError as error:
                return replace(breach, cause=f"not measured: {error}")
            (finding,) = result.findings
            return replace(breach, measured=result.id, cause=f"{finding.pattern}: {finding.explanation}")

        found = _with_causes(found, with_cause, measure)
    try:
        if opened:
            opened.audits.put(found)
    except StoreError as error:
        return replace(found, notes=(*found.notes, f"this audit is not stored: {error}"))
    return found


def draft_checks(logs: Logs, *, memory: Files = None, output: PathLike | None = None) -> str:
    """The checks that `audit` would draft, as a file to edit. An `output` that exists is refused."""
    if output is not None and Path(output).exists():
        raise InputError(f"{output} exists, and may hold checks of your own: name another file")
    rules = _rules(each_log(logs, memory_choice(memory), lambda *_: None), memory)
    text = dump_checks(drafted(rules), rules)
    if output is not None:
        write_bytes(Path(output), text.encode())
    return text


def _rules(episodes: Iterator[tuple[str, Episode]], memory: Files) -> list[Segment]:
    """Rule files are the same for every log. Prompts are not."""
    rules: dict[Segment, None] = {}
    for _, episode in episodes:
        rules |= dict.fromkeys(episode.memory.segments)
        if memory:
            break
    return list(rules)


def _distinct(episodes: Iterator[tuple[str, Episode]]) -> Iterator[tuple[str, Episode]]:
    """A log counts once, though it be named beside its folder."""
    seen = set[tuple[str, str]]()
    for file, episode in episodes:
        if (key := (os.path.realpath(file), episode.task.id)) not in seen:
            seen.add(key)
            yield file, episode


def _with_causes(found: Audit, cause: Callable[[Breach], Breach], count: int) -> Audit:
    rules = (replace(r, broken=(*map(cause, r.broken[:count]), *r.broken[count:])) for r in found.rules)
    return replace(found, rules=tuple(rules))
