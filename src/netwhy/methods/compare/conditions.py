"""What conditions alone make of the KPI, and which of them account for a difference between two sets of rows.

The expectation is fitted to both sides with a term for the side (a pooled Oaxaca-Blinder decomposition), so that its
curves come from variation within each side. A difference is divided among the columns by Aumann-Shapley values.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.comparison import Step
from netwhy.causes.study import EXPECTED, OBSERVED, SECOND, weight_of
from netwhy.columns import Column, Kpi
from netwhy.methods.compare.sides import IS_SECOND, Amount, mean_of
from netwhy.render.text import percent
from netwhy.search.expectation import Expectation, fit_expectation
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, correlation

BY_CONDITIONS = "netwhy:by_conditions"  # the first side's mean KPI in the row's conditions
ROWS_IN_A_BAND = 400


class ConditionModel(Struct, frozen=True):
    expectation: Expectation
    amount: Amount
    bands: tuple[Floats, Floats]  # expected amounts, and by what the first side's mean differs from each

    @classmethod
    def fit(cls, sample: pl.DataFrame, kpi: Kpi, conditions: Sequence[Column]) -> "ConditionModel":
        side = [Column(SECOND, "condition", "category", "")] * bool(conditions)
        return cls.calibrated(fit_expectation(sample, kpi, [*conditions, *side]), sample.filter(~IS_SECOND), kpi)

    @classmethod
    def calibrated(cls, expectation: Expectation, first: pl.DataFrame, kpi: Kpi) -> "ConditionModel":
        """The expectation leaves out abnormal rows, but the means of the sides have them."""
        amount = Amount.of(kpi, numbers(first[OBSERVED]))
        observed, expected = (amount.converted(numbers(expectation.annotate(first)[n])) for n in (OBSERVED, EXPECTED))
        weights = first.select(weight_of(first)).to_series().to_numpy() + 1e-12
        edges = np.quantile(expected, np.linspace(0, 1, np.clip(len(first) // ROWS_IN_A_BAND, 1, 6), endpoint=False))
        band = np.unique(np.searchsorted(edges, expected, side="right"), return_inverse=True)[1]
        actual, due = (np.bincount(band, weights * own) / np.bincount(band, weights) for own in (observed, expected))
        return cls(expectation, amount, (due, actual / np.maximum(due, 1e-300) if amount.multiplies else actual - due))

    def annotate(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With the expectation's columns as the first side would have them, and BY_CONDITIONS."""
        annotated = self.expectation.annotate(frame.with_columns(pl.lit(False).alias(SECOND)))
        return annotated.with_columns(frame[SECOND], self.by_conditions(annotated))

    def by_conditions(self, annotated: pl.DataFrame) -> pl.Series:
        """From the EXPECTED that the expectation has given these rows."""
        due = self.amount.converted(numbers(annotated[EXPECTED]))
        correction = np.interp(due, *self.bands)
        mean = self.amount.converted(due * correction if self.amount.multiplies else due + correction)
        return pl.Series(BY_CONDITIONS, mean)

    def effects(self, frame: pl.DataFrame) -> dict[str, Floats]:
        """Each condition's term in the expectation's sum."""
        curves = self.expectation.conditions.curves
        return {curve.column: curve.effect(frame) for curve in curves if curve.column != SECOND}

    def sizes(self, first: pl.DataFrame, second: pl.DataFrame, total: float) -> dict[str, float]:
        """Each condition's part of `total`, the difference in BY_CONDITIONS. The frames are annotated samples."""
        both = pl.concat([first, second], how="diagonal_relaxed")
        effects = self.effects(both)
        if not effects:
            return {}
        weights = both.select(weight_of(both)).to_series().to_numpy() + 1e-12
        ours, theirs = weights[: len(first)], weights[len(first) :]
        signed = np.concatenate([-ours / ours.sum(), theirs / theirs.sum()])
        moves = np.array([own - np.average(own[: len(first)], weights=ours) for own in effects.values()])
        moved, values = moves.sum(axis=0), numbers(both[BY_CONDITIONS])
        order = np.argsort(moved)
        origin = np.interp(0, moved[order], values[order])
        slopes = np.divide(values - origin, moved, out=np.zeros(len(moved)), where=np.abs(moved) > 1e-6)
        sizes = moves @ (signed * slopes)
        shares = np.abs(sizes) + 1e-12
        sizes += (total - sizes.sum()) * shares / shares.sum()  # what the samples miss
        # Of two columns that measure much the same, the fit may turn one against its nature to sharpen the other.
        contrary = np.array([correlation(own, moved) < 0 for own in moves])
        for place in np.flatnonzero(contrary) if not contrary.all() else ():
            closeness = np.abs([correlation(moves[place], own) for own in moves]) * ~contrary
            sizes[closeness.argmax()] += sizes[place]
            sizes[place] = 0
        return dict(zip(effects, sizes.tolist(), strict=True))


def steps(sizes: dict[str, float], first: pl.DataFrame, second: pl.DataFrame, columns: Sequence[Column]) -> list[Step]:
    """The largest first."""
    kinds = {column.name: column.kind for column in columns}
    return [
        Step(name, size, *(_commonest if kinds[name] == "category" else _means)(first, second, name))
        for name, size in sorted(sizes.items(), key=lambda pair: -abs(pair[1]))
    ]


def _means(first: pl.DataFrame, second: pl.DataFrame, name: str) -> list[float | None]:
    def mean(known: pl.DataFrame) -> float:
        return float(numbers(known[name]).mean()) if np.isnan(weighted := mean_of(known, name)) else weighted

    return [mean(side.drop_nulls(name)) if side[name].count() else None for side in (first, second)]


def _commonest(first: pl.DataFrame, second: pl.DataFrame, name: str) -> list[str | None]:
    """With its share, where both sides have the same."""
    sides = [side[name].drop_nulls().cast(pl.String) for side in (first, second)]
    modes = [str(side.mode().min()) if len(side) else None for side in sides]
    if modes[0] is None or modes[0] != modes[1]:
        return modes
    return [f"{percent(int((side == modes[0]).sum()) / len(side))} {modes[0]}" for side in sides]
