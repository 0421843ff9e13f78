"""Reading a store in a real browser."""

import re

import numpy as np
import pytest
from browsing import choose, click_cell, plots
from helpers import SAMPLES, ForgetfulModel, ScriptedModel, scripted_refine, scripted_settings
from playwright.sync_api import expect
from test_loop import Spoiler

import agmr
from agmr.interp.records import Control

ROWS = ".ag-row[row-id] >> [col-id=task]"


def test_episodes_appear_live_with_their_finding_diff_and_verdict(page, viewer, tmp_path):
    page.goto(viewer.url)
    expect(page.locator("main")).to_contain_text("No episodes yet")
    trial = scripted_refine(tmp_path).trials[0]
    expect(page.locator(ROWS)).to_have_count(10)
    page.locator(f".ag-row[row-id='{trial.before}'] [col-id=task]").click()
    expect(page.locator(".finding")).to_contain_text(trial.finding.explanation)
    expect(page.locator(".trial h2 .chip")).to_have_text("committed")
    expect(page.locator(".diff .added").first).to_contain_text(trial.edits[0].text)
    own, before, after = plots(page, 3)
    result = agmr.open_store(tmp_path).get(trial.before)
    row = result.episode.memory.row(trial.finding.segments[0])
    assert own["rows"][row].endswith(result.segments[row].text)
    assert (own["marks"][0]["x0"], own["marks"][0]["y0"]) == (trial.finding.step - 0.5, row - 0.5)
    assert before["top"] == after["top"] >= result.matrix.max()
    expect(page.locator("#exports a").last).to_have_text("Patch")
    page.get_by_role("link", name="After").click()
    expect(page.locator("h1")).to_contain_text("success")
    expect(page.locator("#exports a").last).to_have_text("Brief")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("failure")
    page.keyboard.press("[")
    expect(page.locator(".heading")).to_contain_text(trial.after)


def test_a_memory_systems_diagnosis_and_reminders_are_shown(page, viewer, tmp_path):
    how = {"tasks": 2, "split": "dev", "settings": scripted_settings()}
    found = agmr.evaluate(
        "runbook-long", "remind-never,remind-attention", model=ForgetfulModel(), store=tmp_path, **how
    )
    failed = next(row.episode for row in found.rows if not row.reward)
    page.goto(viewer.url)
    expect(page.locator(ROWS)).to_have_count(4)
    choose(page, "#filter-pattern", "decay")
    expect(page.locator(ROWS)).to_have_count(sum(not row.reward for row in found.rows))
    page.locator(f".ag-row[row-id='{failed}'] [col-id=task]").click()
    expect(page.locator(".finding")).to_contain_text("when it was new")
    (plot,) = plots(page, 1)
    assert "Rule: if the alarm" in plot["rows"][0] and plot["marks"]
    page.goto(f"{viewer.url}?page=runs")
    expect(page.locator("main table").first).to_contain_text("reminders")


def test_the_list_searches_filters_and_sorts_and_its_link_reopens_it(page, viewer, tmp_path):
    run = scripted_refine(tmp_path).run
    agmr.run(model=ScriptedModel(), store=tmp_path, tasks=2, split="dev", settings=scripted_settings())
    page.goto(viewer.url)
    expect(page.locator("#count")).to_have_text("12 episodes")
    choose(page, "#filter-run", run)
    choose(page, "#filter-outcome", "failure")
    expect(page.locator("#count")).to_have_text("4 of 12 episodes")
    page.get_by_role("columnheader", name="Task").click()
    expect(page).to_have_url(re.compile("sort=task"))
    page.reload()
    expect(page.locator(".ag-row[row-index='0'] [col-id=task]")).to_contain_text("invoice")
    page.locator("#filter-q").fill("WATERWORKS")
    expect(page.locator(ROWS)).to_have_text([re.compile("pump")])
    choose(page, "#filter-pattern", "absent")
    expect(page.locator("#count")).to_have_text("0 of 12 episodes")
    page.get_by_role("link", name="Episodes").click()
    expect(page.locator("#count")).to_have_text("12 episodes")


