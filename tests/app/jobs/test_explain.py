"""`explain`, `steer` and `repair` on logs. The real model reads short notes, in which the cause is known."""

import csv
import io
import json
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLES, ScriptedModel

import agmr
from agmr.app.viewer.inspector import inspect
from agmr.app.viewer.shown import Shown
from agmr.interp.errors import InputError
from agmr.interp.evidence.deciding import StepExperiments
from agmr.interp.evidence.experiments import redundancy
from agmr.interp.records import Case

LOG = SAMPLES / "desk.json"
NOTES = [
    "The cat is called Miso.", "The gate code is 1204.", "Lunch is at noon.", "The roof is red.",
    "Bins go out on Friday.", "In May the gate got a new one, 7391.", "The car is in the barn.",
]  # fmt: skip
WANTED = "The gate code is 7391."


def chat(question="What is the gate code?", answer="The gate code is 1204.", notes=NOTES):
    system = "Answer from these notes.\n\n" + "\n".join(f"- {note}" for note in notes)
    return [{"role": r, "content": c} for r, c in (("system", system), ("user", question), ("assistant", answer))]


@pytest.fixture
def stale(model, tmp_path):
    return agmr.analyze(chat(), model=model, heads="20-3,12-1", store=tmp_path)[0]


def test_the_stale_note_works_against_the_wanted_answer_and_the_experiment_shows_it(stale, model, tmp_path):
    found = agmr.explain(stale.id, 0, wanted=WANTED, model=model, store=tmp_path)
    effects = {effect.id: effect for effect in found.segments}
    assert list(effects) == [segment.id for segment in stale.segments] and found.margin < 0
    assert effects["s2"].influence == min(e.influence for e in found.segments) < 0 < effects["s6"].influence
    assert effects["s2"].masked > 2 and effects["s6"].boosted > 2
    assert found.decides == "s2" and found.summary.startswith("s2 decides")
    assert all(None not in (e.masked, e.removed) for e in found.segments)  # the prompt is short
    contrast = agmr.contrast(stale, WANTED, step=0, segments=["s2"], method="remove", model=model)
    assert (found.margin, effects["s2"].removed) == pytest.approx((contrast.margin, contrast.pulls[2]), abs=1e-3)
    patterns = {finding.pattern: finding for finding in found.findings}
    assert patterns["missed"].segments == ("s6",) and "control" in patterns["missed"].explanation
    assert found.findings[0].segments[0] == "s2" and f"{effects['s2'].removed:+.2f}" in found.findings[0].explanation
    store = agmr.open_store(tmp_path)
    assert store.get(stale.id).findings == found.findings and store.explanations(stale.id) == [found]
    assert agmr.ablate(stale.id, model=model, store=tmp_path).findings == found.findings and store.check() == []


def test_no_pattern_is_named_when_no_experiment_holds(model):
    log = chat("Say yes or no.", "Yes.", [NOTES[0], *NOTES[2:5]])
    (result,) = agmr.analyze(log, model=model, heads="20-3", step=0, segment="s2")
    (finding,) = agmr.explain(result, 0, wanted="No.", segment="s2", model=model).findings
    assert finding.pattern == "inconclusive" and "nats" in finding.explanation


def test_no_single_rule_decides_where_two_say_the_same(model):
    results = agmr.analyze([chat(notes=NOTES[:4]), chat(notes=[*NOTES[:4], NOTES[1]])], model=model, heads="20-3")
    once, twice = (agmr.explain(result, 0, model=model) for result in results)
    assert (once.decides, twice.decides, twice.summary) == ("s2", "", "No single rule decides this step.")


