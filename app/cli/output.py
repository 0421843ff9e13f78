"""Results go to stdout and progress to stderr. Users' text is never read as markup or as terminal codes."""

import json
import logging
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar, cast

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agmr.app.runtime.progress import Pace
from agmr.app.setup.settings import DEFAULT_STORE, OnProgress
from agmr.interp.secrets import Secrets
from agmr.interp.ticks import moving

T = TypeVar("T")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL_IN_FILES = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]")
_secrets = Secrets()


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def terminal() -> Iterator[None]:
    """Around a command: agmr's warnings go through `warn`, and the end says how many secrets were masked."""
    global _secrets
    _secrets, logger = Secrets(), logging.getLogger("agmr")
    logger.addHandler(handler := _Warnings())
    try:
        yield
    finally:
        _secrets.report()
        logger.removeHandler(handler)


def _plain(text: object) -> str:
    return _CONTROL.sub("\ufffd", _secrets.masked(str(text)))


def shorten(text: str, width: int) -> str:
    """Secrets are masked first, since no pattern would know what a cut leaves of one."""
    from agmr.app.render import grid

    return grid.shorten(_secrets.masked(text), width)


def say(text: object = "", style: str = "") -> None:
    Console().print(Text(_plain(text), style), soft_wrap=True)


def print_patch(diff: str) -> None:
    """It keeps its secrets, so that it is exact."""
    for line in diff.removesuffix("\n").split("\n"):
        style = "bold" if line.startswith(("--- a/", "+++ b/")) else {"-": "red", "+": "green"}.get(line[:1], "")
        Console().print(Text(_CONTROL.sub("\ufffd", line), style), soft_wrap=True)


def print_file(content: bytes, exact: bool = False) -> None:
    """Control codes become escapes, which in JSON mean the same. An `exact` file keeps them in a pipe."""
    if sys.stdout.isatty() or not exact:
        text = content.decode(errors="backslashreplace").encode()
        content = _CONTROL_IN_FILES.sub(lambda code: b"\\u%04x" % code[0][-1], text)
    sys.stdout.flush()
    sys.stdout.buffer.write(content)


def warn(text: object, exact: bool = False) -> None:
    print(text if exact else _plain(text), file=sys.stderr, flush=True)


def print_json(value: Any, exact: bool = False) -> None:
    print(json.dumps(value if exact else _secrets.masked(value)))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, column in enumerate(columns):
        table.add_column(Text(column), no_wrap=number == 0, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(_plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 240).print(table)


def print_records(rows: Sequence[Mapping[str, object]]) -> None:
    print_table(list(rows[0]), (list(row.values()) for row in rows))


def store_flag(store: Path) -> str:
    """What a suggested command needs in order to find this store."""
    return "" if store == Path(DEFAULT_STORE) else f" --store {shlex.quote(str(store))}"


def viewer_hint(store: Path) -> None:
    warn(f"To explore it in a browser: agmr serve{store_flag(store)}")


@contextmanager
def progress_display() -> Iterator[OnProgress]:
    with _display() as shown, moving(shown) as progress:
        yield progress


@contextmanager
def _display() -> Iterator[OnProgress]:
    """A bar on a terminal, and a line for each unit elsewhere. Both give the time left."""
    pace, start = Pace(), monotonic()
    if not sys.stderr.isatty():
        yield lambda done, total, message: warn(
            f"[{monotonic() - start:4.0f} s] "
            + pace.described(done, total, f"{message} ({done:,} of {total:,} done)" if total else message)
        )
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = (SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False))
    # A slow refresh, because every redraw takes a core from the model.
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:

        def update(done: int, total: int, message: str) -> None:
            for old in bar.task_ids:
                bar.remove_task(old)
            bar.add_task(_plain(pace.described(done, total, message)), total=total or None, completed=done)

        yield update


def measured(benchmark: Callable[..., T], as_json: bool, **arguments: Any) -> T:
    """Run a benchmark with progress. With `as_json`, print its report and end the command."""
    with progress_display() as progress:
        report: Any = benchmark(progress=progress, **arguments)
    if as_json:
        print_json(asdict(report))
        sys.exit(0)
    return cast(T, report)
