"""One viewer for a whole file of tests of the episode page. Each test stores episodes of its own."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ScriptedModel

import agmr
from agmr.app.jobs import worker


class RandomModel(ScriptedModel):
    info = replace(ScriptedModel.info, heads=2, context=1_000_000)

    def attend(self, ids, queries, heads):
        rng = np.random.default_rng(0)
        return (rng.random((len(heads), len(ids)), np.float32) ** 8 / len(ids) for _ in queries)


@pytest.fixture(scope="module", name="viewer")
def shared_viewer(tmp_path_factory):
    with agmr.serve(tmp_path_factory.mktemp("store"), port=0) as viewer:
        yield viewer


@pytest.fixture
def store(viewer):
    return agmr.open_store(viewer._site.store.path)


@pytest.fixture
def jobs(jobs_in_process, store, monkeypatch):
    """Jobs read logs with the random model. This gives the settings of those that the test has started."""
    earlier = {job.id for job in store.jobs()}
    monkeypatch.setattr(worker, "load_model", lambda _: RandomModel())
    return lambda: [job.spec().settings for job in store.jobs() if job.id not in earlier]
