import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from helpers import SMALL_MODEL
from hypothesis import Phase, settings

import agmr
from benchmarks.browser import find_chromium

pytest_plugins = ["browsing", "servers", "worlds"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and "no GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"In CI nothing may be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_head_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGMR_CACHE", str(tmp_path_factory.mktemp("user-cache")))
        yield


@pytest.fixture(scope="session")
def model():
    return agmr.load_model(SMALL_MODEL, device="cpu")


@pytest.fixture(scope="session")
def embedder():
    from agmr.interp.models.embedder import SentenceEmbedder

    return SentenceEmbedder(agmr.Settings().embedder)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tiny_models import save_tiny

    return save_tiny("llama", tmp_path_factory.mktemp("tiny"), max_position_embeddings=16384)


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    return agmr.load_model(tiny_folder, device="cpu")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("AGMR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public test data is not at {folder}; set AGMR_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def java():
    if not shutil.which("java"):
        pytest.skip("ScienceWorld needs Java, which is not installed")


@pytest.fixture(scope="session")
def chromium():
    path = find_chromium()
    if not path:
        pytest.skip("the viewer's tests need Chromium, which is not installed; or set AGMR_CHROMIUM")
    return path


@pytest.fixture
def run_main(monkeypatch, capsys, tmp_path):
    """Runs a program's `main` in this process, in an empty folder, and returns (exit code, stdout, stderr)."""

    def run(main, *arguments):
        monkeypatch.setattr("sys.argv", ["agmr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return run


@pytest.fixture
def cli(run_main):
    from agmr.app.cli.main import main

    return partial(run_main, main)


@pytest.fixture
def bench(run_main):
    from benchmarks.__main__ import main

    return partial(run_main, main)
