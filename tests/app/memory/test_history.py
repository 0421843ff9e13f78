"""One history for each file: what gets into a patch, where it lands, and what is refused."""

import shutil
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest
from editing import TALK, EvenModel, analyzed, git_apply, kept, read, tried, write
from helpers import SAMPLES

import agmr
from agmr import ConflictError, Edit
from agmr.app.jobs.analyze import read_episode
from agmr.cache.files import append
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError, StoreError
from agmr.interp.records import Verdict

RULES = "# Code\n\n- Run tests.\n- Lint.\n\n# Docs\n\n- Be brief.\n- Run tests.\n"
BUILT = RULES.removesuffix("Run tests.\n") + "Build.\n"
LINT, BRIEF = Edit("correct", "s1", "- Lint twice."), Edit("correct", "s2", "- Be plain.")


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(RULES)


@pytest.fixture(params=["git apply", "agmr apply"])
def land(request):
    return git_apply if request.param == "git apply" else lambda result: agmr.apply(result.id)


def states(result=None):
    return [(entry.state, entry.applied) for entry in agmr.history(result and result.id).entries]


@pytest.mark.parametrize(
    ("case", "edit", "right"),
    [
        (
            "patch-front",
            ["--set", "s0=Use loose mode."],
            "---\ndescription: Use strict mode.\n---\n\nUse loose mode.\n",
        ),
        ("patch-prefix", ["--prune", "s0"], "- Run tests in Docker on CI\n- Lint\n"),
        ("patch-nested", ["--prune", "s1"], "- Top one\n\n- Top two\n"),
    ],
)
def test_the_reported_cases(cli, case, edit, right):
    shutil.copytree(SAMPLES / "cases" / case, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    result = analyzed(log="log.json")
    assert [p.start > 30 for p in result.episode.placements] == [True] or case != "patch-front"
    assert cli("verify", result.id, *edit, "--no-check", "--accept")[0] == 0
    if case == "patch-prefix":
        shutil.copy("AGENTS.later.md", "AGENTS.md")
    git_apply(result)
    assert read() == right


def test_an_edit_that_passed_after_a_commit_is_only_tried():
    result = analyzed()
    agmr.commit(tried(result, LINT))
    assert agmr.verify(result.id, [BRIEF], evaluator=lambda text: "plain" in text).accepted
    git_apply(result)
    assert read() == RULES.replace("Lint.", "Lint twice.") and states() == [("kept", True), ("tried", False)]


def test_a_rollback_undoes_and_rolling_it_back_keeps_again():
    result, memories = analyzed(), agmr.open_store().memories
    agmr.commit(tried(result, LINT))
    kept(result, BRIEF)
    (name,) = memories.names()
    memories.rollback(name)
    assert b"twice" not in agmr.export(result.id, "patch") and states() == [("undone", False), ("kept", False)]
    memories.rollback(name)
    assert b"twice" in agmr.export(result.id, "patch")


def test_trying_a_kept_edit_again_changes_no_decision():
    result = analyzed()
    kept(result, LINT)
    tried(result, LINT)
    assert states() == [("kept", False)]


def test_an_edit_on_the_current_version_joins_the_same_history(land):
    result = analyzed()
    agmr.commit(tried(result, Edit("add", "s1", "- Format.")))
    memory = agmr.open_store().memories.get(*agmr.open_store().memories.names())
    replay = edit_episode(result.episode, [Edit("add", "s1", "- Format.")]).read_again(result.id, "Any note.")
    later = read_episode(EvenModel(), replay, [(0, 0)], "action", agmr.open_store())
    kept(later, Edit("correct", memory.segments[1].id, "- Format first."), BRIEF)
    land(result)
    assert read() == RULES.replace("- Lint.", "- Format first.\n- Lint.").replace("brief", "plain")


@pytest.mark.parametrize(
    ("now", "right"),
    [
        (RULES, BUILT),
        ("# Docs\n\n- Run tests.\n", "# Docs\n\n- Build.\n"),
        (RULES.replace("Docs", "Manuals"), BUILT.replace("Docs", "Manuals")),
        (RULES + "\n```\n- Run tests.\n```\n", BUILT + "\n```\n- Run tests.\n```\n"),
        ("# Code\n\n- Run tests.\n- Lint.\n\n# Docs\n\n- Be brief.\n", None),
        (RULES + "- Run tests.\n", None),
        (RULES + "  in Docker\n", None),
        (RULES + "  - in Docker\n", None),
        (RULES.replace("brief.\n", "brief.\n\n# Release\n\n"), None),
    ],
    ids=["same", "section gone", "renamed", "twin in code", "gone", "new twin", "longer", "sub-item", "other section"],
)  # fmt: skip
def test_an_edit_follows_its_block_and_never_a_twin(land, now, right):
    result = analyzed()
    kept(result, Edit("correct", "s3", "- Build."))
    write(now)
    if right:
        land(result)
    else:
        with pytest.raises(ConflictError, match=r"(?s)It was:\n    \| - Run tests\.\n  It is now:.*- Build\."):
            land(result)
    assert read() == (right or now)


def test_a_rule_that_was_reworded_is_not_taken_for_pruned():
    result = analyzed()
    kept(result, Edit("prune", "s1"))
    write(RULES.replace("Lint.", "Lint the code."))
    (conflict,) = agmr.history(result.id).conflicts
    assert (conflict.then, conflict.now, conflict.wanted) == ("- Lint.", "- Lint the code.", "")


@pytest.mark.parametrize("again", [False, True], ids=["same episode", "new analysis"])
@pytest.mark.parametrize(
    "first", [LINT, Edit("prune", "s0"), Edit("add", "s1", "- Format."), Edit("add", "", "- End.")]
)
def test_a_second_edit_works_like_the_first(land, first, again):
    result = analyzed()
    kept(result, first)
    land(result)
    once, result = read(), analyzed() if again else result
    kept(result, Edit("correct", next(s.id for s in result.segments if "Lint" in s.text), "- Lint last."))
    land(result)
    assert read() == once.replace("Lint twice.", "Lint.").replace("Lint.", "Lint last.") != once
    assert agmr.apply().files == ()


@pytest.mark.parametrize("edit", [LINT, Edit("prune", "s1"), Edit("prune", "s2"), Edit("add", "s2", "A note.")])
def test_an_edit_that_is_undone_after_it_landed_is_taken_out(land, edit):
    result = analyzed()
    first = kept(result, edit)
    kept(result, Edit("correct", "s3", "- Build."))
    land(result)
    write(f"Mine.\n\n{read()}")
    agmr.undo(first.id[:6])
    assert states() == [("undone", True), ("kept", True)]
    land(result)
    assert read() == f"Mine.\n\n{BUILT}"
    assert states() == [("undone", False), ("kept", True)]


def test_an_evaluator_can_judge_a_second_edit_to_an_applied_block():
    result, seen = analyzed(), []
    kept(result, LINT)
    agmr.apply()
    for edit in (BRIEF, Edit("correct", "s1", "- Lint last.")):
        agmr.verify(result.id, [edit], evaluator=lambda text: seen.append(text) or 1)
    assert seen == [read(), read().replace("brief", "plain"), RULES, RULES.replace("Lint.", "Lint last.")]


def test_what_the_user_does_to_an_applied_edit_stands():
    result = analyzed()
    first = kept(result, LINT, Edit("add", "", "- End."))
    agmr.apply()
    write(RULES.replace("Lint.", "Lint my way."))
    kept(result, BRIEF)
    agmr.apply()
    assert read() == RULES.replace("Lint.", "Lint my way.").replace("brief", "plain")
    write(RULES)
    agmr.keep(first)
    agmr.apply()
    assert read() == RULES.replace("Lint.", "Lint twice.") + "- End.\n"


def test_an_undone_edit_that_the_user_then_types_stays():
    result = analyzed()
    agmr.undo(kept(result, Edit("prune", "s1")))
    write(RULES.replace("- Lint.\n", ""))
    assert agmr.apply().files == ()


def test_an_edit_that_lost_its_place_before_a_new_analysis_does_not_stop_that_one(land, caplog):
    old = analyzed()
    stale = kept(old, LINT)
    write(RULES.replace("Lint.", "Lint my way."))
    new = analyzed()
    kept(new, BRIEF)
    land(new)
    assert "Be plain" in read() and "my way" in read() and f"edit {stale.id[:8]}, to an earlier" in caplog.text
    with pytest.raises(ConflictError):
        land(old)


def test_two_logs_of_one_file_share_its_history(land):
    one, two = analyzed(), analyzed(log=[*TALK, *TALK])
    kept(one, LINT)
    kept(two, BRIEF)
    land(one)
    assert read() == RULES.replace("Lint.", "Lint twice.").replace("brief", "plain") and len(states(two)) == 2


STEPS = "Action: go north\nObservation: A field.\nAction: go east\nObservation: Home.\n"


@pytest.mark.parametrize(
    ("text", "edit", "right"),
    [
        (STEPS, Edit("correct", "s0", "Action: go west", "A wood."), None),
        (STEPS, Edit("correct", "s0", "Action: go west", "Observation: A wood."), None),
        (STEPS, Edit("correct", "s0", "Action: go west\nObservation: A wood."), None),
        ("> go north\nA field.\n> go east\nHome.\n", Edit("correct", "s0", "> go west", "A wood."), None),
        (STEPS.replace(":", " 1:"), Edit("correct", "s0", "Action 1: go west", "A wood."), None),
        (STEPS, Edit("correct", "s0", "Action: go west"), STEPS.replace("north", "west")),
        (RULES, Edit("correct", "s1", "Lint it all."), RULES.replace("- Lint.", "\nLint it all.")),
        (RULES, Edit("add", "s1", "A note."), RULES.replace("- Lint.", "\nA note.\n\n- Lint.")),
    ],
)
def test_the_patched_file_reads_back_as_the_memory_that_was_verified(text, edit, right):
    write(text)
    result = analyzed()
    verified = agmr.apply_edits(result.episode.memory, kept(result, edit).edits)
    git_apply(result)
    assert read() == (right or text.replace("north", "west").replace("A field", "A wood"))
    assert [(s.text, s.observation) for s in analyzed().segments] == [
        (s.text, s.observation) for s in verified.segments
    ]


def test_an_edit_that_would_swallow_its_neighbours_is_refused():
    write("One.\n\nTwo.\n")
    result = analyzed()
    kept(result, Edit("correct", "s0", "```\nOne."))
    with pytest.raises(ConflictError, match="would not read back"):
        git_apply(result)


def test_a_rule_added_in_the_place_of_a_pruned_one_stays_in_its_section(land):
    result, edits = analyzed(), [Edit("add", "s1", "- Format."), Edit("prune", "s1")]
    kept(result, *edits)
    land(result)
    assert (
        read() == RULES.replace("Lint", "Format")
        and read().strip() in edit_episode(result.episode, edits).messages[0].content
    )


def test_an_upload_is_patched_from_its_copy_and_never_applied(monkeypatch, tmp_path):
    write(RULES, ".agmr/runs/job-1/uploads/AGENTS.md")
    with monkeypatch.context() as inside:
        inside.chdir(".agmr/runs/job-1/uploads")
        result = analyzed(store=tmp_path / ".agmr")
    kept(result, LINT)
    found = agmr.history(result.id)
    assert (found.files[0].path, found.can_apply) == (None, False) and agmr.apply().files == ()
    with pytest.raises(InputError, match="name your file with --file"):
        agmr.apply(result.id)
    git_apply(result)
    assert read() == RULES.replace("Lint.", "Lint twice.")


def test_a_damaged_verdict_stops_a_patch_and_no_analysis():
    result = analyzed()
    kept(result, LINT)
    next(Path(".agmr/verdicts").rglob("*.json")).write_text("{")
    analyzed(log=[*TALK, *TALK])
    with pytest.raises(StoreError, match="is damaged"):
        agmr.export(result.id, "patch")


def test_a_store_of_format_1_keeps_its_decisions():
    with tarfile.open(SAMPLES.parent / "kept/store-1.tar.xz") as archive:
        archive.extractall(".agmr", filter="data")
    store = agmr.open_store()
    (id_,) = store.judged()
    write(before := store.source(id_).content.encode("latin-1"))
    (entry,) = agmr.history(id_).entries
    assert entry.state == "kept" and agmr.apply().files == ("AGENTS.md",)
    texts = [
        segment.text
        for segment in agmr.apply_edits(agmr.open_store().get(entry.episode).episode.memory, entry.edits).segments
    ]
    assert [segment.text for segment in analyzed().segments] == texts
    store.memories.rollback("AGENTS-1b9a81")
    agmr.apply()
    assert Path("AGENTS.md").read_bytes() == before and store.check() == []


def test_what_the_first_release_accepted_on_request_is_kept_and_what_only_passed_is_not():
    result, store = analyzed(), agmr.open_store()
    for edit, evidence, said in (
        (LINT, "unverified", "No check was run. Accepted on request."),
        (BRIEF, "replayed", "It gained."),
    ):
        as_released = asdict(Verdict(result.id, (edit,), evidence, True, said)) | {"decision": "open"}
        append(store.path / "verdicts" / result.id, as_released)
    assert states() == [("kept", False), ("tried", False)]
