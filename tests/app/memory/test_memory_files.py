"""Segmenting memories, and finding them in a prompt."""

import json
import unicodedata

import numpy as np
import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

import agmr
from agmr.interp.errors import InputError
from agmr.interp.importers.memories import cut
from agmr.interp.policies.files import write_entries

AGENTS = SAMPLES / "AGENTS.md"
TALK = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
LINES = [
    "# H",
    "rule",
    "- a",
    "  - b",
    "1. c",
    "",
    "```",
    "| a |\n|---|",
    "> q",
    "[ab-001] x",
    "Action: go",
    "Trial 0:",
    "<t>",
    "é",
    "\r",
]


def texts(text):
    return [text[piece.start : piece.end] for piece in cut(text)]


def with_system(text, **options):
    return agmr.read_logs([{"role": "system", "content": text}, *TALK], **options)[0]


def test_markdown_is_cut_by_its_structure():
    text = "---\na: b\n---\n# T\n<rules>\n- one\n  - sub\n- two\n\nRun:\n\n```\n# x\n\ny\n```\n\n| a |\n|---|\n| 1 |\n"
    assert texts(text) == ["<rules>", "- one\n  - sub", "- two", "Run:\n\n```\n# x\n\ny\n```", "| a |\n|---|\n| 1 |"]
    assert texts(f"- head\n  - {'long ' * 130}\n  - short")[::2] == ["- head", "- short"]


@given(st.lists(st.sampled_from(LINES), max_size=12).map("\n".join))
def test_pieces_are_ordered_trimmed_and_never_overlap(text):
    pieces = cut(text)
    bounds = [at for piece in pieces for at in (piece.start, piece.end, piece.tail)]
    assert bounds == sorted(bounds)
    assert all(piece and piece == piece.strip() for piece in texts(text))
    assert "\n".join(text[p.start : p.tail] for p in pieces).count("rule") == text.count("rule")


def test_a_file_is_found_in_the_prompt_with_its_lines_and_headings():
    prompt = "You are an agent. - Renew a book\n\n" + AGENTS.read_text("utf-8").replace("\n", "\r\n")
    episode = with_system(prompt, memory=AGENTS)
    segment, placement = episode.memory.segments[2], episode.placements[2]
    assert (segment.source, segment.heading) == (f"{AGENTS}:8", "Library desk > Renewals")
    assert prompt[placement.start : placement.end] == segment.text
    assert len(episode.placements) == 5 and not episode.notes


def test_a_file_that_is_not_in_the_prompt_is_absent_unless_inserted(tiny):
    (absent,) = agmr.analyze(TALK, model=tiny, memory=AGENTS, heads="0-0")
    assert np.isnan(absent.matrix).all() and absent.findings[0].pattern == "absent"
    assert "--insert-memory" in absent.episode.notes[0]
    (inserted,) = agmr.analyze(TALK, model=tiny, memory=AGENTS, insert_memory=True, heads="0-0")
    assert inserted.matrix.min() > 0


def test_chunks_that_arrive_mid_episode_have_empty_cells_before(tiny):
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, memory_tools=["renew"], heads="0-0")
    assert [cell is None for cell in result.to_dict()["matrix"][0]] == [True, False, False]


def test_a_log_with_no_memory_says_how_to_name_one():
    with pytest.raises(InputError, match="--memory FILE"):
        agmr.analyze(TALK, model="never loaded")


