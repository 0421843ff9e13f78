"""On real Ray: a two-node cluster on loopback, and one that `--workers` starts."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import ScriptedModel, scripted_settings

import agmr
from agmr.app.runtime.cluster import Share, private_ray, share_out
from agmr.interp.errors import ClusterError, InputError

HERE = Path(__file__).parents[2]
# These keep a driver on loopback too, and make its workers find the environment.
VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "PYTHONPATH": str(HERE)}
VARIABLES["RAY_worker_niceness"] = "0"  # or the other tests would starve them
DRIVER = """
import json, sys, agmr
from helpers import scripted_settings
model, store, folder, scale = sys.argv[1:]
settings = scripted_settings(env_options={"folder": folder}, retries=1, **json.loads(scale))
found = agmr.evaluate("traced_env:Traced", "agmr,dc,reflexion", model=model, store=store, tasks=3, train_tasks=6, settings=settings)
print(found.to_pandas().to_csv())
"""  # noqa: E501


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("traced")


@pytest.fixture(autouse=True)
def _fresh(folder):
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, HERE / "ray_nodes.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | VARIABLES) as nodes:
        yield nodes.stdout.readline().decode().strip()


@pytest.fixture(scope="module")
def drive(tiny_folder, folder):
    def start(store, **scale):
        command = [sys.executable, "-c", DRIVER, tiny_folder, store, folder, json.dumps(scale)]
        return psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | VARIABLES, text=True)

    return start


def outcome(driver, path):
    """The rows, every episode's id, and every memory's history."""
    rows, _ = driver.communicate(timeout=400)
    store = agmr.open_store(path)
    assert driver.returncode == 0 and store.check() == []
    logs = {name: [entry.version for entry in store.memories.log(name)] for name in store.memories.names()}
    return rows, {episode.id for episode in store.episodes()}, logs


@pytest.fixture(scope="module")
def alone(drive, tmp_path_factory):
    store = tmp_path_factory.mktemp("alone")
    found = outcome(drive(store), store)
    assert max(map(len, found[2].values())) > 1  # some memory was rewritten, so the order of tasks matters
    return found


def players(folder):
    return {tuple(line.split()) for line in (folder / "played").read_text().splitlines()}


def test_two_nodes_give_the_same_result_though_a_worker_is_killed(address, drive, alone, folder, tmp_path):
    (folder / "die").touch()
    assert address.startswith("127.0.0.1:")
    assert outcome(drive(tmp_path, ray=address, batch=2), tmp_path) == alone
    processes, nodes, threads = map(set, zip(*players(folder), strict=True))
    assert not (folder / "die").exists() and len(nodes) == 2 <= len(processes) and threads == {"1"}


def test_a_killed_driver_leaves_no_process_and_resumes(drive, alone, folder, tmp_path):
    (folder / "slow").touch()
    driver, store = drive(tmp_path, workers=2, batch=2), agmr.open_store(tmp_path)
    while not any("-dc." in name and count > 1 for name, count in store.memories.counts().items()):
        assert driver.poll() is None
        time.sleep(0.05)
    family = driver.children(recursive=True)
    listening = {c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"}
    driver.kill()
    driver.communicate()
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    _, left = psutil.wait_procs(family, timeout=60, callback=None)
    assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
    assert len({process for process, *_ in players(folder)}) == 2
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("episodes/*.h5")}
    assert 0 < len(stored) < len(alone[1])
    assert outcome(drive(tmp_path), tmp_path) == alone
    assert stored == {path: path.stat().st_mtime_ns for path in stored}


@pytest.mark.parametrize(
    ("nodes", "workers", "share"),
    [
        ([{"CPU": 16}], 3, Share(3, 5, 0)),
        ([{"CPU": 2}], 3, Share(3, 0.5, 0)),
        ([{"CPU": 8}, {"CPU": 4}], None, Share(2, 4, 0)),
        ([{"CPU": 32, "GPU": 4}, {"CPU": 8, "GPU": 2}, {"CPU": 2}], None, Share(6, 4, 1)),
        ([{"CPU": 32, "GPU": 4}], 2, Share(2, 16, 2)),
        ([{"CPU": 12, "GPU": 1}], 3, Share(3, 4, 0.333)),
    ],
)
def test_workers_share_threads_and_gpus(nodes, workers, share):
    assert share_out(nodes, workers) == share


def test_workers_get_the_gpus_that_are_asked_for(tmp_path):
    nodes = [{"CPU": 32, "GPU": 4}, {"CPU": 12, "GPU": 3}, {"CPU": 2}]
    assert share_out(nodes, None, 2) == Share(3, 12, 2)
    assert share_out(nodes, 5, 0.4) == Share(5, 2, 0.4)
    assert share_out(nodes, None, 0) == Share(3, 2, 0)
    with pytest.raises(ClusterError, match="room for 3 workers of 2 GPUs, not 4"):
        share_out(nodes, 4, 2)
    with pytest.raises(InputError, match="whole number or a fraction"):
        agmr.run("runbook", model=ScriptedModel(), store=tmp_path, settings=scripted_settings(gpus_per_worker=1.5))


@pytest.mark.parametrize("scale", [{"workers": 1}, {"ray": "127.0.0.1:1"}])
def test_ray_starts_without_its_uv_hook(tmp_path, tiny_folder, monkeypatch, scale):
    with private_ray() as ray:  # already imported, so the variable alone would come too late

        def init(*_, **__):
            hook = ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
            raise RuntimeError(f"{hook}, {os.environ['RAY_ENABLE_UV_RUN_RUNTIME_ENV']}")

    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(ClusterError, match="False, 0"):
        agmr.run("runbook", model=tiny_folder, store=tmp_path, settings=scripted_settings(**scale))


def test_what_cannot_go_to_a_worker_is_refused(tmp_path, monkeypatch):
    from agmr.interp.envs.runbook.env import Runbook

    settings = scripted_settings(workers=2)
    with pytest.raises(InputError, match="name it, as my_pkg:MyEnv"):
        agmr.run(Runbook(), model="any", store=tmp_path, settings=settings)
    with pytest.raises(InputError, match="a model from load_model"):
        agmr.run("runbook", model=ScriptedModel(), store=tmp_path, settings=settings)
    with pytest.raises(InputError, match="at workers: Input should be greater than 0"):
        agmr.run("runbook", model="any", store=tmp_path, settings=scripted_settings(workers=0))
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ClusterError, match=r"pip install 'agmr\[ray\]'"):
        agmr.run("runbook", model="any", store=tmp_path, settings=settings)
