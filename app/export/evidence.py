"""Everything that is known about an episode, and the formats that it leaves in."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

from agmr.app.export.documents import brief, csv_table, html_page
from agmr.app.memory.patch import MemoryDocument, patch_files, rule_files
from agmr.app.memory.verdicts import verdicts_of
from agmr.app.render.grid import grid_of
from agmr.app.render.svg import heatmap_svg
from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.importers.files import write_bytes
from agmr.interp.records import REGIONS, Analysis, Scale, Verdict

Format = Literal["json", "csv", "svg", "html", "brief", "patch"]
SCHEMA = "agmr.evidence/1"
_ALIASES = {"md": "brief", "markdown": "brief", "diff": "patch", "htm": "html"}


def export(
    episode: str | Analysis,
    format: Format | str | None = None,
    output: PathLike | None = None,
    *,
    scale: Scale = "raw",
    file: PathLike | None = None,
    store: PathLike | Store | None = None,
) -> bytes:
    """The export's bytes, also written to `output` if given. The format defaults to that of its suffix.

    A patch holds the accepted edits, against `file`: by default the memory file that the log was analysed with, and
    without one the prompt's own text, as `system_prompt.md`. With several files, each edit goes to its own.
    """
    kept = store_for(episode, store)
    result = as_result(episode, kept)
    named = (format or Path(output or "out.json").suffix[1:]).lower()
    source = file or result.episode.memory_file
    sources = [Path(own) for own in (source, *rule_files(result.episode)) if own and Path(own).exists()]
    if output and Path(output).exists() and any(map(Path(output).samefile, sources)):
        raise InputError(f"{output} is the memory file itself; write the export elsewhere")

    def document() -> MemoryDocument:
        here = source and (file or Path(source).exists())
        return MemoryDocument.read(Path(source)) if here else stored_document(result, kept)

    content = render(result, _ALIASES.get(named, named), scale, kept, document, Path(file) if file else None)
    if output is not None:
        write_bytes(Path(output), content)
    return content


def stored_document(analysis: Analysis, store: Store | None) -> MemoryDocument:
    """The memory's text as it was when the episode was analysed."""
    source = store.source(analysis.id) if store else None
    return MemoryDocument.of_source(source) if source else MemoryDocument.of_prompt(analysis.episode)


def render(
    result: Result,
    format: str,
    scale: Scale,
    store: Store | None,
    document: Callable[[], MemoryDocument],
    file: Path | None = None,
) -> bytes:
    """`document` gives what a patch is for. A memory of several files is patched in those, or in `file`."""
    if format not in get_args(Format):
        raise InputError(f"unknown format {format!r}: choose among {', '.join(get_args(Format))} with --format")
    verdicts = verdicts_of(result, store)
    if format == "patch":
        return _patch(result, verdicts, document, file)
    if format == "json":
        return (json.dumps(_evidence(result, verdicts, store), indent=1, ensure_ascii=False) + "\n").encode()
    if format == "csv":
        return csv_table(result).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    if format == "svg":
        return heatmap_svg(grid_of(result, scale)).encode()
    return (html_page(result, verdicts, scale) if format == "html" else brief(result, verdicts)).encode()


def _evidence(result: Result, verdicts: list[Verdict], store: Store | None) -> dict[str, object]:
    split = dict(zip(REGIONS, result.utilization.split.mean(axis=0).tolist(), strict=True))
    explained = [asdict(explanation) for explanation in (store.explanations(result.id) if store else ())]
    later = {"split": split, "verdicts": [asdict(verdict) for verdict in verdicts], "explanations": explained}
    return {"schema": SCHEMA, **result.to_dict(), **later}


def _patch(result: Result, verdicts: list[Verdict], document: Callable[[], MemoryDocument], file: Path | None) -> bytes:
    edits = [edit for verdict in verdicts if verdict.accepted for edit in verdict.edits]
    if not edits:
        raise InputError(f"episode {result.id} has no accepted edit; `agmr verify` judges one")
    # Where two accepted edits rewrite or prune one segment, the later stands.
    last = {edit.segment: n for n, edit in enumerate(edits) if edit.kind != "add"}
    adds = dict.fromkeys(edit for edit in edits if edit.kind == "add")
    edits, files = [*adds, *(edits[n] for n in last.values())], rule_files(result.episode)
    return patch_files(files, edits, file) if files else document().patch(result.episode.memory, edits)
