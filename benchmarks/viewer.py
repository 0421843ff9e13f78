"""How quickly the viewer answers in a real browser, on a large synthetic store beside a small one."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from agmr.app.setup.settings import OnProgress, quiet
from agmr.app.viewer.server import serve
from agmr.cache.store import Store
from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.records import REGIONS, Analysis, ModelInfo, Task, Utilization
from benchmarks.browser import open_browser

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Locator

_SMALL_STORE, _SMALL_MATRIX, _HEADS, _TOKENS = 10, 5, 5, 20
_CELLS = "#matrix .cells canvas"
# Both clocks run in the page, from the click to the first frame that shows its answer.
_TIMER = """selector => { window.took = new Promise((resolve, reject) => addEventListener("mouseup", () => {
    setTimeout(() => reject(new Error(`${selector} was not drawn`)), 60_000);
    const [start, old] = [performance.now(), document.querySelector(selector)];
    const look = () => [null, old].includes(document.querySelector(selector))
        ? requestAnimationFrame(look) : requestAnimationFrame(() => resolve(performance.now() - start));
    look();
}, {once: true, capture: true})) }"""


@dataclass(frozen=True)
class Timings:
    """Median seconds: to the first page in a new browser, from a row's click to its matrix, for a cell, and a scale.

    `drawn` is the shape of the matrix that was timed. `inspected` and `scaled` count the different cells and scales
    that answered, and `outside` the requests to any other server.
    """

    episodes: int
    size: int
    first_page: float
    draw: float
    click: float
    drawn: tuple[int, int] = (0, 0)
    inspected: int = 0
    scale: float = 0
    scaled: int = 0
    outside: int = 0


@dataclass(frozen=True)
class ViewerReport:
    small: Timings
    large: Timings


def bench_viewer(
    *, episodes: int = 10_000, size: int = 200, rules: int | None = None, repeats: int = 5, progress: OnProgress = quiet
) -> ViewerReport:
    """The stores are temporary, and their attention is random. The large matrix is `rules` by `size` steps."""
    with tempfile.TemporaryDirectory() as folder, open_browser() as browser:
        timings = []
        for name, count, side, rows in (("small", _SMALL_STORE, _SMALL_MATRIX, None), ("large", episodes, size, rules)):
            store = Store(Path(folder, name))
            fill_store(store, count, side, progress, rows)
            progress(0, 0, f"Timing the {name} store")
            rounds = [_timed(browser, store) for _ in range(repeats)]
            medians = {
                key: median(getattr(one, key) for one in rounds) for key in ("first_page", "draw", "click", "scale")
            }
            timings.append(replace(rounds[-1], episodes=count, size=side, **medians))
    return ViewerReport(*timings)


def fill_store(store: Store, episodes: int, size: int, progress: OnProgress = quiet, rules: int | None = None) -> None:
    """Small episodes, and a newest one with `size` steps, and as many `rules`. The index is left up to date."""
    small = _synthetic(_SMALL_MATRIX, _SMALL_MATRIX)
    for n in range(1, episodes):
        if n % 1000 == 0:
            progress(n, episodes, "Filling a store")
        episode = replace(small.episode, task=Task(f"search/{n}", f"Search room {n}."), reward=float(n % 2))
        store.put(replace(small, id=f"{n:016x}", episode=episode))
    store.put(_synthetic(rules or size, size))
    store.listing()


def _synthetic(rules: int, size: int) -> Analysis:
    steps = [
        (f"open drawer {n} of the cabinet by the window", f"Drawer {n} holds only dust.")
        for n in range(max(rules, size))
    ]
    memory = from_steps("bench", "Search.", steps[:rules])
    episode = replayed("You search a room.", memory, Task("newest", "Search."), steps[:size])
    rng, tokens = np.random.default_rng(0), rules * _TOKENS
    by_token = (rng.random((_HEADS, tokens, size)) ** 8 / tokens).astype(np.float32)
    utilization = Utilization(
        heads=tuple((0, head) for head in range(_HEADS)),
        query="action",
        attention=by_token.reshape(_HEADS, rules, _TOKENS, size).sum(axis=2),
        token_attention=by_token,
        split=np.full((_HEADS, len(REGIONS), size), 1 / len(REGIONS), np.float32),
        prompt_tokens=np.arange(size) * _TOKENS + tokens,
        arrival=np.zeros(rules, np.int64),
        token_segment=np.repeat(np.arange(rules), _TOKENS),
        tokens=(" word",) * tokens,
        memory_tokens=tokens,
    )
    return Analysis("f" * 16, episode, ModelInfo("random", "", "float32", 1, _HEADS, 0), utilization)


def _timed(browser: Browser, store: Store) -> Timings:
    """With a new server and a new browser context, so that neither has anything cached."""
    with serve(store, port=0) as viewer, browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page, requests = context.new_page(), list[str]()
        page.on("request", lambda request: requests.append(request.url))

        def answer(clicked: Locator, selector: str, read: str, x: int = 10, y: int = 10) -> tuple[float, str]:
            """The seconds until `selector` is drawn anew, and what `read` then says."""
            box = clicked.evaluate("e => e.getBoundingClientRect()")
            page.wait_for_timeout(300)
            page.evaluate(_TIMER, selector)
            page.mouse.click(box["x"] + x, box["y"] + y)
            return float(page.evaluate("window.took")) / 1000, page.inner_text(read)

        start = perf_counter()
        page.goto(viewer.url)
        page.wait_for_function("document.querySelector('.ag-row')")
        first_page = perf_counter() - start
        page.wait_for_timeout(1000)
        draw, _ = answer(page.locator(".ag-row[row-index='0'] [col-id=task]"), _CELLS, "h1", 40)
        page.wait_for_timeout(1000)
        page.locator("#matrix").evaluate("e => e.scrollTo(0, 0)")
        cells = (
            answer(page.locator(_CELLS), "#inspector h2", "#inspector", 10 + 22 * n, 10 + 22 * n) for n in range(5)
        )
        clicks, texts = zip(*cells, strict=True)
        scales = page.locator("#scale label")
        changes, legends = zip(*(answer(scales.nth(n), _CELLS, "#legend") for n in (1, 2, 0)), strict=True)
        shape = tuple(page.locator(_CELLS).evaluate("canvas => [canvas.height, canvas.width]"))
        outside = sum(not url.startswith((viewer.address, "data:", "blob:")) for url in requests)
        cell, scale = (median(clicks), shape, len(set(texts))), (median(changes), len(set(legends)))
        return Timings(0, 0, first_page, draw, *cell, *scale, outside)
