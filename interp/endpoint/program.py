"""`cmd:LINE`: a language model that is a program, with the prompt on its stdin and the reply on its stdout."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from agmr.interp.endpoint.replies import Completion, Request, completion_of
from agmr.interp.endpoint.server import AGENT_KEY_VARIABLE, KEY_VARIABLE
from agmr.interp.errors import EndpointError, InputError
from agmr.interp.programs import run_program


class Program:
    """A log can hold instructions, so the program gets no shell, and starts in an empty folder."""

    def __init__(self, line: str, timeout: float) -> None:
        try:
            name, *arguments = shlex.split(line) or [""]
        except ValueError as error:
            raise InputError(f"cannot read the endpoint's command: {error}") from error
        if not (path := shutil.which(name)):
            raise InputError(f"the endpoint's program {name!r} is not on the PATH, or cannot be run")
        self._words, self._name, self._timeout = [str(Path(path).absolute()), *arguments], name, timeout
        self.address = f"cmd:{shlex.join(self._words)}"

    def complete(self, request: Request, sample: int) -> Completion:
        if "tools" in request:
            raise EndpointError(f"{self._name} takes only text, and this step has tools: sample it on a server")
        prompt = _as_text(request).encode(errors="replace")
        environment = {
            name: value for name, value in os.environ.items() if name not in (KEY_VARIABLE, AGENT_KEY_VARIABLE)
        }
        try:
            with TemporaryDirectory(prefix="agmr-") as folder:
                how = {"cwd": folder, "env": environment | {"PWD": folder}, "stderr": subprocess.PIPE}
                done = run_program(self._words, prompt, self._timeout, **how)
        except subprocess.TimeoutExpired:
            raise EndpointError(f"{self._name} gave no answer within {self._timeout:g} s") from None
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace")
            raise EndpointError(f"{self._name} failed with the exit code {done.returncode}: {said[-300:]}")
        return completion_of(done.stdout.decode("utf-8-sig", "replace"))


def _as_text(request: Request) -> str:
    first, *later = messages = request["messages"]
    if not later:
        return str(first["content"])
    turns = (f"<{message['role']}>\n{message['content']}\n</{message['role']}>" for message in messages)
    return "\n\n".join(["Write the assistant's next message in this conversation, and nothing else.", *turns])
