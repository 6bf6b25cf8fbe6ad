"""Which column is the KPI, which way is better, and the scale on which it is modelled."""

import math
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct, structs

from netwhy.columns.column import Column, Kpi
from netwhy.columns.glossary import look_up, quantity_of, says
from netwhy.columns.profile import Profile
from netwhy.columns.standard_kpis import standard_unit
from netwhy.errors import NetwhyError
from netwhy.stats.robust import Floats, median, quantiles, spread
from netwhy.tables import Formula
from netwhy.tables.names import words

_PERCENT_WORDS = {"pct", "percent", "percentage", "perc"}
_FRACTION_WORDS = {"ratio", "share", "fraction"}


def obvious_kpi(sample: pl.DataFrame) -> str:
    """The one column that the glossary ranks best as a KPI; the downlink's, where the uplink has one too."""
    numeric = [series.name for series in sample if series.dtype.is_numeric() and series.null_count() < len(series)]
    ranked = []
    for name in numeric:
        quantity = quantity_of(next(iter(look_up(name)), None))
        if quantity and quantity.kpi:
            ranked.append(((quantity.kpi, says(name, "uplink")), name))
    ranked.sort(key=lambda entry: entry[0])
    if len(numeric) == 1:
        return numeric[0]
    if len(ranked) == 1 or (ranked and ranked[0][0] < ranked[1][0]):
        return ranked[0][1]
    if not numeric:
        raise NetwhyError("No column holds numbers, so there is no KPI. `netwhy columns` shows how the file was read.")
    candidates = [name for _, name in ranked] or numeric
    listed = ", ".join(candidates[:12]) + ", ..." * (len(candidates) > 12)
    raise NetwhyError(f"It is not obvious which column is the KPI. Pass --kpi with one of: {listed}")


def describe_kpi(column: Column, series: pl.Series, lower_is_better: bool | None, formula: Formula | None) -> Kpi:
    """The KPI's direction, and whether it is a share or in decibels."""
    if not (series.dtype.is_numeric() or series.dtype == pl.Boolean or series.null_count() == len(series)):
        value = str(series.drop_nulls()[0])[:40]
        raise NetwhyError(
            f"The KPI {column.name!r} does not hold numbers (one value is {value!r}). "
            f"For the share of rows with a value, give a formula such as `{column.name} = '{value}'`. "
            "If the text stands for gaps, name it with --missing."
        )
    quantity = quantity_of(column.quantity)
    decibels = bool(quantity and quantity.decibels) or bool({"db", "dbm"} & set(words(column.name)))
    ceiling = None if decibels else _ceiling(column, Profile(series.cast(pl.Float64, strict=False)), formula)
    lower = column.better == "lower" if lower_is_better is None else lower_is_better
    return Kpi(column.name, lower, ceiling, decibels, standard_unit(formula.expression if formula else column.name))


def _ceiling(column: Column, profile: Profile, formula: Formula | None) -> float | None:
    """100 for a percentage and 1 for a fraction. A small rate that could be either is modelled like any other rate."""
    values = profile.values[profile.values >= 0]
    if not len(values):
        return None
    quantity, named, high = quantity_of(column.quantity), set(words(column.name)), quantiles(values, [0.99])[0]
    if {"per", "hour"} <= named:
        return None
    may_be_share = not quantity or quantity.share
    for top in (1.0, 100.0):
        if may_be_share and values.max() <= top and median(values) >= 0.9 * top:
            return top
    if profile.whole and values.max() <= 1 and not named & _PERCENT_WORDS:
        return 1.0  # passed or failed
    is_ratio = bool(formula and formula.trials and quantity and quantity.share)
    if "%" in column.name or named & _PERCENT_WORDS or (is_ratio and formula and "100" in formula.expression):
        return 100.0 if high <= 100 else None
    if high <= 1:
        return 1.0 if is_ratio or named & _FRACTION_WORDS else None
    is_share = named & _FRACTION_WORDS or (quantity and quantity.share and (not profile.whole or "rate" in named))
    return 100.0 if is_share and high <= 100 else None


class Scale(Struct, frozen=True):
    """A log, logit or linear link from a KPI to *quality*, where higher is better and a fault is a shift.

    A loss of 0.69 in quality halves a rate, doubles a delay or doubles the failures.

    >>> scale = Scale("log", sign=1, floor=0.0)
    >>> round(float(scale.quality(np.array(10.0)) - scale.quality(np.array(5.0))), 2)
    0.69
    """

    shape: Literal["log", "odds", "linear"]
    sign: int
    floor: float = 0.0  # added before taking logarithms, so that zero is very bad but finite
    ceiling: float = 0.0  # for odds
    slope: float = 1.0  # for linear

    @classmethod
    def fit(cls, kpi: Kpi, observed: Floats) -> "Scale":
        if kpi.decibels:
            return cls("linear", kpi.sign, slope=math.log(10) / 20)
        if (observed < 0).mean() > 0.01:
            width = spread(observed - median(observed)) or float(observed.std()) or 1.0
            return cls("linear", kpi.sign, slope=0.25 / width)
        if kpi.ceiling:
            margins = np.minimum(observed, kpi.ceiling - observed)
            return cls("odds", kpi.sign, _floor(margins, 0.05 * kpi.ceiling), kpi.ceiling)
        if kpi.lower_is_better:
            return cls("log", -1, _floor(observed, 1.0))
        positive = observed[observed > 0]
        return cls("log", 1, 0.01 * median(positive) if len(positive) else 1.0)

    def unfloored(self) -> "Scale":
        """The scale for means, which are not zero however many rows are."""
        return structs.replace(self, floor=self.floor / 1000)

    def quality(self, values: Floats) -> Floats:
        if self.shape == "linear":
            return self.sign * self.slope * values
        logs = np.log(np.maximum(values, 0) + self.floor)
        if self.shape == "odds":
            logs = np.log(np.clip(values, 0, self.ceiling) + self.floor)
            logs -= np.log(np.clip(self.ceiling - values, 0, self.ceiling) + self.floor)
        return self.sign * logs

    def value(self, quality: Floats) -> Floats:
        """The KPI that has this quality."""
        if self.shape == "linear":
            return self.sign * quality / self.slope
        ratio = np.exp(np.clip(self.sign * quality, -200, 200))
        if self.shape == "odds":
            share: Floats = ratio / (1 + ratio)
            return np.clip((self.ceiling + 2 * self.floor) * share - self.floor, 0, self.ceiling)
        return np.maximum(ratio - self.floor, 0)


def _floor(distances: Floats, default: float) -> float:
    """Where a perfect score is common, the first small failure must not look like a large fall."""
    imperfect = distances[distances > 0]
    if not len(imperfect):
        return default
    perfect = 1 - len(imperfect) / len(distances)
    return median(imperfect) * min(0.5, 0.02 + 2 * perfect)
