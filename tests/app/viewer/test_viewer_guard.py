"""Who the viewer answers. Every request here goes to a server that the test started."""

import http.client
import json
import re
import stat
import sys
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from editing import analyzed
from helpers import SAMPLES, scripted_refine

import agmr
from agmr.app.viewer.app import build_app
from agmr.app.viewer.guard import guard
from agmr.app.viewer.launcher import Launcher
from agmr.app.viewer.server import Viewer
from agmr.app.viewer.site import Site, ViewedStore
from agmr.app.viewer.tokens import choose_token
from agmr.interp.errors import InputError

TOKEN = "a-long-enough-test-token"


def stranger(viewer, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(viewer.url).port)) as connection:
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def cookie_of(viewer):
    return stranger(viewer, f"/?{urlsplit(viewer.url).query}")[1]["Set-Cookie"].partition(";")[0]


def ask(viewer, path, body=None, **headers):
    return stranger(viewer, path, body, Cookie=cookie_of(viewer), **headers)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AGMR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_no_route_answers_another_user_of_this_machine(tmp_path):
    with agmr.serve(tmp_path, port=0) as viewer:
        routes = [re.sub("<.*?>", "cell", r.rule) for r in build_app(viewer._site).server.url_map.iter_rules()]
        for path in (*routes, "/assets/base.js", "/?token=", "/?token=%C3%A9"):
            for body in (None, {"output": "page.children"}):
                status, _, said = stranger(viewer, path, body)
                assert status == 401 and b"agmr serve" in said
        assert [ask(viewer, path)[0] for path in ("/", "/assets/base.js", "/data/alive")] == [200] * 3


def test_a_deep_link_keeps_its_path_and_query_and_stays_on_the_viewer(tmp_path):
    with agmr.serve(tmp_path, port=0) as viewer:
        for link, kept in [
            ("/download/run?id=a&{}&id=b+c", "/download/run?id=a&id=b+c"),
            ("/?{}", "/"),
            ("/%5Cother.example?{}", "/%5Cother.example"),
            ("/%2Fother.example?{}", "/other.example"),
        ]:
            assert stranger(viewer, link.format(urlsplit(viewer.url).query))[1]["Location"] == kept


def test_a_link_outlasts_the_viewer_the_browser_and_a_viewer_with_another_token(browser, tmp_path, cache):
    with browser.new_context() as context:
        with agmr.serve(tmp_path / "store", port=0) as viewer, agmr.serve(tmp_path, port=0, token=TOKEN) as other:
            (page := context.new_page()).goto(f"{viewer.url}&page=runs")
            bookmark = page.url
            page.goto(other.url)
        lasting = [cookie for cookie in context.cookies() if cookie["expires"] > 0]
    assert bookmark == f"{viewer.address}?page=runs" and not (tmp_path / "store").exists()
    with agmr.serve(tmp_path / "store", port=urlsplit(bookmark).port), browser.new_context() as context:
        assert context.new_page().goto(bookmark).status == 401
        context.add_cookies(lasting)
        assert context.new_page().goto(bookmark).status == 200


def test_viewers_that_start_at_once_share_one_private_token(cache):
    with ThreadPoolExecutor(8) as pool:
        (token,) = set(pool.map(choose_token, [None] * 8, [True] * 8))
    (file,) = cache.glob("*/token")
    assert (file.read_text(), mode(file), mode(file.parent)) == (token, 0o600, 0o700)
    for spoil in (lambda: file.chmod(0o644), lambda: file.write_text("")):
        spoil()
        assert token != (token := choose_token(None, True)) and (file.read_text(), mode(file)) == (token, 0o600)


def test_a_cache_that_cannot_be_written_still_gives_a_token(cache, caplog):
    cache.write_text("")
    assert len(choose_token(None, True)) == 48 and "lasts for this run" in caplog.text


@pytest.mark.parametrize("given", ["", TOKEN])
def test_the_command_prints_the_way_in_and_opens_it_from_a_private_file(given, browser, cli, monkeypatch):
    seen = []

    class Chosen:
        def open(self, address):
            file = Path(urlsplit(address).path)
            with browser.new_page() as page:
                page.goto(address, wait_until="commit")
                page.get_by_text("No episodes yet").wait_for()
            seen.extend([address, file, mode(file), mode(file.parent)])

    monkeypatch.setenv("AGMR_TOKEN", given)
    monkeypatch.setattr(webbrowser, "get", Chosen)
    monkeypatch.setattr(Viewer, "wait", lambda viewer: seen.append(viewer.url))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    code, _, said = cli("serve", "--port", "0")
    (address, file, *modes, url), token = seen, given or choose_token(None, True)
    assert code == 0 and url in said and url.endswith(f"?token={token}")
    assert token not in address and modes == [0o600, 0o700] and not file.exists()


