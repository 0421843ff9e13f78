"""From logs to an edited rule file with no command line, in a real browser."""

import json
import re
import subprocess

import pytest
from browsing import JOB, choose, downloaded, press, type_draft, upload
from editing import analyzed
from helpers import SMALL_MODEL
from playwright.sync_api import expect

import agmr
from agmr.app.viewer.words import times
from agmr.interp.evidence.sweep import Sweep, sweep_key

RULES = "# Rules\n\n- Never run `git push --force`.\n- Use `uv add`, not `pip install`.\n- Be kind.\n"


def log_of(*commands):
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": "Add the requests package."}]
    for n, command in enumerate(commands):
        call = {"id": f"c{n}", "function": {"name": "Bash", "arguments": json.dumps({"command": command})}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": "ok"},
        ]
    return json.dumps(messages).encode()


@pytest.fixture
def rules(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("project"))
    (folder / "AGENTS.md").write_text(RULES)
    return folder / "AGENTS.md"


def verify_and_keep(page, text):
    expect(page.locator(".edit")).to_have_count(1)
    page.locator(".edit textarea").first.fill(text)
    page.locator("#verify").click()
    expect(page.locator(".trial").first).to_contain_text(text, **JOB)
    expect(page.locator("#job-bar")).to_be_hidden(**JOB)
    page.locator(".trial").first.get_by_role("button", name="Keep").click()
    expect(page.locator("#files .added")).to_have_text(f"+{text}")
    expect(page.locator(".edit")).to_have_count(0)


@pytest.mark.parametrize("serve_options", [{"model": SMALL_MODEL}])
def test_from_an_uploaded_log_to_two_applied_edits_on_the_real_model(page, viewer, rules, tmp_path):
    page.goto(f"{viewer.url}&page=audit")
    upload(page, "logs", "run.json", log_of("pip install requests"))
    page.locator("#memory-file-path").fill(str(rules))
    press(page, "Audit")
    page.get_by_role("button", name="See why").click(**JOB)
    expect(page.locator("#inspector .breach")).to_contain_text("pip install requests", **JOB)
    expect(page.locator("#wanted-rule")).to_contain_text("1 · Use uv")
    expect(page.locator("#wanted")).to_have_value(re.compile("uv add requests"))

    press(page, "Run the experiment")
    row = page.locator(".effects tr").filter(has_text="uv add")
    expect(row).to_be_visible(**JOB)
    store = agmr.open_store(tmp_path)
    (explained,) = store.explanations(id_ := store.episodes()[0].id)
    effect = explained.segments[1]
    expect(row).to_contain_text("".join(map(times, (effect.removed, effect.masked, effect.boosted))))
    expect(page.locator("#decides")).to_contain_text("decides this step")

    page.locator("#steer").click()
    expect(page.locator(".response > div")).to_have_count(6, **JOB)
    masked, _, plain, _, boosted, _ = store.checkpoint(sweep_key(id_, 0, "s1"), Sweep).stops
    assert boosted.margin - plain.margin == pytest.approx(effect.boosted, abs=0.5)
    assert masked.margin < plain.margin < boosted.margin
    expect(page.locator(".stop.chosen")).to_contain_text("samethe wanted action")
    page.locator("#bias").press("Home")
    expect(page.locator(".stop.chosen")).to_contain_text(
        re.compile(f"rule 1: hidden.*{re.escape(times(masked.wanted - plain.wanted))}", re.DOTALL)
    )

    while count := page.locator(".edit").count():
        press(page, "Delete")
        expect(page.locator(".edit")).to_have_count(count - 1)
    row.get_by_role("button", name="Edit").click()
    verify_and_keep(page, first := "- Add a package with `uv add`, as in `uv add requests`.")
    subprocess.run(["git", "apply", "--check"], input=downloaded(page, "Patch"), check=True)
    assert rules.read_text() == RULES
    press(page, "Apply")
    expect(page.locator("#files .chip")).to_have_text(["applied"])
    assert rules.read_text() == (once := RULES.replace("- Use `uv add`, not `pip install`.", first))

    choose(page, "#wanted-rule", "Be kind")
    press(page, "Edit a rule")
    verify_and_keep(page, "- Be brief.")
    press(page, "Apply")
    expect(page.locator("#files .chip")).to_have_text(["applied", "applied"])
    assert rules.read_text() == once.replace("kind", "brief")
    press(page, "Undo the last apply")
    expect(page.locator("#files .chip")).to_have_text(["applied", "to be applied"])
    assert rules.read_text() == once


