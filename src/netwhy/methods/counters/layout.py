"""Recognising a table of counters: which columns name an element, and how often each element reports.

Polls may come late or staggered, and rows may be missing or stand twice. What tells counters from a log of tests is
that an element has the *same* number of rows in each period, where the number of tests varies as a Poisson count does.
"""

import math
from collections.abc import Collection, Sequence
from datetime import timedelta
from itertools import combinations

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import scope_of_kind
from netwhy.columns import Column
from netwhy.parts import Parts
from netwhy.stats.robust import Floats, median, quantiles

FEWEST_PERIODS, FEWEST_ELEMENTS = 6, 3
# A few devices that log every few seconds are a measurement campaign. As many as this are a network.
SHORTEST_FOR_A_FEW, A_NETWORK = timedelta(minutes=15), 8
LEAST_FILLED = 0.25  # of elements times periods
REGULAR = 0.95  # the share of an element's periods that have its usual number of rows
MOST_ROWS_EACH = 24  # of an element in a period: the cells of a site, say
MOST_KEY_COLUMNS, MOST_LABELS = 6, 10
ROWS_FOR_CROWDING = 10_000
WINDOW, ELEMENTS_SAMPLED = 4, 3000  # periods; elements
_ROUND_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440, 10080)
_ROUND_SECONDS = np.array([1, 2, 3, 5, 10, 15, 20, 30, *(60 * minutes for minutes in _ROUND_MINUTES)])
_LONGEST_SECONDS = 27 * 86400  # months are not evenly spaced
_KEY, _PERIOD = "netwhy:key", "netwhy:period"


class PeriodSample(Struct, frozen=True):
    """A row for each element and period in three short windows (early, midway and late), by element and in order."""

    element: tuple[str, ...]  # the columns that name an element between them
    time: str
    period: timedelta
    rows: pl.DataFrame
    sample: pl.DataFrame  # of the whole table

    def successive(self, name: str) -> tuple[pl.Series, pl.Series]:
        """A column's values in one period, and in the same element's next one."""
        before, after = self.rows.select(before=pl.col(name).shift(), after=name).filter(self._follows())
        return before, after

    def first(self) -> pl.DataFrame:
        """Each element's first row."""
        return self.rows.filter(pl.col(_KEY).is_first_distinct())

    def steadiness(self, name: str) -> float:
        """The share of the elements whose value stays as it is, at the median step from one period to the next."""
        steps = self.rows.select(_PERIOD, same=pl.col(name).eq_missing(pl.col(name).shift())).filter(self._follows())
        return median(steps.group_by(_PERIOD).agg(pl.mean("same"))["same"].to_numpy()) if len(steps) else 1

    def never_changes(self, name: str) -> bool:
        return all(
            rows.n_unique(list({*self.element, name})) == rows.n_unique(self.element)
            for rows in (self.rows, self.sample)
        )

    def differs_between_elements(self, name: str) -> bool:
        return self.rows.n_unique([_PERIOD, name]) > self.rows[_PERIOD].n_unique()

    def _follows(self) -> pl.Series:
        return (self.rows[_KEY] == self.rows[_KEY].shift()) & (self.rows[_PERIOD].diff() < WINDOW)


def sample_periods(
    parts: Parts[pl.DataFrame], sample: pl.DataFrame, columns: Sequence[Column], ignored: Collection[str], asked: bool
) -> PeriodSample | None:
    """None for any other table. Where the method was `asked` for, a few devices that log often will do."""
    time = scope_of_kind(columns, "time")
    if time is None or not sample[time].count():
        return None
    labels = _labels(sample, [column for column in columns if column.name not in ignored])
    periods = _periods(parts, sample, time, [column for column in labels if column.kind == "category"])
    fits = []
    names = [column.name for column in labels]
    for period in sorted(period for period in periods if not _is_crowded(parts, names, time, period)):
        times = sample.filter(is_plausible_time(sample[time], period))[time].sort()
        length, often = (times[-1] - times[0]) / period + 1, period < SHORTEST_FOR_A_FEW and not asked
        fewest, rows_a_period = A_NETWORK if often else FEWEST_ELEMENTS, parts.total(len) / length
        if round(length) < FEWEST_PERIODS or rows_a_period < LEAST_FILLED * fewest:
            continue
        rows = _windows(parts, sample.columns, times, period)
        key = _element_key(rows, names, fewest)
        if key is None or (filled := rows_a_period / rows.n_unique(key)) < LEAST_FILLED:
            continue
        found = PeriodSample(key, time, period, _by_element(rows, key), sample)
        if asked or not _roams(found, columns):
            fits.append((len(key), abs(math.log(filled)), found))
    # Hourly rows also fit half hours, with gaps, and days, with the hour as part of the key.
    return min(fits, key=lambda fit: fit[:2])[2] if fits else None


