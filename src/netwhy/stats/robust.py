"""Robust statistics, which a minority of faulty rows cannot move: medians, the MAD, ranks and M-estimation."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Ints = NDArray[np.intp]

MAD_TO_SIGMA = 1.4826


def median(values: Floats) -> float:
    """The upper median, which is always one of the values; quicker than numpy's on small arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def row_medians(matrix: Floats) -> Floats:
    """The median of each row, ignoring gaps; a gap where there is nothing else."""
    if not matrix.shape[1]:
        return np.full(len(matrix), np.nan)
    middles: Ints = np.count_nonzero(~np.isnan(matrix), axis=1) // 2
    return np.sort(matrix, axis=1)[np.arange(len(matrix)), middles]


def quantiles(values: Floats, shares: Floats | list[float]) -> Floats:
    """Quantiles that are always among the values. `values` has no gaps and is not empty."""
    ordered = np.sort(values)
    places: Ints = np.rint(np.asarray(shares) * (len(ordered) - 1)).astype(np.intp)
    return ordered[places]


def spread(deviations: Floats) -> float:
    """The standard deviation, judged from the median distance from zero."""
    return MAD_TO_SIGMA * median(np.abs(deviations))


def ranks(values: Floats) -> Floats:
    """Each value's place among the others, from 0 to 1. Ties share a place, and gaps take the middle.

    >>> ranks(np.array([30, 10, np.nan, 10, 20])).tolist()
    [0.875, 0.25, 0.5, 0.25, 0.625]
    """
    known = ~np.isnan(values)
    _, group, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    places = np.full(len(values), 0.5)
    places[known] = ((np.cumsum(counts) - counts / 2) / max(1, known.sum()))[group]
    return places


def cliffs_delta(first: Floats, second: Floats) -> Floats:
    """Along the last axis: how much more often a value of the first is above one of the second than below; 0 for gaps.

    >>> float(cliffs_delta(np.array([2.0, 4]), np.array([1.0, 3])))
    0.5
    """
    return np.asarray(np.nan_to_num(np.sign(first[..., :, None] - second[..., None, :]).mean(axis=(-2, -1))))


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's correlation; 0 where either side is constant."""
    first, second = first - first.mean(), second - second.mean()
    size = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / size) if size > 1e-12 else 0.0


def fit_robustly(
    design: Floats, target: Floats, penalty: Floats, rounds: int, least: float, start: Floats | None = None
) -> Floats:
    """Penalised least squares, reweighted as for Cauchy errors so that far rows count for little.

    `least` bounds the spread from below, for a target on which most rows tie. `start` is a first guess.
    """
    coefficients = np.linalg.solve(design.T @ design + penalty, design.T @ target) if start is None else start
    for _ in range(rounds):
        residuals = target - design @ coefficients
        roots = 1 / np.hypot(1, residuals / (2 * max(spread(residuals), least)))
        weighted = design * roots[:, None]
        coefficients = np.linalg.solve(weighted.T @ weighted + penalty, weighted.T @ (target * roots))
    return np.asarray(coefficients, np.float64)
