"""What some servers refuse in a valid request, and what to send them instead."""

from collections.abc import Callable
from dataclasses import dataclass

from agmr.interp.context.roles import one_system
from agmr.interp.endpoint.replies import Request

_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


@dataclass(frozen=True)
class Quirk:
    """`refusal` is a phrase in the server's error."""

    refusal: str
    mend: Callable[[Request], Request]
    statuses: tuple[int, ...] = (400, 422)

    def explains(self, status: int, error: str, request: Request) -> bool:
        return status in self.statuses and self.refusal in error.lower() and self.mend(request) != request


def _no_temperature(request: Request) -> Request:
    return {name: value for name, value in request.items() if name != "temperature"}


def _newer_limit(request: Request) -> Request:
    """`max_tokens` goes first, although the API has deprecated it, because some servers ignore its successor."""
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in request.items()}


def _tools_without_reasoning(request: Request) -> Request:
    """GPT-5.4 and later take tools on this API only if they do not reason."""
    return request | {"reasoning_effort": "none"} if "tools" in request else request


def _signed_calls(request: Request) -> Request:
    """Gemini 3 wants its own signature on each earlier call, or this stand-in."""
    messages = [
        message | {"tool_calls": [call | _NO_SIGNATURE for call in calls]}
        if (calls := message.get("tool_calls"))
        else message
        for message in request["messages"]
    ]
    return request | {"messages": messages}


def _one_system_message(request: Request) -> Request:
    """Qwen3.5's template takes no second one."""
    return request | {"messages": one_system(request["messages"])}


QUIRKS = (
    Quirk("temperature", _no_temperature),
    Quirk("max_tokens", _newer_limit),
    Quirk("tools with reasoning_effort", _tools_without_reasoning),
    Quirk("thought_signature", _signed_calls),
    Quirk("system message", _one_system_message, (400, 422, 500)),  # to some servers, a template's error is their own
)
