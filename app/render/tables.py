"""Records as pandas tables. pandas is slow to import, so it loads at the first use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(rows: Iterable[Mapping[str, object]]) -> DataFrame:
    from pandas import DataFrame

    return DataFrame(list(rows))


def html_table(table: DataFrame, caption: str) -> str:
    return notebook_html(f"<p>{escape(caption)}</p>{table.to_html(index=False, border=0)}")


def notebook_html(html: str) -> str:
    """The classes keep a notebook's MathJax away from the dollar signs in users' text."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
