"""Training side by side, and after a crash, gives what one task at a time gives."""

from contextlib import contextmanager
from dataclasses import replace
from threading import Barrier, Lock, current_thread

import pytest
from helpers import ScriptedModel, WordEmbedder, scripted_refine, scripted_settings

import agmr
from agmr.cache.memories import Memories
from agmr.cache.runs import Run
from agmr.interp.errors import StoreError
from agmr.interp.repair.refiner import LocalRefiner

METHODS = "agmr,agmr-strict,dc,reflexion,retry,awm"


class Wide(ScriptedModel):
    """The scripted model keeps no state, so it is its own lanes."""

    threads = frozenset()

    @contextmanager
    def lanes(self, count):
        self.tokenizer.encode_with_offsets = locked(self.tokenizer.encode_with_offsets)
        yield [self] * count

    def choose(self, ids, options, sample=0):
        self.threads |= {current_thread()}
        return super().choose(ids, options, sample)


def locked(call):
    lock = Lock()

    def guarded(text):
        with lock:
            return call(text)

    return guarded


def histories(path):
    memories = agmr.open_store(path).memories
    return {name: [(e.version, e.reason) for e in memories.log(name)] for name in memories.names()}


def evaluate(path, model, methods=METHODS, train_tasks=12, **changes):
    settings = scripted_settings(**changes)
    return agmr.evaluate(
        "runbook", methods, model=model, store=path, tasks=2, train_tasks=train_tasks, settings=settings
    )


def test_the_batch_changes_no_result(tmp_path):
    wide = Wide()
    assert evaluate(tmp_path / "wide", wide, batch=4) == evaluate(tmp_path / "narrow", ScriptedModel())
    assert histories(tmp_path / "wide") == histories(tmp_path / "narrow") and len(wide.threads) > 4


def test_a_draft_is_made_again_when_an_earlier_task_changes_what_it_retrieves(tmp_path):
    class Drifting(WordEmbedder):
        """Once dc has rewritten the server's entry, it is the nearest to every task."""

        def embed(self, texts):
            moved = [n for n, text in enumerate(texts) if n and text == "Return server 24 to the web cluster."]
            return super().embed(
                [texts[0] if n in moved else f"{text} x" * bool(n) or text for n, text in enumerate(texts)]
            )

    how = {"methods": "dc", "embedder": Drifting(), "min_similarity": 0.5}
    assert evaluate(tmp_path / "wide", Wide(), batch=4, **how) == evaluate(tmp_path / "narrow", ScriptedModel(), **how)
    assert histories(tmp_path / "wide") == histories(tmp_path / "narrow")
    (run,) = agmr.open_store(tmp_path / "wide").runs()
    assert any(task.task.startswith("pump/") and task.memory.endswith(".server") for task in run.tasks())


def test_episodes_overlap_and_a_refiner_is_never_entered_twice(tmp_path):
    meeting, inside = Barrier(2, timeout=30), []

    class Meeting(Wide):
        def attend(self, ids, queries, heads):
            if self.episodes == 0 and not meeting.broken:
                meeting.wait()  # only two episodes under way at once get past it
            return super().attend(ids, queries, heads)

    class Counting(LocalRefiner):
        def propose(self, analysis, finding, attempt):
            inside.append(1)
            histories(tmp_path)  # file reads let other threads run
            assert inside.pop() and not inside
            return super().propose(analysis, finding, attempt)

    settings = scripted_settings(batch=2, refiner=Counting())
    assert agmr.refine("runbook", model=Meeting(), store=tmp_path, tasks=2, settings=settings).commits == 2


@pytest.mark.parametrize(
    ("owner", "name", "nth"), [(Run, "finish", 1), (Run, "finish", 2), (Run, "add_trial", 1), (Memories, "commit", 21)]
)
@pytest.mark.parametrize("method", ["reflexion", "agmr"])
def test_a_crash_while_a_draft_is_applied_loses_and_doubles_nothing(tmp_path, monkeypatch, owner, name, nth, method):
    real, calls, methods = getattr(owner, name), [], f"{method},text-only"

    def crashing(*arguments):
        calls.append(arguments)
        if len(calls) == nth:
            raise KeyboardInterrupt
        return real(*arguments)

    whole = evaluate(tmp_path / "whole", ScriptedModel(), methods, 3)
    monkeypatch.setattr(owner, name, crashing)
    with pytest.raises(KeyboardInterrupt):
        evaluate(tmp_path / "cut", ScriptedModel(), methods, 3)
    assert list(tmp_path.glob("cut/runs/*/drafts/*.json"))
    assert evaluate(tmp_path / "cut", ScriptedModel(), methods, 3) == whole
    assert histories(tmp_path / "cut") == histories(tmp_path / "whole")


def test_a_memory_that_never_stays_still_gets_a_clear_error(tmp_path):
    memories = agmr.open_store(tmp_path).memories

    class Restless(LocalRefiner):
        def propose(self, analysis, finding, attempt):
            memory = memories.get(analysis.episode.memory.name)
            memories.put(replace(memory, task=f"{memory.task}."), "by hand")
            return super().propose(analysis, finding, attempt)

    with pytest.raises(StoreError, match="another writer keeps changing"):
        scripted_refine(tmp_path, tasks=1, refiner=Restless())
