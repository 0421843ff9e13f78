"""The viewer's page of an audit."""

import shutil

import pytest
from helpers import SAMPLES
from playwright.sync_api import expect

import agmr


@pytest.mark.parametrize(("other", "more"), [("", ""), ("{oops", ", and 1 file unread")])
def test_the_summary_counts_unread_files_and_not_empty_ones(tmp_path, page, viewer, other, more):
    (logs := tmp_path / "logs").mkdir()
    shutil.copy(SAMPLES / "desk.json", logs)
    (logs / "other.json").write_text(other)
    agmr.audit(logs, store=viewer._site.store.path)
    page.goto(f"{viewer.url}&page=audit")
    expect(page.locator(".heading")).to_contain_text(f"0 breaches in 1 log{more} · 5 rules")
