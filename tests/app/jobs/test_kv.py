"""The kv policy from `eval` to the evidence on its episodes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import VotingModel, WordEmbedder, scripted_settings, write_topics

import agmr
from agmr.app.jobs.analyze import read_episode
from agmr.app.runtime.journals import stored_journal
from agmr.app.viewer.app import build_app
from agmr.app.viewer.launcher import Launcher
from agmr.app.viewer.site import Site, ViewedStore
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError
from agmr.interp.policies.external import KeyValues
from agmr.interp.policies.read import Vector
from agmr.interp.records import Case

KV, VECTOR = "kv+read-only", "vector+read-only"


def played(model, folder, methods=(VECTOR, KV), k=3, store="store", tasks=3, **changes):
    """Each method's episodes."""
    changes = {"heads": "1-0,2-3", "batch": 1, "env_options": write_topics(folder), **changes}
    settings = scripted_settings(policy_options={"k": k, "min_cosine": -1}, **changes)
    rows = agmr.evaluate("dataset", methods, model=model, store=folder / store, tasks=tasks, settings=settings).rows
    kept = agmr.open_store(folder / store)
    return [[kept.get(row.episode) for row in rows if row.method == method] for method in methods]


def in_prompt(result):
    return replace(result.episode, placements=tuple(replace(p, external=False) for p in result.episode.placements))


@pytest.fixture(scope="module")
def external(tiny, tmp_path_factory):
    return played(tiny, tmp_path_factory.mktemp("kv"), [KV])[0]


def assert_same(results, others):
    for one, other in zip(results, others, strict=True):
        assert (one.segments, one.steps) == (other.segments, other.steps)
        np.testing.assert_allclose(one.matrix, other.matrix, rtol=1e-3)


def test_with_one_entry_an_episode_is_that_of_vector_under_its_own_id(tiny, tmp_path):
    plain, found = played(tiny, tmp_path, k=1)
    assert_same(plain, found)
    assert [len(r.episode.external) for r in (*plain, *found)] == [0, 0, 0, 1, 1, 1]
    assert not {r.id for r in plain} & {r.id for r in found}


@pytest.mark.parametrize("scale", [{"batch": 3}, {"workers": 1, "batch": 2}], ids=["a batch", "ray"])
def test_a_batch_and_ray_play_the_same_episodes_and_fill_the_store(external, tiny, tmp_path, scale):
    (found,) = played(tiny, tmp_path, [KV], **scale)
    assert_same(found, external)
    assert [r.id for r in found] == [r.id for r in external]
    assert len(list(tmp_path.glob("store/keys/*/*"))) == len({id_ for r in found for id_ in r.episode.external})
    assert agmr.open_store(tmp_path / "store").check() == []


def test_evidence_on_a_stored_episode_is_of_its_external_entries(external, tiny):
    result, u = external[0], external[0].utilization
    tiny.forget()
    again, plain = (read_episode(tiny, own, u.heads, u.query, None) for own in (result.episode, in_prompt(result)))
    assert_same([again], [result])
    assert again.id != plain.id and not np.allclose(plain.matrix, result.matrix, rtol=1e-2)
    assert "Segments given as stored keys and values: 3." in agmr.export(result, "html").decode()
    own, other = (one.to_dict(tokens=True) for one in (again, plain))
    assert own["steps"] == other["steps"] and (len(own["external"]), other["external"]) == (3, [])
    for evidence in (
        lambda one: agmr.explain(one, model=tiny).influence.values,
        lambda one: agmr.ablate(one, model=tiny).ablation.drops,
        lambda one: agmr.ablate(one, model=tiny, method="remove").ablation.drops,
        lambda one: agmr.steer(one, {one.segments[0].id: 2}, model=tiny).matrix,
    ):
        assert np.isfinite(found := evidence(result)).all() and not np.allclose(found, evidence(plain), rtol=1e-2)
    effects, drops = (
        agmr.explain(result, 0, model=tiny).segments,
        agmr.ablate(result, model=tiny, method="remove").ablation.drops,
    )
    errors = [e.removed + drop for e, drop in zip(effects, drops[:, 0], strict=True) if e.removed is not None]
    assert len(errors) >= 2 and errors == pytest.approx([0] * len(errors), abs=1e-3) and all(e.masked for e in effects)


