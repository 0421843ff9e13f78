"""No draft, edit or log is lost or leaked on the way from the editor to the user's file, in a real browser."""

import json
import subprocess
from contextlib import chdir
from unittest.mock import Mock

import pytest
from auditing import agent, log, write
from browsing import choose, downloaded, press, type_draft
from editing import analyzed
from episode_pages import RandomModel, jobs, shared_viewer, store  # noqa: F401
from playwright.sync_api import expect

import agmr
from agmr import Edit
from agmr.app.jobs import repair, replay
from agmr.interp.errors import InputError

# ruff: noqa: F811
RULES = "# Rules\n\n- Be kind.\n- Be brief.\n- Be exact.\n"


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "AGENTS.md").write_text(RULES)
    return tmp_path / "AGENTS.md"


def keep(result, store, *edits):
    agmr.verify(result, edits, check=False, accept=True, store=store)


def git_apply(patch, folder):
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)


def test_a_rows_text_follows_its_rule_and_a_draft_outlasts_change_it(page, viewer, store, rules):
    result = analyzed(rules, store=store)
    agmr.verify(result, [Edit("correct", "s2", "- Be right.")], check=False, store=store)
    page.goto(f"{viewer.url}&episode={result.id}")
    press(page, "Edit a rule")
    type_draft(page, "- Be gentle.")
    texts = page.locator(".edit textarea:visible")
    for menu, option, text in [
        ("segment", "Be brief", "- Be brief."), ("kind", "Add before", ""), ("kind", "Clarify", "- Be brief."),
        ("segment", "Be kind", "- Be gentle."),
    ]:  # fmt: skip
        choose(page, f".edit button[id*={menu}]", option)
        expect(texts).to_have_value(text)
    for _ in range(2):
        with page.expect_response(lambda response: '"suggested"' in response.text()):
            press(page, "Change it")
        expect(texts).to_have_text(["- Be gentle.", "- Be right."])
    choose(page, ".edit:last-child button[id*=segment]", "Be kind")
    expect(texts.last).to_have_value("- Be kind.")
    texts.last.fill("- Be nice.")
    press(page, "Verify")
    expect(page.locator("#verify-status")).to_contain_text("Two edits are to rule 0")


def test_an_uploads_patches_apply_one_after_another(page, viewer, store, tmp_path):
    for job, content in (("job-lf", RULES), ("job-crlf", RULES.replace("\n", "\r\n"))):
        (uploads := store.job(job).uploads).mkdir(parents=True)
        for folder in (uploads, tmp_path):
            (folder / "my rules (1).md").write_bytes(content.encode())
        with chdir(uploads):
            result = analyzed("my rules (1).md", store=store)
    mine = tmp_path / "my rules (1).md"
    for edit in (Edit("correct", "s0", "- Be warm."), Edit("correct", "s2", "- Be right.")):
        keep(result, store, edit)
        page.goto(f"{viewer.url}&episode={result.id}")
        git_apply(patch := downloaded(page, "Patch"), tmp_path)
        assert downloaded(page, "Patch") == patch
    assert mine.read_bytes() == (both := content.replace("kind", "warm").replace("exact", "right").encode())
    mine.write_bytes(content.encode())
    git_apply(downloaded(page, "Patch of all edits"), tmp_path)
    assert mine.read_bytes() == both
    page.locator(".entry").first.get_by_role("button", name="Undo").click()
    expect(page.locator(".entry")).to_have_count(1)
    git_apply(downloaded(page, "Patch"), tmp_path)
    assert mine.read_bytes() == content.replace("exact", "right").encode()


def test_a_typed_path_is_a_full_one_and_its_patch_is_for_its_own_project(page, viewer, store, tmp_path, monkeypatch):
    for name in ("AGENTS.md", "mine/docs/AGENTS.md"):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(RULES)
    subprocess.run(["git", "init", "-q", tmp_path / "mine"], check=True)
    monkeypatch.chdir(tmp_path)
    keep(result := analyzed(None, log("ls", rules=RULES), store), store, Edit("prune", "s1"))
    page.goto(f"{viewer.url}&episode={result.id}")
    for typed, said in (("AGENTS.md", "Give the file's full path"), (file, f"git apply in {tmp_path / 'mine'}.")):
        page.locator("#stand-in").fill(str(typed))
        page.keyboard.press("Enter")
        expect(page.locator("#files")).to_contain_text(said)
    git_apply(downloaded(page, "Patch"), tmp_path / "mine")
    assert (file.read_text(), (tmp_path / "AGENTS.md").read_text()) == (RULES.replace("- Be brief.\n", ""), RULES)


