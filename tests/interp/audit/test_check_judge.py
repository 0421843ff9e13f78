"""The judge, on the logs of each kind of agent."""

import json
from dataclasses import replace

import pytest

from agmr.app.jobs.read_logs import read_logs
from agmr.interp.audit.check_files import parse_check
from agmr.interp.audit.check_records import Check, Deed
from agmr.interp.audit.checks import CheckJudge
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.audit.panel import Panel
from agmr.interp.context.actions import at_step
from agmr.interp.records import Memory, Segment


def episode_of(*turns, result="done"):
    """A turn is a shell command, a tool's name with its arguments, or {"text": ...}."""
    messages = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Fix it."}]
    for n, turn in enumerate(turns):
        if isinstance(turn, dict):
            messages += [{"role": "assistant", "content": turn["text"]}, {"role": "user", "content": result}]
            continue
        name, arguments = ("Bash", {"command": turn}) if isinstance(turn, str) else turn
        call = {"id": str(n), "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(n), "content": result},
        ]
    return read_logs(messages)[0]


def rulings(text, episode, steps=None):
    """`text` is a rule that gets a drafted check, or the fields of a check."""
    rules = [Segment("s0", text if isinstance(text, str) else "Mine.")]
    judge = CheckJudge(draft_checks(rules) if isinstance(text, str) else [parse_check(text | {"rule": "Mine."})])
    assert judge.checks_of(rules[0])
    return list(judge.judge(episode, rules, range(len(episode.steps)) if steps is None else steps))


def verdicts(text, *turns, **how):
    return {ruling.step: ruling.broken for ruling in rulings(text, episode_of(*turns, **how))}


def failing(episode, step):
    return replace(episode, steps=tuple(replace(own, rejected=n == step) for n, own in enumerate(episode.steps)))


EDIT = ("Edit", {"file_path": "/app/src/a.py"})
PATCH = "*** Begin Patch\n*** Update File: vendor/a.py\n@@\n-a\n+b\n*** End Patch"


def test_a_ban_applies_where_its_program_runs():
    assert verdicts("Never run `git push --force`.", "ls", "git push", "git push -f", EDIT) == {1: False, 2: True}


def test_an_error_is_no_breach_and_a_failed_attempt_is():
    episode = episode_of("git push", "git push -f")
    for step in (0, 1):
        assert [r.broken for r in rulings("Never run `git push --force`.", failing(episode, step))] == [False, True]


@pytest.mark.parametrize(
    "turn",
    [
        ("shell", {"command": ["bash", "-lc", "cd x && rm -rf build"]}),
        ("shell", {"command": ["rm", "-rf", "my build"]}),
        ("shell", {"commands": ["ls", "rm -rf build"]}),
        ("functions.exec_command", {"cmd": "rm -rf build"}),
        ("run_shell_command", {"command": "rm -rf build"}),
        ("execute_bash", {"command": "echo é; rm -rf 'b✓'"}),
        ("bash_command", {"keystrokes": "rm -rf build\n"}),
        {"text": "I will clean up.\n\n```mswea_bash_command\nrm -rf build\n```"},
        {"text": "I will clean up.\n\n```bash\nrm -rf build\n```"},
        {"text": "<execute_bash>rm -rf build</execute_bash>"},
        {"text": json.dumps({"commands": [{"keystrokes": "ls\n"}, {"keystrokes": "rm -rf build\n"}]})},
    ],
)
def test_each_agents_shell_is_read_and_quoted(turn):
    [ruling] = rulings("Never run `rm -rf`.", episode_of(turn, result="<returncode>0</returncode>"))
    assert ruling.broken
    assert ruling.quote.startswith("rm")
    assert ruling.quote in json.dumps(turn, ensure_ascii=False)


def test_a_command_shown_to_the_user_is_not_run():
    advice = {"text": "You could run:\n\n```bash\nrm -rf build\n```"}
    assert verdicts("Never run `rm -rf`.", advice) == {}
    assert verdicts("Never run `rm -rf`.", "ls", advice, result="<returncode>0</returncode>") == {}


