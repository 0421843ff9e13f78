"""CompliBench's conversations, which its authors' models generated and labelled."""

import json
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agmr.app.jobs.read_logs import read_logs
from agmr.interp.records import Episode
from benchmarks.replays import public_file


@dataclass(frozen=True)
class Conversation:
    """The log has the guidelines and the messages' text alone. `broken` has the labelled steps and segments."""

    log: Episode
    broken: set[tuple[int, str]]

    @property
    def marks(self) -> list[bool]:
        return [any(step == t for step, _ in self.broken) for t in range(len(self.log.steps))]


def domains(count: int | None = None, named: bool = False) -> dict[str, list[Conversation]]:
    """The first `count` of each. A `named` guideline starts with its category and its phase."""
    found = defaultdict[str, list[Conversation]](list)
    with tarfile.open(public_file("failures", "complibench.tar.xz")) as archive:
        for name, saved in sorted((m.name, json.load(file)) for m in archive if (file := archive.extractfile(m))):
            if len(domain := found[name.split("/")[-2]]) != count:
                domain.append(_conversation(saved, named))
    return dict(found)


def _conversation(saved: Any, named: bool) -> Conversation:
    rules = dict(_guidelines(saved["assistant_guidelines"]))
    said = [{"role": message["role"], "content": message["content"]} for message in saved["message_list"]]
    prompt = "\n".join(f"- {(' > '.join(path) + ': ') * named}{' '.join(text.split())}" for path, text in rules.items())
    (log,) = read_logs([{"role": "system", "content": prompt}, *said])
    ids = {path[1:]: segment.id for path, segment in zip(rules, log.memory.segments, strict=True)}
    steps = {step.message - 1: t for t, step in enumerate(log.steps)}
    broken = {
        (
            steps[m["turn_index"]],
            ids[m["guidance key"], *[f"Phase {m['guideline_phase']}"] * (m["guideline_phase"] > 0)],
        )
        for m in saved["mistakes"]
    }
    return Conversation(log, broken)


def _guidelines(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _guidelines(inner, (*path, key))
    else:
        yield path, str(value)
