"""Made-up logs of any length, in each format that has a reader. Every turn calls one tool, and the first call fails."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

RULES = "- Run the tests before a commit.\n- Never push to main.\n"
TASK = "Fix the bug."
_Turn = tuple[str, dict[str, str], str, bool]  # the call's id and arguments, the result, and whether it failed
_Rows = Iterator[dict[str, Any]]
_OPENING = [{"role": "system", "content": RULES}, {"role": "user", "content": TASK}]
FORMATS: dict[str, Callable[[int], Any]] = {}
"""From a number of turns to the log's parsed JSON."""


def _turns(count: int) -> Iterator[_Turn]:
    return ((f"c{n}", {"cmd": f"cat {n}.py"}, f"print({n})\n" * 20, n == 0) for n in range(count))


def _format(name: str, wrap: Callable[[list[Any]], Any] = list) -> Callable[[Callable[..., _Rows]], None]:
    """Register a function that gives one turn's rows. `wrap` makes the log from all rows."""

    def register(rows: Callable[..., _Rows]) -> None:
        FORMATS[name] = lambda count: wrap([row for turn in _turns(count) for row in rows(*turn)])

    return register


def _called(id_: str, args: Any) -> dict[str, Any]:
    return {"role": "assistant", "tool_calls": [{"id": id_, "function": {"name": "sh", "arguments": json.dumps(args)}}]}


def _chain(rows: list[Any]) -> list[Any]:
    rows = [{"type": "user", "message": _OPENING[1]}, *rows]
    return [row | {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None} for n, row in enumerate(rows)]


def _spans(rows: list[Any]) -> list[Any]:
    """Only the first model call of a trace has the whole input, so that the file grows evenly with its turns."""
    return [row | {"traceId": "t", "startTime": f"{n:09}"} for n, row in enumerate(rows)]


