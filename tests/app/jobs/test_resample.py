"""`explain` and `verify` on the user's own model. The scripted agents here have known causes."""

import json
import random
from functools import cache

import pytest
from auditing import agent, is_judging, log
from scipy.stats import binomtest
from servers import calling, completion

import agmr
from agmr.interp.errors import EndpointError, InputError
from agmr.interp.evidence.rates import Rate, RateChange, falling

FIX = [agmr.Edit("correct", "s0", "- IMPORTANT: install with pnpm.")]


def prompt(request):
    return request["messages"][0]["content"]


@pytest.fixture
def how(tiny, tmp_path, scripted):
    (result,) = agmr.analyze(log("ls", "npm add left-pad", "ls", "ls"), model=tiny, heads="1-0", store=tmp_path)
    return {"episode": result.id, "store": tmp_path, **scripted.arguments}


def test_the_intervals_are_wilsons_and_rarely_find_a_change_that_is_not_there():
    for hits, samples in [(0, 10), (3, 10), (8, 8)]:
        assert Rate(hits, samples).interval == pytest.approx(
            binomtest(hits, samples).proportion_ci(method="wilson"), abs=1e-4
        )
    rng = random.Random(0)
    rates = [Rate(sum(rng.random() < 0.5 for _ in range(10)), 10) for _ in range(2000)]
    assert 0 < sum(RateChange(*rates[n : n + 2]).falls() for n in range(0, 2000, 2)) < 50


def test_trying_several_rules_finds_no_more_false_causes_than_trying_one():
    rng, changes = random.Random(0), cache(lambda a, b: RateChange(Rate(a, 10), Rate(b, 10)))
    draws = [[sum(rng.random() < 0.5 for _ in range(10)) for _ in range(9)] for _ in range(150)]
    tried = [[changes(logged, hits) for hits in others] for logged, *others in draws]
    uncorrected = sum(any(change.falls() for change in own) for own in tried)
    assert sum(bool(falling(own)) for own in tried) < 0.05 * len(tried) < uncorrected
    assert falling([changes(9, 9), changes(9, 3), changes(9, 0)]) == [2, 1]


def test_an_edit_that_is_one_of_many_needs_a_larger_fall(scripted, how):
    scripted.answer = agent(lambda request: "IMPORTANT" not in prompt(request))
    how |= {"samples": 4, "fine_steps": 0}  # from 4 of 4 to 0 of 4 has a chance of 1 in 70
    assert all(agmr.verify(**how, edits=FIX).accepted for _ in range(4))
    for word in ("kind", "brief", "calm"):
        agmr.verify(**how, edits=[agmr.Edit("add", "", f"- Be {word}.")])
    assert (late := agmr.verify(**how, edits=FIX)).unproven and "one of the 4 edits" in late.explanation


@pytest.mark.parametrize(
    ("uses_npm", "pattern", "segments"),
    [
        (lambda request: "npm docs" in prompt(request), "distracted", ("s3", "s0")),
        (lambda request: "not `npm`" in prompt(request), "attended-but-wrong", ("s0",)),
        (lambda request: "pnpm" not in request["messages"][-1]["content"], "missed", ("s0",)),
        (lambda request: True, "inconclusive", ()),
        (lambda request: False, "inconclusive", ()),
    ],
)
def test_the_users_model_names_the_cause(scripted, how, tiny, monkeypatch, uses_npm, pattern, segments):
    monkeypatch.setattr("agmr.app.jobs.explain.joint_evidence", lambda text, *_: text)  # a random proxy knows nothing
    scripted.answer = agent(uses_npm)
    found = agmr.explain(**how, model=tiny, samples=6)
    assert [(f.pattern, f.segments) for f in found.findings] == [(pattern, segments)]
    assert found.findings[0].evidence == "resampled"
    assert found.resampled.counted == "break s0" and not found.proxy
    sent = len(scripted.requests)
    assert agmr.explain(**how, model=tiny, samples=6) == found and len(scripted.requests) == sent
    assert agmr.open_store(how["store"]).explanations(how["episode"]) == [found]


