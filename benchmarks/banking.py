"""Memories and datasets built from Banking77, whose queries PolyAI labelled (CC BY 4.0)."""

import csv
import io
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from agmr.interp.importers.files import read_text

Kind = Literal["cases", "rulebook"]
Queries = dict[str, list[str]]  # by intent
CASES_INSTRUCTIONS = "Name the intent of a bank customer's message."
_ACTIONS = ("escalate", "reply", "forward")
_INTENTS, _CASES_EACH, _MISFILED, _RULES = 8, 5, 8, 24
_TRAIN, _HELD_OUT = 48, 72


def write_task(kind: Kind, seed: int, source: Path, folder: Path) -> dict[str, str]:
    """Write a memory and its dataset into `folder`, and return the options of `--env dataset` for them.

    `cases` holds 40 past queries of 8 intents, of which 8 are misfiled. In a `rulebook`, 24 intents lead at random to
    3 actions, so a wrong answer does not name its rule. Test rows come from Banking77's test file, and all else from
    its training file.
    """
    rng = random.Random(f"{kind}/{seed}")
    train, test = banking_queries(source, rng)
    intents = rng.sample(sorted(train), _INTENTS if kind == "cases" else _RULES)
    if kind == "cases":
        answers, instructions = {intent: intent for intent in intents}, CASES_INSTRUCTIONS
        filed = [[train[intent].pop(), intent] for intent in intents for _ in range(_CASES_EACH)]
        for case in rng.sample(filed, _MISFILED):
            case[1] = rng.choice([other for other in intents if other != case[1]])
        lines = [f"- {text} -> {intent}" for text, intent in filed]
    else:
        answers = {intent: _ACTIONS[n % len(_ACTIONS)] for n, intent in enumerate(intents)}
        instructions = "Find the rule for the bank customer's message, and take its action."
        lines = [f"- {intent.replace('_', ' ')} -> {action}" for intent, action in answers.items()]
    rng.shuffle(lines)
    parts = (("train", train, _TRAIN), ("dev", train, _HELD_OUT), ("test", test, _HELD_OUT))
    rows = [
        (pool[intent].pop(), answers[intent], split)
        for split, pool, count in parts
        for intent in intents * (count // len(intents))
    ]
    return write_dataset(folder / f"{kind}-{seed}", rows, lines, instructions)


def banking_queries(source: Path, rng: random.Random) -> tuple[Queries, Queries]:
    """The training file's queries and the test file's, shuffled."""
    train, test = (_by_intent(source / f"banking77_{name}.csv", rng) for name in ("train", "test"))
    known = {text.lower() for texts in train.values() for text in texts}  # a few queries stand in both files
    return train, {intent: [text for text in texts if text.lower() not in known] for intent, texts in test.items()}


def write_dataset(
    stem: Path, rows: Sequence[tuple[str, str, str]], lines: Sequence[str], instructions: str
) -> dict[str, str]:
    stem.parent.mkdir(parents=True, exist_ok=True)
    data, memory = stem.with_suffix(".csv"), stem.with_suffix(".md")
    with data.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("input", "answer", "split"), *rows])
    memory.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"data": str(data), "memory": str(memory), "instructions": instructions}


def _by_intent(path: Path, rng: random.Random) -> Queries:
    queries = defaultdict(list)
    for row in csv.DictReader(io.StringIO(read_text(path))):
        queries[row["category"].lower().rstrip("?")].append(" ".join(row["text"].split()))
    return {intent: rng.sample(texts, len(texts)) for intent, texts in queries.items()}
