"""The episode page says what it shows, and its controls do what they say, in a real browser."""

import json
import re
import tarfile
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from auditing import log
from browsing import choose, downloaded, expect_drawn, press
from episode_pages import RandomModel, jobs, shared_viewer, store  # noqa: F401
from helpers import scripted_refine
from playwright.sync_api import expect

import agmr
from agmr.app.jobs import worker
from agmr.app.viewer import words
from agmr.interp.records import EditKind, Evidence, Finding, FindingEvidence, Pattern

# ruff: noqa: F811
JARGON = re.compile(
    r"\bnats?\b|\bmargin|\bsegment|\bs\d+\b|\b[0-9a-f]{16}\b| --[a-z]|\bcommit(?:ted)?\b", re.IGNORECASE
)
RULES = "## Tools\n- Use `pnpm`, not `npm`.\n- Be brief.\n- Be kind.\n## Git\n- Never run `git stash`.\n"


def analyzed(store, messages, **how):
    return agmr.analyze(messages, model=RandomModel(), heads="0-0,0-1", store=store, **how)[0]


def test_the_controls_do_what_they_say(page, viewer, store, jobs, monkeypatch):
    messages = log("ls", "cat a", "!make", rules=RULES.replace("kind", "kind" + ", and kind" * 9))
    messages[4]["content"] = "Let me peek."
    result = analyzed(store, messages)
    page.goto(f"{viewer.url}&episode={result.id}&heads=0-1&step=0&segment=s3")
    expect_drawn(page, result.scaled("raw", [(0, 1)]))
    heads = page.locator("#heads summary")
    expect(heads).to_have_text("Head 0-1")
    heads.click()
    expect(page.get_by_label("0-1")).to_be_disabled()
    page.get_by_label("0-0").check()
    expect(page.get_by_label("0-1")).to_be_enabled()
    expect_drawn(page, result.matrix)

    page.get_by_label("Search steps").fill("peek")
    expect(page.locator(".steps b")).to_have_text(["1"])
    page.keyboard.press("Escape")
    expect(page.locator(".steps b")).to_have_text(["0", "1", "2"])
    assert "find=" not in page.url and json.loads(downloaded(page, "JSON"))["shown"]["steps"] == [0, 1, 2]

    strongest = result.matrix[:3].argmax(axis=0)
    step = int(np.flatnonzero(strongest)[0])
    page.get_by_role("button", name="Tools").click()
    width = page.locator(".cells").bounding_box()["width"] / 3
    page.locator(".cells").click(position={"x": (step + 0.5) * width, "y": 10})
    expect(page.locator("#inspector h2")).to_have_text(f"Rule {strongest[step]} at step {step}")

    assert list(np.argsort(-result.matrix.sum(axis=1))) != [0, 1, 2, 3]
    page.get_by_label("Order of the rules").select_option("influence")
    expect(page.locator("#meaning")).to_contain_text("influence is not measured yet")
    expect(page.locator(".rule b")).to_have_text(["0", "1", "2", "3"])
    expect(page.locator("#offer")).to_have_text("Measure influence")

    monkeypatch.setattr(worker, "same_model", lambda *_: RandomModel())
    (narrow,) = agmr.analyze(messages, model=RandomModel(), heads="0-0", store=store)
    page.goto(f"{viewer.url}&episode={narrow.id}&heads=0-1")
    expect(page.locator("#other-head")).to_contain_text("0-1 was not measured")
    press(page, "Measure it")
    expect(page.locator(".parts")).to_have_text("0-1100%")


def test_the_page_explains_itself_and_keeps_its_jargon_behind_details(page, viewer, store):
    result = analyzed(store, log("ls", "npm add x", "!make", rules=RULES))
    said = "At step 2, boosting s1 changes the margin by +1.20 nats; --segment names another."
    tested = Finding("distracted", 2, ("s1", "s2"), said, evidence="experiment")
    store.put_findings(
        replace(result, findings=(tested, Finding("inconclusive", 1, ("s0",), "No segment.", rule="s0")))
    )
    agmr.verify(result, [agmr.Edit("correct", "s1", "- Be short.")], check=False, accept=True, store=store)
    page.goto(f"{viewer.url}&episode={result.id}")
    expect(page.locator("#meaning")).to_contain_text("how much attention a rule (row) got")
    expect(page.locator("#key > span")).to_contain_text(["failed", "broken", "a finding", "should have won"])
    expect(page.locator("#legend")).to_contain_text("square-root scale")
    ticks = [float(tick) for tick in page.locator(".scale b").all_inner_texts()]
    assert ticks == pytest.approx(result.matrix.max() * np.linspace(0, 1, 5) ** 2, rel=0.01)
    lines = [
        "Rule 1 won over rule 2, at step 2.*from an experiment",
        "Step 1 broke rule 0.*can test why.*from attention",
    ]
    expect(page.locator(".finding summary")).to_contain_text(list(map(re.compile, lines)))
    expect(page.locator("#files .chip")).to_be_visible()
    expect(page.locator(".trial")).to_be_visible()
    assert JARGON.findall(page.locator("main").inner_text()) == []
    page.locator(".finding .link").first.click()
    expect(page.locator(".finding p").first).to_contain_text("boosting rule 1 changes the margin by +1.20 nats.")
    assert JARGON.findall(page.locator("main").inner_text()) == ["margin", "nats"]


