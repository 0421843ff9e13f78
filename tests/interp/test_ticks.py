"""Progress moves while a model reads."""

from itertools import pairwise

from helpers import SAMPLES

import agmr
from agmr.interp import ticks


def test_a_report_is_repeated_after_a_pause_and_only_by_the_innermost(monkeypatch):
    told, now = [], [0.0]
    monkeypatch.setattr(ticks, "monotonic", lambda: now[0])

    def read(tokens, seconds):
        now[0] += seconds
        ticks.tick(tokens)

    with ticks.moving(lambda *report: told.append(report)) as outer:
        outer(1, 3, "Masking")
        read(100, 1)
        read(100, ticks.PAUSE)
        with ticks.moving(outer, in_tokens=True) as inner:
            inner(50, 400, "Checking")
            read(300, ticks.PAUSE)
            read(300, ticks.PAUSE)
    read(100, ticks.PAUSE)
    assert told == [
        (1, 3, "Masking"), (1, 3, "Masking, 200 tokens read"),
        (50, 400, "Checking"), (350, 400, "Checking"), (400, 400, "Checking, 600 tokens read"),
    ]  # fmt: skip


def test_a_repair_counts_each_chunk_of_its_first_reading(tiny, embedder, monkeypatch):
    monkeypatch.setattr(ticks, "PAUSE", 0)
    (result,), told = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0"), []
    monkeypatch.setattr(tiny.engine, "chunk", 64)
    tiny.forget()
    agmr.repair(result, max_memory_tokens=60, model=tiny, embedder=embedder, progress=lambda *now: told.append(now))
    first = [done for done, _, message in told if message == "Reading the cases"]
    assert len(first) > 3 and all(0 < later - done <= 64 for done, later in pairwise(first))