def test_a_trajectory_scores_its_actions_and_not_its_observations():
    segments = with_system(
        "Example:\n\nThought: hm\nAction: go\nObservation: ok\nAction: stop\nObservation: end"
    ).memory.segments
    assert [(s.text, s.observation) for s in segments[1:]] == [
        ("Thought: hm\nAction: go", "Observation: ok"),
        ("Action: stop", "Observation: end"),
    ]


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("ace_appworld_playbook.txt", "\n["),
        ("awm_webarena_one_shot.txt", "<action>"),
        ("dynamic_cheatsheet_aime2024.txt", "<memory_item>"),
        ("reflexion_alfworld_env_results_trial_2.json", None),
    ],
)
def test_real_memories_give_one_segment_an_entry(data, name, marker):
    path = data / "memories" / name
    segments = agmr.read_logs(TALK, memory=path, insert_memory=True)[0].memory.segments
    if marker is None:
        assert len(segments) == sum(len(env["memory"]) for env in json.loads(path.read_text()))
    else:
        counts = [f"\n{segment.text}".count(marker) for segment in segments]
        assert max(counts) == 1 and sum(counts) == path.read_text("utf-8").count(marker)
    if name.startswith("ace"):
        assert (segments[0].id, segments[0].heading) == ("shr-00001", "STRATEGIES AND HARD RULES")


@pytest.mark.parametrize("suffix", [".json", ".md"])
def test_export_then_import_gives_the_same_version(tmp_path, suffix):
    memories = agmr.open_store(tmp_path).memories
    memories.put(agmr.from_steps("walk", "Go home.", [("go north", "A field."), ("go east", "Home.")]), "")
    for memory in (memories.get("walk"), agmr.import_memory(AGENTS, store=tmp_path)):
        agmr.export_memory(memory.name, tmp_path / f"{memory.name}{suffix}", store=tmp_path)
        assert agmr.import_memory(tmp_path / f"{memory.name}{suffix}", store=tmp_path).version == memory.version


@pytest.mark.parametrize(
    "retype",
    [lambda text: unicodedata.normalize("NFD", text), lambda text: text.replace(" ", "\xa0")],
    ids=["NFD", "NBSP"],
)
def test_a_file_with_other_accents_or_spaces_is_still_found_in_the_prompt(tmp_path, retype):
    (tmp_path / "AGENTS.md").write_text(retype((SAMPLES / "AGENTS.md").read_text()))
    (clean,), (retyped,) = (agmr.read_logs(SAMPLES / "desk.json", memory=f / "AGENTS.md") for f in (SAMPLES, tmp_path))
    assert retyped.placements == clean.placements


def test_an_empty_memory_file_is_named(tmp_path):
    (tmp_path / "AGENTS.md").write_text("\n")
    with pytest.raises(InputError, match=r"AGENTS\.md has no text"):
        agmr.read_logs(SAMPLES / "desk.json", memory=tmp_path / "AGENTS.md")


SIGNS = st.sampled_from([b"", b"\0", b"\xff", b"\r", b"{", b"]", b'"', b"null", b"7", b"\n# ", b"<!--", b"-->", b"```"])


@given(data=st.data())
def test_a_mangled_memory_file_is_read_or_named(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("mangled")
    agmr.import_memory(AGENTS, name="m", store=folder)
    entries = [agmr.Entry("e1", "Be brief.", tags={"a": "b"}, best=(0.5, 3)), agmr.Entry("e2", "Go.", heading="H")]
    samples = {
        "AGENTS.md": AGENTS.read_bytes(),
        "MEMORY.md": write_entries(entries, "MEMORY.md").encode(),
        "export.json": agmr.export_memory("m", store=folder).encode(),
        "notes.json": b'[{"memory": ["Look first.", "Then act."]}, {"memory": []}]',
    }
    for name, content in samples.items():
        for _ in range(data.draw(st.integers(1, 3))):
            at = data.draw(st.integers(0, len(content)))
            content = content[:at] + data.draw(SIGNS) + content[at + data.draw(st.sampled_from([0, 1, 6, 500])) :]
        (path := folder / name).write_bytes(content)
        for read in (agmr.read_library, lambda path: agmr.import_memory(path, name="n", store=folder).segments):
            try:
                assert all(piece.id and piece.text.encode() for piece in read(path))
            except InputError as error:
                assert name in str(error)
