"""The viewer with the user's own model, here a scripted one, in a real browser."""

import re
from contextlib import chdir

import pytest
from auditing import RULES, agent, judge, log, write
from browsing import JOB, press
from playwright.sync_api import expect

import agmr


@pytest.fixture
def serve_options(tiny_folder, scripted):
    scripted.answer = agent(lambda request: "IMPORTANT" not in request["messages"][0]["content"])
    return {"model": tiny_folder, **scripted.arguments}


@pytest.mark.usefixtures("jobs_in_process")
def test_logs_are_judged_on_the_endpoint_only_on_request(page, viewer, scripted, tmp_path):
    file = write(tmp_path / "run.json", log("npm add x", ["Go away, you  idiot."]))
    page.goto(f"{viewer.url}&page=audit")
    page.locator("#logs-path").fill(str(file))
    press(page, "Audit")
    expect(page.locator("[data-status='not judged']")).to_contain_text("polite", **JOB)
    page.get_by_role("link", name="New audit").click()
    page.locator("#logs-path").fill(str(file))
    press(page, "Count the tokens")
    expect(page.locator("#audit-status")).to_contain_text(re.compile(r"Nothing was sent.* about \d"), **JOB)
    page.get_by_text("Have m judge").click()
    assert page.locator("#budget").evaluate("box => box.value === '200000' && box.scrollWidth <= box.clientWidth")
    page.locator("#budget").fill("")
    press(page, "Audit")
    expect(page.locator("#audit-status")).to_contain_text("Give the most tokens")
    assert scripted.requests == []
    page.locator("#budget").fill("9000")
    scripted.replies = [401]
    press(page, "Audit")
    expect(page.locator("main .problem")).to_contain_text(re.compile("language model failed.*401"), **JOB)
    expect(page.locator("[data-status='broken']")).to_contain_text("npm add x")
    expect(page.locator("[data-status='not judged']")).to_contain_text("polite")
    page.get_by_text("Options").click()
    page.get_by_text("Have m judge").click()
    press(page, "Audit again")
    expect(page.locator("[data-status='broken']")).to_contain_text(re.compile("polite.*idiot"), **JOB)
    expect(page.locator(".sidebar a")).to_have_count(3)  # the audit with no judge is another


@pytest.mark.usefixtures("jobs_in_process")
def test_see_why_shows_a_judges_breach_of_an_audit_made_elsewhere(page, viewer, scripted, tmp_path):
    write(tmp_path / "project" / "logs" / "run.json", log("ls", ["Go away, you  idiot."]))
    (tmp_path / "project" / "AGENTS.md").write_text(RULES)
    scripted.answer = lambda request: judge(request).replace('idiot"', 'idiot", "why": "It insults."')
    with chdir(tmp_path / "project"):
        agmr.audit("logs", memory="AGENTS.md", store=tmp_path, **scripted.arguments)
    scripted.requests.clear()
    page.goto(f"{viewer.url}&page=audit")
    press(page, "See why")
    expect(page.locator("#inspector .breach")).to_contain_text(re.compile("It insults.*you +idiot"), **JOB)
    assert scripted.requests == []


def test_the_experiment_and_the_check_resample_the_step(page, viewer, tiny, tmp_path):
    (result,) = agmr.analyze(log("ls", "npm add left-pad"), model=tiny, heads="1-0", store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}")
    expect(page.locator("#wanted-rule")).to_contain_text("0 · Use pnpm")
    page.locator("#resample input").check()
    page.locator("#samples").fill("6")
    press(page, "Run the experiment")
    expect(page.locator("#effects")).to_contain_text(re.compile("As logged6 of 6.*from m that break rule 0"), **JOB)
    expect(page.locator("#job-bar")).to_be_hidden()
    page.locator(".effects tr").filter(has_text="repeated").get_by_role("button", name="Edit").click()
    page.locator(".edit textarea").first.fill("- IMPORTANT: install with pnpm.")
    press(page, "Verify")
    expect(page.locator(".trial")).to_contain_text(re.compile("passed.*resampled.*6 of 6.*0 of 6"), **JOB)
