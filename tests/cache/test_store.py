import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SAMPLES, scripted_refine
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr.app.viewer.launcher import Launcher
from agmr.app.viewer.pages import episode, runs
from agmr.app.viewer.site import Site, ViewedStore
from agmr.interp.errors import InputError, ParentMovedError, StoreError
from agmr.interp.records import Message

MEMORY = agmr.from_steps("notes", "A task.", [("one", ""), ("two", "")])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    return agmr.open_store(folder).get(scripted_refine(folder, tasks=1).tasks[0].episode)


def edited(text):
    return agmr.apply_edits(MEMORY, [agmr.Edit("correct", "s0", text)])


@given(text=st.text())
def test_an_episode_comes_back_whole(result, tmp_path_factory, text):
    store = agmr.open_store(tmp_path_factory.mktemp("round-trip"))
    original = replace(result, episode=replace(result.episode, messages=(Message("user", f"\0{text}"),)))
    store.put(original)
    loaded = store.get(result.id[:5])
    assert (loaded.episode, loaded.findings, loaded.model) == (original.episode, original.findings, original.model)
    np.testing.assert_equal(vars(loaded.utilization), vars(original.utilization))


def test_plain_h5py_reads_an_episode(result, tmp_path):
    agmr.open_store(tmp_path).put(result)
    with h5py.File(tmp_path / "episodes" / f"{result.id}.h5") as file:
        np.testing.assert_array_equal(file["C"], result.matrix)
        assert file.attrs["format"] == 1 and file["attention"].fletcher32
        assert json.loads(file["record"][()].tobytes())["data"]["model"]["name"] == "scripted"


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_check_names_every_kind_of_damaged_file(tmp_path, damage):
    scripted_refine(tmp_path, tasks=1)
    files = {path.parent.name: path for path in tmp_path.glob("*/**/*.*") if path.is_file()}
    assert files.keys() >= {"episodes", "findings", "versions", "log", "trials", "tasks"}
    for path in files.values():
        whole = path.read_bytes()
        middle = len(whole) // 2
        if path.suffix == ".h5":
            with h5py.File(path) as file:
                middle = file["attention"].id.get_chunk_info(0).byte_offset + 5
        path.write_bytes(
            whole[:middle] if damage == "cut" else whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
        )
        assert any(str(path) in problem for problem in agmr.open_store(tmp_path).check())
        path.write_bytes(whole)
    assert agmr.open_store(tmp_path).check() == []


def test_a_damaged_episode_is_named_and_the_rest_opens(tmp_path):
    broken = tmp_path / "episodes" / f"{scripted_refine(tmp_path, tasks=1).tasks[0].episode}.h5"
    broken.write_bytes(b"rubbish")
    (tmp_path / "index.json").write_text("{")
    listing = agmr.open_store(tmp_path).listing()
    assert len(listing.episodes) == 1 and str(broken) in listing.damaged[0]
    with pytest.raises(StoreError, match="is damaged"):
        agmr.open_store(tmp_path).get(broken.stem)


def test_damage_beside_an_episode_is_named_and_the_episode_opens(cli, tmp_path, tiny):
    (result,) = agmr.analyze(
        SAMPLES / "desk.json", model=tiny, heads="1-0", step=0, segment="s2", ablate=True, store=".agmr"
    )
    store, paths = agmr.open_store(), [*Path().glob(".agmr/findings/*"), *Path().glob(".agmr/ablations/*")]
    for path in paths:
        path.write_bytes(path.read_bytes()[:-9])
    for _ in ("read", "indexed"):
        listing = store.listing()
        assert len(listing.episodes) == 1 and str(paths[0]) in listing.damaged[0]
    opened = store.get(result.id)
    assert [note.partition(" is damaged")[0] for note in opened.episode.notes] == list(map(str, paths))
    np.testing.assert_array_equal(opened.matrix, result.matrix)
    agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", step=0, segment="s2", ablate=True, store=".agmr")
    assert store.check() == [] and store.get(result.id).findings == result.findings


def test_a_damaged_memory_or_run_hides_no_other(cli, caplog):
    scripted_refine(".agmr", tasks=2)
    for path in Path(".agmr").glob("*/runbook-0.pump/log/000001.json"):
        path.write_text("{")
    code, out, _ = cli("memory", "list")
    assert code == 0 and "runbook-0.server" in out and "runbook-0.pump" not in out and "pump" in caplog.text
    viewed = ViewedStore(Path(".agmr"))
    site, (run,) = Site(viewed, Launcher(viewed), "", None), viewed.runs()
    for name in ("spec.json", "progress.json", f"episodes/{run.episodes()[0]}.json"):
        (run.folder / name).write_text("{")
    shown = str(runs._page(site, viewed.runs(), {}))
    assert "progress.json is damaged" in shown and "What agmr found" in shown
    pages = [str(episode.layout(site, {"episode": id_})) for id_ in run.episodes()]
    assert ["is damaged" in page for page in pages].count(True) == 1 < len(pages)


def test_a_store_of_a_newer_format_is_neither_read_nor_written(cli, tmp_path):
    (tmp_path / "format").write_text("2\n")
    for command in (["store", "list"], ["memory", "import", SAMPLES / "AGENTS.md"]):
        code, _, errors = cli(*command, "--store", tmp_path)
        assert code == 2 and "store format 2" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["format"]


def test_a_file_of_a_newer_format_is_refused(result, tmp_path):
    agmr.open_store(tmp_path).put(result)
    with h5py.File(tmp_path / "episodes" / f"{result.id}.h5", "r+") as file:
        file.attrs["format"] = 2
    with pytest.raises(StoreError, match=r"store format 2.*Upgrade agmr"):
        agmr.open_store(tmp_path).get(result.id)
    with pytest.raises(StoreError, match="store format 2"):
        agmr.open_store(tmp_path).listing()


def test_a_failed_write_leaves_nothing_behind(result, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="No space left"):
        agmr.open_store(tmp_path).put(result)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".gitignore"]


def test_reading_makes_no_folder(tmp_path):
    assert agmr.open_store(tmp_path / "new").episodes() == ()
    assert not (tmp_path / "new").exists()


def test_a_rollback_is_a_new_entry_and_can_be_undone(tmp_path):
    memories = agmr.open_store(tmp_path).memories
    memories.put(MEMORY, "first")
    with pytest.raises(InputError, match="only one version"):
        memories.rollback("notes")
    memories.put(edited("uno"), "second")
    memories.rollback("notes")
    assert memories.get("notes") == MEMORY
    memories.rollback("notes", "2")
    assert [entry.version for entry in memories.log("notes")] == [MEMORY.version, edited("uno").version] * 2
    assert memories.get("notes", MEMORY.version[:6]) == MEMORY


def test_of_many_commits_on_one_parent_exactly_one_wins(tmp_path):
    def commit(n):
        try:
            return agmr.open_store(tmp_path).memories.commit(edited(f"take {n}"), MEMORY.version, "race")
        except ParentMovedError:
            return None

    agmr.open_store(tmp_path).memories.put(MEMORY, "first")
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(commit, range(16)))
    assert agmr.open_store(tmp_path).memories.get("notes").version == winner.version


@pytest.mark.parametrize("name", ["../out", "a/b", ".", "", "*"])
def test_a_name_cannot_leave_the_store(tmp_path, name):
    with pytest.raises(InputError, match="cannot name"):
        agmr.open_store(tmp_path).memories.put(replace(MEMORY, name=name), "")
    with pytest.raises(InputError, match="cannot name"):
        agmr.open_store(tmp_path).get(name)
