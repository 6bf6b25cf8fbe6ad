"""What the KPI should be in given conditions, and how far normal rows stray from that.

A generalised additive model for location and scale: penalised linear splines, fitted by iteratively reweighted least
squares with Cauchy weights, under a fitted link (`bend`), with a smearing correction from the median to the mean.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import EXPECTED, OBSERVED, TRIALS, Curve
from netwhy.columns import Column, Kpi
from netwhy.columns.glossary import quantity_of
from netwhy.columns.kpi import Scale
from netwhy.stats.additive import Additive, Design, Line, Steps, forward_selection
from netwhy.stats.frames import matrix, numbers, subsample
from netwhy.stats.robust import Floats, fit_robustly, median, spread

# Columns that the expectation adds, all in units of quality (see `Scale`).
QUALITY = "netwhy:quality"
RESIDUAL = "netwhy:residual"  # negative where the row is worse than expected
SPREAD = "netwhy:spread"
STATE = "netwhy:state"  # negative where the row's signal, load and the like are worse than usual
_SUM = "netwhy:sum"

FIT_ROWS = 12_000  # more do not move a few dozen coefficients
MANY_CONDITIONS, MOST_CONDITIONS, ROWS_SCREENED = 20, 60, 4000  # the time of a fit grows with their square
LEAST_SPREAD = 0.015
SPREAD_RANGE = (0.35, 4.0)  # of a row's spread against the usual one


class NetworkState(Struct, frozen=True):
    """The conditions that can themselves be at fault, as a signal can and the size of a test cannot."""

    columns: tuple[str, ...]
    usual: float  # their curves' sum on a typical row
    spread: float  # of STATE


class Expectation(Struct, frozen=True):
    """quality = bend(sum of a curve for each condition), give or take usual_spread * exp(another such sum)."""

    scale: Scale
    conditions: Additive
    bend: Additive  # lets the sum level off, as at a rate cap or at zero
    usual_spread: float
    log_spread: Additive
    to_mean: Line  # from the typical quality to that of the mean KPI, which skewed KPIs put apart
    usual_share: float | None = None  # for a share with known trials: what few trials are drawn towards
    state: NetworkState | None = None

    def annotate(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with EXPECTED, QUALITY, RESIDUAL, SPREAD and STATE."""
        own = self.conditions.only(self.state.columns if self.state else ()).predict(frame)
        others = self.conditions.without(self.state.columns if self.state else ()).predict(frame)
        usual = self.bend.predict(pl.DataFrame({_SUM: others + (self.state.usual if self.state else 0)}))
        centre, width = self.bend.predict(pl.DataFrame({_SUM: own + others})), self._width(frame, own + others)
        quality = _quality(frame, self.scale, self.usual_share)
        return frame.with_columns(
            pl.Series(EXPECTED, self._mean(centre)),
            pl.Series(QUALITY, quality, pl.Float32),
            pl.Series(RESIDUAL, quality - centre, pl.Float32),
            pl.Series(SPREAD, width, pl.Float32),
            pl.Series(STATE, centre - usual, pl.Float32),
        )

    def residuals(self, frame: pl.DataFrame) -> Floats:
        """RESIDUAL alone."""
        sums = pl.DataFrame({_SUM: self.conditions.predict(frame)})
        return _quality(frame, self.scale, self.usual_share) - self.bend.predict(sums)

    def moves(self, frame: pl.DataFrame) -> dict[str, Floats]:
        """For each condition: by how many spreads each row's expectation would move if it were a gap."""
        effects = [curve.effect(frame) for curve in self.conditions.curves]
        sums = self.conditions.base + sum(effects, np.zeros(len(frame)))
        centre, width = self.bend.predict(pl.DataFrame({_SUM: sums})), self._width(frame, sums)
        return {
            curve.column: (self.bend.predict(pl.DataFrame({_SUM: sums - effect + curve.effects[-1]})) - centre) / width
            for curve, effect in zip(self.conditions.curves, effects, strict=True)
        }

    def in_usual_state(self, annotated: pl.DataFrame) -> Floats:
        """The KPI that the rows would have with the signal, load and the like that are usual elsewhere."""
        return self._mean(numbers(annotated[QUALITY] - annotated[RESIDUAL] - annotated[STATE]))

    def curves(self, sample: pl.DataFrame) -> list[Curve]:
        """Each condition's effect in the KPI's units, the strongest first."""
        effects = [curve.effect(sample) for curve in self.conditions.curves]
        usual = median(self.conditions.base + sum(effects, np.zeros(len(sample))))
        drawn = []
        for curve, effect in sorted(zip(self.conditions.curves, effects, strict=True), key=lambda pair: -pair[1].std()):
            sums = pl.DataFrame({_SUM: usual + np.asarray(curve.effects[:-1]) - median(effect)})
            at = curve.knots if isinstance(curve, Line) else curve.levels
            drawn.append(Curve(curve.column, at, self._mean(self.bend.predict(sums)).tolist()))
        return drawn

    def _width(self, frame: pl.DataFrame, sums: Floats) -> Floats:
        logs = self.log_spread.predict(frame.hstack([pl.Series(_SUM, sums)]))
        return np.asarray(self.usual_spread * np.exp(logs).clip(*SPREAD_RANGE))

    def _mean(self, centre: Floats) -> Floats:
        return self.scale.value(centre + np.interp(centre, self.to_mean.knots, self.to_mean.effects))