@_format("OpenAI chat", lambda rows: [*_OPENING, *rows])
def _chat(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield _called(id_, args)
    yield {"role": "tool", "tool_call_id": id_, "content": json.dumps({"returncode": int(failed), "output": result})}


@_format("Responses", lambda rows: {"instructions": RULES, "input": [_OPENING[1], *rows]})
def _responses(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"type": "mcp_call", "id": id_, "name": "sh", "arguments": args, "error" if failed else "output": result}


@_format("Claude Code", _chain)
def _claude(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    call = {"type": "tool_use", "id": id_, "name": "sh", "input": args}
    yield {"type": "assistant", "message": {"id": f"m{id_}", "content": [call]}}
    yield {"type": "system", "content": "A hook ran."}
    block = {"type": "tool_result", "tool_use_id": id_, "content": result, "is_error": failed}
    yield {"type": "user", "message": {"content": [block]}}


@_format("Codex", lambda rows: [{"type": "response_item", "payload": row} for row in (*_OPENING, *rows)])
def _codex(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"type": "function_call", "call_id": id_, "name": "sh", "arguments": json.dumps(args)}
    yield {"type": "function_call_output", "call_id": id_, "output": f"Exit code: {int(failed)}\nOutput:\n{result}"}


@_format("ATIF", lambda rows: {"schema_version": "ATIF-v1.7", "steps": [{"source": "user", "message": TASK}, *rows]})
def _atif(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    calls = [{"tool_call_id": id_, "function_name": "sh", "arguments": args}]
    results = [{"source_call_id": id_, "content": result, "extra": {"is_error": failed}}]
    yield {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": results}}


@_format("OpenHands", lambda rows: [{"kind": "MessageEvent", "source": "user", "llm_message": _OPENING[1]}, *rows])
def _openhands(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    call = {"id": id_, "name": "sh", "arguments": json.dumps(args)}
    yield {"kind": "ActionEvent", "source": "agent", "id": f"a{id_}", "tool_call": call, "llm_response_id": id_}
    seen = {"content": [{"type": "text", "text": result}], "exit_code": int(failed)}
    yield {"kind": "ObservationEvent", "source": "environment", "tool_call_id": id_, "observation": seen}


@_format("Inspect", lambda rows: {"eval": {}, "samples": [{"id": 1, "messages": [*_OPENING, *rows]}]})
def _inspect(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"role": "assistant", "content": "", "tool_calls": [{"id": id_, "function": "sh", "arguments": args}]}
    yield {"role": "tool", "tool_call_id": id_, "content": result, "error": {"message": result} if failed else None}


@_format("tau2-bench", lambda rows: {"simulations": [{"task_id": 1, "messages": [_OPENING[1], *rows]}]})
def _tau2(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"role": "assistant", "tool_calls": [{"id": id_, "name": "sh", "arguments": args}]}
    yield {"role": "tool", "id": id_, "content": result, "requestor": "assistant", "error": failed}


@_format("pydantic-ai", lambda rows: [{"parts": [{"part_kind": "user-prompt", "content": TASK}]}, *rows])
def _pydantic(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    tool = {"tool_name": "sh", "tool_call_id": id_}
    yield {"kind": "response", "parts": [tool | {"part_kind": "tool-call", "args": args}]}
    part = tool | {"part_kind": "retry-prompt" if failed else "tool-return", "content": result}
    yield {"kind": "request", "parts": [part], "instructions": RULES}


@_format("Gemini", lambda rows: {"systemInstruction": RULES, "contents": [{"parts": [{"text": TASK}]}, *rows]})
def _gemini(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"role": "model", "parts": [{"functionCall": {"name": "sh", "args": args}}]}
    response = {"name": "sh", "response": {"error" if failed else "output": result}}
    yield {"role": "user", "parts": [{"functionResponse": response}]}


@_format("Gemini CLI", lambda rows: [{"sessionId": "s", "projectHash": "p"}, {"type": "user", "content": TASK}, *rows])
def _gemini_cli(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    parts = [{"functionResponse": {"id": id_, "name": "sh", "response": {"output": result}}}]
    call = {"id": id_, "name": "sh", "args": args, "result": parts, "status": "error" if failed else "success"}
    yield {"id": id_, "type": "gemini", "content": ""}
    yield {"id": id_, "type": "gemini", "content": "", "toolCalls": [call]}


@_format("Bedrock Converse", lambda rows: {"system": [{"text": RULES}], "messages": [_OPENING[1], *rows]})
def _bedrock(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"role": "assistant", "content": [{"toolUse": {"toolUseId": id_, "name": "sh", "input": args}}]}
    block = {"toolUseId": id_, "content": [{"text": result}], "status": "error" if failed else "success"}
    yield {"role": "user", "content": [{"toolResult": block}]}


@_format("Vercel AI SDK", lambda rows: [_OPENING[1], {"id": "m", "role": "assistant", "parts": rows}])
def _vercel(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    outcome = (
        {"state": "output-error", "errorText": result} if failed else {"state": "output-available", "output": result}
    )
    yield {"type": "step-start"}
    yield {"type": "tool-sh", "toolCallId": id_, "input": args} | outcome


@_format("Langfuse", _spans)
def _langfuse(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    yield {"type": "GENERATION", "input": _OPENING if failed else None, "output": _called(id_, args)}
    yield {"type": "TOOL", "name": "sh", "output": result, "level": "ERROR" if failed else "DEFAULT"}


@_format("OpenTelemetry", _spans)
def _otel(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    asked = {"gen_ai.input.messages": json.dumps(_OPENING)} if failed else {}
    yield {"attributes": asked | {"gen_ai.output.messages": json.dumps([_called(id_, args)])}}
    run = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": id_, "gen_ai.tool.call.result": result}
    yield {"attributes": run, "status": {"code": 2 if failed else 0}}


@_format("OpenInference", _spans)
def _openinference(id_: str, args: Any, result: str, failed: bool) -> _Rows:
    messages = enumerate(_OPENING if failed else ())
    asked = {f"llm.input_messages.{n}.message.{key}": value for n, own in messages for key, value in own.items()}
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
    yield {"span_kind": "LLM", "attributes": asked | {f"{call}.name": "sh", f"{call}.arguments": json.dumps(args)}}
    run = {"tool.name": "sh", "output.value": result}
    yield {"span_kind": "TOOL", "attributes": run, "status_code": "ERROR" if failed else "OK"}