def test_a_trajectory_has_steps_and_nothing_to_apply_and_older_keeps_the_filter_and_the_scale(page, viewer, store):
    run = scripted_refine(store.path, tasks=2).run
    everything = [e.id for e in store.episodes()]
    failed = [e.id for e in store.episodes() if e.reward is not None and e.reward < 1]
    assert everything.index(failed[1]) > everything.index(failed[0]) + 1
    page.goto(f"{viewer.url}&page=episodes&run={run}")
    choose(page, "#filter-outcome", "failure")
    expect(page.locator("#count")).to_contain_text("2 of")
    page.locator(f".ag-row[row-id='{failed[0]}'] [col-id=task]").click()
    page.get_by_label("Share").check()
    expect(page.locator("#newer")).to_be_hidden()
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".about")).to_contain_text(failed[1])
    expect(page.get_by_label("Share")).to_be_checked()
    expect(page.locator("#newer")).to_be_visible()
    expect(page.locator("#older")).to_be_hidden()
    expect(page.locator(".trial h2")).to_contain_text("of the memorykept")
    expect(page.locator("#applying")).to_contain_text("nothing to apply")
    assert not re.search(r"to be applied|\brules?\b", text := page.locator("main").inner_text(), re.IGNORECASE)
    assert JARGON.findall(text) == []
    page.get_by_role("link", name="See its versions").click()
    expect(page.locator("#history .finding")).to_be_visible()
    assert JARGON.findall(page.locator("#history").inner_text()) == []


def test_failed_and_selected_steps_keep_their_labels_in_a_crowd(page, viewer, store):
    result = analyzed(store, log(*(f"{'!' * (t in (7, 8, 53))}cat {t}" for t in range(100)), rules=RULES), whole=True)
    page.goto(f"{viewer.url}&episode={result.id}&step=31")
    expect(page.locator(".steps b")).to_have_count(100)
    press(page, "Show all steps")
    shown = page.locator(".steps > div:not(.crowded) span")
    labels = shown.all_text_contents()
    assert {"7 ✗, 8 ✗ cat 7", "53 ✗ cat 53", "31 cat 31"} < set(labels) and len(labels) < 35
    assert min(np.diff(shown.evaluate_all("all => all.map(e => e.parentElement.offsetLeft)"))) >= 14
    drawn = re.findall(r">(\d+ [·✗][^<]*)</text>", downloaded(page, "SVG").decode())
    assert {"7 ✗, 8 ✗", "53 ✗ Bash cat 53", "31 · Bash cat 31"} < set(drawn) and len(drawn) <= 35


def test_a_download_has_every_breach_and_the_whole_transcript(page, viewer, store):
    messages = log("npm add a", ["Shall I go on?"], "!npm add b", "git stash", rules=RULES)
    page.goto(f"{viewer.url}&episode={analyzed(store, messages).id}")
    found = json.loads(downloaded(page, "JSON"))
    assert [(b["rule"], b["step"]) for b in found["breaches"]] == [("s0", 0), ("s0", 2), ("s3", 3)]
    assert [m["content"] for m in found["messages"]] == [m.get("content", "") for m in messages]
    for text in (downloaded(page, name).decode() for name in ("HTML", "Brief")):
        assert re.findall("Quoted: ([a-z ]+)", text) == ["npm add a", "npm add b", "git stash"]
        assert all(said in text for said in ("Add the package left-pad.", "Go on.", "Error: rude shell", "Done."))


def test_a_real_log_is_readable_in_a_small_window(page, viewer, store, data, tmp_path):
    name = "logs/37f83ec9-f2ea-42a9-925e-0d5c105cb6e8.jsonl"
    with tarfile.open(data / "coding" / "claude_code_project.tar.xz") as archive:
        archive.extract(name, tmp_path, filter="data")
    model, rules = RandomModel(), data / "coding" / "claude_code_project_rules.md"
    model.info = replace(model.info, context=12_000)
    (result,) = agmr.analyze(tmp_path / name, memory=rules, model=model, heads="0-0", steps="0,10,104", store=store)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{viewer.url}&episode={result.id}&step=0")
    labels = page.locator(".rule span")
    expect(labels).to_have_count(40)
    assert [label for label in labels.all_inner_texts() if re.search(r"`|\*\*|\]\(", label)] == []
    assert labels.evaluate_all("all => all.filter(e => e.scrollHeight > e.clientHeight + 2).length") <= 13
    expect(page.locator("#key")).to_contain_text("*read from an excerpt")
    expect(page.locator(".steps > div").last).to_contain_text(re.compile(r"^\d+\* "))
    expect(page.locator(".finding")).to_have_count(len(result.findings))
    for step in [t for t, step in enumerate(result.steps) if step.rejected][:4]:
        page.keyboard.press("f")
        expect(page.locator(f".step.selected[data-step='{step}'] .error")).to_be_in_viewport(ratio=1)
    expect(page.locator(".step.selected .error")).to_contain_text(re.compile("error|failed", re.IGNORECASE))


def test_every_pattern_edit_and_evidence_has_its_words():
    tables = (words.PATTERNS, words.EDIT_KINDS, words.FINDING_EVIDENCE, words.EDIT_EVIDENCE)
    assert list(map(set, tables)) == [set(get_args(kind)) for kind in (Pattern, EditKind, FindingEvidence, Evidence)]


def test_plain_words_for_figures_and_ids_leave_quotations_alone():
    assert [words.times(nats) for nats in (0.01, 1, -3, 9)] == ["same", "×2.7", "÷20", "×1,000+"]
    assert [words.likelier(nats) for nats in (-1, 9)] == ["2.7 times less likely", "over 1,000 times more likely"]
    memory = agmr.Memory("m", "", tuple(agmr.Segment(f"s{n}", "- Rule") for n in range(4)))
    said = words.Words(memory).said('s3 lost to s1. It ran "aws s3 ls" in logs/s3, and s9 is no segment.')
    assert said == 'Rule 3 lost to rule 1. It ran "aws s3 ls" in logs/s3, and s9 is no rule.'
