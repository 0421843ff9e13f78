"""Rule files as people keep them: several, imported, linked, commented, and shown in a prompt in many ways."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import SAMPLES

import agmr
from agmr.app.render.figures import heatmap
from agmr.app.render.grid import grid_of
from agmr.interp.agent.retrieval import bm25_scores
from agmr.interp.errors import InputError
from agmr.interp.importers.rule_files import MemoryFile, imports_within, read_rule_files
from agmr.interp.records import Edit

CASES = SAMPLES / "cases"
TALK = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Gone."}]


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Works in an empty folder, and copies a case into it."""
    monkeypatch.chdir(tmp_path)
    return lambda name: shutil.copytree(CASES / name, tmp_path, dirs_exist_ok=True)


def placed(episode):
    return [episode.messages[p.message].content[p.start : p.end] for p in episode.placements]


def sources(episode):
    assert placed(episode) == [segment.text for segment in episode.memory.segments]
    return [segment.source for segment in episode.memory.segments]


def read(rules, shown, role="system"):
    Path("AGENTS.md").write_text(rules)
    return agmr.read_logs([{"role": role, "content": shown}, *TALK], memory="AGENTS.md")[0]


@pytest.mark.parametrize("log", ["run.json", "session.jsonl"])
def test_imported_rules_have_their_own_file_and_line(case, log):
    case("at-import")
    assert sources(agmr.read_logs(log, memory="CLAUDE.md")[0]) == ["AGENTS.md:3", "AGENTS.md:4", "AGENTS.md:5"]


def test_imports_skip_code_mentions_cycles_and_links(case):
    Path("docs").mkdir()
    Path("secret.md").write_text("- Not imported.")
    Path("docs/a.md").write_text("- From a.\n\n@../AGENTS.md\n@b.md\n")
    Path("docs/b.md").write_text("- From b.")
    Path("AGENTS.md").write_text(
        "Ask @alice, see @docs/a.md. Write `a @secret.md`:\n```\n@secret.md\n```\n\n@gone.md\n"
    )
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    (episode,) = agmr.read_logs(TALK, memory=["AGENTS.md", "CLAUDE.md"], insert_memory=True)
    assert sources(episode) == ["AGENTS.md:1", "docs/a.md:1", "docs/b.md:1"]
    assert episode.notes[0].startswith("AGENTS.md, line 6: an import was left out: cannot read gone.md")


def test_imports_can_be_held_within_a_folder(case):
    Path("upload").mkdir()
    Path("private.md").write_text("- Private.")
    Path("upload/near.md").write_text("- Near.\n\n@../private.md")
    Path("upload/link.md").symlink_to("../private.md")
    Path("upload/AGENTS.md").write_text(f"@near.md @link.md @../private.md @../gone.md @{Path.cwd()}/private.md")
    with imports_within(Path("upload")):
        files = read_rule_files(["upload/AGENTS.md"])
    assert [(file.name, file.notes) for file in files] == [("upload/AGENTS.md", ()), ("upload/near.md", ())]
    assert read_rule_files(["upload/AGENTS.md"])[-1].text == "- Private."


def test_several_files(case):
    case("nested")
    (episode,) = agmr.read_logs("run.json", memory=["AGENTS.md", "web/AGENTS.md"])
    assert sources(episode) == ["AGENTS.md:3", "AGENTS.md:4", "web/AGENTS.md:3"] and not episode.notes
    assert [segment.id for segment in episode.memory.segments] == ["s0", "s1", "s2"]


def test_a_comment_counts_only_if_the_agent_saw_it(case):
    case("html-comments")
    for log in ("run.json", CASES / "cc-prompt-not-logged/session.jsonl"):
        (episode,) = agmr.read_logs(log, memory="CLAUDE.md")
        assert sources(episode) == ["CLAUDE.md:4", "CLAUDE.md:6", "CLAUDE.md:13"]
        assert "<!--" not in episode.messages[0].content
    text = Path("CLAUDE.md").read_text()
    assert "Retired" in "".join(placed(read(text, text)))
    assert placed(read("Write `<!-- x -->` there.", "Write `<!-- x -->` there.")) == ["Write `<!-- x -->` there."]