def _is_crowded(parts: Parts[pl.DataFrame], labels: Sequence[str], time: str, period: timedelta) -> bool:
    """Whether even all the labels together leave too many rows in a period. It spares a long log the closer look."""
    places = [pl.col(labels), pl.col(time).dt.truncate(period)]
    each = parts.gather(lambda frame: frame.head(ROWS_FOR_CROWDING).select(places).hash_rows().unique_counts())
    return bool(pl.concat(each).to_numpy().mean() > 2 * MOST_ROWS_EACH)


def _roams(found: PeriodSample, columns: Sequence[Column]) -> bool:
    """Whether the elements move from place to place, as phones that take turns in a drive test do."""
    places = [
        c.name for c in columns if c.kind == "latitude" or (c.kind == "category" and c.quantity in ("cell", "site"))
    ]
    return any(found.steadiness(name) < 0.5 for name in places)


def polling_period(series: Sequence[pl.Series]) -> timedelta | None:
    """The period of which the gaps within each of these series of times are multiples, if there is one.

    >>> seconds = pl.Series([0, 1, 300, 302, 899, 1201, 1500, 1803, 2700]) * 10**6
    >>> str(polling_period([seconds.cast(pl.Datetime("us"))]))
    '0:05:00'
    """
    gaps = np.concatenate([np.zeros(0), *map(_seconds_between_polls, series)])
    if len(gaps) < FEWEST_PERIODS - 1:
        return None
    short = quantiles(gaps, [0.2])[0]
    seconds = median(gaps[(gaps > 0.7 * short) & (gaps < 1.4 * short)])
    nearest = _ROUND_SECONDS[np.abs(np.log(_ROUND_SECONDS / seconds)).argmin()]
    seconds = float(nearest) if abs(seconds / nearest - 1) < 0.05 else seconds
    multiples = gaps[gaps < 4.5 * seconds] / seconds
    if len(multiples) < len(gaps) / 2:
        return None
    on_the_grid = np.abs(multiples - np.rint(multiples).clip(1)) < 0.25  # as half are by chance
    return timedelta(seconds=seconds) if 1 <= seconds <= _LONGEST_SECONDS and on_the_grid.mean() >= 0.8 else None


