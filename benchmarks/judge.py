"""How well the language-model judge finds the broken turns of CompliBench's conversations."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agmr.app.jobs.read_logs import read_logs
from agmr.interp.audit.llm_judge import LLMJudge
from agmr.interp.endpoint.client import Endpoint
from agmr.interp.errors import map_past_waits
from agmr.interp.evidence.rates import Rate
from benchmarks.replays import public_file


@dataclass(frozen=True)
class JudgeScore:
    """Of the broken turns, those `found`, and those `named` with their rule. Of the others, the `false` alarms."""

    found: Rate
    named: Rate
    false: Rate
    conversations: Rate


def bench_judge(endpoint: Endpoint, count: int) -> dict[str, JudgeScore]:
    """The first `count` conversations of each domain. The judge sees the guidelines and the messages' text alone."""
    with tarfile.open(public_file("failures", "complibench.tar.xz")) as archive:
        files = sorted((m.name, json.load(file)) for m in archive if (file := archive.extractfile(m)))
    domains = {
        name.split("/")[-2]: [c for n, c in files if n.split("/")[-2] == name.split("/")[-2]] for name, _ in files
    }

    def score(conversations: list[Any]) -> JudgeScore:
        scores = map_past_waits(lambda one: _judged(LLMJudge(endpoint), one), conversations[:count])
        return JudgeScore(*(sum(rates, Rate(0, 0)) for rates in zip(*scores, strict=True)))

    return dict(zip(domains, map_past_waits(score, domains.values()), strict=True))


def _judged(judge: LLMJudge, conversation: Any) -> tuple[Rate, Rate, Rate, Rate]:
    rules = dict(_guidelines(conversation["assistant_guidelines"]))
    said = [{"role": message["role"], "content": message["content"]} for message in conversation["message_list"]]
    prompt = "\n".join(f"- {' > '.join(path)}: {' '.join(text.split())}" for path, text in rules.items())
    (episode,) = read_logs([{"role": "system", "content": prompt}, *said])
    paths = dict(zip((segment.id for segment in episode.memory.segments), rules, strict=True))
    rulings = judge.judge(episode, episode.memory.segments, range(len(episode.steps)))
    claimed = {(episode.steps[r.step].message - 1, paths[r.rule][1:]) for r in rulings if r.broken}
    labels = {
        (m["turn_index"], (m["guidance key"], *[f"Phase {m['guideline_phase']}"] * (m["guideline_phase"] > 0)))
        for m in conversation["mistakes"]
    }
    flagged, broken = ({turn for turn, _ in pairs} for pairs in (claimed, labels))
    false = Rate(len(flagged - broken), len(episode.steps) - len(broken))
    return (
        Rate(len(flagged & broken), len(broken)),
        Rate(len(claimed & labels), len(labels)),
        false,
        Rate(flagged == broken, 1),
    )


def _guidelines(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _guidelines(inner, (*path, key))
    else:
        yield path, str(value)
