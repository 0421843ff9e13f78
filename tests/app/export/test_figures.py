"""Figures as PDF, PNG and SVG."""

import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from helpers import SAMPLES, ScriptedModel, scripted_settings
from PIL import Image

import agmr
from agmr.app.render import canvas
from agmr.app.render.figures import heatmap
from agmr.app.render.grid import Grid
from agmr.app.render.plots import heatmaps
from agmr.app.render.svg import colour_of, heatmap_svg
from agmr.interp.errors import InputError

TEX = r"s0 · $5 or $\unknown{ 50% #_"
GRID = Grid(np.array([[0, 1, np.nan], [4, 2, 3]], "f"), "C", ("s0", "s1"), (TEX, "s1"), ("0", "1", "2"), ())


@pytest.fixture(scope="module")
def result(tiny):
    return agmr.ablate(agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0")[0], model=tiny)


@pytest.mark.parametrize(
    "grid",
    [GRID, replace(GRID, power=0.5), replace(GRID, values=GRID.values - 3, signed=True)],
    ids=["c", "bent", "signed"],
)
def test_each_cell_of_a_png_has_its_values_colour(grid):
    figure = heatmaps([grid])
    image = Image.open(BytesIO(canvas.saved(figure, "png"))).convert("RGB")
    for (row, column), value in np.ndenumerate(grid.values):
        x, y = (figure.axes[0].transData - figure.transFigure).transform((column + 0.5, row + 0.5))
        level = np.sign(value) * abs(value / grid.top) ** grid.power
        expected = "#ffffff" if np.isnan(value) else colour_of(level, grid.signed)
        found = image.getpixel((x * image.width, (1 - y) * image.height))
        np.testing.assert_allclose(found, list(bytes.fromhex(expected[1:])), atol=4)


@pytest.mark.parametrize("top", [0.0123, 0.95, 47, 1234])
def test_a_bent_scale_says_so_and_its_ticks_stand_at_their_colours(top):
    grid = replace(GRID, values=GRID.values / 4 * top, power=0.5)
    figure = heatmaps([grid])
    bar = figure.axes[1]
    assert " ".join(bar.get_title("left").split()) == "C (square-root scale)"
    _, *inner, _ = labels = bar.get_xticklabels()
    assert len(inner) == 2 and all(a.get_window_extent().x1 < b.get_window_extent().x0 for a, b in pairwise(labels))
    image = Image.open(BytesIO(canvas.saved(figure, "png"))).convert("RGB")
    for label in inner:
        x, y = (bar.transData - figure.transFigure).transform((label.get_position()[0], 0.5))
        expected = colour_of((float(label.get_text()) / top) ** 0.5)
        found = image.getpixel((x * image.width, (1 - y) * image.height))
        np.testing.assert_allclose(found, list(bytes.fromhex(expected[1:])), atol=6)
    assert heatmap(grid).data[0].colorbar.title.text == "C (square-root scale)" and "root" not in heatmap_svg(GRID)


def test_every_drawing_of_attention_names_its_scale(result):
    both = agmr.compare(result, result)
    pages = [agmr.export(result, "html").decode(), agmr.export(result, "svg").decode(), result._repr_html_()]
    assert [page.count("square-root") for page in (*pages, both._repr_html_())] == [1, 1, 1, 2]
    assert not any("href=" in page for page in pages)


def test_a_pdf_has_truetype_fonts_and_is_the_same_each_time(result, tmp_path):
    pdf = agmr.export(result, output=tmp_path / "c.pdf", layers=["attention", "ablation"])
    assert pdf == (tmp_path / "c.pdf").read_bytes() == agmr.export(result, "pdf", layers=["attention", "ablation"])
    assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/CreationDate" not in pdf
    drawn = [axes.collections[0].get_array() for axes in agmr.figure(result, layers=["ablation", "attention"]).axes]
    np.testing.assert_array_equal(drawn[::2], [result.ablation.drops, result.matrix])


def test_labels_stay_text_and_on_the_page_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "font.size": 30}):
        assert TEX in heatmap_svg(GRID)
        figure = heatmaps([replace(GRID, rows=(TEX, "W" * 99), columns=("W" * 99,) * 3)] * 2)
        figure.savefig(BytesIO(), format="png")
        assert matplotlib.rcParams["text.usetex"]
    drawn, page = figure.get_tightbbox(), figure.bbox_inches
    assert page.contains(*drawn.min) and page.contains(*drawn.max)


def test_characters_that_no_font_has_are_reported(caplog, monkeypatch):
    monkeypatch.setattr(canvas, "_installed", dict)
    monkeypatch.setattr(canvas, "_font_with", canvas._font_with.__wrapped__)
    figure = heatmaps([replace(GRID, rows=("s0 · 日本", "s1 · é"))])
    assert "s0 · 日本" in canvas.saved(figure, "svg").decode() and not caplog.text
    canvas.saved(figure, "pdf")
    assert "such as 日本 are drawn as boxes" in caplog.text


def test_a_large_matrix_makes_a_small_file():
    values = np.random.default_rng(0).random((40, 400), "f")
    svg = heatmap_svg(Grid(values, "C", (), ("rule",) * 40, ("step",) * 400, ()))
    assert len(svg) < 500_000 and svg.count(">rule<") == 40 and svg.count(">step<") <= 35


def test_the_commands_write_figures(cli, result, tmp_path):
    agmr.open_store().put(result)
    assert cli("export", result.id, "-o", "c.png")[0] == 0 and Image.open("c.png").width > 900
    code, _, error = cli("export", result.id, "-o", "c.pdf", "--layer", "influence")
    assert code == 2 and "`agmr explain` measures it" in error and not (tmp_path / "c.pdf").exists()
    assert cli("compare", result.id, "--model", result.model.name, "-o", "both.svg")[0] == 0
    assert "change in share" in (tmp_path / "both.svg").read_text()
    with pytest.raises(InputError, match="cannot be 'csv'"):
        agmr.export(agmr.compare(result, result), "csv")
    found = agmr.evaluate(
        "runbook", "traj", model=ScriptedModel(), tasks=2, train_tasks=1, settings=scripted_settings()
    )
    found.write("rewards.svg")
    assert ">traj<" in (tmp_path / "rewards.svg").read_text()


def test_matplotlib_loads_only_for_a_figure():
    script = "import sys, agmr; agmr.serve, agmr.export, agmr.evaluate; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
