"""How often a replay passes right edits and wrong ones, on the model-labelled sets in replay_check.yaml."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from agmr.app.jobs.read_logs import read_logs
from agmr.app.setup.models import as_model
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.interp.context.splice import edit_episode
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import InputError, map_past_waits
from agmr.interp.evidence.ablation import MATTERS
from agmr.interp.evidence.margins import action_log_probs
from agmr.interp.protocols import Model
from agmr.interp.records import Case, Edit, Episode
from agmr.interp.repair.asked import calls_for
from agmr.interp.repair.replay import StepReplay, choice_at, replay_step

Half = Literal["held-out", "tuning"]
_WRONG = ("opposite", "quoting", "irrelevant")


@dataclass(frozen=True)
class EditSet:
    """A wrong step, and an edit of each kind: right, opposite, quoting and irrelevant."""

    name: str
    case: Case
    edits: dict[str, Edit]


@dataclass(frozen=True)
class JudgedEdit:
    """`by_gain` is the rival's answer: the wanted action gains 0.5 nats, and more than the action taken does.

    `by_asking` is that of the language model alone, if there is one.
    """

    name: str
    kind: str
    replay: StepReplay
    by_gain: bool
    by_asking: bool


@dataclass(frozen=True)
class Passes:
    """Of `n` edits of one kind. The intervals are exact (Clopper-Pearson), at 95%."""

    n: int
    accepted: int
    interval: tuple[float, float]
    unproven: int
    rejected: int
    by_gain: int
    by_gain_interval: tuple[float, float]
    by_asking: int


@dataclass(frozen=True)
class ReplayReport:
    """`kinds` has each kind of edit, and under `wrong` the three wrong kinds together."""

    model: str
    half: Half
    kinds: dict[str, Passes]
    edits: tuple[JudgedEdit, ...]


def bench_replay(
    *,
    model: PathLike | Model = DEFAULT_MODEL,
    half: Half = "held-out",
    sets: int | None = None,
    endpoint: Endpoint | None = None,
    progress: OnProgress = quiet,
) -> ReplayReport:
    """Judge each edit of one half's first `sets` sets, by default all. Nothing was tuned on the held-out half."""
    if not (chosen := edit_sets(half)[:sets]):
        raise InputError("no set was chosen: the halves are held-out and tuning, and at least one set is needed")
    if endpoint:  # so that one batch has all the requests
        map_past_waits(
            lambda asked: calls_for(endpoint, *asked), [(s.case, [e]) for s in chosen for e in s.edits.values()]
        )
    model, edits = as_model(model), list[JudgedEdit]()
    for done, own in enumerate(chosen):
        progress(done, len(chosen), f"Replaying {own.name}")
        edits += _judged(model, own, endpoint)
    groups = {kind: (kind,) for kind in ("right", *_WRONG)} | {"wrong": _WRONG}
    kinds = {name: _passes([edit for edit in edits if edit.kind in group]) for name, group in groups.items()}
    return ReplayReport(model.info.name, half, kinds, tuple(edits))


def edit_sets(half: Half) -> list[EditSet]:
    rows = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return [_edit_set(row) for row in rows if row["half"] == half]


def _edit_set(row: dict[str, Any]) -> EditSet:
    name, call, arguments = row["taken"].removesuffix(")").partition("(")
    calls = [{"id": "call00001", "type": "function", "function": {"name": name, "arguments": arguments}}]
    (episode,) = read_logs(
        [
            {"role": "system", "content": "\n- ".join([f"{row['role']}\n", *row["rules"]])},
            {"role": "user", "content": row["request"]},
            {"role": "assistant", **({"content": "", "tool_calls": calls} if call else {"content": row["taken"]})},
        ]
    )
    rules, at = episode.memory.segments[-len(row["rules"]) :], row["rewrites"]
    edits = {
        kind: Edit("add", "", f"- {text}") if at is None else Edit("correct", rules[at].id, f"- {text}")
        for kind, text in row["edits"].items()
    }
    return EditSet(row["name"], Case(episode, 0, row["wanted"]), edits)


def _judged(model: Model, own: EditSet, endpoint: Endpoint | None) -> Iterator[JudgedEdit]:
    def taken(episode: Episode) -> float:
        return float(action_log_probs(model, episode)[step])

    episode, step, wanted = own.case.episode, own.case.step, own.case.wanted
    before, taken_before = choice_at(model, episode, step, wanted), taken(episode)
    for kind, edit in own.edits.items():
        rival = taken(edit_episode(episode, [edit])) - taken_before
        found = replay_step(model, episode, [edit], step, wanted, before=before, endpoint=endpoint)
        asks = endpoint is not None and calls_for(endpoint, own.case, [edit])[0] == wanted
        yield JudgedEdit(own.name, kind, found, MATTERS <= found.after.log_prob - before.log_prob > rival, asks)


def _passes(edits: Sequence[JudgedEdit]) -> Passes:
    from scipy.stats import binomtest

    def interval(count: int) -> tuple[float, float]:
        low, high = binomtest(count, len(edits)).proportion_ci()
        return float(low), float(high)

    outcomes, by_gain = Counter(edit.replay.outcome for edit in edits), sum(edit.by_gain for edit in edits)
    accepted, unproven, rejected = outcomes["accepted"], outcomes["unproven"], outcomes["rejected"]
    return Passes(
        len(edits),
        accepted,
        interval(accepted),
        unproven,
        rejected,
        by_gain,
        interval(by_gain),
        sum(edit.by_asking for edit in edits),
    )