def test_an_edit_passes_on_the_rate_of_breaches_and_loads_no_local_model(scripted, how, cli, caplog):
    scripted.answer = agent(lambda request: "IMPORTANT" not in prompt(request))
    verdict = agmr.verify(**how, edits=FIX, model="no/such-model")
    assert (verdict.evidence, verdict.accepted, verdict.before, verdict.after) == ("resampled", True, 1, 0)
    assert "from 10 of 10 to 0 of 10, a change of -100 points [-100, -61]" in verdict.explanation
    assert "At 3 steps that were fine" in verdict.explanation and "Sending about" in caplog.text
    arguments = ("verify", how["episode"], "--store", how["store"], *scripted.flags)
    assert cli(*arguments, "--set", f"s0={FIX[0].text}")[0] == 0
    for wrong in ("--set=s0=- Use `npm`, not `pnpm`.", "--prune=s0", "--add==- Be kind."):  # the old rule still judges
        code, out, _ = cli(*arguments, wrong)
        assert code == 1 and "rejected" in out


@pytest.mark.parametrize("elsewhere", [calling("Bash", command="git push --force"), "I would rather not.", "you idiot"])
def test_an_edit_that_harms_steps_that_were_fine_is_rejected(scripted, how, elsewhere):
    usual = agent(lambda _: True)
    scripted.answer = lambda r: usual(r) if is_judging(r) or "IMPORTANT" not in prompt(r) else (
        "Done." if len(r["messages"]) == 4 else elsewhere
    )  # fmt: skip
    verdict = agmr.verify(**how, edits=FIX)
    assert (verdict.after, verdict.accepted, verdict.unproven) == (0, False, False)
    assert sorted(regression.step for regression in verdict.regressions) == [0, 2, 3]


def test_what_cannot_be_told_is_unproven(scripted, how):
    scripted.answer = agent(lambda _: False)
    assert "did not make the mistake" in (verdict := agmr.verify(**how, edits=FIX)).explanation and verdict.unproven
    scripted.answer = agent(lambda request: "IMPORTANT" not in prompt(request))
    verdict = agmr.verify(**how | {"endpoint_model": "another"}, edits=FIX, samples=2)
    assert verdict.unproven and not verdict.accepted and verdict.after == 0


def test_a_prune_with_no_fault_to_mend_must_be_shown_harmless(scripted, tiny, tmp_path):
    (result,) = agmr.analyze(log("ls", "pnpm add left-pad", "ls"), model=tiny, heads="1-0")
    scripted.answer = agent(lambda request: "pnpm" not in prompt(request))
    verdicts = [
        agmr.verify(result, [agmr.Edit("prune", id_)], samples=samples, **scripted.arguments)
        for id_, samples in [("s3", 10), ("s3", 2), ("s0", 10)]
    ]
    assert [(v.accepted, v.unproven) for v in verdicts] == [(True, False), (False, True), (False, False)]


def test_nothing_that_is_sampled_is_executed(scripted, how, tmp_path):
    scripted.answer = lambda r: '{"broken": []}' if is_judging(r) else calling("Bash", command=f"touch {tmp_path}/ran")
    assert agmr.verify(**how, edits=FIX, samples=2).unproven and not (tmp_path / "ran").exists()


def test_samples_that_are_cut_off_or_that_the_server_fails_at_count_for_nothing(scripted, how):
    scripted.replies, scripted.answer = [500] * 3, agent(lambda request: "IMPORTANT" not in prompt(request))
    assert "from 9 of 9 to 0 of 10" in agmr.verify(**how | {"endpoint_model": "another"}, edits=FIX).explanation
    scripted.answer = lambda _: completion("<think>pnpm", "length")
    with pytest.raises(EndpointError, match=r"no sample of step 1 .* cut off"):
        agmr.verify(**how, edits=FIX)
    for wrong, cause in [
        ({"samples": 0}, "at least once"),
        ({"check": False}, "of its own"),
        ({"segment": "s9"}, "s9"),
    ]:
        with pytest.raises(InputError, match=cause):
            agmr.verify(**how, edits=FIX, **wrong)


def test_the_command_shows_each_rate_with_its_interval(scripted, how, cli, tiny_folder):
    scripted.answer = agent(lambda request: "pnpm" not in request["messages"][-1]["content"])
    arguments = ("explain", how["episode"], "--store", how["store"], "--model", tiny_folder, *scripted.flags)
    code, out, _ = cli(*arguments)
    assert code == 0 and "s0 repeated" in out and "0% to 28%" in out and "missed: At step 1 on m" in out
    assert json.loads(cli(*arguments, "--json")[1])["resampled"]["logged"] == {"hits": 10, "samples": 10}
