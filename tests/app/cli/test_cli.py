import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SAMPLES, eager_matrix, scripted_refine
from tiny_models import load_eager

import agmr

LOG = SAMPLES / "desk.json"


def as_json(cli, *arguments):
    code, out, err = cli(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def test_analyze_prints_all_that_is_needed_to_compute_c_again(cli, tiny_folder):
    (episode,) = as_json(cli, "analyze", LOG, "--model", tiny_folder, "--tokens")["episodes"]
    assert (episode["proxy"], episode["query"], len(episode["heads"])) == (True, "action", 5)
    assert episode["segments"][2]["source"] == "system:8"
    assert (episode["findings"][0]["step"], episode["findings"][0]["segments"]) == (0, [])
    np.testing.assert_allclose(episode["matrix"], eager_matrix(load_eager(tiny_folder), episode), rtol=1e-4)
    assert [e["id"] for e in as_json(cli, "store", "list")["episodes"]] == [episode["id"]]
    code, out, _ = cli("analyze", LOG, "--model", tiny_folder)
    assert code == 0 and "Proxy: " in out and "Never renew a book" in out


def test_tau_bench_gives_four_matrices(cli, data, tiny_folder):
    log = data / "logs" / "taubench_gpt4o_airline_4ep.json"
    episodes = as_json(cli, "analyze", log, "--model", tiny_folder, "--heads", "1-0")["episodes"]
    assert [np.shape(episode["matrix"]) for episode in episodes] == [(28, 11), (28, 17), (28, 15), (28, 5)]


def test_help_dry_runs_and_the_viewer_import_no_torch(tmp_path):
    script = f"""
import sys, agmr
from agmr.app.cli.main import app
app(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
app(["analyze", {str(LOG)!r}, "--dry-run"], standalone_mode=False)
agmr.serve("store", port=0).close()
assert "torch" not in sys.modules
"""
    (tmp_path / "app.py").write_text("raise SystemExit('the user own app.py was imported')")
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "5 segments, 3 steps" in done.stdout


def test_run_refine_and_eval_on_a_users_environment(cli, tiny_folder):
    common = ("--env", "test_loop:Door", "--model", tiny_folder, "--heads", "1-0", "--tasks", 2)
    assert as_json(cli, "refine", *common)["tasks"][0]["stored"]
    assert [len(e["segments"]) for e in as_json(cli, "run", *common)["episodes"]] == [1, 1]
    score = as_json(cli, "eval", *common, "--train-tasks", 1)["methods"]["agmr"]
    assert (score["n"], score["reward"], score["interval"], score["steps"]) == (2, 100, [100, 100], 1)
    for command, heading in (("run", "finding"), ("refine", "0 committed"), ("eval", "gain over traj")):
        code, out, _ = cli(command, *common)
        assert code == 0 and heading in out


def test_heads(cli, tiny, tiny_folder):
    found = as_json(cli, "heads", "--model", tiny_folder, "--top", 2)
    assert [tuple(head) for head in found["heads"]] == list(agmr.find_heads(tiny).top(2))


def test_memory_commands(cli, tmp_path):
    (trial,) = scripted_refine(tmp_path / ".agmr", tasks=1).trials
    name = trial.memory
    assert name in [memory["name"] for memory in as_json(cli, "memory", "list")["memories"]]
    assert f"from 0% to 100%, and the memory from {trial.tokens_before}" in cli("memory", "log", name)[1]
    assert f"+ [{trial.edits[0].segment}] {trial.edits[0].text}" in cli("memory", "diff", name)[1]
    assert cli("memory", "export", name, "-o", "kept.json")[0] == 0
    assert (
        as_json(cli, "memory", "rollback", name)["version"]
        == as_json(cli, "memory", "show", name)["version"]
        == trial.parent
    )
    assert as_json(cli, "memory", "import", "kept.json")["version"] == trial.version


def test_store_check_exits_1_on_damage(cli, tmp_path):
    scripted_refine(tmp_path / ".agmr", tasks=1)
    assert cli("store", "check")[0] == 0
    path = next(tmp_path.glob(".agmr/episodes/*.h5"))
    path.write_bytes(path.read_bytes()[:-100])
    code, out, _ = cli("store", "check")
    assert code == 1 and path.name in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["analyze", "nowhere.json"], "cannot read nowhere.json: No such file"),
        (["analyze", LOG, "--model", "no/such/model"], "cannot load the model 'no/such/model'"),
        (["analyze", LOG, "--heads", "five"], "layer-head pairs"),
        (["analyze", LOG, "--step", 9], "no step 9"),
        (["run", "--env", "mars"], "unknown environment 'mars'"),
        (["run", "--env", "no_module:Env"], "cannot import the environment"),
        (["run", "--env-option", "colour=red"], "unexpected keyword argument 'colour'"),
        (["eval", "--methods", "traj,magic"], "choose among none, traj, awm"),
        (["memory", "show", "nothing"], "no memory 'nothing'"),
        (["store", "list", "--store", LOG], "is a file"),
        (["usage"], "has no episodes; `agmr analyze LOG` makes some"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, arguments, cause):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert cause in err and "Traceback" not in err


def test_a_dry_run_says_once_that_several_logs_have_no_memory(cli, tmp_path):
    logs = [[{"role": "user", "content": text}, {"role": "assistant", "content": "Done."}] for text in ("One", "Two")]
    (tmp_path / "bare.json").write_text(json.dumps([{"messages": messages} for messages in logs]))
    err = cli("analyze", "bare.json", "--dry-run")[2]
    assert err.count("note:") == 1 and "and 1 more: it has no memory to measure" in err


def test_users_text_stays_text_in_the_terminal_and_in_a_notebook(cli, tmp_path, tiny):
    messages = [
        {"role": "system", "content": "[red]a[/b] \x1b[2J <script>&"},
        {"role": "assistant", "content": "<img src=x>"},
    ]
    (tmp_path / "odd.json").write_text(json.dumps(messages))
    out = cli("analyze", "odd.json", "--dry-run")[1]
    assert "[red]a[/b]" in out and "\x1b" not in out
    page = ElementTree.fromstring(agmr.analyze(messages, model=tiny, heads="0-0")[0]._repr_html_())
    assert "<script>&" in "".join(page.itertext())
    assert not {element.tag.rpartition("}")[2] for element in page.iter()} & {"script", "img"}


def test_ctrl_c_loses_no_finished_episode(tiny_folder, tmp_path):
    command = [sys.executable, "-m", "agmr", "run", "--tasks", "300", "--model", tiny_folder, "--heads", "1-0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:  # fmt: skip
        while len(finished := list(tmp_path.glob(".agmr/episodes/*.h5"))) < 2:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130 and "the same command resumes" in errors and "Traceback" not in errors
    store = agmr.open_store(tmp_path / ".agmr")
    assert {path.stem for path in finished} <= {episode.id for episode in store.episodes()}
    assert store.check() == []


def test_every_public_name_loads():
    assert all(getattr(agmr, name).__name__ == name for name in agmr.__all__)


def test_the_demo_is_the_loop_at_its_defaults_and_says_who_wrote_the_edits(cli, tiny_folder, tmp_path):
    code, out, _ = cli("demo", "--no-serve", "--model", tiny_folder, "--json")
    plain = json.loads(cli("refine", "--tasks", 5, "--batch", 1, "--model", tiny_folder, "--json")[1])
    assert code == 0 and [t["episode"] for t in json.loads(out)["tasks"]] == [t["episode"] for t in plain["tasks"]]
    assert "Rules wrote the edits" in cli("demo", "--no-serve", "--model", tiny_folder)[1]
