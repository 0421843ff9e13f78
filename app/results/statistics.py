"""Intervals and scores for reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def mean_interval(values: Sequence[float], resamples: int = 10_000) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean. For a paired interval, pass the differences."""
    means = np.random.default_rng(0).choice(values, (resamples, len(values))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def f1_by_label(truth: Sequence[str], found: Sequence[str]) -> dict[str, float]:
    """F1 for each true label. An answer outside those labels counts as a miss."""
    pairs = list(zip(truth, found, strict=True))
    return {
        label: 2 * pairs.count((label, label)) / (truth.count(label) + found.count(label))
        for label in dict.fromkeys(truth)
    }
