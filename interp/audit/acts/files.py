"""The files that a shell command or a patch reads and changes."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from agmr.interp.audit.acts.arguments import Arguments
from agmr.interp.audit.acts.paths import joined
from agmr.interp.audit.acts.records import FileAct, ShellCommand, Touch
from agmr.interp.audit.acts.texts import added_lines, input_of, printed

_READERS = "cat head tail less more bat nl tac strings xxd od hexdump base64 source . cut sort uniq diff"
# Programs that do one thing to each operand.
_EACH: dict[str, FileAct] = {
    **dict.fromkeys(_READERS.split(), "read"),
    **dict.fromkeys(("rm", "rmdir", "unlink", "shred", "trash", "git rm"), "delete"),
    **dict.fromkeys(("truncate", "vi", "vim", "nvim", "nano", "emacs", "ed", "dos2unix"), "edit"),
    **dict.fromkeys(("black", "isort", "rustfmt", "ruff format"), "edit"),
    **dict.fromkeys(("touch", "tee", "sponge"), "write"),
    **dict.fromkeys(("mkdir", "chmod", "chown", "git restore"), "alter"),
    **dict.fromkeys(("git add", "git commit"), "commit"),
}
_FILTERS = ("sed", "awk", "gawk", "perl", "grep", "egrep", "rg", "ag", "jq", "yq")  # the first operand is no file
_FIX_FLAGS = {
    "prettier": {"--write", "-w"}, "eslint": {"--fix"}, "ruff check": {"--fix"}, "gofmt": {"-w"},
    "goimports": {"-w"}, "clang-format": {"-i"}, "autopep8": {"-i", "--in-place"},
}  # fmt: skip
_LOOKS_ONLY = {"--check", "--diff", "--dry-run", "--help", "--cached", "--staged"}
_PATCH_FILE = re.compile(
    r"^\*\*\* (?P<verb>Add File|Update File|Delete File|Move to): (?P<path>.+)|^--- .*\n\+\+\+ (?:b/)?(?P<diff>\S+)",
    re.M,
)
_PATCH_VERBS: dict[str, FileAct] = {"Add File": "write", "Move to": "write", "Delete File": "delete"}
_GIT_APPLY = ("git", "apply")
_BRACES = re.compile(r"([^{]*)\{([^{}]*,[^{}]*)\}(.*)")
_LITERAL = r"""\(\s*["']([^"'\n]+)["']\s*"""
_IN_CODE: tuple[tuple[FileAct, re.Pattern[str]], ...] = (
    ("write", re.compile(rf"""\bopen{_LITERAL},\s*(?:mode=)?["'][wax]""")),
    ("write", re.compile(rf"\bPath{_LITERAL}\)\.write_(?:text|bytes)")),
    ("write", re.compile(rf"\b(?:write|append)FileSync{_LITERAL}")),
    ("delete", re.compile(rf"\b(?:os\.remove|os\.unlink|rmtree|unlinkSync|rmSync){_LITERAL}\)")),
    ("read", re.compile(rf"""\b(?:open|readFileSync){_LITERAL}(?:\)|,\s*["'](?:r|utf))""")),
    ("read", re.compile(rf"\bPath{_LITERAL}\)\.read_(?:text|bytes)")),
)


def files_of(command: ShellCommand) -> Iterator[tuple[FileAct, str, str]]:
    """Each file with the text put in it. Paths are as the command gives them, behind the folder that `cd` led to."""
    git_folders = command.arguments.value("-C") if command.arguments.program == "git" else []
    folder = joined(command.folder, git_folders[0]) if git_folders else command.folder
    for kind, path, text in _with_texts(command):
        if path and path != "-" and not path.startswith("/dev/"):
            head, choices, tail = found.groups() if (found := _BRACES.fullmatch(path)) else (path, "", "")
            yield from ((kind, joined(folder, head + choice + tail), text) for choice in choices.split(","))


def patched(patch: str) -> Iterator[tuple[FileAct, str, str, str]]:
    """Each file of a unified diff or of Codex's kind of patch, with the line that names it and the lines added."""
    for found, following in pairwise([*_PATCH_FILE.finditer(patch), None]):
        if found and (path := (found["path"] or found["diff"]).strip()) != "/dev/null":
            added = added_lines(patch[found.end() : following.start() if following else None])
            yield _PATCH_VERBS.get(found["verb"], "edit"), path, found[0].rpartition("\n")[2], added


def _with_texts(command: ShellCommand) -> Iterator[tuple[FileAct, str, str]]:
    args = command.arguments
    output = (printed(command) if command.words else command.stdin) if command.redirects else ""
    yield from ((kind, path, "" if kind == "read" else output) for kind, path in command.redirects)
    given = input_of(command) if args.program in ("tee", "sponge", "touch") else ""
    yield from ((kind, path, given) for kind, path in _touched(command))
    applies = args.program in ("apply_patch", "applypatch", "patch") or (args.program, *args.operands[:1]) == _GIT_APPLY
    if applies and not args.flags & _LOOKS_ONLY:
        patch = input_of(command) or "\n".join(args.operands)
        yield from ((kind, path, added) for kind, path, _, added in patched(patch))


