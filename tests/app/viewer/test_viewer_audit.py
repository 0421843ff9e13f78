"""The form for logs, and the triage of an audit, in a real browser."""

import json
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from types import SimpleNamespace

import pytest
from auditing import RULES, log, write
from browsing import JOB, downloaded, press, upload
from helpers import SAMPLES
from playwright.sync_api import expect

import agmr
from agmr.app.jobs.suspects import SuspectFinder
from agmr.app.viewer.audit_checks import RuleChecks
from agmr.app.viewer.audit_report import Report
from agmr.cache.audits import breach_key
from agmr.interp.audit.report import Suspect
from agmr.interp.errors import InputError

NPM = "- rule: Use `pnpm`, not `npm`.\n  never: {run: npm publish}"


def test_the_summary_counts_unread_files_and_not_empty_ones(tmp_path, page, viewer):
    (logs := tmp_path / "logs").mkdir()
    shutil.copy(SAMPLES / "desk.json", logs)
    for other, more in [("", ""), ("{oops", ", and 1 file unread")]:
        (logs / "other.json").write_text(other)
        agmr.audit(logs, store=tmp_path)
        page.goto(f"{viewer.url}&page=audit")
        expect(page.locator(".heading")).to_contain_text(f"0 breaches in 1 log{more} · 5 rules")


def test_a_wrong_upload_is_removed_and_two_projects_uploads_make_two_audits(tmp_path, page, viewer):
    name, rules = "my rules (1).md", RULES.replace("\n", "\r\n").encode()
    page.goto(f"{viewer.url}&page=upload")
    upload(page, "logs", "wrong.json", b"{oops")
    page.locator("#logs-path").fill(str(write(tmp_path / "run.json", log("ls"))))
    press(page, "Audit")
    expect(page.locator("#audit-status")).to_contain_text("wrong.json", **JOB)
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="Add logs").click()
    upload(page, "logs", "wrong.json", b"{oops")
    page.locator("#logs-remove").click()
    expect(page.locator("#logs-remove")).to_be_hidden()
    expect(page.locator("main .problem")).to_have_count(0)  # the old job's message
    press(page, "Audit")
    expect(page.locator("#audit-status")).to_have_text("Choose at least one log.")
    for command in ("npm add one", "npm add two"):
        upload(page, "logs", "run.json", json.dumps(log(command)).encode())
        upload(page, "memory-file", name, rules)
        press(page, "Audit")
        expect(page.locator(".broke")).to_contain_text(command, **JOB)
        expect(page.locator(".heading")).to_contain_text(re.compile(rf"{re.escape(name)}.*Uploaded"))
        page.get_by_role("link", name="New audit").click()
    store = agmr.open_store(tmp_path)
    assert len(store.audits.ids()) == 2 and (store.jobs()[0].uploads / name).read_bytes() == rules


@pytest.mark.usefixtures("jobs_in_process")
def test_a_breach_is_read_dismissed_and_its_check_corrected_and_the_audit_deleted(tmp_path, page, viewer):
    project, store = tmp_path / "my project", agmr.open_store(tmp_path)
    system, *turns = log("ls", "pwd", "cat a", "npm add x", "!git push --force")
    write(project / "logs" / "run.json", [system, {"role": "user", "content": "<bash-input>ls</bash-input>"}, *turns])
    (project / "AGENTS.md").write_text(RULES)
    with chdir(project):
        agmr.audit("logs", memory="AGENTS.md", store=store)
    page.goto(f"{viewer.url}&page=audit")
    expect(page.locator(".heading")).to_contain_text(re.compile(r"2 breaches.*\d{4}-\d\d-\d\d.*my project"))
    expect(page.locator(".broke")).to_contain_text(["had asked: Add the package left-pad.", "git push --force"])
    expect(page.locator("#hook")).to_contain_text(f"cd '{project}' && agmr hook install codex")
    page.locator(".broke .fold summary").first.click()
    near = ["left-pad", "Step 1Bash pwd", "cat a", "npm add x", "Step 4 ✗"]
    expect(page.locator(".broke .turn > summary")).to_have_text([re.compile(text) for text in near])

    page.locator(".audited > summary", has_text="git push").click()
    page.get_by_role("button", name="Dismiss").last.click()
    expect(page.locator("#tally")).to_have_text("1 breach in 1 log")
    assert [len(rule["broken"]) for rule in json.loads(downloaded(page, "JSON"))["rules"][:2]] == [1, 0]
    page.get_by_text("Read or correct its check").first.click()
    expect(check := page.locator("textarea")).to_have_value(re.compile("never:\n  - run: npm"))
    check.fill(NPM.replace("never", "nevr"))
    press(page, "Save and audit again")
    expect(page.locator("#breach-status")).to_contain_text(re.compile("Line 2.*Did you mean `never`"))
    assert not (project / "agmr-checks.yaml").exists()
    check.fill(NPM)
    press(page, "Save and audit again")
    expect(page.locator("#tally")).to_have_text("0 breaches in 1 log", **JOB)
    assert (project / "agmr-checks.yaml").read_text() == f"{NPM}\n" and len(store.audits.ids()) == 1
    press(page, "Restore")
    expect(page.locator("#tally")).to_have_text("1 breach in 1 log")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.locator("#logs")).to_be_visible()
    assert store.audits.ids() == [] and store.check() == []


