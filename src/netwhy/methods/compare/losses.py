"""How much worse a set of rows is than the first side leads one to expect, and how sure that is.

Measurements go by the one search's likelihood ratios, under the first side's own residuals as the null. Counts of
failures go by a negative binomial likelihood, so that 2 in 3 says less than 2,000 in 3,000.
"""

from typing import Protocol, Self

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from netwhy.causes.study import EXPECTED, OBSERVED
from netwhy.search.expectation import LEAST_SPREAD
from netwhy.search.likelihood import GRADES, LikelihoodRatios, grade, residuals_of_grades
from netwhy.search.scope_search import TERM_DISCOUNT
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, median, spread

EVENTS, DUE = "netwhy:events", "netwhy:due"  # failures, and how many the first side's rates would give
LEAST_LOSS = 0.1  # in quality: a tenth of a rate, or a tenth more failures
LEAST_OVERDISPERSION = 0.02  # of a rate, however many trials: it wanders by a seventh

_DUE_STEP, _RATIO_STEP = 0.35, 0.07
_DUES = np.exp(np.arange(-18, 42) * _DUE_STEP)
_RATIOS = np.append(0, np.exp(np.arange(-55, 105) * _RATIO_STEP))
_FACTORS = np.geomspace(1.2, 80, 13)[:, None]


class Losses(Protocol):
    """A loss is in quality (see `Scale`), and positive in the `direction` sought: 1 for worse, -1 for better."""

    @property
    def direction(self) -> int: ...

    @property
    def common(self) -> float: ...

    @property
    def discount(self) -> float: ...

    @property
    def wander(self) -> float:
        """The variance of the loss in one row, however many trials it has."""

    def size(self, loss: float) -> float:
        """What a loss comes to for each unit of the second of `addends`."""

    @property
    def value(self) -> pl.Expr:
        """What differs in its mean where all rows have changed."""

    def grades(self, frame: pl.DataFrame) -> NDArray[np.uint16]: ...

    def tables(self) -> tuple[Floats, Floats]:
        """By grade: the log-likelihood ratios of each size of loss, and the residual."""

    def addends(self) -> list[pl.Expr]:
        """Three columns whose sums over any rows give their `loss`."""

    def loss(self, sums: Floats) -> tuple[Floats, Floats]:
        """The loss, and its variance if the rows were independent. The last axis of `sums` holds the three."""

    def beyond(self, common: float) -> Self:
        """The same, for what is lost beyond this."""

    def turned(self) -> Self:
        """The same in the other direction."""


class Measured(Struct, frozen=True):
    residual: str
    width: pl.Expr  # each row's spread
    usual_spread: float
    null: tuple[Floats, Floats]  # residuals where nothing has changed, and their spreads
    direction: int = 1
    common: float = 0
    discount: float = TERM_DISCOUNT

    @classmethod
    def of(cls, null: pl.DataFrame, residual: str, width: str | None) -> "Measured":
        residuals = numbers(null[residual]) - median(numbers(null[residual]))
        widths = numbers(null[width]) if width else np.ones(len(null))
        ratios = residuals / widths
        usual = max(max(spread(ratios), 0.5 * float(ratios.std())) * median(widths), LEAST_SPREAD)
        own = pl.col(width) * usual / median(widths) if width else pl.repeat(usual, pl.len())
        return cls(residual, own, usual, (residuals, widths * usual / median(widths)))

    @property
    def wander(self) -> float:
        return max(float(self.null[0].var()), LEAST_SPREAD**2)

    def size(self, loss: float) -> float:
        return loss

    @property
    def value(self) -> pl.Expr:
        return pl.col(self.residual).cast(pl.Float64)

    def grades(self, frame: pl.DataFrame) -> NDArray[np.uint16]:
        residuals = self.direction * numbers(frame[self.residual]) + self.common
        return grade(residuals, numbers(frame.select(self.width).to_series()), self.usual_spread)

    def ratios(self) -> LikelihoodRatios:
        counts = np.bincount(grade(self.direction * self.null[0], self.null[1], self.usual_spread), minlength=GRADES)
        least = min(max(1.5 * self.usual_spread, LEAST_LOSS), 2 * LEAST_LOSS)
        return LikelihoodRatios.fit(counts.astype(float), self.usual_spread, least)

    def tables(self) -> tuple[Floats, Floats]:
        return self.ratios().steady, residuals_of_grades(self.usual_spread)

    def addends(self) -> list[pl.Expr]:
        return [pl.col(self.residual).cast(pl.Float64), pl.repeat(1.0, pl.len()), pl.repeat(self.wander, pl.len())]

    def loss(self, sums: Floats) -> tuple[Floats, Floats]:
        rows = np.maximum(sums[..., 1], 1e-9)
        return -self.direction * sums[..., 0] / rows - self.common, sums[..., 2] / rows**2

    def beyond(self, common: float) -> Self:
        return replace(self, common=self.common + common)

    def turned(self) -> Self:
        return replace(self, direction=-self.direction, common=-self.common)


