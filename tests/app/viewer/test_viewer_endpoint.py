"""The viewer with the user's own model, here a scripted one, in a real browser."""

import re

import pytest
from auditing import agent, log, write
from browsing import JOB, press
from playwright.sync_api import expect

import agmr


@pytest.fixture
def serve_options(tiny_folder, scripted):
    scripted.answer = agent(lambda request: "IMPORTANT" not in request["messages"][0]["content"])
    return {"model": tiny_folder, **scripted.arguments}


def test_logs_are_judged_on_the_endpoint_only_on_request(page, viewer, scripted, tmp_path):
    file = write(tmp_path / "run.json", log("ls", ["Go away, you  idiot."]))
    page.goto(f"{viewer.url}&page=audit")
    page.locator("#logs-path").fill(str(file))
    press(page, "Audit")
    expect(page.locator("[data-status='not judged']")).to_contain_text("polite", **JOB)
    page.get_by_role("link", name="New audit").click()
    press(page, "Count the tokens")
    expect(page.locator("#audit-status")).to_contain_text(re.compile(r"Nothing was sent.* about \d"), **JOB)
    assert scripted.requests == []
    page.get_by_text("Have m judge").click()
    press(page, "Audit")
    expect(page.locator("[data-status='broken']")).to_contain_text(re.compile("polite.*idiot"), **JOB)


def test_the_experiment_and_the_check_resample_the_step(page, viewer, tiny, tmp_path):
    (result,) = agmr.analyze(log("ls", "npm add left-pad"), model=tiny, heads="1-0", store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}")
    expect(page.locator("#wanted-rule")).to_contain_text("s0")
    page.locator("#samples").fill("6")
    press(page, "Run the experiment")
    expect(page.locator("#effects")).to_contain_text(re.compile("As logged6 of 6.*from m that break s0"), **JOB)
    expect(page.locator("#job-bar")).to_be_hidden()
    page.locator(".effects tr").filter(has_text="repeated").get_by_role("button", name="Edit").click()
    page.locator(".edit textarea").first.fill("- IMPORTANT: install with pnpm.")
    press(page, "Verify")
    expect(page.locator(".trial")).to_contain_text(re.compile("passed.*resampled.*6 of 6.*0 of 6"), **JOB)
