"""The `agmr` command."""

import io
import signal
import sys
from typing import Annotated

import typer

import agmr
from agmr.app.cli import (
    audit,
    compare,
    evidence,
    explain,
    heads,
    history,
    library,
    logs,
    loop,
    memory,
    repair,
    store,
    usage,
    viewer,
)
from agmr.app.cli.options import grouped
from agmr.app.cli.output import terminal, warn
from agmr.interp.errors import AgmrError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(grouped(viewer.demo))
app.command("serve")(viewer.serve)
app.command("audit")(grouped(audit.audit))
app.command("analyze")(grouped(logs.analyze))
app.command("explain")(grouped(explain.explain))
app.command("repair")(repair.repair)
app.command("steer")(explain.steer)
app.command("compare")(grouped(compare.compare))
app.command("ablate")(evidence.ablate)
app.command("verify")(grouped(evidence.verify))
app.command("history")(history.history)
app.command("keep")(history.keep)
app.command("undo")(history.undo)
app.command("apply")(history.apply)
app.command("export")(evidence.export)
app.command("usage")(usage.usage)
app.command("heads")(grouped(heads.heads))
app.command("mine")(grouped(heads.mine))
app.command("run")(grouped(loop.run))
app.command("refine")(grouped(loop.refine))
app.command("eval")(grouped(loop.evaluate))
app.add_typer(memory.app, name="memory")
app.add_typer(library.app, name="library")
app.add_typer(store.app, name="store")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"agmr {agmr.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """See which parts of its memory an LLM agent really used, and repair the memory from that evidence."""


def main() -> None:
    run(app, "agmr")


def run(commands: typer.Typer, name: str) -> None:
    # A termination unwinds as Ctrl-C does, so that simulators are closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text may not fit the terminal's encoding
    try:
        with terminal():
            commands(prog_name=name)
    except AgmrError as error:
        warn(f"agmr: error: {error}")
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        warn(f"agmr: error: cannot use {error.filename}: {error.strerror}")
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            warn("Stopped. Every finished episode is stored, and the same command resumes.")
        raise
