"""Chat messages for a template or a server that takes one system message, or none."""

from typing import Any

ChatMessage = dict[str, Any]


def system_as_user(messages: list[ChatMessage]) -> list[ChatMessage]:
    return [message | {"role": "user"} if message["role"] == "system" else message for message in messages]


def one_system(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Join the opening system messages. A later one keeps its place, as the user's."""
    count = next((n for n, message in enumerate(messages) if message["role"] != "system"), len(messages))
    text = "\n\n".join(message["content"] for message in messages[:count])
    return ([{"role": "system", "content": text}] if count else []) + system_as_user(messages[count:])
