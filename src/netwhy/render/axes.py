"""Axes: where a value falls between 0 and 1, and which round values are marked."""

import math
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike

from netwhy.stats.robust import Floats, quantiles

MINUTE, HOUR, DAY = 60, 3600, 86400
TINY = 1e-100  # as good as zero
EPOCH = datetime(1970, 1, 1)
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 4, 7, 14, 28, 56, 91, 182, 364)),
)


class Axis(Struct, frozen=True):
    """From `low` at the left or bottom to `high`."""

    low: float = 0
    high: float = 1
    ticks: tuple[tuple[float, str], ...] = ()
    log: bool = False

    def place(self, values: ArrayLike) -> Floats:
        """0 at `low` and 1 at `high`; values beyond either end stand on it."""
        inside: Floats = np.minimum(np.maximum(values, min(self.low, self.high), dtype=float), max(self.low, self.high))
        if self.log:
            return np.log(inside / self.low) / math.log(self.high / self.low)
        return (inside - self.low) / (self.high - self.low)

    def placed_ticks(self) -> list[tuple[float, str]]:
        values, labels = [value for value, _ in self.ticks], [label for _, label in self.ticks]
        return list(zip(self.place(values).tolist(), labels, strict=True)) if values else []

    def value(self, places: Floats) -> Floats:
        """What stands at these places."""
        return self.low * (self.high / self.low) ** places if self.log else self.low + places * (self.high - self.low)

    def flipped(self) -> "Axis":
        return replace(self, low=self.high, high=self.low)


def number_axis(values: ArrayLike, *, zero: bool = False, may_log: bool = False, ticks: int = 5) -> Axis:
    """An axis that holds the values. With `may_log` it is logarithmic if they span orders of magnitude.

    >>> [label for _, label in number_axis([3, 38], zero=True).ticks]
    ['0', '10', '20', '30']
    >>> [label for _, label in number_axis([0.5, 20_000], may_log=True).ticks]
    ['1', '10', '100', '1k', '10k']
    """
    known = np.asarray(values, float)
    known = np.append(known[np.isfinite(known)], [0.0] * zero)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0, 0)
    if may_log and low >= 0 and high > TINY and high > 25 * known[known > 0].min():
        return log_axis(known, ticks)
    size = abs(high) if abs(high) > TINY else 10
    margin = 0.04 * (high - low) if high - low > 1e-6 * abs(high) + TINY else 0.1 * size
    low, high = (low - margin if low < 0 else max(0, low - margin)), high + margin
    step = round_below(2.2 * (high - low) / ticks)
    marked = [step * place for place in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, tuple((value, _short(value, step)) for value in marked))


def log_axis(values: ArrayLike, ticks: int = 5) -> Axis:
    """For values of which one at least is above zero. Zero gets a place of its own; a narrow range stays linear."""
    known = np.asarray(values, float)
    most, has_zero = float(known.max()), bool(known.min() <= 0)
    least = max(float(known[known > 0].min()), most / 1e6)
    if most < 5 * least:
        return number_axis(known, ticks=ticks)
    low, high = least / (max(2, (most / least) ** 0.1) if has_zero else 1.15), most * 1.15
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for digits in (1, 2, 5), (1, 3), (1,):
        marked = [value for power in decades for digit in digits if least <= (value := digit * 10.0**power) <= high]
        if len(marked) <= ticks:
            break
    labelled = [(value, _short(value, value)) for value in marked[:: math.ceil(len(marked) / (ticks + 1))]]
    return Axis(low, high, tuple([(low, "0")] * has_zero + labelled), log=True)


def time_axis(start: float, end: float, ticks: int = 6) -> Axis:
    """For seconds since 1970.

    >>> [label for _, label in time_axis(400 * DAY - HOUR, 400 * DAY + 10 * HOUR).ticks]
    ['5 Feb', '02:00', '04:00', '06:00', '08:00', '10:00']
    """
    end = max(end, start + 1)
    step = time_step((end - start) / ticks)
    marked = [step * place for place in range(math.ceil(start / step), math.floor(end / step) + 1)]
    return Axis(start, end, tuple((value, time_label(value, step)) for value in marked))


def time_step(least: float) -> int:
    """The shortest round number of seconds that is at least this long."""
    return next((step for step in _TIME_STEPS if step >= least), 364 * DAY * math.ceil(least / (364 * DAY)))


def seconds(times: pl.Series) -> Floats:
    """Since 1970, with NaN for gaps."""
    return (times.dt.epoch("ms") / 1000).to_numpy()


def extent(values: Floats) -> tuple[float, float]:
    """The least and the greatest value, leaving out strays that would squeeze all the others into a corner."""
    low, high = quantiles(values, [0.01, 0.99])
    near = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(near.min()), float(near.max())


def round_below(value: float) -> float:
    """The nearest 1, 2 or 5 times a power of ten that is no greater.

    >>> round_below(4300), round_below(0.07)
    (2000.0, 0.05)
    """
    power = 10.0 ** math.floor(math.log10(value))
    return next((digit * power for digit in (5, 2) if digit * power <= value), power)


def _short(value: float, step: float) -> str:
    for size, prefix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if abs(value) >= size and step >= size / 10:
            return f"{value / size:.10g}{prefix}"
    return f"{value:,.10g}"


def time_label(value: float, step: int) -> str:
    """As short as ticks `step` seconds apart allow."""
    time = EPOCH + timedelta(seconds=value)
    if step >= 91 * DAY:
        return f"{time:%b %Y}"
    if value % DAY == 0 and value > DAY:  # a time of day alone falls on the first day of 1970
        return f"{time.day} {time:%b}"
    return f"{time:%H:%M:%S}" if time.second else f"{time:%H:%M}"
