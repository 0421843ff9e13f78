"""Judging, committing and undoing an edit."""

import json
import shlex
import sys

import psutil
import pytest
from helpers import SAMPLES, ScriptedModel, scripted_settings
from test_loop import Door

import agmr
from agmr import Edit
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.errors import AgmrError, InputError, ParentMovedError

LOG = SAMPLES / "desk.json"
NOTES = "Answer from these notes.\n\n- The gate code is 1204.\n- The cat is called Miso."
FIX = Edit("correct", "s1", "- The gate code is 7391.")
WANTED = "The gate code is 7391."
REWRITE = Edit("correct", "s2", "- Look up reservations first.")


def chat(*turns):
    roles = ("user", "assistant") * len(turns)
    return [
        {"role": "system", "content": NOTES},
        *({"role": r, "content": t} for r, t in zip(roles, turns, strict=False)),
    ]


@pytest.fixture
def desk(tiny, tmp_path):
    return agmr.analyze(LOG, model=tiny, heads="1-0", memory=SAMPLES / "AGENTS.md", store=tmp_path)[0]


@pytest.fixture
def failure(tmp_path):
    return agmr.run("runbook", model=ScriptedModel(), store=tmp_path, tasks=1, settings=scripted_settings())[0]


def test_a_replay_on_the_real_model_accepts_the_fix_and_finds_regressions(model, tmp_path):
    logs = [chat("What is the gate code?", "The gate code is 1204."), chat("Name the cat.", "It is called Miso.")]
    wrong, other = agmr.analyze(logs, model=model, heads="20-3", store=tmp_path)
    how = {"wanted": WANTED, "step": 0, "others": [other], "model": model, "store": tmp_path}
    fixed = agmr.verify(wrong, [FIX], **how)
    assert (fixed.evidence, fixed.accepted, fixed.regressions) == ("replayed", True, ())
    assert fixed.after > fixed.before + 5
    assert agmr.open_store(tmp_path).get(fixed.rerun).segments[1].text == FIX.text
    harmful = agmr.verify(wrong, [FIX, Edit("prune", "s2")], **how)
    assert not harmful.accepted and not harmful.unproven and [r.episode for r in harmful.regressions] == [other.id]
    assert not agmr.verify(wrong, [Edit("correct", "s2", "- The cat is called Miso!")], **how).accepted


def test_an_edit_that_forbids_or_quotes_the_wanted_action_is_unproven(cli, model, tmp_path, monkeypatch):
    log = chat("What is the gate code?", "The gate code is 1204.")
    (wrong,) = agmr.analyze(log, model=model, heads="20-3", store=tmp_path)
    monkeypatch.setattr("agmr.app.jobs.replay.model_of", lambda *_: model)
    for text in (f'Never say "{WANTED}"', f'Someone once wrote "{WANTED}"'):
        code, out, _ = cli(
            "verify", wrong.id, "--store", tmp_path, "--set", f"s1=- {text}", "--wanted", WANTED, "--step", 0
        )
        assert code == 1 and "(replayed): unproven" in out
    for verdict in agmr.history(wrong.id, store=tmp_path).entries:
        assert verdict.unproven and not verdict.accepted and verdict.after > verdict.before + 5


def test_wanting_the_action_taken_is_refused_before_a_model_loads(desk):
    with pytest.raises(InputError, match="the one that the agent took at step 1"):
        agmr.verify(desk, [REWRITE], wanted=f" {desk.steps[1].action} ", step=1, model="no/such-model")


def test_an_edit_that_raises_the_wrong_action_more_is_not_accepted(model):
    (result,) = agmr.analyze(chat("Who feeds it?", "Quillon Vastrey, on Mondays."), model=model, heads="20-3")
    edit = Edit("add", "", "- Quillon Vastrey, on Mondays, feeds the cat.")
    verdict = agmr.verify(result, [edit], wanted="Quillon Vastrey, on Fridays.", step=0, model=model)
    assert verdict.after > verdict.before + 5 and not verdict.accepted


def test_an_episode_of_an_environment_is_run_again_then_committed(failure, tmp_path):
    verdict = agmr.verify(failure.id, model=ScriptedModel(), store=tmp_path)
    assert (verdict.evidence, verdict.accepted, verdict.before, verdict.after) == ("re-run", True, 0, 1)
    store, name = agmr.open_store(tmp_path), failure.episode.memory.name
    assert store.memories.get(name) == failure.episode.memory
    committed = agmr.commit(verdict, store=tmp_path)
    (entry,) = agmr.history(failure.id, store=tmp_path).entries
    assert entry.to_dict() == committed.to_dict() and entry.decision == "committed"
    assert [store.memories.log(name)[-1].verdict] == [stored for *_, stored, _ in store.verdict_log(failure.id)]
    assert store.memories.get(name).version == store.get(verdict.rerun).episode.memory.version
    agmr.undo(committed, store=tmp_path)
    assert store.memories.get(name) == failure.episode.memory and len(store.memories.log(name)) == 3
    assert store.check() == []


def test_an_edit_whose_parent_moved_is_verified_again(failure, tmp_path):
    verdict, memories = (
        agmr.verify(failure.id, model=ScriptedModel(), store=tmp_path),
        agmr.open_store(tmp_path).memories,
    )
    memories.put(agmr.apply_edits(failure.episode.memory, [Edit("add", "", "Note: be careful.")]), "another writer")
    with pytest.raises(ParentMovedError, match="--current"):
        agmr.commit(verdict, store=tmp_path)
    agmr.commit(agmr.verify(failure.id, current=True, model=ScriptedModel(), store=tmp_path), store=tmp_path)
    texts = [segment.text for segment in memories.get(failure.episode.memory.name).segments]
    assert verdict.edits[0].text in texts and "Note: be careful." in texts


