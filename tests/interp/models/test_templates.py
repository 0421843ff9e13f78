"""Chat templates that take arguments, read the clock, rewrite text or allow one system message."""

import copy
import json
import shutil
from dataclasses import asdict

import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import agmr
from agmr.app.setup.models import model_of
from agmr.app.setup.settings import DEFAULT_MODEL
from agmr.interp.context.marks import carried
from agmr.interp.context.prompt import action_span, open_prompt, turn_prompt
from agmr.interp.context.trajectory import system_message
from agmr.interp.errors import InputError
from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.models.loading import as_hooked
from agmr.interp.models.turns import messages_in
from agmr.interp.records import Memory, Message, Segment

CASES = SAMPLES / "cases"
ASKED = [Message("system", "A rule."), Message("user", "Go.")]
OPENS_A_THOUGHT = (
    "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}{{ '<think>\n' * add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def smollm3():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")


def under(tiny, template, **arguments):
    tokenizer = copy.copy(tiny.tokenizer.hf)
    tokenizer.chat_template = template
    return as_hooked(tiny.hf, tokenizer, "tiny", "0", arguments)


def texts(tokenizer, prompt):
    return [tokenizer.decode(prompt.ids[span.start : span.stop]).strip() for span in prompt.segments.values()]


def test_thinking_is_off_and_the_date_is_fixed_unless_given(smollm3):
    text = ChatTokenizer(smollm3).render(ASKED, open_turn=True)
    assert "Today Date: 01 January 2026" in text and text.endswith("<think>\n\n</think>\n")
    text = ChatTokenizer(smollm3, {"date": "2024-02-29", "enable_thinking": True}).render(ASKED, open_turn=True)
    assert "Today Date: 29 February 2024" in text and text.endswith("assistant\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"enable_thinkin": True}, "no argument"), ({"messages": []}, "no argument"), ({"date": "today"}, "date is like")],
)
def test_a_wrong_argument_is_refused(smollm3, arguments, cause):
    with pytest.raises(InputError, match=cause):
        ChatTokenizer(smollm3, arguments)


def test_a_thought_that_the_template_opens_is_closed_before_an_action(tiny):
    assert under(tiny, OPENS_A_THOUGHT).tokenizer.render(ASKED, open_turn=True).endswith("<think>\n\n</think>\n\n")
    thinking = under(tiny, OPENS_A_THOUGHT, enable_thinking=True).tokenizer
    assert thinking.render(ASKED, open_turn=True).endswith("<think>\n")
    assert thinking.decode(open_prompt(thinking, ASKED, lead="Action:").ids).endswith("</think>\n\nAction:")


def test_arguments_are_in_the_key_and_the_store_and_other_keys_stay(tiny, smollm3, tmp_path):
    log = CASES / "two-system" / "run.json"
    first, second = (
        agmr.analyze(log, model=under(tiny, smollm3.chat_template, **arguments), heads="1-0", store=tmp_path)[0]
        for arguments in ({}, {"date": "2025-05-05"})
    )
    assert first.id != second.id
    stored = agmr.open_store(tmp_path).get(first.id)
    assert json.loads(stored.model.template) == {"date": "2026-01-01", "enable_thinking": False}
    released = ("name", "revision", "dtype", "layers", "heads", "context")
    assert tiny.info.identity == {name: asdict(tiny.info)[name] for name in released}


def test_the_command_line_gives_arguments_and_a_later_job_reuses_them(cli, tiny_folder, smollm3, tmp_path):
    shutil.copytree(tiny_folder, tmp_path / "m")
    (tmp_path / "m" / "chat_template.jinja").write_text(smollm3.chat_template)
    command = ("analyze", SAMPLES / "desk.json", "--model", "m", "--heads", "1-0", "--template-arg")
    assert cli(*command, "dat=2025-05-05")[0] == 2 and cli(*command, "date=2025-05-05")[0] == 0
    (summary,) = agmr.open_store(".agmr").episodes()
    assert "2025-05-05" in model_of(agmr.open_store(".agmr").get(summary.id), None).info.template
    assert cli("ablate", summary.id)[0] == 0


RULE = st.lists(st.sampled_from(["docs/thinking.md", " /think", "/no_think", " go", "日本", "go\ngo", "."]), min_size=1)


