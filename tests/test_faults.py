"""Real processes that are killed, and disks that refuse: nothing finished is lost."""

import errno
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import scripted_refine, scripted_settings
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr.app.viewer.launcher import Launcher
from agmr.interp.errors import StoreError
from agmr.interp.repair.loop import trial_id

ENV = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
REFINE = """
import sys
from helpers import scripted_refine
print(flush=True)
scripted_refine(sys.argv[1], tasks=20, **({"env_options": {"seed": int(sys.argv[2])}} if sys.argv[2:] else {}))
"""
COMMIT = """
import itertools, sys, agmr
memories = agmr.open_store(sys.argv[1]).memories
for n in itertools.count():
    print(memories.put(agmr.from_steps("notes", "", [(f"{sys.argv[2]} {n}", "")]), "again").version, flush=True)
"""
READ_ONLY = """
import os, agmr, agmr.app.export.evidence
store = agmr.open_store(".")
agmr.cache.files.seal(agmr.Task("", ""))  # so that all is imported
agmr.export(store.get(store.episodes()[0].id), "svg")  # and matplotlib too
if os.getuid() == 0:  # root may write anywhere
    os.setuid(65534)
episodes = store.episodes()
print(len(episodes), len(store.check()), agmr.export(episodes[0].id, "svg", store=store).decode().split()[0])
assert store.live_progress() is None
store.memories.put(agmr.from_steps("notes", "", [("one", "")]), "")
"""


def start(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.PIPE, env=ENV)


def contents(path):
    store = agmr.open_store(path)
    assert store.check() == []
    logs = {name: [entry.version for entry in store.memories.log(name)] for name in store.memories.names()}
    return {episode.id for episode in store.episodes()}, logs, set(map(trial_id, store.trials()))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    scripted_refine(folder := tmp_path_factory.mktemp("whole"), tasks=20)
    return contents(folder)


def test_a_run_that_is_killed_again_and_again_ends_as_one_that_was_not(tmp_path, whole):
    rng, kept, cut_short = random.Random(0), set(), 0
    for _ in range(4):
        with start(REFINE, tmp_path) as process:
            while process.poll() is None and len(list(tmp_path.glob("episodes/*.h5"))) < len(kept) + 2:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.04))
            process.kill()
        before, kept = kept, contents(tmp_path)[0]
        cut_short += len(kept) < len(whole[0])
        assert before <= kept
    assert kept and cut_short
    scripted_refine(tmp_path, tasks=20)
    assert contents(tmp_path) == whole


def test_a_commit_that_was_reported_survives_a_kill(tmp_path):
    rng, reported = random.Random(0), []
    for round_ in range(4):
        with start(COMMIT, tmp_path, round_) as process:
            first = process.stdout.readline()
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
            reported += (first + process.stdout.read()).decode().split()
    log = agmr.open_store(tmp_path).memories.log("notes")
    assert set(reported) <= set(contents(tmp_path)[1]["notes"]) and len(log) <= len(reported) + 4
    assert [entry.parent for entry in log[1:]] == [entry.version for entry in log[:-1]]


def test_a_job_that_is_killed_again_and_again_keeps_its_rows(tmp_path, tiny):
    rules = "\n".join(f"- Rule {n}: keep box {n} {'very ' * 20}dry." for n in range(40))
    turns = {"system": rules, "user": rules, "assistant": rules[:600]}
    log = [{"role": role, "content": content} for role, content in turns.items()]
    (result,) = agmr.analyze(log, model=tiny, heads="1-0", store=tmp_path)
    store, rng = agmr.open_store(tmp_path), random.Random(0)
    launcher = Launcher(store)

    def rows():
        return int(np.isfinite(ablation.drops).sum()) if (ablation := store.ablation(result.id)) else 0

    for _ in range(2):
        before, job = rows(), launcher.start("ablate", {"episode": result.id})
        while (seen := rows()) == before:
            assert job.ending() is None
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.05))
        (process := launcher._started[-1][1]).kill()
        process.wait()
        assert "no result" in job.ending().message and seen <= rows() < 40 and store.check() == []
    resumed, expected = (agmr.ablate(own, model=tiny, store=to) for own, to in ((result.id, store), (result, None)))
    np.testing.assert_allclose(resumed.ablation.drops, expected.ablation.drops, atol=1e-2)


