"""A table of inputs and answers, from CSV or JSONL."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.text import json_values
from agmr.interp.records import Split

_SPLITS: dict[str, Split] = {"train": "train", "dev": "dev", "val": "dev", "validation": "dev", "test": "test"}
_NEEDED = ("input", "answer")


@dataclass(frozen=True)
class LabelledRow:
    input: str
    answer: str
    split: Split | None = None


def read_labelled(text: str, name: str) -> list[LabelledRow]:
    """Either every row names its split, or none does."""
    rows = [(line, _row(record, f"{name}, line {line}")) for line, record in table_rows(text, name, _NEEDED)]
    spelling = {row.answer.casefold(): row.answer for _, row in reversed(rows)}  # `Card` and `card` are one answer
    rows = [(line, replace(row, answer=spelling[row.answer.casefold()])) for line, row in rows]
    if len(answers := {row.answer for _, row in rows}) < 2:
        found = f"every answer is {answers.pop()!r}" if rows else "it has no rows"
        raise InputError(f"{name}: {found}, and the agent needs at least two answers to choose from")
    if (unsplit := [line for line, row in rows if not row.split]) and len(unsplit) < len(rows):
        raise InputError(f"{name}, line {unsplit[0]}: this row has no split, though others have")
    return [row for _, row in rows]


def table_rows(text: str, name: str, needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's line, and its cells by their column's name in lower case."""
    return (_json_records if text.lstrip().startswith(("{", "[")) else _csv_records)(text, name, needed)


def _row(record: dict[str, Any], where: str) -> LabelledRow:
    if nested := [key for key in _NEEDED if isinstance(record.get(key), dict | list)]:
        raise InputError(f"{where}: the {nested[0]} must be text or a number")
    text, answer, split = ("" if record.get(key) is None else str(record[key]).strip() for key in (*_NEEDED, "split"))
    if not text or not answer:
        raise InputError(f"{where}: the {'answer' if text else 'input'} is empty")
    if split and split.lower() not in _SPLITS:
        raise InputError(f"{where}: unknown split {split!r}: use train, dev or test")
    return LabelledRow(text, " ".join(answer.split()), _SPLITS.get(split.lower()))


def _json_records(text: str, name: str, needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, value in json_values(text, name):
        for item in value if isinstance(value, list) else [value]:
            record = {key.strip().lower(): field for key, field in item.items()} if isinstance(item, dict) else {}
            if missing := [key for key in needed if key not in record]:
                raise InputError(f"{name}, line {line}: no field {missing[0]!r}; each row needs {' and '.join(needed)}")
            yield line, record


def _csv_records(text: str, name: str, needed: tuple[str, ...]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The header is the first row that names those columns, under whichever delimiter it does so."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text.rstrip("\x1a")), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader if any(map(str.strip, row)))
        names = ([cell.lower() for cell in row] for row in rows)
        header = None
        with suppress(csv.Error):
            header = next((row for row in names if set(needed) <= set(row)), None)
        if header is None:
            continue
        try:
            for row in rows:
                if any(row[len(header) :]):
                    raise csv.Error(f"more cells than the header has; quote a text that holds {delimiter!r}")
                if [cell.lower() for cell in row] != header:  # joined files repeat it
                    yield reader.line_num, dict(zip(header, row, strict=False))
        except csv.Error as error:
            raise InputError(f"{name}, line {reader.line_num}: {error}") from error
        return
    first = text.strip().partition("\n")[0][:80]
    raise InputError(f"{name} needs a header with the columns {' and '.join(needed)}; its first line is {first!r}")
