"""Everything that is known about an episode, and the formats that it leaves in."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

from agmr.app.export.documents import brief, csv_table, html_page
from agmr.app.files import write_bytes
from agmr.app.grid import grid_of
from agmr.app.patch import unified_patch
from agmr.app.results import Result, as_result, store_for
from agmr.app.svg import heatmap_svg
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.records import REGIONS, Analysis, Scale, Trial, Verdict
from agmr.interp.refiners.rules import suggest_edits

Format = Literal["json", "csv", "svg", "html", "brief", "patch"]
SCHEMA = "agmr.evidence/1"
_SUFFIXES = {".md": "brief", ".diff": "patch", ".htm": "html"}


def export(
    episode: str | Analysis,
    format: Format | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    scale: Scale = "raw",
    file: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | Store | None = None,
) -> bytes:
    """The export's bytes, also written to `output` if given. The format defaults to that of its suffix.

    A patch holds the accepted edits, against `file`: by default, the memory file that the log was analysed with.
    """
    kept = store_for(episode, store)
    result = as_result(episode, kept)
    suffix = Path(output or "out.json").suffix.lower()
    chosen = format or _SUFFIXES.get(suffix, suffix[1:])
    if chosen not in get_args(Format):
        raise InputError(f"unknown format {chosen!r}: choose among {', '.join(get_args(Format))} with --format")
    source = file or result.episode.memory_file
    if output and source and Path(output).exists() and Path(source).exists() and Path(output).samefile(source):
        raise InputError(f"{output} is the memory file itself; write the export elsewhere")
    verdicts = verdicts_of(result, kept)
    if chosen == "patch":
        content = _patch(result, verdicts, source)
    elif chosen == "json":
        content = (json.dumps(_evidence(result, verdicts), indent=1, ensure_ascii=False) + "\n").encode()
    elif chosen == "csv":
        content = csv_table(result).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    elif chosen == "svg":
        content = heatmap_svg(grid_of(result, scale)).encode()
    else:
        content = (html_page(result, verdicts, scale) if chosen == "html" else brief(result, verdicts)).encode()
    if output is not None:
        write_bytes(Path(output), content)
    return content


def verdicts_of(analysis: Analysis, store: Store | None) -> list[Verdict]:
    """The loop's trials, the edits that were verified, and any suggestion that has not been, each with its label."""
    trials = {t.edits: t for t in (store.trials() if store else ()) if t.before == analysis.id}.values()
    verdicts = [*map(_as_verdict, trials), *(store.verdicts(analysis.id) if store else ())]
    suggested = () if trials else tuple(suggest_edits(analysis))
    if suggested and suggested not in [verdict.edits for verdict in verdicts]:
        verdicts.append(Verdict(analysis.id, suggested, "unverified", False, "Suggested from the finding."))
    return verdicts


def _as_verdict(t: Trial) -> Verdict:
    change = t.tokens_after - t.tokens_before
    said = f"The reward went from {t.reward_before:.0%} to {t.reward_after:.0%}. Tokens: {change:+d}."
    return Verdict(t.before, t.edits, "re-run", t.committed, said, t.reward_before, t.reward_after, change)


def _evidence(result: Result, verdicts: list[Verdict]) -> dict[str, object]:
    split = dict(zip(REGIONS, result.utilization.split.mean(axis=0).tolist(), strict=True))
    return {"schema": SCHEMA, **result.to_dict(), "split": split, "verdicts": [asdict(verdict) for verdict in verdicts]}


def _patch(result: Result, verdicts: list[Verdict], source: str | os.PathLike[str] | None) -> bytes:
    edits = [edit for verdict in verdicts if verdict.accepted for edit in verdict.edits]
    if not edits:
        raise InputError(f"episode {result.id} has no accepted edit; `agmr verify` judges one")
    if not source:
        raise InputError("this episode's memory did not come from a file: name the one to patch with --file")
    # Where two accepted edits rewrite or prune one segment, the later stands.
    last = {edit.segment: n for n, edit in enumerate(edits) if edit.kind != "add"}
    adds = dict.fromkeys(edit for edit in edits if edit.kind == "add")
    return unified_patch(result.episode.memory, [*adds, *(edits[n] for n in last.values())], Path(source))
