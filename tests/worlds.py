"""Fixtures for the benchmarks: their data, and a server that speaks AgentGym's protocol in front of our own shop."""

import importlib.util
import itertools
import random
import re
import shutil
import tarfile
from contextlib import contextmanager
from threading import Thread

import pytest
from flask import Flask, jsonify, request
from werkzeug.serving import make_server

from agmr.interp.envs.webshop.shop import WebShop


@pytest.fixture(scope="session")
def alfworld_data(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(data / "alfworld" / "games.tar.xz") as archive:
        archive.extractall(folder / "json_2.1.1", filter="data")
    return folder


@pytest.fixture(scope="session")
def small_games(alfworld_data, tmp_path_factory):
    """The smallest games of one type. In a kitchen the planner takes ten seconds."""
    folder = tmp_path_factory.mktemp("small-games")
    for split in alfworld_data.glob("*/*"):
        for game in sorted(split.glob("pick_and_place_simple-*/*/*"), key=lambda path: path.stat().st_size)[:6]:
            shutil.copytree(game.parent, folder / game.parent.relative_to(alfworld_data))
    return folder


@pytest.fixture(scope="session")
def webshop_data(data):
    if not importlib.util.find_spec("en_core_web_sm"):
        pytest.skip("WebShop's reward needs spaCy's en_core_web_sm, which is not installed")
    return data / "webshop"


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


@pytest.fixture(scope="session")
def agentgym(webshop_data):
    """As the real server does, it gives each environment price limits of its own."""
    app, shops, seen, ids = Flask(__name__), {}, {}, itertools.count(1)
    first = WebShop(data=webshop_data)
    by_split = {split: first.tasks(split, 100) for split in ("test", "dev", "train")}

    def instruction(index):
        return re.sub(r"[\d.]+ dollars$", f"{random.Random(index).randrange(10, 900)}.00 dollars", seen[index][0])

    @app.post("/create")
    def create():
        shops[index := next(ids)] = WebShop(data=webshop_data)
        return jsonify(index)

    @app.post("/reset")
    def reset():
        index, session = request.json["env_idx"], request.json["session_id"]
        tasks = by_split["test" if session < 500 else "dev" if session < 1500 else "train"]
        task = tasks[session % len(tasks)]
        seen[index] = task.description, shops[index].reset(task)
        return jsonify([f"WebShop [SEP] Instruction: [SEP] {instruction(index)} [SEP] Search", None])

    @app.get("/instruction_text")
    def instruction_text():
        return jsonify(f"Instruction: {instruction(request.args.get('env_idx', type=int))}")

    @app.get("/available_actions")
    def available_actions():
        options = seen[request.args.get("env_idx", type=int)][1].options
        clickables = [option[6:-1] for option in options if option.startswith("click[")]
        return {"has_search_bar": not clickables, "clickables": clickables or ["search"]}

    @app.post("/step")
    def step():
        feedback = shops[index := request.json["env_idx"]].step(request.json["action"])
        seen[index] = seen[index][0], feedback
        state = f"Instruction: [SEP] {instruction(index)} [SEP] {feedback.observation}"
        return {"state": state, "reward": feedback.reward, "done": feedback.done, "info": None}

    with serving(app) as url:
        yield url
