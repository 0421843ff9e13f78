"""Rule files as an agent loads them: each file once, followed by those that it imports with `@path`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.markdown import Piece, front_matter_end, html_comments, prose
from agmr.interp.importers.memories import cut, memory_text
from agmr.interp.importers.text import Caveat, decode, encoding_of, guess_notes, line_at
from agmr.interp.importers.values import at

_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s`#])+)")
_MAX_HOPS = 4  # as in Claude Code
# Read by pattern, since no YAML parser takes the `globs: *.ts` of Cursor rules.
_SCOPE_FIELD = re.compile(r"""^["']?(?:paths|globs|applyTo)["']?:(.*(?:\n(?:[ \t\]#].*|- .*|$))*)""", re.MULTILINE)
_ALWAYS = re.compile(r"""^["']?alwaysApply["']?:[ \t]*["']?true\b""", re.MULTILINE | re.IGNORECASE)
_YAML_SYNTAX = re.compile(r"""(?<!\S)#.*|^[ \t]*- |\A[ \t]*(?:[|>][-+]?|null|~)[ \t]*$|["']""", re.MULTILINE)
_GLOB = re.compile(r"(?:[^,{}\n]|\{(?:[^{}\n]|\{[^{}\n]*+\})*+\})++")
_BRACES = re.compile(r"\{([^{}]*+)\}")
_MAX_GLOBS = 1000
_only_within: ContextVar[Path | None] = ContextVar("only_within", default=None)


@dataclass(frozen=True)
class MemoryFile:
    """`imports` are the `@path` words that brought in other files."""

    name: str
    text: str
    imports: frozenset[str] = frozenset()
    notes: tuple[Caveat, ...] = ()
    encoding: str = "utf-8"

    @cached_property
    def comments(self) -> list[tuple[int, int]]:
        return html_comments(self.text)

    @cached_property
    def scope(self) -> tuple[str, ...]:
        """The globs to which the front matter limits the file, or none if it has no limit."""
        header = self.text[: front_matter_end(self.text)]
        fields = [] if _ALWAYS.search(header) else _SCOPE_FIELD.findall(header)
        globs = list[str]()
        for value in (_YAML_SYNTAX.sub("", field).strip() for field in fields):
            listed = value[1:-1] if value.startswith("[") and value.endswith("]") else value
            globs += filter(None, map(str.strip, _GLOB.findall(listed)))
        with at(self.name):
            globs = _expanded(globs)
        return () if {"**", "**/*"} & set(globs) else tuple(dict.fromkeys(globs))

    def without_comments(self, hidden: Callable[[int, int], bool]) -> str:
        """The text without the HTML comments whose span is `hidden`. Every line keeps its number."""
        parts, done = [], 0
        for start, end in (span for span in self.comments if hidden(*span)):
            parts += [self.text[done:start], "\n" * self.text.count("\n", start, end)]
            done = end
        return "".join(parts) + self.text[done:]

    def pieces(self, text: str) -> list[Piece]:
        """The rules in a version of the text. A block that only imports is no rule."""
        words = ((piece, set(text[piece.start : piece.end].split()) - {"-", "*"}) for piece in cut(text))
        return [piece for piece, found in words if not (found and found <= self.imports)]


def _expanded(globs: list[str]) -> list[str]:
    """`*.{ts,js}` is `*.ts` and `*.js`."""
    while any(map(_BRACES.search, globs)):
        halves = (_BRACES.split(glob, maxsplit=1) if _BRACES.search(glob) else [glob, "", ""] for glob in globs)
        globs = [start + choice.strip() + end for start, choices, end in halves for choice in choices.split(",")]
        if len(globs) > _MAX_GLOBS:
            raise InputError(f"the front matter expands to more than the limit of {_MAX_GLOBS} globs")
    return globs


@contextmanager
def imports_within(folder: Path) -> Iterator[None]:
    """For someone else's rule files: within the block, `@path` reaches nothing outside this folder."""
    token = _only_within.set(folder.resolve())
    try:
        yield
    finally:
        _only_within.reset(token)


def read_rule_files(paths: Iterable[str]) -> list[MemoryFile]:
    """A file that is reached twice, by a symlink or an import, keeps the name by which it was reached first."""
    seen: set[str] = set()
    return [file for path in paths for file in _load(path, 0, seen)]


def _load(name: str, hops: int, seen: set[str]) -> Iterator[MemoryFile]:
    real = os.path.realpath(name)
    if real in seen:
        return
    seen.add(real)
    content = read_bytes(Path(name))
    text = decode(content, name, encoding := encoding_of(content))
    text = text if hops else memory_text(text, name)
    if not hops and not text.strip():
        raise InputError(f"{name} has no text to measure")
    folder = Path(os.path.relpath(real) if Path(name).is_symlink() else name).parent
    words, notes, imported = set(), guess_notes(name, encoding, text), list[MemoryFile]()
    with at(name):
        live = prose(MemoryFile(name, text).without_comments(lambda *_: True))
    for match in _IMPORT.finditer(live) if hops < _MAX_HOPS else ():
        written = match[1].replace("\\ ", " ").rstrip(".,;:!?)")
        target = os.path.normpath(folder / os.path.expanduser(written))  # noqa: PTH111  Path's raises on `~nobody`
        if (within := _only_within.get()) and not Path(os.path.realpath(target)).is_relative_to(within):
            continue  # with no note, which would tell whether the file exists
        # Any other `@word` is a mention, a decorator or a package's scope.
        if os.path.isfile(target) or written.lower().endswith(".md"):  # noqa: PTH113  Path's raises on a long name
            try:
                imported += _load(target, hops + 1, seen)
            except InputError as error:
                notes.append(Caveat(f"{name}, line {line_at(live, match.start())}: an import was left out: {error}"))
            words.update(match[0].split())
    yield MemoryFile(name, text, frozenset(words), tuple(notes), encoding)
    yield from imported
