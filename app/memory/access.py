"""A store can come from anyone, so it reaches only the project's files, and those that this user named."""

from contextlib import suppress
from pathlib import Path

from agmr.app.setup.settings import DEFAULT_STORE, user_folder
from agmr.cache.files import publish
from agmr.cache.store import Store
from agmr.interp.errors import StoreError
from agmr.interp.records import digest


def is_reachable(path: Path, store: Store) -> bool:
    """The project is the current folder, or a folder above it that holds this store as its `.agmr`."""
    here, folder = Path.cwd().resolve(), store.path.resolve()
    project = folder.parent if folder.name == DEFAULT_STORE and here.is_relative_to(folder.parent) else here
    inside = path.is_relative_to(project) and ".git" not in map(str.lower, path.relative_to(project).parts)
    return inside or _mark(path, store).exists()


def allow(path: Path, store: Store) -> None:
    """Remember, outside the store, that this user named this file for it."""
    with suppress(StoreError):
        publish(_mark(path, store), b"")


def _mark(path: Path, store: Store) -> Path:
    return user_folder() / "named" / digest(str(store.path.resolve()), str(path.resolve()))
