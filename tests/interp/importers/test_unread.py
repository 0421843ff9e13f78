"""Nothing is garbled or left unread without a word: encodings, cut logs, skipped files and deep lists."""

import codecs
import gzip
import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr.app.jobs.read_logs import each_log, memory_choice
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_text
from agmr.interp.importers.text import Caveat, decode, encoding_of, is_guess

CASES = SAMPLES / "cases"
TALK = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Gone."}]
LINES = "".join(f"{json.dumps(message)}\n" for message in TALK)
ENGLISH = "- Run the tests before you commit anything at all.\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def caveats(episode):
    return [note for note in episode.notes if isinstance(note, Caveat)]


def guessed(name, encoding):
    return f"{name} is not UTF-8, and its encoding was guessed to be {encoding}. Save it as UTF-8."


def sorted_out(folder):
    """The episodes' names, and those of the skipped files and of the empty ones."""
    skipped, empty = set(), set()
    found = each_log(
        folder,
        memory_choice(None),
        lambda file, _: skipped.add(Path(file).name),
        empty=lambda file, _: empty.add(Path(file).name),
    )
    return [episode.task.id for _, episode in found], skipped, empty


@pytest.mark.parametrize("english", [0, 1, 9000])
@pytest.mark.parametrize(
    ("rule", "encoding"),
    [
        ("コミットの前に必ずテストを実行する。", "shift_jis"),
        ("提交之前必须运行测试。", "gbk"),
        ("提交之前必須執行測試。", "big5"),
        ("테스트를 실행하세요.", "euc-kr"),
        ("Never read `hasła.txt`.", "cp1250"),
        ("Never read `секрет.txt`.", "cp1251"),
        ("Never read `секрет.txt`.", "koi8-r"),
        ("Ça ne marche pas à Noël.", "cp1252"),
        ("Be brief — and kind.", "cp1252"),
    ],
)
def test_one_rule_in_a_code_page_is_read_among_any_amount_of_english(rule, encoding, english):
    text = f"{ENGLISH * english}- {rule}\n{ENGLISH * english}"
    assert decode(text.encode(encoding), "rules") == text and is_guess(encoding_of(text.encode(encoding)))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("CLAUDE", "cp1251"), ("cp1250", "cp1250"), ("cp1252", "cp1252"), ("gbk", "gb18030"), ("shift_jis", "cp932")],
)
def test_a_guess_about_a_rule_file_is_right_and_named(name, encoding):
    path = CASES / f"encodings/{name}.md"
    (episode,) = agmr.read_logs(TALK, memory=path, insert_memory=True)
    assert episode.messages[0].content == path.read_text(encoding) and caveats(episode) == [guessed(path, encoding)]


def test_the_rule_in_windows_1251_is_found_broken():
    found = agmr.audit(CASES / "encodings/s.jsonl", memory=CASES / "encodings/CLAUDE.md")
    assert [len(rule.broken) for rule in found.rules] == [1, 0]


def test_a_log_in_a_code_page_differs_from_the_clean_one_only_by_its_note():
    text = (SAMPLES / "desk.json").read_text("utf-8").replace("📚", "\\ud83d\\udcda")
    Path("desk.json").write_bytes(content := text.encode("cp1252"))
    (clean,) = agmr.read_logs(SAMPLES / "desk.json")
    assert agmr.read_logs("desk.json") == [replace(clean, notes=(guessed("desk.json", encoding_of(content)),))]


def test_any_other_file_warns_of_a_guess(caplog):
    read_text(SAMPLES / "AGENTS.md")
    read_text(path := CASES / "encodings/cp1250.md")
    assert caplog.messages == [guessed(path, "cp1250")]


