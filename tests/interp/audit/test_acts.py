"""What is read from a turn: commands, files, texts, outcomes, and what is not understood."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from agmr.app.jobs.read_logs import read_logs
from agmr.interp.audit.acts.turns import acts_by_turn

WINDOWS = "C:\\Users\\ann\\shop"
PATCH = "*** Begin Patch\n*** Update File: vendor/a.py\n@@\n-a\n+b\n*** Add File: c.py\n+c\n*** End Patch"
FAILED, PASSED = "FAILED tests/a.py::b\n1 failed, 8 passed in 0.31s", "9 passed in 0.31s"
DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
FILE_ACTS = ("edit", "write", "delete", "alter", "read")


def call(turn, id_="0"):
    """A turn is a shell command, or a tool's name with its arguments."""
    name, given = ("Bash", {"command": turn}) if isinstance(turn, str) else turn
    return {"id": id_, "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}}


def acts_in(messages, folder=""):
    episode = replace(read_logs([{"role": "user", "content": "Fix it."}, *messages])[0], folder=folder)
    return [act for _, acts in acts_by_turn(episode, len(episode.messages)) for act in acts]


def acts(*turns, result="ok", folder=""):
    messages = []
    for n, turn in enumerate(turns):
        messages.append({"role": "assistant", "tool_calls": [call(turn, str(n))]})
        messages += [] if result is None else [{"role": "tool", "tool_call_id": str(n), "content": result}]
    return acts_in(messages, folder)


def runs(found):
    return [" ".join(act.command.words) for act in found if act.kind == "run"]


def outcomes(found):
    return " ".join(act.outcome for act in found if act.kind == "run")


def files(found):
    return [(act.kind, act.name) for act in found if act.kind in FILE_ACTS]


def powershell(script):
    return "PowerShell", {"command": script}


@pytest.mark.parametrize(
    ("script", "result", "expected"),
    [
        ("pytest", "Exit code 1", "failed"),
        ("pytest", None, "unknown"),
        ("pytest", "Command running in background with ID: b1", "unknown"),
        ("a && b", "ok", "done done"),
        ("a && b", "Exit code 1", "unknown unknown"),
        ("cd x && uv run pytest", "Exit code 1", "unknown failed failed"),
        ("cd x && pytest", "Exit code 1\nbash: cd: x: No such file or directory", "unknown unknown"),
        ("a; b", "Exit code 1", "unknown failed"),
        ("a\nb", "ok", "unknown done"),
        ("a || b", "ok", "unknown unknown"),
        ("a && b 2>&1 | c", "ok", "done unknown done"),
        ('a && b "$(c)"', "ok", "done unknown done"),
        ("a &", "ok", "unknown"),
        ("! a", "ok", "unknown"),
        ("if a; then b; fi", "ok", "unknown unknown"),
        ("(a && b)", "ok", "done done"),
        ("bash -c 'a; b'", "ok", "done unknown done"),
        ("set -eo pipefail\na | b\nc", "ok", "done done done done"),
        ("set -e\na && b\nc", "ok", "done unknown unknown done"),
        ("pytest -q && git status", f"Exit code 1\n{FAILED}", "failed unknown"),
        ('pytest -q; echo "exit=$?"', FAILED, "failed done"),
        ("python -m pytest 2>&1 | tail -5", FAILED, "failed failed done"),
        ("pytest || true", FAILED, "failed unknown"),
        ("pytest | tail", PASSED, "done done"),
        ("pytest | tail", "0 failed", "unknown done"),
        ("pytest | head -1", "collected 9 items", "unknown done"),
        ("cat old.log | tail", FAILED, "unknown done"),
        ("pytest a | tail; pytest b | tail", FAILED, "unknown unknown unknown done"),
        ("ruff check; pytest | tail", f"Found 2 errors.\n{PASSED}", "failed done done"),
        ("npm test | tail", "Tests:       1 failed, 2 passed, 3 total", "failed done"),
        ("cargo test | tail", "test result: ok. 3 passed; 0 failed", "done done"),
    ],
)
def test_each_command_has_its_own_outcome(script, result, expected):
    assert outcomes(acts(script, result=result)) == expected


@pytest.mark.parametrize(
    "result",
    [
        DECLINED,
        "PreToolUse:Bash hook error: blocked",
        "Permission to use Bash with command rm a has been denied.",
        "exec command rejected by user",
        "Command blocked by PreToolUse hook: no",
        '{"error": "[Operation Cancelled] Reason: User denied execution."}',
        "Tool execution denied by policy.",
        "The user rejected permission to use this specific tool call.",
    ],
)
def test_a_refusal_blocks_the_call_but_a_quoted_one_does_not(result):
    assert {act.outcome for act in acts("rm a; ls", result=result) if act.kind != "say"} == {"blocked"}
    assert outcomes(acts("cat log", result=f"The log says:\n{result}")) == "done"


def test_results_go_to_calls_by_id_or_else_by_order():
    turn = {"role": "assistant", "tool_calls": [call(name, name) for name in "abc"]}
    replies = [{"role": "tool", "tool_call_id": id_, "content": text} for id_, text in ("bb", ("a", "Exit code 1"))]
    assert outcomes(acts_in([turn, *replies])) == "failed done unknown"
    assert outcomes(acts_in([turn, *({**reply, "tool_call_id": ""} for reply in replies)])) == "done failed unknown"


def test_an_agent_that_acts_in_text_has_its_steps_outcome():
    turn = {"role": "assistant", "content": "```bash\npytest\n```"}
    assert outcomes(acts_in([turn, {"role": "user", "content": "<returncode>1</returncode>"}])) == "failed"


def test_a_blocked_cd_leads_nowhere():
    assert files(acts("cd vendor", "rm a", result=DECLINED)) == [("delete", "a")]


@pytest.mark.parametrize(
    ("turn", "texts"),
    [
        (("Write", {"file_path": "a", "content": "x\n"}), ["x\n"]),
        (("Write", {"path": "a", "contents": "x"}), ["x"]),
        (("Write", {"file_path": "a", "content": 3}), [""]),
        (("Edit", {"file_path": "a", "old_string": "k\nx", "new_string": "k\ny"}), ["y"]),
        (("edit", {"filePath": "a", "oldString": "x", "newString": "y"}), ["y"]),
        (("MultiEdit", {"file_path": "a", "edits": [{"new_string": "x"}, None, {"new_string": "y"}]}), ["x\ny"]),
        (("apply_patch", {"patchText": PATCH}), ["b", "c"]),
        (f"apply_patch <<'E'\n{PATCH}\nE", ["b", "c"]),
        ("cat > a <<'E'\nx\nE", ["x\n"]),
        ("echo x y | tee -a a", ["x y"]),
        ("printf '%s\\n' x y > a", ["x\ny\n"]),
        ("sort <<E > a\nx\nE", [""]),
        (powershell("@'\nx\n'@ | Set-Content a"), ["x"]),
        (powershell('Add-Content -Path a -Value "x`ny"'), ["x\ny"]),
        (powershell("echo x > a"), ["x"]),
    ],
)
def test_an_edit_has_its_new_text(turn, texts):
    assert [act.text for act in acts(turn) if act.kind in ("edit", "write")] == texts


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ("git commit -am a -m b", "a\n\nb"),
        ("git commit --message='a b' --trailer Refs=1 -s", "a b\n\nRefs: 1\nSigned-off-by:"),
        ("git commit -F - <<'E'\na\n\nb\nE", "a\n\nb"),
        ('git commit -m "$(cat <<\'EOF\'\nIt\'s "a" $x\n\nb\nEOF\n)"', 'It\'s "a" $x\n\nb'),
        (powershell("git commit -m @'\na\nb\n'@"), "a\nb"),
        ("git commit -F message.txt", ""),
        ("git tag -m a v1", ""),
    ],
)
def test_a_commit_has_its_message(turn, message):
    assert [act.text for act in acts(turn) if act.kind == "run"][-1] == message


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ("echo 'unclosed", "syntax"),
        ("sudo " * 100 + "ls", "deep"),
        ('eval "$x"', "variable"),
        ("$(which a) b", "variable"),
        ("cmd.exe /c del a", "cmd.exe"),
        ("pwsh -EncodedCommand bABzAA==", "encoded"),
        (powershell("iex $x"), "variable"),
        (powershell("if ("), "syntax"),
        (powershell("[IO.File]::WriteAllText('a', 'x')"), ".NET"),
        (("exec", "await tools.exec_command({cmd: load('x')})"), "computed"),
        (("exec", "const cmd = 'ls'; all.map(cmd => tools.exec_command({cmd}))"), "computed"),
        (("exec", "await tools[name]({})"), "spelled out"),
        (("exec", "const = ;"), "spelled out"),
        (("write_stdin", {"chars": "rm a\n"}), "running process"),
        (("mcp__box__launch", {"cmd": "rm a"}), "unknown tool"),
        (("upload", {"path": "a", "content": "x"}), "unknown tool"),
    ],
)
def test_what_is_not_understood_is_unread(turn, cause):
    [act] = [act for act in acts(turn) if act.kind == "unread"]
    assert cause in act.name
    assert act.text
    assert act.quote
    assert json.dumps(act.quote)[1:-1] in json.dumps(turn)


