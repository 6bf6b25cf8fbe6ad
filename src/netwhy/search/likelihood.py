"""Log-likelihood ratios of "degraded" against "normal": location shifts of an empirical null (a kernel density).

Rows are sorted into *grades* by their deviation and spread, so that any set of rows is summed up by a histogram,
and any statistic of a row is a look-up.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from netwhy.search.expectation import SPREAD_RANGE
from netwhy.stats.robust import Floats

_STEP = 0.1
_POSITIONS = np.arange(-62, 31) * _STEP  # asinh(z / 1.5): fine near zero, and reaching z = -370
_Z = 1.5 * np.sinh(_POSITIONS)
_WIDTHS = 1.5 * np.cosh(_POSITIONS) * _STEP
SPREAD_BINS = 9
_SPREADS = np.geomspace(*SPREAD_RANGE, SPREAD_BINS)
USUAL_SPREAD_BIN = int(np.abs(_SPREADS - 1).argmin())
GRADES = len(_SPREADS) * len(_Z)
DEVIATIONS = np.tile(_Z, len(_SPREADS))  # each grade's residual, in spreads

SHIFTS = 4  # sizes of degradation tried
SPARED = 0.04  # the share of a fault's rows that may look normal
INTERMITTENT = np.array([[0.12], [0.35]])  # shares of its rows that an intermittent fault may hit


def grade(residuals: Floats, spreads: Floats, usual_spread: float) -> NDArray[np.uint16]:
    position = (np.arcsinh(residuals / spreads / 1.5) - _POSITIONS[0]) / _STEP
    breadth = np.log(spreads / usual_spread / _SPREADS[0]) / np.log(_SPREADS[1] / _SPREADS[0])
    grades = np.rint(breadth.clip(0, len(_SPREADS) - 1)) * len(_Z) + np.rint(position.clip(0, len(_Z) - 1))
    return np.asarray(grades, np.uint16)


def residuals_of_grades(usual_spread: float) -> Floats:
    return np.outer(_SPREADS * usual_spread, _Z).ravel()


class LikelihoodRatios(Struct, frozen=True):
    """Log-likelihood ratios by grade. Each has a mean exponential of 1 over the rows that it was fitted to, so a set
    of them drawn by chance reaches a sum of s with a probability of exp(-s) at most."""

    steady: Floats  # a row for each size of degradation
    mixed: Floats  # degraded by any of those sizes
    intermittent: Floats  # a row for each share

    @classmethod
    def fit(cls, counts: Floats, usual_spread: float, least_shift: float) -> "LikelihoodRatios":
        """Take "normal" to be the histogram `counts`, with all its tails: unexplained faults are no surprise."""
        residuals = residuals_of_grades(usual_spread)
        order = np.argsort(residuals)
        deepest = -residuals[order][np.searchsorted(np.cumsum(counts[order]), 0.01 * counts.sum())]
        smallest = 1.6 * least_shift
        shifts = np.geomspace(smallest, max(min(deepest, 3), 4.5 * smallest), SHIFTS)

        density = _density(counts.reshape(-1, len(_Z)).sum(axis=0))
        moved = (shifts[:, None] / (_SPREADS * usual_spread))[..., None]
        blur = np.sqrt(1 + (0.25 * moved) ** 2)  # a fault does not hit every row equally hard
        ratios = np.exp(np.interp((_Z + moved) / blur, _Z, np.log(density))) / blur / density
        ratios = np.maximum.accumulate(ratios[..., ::-1], axis=-1)[..., ::-1]  # worse never speaks less for a fault
        ratios /= (ratios * density * _WIDTHS).sum(axis=-1, keepdims=True)
        ratios = ratios.reshape(SHIFTS, GRADES)
        return cls(
            np.log(SPARED + (1 - SPARED) * ratios),
            np.log(SPARED + (1 - SPARED) * ratios.mean(axis=0)),
            np.log(1 - INTERMITTENT + INTERMITTENT * ratios[1:].mean(axis=0)),
        )


def _density(counts: Floats) -> Floats:
    """The smoothed density of z, with a heavy-tailed floor worth a few rows so that no ratio is infinite."""
    width = max(0.12, 0.75 * counts.sum() ** -0.2)
    kernel = np.exp(-0.5 * (np.subtract.outer(_POSITIONS, _POSITIONS) / width) ** 2)
    floor = np.exp(-0.7 * np.abs(_POSITIONS))
    mass = (kernel / kernel.sum(axis=0)) @ counts + (2 + 0.002 * counts.sum()) * floor / floor.sum()
    return np.asarray(mass / mass.sum() / _WIDTHS)
