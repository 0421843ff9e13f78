"""What the first release's users meant when they named no model."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ScriptedModel, WordEmbedder

import agmr
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.settings import DEFAULT_MODEL, EARLIER_MODEL, quiet
from agmr.cache.files import seal
from agmr.interp.heads.published import SHIPPED


@pytest.fixture(autouse=True)
def _scripted_models(monkeypatch):
    def load(name, **_):
        model = ScriptedModel()
        model.info = replace(model.info, name=str(os.fspath(name)))
        return model

    monkeypatch.setattr("agmr.app.setup.models.load_model", load)
    monkeypatch.setattr(
        "agmr.app.runtime.head_choice.SHIPPED",
        {(name, "1", "action"): ((0, 0),) for name in (DEFAULT_MODEL, EARLIER_MODEL)},
    )


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ([], DEFAULT_MODEL),
        (["--heads", "0-0"], EARLIER_MODEL),
        (["--heads", "0-0", "--model", "".join(DEFAULT_MODEL)], DEFAULT_MODEL),
    ],
)
def test_numbered_heads_with_no_model_mean_the_earlier_default(cli, flags, name):
    turns = (("system", "Be brief."), ("user", "Go?"), ("assistant", "Yes."))
    Path("log.json").write_text(json.dumps([{"role": role, "content": text} for role, text in turns]))
    assert f'"model": "{name}"' in cli("analyze", "log.json", "--json", *flags)[1]


def test_a_run_of_the_first_release_resumes_on_its_model(tmp_path):
    how = {"store": tmp_path, "tasks": 1, "settings": agmr.Settings(embedder=WordEmbedder())}
    began = agmr.refine(model=EARLIER_MODEL, **how)
    assert agmr.refine(**how).run != began.run  # this release began it, so its model was the user's own choice
    run = agmr.open_store(tmp_path).run(began.run)
    (run.folder / "spec.json").write_bytes(seal(replace(run.spec(), default_model="")))
    assert agmr.refine(**how) == began
    assert agmr.run(seed=1, **how)[0].model.name == DEFAULT_MODEL


def test_the_shipped_heads_are_those_that_the_default_model_scores(monkeypatch):
    monkeypatch.undo()
    model = agmr.load_model(device="cpu")
    assert pick_heads(model, None, "action", None, quiet) in SHIPPED.values() and model.tokens_read < 10
    assert set(agmr.find_heads(model).top()) == set(pick_heads(model, None, "action", None, quiet))
