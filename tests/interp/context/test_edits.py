import pytest
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr import Edit
from agmr.interp.context.trajectory import transfer
from agmr.interp.errors import InputError

MEMORY = agmr.from_steps("m", "Wash cup 1.", [("fill sink", "Full."), ("wash cup 1", "Clean."), ("dry cup 1", "Dry.")])
KINDS = ["correct", "clarify", "highlight", "guardrail", "compress", "prune", "add"]


def lines(memory):
    return [line for _, _, line in agmr.diff_lines(memory, memory)]


@given(st.data())
def test_a_diff_holds_both_versions_and_ids_stay_unique(data):
    edited = MEMORY
    for _ in range(data.draw(st.integers(1, 3))):
        target = data.draw(st.sampled_from([s.id for s in edited.segments]))
        edit = Edit(data.draw(st.sampled_from(KINDS)), target, data.draw(st.sampled_from(["a", "b\nc"])))
        edited = agmr.apply_edits(edited, [edit])
    diff = agmr.diff_lines(MEMORY, edited)
    assert [line for sign, _, line in diff if sign != "+"] == lines(MEMORY)
    assert [line for sign, _, line in diff if sign != "-"] == lines(edited)
    assert len({s.id for s in edited.segments}) == len(edited.segments)
    assert (edited.version == MEMORY.version) == (lines(edited) == lines(MEMORY))


def test_edits_keep_ids_and_places():
    edited = agmr.apply_edits(
        MEMORY, [Edit("correct", "s0", "x"), Edit("add", "s2", "y"), Edit("prune", "s1"), Edit("add", "", "z")]
    )
    assert [s.text for s in edited.segments] == ["x", "y", "Action: dry cup 1", "z"]
    assert (edited.segments[0].id, edited.segments[0].observation, edited.segments[2].id) == ("s0", "Full.", "s2")


@pytest.mark.parametrize(
    ("edit", "cause"), [(Edit("prune", "s9"), "no such segment"), (Edit("correct", "s0", " "), "no text")]
)
def test_a_bad_edit_is_refused(edit, cause):
    with pytest.raises(InputError, match=cause):
        agmr.apply_edits(MEMORY, [edit])


def test_transfer_swaps_whole_words_once():
    old, new = "Move the red box to the hall, 1.", "Move the blue box to the red room, 12."
    assert transfer("take red box 1 from hall; reduce 11", old, new) == "take blue box 12 from red room; reduce 11"
