"""The guard on every file that `-o` or `output=` names: it never replaces a log or a memory file."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agmr.app.setup.settings import PathLike
from agmr.app.setup.writing import write_bytes
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.importers.text import embedded_json

# Any text can be a memory and any JSON a log, so the guard lists what may be replaced, and not what may not.
_OUTPUT_SUFFIXES = (".csv", ".pdf", ".png", ".svg", ".html", ".htm", ".patch", ".diff")
_OUTPUT_OPENING = re.compile(r'# Evidence for refining a memory\n|--- a/|attn_head_set:|[\s\[{]+"\d+-\d+"')
_OUTPUT_FIELDS = ({"schema", "matrix"}, {"logs", "rules"}, {"run", "methods"}, {"key", "action"}, {"weights", "heads"})


def write_output(output: PathLike, content: bytes, inputs: Iterable[PathLike] = ()) -> None:
    """`inputs` are the files that the content was made from, whatever their names."""
    path = Path(output)
    if not (path.is_file() and read_bytes(path, limited=False) == content):
        check_output(path, inputs)
        write_bytes(path, content)


def check_output(output: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse what `write_output` would, before any long work."""
    path = Path(output)
    if not path.absolute().parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not path.is_file():
        return
    for given in inputs:
        with suppress(OSError):
            if path.samefile(given):
                raise InputError(f"{path} is the memory file itself, or a log; write the output elsewhere")
    if not _is_replaceable(Path(os.path.realpath(path))):
        raise InputError(f"{path} exists, and may be a log or a memory file; name another file, or delete that one")


def _is_replaceable(path: Path) -> bool:
    if path.suffix.lower() in _OUTPUT_SUFFIXES:
        return True
    text = read_bytes(path, limited=False).decode("latin-1")
    if not text.strip() or _OUTPUT_OPENING.match(text) or (path.suffix.lower() == ".json" and not {*text} & {*"{["}):
        return True
    values = map(embedded_json, (text, text.partition("\n")[0]))
    return any(isinstance(value, dict) and names <= value.keys() for value in values for names in _OUTPUT_FIELDS)
