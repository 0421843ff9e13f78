"""Traces: the spans of OpenTelemetry and Phoenix, and Langfuse's observations, however an exporter wraps them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.calls import ModelCall, Span, ToolRun, conversations
from agmr.interp.importers.calls import reply_items as reply_items
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.formats.langfuse import langfuse_observation, langfuse_span
from agmr.interp.importers.formats.openinference import openinference_span
from agmr.interp.importers.formats.otel import attributes_of, genai_span
from agmr.interp.importers.formats.vercel import vercel_span
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import Object, as_text, at, dig, first, objects_at, text_at

_WRAPPERS = (
    "spans", "resourceSpans", "scopeSpans", "resource_spans", "scope_spans", "batches", "observations", "trace", "data",
)  # fmt: skip
_TRACE_ID = ("traceId", "trace_id", "context.trace_id")


def is_trace(value: Any) -> bool:
    return next(_records(value), None) is not None


@log_format(is_trace)
def read_traces(value: Any, name: str, where: str) -> list[Log]:
    spans = []
    for number, record in enumerate(_records(value)):
        with at(f"{where}, span {number}"):
            spans.append(_span(record))
    if logs := conversations(spans, name, where):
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
    parent = first(
        record, "parentSpanId", "parent_span_id", "parent_id", "parentObservationId", "parent_observation_id"
    )
    return Span(
        text_at(ids, *_TRACE_ID),
        text_at(ids, "span_id", "spanId", "context.span_id", "id"),
        as_text(parent or dig(record, "parent", "span_id")),
        text_at(record, "startTime", "start_time", "startTimeUnixNano", "start_time_unix_nano"),
        _work(record) if "attributes" in record or "type" not in record else langfuse_observation(record),
    )


def _work(record: Object) -> ModelCall | ToolRun | None:
    """One span may follow several conventions, so the first that finds content in it counts."""
    events = objects_at(record, "events")
    attributes = attributes_of(record.get("attributes"))
    # A dataframe of Phoenix's has one column for each attribute.
    attributes |= {k.removeprefix("attributes."): v for k, v in record.items() if k.startswith("attributes.")}
    for event in events:
        told = attributes_of(event.get("attributes"))
        attributes = {key: item for key, item in told.items() if key.startswith("gen_ai.")} | attributes
    status = record["status"] if isinstance(record.get("status"), dict) else record
    failed = text_at(status, "code", "status_code").upper().endswith(("ERROR", "2")) or "error.type" in attributes
    name, cause = text_at(record, "name"), first(status, "message", "description", "status_message")
    work = (
        genai_span(attributes, events, failed)
        or openinference_span(attributes, text_at(record, "span_kind"), name, failed)
        or vercel_span(attributes, failed)
        or langfuse_span(attributes, name, failed)
    )
    if isinstance(work, ToolRun) and work.failed and work.result is None:
        return ToolRun(work.name, work.id, cause or attributes.get("error.type"), True, work.certain)
    return work
