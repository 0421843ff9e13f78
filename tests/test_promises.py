"""Every released store opens whole. Never rewrite a store in `kept/`."""

import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest
from helpers import ScriptedModel, WordEmbedder, as_built_in, scripted_refine, scripted_settings

import agmr
from agmr.app.jobs.analyze import log_key
from agmr.app.runtime.head_choice import heads_key
from agmr.interp.heads.supervision import generate_examples

KEPT = Path(__file__).parent / "kept"


def test_a_store_of_format_1_opens_whole(tmp_path):
    with tarfile.open(KEPT / "store-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = agmr.open_store(tmp_path)
    assert store.check() == [] and not store.listing().damaged
    results = [store.get(summary.id) for summary in store.episodes()]
    assert len(results) == len(list(tmp_path.glob("episodes/*.h5"))) > 0
    (log,) = (result for result in results if result.proxy)
    assert log.segments[2].text.startswith("- Never renew") and log.ablation.drops.shape == log.matrix.shape == (5, 3)
    # Or an upgrade would measure every stored log again, under another id.
    assert log_key(log.model, log.utilization.heads, log.utilization.query, log.episode) == log.id
    assert (
        agmr.history(log.id, store=store).entries[0].decision == "committed"
        and store.source(log.id).name == "AGENTS.md"
    )
    (trial,) = store.trials()
    assert trial.accepted and store.memories.log(trial.memory_name)[-1].verdict == trial
    assert agmr.apply_edits(store.memories.get(trial.memory_name, "1"), trial.edits) == store.memories.get(
        trial.memory_name
    )
    (run,) = store.runs()
    assert {scored.method: scored.rows[0].reward for scored in run.scored()} == {"agmr": 100, "hybrid": 0}
    heads = store.heads(*store.head_keys())
    assert heads.scores.shape == (3, 4)
    assert store.head_keys() == [
        heads_key(heads.model, heads.method, heads.query, generate_examples(heads.supervision))
    ]
    assert agmr.export(log.id, "patch", store=tmp_path).startswith(b"---")


@pytest.fixture
def shown(cli):
    """Unpacks a project whose store e5e42f3 wrote, and gives what that release's commands printed of it."""
    with tarfile.open(KEPT / "store-1-with-history.tar.xz") as archive:
        archive.extractall(filter="data")
    return json.loads(Path("shown.json").read_text())


def holds(today, then):
    """Fields may have been added. The remark on edits that were kept against the evidence may stand or not."""
    if isinstance(then, dict):
        return all(name in today and holds(today[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(today) == len(then) and all(map(holds, today, then))
    return today == then or (isinstance(then, str) and then.startswith(f"{today} ") and then.endswith(" on request."))


def test_a_store_with_a_history_shows_what_its_release_showed(cli, shown):
    before = {path: path.read_bytes() for path in Path(".agmr").rglob("*.*") if path.is_file()}
    store = agmr.open_store()
    assert store.check() == [] and {summary.id for summary in store.episodes()} == shown["exports"].keys()
    history = json.loads(cli("history", "--json")[1].replace(f"{Path.cwd()}/", ""))
    assert holds(history, shown["history"]) and not holds(history, {"files": [{"entries": []}]})
    for name, log in shown["logs"].items():
        assert holds(json.loads(cli("memory", "log", name, "--json")[1]), log), name
    for id_, evidence in shown["exports"].items():
        assert holds(json.loads(agmr.export(id_, "json")), evidence), id_
    assert agmr.export(shown["log"], "patch").decode() == shown["patch"]
    assert all(path.read_bytes() == content for path, content in before.items() if path.name != "index.json")


def test_work_goes_on_in_a_store_with_a_history(shown, monkeypatch):
    as_built_in(monkeypatch, WordEmbedder)
    assert holds(json.loads(json.dumps(asdict(scripted_refine(".agmr", tasks=2, gate="paper")))), shown["refinement"])
    model = ScriptedModel()
    (trial,) = agmr.refine(model=model, tasks=1, bank="killed", settings=scripted_settings(gate="paper")).trials
    assert trial.committed and model.episodes == 0  # its draft was stored, and the run was then killed
    agmr.undo(next(entry for entry in agmr.history().entries if entry.edits[0].text == "- Be polite."))
    agmr.apply(shown["log"])
    assert Path("AGENTS.md").read_text().endswith("- Keep replies polite.\n- Cite files.\n- Be brief.\n- Lint twice.\n")
    for _ in range(2):
        agmr.undo_apply()
    assert Path("AGENTS.md").read_text().endswith("- Be polite.\n- Cite files.\n- Be brief.\n- Lint.\n")
    assert agmr.open_store().check() == []
