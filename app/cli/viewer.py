"""`agmr serve` and `agmr demo`."""

import sys
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

import agmr
from agmr.app.cli.loop import print_refinement
from agmr.app.cli.options import ENDPOINT_HELP, STORE, JsonOption, ModelOptions, OwnEnvOption, PortOption, StoreOption
from agmr.app.cli.output import progress_display, say, viewer_hint, warn
from agmr.app.setup.settings import DEFAULT_MODEL

BrowserOption = Annotated[bool, Option(help="Open the page in your browser, when run from a terminal.")]
EndpointOption = Annotated[str | None, Option(help=ENDPOINT_HELP)]
EndpointModelOption = Annotated[str | None, Option(help="The model's name at the endpoint.")]
_BY_RULES = "Rules wrote the edits. With --endpoint a language model does, as in the paper."


def serve(
    port: PortOption = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token that you choose.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="AGMR_TOKEN", help="What visitors give as ?token=... By default, a lasting one.")
    ] = None,
    model: Annotated[str, Option(help="The model that analyses uploads, in a process of its own.")] = DEFAULT_MODEL,
    env: OwnEnvOption = None,
    endpoint: EndpointOption = None,
    endpoint_model: EndpointModelOption = None,
    browser: BrowserOption = True,
    store: StoreOption = STORE,
) -> None:
    """Audit logs in the browser, see why a rule lost, and repair it."""
    with (
        agmr.serve(
            store,
            port=port,
            host=host,
            token=token,
            model=model,
            env=env,
            endpoint=endpoint,
            endpoint_model=endpoint_model,
        ) as viewer,
        _announced(viewer.url, browser),
        suppress(KeyboardInterrupt),
    ):
        viewer.wait()


def demo(
    model: ModelOptions,
    serve: Annotated[bool, Option(help="Show the episodes in the viewer as they finish.")] = True,
    endpoint: EndpointOption = None,
    endpoint_model: EndpointModelOption = None,
    port: PortOption = None,
    browser: BrowserOption = True,
    store: StoreOption = STORE,
    as_json: JsonOption = False,
) -> None:
    """Watch the paper's loop work on five memories with planted faults. All is live."""
    with ExitStack() as stack:
        if serve:
            viewer = stack.enter_context(agmr.serve(store, port=port, model=model.lazy().name))
            stack.enter_context(_announced(viewer.url, browser))

        with progress_display() as progress:
            refinement = agmr.demo(
                model=model.lazy(), store=store, endpoint=endpoint, endpoint_model=endpoint_model, progress=progress
            )
        print_refinement(refinement, as_json)
        if not as_json:
            say("A language model wrote the edits." if endpoint else _BY_RULES)
        if not serve:
            return viewer_hint(store)
        sys.stdout.flush()
        warn(f"The viewer is still at {viewer.url}. Ctrl-C stops it.", exact=True)
        with suppress(KeyboardInterrupt):
            viewer.wait()


@contextmanager
def _announced(url: str, browser: bool) -> Iterator[None]:
    """Other users can read the browser's command line, so it gets a private page that leads on to the token."""
    warn(f"The viewer is at {url}", exact=True)  # or its token would be masked
    with ExitStack() as stack:
        with suppress(webbrowser.Error, OSError):
            # A text browser would take over the terminal and block the work.
            if browser and sys.stderr.isatty() and type(chosen := webbrowser.get()) is not webbrowser.GenericBrowser:
                page = Path(stack.enter_context(TemporaryDirectory(prefix="agmr-")), "viewer.html")
                page.touch(0o600)
                page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(url)}">')
                chosen.open(page.as_uri())
        yield
