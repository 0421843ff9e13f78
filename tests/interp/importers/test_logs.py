"""Reading logs: each format, files as people save them, and bad input."""

import codecs
import json

import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr.interp.errors import InputError

CLEAN = (SAMPLES / "desk.json").read_text("utf-8")
MESSAGES = json.loads(CLEAN)["messages"]
RULES, ASK, FAIL, SORRY = "- Be kind.", "Renew 41", "Error: reserved", "Sorry."
ARGS = '{"book": 41}'
CHAT = [
    {"role": "system", "content": RULES},
    {"role": "user", "content": ASK},
    {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "renew", "arguments": ARGS}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": FAIL},
    {"role": "assistant", "content": SORRY},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": ASK}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "renew", "arguments": {"book": 41}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": FAIL}]},
    {"role": "assistant", "parts": [{"type": "text", "content": SORRY}], "finish_reason": "stop"},
]
BLOCKS = [
    {"role": "user", "content": ASK},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "renew", "input": {"book": 41}}]},
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": FAIL}]}],
    },
    {"role": "assistant", "content": [{"type": "text", "text": SORRY}]},
]


def otlp_span(start, attributes):
    typed = [
        {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
        for key, value in attributes.items()
    ]
    return {"traceId": "t", "startTimeUnixNano": str(start), "attributes": typed}


def genai_span(start, upto):
    system = [{"type": "text", "content": RULES}]
    return otlp_span(
        start,
        {
            "gen_ai.system_instructions": system,
            "gen_ai.input.messages": PARTS[:upto],
            "gen_ai.output.messages": [PARTS[upto]],
        },
    )


def generation(start, upto):
    return {
        "type": "GENERATION",
        "traceId": "t",
        "startTime": start,
        "input": {"messages": CHAT[:upto]},
        "output": CHAT[upto],
    }


FORMATS = {
    "chat": CHAT,
    "request and response": {
        "request": {"messages": CHAT[:-1]},
        "response": {"choices": [{"message": CHAT[-1], "finish_reason": "stop"}]},
    },
    "responses": {
        "instructions": RULES,
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}]},
            {"type": "function_call", "call_id": "c", "name": "renew", "arguments": ARGS},
            {"type": "function_call_output", "call_id": "c", "output": FAIL},
        ],
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SORRY}]}],
    },
    "anthropic": {"system": [{"type": "text", "text": RULES}], "messages": BLOCKS},
    "sharegpt": {
        "system": RULES,
        "conversations": [
            {"from": "human", "value": ASK},
            {"from": "function_call", "value": '{"name": "renew", "arguments": {"book": 41}}'},
            {"from": "observation", "value": FAIL},
            {"from": "gpt", "value": SORRY},
        ],
    },
    "swe-agent": {"trajectory": [{"action": "renew", "observation": FAIL}], "history": CHAT, "info": {}},
    "langfuse": {"data": [generation("2026-01-01T00:00:02Z", 4), generation("2026-01-01T00:00:01Z", 2)]},
    "otlp": {"resourceSpans": [{"scopeSpans": [{"spans": [genai_span(2, 3), genai_span(1, 1)]}]}]},
    "indexed attributes": [
        otlp_span(
            1,
            {
                **{
                    f"gen_ai.prompt.{n}.{key}": m[key]
                    for n, m in enumerate(CHAT[:-1])
                    for key in ("role", "content")
                    if key in m
                },
                "gen_ai.prompt.2.tool_calls.0.name": "renew",
                "gen_ai.prompt.2.tool_calls.0.arguments": ARGS,
                "gen_ai.completion.0.content": SORRY,
            },
        )
    ],
    "wrapped": {"episodes": [{"messages": CHAT}]},
}


def read(tmp_path, content, name="desk.json", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return agmr.read_logs(tmp_path / name, **options)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_episode(tmp_path, name):
    (episode,) = read(tmp_path, json.dumps(FORMATS[name]))
    said = [("system", RULES), ("user", ASK), ("assistant", ""), ("tool", FAIL), ("assistant", SORRY)]
    assert [(m.role, m.content) for m in episode.messages] == said
    assert [(step.action, step.rejected) for step in episode.steps] == [(f"renew({ARGS})", True), (SORRY, False)]
    assert [segment.text for segment in episode.memory.segments] == [RULES]


def test_react_text_in_both_styles(tmp_path):
    labelled = "Question: Who?\nThought 1: Look.\nAction 1: Search[x]\nObservation 1: A cat.\nAction 2: Finish[cat]\n"
    first, second = read(tmp_path, labelled * 2, "react.txt")
    assert (
        [step.action for step in first.steps] == [step.action for step in second.steps] == ["Search[x]", "Finish[cat]"]
    )
    (episode,) = read(
        tmp_path, "A room.\n> think: Hm.\nOK.\n> go north\nNothing happens.\n> wait\nTime passes.", "react.txt"
    )
    assert [m.content for m in episode.messages[:3]] == [
        "A room.",
        "Thought: Hm.\nAction: go north",
        "Nothing happens.",
    ]
    assert [step.rejected for step in episode.steps] == [True, False]


def saved_as(change):
    return json.dumps({"messages": [change(dict(message)) for message in MESSAGES], "reward": 0})


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        f"\n\n{CLEAN}\n\n",
        saved_as(lambda m: m | {"role": m["role"].upper()}),
        saved_as(lambda m: m | {"content": [{"type": "text", "text": m["content"]}] if m["content"] else []}),
        saved_as(lambda m: {"tool_calls": None, "refusal": None, "name": None} | m),
    ],
    ids=range(9),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == agmr.read_logs(SAMPLES / "desk.json")


