"""How the time and memory of reading logs, editing, storing and exporting grow when the input grows tenfold."""

from __future__ import annotations

import json
import re
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

from agmr.app.jobs.read_logs import read_logs
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import OnProgress, PathLike, quiet
from agmr.interp.context.fit import Extent
from agmr.interp.context.prompt import prompts_of
from agmr.interp.errors import InputError
from agmr.interp.protocols import Model, Tokenizer
from benchmarks.sample_logs import FORMATS, RULES, TASK
from benchmarks.scaling_edits import Case, Work, edit_cases

FACTOR = 10


@dataclass(frozen=True)
class Growth:
    """The least CPU seconds and the peak of Python's heap, at the base size and at ten times that."""

    case: str
    seconds: tuple[float, float]
    peak_bytes: tuple[int, int]
    time_ratio: float
    memory_ratio: float


@dataclass(frozen=True)
class ScalingReport:
    size: int
    cases: tuple[Growth, ...]


def bench_scaling(
    *,
    size: int = 100,
    repeats: int = 3,
    model: PathLike | Model | None = None,
    only: str = "",
    progress: OnProgress = quiet,
) -> ScalingReport:
    """Each case has `size` turns, rules, spans or files, and then ten times as many.

    With a `model`, its tokenizer also builds the prompts that `analyze` would read. The model is not run.
    `only` is a pattern for the names of the cases to run.
    """
    if size < 1 or repeats < 1:
        raise InputError("the size and the repeats must be at least 1")
    cases, found = dict(_cases(None if model is None else as_model(model).tokenizer)), list[Growth]()
    try:
        cases = {name: case for name, case in cases.items() if re.search(only, name)}
    except re.error as error:
        raise InputError(f"cannot read the pattern {only!r}: {error}") from error
    if not cases:
        raise InputError(f"no case has a name that matches {only!r}")
    for name, case in cases.items():
        progress(len(found), len(cases), name)
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            works = case(Path(small), size), case(Path(large), size * FACTOR)
            works[0]()  # for the imports
            a, b = (min(_seconds(work) for _ in range(repeats)) for work in works)
            low, high = map(_peak, works)
        found.append(Growth(name, (a, b), (low, high), b / max(a, 1e-9), high / low))
    return ScalingReport(size, tuple(found))


def _seconds(work: Work) -> float:
    start = process_time()
    work()
    return process_time() - start


def _peak(work: Work) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _cases(tokenizer: Tokenizer | None) -> Iterator[tuple[str, Case]]:
    for name, make in FORMATS.items():
        yield f"turns: {name}", partial(_log, make)
    yield (
        "turns: ReAct text",
        partial(_log, lambda n: f"Question: {TASK}\n" + "Action: look\nObservation: A room.\n" * n),
    )
    yield "turns: a compaction every 100", partial(_log, _compacted)
    yield "spans: conversations in one trace", partial(_log, _conversations)
    yield "rules: the system prompt", partial(_log, lambda n: _chat(_rules(n)))
    yield "rules: an ACE playbook", partial(_log, lambda n: _chat(_playbook(n)))
    yield "rules: a file in the prompt", partial(_rule_file, lambda text: text)
    yield "rules: a file with numbered lines", partial(_rule_file, _numbered)
    yield "rules and turns together", _rules_and_turns
    yield "files: logs in a folder", _folder
    yield "files: imported rule files", _imports
    yield from edit_cases()
    if tokenizer is not None:
        yield "prompts: turns", partial(_prompts, tokenizer, FORMATS["OpenAI chat"])
        yield "prompts: rules", partial(_prompts, tokenizer, lambda n: _chat(_rules(n)))


def _write(path: Path, content: Any) -> Path:
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def _rules(count: int, first: int = 0) -> str:
    return "".join(f"- Check module {n} before you change it.\n" for n in range(first, first + count))


def _playbook(count: int) -> str:
    return "".join(f"## Part {n}\n[shr-{n:05}] Check module {n}.\n" for n in range(count))


def _numbered(text: str) -> str:
    return "".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.splitlines(), 1))


def _chat(system: str, turns: int = 1) -> list[Any]:
    return [{"role": "system", "content": system}, *FORMATS["OpenAI chat"](turns)[1:]]


def _compacted(turns: int) -> list[Any]:
    rows, summary = FORMATS["Codex"](turns), {"type": "compacted", "payload": {"message": "Some files were read."}}
    return [own for n, row in enumerate(rows, 1) for own in (row, summary)[: 1 if n % 200 else 2]]


def _conversations(count: int) -> list[Any]:
    asked = ([{"role": "system", "content": RULES}, {"role": "user", "content": f"Task {n}"}] for n in range(count))
    return [{"type": "GENERATION", "traceId": "t", "startTime": "", "input": own, "output": "Done."} for own in asked]


def _log(make: Callable[[int], Any], folder: Path, size: int) -> Work:
    return partial(read_logs, _write(folder / "log.json", make(size)))


def _rule_file(shown: Callable[[str], str], folder: Path, size: int, turns: int = 1) -> Work:
    log = _write(folder / "log.json", _chat(shown(_rules(size)), turns))
    return partial(read_logs, log, memory=_write(folder / "AGENTS.md", _rules(size)))


def _rules_and_turns(folder: Path, size: int) -> Work:
    return _rule_file(lambda text: text, folder, size, turns=size)


def _folder(folder: Path, size: int) -> Work:
    for number in range(size):
        _write(folder / f"{number}.json", _chat(RULES))
    return partial(read_logs, folder)


def _imports(folder: Path, size: int) -> Work:
    for number in range(size):
        _write(folder / f"{number}.md", _rules(1, number))
    memory = _write(folder / "CLAUDE.md", "".join(f"@{number}.md\n" for number in range(size)))
    return partial(read_logs, _write(folder / "log.json", _chat(_rules(size))), memory=memory)


def _prompts(tokenizer: Tokenizer, make: Callable[[int], Any], folder: Path, size: int) -> Work:
    (episode,) = read_logs(make(size))
    return lambda: prompts_of(tokenizer, Extent().fitted(tokenizer, episode, context=sys.maxsize))
