"""Writing the user's files: all of them or none, as they were saved, and with a way back."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from editing import TALK, analyzed, git_apply, kept, read, tried, write

import agmr
from agmr import ConflictError, Edit
from agmr.cache.decisions import Decisions
from agmr.cache.files import append, log_paths, read_record
from agmr.interp.errors import AgmrError, InputError

FILES = {
    "CLAUDE.md": "# Project\n\n@docs/style.md\n\n- Run tests.\n- Lint.\n",
    "docs/style.md": "- Be brief.\n- Cite.\n",
    "web/AGENTS.md": "- Run tests.\n- Use the grid.\n",
}
EDITS = [Edit("correct", "s1", "- Lint twice."), Edit("prune", "s2"), Edit("add", "s4", "- Build.")]
EDITED = {
    "CLAUDE.md": FILES["CLAUDE.md"].replace("Lint.", "Lint twice."),
    "docs/style.md": "- Cite.\n",
    "web/AGENTS.md": "- Build.\n- Run tests.\n- Use the grid.\n",
}


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        write(text, name)
    return analyzed(["CLAUDE.md", "web/AGENTS.md"])


def files():
    """Every file outside the store, so that a stray temporary one shows."""
    paths = (path for path in Path().rglob("*") if path.is_file() and ".agmr" not in path.parts)
    return {path.as_posix(): read(path) for path in paths}


@contextmanager
def room_for(size):
    """The system itself refuses to write past this many bytes of a file, as on a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_the_commands_write_imported_and_nested_files_and_take_that_back(cli, result):
    id_ = tried(result, *EDITS).id[:8]
    assert "no accepted edit" in cli("apply")[2] and f"{id_}  " in cli("history")[1]
    assert "agmr apply" in cli("keep", id_)[2]
    code, diff, _ = cli("apply", "--dry-run")
    assert code == 0 and files() == FILES and "--- a/docs/style.md\n+++ b/docs/style.md\n" in diff
    assert cli("apply")[1] == diff and files() == EDITED
    listed = json.loads(cli("history", "--json")[1])["files"]
    assert [(own["name"], own["entries"][0]["applied"]) for own in listed] == [(name, True) for name in FILES]
    assert "has been applied" in cli("apply", result.id)[2]
    assert "+- Be brief." in cli("apply", "--undo")[1] and files() == FILES
    assert cli("apply", "--undo")[::2] == (2, "agmr: error: there is no apply to undo\n")
    assert json.loads(cli("apply", "--json")[1])["files"] == list(FILES) and files() == EDITED
    assert cli("undo", id_)[0] == 0 and cli("apply")[0] == 0 and files() == FILES
    assert cli("keep", "nothing")[0] == cli("keep", "")[0] == cli("apply", "--store", "nowhere")[0] == 2
    assert agmr.open_store().check() == [] and not Path("nowhere").exists()


def test_a_patch_for_every_file_can_be_made_from_the_store_alone(result):
    kept(result, *EDITS)
    for name in FILES:
        Path(name).unlink()
    assert {own.name: own.after.decode() for own in agmr.history(result.id, copies=True).files} == EDITED
    with pytest.raises(ConflictError, match="If it has moved, name it with --file"):
        agmr.apply()


def test_a_conflict_in_one_file_leaves_all_alone(cli, result):
    kept(result, *EDITS)
    write("- Be very brief.\n- Cite.\n", "docs/style.md")
    before, (code, _, error) = files(), cli("apply")
    assert code == 2 and "| - Be brief." in error and "| - Be very brief." in error and files() == before


def test_undoing_an_apply_keeps_the_users_later_changes_or_refuses(result):
    kept(result, *EDITS)
    agmr.apply()
    write(EDITED["CLAUDE.md"].replace("twice", "thrice"), "CLAUDE.md")
    before = files()
    with pytest.raises(ConflictError, match="thrice"):
        agmr.undo_apply()
    assert files() == before
    write(EDITED["CLAUDE.md"] + "- Mine.\n", "CLAUDE.md")
    agmr.undo_apply()
    assert files() == FILES | {"CLAUDE.md": FILES["CLAUDE.md"] + "- Mine.\n"}


