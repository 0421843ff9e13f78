"""A memory's text with some edits, apart from any history: what an evaluator scores."""

from __future__ import annotations

from collections.abc import Sequence

from agmr.app.memory.plan import as_written, edited
from agmr.app.memory.sources import Anchors, parts_of
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.records import Analysis, Edit


def memory_texts(analysis: Analysis, edits: Sequence[Edit], store: Store | None) -> tuple[str, str]:
    """The memory's whole text, without the edits and with them.

    It is that of the user's files as they are; or as they were analysed, if a file or an edit's block is gone.
    """
    parts, sides = parts_of(analysis, store), []
    changes = list(Anchors([part.segments for part in parts]).changes(edits))
    for number, part in enumerate(parts):
        file_changes = [change for file, change in changes if file == number]
        try:
            before = part.read(part.name) if part.path else as_written(part, ())
            sides.append((before, edited(before, part.segments, file_changes)))
        except InputError:
            if part.copy is None:
                raise
            sides.append((as_written(part, ()), as_written(part, file_changes)))
    without, with_ = ("\n\n".join(pair[side].text.lstrip("\ufeff") for pair in sides) for side in (0, 1))
    return without, with_
