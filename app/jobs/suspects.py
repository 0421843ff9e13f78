"""Rank the steps of logs as suspects, and fit the probe that ranks them to the user's model and labels."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agmr.app.jobs.read_logs import Files, Logs, OnSkip, each_log, memory_choice, warn_skipped
from agmr.app.runtime.head_choice import pick_heads
from agmr.app.setup.models import as_model
from agmr.app.setup.outputs import check_output, write_output
from agmr.app.setup.settings import DEFAULT_MODEL, OnProgress, PathLike, quiet
from agmr.cache.store import Store, as_store
from agmr.interp.audit.report import Suspect
from agmr.interp.audit.suspects import (
    FEATURES,
    StepFeatures,
    SuspectProbe,
    feature_count,
    fitted_weights,
    held_out_auroc,
    step_features,
)
from agmr.interp.audit.transcript import cut
from agmr.interp.errors import InputError
from agmr.interp.heads.names import check_heads
from agmr.interp.importers.files import read_text
from agmr.interp.importers.labelled import table_rows
from agmr.interp.protocols import Model
from agmr.interp.records import Episode, Head, digest

_QUOTE = 60  # tokens
_LEAST = 5  # logs with a broken step, and logs with a sound one


@dataclass(frozen=True)
class LogFeatures:
    steps: tuple[StepFeatures, ...]


@dataclass(frozen=True)
class SuspectFinder:
    """With a `store`, no log is read twice."""

    model: Model
    probe: SuspectProbe
    store: Store | None

    @classmethod
    def of(cls, model: PathLike | Model, file: PathLike | SuspectProbe | None, store: Store | None) -> "SuspectFinder":
        """With no `file`, the probe that agmr ships."""
        probe = file if isinstance(file, SuspectProbe) else _read_probe(file)
        info = (loaded := as_model(model)).info
        if (info.name, info.revision) != (probe.model, probe.revision):
            raise InputError(
                f"the probe is for {probe.model} at revision {probe.revision}, and not for {info.name} at "
                f"{info.revision}. Use that model, or fit a probe for this one with `agmr probe`."
            )
        if len(probe.weights) != feature_count(info):
            raise InputError(
                f"{file} has {len(probe.weights)} weights, and a probe for this model has {feature_count(info)}"
            )
        return cls(loaded, replace(probe, heads=check_heads(probe.heads, info)), store)

    def suspects(self, file: str, log: Episode, rule_id: Callable[[str], str]) -> Iterator[Suspect]:
        """One for each step. `rule_id` gives the audit's id for a segment of this log."""
        for t, step in enumerate(log_features(self.model, log, self.probe.heads, self.store)):
            quote = cut(log.steps[t].action, _QUOTE)
            yield Suspect(file, t, rule_id(step.rule), self.probe.score(step), log.task.id, step.rule, quote)


def fit_probe(
    logs: Logs,
    labels: PathLike | Iterable[tuple[str, int]],
    *,
    memory: Files = None,
    output: PathLike | None = None,
    model: PathLike | Model = DEFAULT_MODEL,
    store: PathLike | Store | None = None,
    progress: OnProgress = quiet,
    skipped: OnSkip = warn_skipped,
) -> SuspectProbe:
    """A probe for `audit(suspects=N, probe=...)`. Its note says how well it does on logs that it was not fitted to.

    `labels` are the steps that broke a rule, as pairs or as a table with the columns episode and step. Every other
    step of the `logs` counts as sound.
    """
    if output:
        check_output(output)
    episodes = [log for _, log in each_log(logs, memory_choice(memory), skipped) if log.memory.segments]
    broken = _broken(episodes, list(_read_labels(labels) if isinstance(labels, str | os.PathLike) else labels))
    loaded, opened = as_model(model), None if store is None else as_store(store)
    heads, steps = pick_heads(loaded, None, "action", opened, progress), list[StepFeatures]()
    for done, log in enumerate(episodes):
        progress(done, len(episodes), f"Reading {log.task.id}")
        steps += log_features(loaded, log, heads, opened)
    auroc = held_out_auroc(steps, broken, [n for n, log in enumerate(episodes) for _ in log.steps])
    note = (
        f"It was fitted to {len(steps):,} steps of {len(episodes):,} logs. On held-out logs its AUROC is {auroc:.2f}."
    )
    probe = SuspectProbe(loaded.info.name, loaded.info.revision, heads, *fitted_weights(steps, broken), note)
    if output:
        write_output(output, f"{json.dumps(asdict(probe))}\n".encode())
    return probe


def log_features(model: Model, log: Episode, heads: Sequence[Head], store: Store | None) -> tuple[StepFeatures, ...]:
    def read() -> LogFeatures:
        return LogFeatures(tuple(step_features(model, log, heads)) if log.memory.segments else ())

    return (store.remembered(features_key(model, log, heads), LogFeatures, read) if store else read()).steps


def features_key(model: Model, log: Episode, heads: Sequence[Head]) -> str:
    identity = log.identity
    read = (log.memory.version, identity["messages"], identity["placements"])
    return f"suspects-{digest(FEATURES, model.info.identity, heads, *read)}"


def _read_probe(file: PathLike | None) -> SuspectProbe:
    text = read_text(Path(file)) if file else files("agmr.interp.audit").joinpath("probe.json").read_text("utf-8")
    try:
        return TypeAdapter(SuspectProbe).validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        said = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(f"{file} is no probe that this version of `agmr probe` writes: {said}") from None


def _read_labels(file: PathLike) -> Iterator[tuple[str, int]]:
    for line, row in table_rows(read_text(Path(file)), str(file), ("episode", "step")):
        if not (step := str(row.get("step", "")).strip().removesuffix(".0")).isdecimal():
            raise InputError(f"{file}, line {line}: the step must be a number from 0 on, and is {step!r}")
        yield str(row.get("episode", "")).strip(), int(step)


def _broken(logs: Sequence[Episode], labels: Sequence[tuple[str, int]]) -> list[bool]:
    """For all steps of the logs, end to end."""
    names = [log.task.id for log in logs]
    for name, step in labels:
        if (count := names.count(name)) != 1:
            first = f"; the first with rules is {names[0]!r}" if names else ", or none has rules: give --memory"
            raise InputError(f"the labels name the episode {name!r}, and {count} conversations have that name{first}")
        logs[names.index(name)].step(step)
    marked = set(labels)
    marks = [[(log.task.id, t) in marked for t in range(len(log.steps))] for log in logs]
    if min(with_broken := sum(map(any, marks)), with_sound := sum(not all(steps) for steps in marks)) < _LEAST:
        raise InputError(
            f"a probe needs at least {_LEAST} logs with a broken step and {_LEAST} with a sound one, "
            f"and these have {with_broken} and {with_sound}"
        )
    return [mark for steps in marks for mark in steps]
