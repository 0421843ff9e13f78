"""Serve the viewer with waitress, by default on loopback only."""

import logging
import os
import socket
from contextlib import AbstractContextManager, suppress
from threading import Thread
from typing import Any
from urllib.parse import urlencode

from waitress.server import create_server

from agmr.app.setup.endpoints import open_endpoint
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_PORT, DEFAULT_STORE, PathLike
from agmr.app.viewer.app import build_app
from agmr.app.viewer.guard import LOOPBACK, guard
from agmr.app.viewer.launcher import Launcher
from agmr.app.viewer.site import Site, ViewedStore
from agmr.app.viewer.tokens import choose_token
from agmr.cache.store import Store, as_store
from agmr.interp.errors import InputError


class Viewer(AbstractContextManager["Viewer"]):
    """A running viewer. It stops, with its jobs, at `close`, at the end of a `with` block, or with the process.

    `url` lets in whoever opens it, since it holds the token. `address` is the same without the token.
    """

    def __init__(self, site: Site, listener: socket.socket, token: str) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        host, port = listener.getsockname()
        self.address = f"http://{socket.gethostname() if host == '0.0.0.0' else host}:{port}/"
        self.url = f"{self.address}?{urlencode({'token': token})}"
        self._site, pages = site, build_app(site).server
        guard(pages, token, site.local)
        self._server: Any = create_server(pages, sockets=[listener], asyncore_loop_timeout=1)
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
        self._site.launcher.close()

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(
    store: PathLike | Store = DEFAULT_STORE,
    *,
    port: int | None = None,
    host: str = LOOPBACK[0],
    token: str | None = None,
    model: PathLike = DEFAULT_MODEL,
    env: str | None = None,
    endpoint: str | None = None,
    endpoint_model: str | None = None,
) -> Viewer:
    """Start the viewer in the background. With no `port` it takes 8050, or any free one if that is taken.

    Visitors need the `token`: by default $AGMR_TOKEN, or else on loopback a lasting one from your cache folder.
    `model` analyses uploads; `env` is your own environment's dotted path.
    With an `endpoint`, the pages offer to judge rules and to resample steps on `endpoint_model` there.
    """
    token = choose_token(token, local := host in LOOPBACK)
    remote = {}
    if endpoint or endpoint_model:  # a job runs in another folder, so it gets the endpoint's whole path
        url = open_endpoint(endpoint, endpoint_model, {}, None).url
        remote = {"endpoint": url, "endpoint_model": endpoint_model or ""}
    viewed = ViewedStore(as_store(store).path)
    site = Site(viewed, Launcher(viewed), os.fspath(model), env, remote, local)
    return Viewer(site, _listen(host, port), token)


def _listen(host: str, port: int | None) -> socket.socket:
    if port is None:
        with suppress(InputError):
            return _listen(host, DEFAULT_PORT)
    try:
        return socket.create_server((host, port or 0))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {cause}. Try another --port or --host.") from error