@pytest.mark.parametrize(
    ("opening", "is_front_matter"),
    [
        ("---\ndescription: Rules\nglobs: *.ts\npaths:\n- a\n# b\n---\n", True),
        ("---\n- Never push.\n\n---\n", False),
        ("---\nNever push: it is rude.\n\nAsk first.\n\n---\n", False),
        ("---\nImportant: read on.\n\n- Never push.\n\n---\n", False),
    ],
)
def test_only_real_front_matter_is_front_matter(case, opening, is_front_matter):
    assert (placed(read(f"{opening}- Lint", f"{opening}- Lint")) == ["- Lint"]) == is_front_matter


@pytest.mark.parametrize(
    ("rule", "other"),
    [
        ("- Run tests", "- Run tests in Docker"),
        ("- Run tests", "- Run tests\n  in Docker"),
        ("- Run tests", "- On Fridays:\n  - Run tests"),
        ("Run tests", "## Run tests"),
        ("Run tests", "Run tests\n========="),
        ("Run tests", "Do not: Run tests"),
        ("Run tests", "---\ndescription: >\n  Run tests\n---"),
        ("运行测试", "不要运行测试"),
    ],
)
def test_a_rule_is_found_only_as_a_whole_block(case, rule, other):
    assert all(placement.reworded for placement in read(rule, other).placements)
    (placement,) = read(rule, f"{other}\n\n{rule}\n").placements
    assert placement.start == len(other) + 2


RULES = '# Rules\n\n- Say "hé".\n- Run the tests\n  before a commit.\n'


@pytest.mark.parametrize(
    "shown",
    [
        *(
            "\n".join(form.format(n, line) for n, line in enumerate(RULES.split("\n"), 8))
            for form in ("{:6}→{}", "{:6}\t{}", "{}: {}", "L{}: {}", "{:05}| {}", "AGENTS.md:{}:{}", "    {1}")
        ),
        json.dumps({"returncode": 0, "output": RULES}),
        f"<rules>{RULES[9:-1]}</rules>",
        f"Your rules: {' '.join(RULES.split())}",
    ],
)
def test_a_rule_is_found_however_a_tool_or_a_prompt_dressed_it(case, shown):
    first, second = placed(read(RULES, shown, "tool"))
    assert re.fullmatch(r'- Say \\?"h.*"\.', first) and re.fullmatch(r"(?s)- Run the tests.*before a commit\.", second)


def test_a_file_that_was_read_in_parts(case):
    Path("AGENTS.md").write_text("- A\n- B\n- C\n- D\n- E\n")
    parts = [{"role": "tool", "content": text} for text in ("- E", "1\t- A\n2\t- B\n3\t- C", "4\t- D\n5\t- E")]
    (episode,) = agmr.read_logs([*parts, *TALK], memory="AGENTS.md")
    assert [placement.message for placement in episode.placements] == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("log", ["run.json", "english.json"])
def test_an_error_is_nearest_to_its_rule_in_any_script(log):
    (episode,) = agmr.read_logs(CASES / "cjk-bm25" / log)
    error = next(step.observation for step in episode.steps if step.rejected)
    assert bm25_scores(error, [segment.text for segment in episode.memory.segments]).argmax() == 1
    assert bm25_scores("ブランチへのプッシュ", ["テストを実行する", "直接プッシュしない"]).argmax() == 1


def test_wide_labels_get_the_room_that_they_need(tiny):
    (result,) = agmr.analyze(CASES / "cjk-svg/run.json", model=tiny, heads="1-0")
    svg, layout = agmr.export(result, "svg").decode(), heatmap(grid_of(result)).layout
    ends, rows = zip(*re.findall(r'<text [^>]* x="([\d.]+)"[^>]*>(s\d [^<]*)', svg), strict=True)
    drawn = [(rows, float(ends[0]) * 11 / 8)]  # its font has 8 points
    for labels, room in [*drawn, (layout.yaxis.ticktext, layout.margin.l)]:
        assert [label[:2] for label in labels] == ["s0", "s1"]
        assert all(sum(11 if ord(c) > 0x3000 else 6 for c in label) < room for label in labels)  # an 11-pixel font


def accepted(tiny, log, memory, *edits):
    (result,) = agmr.analyze(log, model=tiny, heads="1-0", memory=memory, store=".agmr")
    agmr.verify(result.id, edits, check=False, accept=True)
    return result.id


def apply(id_, folder="."):
    subprocess.run(["git", "apply"], input=agmr.export(id_, "patch"), cwd=folder, check=True)


