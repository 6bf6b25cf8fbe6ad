"""Rules in the data's own units. A term's text and its selection of rows say the same thing.

Every range includes its start and excludes its end.

>>> rule_text([OneOf("site", ("S07",)), Between("rtt_ms", 120, None)])
'site = S07 and rtt_ms >= 120'
"""

import calendar
import math
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import reduce
from operator import and_

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import ArrayLike

from netwhy.stats.robust import Floats

Value = str | bool | int | float
METRES_PER_DEGREE = 111_195


def metres_per_degree_east(latitude: float) -> float:
    return METRES_PER_DEGREE * math.cos(math.radians(latitude))


def metres_from(latitude: float, longitude: float, latitudes: ArrayLike, longitudes: ArrayLike) -> Floats:
    """Distances on a flat map around the first position, as `Near` measures them.

    >>> metres_from(60, 10, [60.001, 60], [10, 10.001]).round().tolist()
    [111.0, 56.0]
    """
    north, east = np.subtract(latitudes, latitude), np.subtract(longitudes, longitude)
    return np.asarray(np.hypot(north * METRES_PER_DEGREE, east * metres_per_degree_east(latitude)))


def exact(value: Value) -> str:
    """A value in full, without an exponent or an idle `.0`."""
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


def moment(time: datetime) -> str:
    """A time in full, without idle seconds."""
    return time.isoformat(" ", "auto" if time.second or time.microsecond else "minutes")


class _Term(Struct, frozen=True, tag=str.lower, tag_field="test"):
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


class OneOf(_Term, frozen=True):
    """A category takes one of these values."""

    values: tuple[Value, ...]

    def text(self) -> str:
        words = [exact(value) for value in self.values]
        return f"{self.column} = {words[0]}" if len(words) == 1 else f"{self.column} in ({', '.join(words)})"

    def selects(self) -> pl.Expr:
        named = isinstance(self.values[0], str)
        column = pl.col(self.column).cast(pl.String if named else pl.Float64, strict=False)
        values = list(self.values) if named else [float(value) for value in self.values]
        return column == pl.lit(values[0]) if len(values) == 1 else column.is_in(values)


class Between(_Term, frozen=True):
    """A number lies in a range, which may be open on one side."""

    low: float | None
    high: float | None

    def text(self) -> str:
        if self.high is None:
            return f"{self.column} >= {exact(self.low or 0)}"
        below = f"{self.column} < {exact(self.high)}"
        return below if self.low is None else f"{exact(self.low)} <= {below}"

    def selects(self) -> pl.Expr:
        return _within(pl.col(self.column).cast(pl.Float64, strict=False), self.low, self.high)


class During(_Term, frozen=True):
    """A period, which may be open on one side."""

    start: datetime | None
    end: datetime | None

    def text(self) -> str:
        if self.start and self.end:
            return f"{self.column} from {moment(self.start)} to {moment(self.end)}"
        edge = self.start or self.end
        return f"{self.column} {'since' if self.start else 'before'} {moment(edge) if edge else 'now'}"

    def selects(self) -> pl.Expr:
        return _within(pl.col(self.column), self.start, self.end)


class Daily(_Term, frozen=True):
    """The same hours of every day. They may span midnight."""

    start: int
    end: int

    def text(self) -> str:
        return f"{self.column} daily from {self.start:02}:00 to {self.end:02}:00"

    def selects(self) -> pl.Expr:
        hours = [(self.start + later) % 24 for later in range((self.end - self.start) % 24)]
        return pl.col(self.column).dt.hour().is_in(hours)


class Weekly(_Term, frozen=True):
    """The same days of every week; Monday is 0."""

    days: tuple[int, ...]

    def text(self) -> str:
        return f"{self.column} on {', '.join(calendar.day_name[day] + 's' for day in self.days)}"

    def selects(self) -> pl.Expr:
        return (pl.col(self.column).dt.weekday() - 1).is_in(list(self.days))


class Near(_Term, frozen=True):
    """A circle on the map. `column` holds the latitude."""

    longitude_column: str
    latitude: float
    longitude: float
    metres: float

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, self.longitude_column)

    def text(self) -> str:
        return f"within {exact(self.metres)} m of {exact(self.latitude)}, {exact(self.longitude)}"

    def selects(self) -> pl.Expr:
        north = pl.col(self.column) - self.latitude
        east = (pl.col(self.longitude_column) - self.longitude) * math.cos(math.radians(self.latitude))
        return north * north + east * east < (self.metres / METRES_PER_DEGREE) ** 2


Term = OneOf | Between | During | Daily | Weekly | Near


def _within(values: pl.Expr, low: float | datetime | None, high: float | datetime | None) -> pl.Expr:
    above = values.is_not_null() if low is None else values >= low
    return above if high is None else above & (values < high)


def rule_text(terms: Sequence[Term]) -> str:
    return " and ".join(term.text() for term in terms)


def rule_selects(terms: Sequence[Term]) -> pl.Expr:
    """True on the rows where every term holds. A gap fails a term, and a rule without terms selects all."""
    if not terms:
        return pl.repeat(True, pl.len())
    return reduce(and_, (term.selects() for term in terms)).fill_null(False)


def outside_rules(rules: Iterable[Sequence[Term]]) -> pl.Expr:
    """True on the rows that none of the rules selects. Those without terms are passed over."""
    return pl.all_horizontal(rule_selects(()), *(~rule_selects(terms) for terms in rules if terms))


def first_selecting(rules: Iterable[tuple[Sequence[Term], int]], columns: Collection[str]) -> pl.Expr:
    """For each row, the number of the first rule that selects it, among those that need only these columns."""
    usable = ((terms, number) for terms, number in rules if all(term.column in columns for term in terms))
    return pl.coalesce(*(pl.when(rule_selects(terms)).then(number) for terms, number in usable), None).cast(pl.Int32)