@pytest.mark.usefixtures("jobs_in_process")
def test_suspects_are_no_breaches_and_a_prompts_rule_gets_a_check(tmp_path, page, viewer, monkeypatch):
    finder = SimpleNamespace(probe=SimpleNamespace(note=""))
    finder.suspects = lambda file, log, _: [Suspect(file, 0, "s2", 0.7, log.task.id, "s2", "Hm, idiot.")]
    monkeypatch.setattr(SuspectFinder, "of", lambda *_: finder)
    page.goto(f"{viewer.url}&page=upload")
    page.locator("#logs-path").fill(str(write(tmp_path / "run.json", log(["Hm, idiot."]))))
    page.get_by_text("most suspect").click()
    press(page, "Audit")
    expect(page.locator("#suspects .suspect")).to_contain_text(re.compile("Hm, idiot.*polite"))
    expect(page.locator("#tally")).to_have_text("0 breaches in 1 log")
    expect(page.locator(".broke")).to_have_count(0)
    page.locator(".audited > summary", has_text="polite").click()
    page.get_by_text("Give it a check", exact=True).first.click()
    page.locator("textarea").fill(OTHER)
    press(page, "Save and audit again")
    expect(page.locator(".broke")).to_contain_text("Hm, idiot.")
    expect(page.locator(".sidebar")).to_contain_text("with suspects")

    audits, networked = viewer._site.store.audits, replace(viewer._site, local=False)
    report = Report.of(networked, audits.ids()[0])
    (rule,) = report.audit.worst
    for read, key in [(report.context, breach_key(report.audit, rule, *rule.broken)), (report.check_form, rule.id)]:
        with pytest.raises(InputError, match="open to the network"):
            read(key)


OTHER = "- rule: Keep replies polite.\n  never:\n  - say: idiot  # mine\n"
OLD = "- rule: Use `pnpm`,\n    not `npm`.\n  never:\n  - run: npm\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"# Top\n{OLD}\n# Next\n{OTHER}{OLD}", f"# Top\n{NPM}\n\n# Next\n{OTHER}"),
        (f"{OTHER}{OLD[:-1]}", f"{OTHER}{NPM}\n"),
        (f"{OLD}# End", f"{NPM}\n# End"),
        (OTHER[:-1], f"{OTHER}{NPM}\n"),
        ("# None yet\n", f"# None yet\n\n{NPM}\n"),
        (f"- {{rule: 'Use `pnpm`, not `npm`.', off: true}}\n{OTHER}", f"{NPM}\n{OTHER}"),
        (f"-\n  {OLD[2:]}{OTHER}", f"{NPM}\n{OTHER}"),
        (f"{OLD}{OTHER}".replace("\n", "\r\n"), f"{NPM}\n{OTHER}".replace("\n", "\r\n")),
    ],
)
def test_a_saved_check_takes_the_place_of_the_rules_own_and_leaves_the_rest(tmp_path, before, after):
    (rules := tmp_path / "AGENTS.md").write_text(RULES)
    (file := tmp_path / "agmr-checks.yaml").write_bytes(before.encode())
    checks = RuleChecks.of(agmr.audit(log("ls"), memory=rules), "s0", tmp_path, tmp_path / "unused")
    for wrong, cause in [(OTHER, "this rule's own text"), (" ", "no check here"), ("# a", "no check here")]:
        with pytest.raises(InputError, match=cause):
            checks.save(wrong)
    assert file.read_bytes() == before.encode()
    checks.save(NPM)
    assert file.read_bytes() == after.encode()
