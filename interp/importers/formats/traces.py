"""Traces: the spans of OpenTelemetry and Phoenix, and Langfuse's observations, however an exporter wraps them."""

from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.calls import Span, ToolRun, Work, conversations
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import Object, as_text, at, dig, first, listed, objects_at, text_at

_WRAPPERS = (
    "spans", "resourceSpans", "scopeSpans", "resource_spans", "scope_spans", "batches", "observations", "trace", "data",
)  # fmt: skip
_TRACE_ID = ("traceId", "trace_id", "context.trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentObservationId", "parent_observation_id")


@dataclass(frozen=True)
class SpanRecord:
    """A span as the exporter wrote it, with what every convention needs of it."""

    fields: Object
    attributes: Object
    failed: bool


Convention = Callable[[SpanRecord], Work]
_conventions: list[tuple[int, Convention]] = []


def span_convention(rank: int) -> Callable[[Convention], Convention]:
    """One span may follow several conventions. Of those that find content in it, the lowest rank counts."""

    def register(read: Convention) -> Convention:
        insort(_conventions, (rank, read), key=lambda entry: entry[0])
        return read

    return register


def attributes_of(value: Any) -> Object:
    """An SDK writes a mapping; OTLP a list of typed values."""
    if isinstance(value, list):
        return {str(item.get("key")): _otlp(item.get("value")) for item in value if isinstance(item, dict)}
    return dict(value) if isinstance(value := embedded_json(value), dict) else {}


def _otlp(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) != 1:
        return value or None
    ((kind, inner),) = value.items()
    values = listed(inner.get("values")) if isinstance(inner, dict) else []
    return attributes_of(values) if kind == "kvlistValue" else [*map(_otlp, values)] if kind == "arrayValue" else inner


@log_format(lambda value: any(_records(value)))
def read_traces(value: Any, name: str, where: str) -> list[Log]:
    spans = []
    for number, record in enumerate(_records(value)):
        with at(f"{where}, span {number}"):
            spans.append(_span(record))
    if logs := list(conversations(spans, name, where)):
        return logs
    raise InputError(f"{where}: this trace records no model call's messages. Turn on content capture in the tracer.")


def _records(value: Any) -> Iterator[Object]:
    if isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        traced = any(key in value for key in _TRACE_ID)
        timed = "type" in value and ("startTime" in value or "start_time" in value)
        if ("attributes" in value and (traced or "context" in value)) or (traced and timed) or _TRACE_ID[2] in value:
            yield value
        else:
            yield from (record for key in _WRAPPERS for record in _records(value.get(key)))


def _span(record: Object) -> Span:
    ids = record | record["context"] if isinstance(record.get("context"), dict) else record
    return Span(
        text_at(ids, *_TRACE_ID),
        text_at(ids, "span_id", "spanId", "context.span_id", "id"),
        as_text(first(record, *_PARENT_ID) or dig(record, "parent", "span_id")),
        text_at(record, "startTime", "start_time", "startTimeUnixNano", "start_time_unix_nano"),
        _work(record),
    )


def _work(record: Object) -> Work:
    attributes = attributes_of(record.get("attributes"))
    # A dataframe of Phoenix's has one column for each attribute.
    attributes |= {k.removeprefix("attributes."): v for k, v in record.items() if k.startswith("attributes.")}
    for event in objects_at(record, "events"):
        told = attributes_of(event.get("attributes"))
        attributes = {key: item for key, item in told.items() if key.startswith("gen_ai.")} | attributes
    status = record["status"] if isinstance(record.get("status"), dict) else record
    failed = text_at(status, "code", "status_code").upper().endswith(("ERROR", "2")) or "error.type" in attributes
    span, cause = SpanRecord(record, attributes, failed), first(status, "message", "description", "status_message")
    work = next(filter(None, (read(span) for _, read in _conventions)), None)
    if isinstance(work, ToolRun) and work.failed and work.result is None:
        return replace(work, result=cause or attributes.get("error.type"))
    return work