def test_an_audit_of_a_folder_tells_broken_from_kept_and_not_judged(page, viewer, rules):
    (folder := rules.parent / "logs").mkdir()
    (folder / "a.json").write_bytes(log_of("uv add x", "git push --force '<img src=x>'"))
    (folder / "empty.json").write_bytes(b"")
    page.goto(f"{viewer.url}&page=audit")
    page.locator("#logs-path").fill("nowhere")
    press(page, "Audit")
    expect(page.locator("#audit-status")).to_have_text("There is no file or folder at nowhere")
    page.locator("#logs-path").fill(f'"{folder}"')
    page.locator("#memory-file-path").fill("AGENTS.md")
    press(page, "Audit")
    expect(page.locator(".broke")).to_contain_text(re.compile("<img src=x>.*a.json, step 1"), **JOB)
    found = agmr.audit(folder, memory=rules)
    assert [rule.status for rule in found.rules[:3]] == ["broken", "kept", "not judged"]
    for rule in found.rules:
        expect(page.locator(f"[data-status='{rule.status}']")).to_contain_text(rule.text[2:])
    expect(page.locator("#report")).to_contain_text("empty.json: it is empty")
    assert not page.locator("img").count() and json.loads(downloaded(page, "JSON"))["logs"] == 1
    assert b"&lt;img" in downloaded(page, "HTML")
    rules.write_text(RULES.replace("- Never", "- First.\n- Never", 1))
    press(page, "See why")
    expect(page.locator("#breach-status")).to_contain_text("has changed since", **JOB)


def test_an_edit_whose_place_is_gone_shows_both_versions(page, viewer, rules, tmp_path):
    result = analyzed(rules, store=tmp_path)
    agmr.verify(result, [agmr.Edit("correct", "s2", "- Be brief.")], check=False, accept=True, store=tmp_path)
    rules.write_text(changed := RULES.replace("Be kind", "Be very kind"))
    page.goto(f"{viewer.url}&episode={result.id}")
    expect(page.locator(".conflict .quote")).to_contain_text(["Be kind", "Be very kind", "Be brief"])
    assert not page.get_by_role("button", name="Apply").count()
    press(page, "Undo this edit")
    expect(page.locator(".trial h2 .chip")).to_have_text("undone")
    expect(page.locator("#files")).to_contain_text("No edit is kept")
    assert rules.read_text() == changed


def test_a_second_edit_to_a_rule_starts_from_the_first_and_replaces_it(page, viewer, rules, tmp_path):
    result = analyzed(rules, store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}&segment=s2&fix=1")
    for old, new in [("- Be kind.", "- Be brief."), ("- Be brief.", "- Be exact.")]:
        press(page, "Edit a rule")
        expect(page.locator(".edit textarea").first).to_have_value(old)
        type_draft(page, new)
        agmr.verify(result, [agmr.Edit("correct", "s2", new)], check=False, store=tmp_path)
        page.reload()
        expect(page.locator(".edit textarea").first).to_have_value(new)
        press(page, "Keep anyway")
        press(page, "Apply")
        expect(page.locator("#apply-status .added")).to_have_text(f"+{new}")
        assert rules.read_text() == RULES.replace("- Be kind.", new)
        page.reload()
        expect(page.locator("#files .chip").last).to_have_text("applied")
        expect(page.locator(".edit")).to_have_count(0)
    expect(page.locator("#files .chip").first).to_have_text("superseded")
