"""Who the viewer answers. Every request here goes to a server that the test started."""

import http.client
import json
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from editing import analyzed
from helpers import SAMPLES, scripted_refine

import agmr
from agmr.app.viewer.app import build_app
from agmr.app.viewer.launcher import Launcher
from agmr.app.viewer.site import Site, ViewedStore
from agmr.interp.errors import InputError

TOKEN = "a-long-enough-test-token"


def ask(viewer, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(viewer.url).port)) as connection:
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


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
        ({"Origin": viewer.url.rstrip("/")}, 200, 3),
    ]:
        assert ask(viewer, "/_dash-update-component", press, **headers)[0] == status
        assert len(agmr.open_store(tmp_path).memories.log(name)) == entries


def test_no_download_reads_outside_the_store(tiny, tmp_path):
    file, store = tmp_path / "AGENTS.md", tmp_path / "store"
    file.write_bytes((SAMPLES / "AGENTS.md").read_bytes())
    (result,) = agmr.analyze(SAMPLES / "desk.json", model=tiny, heads="1-0", memory=file, store=store)
    agmr.verify(result, [agmr.Edit("prune", "s4")], check=False, accept=True, store=store)
    file.write_text(f"{file.read_text()}\nAdded later.\n")
    with agmr.serve(store, port=0) as viewer:
        status, _, patch = ask(viewer, f"/download/episode?id={result.id}&format=patch")
        assert status == 200 and b"-- Waive" in patch and b"Added later" not in patch
        for kind in ("episode", "memory", "heads", "run", "patch", "file", "audit", "other"):
            assert {
                ask(viewer, f"/download/{kind}?id={quote(id_)}")[0] for id_ in ("../../AGENTS.md", str(file), "")
            } == {404}
    assert b"Added later" in agmr.export(result.id, "patch", store=store)


def test_a_token_is_needed_beyond_loopback_and_then_for_every_request(tmp_path, cli):
    code, _, error = cli("serve", "--host", "0.0.0.0")
    assert code == 2 and "needs a token" in error
    with agmr.serve(tmp_path, port=0, token=TOKEN) as viewer:
        assert {ask(viewer, path)[0] for path in ("/", "/_dash-layout", "/download/run", "/?token=guess")} == {401}
        status, headers, _ = ask(viewer, f"/?page=runs&token={TOKEN}")
        assert (status, headers["Location"]) == (302, "/?page=runs") and TOKEN not in headers["Set-Cookie"]
        assert ask(viewer, "/_dash-layout", Cookie=headers["Set-Cookie"].partition(";")[0], Host="lab-box")[0] == 200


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
