"""Each judged edit: its evidence, its diff, attention before and after, and the buttons that keep or undo it."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from dash import ALL, Dash, Input, Output, State, dcc, html, set_props

from agmr.app.memory.decisions import commit, keep, stored_memory, undo
from agmr.app.memory.entries import DecidedVerdict, entries_of
from agmr.app.render.figures import heatmap
from agmr.app.render.grid import paired_grids, shorten
from agmr.app.render.labels import counted
from agmr.app.results.episode import Result, regression_size
from agmr.app.viewer import editor, job_bar
from agmr.app.viewer.site import Site, href
from agmr.app.viewer.widgets import caveat, chip, diff, graph, muted, notice, problem
from agmr.app.viewer.words import EDIT_EVIDENCE, Words, likelier, plain_part
from agmr.interp.context.edits import align, apply_edits
from agmr.interp.errors import AgmrError
from agmr.interp.records import Memory, Verdict

_ROWS, _STEPS = 12, 12  # of each small matrix
_DECISIONS = {"keep": keep, "commit": commit, "undo": undo}


def judged(site: Site, episode_id: str) -> list[DecidedVerdict]:
    """Newest first: this episode's edits, and the loop's edit that this episode is the re-run of."""
    store = site.store
    sources = dict.fromkeys([*(trial.episode for trial in store.trials() if trial.rerun == episode_id), episode_id])
    entries = (entry for id_ in sources for entry in entries_of(id_, store.get(id_).episode.memory, store))
    return [entry for entry in entries if episode_id in (entry.episode, entry.rerun)][::-1]


def register(app: Dash, site: Site) -> None:
    @app.callback(Output("verdicts", "children"), Input("changed", "data"), Input("episode", "data"))
    def show(_: float, shown: dict[str, Any]) -> list[Any]:
        cards = (_card(site, entry, shown["id"], not n) for n, entry in enumerate(judged(site, shown["id"])))
        return [_moved(site, shown["id"]), *cards]

    @app.callback(
        Input({"decide": ALL, "verdict": ALL}, "n_clicks"),
        State("episode", "data", allow_optional=True),
        *(State(*column) for column in editor.COLUMNS),
    )
    def decide(_: list[int | None], shown: dict[str, Any], *columns: Any) -> None:
        if not (button := job_bar.pressed()):
            return
        said = None
        try:
            for verdict in (e for e in judged(site, shown["id"]) if e.id == button["verdict"]):
                result = site.store.get(verdict.episode)
                if button["decide"] == "again":
                    said = job_bar.launch(site, "verify", _again(site, verdict))
                elif button["decide"] == "edit":
                    editor.load(result, verdict.edits, columns, judged(site, shown["id"]))
                else:
                    _DECISIONS[button["decide"]](verdict, store=site.store)
                    if editor.edits_of(result, columns) == verdict.edits:  # so that the next edit starts afresh
                        editor.load(result, (), columns, [verdict])
                    job_bar.announce_change()
        except AgmrError as error:
            said = problem(error)
        set_props("decide-status", {"children": said})


def _again(site: Site, verdict: Verdict) -> dict[str, Any]:
    """The job that made this verdict, now on the memory's current version."""
    edits = [asdict(edit) for edit in verdict.edits]
    job = site.launcher.latest("verify", episode=verdict.episode, edits=edits)
    aim = {name: value for name, value in (job.spec().settings if job else {}).items() if name in ("step", "wanted")}
    return aim | {"episode": verdict.episode, "edits": edits, "env": site.env, "current": True}


def _moved(site: Site, episode_id: str) -> Any:
    job = site.launcher.latest("verify", episode=episode_id)
    ending = job.ending() if job else None
    if not ending or ending.made in ((), (episode_id,)):
        return None
    link = dcc.Link("Open that episode to decide.", href=href(episode=ending.made[0]))
    return html.P(["The edit was verified on the memory's current version. ", link], className="card")


def _card(site: Site, verdict: DecidedVerdict, shown: str, newest: bool) -> Any:
    """Only the newest has its figures, which are slow to draw."""
    try:
        before = site.store.get(verdict.episode)
        after = site.store.get(verdict.rerun) if verdict.rerun else None
        memory = before.episode.memory
        banked = None if before.episode.memory_file else stored_memory(memory, site.store)
    except AgmrError as error:
        return notice("An edit's episodes cannot be opened", str(error))
    words, buttons = Words(memory), _buttons(verdict, memory, banked)
    if verdict.episode == shown:
        buttons.append(_button("Change it", "edit", verdict))
    if after and not newest:
        buttons.append(dcc.Link("Attention under the edit", href=href(episode=after.id)))
    if banked:
        buttons.append(dcc.Link(f"The versions of {banked.name}", href=href(page="memory", memory=banked.name)))
    body = [
        html.H2([shorten(words.edits(verdict.edits), 120), _state(site, verdict)]),
        *evidence(verdict, words),
        caveat(verdict.proxy),
        changes(memory, apply_edits(memory, verdict.edits)),
        html.Div(buttons, className="buttons"),
        _sides(before, after) if after and newest else None,
    ]
    return html.Section(body, className="card trial")


