"""`agmr audit`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import agmr
from agmr.app.cli.logs import MemoryOption
from agmr.app.cli.options import STORE, JsonOption, JudgeOptions, ModelOptions, StoreOption
from agmr.app.cli.output import print_json, print_table, progress_display, say, shorten, warn

if TYPE_CHECKING:
    from agmr.interp.audit.report import Audit, Breach

_SHOWN = 3  # breaches of a rule


def audit(
    judges: JudgeOptions,
    model: ModelOptions,
    logs: Annotated[list[Path] | None, Argument(help="Log files or folders. By default, this project's.")] = None,
    memory: MemoryOption = None,
    write_checks: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the drafted checks, to edit and pass as --checks.")
    ] = None,
    budget: Annotated[
        int | None, Option(min=0, metavar="TOKENS", help="Send nothing if judging takes more. 0 only counts them.")
    ] = None,
    measure: Annotated[int, Option(min=0, help="Breaches of each rule whose cause the local model reads.")] = 0,
    suspects: Annotated[int, Option(min=0, help="List this many steps that the local model finds suspect.")] = 0,
    probe: Annotated[
        Path | None, Option(help="What ranks the suspects, from `agmr probe`. By default, agmr's.")
    ] = None,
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
        agmr.draft_checks(logs or (), memory=memory, output=write_checks)
        return say(f"Wrote {write_checks}. Read and edit it, and pass it as --checks.")
    for path in output or ():
        require_format(path)
        check_output(path, (*(logs or ()), *(memory or ())))
    with progress_display() as progress:
        found = agmr.audit(
            logs or None, memory=memory, budget=budget, measure=measure, dry_run=dry_run, model=model.lazy(),
            store=store, progress=progress, skipped=lambda file, reason: warn(f"skipped {file}: {reason}"),
            suspects=suspects, probe=probe, **judges.arguments(),
        )  # fmt: skip
    for note in found.notes:
        warn(f"note: {note}")
    if as_json:
        print_json(audit_json(found))
    else:
        _print_audit(found, judges.checks)
    for path in output or ():
        agmr.export_audit(found, path)
    raise typer.Exit(1 if found.breaches else 0 if found.is_complete else 2)


def _print_audit(found: "Audit", checks: Path | None) -> None:
    for rule in found.worst:
        say(f"{rule.id} ({rule.source}): {shorten(rule.text, 100)}", "bold")
        say(f"  {rule.summary}")
        for breach in rule.broken[:_SHOWN]:
            say(f"  {breach.episode}, step {breach.step}: {shorten(breach.quote, 90)}")
            asked = breach.asked and f"The user had asked: {shorten(breach.asked, 90)}"
            for line in filter(None, (breach.why, asked, breach.cause and f"On the proxy, {breach.cause}")):
                say(f"    {line}")
        if rule.broken[_SHOWN:]:
            say(f"  --json and -o have the other {len(rule.broken) - _SHOWN}.")
        say(f"  Next: {shlex.join(_next_command(found, rule.broken[0], checks))}\n" if rule.broken else "")
    if clean := [rule for rule in found.rules if rule.status == "kept" and not rule.blocked]:
        print_table(("kept", "times", "text"), ((r.id, r.applied, shorten(r.text, 80)) for r in clean))
        say()
    if found.suspects:
        say("Suspects: steps worth reading. They are guesses, and do not count as breaches.", "bold")
        texts = {rule.id: f"{rule.id}: {shorten(rule.text, 50)}" for rule in found.rules}
        rows = ((f"{s.score:.2f}", s.episode, s.step, shorten(s.quote, 50), texts[s.rule]) for s in found.suspects)
        print_table(("score", "log", "step", "action", "likeliest rule"), rows)
        say()
    say(found.summary)
    if unjudged := [rule for rule in found.rules if rule.status == "not judged"]:
        causes = Counter(", ".join(rule.causes[:2]) or "no check" for rule in unjudged)
        say(f"Not judged, so perhaps broken: {'; '.join(f'{count} with {cause}' for cause, count in causes.items())}.")
    for file in (file for file in found.skipped if file.unread):
        say(f"Unread, so not judged: {file.file}: {file.reason}")
    if any(rule.judge == "none" for rule in found.rules):
        say("To judge more, let a language model draft checks: agmr checks --endpoint ...")
    if any(rule.judge == "check" for rule in found.worst) and not any(rule.blocked for rule in found.rules):
        say("To stop the next breach: agmr hook install claude-code, codex or gemini")


def _next_command(found: "Audit", breach: "Breach", checks: Path | None) -> list[str]:
    place = ["--step", str(breach.step), "--segment", breach.segment, *(["--checks", str(checks)] if checks else [])]
    if breach.measured:
        return ["agmr", "explain", breach.measured, *place]
    one = ["--episode", breach.episode] if breach.episode != Path(breach.log).name else []
    return ["agmr", "analyze", breach.log, *(w for file in found.memory for w in ("--memory", file)), *one, *place]
