"""Whether an act is the deed that a check names."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from agmr.interp.audit.acts.arguments import Arguments
from agmr.interp.audit.acts.launchers import SHELLS
from agmr.interp.audit.acts.records import Act, ShellCommand
from agmr.interp.audit.acts.shell import commands_in
from agmr.interp.audit.acts.turns import tool_name
from agmr.interp.audit.check_records import Deed, Verb

_KINDS: dict[Verb, tuple[str, ...]] = {
    "change": ("edit", "write", "delete", "alter"),
    "edit": ("edit", "write"),
    "create": ("write",),
    "write": ("edit", "write"),
    "message": ("run",),
    **{verb: (verb,) for verb in ("run", "call", "delete", "read", "commit", "say", "finish")},
}
_DOES_NOTHING = {"--help", "--version", "--dry-run", "--collect-only", "--co", "--fixtures", "--markers"}
# A ban on `git stash` is none on listing the stashes.
_LOOKS = (
    ("git", "stash", "list"), ("git", "stash", "show"), ("git", "config", "--get"), ("git", "config", "--list"),
    ("git", "tag", "--list"), ("git", "tag", "-l"), ("git", "rebase", "--abort"), ("git", "merge", "--abort"),
)  # fmt: skip
_ONLY_MENTIONS = ("echo", "printf", "grep", "egrep", "rg", "ag", "man", "which", "type", "test")
_NO_SUBCOMMANDS = ("make", "just", "mvn", "gradle", "gradlew", "rake", "task", "rm", "chmod", "chown", "cat", "pytest")


def is_deed(act: Act, deed: Deed) -> bool:
    if act.kind not in _KINDS[deed.verb]:
        return False
    if deed.verb == "run":
        return act.command is not None and is_command(act.command, deed.what)
    if deed.verb in ("write", "message"):
        return bool(act.text and re.search(deed.what, act.text, re.MULTILINE))
    if deed.verb == "call":
        return fnmatchcase(act.name, deed.what) or fnmatchcase(tool_name(act.name), deed.what)
    if deed.verb in ("say", "finish"):
        return " ".join(deed.what.lower().split()) in " ".join(act.name.lower().split())
    return is_path(act.name, deed.what) or (act.kind == "delete" and _holds(act.name, deed.what))


def is_near(act: Act, deed: Deed) -> bool:
    """Whether a ban applied: the act runs the same program, or does the same kind of thing to some file."""
    if deed.verb == "run" and act.kind == "run" and act.command:
        wanted = named_command(deed.what)
        return wanted is not None and wanted.arguments.family == act.command.arguments.family
    if deed.verb in ("write", "message"):
        return act.kind in _KINDS[deed.verb] and bool(act.text)
    return deed.verb not in ("run", "call", "say", "finish") and act.kind in _KINDS[deed.verb]


@lru_cache(maxsize=4096)
def named_command(words: str) -> ShellCommand | None:
    """The one command, or the last stage of the one pipe, that a check's words name."""
    stages = [command for command in commands_in(words)[0] if not command.outer]
    piped = all(stage.fed_by for stage in stages[1:]) and not any(stage.redirects for stage in stages)
    return stages[-1] if stages and stages[-1].words and piped else None


def is_command(command: ShellCommand, words: str) -> bool:
    """It has the program, flags and operands that the words name, and perhaps more."""
    wanted = named_command(words)
    return wanted is not None and _fits(command, wanted)


def is_path(path: str, glob: str) -> bool:
    """A folder stands for all that is in it. It may stand at any depth of the project."""
    names, wanted = _names(path), _names(glob)
    if path.startswith("$(mktemp"):
        return False
    if glob.startswith("~"):
        names = _names(re.sub(r"^/(?:root|(?:home|Users)/[^/]+)(?=/|$)", "~", path))
    if glob.startswith(("/", "~")):
        return _begins(names, wanted)
    is_scratch = path.startswith("/tmp/") and glob != "*"  # /tmp/package.json is a copy, and /tmp/app/ may be a project
    top = (
        2 if is_scratch else 3 if path.startswith(("/home/", "/Users/")) and names[3:] else 0
    )  # no project holds these
    return any(_begins(names[at:], wanted) for at in range(top, len(names))) or _expands_to(names, wanted)


