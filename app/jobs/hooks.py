"""Put the hook into a coding agent's settings for this project, and take it out."""

import json
import os
import shlex
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from agmr.app.hook.agents import AGENTS
from agmr.app.hook.rules import rules_in_force
from agmr.app.setup.project import RULE_FILES, Project
from agmr.app.setup.writing import write_bytes
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.validation import validated

# -P keeps the project's own modules out. Where this Python is missing, some exit codes would deny every call.
_ARGUMENTS = " -P -m agmr.app.hook {}; exit 0"


class _Group(BaseModel):
    hooks: list[dict[str, Any]] = []


def install_hook(agent: str) -> tuple[Path, list[tuple[str, str]]]:
    """The settings file, and the place and text of each rule that the hook will hold the agent to."""
    root, path, settings = _without_hook(agent)
    if settings.get("disableAllHooks"):
        raise InputError(f"{path} has disableAllHooks, so no hook would run")
    with chdir(root):
        rules, _ = rules_in_force(agent)
    if not rules:
        raise InputError(f"no rule in {agent}'s files, such as {RULE_FILES[agent][0]}, has a check: see `agmr checks`")
    python = f"& '{sys.executable}'" if os.name == "nt" and agent != "claude-code" else shlex.quote(sys.executable)
    hook = {"type": "command", "command": python + _ARGUMENTS.format(agent), "timeout": AGENTS[agent].timeout}
    for event in AGENTS[agent].events:
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
    path.parent.mkdir(exist_ok=True)
    _save(path, settings)
    return path, list(dict.fromkeys((rule.source, rule.check.rule) for rule in rules))


def remove_hook(agent: str) -> Path | None:
    """The settings file, if it had the hook. One that had nothing else is deleted."""
    _, path, settings = _without_hook(agent)
    if not (path.exists() and _ARGUMENTS.format(agent) in read_text(path)):
        return None
    _save(path, settings)
    return path


def _without_hook(agent: str) -> tuple[Path, Path, dict[str, Any]]:
    if agent not in AGENTS:
        raise InputError(f"there is no hook for {agent!r}: use {', '.join(AGENTS)}")
    path = (root := Project.here().root) / AGENTS[agent].settings
    try:
        settings = json.loads((read_text(path).strip() if path.exists() else "") or "{}")
    except ValueError as error:
        raise InputError(f"{path} is left as it is, since it is not plain JSON with no comments: {error}") from error
    events = validated(dict[str, Any], settings, str(path)).get("hooks", {})
    for event in AGENTS[agent].events.keys() & validated(dict[str, Any], events, f"{path}, hooks").keys():
        validated(list[_Group], events[event], f"{path}, hooks.{event}")
        for group in [group for group in events[event] if any(map(_is_ours, group.get("hooks", ())))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            events[event] = [own for own in events[event] if own is not group or group["hooks"]]
            if not events[event]:
                del events[event]
            if not events:
                del settings["hooks"]
    return root, path, settings


def _is_ours(hook: dict[str, Any]) -> bool:
    return str(hook.get("command")).endswith(tuple(map(_ARGUMENTS.format, AGENTS)))


def _save(path: Path, settings: dict[str, Any]) -> None:
    if settings or path.is_symlink():
        write_bytes(path, (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode())
    else:
        path.unlink()
