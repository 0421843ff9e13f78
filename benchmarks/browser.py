"""The system's Chromium, driven by Playwright."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from agmr.interp.errors import InputError

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("AGMR_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def open_browser() -> Iterator[Browser]:
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise InputError("this needs Playwright: pip install playwright") from error
    if not (path := find_chromium()):
        raise InputError("this needs Chromium: install it, or set AGMR_CHROMIUM to its path")
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=path, args=_NO_NETWORK)) as browser,
    ):
        yield browser
