"""Fixtures for the viewer in a real browser. A console error, or a request to another host, fails the test."""

import pytest
from playwright.sync_api import expect

import agmr
from agmr.app.benchmarks.browser import open_browser

PLOTS = """plots => plots.map(p => ({
    traces: p.data.length, top: p.data[0].zmax, z: p.calcdata[0][0].z.map(row => [...row]),
    rows: p.layout.yaxis.ticktext, marks: p.layout.shapes || [],
    beside: p.calcdata[1]?.[0].z?.map(row => [...row]),
}))"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with open_browser() as browser:
        yield browser


@pytest.fixture
def viewer(tmp_path, tiny_folder):
    with agmr.serve(tmp_path, port=0, model=tiny_folder) as viewer:
        yield viewer


@pytest.fixture
def page(browser, viewer):
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.startswith((viewer.url, "data:", "blob:")) or problems.append(sent.url))
    yield page
    seen = list(problems)
    page.close()
    assert seen == []


def plots(page, count, within="main"):
    expect(page.locator(f"{within} .heatmaplayer image")).to_have_count(count)
    return page.eval_on_selector_all(f"{within} .js-plotly-plot", PLOTS)


def click_cell(page, row, step, shape):
    area = page.locator("#matrix .nsewdrag").first
    box = area.bounding_box()
    area.click(
        position={"x": box["width"] * (step + 0.5) / shape[1], "y": box["height"] * (row + 0.5) / shape[0]}, delay=60
    )


def choose(page, dropdown, option):
    page.locator(dropdown).click()
    page.get_by_role("option", name=option).click()