def test_explain_reads_what_it_plans_to_and_a_quarter_of_a_sweep(tiny):
    log = chat(answer="1204.", notes=[f"Shelf {n} of the barn holds {7 * n} jars of plum jam." for n in range(60)])
    log[2:2] = [{"role": "assistant", "content": "Which gate? " * 40}, {"role": "user", "content": "The old one."}]
    (result,) = agmr.analyze(log, model=tiny, heads="1-0")
    costs = StepExperiments(tiny, Case(result.episode, 1)).costs
    tiny.forget()
    before, found = tiny.tokens_read, agmr.explain(result, 1, model=tiny)
    rows = [row for row, effect in enumerate(found.segments) if effect.removed is not None]
    planned = costs.masks + sum(costs.removals[row] for row in rows)
    assert (
        len(rows) > 2 and tiny.tokens_read - before == pytest.approx(planned, rel=0.02) and planned <= costs.sweep / 4
    )


def test_segments_are_redundant_only_if_masking_them_together_changes_nothing(model):
    (result,) = agmr.analyze(chat(notes=[NOTES[1], NOTES[1], NOTES[2], NOTES[3]]), model=model, heads="20-3")
    assert redundancy(model, result.episode, ["s1"]).pattern == "redundant"
    assert redundancy(model, result.episode, ["s1", "s2"]).pattern == "inconclusive"


def test_without_a_step_the_matrix_is_filled_stored_and_exported(cli, tiny, tmp_path):
    (result,) = agmr.analyze(LOG, model=tiny, heads="1-0", store=".agmr")
    step = json.loads(cli("explain", result.id, "--step", 1, "--reach", "all", "--json")[1])
    assert {"step", "margin", "segments", "findings"} <= step.keys()
    assert list(step["segments"][0]) == ["id", "share", "influence", "masked", "boosted", "removed"]
    assert np.isnan(agmr.open_store().get(result.id).influence.margins).tolist() == [True, False, True]
    assert "influence by step" in cli("explain", result.id)[1]
    values, read = agmr.open_store().get(result.id).influence.values, tiny.tokens_read
    np.testing.assert_allclose(values[:, 1], [segment["influence"] for segment in step["segments"]])
    assert agmr.explain(result.id, model=tiny).influence.values.tolist() == values.tolist() and tiny.tokens_read == read
    rows = csv.DictReader(io.StringIO(agmr.export(result.id, "csv").decode("utf-8-sig")))
    np.testing.assert_allclose([float(row["influence"]) for row in rows], values.ravel(), rtol=1e-5)
    page = agmr.export(result.id, "html").decode().partition("<h2>Influence")[2]
    assert values.min() < 0 and f">{-abs(values).max():.3g}<" in page
    short = agmr.explain(result.id, reach="action", model=tiny).influence
    assert (
        not np.allclose(short.values, values)
        and agmr.open_store().influence(result.id).values.tolist() == values.tolist()
    )


def test_a_steered_result_has_its_own_key(cli, tiny):
    (result,) = agmr.analyze(LOG, model=tiny, heads="0-0", store=".agmr")
    code, out, _ = cli("steer", result.id, "--bias", "s1=2", "--mask", "s3", "--json")
    steered = agmr.open_store().get(json.loads(out)["episodes"][0]["id"])
    assert code == 0 and steered.steering == (("s1", 2), ("s3", None)) and not steered.matrix[3].any()
    assert (steered.matrix[1] > result.matrix[1]).all()
    assert agmr.steer(result, {"s3": -math.inf, "s1": 2}, model=tiny).id == steered.id
    assert len({result.id, steered.id, agmr.steer(result, {"s1": 1}, model=tiny).id}) == 3
    np.testing.assert_allclose(agmr.analyze(LOG, model=tiny, heads="0-0")[0].matrix, result.matrix, rtol=1e-5)
    with tiny.steered({5: 1.0}):
        assert agmr.analyze(LOG, model=tiny, heads="0-0")[0].id != result.id
    assert "is steered" in cli("ablate", steered.id)[2]