def fit_expectation(normal: pl.DataFrame, kpi: Kpi, conditions: Sequence[Column]) -> Expectation:
    """Learn from rows that are mostly normal. Faults on up to about a third of them do not move it."""
    needed = [OBSERVED, *(column.name for column in conditions), *{TRIALS}.intersection(normal.columns)]
    normal = subsample(normal.select(needed), FIT_ROWS)
    observed = numbers(normal[OBSERVED])
    scale = Scale.fit(kpi, observed)
    usual_share = None
    if kpi.ceiling and TRIALS in normal.columns:
        usual_share = float(
            np.clip(median(observed) / 2 + observed.mean() / 2, 1e-5 * kpi.ceiling, (1 - 1e-5) * kpi.ceiling)
        )
        scale = Scale("odds", kpi.sign, 1e-6 * kpi.ceiling, kpi.ceiling)
    quality = _quality(normal, scale, usual_share)
    least = _least_spread(observed, quality)

    conditions = _most_telling(conditions, normal, quality)
    curves = [(Steps if column.kind == "category" else Line).over(normal[column.name]) for column in conditions]
    design = Design(curves, normal)
    summed = _fit_sum(design, quality, least, {column.name for column in conditions if _one_way(column)})
    normal = normal.with_columns(pl.Series(_SUM, summed.predict(normal)))
    bend = _fit_bend(normal, quality, least)
    residuals = quality - bend.predict(normal)
    freedom = max(0.3, 1 - 0.7 * design.matrix.shape[1] / len(normal))  # residuals of a fit understate the noise
    usual_spread = max(spread(residuals) / freedom**0.5, least)

    sizes = [Line.over(normal[name]) for name in (_SUM, TRIALS) if name in normal.columns]
    log_spread = _fit_log_spread(Design([*curves, *sizes], normal), residuals / usual_spread)
    # Where most rows tie, the others are no outliers but what makes the mean.
    ordinary = (residuals > -4 * usual_spread) | (least > LEAST_SPREAD)
    to_mean = _fit_to_mean(scale, (quality - residuals)[ordinary], observed[ordinary])
    return Expectation(scale, summed, bend, usual_spread, log_spread, to_mean, usual_share)


def _most_telling(conditions: Sequence[Column], normal: pl.DataFrame, quality: Floats) -> Sequence[Column]:
    """All of a few conditions. Of many numbers, those that a forward selection takes."""
    measured = [column.name for column in conditions if column.kind != "category"]
    if len(measured) <= MANY_CONDITIONS:
        return conditions
    step = len(normal) // ROWS_SCREENED + 1
    chosen = forward_selection(matrix(normal.gather_every(step), measured), quality[::step], MOST_CONDITIONS)
    names = {measured[place] for place in chosen}
    return [column for column in conditions if column.kind == "category" or column.name in names]


