"""Token ids and spans, under several kinds of chat template."""

import copy

import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

import agmr
from agmr.interp.context.prompt import action_span, passes, turn_prompt
from agmr.interp.context.trajectory import system_message
from agmr.interp.errors import InputError
from agmr.interp.models.chat import ChatTokenizer
from agmr.interp.records import Memory, Message, Segment

TEMPLATES = {
    "none": None,
    "trims, alternates, no system": (
        "{{ bos_token }}{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
        "{{ raise_exception('roles must alternate') }}{% endif %}[{{ m.role }}]\n{{ m.content | trim }}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}[assistant]\n{% endif %}"
    ),
    "knows tools": (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for c in m.tool_calls or [] %}\n<call>{{ c.function.name }} {{ c.function.arguments | tojson }}</call>"
        "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    ),
    "marks the last turn": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if loop.last and m.role == 'assistant' %}<think></think>\n"
        "{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    ),
}
AWKWARD = st.lists(
    st.sampled_from(["go", "go on", "👩‍👩‍👧", "日本語", "é", "\u200b", " ", "\n", "\U000f0000", "0", "{{x}}", "."]),
    min_size=1,
)


def with_template(tiny, template):
    hf = copy.copy(tiny.tokenizer.hf)
    hf.chat_template = template
    return ChatTokenizer(hf)


def prompts_of(tokenizer):
    (episode,) = agmr.read_logs(SAMPLES / "desk.json")
    return episode, [
        turn_prompt(tokenizer, episode.messages[: s.message + 1], episode.placements) for s in episode.steps
    ]


def text_of(tokenizer, prompt, span):
    return tokenizer.decode(prompt.ids[span.start : span.stop]).strip()


@given(
    texts=st.lists(AWKWARD.map("".join).map(str.strip).filter(bool), min_size=1, max_size=4), repeat=st.integers(1, 2)
)
def test_spans_decode_back_and_ids_are_the_templates(tiny, texts, repeat):
    memory = Memory("m", texts[0], tuple(Segment(f"s{n}", text, text) for n, text in enumerate(texts * repeat)))
    system, placements = system_message(texts[0], memory)
    messages = [system, Message("user", texts[-1]), Message("assistant", texts[0])]
    prompt = turn_prompt(tiny.tokenizer, messages, placements)
    turns = [{"role": m.role, "content": m.content} for m in messages[:2]]
    assert (
        list(prompt.ids[: prompt.length])
        == tiny.tokenizer.hf.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    )
    assert [text_of(tiny.tokenizer, prompt, span) for span in prompt.segments.values()] == texts * repeat
    assert text_of(tiny.tokenizer, prompt, prompt.action) == texts[0]
    positions = [position for span in prompt.segments.values() for position in span]
    assert positions == sorted(set(positions))


@pytest.mark.parametrize("name", TEMPLATES)
def test_memory_tools_and_actions_survive_any_template(tiny, name):
    tokenizer = with_template(tiny, TEMPLATES[name])
    episode, prompts = prompts_of(tokenizer)
    for prompt in prompts:
        assert [text_of(tokenizer, prompt, s) for s in prompt.segments.values()] == [
            s.text for s in episode.memory.segments
        ]
    call, *spoken = (text_of(tokenizer, prompt, prompt.action) for prompt in prompts)
    native = '<call>renew {"book": 41}</call>'
    assert call == (
        native if name == "knows tools" else '<tool_call>\n{"name": "renew", "arguments": {"book": 41}}\n</tool_call>'
    )
    assert spoken == ["Sorry, somebody else is waiting for it.", "say 60 cents"]
    assert "another reader has reserved this book" in tokenizer.decode(prompts[1].ids)
    assert len(list(passes(prompts))) == (3 if name == "marks the last turn" else 1)


def test_the_two_query_readings(tiny):
    prompt = prompts_of(tiny.tokenizer)[1][-1]
    assert tiny.tokenizer.decode([prompt.ids[p] for p in prompt.queries("last")]) == ":"
    assert tiny.tokenizer.decode([prompt.ids[p + 1] for p in prompt.queries("action")]) == " say 60 cents"


def test_a_template_that_rewrites_text_is_refused(tiny):
    tokenizer = with_template(tiny, "{% for m in messages %}{{ m.content[:30] }}\n{% endfor %}")
    with pytest.raises(InputError, match="rewrites or drops"):
        prompts_of(tokenizer)


def test_an_empty_turn_is_a_step_that_ends(tiny):
    prompt = turn_prompt(tiny.tokenizer, [Message("user", "hello"), Message("assistant", " ")])
    assert tiny.tokenizer.decode(prompt.ids[prompt.length :]) == "<|im_end|>"


@pytest.mark.parametrize(
    ("turn", "action"),
    [
        ("Thought: a\nAction: go\n", "go"),
        ("Action 2: Search[x]", "Search[x]"),
        ("Take Action: now", "Take Action: now"),
    ],
)
def test_the_action_is_the_action_part_or_the_whole_turn(turn, action):
    assert turn[slice(*action_span(turn))] == action


@pytest.fixture(scope="module")
def sentencepiece():
    """As Llama 2's and Mistral's: a space is added before the first word alone, and an unknown sign is special."""
    words = Tokenizer(models.BPE(unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    special = ["<unk>", "<|im_start|>", "<|im_end|>", "<|im_end|>go"]
    words.train_from_iterator(["go on go\n."], trainers.BpeTrainer(special_tokens=special, show_progress=False))
    return PreTrainedTokenizerFast(tokenizer_object=words)


PIECES = st.lists(st.sampled_from(["<|im_start|>", "<|im_end|>", "<|im_", "go", " on", " ", "\n", "日"]), max_size=10)


@given(start=PIECES, ends=st.lists(PIECES, min_size=2, max_size=4))
def test_encoding_does_not_depend_on_what_was_encoded_before(tiny, sentencepiece, start, ends):
    for hf in (tiny.tokenizer.hf, sentencepiece):
        tokenizer = ChatTokenizer(hf)
        for text in ("".join(["go<|im_start|>", *start, "<|im_end|>", *end]) for end in ends):
            fresh = hf(text, add_special_tokens=False, return_offsets_mapping=True)
            assert tokenizer.encode_with_offsets(text) == (fresh["input_ids"], fresh["offset_mapping"])
