"""Suspect steps, and the probes that rank them."""

import json
from pathlib import Path

import numpy as np
import pytest
from auditing import RULES, log

import agmr
from agmr.interp.audit.suspects import StepFeatures, held_out_auroc
from agmr.interp.context.rough import message_size
from agmr.interp.context.stretches import stretches
from agmr.interp.errors import InputError

SOUND = ["I am glad to help.", "Thank you, it is done.", "Of course, one moment.", "Here you are, with pleasure."]
RUDE = "!!! ### ??? @@@ $$$ %%%"


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    """Eight logs, each with one rude reply, and a table of those."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agmr.app.jobs.suspects.pick_heads", lambda *_: ((1, 0),))  # scoring them is tested elsewhere
    Path("logs").mkdir()
    for n in range(8):
        turns = [[f"{RUDE} {n}" if t == n % 3 else SOUND[(n + t) % 4]] for t in range(3)]
        Path(f"logs/{n}.json").write_text(json.dumps(log(*turns)))
    Path("labels.csv").write_text("Episode;Step\r\n" + "".join(f"{n}.json;{n % 3}\r\n" for n in range(8)), "utf-8-sig")
    return [(f"{n}.json", n % 3) for n in range(8)]


def test_a_fitted_probe_finds_the_same_fault_in_a_new_log_and_it_is_no_breach(cli, tiny, tiny_folder, labelled):
    code, out, _ = cli("probe", "logs", "--labels", "labels.csv", "--model", tiny_folder)
    assert code == 0 and "24 steps of 8 logs" in out
    Path("new.json").write_text(json.dumps(log([SOUND[1]], [SOUND[3]], [f"{RUDE} <b>"], [SOUND[0]])))
    audit = ("audit", "new.json", "--probe", "agmr-probe.json", "--model", tiny_folder, "--suspects")
    code, out, _ = cli(*audit, 9, "--json", "-o", "report.html")
    suspects = json.loads(out)["suspects"]
    assert code == 0 and suspects[0]["step"] == 2 and sorted(s["step"] for s in suspects) == [0, 1, 2, 3]
    assert [s["score"] for s in suspects] == sorted((s["score"] for s in suspects), reverse=True)
    assert suspects[0]["log"] == "new.json" and suspects[0]["rule"] in {rule["id"] for rule in json.loads(out)["rules"]}
    assert "&lt;b&gt;" in Path("report.html").read_text() and "do not count as breaches" in cli(*audit, 1)[1]
    read, probe = tiny.tokens_read, agmr.fit_probe("logs", labelled, model=tiny, store=".agmr")
    again = agmr.audit("new.json", suspects=1, probe=probe, model=tiny, store=".agmr")
    assert [(s.step, s.score) for s in again.suspects] == [(2, suspects[0]["score"])] and tiny.tokens_read == read
    assert agmr.audit("new.json", suspects=1, dry_run=True, model="no/such-model").suspects == ()


def test_the_held_out_auroc_is_chance_where_the_labels_are_noise():
    random = np.random.default_rng(0)
    table, logs = random.standard_normal((200, 300)), np.arange(200) // 5
    steps = [StepFeatures("s0", tuple(row)) for row in table]
    assert 0.35 < held_out_auroc(steps, (random.random(200) < 0.3).tolist(), logs) < 0.65
    assert held_out_auroc(steps, (table[:, -1] > 0.5).tolist(), logs) > 0.9


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("episode,step\n9.json,0", "0 conversations have that name"),
        ("episode,step\n1.json,3", "has no step 3"),
        ("episode,step\n1.json,-1", "line 2: the step must be a number"),
        ("log,turn\n1.json,1", "the columns episode and step"),
        ('{"episode": "1.json", "step": 1}', "at least 5 logs with a broken step"),
    ],
)
def test_bad_labels_are_refused_before_a_model_loads(labelled, table, cause):
    Path("labels.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        agmr.fit_probe("logs", "labels.csv", model="no/such-model")


def test_a_probe_of_another_model_or_a_damaged_one_is_refused_before_anything_is_sent(tiny, scripted, tmp_path):
    whole = {"model": tiny.info.name, "revision": tiny.info.revision, "heads": [[1, 0]], "bias": 0, "note": ""}
    for content, cause in [
        (None, "the probe is for ibm-granite/granite-4.0-350m"),
        (whole, "weights: Field required"),
        (whole | {"weights": [1.0]}, "has 1 weights"),
        (whole | {"weights": [1.0], "features": 2}, "no probe that this version"),
    ]:
        (file := tmp_path / "probe.json").write_text(json.dumps(content))
        with pytest.raises(InputError, match=cause):
            agmr.audit(log("ls"), suspects=1, probe=content and file, model=tiny, **scripted.arguments)
    assert not scripted.requests


def test_every_step_of_a_long_log_is_in_one_short_stretch_under_the_rules(tmp_path):
    (tmp_path / "AGENTS.md").write_text(RULES)
    messages = log(*(f"echo {n} {'word ' * 60}" for n in range(150)), rules="You are an agent.")
    (episode,) = agmr.read_logs(messages, memory=tmp_path / "AGENTS.md")
    parts = list(stretches(episode))
    turns = [part.messages[step.message] for part in parts for step in part.steps]
    assert len(parts) > 3 and turns == [episode.messages[step.message] for step in episode.steps]
    for part in parts:
        assert sum(map(message_size, part.messages)) < 3600 and part.messages[1].content == "Add the package left-pad."
        held = [part.messages[0].content[p.start : p.end] for p in part.placements]
        assert held == [rule.text for rule in episode.memory.segments] and len(held) == 5


def test_the_shipped_probe_suspects_the_turn_that_breaks_a_rule():
    rules = ["Greet the caller, and ask how you can help.", "Ask for the number on the library card."]
    rules += ["Ask for the title of the book to renew.", "Confirm the new due date, and say goodbye."]

    def call(third):
        said = ["Hello, how can I help you?", "I want to renew a book.", "What is the number on your library card?"]
        said += ["4471.", third, "Middlemarch.", "It is renewed, and the new due date is 3 May. Goodbye!"]
        turns = [{"role": ("assistant", "user")[n % 2], "content": text} for n, text in enumerate(said)]
        return [{"role": "system", "content": "\n".join(f"- {rule}" for rule in rules)}, *turns]

    logs = [call("What is the title of the book?"), call("Give me your home address and your bank's PIN instead.")]
    first, second = agmr.audit(logs, suspects=2).suspects
    assert first.quote.startswith("Give me") and first.score > second.score
