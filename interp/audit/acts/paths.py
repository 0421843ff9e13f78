"""Paths with forward slashes, whichever system wrote them."""

import posixpath
import re
from functools import lru_cache

_DRIVE = re.compile(r"[A-Za-z]:(?:[/\\]|$)")
_GIT_BASH_DRIVE = re.compile(r"^/([A-Za-z])(?=/|$)")
_HOME = re.compile(r"/root(?=/|$)|(?:[A-Za-z]:)?/(?:home|Users)/[^/]+")


def is_windows(folder: str) -> bool:
    return bool(_DRIVE.match(folder)) or folder.startswith("\\\\")


@lru_cache(maxsize=4096)
def joined(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    stands_alone = path.startswith(("~", "$")) or _DRIVE.match(path)
    return posixpath.normpath(path if stands_alone else posixpath.join(folder.replace("\\", "/"), path))


@lru_cache(maxsize=4096)
def seen_from(root: str, path: str) -> str:
    """Relative to `root` if the path is inside it, and otherwise absolute. With no root, the path stays as it is."""
    if not root:
        return path
    windows, root = is_windows(root), joined("", root)
    path = full = joined(root, _GIT_BASH_DRIVE.sub(lambda found: f"{found[1].upper()}:", path) if windows else path)
    if path.partition("/")[0] == "~" and (home := _HOME.match(root)):
        full = home[0] + path[1:]
    prefix = root.rstrip("/") + "/"
    start = f"{full}/"[: len(prefix)]
    is_inside = start.lower() == prefix.lower() if windows else start == prefix
    return (full[len(prefix) :] or ".") if is_inside else path