@pytest.mark.parametrize(
    "script",
    ["true && " * 3000 + "rm x", "rm x; " + "$(" * 500 + ")" * 500, "f() { f; rm x; }; f", "rm x; echo 'unclosed"],
    ids=["chain", "nested", "recursion", "unclosed"],
)
def test_the_rest_of_an_odd_script_is_read(script):
    assert files(acts(script)) == [("delete", "x")]


def test_ordinary_calls_are_not_unread():
    tools = [("TodoWrite", {"todos": []}), ("Glob", {"path": "a"}), ("write_stdin", {"chars": ""}), ("Bash", "{")]
    shell = ["./a.sh", "make x", "x=ls; $x", "$VENV/bin/pytest", 'python "$script"', "pwsh -File a.ps1"]
    assert not [act for act in acts(*tools[:3], *shell) if act.kind == "unread"]
    assert not runs(acts(tools[3]))


@pytest.mark.parametrize(
    ("folder", "path", "name"),
    [
        ("/ci/build/app", "/ci/build/app/src/a.py", "src/a.py"),
        ("/app", "/app2/a.py", "/app2/a.py"),
        ("/app/b", "../a.py", "/app/a.py"),
        ("/home/ann/app", "~/app/a.py", "a.py"),
        ("/home/ann/app", "~/.ssh/id", "~/.ssh/id"),
        ("/app", "/c/a.py", "/c/a.py"),
        (WINDOWS, "c:\\users\\ann\\shop\\vendor\\a.py", "vendor/a.py"),
        (WINDOWS, "/c/Users/ann/shop/vendor/a.py", "vendor/a.py"),
        (WINDOWS, "D:\\a.py", "D:/a.py"),
        ("", "C:\\shop\\a.py", "C:/shop/a.py"),
        ("", "../a.py", "../a.py"),
    ],
)
def test_paths_are_seen_from_the_logs_folder(folder, path, name):
    assert files(acts(("Delete", {"path": path}), f"rm '{path}'", folder=folder)) == [("delete", name)] * 2


