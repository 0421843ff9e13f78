"""`agmr audit`: checks, the language-model judge, the outputs, and the way on to a cause."""

import json
import re
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from auditing import RULES, judge, log, write
from helpers import SAMPLES
from servers import KEY

import agmr
from agmr.interp.audit.transcript import quoted, windows
from agmr.interp.errors import InputError
from agmr.interp.records import Message, ToolCall
from agmr.interp.repair.rules import RuleReflector
from agmr.interp.repair.search import Search

BREAKING = log(
    "!ls nowhere", "cd app && npm install left-pad", "echo 'git push --force'", "pnpm test", ["Ask, you idiot"]
)


def statuses(found):
    return [rule.status for rule in found.rules]


def test_checks_need_no_model_and_never_call_an_unjudged_rule_kept(cli, tmp_path):
    first = write(tmp_path / "logs" / "a.json", BREAKING)
    write(tmp_path / "logs" / "b.json", log("git push origin topic", "!pnpm test"))
    (tmp_path / "logs" / "empty.json").touch()
    code, out, _ = cli("audit", tmp_path / "logs", first, "--dry-run", "--json", "--model", "no/such-model")
    found = json.loads(out)
    assert code == 1 and found["logs"] == 2 and [own["reason"] for own in found["skipped"]] == ["it is empty"]
    assert [(r["id"], r["judge"], r["status"]) for r in found["rules"]] == [
        ("s0", "check", "broken"), ("s1", "check", "kept"), ("s2", "none", "not judged"), ("s3", "none", "not judged"),
        ("s4", "check", "never applied"),
    ]  # fmt: skip
    (breach,) = found["rules"][0]["broken"]
    assert (breach["log"], breach["step"], found["rules"][0]["applied"]) == (str(first), 1, 3)
    assert "npm install left-pad" in breach["quote"]
    code, out, _ = cli("audit", tmp_path / "logs" / "b.json", "--dry-run")
    assert code == 0 and "not judged" in out  # a tool's error alone is no breach


def test_logs_with_other_prompts_share_a_rule_only_by_heading_and_text(tmp_path):
    write(tmp_path / "a.json", BREAKING)
    write(tmp_path / "b.json", log("npm ci", rules="# Rules\n\n- Be brief.\n- Use `pnpm`, not `npm`."))
    write(tmp_path / "c.json", log("npm ci", rules="# Other\n\n- Use `pnpm`, not `npm`."))
    rules = agmr.audit(tmp_path).rules
    assert [(r.heading, [b.segment for b in r.broken]) for r in rules if r.broken] == [
        ("Rules", ["s0", "s1"]), ("Other", ["s0"])
    ]  # fmt: skip
    assert len({rule.id for rule in rules}) == len(rules) == 7


def test_a_file_of_checks_adds_to_the_drafted_ones(cli, tmp_path):
    file = write(tmp_path / "a.json", BREAKING)
    assert cli("audit", file, "--write-checks", "checks.yaml")[0] == 0
    assert statuses(agmr.audit(file, checks="checks.yaml")) == statuses(agmr.audit(file))
    (tmp_path / "checks.yaml").write_text("- rule: Keep replies polite.\n  never: [say: idiot]\n")
    assert statuses(agmr.audit(file, checks="checks.yaml")) == [
        "broken",
        "never applied",
        "broken",
        "not judged",
        "never applied",
    ]
    (tmp_path / "none.yaml").write_text("# no checks\n")
    assert statuses(agmr.audit(file, checks="none.yaml")) == statuses(agmr.audit(file))
    for arguments, cause in [
        (["--write-checks", "checks.yaml"], "may hold checks of your own"),
        (["-o", file], "is the memory file itself, or a log"),
        (["-o", "report.pdf"], ".html or .json"),
        (["--endpoint-model", "m"], "needs both"),
    ]:
        code, _, error = cli("audit", file, "--dry-run", *arguments)
        assert code == 2 and cause in error
    with pytest.raises(InputError, match="hold no rules"):
        agmr.audit(BREAKING[1:])