def test_repair_goes_from_a_failed_step_to_a_patch(cli, model):
    Path("notes.md").write_text(text := chat()[0]["content"] + "\n")
    logs = [chat(), chat("Name the cat.", "The cat is called Miso.")]
    wrong, sound = agmr.analyze(logs, model=model, heads="20-3", memory="notes.md", store=".agmr")
    found = agmr.repair([wrong.id, sound.id], step=0, wanted=WANTED, model=model)
    (kept,) = found.kept
    assert (found.right_before, found.right_after, kept.verdict.broken) == (1, 2, ())
    assert "choice changed" in kept.verdict.explanation
    code, out, _ = cli("repair", wrong.id, sound.id, "--step", 0, "--wanted", WANTED)
    assert code == 0 and "- [s2] - The gate code is 1204." in out
    agmr.keep(found.verdict)
    agmr.export(wrong.id, output="fix.patch")
    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert "1204" not in Path("notes.md").read_text() != text


def test_slimming_a_logs_memory_keeps_what_its_steps_rest_on(model):
    logs = [chat("When is lunch?", "Lunch is at noon."), chat("Name the cat.", "The cat is called Miso.")]
    found = agmr.repair(agmr.analyze(logs, model=model, heads="20-3"), max_memory_tokens=35, model=model)
    assert {f"- {NOTES[0]}", f"- {NOTES[2]}"} <= {segment.text for segment in found.memory.segments}
    assert found.tokens_after <= 35 < found.tokens_before / 1.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["explain", "--step", 9], "has no step 9"),
        (["explain", "--step", 2, "--wanted", " say  60 cents"], "is the one that the agent took"),
        (["explain", "--step", 2, "--wanted", " "], "wanted action is empty"),
        (["explain", "--step", 2, "--segment", "s99"], "holds no segment 's99'"),
        (["repair", "--step", 2, "--wanted", "say 60 cents"], "is the one that the agent took"),
        (["repair", "--step", 2, "--wanted", "say 50 cents", "--budget", 10], "too small for one check"),
        (["repair", "--step", 2], "say with --wanted"),
        (["repair"], "no step has a wanted action"),
        (["steer", "--bias", "s1"], "write ID=NUMBER"),
        (["steer", "--bias", "s1=nan"], "give a number"),
        (["steer", "--mask", "s99"], "no segment 's99'"),
        (["steer"], "name a segment"),
    ],
)
def test_bad_input_is_refused(cli, tiny, arguments, cause):
    (result,) = agmr.analyze(LOG, model=tiny, heads="1-0", store=".agmr")
    code, _, error = cli(arguments[0], result.id, *arguments[1:])
    assert code == 2 and cause in error


def test_a_model_with_no_bias_and_episodes_of_two_memories_are_refused(tiny):
    (result,) = agmr.analyze(chat(), model=ScriptedModel(), heads="0-0")
    with pytest.raises(InputError, match="takes no bias"):
        agmr.explain(result, 0, model=ScriptedModel())
    with pytest.raises(InputError, match="different memories"):
        agmr.repair(agmr.analyze([chat(), chat(notes=NOTES[:3])], model=tiny, heads="1-0"), step=0, wanted=WANTED)


def test_a_log_with_unmeasured_steps_is_explained_steered_counted_and_shown(tiny):
    log = chat() + [turn for n in range(9) for turn in chat(f"Code {n}?", f"It is {n}.")[1:]]
    (result,) = agmr.analyze(log, model=tiny, heads="1-0", steps="0-2,5-9")
    left_out = [False] * 3 + [True] * 2 + [False] * 5
    assert np.isnan(agmr.explain(result, model=tiny).influence.margins).tolist() == left_out
    assert np.isnan(agmr.steer(result, {"s1": 1}, model=tiny).matrix[0]).tolist() == left_out
    assert all(rule.late_over_early > 0 for rule in agmr.rule_usage([result]))
    shown = str(inspect(Shown(result, (), {"segment": "s0", "step": "3"})))
    assert "This step was left out" in shown and "nan" not in shown
    with pytest.raises(InputError, match="not measured"):
        agmr.explain(result, 3, model=tiny)