def test_the_viewer_has_a_row_for_each_external_entry(external, tmp_path):
    store, result = ViewedStore(tmp_path), external[0]
    store.put(result)
    client = build_app(Site(store, Launcher(store), "", None, local=True)).server.test_client()
    assert [
        row["id"] for row in client.get(f"/data/matrix?episode={result.id}").json["rows"]
    ] == result.episode.external


def test_an_edit_leaves_entries_external_and_a_search_keeps_its_own_journal(external, tmp_path):
    result, store = external[0], agmr.open_store(tmp_path)
    first, second, _ = result.episode.external
    edits = [agmr.Edit("prune", first), agmr.Edit("correct", second, "- a -> b"), agmr.Edit("add", "", "- c -> d")]
    assert len(edit_episode(result.episode, edits).external) == 3
    assert edit_episode(in_prompt(result), edits).external == []
    journals = (stored_journal(store, result.model, [Case(own, 0)]) for own in (result.episode, in_prompt(result)))
    assert [journal.recall("check", lambda n=n: n) for n, journal in enumerate(journals)] == [0, 1]


def test_standing_rules_stay_in_the_prompt_and_training_episodes_are_diagnosed(tiny, tmp_path):
    (tmp_path / "AGENTS.md").write_text("- Be brief.\n")
    options = {"library": [str(tmp_path / "AGENTS.md")], "heads": "1-0", "policy_options": {"k": 2, "min_cosine": -1}}
    settings = scripted_settings(env_options=write_topics(tmp_path), **options)
    agmr.evaluate("dataset", "kv", model=tiny, store=tmp_path / "s", tasks=1, train_tasks=4, settings=settings)
    store = agmr.open_store(tmp_path / "s")
    results = [store.get(summary.id) for summary in store.episodes()]
    assert len(results) == 5 and any(result.findings for result in results)
    assert all(r.episode.external == [s.id for s in r.segments if s.text != "- Be brief."] != [] for r in results)


def test_what_takes_only_text_is_refused(external, scripted, tmp_path):
    with pytest.raises(InputError, match="scripted takes no stored keys"):
        played(VotingModel(), tmp_path, [KV], heads="0-0")
    with pytest.raises(InputError, match="an endpoint takes only text"):
        agmr.explain(external[0], 0, **scripted.arguments)
    assert scripted.requests == []
    with pytest.raises(InputError, match="no chosen policy takes the option archive"):
        agmr.evaluate(methods="kv", settings=agmr.Settings(policy_options={"archive": "x"}))


def test_the_index_finds_what_an_exact_search_finds():
    class Drawn:
        def embed(self, texts):
            vectors = np.stack([np.random.default_rng(int(text)).normal(size=16) for text in texts])
            return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    kinds = ("semantic", "episodic", "procedural")
    entries = [agmr.Entry(f"e{n}", str(n), kinds[n % 3], tags={"odd": str(n % 2)}) for n in range(600)]
    library, sizes = agmr.Library(entries, Drawn()), set()
    for options in ({"k": 5}, {"k": 5, "filters": {"odd": "1"}}, {"k": 900}, {"filters": {"odd": "no"}}):
        for request in map(agmr.Request, ("1000", "1001", "1002")):
            found = KeyValues(**options).read(request, library, ())
            assert found == Vector(**options).read(request, library, ())
            sizes.add(len(found))
    assert {0, 10} < sizes and KeyValues().read(request, agmr.Library([], WordEmbedder()), ()) == []


def test_the_benchmark_scores_times_and_weighs(bench, tiny_folder, data):
    how = ("kv", "--model", tiny_folder, "--data", data / "labelled", "--entries", 77, "--timed", 2)
    code, out, _ = bench(*how, "--tasks", 2, "--heads", "0-0", "--split", "dev", "--json")
    report = json.loads(out)
    assert code == 0 and report["tasks"] == 2 and {"vector", "kv"} < report["reward"].keys()
    read = {way: own["tokens"] for way, own in report["first_token"].items()}
    assert 0 < read["kv"] < read["vector"] / 2
    assert report["entry_bytes"] > 5 * 3 * 2 * 16 * 4  # 5 tokens of 3 layers' keys and values, in float32
    code, _, error = bench(*how, "--entries", 9999)
    assert code == 2 and "entries" in error
