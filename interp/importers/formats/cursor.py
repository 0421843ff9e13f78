"""Cursor's agent transcripts. They record neither the rules nor the results of tools."""

import re
from dataclasses import replace
from typing import Any

from agmr.interp.importers.conversation import Log
from agmr.interp.importers.messages import read_messages
from agmr.interp.importers.registry import log_format
from agmr.interp.importers.values import as_text, dig, listed

_QUERY = re.compile(r"<user_query>(.*?)(?:</user_query>|\Z)", re.DOTALL)


def _is_prompt(row: Any) -> bool:
    return dig(row, "role") == "user" and "<user_query>" in as_text(dig(row, "message", "content"))


@log_format(lambda value: any(map(_is_prompt, listed(value))))
def read_cursor(value: Any, name: str, where: str) -> list[Log]:
    log = read_messages(listed(value), name, where, rules_role="user", errors_in_text=("tool",))
    queries = (match[1].strip() for m in log.messages if m.role == "user" and (match := _QUERY.search(m.content)))
    return [replace(log, task=next(queries, None))]
