"""How often the reflector for logs names the step at which a failed tau-bench run went wrong."""

import json
import lzma
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agmr.app.jobs.read_logs import read_logs
from agmr.app.jobs.suspects import SuspectFinder
from agmr.app.setup.judges import Judges
from agmr.app.setup.settings import DEFAULT_MODEL, DEFAULT_STORE, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.errors import map_past_waits
from agmr.interp.evidence.rates import Rate
from agmr.interp.importers.files import read_bytes, read_text
from agmr.interp.records import Episode
from agmr.interp.repair.rules import RuleReflector
from benchmarks.replays import public_file

_AIRLINE_WRITES = ("book_", "cancel_", "send_", "transfer_", "update_")


@dataclass(frozen=True)
class FailingStepReport:
    """`by_the_agent` counts the runs whose label is a turn of the agent's. No reflector names any other."""

    runs: int
    by_the_agent: int
    right: dict[str, Rate]


def bench_failing_step(
    *,
    runs: Literal["agentrx", "airline"] = "agentrx",
    data: PathLike | None = None,
    count: int | None = None,
    suspects: bool = False,
    checks: PathLike | None = None,
    endpoint: str | None = None,
    endpoint_model: str | None = None,
    endpoint_options: Mapping[str, Any] | None = None,
    store: PathLike | Store = DEFAULT_STORE,
    progress: OnProgress = quiet,
) -> FailingStepReport:
    """On the first `count` runs. AgentRx's authors labelled theirs. Tune on `airline`, whose labels are derived."""
    labelled = list((_agentrx if runs == "agentrx" else _airline)(Path(data or public_file("failures"))))[:count]
    remote = Judges.named(checks, endpoint, endpoint_model, endpoint_options, as_store(store)).endpoint
    rules, right = labelled[0][0].memory.segments, dict[str, Rate]()
    panels = {"reflector": Judges(checks).panel(rules)}
    finder = SuspectFinder.of(DEFAULT_MODEL, None, as_store(store)) if suspects else None
    if remote:
        panels[f"reflector, with {remote.model} judging"] = judging = Judges(checks, remote).panel(rules)
        remote.announce(sum(judging.tokens(episode) for episode, _ in labelled))
        map_past_waits(judging.rulings, (episode for episode, _ in labelled))  # so that one batch has all the requests
    for done, (episode, message) in enumerate(labelled):
        progress(done, len(labelled), "Reflecting")
        named = {"first tool error": next((t for t, step in enumerate(episode.steps) if step.rejected), None)}
        named |= {
            way: RuleReflector(breaches=own.breaches(episode)).reflect(episode).step for way, own in panels.items()
        }
        if finder:
            scores = [suspect.score for suspect in finder.suspects("", episode, str)]
            calls = [t for t, step in enumerate(episode.steps) if episode.messages[step.message].tool_calls]
            named["top suspect"] = max(range(len(scores)), key=scores.__getitem__)
            named["top suspect among the tool calls"] = max(calls, key=scores.__getitem__, default=None)
        for way, t in named.items():
            right[way] = right.get(way, Rate(0, 0)) + Rate(t is not None and episode.steps[t].message == message, 1)
    agents = sum(any(step.message == message for step in episode.steps) for episode, message in labelled)
    return FailingStepReport(len(labelled), agents, right)


def _agentrx(folder: Path) -> Iterator[tuple[Episode, int]]:
    """Each run with the message of its root cause. The labels count messages from 1."""
    runs, labels = (json.loads(read_text(folder / f"agentrx_tau_retail_{name}.json")) for name in ("failed", "labels"))
    by_task = {label["trajectory_id"]: label for label in labels}
    for run, episode in zip(runs, read_logs(runs), strict=True):
        label = by_task[run["task_id"]]
        cause = next(own for own in label["failures"] if own["failure_id"] == label["root_cause"]["failure_id"])
        yield episode, cause["step_number"] - 1


def _airline(folder: Path) -> Iterator[tuple[Episode, int]]:
    """Each failed run in which a write that is not among the gold actions went through, with the first such."""
    runs = json.loads(lzma.decompress(read_bytes(folder / "taubench_gpt4o_airline.json.xz")))
    failed = [run for run in runs if not run["reward"]]
    for run, episode in zip(failed, read_logs(failed), strict=True):
        gold = [_deed(action["name"], action["kwargs"]) for action in run["info"]["task"]["actions"]]
        wrong = (
            step.message
            for step in episode.steps
            for call in episode.messages[step.message].tool_calls
            if call.name.startswith(_AIRLINE_WRITES) and not step.rejected
            if _deed(call.name, json.loads(call.arguments)) not in gold
        )
        if (message := next(wrong, None)) is not None:
            yield episode, message


def _deed(name: str, arguments: object) -> tuple[str, object]:
    """A transfer's summary may be worded in any way."""
    return name, None if name.startswith("transfer_") else arguments
