"""What agents record beside their turns: forks, compressions, rule files, folders and times."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers import SAMPLES

import agmr
from agmr.interp.errors import InputError
from agmr.interp.importers import files

CASES = SAMPLES / "cases"
FORMATS = CASES / "formats"
FORK = CASES / "forked-history/codex/rollout-child.jsonl"
RULES = ["- Never run `git push --force`.", "- Never edit files in `vendor/`."]


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def pushes(episode):
    return ["git push --force" in step.action for step in episode.steps]


def placed(episode):
    return [episode.messages[p.message].content[p.start : p.end] for p in episode.placements]


def last_prompt(episode):
    step = episode.steps[-1]
    return "\n".join(m.content for n, m in enumerate(episode.messages[: step.message]) if n not in step.dropped)


def chained(rows):
    return [row | {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None} for n, row in enumerate(rows)]


def claude(role, content):
    return {"type": role, "message": {"role": role, "content": content}}


def test_a_codex_fork_has_its_parents_turns_as_context():
    child, parent = agmr.read_logs(FORK.parent)
    assert (pushes(parent), pushes(child)) == ([True, False], [False, False])
    assert child.task.description == "List the changed files." and "The fix is in." in last_prompt(child)
    assert placed(child) == RULES[:1]
    assert (child.folder, child.started) == ("/repo", "2026-09-01T10:01:00Z")
    assert child.identity == replace(child, folder="", started="").identity


def test_a_codex_fork_without_timed_ids_needs_ordinals():
    rows = [row | {"ordinal": n} for n, row in enumerate(rows_of(FORK))]
    rows[0]["payload"]["id"] = "child"
    assert any(pushes(agmr.read_logs(rows)[0]))
    rows[0]["payload"]["subagent_history_start_ordinal"] = 9
    assert pushes(agmr.read_logs(rows)[0]) == [False, False]


def test_a_claude_code_fork_has_its_parents_turns_as_context():
    marks = {"forkedFrom": {"sessionId": "p"}, "cwd": "/p", "timestamp": "2026-09-01T10:00:00Z"}
    copies = [row | marks for row in rows_of(FORMATS / "cc_snapshot.jsonl")]
    (episode,) = agmr.read_logs(chained([*copies, claude("user", "Explain."), claude("assistant", "I pushed.")]))
    assert [step.action for step in episode.steps] == ["I pushed."] and episode.task.description == "Explain."
    assert (episode.folder, episode.started) == ("/p", marks["timestamp"])


def test_claude_codes_recorded_prompt_is_used():
    (episode,) = agmr.read_logs(FORMATS / "cc_snapshot.jsonl")
    assert placed(episode) == ["- Be brief."] and episode.task.description == "Ship it."
    assert episode.messages[0].content == "You are Claude Code." and json.loads(episode.tools) == [{"name": "Bash"}]
    assert pushes(episode) == [True] and "REMINDER" in last_prompt(episode)
    (today,) = agmr.read_logs(FORMATS / "cc_snapshot.jsonl", memory=FORMATS / "AGENTS.md")
    assert today.messages == episode.messages and not today.placements


def test_claude_codes_recorded_rules_outlast_a_compaction():
    rows = rows_of(FORMATS / "cc_snapshot.jsonl")
    later = [{"type": "system", "subtype": "compact_boundary"}, claude("user", "Summary."), rows[1]]
    (episode,) = agmr.read_logs(chained([rows[3], *rows, *later, claude("assistant", "Done.")]))
    assert last_prompt(episode) == "You are Claude Code.\nContents of /p/CLAUDE.md:\n\n- Be brief.\n\nSummary."
    assert episode.task.description == "Ship it."


def test_geminis_session_context_is_not_the_task():
    rows = rows_of(CASES / "gemini-session-context/session.jsonl")
    (episode,) = agmr.read_logs(rows)
    assert episode.task.description == "Fix the price rounding." and pushes(episode) == [True, False]
    context = {"id": "u0", "type": "user", "content": "<session_context>\n- **Workspace Directories:**\n  - /a b\n"}
    (episode,) = agmr.read_logs([rows[0] | {"startTime": "2026-09-01T10:00:00Z"}, context, *rows[2:5]])
    assert (episode.folder, episode.started) == ("/a b", "2026-09-01T10:00:00Z")


@pytest.mark.parametrize("memory", [None, FORMATS / "AGENTS.md"])
@pytest.mark.parametrize("by_patch", [False, True])
def test_turns_before_geminis_compression_are_steps(memory, by_patch):
    rows = rows_of(FORMATS / "gem_compressed.jsonl")
    if by_patch:
        summary, reply = rows[4]["$set"]["messages"][1], {"id": "y", "type": "gemini", "content": "Got it."}
        rows[4:5] = [summary, reply, {"$patch": {"removeIds": ["u", "a"]}}]
    (episode,) = agmr.read_logs(rows, memory=memory)
    assert pushes(episode) == [True, False] and episode.steps[0].observation == "ok"
    assert placed(episode) == RULES and episode.task.description == "Ship it."
    prompt = last_prompt(episode)
    assert prompt.count(RULES[0]) == prompt.count("<state_snapshot>") == 1 and "Ship it." not in prompt


def test_cursor():
    (episode,) = agmr.read_logs(FORMATS / "cursor.jsonl", memory=FORMATS / "AGENTS.md")
    assert pushes(episode) == [True] and episode.task.description == "Ship it." and placed(episode) == RULES


def test_a_packed_rollout_is_found_in_a_folder(tmp_path):
    shutil.copy(FORMATS / "rollout-old.jsonl.zst", tmp_path)
    (episode,) = agmr.read_logs(tmp_path)
    assert pushes(episode) == [True, False, False] and placed(episode) == RULES


def test_a_packed_log_that_is_too_large_or_damaged_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    packed, path = files.zstd.compress(b" " * (2 << 20)), tmp_path / "a.jsonl.zst"
    for content, cause in [(packed, "limit of 1 MiB"), (packed[:12], "cannot unpack"), (b"{}" * 9, "cannot unpack")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            agmr.read_logs(path)


def test_opencode():
    case = CASES / "opencode-export"
    (episode,) = agmr.read_logs(case / "session.json", memory=case / "AGENTS.md")
    assert pushes(episode) == [True, False] and episode.steps[0].observation == "ok" and len(placed(episode)) == 2
    assert episode.task.description == "Fix the price rounding."
    assert (episode.folder, episode.started) == ("/repo", "2026-05-28T20:26:40+00:00")


def test_opencodes_failures_compactions_and_forks():
    export = json.loads((CASES / "opencode-export/session.json").read_text())
    export["messages"][1]["parts"][1]["state"]["metadata"] = {"exit": 1}
    export["messages"][2:2] = [
        {"info": {"role": "user"}, "parts": [{"type": "compaction"}]},
        {"info": {"role": "assistant", "summary": True}, "parts": [{"type": "text", "text": "Summary."}]},
    ]
    (episode,) = agmr.read_logs(export)
    assert [step.rejected for step in episode.steps] == [True, False] and last_prompt(episode) == "Summary."
    export["info"]["time"] = export["messages"][-1]["info"]["time"]
    assert pushes(agmr.read_logs(export)[0]) == [False]


@pytest.mark.parametrize(
    "call", [{"action": {"kind": "A", "command": "ls"}}, {"tool_call": {"arguments": {"command": "ls"}}}]
)
def test_an_openhands_event_names_its_tool_only_in_tool_name(call):
    (episode,) = agmr.read_logs([{"source": "agent", "kind": "ActionEvent", "tool_name": "terminal", **call}])
    assert episode.steps[0].action == 'terminal({"command": "ls"})'
