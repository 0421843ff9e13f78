"""The viewer's frame, and the way from a URL to its page. The URL holds the view, so a link reopens it."""

from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from dash import MATCH, ClientsideFunction, Dash, Input, Output, dcc, html, set_props

from agmr.app.viewer import job_bar, logs, welcome
from agmr.app.viewer.data import add_data
from agmr.app.viewer.downloads import add_downloads
from agmr.app.viewer.messages import for_browser
from agmr.app.viewer.pages import audit, episode, episodes, head_map, memory, runs, upload
from agmr.app.viewer.site import Site, View, href
from agmr.app.viewer.widgets import notice, problem
from agmr.interp.errors import AgmrError, StoreError

_POLL_MS = 2000
_LOST = "The viewer's server does not answer. Start it again with agmr serve; your drafts are kept in this browser."
_TABS = {
    "episodes": ("Episodes", episodes),
    "runs": ("Runs", runs),
    "audit": ("Audits", audit),
    "memory": ("Memory", memory),
    "heads": ("Heads", head_map),
    "upload": ("Add logs", upload),
}
_PAGES = {name: page for name, (_, page) in _TABS.items()} | {"episode": episode}


def build_app(site: Site) -> Dash:
    app = Dash(__name__, title="agmr", update_title="", suppress_callback_exceptions=True, on_error=_report)
    add_downloads(app.server, site)
    add_data(app.server, site)
    header = [
        dcc.Link("agmr", href="/", className="brand"),
        html.Nav(id="tabs"),
        html.Span(id="status", className="live"),
        html.Span(str(site.store.path), className="muted store", title="The store"),
    ]
    top = html.Div([html.Header(header), html.P(_LOST, id="lost", role="alert"), *job_bar.layout()], className="top")
    state = [dcc.Location(id="url", refresh=False), dcc.Store(id="view"), dcc.Interval(id="poll", interval=_POLL_MS)]
    app.layout = html.Div([*state, top, html.Main([html.Div(id="trouble"), html.Div(id="page")])])
    app.clientside_callback(ClientsideFunction("agmr", "navigate"), Output("view", "data"), Input("url", "href"))
    # Dash runs a callback on a new page only if it has an output there, so this one names one that it leaves alone.
    app.clientside_callback(
        ClientsideFunction("agmr", "plant"), Output({"tree": MATCH}, "clear_data"), Input({"tree": MATCH}, "data")
    )

    @app.callback(
        Output("page", "children"), Output("tabs", "children"), Output("trouble", "children"), Input("view", "data")
    )
    def show(address: dict[str, str] | None) -> tuple[Any, Any, None]:
        view = dict(parse_qsl((address or {}).get("search", "").lstrip("?")))
        name = "episode" if "episode" in view else view.get("page", "episodes")
        tabs = [
            dcc.Link(title, href=href(page=tab), className="current" if tab in (name, f"{name}s") else "")
            for tab, (title, _) in _TABS.items()
        ]
        return _page(site, name, view), tabs, None

    @app.callback(Output("status", "children"), Input("poll", "n_intervals"))
    def status(_: int) -> str:
        with suppress(StoreError):
            if at := site.store.live_progress():
                return at.message + (f" ({at.done + 1} of {at.total})" if at.done < at.total else "")
        return ""

    for module in (job_bar, logs, welcome, runs, audit, episodes, episode, memory, head_map, upload):
        module.register(app, site)
    return app


def _report(error: Exception) -> None:
    """A damaged file spoils one part of a page. Say which, and keep the rest."""
    if not isinstance(error, AgmrError):
        raise error
    set_props("trouble", {"children": problem(error)})


def _page(site: Site, name: str, view: View) -> Any:
    back = dcc.Link("See all episodes.", href="/")
    if name not in _PAGES:
        return notice("There is no such page", back)
    try:
        return _PAGES[name].layout(site, view)
    except AgmrError as error:
        return notice("This cannot be opened", f"{for_browser(str(error)).rstrip('.')}. ", back)