def test_no_edit_comes_from_a_test_task(tmp_path):
    (result,) = agmr.run(model=ScriptedModel(), store=tmp_path, tasks=1, split="test", settings=scripted_settings())
    with pytest.raises(InputError, match="is a test task's"):
        agmr.verify(result.id, [Edit("prune", "s0")], model=ScriptedModel(), store=tmp_path)


def test_a_dotted_path_in_a_store_is_used_only_when_the_user_names_it(tiny, tmp_path):
    *_, result = (
        f("test_loop:Door", model=tiny, store=tmp_path, tasks=1, settings=scripted_settings())
        for f in (agmr.refine, agmr.run)
    )
    how = {"edits": [Edit("compress", "s0", "Action: open")], "model": tiny, "store": tmp_path}
    assert agmr.verify(result[0].id, **how).evidence == "replayed"
    assert agmr.verify(result[0].id, env=Door(), **how).evidence == "re-run"
    with pytest.raises(InputError, match="ran in door, not in runbook-0"):
        agmr.verify(result[0].id, env=Runbook(), **how)


def test_an_evaluator_scores_the_users_file_before_and_after(desk):
    seen = []
    verdict = agmr.verify(desk, [REWRITE], evaluator=lambda text: seen.append(text) or "Look up" in text)
    assert (verdict.evidence, verdict.accepted, verdict.before, verdict.after) == ("re-run", True, 0, 1)
    original = (SAMPLES / "AGENTS.md").read_text()
    assert seen == [original, original.replace(desk.segments[2].text, REWRITE.text)]
    assert not agmr.verify(desk, [Edit("prune", "s1")], evaluator=lambda text: 0).accepted
    with pytest.raises(AgmrError, match="the evaluator failed: ZeroDivisionError"):
        agmr.verify(desk, [REWRITE], evaluator=lambda text: 1 / 0)


def test_a_command_gets_a_path_and_no_shell_and_is_stopped_when_it_hangs(desk, tmp_path):
    def python(code):
        return f"{shlex.quote(sys.executable)} -c {shlex.quote(code)} {{}}"

    hostile = Edit("correct", "s2", f"- $(touch {tmp_path}/ran); `id`")
    counts = agmr.Command(python("import sys; print(open(sys.argv[1]).read().count('`'))"))
    assert agmr.verify(desk, [hostile], evaluator=counts).after == 2 and not (tmp_path / "ran").exists()
    assert agmr.verify(desk, [REWRITE], evaluator=agmr.Command("grep -q Look {}")).accepted
    before = psutil.Process().children(recursive=True)
    with pytest.raises(AgmrError, match="timed out"):
        agmr.verify(desk, [REWRITE], evaluator=agmr.Command(python("import time; time.sleep(60)"), timeout=0.3))
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_a_logs_memory_enters_the_store_with_its_first_commit(desk, tmp_path):
    verdict = agmr.verify(desk.id, [REWRITE], check=False, store=tmp_path)
    assert (verdict.evidence, verdict.accepted) == ("unverified", False)
    assert agmr.undo(verdict, store=tmp_path).decision == "discarded"
    assert "on request" in agmr.commit(verdict, store=tmp_path).explanation
    memories = agmr.open_store(tmp_path).memories
    (name,) = memories.names()
    assert [memories.get(name, n).segments[2].text for n in "12"] == [desk.segments[2].text, REWRITE.text]


def test_the_command(cli, desk, tmp_path):
    def verify(*arguments):
        return cli("verify", desk.id, "--store", tmp_path, *arguments)

    code, out, _ = verify("--set", "s2=- Look first.", "--command", "grep -q Look {}", "--commit")
    assert code == 0 and "+ [s2] - Look first." in out and "(re-run): committed" in out
    code, out, _ = verify("--add", "=- Be kind.", "--wanted", "Sorry.", "--min-gain", 99, "--json")
    assert (code, json.loads(out)["evidence"]) == (1, "replayed")
    for arguments, cause in [
        (["--set", "s2=- Look."], "give it with --wanted"),
        (["--set", "s2"], "write ID=TEXT"),
        (["--prune", "s9"], "no such segment"),
        (["--set", f"s2={desk.segments[2].text}"], "change nothing"),
        (["--prune", "s1", "--command", "no-such-program"], "the evaluator failed"),
    ]:
        code, _, error = verify(*arguments)
        assert code == 2 and cause in error


OWN_GATE = """
class Shorter:
    def judge(self, attempt):
        before, after = (len(memory.segments) for memory in (attempt.episode.memory, attempt.edited))
        outcome = "accepted" if after < before else "rejected"
        return attempt.verdict("re-run", outcome, "Rules were counted.", before=before, after=after)
"""


def test_a_new_judge_of_edits_is_one_file(cli, desk, tmp_path):
    (tmp_path / "my_gate.py").write_text(OWN_GATE)
    how = ("verify", desk.id, "--store", tmp_path, "--gate")
    code, out, _ = cli(*how, "my_gate:Shorter", "--prune", "s1")
    assert code == 0 and "accepted. Rules were counted." in out
    assert cli(*how, "my_gate:Shorter", "--set", "s1=- Other.")[0] == 1
    assert [entry.accepted for entry in agmr.history(desk.id, store=tmp_path).entries] == [True, False]
    assert "lacks judge" in cli(*how, "collections:Counter", "--prune", "s1")[2]
    assert "a check of its own" in cli(*how, "my_gate:Shorter", "--no-check", "--prune", "s1")[2]