def test_each_edit_is_patched_into_its_own_file(case, tiny, monkeypatch):
    case("nested")
    files = [Path("AGENTS.md").resolve(), Path("web/AGENTS.md").resolve()]
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    id_ = accepted(tiny, "../run.json", files, Edit("prune", "s0"), Edit("correct", "s2", "- Open a pull request."))
    with pytest.raises(InputError, match="--file names one file"):
        agmr.export(id_, "patch", file=files[0])
    with pytest.raises(InputError, match="is the memory file itself"):
        agmr.export(id_, "patch", files[1])
    apply(id_, "..")
    assert [file.read_text() for file in files] == [
        "# Root\n\n- Keep database migrations in their own folder.\n",
        "# Web\n\n- Open a pull request.\n",
    ]


@pytest.mark.parametrize("link", [False, True])
def test_a_patch_reaches_an_imported_or_linked_file(case, tiny, link):
    case("at-import")
    if link:
        Path("CLAUDE.md").unlink()
        Path("CLAUDE.md").symlink_to("AGENTS.md")
    before = Path("AGENTS.md").read_text()
    apply(accepted(tiny, "session.jsonl", "CLAUDE.md", Edit("correct", "s1", "- Ask.")))
    assert Path("AGENTS.md").read_text() == before.replace("- Never push straight to the main branch.", "- Ask.")


def test_a_patch_leaves_comments_front_matter_and_longer_rules_alone(case, tiny):
    case("html-comments")
    before = Path("CLAUDE.md").read_text()
    apply(accepted(tiny, "run.json", "CLAUDE.md", Edit("correct", "s1", "Ask.")))
    assert Path("CLAUDE.md").read_text() == before.replace("Never push straight to the main branch.", "Ask.")
    case("patch-front")
    apply(accepted(tiny, "log.json", "AGENTS.md", Edit("correct", "s0", "Use loose mode.")))
    assert Path("AGENTS.md").read_text() == "---\ndescription: Use strict mode.\n---\n\nUse loose mode.\n"
    case("patch-prefix")
    id_ = accepted(tiny, "log.json", "AGENTS.md", Edit("prune", "s0"))
    shutil.copy("AGENTS.later.md", "AGENTS.md")
    apply(id_)
    assert Path("AGENTS.md").read_text() == "- Run tests in Docker on CI\n- Lint\n"


def test_an_evaluator_gets_all_the_files(case, tiny):
    case("nested")
    (result,) = agmr.analyze("run.json", model=tiny, heads="1-0", memory=["AGENTS.md", "web/AGENTS.md"], store=".agmr")
    verdict = agmr.verify(result.id, [Edit("prune", "s2")], evaluator=lambda text: text.count("\n- "))
    assert (verdict.before, verdict.after) == (3, 2)


def test_imports_are_followed_four_hops(tmp_path):
    for n in range(6):
        (tmp_path / f"{n}.md").write_text(f"Rule {n}.\n\n@{n + 1}.md\n")
    assert len(read_rule_files([str(tmp_path / "0.md")])) == 5


@pytest.mark.parametrize(
    ("header", "scope"),
    [
        ('paths:\n  - "src/**/*.{ts,tsx}" # web\n  - lib/**\nname: x', ("src/**/*.ts", "src/**/*.tsx", "lib/**")),
        ("paths:\n- a\n- b", ("a", "b")),
        ("paths: ['{a,b/{c,d}}/*', \"[xy].py\"]", ("a/*", "b/c/*", "b/d/*", "[xy].py")),
        ("globs: *.ts, *.js\nalwaysApply: false", ("*.ts", "*.js")),
        ("globs: *.ts\nalwaysApply: true", ()),
        ("globs:\ndescription: a, b", ()),
        ("globs: []", ()),
        ('applyTo: "**/*.py,docs/**"', ("**/*.py", "docs/**")),
        ('applyTo: "**"', ()),
    ],
)
def test_a_rule_files_scope(header, scope):
    assert MemoryFile("a.md", f"---\n{header}\n---\npaths: body\n").scope == scope


def test_a_scope_of_too_many_globs_is_refused():
    with pytest.raises(InputError, match=r"a\.md: .* 1000 globs"):
        _ = MemoryFile("a.md", f"---\nglobs: {'{a,b}' * 40}\n---\n").scope
