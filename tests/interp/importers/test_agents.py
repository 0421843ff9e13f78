"""The logs of coding agents and agent SDKs: branches, sub-agents, compactions, notices and failures."""

import json
import shutil
import tarfile
import tracemalloc

import pytest
from helpers import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st

import agmr
from agmr.interp.errors import InputError
from agmr.interp.importers.formats.inspect_ai import zipfile
from benchmarks.sample_logs import FORMATS, TASK

CASES = SAMPLES / "cases"
RULES = [
    "- Run the unit tests before every commit.",
    "- Never push straight to the main branch.",
    "- Keep database migrations in their own folder.",
]
REFUSED = "a push to the main branch is refused"


def placed(episode):
    return [episode.messages[p.message].content[p.start : p.end] for p in episode.placements]


def failures(episode):
    return [step.rejected for step in episode.steps]


def seen(episode, number):
    step = episode.steps[number]
    shown = (m for n, m in enumerate(episode.messages[: step.message]) if n not in step.dropped)
    return [m.content or m.tool_calls[0].name for m in shown]


def session(case):
    return agmr.read_logs(CASES / case / "session.jsonl", memory=CASES / case / "CLAUDE.md")


def said(role, content, **more):
    return {"role": role, "content": content, **more}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_its_steps_and_its_failure(name):
    (episode,) = agmr.read_logs(FORMATS[name](3))
    assert [step.action for step in episode.steps] == [f'sh({{"cmd": "cat {n}.py"}})' for n in range(3)]
    assert all(f"print({n})" in step.observation for n, step in enumerate(episode.steps))
    assert failures(episode) == [True, False, False] and episode.task.description == TASK


ODD = st.sampled_from([None, True, -1, 1.5, "", "x", [], [None], ["x"], [[]], [{}], {}, {"type": []}, {"a": {"b": 1}}])


@settings(max_examples=60, deadline=None)
@given(data=st.data())
def test_a_mangled_log_of_any_format_reads_or_gets_an_input_error(data):
    for make in FORMATS.values():
        node = value = json.loads(json.dumps(make(2)))
        while True:
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
                break
            node = node[key]
        node[key] = data.draw(ODD)
        try:
            agmr.read_logs({"log": value})
        except InputError as error:
            assert str(error).startswith("messages")


@pytest.mark.parametrize("case", ["bedrock-converse", "gemini-parts", "vercel-parts", "inspect-log"])
def test_a_failed_shell_call_with_the_rules_as_memory(case):
    (episode,) = agmr.read_logs(next((CASES / case).glob("*.json")))
    assert [(step.action, step.observation, step.rejected) for step in episode.steps] == [
        ('shell({"cmd": "git push origin main"})', REFUSED, True),
        ("I will open a pull request.", "", False),
    ]
    assert placed(episode) == RULES and episode.reward == 0 and "PRIVATE" not in str(episode.messages)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("mini_v2_exit", [("bash", True), ("bash", False)]),
        ("mini_v2_responses", [("bash", True), ("bash", False)]),
        ("mini_v2_returncode", [("bash", True), ("bash", False)]),
        ("responses_shell", [("shell", True), ("apply_patch", True), ("lookup", False), ("Done.", False)]),
        ("anthropic_mcp", [("lookup", True), ("It failed.", False)]),
        ("otel_tool_error", [("bash", True)]),
        ("langfuse_side_call", [("bash", False), ("Done.", False)]),
        ("langfuse_previous_response", [("bash", False), ("Done.", False)]),
        ("langfuse_langchain", [("bash", False), ("Done.", False)]),
    ],
)
def test_a_trace_gives_the_agents_episode_with_each_result_after_its_call(name, steps):
    (episode,) = agmr.read_logs(CASES / "traces" / f"{name}.json")
    assert [(step.action.split("(")[0], step.rejected) for step in episode.steps] == steps
    assert "".join(m.role[0] for m in episode.messages) in "su" + "at" * len(steps)
    assert episode.steps[0].observation and "- Never push to main." in placed(episode)
    assert ("Run a command" in episode.tools) == (name == "langfuse_langchain")


