"""Everything that is known about an episode, and the formats that it leaves in."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args

from agmr.app.export.documents import brief, csv_table, html_page
from agmr.app.export.figures import FIGURES, chosen, figure
from agmr.app.export.tokens import token_csv
from agmr.app.memory.history import history
from agmr.app.memory.sources import parts_of
from agmr.app.memory.suggestions import verdicts_of
from agmr.app.results.breaches import breaches_of
from agmr.app.results.comparison import Comparison
from agmr.app.results.episode import Result, as_result, store_for
from agmr.app.setup.outputs import write_output
from agmr.app.setup.settings import PathLike
from agmr.cache.store import Store
from agmr.interp.errors import InputError
from agmr.interp.records import REGIONS, Analysis, Head, HeadScores, Scale
from agmr.interp.secrets import masked

Format = Literal["json", "csv", "pdf", "png", "svg", "html", "brief", "patch"]
SCHEMA = "agmr.evidence/1"
_OF_A_BREACH = ("rule", "step", "quote", "why", "wanted")
_ALIASES = {"md": "brief", "markdown": "brief", "diff": "patch", "htm": "html"}


def export(
    episode: str | Analysis | Comparison | HeadScores,
    format: Format | str | None = None,
    output: PathLike | None = None,
    *,
    scale: Scale = "raw",
    layers: Sequence[str] = ("attention",),
    heads: str | Sequence[Head] | None = None,
    segment: str | None = None,
    step: int | None = None,
    file: PathLike | None = None,
    store: PathLike | Store | None = None,
) -> bytes:
    """The export's bytes, also written to `output` if given. The format defaults to that of its suffix.

    `pdf`, `png` and `svg` are what `figure` draws, so they also take `layers`, a comparison or head scores.
    `heads` keeps one or some of the measured heads. With a `segment`, a figure or a `csv` is of that rule's tokens.

    A patch holds the kept edits, each for its own memory file as it is now, or for `file`. A memory that came from no
    file is patched as `system_prompt.md`. Every other format has its secrets masked.
    """
    named = (format or Path(output or "out.json").suffix[1:]).lower()
    named, inputs = _ALIASES.get(named, named), [file] if file else []

    def drawn(what: Analysis | Comparison | HeadScores) -> bytes:
        from agmr.app.render.canvas import saved

        return saved(figure(what, scale=scale, layers=layers, heads=heads, segment=segment, step=step), named)

    if isinstance(episode, Comparison | HeadScores):
        content = drawn(episode)
    else:
        opened = store_for(episode, store)
        result = chosen(as_result(episode, opened), heads, segment, step)
        inputs += [part.path for part in parts_of(result, opened) if part.path]
        if segment is not None and named not in FIGURES:
            if named != "csv":
                raise InputError(f"a segment's tokens are exported as csv, {', '.join(FIGURES)}, and not as {named}")
            content = token_csv(result, segment, step).encode("utf-8-sig")
        elif named == "patch":
            if opened is None:
                raise InputError(f"episode {result.id} has no accepted edit; `agmr verify` judges one")
            content = history(result, file=file, store=opened).patch()
        elif named in FIGURES:
            content = drawn(result)
        else:
            content = render(result, named, scale, opened)
    if output is not None:
        write_output(output, content, inputs)
    return content


def render(result: Result, format: str, scale: Scale, store: Store | None) -> bytes:
    """An episode as json, csv, html or a brief."""
    if format not in ("json", "csv", "html", "brief"):
        raise InputError(f"unknown format {format!r}: choose among {', '.join(get_args(Format))} with --format")
    explanations = store.explanations(result.id) if store else []
    breaches = [ruling for ruling in breaches_of(result, store) if ruling.broken]
    result, verdicts, explanations, breaches = masked((result, verdicts_of(result, store), explanations, breaches))
    if format == "json":
        split = dict(zip(REGIONS, result.utilization.split.mean(axis=0).tolist(), strict=True))
        later = {
            "verdicts": [verdict.to_dict() for verdict in verdicts],
            "explanations": list(map(asdict, explanations)),
            "breaches": [{name: getattr(ruling, name) for name in _OF_A_BREACH} for ruling in breaches],
            "messages": list(map(asdict, result.episode.messages)),
        }
        evidence = {"schema": SCHEMA, **result.to_dict(), "split": split, **later}
        return (json.dumps(evidence, indent=1, ensure_ascii=False) + "\n").encode()
    if format == "csv":
        return csv_table(result).encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    if format == "html":
        return html_page(result, verdicts, breaches, scale).encode()
    return brief(result, verdicts, breaches).encode()