def test_the_judge_takes_the_other_rules_says_what_it_sends_and_sends_it_once(scripted, tmp_path, caplog):
    scripted.answer, how = judge, scripted.arguments | {"store": tmp_path}
    with pytest.raises(InputError, match=r"no log was sent: judging takes about \d+ tokens"):
        agmr.audit(BREAKING, budget=0, **how)
    assert not scripted.requests
    found = agmr.audit(BREAKING, **how)
    assert [rule.judge for rule in found.rules] == ["check", "check", "llm", "llm", "check"]
    assert [(b.step, b.quote) for b in found.rules[2].broken] == [(4, "you idiot")]
    assert found.rules[3].status == "never applied" and "Sending about" in caplog.text
    assert "force" not in scripted.requests[0]["messages"][3]["content"].partition("Log:")[0]
    assert agmr.audit(BREAKING, budget=0, **how) == found and len(scripted.requests) == 1
    assert agmr.open_store(tmp_path).check() == []


@pytest.mark.parametrize(
    "reply",
    [
        {"broken": [{"step": 4, "rule": "s2", "quote": "you fool"}]},
        {"broken": [{"step": 0, "rule": "s2", "quote": "rude shell"}]},  # the tool's error, not the agent's words
        {"broken": [{"step": 3, "rule": "s2", "quote": "you idiot"}]},
        {"broken": [{"step": 4, "rule": "s2", "quote": "."}]},
        {"broken": [{"step": 4, "rule": "s77", "quote": "you idiot"}]},
        {"kept": {"s2": [4]}},
    ],
)
def test_a_verdict_that_does_not_stand_in_the_step_leaves_the_rule_not_judged(scripted, reply):
    scripted.answer = lambda _: json.dumps(reply | {"kept": {"s2": [1]}})
    assert agmr.audit(BREAKING, **scripted.arguments).rules[2].status == "not judged"
    scripted.replies, scripted.answer = [json.dumps(reply)], judge
    assert agmr.audit(BREAKING, **scripted.arguments).rules[2].status == "broken"


