"""Reading a store in a real browser."""

import re

from browsing import choose, click_cell, downloaded, expect_drawn, plots
from helpers import SAMPLES, ForgetfulModel, ScriptedModel, scripted_refine, scripted_settings
from playwright.sync_api import expect
from test_loop import Spoiler

import agmr
from agmr.app.viewer.words import Words
from agmr.interp.records import Control

ROWS = ".ag-row[row-id] >> [col-id=task]"


def test_episodes_appear_live_with_their_finding_diff_and_verdict(page, viewer, tmp_path):
    page.goto(viewer.url)
    expect(page.locator("main")).to_contain_text("No episodes yet")
    trial = scripted_refine(tmp_path).trials[0]
    expect(page.locator(ROWS)).to_have_count(5)
    page.locator(f".ag-row[row-id='{trial.before}'] [col-id=task]").click()
    expect(page.locator(".finding")).to_contain_text(
        Words(agmr.open_store(tmp_path).get(trial.before).episode.memory).said(trial.finding.explanation)
    )
    expect(page.locator(".trial h2 .chip")).to_have_text("kept")
    expect(page.locator(".diff .added").first).to_contain_text(trial.edits[0].text)
    before, after = plots(page, 2)
    result = agmr.open_store(tmp_path).get(trial.before)
    row = result.episode.memory.row(trial.finding.segments[0])
    expect(page.locator(".rule").nth(row)).to_contain_text(result.segments[row].text)
    expect(page.locator(".cells .mark").first).to_have_attribute(
        "style", re.compile(f"--x:{trial.finding.step};--y:{row};")
    )
    assert before["top"] == after["top"] >= result.scaled("share").max()
    page.get_by_role("link", name="After").click()
    expect(page.locator("h1")).to_contain_text("success")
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
    expect(page.locator(".rule").first).to_contain_text("Rule: if the alarm")
    expect(page.locator(".cells .mark").first).to_be_attached()
    page.goto(f"{viewer.url}&page=runs")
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


