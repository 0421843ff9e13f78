"""The token that lets a visitor in. The default one lasts, so that links survive a restart of the viewer."""

import logging
import os
import secrets
from pathlib import Path

from filelock import FileLock

from agmr.app.setup.settings import user_folder
from agmr.interp.errors import InputError

_SHORTEST = 16


def choose_token(given: str | None, local: bool) -> str:
    """The default token never serves beyond loopback, where it would be shared and would travel in plain HTTP."""
    given = given or os.environ.get("AGMR_TOKEN", "")
    if local and not given:
        return _default_token()
    if len(given) < _SHORTEST:
        which = "the viewer" if local else "a viewer beyond loopback"
        raise InputError(f"{which} needs a token of at least {_SHORTEST} characters: set $AGMR_TOKEN or --token")
    return given


def _default_token() -> str:
    user = os.getuid() if hasattr(os, "getuid") else 0  # Windows gives 0 as every file's owner
    folder = user_folder() / f"viewer-{user}"  # users may share a cache
    path, fresh = folder / "token", secrets.token_hex(24)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.lstat().st_uid != user:
            raise PermissionError(f"{folder} belongs to another user")
        folder.chmod(0o700)
        with FileLock(folder / "lock"):
            if not _is_private(path, user) or path.stat().st_size != len(fresh):
                path.unlink(missing_ok=True)
                path.touch(0o600, exist_ok=False)
                path.write_text(fresh)
            return path.read_text("ascii", "replace")
    except OSError as error:
        logging.getLogger(__name__).warning("the viewer's token cannot be saved, so it lasts for this run: %s", error)
        return fresh


def _is_private(path: Path, user: int) -> bool:
    return path.exists() and path.lstat().st_uid == user and (os.name == "nt" or not path.lstat().st_mode & 0o077)