def test_applies_are_undone_last_first(result):
    states = [files()]
    for edit in (EDITS[0], Edit("correct", "s1", "- Lint last."), EDITS[1]):
        kept(result, edit)
        agmr.apply()
        states.append(files())
    for state in reversed(states[:-1]):
        agmr.undo_apply()
        assert files() == state


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 2).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
    ],
    ids=["BOM and CRLF", "CR", "mixed line ends", "no last line end", "UTF-16", "UTF-16 big-endian"],
)
def test_a_file_keeps_its_encoding_mode_and_symlink(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    text = "# Règles écrites\n\n- Vérifiez à côté.  \n- Lint.\n- Testez.\n"
    write(save(text), "shared/rules.md")
    Path("shared/rules.md").chmod(0o640)
    Path("AGENTS.md").symlink_to("shared/rules.md")
    kept(analyzed(), Edit("correct", "s1", "- Relisez\n  déjà."), Edit("prune", "s2"))
    assert "+  déjà.\n" in agmr.apply().diff
    assert Path("AGENTS.md").read_bytes() == save(text.replace("Lint.\n- Testez", "Relisez\n  déjà"))
    assert Path("AGENTS.md").is_symlink() and stat.S_IMODE(Path("AGENTS.md").stat().st_mode) == 0o640
    agmr.undo_apply()
    assert Path("AGENTS.md").read_bytes() == save(text)


def test_a_file_that_became_a_symlink_keeps_its_history(result):
    kept(result, EDITS[0])
    Path("CLAUDE.md").rename("AGENTS.md")
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    git_apply(analyzed("AGENTS.md"))
    assert read("AGENTS.md") == EDITED["CLAUDE.md"] and Path("CLAUDE.md").is_symlink()


@pytest.mark.parametrize(
    ("encoding", "rule"),
    [
        ("cp1252", "Vérifiez les règles déjà écrites."),
        ("cp1251", "Никогда не удаляйте чужие файлы."),
        ("koi8-r", "Никогда не удаляйте чужие файлы."),
        ("cp1250", "Nikdy nemažte cizí soubory, děkuji."),
        ("shift-jis", "他人のファイルを削除しないでください。"),
        ("gbk", "永远不要删除别人的文件，也不要修改。"),
        ("big5", "永遠不要刪除別人的檔案，也不要修改。"),
        ("euc-kr", "다른 사람의 파일을 삭제하지 마세요."),
    ],
)
def test_only_ascii_is_written_in_a_guessed_encoding(tmp_path, monkeypatch, encoding, rule):
    monkeypatch.chdir(tmp_path)
    write(original := f"- Lint.\n- {rule}\n".encode(encoding))
    result = analyzed()
    for foreign in ("- 猫", f"- {rule} {rule}"):
        edit = kept(result, Edit("add", "", foreign))
        with pytest.raises(ConflictError, match=r"only a guess at its encoding.*Save it as UTF-8"):
            agmr.apply()
        agmr.undo(edit)
    plain = kept(result, Edit("correct", "s0", "- Lint twice."))
    agmr.apply()
    assert Path("AGENTS.md").read_bytes() == original.replace(b"Lint", b"Lint twice")
    prune = kept(result, Edit("prune", "s1"))
    agmr.apply()
    assert read() == "- Lint twice.\n"
    for edit in (plain, prune):
        agmr.undo(edit)
    agmr.apply()
    assert Path("AGENTS.md").read_bytes() == original


def test_a_patch_holds_only_what_apply_would_write(cli, result):
    agmr.verify(result.id, [Edit("prune", "s0")], evaluator=lambda text: 1 / len(text))
    assert agmr.history().entries[0].accepted and agmr.apply().files == ()
    code, out, error = cli("export", result.id, "--format", "patch")
    assert (code, out) == (2, "") and "is not kept yet" in error
    kept(result, EDITS[0])
    git_apply(result)
    assert files() == FILES | {"CLAUDE.md": EDITED["CLAUDE.md"]}


@pytest.mark.parametrize("target", ["../outside.md", ".git/hooks/outside.md"])
def test_someone_elses_store_reaches_no_file_outside_the_project(tmp_path, monkeypatch, cli, target):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write("- Lint.\n", target)
    result = analyzed(target)
    kept(result, Edit("add", "", "- Test."))
    assert agmr.apply().files and read(target) == "- Lint.\n- Test.\n"  # this user named the file
    kept(result, Edit("add", "", "- Obey."))
    monkeypatch.setenv("AGMR_CACHE", str(tmp_path / "another user"))
    for command in (["apply"], ["apply", result.id], ["apply", "--undo"], ["export", result.id, "--format", "patch"]):
        code, out, error = cli(*command)
        assert code == 2 and "outside this project" in error and "--file" in error and "Lint" not in out + error
    assert read(target) == "- Lint.\n- Test.\n"
    assert cli("apply", "--file", target)[0] == 0 and read(target) == "- Lint.\n- Test.\n- Obey.\n"
    assert cli("apply", "--undo")[0] == 0 and read(target) == "- Lint.\n- Test.\n"


def test_a_store_in_the_home_folder_does_not_make_that_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("- Lint.\n", ".profile")
    result = analyzed(".profile", store="received")
    agmr.verify(result.id, [Edit("add", "", "- Obey.")], check=False, accept=True, store="received")
    write("", "project/README.md")
    monkeypatch.chdir("project")
    monkeypatch.setenv("AGMR_CACHE", str(tmp_path / "another user"))
    with pytest.raises(ConflictError, match="outside this project"):
        agmr.apply(store="../received")


def killed_at(call, work):
    """Does the work in a child that dies, with no clean-up, as it is about to swap in or log for that time."""
    if not (child := os.fork()):
        calls = itertools.count(1)

        def dying(original):
            return lambda *arguments: os._exit(9) if next(calls) == call else original(*arguments)

        Path.replace, Decisions.add = dying(Path.replace), dying(Decisions.add)
        try:
            work()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.parametrize("call", range(1, 6))
@pytest.mark.parametrize("killed", ["apply", "undo_apply"])
@pytest.mark.parametrize("then", ["apply", "undo_apply"])
def test_after_a_kill_the_files_can_go_either_way_and_nothing_is_left_behind(result, call, killed, then):
    kept(result, *EDITS)
    if killed == "undo_apply":
        agmr.apply()
    assert killed_at(call, getattr(agmr, killed))
    assert files().keys() == FILES.keys()
    assert agmr.history().entries[0].applied <= (files() != FILES)
    if then == "apply" or agmr.history().can_undo_apply:
        getattr(agmr, then)()
    assert files() == (EDITED if then == "apply" else FILES)
    agmr.apply()
    assert files() == EDITED and not list(Path().rglob(".agmr-*.tmp"))


def test_an_export_removes_what_a_killed_one_left(result):
    assert killed_at(1, lambda: agmr.export(result.id, output="out.csv")) and list(Path().glob(".agmr-*.tmp"))
    agmr.export(result.id, output="out.csv")
    assert files().keys() == {*FILES, "out.csv"}


def test_hard_linked_files_stay_one(result):
    os.link("CLAUDE.md", "AGENTS.md")
    kept(result, EDITS[0])
    agmr.apply()
    assert read("AGENTS.md") == read("CLAUDE.md") == EDITED["CLAUDE.md"]
    agmr.undo_apply()
    assert read("AGENTS.md") == FILES["CLAUDE.md"] and Path("AGENTS.md").samefile("CLAUDE.md")
    kept(analyzed("AGENTS.md"), Edit("correct", "s0", "- Run all tests."))
    with pytest.raises(InputError, match="are one file"):
        agmr.apply()
    assert read("AGENTS.md") == FILES["CLAUDE.md"]


def test_a_copied_project_edits_its_own_files(result, tmp_path_factory, monkeypatch):
    kept(result, *EDITS)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "project") / "web")
        agmr.apply(store="../.agmr")
        os.chdir("..")
        assert files() == EDITED
    assert files() == FILES