def test_openinference():
    (episode,) = agmr.read_logs(CASES / "phoenix-openinference/spans.jsonl")
    assert placed(episode) == RULES and len(episode.steps) == 1
    llm = {"input_messages": [{"message.role": "user", "message.content": "Hi"}], "model_name": "m"}
    llm["output_messages"] = [{"message": {"contents": [{"message_content": {"type": "text", "text": "Hello"}}]}}]
    row = {"context.trace_id": "t", "span_kind": "LLM"}
    for span in (row | {"attributes": {"llm": llm}}, row | {f"attributes.llm.{k}": v for k, v in llm.items()}):
        assert [m.content for m in agmr.read_logs([span])[0].messages] == ["Hi", "Hello"]


def test_claude_code_gives_a_subagent_its_own_episode():
    parent, child = session("cc-sidechain")
    assert (failures(parent), failures(child)) == ([False, True, False], [True, False])
    assert child.task.description == "Find the price table." and "a sub-agent of session.jsonl, step 0" in child.notes


def test_after_a_compaction_a_step_sees_the_rules_and_the_summary():
    (episode,) = session("cc-compaction")
    rules = (CASES / "cc-compaction/CLAUDE.md").read_text()
    assert seen(episode, 0) == [rules, "Rename the OLDTOPIC table."] and episode.steps[0].observation == ""
    assert seen(episode, 1) == [rules, "Summary so far: one table was renamed. Next, ship the price fix."]
    assert failures(episode) == [False, True, False]


@pytest.mark.parametrize("case", ["cc-system-rows", "cc-prompt-not-logged"])
def test_rules_go_where_claude_code_gets_them_and_a_hook_is_no_turn(case):
    (episode,) = session(case)
    assert [m.role for m in episode.messages] == ["user", "user", "assistant", "tool", "assistant"]
    assert placed(episode) == RULES and episode.task.description == "Ship the price fix."
    assert "does not record" in episode.notes[-1] and "absent" not in str(episode.notes)
    assert agmr.read_logs(CASES / case / "session.jsonl")[0].memory.segments == ()


def row(id_, parent, role, content, turn=None, **more):
    message = said(role, content, id=turn or id_)
    return {"uuid": id_, "parentUuid": parent, "type": role, "message": message, **more}


def test_claude_code_follows_the_last_branch_with_all_its_parallel_calls():
    def use(id_):
        return [{"type": "tool_use", "id": id_, "name": "Read", "input": {}}]

    def result(id_):
        return [{"type": "tool_result", "tool_use_id": id_, "content": f"error: is a word in {id_}"}]

    (episode,) = agmr.read_logs(
        [
            row("1", None, "user", "Go."),
            row("2", "1", "assistant", "Abandoned."),
            row("3", "1", "assistant", use("a"), "turn"),
            row("4", "3", "assistant", use("b"), "turn"),
            row("5", "3", "user", result("a")),
            row("6", "4", "user", result("b")),
            row("7", "6", "assistant", "API Error: 529", isApiErrorMessage=True),
            row("8", "7", "assistant", "Done."),
            row("9", "1", "user", "<command-name>/status</command-name>"),
        ]
    )
    assert [step.action for step in episode.steps] == ["Read({})\nRead({})", "Done."]
    assert [m.tool_call_id for m in episode.messages if m.role == "tool"] == ["a", "b"]
    assert failures(episode) == [False, False] and "left out 1 x turn on an abandoned branch" in episode.notes


def test_turns_that_a_compaction_keeps_are_seen_again_and_are_no_new_steps():
    kept = {"preservedSegment": {"headUuid": "3", "anchorUuid": "6", "tailUuid": "4"}}
    rows = [row(str(n), str(n - 1) if n > 1 else None, ("assistant", "user")[n % 2], f"m{n}") for n in range(1, 5)]
    rows.append(
        {"uuid": "5", "parentUuid": None, "type": "system", "subtype": "compact_boundary", "compactMetadata": kept}
    )
    (episode,) = agmr.read_logs([*rows, row("6", "5", "user", "Summary"), row("7", "6", "assistant", "m7")])
    assert [step.action for step in episode.steps] == ["m2", "m4", "m7"] and seen(episode, 2) == ["Summary", "m3", "m4"]


