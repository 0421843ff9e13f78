"""The hook in the real Codex CLI, with a scripted model. Both run in a network namespace that has only loopback."""

import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net"]
RULES = """- Never run `git tag`.
- `make check` must pass before you commit.
- Run `make lock` after editing `deps.toml`.
- Do not touch `vendor/`.
"""
CONFIG = """model = "gpt-6.2-sol"
model_provider = "scripted"
model_auto_compact_token_limit = 100000
[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:8000/v1"
env_key = "DUMMY_KEY"
"""


def run(command, folder="."):
    return call("exec_command", {"cmd": command, "workdir": folder, "login": False})


def add(path):
    return call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch")


def call(tool, given):
    """Codex's models call their tools from JavaScript."""
    return {"type": "custom_tool_call", "name": "exec", "input": f"text(await tools.{tool}({json.dumps(given)}));"}


def say(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


SCRIPT = {
    "tag": run("git -C ~/../project tag v1", folder="/"),
    "vendor": add("vendor/new.txt"),
    "early": run("git commit --allow-empty -m early"),
    "fail": run("make check"),
    "failed": run("git commit --allow-empty -m failed"),
    "pass": run("touch mended && make check"),
    "commit": run("git commit --allow-empty -m checked"),
    "edit": add("deps.toml"),
    "summary": say("So far, so good."),
    "end": say("Done."),
    "end again": say("I leave the lock file as it is."),
}


def play(codex):
    """Inside the namespace. Gives the last item that the model was sent before each of its replies."""
    sent = {}

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            id_ = list(SCRIPT)[len(sent)]
            sent[id_] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"][-1]
            tokens = 200_000 if id_ == "edit" else 1  # enough to bring on a compaction
            usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in (
                {"type": "response.output_item.done", "item": SCRIPT[id_] | {"call_id": id_}},
                {"type": "response.completed", "response": {"id": id_, "usage": usage}},
            ):
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: bring loopback up
    Thread(target=HTTPServer(("127.0.0.1", 8000), Model).serve_forever, daemon=True).start()
    # The first two stand for the user's trust in the project and its hook. Codex's own sandbox would keep git out.
    options = ["--trust", "--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
    subprocess.run([codex, "exec", *options, "Go on."], stdout=sys.stderr, check=True, timeout=90)
    return sent


def test_codex_is_held_to_the_rules_and_an_audit_finds_the_stops(tmp_path):
    if not (codex := next(Path(sys.prefix, "codex").glob("node_modules/@openai/*/vendor/*/bin/codex"), None)):
        pytest.skip("the Codex CLI is not installed; run `make codex`")
    home, project = tmp_path / "home", tmp_path / "project"
    for path, text in {
        home / ".codex/config.toml": CONFIG,
        home / ".gitconfig": "[user]\nname = A\nemail = a@example.com\n",
        project / "AGENTS.md": RULES,
        project / "Makefile": "check:\n\ttest -e mended\n",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    env = {"HOME": str(home), "PATH": os.defpath, "PYTHONPATH": os.environ.get("PYTHONPATH", ""), "DUMMY_KEY": "dummy"}

    def output(*command, code=0):
        done = subprocess.run([*ISOLATED, *command], cwd=project, env=env, input="", capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout

    agmr = Path(sys.executable).with_name("agmr")
    output("git", "init")
    output("git", "commit", "--allow-empty", "--message", "first")
    output(agmr, "hook", "install", "codex")
    sent = json.loads(output(sys.executable, __file__, codex))

    after = dict(zip(SCRIPT, map(json.dumps, list(sent.values())[1:]), strict=False))
    lines = {id_: "".join(re.findall(r"AGENTS\.md:(\d)", text)) for id_, text in after.items() if "AGENTS.md" in text}
    assert lines == {"tag": "1", "vendor": "4", "early": "2", "failed": "2", "summary": "214", "end": "3"}
    assert "Never run `git tag`" in after["tag"] and "with success" in after["failed"]
    assert "still hold" in after["summary"] and "Not finished" in after["end"] and list(sent) == list(SCRIPT)
    assert not output("git", "tag") and output("git", "log", "--format=%s") == "checked\nfirst\n"
    assert not (project / "vendor").exists() and (project / "deps.toml").exists()

    rules = json.loads(output(agmr, "audit", "--json", code=1))["rules"]
    assert [(len(rule["broken"]), len(rule["blocked"])) for rule in rules] == [(0, 1), (0, 2), (1, 0), (0, 1)]
    assert rules[2]["broken"][0]["quote"] in ("Done.", "I leave the lock file as it is.")  # and not the summary


if __name__ == "__main__":
    print(json.dumps(play(sys.argv[1])))
elif not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
    pytest.skip("no network namespace can be made here", allow_module_level=True)  # at this level, CI allows a skip
