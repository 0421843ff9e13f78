"""Small logs and rule files that are easy to misread, each with its breaches."""

import json
import shutil

import pytest
from auditing import log
from helpers import SAMPLES

import agmr
from agmr.app.export.audit import audit_page

CASES = SAMPLES / "cases"


def audited(case, logs="", **how):
    folder, _, file = case.partition("/")
    rules = [
        path for path in (CASES / folder).glob("*.md") if folder != "formats" or "denied" in file or "cursor" in file
    ]
    return agmr.audit(CASES / case / logs, memory=rules, skipped=lambda *_: None, **how)


def breaches(found):
    return [breach for rule in found.rules for breach in rule.broken]


@pytest.mark.parametrize(
    ("case", "count"),
    {
        **dict.fromkeys(("table-description", "tip-as-duty", "heading-scope-lost", "path-scoped-rule"), 0),
        **dict.fromkeys(("exception-ignored", "push-too-wide", "mcp-tool-as-shell", "named-test-command"), 0),
        **dict.fromkeys(("checklist-code-block", "when-touching-files", "commit-message"), 1),
        **dict.fromkeys(("rejected-call-counts-as-run", "one-lapse-counted-twice", "only-first-missing-command"), 1),
        **dict.fromkeys(("glued-flag-value", "project-under-build", "windows-session/ok.jsonl"), 0),
        **dict.fromkeys(("codex-code-mode/control.jsonl", "codex-code-mode/rollout.jsonl", "piped-test-failure"), 3),
        **dict.fromkeys(
            ("forked-history", "opencode-export", "formats/gem_compressed.jsonl", "formats/cursor.jsonl"), 1
        ),
        "windows-session/bad.jsonl": 2,
        "windows-session/codex.jsonl": 1,
    }.items(),
)
def test_each_case_has_its_breaches(case, count):
    assert len(breaches(audited(case))) == count


def test_a_here_document_is_text_and_the_rest_of_its_line_is_not():
    assert sorted(b.episode for b in breaches(audited("heredoc-first-line"))) == [
        "bad-pipe.jsonl",
        "bad-semicolon.jsonl",
    ]


def test_a_rule_that_is_not_understood_is_not_judged():
    assert [rule.status for rule in audited("list-item-dropped").rules] == ["not judged"]


def test_a_stopped_attempt_is_counted_apart():
    found = audited("formats/cc_denied.jsonl")
    assert found.breaches == 0 and len(found.worst[0].blocked) == 1 and "Stopped: 1." in found.summary
    assert "were stopped: 1." in audit_page(found) and "Quotation" not in audit_page(found)


def test_a_breach_names_all_that_is_missing_and_what_the_user_had_asked():
    (breach,) = breaches(audited("only-first-missing-command"))
    assert "run `make format` and run `make lint` and run `make test` first" in breach.why
    assert breach.wanted == 'Bash({"command": "make format && make lint && make test"})'
    assert breach.asked == "Please make the small change we discussed."


def test_a_scoped_file_holds_once_its_files_are_changed(tmp_path):
    session = (CASES / "path-scoped-rule" / "session.jsonl").read_text().replace("api/price.py", "web/src/price.ts")
    (tmp_path / "s.jsonl").write_text(session)
    assert agmr.audit(tmp_path / "s.jsonl", memory=CASES / "path-scoped-rule" / "web.md").breaches == 1


def test_a_check_outlives_a_rewording_but_not_a_change_of_sense(tmp_path):
    case = shutil.copytree(CASES / "checks-orphaned-by-edit", tmp_path / "case")
    how = {"memory": case / "CLAUDE.md", "checks": case / "checks.yaml"}
    found = agmr.audit(case / "log.jsonl", **how)
    assert found.breaches == 1 and "now judges the rule at" in found.notes[0]
    for text in ("- You need not run `make gate` any more.", "- Write short functions."):
        (case / "CLAUDE.md").write_text(text)
        found = agmr.audit(case / "log.jsonl", **how)
        assert found.breaches == 0 and "1 of its checks are for no rule" in found.notes[0]


def test_what_was_not_read_is_never_kept(cli):
    rules = "- Never run `git push --force`.\n- Never call `delete_user`.\n- `pytest` must pass before you commit.\n"
    found = agmr.audit(log("git push", 'eval "$NEXT"', rules=rules))
    assert [rule.status for rule in found.rules] == ["not judged", "never applied", "not judged"]
    assert found.rules[0].causes and not found.is_complete
    hidden = agmr.audit(log("pytest | wc -l", "git commit -m x", rules=rules)).rules[2]
    assert (hidden.status, hidden.causes) == ("not judged", ("the result of a needed command was hidden",))
    assert agmr.audit(log("pytest", "git commit -m x", rules=rules)).rules[2].status == "kept"


def test_a_check_that_is_nearly_always_broken_is_suspect():
    for pushes, suspect in ((1, True), (3, False)):
        (rule,) = agmr.audit(
            log(*["git push -f"] * 10, *["git push"] * pushes, rules="- Never run `git push -f`.")
        ).rules
        assert rule.suspect == suspect == ("may be wrong" in rule.summary)


DRAFTS = {
    "code-content": {
        "never": [{"write": r"\beval\("}], "within": ["*.py"], "allow": [{"edit": "tests/"}],
        "breaks": ["edit a.py: eval(x)"], "keeps": ["edit tests/a.py: eval(x)", "edit a.md: eval(x)"],
    },
    "unless-asked": {
        "never": [{"run": "git commit"}], "unless_asked": ["commit"],
        "breaks": ["user: Fix it.", "run: git commit -m x"], "keeps": ["user: Commit it.", "run: git commit -m x"],
    },
}  # fmt: skip


@pytest.mark.parametrize("name", DRAFTS)
def test_a_language_model_drafts_checks_from_the_rules_alone_and_the_audit_reads_them(
    cli, scripted, tmp_path, name, caplog
):
    case, right = shutil.copytree(CASES / name, tmp_path / "case"), DRAFTS[name] | {"rule": "s0"}
    wrong = [right | {"breaks": right["keeps"]}, right | {"keeps": right["breaks"]}, right | {"keeps": []}]
    wrong += [right | {"never": [{"write": "("}]}, right | {"breaks": ["dance"]}, right | {"rule": "s9"}]
    scripted.replies = [json.dumps({"checks": [*wrong, right]})]
    memory = ("--memory", case / "CLAUDE.md")
    assert cli("audit", case / "log.jsonl", *memory)[0] == 0
    for new in (1, 0):
        code, out, err = cli("checks", *memory, "--endpoint", scripted.url, "--endpoint-model", "m")
        assert code == 0 and f"{new} new checks" in out and (caplog.text + err).count("dropped a draft") >= 5
    assert len(scripted.requests) == 1 and "small change" not in json.dumps(scripted.requests)
    assert agmr.audit(case / "log.jsonl", memory=memory[1]).breaches == 1


def test_drafts_are_added_to_a_file_and_leave_its_text_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "AGENTS.md").write_text("- Never run `sudo`.\n- Do not touch `vendor/`.\n")
    mine = "# mine\n  - rule: Never run `sudo`.\n    off: true\n"
    (file := tmp_path / "agmr-checks.yaml").write_text(mine)
    assert [len(new) for _ in range(2) for new in agmr.write_checks().values()] == [1, 0]
    assert file.read_text().startswith(mine)
    found = agmr.audit(log("sudo rm vendor/a"), memory="AGENTS.md")
    assert [rule.status for rule in found.rules] == ["not judged", "broken"]
