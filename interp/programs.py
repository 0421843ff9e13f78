"""Run one of the user's programs, with no shell."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil


def run_program(words: Sequence[str], given: bytes, timeout: float, **how: Any) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`, which on a timeout or Ctrl-C would leave the program's own children running."""
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **how) as process:
        try:
            output, errors = process.communicate(given, timeout)
        finally:
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                for one in (*parent.children(recursive=True), parent):
                    with suppress(psutil.NoSuchProcess):
                        one.kill()
    return subprocess.CompletedProcess(words, process.returncode, output, errors)
