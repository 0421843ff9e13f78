"""Everything that is known about an episode, and the formats that it leaves in."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

from agmr.app.export.documents import brief, csv_table, html_page
from agmr.app.export.figures import FIGURES, grids_of
from agmr.app.memory.history import read_history
from agmr.app.memory.patch import MemoryDocument
from agmr.app.memory.sources import parts_of
from agmr.app.memory.verdicts import verdicts_of
from agmr.app.render.grid import grid_of
from agmr.app.render.svg import heatmap_file
from agmr.app.results.comparison import Comparison
from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.setup.settings import PathLike
from agmr.app.setup.writing import write_bytes
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.records import REGIONS, Analysis, HeadScores, Scale, Verdict

Format = Literal["json", "csv", "pdf", "png", "svg", "html", "brief", "patch"]
SCHEMA = "agmr.evidence/1"
_ALIASES = {"md": "brief", "markdown": "brief", "diff": "patch", "htm": "html"}


def export(
    episode: str | Analysis | Comparison | HeadScores,
    format: Format | str | None = None,
    output: PathLike | None = None,
    *,
    scale: Scale = "raw",
    layers: Sequence[str] = ("attention",),
    file: PathLike | None = None,
    store: PathLike | Store | None = None,
) -> bytes:
    """The export's bytes, also written to `output` if given. The format defaults to that of its suffix.

    `pdf`, `png` and `svg` are what `figure` draws, so they also take `layers`, a comparison or head scores.

    A patch holds the kept edits, each for its own memory file as it is now, or for `file`. A memory that came from no
    file is patched as `system_prompt.md`. Until an edit is kept or undone, those that passed their check stand in.
    """
    named = (format or Path(output or "out.json").suffix[1:]).lower()
    if isinstance(episode, Comparison | HeadScores):
        return _written(heatmap_file(named, *grids_of(episode, scale, layers, None)), output)
    kept = store_for(episode, store)
    result = as_result(episode, kept)
    if output and Path(output).exists():
        sources = [Path(file)] if file else []
        sources += [part.path for part in parts_of(result, kept) if part.path]
        if any(source.exists() and source.samefile(output) for source in sources):
            raise InputError(f"{output} is the memory file itself; write the export elsewhere")
    if _ALIASES.get(named, named) == "patch":
        content = _patch(result, kept, file)
    elif named in FIGURES:
        content = heatmap_file(named, *grids_of(result, scale, layers, kept))
    else:
        content = render(result, _ALIASES.get(named, named), scale, kept)
    return _written(content, output)


def _written(content: bytes, output: PathLike | None) -> bytes:
    if output is not None:
        write_bytes(Path(output), content)
    return content


def stored_document(analysis: Analysis, store: Store | None) -> MemoryDocument:
    """The first memory file, or else the prompt, as it was when the episode was analysed."""
    copy = next((part.copy for part in parts_of(analysis, store)), None)
    return MemoryDocument(copy.name, copy.content) if copy else MemoryDocument.of_prompt(analysis.episode)


def render(
    result: Result, format: str, scale: Scale, store: Store | None, document: Callable[[], MemoryDocument] | None = None
) -> bytes:
    """An export from the store alone: a patch is for the files as they were analysed. `document` is not used."""
    if format not in get_args(Format):
        raise InputError(f"unknown format {format!r}: choose among {', '.join(get_args(Format))} with --format")
    if format == "patch":
        return _patch(result, store, copies=True)
    verdicts = verdicts_of(result, store)
    if format == "json":
        return (json.dumps(_evidence(result, verdicts, store), indent=1, ensure_ascii=False) + "\n").encode()
    if format == "csv":
        return csv_table(result).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    if format in FIGURES:
        return heatmap_file(format, grid_of(result, scale))
    return (html_page(result, verdicts, scale) if format == "html" else brief(result, verdicts)).encode()


def _evidence(result: Result, verdicts: list[Verdict], store: Store | None) -> dict[str, object]:
    split = dict(zip(REGIONS, result.utilization.split.mean(axis=0).tolist(), strict=True))
    explained = [asdict(explanation) for explanation in (store.explanations(result.id) if store else ())]
    later = {"split": split, "verdicts": [asdict(verdict) for verdict in verdicts], "explanations": explained}
    return {"schema": SCHEMA, **result.to_dict(), **later}


def _patch(result: Result, store: Store | None, file: PathLike | None = None, copies: bool = False) -> bytes:
    if store is None:
        raise InputError(f"episode {result.id} has no accepted edit; `agmr verify` judges one")
    found = read_history(result, store, file, copies)
    # Scripts written for the first release verify an edit and export it, with no decision between.
    passed = {e.id for e in found.entries if e.verdict.accepted and e.verdict.episode == result.id}
    if passed and all(entry.state == "tried" for entry in found.entries):
        logging.getLogger(__name__).warning("no edit is kept yet, so this patch has those that passed their check")
        found = read_history(result, store, file, copies, passed)
    return found.patch()
