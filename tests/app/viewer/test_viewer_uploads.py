"""What an upload, or a visitor from the network, can make the viewer read."""

import json
import time
from dataclasses import replace

import pytest
from editing import TALK, EvenModel

import agmr
from agmr.app.jobs import worker
from agmr.app.viewer import job_bar, logs
from agmr.app.viewer.aim import Aim
from agmr.cache.jobs import Ending, Worker
from agmr.cache.runs import Spec

LOG = json.dumps(TALK).encode()


@pytest.fixture
def private(tmp_path):
    (tmp_path / "private.md").write_text("- The safe opens with 4711.\n")
    return tmp_path / "private.md"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(job_bar, "set_props", lambda *_: None)
    with agmr.serve(tmp_path / "store", port=0, endpoint="http://127.0.0.1/v1", endpoint_model="unused") as viewer:
        yield viewer._site


def stored_job(site, command, settings, uploads, made=()):
    job = site.store.job(f"job-{len(site.store.jobs())}")
    for name, content in uploads.items():
        (job.folder / "uploads").mkdir(parents=True, exist_ok=True)
        (job.folder / "uploads" / name).write_bytes(content)
    job.begin(Spec(command, settings), Worker(1, 0))
    job.end(Ending("done", made=made))
    return job


def rules_audited(site, memory, uploads):
    job = site.launcher.start("audit", {"logs": ["run.json"], "memory": [memory]}, {"run.json": LOG} | uploads)
    while not (ending := job.ending()):
        time.sleep(0.1)
    return [rule.text for rule in site.store.audits.get(*ending.made).rules]


def test_an_uploaded_rule_file_imports_only_other_uploads(site, private):
    rules = f"- See @{private} and @../../../../private.md and @more.md"
    uploads = {"AGENTS.md": rules.encode(), "more.md": b"- Be kind."}
    assert rules_audited(site, "AGENTS.md", uploads) == [rules, "- Be kind."]


def test_a_typed_rule_file_keeps_its_imports_beside_an_uploaded_log(site, private):
    (rules := private.with_name("AGENTS.md")).write_text("@private.md\n")
    assert rules_audited(site, str(rules), {}) == ["- The safe opens with 4711."]


@pytest.mark.parametrize("command", ["analyze", "measure"])
def test_an_analysis_of_uploads_imports_no_file_of_the_servers(command, site, private, monkeypatch):
    monkeypatch.setattr(worker, "load_model", lambda _: EvenModel())
    settings = {"logs": ["run.json"], "memory": ["AGENTS.md"], "model": "", "heads": "0-0", "insert_memory": True}
    job = stored_job(site, command, settings, {"run.json": LOG, "AGENTS.md": f"- See @{private}".encode()})
    if command == "measure":
        audit = stored_job(site, "audit", {"logs": ["run.json"], "memory": ["AGENTS.md"], "uploads": job.id}, {})
        (source,) = worker.work(site.store, audit).made
        job = stored_job(site, command, settings | {"uploads": job.id, "source": source}, {})
    result = site.store.get(*worker.work(site.store, job).made)
    assert [segment.text for segment in result.segments] == [f"- See @{private}"]


@pytest.mark.parametrize("typed", [None, "logs", "memory", "checks", "link"])
def test_a_visitor_from_the_network_measures_only_uploads(typed, site, private, monkeypatch):
    settings = {"logs": ["run.json"], "memory": ["AGENTS.md"], "checks": None}
    if typed in settings:
        settings[typed] = str(private) if typed == "checks" else [str(private)]
    job, started = stored_job(site, "audit", settings, {"run.json": LOG, "AGENTS.md": b"- One."}, ("found",)), []
    if typed == "link":
        (link := job.folder / "uploads" / "AGENTS.md").unlink()
        link.symlink_to(private)
    monkeypatch.setattr(site.launcher, "start", lambda command, *_: started.append(command) or job)
    networked = replace(site, local=False)
    files = {"memory": settings["memory"], "checks": settings["checks"], "uploads": job.id}
    said = logs.measure(networked, "found", settings["logs"], files, [], {"step": 0})
    assert ("were uploaded" in str(said), started) == ((True, []) if typed else (False, ["measure"]))
    resampling = Aim.of(networked, {"episode": "found", "step": 0, "resample": ["on"], "samples": 10}).resampling
    assert (job_bar.launch(networked, "explain", resampling) is None) == (typed != "checks")
    assert logs.measure(site, "found", settings["logs"], files, [], {"step": 0}) is None
    assert "were uploaded" in str(job_bar.launch(networked, "audit", {"logs": None, "folder": str(private.parent)}))