def test_several_writers_share_a_store_beside_the_viewer(tmp_path, whole, page, viewer):
    writers, seen = [start(REFINE, tmp_path, *seed) for seed in ([], [1], [2])], 0
    page.goto(viewer.url)
    while any(writer.poll() is None for writer in writers):
        listing = agmr.open_store(tmp_path).listing()
        assert not listing.damaged and seen <= len(listing.episodes)
        seen = len(listing.episodes)
        page.wait_for_timeout(200)
    for writer in writers:
        writer.communicate()
    page.locator(".ag-row").first.click()
    page.wait_for_selector("#matrix .cursor")
    episodes, logs, trials = contents(tmp_path)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert whole[0] < episodes and whole[1].items() < logs.items() and whole[2] < trials


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
@pytest.mark.parametrize("writes", [0, 27, 38, 55])
def test_a_disk_that_stops_taking_writes_gives_a_clear_error_and_the_run_resumes(tmp_path, whole, code, writes):
    real, left = os.fsync, [2 * writes]  # a file, then its folder

    def failing(descriptor):
        left[0] -= 1
        if left[0] < 0:
            raise OSError(code, os.strerror(code))
        real(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises(StoreError, match=f"{os.strerror(code)}. What was stored before is intact"):
            scripted_refine(tmp_path, tasks=20)
        assert contents(tmp_path)[0] <= whole[0] and not list(tmp_path.rglob("*.tmp"))  # and it still reads
    scripted_refine(tmp_path, tasks=20)
    assert contents(tmp_path) == whole


def test_a_read_only_store_is_read_and_refuses_writes(tmp_path):
    scripted_refine(tmp_path, tasks=1)
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o555)
        if os.getuid() == 0:
            os.chown(path, 65534, -1)  # the user that the script becomes
    done = subprocess.run([sys.executable, "-c", READ_ONLY], cwd=tmp_path, env=ENV, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "0", "<svg"], done.stderr
    assert "StoreError: cannot write" in done.stderr and "Permission denied" in done.stderr


@pytest.mark.parametrize("batch", [1, 3])
def test_an_environment_that_hangs_does_not_outlast_a_stop(tiny_folder, tmp_path, batch):
    command = [sys.executable, "-m", "agmr", "run", "--env", "test_faults:Hanging", "--tasks", "3", "--batch", batch]
    command += ["--model", tiny_folder, "--heads", "1-0", "--store", tmp_path]
    with subprocess.Popen(list(map(str, command)), env=ENV, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"hanging\n"
            while len(list(tmp_path.glob("episodes/*.h5"))) < 2 and process.poll() is None:
                time.sleep(0.05)
            process.terminate()
            errors = process.communicate(timeout=120)[1].decode()
        finally:
            process.kill()
    assert process.returncode == 130 and "Traceback" not in errors and len(contents(tmp_path)[0]) == 2


def test_an_environment_that_dies_in_a_batch_is_named_and_all_are_closed(tiny, tmp_path):
    Flaky.open = 0
    settings, before = scripted_settings(batch=3), set(threading.enumerate())
    with pytest.raises(agmr.AgmrError, match=r"failed to take the action .* ConnectionError"):
        agmr.run("test_faults:Flaky", model=tiny, store=tmp_path, tasks=6, settings=settings)
    assert not [thread for thread in set(threading.enumerate()) - before if "_serve" in thread.name]
    assert Flaky.open == 0 and agmr.open_store(tmp_path).check() == []


class Flaky:
    name, instructions, max_steps, open = "flaky", "Go on.", 3, 0

    def __init__(self):
        Flaky.open += 1

    def tasks(self, split, count):
        return [agmr.Task(str(n), f"Task {n}.") for n in range(count)]

    def reset(self, task):
        self.task = task
        return agmr.Feedback("Here.", options=("left", "right"))

    def step(self, action):
        if self.task.id == "2":
            raise ConnectionError
        return agmr.Feedback("There.", options=("left", "right"))

    def close(self):
        Flaky.open -= 1


class Hanging(Flaky):
    def step(self, action):
        if self.task.id == "2":
            print("hanging", flush=True)
            time.sleep(1e6)
        return super().step(action)


@given(st.lists(st.tuples(st.sampled_from(["add", "correct", "rollback"]), st.text("ab", min_size=1)), max_size=5))
def test_any_version_comes_back_after_any_edits_and_rollbacks(tmp_path_factory, moves):
    memories = agmr.open_store(tmp_path_factory.mktemp("moves")).memories
    history = [agmr.from_steps("m", "", [("one", "seen")])]
    memories.put(history[0], "first")
    for kind, text in moves:
        if kind == "rollback":
            memories.rollback("m", str(number := len(text) % len(history) + 1))
            history.append(history[number - 1])
        else:
            history.append(agmr.apply_edits(history[-1], [agmr.Edit(kind, "s0", text)]))
            memories.put(history[-1], kind)
    assert [memories.get("m", str(n + 1)) for n in range(len(history))] == history and memories.get("m") == history[-1]
