"""A project as its coding agents see it: the rule files that each one loads, and the logs that it keeps."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import Log
from agmr.interp.importers.episodes import MemoryChoice, to_episode
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.rule_files import read_rule_files
from agmr.interp.records import Segment

# For each agent: the file that any folder may have, and those that only the project's root has.
RULE_FILES = {
    "claude-code": ("CLAUDE.md", (".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/**/*.md")),
    "codex": ("AGENTS.md", ()),
    "gemini": ("GEMINI.md", ()),
    "cursor": ("AGENTS.md", (".cursor/rules/**/*.mdc", ".cursorrules")),
}


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def here(cls) -> "Project":
        """The current folder if it has a rule file, and otherwise the root of its repository."""
        top = _git(cwd := Path.cwd(), "rev-parse", "--show-toplevel").strip()
        return cls(Path(top) if top and not any((cwd / name).is_file() for name, _ in RULE_FILES.values()) else cwd)

    def rule_files(self, agent: str) -> dict[str, tuple[str, ...]]:
        """Each file's path, with the folder to which it is limited, if it lies in one."""
        name, patterns = RULE_FILES[agent]
        scopes = {path: () for pattern in (name, *patterns) for path in sorted(self.root.glob(pattern))}
        nested = {self.root / path: (f"{path.parent.as_posix()}/",) for path in self._nested if path.name == name}
        return {
            os.path.relpath(p): scope for p, scope in (scopes | nested).items() if p.is_file() and read_bytes(p).strip()
        }

    def logs(self, agent: str) -> list[Path]:
        home, slug = Path.home(), re.sub(r"[^A-Za-z0-9]", "-", str(self.root))
        if agent == "codex":
            sessions = Path(os.environ.get("CODEX_HOME") or home / ".codex", "sessions")
            return [path for path in sorted(sessions.rglob("rollout-*.jsonl*")) if self._began_here(path)]
        folders = {
            "claude-code": [Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude", "projects", slug)],
            "cursor": [home / ".cursor" / "projects" / slug.strip("-") / "agent-transcripts"],
            "gemini": self._gemini_chats(Path(os.environ.get("GEMINI_CLI_HOME") or home, ".gemini", "tmp")),
        }
        return [folder for folder in folders[agent] if any(folder.rglob("*.json*"))]

    @cached_property
    def _nested(self) -> list[Path]:
        names = (f"*/{name}" for name, _ in RULE_FILES.values())
        listed = _git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *names)
        return [Path(path) for path in listed.split("\0") if path and not path.startswith(".")]

    def _gemini_chats(self, folder: Path) -> Iterator[Path]:
        """Its folder for a project has the path's hash as its name, or else a file with the path."""
        yield folder / hashlib.sha256(os.fsencode(self.root)).hexdigest() / "chats"
        for mark in folder.glob("*/.project_root"):
            if Path(os.fsdecode(read_bytes(mark)).strip()) == self.root:
                yield mark.with_name("chats")

    def _began_here(self, rollout: Path) -> bool:
        """Codex keeps all projects' logs together, and each begins with its folder."""
        with suppress(OSError, ValueError, LookupError, TypeError, InputError), rollout.open("rb") as file:
            line = file.readline() if rollout.suffix == ".jsonl" else read_bytes(rollout).partition(b"\n")[0]
            return Path(json.loads(line)["payload"]["cwd"]).is_relative_to(self.root)
        return False


def last_change(source: str, text: str) -> datetime | None:
    """When git last saw a change to a rule, whose `source` is FILE:LINE. One that is not committed changed just now."""
    name, _, line = source.rpartition(":")
    if not (line.isdecimal() and (path := Path(os.path.realpath(name))).is_file()):
        return None
    lines = f"{line},+{text.count(chr(10)) + 1}"
    blamed = _git(path.parent, "blame", "--porcelain", "--no-textconv", "-w", "-L", lines, "--", path.name)
    times = re.findall(r"^author-time (\d+)$", blamed, re.MULTILINE)
    return datetime.fromtimestamp(max(map(int, times)), UTC) if times else None


def _git(folder: Path, *words: str) -> str:
    """Nothing, outside a repository or without git."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-c", "core.fsmonitor=false", *words]
        return os.fsdecode(subprocess.run(command, cwd=folder, capture_output=True, timeout=30, check=True).stdout)
    return ""


def read_rules(files: Sequence[str]) -> list[Segment]:
    """The rules of these files and of those that they import, with no log."""
    choice = MemoryChoice(read_rule_files(files))
    return list(to_episode(Log("rules", (), rules_role="user"), "", choice).memory.segments)
