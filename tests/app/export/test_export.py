import csv
import io
import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import agmr
from agmr import Edit
from agmr.interp.context.splice import edit_episode
from agmr.interp.errors import InputError

LOG = SAMPLES / "desk.json"
RULES = (SAMPLES / "AGENTS.md").read_text()
EDITS = [Edit("correct", "s2", "- Look up\n  reservations."), Edit("add", "s1", "- Be kind."), Edit("prune", "s4")]
EDITED = (
    RULES.replace("- Never renew a book that another reader has reserved.", EDITS[0].text)
    .replace("- Renew a book", "- Be kind.\n- Renew a book")
    .replace("- Waive a fine only with a librarian's approval.\n", "")
)
DRAWING = {"svg", "defs", "style", "g", "path", "clipPath", "rect", "text"}
MARKUP = '=1+1 <script>x</script> ![i](y) ``` "q" \x01'


@pytest.fixture
def hostile(tiny):
    turns = [("system", f"{MARKUP}\n\n- b"), ("user", MARKUP), ("assistant", f"@{MARKUP}")]
    log = {"id": MARKUP, "messages": [{"role": role, "content": text} for role, text in turns]}
    return agmr.ablate(agmr.analyze(log, model=tiny, heads="1-0", step=0, segment="s0")[0], model=tiny)


def test_json_has_exactly_the_documented_fields(tiny, tmp_path):
    (result,) = agmr.analyze(LOG, model=tiny, heads="1-0", step=0, segment="s2", ablate=True, store=tmp_path)
    agmr.verify(result.id, EDITS, wanted="Sorry.", model=tiny, store=tmp_path)
    data = json.loads(agmr.export(result.id, "json", store=tmp_path))
    page = (Path(__file__).parents[3] / "docs" / "store.md").read_text().partition("## The store's files")[0]
    documented = set(
        re.findall(r"`([\w.\[\]]+)`", " ".join(re.findall(r"^\| (`.*?) \|", page.partition("## The JSON")[2], re.M)))
    )
    lists = ("segments", "steps", "findings", "verdicts")
    assert documented == {*data.keys() - set(lists), *(f"{name}[].{key}" for name in lists for key in data[name][0])}
    np.testing.assert_allclose(data["matrix"], result.matrix)
    assert data["ablation"]["matrix"][0] == [None] * 3 and data["verdicts"][0]["evidence"] == "replayed"


def test_csv_cells_are_never_formulas(hostile):
    rows = list(csv.DictReader(io.StringIO(agmr.export(hostile, "csv").decode("utf-8-sig"))))
    assert [(row["text"], row["action"]) for row in rows] == [(f"'{t}", f"'@{MARKUP}") for t in (MARKUP, "- b")]
    for column, values in (("c", hostile.matrix), ("ablation", hostile.ablation.drops)):
        assert [float(row[column]) for row in rows] == pytest.approx(values[:, 0], rel=1e-5)
    assert list(hostile.to_pandas().columns) == list(rows[0])


def test_svg_html_and_the_brief_keep_text_as_text(hostile):
    svg = ElementTree.fromstring(agmr.export(hostile, "svg"))
    assert {element.tag.rpartition("}")[2] for element in svg.iter()} <= DRAWING
    assert "<script>x</script>" in "".join(svg.itertext())
    page = agmr.export(hostile, "html").decode()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<svg") == 2
    assert not re.search(r"\b(src|href)=", page)
    brief = MarkdownIt().render(agmr.export(hostile, "brief").decode())
    assert "<script" not in brief and "<img" not in brief and "ablation up to" in brief


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip().encode("cp1252"),
        lambda text: f"{text}\n# Сначала запустите тесты\n".encode("cp1251", "replace"),
    ],
    ids=["clean", "BOM and CRLF", "Windows-1252 with no last line end", "Windows-1251"],
)
def test_git_applies_the_patch_to_the_users_own_file(cli, tiny, tmp_path, save):
    file = Path("my rules/AGENTS.md")
    file.parent.mkdir()
    file.write_bytes(save(RULES))
    (result,) = agmr.analyze(LOG, model=tiny, heads="1-0", memory=file, store=".agmr")
    assert "no accepted edit" in cli("export", result.id, "--format", "patch")[2]
    agmr.verify(result.id, EDITS, check=False, accept=True)
    agmr.verify(result.id, [Edit("prune", "s3")], check=False)
    assert cli("export", result.id, "-o", "fix.patch")[0] == 0
    assert "is the memory file itself" in cli("export", result.id, "-o", file)[2]
    assert file.read_bytes() == save(RULES)
    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert file.read_bytes() == save(EDITED)


def test_a_patch_with_no_file_is_for_the_prompt_and_one_for_a_changed_rule_is_refused(tiny, tmp_path):
    (result,) = agmr.analyze(LOG, model=tiny, heads="1-0", store=tmp_path)
    agmr.verify(result.id, EDITS, check=False, accept=True, store=tmp_path)
    assert agmr.export(result.id, "patch", store=tmp_path).startswith(b"--- a/system_prompt.md")
    for content, cause in [
        (RULES.replace("Never", "Seldom").encode(), "text is not in"),
        (RULES.encode("utf-16"), "utf-16"),
    ]:
        (tmp_path / "rules.md").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            agmr.export(result.id, "patch", file=tmp_path / "rules.md", store=tmp_path)


@given(
    st.dictionaries(
        st.sampled_from(["s0", "s1", "s2", "s3", "s4"]),
        st.tuples(st.sampled_from(["correct", "add", "prune"]), st.sampled_from(["- 猫 🐈", "One.\nTwo.", "- x"])),
    )
)
def test_an_edited_prompt_holds_the_edited_memory_at_its_placements(choices):
    (episode,) = agmr.read_logs(LOG)
    edited = edit_episode(episode, [Edit(kind, id_, text) for id_, (kind, text) in choices.items()])
    text = edited.messages[0].content
    assert [(p.segment, text[p.start : p.end]) for p in edited.placements] == [
        (s.id, s.text) for s in edited.memory.segments
    ]
    assert "## Renewals\n" in text and edited.messages[1:] == episode.messages[1:]
