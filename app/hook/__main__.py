"""`python -m agmr.app.hook AGENT`: one event on stdin, and on stdout what the agent must be told, if anything."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from agmr.app.hook.agents import AGENTS
from agmr.app.hook.session import Rule, Session, key_of
from agmr.app.setup.settings import user_folder


def answer(name: str, payload: dict[str, Any]) -> str:
    agent, event, cwd = AGENTS[name], payload["hook_event_name"], Path(payload["cwd"])
    # Codex gives the folder of the call, which may lie outside the project.
    settings = ((folder, folder / agent.settings) for at in (cwd, Path.cwd()) for folder in (at, *at.parents))
    root = next(folder for folder, path in settings if path.is_file() and b"agmr.app.hook" in path.read_bytes())
    folder = user_folder() / "hooks" / key_of(str(root), name)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(folder / "lock", timeout=5):  # an agent makes several calls at once
        rules, path = _rules(root, name, folder / "rules.json"), folder / f"{key_of(payload.get('session_id'))}.json"
        session = Session(**_read(path))
        text = session.follow(agent.events[event], payload, rules, str(root))
        _write(path, asdict(session))
    return text and agent.answer(event, text)


def _rules(root: Path, name: str, path: Path) -> list[Rule]:
    """Reading rules and checks takes a second, so that is done again only when one of their files has changed."""

    def stamps(files: list[str]) -> dict[str, int]:
        return {file: Path(file).stat().st_mtime_ns if Path(file).exists() else 0 for file in files}

    kept = _read(path)
    if not kept or kept["stamps"] != stamps(list(kept["stamps"])):
        from agmr.app.hook.rules import rules_in_force

        os.chdir(root)
        rules, files = rules_in_force(name)
        _write(path, {"rules": list(map(asdict, rules)), "stamps": stamps(files)})
        return rules
    return list(map(Rule.of, kept["rules"]))


def _read(path: Path) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def _write(path: Path, value: Any) -> None:
    """A file that a kill cuts off reads as empty, and is made again."""
    path.write_text(json.dumps(value))


if __name__ == "__main__":
    try:
        sys.stdout.write(answer(sys.argv[1], json.load(sys.stdin.buffer)))
    except Exception as error:  # with the exit code 0, the call goes through
        print(f"agmr's hook let this through, after an error of its own: {error!r}", file=sys.stderr)
