"""A project with rule files, analysed with no real model, and patched by the real git."""

import subprocess
from pathlib import Path

import numpy as np
from helpers import ScriptedModel

import agmr

TALK = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Gone."}]


class EvenModel(ScriptedModel):
    def attend(self, ids, queries, heads):
        return (np.full((len(heads), len(ids)), 1 / len(ids), np.float32) for _ in queries)


def analyzed(memory="AGENTS.md", log=TALK, store=".agmr"):
    """The result for a log that had these files in its prompt."""
    insert = memory is not None
    return agmr.analyze(log, model=EvenModel(), heads="0-0", memory=memory, insert_memory=insert, store=store)[0]


def tried(result, *edits):
    return agmr.verify(result.id, edits, check=False)


def kept(result, *edits):
    return agmr.verify(result.id, edits, check=False, accept=True)


def git_apply(result, folder=".", **options):
    patch = agmr.export(result.id, "patch", **options)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)


def write(text, name="AGENTS.md"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def read(name="AGENTS.md"):
    return Path(name).read_bytes().decode()