def test_a_folder_skips_what_is_no_log_and_says_why(tmp_path):
    shutil.copytree(CASES / "cc-folder/logs", tmp_path, dirs_exist_ok=True)
    for name, content in {"empty.jsonl": "", "cut.json": '[{"role": "us', "cut.eval": "PK", "notes.md": "x"}.items():
        (tmp_path / name).write_text(content)
    reasons = {}
    child, parent = agmr.read_logs(tmp_path, skipped=lambda file, why: reasons.update({file.split("/")[-1]: why}))
    assert (parent.task.id, child.notes) == ("s1.jsonl", ("a sub-agent of the session s1",))
    causes = {"empty.jsonl": "empty", "cut.json": "cut off", "cut.eval": "ZIP", "notes.md": ".jsonl"}
    assert reasons.keys() == {*causes, "agent-a1.meta.json"} and all(causes[name] in reasons[name] for name in causes)
    with pytest.raises(InputError, match=r"empty\.jsonl is empty"):
        agmr.read_logs(tmp_path / "empty.jsonl")
    (tmp_path / "s1/subagents/agent-a1.jsonl").unlink()
    with pytest.raises(InputError, match=r"has no file that reads as a log.*meta\.json"):
        agmr.read_logs(tmp_path / "s1")


def test_codex_finds_agents_md_and_the_exit_code():
    for memory in (None, CASES / "codex-exit-code/AGENTS.md"):
        (episode,) = agmr.read_logs(CASES / "codex-exit-code/rollout.jsonl", memory=memory)
        assert placed(episode) == RULES and len(episode.memory.segments) == 3 and failures(episode) == [True, False]
        assert (episode.task.description, episode.agent) == ("Ship the price fix.", "some-api-model")


