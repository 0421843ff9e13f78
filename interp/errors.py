"""Errors whose message is written for the user. The command line prints them with no traceback."""

import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def install_advice(extra: str) -> str:
    """pip finds agmr already installed, from wherever that was, and adds only what the extra needs."""
    return f"Install it with: {shlex.quote(sys.executable)} -m pip install 'agmr[{extra}]'"


class AgmrError(Exception):
    """The base of every error that names its cause."""


class InputError(AgmrError, ValueError):
    """A file, name or option cannot be used as given."""


class ArgumentError(InputError, TypeError):
    """A Python function was called with an argument that it lacks, or with a value of the wrong type."""


class PromptTooLongError(InputError):
    """A prompt does not fit the model's context."""


class OverBudgetError(InputError):
    """Judging would send more `tokens` than the user allowed."""

    def __init__(self, tokens: int, budget: float) -> None:
        super().__init__(tokens, budget)
        self.tokens = tokens

    def __str__(self) -> str:
        return "no log was sent: judging takes about {:,} tokens, and --budget is {:,}".format(*self.args)


class NoRoomError(AgmrError):
    """A model or a prompt would not fit in the free memory."""


class EnvError(AgmrError):
    """An environment is missing, died or broke its contract."""


class EndpointError(AgmrError):
    """A language model's endpoint did not answer."""


class AwaitingRepliesError(AgmrError):
    """A batch's replies have not come yet. The argument is its file of requests."""

    def __str__(self) -> str:
        requests = self.args[0]
        responses = requests.with_name("responses.jsonl")
        return f"waiting for replies to {requests}. Add them to {responses}, and run the same command again."


class ClusterError(AgmrError):
    """Ray is missing or out of reach, or its workers keep dying."""


class StoreError(AgmrError):
    """The store cannot be read or written."""


class NewerFormatError(StoreError):
    """A later agmr wrote this."""


class ParentMovedError(StoreError):
    """Another writer committed to a memory after this edit was verified."""


def map_past_waits(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """An item that awaits a batch's replies stops the work only after the others have made their requests too."""
    results, waiting = [], None
    for item in items:
        try:
            results.append(work(item))
        except AwaitingRepliesError as error:
            waiting = error
    if waiting:
        raise waiting
    return results
