"""How quickly the viewer answers in a real browser, on a large synthetic store beside a small one."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from agmr.app.benchmarks.browser import open_browser
from agmr.app.setup.settings import OnProgress, quiet
from agmr.app.viewer.server import serve
from agmr.cache.store import Store
from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.records import REGIONS, Analysis, ModelInfo, Task, Utilization

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_SMALL_STORE, _SMALL_MATRIX, _HEADS, _TOKENS = 10, 5, 5, 20
# Both clocks run in the page, from the click to the first frame that shows its answer.
_TIMER = """selector => { window.took = new Promise(resolve => addEventListener("mouseup", () => {
    const [start, old] = [performance.now(), document.querySelector(selector)];
    const look = () => [null, old].includes(document.querySelector(selector))
        ? requestAnimationFrame(look) : requestAnimationFrame(() => resolve(performance.now() - start));
    look();
}, {once: true, capture: true})) }"""


@dataclass(frozen=True)
class Timings:
    """Median seconds: to the first page in a new browser, from a row's click to its heatmap, and for a cell.

    `drawn` is the shape of the heatmap that was timed, and `inspected` the number of different cells that answered.
    """

    episodes: int
    size: int
    first_page: float
    draw: float
    click: float
    drawn: tuple[int, int] = (0, 0)
    inspected: int = 0


@dataclass(frozen=True)
class ViewerReport:
    small: Timings
    large: Timings


def bench_viewer(
    *, episodes: int = 10_000, size: int = 200, repeats: int = 5, progress: OnProgress = quiet
) -> ViewerReport:
    """The stores are temporary, and their attention is random."""
    with tempfile.TemporaryDirectory() as folder, open_browser() as browser:
        timings = []
        for name, count, side in (("small", _SMALL_STORE, _SMALL_MATRIX), ("large", episodes, size)):
            store = Store(Path(folder, name))
            fill_store(store, count, side, progress)
            progress(0, 0, f"Timing the {name} store")
            rounds = [_timed(browser, store) for _ in range(repeats)]
            medians = {key: median(getattr(one, key) for one in rounds) for key in ("first_page", "draw", "click")}
            timings.append(replace(rounds[-1], episodes=count, size=side, **medians))
    return ViewerReport(*timings)


def fill_store(store: Store, episodes: int, size: int, progress: OnProgress = quiet) -> None:
    """Small episodes, and a newest one with `size` segments and steps. The index is left up to date."""
    small = _synthetic(_SMALL_MATRIX)
    for n in range(1, episodes):
        if n % 1000 == 0:
            progress(n, episodes, "Filling a store")
        episode = replace(small.episode, task=Task(f"search/{n}", f"Search room {n}."), reward=float(n % 2))
        store.put(replace(small, id=f"{n:016x}", episode=episode))
    store.put(_synthetic(size))
    store.listing()


def _synthetic(size: int) -> Analysis:
    steps = [(f"open drawer {n} of the cabinet by the window", f"Drawer {n} holds only dust.") for n in range(size)]
    episode = replayed("You search a room.", from_steps("bench", "Search.", steps), Task("newest", "Search."), steps)
    rng = np.random.default_rng(0)
    by_token = (rng.random((_HEADS, size * _TOKENS, size)) ** 8 / (size * _TOKENS)).astype(np.float32)
    utilization = Utilization(
        heads=tuple((0, head) for head in range(_HEADS)),
        query="action",
        attention=by_token.reshape(_HEADS, size, _TOKENS, size).sum(axis=2),
        token_attention=by_token,
        split=np.full((_HEADS, len(REGIONS), size), 1 / len(REGIONS), np.float32),
        prompt_tokens=np.arange(size) * _TOKENS + size * _TOKENS,
        arrival=np.zeros(size, np.int64),
        token_segment=np.repeat(np.arange(size), _TOKENS),
        tokens=(" word",) * (size * _TOKENS),
        memory_tokens=size * _TOKENS,
    )
    return Analysis("f" * 16, episode, ModelInfo("random", "", "float32", 1, _HEADS, 0), utilization)


def _timed(browser: Browser, store: Store) -> Timings:
    """With a new server and a new browser context, so that neither has anything cached."""
    with serve(store, port=0) as viewer, browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()

        def answer(x: float, y: float, selector: str) -> float:
            page.mouse.move(x, y)
            page.wait_for_timeout(400)  # Plotly takes a quicker second click for a double one
            page.evaluate(_TIMER, selector)
            page.mouse.click(x, y)
            return float(page.evaluate("window.took")) / 1000

        start = perf_counter()
        page.goto(viewer.url)
        page.wait_for_function("document.querySelector('.ag-row')")
        first_page = perf_counter() - start
        page.wait_for_timeout(1000)
        row = page.locator(".ag-row[row-index='0']").first.evaluate("e => e.getBoundingClientRect()")
        draw = answer(row["x"] + 40, row["y"] + 10, "#matrix .heatmaplayer image")
        page.wait_for_timeout(1000)
        plot = page.locator("#matrix .nsewdrag").evaluate("e => e.getBoundingClientRect()")
        places = [(plot["x"] + plot["width"] * n / 6, plot["y"] + 25 * n) for n in range(1, 6)]
        clicks, texts = zip(
            *((answer(x, y, "#inspector h2"), page.inner_text("#inspector")) for x, y in places), strict=True
        )
        shape = page.locator("#matrix .js-plotly-plot").evaluate(
            "e => [e._fullData[0].z.length, e._fullData[0].z[0].length]"
        )
        return Timings(0, 0, first_page, draw, median(clicks), tuple(shape), len(set(texts)))
