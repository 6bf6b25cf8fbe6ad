"""How far the mean of an autocorrelated series may lie from its process's mean.

The series is taken for an AR(1) process plus white noise. A short series says little about how long its memory is,
and a point estimate gives intervals that are too narrow. So the memory is integrated out: a grid of models is weighed
by the Whittle likelihood of the series' cosine transform, and errors are drawn from the resulting mixture of Student's
t distributions.
"""

import numpy as np

from netwhy.stats.robust import Floats

DRAWS = 4000
MOST_POINTS = 128  # a longer series is summed into this many batches
LONGEST_MEMORY = 32  # in points
MOST_FREQUENCIES = 32  # the lowest; the others say little of a mean, and batching bends them
_PERSISTENT_SHARES = np.array([0.5, 0.85, 1])  # of the variance


def errors_of_mean(series: Floats, rng: np.random.Generator, length: float | None = None) -> Floats:
    """Draws of the error in the mean of `series`, or in that of `length` further points of the same process.

    >>> rng = np.random.default_rng(0)
    >>> round(float(errors_of_mean(rng.normal(0, 1, 100), rng).std()), 1)
    0.1
    """
    points = len(series)
    frequencies = np.pi * np.arange(1, min(points, MOST_FREQUENCIES + 1)) / points
    power = 2 / points * (np.cos(np.outer(frequencies, np.arange(points) + 0.5)) @ series) ** 2
    if not power.any():
        return np.zeros(DRAWS)
    memories = np.geomspace(0.7, min(points, LONGEST_MEMORY), 8)
    rho, share = (grid.reshape(-1, 1) for grid in np.meshgrid(np.exp(-1 / memories), _PERSISTENT_SHARES))
    rho, share = np.vstack([[0], rho]), np.vstack([[0], share])
    prior = np.append(2 * (len(rho) - 1), np.ones(len(rho) - 1))  # mostly no memory, and no length before another
    spectra = 1 - share + share * (1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(frequencies))
    scales = (power / spectra).mean(axis=1)
    fit = -0.5 * (np.log(spectra).sum(axis=1) + len(power) * np.log(scales))
    posterior = prior * np.exp(fit - fit.max())

    length = length or points
    lags = np.arange(1, int(length))
    variances = scales * (1 + 2 * (share * rho**lags) @ (1 - lags / length)) / length
    drawn = rng.choice(variances, DRAWS, p=posterior / posterior.sum())
    return np.asarray(np.sqrt(drawn) * rng.standard_t(len(power), DRAWS))


def errors_of_sum(terms: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the error in a sum of independent terms, such as the totals of clusters."""
    if len(terms) < 2:
        return np.zeros(DRAWS)
    return np.asarray(np.sqrt(len(terms)) * terms.std(ddof=1) * rng.standard_t(len(terms) - 1, DRAWS))


def half_width(errors: Floats) -> float:
    """Of the 95% interval."""
    return float(np.quantile(np.abs(errors), 0.95))


def batched(values: Floats, most: int = MOST_POINTS) -> Floats:
    """Sums along the first axis over at most so many runs of equal length; the last may be shorter."""
    return np.asarray(np.add.reduceat(values, np.arange(0, len(values), -(-len(values) // most)), axis=0))