def test_influence_and_ablation_are_drawn_on_a_diverging_scale(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", store=tmp_path)
    drops = agmr.ablate(result, model=tiny, store=tmp_path).ablation.drops
    values = agmr.explain(result, model=tiny, store=tmp_path).influence.values
    page.goto(f"{viewer.url}&episode={result.id}&segment=s1&step=2&layer=influence")
    expect_drawn(page, values, signed=True)
    expect(page.locator(".numbers")).to_contain_text(f"{values[1, 2]:+.2f}influence")
    expect(page.locator(".gauge.negative")).to_have_count(int((values[:, 2] < 0).sum()))
    page.get_by_label("Ablation").check()
    expect(page.locator("#meaning")).to_contain_text("is hidden")
    expect_drawn(page, drops, signed=True)
    assert drops.min() < 0
    assert f">{-abs(drops).max():.3g}<".encode() in downloaded(page, "SVG")


def test_a_cell_links_the_inspector_the_rule_and_the_transcript(page, viewer, tmp_path, tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0,2-3", step=0, segment="s2", store=tmp_path)
    page.goto(f"{viewer.url}&episode={result.id}")
    expect_drawn(page, result.matrix)
    expect(page.locator("#inspector h2")).to_have_text("Rule 2 at step 0")
    click_cell(page, "s3", 2)
    expect(page.locator("#inspector h2")).to_have_text("Rule 3 at step 2")
    expect(page.locator(".tokens")).to_have_text(result.segments[3].text)
    expect(page.locator(".numbers")).to_contain_text(f"{result.matrix[3, 2]:.4g}")
    expect(page.locator(".step.selected .action")).to_have_text("say 60 cents")
    expect(page.locator(".keys")).to_contain_text(f"memory {result.utilization.split[:, 2, 2].mean():.0%}")
    page.locator(".step[data-step='1'] .line").click()
    page.locator(".rule[data-segment=s1]").click()
    page.get_by_label("Share").check()
    for label in ("JSON", "CSV", "SVG", "HTML", "Brief"):
        exported = agmr.export(result.id, label.lower(), scale="share", store=tmp_path)
        assert downloaded(page, label).startswith(exported[: -3 if label == "JSON" else None])
    page.locator("#heads summary").click()
    page.get_by_label("1-0").uncheck()
    page.reload()
    expect(page.locator("#inspector h2")).to_have_text("Rule 1 at step 1")
    expect(page.locator(".parts")).to_have_text("2-3100%")
    expect_drawn(page, result.scaled("share", [(2, 3)]))


def test_runs_and_heads(page, viewer, tmp_path, tiny):
    for name in ("runs", "heads", "memory"):
        page.goto(f"{viewer.url}&page={name}")
        expect(page.locator(".notice h2")).to_contain_text("yet")
    how = {"model": ScriptedModel(), "store": tmp_path, "settings": scripted_settings()}
    gain = agmr.evaluate(tasks=5, train_tasks=5, **how).methods["agmr"].gain_interval
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("table")).to_contain_text(f"80.0 [{gain[0]:.1f}, {gain[1]:.1f}]")
    expect(page.locator("main .errorbar")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("5 kept and 0 rolled back")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 11
    heads = agmr.find_heads(tiny)
    controlled = agmr.Heads(
        **vars(heads) | {"controls": (Control(5, 10, 0.9, 0.2, (0.8, 0.9)), Control(6, 10, 0.9, 0.5, (0.4, 0.9)))}
    )
    agmr.open_store(tmp_path).put_heads(heads.key, controlled)
    page.get_by_role("link", name="Heads").click()
    said = "Yes for the top 5. The model got 90% right, 20% without them, and 85% (from 80% to 90%)"
    expect(page.locator("#controls > p")).to_contain_text([said, "Not shown for the top 6"])
    expect(page.locator("#top tbody tr").first).to_contain_text("{}-{}".format(*heads.top()[0]))


def test_a_rollback_opens_and_bad_links_and_files_say_why(page, viewer, tmp_path):
    (trial,) = scripted_refine(tmp_path, tasks=1, refiner=Spoiler(), retries=1).trials
    page.goto(f"{viewer.url}&episode={trial.before}&step=99&segment=nope&heads=9-9&scale=x")
    expect(page.locator(".trial h2 .chip")).to_have_text("rolled back")
    (tmp_path / "episodes" / f"{trial.after}.h5").write_bytes(b"rubbish")
    for link, cause in [
        ("", f"{trial.after}.h5 is damaged"),
        (f"episode={trial.before}", "An edit's episodes cannot be opened"),
        ("episode=../secret", "cannot name an episode"),
        ("page=memory&memory=../x", "cannot name a memory"),
        ("page=runs&run=x", "has no run 'x'"),
        ("page=audit&audit=../x", "cannot name an audit"),
        ("page=x", "no such page"),
    ]:
        page.goto(f"{viewer.url}&{link}")
        expect(page.locator("main")).to_contain_text(cause)


def test_episodes_with_no_memory_a_test_task_or_a_damaged_verdict(page, viewer, tmp_path):
    how = {"model": ScriptedModel(), "store": tmp_path, "tasks": 1}
    (cold,) = agmr.run(settings=scripted_settings(seed_memory=False), **how)
    (held_out,) = agmr.run(split="test", settings=scripted_settings(), **how)
    page.goto(f"{viewer.url}&episode={held_out.id}")
    expect(page.locator("#refine")).to_contain_text("This is a test task")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("main")).to_contain_text("No matrix")
    expect(page.locator("#transcript-pane")).to_contain_text(cold.steps[0].action)
    (tmp_path / "verdicts" / held_out.id).mkdir(parents=True)
    (tmp_path / "verdicts" / held_out.id / "000001.json").write_text("{")
    page.keyboard.press("[")
    expect(page.locator("#trouble")).to_contain_text("000001.json is damaged")
    expect(page.locator("#matrix .cursor")).to_be_visible()


def test_users_text_stays_text(page, viewer, tmp_path, tiny):
    markup = '<a href="x">l</a><img src=x>'
    turns = [("system", f"- {markup}\n- {markup}\n- ![i](y) 猫🐈"), ("user", markup), ("assistant", markup)]
    log = {"id": markup, "messages": [{"role": role, "content": text} for role, text in turns]}
    (result,) = agmr.analyze(log, model=tiny, heads="0-0", store=tmp_path)
    agmr.commit(agmr.verify(result, [agmr.Edit("add", "", markup)], check=False, store=tmp_path), store=tmp_path)
    page.goto(viewer.url)
    page.locator(ROWS).filter(has_text=markup).click()
    expect(page.locator("#matrix .rule")).to_contain_text([markup, markup, "![i](y)"])
    expect(page.locator(".heading")).to_contain_text("1 step · 3 rules")
    expect(page.locator(".about summary")).to_contain_text("a proxy")
    page.locator("#matrix .cells").hover()
    expect(page.locator(".tip")).to_contain_text(markup)
    page.locator(".rule[data-segment=s2]").click()
    expect(page.locator(".tokens")).to_have_text("- ![i](y) 猫🐈")
    assert page.locator("img, svg a, a[href=x], .modebar-btn[data-title*=loud]").count() == 0
    page.get_by_role("link", name="Memory", exact=True).click()
    expect(page.locator("#history .diff")).to_contain_text(markup)
    assert page.locator("img, a[href=x]").count() == 0
