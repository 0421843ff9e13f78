"""The public episodes that the benchmarks replay."""

import json
import lzma
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, takewhile
from pathlib import Path

from agmr.app.jobs.read_logs import read_logs
from agmr.app.setup.settings import PathLike
from agmr.interp.context.prompt import step_prompt
from agmr.interp.context.trajectory import from_steps, replayed
from agmr.interp.errors import InputError
from agmr.interp.importers.files import read_bytes
from agmr.interp.protocols import Model, Tokenizer
from agmr.interp.records import Episode, Task

_ACT_ONLY = "act_"
_TASK = "Your task is to:"


def alfworld_pairs(path: Path) -> list[Episode]:
    """ReAct's act-only ALFWorld trajectories: each as the episode, with each other of its task type as the memory."""
    kinds: dict[str, list[Episode]] = defaultdict(list)
    for episode in read_logs(path):
        name = episode.task.id.rpartition("/")[2]
        if name.startswith(_ACT_ONLY):
            kinds[name.rpartition("_")[0]].append(replace(episode, task=replace(episode.task, id=name)))
    if not (pairs := [_paired(*pair) for episodes in kinds.values() for pair in permutations(episodes, 2)]):
        raise InputError(f"{path} is not ReAct's alfworld_3prompts.json: it has no two entries such as act_put_0")
    return pairs


def _paired(past: Episode, present: Episode) -> Episode:
    def steps(episode: Episode) -> list[tuple[str, str]]:
        return [(step.action, step.observation) for step in episode.steps]

    memory = from_steps(past.task.id, past.task.description.rpartition(_TASK)[2].strip(), steps(past))
    room, _, goal = present.task.description.rpartition(_TASK)
    task = Task(f"{present.task.id} after {past.task.id}", goal.strip())
    return replayed("You do chores in a house.", memory, task, steps(present), room.strip())


def openings(tokenizer: Tokenizer, logs: Sequence[Episode], max_tokens: int) -> list[Episode]:
    """Each log's steps that end within `max_tokens`. A long log costs a long pass for every segment."""
    episodes = [
        replace(e, steps=tuple(takewhile(lambda s: len(step_prompt(tokenizer, e, s).ids) <= max_tokens, e.steps)))  # noqa: B023
        for e in logs
    ]
    if not (usable := [episode for episode in episodes if episode.steps and episode.placements]):
        raise InputError(f"no log has both a system prompt and a step within {max_tokens:,} tokens")
    return usable


def short_openings(model: Model, file: PathLike, count: int, tokens: int) -> list[Episode]:
    """The first `count` logs that open differently and share a memory, each cut to `tokens` after the system prompt."""
    path, first = Path(file), dict[str, Episode]()
    for episode in read_logs(json.loads(lzma.decompress(read_bytes(path))) if path.suffix == ".xz" else path):
        if episode.steps and episode.placements:
            first.setdefault(episode.messages[episode.steps[0].message - 1].content, episode)
    alike = [e for e in first.values() if e.memory.version == next(iter(first.values())).memory.version][:count]
    memory_ends = max(
        (span.stop for e in alike[:1] for span in step_prompt(model.tokenizer, e, e.steps[0]).memory), default=0
    )
    return openings(model.tokenizer, alike, memory_ends + tokens)


def public_file(*parts: str) -> Path:
    if not (path := Path(os.environ.get("AGMR_TEST_DATA", "../shared/data"), *parts)).exists():
        raise InputError(f"{path} is not there: name your own data, or set AGMR_TEST_DATA")
    return path
