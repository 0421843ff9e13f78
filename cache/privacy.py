"""A store holds logs and rule files, so only its owner may read it, and git ignores it."""

from contextlib import suppress
from pathlib import Path

from agmr.interp.gitignore import ignore_in_git

_ENTRIES = (
    "ablations", "audits", "checkpoints", "episodes", "explanations", "files", "findings", "heads", "index.json",
    "influence", "keys", "memories", "merge.lock", "runs", "sources", "verdicts", "weights",
)  # fmt: skip
_stores = set[Path]()


def note_store(folder: Path) -> None:
    """Opening a store writes nothing, so it is made private when `make_folder` is first asked for a place in it."""
    _stores.add(folder.absolute())


def make_folder(folder: Path) -> None:
    """With its parents."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for store in _stores & {folder.absolute(), *folder.absolute().parents}:
        _make_private(store)
        _stores.discard(store)


def _make_private(store: Path) -> None:
    """A folder that also holds other files, such as a project's, is not ours to close or to ignore as a whole."""
    shared = any(path.name not in (*_ENTRIES, ".gitignore") and path.suffix != ".tmp" for path in store.iterdir())
    for path in [store / name for name in _ENTRIES if not (store / name).is_symlink()] if shared else [store]:
        with suppress(OSError):  # it does not exist yet, or the file system has no modes
            path.chmod(path.stat().st_mode & 0o700)
    ignore_in_git(store, [f"/{name}" for name in _ENTRIES] if shared else ["*"])
