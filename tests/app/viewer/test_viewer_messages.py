"""The library's messages, as the browser shows them."""

import ast
import re
from pathlib import Path

import pytest

from agmr.app.viewer.messages import for_browser

ROOT = Path(__file__).parents[3]


def text_of(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "X" for part in parts)


def test_no_error_in_the_source_keeps_its_flag():
    files = [file for folder in ("interp", "cache", "app") for file in (ROOT / folder).rglob("*.py")]
    nodes = (node for file in files if " --" in (code := file.read_text()) for node in ast.walk(ast.parse(code)))
    calls = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error"))
    flagged = [text for call in calls if call.args and re.search("--[a-z]", text := text_of(call.args[0]))]
    assert len(flagged) > 20
    assert [text for text in map(for_browser, flagged) if "--" in text] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("no rules: name the rule file with --memory FILE", "no rules. Choose the agent's rule files."),
        ("Use a smaller model (--model), or --dtype bfloat16 for half of that.", "Use a smaller model."),
        (
            "It is rarer; --samples draws more. It cost 3 tokens.",
            "It is rarer. It cost 3 tokens. Ask for more samples.",
        ),
        ("It has 9 tokens. Even --window cannot fit it. Shorten it.", "It has 9 tokens. Shorten it."),
        ("say with --wanted what it should have done", "Say what the agent should have done."),
        ("a.json has no segment 'a segment'; --dry-run lists the ids", "a.json has no rule 'a segment'."),
        ('It breaks s1: "Bash({"command": "rm --file x; ls"})".', None),
        ("The agent's call runs `git push --force`, not 'pytest --model x'", None),
        ("there is no file at logs/segment/a--b.json", None),
    ],
)
def test_a_flag_gives_way_to_its_control_and_users_words_stay(message, shown):
    assert for_browser(message) == (shown or message)