def test_a_later_edit_to_a_rule_supersedes_an_earlier_one(page, viewer, store, rules, cli):
    result = analyzed(rules, store=store)
    keep(result, store, Edit("prune", "s0"), Edit("prune", "s1"))
    keep(result, store, Edit("prune", "s1"))
    keep(result, store, Edit("correct", "s1", "- Be short."))
    page.goto(f"{viewer.url}&episode={result.id}")
    press(page, "Apply")
    expect(page.locator("#files .chip")).to_have_text(["partly superseded", "applied", "superseded", "applied"])
    expect(page.locator(".entry").first).to_contain_text("A later edit stands instead for rule 1.")
    assert rules.read_text() == "# Rules\n\n- Be short.\n- Be exact.\n"
    assert cli("history", result.id, "--store", store.path)[1].count("superseded") == 2


def test_a_rule_that_is_not_in_the_prompt_has_a_way_on(page, viewer, store, jobs, rules, tmp_path):
    file = write(tmp_path / "run.json", log("ls", rules="- Use the shell."))
    how = {"logs": [str(file)], "memory": [str(rules)], "model": "scripted", "heads": "0-0"}
    (id_,) = viewer._site.launcher.start("analyze", how).ending().made
    page.goto(f"{viewer.url}&episode={id_}")
    expect(page.locator(".absent")).to_contain_text("No rule was in the prompt")
    press(page, "Measure again with the file in the prompt")
    expect(page.locator("#reading")).to_contain_text("An even share is 33.3%")
    expect(page.locator("#verify")).to_be_visible()

    older = log("ls", rules=RULES.replace("- Be exact.\n", ""))
    (result,) = agmr.analyze(older, memory=rules, model=RandomModel(), heads="0-0", store=store)
    page.goto(f"{viewer.url}&episode={result.id}&segment=s2&fix=1")
    expect(page.locator("#steer-rule")).to_contain_text("Be exact")
    for button in ("explain", "steer"):
        page.locator(f"#{button}").click()
        expect(page.locator(f"#{button}-status")).to_contain_text("Rule 2 was not in the prompt at step 0")
    assert len(jobs()) == 2


def test_a_search_says_when_the_model_already_takes_the_wanted_action(page, viewer, store, jobs, tiny, monkeypatch):
    monkeypatch.setattr(repair, "model_of", lambda *_: tiny)
    for taken, wanted in (("Yes", "No"), ("No", "Yes")):  # a random model prefers one of them
        (result,) = agmr.analyze(log([taken], rules=RULES), model=tiny, heads="0-0", store=store)
        if agmr.explain(result, 0, wanted=wanted, model=tiny).margin > 0:
            break
    page.goto(f"{viewer.url}&episode={result.id}")
    page.locator("#wanted").fill(wanted)
    press(page, "Search for a repair")
    expect(page.locator("#verify-status")).to_contain_text("already takes the wanted action")


def test_a_log_is_resampled_only_while_its_box_is_ticked(page, viewer, store, jobs, scripted, monkeypatch):
    monkeypatch.setattr(replay, "model_of", Mock(side_effect=InputError("the local model was asked for")))
    scripted.answer = agent(lambda _: True)
    viewer._site.endpoint.update(scripted.arguments)
    result = analyzed(None, log("ls", "npm add left-pad"), store)
    page.goto(f"{viewer.url}&episode={result.id}&step=1&segment=s0&fix=1")
    box = page.locator("#resample input")
    expect(box).not_to_be_checked()
    type_draft(page, "- Use pnpm.")  # over the finding's suggestion
    box.check()
    page.locator("#samples").fill("")
    press(page, "Verify")
    expect(page.locator("#verify-status")).to_contain_text("Nothing was sent")
    page.locator("#samples").fill("2")
    box.uncheck()
    page.reload()
    expect(page.locator(".edit")).to_have_count(1)
    page.locator("#wanted").fill("Nothing.")
    press(page, "Verify")
    expect(page.locator("#verify-status")).to_contain_text("local model was asked for")
    assert scripted.requests == [] and ["endpoint" in settings for settings in jobs()] == [False]
    box.check()
    press(page, "Verify")
    expect(page.locator(".trial")).to_contain_text("resampled")
    assert "left-pad" in json.dumps(scripted.requests)
