"""Draft checks for rules, into a file that people read and edit."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from agmr.app.jobs.read_logs import Files, Logs, each_log, memory_choice, named_paths
from agmr.app.setup.judges import Judges
from agmr.app.setup.project import RULE_FILES, Project, read_rules
from agmr.app.setup.settings import PathLike
from agmr.app.setup.writing import write_bytes
from agmr.cache.store import Store, as_store
from agmr.interp.audit.check_files import FILE_NAME, dump_check, dump_checks, read_checks
from agmr.interp.audit.check_records import Check
from agmr.interp.audit.drafting import draft_checks as plainly_drafted
from agmr.interp.audit.llm_drafting import draft_with
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.importers.files import read_text
from agmr.interp.records import Segment


def write_checks(
    memory: Files = None,
    *,
    endpoint: str | Endpoint | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    store: PathLike | Store | None = None,
) -> dict[Path, list[Check]]:
    """Draft checks into agmr-checks.yaml beside each rule file, by default the project's. Returns the new ones.

    An `endpoint` is sent the rules and nothing else. The checks that a file has stay, and their rules get no others.
    """
    remote = Judges.named(
        None, endpoint, endpoint_model, endpoint_options, None if store is None else as_store(store)
    ).endpoint
    project, folders = Project.here(), defaultdict[Path, list[str]](list)
    for name in named_paths(memory) or dict.fromkeys(
        file for agent in RULE_FILES for file in project.rule_files(agent)
    ):
        folders[Path(name).with_name(FILE_NAME)].append(name)
    if not folders:
        raise InputError(f"{project.root} has no AGENTS.md, CLAUDE.md or GEMINI.md: name the rules with --memory FILE")

    def write(path: Path) -> list[Check]:
        rules = read_rules(folders[path])
        old = read_checks(path, rules) if path.exists() else []
        drafts = draft_with(remote, rules) if remote else []
        drafts += [check for check in plainly_drafted(rules) if all(check.rule != other.rule for other in drafts)]
        new = [check for check in drafts if all(check.rule != other.rule for other in old)]
        if not path.exists():
            write_bytes(path, dump_checks(new, rules).encode())
        elif new:
            text = read_text(path).rstrip("\x1a")
            first = re.search(r"^( *)(- |\[)", text, re.MULTILINE)
            if first and first[2] == "[":
                raise InputError(f"cannot add to {path}: write each of its checks as a block that begins `- rule:`")
            added = indent("\n".join(map(dump_check, new)), first[1] if first else "")
            write_bytes(path, f"{text}\n{added}".encode())
        return new

    return dict(zip(folders, map_past_waits(write, folders), strict=True))


def draft_checks(logs: Logs, *, memory: Files = None, output: PathLike | None = None) -> str:
    """The checks that `audit` drafts with no model, also for rules in the logs' own prompts. `output` must be new."""
    if output is not None and Path(output).exists():
        raise InputError(f"{output} exists, and may hold checks of your own: name another file")
    episodes = each_log(logs, memory_choice(memory), lambda *_: None)
    rules: list[Segment] = read_rules(named_paths(memory)) or list(
        dict.fromkeys(s for _, e in episodes for s in e.memory.segments)
    )
    text = dump_checks(plainly_drafted(rules), rules)
    if output is not None:
        write_bytes(Path(output), text.encode())
    return text
