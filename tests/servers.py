"""Endpoints on this machine: a real one, and one that plays a script."""

import json
import socket
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from helpers import SMALL_MODEL

KEY = "sk-test-do-not-store"


def completion(content=None, finish="stop", **message):
    return json.dumps({"choices": [{"message": {"content": content, **message}, "finish_reason": finish}]}).encode()


def calling(name, **arguments):
    call = {"id": "x", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return completion(finish="tool_calls", tool_calls=[call])


def mending(request):
    """A language model that blames the second step, tries a new edit for each question, and writes one-step entries."""
    instructions, question = request["messages"][0]["content"], request["messages"][-1]["content"]
    if "You review" in instructions:
        return json.dumps({"step": 1, "relevant": ["s1"]})
    edit = {"kind": "correct", "segment": "s1", "text": f"Action: try {len(question)}"}
    pattern = "none" if "Result: success" in question else "missed"
    return json.dumps({"reasoning": "So.", "pattern": pattern, "segments": ["s1"], "edits": [edit], "lines": ["Wait."]})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, log = listener.getsockname()[1], tmp_path_factory.mktemp("served") / "serve.log"
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL, "--host", "127.0.0.1"]
    with log.open("w") as file:
        process = subprocess.Popen(
            [*command, "--port", str(port), "--device", "cpu", "--dtype", "float32"], stdout=file, stderr=file
        )
    try:
        for _ in range(360):
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def scripted(monkeypatch):
    """Plays `replies` in turn, and then asks `answer(request)`.

    Text is a completion, bytes a raw body, a number a status, a pair a status with its error's text, and None a hang.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.headers = self.headers
            reply = server.replies.pop(0) if server.replies else server.answer(request)
            if reply is None:
                return time.sleep(1)
            reply = (reply, self.headers["Authorization"]) if isinstance(reply, int) else reply
            failed = isinstance(reply, tuple)
            self.send_response(reply[0] if failed else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            body = json.dumps({"error": reply[1]}).encode() if failed else reply
            self.wfile.write(body if isinstance(body, bytes) else completion(body))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("AGMR_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}/v1"
        server.arguments = {"endpoint": server.url, "endpoint_model": "m"}
        server.flags = ("--endpoint", server.url, "--endpoint-model", "m")
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
