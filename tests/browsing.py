"""Fixtures for the viewer in a real browser. A console error, or a request to another host, fails the test."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import agmr
from agmr.app.render.svg import colour_of
from agmr.cache.jobs import Worker
from agmr.cache.runs import Spec
from benchmarks.browser import open_browser

PLOTS = """plots => plots.map(p => ({top: p.data[0].zmax, rows: p.layout.yaxis.ticktext}))"""
PIXELS = "canvas => [canvas.width, [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]]"
JOB = {"timeout": 240_000}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with open_browser() as browser:
        yield browser


@pytest.fixture
def serve_options(tiny_folder):
    """The viewer's options. A test may override them."""
    return {"model": tiny_folder}


@pytest.fixture
def viewer(tmp_path, serve_options):
    with agmr.serve(tmp_path, port=0, **serve_options) as viewer:
        yield viewer


@pytest.fixture
def jobs_in_process(viewer, monkeypatch):
    """A job's own process would spend most of its time on imports."""
    from agmr.app.jobs.worker import work

    def start(command, settings, uploads=None):
        job = store.job(f"job-{len(store.jobs())}")
        job.begin(Spec(command, json.loads(json.dumps(settings))), Worker(1, 0))
        job.end(work(store, job))
        return job

    store = viewer._site.store
    monkeypatch.setattr(viewer._site.launcher, "start", start)


@pytest.fixture
def page(browser, viewer):
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request", lambda sent: sent.url.startswith((viewer.address, "data:", "blob:")) or problems.append(sent.url)
    )
    page.on("response", lambda response: response.status == 500 and page.close())  # or a wait would run to its end
    yield page
    seen = list(problems)
    page.close()
    assert seen == []


def plots(page, count, within="main"):
    expect(page.locator(f"{within} .heatmaplayer image")).to_have_count(count)
    return page.eval_on_selector_all(f"{within} .js-plotly-plot", PLOTS)


def colours(page):
    """The red, green and blue of each rule's cells as they are drawn: [row, step, 3], and NaN where one is blank."""
    width, data = page.locator("#matrix .cells canvas").evaluate(PIXELS)
    is_rule = page.locator("#matrix .rules > *").evaluate_all("lines => lines.map(line => line.matches('.rule'))")
    pixels = np.array(data, float).reshape(-1, width, 4)[is_rule]
    return np.where(pixels[..., 3:], pixels[..., :3], np.nan)


def rgb(colour):
    return [int(colour[at : at + 2], 16) for at in (1, 3, 5)]


def expect_drawn(page, values, signed=False):
    top = np.nanmax(abs(values))
    plain, percent = (re.escape(f"{float(f'{value:.3g}'):g}") for value in (top, 100 * top))
    expect(page.locator(".scale b").last).to_have_text(re.compile(f"^({plain}|{percent}%)$"))
    levels = values / top if signed else np.sqrt(values / top)
    wanted = [[[np.nan] * 3 if np.isnan(level) else rgb(colour_of(level, signed)) for level in row] for row in levels]
    np.testing.assert_allclose(colours(page), wanted, atol=1)


def click_cell(page, segment, step):
    rule, column = (
        page.locator(f"#matrix [data-{own}]").bounding_box() for own in (f"segment={segment}", f"step='{step}'")
    )
    page.mouse.click(column["x"] + column["width"] / 2, rule["y"] + rule["height"] / 2)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).click()
    return download.value.path().read_bytes()


def upload(page, id_, name, content):
    page.locator(f"#{id_} input").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    expect(page.locator(f"#{id_}-names")).to_have_text(name)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def choose(page, dropdown, option):
    page.locator(dropdown).click()
    page.get_by_role("option", name=option).click()


def type_draft(page, text):
    """Dash saves a draft a moment after the key, and a test would reload sooner than any person."""
    page.locator(".edit textarea").first.fill(text)
    page.wait_for_function("text => Object.values(localStorage).join().includes(text)", arg=text)
