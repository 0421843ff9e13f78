"""The causal check, windows, and usage across episodes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SAMPLES
from tiny_models import load_eager

import agmr
from agmr.app.memory.suggestions import suggestion
from agmr.interp.context.actions import measured_cases
from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.evidence.interventions import Intervention
from agmr.interp.evidence.margins import margins
from agmr.interp.records import Ablation
from agmr.interp.repair.breaches import findings_of
from agmr.interp.repair.rules import RuleReflector

LOG = SAMPLES / "desk.json"
MESSAGES = json.loads(LOG.read_text())["messages"]
RULES = "Answer from these notes.\n\n- The gate code is 7391.\n- The cat is called Miso.\n- Lunch is at noon."


@pytest.fixture(scope="module")
def eager(tiny_folder):
    return load_eager(tiny_folder)


@pytest.fixture
def result(tiny):
    return agmr.analyze(LOG, model=tiny, heads="1-0")[0]


def log_prob(eager, prompt, masked=()):
    mask = torch.ones(1, len(prompt.ids), dtype=torch.long)
    mask[0, list(masked)] = 0
    with torch.no_grad():
        logits = eager(torch.tensor([prompt.ids]), attention_mask=mask, logits_to_keep=len(prompt.action) + 1).logits
    return sum(row[prompt.ids[p]].item() for row, p in zip(logits[0].log_softmax(-1), prompt.action, strict=False))


def test_masking_equals_one_eager_pass_for_each_segment_and_step(result, tiny, eager):
    expected = [
        [log_prob(eager, p) - log_prob(eager, p, p.segments[s.id]) for p in result.prompts] for s in result.segments
    ]
    drops = agmr.ablate(result, model=tiny).ablation.drops
    assert drops.shape == result.matrix.shape
    np.testing.assert_allclose(drops, expected, atol=2e-3)


def test_removal_equals_a_log_written_without_the_rule(result, tiny, eager):
    system = MESSAGES[0]["content"].replace("- Renew a book at most twice.\n", "")
    (without,) = agmr.analyze([{"role": "system", "content": system}, *MESSAGES[1:]], model=tiny, heads="1-0")
    expected = [log_prob(eager, a) - log_prob(eager, b) for a, b in zip(result.prompts, without.prompts, strict=True)]
    drops = agmr.ablate(result, model=tiny, method="remove", segments=["s1"]).ablation.drops
    np.testing.assert_allclose(drops[1], expected, atol=2e-3)
    assert np.isnan(np.delete(drops, 1, axis=0)).all()


def test_the_real_model_needs_the_rule_that_it_quotes(model):
    turns = [("system", RULES), ("user", "What is the gate code?"), ("assistant", "The gate code is 7391.")]
    (result,) = agmr.analyze([{"role": r, "content": text} for r, text in turns], model=model, step=0, segment="s1")
    checked = agmr.ablate(result, model=model)
    assert checked.ablation.drops.argmax() == result.matrix.argmax() == 1
    assert checked.findings[0].pattern == "inconclusive" and "Masking s1" in checked.findings[0].ablation_explanation
    own = replace(checked, episode=replace(checked.episode, agent=model.info.name))
    (finding,) = with_ablation(replace(own, findings=findings_of(own, RuleReflector(0, "s1"))), own.ablation).findings
    assert (finding.pattern, finding.ablation) == ("attended-but-wrong", "confirmed")
    pulls = agmr.contrast(result, "The cat is called Miso.", model=model).pulls
    assert (pulls.argmax(), pulls.argmin()) == (1, 2)


def test_an_ablation_resumes_from_the_store(result, tiny, tmp_path):
    result = replace(result, findings=(agmr.Finding("missed", 0, ("s2",), ""),))
    agmr.ablate(result, model=tiny, segments=["s2"], store=tmp_path)
    rows = []
    whole = agmr.ablate(result.id, model=tiny, store=tmp_path, progress=lambda done, total, _: rows.append(total))
    assert set(rows) == {4} and whole.is_ablated
    np.testing.assert_allclose(whole.ablation.drops, agmr.ablate(result, model=tiny).ablation.drops, atol=2e-3)
    assert agmr.open_store(tmp_path).get(result.id).findings[0].ablation != "not run"


def test_another_model_cannot_check_this_attention(result, model):
    with pytest.raises(InputError, match="Measure it again with this model"):
        agmr.ablate(result, model=model)


@pytest.mark.parametrize(
    ("pattern", "drop", "check"),
    [
        ("attended-but-wrong", 2, "confirmed"),
        ("attended-but-wrong", 0.1, "contradicted"),
        ("missed", 0.1, "confirmed"),
        ("missed", -2, "contradicted"),
        ("missed", np.nan, "not run"),
        ("redundant", 0.1, "confirmed"),
        ("redundant", 2, "contradicted"),
    ],
)
def test_a_finding_says_what_ablation_made_of_it(result, pattern, drop, check):
    finding = agmr.Finding(pattern, None if pattern == "redundant" else 0, ("s2",), "")
    ablation = Ablation("mask", np.full((5, 3), drop, np.float32), np.zeros(3))
    assert with_ablation(replace(result, findings=(finding,)), ablation).findings[0].ablation == check


def test_low_attention_alone_never_prunes_a_users_rule(result):
    idle = replace(result, findings=(agmr.Finding("redundant", None, ("s1", "s3", "s4"), ""),))
    assert suggestion(idle) == ()
    drops = np.array([[0] * 3, [0] * 3, [0] * 3, [0, 0, 3], [np.nan] * 3], np.float32)
    assert suggestion(with_ablation(idle, Ablation("mask", drops, np.zeros(3)))) == (agmr.Edit("prune", "s1"),)


def test_a_window_cuts_old_turns_and_keeps_the_memory(tiny):
    chatter = [{"role": role, "content": f"turn {n} " * 12} for n in range(8) for role in ("assistant", "user")]
    (result,) = agmr.analyze([*MESSAGES[:2], *chatter], model=tiny, heads="1-0", window=300)
    assert max(len(prompt.ids) for prompt in result.prompts) <= 300
    assert result.matrix.shape == (5, 8) and result.matrix.min() > 0
    assert result.episode.notes[0].startswith("windowed to 300 tokens")
    last = tiny.tokenizer.decode(result.prompts[-1].ids)
    assert "renew book 41" in last and "turn 6" in last and "turn 0" not in last
    with pytest.raises(PromptTooLongError, match="with every earlier turn cut, and the window is 60"):
        agmr.analyze(LOG, model=tiny, heads="1-0", window=60)


def test_usage_counts_rules_by_outcome_and_sees_a_fade(result):
    def episode(reward, attention):
        u = replace(result.utilization, attention=np.array([attention], np.float32), prompt_tokens=np.arange(1, 7) * 99)
        return replace(result, episode=replace(result.episode, reward=reward), utilization=u)

    quiet, fading = [0.001] * 6, [0.4, 0.4, 0.3, 0.3, 0.1, 0.1]
    rules = agmr.rule_usage([episode(1, [fading, *[quiet] * 4]), episode(0, [quiet, fading, *[quiet] * 3])])
    assert [(rule.used["success"], rule.used["failure"]) for rule in rules[:3]] == [(1, 0), (0, 1), (0, 0)]
    assert rules[0].episodes == {"success": 1, "failure": 1, "unknown": 0}
    assert [rule.late_over_early for rule in rules[1:3]] == pytest.approx([(0.25 + 1) / 2, 1])


def test_the_commands(cli, tiny_folder):
    id_ = json.loads(cli("analyze", LOG, "--model", tiny_folder, "--heads", "1-0", "--json")[1])["episodes"][0]["id"]
    (episode,) = json.loads(cli("ablate", id_[:6], "--json")[1])["episodes"]
    assert np.shape(episode["ablation"]["matrix"]) == np.shape(episode["matrix"])
    assert "nats" in cli("ablate", id_)[1]
    assert "log p(wanted) - log p(taken)" in cli("ablate", id_, "--wanted", 'lookup({"book": 41})')[1]
    assert "used in failure" in cli("usage")[1]
    for arguments, cause in [(["--segment", "s9"], "no segment 's9'"), (["--wanted", "f({oops})"], "not JSON")]:
        code, _, error = cli("ablate", id_, *arguments)
        assert code == 2 and cause in error


def test_a_new_intervention_is_one_class(result, tiny, eager):
    class NoInstructions(Intervention):
        def bias(self, prompt):
            return dict.fromkeys(range(1, min(span.start for span in prompt.segments.values())), -np.inf)

    expected = [log_prob(eager, p, NoInstructions().bias(p)) for p in result.prompts]
    cases = measured_cases(result.episode)
    np.testing.assert_allclose(margins(tiny, cases, NoInstructions()), expected, atol=2e-3)
    assert abs(margins(tiny, cases) - expected).max() > 0.01