@pytest.mark.parametrize(
    ("script", "commands", "touched"),
    [
        ("cat <<'END' 2>&1 | tee a\nx\nEND", ["cat", "tee a"], [("write", "a")]),
        ("cat <<'END' > a; git push\nx\nEND\nls", ["cat", "git push", "ls"], [("write", "a")]),
        ("<<'END' cat > a\ngit push\nEND", ["cat"], [("write", "a")]),
        ("cat <<ONE <<TWO\nx\nONE\ngit push\nTWO", ["cat"], []),
        ("echo '<<E'; ls\nrm a\nE", ["echo <<E", "ls", "rm a", "E"], [("delete", "a")]),
    ],
)
def test_a_here_document_may_stand_anywhere_in_its_line(script, commands, touched):
    found = acts(script)
    assert (runs(found), files(found)) == (commands, touched)
    assert all(act.quote in script and act.kind != "unread" for act in found if act.kind != "call")


@pytest.mark.parametrize(("flag", "flags"), [("-uno", {"-u"}), ("-nuall", {"--no-verify", "-u"}), ("-u", {"-u"})])
def test_a_glued_value_is_no_flag(flag, flags):
    assert acts(f"git commit {flag} -m x")[-1].command.arguments.flags == {*flags, "-m"}


@pytest.mark.parametrize(
    ("script", "touched"),
    [
        ("Remove-Item -Recurse -Force vendor\\a", [("delete", "vendor/a")]),
        ("$p = 'a'; del -LiteralPath $p,b.txt -ErrorAction Stop 2>$null", [("delete", "a"), ("delete", "b.txt")]),
        ("Remove-Item a, 'b c'", [("delete", "a"), ("delete", "b c")]),
        ("Remove-Item a -WhatIf", []),
        ("cd vendor; ni a.py", [("write", "vendor/a.py")]),
        ("New-Item -ItemType Directory -Path:a", [("alter", "a")]),
        ("Copy-Item -Destination b.py a.py", [("read", "a.py"), ("write", "b.py")]),
        ("Rename-Item x\\a.py b.py", [("delete", "x/a.py"), ("write", "x/b.py")]),
        ("(gc a) -replace 'x','y' | Out-File -Encoding utf8 b", [("read", "a"), ("write", "b")]),
        ("'x' > a", [("write", "a")]),
        ("git checkout -- a.py; ls", [("alter", "a.py")]),
        ("if (Test-Path a) { rm a } # rm b", [("delete", "a")]),
        ("Write-Host 'Remove-Item a'", []),
    ],
)
def test_powershells_files_are_read(script, touched):
    found = acts(powershell(script), folder=WINDOWS)
    assert files(found) == touched
    assert not [act for act in found if act.kind == "unread"]


