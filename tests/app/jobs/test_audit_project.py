"""A bare `agmr audit`, in a project whose agents keep their logs in an empty home."""

import hashlib
import json
import os
import re
import subprocess

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (root := tmp_path / "my shop").mkdir()
    monkeypatch.chdir(root)
    git("init")
    return root


def git(*words, date="2026-03-10T00:00:00Z"):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *who, *words], check=True, capture_output=True, env=os.environ | {"GIT_AUTHOR_DATE": date})


def save(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows) + "\n")


def claude(root, day, *commands):
    turns = [("user", "Ship it.")]
    for n, command in enumerate(commands):
        turns.append(
            ("assistant", [{"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": command}}])
        )
        turns.append(("user", [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "ok"}]))
    about = {"cwd": str(root), "timestamp": f"2026-03-{day}T12:00:00.000Z"}
    rows = (
        about
        | {
            "uuid": f"u{n}",
            "parentUuid": f"u{n - 1}" if n else None,
            "type": role,
            "message": {"role": role, "content": said},
        }
        for n, (role, said) in enumerate(turns)
    )
    save(root.parent / "home/.claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(root)) / f"{day}.jsonl", *rows)


def codex(root, name, folder, command):
    call = {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command}), "call_id": "c"}
    rows = [{"type": "session_meta", "payload": {"cwd": str(folder)}}, {"type": "response_item", "payload": call}]
    save(root.parent / f"home/.codex/sessions/2026/03/01/rollout-{name}.jsonl", *rows)


def test_each_agent_is_held_to_its_own_files_and_their_scopes(cli, project, monkeypatch):
    assert "has both logs and a rule file" in cli("audit")[2]
    save(project / "CLAUDE.md", "- Never run `git push --force`.", "- Be kind.")
    save(project / "web/CLAUDE.md", "@rules.md")
    save(project / "web/rules.md", "- Run `pnpm test` before pushing.")
    save(project / "AGENTS.md", "- Never run `sudo`.")
    save(project / "GEMINI.md", "- Never run `npm`.")
    git("add", ".")
    git("commit", "-m", "Rules")
    claude(project, "05", "git push -f", "sudo ls", "git push -f")
    claude(project, "20", "touch web/a.ts", "git push")
    codex(project, "here", project, "sudo git push -f")
    codex(project, "elsewhere", project.with_name("other"), "sudo ls")
    call = {"id": "c", "name": "run_shell_command", "args": {"command": "npm i"}}
    chats = project.parent / "home/.gemini/tmp" / hashlib.sha256(bytes(project)).hexdigest() / "chats"
    save(
        chats / "session.jsonl",
        {"sessionId": "s", "projectHash": "h"},
        {"id": "a", "type": "gemini", "toolCalls": [call]},
    )
    code, out, err = cli("audit")
    assert code == 1 and "web/CLAUDE.md (for web/)" in err and "found codex's logs" in err
    assert out.startswith("s0 (CLAUDE.md:1)") and "The user had asked: Ship it." in out
    assert "Broken 2 of 3 times. Before its last change, on 2026-03-10: 2 of 2. Since: 0 of 1." in out
    assert "Logs: 4. Breaches: 5." in out and "Not judged, so perhaps broken: 1 with no check." in out
    damaged = project.parent / "home/.codex/sessions/rollout-damaged.jsonl"
    save(damaged, {"type": "session_meta", "payload": {"cwd": str(project)}}, "{oh no}", "{}")
    assert "1 unread" in cli("audit")[1]
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    assert "Logs: 4. Breaches: 5." in cli("audit")[1]
