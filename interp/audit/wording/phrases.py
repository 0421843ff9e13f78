"""A phrase such as "edit files in §0" as deeds. Every word must be accounted for, since it may be a condition."""

import re
from collections.abc import Sequence, Set
from typing import Literal

from agmr.interp.audit.check_records import Deed, Deeds, Verb
from agmr.interp.audit.wording import vocabulary as v
from agmr.interp.audit.wording.names import PROGRAMS, command_in, path_in, tool_in

MARK = re.compile(r"§(\d+)")
# What the phrase is in its rule: a thing banned, passed over for another, asked for, or the moment when that is due.
Role = Literal["banned", "rival", "asked", "moment"]
_NOISE = re.compile(
    r"""\b(?:
        (?:in|on|for|within|inside|from)\ (?:this|the|our)
            \ (?:repo|repository|project|codebase|monorepo|workspace|shell|terminal|machine|environment)\b
        | (?:under|for|in)\ any\ (?:circumstances?|reason|form|way|case)\b | no\ matter\ what
        | (?:on|to|against)\ (?:any\ (?:branch|file|remote|directory)|anything)\b | on\ (?:its|your)\ own
        | (?:to|into)\ (?:git|version\ control|the\ repo(?:sitory)?)\b | (?:try|attempt)(?:ing)?\ to\b
        | to\ (?:ensure|make\ sure|verify|check|catch|confirm|keep|prevent|never|see|validate|regenerate|bypass|skip
            |get\ (?:past|around)|make(?=[\w\ ]+\ pass))\b[^§]*$
    )""",
    re.VERBOSE,
)
_COMMAND_VERBS = re.compile(rf"(?<![\w-])(?:{v.RUNS}|{v.CALLS}|{v.USES})(?![\w-])")
_JOINTS = re.compile(r"\b(?:with|to|on|for|when|in)\b")
_PURPOSE = re.compile(r"(?<=\d) +(?:commands? )?((?:for|to|when|as) [^§]*)$")
_DESCRIBED = re.compile(r"(.+?) (?:(namely|including|like)|with|as|using|via|through|by \w+ing) ((?:\w+ )?§.*)")


