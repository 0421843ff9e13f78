"""Logs on disk: a file, an archive, or a folder, each of whose files is read or accounted for."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from agmr.interp.errors import InputError
from agmr.interp.importers.conversation import EmptyLogError, Log
from agmr.interp.importers.logs import read_log_file
from agmr.interp.importers.registry import known_formats

OnSkip = Callable[[str, str], None]
"""Is told a file's path and why it was skipped."""
_NEVER_SEARCHED = (".git", ".agmr")
_PLAINLY_NO_LOG = re.compile(
    r"readme|license|makefile"
    r"|.*\.(mdc?|rst|pdf|png|jpe?g|gif|webp|svg|ico|mp[34]|wav|webm|pyc?|sh|js|ts|css|toml|ini|cfg|lock|patch|diff)",
    re.IGNORECASE,
)


def logs_at(path: Path, skipped: OnSkip, empty: OnSkip) -> Iterator[tuple[Path, Log]]:
    """Each conversation with its file.

    In a folder, `empty` is told of files that surely hold nothing to judge, and `skipped` of any other unread file.
    """
    if not path.is_dir():
        yield from ((path, log) for log in read_log_file(path))
        return
    found, reasons = False, list[str]()
    for file, outcome in _outcomes(path):
        if isinstance(outcome, Log):
            found = True
            yield file, outcome
        else:
            reason = str(outcome).removeprefix(str(file)).lstrip(",: ").replace("is empty", "it is empty", 1)
            reasons.append(f"{file}: {reason}")
            (empty if isinstance(outcome, EmptyLogError) else skipped)(str(file), reason)
    if not found:
        files = f"Skipped: {len(reasons)}, such as {reasons[0]}" if reasons else "It is empty."
        raise InputError(f"the folder {path} has no file that reads as a log. {files}")


def _outcomes(folder: Path) -> Iterator[tuple[Path, Log | InputError]]:
    """For each file, its conversations or the reason why it has none."""
    try:
        bundled, _ = known_formats().bundle_at(folder)
        paths = sorted({path for path in folder.iterdir() if _is_searched(path)} - set(bundled))
    except OSError as error:
        yield folder, InputError(f"cannot read it: {error.strerror}")
        return
    for path in [folder, *paths] if bundled else paths:
        try:
            if path != folder and path.is_dir():
                _require_plain_folder(path)
                yield from _outcomes(path)
            else:
                yield from ((path, log) for log in _logs_with_turns(path))
        except InputError as error:
            yield path, error
        except OSError as error:
            yield path, InputError(f"cannot read it: {error.strerror}")


def _is_searched(path: Path) -> bool:
    """Of what is hidden, only that which may be or hold a log. macOS leaves a `._NAME` beside each file."""
    if not path.name.startswith("."):
        return True
    if path.name in _NEVER_SEARCHED or path.name.startswith("._"):
        return False
    return any(_has_log_suffix(file) for file in (path.rglob("*") if path.is_dir() else [path]))


def _has_log_suffix(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".zst")).suffix in known_formats().suffixes


def _require_plain_folder(folder: Path) -> None:
    if folder.name.startswith(".") or (folder.is_symlink() and not known_formats().bundle_at(folder)[0]):
        raise InputError("it is a hidden folder or a link to a folder, which is read only if you name it")


def _logs_with_turns(path: Path) -> list[Log]:
    formats = known_formats()
    if not path.is_dir():
        if not path.is_file():
            raise InputError("it is a broken link, or no regular file")
        if any(is_side_file(path) for is_side_file in formats.side_files):
            raise EmptyLogError("it is a side file of a log, and holds no turns")
        if not path.stat().st_size:
            raise EmptyLogError("is empty")
        endings = f"a log's name ends in one of {' '.join(sorted(formats.suffixes))}"
        if not _has_log_suffix(path):
            raise (
                EmptyLogError(endings)
                if _PLAINLY_NO_LOG.fullmatch(path.name)
                else InputError(f"{endings}; unpack or rename it")
            )
    if logs := [log for log in read_log_file(path) if log.has_turns]:
        return logs
    raise EmptyLogError("it has no turn of the assistant")
