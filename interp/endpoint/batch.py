"""`batch:FOLDER`: requests go out in one file and replies come back in others, in OpenAI's Batch format."""

import json
import logging
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from agmr.interp.endpoint.replies import Completion, Request, read_completion
from agmr.interp.errors import AwaitingRepliesError, InputError
from agmr.interp.gitignore import ignore_in_git
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.text import embedded_json, encoding_of
from agmr.interp.importers.values import dig
from agmr.interp.records import digest

_log = logging.getLogger(__name__)
_REQUEST_START = b'{"custom_id": "'
_OUR_REQUEST = re.compile(re.escape(_REQUEST_START) + rb'([0-9a-f]{16})"')


class BatchFolder:
    """A request's `custom_id` is its hash, so a folder of replies serves any run that asks the same."""

    def __init__(self, folder: str) -> None:
        if not folder:
            raise InputError("name the batch's folder, as in batch:replies")
        self._folder = Path(folder).expanduser().absolute()
        self._requests, self.address = self._folder / "requests.jsonl", f"batch:{self._folder}"

    def complete(self, request: Request, sample: int) -> Completion:
        """The reply, if it has come. Otherwise the request is written."""
        if (id_ := digest(request, sample)) in self._replies:
            return self._replies[id_]
        line = {"custom_id": id_, "method": "POST", "url": "/v1/chat/completions", "body": request}
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            if not self._requests.exists():
                ignore_in_git(self._folder, ("/.lock", "/requests.jsonl", "/responses*.jsonl"))
            self._requests.touch(0o600)
            if id_.encode() not in self._requests.read_bytes():
                with self._requests.open("a") as file:
                    file.write(json.dumps(line) + "\n")
        raise AwaitingRepliesError(self._requests)

    @cached_property
    def _replies(self) -> dict[str, Completion]:
        """Of two replies to one request, the later stands, unless it is no answer."""
        replies: dict[str, Completion] = {}
        for path in sorted(self._folder.glob("responses*.jsonl")):
            for number, line in _lines(path):
                try:
                    id_, reply = str(line["custom_id"]), read_completion(json.dumps(dig(line, "response", "body")))
                except (ValueError, KeyError, TypeError):
                    said = dig(line, "error") or dig(line, "response", "body", "error")
                    cause = f"is an error: {json.dumps(said):.300}" if said else "is no completion with a custom_id"
                    _log.warning("%s, line %d %s", path, number, cause)
                else:
                    replies[id_] = replies.get(id_, reply) if reply.fault else reply
        if self._requests.exists() and self._requests.stat().st_size:
            self._drop_answered(replies)
        return replies

    def _drop_answered(self, replies: dict[str, Completion]) -> None:
        """The file of requests then holds only what is still to be paid for. Any that a kill loses is asked again."""
        with FileLock(self._folder / ".lock"):
            *whole, last = self._requests.read_bytes().split(b"\n")
            ids = [_OUR_REQUEST.match(line) for line in whole]
            if not (all(ids) and _REQUEST_START.startswith(last[: len(_REQUEST_START)])):  # a kill may cut the last
                raise InputError(f"{self._requests} holds something other than agmr's requests: name another folder")
            waiting = (line for line, id_ in zip(whole, ids, strict=True) if id_ and id_[1].decode() not in replies)
            self._requests.write_bytes(b"".join(line + b"\n" for line in waiting))


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and JSON value. A damaged line comes as text, and spoils no other."""
    content = read_bytes(path)
    lines = re.split(r"\r\n?|\n", content.decode(encoding_of(content), "replace").replace("\ufeff", ""))
    return ((number, embedded_json(line)) for number, line in enumerate(lines, 1) if line.strip(" \t\x1a"))