@given(rules=st.lists(RULE.map("".join).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_spans_survive_a_template_that_rewrites_text(smollm3, rules):
    tokenizer, memory = ChatTokenizer(smollm3), Memory("m", "", tuple(Segment(f"s{n}", r) for n, r in enumerate(rules)))
    system, placements = system_message("Help.", memory)
    messages = [system, Message("user", "Go."), Message("assistant", "Done.")]
    prompt = turn_prompt(tokenizer, messages, placements)
    assert tokenizer.render(messages).startswith(tokenizer.decode(prompt.ids))
    assert texts(tokenizer, prompt) == [rule.replace("/no_think", "").replace("/think", "").strip() for rule in rules]
    assert tokenizer.decode(prompt.ids[prompt.length :]) == "Done."


def test_marks_are_carried_across_a_long_line_that_changed_at_both_ends():
    line = " ".join(f"word{n % 300} rule" for n in range(4000))
    marks = {(0, at): len("<|user|>A long ") + at for at in (0, 20_000, len(line))}
    assert carried(marks, f"<|user|>A long {line}<end>\n", f"B: {line}!") == {point: 3 + point[1] for point in marks}


def test_a_rewritten_rule_is_noted(tiny, smollm3):
    log = [{"role": "system", "content": "- Be kind.\n- Read docs/thinking.md\n- End on /think\n"}]
    log += [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}]
    (result,) = agmr.analyze(log, model=under(tiny, smollm3.chat_template), heads="1-0")
    assert texts(tiny.tokenizer, result.prompts[0]) == ["- Be kind.", "- Read docsing.md", "- End on"]
    assert "rewrites s1, s2" in result.episode.notes[-1]
    assert "rewrites" not in str(agmr.analyze(log, model=tiny, heads="1-0")[0].episode.notes)


@pytest.mark.parametrize("name", ["drops-later-system", "strict-system"])
def test_system_and_developer_messages_are_joined(tiny, name):
    model = under(tiny, (CASES / "two-system" / f"{name}.jinja").read_text())
    (result,) = agmr.analyze(CASES / "two-system" / "run.json", model=model, heads="1-0")
    assert texts(model.tokenizer, result.prompts[-1]) == [segment.text for segment in result.segments]
    assert "system\nYou are a coding helper.\n\n# Bakery app" in model.tokenizer.decode(result.prompts[-1].ids)
    assert "joined" in result.episode.notes[-1]
    later = model.tokenizer.render([*ASKED, Message("assistant", "Yes."), Message("system", "Mind the rule.")])
    assert later.endswith("user\nMind the rule.<|im_end|>\n")


def test_actions_follow_the_thinking(tiny):
    model = under(tiny, (CASES / "think-in-content" / "splits-think.jinja").read_text())
    (result,) = agmr.analyze(CASES / "think-in-content" / "run.json", model=model, heads="1-0")
    actions = ["I will open a pull request.", "Done."]
    assert [model.tokenizer.decode(p.ids[p.length :]) for p in result.prompts] == actions
    assert [step.action for step in result.episode.steps] == actions
    assert "Main is protected." in model.tokenizer.decode(result.prompts[0].ids)


@pytest.mark.parametrize(
    ("turn", "action"),
    [
        ("<think>\nAction: stay\n</think>Action: go", "go"),
        ("hm\n</think>\n\ngo", "go"),
        ("<think>\nonly this\n</think>", "only this"),
        ("Strip the </think> tag.", "Strip the </think> tag."),
    ],
)
def test_thinking_is_no_part_of_the_action(turn, action):
    assert turn[slice(*action_span(turn))] == action


@pytest.mark.parametrize("system", [[], [Message("system", "- A rule.\n- Another.")]])
def test_a_rendered_prompt_is_read_back_as_its_messages(tiny, system):
    turns = [*system, Message("user", "Go.\nNow."), Message("assistant", "Gone."), Message("user", "Again.")]
    default = ChatTokenizer(AutoTokenizer.from_pretrained(DEFAULT_MODEL))
    for tokenizer, other in ((tiny.tokenizer, default), (default, tiny.tokenizer)):
        prompt = tokenizer.render(turns, open_turn=True)
        assert messages_in(tokenizer, prompt) == messages_in(tokenizer, f"{tokenizer.hf.bos_token}{prompt}I") == turns
        assert messages_in(other, prompt) == []