def test_influence_is_drawn_beside_c_on_a_diverging_scale(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", store=tmp_path)
    drops = agmr.ablate(result, model=tiny, store=tmp_path).ablation.drops
    values = agmr.explain(result, model=tiny, store=tmp_path).influence.values
    page.goto(f"{viewer.url}?episode={result.id}&segment=s1&step=2")
    np.testing.assert_allclose(plots(page, 2)[0]["beside"], values, rtol=1e-5)
    ends = page.locator("#matrix .js-plotly-plot").evaluate("e => [e.data[1].zmin, e.data[1].zmax]")
    assert ends == pytest.approx([-abs(values).max(), abs(values).max()])
    expect(page.locator(".numbers")).to_contain_text(f"{values[1, 2]:+.2f}influence")
    page.locator("#beside").get_by_text("Ablation").click()
    expect(page.locator("#matrix")).to_contain_text("fall in log-probability")
    np.testing.assert_allclose(plots(page, 2)[0]["beside"], drops, rtol=1e-5)


def test_a_cell_links_the_inspector_the_memory_and_the_transcript(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0,2-3", store=tmp_path)
    agmr.ablate(result, model=tiny, store=tmp_path)
    page.goto(f"{viewer.url}?episode={result.id}")
    np.testing.assert_allclose(plots(page, 2)[0]["z"], result.matrix, rtol=1e-5)
    expect(page.locator("#inspector h2")).to_have_text("s2 at step 0")
    click_cell(page, 3, 2, result.matrix.shape)
    expect(page.locator("#inspector h2")).to_have_text("s3 at step 2")
    expect(page.locator(".tokens")).to_have_text(result.segments[3].text)
    expect(page.locator(".numbers")).to_contain_text(f"{result.matrix[3, 2]:.4g}")
    expect(page.locator(".quote.action")).to_have_text("say 60 cents")
    expect(page.locator(".keys")).to_contain_text(f"memory {result.utilization.split[:, 2, 2].mean():.0%}")
    expect(page.locator(".pane .selected > b")).to_have_text(["s3", "step 2"])
    expect(page.locator(".cursor")).to_have_count(2)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#inspector h2")).to_have_text("s3 at step 1")
    page.locator("#memory-pane [data-row='1']").click()
    page.get_by_text("Share", exact=True).click()
    page.locator("#heads").get_by_text("1-0").click()
    page.locator("#beside").get_by_text("Nothing").click()
    expect(page).to_have_url(re.compile("beside=off"))
    page.reload()
    expect(page.locator("#inspector h2")).to_have_text("s1 at step 1")
    expect(page.locator(".parts")).to_have_text("2-3100%")
    np.testing.assert_allclose(plots(page, 1)[0]["z"], result.scaled("share", [(2, 3)]), rtol=1e-5)
    for label in ("JSON", "CSV", "SVG", "HTML", "Brief"):
        with page.expect_download() as download:
            page.get_by_role("link", name=label).click()
        assert download.value.path().read_bytes() == agmr.export(
            result.id, label.lower(), scale="share", store=tmp_path
        )


def test_runs_and_heads(page, viewer, tmp_path, tiny):
    for name in ("runs", "heads", "memory"):
        page.goto(f"{viewer.url}?page={name}")
        expect(page.locator(".notice h2")).to_contain_text("yet")
    how = {"model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings()}
    gain = agmr.evaluate(tasks=5, train_tasks=5, **how).methods["agmr"].gain_interval
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("table")).to_contain_text(f"80.0 [{gain[0]:.1f}, {gain[1]:.1f}]")
    expect(page.locator("main .errorbar")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("5 committed and 0 rolled back")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 11
    heads = agmr.find_heads(tiny)
    controlled = agmr.Heads(**vars(heads) | {"controls": (Control(5, 10, 0.9, 0.2, (0.8, 0.9)),)})
    agmr.open_store(tmp_path).put_heads(heads.key, controlled)
    page.get_by_role("link", name="Heads").click()
    expect(page.locator("#controls")).to_contain_text("85% (80% to 90%)")
    expect(page.locator("tbody tr").first).to_contain_text("{}-{}".format(*heads.top()[0]))


def test_a_rollback_opens_and_bad_links_and_files_say_why(page, viewer, tmp_path):
    (trial,) = scripted_refine(tmp_path, tasks=1, refiner=Spoiler(), retries=1).trials
    page.goto(f"{viewer.url}?episode={trial.before}&step=99&segment=nope&heads=9-9&scale=x")
    expect(page.locator(".trial h2 .chip")).to_have_text("rolled back")
    (tmp_path / "episodes" / f"{trial.after}.h5").write_bytes(b"rubbish")
    for link, cause in [
        ("", f"{trial.after}.h5 is damaged"),
        (f"episode={trial.before}", "An edit's episodes cannot be opened"),
        ("episode=../secret", "cannot name an episode"),
        ("page=memory&memory=../x", "cannot name a memory"),
        ("page=runs&run=x", "has no run 'x'"),
        ("page=x", "no such page"),
    ]:
        page.goto(f"{viewer.url}?{link}")
        expect(page.locator("main")).to_contain_text(cause)


def test_episodes_with_no_memory_a_test_task_or_a_damaged_verdict(page, viewer, tmp_path):
    how = {"model": ScriptedModel(), "store": tmp_path, "tasks": 1}
    (cold,) = agmr.run(settings=scripted_settings(seed_memory=False), **how)
    (held_out,) = agmr.run(split="test", settings=scripted_settings(), **how)
    page.goto(f"{viewer.url}?episode={held_out.id}")
    expect(page.locator("#refine")).to_contain_text("This is a test task")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("main")).to_contain_text("No matrix")
    expect(page.locator("#transcript-pane")).to_contain_text(cold.steps[0].action)
    (tmp_path / "verdicts" / held_out.id).mkdir(parents=True)
    (tmp_path / "verdicts" / held_out.id / "000001.json").write_text("{")
    page.keyboard.press("[")
    expect(page.locator("#trouble")).to_contain_text("000001.json is damaged")
    plots(page, 1)


def test_users_text_stays_text(page, viewer, tmp_path, tiny):
    markup = '<a href="x">l</a><img src=x>'
    turns = [("system", f"- {markup}\n- {markup}\n- ![i](y) 猫🐈"), ("user", markup), ("assistant", markup)]
    log = {"id": markup, "messages": [{"role": role, "content": text} for role, text in turns]}
    (result,) = agmr.analyze(log, model=tiny, heads="0-0", store=tmp_path)
    agmr.commit(agmr.verify(result, [agmr.Edit("add", "", markup)], check=False, store=tmp_path), store=tmp_path)
    page.goto(viewer.url)
    page.locator(ROWS).filter(has_text=markup).click()
    expect(page.locator("#matrix .ytick")).to_contain_text([markup, markup, "![i](y)"])
    expect(page.locator(".heading")).to_contain_text("Proxy")
    page.locator("#matrix .nsewdrag").hover()
    expect(page.locator(".hovertext")).to_contain_text(markup)
    page.locator("#memory-pane [data-row='2']").click()
    expect(page.locator(".tokens")).to_have_text("- ![i](y) 猫🐈")
    assert page.locator("img, svg a, a[href=x], .modebar-btn[data-title*=loud]").count() == 0
    page.get_by_role("link", name="Memory", exact=True).click()
    expect(page.locator(".diff")).to_contain_text(markup)
    assert page.locator("img, a[href=x]").count() == 0