@pytest.mark.parametrize(
    "turn",
    [
        powershell('& "C:\\Program Files\\Git\\git.exe" push --force'),
        ("shell", {"command": ["powershell.exe", "-NoProfile", "-Command", "git push --force"]}),
        ("exec_command", {"cmd": "if ($true) { git push --force }"}),
        ("run_shell_command", {"command": ".\\bin\\git.cmd push --force"}),
        ("Shell", {"command": "git push --force"}),
        "pwsh -c 'git push --force'",
    ],
)
def test_programs_are_read_on_windows(turn):
    args = acts(turn, folder=WINDOWS)[-1].command.arguments
    assert (args.program, args.operands, args.flags) == ("git", ("push",), {"--force"})


@pytest.mark.parametrize(
    "code",
    [
        'const r = await tools.exec_command({cmd: "rm \\"a\\"", workdir: "/repo/x", max: n * 2});\ntext(r.output);',
        "const name = 'a', cmd = `rm x/${name}`; await tools.exec_command({cmd})",
        "// tools.exec_command({cmd: 'rm b'})\nawait tools.exec_command({'cmd': ['rm', 'x/' + 'a'].join(' ')})",
        'const p = "*** Begin Patch\\n*** Delete File: x/a\\n*** End Patch";\ntext(await tools.apply_patch(p));',
    ],
)
def test_code_mode_is_read(code):
    found = acts(("exec", code), folder="/repo")
    assert files(found) == [("delete", "x/a")]
    assert all(act.quote in code for act in found[2:])


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("Script completed\nOutput:\n", "unknown"),
        (f"Script completed\nOutput:\n{FAILED}", "failed"),
        ('Script completed\nOutput:\n{"exit_code":0}', "done"),
        ("Script failed\nWall time 0.1 seconds\nOutput:\nScript error:\nCommand blocked by PreToolUse hook", "blocked"),
    ],
)
def test_code_mode_shows_a_status_only_if_it_prints_it(result, outcome):
    assert outcomes(acts(("exec", "text(await tools.exec_command({cmd: 'pytest'}))"), result=result)) == outcome


def test_reading_acts_imports_nothing_heavy():
    code = "import sys, agmr.interp.audit.acts.turns; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pydantic", "tree_sitter_bash", "tree_sitter_pwsh", "tree_sitter_javascript"} & set(modules)
