"""Shortening, the choice of steps, estimates, and folders in which some episodes cannot be measured."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import save_tiny

import agmr
from agmr.app.jobs.analyze import log_key
from agmr.app.jobs.estimate import loads
from agmr.app.jobs.measure_step import holds_its_log, measure_step
from agmr.app.render.grid import grid_of
from agmr.cache.store import Store
from agmr.interp.context.clip import ELLIPSIS, clip_message
from agmr.interp.context.fit import Extent
from agmr.interp.context.prompt import action_text, episode_prompts, prompts_of
from agmr.interp.context.rough import size
from agmr.interp.context.shorten import measured_steps
from agmr.interp.context.steps import as_logged, format_steps, named_steps
from agmr.interp.endpoint.conversation import turn_request
from agmr.interp.errors import InputError, PromptTooLongError
from agmr.interp.records import Message, ToolCall
from agmr.interp.repair.resampled import with_prompt
from benchmarks.long_logs import bench_length, bench_shortening, compared

RULES = "- Run the tests first.\n- Never read a locked file.\n- Keep answers short.\n"
HEADS, CONTEXT = ((1, 0),), 3000


def session(turns=120, failed=(37, 90), system=RULES):
    log = [{"role": "system", "content": system}, {"role": "user", "content": "Fix the build."}]
    for n in range(turns):
        call = {"id": f"c{n}", "function": {"name": "read", "arguments": json.dumps({"file": f"part{n}"})}}
        output = f"{'Error: locked file' if n in failed else 'Start'} of output {n}. {'word ' * 400}End of output {n}."
        log += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": output},
            *[{"role": "user", "content": "Now the docs."}] * (n == 50),
        ]
    return log


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    return save_tiny("llama", tmp_path_factory.mktemp("narrow"), max_position_embeddings=CONTEXT)


@pytest.fixture(scope="module")
def tiny(tiny_folder):
    return agmr.load_model(tiny_folder, device="cpu")


@pytest.fixture(scope="module")
def short(tiny, store):
    (result,) = agmr.analyze(session(), model=tiny, heads=HEADS, budget=1500, store=store)
    return result


def test_a_long_log_keeps_its_rules_task_failures_and_step_numbers(tiny, short):
    steps = measured_steps(short.episode)
    assert {0, 37, 90} < set(steps) and len(steps) < 10
    assert short.matrix.shape == (3, 120) and np.flatnonzero(~np.isnan(short.matrix).all(axis=0)).tolist() == steps
    assert short.matrix[:, steps].min() > 0 and short.findings[0].step == 37
    assert short.episode.notes[-1].endswith(f"of 120 steps, with 2 of the 2 that failed: {format_steps(steps)}")
    text = tiny.tokenizer.decode(short.prompts[90].ids)
    wanted = (RULES.strip(), "Fix the build.", "Now the docs.", "Start of output 89.", "End of output 89.", "part90")
    assert all(part in text for part in wanted)
    assert "word " * 100 not in text and text.count("<tool_call>") == text.count("<tool_response>") + 1


def test_a_step_is_read_whole_wherever_it_fits_and_any_other_is_marked(tiny):
    (log,) = agmr.read_logs(session(12))
    whole = prompts_of(tiny.tokenizer, log)
    (result,) = agmr.analyze(session(12), model=tiny, heads=HEADS, steps="all")
    fits = [len(prompt.ids) <= CONTEXT for prompt in whole]
    assert 3 < sum(fits) < 12 and [a == b for a, b in zip(whole, result.prompts, strict=True)] == fits
    assert [not step["shortened"] for step in result.to_dict()["steps"]] == fits
    assert result.episode.notes == (f"shortened, since they do not fit the model: steps {sum(fits)}-11",)
    assert ["*" not in label for label in grid_of(result).columns] == fits


def test_a_smaller_budget_measures_fewer_steps_and_those_before_a_whole_one_are_free(tiny):
    (log,) = agmr.read_logs(session(6))
    chosen = [Extent(budget=budget).fitted(tiny.tokenizer, log, CONTEXT) for budget in (1, 1000, 8192)]
    assert [measured_steps(episode) for episode in chosen] == [[0], [0, 1, 2], [0, 1, 2, 3, 4, 5]] and chosen[2] == log
    assert measured_steps(Extent(step=4, budget=1).fitted(tiny.tokenizer, log, CONTEXT)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("window", [False, 1500])
def test_a_column_does_not_depend_on_which_other_steps_are_measured(tiny, window):
    alone, among = (
        agmr.analyze(session(50), model=tiny, heads=HEADS, steps=steps, window=window)[0]
        for steps in ("2,37", "0-3,20,36-38")
    )
    assert alone.id == among.id and [alone.prompts[t] == among.prompts[t] for t in (2, 20, 37)] == [True, False, True]
    for scale in ("raw", "per-token", "share"):
        np.testing.assert_allclose(alone.scaled(scale)[:, [2, 37]], among.scaled(scale)[:, [2, 37]], rtol=1e-3)


def test_one_more_step_adds_to_the_same_episode_and_only_that_one_is_read(tiny, tmp_path):
    how = {"model": tiny, "heads": HEADS}
    (first,) = agmr.analyze(session(50), steps="1,37", store=tmp_path, **how)
    assert agmr.ablate(first.id, model=tiny, store=tmp_path).is_ablated
    tiny.forget()
    before = tiny.tokens_read
    (second,) = agmr.analyze(session(50), steps="20", store=tmp_path, **how)
    assert tiny.tokens_read - before == len(second.prompts[20].ids) - 1 and not second.is_ablated
    opened = agmr.open_store(tmp_path)
    third, (at_once,) = measure_step(second, 45, opened, tiny), agmr.analyze(session(50), steps="1,20,37,45", **how)
    assert [summary.id for summary in opened.episodes()] == [first.id] and opened.check() == []
    assert third.episode == at_once.episode == opened.get(first.id).episode and third.findings == first.findings
    for name in ("attention", "token_attention", "split", "prompt_tokens", "arrival"):
        np.testing.assert_allclose(getattr(third.utilization, name), getattr(at_once.utilization, name), atol=1e-5)
    drops = agmr.ablate(first.id, model=tiny, store=tmp_path).ablation.drops
    assert np.flatnonzero(~np.isnan(drops[0])).tolist() == [1, 20, 37, 45]


def test_steps_that_another_process_adds_meanwhile_are_not_lost(tiny, tmp_path, monkeypatch):
    how, put = {"model": tiny, "heads": HEADS, "store": tmp_path}, Store.put_steps

    def overtaken(store, analysis):
        monkeypatch.undo()
        agmr.analyze(session(3), steps=[0], **how)
        return put(store, analysis)

    monkeypatch.setattr(Store, "put_steps", overtaken)
    (result,) = agmr.analyze(session(3), steps=[2], **how)
    assert measured_steps(agmr.open_store(tmp_path).get(result.id).episode) == [0, 2]


def test_the_stored_episode_gives_the_same_prompts_to_ablate_verify_and_export(tiny, short, store):
    stored = agmr.open_store(store).get(short.id)
    assert tuple(episode_prompts(tiny, stored.episode)) == short.prompts
    drops = agmr.ablate(short.id, model=tiny, segments=["s1"], store=store).ablation.drops[1]
    assert np.flatnonzero(np.nan_to_num(drops)).tolist() == measured_steps(short.episode)
    verdict = agmr.verify(short.id, [agmr.Edit("prune", "s2")], wanted="Stop.", step=90, model=tiny, store=store)
    assert verdict.token_change < 0 and verdict.before != verdict.after
    assert all(agmr.export(short.id, format, store=store) for format in ("json", "csv", "svg", "html", "brief"))
    with pytest.raises(InputError, match=r"step 38 .* was not measured.*--steps 38"):
        agmr.contrast(short, "Stop.", step=38, model=tiny)
    sent = json.dumps(turn_request(with_prompt(stored.episode, 38).episode, 38))
    assert "part37" in sent and "part38" not in sent and "word " * 100 not in sent


def test_the_id_is_that_of_the_log_and_only_a_window_that_cuts_changes_it(tiny, short):
    assert short.id == log_key(tiny.info, HEADS, "action", agmr.read_logs(session())[0]) and holds_its_log(short)
    ids = [agmr.analyze(session(3), model=tiny, heads=HEADS, window=window)[0].id for window in (False, True, 600)]
    assert ids[0] == ids[1] != ids[2]
    assert not holds_its_log(replace(short, episode=short.episode.read_again(short.id, "under an edit")))


def test_whole_reads_everything_or_refuses(tiny):
    (episode,) = agmr.read_logs(session(24))
    assert Extent(whole=True).fitted(tiny.tokenizer, episode, 16384) == episode
    assert Extent().fitted(tiny.tokenizer, episode, 16384) != episode
    with pytest.raises(PromptTooLongError, match=f"at most {CONTEXT:,}"):
        agmr.analyze(session(24), model=tiny, heads=HEADS, whole=True)
    with pytest.raises(InputError, match="give one of them"):
        agmr.analyze(session(), model=tiny, heads=HEADS, whole=True, window=True)


def test_steps_of_a_short_log_have_the_columns_of_the_whole(tiny):
    whole, part = (agmr.analyze(SAMPLES / "desk.json", model=tiny, heads=HEADS, steps=own)[0] for own in (None, [1]))
    assert part.id == whole.id and np.isnan(part.matrix[:, [0, 2]]).all()
    np.testing.assert_allclose(part.matrix[:, 1], whole.matrix[:, 1], rtol=1e-3)


def test_the_forms_of_steps():
    (episode,) = agmr.read_logs(session())
    assert named_steps(episode, "3, 5-6,failed,118-,last,119-500") == [3, 5, 6, 37, 90, 118, 119]
    for bad, cause in [
        ("3;4", "cannot read '3;4'"),
        ([-1], "cannot read"),
        ("120", "no step 120"),
        ("9-3", "names no"),
    ]:
        with pytest.raises(InputError, match=cause):
            named_steps(episode, bad)


@pytest.mark.parametrize("extent", [Extent("55,61,119"), Extent(window=2000, steps="55,62-64,80")])
def test_what_a_compaction_hid_stays_hidden(tiny, extent):
    (episode,) = agmr.read_logs(session())
    hidden = tuple(range(2, episode.steps[60].message))
    steps = tuple(replace(step, dropped=hidden) if t >= 60 else step for t, step in enumerate(episode.steps))
    fitted = extent.fitted(tiny.tokenizer, replace(episode, steps=steps), 16384)
    assert as_logged(fitted).steps == steps
    texts = {t: tiny.tokenizer.decode(p.ids) for t, p in enumerate(prompts_of(tiny.tokenizer, fitted)) if p.ids}
    late = [text for t, text in texts.items() if t >= 60]
    assert late and not any("Now the docs." in text or "part59" in text or "part37" in text for text in late)


def test_the_text_around_the_rules_is_elided_and_the_rules_are_not(tiny, tmp_path):
    (tmp_path / "AGENTS.md").write_text(RULES)
    log = session(2, system=f"{'before ' * 20000}\n\n{RULES}\n{'after ' * 20000}")
    (result,) = agmr.analyze(log, model=tiny, heads=HEADS, memory=tmp_path / "AGENTS.md")
    last = result.prompts[-1]
    assert [tiny.tokenizer.decode(last.ids[s.start : s.stop]) for s in last.segments.values()] == RULES.splitlines()
    assert len(last.ids) < 1200


def test_a_short_context_cuts_further(tmp_path):
    model = agmr.load_model(save_tiny("qwen2", tmp_path, max_position_embeddings=400), device="cpu")
    (result,) = agmr.analyze(session(), model=model, heads=HEADS)
    assert max(len(prompt.ids) for prompt in result.prompts) <= 400 and result.matrix[:, 37].min() > 0


@given(text=st.text(), repeat=st.sampled_from([1, 300]))
def test_a_clipped_turn_is_small_and_keeps_its_form(text, repeat):
    call = ToolCall("write", json.dumps({"file": "a.py", "text": text * repeat, "lines": [text] * repeat}))
    (clipped,) = clip_message(Message("assistant", text * repeat, (call,)), 100).tool_calls
    arguments = json.loads(clipped.arguments)
    assert arguments["file"] == "a.py" and size(arguments["text"]) < 120
    turn = clip_message(Message("assistant", f"Thought: {'hm ' * 500}\nAction: go"), 100)
    assert action_text(turn) == "go" and ELLIPSIS in turn.content


def test_progress_counts_what_is_left_and_a_second_run_resumes(tiny, short, store, monkeypatch):
    monkeypatch.setattr("agmr.interp.ticks.PAUSE", 0)
    told = []
    tiny.forget()
    before = tiny.engine.tokens_read
    (again,) = agmr.analyze(session(), model=tiny, heads=HEADS, budget=1500, store=store)
    assert again.id == short.id and tiny.engine.tokens_read == before
    agmr.analyze(session(99), model=tiny, heads=HEADS, progress=lambda done, total, _: told.append((done, total)))
    done = [own for own, total in told if total]
    assert done == sorted(done) and done[-1] > 2000 and told[-1][1] == pytest.approx(tiny.tokens_read - before, abs=30)


def test_an_estimate_knows_the_models_context_and_learns_its_speed(tiny, short, tmp_path, monkeypatch):
    monkeypatch.setenv("AGMR_CACHE", str(tmp_path))
    how = {"model": tiny.info.name, "budget": 1500}
    (first,) = agmr.estimate(session(), heads=HEADS, **how)
    assert list(first.steps) == measured_steps(short.episode) and first.notes == short.episode.notes
    (load,) = loads([short.prompts])
    assert first.tokens == pytest.approx(load.tokens, rel=0.3) and first.log_tokens > 48_000
    monkeypatch.setattr("agmr.app.jobs.analyze.perf_counter", iter([0, 7, 10, 110]).__next__)
    agmr.analyze(session(), model=tiny, heads=HEADS, budget=1500)  # by this clock, it reads for 100 s
    second, deeper, unknown = (agmr.estimate(session(), heads=heads, **how)[0] for heads in (HEADS, "2-0", None))
    assert second.timed and not first.timed and second.seconds == pytest.approx(108, rel=0.3)
    assert deeper.seconds - 8 == pytest.approx(1.5 * (second.seconds - 8)) and unknown.seconds > deeper.seconds


def test_the_command_skips_what_a_folder_cannot_give(cli, tiny_folder, tmp_path):
    (tmp_path / "logs").mkdir()
    for name, log in {"long": session(), "bare": session(2)[1:], "silent": session(0)}.items():
        (tmp_path / "logs" / f"{name}.json").write_text(json.dumps(log))
    (tmp_path / "logs" / "empty.json").touch()
    model = ("--model", tiny_folder, "--heads", "1-0")
    code, out, err = cli("analyze", "logs", *model, "--steps", "failed", "--json")
    found = json.loads(out)
    assert code == 0 and [episode["task"] for episode in found["episodes"]] == ["long.json"]
    assert [t for t, cell in enumerate(found["episodes"][0]["matrix"][0]) if cell is not None] == [37, 90]
    assert len(found["skipped"]) == 3 and all(f"skipped {s['file']}: {s['reason']}" in err for s in found["skipped"])
    assert (
        "The columns are steps 37,90.\nRead shortened: steps 37,90."
        in cli("analyze", "logs", *model, "--steps", "failed")[1]
    )
    assert cli("analyze", "logs/bare.json", "logs/long.json", *model)[0] == 2
    assert "tokens to read, in about" in cli("analyze", "logs", "--dry-run")[1]


def test_the_command_takes_several_rule_files(cli, tiny_folder, tmp_path):
    for name, text in zip("abc", RULES.splitlines(), strict=True):
        (tmp_path / f"{name}.md").write_text(text)
    (tmp_path / "log.json").write_text(json.dumps(session(2)))
    flags = ("--memory", "a.md", "--memory", "c.md", "--model", tiny_folder, "--heads", "1-0", "--json")
    (episode,) = json.loads(cli("analyze", "log.json", *flags)[1])["episodes"]
    assert [s["source"] for s in episode["segments"]] == ["a.md:1", "c.md:1"] and np.min(episode["matrix"]) > 0


def test_the_benchmarks_count_tokens_and_notice_a_different_top(tiny, short):
    (row,) = bench_shortening(session(6), model=tiny, heads=HEADS).logs
    assert row.tokens[0] > row.tokens[1] and row.steps == 6
    report = bench_length(model=tiny, tokens=20_000, heads=HEADS)
    assert 17_000 < report.log_tokens[0] <= 20_000 and report.tokens_read[0] < 12_000
    opposite = replace(short, utilization=replace(short.utilization, attention=1 / short.utilization.attention))
    same, different = (compared(short, other, (1, 1), (1, 1)) for other in (short, opposite))
    assert (same.same_top, same.moved) == (same.steps, 0) and different.same_top == 0
