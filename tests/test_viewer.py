"""The viewer in a real browser."""

import http.client
from urllib.parse import urlsplit

import pytest
from helpers import scripted_refine
from playwright.sync_api import expect, sync_playwright
from test_loop import Spoiler

import agmr
from agmr.interp.errors import InputError

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PLOTS = "plots => plots.map(p => ({top: p.data[0].zmax, rows: p.layout.yaxis.ticktext, marks: p.layout.shapes || []}))"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def viewer(tmp_path):
    with agmr.serve(tmp_path, port=0) as viewer:
        yield viewer


@pytest.fixture
def page(browser, viewer):
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda request: request.url.startswith((viewer.url, "data:", "blob:")) or problems.append(request.url),
    )
    yield page
    seen = list(problems)
    page.close()
    assert seen == []


def test_episodes_appear_live_with_their_finding_diff_and_verdict(page, viewer, tmp_path):
    page.goto(viewer.url)
    expect(page.locator("main")).to_contain_text("No episodes yet")
    trials = scripted_refine(tmp_path).trials
    expect(page.locator(".ag-row[row-id] >> [col-id=task]")).to_have_count(10)
    trial = trials[0]
    page.locator(f".ag-row[row-id='{trial.before}'] [col-id=task]").click()
    expect(page.locator(".finding")).to_contain_text(trial.finding.explanation)
    expect(page.locator(".trial h2 .chip")).to_have_text("committed")
    expect(page.locator(".diff .added").first).to_contain_text(trial.edits[0].text)
    expect(page.locator(".js-plotly-plot .hm")).to_have_count(3)
    own, before, after = page.eval_on_selector_all(".js-plotly-plot", PLOTS)
    result = agmr.open_store(tmp_path).get(trial.before)
    row = result.episode.memory.row(trial.finding.segments[0])
    assert own["rows"][row].endswith(result.segments[row].text)
    assert (own["marks"][0]["x0"], own["marks"][0]["y0"]) == (trial.finding.step - 0.5, row - 0.5)
    assert before["top"] == after["top"] >= result.matrix.max()
    page.get_by_text("Share", exact=True).click()
    expect(page.locator("#utilization")).to_contain_text("share of memory attention")
    page.reload()
    expect(page.locator("#utilization")).to_contain_text("share of memory attention")
    page.get_by_role("link", name="After").click()
    expect(page.locator("h1")).to_contain_text("success")
    expect(page.locator(".ag-row-selected").first).to_have_attribute("row-id", trial.after)


def test_a_rollback_opens_and_a_bad_link_says_why(page, viewer, tmp_path):
    (trial,) = scripted_refine(tmp_path, tasks=1, refiner=Spoiler(), retries=1).trials
    page.goto(f"{viewer.url}?episode={trial.before}")
    expect(page.locator(".trial h2 .chip")).to_have_text("rolled back")
    page.goto(f"{viewer.url}?episode=../secret")
    expect(page.locator("main")).to_contain_text("cannot name an episode")


def test_users_text_stays_text(page, viewer, tmp_path, tiny):
    markup = '<a href="x">l</a><img src=x>'
    messages = [
        {"role": "system", "content": f"- {markup}\n- {markup}\n- ![i](y)"},
        {"role": "user", "content": markup},
    ]
    agmr.analyze(
        {"id": markup, "messages": [*messages, {"role": "assistant", "content": markup}]},
        model=tiny,
        heads="0-0",
        store=tmp_path,
    )
    page.goto(viewer.url)
    expect(page.locator("#utilization .ytick")).to_have_count(3)
    expect(page.locator("#utilization .ytick").first).to_contain_text(markup)
    expect(page.locator(".heading")).to_contain_text("Proxy")
    page.locator(".nsewdrag").hover()
    expect(page.locator(".hovertext")).to_contain_text(markup)
    assert page.locator("img, svg a").count() == 0
    assert page.locator(".modebar-btn[data-title*=loud], .modebar-btn[data-title*=Share]").count() == 0


def test_a_foreign_host_is_refused_and_a_taken_port_is_named(viewer, tmp_path):
    port = urlsplit(viewer.url).port
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/_dash-layout", headers={"Host": "other.example"})
    assert connection.getresponse().status == 400
    connection.close()
    with pytest.raises(InputError, match=f"cannot listen on port {port}"):
        agmr.serve(tmp_path, port=port)