@pytest.mark.parametrize(
    ("rule", "encoding"),
    [("Никогда не пушьте в main.", "cp1251"), ("Perché è così: 5 €.", "cp1252"), ("\x1b[0m a +ZeVnLIqe- é", "utf-8")],
)
def test_a_rule_reads_the_same_in_its_code_page(tmp_path, rule, encoding):
    chat = [{"role": "system", "content": "RULE"}, *CHAT[1:]]
    (episode,) = read(tmp_path, json.dumps(chat).replace("RULE", rule).encode(encoding))
    assert episode.messages[0].content == rule


def test_jsonl_holds_messages_or_episodes_and_a_folder_holds_files(tmp_path):
    (one,) = read(tmp_path, "\n\n".join(map(json.dumps, CHAT)), "a.jsonl")
    many = read(tmp_path, "\n".join(json.dumps({"messages": CHAT, "reward": r}) for r in (1, "0.5", None)), "b.jsonl")
    assert [episode.reward for episode in many] == [1, 0.5, None]
    assert {episode.messages for episode in many} == {one.messages}
    assert [e.task.id for e in agmr.read_logs(tmp_path)] == ["a.jsonl", "b.jsonl#0", "b.jsonl#1", "b.jsonl#2"]
    assert agmr.read_logs(CHAT)[0].messages == one.messages


def test_what_is_left_out_is_said():
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {}}, {"type": "hologram"}]
    (episode,) = agmr.read_logs([{"role": "user", "content": parts}, {"type": "reasoning"}, CHAT[-1]])
    assert episode.notes == (
        "left out 1 x image_url block",
        "left out 1 x hologram block",
        "left out 1 x reasoning entry",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN[:200], r"line 5, column \d+: .*cut off"),
        (f"{json.dumps(CHAT)}\n{{nope}}\n{json.dumps(CHAT)}", "line 2, column 2: bad JSON"),
        (f'{json.dumps({"messages": CHAT})}\n{{"other": 1}}', "line 2: found no conversation.*keys other"),
        ("Dear diary", "neither JSON nor ReAct"),
        ("[" * 200 + "]" * 200, "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ('[{"role": "wizard", "content": ""}]', "message 0: unknown role 'wizard'"),
        ('[{"role": "user", "content": ""}, {"content": "x"}]', "message 1: it has no role"),
        ('[{"role": "assistant", "tool_calls": [{}]}]', "needs a name"),
        (json.dumps({"messages": CHAT, "reward": "good"}), "reward 'good' is not a number"),
        ('["é", '.encode() + b'\n"\xff", "more"]', "line 2: the text is not valid utf-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_the_file_the_place_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"desk.json.*{cause}"):
        read(tmp_path, content)


KEYS = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "tool_calls",
        "function",
        "name",
        "messages",
        "message",
        "traceId",
        "startTime",
        "attributes",
        "events",
        "input",
        "output",
        "reward",
        "system",
        "tools",
        "id",
        "text",
        "gen_ai.input.messages",
        "gen_ai.output",
    ]
)
ATOMS = st.sampled_from(
    [None, True, 1, "", "x", "user", "assistant", "tool", "tool_use", "tool_result", "GENERATION", "\ud83d"]
)
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5), max_leaves=12
)


@given(data=st.data())
def test_a_mangled_log_reads_or_gets_an_input_error(data):
    for sample in FORMATS.values():
        node = value = json.loads(json.dumps(sample))
        while True:
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
                break
            node = node[key]
        node[key] = data.draw(VALUES)
        try:
            episodes = agmr.read_logs({"log": value})
        except InputError as error:
            assert str(error).startswith("messages")
        else:
            assert all(isinstance(message.content.encode(), bytes) for e in episodes for message in e.messages)


@pytest.mark.parametrize(
    ("name", "episodes", "steps", "segments"),
    [
        ("anthropic_loglines.json", 1, 15, 0),
        ("langfuse_openai_agents.trace.json", 1, 2, 1),
        ("minisweagent_github_issue.traj.json", 1, 10, 5),
        ("mpo_alfworld_icl.json", 18, 6, 0),
        ("otel_anyagent_openai_trace.json", 1, 3, 1),
        ("react_alfworld_3prompts.json", 36, 6, 0),
        ("sharegpt_glaive_toolcall_10.json", 10, 4, 0),
        ("taubench_gpt4o_airline_4ep.json", 4, 11, 28),
    ],
)
def test_real_logs(data, name, episodes, steps, segments):
    found = agmr.read_logs(data / "logs" / name)
    assert (len(found), len(found[0].steps), len(found[0].memory.segments)) == (episodes, steps, segments)


def test_a_trailing_comma_is_not_called_a_cut(tmp_path):
    (tmp_path / "log.json").write_text('[{"role": "user", "content": "a"},\n]')
    with pytest.raises(InputError, match=r"line \d.*comma"):
        agmr.read_logs(tmp_path / "log.json")