class Counted(Struct, frozen=True):
    """variance = clustering * (mean + overdispersion * mean^2)"""

    overdispersion: float
    clustering: float
    direction: int = 1
    common: float = 0
    discount: float = 1  # the likelihood itself says whether a further term is needed

    @classmethod
    def of(cls, *sides: pl.DataFrame) -> "Counted":
        """From the calmer side: most rows of the second are as they were, and the first may have had trouble too."""
        return min((cls._of(side) for side in sides if len(side)), key=lambda one: one.wander)

    @classmethod
    def _of(cls, null: pl.DataFrame) -> "Counted":
        events, due = numbers(null[EVENTS]), np.maximum(numbers(null[DUE]), 1e-9)
        large, overdispersion = due >= 10, LEAST_OVERDISPERSION
        if large.sum() >= 10:
            logs = np.log((events[large] + 0.5) / due[large])
            overdispersion = max(overdispersion, spread(logs - median(logs)) ** 2 - median(1 / due[large]))
        pearson = (events - due) ** 2 / (due + overdispersion * due**2)
        few = (due > 0.1) & ~large  # where one user's failures, or one burst, make much of a count
        return cls(overdispersion, max(1, float(np.minimum(pearson[few], 25).sum() / max(1, few.sum()))))

    @property
    def wander(self) -> float:
        return self.clustering * self.overdispersion

    def size(self, loss: float) -> float:
        return abs(float(np.expm1(self.direction * loss)))

    @property
    def value(self) -> pl.Expr:
        return pl.col(OBSERVED) - pl.col(EXPECTED)

    def grades(self, frame: pl.DataFrame) -> NDArray[np.uint16]:
        events, due = numbers(frame[EVENTS]), np.maximum(numbers(frame[DUE]) * self._factor, _DUES[0])
        size = np.rint(np.log(due / _DUES[0]) / _DUE_STEP).clip(0, len(_DUES) - 1)
        ratio = 1 + np.rint(np.log(np.maximum(events / due, _RATIOS[1]) / _RATIOS[1]) / _RATIO_STEP)
        return np.asarray(size * len(_RATIOS) + (events > 0) * ratio.clip(0, len(_RATIOS) - 1), np.uint16)

    def tables(self) -> tuple[Floats, Floats]:
        due, events = np.repeat(_DUES, len(_RATIOS)), np.outer(_DUES, _RATIOS).ravel()
        shape, factors = 1 / self.overdispersion, _FACTORS**self.direction
        gains = events * np.log(factors) - (events + shape) * np.log((shape + factors * due) / (shape + due))
        return np.maximum(gains / self.clustering, -500), np.zeros(len(due))

    def addends(self) -> list[pl.Expr]:
        return [pl.col(EVENTS), pl.col(DUE), pl.col(DUE) ** 2]

    def loss(self, sums: Floats) -> tuple[Floats, Floats]:
        events, due = sums[..., 0] + 0.5, sums[..., 1] * self._factor + 0.5
        log = np.log(events / due)
        # The variance at which a z-test gives what Poisson's likelihood ratio does.
        poisson = np.where(np.abs(log) < 0.01, 1 / due, log**2 / np.maximum(2 * (events * log - events + due), 1e-9))
        return self.direction * log, self.clustering * (poisson + self._wandering(sums))

    def variance_between(self, first: Floats, second: Floats) -> float:
        """Likewise for two samples. A small count on one side is vague, and yet rules out a large one on the other."""
        events, due = np.array([first[0], second[0]]) + 0.5, np.array([first[1], second[1] * self._factor]) + 0.5
        logs = np.log(events / due)
        log, nats = logs[1] - logs[0], events @ (logs - np.log(events.sum() / due.sum()))
        poisson = (1 / events).sum() if abs(log) < 0.01 else log**2 / (2 * nats)
        return float(self.clustering * (poisson + self._wandering(first) + self._wandering(second)))

    def _wandering(self, sums: Floats) -> Floats:
        return self.overdispersion * sums[..., 2] / (sums[..., 1] + 0.5) ** 2

    def beyond(self, common: float) -> Self:
        return replace(self, common=self.common + common)

    def turned(self) -> Self:
        return replace(self, direction=-self.direction, common=-self.common)

    @property
    def _factor(self) -> float:
        return float(np.exp(self.direction * self.common))
