"""End the processes that a block started, even if this one is killed. Ray's agents outlive a killed driver."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil


@contextmanager
def reaped(cleanup: ExitStack) -> Iterator[None]:
    """They end with `cleanup`, or with this process."""
    before = set(psutil.Process().children(recursive=True))
    yield
    started = [str(child.pid) for child in psutil.Process().children(recursive=True) if child not in before]
    command = [sys.executable, "-P", "-m", __name__, *started]
    cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))


def _reap(pids: list[str]) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))  # it will not signal a later process with the same id
    sys.stdin.read()  # until the other end closes, however that comes about
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _reap(sys.argv[1:])
