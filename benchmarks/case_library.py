"""A library of past cases, too large for a prompt, from Banking77, whose queries PolyAI labelled (CC BY 4.0)."""

import random
from itertools import islice
from pathlib import Path

from agmr.interp.envs.extras import in_turns
from agmr.interp.errors import InputError
from benchmarks.banking import CASES_INSTRUCTIONS, banking_queries, write_dataset

_ROWS_EACH = 4  # of each intent in each split
_MOST_CASES = 2000  # beyond this, the rarest intent has no queries left for the rows


def write_cases(data: Path, folder: Path, entries: int = 1000, seed: int = 0) -> dict[str, str]:
    """Write a memory of `entries` cases and its dataset into `folder`, and return the options of `--env dataset`.

    All 77 intents take turns. Test rows come from Banking77's test file, and all else from its training file.
    """
    if not 1 <= entries <= _MOST_CASES:
        raise InputError(f"a library of cases has from 1 to {_MOST_CASES} entries, not {entries}")
    rng = random.Random(f"library/{seed}")
    train, test = banking_queries(data, rng)
    rows = [
        (pool[intent].pop(), intent, split)
        for split, pool in (("train", train), ("dev", train), ("test", test))
        for intent in sorted(train) * _ROWS_EACH
    ]
    asked = {text.lower() for text, _, _ in rows}
    cases = ([f"- {text} -> {intent}" for text in own if text.lower() not in asked] for intent, own in train.items())
    lines = list(islice(in_turns(cases), entries))
    rng.shuffle(lines)
    return write_dataset(folder / f"library-{seed}", rows, lines, CASES_INSTRUCTIONS)