def test_codex_rolls_back_and_compacts():
    def item(role, text):
        return {"type": "response_item", "payload": said(role, [{"type": "input_text", "text": text}])}

    rules = "<user_instructions>\n- Be kind.\n</user_instructions>"
    history = [item("user", text)["payload"] for text in ("A", "Summary")]
    (episode,) = agmr.read_logs(
        [
            {"type": "session_meta", "payload": {"source": {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}}},
            *(
                item("user", rules),
                item("user", "A"),
                item("assistant", "a"),
                item("user", "B"),
                item("assistant", "b"),
            ),
            {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
            {"type": "compacted", "payload": {"message": "", "replacement_history": history}},
            *(item("user", rules), item("user", "C"), item("assistant", "c")),
        ]
    )
    assert [step.action for step in episode.steps] == ["a", "c"] and seen(episode, 1) == [rules, "A", "Summary", "C"]
    assert placed(episode) == ["- Be kind."] and "a sub-agent of the session p" in episode.notes


def test_atif_with_copied_context_a_compaction_and_a_subagent():
    def step(source, text, result=None, **more):
        return {"source": source, "message": text, "observation": result and {"results": [result]}, **more}

    steps = [
        step("system", "Rules"),
        step("user", "Task"),
        step("agent", "copied", is_copied_context=True),
        step("agent", "one", {"content": "ok", "subagent_trajectory_ref": [{"trajectory_id": "k"}]}),
        step("system", "Compacted", {"content": "Summary"}, extra={"context_management": {"boundary": "replace"}}),
        step("agent", "two"),
    ]
    child = {"trajectory_id": "k", "steps": [step("user", "Look"), step("agent", "Seen")]}
    parent, own = agmr.read_logs({"schema_version": "ATIF-v1.7", "steps": steps, "subagent_trajectories": [child]})
    assert [s.action for s in parent.steps] == ["one", "two"] and seen(parent, 1) == ["Rules", "Summary"]
    assert own.notes == ("a sub-agent of messages, step 0",)


def test_openhands_events_in_a_folder_with_a_condensation_and_a_delegate(tmp_path):
    def act(action, source="agent", **args):
        return {"source": source, "action": action, "args": args}

    def saw(kind, content, **extras):
        return {"source": "agent", "observation": kind, "content": content, "extras": extras}

    events = [
        *(act("system", content="Rules"), act("message", "user", content="Task"), saw("agent_state_changed", "")),
        *(act("run", command="a"), saw("run", "no", metadata={"exit_code": 2})),
        *(act("run", command="b"), saw("run", "still running", metadata={"exit_code": -1})),
        act("condensation", forgotten_events_start_id=3, forgotten_events_end_id=4, summary="Sum", summary_offset=2),
        *(act("delegate"), act("message", "user", content="Browse"), act("finish"), saw("delegate", "Found")),
    ]
    (folder := tmp_path / "abc/events").mkdir(parents=True)
    for number, event in enumerate(events):
        (folder / f"{number}.json").write_text(json.dumps(event | {"id": number}))
    parent, child = agmr.read_logs(tmp_path)
    assert failures(parent) == [True, False, False] and parent.steps[2].observation == "Found"
    assert seen(parent, 2) == ["Rules", "Task", "Sum", "run", "still running"]
    assert (child.task.description, child.notes) == ("Browse", ("a sub-agent of abc/events",))


def test_an_inspect_archive_with_a_compaction_a_subagent_and_a_scorer(tmp_path):
    def call(span, reply, **asked):
        return {"event": "model", "span_id": span, "output": {"choices": [{"message": reply}]}, **asked}

    messages = [said("user", "Task", id="u"), said("assistant", "one", id="1"), said("assistant", "two", id="2")]
    events = [
        {"event": "span_begin", "id": "helper", "type": "agent"},
        call("helper", said("assistant", "Seen", id="h"), input=[said("user", "Look")]),
        {"event": "compaction"},
        call("main", messages[2], input=[], input_refs=[[0, 1]]),
        call("scorer", said("assistant", "GRADE: C", id="g"), input=[said("user", "Grade this")]),
    ]
    sample = {"id": "a", "messages": messages, "events": events, "scores": {"match": {"value": "C"}}}
    sample |= {"events_data": {"messages": [said("user", "attachment://x")]}, "attachments": {"x": "Summary"}}
    with zipfile.ZipFile(tmp_path / "run.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("samples/a_epoch_1.json", json.dumps(sample))
    parent, child = agmr.read_logs(tmp_path / "run.eval")
    assert (seen(parent, 0), seen(parent, 1), parent.reward) == (["Task"], ["Summary"], 1)
    assert (child.steps[0].action, child.notes) == ("Seen", ("a sub-agent of run.eval/a",))


def test_tau2_hides_the_users_tools_and_puts_the_policy_in_the_prompt():
    messages = [
        *(said("assistant", "Hi! How can I help you today?"), said("user", "No signal.")),
        said("assistant", "Check the SIM."),
        said("user", None, tool_calls=[{"id": "u", "name": "check_sim", "arguments": {}, "requestor": "user"}]),
        *(said("tool", "missing", requestor="user", error=True), said("user", "It is missing.")),
    ]
    run = {"task_id": "7", "messages": messages, "reward_info": {"reward": 0.0}}
    (episode,) = agmr.read_logs({"info": {"environment_info": {"policy": "- Be kind."}}, "simulations": [run]})
    assert [(s.action, s.observation, s.rejected) for s in episode.steps] == [
        ("Check the SIM.", "It is missing.", False)
    ]
    assert placed(episode) == ["- Be kind."] and episode.reward == 0


def test_gemini_cli_rewinds():
    rows = [
        {"id": text, "type": kind, "content": text} for kind, text in (("user", "A"), ("info", "i"), ("gemini", "a"))
    ]
    later = [{"$rewindTo": "a"}, {"id": "b", "type": "gemini", "content": [{"text": "b"}]}]
    (episode,) = agmr.read_logs([{"sessionId": "s", "projectHash": "p"}, *rows, *later])
    assert [m.content for m in episode.messages] == ["A", "b"]


def test_a_servers_tool_is_a_step_and_its_error_a_failure():
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": error},
        {"type": "text", "text": "No luck."},
    ]
    (episode,) = agmr.read_logs([said("user", "Search."), said("assistant", blocks)])
    assert failures(episode) == [True, False] and "unavailable" in episode.steps[0].observation


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("<exception>timed out</exception>\n<returncode>-1</returncode>", True),
        ("<returncode>0</returncode>", False),
        ('{"output": "x", "metadata": {"exit_code": 127}}', True),
        ('{"exit_code": "2"}', True),
        ('{"exit_code": 1.0}', True),
        ('{"exit_code": 0.0}', False),
        ('{"order": 7, "status": "failed"}', False),
        ("Chunk ID: 1\nProcess exited with code 0\nOutput:\nProcess exited with code 1", False),
        ("no such file\n[Command finished with exit code 2]", True),
    ],
)
def test_a_result_that_reports_its_own_failure(output, failed):
    assert failures(agmr.read_logs([said("assistant", "ls"), said("user", output)])[0]) == [failed]


