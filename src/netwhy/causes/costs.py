"""What each cause costs, from sums over the parts of a judged table."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

import polars as pl
from msgspec import Struct

from netwhy.causes.cause import Account, Cost, Place
from netwhy.causes.study import (
    ANOMALY,
    BASELINE,
    CAUSE,
    DRAW,
    EXPECTED,
    FILE,
    LINE,
    OBSERVED,
    REFERENCE,
    ROW,
    STANDS_FOR,
    UNBIASED,
    MissingPeriods,
    Study,
    weight_of,
)
from netwhy.causes.whereabouts import element_name, position
from netwhy.parts import Parts
from netwhy.stats.frames import numbers
from netwhy.stats.robust import quantiles

NORMAL, UNEXPLAINED = -2, -1  # beside the leads' own positions, the other two groups of rows
WORST_LISTED = 10
SAMPLED_NORMAL, SAMPLED_EACH, SAMPLED_BASELINE = 6000, 1500, 500
_GROUP = pl.col(CAUSE).fill_null(pl.when(pl.col(ANOMALY)).then(UNEXPLAINED).otherwise(NORMAL)).alias("group")


class Totals(Struct, frozen=True):
    """Sums over one group of rows. `observed` and `expected` are weighted sums."""

    rows: int = 0
    weight: float = 0
    observed: float = 0
    expected: float = 0
    first: datetime | None = None
    last: datetime | None = None


class CauseTotals:
    """The judged rows of a study, summed by cause. Periods that are `missing` add to a loss, but not to the mean."""

    def __init__(self, study: Study, rows: Parts[pl.DataFrame], missing: Mapping[int, MissingPeriods] = {}) -> None:
        self.sign, self.rows, self.time = study.kpi.sign, rows, study.scope("time")
        self.columns = study.columns
        sums = pl.concat(rows.gather(partial(_sums, time=self.time)))
        sums = sums.group_by("group").agg(
            pl.sum("rows", "weight", "observed", "expected"), pl.min("first"), pl.max("last")
        )
        self._totals = {row[0]: Totals(*row[1:]) for row in sums.sort("group").iter_rows()}
        self.weight = sum(totals.weight for totals in self._totals.values()) or 1
        self.count = sum(totals.rows for totals in self._totals.values())
        self._mean = sum(totals.observed for totals in self._totals.values()) / self.weight
        self._on_mean = {group: self.loss(group) for group in self._totals if group != NORMAL}
        self._totals |= {group: _with_missing(self[group], own) for group, own in missing.items()}
        self.all_loss = sum(self.loss(group) for group in self._totals if group != NORMAL)
        self.start, self.end = sums.select(pl.min("first"), pl.max("last")).row(0)

    def __getitem__(self, group: int) -> Totals:
        return self._totals.get(group, Totals())

    def loss(self, group: int) -> float:
        """How much the rows of this group pull down the whole table's mean."""
        return max(0, self.sign * (self[group].expected - self[group].observed)) / self.weight

    def cost(self, group: int) -> Cost:
        totals, loss = self[group], self.loss(group)
        return Cost(
            observed=totals.observed / (totals.weight or 1),
            expected=totals.expected / (totals.weight or 1),
            loss=loss * self.count,
            on_mean=self._on_mean.get(group, 0),
            share=loss / (self.all_loss or 1),
        )

    def rows_lost(self, group: int, whole: float | None) -> float:
        """The loss in average rows of the table, each worth `whole` or else the table's mean."""
        return self.loss(group) * self.count / max(whole or abs(self._mean), 1e-300)

    def account(self, sample: pl.DataFrame) -> Account:
        expected = self.sign * numbers(sample.select(reference(sample).filter(UNBIASED)).to_series())
        good = float(quantiles(expected, [0.9])[0])
        if BASELINE in sample.columns:  # each element is held to its own past: a small cell falls short of nothing
            good = self.sign * self._mean + sum(self._on_mean.values())
            expected = expected.clip(good)
        return Account(
            mean=self._mean,
            in_good_conditions=self.sign * good,
            conditions=float((good - expected).clip(0).mean()),
            causes=sum(loss for group, loss in self._on_mean.items() if group != UNEXPLAINED),
            unexplained=self.loss(UNEXPLAINED),
            rows=sum(totals.rows for totals in self._totals.values()),
            unexplained_rows=self[UNEXPLAINED].rows,
        )

    def sample(self) -> pl.DataFrame:
        """A draw in which every group of rows is well represented, with STANDS_FOR."""
        stands_for = {
            group: max(1.0, totals.rows / (SAMPLED_NORMAL if group == NORMAL else SAMPLED_EACH))
            for group, totals in self._totals.items()
        }
        each = _GROUP.replace_strict(stands_for, return_dtype=pl.Float64).alias(STANDS_FOR)
        drawn = self.rows.gather(lambda frame: frame.with_columns(each).filter(pl.col(DRAW) * pl.col(STANDS_FOR) < 1))
        return pl.concat(drawn, rechunk=True)

    def baselines(self) -> dict[int, pl.DataFrame]:
        """For each lead that the method gave normal rows of its own, a draw of them."""
        counts = pl.concat(self.rows.gather(lambda frame: frame[BASELINE].drop_nulls().value_counts()))
        shares = counts.group_by(BASELINE).agg(SAMPLED_BASELINE / pl.sum("count"))
        share = pl.col(BASELINE).replace_strict(*shares, default=0, return_dtype=pl.Float64)
        drawn = pl.concat(self.rows.gather(lambda frame: frame.filter(pl.col(DRAW) < share, ~pl.col(ANOMALY))))
        return {place: rows for (place,), rows in drawn.partition_by(BASELINE, as_dict=True).items()}

    def worst(self, element: Sequence[str]) -> dict[int, list[Place]]:
        """For each cause, the rows that lose most."""
        shortfall = self.sign * (pl.col(OBSERVED) - pl.col(EXPECTED))
        coordinates = position(self.columns)
        cells: list[pl.Expr | str | None] = [
            pl.col(FILE).cast(pl.String),
            LINE,
            OBSERVED,
            EXPECTED,
            self.time,
            element_name(element) if element else None,
        ]
        place = [pl.lit(None).alias(f"netwhy:{at}") if cell is None else cell for at, cell in enumerate(cells)]
        place += [degrees.name.prefix("netwhy:") for degrees in coordinates or ()]

        def worst_of(rows: pl.DataFrame) -> pl.Series:
            ordered = rows.with_row_index("at").drop_nulls(CAUSE).sort(shortfall, ROW)
            return ordered.group_by(CAUSE, maintain_order=True).head(WORST_LISTED)["at"]

        ranking = [CAUSE, ROW, OBSERVED, EXPECTED]
        costed = self.rows.map(lambda frame: frame.with_columns(reference(frame)))
        rows = pl.concat(costed.gather(lambda frame: frame[worst_of(frame.select(ranking))]))
        places: dict[int, list[Place]] = {}
        for cause, *own in rows[worst_of(rows.select(ranking))].select(CAUSE, *place).iter_rows():
            places.setdefault(cause, []).append(Place(*own))
        return places


def reference(frame: pl.DataFrame) -> pl.Expr:
    """What each row is costed against, under the name EXPECTED."""
    return (pl.coalesce(REFERENCE, EXPECTED) if REFERENCE in frame.columns else pl.col(EXPECTED)).alias(EXPECTED)


def _with_missing(totals: Totals, missing: MissingPeriods) -> Totals:
    return Totals(
        totals.rows + missing.valueless_rows,
        totals.weight + missing.weight,
        totals.observed + missing.observed,
        totals.expected + missing.expected,
        missing.first,
        missing.last,
    )


def _sums(frame: pl.DataFrame, time: str | None) -> pl.DataFrame:
    weight = weight_of(frame)
    moment = pl.col(time) if time else pl.lit(None, pl.Datetime("us"))
    terms = frame.select(
        _GROUP, weight=weight, observed=weight * pl.col(OBSERVED), expected=weight * reference(frame), time=moment
    )
    return terms.group_by("group").agg(
        pl.len().cast(pl.Int64).alias("rows"),
        pl.sum("weight", "observed", "expected"),
        first=pl.min("time"),
        last=pl.max("time"),
    )
