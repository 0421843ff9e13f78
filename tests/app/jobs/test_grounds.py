"""A finding claims no more than is known: of the step, of the rule, and of whose attention it is."""

import json
import tarfile
from dataclasses import replace
from itertools import pairwise

import pytest
from auditing import RULES, judge, log, write

import agmr
from agmr.app.jobs.worker import work
from agmr.cache.jobs import Worker
from agmr.cache.runs import Spec
from agmr.interp.context.shorten import measured_steps
from agmr.interp.repair.breaches import findings_of
from agmr.interp.repair.rules import RuleReflector

TWO = log("ls", "npm ci", "ls", "git push --force", "ls")


@pytest.fixture
def analyzed(tiny, tmp_path):
    return lambda given, **how: agmr.analyze(given, model=tiny, heads="1-0", store=tmp_path / "s", **how)[0]


def subjects(result):
    return [(finding.step, finding.rule, finding.evidence) for finding in result.findings]


def job(tmp_path, **settings):
    store = agmr.open_store(tmp_path / "s")
    (made := store.job(f"job-{len(store.jobs())}")).begin(Spec("measure", settings), Worker(1, 0))
    return work(store, made)


def test_each_breach_has_a_finding_and_only_the_agents_own_attention_names_a_pattern(analyzed, tiny):
    result = analyzed(TWO, steps=[1])
    assert subjects(result) == [(1, "s0", "attention"), (3, "s1", "attention")]
    assert {finding.pattern for finding in result.findings} == {"inconclusive"}
    assert "a proxy's attention names no cause" in result.findings[0].explanation
    assert "--steps 3" in result.findings[1].explanation and "--steps" not in analyzed(TWO).findings[1].explanation
    own = replace(result, episode=replace(result.episode, agent=tiny.info.name))
    assert findings_of(own, RuleReflector(1, "s0"))[0].pattern in ("missed", "attended-but-wrong")
    assert findings_of(own, RuleReflector(step=1))[0].pattern == "inconclusive"


def test_a_tools_error_is_blamed_on_no_rule_even_by_an_experiment(analyzed, tiny, tmp_path):
    result = analyzed(log("ls", "!pyright", rules="- Never be rude in the shell.\n- Be brief.\n"))
    assert [(f.pattern, f.step, f.segments, f.rule) for f in result.findings] == [("inconclusive", 1, (), "")]
    assert agmr.explain(result.id, 1, model=tiny, store=tmp_path / "s").findings == ()
    assert analyzed(log("ls", "ls")).findings == ()


def test_the_users_words_add_up_and_analyzing_again_keeps_an_experiment(analyzed, tiny, tmp_path):
    first = analyzed(TWO, step=0, segment="s2")
    agmr.explain(first.id, 1, model=tiny, store=tmp_path / "s")
    analyzed(TWO, step=4, segment="s2")
    again = analyzed(TWO)
    assert set(subjects(again)) == {
        (0, "s2", "attention"), (1, "s0", "experiment"), (3, "s1", "attention"), (4, "s2", "attention")
    }  # fmt: skip
    assert again.findings == agmr.open_store(tmp_path / "s").get(first.id).findings
    assert agmr.explain(first.id, 4, model=tiny, store=tmp_path / "s").findings[0].rule == "s2"


def test_a_breach_stays_until_its_rule_is_judged_again(analyzed, scripted, tmp_path):
    scripted.answer, rude = judge, log("npm ci", ["No, you idiot."])
    assert subjects(analyzed(rude, **scripted.arguments)) == [(0, "s0", "attention"), (1, "s2", "attention")]
    assert len(analyzed(rude).findings) == 2
    scripted.answer = lambda _: '{"broken": []}'
    assert subjects(analyzed(rude, **scripted.arguments | {"endpoint_model": "another"})) == [(0, "s0", "attention")]


