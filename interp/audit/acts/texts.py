"""The text that an edit puts in a file, that a command prints, or that a commit has as its message."""

import re
from itertools import dropwhile
from typing import Any

from agmr.interp.audit.acts.records import ShellCommand

NEW_KEYS = (
    "content", "contents", "file_text", "new_string", "newString", "new_str", "newText", "new_source", "insert_text",
    "code_edit",
)  # fmt: skip
_OLD_KEYS = ("old_string", "oldString", "old_str", "oldText")


def first_text(inputs: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((inputs[key] for key in keys if isinstance(inputs.get(key), str) and inputs[key]), "")


def new_text(inputs: dict[str, Any]) -> str:
    """From the arguments of a tool that writes or edits."""
    if isinstance(edits := inputs.get("edits"), list):
        return "\n".join(filter(None, (new_text(edit) for edit in edits if isinstance(edit, dict))))
    new, old = first_text(inputs, NEW_KEYS), set(first_text(inputs, _OLD_KEYS).splitlines())
    if old:
        return "\n".join(line for line in new.splitlines() if line not in old)
    return new or added_lines(first_text(inputs, ("diff", "patch")))


def added_lines(patch: str) -> str:
    return "\n".join(re.findall(r"^\+(?!\+\+ )(.*)", patch, re.MULTILINE))


def printed(command: ShellCommand | None) -> str:
    """What the command prints, where the script spells that out."""
    while command and command.words:
        args = command.arguments
        if args.program in ("echo", "printf"):
            words = list(dropwhile(lambda word: word in ("-n", "-e", "-ne", "-en", "--"), command.words[1:]))
            if args.program == "printf" and words[1:] and words[0].count("%s") == 1:
                words = ["".join(words[0].replace("%s", word) for word in words[1:])]
            return " ".join(words).replace("\\n", "\n") if args.program == "printf" or args.flags else " ".join(words)
        if args.program != "tee" and (args.program != "cat" or set(args.operands) - {"-"}):
            break
        if command.stdin:
            return command.stdin
        command = command.fed_by
    return ""


def input_of(command: ShellCommand) -> str:
    return command.stdin or printed(command.fed_by)


def commit_message(command: ShellCommand) -> str:
    args = command.arguments
    if args.program != "git" or args.operands[:1] != ("commit",):
        return ""
    paragraphs = args.value("-m") + ([input_of(command)] if {"-", "/dev/stdin"} & set(args.value("-F")) else [])
    trailers = [re.sub(r"^([\w-]+)\s*[=:]\s*", r"\1: ", trailer) for trailer in args.value("--trailer")]
    trailers += ["Signed-off-by:"] if "--signoff" in args.flags else []
    return "\n\n".join(filter(None, (text.strip() for text in (*paragraphs, "\n".join(trailers)))))