def _fit_to_mean(scale: Scale, centres: Floats, observed: Floats) -> Line:
    bands = np.array_split(np.argsort(centres, kind="stable"), int(np.clip(len(centres) // 1000, 1, 8)))
    means = np.array([[observed[band].mean(), scale.value(centres[band]).mean()] for band in bands])
    actual, typical = scale.quality(means).T
    return Line(_SUM, [float(centres[band].mean()) for band in bands], (actual - typical).tolist())


def _quality(frame: pl.DataFrame, scale: Scale, usual_share: float | None) -> Floats:
    observed = numbers(frame[OBSERVED])
    if usual_share is not None:
        # As if each row had further trials at the usual rate, enough for half a failure: 1 in 2 then says little.
        prior = 0.5 * scale.ceiling / min(usual_share, scale.ceiling - usual_share)
        trials = np.fmax(numbers(frame[TRIALS]), 0)
        observed = (observed * trials + usual_share * prior) / (trials + prior)
    return scale.quality(observed)


def _least_spread(observed: Floats, quality: Floats) -> float:
    """Where many rows tie (no loss, full success), the median deviation is zero and says nothing of the rest."""
    commonest = np.unique(observed, return_counts=True)[1].max() / len(observed)
    return max(LEAST_SPREAD, float(quality.std() * np.interp(commonest, [0.3, 0.5], [0, 0.8])))


def _fit_sum(design: Design, quality: Floats, least: float, steady: set[str]) -> Additive:
    """The noisier the KPI, the more the curves are held straight and level.

    Distance and speed go with place, so their curves may not dip to take in a fault at one place.
    """
    coefficients = fit_robustly(design.matrix, quality, design.penalty(0.1, 1), 0, least)
    noise = max(spread(quality - design.predict(coefficients)), least)
    penalty = design.penalty(size=(noise / 0.6) ** 2, bends=(noise / 0.25) ** 2)
    for rounds in (1, 1, 4):
        penalty += design.reversals(coefficients, steady)
        coefficients = fit_robustly(design.matrix, quality, penalty, rounds, least, start=coefficients)
    return design.model(coefficients)


def _one_way(column: Column) -> bool:
    quantity = quantity_of(column.quantity)
    return bool(quantity and quantity.one_way)


def _fit_bend(normal: pl.DataFrame, quality: Floats, least: float) -> Additive:
    """A small correction to the identity, which goes on as the identity beyond the sums that were seen."""
    line, sums = Line.over(normal[_SUM]), numbers(normal[_SUM])
    design = Design([line], normal)
    correction = fit_robustly(
        design.matrix, quality - sums, design.penalty(3, 1), 3, least, np.zeros(design.matrix.shape[1])
    )
    knots = np.array([line.knots[0] - 10, *line.knots, line.knots[-1] + 10])
    effects = knots + np.pad(correction[1:-1], 1, mode="edge")
    return Additive(float(correction[0]), [Line(_SUM, knots.tolist(), [*effects.tolist(), 0.0])])


def _fit_log_spread(design: Design, deviations: Floats) -> Additive:
    """A gamma regression of the deviations' sizes, cut off so that faults do not widen it."""
    basis = design.matrix
    normal_equations = basis.T @ basis + design.penalty(size=60, bends=100)
    coefficients = np.zeros(basis.shape[1])
    for _ in range(3):
        current = design.predict(coefficients)
        sizes = np.minimum(np.abs(deviations) * np.exp(-current), 2.5) + 1e-6
        wanted = current + 1.3 * (sizes / sizes.mean() - 1)
        coefficients = np.linalg.solve(normal_equations, wanted.astype(basis.dtype) @ basis)
    return design.model(coefficients)
