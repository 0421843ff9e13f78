"""Work that the viewer starts in another process, in a real browser."""

import re

import psutil
from browsing import JOB, choose, downloaded, plots, press, upload
from helpers import SAMPLES
from playwright.sync_api import expect

import agmr
from agmr.cache.jobs import Worker
from agmr.cache.runs import Spec
from agmr.interp.envs.runbook.env import Runbook


def workers():
    children = (p for p in psutil.process_iter(["ppid", "cmdline"]) if p.info["ppid"] == psutil.Process().pid)
    return [child for child in children if "agmr.app.jobs.worker" in (child.info["cmdline"] or ())]


def start_afresh(page):
    expect(page.locator("#inspector h2")).to_be_visible()
    press(page, "Fix this step ↓")
    expect(page.locator("#wanted")).to_be_focused()
    while count := page.locator(".edit").count():
        page.get_by_role("button", name="Delete").first.click()
        expect(page.locator(".edit")).to_have_count(count - 1)
    page.locator("#add-edit").click()


def test_edit_verify_reload_commit_and_roll_back_on_the_real_model(page, viewer, tmp_path, model, embedder):
    settings = agmr.Settings(heads="20-3", embedder=embedder)
    (result,) = agmr.run("runbook", model=model, store=tmp_path, tasks=1, settings=settings)
    store, memory, stale = agmr.open_store(tmp_path), result.episode.memory, Runbook().planted("server").segment
    right = Runbook().gold_memory("server").segments[memory.row(stale)]
    page.goto(f"{viewer.url}&episode={result.id}&segment={stale}")
    expect(page.locator(".edit").first).to_be_attached()  # the finding's suggestion
    start_afresh(page)
    expect(page.locator(".edit textarea").first).to_have_value(memory.segments[memory.row(stale)].text)
    page.locator("#verify").click()
    expect(page.locator("#verify-status")).to_have_text("These edits change nothing.")
    page.locator(".edit textarea").first.fill(right.text)
    page.locator(".edit textarea").last.fill(right.observation)
    page.locator("#verify").click()
    expect(page.locator("#job-bar")).to_contain_text("Verifying an edit")
    page.reload()
    expect(page.locator(".edit textarea").first).to_have_value(right.text)
    expect(page.locator(".trial")).to_contain_text(re.compile(r"re-run.*reward went from 0%.* tokens"), **JOB)
    before, after = plots(page, 2, ".trial")
    assert before["top"] == after["top"] and right.text[:20] in after["rows"][memory.row(stale)]
    assert store.memories.get(memory.name) == memory
    page.get_by_role("button", name="Keep").click()
    expect(page.locator(".trial h2 .chip")).to_have_text("kept")
    assert store.memories.get(memory.name).version == Runbook().gold_memory("server").version
    page.get_by_role("link", name="The versions of").click()
    expect(page.locator("#history .added").first).to_contain_text(right.text)
    page.get_by_role("button", name="Roll back to this").click()
    expect(page.locator("#history h2").first).to_contain_text("3. Back to version 1")
    assert store.memories.get(memory.name) == memory and store.check() == []


