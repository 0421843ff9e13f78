"""The benchmark of how reading grows. Only memory is checked, since time depends on the machine's load."""

import json

from benchmarks.scaling import bench_scaling


def test_ten_times_the_input_takes_at_most_fifteen_times_the_memory(tiny):
    report = bench_scaling(size=5, repeats=1, model=tiny, only="^(turns|spans|rules|files|prompts)")
    assert {"turns: Claude Code", "prompts: rules"} <= {case.case for case in report.cases}
    # A log this short is not shortened, so each of its steps holds all the token ids before it.
    cases = [case for case in report.cases if case.case != "prompts: turns"]
    assert [case for case in cases if not 1 < case.memory_ratio <= 15] == []


def test_the_command(bench):
    code, out, _ = bench("scaling", "--size", 1, "--repeats", 1, "--json")
    assert code == 0 and all(case["peak_bytes"][0] > 0 for case in json.loads(out)["cases"])
