"""What the docs show is what a release promises. Their examples run here, on a tiny model and a sample project."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer
from tiny_models import save_tiny

import agmr
from agmr.app.cli.main import app
from benchmarks.__main__ import app as benchmarks

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PROGRAMS = {"agmr": typer.main.get_command(app), "python -m benchmarks": typer.main.get_command(benchmarks)}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
# These play episodes, score heads, serve, or need a server or a given model. Each has its own tests.
SLOW = re.compile(r"^python|^agmr (run|refine|eval|demo|serve|heads|mine)\b|--endpoint|--model|--heads|--suspects|RUN-")
OTHER_PROGRAMS_FLAGS = {"--cache-reuse", "--no-verify"}


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page].read_text()) if language in languages]


def commands(script):
    """The script's command lines, with its variables filled in. In a console's transcript, they follow `$ `."""
    script = script.replace("\\\n", " ")
    if script.startswith("$ "):
        script = "\n".join(re.findall(r"^\$ (.*(?:\n {5}--.*)*)", script, re.M))
    for name, value in re.findall(r"^(\w+)='(.*?)'$", script, re.S | re.M):
        script = script.replace(f'"${name}"', shlex.quote(value)).replace(f"${name}", " ".join(value.split()))
    lines = (part.strip().removeprefix(".venv/bin/") for line in script.split("\n") for part in line.split("&&"))
    lines = (re.sub(r"^\w+=(\$\(.*?\)|\S+) ", "", line) for line in lines)
    return [shlex.join(shlex.split(line, comments=True)) for line in lines if line.startswith((*PROGRAMS, "git apply"))]


def command_of(line):
    """The command that a line names, and its arguments."""
    program = next(name for name in PROGRAMS if line.startswith(name))
    command, words = PROGRAMS[program], shlex.split(line.removeprefix(program))
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def flags_of(command):
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_flag_and_name_exists(page):
    for line in commands("\n".join(blocks(page, "sh"))) + commands("".join(blocks(page, "console"))):
        if not line.startswith("git"):
            command, words = command_of(line)
            command.make_context("agmr", words)
    every_flag = OTHER_PROGRAMS_FLAGS.union(*map(flags_of, PROGRAMS.values()))
    for code in re.findall(r"`([^`]+)`", FENCE.sub("", PAGES[page].read_text())):
        flags = set(re.findall(r"(?<!\S)--[a-z][\w-]*", code))
        if code.startswith(tuple(f"{name} " for name in PROGRAMS)):
            assert flags <= flags_of(command_of(code.replace(" NAME", ""))[0]), code
        elif code.startswith("--"):
            assert flags <= every_flag, code
        elif name := re.match(r"agmr(\.\w+)+(?![\w/])", code):
            resolve_name(name[0])


def test_a_wrong_command_or_flag_is_noticed():
    (line,) = commands("E='--step 2\n  --wrong'\n.venv/bin/agmr explain EPISODE $E   # a remark\nls")
    assert line == "agmr explain EPISODE --step 2 --wrong"
    command, words = command_of(line)
    with pytest.raises(Exception, match="--wrong"):
        command.make_context("agmr", words)
    with pytest.raises(KeyError):
        command_of("agmr memory wrong")


def test_the_table_of_functions_names_the_api():
    table = PAGES["python"].read_text().split("| Command | Function |")[1].split("\n\n")[0]
    names = {name for row in table.split("\n")[2:] for name in re.findall(r"`(\w[\w.]*)[`(]", row.split("|")[2])}
    assert len(names) > 50
    for name in names - {"with"}:
        resolve_name(f"agmr.{name}")
    for name in ("drafting.draft_checks", "check_files.read_checks", "check_files.dump_checks", "checks.CheckJudge"):
        resolve_name(f"agmr.interp.audit.{name}")


@pytest.fixture(scope="module")
def default_model(tmp_path_factory):
    """It has every head that the examples name."""
    shape = {"num_hidden_layers": 23, "num_attention_heads": 16, "hidden_size": 64, "max_position_embeddings": 4096}
    return agmr.load_model(save_tiny("llama", tmp_path_factory.mktemp("deep"), **shape), device="cpu")


@pytest.fixture
def project(cli, default_model, monkeypatch):
    """The files that the examples name, and a store with two analysed logs. Every model's name gives the default."""
    monkeypatch.setattr("agmr.interp.models.loading.load_hooked", lambda *_, **__: default_model)
    samples = shutil.copytree(ROOT / "tests" / "samples", Path("tests/samples"))
    log = json.loads((samples / "desk.json").read_text())
    log["messages"][0]["content"] += "- Use `uv run pytest`, not `pytest`.\n"
    call = {"type": "tool_use", "id": "c2", "name": "Bash", "input": {"command": "pytest"}}
    log["messages"] += [{"role": "user", "content": "Test it."}, {"role": "assistant", "content": [call]}]
    for folder in ("logs", "LOGS", ".claude/projects/my-project", "."):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "run.json").write_text(json.dumps(log))
    Path("other.json").write_text(json.dumps(log).replace("41", "42"))
    for name in ("AGENTS.md", "CLAUDE.md"):
        Path(name).write_text(log["messages"][0]["content"])
    Path("MEMORY.md").write_text("- To release a new version, run `make release`.\n")
    Path("score.py").write_text("import sys; print(-len(open(sys.argv[1], 'rb').read()))")
    return agmr.analyze(["run.json", "other.json"], memory="AGENTS.md", model=default_model, store=".agmr")


