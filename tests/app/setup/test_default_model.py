"""The model that is meant when none is named."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ScriptedModel

import agmr
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.settings import DEFAULT_MODEL, quiet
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
        {(name, "1", "action"): ((0, 0),) for name in (DEFAULT_MODEL, "other")},
    )


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ([], DEFAULT_MODEL),
        (["--heads", "0-0"], DEFAULT_MODEL),
        (["--heads", "0-0", "--model", "other"], "other"),
    ],
)
def test_numbered_heads_with_no_model_mean_the_default_model(cli, flags, name):
    turns = (("system", "Be brief."), ("user", "Go?"), ("assistant", "Yes."))
    Path("log.json").write_text(json.dumps([{"role": role, "content": text} for role, text in turns]))
    assert f'"model": "{name}"' in cli("analyze", "log.json", "--json", *flags)[1]


def test_the_shipped_heads_are_those_that_the_default_model_scores(monkeypatch):
    monkeypatch.undo()
    model = agmr.load_model(device="cpu")
    assert pick_heads(model, None, "action", None, quiet) in SHIPPED.values() and model.tokens_read < 10
    assert set(agmr.find_heads(model).top()) == set(pick_heads(model, None, "action", None, quiet))
