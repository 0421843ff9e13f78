"""A command's words as flags and operands, so that order and spelling make no difference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

_GREP = "-e -f -m -A -B -C --regexp --file --include --exclude --exclude-dir"
_FORMATTER = (
    "--exclude --extend-exclude --force-exclude --skip --skip-glob --ignore-pattern --ignore-path --config "
    "--config-path --settings-path"
)
# Options that take the next word. Each table is keyed by a program, or by a program and its subcommand.
_VALUED = {
    "git": "-C -c --git-dir --work-tree",
    "git commit": "-m -F -t -C -c --message --file --author --date --fixup --squash --trailer --cleanup",
    "git log": "-S -G -n --grep --author",
    "git grep": _GREP,
    "git push": "-o --push-option",
    "git clean": "-e --exclude",
    "git restore": "-s --source",
    **dict.fromkeys(("git merge", "git tag", "git stash", "git notes"), "-m --message"),
    "gh": "-t -b -R --title --body --repo --search",
    "grep": _GREP,
    "rg": _GREP + " -g -t -T --glob --type",
    "sed": "-e -f --expression --file",
    "awk": "-F -v -f -i",
    "perl": "-e -E -M -I",
    "make": "-C -f --directory",
    "kubectl": "-n --namespace --context --kubeconfig",
    "cp": "-t --target-directory",
    "mv": "-t --target-directory",
    "install": "-t -m -o -g",
    "sort": "-o -k -t",
    "touch": "-r -d -t",
    "truncate": "-s -r",
    "curl": "-o -H -d -X -u --output --header --data --request",
    "wget": "-O -P --output-document",
    "rsync": "-e --exclude --include",
    "tar": "-C -f",
    "unzip": "-d",
    "patch": "-i -p -d",
    **dict.fromkeys(("black", "isort", "ruff", "eslint", "prettier", "rustfmt", "autopep8"), _FORMATTER),
    "python": "-c",
    "pytest": "-k -m -n -p -c",
}
# Options that take the rest of their own word, if there is any, and never the next: `-uno` is no `-u -n -o`.
_GLUED = {
    "git commit": "-u -S", "git status": "-u", "git checkout": "-b -B", "git switch": "-c -C", "git tag": "-u",
    "git merge": "-S -s -X", "git rebase": "-S -s -X -x", "git pull": "-S -s -X", "git diff": "-U -S -G -M",
    "pytest": "-r -W -o", "make": "-j",
}  # fmt: skip
_SAME = {
    "rm": "-R=-r --recursive=-r --force=-f",
    "chmod": "--recursive=-R 0777=777",
    "chown": "--recursive=-R",
    "cp": "--target-directory=-t",
    "mv": "--target-directory=-t",
    "sed": "--in-place=-i --expression=-e --file=-f",
    "grep": "--regexp=-e --file=-f -R=-r --recursive=-r",
    "curl": "--output=-o --insecure=-k --request=-X",
    "wget": "--output-document=-O",
    **dict.fromkeys(("kill", "pkill", "killall"), "-KILL=-9 -SIGKILL=-9"),
    "git push": "-f=--force -d=--delete -n=--dry-run -u=--set-upstream",
    "git commit": "-n=--no-verify -a=--all --message=-m --file=-F -s=--signoff -S=--gpg-sign",
    "git add": "-A=--all -f=--force -u=--update -p=--patch -i=--interactive -n=--dry-run",
    "git clean": "--force=-f -n=--dry-run",
    "git branch": "--delete=-d --force=-f -D=-d,-f",
    "git checkout": "--force=-f",
    "git rebase": "--interactive=-i",
    "git pull": "-r=--rebase",
    "npm": "i=install add=install t=test run-script=run un=uninstall rm=uninstall remove=uninstall -g=--global "
    "-D=--save-dev -f=--force",
    "pnpm": "i=install t=test -g=--global -D=--save-dev",
    "pip": "-U=--upgrade -e=--editable -r=--requirement",
    "kubectl": "-n=--namespace -A=--all-namespaces ns=namespace namespaces=namespace pods=pod po=pod",
    "docker": "--volumes=-v --all=-a --force=-f --detach=-d",
    "docker-compose": "--volumes=-v --detach=-d",
    "pytest": "--exitfirst=-x --verbose=-v --quiet=-q",
    "jest": "--updateSnapshot=-u",
    "make": "-n=--dry-run",
    "terraform": "--auto-approve=-auto-approve -help=--help",
    **dict.fromkeys(("apt", "apt-get"), "--yes=-y"),
}
# These write long options with one dash, so `-race` is not `-r -a -c -e`.
_ONE_DASH = ("find", "go", "terraform", "tofu", "java", "mvn", "kill", "pkill", "killall", "xcodebuild", "openssl")
_RUN_IS_OPTIONAL = ("npm", "pnpm", "yarn", "bun")
_OWN_COMMANDS = ("install", "add", "ci", "publish", "update", "audit", "version", "pack")  # `npm run ci` is no `npm ci`
_VERSIONED = re.compile(r"(python|pip)[\d.]*")
_WINDOWS_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)$", re.IGNORECASE)
_CMDLET = re.compile(r"[A-Z][a-z]+-[A-Z]")
_FLAG = re.compile(r"--?[A-Za-z0-9][\w.:*-]*")


@dataclass(frozen=True)
class Arguments:
    """`values` pairs an option with its value, where it is known to take one.

    `sure` is the index of the first operand that follows no option, and so cannot be the value of one.
    """

    program: str
    flags: frozenset[str]
    operands: tuple[str, ...]
    values: tuple[tuple[str, str], ...]
    sure: int

    @property
    def family(self) -> str:
        return family_of(self.program)

    def value(self, flag: str) -> list[str]:
        return [value for option, value in self.values if option == flag]


def family_of(program: str) -> str:
    """`python3.12` is `python`."""
    name = _program_of(program)
    return found[1] if (found := _VERSIONED.fullmatch(name)) else name


def arguments_of(words: Sequence[str]) -> Arguments:
    program = _program_of(words[0]) if words else ""
    family, rest = family_of(program), iter(words[1:])
    valued, glued, same = _tables(family, "")
    flags, values, sure, after_flag = set[str](), list[tuple[str, str]](), None, False
    operands: list[str] = []
    clusters = family not in _ONE_DASH and not _CMDLET.match(family)
    for word in rest:
        if word == "--" and family not in _RUN_IS_OPTIONAL:
            operands += rest
            break
        options, value = _flags(word, glued, clusters)
        if options:
            flags.update(name for flag in options for name in same.get(flag, flag).split(","))
            if value is None and options[-1] in valued:
                value = next(rest, "")
            if value is not None:
                values.append((same.get(options[-1], options[-1]), value))
        elif word != "--" and not (family == "cargo" and word.startswith("+")):  # +nightly names a toolchain
            if not operands:
                valued, glued, same = _tables(family, word)
            if sure is None and not after_flag:
                sure = len(operands)
            operands.append(same.get(word, word) if len(operands) < 2 - (family in _RUN_IS_OPTIONAL) else word)
        after_flag = bool(options) and value is None and family != "git"  # all of git's own valued options are listed
    if family in _RUN_IS_OPTIONAL and "run" in operands[:-1]:
        at = operands.index("run")
        if at <= (len(operands) if sure is None else sure) and operands[at + 1] not in _OWN_COMMANDS:
            del operands[at]
    if family == "git" and operands[:1] == ["push"]:
        flags.update("--force" if ref[0] == "+" else "--delete" for ref in operands if ref.startswith(("+", ":")))
        operands = [ref.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/") for ref in operands]
    return Arguments(program, frozenset(flags), tuple(operands), tuple(values), len(operands) if sure is None else sure)


def _program_of(word: str) -> str:
    return _WINDOWS_SUFFIX.sub("", word.rpartition("/")[2].rpartition("\\")[2])


@lru_cache(maxsize=1024)
def _tables(family: str, subcommand: str) -> tuple[frozenset[str], frozenset[str], dict[str, str]]:
    """The options that take the next word, those that take the rest of their word, and the usual spellings."""
    key = f"{family} {subcommand}"
    valued = _VALUED.get(key, "" if family == "git" and subcommand else _VALUED.get(family, ""))
    pairs = (pair.partition("=") for pair in _SAME.get(key, _SAME.get(family, "")).split())
    glued = f"{valued} {_GLUED.get(key, _GLUED.get(family, ''))}"
    return frozenset(valued.split()), frozenset(glued.split()), {spelling: usual for spelling, _, usual in pairs}


def _flags(word: str, glued: frozenset[str], clusters: bool) -> tuple[list[str], str | None]:
    """The options in one word, and a value that is joined to the last of them."""
    if not _FLAG.match(word):
        return [], None
    if word.startswith("--") or not clusters:
        name, equals, value = word.partition("=")
        return ([name], value if equals else None) if _FLAG.fullmatch(name) else ([], None)
    found: list[str] = []
    for at, letter in enumerate(word[1:], 1):
        if not letter.isalnum():
            return ([], None) if " " in word else (found, word[at:].removeprefix("="))
        found.append(f"-{letter}")
        if found[-1] in glued:
            return found, word[at + 1 :] or None
    return found, None