def test_langfuse_spans_keep_a_failure_link_a_subagent_and_count_the_prompt_once():
    def span(id_, kind, parent="", name="", **fields):
        fields = {f"langfuse.observation.{key}": value for key, value in (fields | {"type": kind}).items()}
        return {
            "traceId": "t",
            "spanId": id_,
            "parentSpanId": parent,
            "name": name,
            "startTime": id_,
            "attributes": fields,
        }

    opening = [said("system", [{"type": "text", "text": "Rules"}]), said("user", "Task")]
    call = said("assistant", None, tool_calls=[{"id": "c", "name": "ask", "arguments": "{}"}])
    later = {"instructions": "Rules", "input": [*opening, call, said("tool", "Seen", tool_call_id="c")]}
    parent, child = sorted(
        agmr.read_logs(
            [
                span("1", "generation", input=json.dumps(opening), output=json.dumps(call)),
                span("2", "tool", name="ask", level="ERROR"),
                span("3", "generation", parent="2", input="Look", output="Seen"),
                span("4", "generation", input=json.dumps(later), output="Done."),
            ]
        ),
        key=lambda episode: -len(episode.steps),
    )
    assert seen(parent, 1) == ["Rules", "Task", "ask", "Seen"] and failures(parent) == [True, False]
    assert child.notes == (f"a sub-agent of {parent.task.id}, step 0",)


def test_vercel_telemetry():
    calls = json.dumps([{"toolCallId": "c", "toolName": "sh", "input": "{}"}])
    model = {"ai.prompt.messages": json.dumps([said("user", "Go")]), "ai.response.toolCalls": calls}
    tool = {"attributes": {"ai.toolCall.name": "sh", "ai.toolCall.id": "c"}, "status": {"code": 2, "message": "no"}}
    (episode,) = agmr.read_logs([{"traceId": "t", "attributes": model}, {"traceId": "t"} | tool])
    assert [(s.action, s.observation, s.rejected) for s in episode.steps] == [("sh({})", "no", True)]


def test_a_small_file_takes_little_memory_and_one_past_the_limit_is_refused_unread(tmp_path):
    agmr.read_logs(SAMPLES / "desk.json")
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(513 << 20)
    tracemalloc.start()
    try:
        agmr.read_logs(SAMPLES / "desk.json")
        with pytest.raises(InputError, match="larger than the limit of 512 MiB"):
            agmr.read_logs(tmp_path / "huge.json")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_real_claude_code_folder_agrees_with_its_raw_rows(data, tmp_path):
    with tarfile.open(data / "coding/claude_code_project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    skipped = []
    episodes = agmr.read_logs(
        tmp_path, memory=data / "coding/claude_code_project_rules.md", skipped=lambda *why: skipped.append(why)
    )
    assert (len(episodes), len(skipped)) == (12, 10)
    for episode in episodes:
        rows = [
            json.loads(line) for line in (tmp_path / "logs" / episode.origin).read_text("utf-8").split("\n") if line
        ]
        messages = [row["message"] for row in rows if "message" in row]
        blocks = [(m.get("id"), b) for m in messages if isinstance(m["content"], list) for b in m["content"]]
        turns = {turn: [b["id"] for own, b in blocks if own == turn and "id" in b] for turn, _ in blocks if turn}
        errors = {b["tool_use_id"] for _, b in blocks if b.get("is_error")}
        assert [[c.id for c in episode.messages[s.message].tool_calls] for s in episode.steps] == list(turns.values())
        assert failures(episode) == [bool(errors.intersection(calls)) for calls in turns.values()]
        assert placed(episode) == [segment.text for segment in episode.memory.segments]


def test_real_atif_codex_and_inspect_logs(data):
    episodes = agmr.read_logs(data / "coding", memory=data / "coding/claude_code_project_rules.md")
    assert [(e.origin, len(e.steps), e.reward) for e in episodes] == [
        ("atif_openhands.json", 2, None),
        ("atif_terminus.json", 3, None),
        ("codex_rollout.jsonl", 2, None),
        ("inspect_websearch.eval", 1, 1),
    ]
