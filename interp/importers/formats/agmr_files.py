"""agmr's own reports and batch files, which are no logs though they may lie among them."""

import re
from pathlib import Path

from agmr.interp.importers.registry import side_file

_REPORT = re.compile(
    rb'\{\s*"(logs": \d+,\s*"skipped"|schema": "agmr\.)|<!doctype html>.*<title>(Audit of rules<|agmr: )', re.S
)
_BATCH_ID = re.compile(rb'"custom_id": ?"[0-9a-f]{16}"')
_OPENING_BYTES = 400


@side_file
def is_agmrs(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    batch_name = path.name == "requests.jsonl" or path.match("responses*.jsonl")
    return bool(_REPORT.match(opening) or (batch_name and _BATCH_ID.search(opening)))