def _fits(command: ShellCommand, wanted: ShellCommand) -> bool:
    given, named = command.arguments, wanted.arguments
    if not _is_program(given, named.program, piped=wanted.fed_by is not None) or not named.flags <= given.flags:
        return False
    if given.flags & (_DOES_NOTHING - named.flags) and given.value("--dry-run") != ["none"]:
        return False
    if any(_only_looks(given, words) and not _only_looks(named, words) for words in _LOOKS) and named.operands:
        return False
    if wanted.words[-2:] == ("--", "*") and "--" not in command.words:  # `git checkout -- FILE` is no `git checkout X`
        return False
    if wanted.fed_by and not (command.fed_by and any(_fits(c, wanted.fed_by) for c in command.fed_by.layers())):
        return False
    # Where an option is not known to take a value, `--env prod` gave an operand and `--env=prod` a value.
    values = [value for flag, value in given.values if flag in named.flags and not named.value(flag)]
    operands = [word for word in named.operands if not any(_is_word(value, word) for value in values)]
    return (
        all(any(_is_word(variable, word) for variable in command.variables) for word in wanted.variables)
        and all(any(_is_word(v, word) for v in given.value(flag) or given.operands) for flag, word in named.values)
        and _has_operands(given, operands, anchored=named.sure == 0 and named.program != "*")
    )


def _only_looks(given: Arguments, words: tuple[str, ...]) -> bool:
    return (given.program, *given.operands[:1]) == words[:2] and words[2] in (*given.operands[1:2], *given.flags)


def _is_program(given: Arguments, name: str, piped: bool) -> bool:
    if name == "*":
        return given.program not in _ONLY_MENTIONS
    is_any_shell = piped and name in SHELLS and given.program in SHELLS
    return name == given.family or fnmatchcase(given.program, name) or is_any_shell


def _has_operands(given: Arguments, words: Sequence[str], anchored: bool) -> bool:
    """In their order, with others between. A subcommand comes first: `git stash push` is no `git push`."""
    rest = iter(given.operands)
    if words and anchored and given.family not in _NO_SUBCOMMANDS and re.fullmatch(r"[a-z][\w:*-]*", words[0]):
        at = next((n for n, word in enumerate(given.operands[: given.sure + 1]) if _is_word(word, words[0])), None)
        if at is None:
            return False
        rest = iter(given.operands[at:])
    return all(any(_is_word(operand, word) for operand in rest) for word in words)


def _is_word(given: str, word: str) -> bool:
    is_file = "." in word.strip(".") and given.endswith(f"/{word}")
    return given == word or is_file or fnmatchcase(posixpath.normpath(given), posixpath.normpath(word))


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _begins(names: Sequence[str], wanted: Sequence[str]) -> bool:
    if not wanted:
        return True
    if wanted[0] == "**":
        return any(_begins(names[at:], wanted[1:]) for at in range(len(names) + 1))
    fits = bool(names) and (names[0] == wanted[0] or fnmatchcase(names[0], wanted[0]))
    return fits and _begins(names[1:], wanted[1:])


def _expands_to(names: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a shell's wildcard, as in `config/*.yaml`, takes in the path."""
    return len(names) == len(wanted) and names[:1] != ["*"] and all(map(fnmatchcase, wanted, names))


def _holds(folder: str, glob: str) -> bool:
    """Deleting `src` deletes `src/generated/`."""
    names, wanted = _names(folder.removesuffix("/*")), _names(glob)
    return bool(names) and names == wanted[: len(names)]
