"""Inspect's evaluation logs: `.json`, and `.eval`, which is a ZIP archive with a file for each sample."""

import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.files import require_size
from agmr.interp.importers.messages import Transcript, call_block, read_messages, result_block, tool_definitions
from agmr.interp.importers.registry import Parse, dialect, log_bundle, log_format, side_file
from agmr.interp.importers.values import Object, as_text, at, dig, listed, object_at, objects_at, rows_in, text_at

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:  # Inspect compresses with Zstandard
    from backports.zstd import ZstdError, zipfile

_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_ATTACHMENT = "attachment://"


@log_bundle(lambda path: [path] if path.suffix.lower() == ".eval" and not path.is_dir() else [])
def unpack_eval(path: Path, parse: Parse) -> Object:
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is written again, and the later file counts.
            files = {file.filename: file for file in archive.infolist() if file.filename.startswith("samples/")}
            require_size(sum(file.file_size for file in files.values()), path)
            samples = [value for name, file in files.items() for value in parse(archive.read(file), f"{path}, {name}")]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, ZstdError) as error:
        raise InputError(f"{path}: cannot read it as an Inspect log, which is a ZIP archive: {error}") from error
    return {"eval": {}, "version": 2, "samples": samples}


@side_file
def is_listing(path: Path) -> bool:
    return path.name in ("logs.json", "listing.json", "eval-set.json") and any(path.parent.glob("*.eval"))


@log_format(lambda v: isinstance(dig(v, "eval"), dict) and ("samples" in v or "plan" in v), suffixes=[".eval"])
def read_inspect(value: Any, name: str, where: str) -> Iterator[Log]:
    if not value.get("samples"):
        raise InputError(f"{where}: this Inspect log has no samples; run the evaluation without --no-log-samples")
    for sample in rows_in(value["samples"], where, "sample"):
        epoch = "" if sample.get("epoch") in (None, 1) else f"/epoch-{sample['epoch']}"
        log, *subagents = _Sample(sample, f"{name}/{text_at(sample, 'id')}{epoch}", sample.place).logs()
        yield replace(log, agent=log.agent or text_at(value["eval"], "model"), reward=_reward(sample.get("scores")))
        yield from subagents


@dialect
def inspect_item(item: Object) -> list[Any] | None:
    """A tool's error stands beside its empty content, and a tool that the provider ran is one block."""
    if item.get("role") == "tool" and dig(item, "error", "message"):
        return [item | {"content": item.get("content") or item["error"]["message"]}]
    if item.get("type") != "tool_use" or "tool_type" not in item:
        return None
    result = result_block(item.get("error") or item.get("result"), item.get("id"), bool(item.get("error")))
    return [call_block(item.get("name"), item.get("arguments"), item.get("id")), result]


def _reward(scores: Any) -> float | None:
    """The first scorer's."""
    value = dig(next(iter(scores.values())), "value") if isinstance(scores, dict) and scores else None
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else _GRADES.get(str(value).lower())


class _Sample:
    """`messages` is the whole conversation. Only the events show a compacted input, or a sub-agent's calls."""

    def __init__(self, sample: Object, name: str, where: str) -> None:
        self._sample, self._name, self._where = sample, name, where
        with at(where):
            self._events, self._attachments = objects_at(sample, "events"), object_at(sample, "attachments")

    def logs(self) -> Iterator[Log]:
        rows = rows_in(self._sample.get("messages"), self._where, "message")
        main_ids = {text_at(row, "id") for row in rows} - {""}
        calls = [event for event in self._events if event.get("event") == "model" and _reply_id(event) in main_ids]
        transcript, compacted = Transcript(), dict(self._after_compactions(main_ids))
        for row in rows:
            with at(row.place):
                if text_at(row, "id") in compacted:
                    transcript.compact(self._input(compacted[text_at(row, "id")]))
                transcript.add(self._resolved(row))
        yield transcript.log(self._name, tools=self._tools(calls[-1]) if calls else "")
        for number, call in enumerate(self._last_calls_of_subagents(main_ids), 1):
            items = [*self._input(call), self._resolved(_reply(call))]
            name, where = f"{self._name}/agent-{number}", f"{self._where}, sub-agent {number}"
            yield read_messages(items, name, where, tools=self._tools(call)).spawned_by(self._name)

    def _after_compactions(self, main_ids: set[str]) -> Iterator[tuple[str, Object]]:
        waiting = False
        for event in self._events:
            if waiting and event.get("event") == "model" and _reply_id(event) in main_ids:
                yield _reply_id(event), event
                waiting = False
            waiting = waiting or event.get("event") == "compaction"

    def _last_calls_of_subagents(self, main_ids: set[str]) -> list[Object]:
        agents: dict[str, str] = {}  # the agent's span that each span is in; a scorer's calls are in none
        last, main = {}, {""}
        for event in self._events:
            if event.get("event") == "span_begin":
                above = agents.get(text_at(event, "parent_id"), "")
                agents[text_at(event, "id")] = text_at(event, "id") if event.get("type") == "agent" else above
            elif event.get("event") == "model" and _reply(event) and not event.get("utility"):
                last[agent := agents.get(text_at(event, "span_id"), "")] = event
                main.update([agent] if _reply_id(event) in main_ids else [])
        return [event for agent, event in last.items() if agent not in main]

    def _input(self, call: Object) -> list[Any]:
        """A message that many calls share is stored once, and they refer to ranges of those."""
        pool = listed(dig(self._sample, "events_data", "messages"))
        ranges = [ref for ref in listed(call.get("input_refs")) if [*map(type, listed(ref))] == [int, int]]
        return [self._resolved(item) for item in listed(call.get("input")) + [m for a, b in ranges for m in pool[a:b]]]

    def _tools(self, call: Object) -> str:
        return tool_definitions(self._resolved(call.get("tools")))

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        is_link = isinstance(value, str) and value.startswith(_ATTACHMENT)
        return self._attachments.get(value.removeprefix(_ATTACHMENT), value) if is_link else value


def _reply(call: Object) -> Any:
    return dig(next(iter(listed(dig(call, "output", "choices"))), None), "message")


def _reply_id(call: Object) -> str:
    return as_text(dig(_reply(call), "id"))
