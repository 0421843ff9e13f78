"""Serve the viewer with waitress, on loopback only."""

from __future__ import annotations

import logging
import os
import socket
from contextlib import suppress
from threading import Thread
from typing import Any, Self

from waitress.server import create_server

from agmr.app.settings import DEFAULT_PORT, DEFAULT_STORE
from agmr.app.viewer.app import build_app
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError

_HOST = "127.0.0.1"


class Viewer:
    """A running viewer. It stops with `close`, at the end of a `with` block, or with the process."""

    def __init__(self, store: Store, listener: socket.socket) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}/"
        self._server: Any = create_server(build_app(store).server, sockets=[listener], asyncore_loop_timeout=1)
        self._thread = Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(1)

    def close(self) -> None:
        if self._thread.is_alive():
            self._server.task_dispatcher.shutdown()
            # Sockets must close on the server's own thread, which ends when it has none left.
            self._server.trigger.pull_trigger(lambda: self._server.asyncore.close_all(self._server._map))
            self._thread.join(5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(store: str | os.PathLike[str] | Store = DEFAULT_STORE, *, port: int | None = None) -> Viewer:
    """Start the viewer in the background. With no `port` it takes 8050, or any free one if that is taken."""
    if port is None:
        with suppress(InputError):
            return serve(store, port=DEFAULT_PORT)
    try:
        listener = socket.create_server((_HOST, port or 0))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from error
    return Viewer(as_store(store), listener)
