"""The guided search. A scripted model whose every vote is known serves for its logic."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import VotingModel, WordEmbedder, scripted_settings, write_topics
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr import Edit
from agmr.app.runtime.guided import table_cases
from agmr.app.runtime.journals import stored_journal
from agmr.interp.agent.cases import placed
from agmr.interp.agent.rollout import Agent, rollout
from agmr.interp.context.edits import net_edits
from agmr.interp.envs.dataset import Dataset
from agmr.interp.errors import InputError
from agmr.interp.evidence.probes import leads, probe
from agmr.interp.repair.rankers import make_ranker
from agmr.interp.repair.search import Search

# Every line is true, and only the model's insides tell which of these four drowns the other topics.
LOUD = ("- soft kiwi -> fruit", "- ripe lime -> fruit", "- loud date -> fruit", "- sweet yam -> fruit")


def searched(folder, *extra, ranker="influence", model=None, store=None, **how):
    env, model = Dataset(**write_topics(folder, *extra)), model or VotingModel()
    cases, embedder = table_cases(env, folder / "data.csv", "train"), WordEmbedder()
    journal = stored_journal(store, model.info, cases)
    search = Search(
        model, embedder, make_ranker(ranker, model, embedder), place=partial(placed, env), journal=journal, **how
    )
    return search.repair(cases)


def texts(repair):
    return [segment.text for segment in repair.memory.segments]


def test_influence_finds_a_true_line_that_harms_and_the_text_cannot_tell_it(tmp_path):
    guided = searched(tmp_path, *LOUD, budget=850)
    assert (guided.right_before, guided.right_after) == (4, 12) and LOUD[2] not in texts(guided)
    (kept,) = guided.kept
    assert (kept.kind, len(kept.verdict.fixed), kept.verdict.broken) == ("prune", 8, ())
    assert min(kept.worth, key=kept.worth.get) == "s14"
    assert kept.verdict.token_change == guided.tokens_after - guided.tokens_before < 0 and guided.spent <= 850
    (blind,) = searched(tmp_path, *LOUD, ranker="text", budget=850).kept
    assert len({blind.worth[id_] for id_ in ("s12", "s13", "s14", "s15")}) == 1


def test_the_text_corrects_a_false_line_before_any_gradient_is_paid_for(tmp_path):
    found = searched(tmp_path, "- owl -> tool")
    assert [(kept.kind, kept.worth) for kept in found.kept] == [("correct", {})]
    assert texts(found)[-1] == "- owl -> bird" and found.right_after == 12


def test_nothing_is_kept_where_nothing_fails_or_no_edit_helps(tmp_path):
    class Deaf(VotingModel):
        def log_odds(self, ids, spans, bias):
            return {"fruit": 1, "tool": 0, "bird": 0}

    sound, deaf = searched(tmp_path), searched(tmp_path, model=Deaf(), budget=10**6)
    assert (sound.tried, sound.right_before) == (0, 12)
    assert deaf.kept == () and deaf.tried > 6 and deaf.spent < 10**6


def test_an_added_case_does_not_count_as_its_own_fix(tmp_path):
    options = write_topics(tmp_path)
    with (tmp_path / "data.csv").open("a") as file:
        file.write("\nheron,bird,train")  # no line knows it, and no other row gains from one that does
    env, model = Dataset(**options), VotingModel()
    ranker = make_ranker("influence", model, WordEmbedder())
    found = Search(model, WordEmbedder(), ranker, budget=10**6, place=partial(placed, env)).repair(
        table_cases(env, tmp_path / "data.csv", "train")
    )
    assert found.right_before == 12 < found.cases and found.kept == ()


def test_slimming_cuts_what_no_case_needs(tmp_path):
    idle = [f"- {word} -> tool" for word in ("rake", "hoe", "pick", "vice", "file2", "awl")]
    found = searched(tmp_path, *idle, max_memory_tokens=60)
    assert found.tokens_before == 90 and found.tokens_after <= 60 and found.right_after == 12
    with pytest.raises(InputError, match="no segment would be left"):
        searched(tmp_path, max_memory_tokens=2)


def test_a_budget_too_small_for_one_check_is_refused_before_the_model_reads(tmp_path):
    with pytest.raises(InputError, match="budget of 500 tokens is too small for one check"):
        searched(tmp_path, *LOUD, model=(model := VotingModel()), budget=500)
    assert model.tokens_read == 0


def test_a_killed_search_resumes_to_the_same_result(tmp_path):
    class Killed(VotingModel):
        def score(self, readings, bias=()):
            if not len(bias) and len(readings[0].spans) < 16:
                raise KeyboardInterrupt
            return super().score(readings, bias)

    store, whole, resumed = agmr.open_store(tmp_path / "store"), VotingModel(), VotingModel()
    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path, *LOUD, model=Killed(), store=store)
    assert searched(tmp_path, *LOUD, model=resumed, store=store) == searched(tmp_path, *LOUD, model=whole)
    assert 0 < resumed.tokens_read < whole.tokens_read / 10 and store.check() == []


def test_eval_compares_the_searches_on_held_out_rows_and_resumes(tmp_path):
    settings = scripted_settings(env_options=write_topics(tmp_path, *LOUD), min_similarity=None, budget=850)
    how = {"store": tmp_path / "store", "tasks": 12, "train_tasks": 12, "settings": settings}
    found = agmr.evaluate("dataset", "traj,guided,guided-text,guided-random", model=VotingModel(), **how)
    rewards = {name: round(score.reward) for name, score in found.methods.items()}
    assert rewards["traj"] == 33 and rewards["guided"] == 100 > rewards["guided-random"]
    log = agmr.open_store(tmp_path / "store").memories.log(f"{found.run}-guided.memory")
    assert len(log) == 2 and "prune s14" in log[1].reason
    assert agmr.evaluate("dataset", list(rewards), model=(model := VotingModel()), **how) == found
    assert model.tokens_read == 0


def test_gepa_keeps_what_its_reflecting_model_writes_only_if_it_is_better(tmp_path):
    from agmr.interp.repair.checks import Journal
    from agmr.interp.repair.reflective import Gepa

    env = Dataset(**write_topics(tmp_path, *LOUD))
    cases, lines = table_cases(env, tmp_path / "data.csv", "train"), (tmp_path / "memory.md").read_text()

    def repaired(text):
        prompts = []
        gepa = Gepa(
            VotingModel(), partial(placed, env), Journal(), 3000, lambda p: prompts.append(p) or f"```\n{text}\n```"
        )
        memory = gepa.repair(cases)
        assert LOUD[2] in prompts[0] and "Wrong. The right action is" in prompts[0]
        return [segment.text for segment in memory.segments]

    assert LOUD[2] not in repaired(lines.replace(LOUD[2], ""))
    assert repaired("- loud gull -> bird") == lines.splitlines()


def test_a_margin_is_positive_exactly_where_the_agent_chooses_right(model, tmp_path):
    answers = ["card lost", "card late", "card", "pin blocked", "transfer"]
    rows = [(f"{start} {answer}", answer) for answer in answers for start in ("Help:", "Not about a transfer, but")]
    (tmp_path / "d.jsonl").write_text(
        "\n".join(json.dumps({"input": i, "answer": a, "split": "train"}) for i, a in rows)
    )
    (tmp_path / "m.md").write_text("# Cards\n\n- It never came -> card late\n\n# Other\n\n- Send money -> transfer")
    env = Dataset(tmp_path / "d.jsonl", tmp_path / "m.md")
    cases = table_cases(env, tmp_path / "d.jsonl", "train")
    played = [rollout(Agent(model, ((0, 0),)), env, case.episode.task, case.episode.memory).episode for case in cases]
    assert "# Other\n- Send" in played[0].messages[0].content
    assert (leads(model, [probe(model, case) for case in cases]) > 0).tolist() == [e.success for e in played]
    assert 0 < np.mean([episode.success for episode in played]) < 1


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "correct", "prune"]), st.integers(0, 9), st.sampled_from("xyz")), max_size=6
    )
)
def test_net_edits_make_the_same_text_and_name_only_the_first_segments(choices):
    memory = edited = agmr.from_steps("m", "", [(f"step {n}", "seen") for n in range(7)])
    for kind, place, text in choices:
        edited = agmr.apply_edits(edited, [Edit(kind, edited.segments[place % len(edited.segments)].id, text)])
    edits = net_edits(memory, edited)
    assert {edit.segment for edit in edits} <= {"", *(segment.id for segment in memory.segments)}
    assert [replace(s, id="") for s in agmr.apply_edits(memory, edits).segments] == [
        replace(s, id="") for s in edited.segments
    ]


def test_two_searches_at_once_keep_each_others_measurements(tmp_path):
    env, store = Dataset(**write_topics(tmp_path)), agmr.open_store(tmp_path / "store")
    cases = table_cases(env, tmp_path / "data.csv", "train")
    first, second, later = (stored_journal(store, VotingModel.info, cases) for _ in range(3))
    assert (first.recall("a", lambda: 1), second.recall("b", lambda: 2)) == (1, 2)
    assert [later.recall(key, lambda: 0) for key in "abc"] == [1, 2, 0]
