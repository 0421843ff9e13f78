"""pydantic-ai's message history, as `all_messages_json()` writes it: requests and responses made of parts."""

from typing import Any

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.messages import Transcript, call_block, result_block
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import Object, at, dig, has_rows, listed, objects_at, rows_in, text_at, word_at

_ROLES = {"system-prompt": "system", "user-prompt": "user"}


@log_format(lambda value: isinstance(value, list) and any(has_rows(dig(row, "parts"), "part_kind") for row in value))
def read_pydantic_ai(value: Any, name: str, where: str) -> list[Log]:
    """Each request repeats the agent's instructions, which the model gets once, before everything else."""
    transcript, rows = Transcript(), rows_in(value, where, "message")
    instructions = list(dict.fromkeys(filter(None, (text_at(row, "instructions") for row in rows))))
    if instructions:
        transcript.add({"role": "system", "content": instructions[0]})
    for row in rows:
        with at(row.place):
            parts = objects_at(row, "parts")
            if word_at(row, "kind") == "response":
                transcript.add({"role": "assistant", "model": row.get("model_name"), "content": [*map(_block, parts)]})
            elif word_at(row, "kind") in ("request", ""):
                for part in parts:
                    transcript.add(_request(part))
            else:
                raise InputError(f"unknown kind {row['kind']!r}; expected request or response")
    log = transcript.log(name)
    return [log.noted("the instructions changed during the run; these are the first") if instructions[1:] else log]


def _request(part: Object) -> Object:
    kind, content = word_at(part, "part_kind"), part.get("content")
    if kind in _ROLES:
        media = [{"type": item.get("kind"), **item} if isinstance(item, dict) else item for item in listed(content)]
        return {"role": _ROLES[kind], "content": media}
    if kind.startswith("retry-") and not part.get("tool_name"):  # the output was refused
        return {"role": "user", "content": text_at(part, "content"), "is_error": True}
    return _block(part)


def _block(part: Object) -> Object:
    kind, id_ = word_at(part, "part_kind"), part.get("tool_call_id")
    if kind.endswith("tool-call"):
        return call_block(part.get("tool_name"), part.get("args"), id_)
    if kind.endswith("tool-return") or kind == "retry-prompt":
        failed = kind == "retry-prompt" or part.get("outcome") in ("failed", "denied", "retried")
        return result_block(part.get("content"), id_, failed, part.get("tool_name"))
    return {"type": kind, "content": part.get("content") if kind in ("text", "compaction") else None}
