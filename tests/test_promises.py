"""Every released store opens whole. Never rewrite a store in `kept/`."""

import tarfile
from pathlib import Path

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
    assert store.verdicts(log.id)[0].decision == "committed" and store.source(log.id).name == "AGENTS.md"
    (trial,) = store.trials()
    assert trial.committed and store.memories.log(trial.memory)[-1].trial == trial
    assert agmr.apply_edits(store.memories.get(trial.memory, "1"), trial.edits) == store.memories.get(trial.memory)
    (run,) = store.runs()
    assert {scored.method: scored.rows[0].reward for scored in run.scored()} == {"agmr": 100, "hybrid": 0}
    heads = store.heads(*store.head_keys())
    assert heads.scores.shape == (3, 4)
    assert store.head_keys() == [
        heads_key(heads.model, heads.method, heads.query, generate_examples(heads.supervision))
    ]
    assert agmr.export(log.id, "patch", store=tmp_path).startswith(b"---")
