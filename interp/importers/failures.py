"""Whether a tool's result reports a failure: by a flag, a status, an exit code or its first words."""

import re
from typing import Any

from agmr.interp.importers.text import embedded_json
from agmr.interp.importers.values import Object, first

_ERROR = re.compile(
    r"\s*(Observation(?: \d+)?:\s*)?(error\b|traceback \(most|exit code:? -?[1-9]|<returncode>-?[1-9]|<exception>"
    r'|<tool_use_error>|apply_patch verification failed|\{\s*"error"\s*:\s*["{t]|nothing happens)',
    re.IGNORECASE,
)
# Codex writes a few header lines before a command's output; OpenHands and Gemini CLI write theirs after it.
_EXIT_HEADER = re.compile(r"(?:(?:Chunk ID|Wall time):.*\n)*Process exited with code -?[1-9]")
_EXIT_FOOTER = re.compile(r"^(?:\[Command finished with exit code [1-9]\d*\]|Exit Code: [1-9]\d*)$", re.MULTILINE)
_NONZERO = re.compile(r"-?[1-9]\d*(?:\.0)?")
_FOOTER_LENGTH = 200
_EXIT_KEYS = ("returncode", "return_code", "exit_code", "exitCode")


def flagged(result: Object) -> bool:
    """The fields that a log keeps beside a result."""
    status = str(result.get("status")).lower()
    return _says_error(result) or bool(result.get("error")) or status in ("error", "failed") or _exited(result)


def reports_failure(text: str) -> bool:
    """The result's own text. A `status` of "failed" is not enough here, since it may be that of an order or a job."""
    if _ERROR.match(text) or _EXIT_HEADER.match(text) or _EXIT_FOOTER.search(text, max(0, len(text) - _FOOTER_LENGTH)):
        return True
    data = embedded_json(text) if text.lstrip().startswith("{") else None
    return isinstance(data, dict) and (_says_error(data) or data.get("status") == "error" or _exited(data))


def _says_error(result: Object) -> bool:
    return first(result, "is_error", "isError") is True or result.get("success") is False


def _exited(result: Object) -> bool:
    places: list[Any] = [result, *(result.get(key) for key in ("metadata", "extra", "outcome"))]
    codes = (first(place, *_EXIT_KEYS) for place in places if isinstance(place, dict))
    return any(_NONZERO.fullmatch(str(code)) for code in codes)
