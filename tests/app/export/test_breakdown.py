"""C by head and by token: tables, figures and exports."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SAMPLES
from matplotlib.colors import to_rgb
from tiny_models import load_eager

import agmr
from agmr.app.render.svg import colour_of
from agmr.interp.errors import InputError


@pytest.fixture(scope="module")
def result(tiny):
    return agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="0-1,2-3")[0]


def test_a_tokens_row_is_its_attention_and_the_rows_add_up_to_c(result, tiny_folder):
    prompt, both = result.prompts[1], result.to_pandas(by=["head", "token"])
    with torch.no_grad():
        pattern = load_eager(tiny_folder)(torch.tensor([prompt.ids]), output_attentions=True).attentions[2][0, 3]
    rows = both.query("layer == 2 and head == 3 and segment == 's1' and step == 1")
    expected = prompt.length * pattern[prompt.queries("action")][:, prompt.segments["s1"]].mean(0)
    np.testing.assert_allclose(rows.c, expected, rtol=1e-4)
    assert "".join(rows.text).strip() == result.segments[1].text and list(rows.token) == list(range(len(rows)))
    whole, cell = result.to_pandas(), ["segment", "step"]
    np.testing.assert_allclose(result.to_pandas(by="head").groupby(cell, sort=False).c.mean(), whole.c, rtol=1e-4)
    summed = result.to_pandas(by="token").groupby(cell, sort=False)[["c", "share"]].sum()
    np.testing.assert_allclose(summed, whole[["c", "share"]], rtol=1e-4)


def test_one_head_is_exported_as_if_it_alone_were_measured(result, tiny):
    (alone,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="2-3")
    cells, scale = agmr.figure(result, heads="2-3").axes
    np.testing.assert_allclose(cells.collections[0].get_array(), alone.matrix, rtol=1e-4)
    found = json.loads(agmr.export(result, "json", heads=[(2, 3)]))
    np.testing.assert_allclose(found["matrix"], alone.matrix, rtol=1e-4)
    assert found["heads"] == [[2, 3]] and "head 2-3" in scale.get_title("left")


def test_a_rules_tokens_are_shaded_by_their_attention(result):
    peak, (text, scale) = int(result.matrix[1].argmax()), agmr.figure(result, segment="s1").axes
    rows = result.to_pandas(by="token").query(f"segment == 's1' and step == {peak}")
    assert [word.get_text() for word in text.texts] == [token.strip() for token in rows.text]
    expected = [to_rgb(colour_of((c / rows.c.max()) ** 0.5)) for c in rows.c]
    np.testing.assert_allclose([box.get_facecolor()[:3] for box in text.patches], expected, atol=0.02)
    assert text.get_xlabel().startswith(f"s1 at step {peak}") and "square-root" in scale.get_title("left")


def test_a_secret_in_a_rule_is_in_neither_its_figure_nor_its_table(tiny):
    key = "sk-proj-" + "Zq7Xv9" * 5
    turns = {"system": f"- Use {key} 🙂 =now.\n- Be kind.", "user": "Hi.", "assistant": "Hello."}
    (result,) = agmr.analyze([{"role": r, "content": c} for r, c in turns.items()], model=tiny, heads="0-1")
    table = list(csv.DictReader(io.StringIO(agmr.export(result, "csv", segment="s0").decode("utf-8-sig"))))
    drawn = "".join(word.get_text() for word in agmr.figure(result, segment="s0").axes[0].texts)
    assert drawn == f"-Use{'•' * len(key)}🙂=now."
    assert "".join(row["text"] for row in table) == f"'- Use {'•' * len(key)} 🙂' =now."
    assert sum(float(row["c"]) for row in table) == pytest.approx(result.matrix[0, 0], rel=1e-4)


def test_the_command_and_what_it_refuses(cli, result, tmp_path):
    agmr.open_store().put(result)
    assert cli("export", result.id, "-o", "r.svg", "--heads", "0-1", "--segment", "s1", "--step", 2)[0] == 0
    assert "s1 at step 2" in (tmp_path / "r.svg").read_text()
    for options, cause in [
        ("--heads 1-1", "1-1 was not measured"),
        ("--segment s99", "no segment 's99'"),
        ("--segment s1 --step 9", "no step 9"),
        ("--step 1", "give the segment too"),
        ("--segment s1 --format json", "not as json"),
        ("--segment s1 --layer ablation", "not both"),
    ]:
        code, _, error = cli("export", result.id, "-o", "x.pdf", *options.split())
        assert code == 2 and cause in error and not (tmp_path / "x.pdf").exists()
    late = replace(result, utilization=replace(result.utilization, arrival=result.utilization.arrival + 1))
    assert late.to_pandas(by="token").query("step == 0").c.isna().all()
    for refused, cause in [
        (lambda: agmr.figure(late, segment="s1", step=0), "no attention at step 0"),
        (lambda: late.to_pandas(by="layer"), "use head"),
    ]:
        with pytest.raises(InputError, match=cause):
            refused()