def _touched(command: ShellCommand) -> Iterator[Touch]:
    args = command.arguments
    name, paths = args.family, _operands(command)
    if name in ("git", "ruff") and paths:
        name, paths = f"{name} {paths[0]}", paths[1:]
    if args.flags & _LOOKS_ONLY:
        return
    if name in _EACH:
        kind = "edit" if name == "tee" and args.flags & {"-a", "--append"} else _EACH[name]
        yield from ((kind, path) for path in paths[name in ("chmod", "chown") :])
    elif name in _FILTERS:
        in_place = ("-i" in args.flags and name in ("sed", "perl", "yq")) or "inplace" in args.value("-i")
        paths = [path for path in paths if path]  # macOS writes `sed -i ''`
        script_is_apart = any(map(args.value, ("-e", "-E", "-f")))
        yield from (("edit" if in_place else "read", path) for path in paths[not script_is_apart :])
    elif name in ("cp", "mv", "git mv", "install", "rsync", "scp", "ln"):
        yield from _copied(name, args, paths)
    elif args.flags & _FIX_FLAGS.get(name, set()):
        yield from (("edit", path) for path in paths)
    elif name == "git checkout" and not args.flags & {"-b", "-B"}:  # a lone operand may be a branch
        named = command.words[command.words.index("--") + 1 :] if "--" in command.words else paths[1:]
        yield from (("alter", path) for path in named)
    elif name == "find" and "-delete" in args.flags:
        yield from (("delete", path) for path in _found_by(command))
    elif name == "patch":
        yield from (("edit", path) for path in paths[:1])
    elif name in ("python", "node"):
        code = _with_literals("\n".join([command.stdin, *command.words[1:]]))
        yield from ((kind, path) for kind, pattern in _IN_CODE for path in pattern.findall(code))
    yield from (("write", path) for path in _outputs(name, args))


def _with_literals(code: str) -> str:
    """Inline code with `p = Path("a")` put in for `p`, where `p` is opened, read or written."""
    paths = {
        found[1]: found[2]
        for found in re.finditer(r"""\b(\w+) *= *(?:(?:pathlib\.)?Path\()?(["'][^"'\n]+["'])""", code)
    }
    code = re.sub(r"\b(\w+)(?=\.(?:write|read)_)", lambda m: f"Path({paths[m[1]]})" if m[1] in paths else m[1], code)
    return re.sub(r"(?<=\()(\w+)(?=[,)])", lambda found: paths.get(found[1], found[1]), code)


def _operands(command: ShellCommand) -> list[str]:
    """With the files that `find` or `xargs` hands over."""
    paths, outer = list(command.arguments.operands), command.outer
    if not outer or outer.arguments.program not in ("find", "xargs"):
        return paths
    source = outer if outer.arguments.program == "find" else outer.fed_by
    found = _found_by(source) if source else []
    if "{}" not in paths:
        return paths + found if outer.arguments.program == "xargs" else paths
    return [path for operand in paths for path in (found if found and operand == "{}" else [operand])]


def _found_by(command: ShellCommand) -> list[str]:
    """Stand-ins for the paths that a command lists."""
    words, args = command.words, command.arguments
    if args.program != "find":
        return list(args.operands[args.program != "ls" :]) if args.program in ("ls", "grep", "rg") else []
    exact = not {"-not", "!", "-prune"} & set(words)
    names = [words[n + 1] for n, word in enumerate(words[:-1]) if exact and word in ("-name", "-iname")]
    roots = takewhile(lambda word: not word.startswith(("-", "(", "!")), words[1:])
    return [f"{root}/{name}" for root in roots for name in names or ["*"]]


def _copied(name: str, args: Arguments, paths: Sequence[str]) -> Iterator[Touch]:
    into = args.value("-t")
    sources, targets = (paths, into) if into else (paths[:-1], paths[-1:])
    for source in sources:
        if name != "ln":
            yield "delete" if name.endswith("mv") else "read", source
        for target in targets:
            # A folder's copy is not named after it, or a backup of `vendor` would count as a change to `vendor/`.
            file_name = source.rpartition("/")[2]
            is_folder = into or sources[1:] or target.endswith(("/", ".")) or "." not in target.rpartition("/")[2]
            yield "write", f"{target}/{file_name}" if is_folder and "." in file_name else target


def _outputs(name: str, args: Arguments) -> list[str]:
    if name == "dd":
        return [word.removeprefix("of=") for word in args.operands if word.startswith("of=")]
    if name == "tar":
        extracts = "-x" in args.flags or any("x" in word for word in args.operands[:1] if word.isalpha())
        return args.value("-C") if extracts else []
    flags = {"curl": ("-o",), "wget": ("-O", "-P"), "unzip": ("-d",), "sort": ("-o",)}.get(name, ())
    return [path for flag in flags for path in args.value(flag)]
