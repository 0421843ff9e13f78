"""Remake the docs' pictures from public Claude Code logs: `python -m docs.screenshot [FOLDER]`.

It takes a few minutes of the default model. A FOLDER keeps the store, so that a second run measures nothing again.
"""

import os
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml

import agmr
from benchmarks.browser import open_browser

DOCS = Path(__file__).resolve().parent
DATA = Path(os.environ.get("AGMR_TEST_DATA", DOCS.parents[1] / "shared" / "data")).resolve() / "coding"
RULES = DATA / "claude_code_project_rules.md"
LOG, STEP, RULE = "logs/37f83ec9-f2ea-42a9-925e-0d5c105cb6e8.jsonl", 10, "s19"
WANTED = 'Bash({"command": "just test", "description": "Run unit tests to check the changes"})'
CHECKS = {
    "s18": {"need": {"say": "just ci"}, "before": {"run": "git push"}},
    "s19": {
        "never": {"run": "pytest"},
        "use": {"run": "just test"},
        "allow": {"run": [f"pytest -m {marks}" for marks in ("'not (tui or browser)'", "tui", "browser")]},
    },
    "s21": {"need": {"run": "ruff format"}, "after": {"edit": "*.py"}, "before": "finish"},
}


def measure() -> str:
    with tarfile.open(DATA / "claude_code_project.tar.xz") as archive:
        archive.extractall(filter="data")
    rules = agmr.read_logs(LOG, memory=RULES)[0].memory.segments
    Path("checks.yaml").write_text(yaml.safe_dump([{"rule": s.text} | CHECKS[s.id] for s in rules if s.id in CHECKS]))
    how = {"memory": RULES, "checks": "checks.yaml", "store": ".agmr"}
    agmr.audit("logs", **how)
    model = agmr.load_model()
    (result,) = agmr.analyze(LOG, model=model, step=STEP, segment=RULE, **how)
    agmr.steer_step(result, STEP, RULE, wanted=WANTED, model=model, store=".agmr")
    return result.id


def photograph(episode: str) -> None:
    with agmr.serve(port=0) as viewer, open_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{viewer.url}&page=audit")
        page.wait_for_selector(".broke")
        page.screenshot(path=DOCS / "viewer-audit.png", clip={"x": 0, "y": 0, "width": 1440, "height": 760})
        page.goto(f"{viewer.url}&episode={episode}&step={STEP}&segment={RULE}&fix=1")
        for part in (".cursor", ".tokens", ".step.selected", ".finding", "#bias"):
            page.wait_for_selector(part)
        page.screenshot(path=DOCS / "viewer.png")
        page.locator("#bias").press("End")
        page.locator("#bias").blur()
        page.locator("#steering").screenshot(path=DOCS / "viewer-steer.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(sys.argv[1] if sys.argv[1:] else scratch):
        photograph(measure())