def test_only_the_viewers_own_page_can_change_a_memory(viewer, tmp_path):
    name = scripted_refine(tmp_path, tasks=1).trials[0].memory
    press = {
        "output": "rollback-status.children",
        "outputs": {"id": "rollback-status", "property": "children"},
        "inputs": [[{"id": {"restore": 1}, "property": "n_clicks", "value": 1}]],
        "state": [{"id": "memory", "property": "data", "value": name}],
        "changedPropIds": ['{"restore":1}.n_clicks'],
    }
    for headers, status, entries in [
        ({"Host": "other.example"}, 400, 2),
        ({"Host": "other.example", "Origin": "http://other.example"}, 400, 2),
        ({"Origin": "http://other.example"}, 403, 2),
        ({"Origin": "http://127.0.0.1:1"}, 403, 2),
        ({"Origin": "null"}, 403, 2),
        ({"Sec_Fetch_Site": "cross-site"}, 403, 2),
        ({"Origin": viewer.address.rstrip("/")}, 200, 3),
    ]:
        assert ask(viewer, "/_dash-update-component", press, **headers)[0] == status
        assert len(agmr.open_store(tmp_path).memories.log(name)) == entries


def test_no_download_reads_outside_the_store_but_the_owners_patch(tiny, tmp_path):
    file, store = tmp_path / "AGENTS.md", tmp_path / "store"
    file.write_bytes((SAMPLES / "AGENTS.md").read_bytes())
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", memory=file, store=store)
    agmr.verify(result, [agmr.Edit("prune", "s4")], check=False, accept=True, store=store)
    file.write_text(f"{file.read_text()}\nAdded later.\n")
    with agmr.serve(store, port=0) as viewer:
        networked = build_app(replace(viewer._site, local=False)).server.test_client()
        for path in (f"/download/episode?id={result.id}&format=patch", f"/download/patch?id={result.id}"):
            sent = networked.get(path)
            assert sent.status_code == 200 and b"-- Waive" in sent.data and b"Added later" not in sent.data
            assert ask(viewer, path)[2] == agmr.export(result.id, "patch", store=store)  # the owner's is for the file
        for kind in ("episode", "memory", "heads", "run", "patch", "file", "audit", "other"):
            assert {
                ask(viewer, f"/download/{kind}?id={quote(id_)}")[0] for id_ in ("../../AGENTS.md", str(file), "")
            } == {404}
    assert b"Added later" in agmr.export(result.id, "patch", store=store)


def test_a_token_is_needed_beyond_loopback_and_then_for_every_request(tmp_path, cli):
    code, _, error = cli("serve", "--host", "0.0.0.0")
    assert code == 2 and "needs a token" in error
    with agmr.serve(tmp_path, port=0, token=TOKEN) as viewer:
        assert {stranger(viewer, path)[0] for path in ("/", "/_dash-layout", "/download/run", "/?token=guess")} == {401}
        status, headers, _ = stranger(viewer, f"/?page=runs&token={TOKEN}")
        assert (status, headers["Location"]) == (302, "/?page=runs") and TOKEN not in headers["Set-Cookie"]
        assert [ask(viewer, "/_dash-layout", Host=host)[0] for host in ("localhost", "lab-box")] == [200, 400]
        guard(networked := build_app(viewer._site).server, TOKEN, local=False)
        client, headers = networked.test_client(use_cookies=False), {"Host": "lab-box"}
        assert client.get("/_dash-layout", headers=headers).status_code == 401
        assert client.get("/_dash-layout", headers=headers | {"Cookie": cookie_of(viewer)}).status_code == 200


def test_a_taken_port_is_named(viewer, tmp_path):
    with pytest.raises(InputError, match=f"cannot listen on port {urlsplit(viewer.url).port}"):
        agmr.serve(tmp_path, port=urlsplit(viewer.url).port)


def test_a_viewer_that_is_open_to_the_network_touches_no_file_outside_the_store(tmp_path):
    file, store = tmp_path / "AGENTS.md", ViewedStore(tmp_path / "store")
    file.write_text("- One.\n- Two.\n")
    result = analyzed(file, store=store)
    agmr.verify(result, [agmr.Edit("prune", "s0")], check=False, accept=True, store=store)
    file.write_text(later := "- One.\n- Two.\n- Later.\n")
    button = {"at": "", "write": "apply"}
    press = {
        "output": "apply-status.children",
        "outputs": {"id": "apply-status", "property": "children"},
        "inputs": [[{"id": button, "property": "n_clicks", "value": 1}]],
        "state": [
            {"id": "episode", "property": "data", "value": {"id": result.id}},
            {"id": "stand-in", "property": "value"},
        ],
        "changedPropIds": [f"{json.dumps(button, separators=(',', ':'))}.n_clicks"],
    }
    for local in (False, True):
        client = build_app(Site(store, Launcher(store), "", None, local=local)).server.test_client()
        assert (b"Later" in client.get(f"/download/patch?id={result.id}").data) == local
        assert (client.get(f"/download/patch?id={result.id}&file={file}").status_code == 200) == local
        client.post("/_dash-update-component", json=press)
        assert (file.read_text() != later) == local
