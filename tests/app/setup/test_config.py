import inspect
import json
import pkgutil
from pathlib import Path

import pytest

import agmr
from agmr.app.runtime.methods import METHODS
from agmr.app.setup.settings import ENVIRONMENTS
from agmr.interp.errors import InputError
from agmr.interp.heads.published import PAPER

CONFIGS = sorted((Path(__file__).parents[3] / "configs").glob("*.yaml"))


@pytest.mark.parametrize("config", [path.stem for path in CONFIGS])
def test_no_config_of_the_papers_starts_without_a_language_model(cli, config):
    code, _, error = cli("eval", "--config", config, "--model", "./nowhere")
    assert code == 2 and "needs --endpoint URL" in error and agmr.read_config(config)["settings"].query == "last"


def test_the_papers_six_pairs_have_configs_that_their_environments_take():
    configs = list(map(agmr.read_config, CONFIGS))
    assert len({(config["model"].name, config["env"]) for config in configs}) == len(configs) == 6
    for config in configs:
        inspect.signature(agmr.evaluate).bind(**config)
        inspect.signature(pkgutil.resolve_name(ENVIRONMENTS[config["env"]])).bind(**config["settings"].env_options)
        assert {"traj", "awm", "dc", "agmr"} == set(config["methods"].split(",")) < set(METHODS)
        assert config["tasks"] == {"alfworld": 134, "scienceworld": 211, "webshop-http": 200}[config["env"]]  # ETO's
        assert len(PAPER[config["model"].name]) == 5


def test_a_flag_wins_over_the_file_and_env_options_are_merged(cli, tiny_folder, tmp_path):
    file = tmp_path / "mine.yaml"
    text = f"model: {tiny_folder}\nmethods: [none, traj]\nheads: 1-0\ntasks: 9\ntrain-tasks: 1\n"
    text += "env_options: {faults: 'no'}"
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    code, out, _ = cli("eval", "--config", file, "--tasks", 1, "--env-option", "seed=3", "--json")
    found = json.loads(out)
    assert code == 0 and list(found["methods"]) == ["none", "traj"] and found["methods"]["traj"]["n"] == 1
    assert (found["env"], found["train_tasks"], found["notes"]) == ("runbook-3", 1, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task: 3", "no setting 'task'. Did you mean tasks?"),
        ("tasks: 0", "at tasks: Input should be greater than 0"),
        ("batch: 0", "at batch: Input should be greater than 0"),
        ("gpus_per_worker: 1.5", "a whole number or a fraction of one GPU, not 1.5"),
        ("decoding: fast", "at decoding: Input should be 'choice' or 'free'"),
        ("env: a\n  tasks: 3", "line 2: bad YAML"),
        ("train_tasks: 3\ntrain-tasks: 4", "train_tasks is set twice"),
        ("", "a config is lines of `name: value`"),
    ],
)
def test_a_bad_config_is_refused_with_its_place(cli, tmp_path, text, cause):
    (file := tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError) as refusal:
        agmr.read_config(file)
    code, _, err = cli("eval", "--config", file)
    assert code == 2 and cause in str(refusal.value) in err and str(file) in err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"decoding": "fast"}, "at decoding: Input should be 'choice' or 'free'"),
        ({"gate": "open"}, "at gate: Input should be 'paper', 'strict' or 'gain'"),
        ({"budget": 0}, "at budget: Input should be greater than 0"),
        ({"batch": 1.5}, "at batch: Input should be a valid integer"),
        ({"gpus_per_worker": -1}, "a whole number or a fraction of one GPU, not -1"),
    ],
)
def test_bad_settings_are_refused_before_a_model_loads(tmp_path, setting, cause):
    with pytest.raises(InputError, match=cause):
        agmr.run("runbook", model="any", store=tmp_path, settings=agmr.Settings(**setting))
