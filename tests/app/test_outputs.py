"""No output replaces a log or a memory file."""

import json
import os
from pathlib import Path

import pytest
from auditing import RULES, log
from editing import analyzed, kept, read, write
from helpers import ScriptedModel, scripted_settings

import agmr
from agmr.interp.errors import InputError

THEIRS = {
    "logs/run.json": json.dumps(log("npm i")),
    "logs/cut.jsonl": json.dumps(log("npm i")[0]) + '\n{"role": "us',
    "unknown.json": '{"parts": ["a log of a format that agmr cannot read"]}',
    "AGENTS.md": RULES,
    "CLAUDE.md": RULES + "- A later rule.\n",
    ".cursorrules": RULES,
    "prompt.yaml": "system: Be brief.\n",
    "memory.json": '{"name": "m", "task": "", "segments": [{"id": "s0", "text": "Edited by hand."}]}',
}


@pytest.fixture
def outputs(cli, tiny):
    """Each way to write a file, with a suffix that it takes."""
    for name, text in THEIRS.items():
        write(text, name)
    result, audit = analyzed(log="logs/run.json"), agmr.audit(log("npm i"))
    kept(result, agmr.Edit("prune", "s0"))
    agmr.import_memory("AGENTS.md", name="m")
    heads = agmr.import_heads(write("attn_head_set: 1-0,0-1", "heads.yaml") or "heads.yaml", tiny)
    how = {"model": ScriptedModel(), "tasks": 1, "settings": scripted_settings(env_options={"faults": False})}
    evaluation = agmr.evaluate("runbook", "traj", train_tasks=1, **how)
    return {
        **{
            f"export {kind}": lambda to, kind=kind: agmr.export(result.id, kind, to)
            for kind in ("json", "brief", "patch")
        },
        "audit": lambda to: agmr.export_audit(audit, to),
        "memory": lambda to: agmr.export_memory("m", to),
        **{kind: lambda to, kind=kind: heads.export(kind, to) for kind in ("retrieval-head", "qrhead", "qrhead-yaml")},
        "eval": evaluation.write,
        "mine": lambda to: agmr.mine_supervision("runbook", to, **how),
    }


def test_every_output_leaves_logs_and_memory_files_alone(outputs):
    Path("link.html").symlink_to("CLAUDE.md")
    for output in outputs.values():
        for name in (*THEIRS, "link.html"):
            with pytest.raises(InputError):
                output(name)
    assert {name: read(name) for name in THEIRS} == THEIRS


def test_an_earlier_output_is_replaced(outputs):
    for name, output in outputs.items():
        if name != "memory":
            output("out.json")
            earlier = read("out.json")
            write(f"{earlier}\n", "out.json")
            output("out.json")
            assert read("out.json") == earlier, name
    outputs["memory"]("m.md")
    outputs["memory"]("m.md")  # the same content again


def test_the_commands_refuse_before_they_work(cli, outputs):
    os.link("AGENTS.md", "rules.html")
    for command in (
        ("audit", "logs", "-o", "logs/run.json"),
        ("audit", "logs", "--memory", "rules.html", "-o", "rules.html"),
        ("export", agmr.open_store().judged()[0], "-o", "logs/run.json"),
        ("memory", "export", "m", "-o", "CLAUDE.md"),
        ("heads", "--model", "./nowhere", "-o", "logs/run.json"),
        ("eval", "--model", "./nowhere", "-o", "logs/run.json"),
        ("mine", "--model", "./nowhere", "-o", "logs/cut.jsonl"),
    ):
        code, _, error = cli(*command)
        assert code == 2 and "memory file" in error, command
    assert {name: read(name) for name in THEIRS} == THEIRS
