"""Each failure of a memory system, planted and clean, and where a user sees it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ForgetfulModel, ScriptedModel, scripted_settings

import agmr
from agmr import Entry, Library, Reflection
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.envs.runbook.env import Runbook
from agmr.interp.evidence.ablation import with_ablation
from agmr.interp.evidence.usage import peak_attention
from agmr.interp.policies.diagnoses import diagnose_system
from agmr.interp.policies.entries import episodic
from agmr.interp.policies.policy import as_prompt
from agmr.interp.records import Ablation
from agmr.interp.repair.reflector import LocalReflector

ENV = Runbook()
(TASK,) = ENV.tasks("train", 1)
GOLD, STALE = episodic(ENV.gold_memory("server")), episodic(ENV.planted("server", "stale").memory)
GAPPED = episodic(ENV.planted("server", "missing").memory)


def played(*shown):
    return rollout(Agent(ScriptedModel(), ((0, 0),)), Runbook(), TASK, as_prompt(shown))


def patterns(analysis, entries):
    found = diagnose_system(analysis, LocalReflector().reflect(analysis.episode), Library(entries))
    return [(finding.pattern, *finding.segments) for finding in found.findings]


def test_blindness():
    assert patterns(played(STALE), [STALE, GOLD]) == [("blindness",)]
    assert patterns(played(STALE), [STALE]) == [("absent",)]
    assert patterns(played(GOLD), [STALE, GOLD]) == []


def test_summary_drift():
    summary = replace(GAPPED, id="summary", sources=(GOLD.id,))
    assert patterns(played(summary), [replace(GOLD, archived=True), summary]) == [("summary-drift", "summary")]
    faithful = replace(summary, sources=(GAPPED.id,))  # its source had the same gap
    assert patterns(played(faithful), [replace(GAPPED, archived=True), faithful]) == [("absent",)]


def test_dilution():
    alone = played(GOLD)
    needed = replace(GOLD, best=(peak_attention(alone)[GOLD.id], alone.utilization.memory_tokens))
    # Each copy of a step takes its share of the scripted heads' attention, and the first copy misleads.
    crowd = [replace(GAPPED, id=f"copy{n}") for n in range(3)]
    crowded = played(*crowd, needed)
    failure = Reflection(1, wanted=alone.episode.steps[0].action)
    failed = replace(crowded, episode=replace(crowded.episode, reward=0))
    attention = failed.utilization.attention.copy()
    attention[:, -1] = np.minimum(attention[:, -1], 0.25)

    def found(entry, analysis):
        return [finding.pattern for finding in diagnose_system(analysis, failure, Library([entry])).findings]

    thinned = replace(failed, utilization=replace(failed.utilization, attention=attention))
    assert found(needed, thinned) == ["dilution"]
    assert found(needed, failed) == ["inconclusive"]  # as crowded, but it held the heads' attention
    assert found(replace(needed, best=(1.0, 10_000)), thinned) == ["inconclusive"]  # the memory did not grow


def test_similar_but_useless():
    analysis = played(Entry("rule", "Wear gloves.", "procedural"), Entry("near", "Servers are grey."), GOLD)

    def found(*drops):
        ablation = Ablation("mask", np.repeat(np.float32(drops)[:, None], 5, axis=1), np.zeros(5, np.float32))
        again = with_ablation(with_ablation(analysis, ablation), ablation)
        return [(finding.pattern, *finding.segments, finding.ablation) for finding in again.findings]

    assert found(0, 0.1, 4) == [("similar-but-useless", "near", "confirmed")]
    assert found(0, 2, 4) == found(0, np.nan, 4) == []


@pytest.fixture(scope="module")
def forgotten(tmp_path_factory):
    store, how = tmp_path_factory.mktemp("forgotten"), {"tasks": 3, "split": "dev", "settings": scripted_settings()}
    found = agmr.evaluate("runbook-long", "remind-never", model=ForgetfulModel(), store=store, **how)
    return store, next(row.episode for row in found.rows if not row.reward)


def test_decay(forgotten):
    result = agmr.open_store(forgotten[0]).get(forgotten[1])
    ((pattern, step, segments),) = ((f.pattern, f.step, f.segments) for f in result.findings)
    assert (pattern, step, segments) == ("decay", len(result.steps) - 1, (result.segments[0].id,))
    steady = replace(result.utilization, attention=np.full_like(result.utilization.attention, 0.2))
    assert patterns(replace(result, utilization=steady), []) == [("inconclusive",)]


@pytest.mark.parametrize("pattern", ["decay", "dilution", "blindness", "similar-but-useless", "summary-drift"])
@pytest.mark.parametrize("form", ["json", "html", "brief"])
def test_exports_show_each_diagnosis(forgotten, tmp_path, pattern, form):
    result = agmr.open_store(forgotten[0]).get(forgotten[1])
    planted = replace(result, findings=(replace(result.findings[0], pattern=pattern),))
    agmr.export(planted, form, tmp_path / "out")
    assert pattern in (tmp_path / "out").read_text() and "when it was new" in (tmp_path / "out").read_text()


def test_an_episode_that_had_policies_is_not_rerun_without_them(forgotten):
    from agmr.app.results.origins import origin_of

    assert origin_of(forgotten[1], agmr.open_store(forgotten[0])).recipe is None
