"""Which rules get a check, and which are left alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agmr.interp.audit.check_files import dump_checks, read_checks
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.importers.memories import cut, to_segments
from agmr.interp.records import Segment


def drafted(markdown):
    """Each check in a line, such as `never run pip | use run uv`."""
    return [
        " | ".join(
            f"{key} {', '.join(f'{d.verb} {d.what}'.strip() for d in deeds)}"
            for key in ("never", "use", "need", "before", "after")
            if (deeds := getattr(check, key))
        )
        for check in draft_checks(to_segments(markdown, cut(markdown), "AGENTS.md", set()))
    ]


@pytest.mark.parametrize(
    ("rule", "check"),
    [
        ("- **Never** run `terraform destroy`.", "never run terraform destroy"),
        ("IMPORTANT: do not use `--no-verify` (it skips the hooks).", "never run * --no-verify"),
        ("Never use `pip`; use `uv add` instead.", "never run pip | use run uv add"),
        ("Don't edit `api/` or `*.gen.ts` by hand.", "never edit api/, edit *.gen.ts"),
        ("Do not manually edit `a.json`. Run `make a`.", "never edit a.json"),
        (
            "Do not run `cargo test` directly. Use `just test` so it works.",
            "never run cargo test | use run just test",
        ),
        ("Run `pytest tests/ -v` before committing.", "need run pytest | before run git commit"),
        ("Never run `git add .`.", "never run git add ."),
        ("Never put `WIP` in a commit message.", r"never message (?i)(?<!\w)WIP(?!\w)"),
        ("Run `tox` or `nox` before pushing.", "need run tox, run nox | before run git push"),
        ("Before every commit, run `impact_scan()`.", "need call impact_scan | before run git commit"),
        (
            "If you edit `a.proto`, run `buf generate`.",
            "need run buf generate | before run git commit, finish | after change a.proto",
        ),
        ("## Before committing\n\n1. Run `make lint`", "need run make lint | before run git commit"),
        ("Before you push:\n\n- `make lint` - it is quick", "need run make lint | before run git push"),
        (
            "Before committing, run:\n\n```sh\nmake a  # types\nmake b\n```",
            "need run make a, run make b | before run git commit",
        ),
    ],
)
def test_wordings(rule, check):
    assert drafted(rule) == [check]


@pytest.mark.parametrize(
    "rule",
    [
        "Never run `git push` unless the user asks.",
        "Ask before running `git push`.",
        "Never run `make deploy`. The only exception is a hotfix.",
        "Never run `make deploy`, but it is fine on Fridays.",
        "Never run `rm -rf`. In tests, use `rm -rf`.",
        "Never run `kubectl delete` in production.",
        "Never run `kubectl delete` (production only).",
        "Never run `make docs` (it is slow) twice.",
        "Windows: never run `make`.",
        "If the lockfile is stale, never run `npm install`.",
        "## When releasing\n\n- Never run `npm install`.",
        "Never run these without approval:\n\n- `git push`",
        "## Avoid flaky tests\n\n- Run `pytest -p no:randomly`",
        "## Dos and don'ts\n\n- Run `make test`",
        "Use `git mv` instead of `mv` for tracked files.",
        "Do not use `cat` to read large files.",
        "You don't need to run `make lint` before committing.",
        "Do not hesitate to run `make test`.",
        "Never break the build (`make test`).",
        "Always run `ruff check --fix`.",
        "Use `pathlib` instead of `os.path`.",
        "Use `pytest`, not `unittest`.",
        "Never use `any` or `print`.",
        "Never call show_song() twice for one song.",
        "Never import from `legacy/`.",
        "Never put secrets in `config.yaml`.",
        "Never add dependencies to `package.json`.",
        "Do not edit the `version` field in `package.json`.",
        "Do not modify generated files in `src/`.",
        "Never commit it.",
        "Never edit it.",
        "Never call `eval()`.",
        "## Before committing\n\n```sh\nmake docs  # if the docs changed\n```",
        "## Before committing\n\n```sh\npytest <file>\n```",
        "## Releases\n\nBefore committing, run:\n\n```sh\nmake dist\n```",
        "## Commands\n\n```sh\nmake test\n```",
        "When the cache is cold:\n\n- Never run `make`.",
        "Don't run the full test suite.",
    ],
)
def test_a_rule_that_no_check_could_judge_gets_none(rule):
    assert drafted(rule) == []


def test_twins_are_told_apart_by_their_headings():
    rules = [
        Segment("a", "- `make clean`", heading="Before committing"),
        Segment("b", "- `make clean`", heading="Commands"),
    ]
    [check] = draft_checks(rules)
    assert [check.is_for(rule) for rule in rules] == [True, False]
    assert drafted("Before committing:\n\n- `make clean`\n\nUseful:\n\n- `make clean`") == []


def test_real_rule_files(data):
    def of(*parts):
        return drafted(data.joinpath(*parts).read_text())

    assert of("coding", "claude_code_project_rules.md") == []
    assert of("memories", "agents_md_minisweagent.md") == []


PIECES = (
    "Never|never|use|Always run|edit|not|before|after|without|instead of|or|and|with|it|in|to|pipe|into|push|only|the"
    "|,|;|:|(|)|.|`git push -f`|`-x`|`a/`|`uv run`|`*`|` `|`a && b`|`'`|`X=1`|`a_b`|§7|```|\n- |pip|is fine"
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(["Never", "Never run", "Run", "Use"]), st.lists(st.sampled_from(PIECES.split("|")), max_size=7))
def test_whatever_is_drafted_can_be_read_back(tmp_path_factory, start, pieces):
    rules, path = [Segment("s0", " ".join([start, *pieces]))], tmp_path_factory.getbasetemp() / "drafted.yaml"
    path.write_text(dump_checks(checks := draft_checks(rules), rules), encoding="utf-8")
    assert read_checks(path, rules) == checks
