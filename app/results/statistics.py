"""Intervals for reports."""

from collections.abc import Sequence

import numpy as np


def mean_interval(values: Sequence[float], groups: Sequence[str] = ()) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean. For a paired interval, pass the differences.

    Values of one group, such as tasks that share a memory, are resampled together, unless there is only one group.
    """
    from scipy.stats import bootstrap

    index = np.unique(groups, return_inverse=True)[1] if len(set(groups)) > 1 else np.arange(len(values))
    if len(set(values)) < 2:
        return float(values[0]), float(values[0])
    low, high = bootstrap(
        (np.bincount(index, values), np.bincount(index)), lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
        paired=True, method="percentile", rng=0,
    ).confidence_interval  # fmt: skip
    return float(low), float(high)
