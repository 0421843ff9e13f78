"""Remake the README's picture: run the demo, and photograph the page of the step that it explains."""

from pathlib import Path

import agmr
from agmr.app.benchmarks.browser import open_browser

store = ".agmr"
episode = agmr.demo(store=store).contest.explanation.episode
with agmr.serve(store, port=0) as viewer, open_browser() as browser:
    page = browser.new_page(viewport={"width": 1440, "height": 860})
    page.goto(f"{viewer.url}?episode={episode}")
    page.wait_for_selector(".cursor")
    page.wait_for_load_state("networkidle")
    page.screenshot(path=Path(__file__).with_name("viewer.png"))