def evidence(verdict: Verdict, words: Words) -> list[Any]:
    """How the edit was tested and what came of it, with the library's own figures behind the details."""
    said = [EDIT_EVIDENCE[verdict.evidence]] * (verdict.evidence == "replayed")
    said.append(words.said(plain_part(verdict.explanation)))
    if verdict.evidence == "replayed":
        if verdict.before is not None and verdict.after is not None:
            said.append(f"The edit makes the wanted action {likelier(verdict.after - verdict.before)}.")
        if change := verdict.token_change:
            said.append(f"The prompt is {counted(abs(change), 'token')} {'longer' if change > 0 else 'shorter'}.")
    if worse := [f"{r.step}{' of another log' * (r.episode != verdict.episode)}" for r in verdict.regressions]:
        said.append(f"These steps got worse: {', '.join(worse)}.")
    sizes = (f" Step {r.step} of {r.episode}: {regression_size(verdict, r)}." for r in verdict.regressions)
    figures = muted(
        EDIT_EVIDENCE[verdict.evidence], " ", words.said(verdict.explanation), *sizes, f" Edit {verdict.id}."
    )
    more = html.Details([html.Summary("Details"), figures], className="details")
    return [html.P([chip(verdict.evidence, "lead"), " ".join(said)]), more]


def changes(before: Memory, after: Memory) -> Any:
    """The diff, with the rules' numbers in place of their ids."""
    numbers = Words(before).numbers | Words(after).numbers
    added = [id_ for id_, number in numbers.items() if number == "new"]
    numbers |= {id_: f"new {n}" for n, id_ in enumerate(added, 1) if added[1:]}
    return diff(
        *(replace(m, segments=tuple(replace(s, id=numbers[s.id]) for s in m.segments)) for m in (before, after))
    )


def _state(site: Site, verdict: DecidedVerdict) -> Any:
    if verdict.state == "kept":
        return chip("kept", "good")
    if verdict.state == "undone":
        by_loop = any(trial.rerun == verdict.rerun for trial in site.store.trials())
        return chip("rolled back", "bad") if by_loop else chip("discarded" if verdict.keeping is None else "undone")
    if verdict.accepted:
        return chip("passed", "good")
    return (
        chip("not proven either way")
        if verdict.unproven or verdict.evidence == "unverified"
        else chip("did not pass", "bad")
    )


def _button(text: str, action: str, verdict: DecidedVerdict, class_name: str = "") -> Any:
    return html.Button(text, id={"decide": action, "verdict": verdict.id}, className=class_name)


def _buttons(verdict: DecidedVerdict, memory: Memory, banked: Memory | None) -> list[Any]:
    """To keep an edit to a memory of the store's own is to commit it. One to a user's file is later applied."""
    if verdict.state == "kept":
        return [_button("Undo", "undo", verdict)]
    discard = [_button("Discard", "undo", verdict)] * (verdict.state == "tried")
    if banked and banked.version not in (memory.version, apply_edits(memory, verdict.edits).version):
        again = _button("Verify on its current version", "again", verdict, "primary")
        return [muted("The memory has changed since this episode."), again, *discard]
    action, passed = "commit" if banked else "keep", verdict.accepted
    return [_button("Keep" if passed else "Keep anyway", action, verdict, "primary" * passed), *discard]


def _sides(before: Result, after: Result) -> Any:
    """The edited rules and the most attended ones, at the measured steps nearest to the finding's."""
    grids, changes = paired_grids(before, after, "share"), align(before.episode.memory, after.episode.memory)
    use = np.nan_to_num(grids[0].values).sum(axis=1)
    rows = sorted(sorted(range(len(changes)), key=lambda row: (changes[row].kind == "same", -use[row]))[:_ROWS])
    step, parts = next((finding.step for finding in before.findings), 0) or 0, []
    for grid in grids:
        measured = np.flatnonzero(~np.isnan(grid.values).all(axis=0)).tolist() or [0]
        parts.append(grid.part(rows, sorted(sorted(measured, key=lambda t: abs(t - step))[:_STEPS])))
    numbers = Words(before.episode.memory).numbers | Words(after.episode.memory).numbers
    parts = [
        replace(p, rows=tuple(numbers[id_] + row.removeprefix(id_) for id_, row in zip(p.ids, p.rows, strict=True)))
        for p in parts
    ]
    top = max(part.top for part in parts)
    sides = [
        html.Div(
            [html.H3(dcc.Link(title, href=href(episode=measured.id, scale="share"))), graph(heatmap(part, top, 34))]
        )
        for title, measured, part in zip(("Before", "After"), (before, after), parts, strict=True)
    ]
    return html.Div(sides, className="pair")
