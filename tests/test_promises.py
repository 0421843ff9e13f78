"""What a release promises: its stores open in every later one, and its names, arguments and flags stay.

`python tests/test_promises.py` adds today's API to the list. Never remove a line from it, or rewrite a kept store.
"""

import dataclasses
import importlib
import inspect
import tarfile
from pathlib import Path

import typer

import agmr
from agmr.app.cli.main import app
from agmr.app.jobs.analyze import log_key
from agmr.app.runtime.head_choice import heads_key
from agmr.interp.heads.supervision import generate_examples

KEPT = Path(__file__).parent / "kept"


def surface():
    for name in agmr.__all__:
        thing = getattr(agmr, name)
        yield name
        if inspect.isclass(thing):
            members = [member for member in vars(thing) if member[0] != "_"]
            members += [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            yield from (f"{name}.{member}" for member in members)
        if not (inspect.isclass(thing) and issubclass(thing, Exception)):
            for place, p in enumerate(inspect.signature(thing).parameters.values()):
                yield f"{name}({p.name}=)" if p.kind == p.KEYWORD_ONLY else f"{name}({place}: {p.name})"
    yield from flags("agmr", typer.main.get_command(app))


def flags(path, command):
    yield path
    yield from (f"{path} {flag}" for p in command.params for flag in (*p.opts, *p.secondary_opts))
    for name, own in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", own)


def listed():
    return set((KEPT / "api.txt").read_text().splitlines())


def test_the_public_api_and_flags_are_those_listed():
    today = set(surface())
    assert listed() - today == set(), "these were promised, and are gone"
    assert today - listed() == set(), "these are new: run python tests/test_promises.py"


def test_every_released_module_still_imports():
    modules = {name: importlib.import_module(name) for name in (KEPT / "modules.txt").read_text().split()}
    assert modules["agmr.interp.edits"].apply_edits is agmr.apply_edits
    assert modules["agmr.interp.sources.text"] is importlib.import_module("agmr.interp.importers.text")


def test_a_store_of_format_1_opens_whole(tmp_path):
    with tarfile.open(KEPT / "store-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = agmr.open_store(tmp_path)
    assert store.check() == [] and not store.listing().damaged
    results = [store.get(summary.id) for summary in store.episodes()]
    assert len(results) == len(list(tmp_path.glob("episodes/*.h5"))) > 0
    (log,) = (result for result in results if result.proxy)
    assert log.segments[2].text.startswith("- Never renew") and log.ablation.drops.shape == log.matrix.shape == (5, 3)
    # Or an upgrade would measure every stored log again, under another id.
    assert log_key(log.model, log.utilization.heads, log.utilization.query, log.episode) == log.id
    assert store.verdicts(log.id)[0].decision == "committed" and store.source(log.id).name == "AGENTS.md"
    (trial,) = store.trials()
    assert trial.committed and store.memories.log(trial.memory)[-1].trial == trial
    assert agmr.apply_edits(store.memories.get(trial.memory, "1"), trial.edits) == store.memories.get(trial.memory)
    (run,) = store.runs()
    assert {scored.method: scored.rows[0].reward for scored in run.scored()} == {"agmr": 100, "hybrid": 0}
    heads = store.heads(*store.head_keys())
    assert heads.scores.shape == (3, 4)
    assert store.head_keys() == [
        heads_key(heads.model, heads.method, heads.query, generate_examples(heads.supervision))
    ]
    assert agmr.export(log.id, "patch", store=tmp_path).startswith(b"---")


if __name__ == "__main__":
    (KEPT / "api.txt").write_text("\n".join(sorted(listed() | set(surface()))) + "\n")
