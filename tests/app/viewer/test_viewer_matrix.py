"""The episode page at 100 rules by 200 steps, in a real browser."""

import csv
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from browsing import choose, colours, downloaded, expect_drawn, press, rgb, type_draft
from episode_pages import RandomModel
from playwright.sync_api import expect

import agmr
from agmr.app.render.labels import action_label, rule_label
from agmr.interp.audit.rulings import Ruling
from agmr.interp.records import Influence

FAILED, BREACHES = (7, 150), (("s93", 40), ("s2", 190))


def long_log():
    rules = "".join(f"## Part {n // 10}\n" * (n % 10 == 0) + f"- **Rule{n}**: mind it\n" for n in range(100))
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": "Go."}]
    for t in range(200):
        messages += [{"role": "assistant", "content": f"open file{t}"}]
        messages += [{"role": "tool", "content": "Error: no" if t in FAILED else "ok"}]
    return messages


@pytest.fixture(scope="module")
def measured():
    return agmr.analyze(long_log(), model=RandomModel(), heads="0-0,0-1", whole=True)[0]


@pytest.fixture
def result(measured, page, viewer, tmp_path):
    store, values = agmr.open_store(tmp_path), np.random.default_rng(1).normal(size=(100, 200)).astype(np.float32)
    store.put(replace(measured, findings=()))
    store.put_influence(measured.id, Influence("all", values, values[0], ("",) * 200))
    store.audits.put_breaches(measured.id, [Ruling(rule, step, True, "open", "Why.") for rule, step in BREACHES])
    page.goto(f"{viewer.url}&episode={measured.id}&step=0&segment=s0")
    expect(page.locator(".rule")).to_have_count(100)
    return store.get(measured.id)


def expect_cell(page, segment, step):
    """It is selected everywhere, and in sight: neither scrolled away nor under the labels."""
    expect(page.locator("#inspector h2")).to_have_text(f"Rule {segment[1:]} at step {step}")
    expect(page.locator(f".step.selected[data-step='{step}'] .line")).to_be_in_viewport()
    cursor, corner, whole = (page.locator(own).bounding_box() for own in (".cursor", ".corner", "#matrix"))
    for start, size in (("x", "width"), ("y", "height")):
        assert corner[start] + corner[size] <= cursor[start] <= whole[start] + whole[size] - cursor[size]


def test_headings_fold_and_searches_and_orders_change_the_rows(page, result):
    expect(page.locator(".group span")).to_have_text([f"Part {n}" for n in range(10)])
    page.get_by_role("button", name="Part 3").click()
    expect(page.locator(".rule")).to_have_count(90)
    press(page, "Fold all")
    expect(page.locator(".rule")).to_have_count(0)
    press(page, "Unfold all")
    for order, rank in [("use", result.matrix.sum(1)), ("influence", abs(result.influence.values).max(1))]:
        page.get_by_label("Order of the rules").select_option(order)
        expect(page.locator(".rule b")).to_have_text([str(row) for row in np.argsort(-rank)])
    page.get_by_label("Order of the rules").select_option("file")
    page.get_by_label("Search rules").fill("RULE4 mind")
    page.get_by_label("Search steps").fill("error")
    page.reload()
    expect(page.locator(".steps b")).to_have_text(["7", "150"])
    expect_drawn(page, result.matrix[[4, *range(40, 50)]][:, FAILED])
    page.get_by_label("Search rules").fill("absent")
    expect(page.locator("#matrix")).to_contain_text("Nothing matches")


def test_the_keys_reach_failed_steps_breaches_and_the_fix(page, result):
    for key, segment, step in [
        ("ArrowDown", "s1", 0), ("ArrowRight", "s1", 1), ("f", "s1", 7), ("f", "s1", 150), ("f", "s1", 7),
        ("b", "s93", 40), ("b", "s2", 190), ("F", "s2", 150), ("B", "s93", 40),
    ]:  # fmt: skip
        page.keyboard.press(key)
        expect_cell(page, segment, step)
    expect(page.locator("#inspector .breach")).to_contain_text("Why. open")
    page.keyboard.press("Enter")
    expect(page.locator("#wanted")).to_be_focused()
    expect(page.locator("#taken")).to_have_value("open file40")
    expect(page.locator("#wanted-rule")).to_contain_text("93 · ")


@pytest.mark.parametrize("link", ["", "&page=upload", "&page=audit"])
def test_tab_reaches_every_control(page, result, viewer, link):
    if link:
        page.goto(viewer.url + link)
    expect(page.locator("#logs" if link else "#files p")).to_be_visible()
    controls = "a, button, select, textarea, summary, input:not([type=radio], [type=file]), :checked, .drop, #matrix"
    page.evaluate("window.met = []; addEventListener('focusin', event => met.push(event.target))")
    for _ in range(30 if link else 90):
        page.keyboard.press("Tab")
    missed = """all => all.filter(e => e.checkVisibility() && !e.closest('[aria-hidden=true]'))
        .filter(e => !met.some(m => e.contains(m))).map(e => e.outerHTML)"""
    assert page.locator(f":is({controls}):not(option)").evaluate_all(missed) == []


