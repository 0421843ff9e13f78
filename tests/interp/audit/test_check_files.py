import pytest

from agmr.interp.audit.check_files import dump_checks, read_checks
from agmr.interp.audit.check_records import Check, Deed
from agmr.interp.audit.drafting import draft_checks
from agmr.interp.errors import InputError
from agmr.interp.records import Segment

RULES = [
    Segment("s0", "- Never use `--no-verify`. It's #1 — “really”."),
    Segment("s1", "2. Use `uv run pytest`,\n   not `pytest`."),
    Segment("s2", "`make test` must pass before you commit."),
    Segment("s3", "Run `buf generate` after editing `*.proto`."),
    Segment("s4", "- `make clean`", heading="Before committing"),
    Segment("s5", "- `make clean`", heading="Commands"),
    Segment("s6", "Be brief.\u2028- rule: x\x85"),
    Segment("s7", "Never run `sudo`. Write tests."),
]


@pytest.fixture
def read(tmp_path):
    def from_text(text, rules=RULES, encoding="utf-8"):
        (path := tmp_path / "checks.yaml").write_bytes(text.encode(encoding))
        return read_checks(path, rules)

    return from_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_drafted_checks_come_back_whatever_the_order_of_the_rules(read, encoding):
    checks = draft_checks(RULES)
    assert len(checks) == 6
    assert read(dump_checks(checks, RULES).replace("\n", "\r\n"), RULES[::-1], encoding) == checks


def test_a_file_with_no_checks_lists_the_rules(read):
    assert "# - rule: Never run `sudo`. Write tests." in (text := dump_checks([], RULES))
    assert read(text) == []


def test_short_forms_and_words_that_yaml_would_convert(read):
    [check] = read("- rule: Never run `sudo`. Write tests.\n  never:\xa0{run: [yes, sudo], change: 1.10}\n  partly: no")
    assert check == Check(RULES[7].text, never=(Deed("run", "yes"), Deed("run", "sudo"), Deed("change", "1.10")))


def test_keys_may_be_spelt_loosely_and_deeds_may_be_shared(read):
    [check] = read(RULE + "  Need: &tests {run: tox}\n  before: finish\n  allow: *tests\n  must-pass: Yes")
    tests = (Deed("run", "tox"),)
    assert check == Check(RULES[7].text, need=tests, before=(Deed("finish"),), allow=tests, must_pass=True)


def test_an_empty_file_is_refused(read):
    with pytest.raises(InputError, match="is empty"):
        read("\n")
    assert read("[]") == []


RULE = "- rule: Never run `sudo`. Write tests.\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule: x", "line 1: the file must be a list"),
        ("- x", "line 1: expected a check"),
        ("- never: {run: a}", "line 1: this check has no `rule`"),
        (RULE + "  nevr: {run: a}", "line 2: `nevr` is none of .* Did you mean `never`"),
        (RULE + "  never: {exec: a}", "line 2: `exec` is none of run"),
        (RULE + "  never: sudo", "line 2: expected a deed"),
        (RULE + "  never: {run: }", "line 2: `run` names nothing"),
        (RULE + "  never: {run: a && b}", "line 2: 'a && b' is not one command"),
        (RULE + "  never: {run: a}\n  never: {run: b}", "line 3: `never` is set twice"),
        (RULE + "  never: {run: a}\n  before: finish", "line 3: `before` does not go with `never`"),
        (RULE + "  need: {run: a}", "line 1: a check has either"),
        (RULE + "  never: {run: a}\n  partly: maybe", "line 3: expected true or false"),
        (RULE + "  never:\n  - change: *.py", "line 3: bad YAML"),
        (RULE + "  never: &a [*a]", "line 2: expected a deed"),
        ("- rul: x\n  never: {run: a}", "line 1: `rul` is none of .* Did you mean `rule`"),
        ("- rule: [x]", "line 1: expected text"),
        (RULE + "  never:\n    change: a\n    exec:\n    - a", "line 4: `exec` is none of run"),
        (RULE + "  never:\n  - run: a\n  - run:\n    - b\n    - {c: d}", "line 6: expected text"),
        (RULE + "  never: {finish: now}", "line 2: `finish` stands alone"),
        (RULE + "  never: {run: a}\n" + RULE + "  never: {run: a}\n  partly: [no]", "line 5: expected true or false"),
        (RULE + "  never: {run: a}\n  ? [a]\n  : b", "line 3: .* is none of"),
        (RULE + "  never: {write: 'a('}", "line 2: 'a\\(' is no regular expression"),
        (RULE + "  never: {run: a}\n  breaks: ['run: b']", "line 3: the check finds no breach in the example"),
    ],
)
def test_errors_name_the_place_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"checks.yaml, {message}"):
        read(text)
