"""One episode: its heatmap and finding, and each edit with its before, after and verdict.

Users' text only ever becomes a text node here: nothing reads it as Markdown or HTML.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dash import dcc, html

from agmr.app.figures import CONFIG, heatmap
from agmr.app.grid import Grid, ablation_grid, grid_of, paired_grids, shorten
from agmr.app.results import finding_text, provenance, verdict_title
from agmr.cache.store import Store
from agmr.interp.edits import apply_edits, changed_lines
from agmr.interp.errors import AgmrError
from agmr.interp.records import Ablation, Analysis, Episode, Finding, Memory, Scale, Trial, Verdict

_TONES = {"success": "good", "failure": "bad", "unknown": ""}
_SIDE_BY_SIDE_STEPS = 16


def notice(title: str, text: str) -> Any:
    return html.Section([html.H2(title), html.P(text)], className="card notice")


def related_trials(analysis: Analysis, trials: Sequence[Trial]) -> list[Trial]:
    related = {(t.before, t.after): t for t in trials if analysis.id in (t.before, t.after)}
    return list(related.values())


def episode_page(store: Store, analysis: Analysis, trials: Sequence[Trial], scale: Scale) -> list[Any]:
    episode = analysis.episode
    reward = "" if episode.reward is None else f", reward {episode.reward:.0%}"
    tokens = analysis.utilization.memory_tokens
    facts = f"{episode.origin} · {len(episode.steps)} steps · {tokens} memory tokens · {analysis.id}"
    heading = [
        html.H1([episode.task.id, _chip(f"{episode.outcome}{reward}", _TONES[episode.outcome])]),
        html.P(shorten(episode.task.description, 400)),
        html.P([facts, html.Br(), provenance(analysis)], className="muted"),
        *(html.P(f"Note: {note}", className="muted") for note in episode.notes),
    ]
    if episode.memory.segments:
        legend = "Rows are memory segments and columns are steps; ✗ is a refused action. Hover for the full text."
        body = [*map(_finding, analysis.findings), _graph(grid_of(analysis, scale)), html.P(legend, className="muted")]
    else:
        body = [html.P("This episode ran with no memory, so it has no matrix.")]
    return [
        html.Section(heading, className="heading"),
        html.Section([html.H2("What the agent used"), *body], className="card", id="utilization"),
        *([_ablation(analysis, analysis.ablation)] if analysis.ablation else []),
        *(_trial(store, trial, scale) for trial in trials),
        *(_verdict(episode.memory, verdict) for verdict in store.verdicts(analysis.id)),
        _memory(episode.memory),
        _transcript(episode),
    ]


def _chip(text: str, tone: str) -> Any:
    return html.Span(text, className=f"chip {tone}")


def _finding(finding: Finding) -> Any:
    return html.P([_chip(finding.pattern, "mark"), finding_text(finding)], className="finding")


def _graph(grid: Grid, top: float | None = None, label_width: int = 52) -> Any:
    figure = heatmap(grid, top, label_width)
    config: Any = CONFIG
    return dcc.Graph(figure=figure, config=config, responsive=True, style={"height": f"{figure.layout.height}px"})


def _ablation(analysis: Analysis, ablation: Ablation) -> Any:
    legend = "How much less likely each action is without the segment. Empty rows were not run."
    body = [_graph(ablation_grid(analysis, ablation)), html.P(legend, className="muted")]
    return html.Section([html.H2(f"What mattered ({ablation.method})"), *body], className="card", id="ablation")


def _verdict(memory: Memory, verdict: Verdict) -> Any:
    title = html.H2(verdict_title(verdict), className="good" if verdict.accepted else "bad")
    body = [html.P(verdict.explanation, className="verdict"), _diff(memory, apply_edits(memory, verdict.edits))]
    return html.Section([title, *body], className="card")


def _trial(store: Store, trial: Trial, scale: Scale) -> Any:
    try:
        before, after = store.get(trial.before), store.get(trial.after)
    except AgmrError as error:
        return notice("An edit's episodes cannot be opened", str(error))
    verdict = _chip("committed", "good") if trial.committed else _chip("rolled back", "bad")
    change = (
        f"Re-run: reward {trial.reward_before:.0%} → {trial.reward_after:.0%}, memory {trial.tokens_before} → "
        f"{trial.tokens_after} tokens. {trial.memory} "
        + (f"moved to version {trial.version}." if trial.committed else f"stayed at version {trial.parent}.")
    )
    grids = paired_grids(before, after, trial.finding, scale)
    top = max(grid.top for grid in grids)
    narrow = max(len(grid.columns) for grid in grids) <= _SIDE_BY_SIDE_STEPS
    sides = [
        html.Div(
            [
                html.H3(dcc.Link(title, href=f"?episode={shown.id}&scale={scale}")),
                _graph(grid, top, 26 if narrow else 52),
            ]
        )
        for title, shown, grid in zip(("Before", "After"), (before, after), grids, strict=True)
    ]
    return html.Section(
        [
            html.H2([f"Edit: {', '.join(f'{e.kind} {e.segment}'.strip() for e in trial.edits)}", verdict]),
            html.P(change, className="verdict"),
            _diff(before.episode.memory, after.episode.memory),
            html.Div(sides, className="pair" if narrow else ""),
        ],
        className="card trial",
    )


def _diff(before: Memory, after: Memory) -> Any:
    tones = {"-": "removed", "+": "added", " ": ""}
    return html.Div(
        [
            html.Div([html.Span(f"{sign} {id_}", className="gutter"), html.Span(text)], className=tones[sign])
            for sign, id_, text in changed_lines(before, after)
        ],
        className="diff",
    )


def _table(title: str, rows: Sequence[tuple[str, Any]]) -> Any:
    body = html.Tbody([html.Tr([html.Th(label), html.Td(content)]) for label, content in rows])
    return html.Details([html.Summary(title), html.Table(body)], className="card")


def _memory(memory: Memory) -> Any:
    rows = [
        (
            s.id,
            [
                html.Div(s.text),
                html.Div(s.observation, className="muted"),
                html.Small(" · ".join(filter(None, [s.source, s.heading]))),
            ],
        )
        for s in memory.segments
    ]
    return _table(f"Memory: {memory.name or 'none'}, version {memory.version}", rows)


def _transcript(episode: Episode) -> Any:
    steps = {step.message: t for t, step in enumerate(episode.steps)}
    rows = [
        (
            f"step {steps[index]}" if index in steps else message.role,
            "\n".join(
                filter(None, [message.content, *(f"{call.name}({call.arguments})" for call in message.tool_calls)])
            ),
        )
        for index, message in enumerate(episode.messages)
    ]
    return _table(f"Transcript: {len(episode.messages)} messages", rows)
