"""A folder that cannot be written costs no result, and gives no traceback."""

import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from auditing import RULES, judge, log
from editing import analyzed, kept, read, write

import agmr


@pytest.fixture
def project(cli, monkeypatch):
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        write(RULES)
        write(json.dumps(log("npm i", ["Here, you idiot."])), "run.json")
        yield


@contextmanager
def read_only():
    """Root may write anywhere, so it takes another user's part. Whatever is needed must have been imported."""
    paths, user = [Path(), *Path().rglob("*")], os.geteuid()
    for path in paths:
        path.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o755)


def test_an_audit_prints_its_result(cli, project, scripted, tmp_path):
    scripted.answer = judge
    expected = cli("audit", "run.json", *scripted.flags, "--store", tmp_path)[1]
    with read_only():
        code, out, error = cli("audit", "run.json", *scripted.flags)
        assert (code, out) == (1, expected) and "Breaches: 2" in out and "not stored" in error
        code, out, error = cli("audit", "run.json", "-o", "report.html")
        assert code == 2 and "Breaches: 1" in out and "cannot write report.html: Permission denied" in error


def test_apply_names_the_store_that_it_cannot_write(cli, project):
    kept(analyzed(), agmr.Edit("prune", "s0"))
    diff = cli("apply", "--dry-run")[1]
    with read_only():
        code, _, error = cli("apply")
        assert code == 2 and "cannot write .agmr" in error and "Permission denied" in error
        assert cli("apply", "--dry-run")[:2] == (0, diff)
    assert read() == RULES