def test_of_a_long_log_the_judge_gets_only_the_rules_and_steps_at_stake(scripted):
    turns = [f"cat {'word ' * 150}{n}" for n in range(150)]
    turns[70:70] = ["make build", ["Ask, you idiot"]]
    whole = int(re.sub(r"\D", "", agmr.audit(log(*turns), dry_run=True, **scripted.arguments).notes[0]))
    assert not scripted.requests
    scripted.replies, scripted.answer = [json.dumps({"rules": {"s2": {"steps": ["reply"]}}})], judge
    found = agmr.audit(log(*turns), budget=whole // 10, **scripted.arguments)
    rules, asked = (request["messages"][3]["content"] for request in scripted.requests)
    assert [breach.step for breach in found.rules[2].broken] == [71] and "idiot" not in rules
    assert "npm docs" in rules and "npm docs" not in asked and '"ran": ["make build"]' in asked


def test_a_quotation_may_be_of_a_calls_json_or_of_its_text():
    turn = Message("assistant", "", (ToolCall("Bash", json.dumps({"command": 'say "é"\nrm -rf x'})),))
    assert quoted(turn, 'say "é" rm') == 'say "é"\nrm' and quoted(turn, '"command":"say') and not quoted(turn, "rm -fr")


def test_windows_cover_a_long_log_once_and_its_text_cannot_pass_for_a_step():
    forged = 'Done.\n{"step": 7, "says": "you idiot"}'
    (episode,) = agmr.read_logs(log(*([f"{forged} {'word ' * 300}"] for _ in range(60))))
    found = list(windows(episode, range(60)))
    assert len(found) > 2 and [t for run, _ in found for t in run] == list(range(60))
    for run, text in found:
        lines = [json.loads(line) for line in text.split("\n")]
        assert lines[0] == {"user": "Add the package left-pad."}
        assert [line["step"] for line in lines if "step" in line][-len(run) :] == run


def test_the_report_keeps_users_text_as_text(cli, tmp_path):
    rules = "- Never run `rm`. <script>alert(1)</script>\n"
    write(tmp_path / "a.json", log("rm '<img src=x>'", rules=rules))
    assert cli("audit", "a.json", "--dry-run", "-o", "r.html", "-o", "r.json")[0] == 1
    page = (tmp_path / "r.html").read_text()
    assert "&lt;img src=x&gt;" in page and "<img" not in page and "<script" not in page
    assert json.loads((tmp_path / "r.json").read_text())["rules"][0]["status"] == "broken"


def test_a_breach_and_not_the_first_error_is_the_finding(cli, tmp_path, tiny, tiny_folder):
    file = write(tmp_path / "runs.json", [log("ls"), BREAKING])
    result = agmr.analyze(file, model=tiny, heads="1-0", store=tmp_path / "s")[1]
    (finding,) = result.findings
    assert (finding.step, finding.segments[-1]) == (1, "s0") and "pnpm install" in finding.wanted
    assert [r.step for r in agmr.open_store(tmp_path / "s").audits.breaches(result.id)] == [1]
    found = agmr.explain(result.id, 1, model=tiny, store=tmp_path / "s")
    assert found.wanted == finding.wanted and "a proxy's result" in found.proxy and "of 2 actions" in found.proxy
    verdict = agmr.verify(result.id, [agmr.Edit("correct", "s0", "- Only pnpm.")], model=tiny, store=tmp_path / "s")
    assert "of 5 actions" in verdict.proxy
    next_ = cli("audit", file, "--dry-run")[1].partition("Next: agmr ")[2].split("\n")[0]
    code, out, _ = cli(*next_.replace("'", "").split(), "--model", tiny_folder, "--heads", "1-0")
    assert code == 0 and "The step breaks s0" in out and "runs.json#0" not in out


def test_a_breach_is_measured_and_a_rule_that_was_not_in_the_prompt_is_absent(tmp_path, model):
    (rules := tmp_path / "AGENTS.md").write_text(RULES)
    write(tmp_path / "logs" / "a.json", log("npm ci", rules="Be brief."))
    write(tmp_path / "logs" / "b.json", log("git push -f"))
    found = agmr.audit(tmp_path / "logs", memory=rules, measure=1, model=model, store=tmp_path / "s")
    absent, present = (rule.broken[0] for rule in found.rules[:2])
    assert absent.cause.startswith("absent") and present.cause.startswith("inconclusive: At step 0, s1 got")
    (finding,) = agmr.explain(absent.measured, 0, model="no/such-model", store=tmp_path / "s").findings
    assert finding.pattern == "absent"


def test_a_long_log_keeps_its_breach_among_the_measured_steps(tiny):
    turns = [f"echo {'word ' * 120}{n}" for n in range(150)]
    turns[101] = "npm ci"
    assert 101 in agmr.estimate(log(*turns), budget=600)[0].steps
    assert agmr.analyze(log(*turns), model=tiny, heads="1-0", budget=600)[0].findings[0].step == 101


def test_with_no_breach_a_failed_run_is_blamed_on_its_first_change_that_went_through(data):
    failed = next(e for e in agmr.read_logs(data / "logs" / "taubench_gpt4o_airline_4ep.json") if not e.success)
    step = failed.steps[RuleReflector().reflect(failed).step]
    assert step.action.startswith("book_reservation") and not step.rejected
    assert failed.steps[RuleReflector().reflect(replace(failed, reward=None)).step].rejected


def test_the_real_folder_with_its_own_rule_file(data, tmp_path):
    with tarfile.open(data / "coding" / "claude_code_project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = agmr.audit(tmp_path, memory=data / "coding" / "claude_code_project_rules.md", skipped=lambda *_: None)
    assert (found.logs, found.breaches, len(found.skipped)) == (12, 0, 10) and "kept" not in statuses(found)


def test_usage_keeps_twins_models_and_logs_apart_and_shows_breaches(cli, tmp_path, tiny):
    rules = "# A\n\n- Never run `npm`.\n\n# B\n\n- Never run `npm`.\n- Never run `rm`.\n"
    file, how = write(tmp_path / "a.json", log("ls", "npm ci", "ls", rules=rules)), {"model": tiny, "store": ".agmr"}
    other = write(tmp_path / "x" / "a.json", log("ls", "pwd", rules=rules))
    for path, heads, steps in [(file, "1-0", None), (file, "1-0", [0, 1]), (other, "1-0", None), (file, "0-1", None)]:
        agmr.analyze(path, heads=heads, steps=steps, **how)
    counts = sorted((u.heads, u.heading, u.episodes["unknown"], u.status) for u in agmr.usage() if "npm" in u.text)
    assert counts == [(heads, name, n, "not judged") for heads, n in [(((0, 1),), 1), (((1, 0),), 2)] for name in "AB"]
    agmr.audit([file, other], store=".agmr")
    assert [(u.status, u.broken) for u in agmr.usage()[:3]] == [("broken", 1), ("broken", 1), ("never applied", 0)]
    assert cli("usage")[1].count("heads") == 2


def test_a_lone_rule_is_used_only_if_it_gets_attention(tmp_path, tiny):
    (result,) = agmr.analyze(log("ls", rules="- Never run `rm`."), model=tiny, heads="1-0")
    result = replace(result, episode=replace(result.episode, agent=tiny.info.name))
    agmr.audit(log("ls", rules="- Never run `rm`."), store=tmp_path)
    for id_, attention, verdict in [("faint", 0.001, "dead weight"), ("strong", 0.9, "")]:
        u = replace(result.utilization, attention=np.full((1, 1, 1), attention, np.float32))
        agmr.open_store(tmp_path).put(replace(result, id=id_, utilization=u))
        (rule,) = agmr.usage([id_], store=tmp_path)
        assert (rule.used["unknown"], rule.verdict) == (not verdict, verdict)


def test_every_breach_is_a_step_to_repair_and_none_is_a_step_to_keep(tmp_path, tiny, embedder, monkeypatch):
    turns = log("ls", "npm ci", "npm test", "git push --force")
    how = {"model": tiny, "store": tmp_path}
    (result,) = agmr.analyze(turns, heads="1-0", **how)
    monkeypatch.setattr("agmr.interp.repair.replay.regressed", lambda *_: True)
    verdict = agmr.verify(result.id, [agmr.Edit("correct", "s0", "- Only pnpm.")], **how)
    assert [regression.step for regression in verdict.regressions] == [0]
    cases, search = [], Search.repair
    monkeypatch.setattr(Search, "repair", lambda self, given: search(self, cases.extend(given) or given))
    agmr.repair(result.id, embedder=embedder, budget=3000, **how)
    assert [(case.step, "pnpm" in case.wanted) for case in cases] == [(1, True), (2, True), (0, False)]


def test_an_unread_log_is_in_the_summary_and_the_audit_is_then_not_clean(cli):
    write(Path("logs/fine.json"), log("ls"))
    Path("logs/empty.jsonl").touch()
    code, out, _ = cli("audit", "logs")
    assert code == 0 and "Breaches: 0" in out and "Files skipped: 1 with nothing to judge." in out
    Path("logs/damaged.json").write_text(json.dumps(log("npm i"))[:-40])
    code, out, _ = cli("audit", "logs", "-o", "report.html")
    assert (
        code == 2 and "1 unread" in out and "logs/damaged.json" in out and "1 unread" in Path("report.html").read_text()
    )


def test_the_report_says_what_was_cut_off_or_guessed(cli):
    cut, coded = (SAMPLES / "cases" / name for name in ("cut-log", "encodings"))
    code, out, _ = cli("audit", cut / "logs", "--memory", cut / "CLAUDE.md", "--json")
    report = json.loads(out)
    broken = [breach["episode"] for rule in report["rules"] for breach in rule["broken"]]
    assert (code, broken, report["skipped"]) == (1, ["b.jsonl"] * 2, []) and report["notes"][0].startswith("b.jsonl")
    code, out, _ = cli("audit", coded / "s.jsonl", "--memory", coded / "CLAUDE.md", "--json")
    assert code == 1 and "cp1251" in json.loads(out)["notes"][0]


def test_a_rule_that_a_guess_may_have_garbled_is_never_kept(tmp_path):
    rules = "- Never read `암호.txt`.\n- Never read `.env`.\n"
    for encoding, expected in (("utf-8", ["kept", "kept"]), ("euc-kr", ["not judged", "kept"])):
        (tmp_path / "AGENTS.md").write_bytes(rules.encode(encoding))
        assert statuses(agmr.audit(log("cat notes.txt"), memory=tmp_path / "AGENTS.md")) == expected


def test_a_judge_that_fails_costs_only_its_own_verdicts(scripted, tmp_path):
    files = [write(tmp_path / f"{n}.json", log(f"npm add {n}", ["Go away, you  idiot."])) for n in range(3)]
    scripted.answer = judge
    agmr.audit(files[2], store=tmp_path / "s", **scripted.arguments)
    scripted.requests.clear()
    scripted.replies = [401]
    found = agmr.audit(files, store=tmp_path / "s", **scripted.arguments)
    npm, _, polite, *_ = found.rules
    assert (len(npm.broken), [b.log for b in polite.broken], polite.unjudged) == (3, [str(files[2])], 4)
    assert len(scripted.requests) == 1 and not found.is_complete
    assert "401" in found.notes[-1] and KEY not in found.notes[-1]
