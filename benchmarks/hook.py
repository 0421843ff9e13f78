"""What the hook adds to a tool call, beside a Python that only starts."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from agmr.app.jobs.hooks import install_hook


def bench_hook(checks: int = 20, rounds: int = 15) -> dict[str, float]:
    """Median seconds. It is Codex's event after a call, the only one for which the transcript, of 10 MB, is opened."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("AGENTS.md").write_text("".join(f"- Run `make check{n}` before committing.\n" for n in range(checks)))
        Path("log.jsonl").write_text((json.dumps({"text": "a" * 1000}) + "\n") * 10_000)
        hook = json.loads(install_hook("codex")[0].read_text())["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
        call = {"tool_name": "Bash", "tool_use_id": "1", "tool_input": {"command": "make a"}, "tool_response": "ok"}
        event = json.dumps({"hook_event_name": "PostToolUse", "cwd": folder, "transcript_path": "log.jsonl"} | call)

        def seconds(command: str) -> float:
            start, env = perf_counter(), os.environ | {"AGMR_CACHE": folder}
            if error := subprocess.run(command, shell=True, input=event.encode(), env=env, capture_output=True).stderr:
                raise RuntimeError(error.decode())
            return perf_counter() - start

        commands = {"hook": hook, "bare Python": f'"{sys.executable}" -c pass'}
        return {name: median(seconds(command) for _ in range(rounds)) for name, command in commands.items()}
