"""What every matplotlib figure shares: its fonts, its size, and the files that it becomes."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from threading import RLock
from typing import Any

from matplotlib import font_manager, rc_context, rcParamsDefault
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from agmr.interp.errors import InputError

INK = "#1c2430"
_FONT = "DejaVu Sans"  # it comes with matplotlib
_PAD = 0.06  # inches
# The user's own settings are set aside, since one such as `text.usetex` would run their labels as code.
_STYLE: Any = {name: rcParamsDefault[name] for name in rcParamsDefault if name != "backend"} | {
    "font.family": [_FONT, "sans-serif"],
    "font.size": 8,
    "text.parse_math": False,
    "text.color": INK,
    "axes.linewidth": 0.4,
    "axes.edgecolor": "#a9b4c2",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "agmr",
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
}
# With no date in it, the same figure is the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
}
_drawing = RLock()  # matplotlib's settings are global, and the viewer has threads


@contextmanager
def styled() -> Iterator[None]:
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `saved` says it once
        yield


def fitted(figure: Figure) -> Figure:
    """Give each label a font that has its characters, and size the page to what is drawn. The axes keep their size."""
    for text in figure.findobj(Text):
        if families := _other_fonts(text.get_text())[0]:
            text.set_fontfamily([_FONT, *families, "sans-serif"])
    box = figure.get_tightbbox().padded(_PAD)
    places = [axes.get_position().transformed(figure.transFigure - figure.dpi_scale_trans) for axes in figure.axes]
    figure.set_size_inches(box.width, box.height)
    for axes, p in zip(figure.axes, places, strict=True):
        left, bottom = (p.x0 - box.x0) / box.width, (p.y0 - box.y0) / box.height
        axes.set_position((left, bottom, p.width / box.width, p.height / box.height))
    return figure


def saved(figure: Figure, format: str) -> bytes:
    if format not in _METADATA:
        raise InputError(f"a figure cannot be {format!r}: choose among {', '.join(_METADATA)}")
    with styled():
        figure.savefig(buffer := BytesIO(), format=format, dpi=300, metadata=_METADATA[format])
        missing = _other_fonts("".join(text.get_text() for text in figure.findobj(Text)))[1]
    if format == "svg":  # without the XML prologue, so that it can also stand inside a page
        return b"<svg" + buffer.getvalue().partition(b"<svg")[2]
    if missing:
        advice = "install a font that has them, such as Noto Sans CJK, or export SVG, which uses the reader's fonts"
        logging.getLogger(__name__).warning("characters such as %s are drawn as boxes: %s", missing[:5], advice)
    return buffer.getvalue()


def _other_fonts(text: str) -> tuple[list[str], str]:
    """The installed fonts that a text needs beside ours, and the characters that none has."""
    found = {character: _font_with(character) for character in text if not character.isascii()}
    families = sorted({name for name in found.values() if name and name != _FONT})
    return families, "".join(character for character, name in found.items() if not name)


@cache
def _font_with(character: str) -> str | None:
    if font_manager.get_font(font_manager.findfont(_FONT)).get_char_index(ord(character)):
        return _FONT
    for path, (family, characters) in _installed().items():
        if ord(character) in characters:
            _register(path)
            return family
    return None


@cache
def _register(path: str) -> None:
    """matplotlib's own list may be older than the font."""
    font_manager.fontManager.addfont(path)


@cache
def _installed() -> dict[str, tuple[str, frozenset[int]]]:
    """Each regular outline font's family and characters, by its file."""
    fonts = {}
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(path)
            entry = font_manager.ttfFontProperty(font)  # it refuses a bitmap font, such as an emoji one
            if entry.style == "normal" and entry.weight == 400:
                fonts[path] = (entry.name, frozenset(font.get_charmap()))
    return fonts
