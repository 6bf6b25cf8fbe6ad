"""Robust statistics, which a minority of faulty rows cannot move: medians, the MAD, ranks and M-estimation."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Ints = NDArray[np.intp]

Number = TypeVar("Number", bound=np.number)

MAD_TO_SIGMA = 1.4826


def median(values: Floats) -> float:
    """The upper median, which is always one of the values; quicker than numpy's on small arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def distinct(values: NDArray[Number]) -> NDArray[Number]:
    """The different values in order, without gaps. numpy's `unique` hashes them, which takes ten times as long.

    >>> distinct(np.array([3, np.nan, 1, 3])).tolist()
    [1.0, 3.0]
    """
    ordered = np.sort(values)
    is_first = ordered == ordered
    is_first[1:] = ordered[1:] > ordered[:-1]
    return ordered.compress(is_first)


def row_medians(matrix: Floats) -> Floats:
    """The median of each row, ignoring gaps; a gap where there is nothing else."""
    if not matrix.shape[1]:
        return np.full(len(matrix), np.nan)
    middles: Ints = (matrix == matrix).sum(axis=1) // 2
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
    order = values.argsort()[: np.count_nonzero(values == values)]
    ordered, places = values[order], np.full(len(values), 0.5)
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    places[order] = np.repeat((edges[:-1] + edges[1:]) / 2 / max(1, len(order)), edges[1:] - edges[:-1])[: len(order)]
    return places


def cliffs_delta(first: Floats, second: Floats) -> Floats:
    """Along the last axis: how much more often a value of the first is above one of the second than below; 0 for gaps.

    >>> float(cliffs_delta(np.array([2.0, 4]), np.array([1.0, 3])))
    0.5
    """
    ours, theirs = first[..., :, None], second[..., None, :]
    signs = (ours > theirs).view(np.int8) - (ours < theirs).view(np.int8)
    return np.asarray(signs.sum(axis=(-2, -1), dtype=np.int32) / (first.shape[-1] * second.shape[-1]))


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's correlation; 0 where either side is constant."""
    first, second = first - first.mean(), second - second.mean()
    size = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / size) if size > 1e-12 else 0.0


def fit_robustly(
    design: NDArray[np.floating],
    target: Floats,
    penalty: Floats,
    rounds: int,
    least: float,
    start: Floats | None = None,
) -> Floats:
    """Penalised least squares, reweighted as for Cauchy errors so that far rows count for little.

    `least` bounds the spread from below, for a target on which most rows tie. `start` is a first guess.
    Each round solves for a correction, so single precision is enough for the `design`.
    """
    coefficients = np.zeros(design.shape[1]) if start is None else start
    for turn in range(0 if start is None else 1, rounds + 1):
        residuals = target - design @ coefficients.astype(design.dtype)
        weights = 1 / (1 + (residuals / (2 * max(spread(residuals), least))) ** 2) if turn else np.ones(len(target))
        weighted = design * np.sqrt(weights).astype(design.dtype)[:, None]
        slopes = (weights * residuals).astype(design.dtype) @ design - penalty @ coefficients
        coefficients = coefficients + np.linalg.solve(weighted.T @ weighted + penalty, slopes)
    return coefficients
