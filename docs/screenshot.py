"""Remake the docs' pictures: `python -m docs.screenshot [FOLDER]`.

viewer.png, the README's, is a refinement of the demo or of a given store. The others show public Claude Code logs.
It takes a few minutes of the default model. A FOLDER keeps the store, so that a second run measures nothing again.
"""

import argparse
import os
import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml
from playwright.sync_api import Page

import agmr
from agmr.app.setup.settings import DEFAULT_MODEL
from benchmarks.browser import open_browser

DOCS = Path(__file__).resolve().parent
DATA = Path(os.environ.get("AGMR_TEST_DATA", DOCS.parents[1] / "shared" / "data")).resolve() / "coding"
RULES = DATA / "claude_code_project_rules.md"
LOG, RULE = "logs/37f83ec9-f2ea-42a9-925e-0d5c105cb6e8.jsonl", "s21"
CHECKS = {
    "s18": {"need": {"say": "just ci"}, "before": {"run": "git push"}},
    "s21": {"need": {"run": "ruff format"}, "after": {"edit": "*.py"}, "before": "finish"},
}


def story(page: Page, store: Path, task: str | None, output: Path) -> None:
    """A failed episode that a kept edit mended: that of `task`, or else the first."""
    opened = agmr.open_store(store)
    mended = [
        (run.id, done.trials[0])
        for run in opened.runs()
        for done in sorted(run.tasks(), key=lambda done: (done.method != "agmr", done.task))
        if task in (None, done.task) and done.reward < 1 and any(run.trial(id_).accepted for id_ in done.trials)
    ]
    if not mended:
        raise SystemExit(f"in {store}, no kept edit mended {task or 'a failed task'}")
    with agmr.serve(store, port=0) as viewer:
        page.goto(f"{viewer.url}&page=runs&run={mended[0][0]}&story={mended[0][1]}")
        page.locator("#story .heatmaplayer image").nth(1).wait_for(state="attached")
        page.locator("#story").screenshot(path=output / "viewer.png")


def logs(page: Page, model: str, output: Path) -> None:
    with tarfile.open(DATA / "claude_code_project.tar.xz") as archive:
        archive.extractall(filter="data")
    how = {"memory": shutil.copyfile(RULES, "CLAUDE.md"), "store": ".agmr"}
    rules = agmr.read_logs(LOG, memory=RULES)[0].memory.segments
    checks = [{"rule": s.text} | CHECKS[s.id] for s in rules if s.id in CHECKS]
    Path("agmr-checks.yaml").write_text(yaml.safe_dump(checks))
    breach = next(b for rule in agmr.audit("logs", **how).rules for b in rule.broken if b.log == LOG)
    loaded = agmr.load_model(model)
    (result,) = agmr.analyze(LOG, model=loaded, step=breach.step, segment=RULE, **how)
    agmr.steer_step(result, breach.step, RULE, wanted=breach.wanted, model=loaded, store=".agmr")
    with agmr.serve(port=0) as viewer:
        page.goto(f"{viewer.url}&page=audit")
        page.locator(".broke .fold summary").first.click()
        page.wait_for_selector(".turn")
        page.screenshot(path=output / "viewer-audit.png")
        page.goto(f"{viewer.url}&episode={result.id}&step={breach.step}&segment={RULE}&fix=1")
        for part in (".cursor", ".tokens", ".step.selected", ".finding", "#bias"):
            page.wait_for_selector(part)
        page.screenshot(path=output / "viewer-episode.png")
        page.locator("#bias").press("End")
        page.locator("#bias").blur()
        page.locator("#steering").screenshot(path=output / "viewer-steer.png")


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--store", type=absolute, help="A store with a run of the loop. By default the demo is run.")
    parser.add_argument("--task", help="The task whose refinement is shown, such as server/24.")
    parser.add_argument("--only", choices=["story", "logs"])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--output", type=absolute, default=DOCS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(given.folder or scratch), open_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        if given.only != "logs":
            if not given.store:
                agmr.demo(model=given.model, store="demo")
            story(page, given.store or Path("demo"), given.task, given.output)
        if given.only != "story":
            logs(page, given.model, given.output)


if __name__ == "__main__":
    main()
