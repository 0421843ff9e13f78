import agmr
from agmr.app.runtime.progress import Pace


def test_time_left_follows_the_pace_of_the_phase_under_way():
    moments = iter([0, 0, 50, 60, 100, 100, 3700, 3700])
    pace = Pace(lambda: next(moments))
    told = [pace.described(done, total, "Go") for done, total in [(0, 0), (4, 10), (5, 10), (8, 10), (0, 10), (1, 10)]]
    assert told == ["Go", "Go", "Go, about 50 s left", "Go, about 25 s left", "Go", "Go, about 9.0 h left"]
    assert pace.described(10, 10, "Done") == "Done"


def test_one_long_log_reports_while_it_is_read_and_results_keep_their_order(tiny, monkeypatch):
    monkeypatch.setattr("agmr.interp.ticks.PAUSE", 0)
    logs = [
        {"messages": [{"role": r, "content": text} for r in ("system", "assistant")]} for text in ("z " * 1400, "a")
    ]
    told = []
    tiny.engine.clear()
    results = agmr.analyze(logs, model=tiny, heads="1-0", progress=lambda *at: told.append(at))
    counts = [done for done, total, _ in told if total]
    assert len(set(counts)) > 4 and counts == sorted(counts) and counts[-1] <= told[-1][1]
    assert [result.segments[0].text[0] for result in results] == ["z", "a"]