def test_the_overview_zooms_to_the_steps_that_are_dragged_over(page, result):
    press(page, "Show all steps")
    assert page.locator("#matrix").evaluate("e => e.scrollWidth <= e.clientWidth")
    box = page.locator(".overview").bounding_box()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 0.9 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.9 * box["height"])
    page.mouse.up()
    expect(page.locator(".steps [data-step='150'] em")).to_be_in_viewport()
    expect(page.locator(".rule[data-segment=s90]")).to_be_in_viewport()
    expect(page.locator(".steps [data-step='165']")).not_to_be_in_viewport()


def test_a_download_holds_what_is_on_screen(page, result):
    page.locator("#heads summary").click()
    page.get_by_label("0-0").uncheck()
    page.get_by_label("Per token").check()
    page.get_by_label("Search rules").fill("part 2 rule2")
    page.get_by_label("Search steps").fill("file19")
    page.get_by_label("Order of the rules").select_option("unused")
    steps, whole = [19, *range(190, 200)], result.scaled("per-token", [(0, 1)])
    rows = sorted([2, *range(20, 30)], key=lambda row: whole[row, steps].sum())
    for layer, column, values in [
        ("Attention", "c_per_token", whole),
        ("Influence", "influence", result.influence.values),
    ]:
        page.get_by_label(layer, exact=True).check()
        expect(page.locator(".rule b")).to_have_text([str(row) for row in rows])
        expect_drawn(page, values := values[rows][:, steps], signed=layer == "Influence")
        np.testing.assert_allclose(json.loads(downloaded(page, "JSON"))["shown"]["matrix"], values, rtol=1e-5)
        table = csv.DictReader(downloaded(page, "CSV").decode("utf-8-sig").splitlines())
        np.testing.assert_allclose([float(row[column]) for row in table], values.ravel(), rtol=1e-5)
        fills = re.findall(r"fill: (#\w{6}); stroke: #ffffff", downloaded(page, "SVG").decode())
        np.testing.assert_allclose(list(map(rgb, fills)), colours(page).reshape(-1, 3), atol=5)  # it has 101 shades
    page.get_by_label("Search rules").fill("absent")
    assert downloaded(page, "PDF").startswith(b"%PDF")


def test_drafts_outlast_a_reload_another_page_and_the_server(browser, measured, tmp_path):
    agmr.open_store(tmp_path).put(replace(measured, findings=()))
    with browser.new_page() as page:
        with agmr.serve(tmp_path, port=0) as viewer:
            page.goto(f"{viewer.url}&episode={measured.id}")
            page.locator("#wanted").fill("close file0")
            choose(page, "#wanted-step", "2 · open file2")
            expect(page.locator("#wanted")).to_have_value("")
            page.locator("#wanted").fill("close file2")
            press(page, "Edit a rule")
            type_draft(page, "- Before")
            page.get_by_role("link", name="Runs").click()
            expect(page.locator("main")).to_contain_text("No runs yet")
            page.go_back()
            expect(page.locator(".edit textarea").first).to_have_value("- Before")
            expect(page.locator("#lost")).to_be_hidden()
        expect(page.locator("#lost")).to_be_visible()
        type_draft(page, "- Meanwhile")
        with agmr.serve(tmp_path, port=int(viewer.address.strip("/").rpartition(":")[2])):
            expect(page.locator("#lost")).to_be_hidden()
            page.reload()
            expect(page.locator(".edit textarea").first).to_have_value("- Meanwhile")
            expect(page.locator("#wanted")).to_have_value("close file2")
            choose(page, "#wanted-step", re.compile("^0 · open file0"))
            expect(page.locator("#wanted")).to_have_value("close file0")


def test_serving_an_episode_imports_no_torch(measured, tmp_path):
    agmr.open_store(tmp_path).put(measured)
    script = """
import sys, agmr
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener
from agmr.app.viewer.pages import episode
with agmr.serve(sys.argv[1], port=0) as viewer:
    episode.layout(viewer._site, {"episode": sys.argv[2]})
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    opener.open(viewer.url)
    for path in ("data/matrix?episode=", "data/cell?episode=", "download/episode?id="):
        opener.open(viewer.address + path + sys.argv[2])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path, measured.id], check=True)


@pytest.mark.parametrize(
    ("action", "label"),
    [
        ('Edit({"old": "a", "file_path": "/home/me/src/parser.py"})', "Edit parser.py"),
        ('Bash({"description": "Go", "command": "cat /home/me/src/a.py"})', "Bash cat …/a.py"),
        (
            'shell({"command": ["git", "push"]})\nfetch({"url": "https://a.example/b/c/d"})',
            "shell git push\nfetch https://a.example/b/c/d",
        ),
        ("broken({not json})", "broken({not json})"),
    ],
)
def test_a_call_is_labelled_by_its_telling_argument(action, label):
    assert action_label(action) == label


def test_a_rules_label_loses_its_markup_and_keeps_its_globs():
    assert rule_label("- **Never** touch `src/**/*.py` or **/gen") == "Never touch src/**/*.py or **/gen"
    assert rule_label("See [`a`](a.md), `**b**` and x[0](1)\n```sh\n# c\n```") == "See a, **b** and x[0](1)\n# c\n"