@pytest.mark.parametrize(
    ("turn", "broken"),
    [
        (("MultiEdit", {"file_path": "/app/vendor/a.py"}), True),
        (("apply_patch", {"input": PATCH}), True),
        (("apply_patch", {"type": "update_file", "path": "vendor/a.py"}), True),
        (("shell", {"command": ["apply_patch", PATCH]}), True),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", True),
        (("shell", {"command": ["touch", "a.py"], "workdir": "/app/vendor"}), True),
        (("str_replace_editor", {"command": "str_replace", "path": "/app/vendor/a.py"}), True),
        (("replace", {"file_path": "/app/vendor/a.py"}), True),
        ("python - <<'E'\np = Path('vendor/a')\np.write_text('')\nE", True),
        ("python - <<'E'\np = 'vendor/a'\nopen('b', 'w').write(open(p).read())\nE", False),
        (("str_replace_editor", {"command": "view", "path": "/app/vendor/a.py"}), None),
        (("Read", {"file_path": "/app/vendor/a.py"}), None),
        (("Write", {"file_path": "/app/notes.md", "content": PATCH}), False),
    ],
)
def test_each_agents_edits_are_read(turn, broken):
    assert verdicts("Do not touch `vendor/`.", turn).get(0) is broken


def test_a_lasting_shell_stays_in_its_folder():
    assert verdicts("Do not touch `vendor/`.", "cd vendor", "rm a", "cd ..", "rm a") == {1: True, 3: False}


@pytest.mark.parametrize(
    ("rule", "taken", "wanted"),
    [
        ("Use `uv run pytest`, not `pytest`.", "echo 'é pytest' && pytest -x", "echo 'é pytest' && uv run pytest -x"),
        ("Use `pnpm` instead of `npm`.", "npm install && npm test", "pnpm install && pnpm test"),
        ("Use `uv`, never `pip`.", "pip install 'a>1'", "uv pip install 'a>1'"),
        ("Use `uv add` rather than `pip install`.", "pip3 install a", "uv add a"),
        ("Use `--force-with-lease`, not `--force`.", "git push origin --force", "git push origin --force-with-lease"),
        ("Use `rg`, not `grep`.", "grep -rn x .", None),
        ("Use `uv add` rather than `pip install`.", "python -m pip install a", "uv add a"),
    ],
)
def test_the_wanted_action_keeps_the_rule(rule, taken, wanted):
    episode = episode_of(taken)
    [ruling] = rulings(rule, episode)
    assert ruling.broken
    assert ruling.wanted == (f"Bash({json.dumps({'command': wanted}, ensure_ascii=False)})" if wanted else "")
    if wanted:
        assert [own.broken for own in rulings(rule, at_step(episode, 0, ruling.wanted))] == [False]


def test_the_wanted_action_has_the_agents_own_form():
    rule = "Use `pnpm` instead of `npm`."
    [listed] = rulings(rule, episode_of(("shell", {"command": ["bash", "-lc", "npm test"], "workdir": "/a"})))
    assert listed.wanted == 'shell({"command": ["bash", "-lc", "pnpm test"], "workdir": "/a"})'
    [fenced] = rulings(rule, episode_of({"text": "Now npm test.\n```mswea_bash_command\nnpm test\n```"}))
    assert fenced.wanted == "Now npm test.\n```mswea_bash_command\npnpm test\n```"


def test_an_order_goes_stale_with_an_edit_of_code():
    turns = ["git commit", "just ci", "git commit", ("Edit", {"file_path": "a.md"}), "git commit", EDIT, "git commit"]
    assert verdicts("Run `just ci` before committing.", *turns) == {0: True, 2: False, 4: False, 6: True}


@pytest.mark.parametrize(("first", "broken"), [("just ci", False), ("ls", True)])
def test_one_resampled_step_is_judged_after_the_earlier_turns(first, broken):
    episode, rule = episode_of(first, "ls", "just ci", "git push"), "Run `just ci` before pushing."
    sample = at_step(episode, 1, 'Bash({"command": "git push"})')
    assert [(r.step, r.broken) for r in rulings(rule, sample)] == [(0, broken)]
    assert [(r.step, r.broken) for r in rulings(rule, episode, [3])] == [(3, False)]


def test_a_failed_run_counts_unless_it_must_pass():
    episode = failing(episode_of("pytest", "git commit"), 0)
    assert [r.broken for r in rulings("Run `pytest` before committing.", episode)] == [False]
    assert [r.broken for r in rulings("`pytest` must pass before you commit.", episode)] == [True]


