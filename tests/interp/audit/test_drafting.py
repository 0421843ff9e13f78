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
        ("Under no circumstances run `terraform destroy`.", "never run terraform destroy"),
        ("No force pushes.", "never run git push --force"),
        ("Never run `git push --force` or `-f`.", "never run git push --force, run git push -f"),
        ("Do not pass `--no-verify` to `git commit`.", "never run git commit --no-verify"),
        ("Don't start the dev server (`npm run dev`); it's already running.", "never run npm run dev"),
        ("`git rebase -i` is not supported here, so never run it.", "never run git rebase -i"),
        ("Use **uv** (not pip/poetry).", "never run pip, run poetry | use run uv"),
        ("Instead of `pip install`, use `poetry add`.", "never run pip install | use run poetry add"),
        ("Add packages with `uv add`, never with `pip install`.", "never run pip install | use run uv add"),
        ("Leave CHANGELOG.md and VERSION alone.", "never change CHANGELOG.md, change VERSION"),
        ("Never use `npm` instead of `pnpm`.", "never run npm | use run pnpm"),
        ("Always use `uv run pytest`.", "never run pytest | use run uv run pytest"),
        ("Don't run `pytest` without `-x`.", "never run pytest | use run pytest -x"),
        ("Do not use `sed -i` to edit files; use the Edit tool.", "never run sed -i | use call Edit"),
        ("`src/api.ts` is generated from `openapi.yaml`; never edit it by hand.", "never edit src/api.ts"),
        ("Files under `gen/` are generated and must not be edited.", "never change gen/"),
        ("Never edit generated files (`*.gen.ts`, `api/`).", "never change *.gen.ts, change api/"),
        ("Do not update `*.snap` files in `tests/`.", "never change tests/**/*.snap"),
        ("Edit `schema.yaml`, not `schema.json`.", "never change schema.json"),
        ("Don't forget to run `make lint` before committing.", "need run make lint | before run git commit"),
        ("Don't `git push` until you've run `npm test`.", "need run npm test | before run git push"),
        ("Before deploying with `fly deploy`, run `make smoke`.", "need run make smoke | before run fly deploy"),
        ("Run `tox` or `nox` before pushing.", "need run tox, run nox | before run git push"),
        (
            "After any change to `schema.ts`, always run:\n\n```bash\nnpm run gen  # writes SQL\n```",
            "need run npm run gen | before finish, run git commit | after change schema.ts",
        ),
        ("## Never\n\n- Use `sudo`", "never run sudo"),
        ("## Do not modify\n\n- `vendor/`", "never change vendor/"),
        ("Never run these commands:\n\n- `make clean` - it is slow", "never run make clean"),
        ("## Before committing\n\n1. Run `make lint`", "need run make lint | before run git commit"),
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
        "Don't run the full test suite.",
    ],
)
def test_a_rule_that_no_check_could_judge_gets_none(rule):
    assert drafted(rule) == []


def test_twins_are_told_apart_by_their_headings():
    rules = [Segment("a", "- `make clean`", heading="Never"), Segment("b", "- `make clean`", heading="Commands")]
    [check] = draft_checks(rules)
    assert [check.is_for(rule) for rule in rules] == [True, False]
    assert drafted("Never run:\n\n- `make clean`\n\nUseful:\n\n- `make clean`") == []


def test_real_rule_files(data):
    def of(*parts):
        return drafted(data.joinpath(*parts).read_text())

    assert of("coding", "claude_code_project_rules.md") == ["need say just ci | before run git push"]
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