def test_a_cut_log_is_refused_and_an_uploads_edit_is_downloaded_or_applied_to_a_named_file(page, viewer, tmp_path):
    log, rules = ((SAMPLES / name).read_bytes() for name in ("desk.json", "AGENTS.md"))
    page.goto(f"{viewer.url}&page=upload")
    upload(page, "logs", "../cut.json", log[:200])
    page.locator("#analyze").click()
    expect(page.locator("#analyzed")).to_contain_text(re.compile("cut.json, line 5.*cut off"), **JOB)
    upload(page, "logs", "desk.json", log)
    upload(page, "memory-file", "AGENTS.md", rules)
    page.locator("#analyze").click()
    page.locator(".rule[data-segment=s2]").click(**JOB)
    expect(page.locator("#inspector")).to_contain_text("AGENTS.md:8")
    start_afresh(page)
    page.locator(".edit textarea").first.fill("- Look up reservations first.")
    page.locator("#verify").click()
    expect(page.locator("#verify-status")).to_contain_text("what the agent should have done")
    choose(page, "#wanted-step", "1 · Sorry")
    page.locator("#wanted").fill("It is reserved.")
    page.locator("#verify").click()
    expect(page.locator(".trial")).to_contain_text("replayed", **JOB)
    plots(page, 2, ".trial")
    page.get_by_role("button", name="Keep").click()
    edited = rules.replace(b"Never renew a book that another reader has reserved", b"Look up reservations first")
    assert downloaded(page, "Patch").startswith(b"--- a/AGENTS.md") and downloaded(page, "AGENTS.md") == edited
    assert not page.get_by_role("button", name="Apply").count() and not list(tmp_path.parent.glob("*cut.json"))
    (file := tmp_path / "mine.md").write_bytes(rules)
    page.locator("#stand-in").fill(str(file))
    page.keyboard.press("Enter")
    press(page, "Apply")
    expect(page.locator("#apply-status")).to_contain_text("Applied to")
    assert file.read_bytes() == edited


def test_discard_and_a_draft_that_outlasts_a_cancelled_and_a_killed_job(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", step=0, segment="s2", store=tmp_path)
    agmr.verify(result, [agmr.Edit("prune", "s4")], check=False, store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}&layer=ablation")
    press(page, "Discard")
    expect(page.locator(".trial h2 .chip")).to_have_text("discarded")
    start_afresh(page)
    page.locator(".edit textarea").first.fill("- Half a thought")
    for stop, said in [(page.locator("#job-cancel").click, "cancelled"), (lambda: workers()[0].kill(), "no result")]:
        page.locator("#ablate").click()
        expect(page.locator("#job-bar")).to_be_visible()
        stop()
        expect(page.locator("#ablate-status")).to_contain_text(said, **JOB)
        expect(page.locator("#job-bar")).to_be_hidden()
    page.locator("#ablate").click()
    expect(page.locator(".finding")).to_contain_text("Masking rule 2 changes", **JOB)
    expect(page.locator("#reading")).to_contain_text("Hiding it makes the action")
    expect(page.locator(".edit textarea").first).to_have_value("- Half a thought")


def test_a_left_out_step_is_measured_then_its_influence_and_a_repair_is_searched_for(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", steps=[0, 2], store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}&step=1&segment=s2")
    expect(page.locator(".steps b")).to_have_text(["0", "2"])
    press(page, "Measure this step")
    expect(page.locator("#wanted-step")).to_contain_text("1 · Sorry", **JOB)
    expect(page.locator("#reading")).to_be_visible()
    page.get_by_label("Influence", exact=True).check()
    press(page, "Measure influence")
    expect(page.locator(".numbers")).to_contain_text("influence", **JOB)
    expect(page.locator("#job-bar")).to_be_hidden(**JOB)
    press(page, "Search for a repair")
    expect(page.locator("#verify-status")).to_contain_text("what the agent should have done")
    page.locator("#wanted").fill("It is reserved.")
    press(page, "Search for a repair")
    # A random model may or may not be mended, and the page tells either.
    expect(page.locator("main")).to_contain_text(
        re.compile(r"search tried \d+ edits|\d+ edits that the search tried|already takes the wanted"), **JOB
    )


def test_closing_the_viewer_ends_its_job(tmp_path, tiny_folder):
    with agmr.serve(tmp_path, port=0) as viewer:
        job = viewer._site.launcher.start("heads", {"model": str(tiny_folder)})
        assert job.ending() is None
    assert job.ending().state == "cancelled" and not workers()


def test_a_later_process_with_a_workers_id_is_not_that_worker(tmp_path):
    job, ours = agmr.open_store(tmp_path).job("job-old"), Worker.of(psutil.Process().pid)
    job.begin(Spec("heads", {}), Worker(ours.pid, ours.started - 1000))
    assert ours.is_alive() and job.ending().state == "failed"
