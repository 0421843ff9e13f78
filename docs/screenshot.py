"""Remake the README's picture: run the demo, check one episode causally, and photograph its page."""

from pathlib import Path

import agmr
from agmr.app.benchmarks.browser import open_browser

store = ".agmr"
model = agmr.load_model()
trial = next(t for t in agmr.demo(model=model, store=store).trials if t.finding.pattern == "attended-but-wrong")
agmr.ablate(trial.before, model=model, store=store)
with agmr.serve(store, port=0) as viewer, open_browser() as browser:
    page = browser.new_page(viewport={"width": 1440, "height": 730})
    page.goto(f"{viewer.url}?episode={trial.before}")
    page.wait_for_selector(".cursor")
    page.wait_for_load_state("networkidle")
    page.screenshot(path=Path(__file__).with_name("viewer.png"))