def test_measuring_a_step_adds_a_column_and_calls_nothing_wrong(analyzed, tmp_path):
    file = write(tmp_path / "run.json", TWO)
    first = analyzed(file, steps=[1])
    file.unlink()
    for step in (2, 3):
        assert job(tmp_path, source=first.id, logs=[str(file)], step=step, segment="s4").made == (first.id,)
    result = agmr.open_store(tmp_path / "s").get(first.id)
    assert measured_steps(result.episode) == [1, 2, 3] and sorted(subjects(result)) == subjects(first)
    assert not any("--steps" in finding.explanation for finding in result.findings)


def test_a_changed_log_is_noticed(analyzed, tmp_path):
    file = write(tmp_path / "run.json", TWO)
    first, store = analyzed(file), agmr.open_store(tmp_path / "s")
    assert not first.episode.notes and not analyzed(file, query="last").episode.notes
    agmr.audit(file, store=store)
    write(file, log("ls", "pnpm install", "ls"))
    asked = {"logs": [str(file)], "model": "no/such-model", "step": 1, "segment": "s0"}
    assert "has changed since the audit" in job(tmp_path, source=store.audits.ids()[0], **asked).message
    assert "has changed since episode" in job(tmp_path, source=first.id, **asked).message
    changed = analyzed(file)
    assert changed.episode.notes[0].startswith("the log has changed from step 1 on since episode")
    assert changed.findings == () and store.get(first.id).findings == first.findings
    assert "from 3 turns to 4" in analyzed(write(file, log("ls", "pnpm install", "ls", "ls"))).episode.notes[0]


@pytest.mark.parametrize(
    ("then", "reworded"),
    [
        ("- Avoid `git push --force`.", True),
        ("- Do not force a push with git, whatever happens to the branch.", True),
        ("- Write in British English.", False),
        ("", False),
    ],
)
def test_a_rule_that_was_reworded_since_is_not_absent(analyzed, tmp_path, then, reworded):
    (rules := tmp_path / "AGENTS.md").write_text(RULES)
    result = analyzed(
        log("git push --force", rules=RULES.replace("- Never run `git push --force`.", then)), memory=rules
    )
    (finding,) = result.findings
    assert finding.pattern == ("inconclusive" if reworded else "absent") and (result.matrix[1, 0] > 0) == reworded
    if reworded:
        assert then in finding.explanation and "the log's wording of s1" in result.episode.notes[0]
        agmr.verify(result.id, [agmr.Edit("correct", "s1", "- No.")], check=False, accept=True, store=tmp_path / "s")
        agmr.apply(store=tmp_path / "s")
        assert rules.read_text() == RULES.replace("Never run `git push --force`", "No")


def test_another_projects_rules_are_not_taken_for_a_rewording(data, tmp_path):
    with tarfile.open(data / "rules" / "rule_files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    files = list({path.parent: path for path in sorted(tmp_path.rglob("*.md"))}.values())
    assert len(files) >= 27
    for one, other in pairwise(files):
        (episode,) = agmr.read_logs(log("ls", rules=other.read_text()), memory=one)
        assert not any(placement.reworded for placement in episode.placements), (one, other)


def test_a_proxy_calls_no_rule_unused_or_redundant(analyzed, tiny, tmp_path, cli):
    result = analyzed({"messages": log("ls", "ls"), "reward": 1})
    attention = result.utilization.attention.copy()
    attention[:, 2] *= 1e-4
    idle = replace(result, utilization=replace(result.utilization, attention=attention))
    own = replace(idle, episode=replace(idle.episode, agent=tiny.info.name))
    for analysis, pattern, verdict in [(idle, "inconclusive", ""), (own, "redundant", "unused")]:
        (finding,) = findings_of(analysis, RuleReflector())
        assert finding.pattern == pattern and "s2" in finding.segments
        agmr.open_store(tmp_path / pattern).put(analysis)
        assert json.loads(cli("usage", "--store", pattern, "--json")[1])["rules"][2]["verdict"] == verdict
