"""How each coding agent calls a hook, and how it is answered."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agmr.interp.importers.failures import reports_failure

Moment = Literal["start", "prompt", "before", "after", "failed", "stop"]
_MOMENTS: tuple[Moment, ...] = ("start", "prompt", "before", "after", "stop")
_EVENTS = dict(zip(["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"], _MOMENTS, strict=True))
_GEMINI = dict(zip(["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"], _MOMENTS, strict=True))
_TAIL = 1 << 22  # bytes of a transcript, enough for a command's record with its output


@dataclass(frozen=True)
class Agent:
    """`settings` is its file in a project, and `timeout` ten seconds in its own unit."""

    settings: str
    events: dict[str, Moment]
    timeout: int = 10

    def answer(self, event: str, text: str) -> str:
        """There is no answer that allows a call, since that would skip the user's own say."""
        if self.events[event] == "start":
            return json.dumps({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
        if event != "PreToolUse":
            return json.dumps({"decision": "block" if event == "Stop" else "deny", "reason": text})
        denial = {"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": text}
        return json.dumps({"hookSpecificOutput": denial})


AGENTS = {
    "claude-code": Agent(".claude/settings.json", _EVENTS | {"PostToolUseFailure": "failed"}),
    "codex": Agent(".codex/hooks.json", _EVENTS),
    "gemini": Agent(".gemini/settings.json", _GEMINI, 10_000),
}


def has_failed(payload: dict[str, Any]) -> bool:
    """For a call that has run. Gemini CLI ends the output with the exit code, and Codex has it only in its log."""
    if isinstance(response := payload.get("tool_response"), dict):
        return bool(response.get("error")) or reports_failure(str(response.get("llmContent")))
    with suppress(OSError, ValueError, LookupError, TypeError), Path(payload["transcript_path"]).open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - _TAIL))
        mark = f'"id":"{payload["tool_use_id"]}"'.encode()
        record = json.loads([line for line in file if mark in line][-1])
        return bool(record["payload"]["item"]["status"] == "failed")
    return False


def result_of(payload: dict[str, Any]) -> str:
    """A call's output, as the model gets it."""
    response = payload.get("tool_response") or payload.get("error") or ""
    parts = (
        [response.get(key) for key in ("stdout", "stderr", "llmContent")] if isinstance(response, dict) else [response]
    )
    return "\n".join(part for part in parts if isinstance(part, str))