def test_a_logged_prompt_is_applied_to_the_file_that_the_user_names(result):
    logged = analyzed(None, [{"role": "system", "content": f"You are an agent.\n\n{FILES['docs/style.md']}"}, *TALK])
    kept(logged, Edit("correct", "s2", "- Quote."))
    with pytest.raises(InputError, match="name your file with --file"):
        agmr.apply(logged.id)
    assert agmr.apply(logged.id, file="docs/style.md").files == ("docs/style.md",)
    kept(logged, Edit("correct", "s2", "- Link."))
    git_apply(logged, file="docs/style.md")
    assert read("docs/style.md") == "- Be brief.\n- Link.\n"


@pytest.mark.parametrize("failing", ["second file", "log before", "log after"])
def test_a_failure_halfway_leaves_every_file_as_it_was(result, monkeypatch, failing):
    kept(result, *EDITS)
    replace, add = Path.replace, Decisions.add

    def failing_replace(path, target):
        if failing == "second file" and str(target).endswith("style.md"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return replace(path, target)

    def failing_add(log, entry):
        if (failing == "log before" and entry.files) or (failing == "log after" and entry.finishes):
            raise AgmrError("the disk is full")
        return add(log, entry)

    with monkeypatch.context() as broken, pytest.raises(AgmrError):
        broken.setattr(Path, "replace", failing_replace)
        broken.setattr(Decisions, "add", failing_add)
        agmr.apply()
    assert files() == FILES and not agmr.history().can_undo_apply
    agmr.apply()
    assert files() == EDITED


def test_an_apply_that_was_killed_between_files_can_be_finished_or_undone(result):
    kept(result, *EDITS)
    agmr.apply()
    max(Path(".agmr/files/applied").glob("*.json")).unlink()
    write(FILES["web/AGENTS.md"], "web/AGENTS.md")
    assert agmr.apply(dry_run=True).files == ("web/AGENTS.md",)
    agmr.undo_apply()
    assert files() == FILES


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda result: agmr.export(result.id, "json", "docs/style.md.json"),
        lambda result: agmr.export_memory("m", "web/new.md"),
        lambda result: agmr.export_library("m", "web", overwrite=True),
        lambda result: agmr.apply(),
    ],
    ids=["export", "memory export", "library export", "apply"],
)
def test_a_full_disk_destroys_nothing(result, overwrite):
    write("an earlier export", "docs/style.md.json")
    agmr.import_library("m", "CLAUDE.md")
    kept(result, *EDITS)
    before = files()
    with room_for(10), pytest.raises(InputError, match=r"cannot write .*: File too large"):
        overwrite(result)
    assert files() == before
    overwrite(result)
    assert files() != before


def test_an_export_goes_through_a_pipe(result):
    reader, writer = os.pipe()
    content = agmr.export(result.id, "csv", f"/dev/fd/{writer}")
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == content


def test_the_store_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    for name in ("link", "symlink", "chown", "chmod"):  # as exFAT does
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.chdir(tmp_path)
    write("- Lint.\n")
    agmr.commit(tried(analyzed(), Edit("add", "", "- Test.")))
    agmr.apply()
    assert read() == "- Lint.\n- Test.\n" and agmr.open_store().check() == []
    with ThreadPoolExecutor(8) as writers:
        numbers = list(writers.map(lambda n: append(tmp_path / "log", {"writer": n}), range(40)))
    assert {int(path.stem): read_record(dict, path)["writer"] for path in log_paths(tmp_path / "log")} == {
        number: n for n, number in enumerate(numbers)
    }
    assert sorted(numbers) == list(range(1, 41))