def with_commands(page):
    return page != "results" and any(not SLOW.search(line) for line in commands("\n".join(blocks(page, "sh"))))


@pytest.mark.parametrize("page", list(filter(with_commands, PAGES)))
def test_the_commands_run(page, project, cli):
    ids = {"EPISODE": project[0].id, "OTHER_EPISODE": project[1].id, "NAME": "desk"}
    assert cli("memory", "import", "AGENTS.md", "--name", "desk")[0] == 0
    assert cli("memory", "import", "MEMORY.md", "--name", "desk")[0] == 0
    for line in commands("\n".join(blocks(page, "sh"))):
        if line.startswith("git"):
            subprocess.run(shlex.split(line), check=True)
        elif not SLOW.search(line):
            ids["EDIT"] = "".join(entry.id for entry in agmr.history().entries[-1:])
            code, _, error = cli(*(ids.get(word, word) for word in shlex.split(line.replace("~/", ""))[1:]))
            judges = line.startswith(("agmr verify", "agmr repair", "agmr audit"))
            assert code in ((0, 1) if judges else (0,)), f"{line}\n{error}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run(page, project, default_model, tiny):
    given = {
        "__name__": __name__,
        "agmr": agmr,
        "result": project[0],
        "fine_tuned": tiny,
        "my_hook": lambda pattern, hook: pattern,
        "messages": [{"role": "system", "content": Path("AGENTS.md").read_text()}],
        "questions": ["What is the fine for one day?"],
        "hf_model": default_model.hf,
        "tokenizer": default_model.tokenizer.hf,
        "bridge": tiny.bridge,
    }
    for code in blocks(page, "python"):
        exec(code, given)
    match page:
        case "python":
            assert given["episode"].matrix.shape == (6, 1) and given["both"].difference.shape == (6, 4)
            assert all(Path(name).read_bytes().startswith(b"%PDF") for name in ("memory.pdf", "why.pdf"))
        case "repair":
            assert given["verdict"].accepted and (given["verdict"].before, given["verdict"].after) == (6, 5)
        case "README":
            assert {"layer", "head", "segment", "step", "c"} <= set(given["table"].columns)
        case "store":
            assert given["matrix"] == pytest.approx(project[0].matrix) and given["episode"]["reward"] == 0
        case _:
            entries = [agmr.Entry("a", text) for text in ("Longer.", "Short.")]
            assert given["Shortest"]().read(None, None, entries) == entries[1:]
