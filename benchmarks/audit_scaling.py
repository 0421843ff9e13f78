"""What auditing ten times the logs by checks costs."""

import tarfile
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from agmr.app.jobs.audit import audit
from agmr.app.setup.settings import OnProgress, quiet
from benchmarks.replays import public_file

_RULES = """\
- Never run `git push --force`.
- Use `uv run python`, not `python`.
- Run `ruff format` before `ruff check`.
- Do not edit files in `.github/`.
"""


@dataclass(frozen=True)
class AuditScalingReport:
    """By the number of logs. `seconds` are the process's own."""

    seconds: dict[int, float]
    breaches: dict[int, int]
    ratio: float


def bench_audit_scaling(*, logs: int = 100, progress: OnProgress = quiet) -> AuditScalingReport:
    """Copies of the ten shortest real Claude Code logs in $AGMR_TEST_DATA: `logs` of them, and ten times as many."""
    seconds, breaches = dict[int, float](), dict[int, int]()
    with TemporaryDirectory() as name, tarfile.open(public_file("coding", "claude_code_project.tar.xz")) as archive:
        files = (archive.extractfile(member) for member in archive if member.name.endswith(".jsonl"))
        texts = sorted((text for file in files if file and b'"tool_use"' in (text := file.read())), key=len)[:10]
        (rules := Path(name, "AGENTS.md")).write_text(_RULES)
        for done, count in enumerate((len(texts), logs, 10 * logs)):  # the first only warms up
            progress(done, 3, f"Auditing {count:,} logs")
            (folder := Path(name, str(done))).mkdir()
            for number, text in zip(range(count), cycle(texts), strict=False):
                (folder / f"{number}.jsonl").write_bytes(text)
            start = process_time()
            found = audit(folder, memory=rules)
            if done:
                seconds[found.logs], breaches[found.logs] = process_time() - start, found.breaches
    return AuditScalingReport(seconds, breaches, seconds[max(seconds)] / seconds[min(seconds)])
