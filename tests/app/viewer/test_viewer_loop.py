"""The paper's idea in a real browser: the first screen, a refinement's story, folded re-runs, and one head's matrix."""

import re

import numpy as np
import pytest
from browsing import choose, expect_drawn, plots, press
from helpers import SAMPLES, scripted_refine
from playwright.sync_api import expect

import agmr
from agmr.app.jobs import worker

pytestmark = pytest.mark.usefixtures("jobs_in_process")
ROWS = ".ag-row[row-id]"


def test_the_first_screen_leads_to_a_story_and_reruns_fold_under_their_episodes(page, viewer, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "demo", lambda store, **_: scripted_refine(store.path, tasks=2))
    page.goto(viewer.url)
    expect(page.locator("h1")).to_contain_text("which parts of its memory an LLM agent used")
    expect(page.get_by_role("link", name="Start from your logs")).to_have_attribute("href", "/?page=upload")
    press(page, "Run the demo")
    expect(page.locator("#story")).to_be_visible()
    store = agmr.open_store(tmp_path)
    for trial in (trials := store.trials()):
        first, again = store.get(trial.episode), store.get(trial.rerun)
        page.locator(".sidebar a", has_text=first.episode.task.id).click()
        expect(page.locator("#story h2")).to_have_text(first.episode.task.description)
        expect(page.locator("#story h3")).to_contain_text(["failure, reward 0%", "reasoning", "kept", "success"])
        expect(page.locator("#story .mark")).to_have_text(trial.finding.pattern)
        expect(page.locator("#story .added").first).to_contain_text(trial.edits[0].text)
        top = max(np.nanmax(result.scaled("share")) for result in (first, again))
        assert [plot["top"] for plot in plots(page, 2, "#story")] == [top, top]
    left, right = (plot.bounding_box() for plot in page.locator("#story .js-plotly-plot").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]

    page.get_by_role("link", name="Episodes", exact=True).click()
    expect(page.locator(f"{ROWS} [col-id=method]")).to_have_text(["agmr", "agmr"])
    page.get_by_role("columnheader", name="Outcome").click()  # which would put every re-run last
    for trial in trials:
        page.locator(f"[row-id='{trial.episode}'] [col-id=fold]").click()
        expect(page.locator(f"[row-id='{trial.rerun}']")).to_contain_text("re-run of")
    for trial in trials:
        at = int(page.locator(f"[row-id='{trial.episode}']").get_attribute("row-index"))
        expect(page.locator(f"[row-id='{trial.rerun}']")).to_have_attribute("row-index", str(at + 1))
    choose(page, "#filter-outcome", "success")
    expect(page.locator(f"{ROWS} [col-id=task]")).to_contain_text(["re-run of", "re-run of"])
    expect(page.locator(ROWS)).to_have_count(2)


def test_a_click_on_a_head_shows_its_matrix_even_if_it_was_not_measured(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0,2-3", store=tmp_path)
    page.goto(f"{viewer.url}&page=heads")
    expect(page.locator(".in-use a")).to_have_text(["1-0", "2-3"])
    page.get_by_role("link", name="2-3").click()
    expect_drawn(page, result.scaled("raw", [(2, 3)]))
    (listed := tmp_path / "heads.json").write_text('[["0-0", 1]]')
    agmr.import_heads(listed, tiny, store=tmp_path)
    page.go_back()
    cells = page.locator("#map .heatmaplayer image")
    cells.scroll_into_view_if_needed()
    box = cells.bounding_box()
    page.mouse.click(box["x"] + 0.5 * box["width"] / tiny.info.layers, box["y"] + 1.5 * box["height"] / tiny.info.heads)
    expect(page).to_have_url(re.compile("episode="))
    expect_drawn(page, agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="0-1")[0].matrix)
