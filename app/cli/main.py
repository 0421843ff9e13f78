"""The `agmr` command."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import agmr
from agmr.app.cli import (
    audit,
    checks,
    compare,
    evidence,
    explain,
    heads,
    history,
    library,
    logs,
    loop,
    memory,
    probe,
    repair,
    store,
    usage,
    viewer,
)
from agmr.app.cli.options import grouped
from agmr.app.cli.output import terminal, warn
from agmr.interp.errors import AgmrError, AwaitingRepliesError

_JOBS: dict[str, dict[str, Callable[..., None]]] = {
    "Start here": {
        "demo": viewer.demo,
        "audit": audit.audit,
        "checks": checks.checks,
        "analyze": logs.analyze,
        "serve": viewer.serve,
    },
    "Find the cause": {
        "explain": explain.explain,
        "ablate": evidence.ablate,
        "steer": explain.steer,
        "compare": compare.compare,
        "usage": usage.usage,
        "probe": probe.probe,
        "export": evidence.export,
    },
    "Fix the memory": {
        "verify": evidence.verify,
        "repair": repair.repair,
        "history": history.history,
        "keep": history.keep,
        "undo": history.undo,
        "apply": history.apply,
    },
    "Run the paper's loop": {
        "run": loop.run,
        "refine": loop.refine,
        "eval": loop.evaluate,
        "heads": heads.heads,
        "mine": heads.mine,
    },
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _job, _commands in _JOBS.items():
    for _name, _command in _commands.items():
        app.command(_name, rich_help_panel=_job)(grouped(_command))
app.add_typer(checks.hook, name="hook", rich_help_panel="Start here")
for _name, _group in {"memory": memory.app, "library": library.app, "store": store.app}.items():
    app.add_typer(_group, name=_name, rich_help_panel="Manage the store")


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
    except AwaitingRepliesError as error:
        warn(f"agmr: {error}")
        sys.exit(3)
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
