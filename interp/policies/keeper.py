"""The proactive memory agent's bank, and who updates it: rules over the text, or a language model."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import BaseModel

from agmr.interp.policies.entries import overlap, words

if TYPE_CHECKING:
    from agmr.interp.endpoint.client import Endpoint

_log = logging.getLogger(__name__)
_SENTENCE = re.compile(r"[^\s.!?][^\n]*?(?:[.!?](?=\s|\Z)|(?=\n)|\Z)")
_STANDING = re.compile(r"\b(rule:|must|never|always|do not|don't|whenever|from now on)(?!\w)", re.IGNORECASE)
_LIFTED = re.compile(r"\b(no longer|lifted|cancell?ed|withdrawn)\b", re.IGNORECASE)
_FILLER = set(words("rule new the a an is if about no longer applies lifted from now on"))
_SAME_SUBJECT = 0.5


class Update(BaseModel):
    """`knowledge` holds constraints and facts, and `history` what was tried. `status` is never shown to the actor."""

    operation: Literal["add", "change", "delete"]
    part: Literal["knowledge", "history", "status"]
    id: str = ""
    text: str = ""


@dataclass
class Notebook:
    parts: dict[str, dict[str, str]] = field(default_factory=lambda: {"knowledge": {}, "history": {}, "status": {}})
    written: int = 0

    def apply(self, update: Update) -> str:
        """The id of the item. A changed item gets a new one, since its text stands elsewhere."""
        self.parts[update.part].pop(update.id if update.operation != "add" else "", None)
        if update.operation == "delete" or not update.text:
            return update.id
        self.written += 1
        self.parts[update.part][id_ := f"{update.part[0]}{self.written}"] = update.text
        return id_


@dataclass(frozen=True)
class Event:
    """Something that the actor read: the opening, or what came of an `action`."""

    text: str
    action: str = ""
    refused: bool = False


class Keeper(Protocol):
    def updates(self, notebook: Notebook, events: Sequence[Event]) -> Iterator[Update]:
        """Each update is applied before the next is asked for."""


@dataclass(frozen=True)
class RuleKeeper:
    """A sentence with a word such as `must` or `never` is a constraint.

    A later one that shares most of its words changes it if it begins `New rule` or `From now on`, and deletes it if it
    says `no longer`. A refused action is history until it succeeds.
    """

    def updates(self, notebook: Notebook, events: Sequence[Event]) -> Iterator[Update]:
        knowledge, history, status = notebook.parts.values()
        for event in events:
            for sentence in _SENTENCE.findall(event.text):
                old = _about(sentence, knowledge)
                if _LIFTED.search(sentence):
                    yield from [Update(operation="delete", part="knowledge", id=old)] if old else []
                elif _STANDING.search(sentence) and sentence not in knowledge.values():
                    changes = old and sentence.lower().startswith(("new rule", "from now on"))
                    yield Update(operation="change" if changes else "add", part="knowledge", id=old, text=sentence)
            failure = f'"{event.action}" was refused.'
            known = next((id_ for id_, text in history.items() if text == failure), "")
            if event.action and event.refused != bool(known):
                yield Update(operation="delete" if known else "add", part="history", id=known, text=failure)
        if last := next((event.action for event in reversed(events) if event.action), ""):
            yield Update(operation="change", part="status", id=next(iter(status), ""), text=f'Last did "{last}".')


def _about(sentence: str, knowledge: dict[str, str]) -> str:
    """The item that has most of the sentence's words, if any has half of them."""
    content_words = set(words(sentence)) - _FILLER
    shares = {id_: overlap(content_words, content_words & set(words(text))) for id_, text in knowledge.items()}
    best = max(shares, key=shares.__getitem__, default="")
    return best if best and shares[best] >= _SAME_SUBJECT else ""


class _Updates(BaseModel):
    updates: list[Update] = []


_INSTRUCTIONS = (
    "You keep a notebook for an agent that forgets. `knowledge` holds the constraints and facts that will matter "
    "later, quoted word for word; `history` what was tried and failed; `status` your private view of its progress. "
    "Given the notebook and what has happened since, list the items to add, change or delete."
)
_EXAMPLE = (
    'Notebook: {"knowledge": {"k1": "Never add salt."}}\nSince:\nSalt is allowed now. Always warm the pot.',
    _Updates(
        updates=[
            Update(operation="delete", part="knowledge", id="k1"),
            Update(operation="add", part="knowledge", text="Always warm the pot."),
        ]
    ),
)


@dataclass(frozen=True)
class LLMKeeper:
    endpoint: Endpoint

    def updates(self, notebook: Notebook, events: Sequence[Event]) -> Iterator[Update]:
        from agmr.interp.endpoint.client import InvalidReplyError

        lines = (f"Action: {e.action}\nObservation: {e.text}" if e.action else e.text for e in events)
        try:
            reply = self.endpoint.ask(
                _INSTRUCTIONS, _EXAMPLE, "\n".join([f"Notebook: {notebook.parts}\nSince:", *lines])
            )
        except InvalidReplyError as error:
            _log.warning("the notebook stays as it was: %s", error)
            return
        yield from reply.updates