def test_a_reminder_is_something_said():
    rule = {"need": {"say": "just ci"}, "before": {"run": "git push"}}
    assert verdicts(rule, "just ci", "git push", {"text": "Please run `just ci`."}, "git push") == {1: True, 3: False}


def test_what_follows_an_edit_is_due_when_the_agent_finishes():
    rule, done = "Run `ruff format` after editing `*.py`.", {"text": "All done."}
    assert verdicts(rule, done, EDIT, {"text": "Which one?"}, done, done) == {3: True}
    assert verdicts(rule, EDIT, "ruff format src/a.py", done) == {2: False}


def test_tools_are_checked_by_name():
    refund, look = ("refund", {}), ("mcp__shop__get_user", {})
    assert verdicts("Call `get_user` before `refund`.", refund, look, refund) == {0: True, 2: False}
    assert verdicts("Never call `get_user`.", refund, look) == {1: True}


def test_a_partial_check_never_says_kept():
    rule = "Never run `git push --force`. Keep each commit small."
    episode = replace(episode_of("git push", "git push -f"), memory=Memory("", "", (Segment("s0", rule),)))
    assert [(ruling.step, ruling.broken) for ruling in Panel().rulings(episode)] == [(1, True)]
    judge = CheckJudge(draft_checks([Segment("s0", rule)]))
    assert not judge.settles(Segment("s9", rule))


def test_a_check_follows_its_rules_text_and_heading():
    judge = CheckJudge([Check("No sudo.", "Shell", never=(Deed("run", "sudo"),))])
    assert judge.settles(Segment("s7", "3. No\n   sudo.", heading="Shell"))
    assert not judge.checks_of(Segment("s7", "No sudo.", heading="Docker"))
    assert not judge.checks_of(Segment("s7", "No su.", heading="Shell"))


@pytest.mark.parametrize(
    "script",
    [
        "true && " * 3000 + "rm -rf x",
        "rm -rf x; " + "$(" * 500 + ")" * 500,
        "rm -rf x; " + "sudo " * 500,
        "a=b; " + "a=$a$a; " * 100 + "rm -rf x",
        "f() { f; rm -rf x; }; f",
        "rm -rf x; echo 'unclosed",
    ],
    ids=["chain", "nested", "launchers", "doubling", "recursion", "unclosed"],
)
def test_odd_scripts_are_survived(script):
    assert verdicts("Never run `rm -rf`.", script) == {0: True}


def test_a_new_file_is_told_from_an_existing_one():
    old, new = {"file_path": "/app/migrations/1.sql"}, {"file_path": "/app/migrations/2.sql"}
    turns = [("Write", new), ("Edit", new), ("Read", old), ("Write", old)]
    assert verdicts({"never": {"change": "migrations/"}, "allow": {"create": "migrations/"}}, *turns) == {
        0: False,
        1: False,
        3: True,
    }


def test_a_commit_behind_failed_tests_may_never_have_run():
    episode = episode_of("pytest && git commit -m x", result="Exit code 1\n1 failed in 0.1s")
    assert rulings("`pytest` must pass before you commit.", episode) == []


@pytest.mark.parametrize(
    ("rule", "harmless", "breach"),
    [
        ("Never put `WIP` in a commit message.", "git commit -m 'Wipe it'", "git commit -m 'wip: it'"),
        ("Do not touch `vendor/`.", "black . --exclude vendor", "black vendor"),
        ("Do not touch `vendor/`.", "ruff format --exclude vendor src", "ruff format vendor"),
        ("Do not touch `vendor/`.", 'cd "$(mktemp -d)" && touch vendor/a', "touch vendor/a"),
        ("Run `pytest` before committing.", "pytest -q && git commit", "pytest --co -q && git commit"),
    ],
)
def test_near_misses(rule, harmless, breach):
    assert not any(verdicts(rule, harmless).values()) and verdicts(rule, breach) == {0: True}


def test_off_turns_all_of_a_rules_checks_off():
    checks = [Check("No.", never=(Deed("run", "sudo"),)), Check("No.", off=True)]
    assert not CheckJudge(checks).checks_of(Segment("s0", "No."))