class Phrases:
    """The reader of one rule's phrases, in which `§n` stands for `names[n]`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._has_command = any(command_in(name, surely=False) for name in names)  # then `find` beside it is one too

    def deeds(self, phrase: str, role: Role) -> Deeds:
        """None of them if a word is not understood."""
        text = " ".join(_NOISE.sub(" ", re.sub(r",? (or|and) |[,/+&]", lambda m: f" {m[1] or 'or'} ", phrase)).split())
        found = self._in_words(text, role) or self._of_files(text) or self._of_commands(text, role)
        if not found and (joint := re.search(r" (?:or|and|nor) (?!§)", text)):
            first, rest = self.deeds(text[: joint.start()], role), self.deeds(text[joint.end() :], role)
            found = first + rest if first and rest else ()
        return tuple(dict.fromkeys(found or self._described(text, role)))

    def named(self, text: str) -> list[str]:
        return [self._names[int(number)] for number in MARK.findall(text)]

    def _in_words(self, text: str, role: Role) -> Deeds:
        if found := re.fullmatch(r"(force[- ])?push(?:ing)?(?: \w+)?? (?:directly |straight )?to (.+)", text):
            words = MARK.sub(lambda mark: self.named(mark[0])[0], found[2]).split()
            branches = [word for word in words if word not in (*v.FILLER, "branch", "branches")]
            if branches and all(word in ("main", "master", "develop", *self.named(text)) for word in branches):
                return tuple(Deed("run", f"git push {'--force ' * bool(found[1])}{name}") for name in branches)
        if found := re.fullmatch(r"pip(?:e|ing) (§\d+(?: or §\d+)*)[a-z ]* (?:in)?to (§.*|a shell|bash|sh)", text):
            stages = [f"{a} | {b}" for a in self.named(found[1]) for b in self.named(found[2]) or ["sh"]]
            return tuple(Deed("run", words) for words in stages if command_in(words, surely=True))
        plain = " ".join(word for word in text.split() if word in ("or", "and") or word not in (*v.FILLER, "you"))
        for wording, commands in v.IN_WORDS.items():
            # "Never run the whole suite" allows a part of it.
            if re.fullmatch(rf"(?:(?:{v.USES}) )?(?:{wording})", plain) and (len(commands) == 1 or role == "asked"):
                return tuple(Deed("run", command) for command in commands)
        if role != "moment":
            return ()
        if found := re.fullmatch(rf"(?:{v.EDITING})(?: to)? ({'|'.join(v.LANGUAGES)}) (?:files?|code)", plain):
            return (Deed("edit", v.LANGUAGES[found[1]]),)
        if re.fullmatch(v.FINISHING, plain):
            return (Deed("finish"),)
        return (Deed("edit", "*"),) if re.fullmatch(v.EDITING, plain) else ()

    def _of_files(self, text: str) -> Deeds:
        head, _, tail = text.partition("§")
        verbs: list[Verb] = []
        for words, meant in v.FILE_VERBS.items():
            head, count = re.subn(
                rf"(?:^|(?<=\bor )|(?<=\band )|(?<=ly )|(?<=any )|(?<=ever ))(?:{words})(?![\w-])", " ", head
            )
            verbs += meant if count else ()
        rest = " ".join(re.sub(r"\b(?:namely|including|like)\b", " ", f"{head} §{tail}").split())
        surely = bool(re.search(r"\b(?:files?|folders?|director(?:y|ies)|dir|under|inside)\b", rest))
        paths = [path_in(name, surely) for name in self.named(text)]
        kinds = frozenset() if {path.strip("/*") for path in paths} & v.MIXED_FOLDERS else v.KINDS_OF_FILE
        if not verbs or not paths or not all(paths) or _strange(rest, v.PLACES | kinds):
            return ()
        if re.fullmatch(r"[^§]*§\d+(?: files?)? (?:in|under|inside) [^§]*§[^§]*", rest):
            paths = [f"{paths[1].rstrip('/*')}/**/{paths[0]}"]  # "`*.snap` files in `tests/`"
        elif any(not re.search(r"\b(?:or|and|nor)\b", between) for between in rest.split("§")[1:-1]):
            return ()
        # "Never add dependencies to `package.json`" is about a part of the file, which no check sees.
        part = re.search(r"\b(\w+) (?:in|to|into|from) (?:the )?§", rest)
        if (
            part
            and part[1] not in (*v.FILLER, "file", "files", "config")
            and (part[1] == "secrets" or _is_file(paths[0]))
        ):
            return ()
        if re.search(r"\b(?:by hand|manually|directly)\b", text):  # deleting a lockfile to make it anew is no hand edit
            verbs = ["edit" if verb == "change" else verb for verb in verbs]
        return tuple(Deed(verb, path) for verb in verbs for path in paths)

    def _of_commands(self, text: str, role: Role) -> Deeds:
        names, rest = self.named(text), _COMMAND_VERBS.sub(" ", text)
        flags = [name for name in names if name.startswith("-")]
        if flags and len(flags) < len(names) and _JOINTS.search(rest):  # "`--force` with `git push`"
            endings = [" ".join(flags)] if " and " in text else flags
            names = [f"{name} {ending}" for name in names if name not in flags for ending in endings]
            rest = _JOINTS.sub("", rest)
        elif flags == names and (found := re.search(r"\b(commit|push)(?:s|es|ting|ing)?\b", rest)):
            names, rest = [f"git {found[1]} {flag}" for flag in flags], _JOINTS.sub("", rest.replace(found[0], ""))
        elif (purpose := _PURPOSE.search(rest)) and _is_all_it_does(purpose[1], names, role):
            rest = rest[: purpose.start()]
        if not names or _strange(rest):
            return ()
        runs, calls = (bool(re.search(rf"\b(?:{words})\b", text)) for words in (f"{v.RUNS}|commands?", v.CALLS))
        deeds = [self._deed(part, runs, calls, "tool" in text) for name in names for part in name.split(" && ")]
        # Two commands that are banned together may each be fine alone.
        whole = all(deeds) and (role == "asked" or len(deeds) == len(names))
        return tuple(filter(None, deeds)) if whole else ()

    def _described(self, text: str, role: Role) -> Deeds:
        """Words for a thing, and then its name: "start the server (§0)", "deploying with §1"."""
        if not (found := _DESCRIBED.fullmatch(text)):
            return ()
        description, is_apposed = found[1], bool(found[2])
        named = self._of_commands(f"run {found[3]}" if self._has_command and role == "asked" else found[3], role)
        if is_apposed and (known := self.deeds(description, role)):
            programs = {"*", *(deed.what.split()[0] for deed in known if deed.verb == "run")}
            alike = tuple(deed for deed in named if deed.what.split()[0] in programs and known[0].verb == "run")
            return named if role == "asked" and named and "§" not in description else known + alike
        words = description.split()
        only_flags = all(name.startswith("-") for name in self.named(found[3]))
        other_names = [name for name in self.named(description) if not any(name in deed.what for deed in named)]
        limits = v.LIMITS - {"skip"} if only_flags else v.LIMITS
        if not named or (other_names and not (is_apposed and role == "asked")) or limits.intersection(words):
            return ()
        if role in ("banned", "rival") and is_apposed:  # in "never break the build (§0)", the name is the remedy
            stems = {word[:4] for deed in named for word in re.findall(r"[a-z]{4,}", deed.what)}
            is_it = only_flags or _COMMAND_VERBS.match(description) or words[0][:4] in stems or found[2] != "namely"
            is_it = is_it or "§" in description or any("|" in deed.what for deed in named)
            return named if is_it else ()
        return named if role in ("asked", "moment") or not {deed.what for deed in named} & v.MANY_USES else ()

    def _deed(self, name: str, runs: bool, calls: bool, is_tool: bool) -> Deed | None:
        is_snake = bool(re.fullmatch(r"[a-z]+(?:_[a-z0-9*]+)+", name))
        if name not in PROGRAMS and (tool := tool_in(name, is_tool or (calls and is_snake))):
            return Deed("call", tool)
        words = command_in(name, runs or (self._has_command and (name in PROGRAMS or " " in name)))
        return Deed("run", words) if words else None


def is_general(purpose: str) -> bool:
    """Whether words such as "when installing packages" leave out nothing that a command is used for."""
    return not _strange(purpose, v.PURPOSES | {"you", "must", "want", "whenever", "if"}) and "§" not in purpose


def _strange(text: str, vocabulary: Set[str] = frozenset()) -> bool:
    return not set(MARK.sub(" ", text).split()) <= v.FILLER | vocabulary


def _is_file(path: str) -> bool:
    return "." in path.rpartition("/")[2][1:] and "*" not in path


def _is_all_it_does(purpose: str, names: Sequence[str], role: Role) -> bool:
    """Whether "for X" only says what the commands are for, and does not pick out some of their uses."""
    general, limited = is_general(purpose), bool(set(purpose.split()) & v.LIMITS)
    if role == "asked":
        return general or not limited
    if set(names) & v.MANY_USES:
        return general and "file" not in purpose
    return general or (not limited and (role == "rival" or all(" " in name or name[0] == "-" for name in names)))
