"""`agmr audit`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import agmr
from agmr.app.cli.logs import LogsArgument, MemoryOption
from agmr.app.cli.options import STORE, JsonOption, JudgeOptions, ModelOptions, StoreOption
from agmr.app.cli.output import print_json, print_table, progress_display, say, shorten, warn

if TYPE_CHECKING:
    from agmr.interp.audit.report import Audit, Breach

_SHOWN = 5  # breaches of a rule


def audit(
    logs: LogsArgument,
    judges: JudgeOptions,
    model: ModelOptions,
    memory: MemoryOption = None,
    write_checks: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the drafted checks, to edit and pass as --checks.")
    ] = None,
    budget: Annotated[
        int | None, Option(min=0, metavar="TOKENS", help="Send nothing if judging takes more. 0 only counts them.")
    ] = None,
    measure: Annotated[int, Option(min=0, help="Breaches of each rule whose cause the local model reads.")] = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Send nothing, and load no model.")] = False,
    output: Annotated[
        list[Path] | None, Option("--output", "-o", help="Also write a .html or .json report. Repeatable.")
    ] = None,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Find which rules the agent broke, and where. Exits 1 if it broke any, else 2 if a log went unread or unjudged.

    Logs go nowhere unless --endpoint is given.
    """
    from agmr.app.export.audit import audit_json, require_format
    from agmr.app.setup.outputs import check_output

    if write_checks:
        agmr.draft_checks(logs, memory=memory, output=write_checks)
        return say(f"Wrote {write_checks}. Read and edit it, and pass it as --checks.")
    for path in output or ():
        require_format(path)
        check_output(path, (*logs, *(memory or ())))
    with progress_display() as progress:
        found = agmr.audit(
            logs, memory=memory, budget=budget, measure=measure, dry_run=dry_run, model=model.lazy(), store=store,
            progress=progress, skipped=lambda file, reason: warn(f"skipped {file}: {reason}"), **judges.arguments(),
        )  # fmt: skip
    for note in found.notes:
        warn(f"note: {note}")
    if as_json:
        print_json(audit_json(found))
    else:
        rows = (
            (r.id, r.status, *(("",) * 3 if r.judge == "none" else (r.judge, r.applied, len(r.broken))), text)
            for r in found.rules
            for text in [shorten(r.text, 70)]
        )
        print_table(("rule", "status", "judge", "applied", "broken", "text"), rows)
        _print_breaches(found, judges.checks)
    for path in output or ():
        agmr.export_audit(found, path)
    raise typer.Exit(1 if found.breaches else 0 if found.is_complete else 2)


def _print_breaches(found: "Audit", checks: Path | None) -> None:
    for rule in (rule for rule in found.rules if rule.broken):
        say(f"\n{rule.id} ({rule.source}): {shorten(rule.text, 100)}", "bold")
        for breach in rule.broken[:_SHOWN]:
            say(f"  {breach.episode}, step {breach.step}: {shorten(breach.quote, 90)}")
            for line in filter(None, (breach.why, breach.cause and f"On the proxy, {breach.cause}")):
                say(f"    {line}")
        if rule.broken[_SHOWN:]:
            say(f"  --json and -o have the other {len(rule.broken) - _SHOWN}.")
        say(f"  Next: {shlex.join(_next_command(found, rule.broken[0], checks))}")
    say(f"\n{found.summary}")
    for file in (file for file in found.skipped if file.unread):
        say(f"Unread, so not judged: {file.file}: {file.reason}")
    if any(rule.judge == "none" for rule in found.rules):
        say("To judge more, write checks (--write-checks FILE) or name a model (--endpoint URL --endpoint-model NAME).")


def _next_command(found: "Audit", breach: "Breach", checks: Path | None) -> list[str]:
    place = ["--step", str(breach.step), "--segment", breach.segment, *(["--checks", str(checks)] if checks else [])]
    if breach.measured:
        return ["agmr", "explain", breach.measured, *place]
    one = ["--episode", breach.episode] if breach.episode != Path(breach.log).name else []
    return ["agmr", "analyze", breach.log, *(w for file in found.memory for w in ("--memory", file)), *one, *place]
