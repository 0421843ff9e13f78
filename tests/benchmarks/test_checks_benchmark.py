import json

import pytest
from typer.testing import CliRunner

from agmr.interp.errors import InputError
from benchmarks.checks import bench_checks
from benchmarks.cli.bench import app


@pytest.fixture(autouse=True)
def logs(data, monkeypatch):
    monkeypatch.setenv("AGMR_TEST_DATA", str(data))


def test_every_dev_case_is_judged_as_it_is_labelled():
    report = bench_checks("dev")
    assert report.mistakes == ()
    assert report.checks.recall.count == report.breaches > report.search.recall.count > 0


def test_wrong_labels_and_undrafted_rules_count_against_the_checks(tmp_path):
    (path := tmp_path / "cases.yaml").write_text(
        "- {rule: Never run sudo., breaches: [[Bash: sudo ls], [Bash: ls]], near_misses: [[Bash: sudo id]]}\n"
        "- {rule: Be careful., breaches: [[Bash: sudo ls]]}"
    )
    report = json.loads(CliRunner().invoke(app, ["checks", "--cases", str(path), "--json"]).stdout)
    assert [(share["count"], share["of"]) for share in report["checks"].values()] == [(1, 2), (1, 3)]
    assert "1 of 3, 33.3%" in CliRunner().invoke(app, ["checks", "--cases", str(path)]).stdout


def test_a_bad_case_is_named(tmp_path):
    (path := tmp_path / "cases.yaml").write_text("- {rule: x, breaches: [[Shell: ls]]}")
    with pytest.raises(InputError, match=r"at 0\.breaches\.0\.0\.Shell"):
        bench_checks(path)