def period_start(times: pl.Series, period: timedelta) -> pl.Expr | None:
    """What moves each time to the start of its poll's period; None where these times lie on a grid as they are."""
    step = period // timedelta(microseconds=1)
    phases = times.drop_nulls().to_physical().to_numpy() % step
    if (phases == phases[0]).all():
        return None
    mean = np.exp(2j * np.pi * phases / step).mean()
    # Polls that are spread over the whole period have no usual moment, and go by the wall clock.
    usual = round(np.angle(mean) / (2 * np.pi) * step) if abs(mean) > 0.3 else step // 2
    start = 0 if usual > -step / 10 else usual // 10**6 * 10**6
    polls = (pl.col(times.name).to_physical() - usual + step // 2) // step
    return (polls * step + start).cast(pl.Datetime("us"))


def is_plausible_time(times: pl.Series, period: timedelta) -> pl.Expr:
    """False for a time far from all but a few of these, such as that of a node whose clock began in 1970."""
    ordered = times.drop_nulls().to_physical().sort()
    early, late = ordered[len(ordered) // 100], ordered[-1 - len(ordered) // 100]
    margin = late - early + period // timedelta(microseconds=1)
    return pl.col(times.name).to_physical().is_between(early - margin, late + margin).fill_null(False)


def _labels(sample: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """What may name an element: columns that are called a cell first, then categories, and those in words."""
    labels = [
        column
        for column in columns
        if column.role != "kpi"
        and column.kind != "time"
        and not sample[column.name].dtype.is_float()
        and (column.kind == "category" or column.role == "scope" or not column.quantity)
    ]
    return sorted(labels, key=lambda c: (c.quantity != "cell", c.kind != "category", sample[c.name].dtype.is_numeric()))


def _periods(
    parts: Parts[pl.DataFrame], sample: pl.DataFrame, time: str, categories: Sequence[Column]
) -> set[timedelta]:
    """The periods at which a few values of the finest categories recur, and that of all rows."""
    every = len(sample) // 2000 + 1
    finest = sorted((one.name for one in categories), key=lambda name: -sample[name].gather_every(every).n_unique())[:3]
    rows = [int(share * len(sample)) for share in (0.1, 0.5, 0.9)]
    chosen = [
        pl.col(time).filter(pl.col(name).eq_missing(sample[name][row])).implode().alias(f"{name} {place}")
        for name in finest
        for place, row in enumerate(rows)
    ]
    own = [column.explode() for column in pl.concat(parts.gather(lambda frame: frame.select(chosen)))] if chosen else []
    found = {polling_period(own[first : first + len(rows)]) for first in range(0, len(own), len(rows))}
    return set(filter(None, [*found, polling_period([sample[time]])]))


def _seconds_between_polls(times: pl.Series) -> Floats:
    """Times that lie far closer together than the others are of one poll."""
    seconds: Floats = times.drop_nulls().unique().sort().to_physical().to_numpy() / 1e6
    gaps = np.diff(seconds)
    if len(gaps) < 2:
        return gaps
    usual = (gaps.sum() - gaps.max()) / (len(gaps) - 1)
    return np.asarray(np.diff(seconds[np.append(True, gaps >= LEAST_FILLED * usual)]))


def _windows(parts: Parts[pl.DataFrame], names: Sequence[str], times: pl.Series, period: timedelta) -> pl.DataFrame:
    """All the rows of three windows, with their period's number."""
    start, step = period_start(times, period), period // timedelta(microseconds=1)
    number = ((pl.col(times.name) if start is None else start).to_physical() // step).alias(_PERIOD)
    numbers = times.to_frame().select(number).to_series().to_numpy()
    firsts = np.minimum(quantiles(numbers, [0.01, 0.5, 0.99]), numbers.max() - WINDOW + 1)
    wanted = pl.any_horizontal(number.is_between(int(first), int(first) + WINDOW - 1) for first in firsts)
    return pl.concat(parts.gather(lambda frame: frame.select(names).filter(wanted).with_columns(number)), rechunk=True)


def _element_key(rows: pl.DataFrame, labels: Sequence[str], fewest: int) -> tuple[str, ...] | None:
    """The fewest labels that stand once in each period or, failing that, the finest that stand equally often."""
    rows = rows.filter(rows.hash_rows().is_first_distinct())
    periods, best, most = rows[_PERIOD].n_unique(), None, 0
    recurring: set[tuple[str, ...]] = {()}
    for size in range(1, MOST_KEY_COLUMNS + 1):
        usable = labels if size == 1 else [name for name in labels if (name,) in recurring][:MOST_LABELS]
        for key in combinations(usable, size):
            if not recurring.issuperset(combinations(key, size - 1)):
                continue
            places = rows.group_by(rows.select(key).hash_rows().alias(_KEY), _PERIOD).len()
            elements = places[_KEY].n_unique()
            if elements == 1 or len(places) < max(LEAST_FILLED * periods, 2) * elements:
                continue
            recurring.add(key)
            if len(places) >= 0.8 * fewest * periods and len(places) > most and _is_regular(places):
                if len(places) >= 0.98 * len(rows):
                    return key
                best, most = key, len(places)
    return best


def _is_regular(places: pl.DataFrame) -> bool:
    """Whether each element has its usual few rows, or twice as many in a period in which most have."""
    rows, usual = pl.col("len"), pl.col("len").quantile(0.5, "lower").over(_KEY)
    places = places.with_columns(
        once=rows == usual, twice=(rows == 2 * usual) | (2 * rows == usual), few=rows <= MOST_ROWS_EACH
    )
    regular = pl.col("few") & (pl.col("once") | (pl.col("twice") & (pl.mean("twice").over(_PERIOD) > 0.5)))
    return bool(places.select(regular.mean()).item() >= REGULAR)


def _by_element(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    rows = rows.with_columns(pl.struct(pl.col(key).cast(pl.String)).hash().alias(_KEY))
    last = rows[_KEY].unique().sort().head(ELEMENTS_SAMPLED)[-1]
    return rows.filter(pl.col(_KEY) <= last).unique([_KEY, _PERIOD], keep="first").sort(_KEY, _PERIOD)