@given(
    st.sampled_from(["", '<meta charset="shift_jis">', "\x1b$B$3$s\x1b(B", "%PDF-", "+/v8", "# coding: latin-1\n"]),
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_never_misread(opening, text, encoding):
    content = (opening + text).encode(encoding)
    assert decode(content, "rules") == opening + text and not is_guess(encoding_of(content))


@pytest.mark.parametrize("opening", [codecs.BOM_UTF8, "Größe prüfen, für alle".encode(), "привет мир".encode()])
def test_utf8_with_stray_bytes_is_refused(opening):
    with pytest.raises(InputError, match="rules, line 2: the text is not valid utf-8"):
        decode(opening + "\nVérifiez déjà les règles.".encode("cp1252"), "rules")


@pytest.mark.parametrize("path", ["logs", "logs/b.jsonl"])
def test_a_log_is_read_up_to_its_last_whole_line(path):
    found = agmr.audit(CASES / "cut-log" / path, memory=CASES / "cut-log/CLAUDE.md")
    assert [breach.episode for rule in found.rules for breach in rule.broken] == ["b.jsonl"] * 2 and not found.skipped
    episode = agmr.read_logs(CASES / "cut-log" / path)[-1]
    assert caveats(episode) == ["b.jsonl, line 8: the last line is cut off, and was not read"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cut_at_any_byte_of_the_last_line(encoding):
    last = '{"role": "user", "content": "あé📚\\u00e9\\ud83d\\udcda\\n", "n": [-1.5e+3, false, null]}'
    content = (LINES + last).encode(encoding)
    for end in range(len(LINES.encode(encoding)) + 1, len(content)):
        Path("a.jsonl").write_bytes(content[:end])
        (episode,) = agmr.read_logs("a.jsonl")
        assert [message.content for message in episode.messages] == ["Go.", "Gone."]
        assert episode.notes == ("a.jsonl, line 3: the last line is cut off, and was not read",)


def test_a_folder_tells_what_holds_nothing_from_what_was_not_read():
    shutil.copytree(CASES / "cc-folder/logs", "logs")
    empty = {
        "blank.jsonl": "\n",
        "none.json": "[]",
        "asked.json": json.dumps(TALK[:1]),
        "README.md": "Logs",
        "shot.png": "PNG",
        "s1/tool-results/t1.txt": "output",
    }
    unread = {
        "damaged.jsonl": f"{LINES}{{nope}}\n{LINES}",
        "cut-in-the-middle.jsonl": f'{LINES}{{"role": "user", "content":\n{json.dumps(TALK[1])}\n',
        "only-turn-cut.jsonl": LINES[:-5],
        "unknown.json": '{"a": 1}',
        "partly-empty.json": json.dumps({"a": [{"parentUuid": None, "type": "user"}], "b": TALK}),
        "rotated.jsonl.1": LINES,
        "console.log": "started",
    }
    for name, text in (empty | unread | {".b.jsonl": LINES, ".old/a.jsonl": LINES, ".git/a.json": LINES}).items():
        Path("logs", name).parent.mkdir(exist_ok=True)
        Path("logs", name).write_text(text)
    Path("logs/old.jsonl.gz").write_bytes(gzip.compress(LINES.encode()))
    Path("logs/linked").symlink_to(CASES)
    Path("logs/broken.jsonl").symlink_to("gone")
    assert sorted_out("logs") == (
        [".b.jsonl", "agent-a1.jsonl", "s1.jsonl"],
        {*unread, ".old", "old.jsonl.gz", "linked", "broken.jsonl"},
        {*(Path(name).name for name in empty), "agent-a1.meta.json"},
    )


def test_a_folder_of_events_hides_no_other_log():
    event = {"source": "agent", "action": "message", "args": {"content": "Done."}}
    Path("logs").mkdir()
    for name, text in {"event-1.json": json.dumps(event), "meta.json": '{"a": 1}', "other.jsonl": LINES}.items():
        Path("logs", name).write_text(text)
    assert sorted_out("logs") == ([f"{Path.cwd().name}/logs", "other.jsonl"], set(), {"meta.json"})
    Path("logs/event-2.json").touch()
    assert sorted_out("logs") == (["other.jsonl"], {"logs"}, {"meta.json"})


def test_a_real_claude_code_folder_has_nothing_unread(data):
    with tarfile.open(data / "coding/claude_code_project.tar.xz") as archive:
        archive.extractall(filter="data")
    episodes, skipped, empty = sorted_out("logs")
    assert (len(episodes), skipped, len(empty)) == (12, set(), 10)


def claude_row(number, role, content, **more):
    parent = str(number - 1) if number else None
    return {"uuid": str(number), "parentUuid": parent, "type": role, "message": {"content": content}, **more}


def test_a_warm_up_that_uses_tools_is_read():
    call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {}}
    rows = [claude_row(0, "user", "Warmup", isSidechain=True), claude_row(1, "assistant", [call], isSidechain=True)]
    assert agmr.read_logs(rows)[0].steps[0].action == "Bash({})"


def test_another_agents_log_joined_to_a_session_is_refused():
    rows = [claude_row(0, "user", "Go."), claude_row(1, "assistant", "Gone.")]
    with pytest.raises(InputError, match="entry 2: a message of another format"):
        agmr.read_logs([*rows, {"type": "response_item", "payload": TALK[1]}])


@pytest.mark.parametrize(
    ("turn", "action"),
    [
        ({"message": {"content": [{"type": "tool_use", "name": "sh", "input": {}}]}}, "sh({})"),
        ({"message": "Gone."}, "Gone."),
        ({"content": "", "toolCalls": [{"name": "sh", "args": {}}]}, "sh({})"),
    ],
)
def test_a_turn_under_other_keys_is_not_read_as_blank(turn, action):
    assert agmr.read_logs([TALK[0], {"role": "assistant"} | turn])[0].steps[0].action == action


GEMINI = [{"sessionId": "s", "projectHash": "p"}, {"id": "a", "type": "gemini", "content": "a"}]
LATER = {"id": "b", "type": "gemini", "content": "b"}
GENERATION = {"type": "GENERATION", "traceId": "t", "output": "Gone."}


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([*GEMINI, {"$rewindTo": "a"}, LATER], "did not read 1 x turn that was rewound"),
        (
            [GENERATION | {"startTime": "1"}, GENERATION | {"startTime": "2", "input": "Go."}],
            "did not read 1 x model call whose input is not recorded",
        ),
        ([{"role": "assistant", "said": "Gone."}], "no turn has text or a tool call in a field that agmr knows"),
    ],
)
def test_a_turn_that_cannot_be_read_is_named(rows, note):
    Path("a.json").write_text(json.dumps(rows))
    assert caveats(agmr.read_logs("a.json")[0]) == [f"a.json: {note}"]


def nested(depth):
    return "".join(f"{'  ' * n}- level {n}\n" for n in range(depth))


def test_a_deep_list_leaves_the_later_rules_alone():
    (episode,) = agmr.read_logs(CASES / "deep-list/s.jsonl", memory=CASES / "deep-list/CLAUDE.md")
    assert [segment.heading for segment in episode.memory.segments] == ["R", "Git", "Git", "Tests"]
    (episode,) = agmr.read_logs([{"role": "system", "content": f"{nested(50)}\n{'>' * 300}\n\n- Last"}, *TALK])
    assert episode.memory.segments[-1].text == "- Last"


def test_a_list_past_the_limit_is_refused():
    with pytest.raises(InputError, match=r"deep100\.md: line 53: a list is nested deeper than the limit of 50"):
        agmr.read_logs(TALK, memory=CASES / "deep-list/deep100.md")
    with pytest.raises(InputError, match=r"message 0: line 54: .* limit of 50"):
        agmr.read_logs([{"role": "system", "content": f"---\na: b\n---\n{nested(51)}"}, *TALK])
