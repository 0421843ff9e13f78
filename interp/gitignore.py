"""Keep files that quote the user's logs out of git."""

from collections.abc import Sequence
from pathlib import Path


def ignore_in_git(folder: Path, patterns: Sequence[str]) -> None:
    """Add the patterns that the folder's `.gitignore` lacks. A link could lead anywhere, and is left alone."""
    ignore = folder / ".gitignore"
    if not ignore.is_symlink():
        known = ignore.read_text("latin-1").splitlines() if ignore.exists() else []
        if missing := [pattern for pattern in patterns if not {pattern, "*"} & {*known}]:
            with ignore.open("a") as file:
                file.write("\n" * bool(known) + "".join(f"{pattern}\n" for pattern in missing))
