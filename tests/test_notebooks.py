"""Each notebook runs in a real kernel, on the smallest model."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
SHOWN = {
    "1-retrieval-heads": [r"in the top 5", "top 5 patched: Miso", "top 20 patched: Pepper", "random heads"],
    "2-from-a-log-to-evidence": [
        r"Masking s0 changes that action.{1,6}s log-probability by -",
        r"\+- Returns are accepted for 30 days",
    ],
    "3-your-own-environment": ["1 committed", "attended-but-wrong", "gain over agmr", "'eager': 100.0, 'wary': 0.0"],
    "4-your-own-model-and-loop": ["270 heads", "The cat is called Miso", "change in share"],
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws_offline(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = json.dumps(
        [output for cell in notebook.cells for output in cell.get("outputs", ()) if output.get("name") != "stderr"]
    )
    assert [pattern for pattern in SHOWN[path.stem] if not re.search(pattern, outputs)] == [], re.sub(
        "<svg.*?</svg>", "", outputs
    )
    assert "<svg" in outputs and not re.search(r"<script|\b(src|href)=", outputs)
    if path.stem.startswith("4"):
        assert len([line for line in notebook.cells[1].source.splitlines() if line]) < 10
        assert (tmp_path / "memory.pdf").read_bytes().startswith(b"%PDF") and (tmp_path / "comparison.png").exists()
