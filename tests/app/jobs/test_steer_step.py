"""One step under a range of biases, against an ablation's mask and the experiment's boost."""

import pytest
from helpers import SAMPLES

import agmr
from agmr.interp.errors import InputError


def test_the_stops_agree_with_the_experiment_and_are_kept(tiny, tmp_path):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", store=tmp_path)
    how = {"wanted": "It is reserved.", "model": tiny, "store": tmp_path}
    explained, sweep = agmr.explain(result, 1, segment="s2", **how), agmr.steer_step(result, 1, "s2", **how)
    margins = {stop.bias: stop.margin - explained.margin for stop in sweep.stops}
    assert list(margins) == [None, -2, 0, 1, 2, 4] and len(set(margins.values())) == 6
    effect, mask = (
        explained.segments[2],
        agmr.contrast(result, how["wanted"], step=1, segments=["s2"], model=tiny).pulls[2],
    )
    assert [margins[0], margins[None], margins[2]] == pytest.approx([0, mask, effect.boosted], abs=1e-3)
    read = tiny.tokens_read
    assert agmr.steer_step(result, 1, "s2", **how) == sweep and tiny.tokens_read == read
    assert agmr.steer_step(result, 1, "s2", model=tiny, store=tmp_path).stops[0].wanted is None
    for step, segment, said in [(1, "s9", "no segment 's9'"), (7, "s2", "has no step 7")]:
        with pytest.raises(InputError, match=said):
            agmr.steer_step(result, step, segment, model=tiny)
