"""The measurements of a whole judged table: on all its parts for marking, and in a bounded sample for the search."""

from collections.abc import Collection
from functools import cached_property, partial

import polars as pl

from netwhy.causes.radio import Norms
from netwhy.causes.study import BASELINE, DRAW, OBSERVED, TRIALS, Study
from netwhy.causes.target import misses
from netwhy.causes.terms import OneOf
from netwhy.columns.kpi import Scale
from netwhy.methods.radio.measurements import Measurer
from netwhy.methods.radio.sequence import DENSE_S, in_sequence, interval
from netwhy.methods.radio.symptoms import Symptoms, norms_of
from netwhy.parts import Parts
from netwhy.stats.frames import numbers

SAMPLED_TRACKS, SAMPLED_TESTS = 150_000, 20_000  # rows searched, where they follow each other closely and where not
ROWS_FOR_INTERVAL = 3000
MOST_SUSPECT_CELLS, ROWS_FOR_A_CELL = 300, 200
EXCERPT_ROWS = 60  # with a target, so few rows are explained by contrast alone
_IN_COUNTERS = ("busy", "noise", "distant", "weak")
_LEVELS = ("signal", "sinr", "quality")

c = pl.col


class RadioRows:
    """`sample` has a column `fair`, which is false for the rows that were drawn for their cell's sake."""

    def __init__(self, measurer: Measurer, study: Study, judged: Parts[pl.DataFrame]) -> None:
        self.measurer, self.layout, self.study, self.judged = measurer, measurer.layout, study, judged
        head = judged.gather(lambda frame: frame.head(SAMPLED_TESTS))[0]
        self.by_own_past = BASELINE in head.columns
        self.of_counters = self.by_own_past or not any(map(self.layout.name_of, _LEVELS))
        self.of_a_level = study.kpi.name in map(self.layout.name_of, _LEVELS)
        self.is_excerpt = study.target is not None and study.rows <= EXCERPT_ROWS and not self.of_counters
        self._measure = partial(measurer.measure, further=self._of_the_kpi(head))
        self.interval = None if self.of_counters else self._interval(head)
        self.in_order = self.interval is not None and self.interval <= DENSE_S
        self._share = (SAMPLED_TRACKS if self.in_order else SAMPLED_TESTS) / study.rows
        self._symptoms: list[Symptoms] = []
        self.sample = self._drawn()
        self.scale = Scale.fit(study.kpi, numbers(self.sample["observed"]))

    def _of_the_kpi(self, head: pl.DataFrame) -> dict[str, pl.Expr]:
        kpi = self.study.kpi
        found = {} if self.study.target is None else {"missed": misses(self.study)}
        if self.layout.name_of("target") and kpi.ceiling and TRIALS in head.columns:
            found |= {"failing": kpi.failing(c(OBSERVED)).clip(0, 1), "trials": c(TRIALS)}
        return found

    def _interval(self, head: pl.DataFrame) -> float | None:
        if not (time := self.layout.name_of("time")):
            return None
        times = head.select(self.measurer.read(time)).to_series()
        first = head[times.arg_sort(nulls_last=True).head(ROWS_FOR_INTERVAL)] if len(head) > ROWS_FOR_INTERVAL else head
        return interval(self.measurer.plain(first).select("operator", "phone", "seconds", "cell").collect())

    @cached_property
    def parts(self) -> Parts[pl.LazyFrame]:
        """Row for row beside the judged parts."""
        parts = self.judged.map(self._measure)
        if not self.in_order:
            return parts
        return in_sequence(parts.map(pl.LazyFrame.collect), self.measurer.limits.ping_pong_s).map(pl.DataFrame.lazy)

    def _drawn(self) -> pl.DataFrame:
        share, measure = self._share, self._measure
        if self.in_order or share >= 1:
            drawn = self.parts.gather(lambda rows: rows.filter(c("draw") < share).collect())
        else:
            drawn = self.judged.gather(lambda part: measure(part, c(DRAW) < share).collect())
        rows = pl.concat(drawn, rechunk=True).with_columns(fair=True)
        if self.of_counters and share < 1:
            return pl.concat([rows, self._of_suspect_cells(rows)], rechunk=True)
        return rows

    def _of_suspect_cells(self, fair: pl.DataFrame) -> pl.DataFrame:
        """A draw from many cells' counters has few rows of each. So cells are screened on all, and some drawn again."""
        symptoms = Symptoms(fair.columns, norms_of(fair), self.measurer.limits).by_name
        shown = pl.any_horizontal(False, *(symptoms[name].shown for name in _IN_COUNTERS if name in symptoms))
        sums = self.parts.gather(lambda rows: rows.filter(shown).group_by("cell").len().collect())
        each = self.study.rows / fair["cell"].n_unique()
        counts = pl.concat(sums).group_by("cell").sum().filter(c("len") >= 0.05 * each)
        if counts.is_empty():
            return fair.clear()
        cells = counts.top_k(MOST_SUSPECT_CELLS, by=["len", "cell"])["cell"].implode()
        wanted = c("draw").is_between(self._share, ROWS_FOR_A_CELL / each) & c("cell").is_in(cells)
        return pl.concat(self.parts.gather(lambda rows: rows.filter(wanted).collect())).with_columns(fair=False)

    def symptoms(self, norms: Norms) -> Symptoms:
        if not any(norms == one.norms for one in self._symptoms):
            self._symptoms.append(Symptoms(self.sample.columns, norms, self.measurer.limits))
        return next(one for one in self._symptoms if one.norms == norms)

    def one_of(self, field: str, names: Collection[str]) -> OneOf:
        """A term on the user's column, for values as measurements spell them."""
        column = self.layout.columns[field]
        numeric = self.study.sample.schema[self.measurer.held.get(column, column)].is_numeric()
        return OneOf(column, tuple(map(int, names)) if numeric and all(map(str.isdigit, names)) else tuple(names))

    def of_lead(self, place: int) -> pl.DataFrame:
        """Some rows of one of the method's leads, however few of them the sample has."""
        return self._caused.get((place,), self.sample.drop("fair").clear())

    @cached_property
    def _caused(self) -> dict[tuple[object, ...], pl.DataFrame]:
        rows = self.sample.drop("fair").drop_nulls("cause")
        if self._share < 1 and self.of_counters:
            few = c("draw").rank().over("cause") <= ROWS_FOR_A_CELL
            rows = pl.concat(self.parts.gather(lambda own: own.drop_nulls("cause").filter(few).collect())).filter(few)
        return rows.partition_by("cause", as_dict=True)
