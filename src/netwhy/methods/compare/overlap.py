"""Which of the second side's rows have a counterpart on the first: the common support of places and conditions.

A row without one is not judged. Its difference is put down to the place or the condition that sets it apart, as in
Ñopo's decomposition, and never to "like for like".
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import Study
from netwhy.columns import Column
from netwhy.methods.compare.conditions import ConditionModel
from netwhy.methods.compare.scopes import PLACES, FlatMap
from netwhy.methods.compare.sides import IS_SECOND, Sides, category_scopes
from netwhy.parts import Parts
from netwhy.stats.frames import numbers

APART = "netwhy:apart"  # null, or the place in `Overlap.tests` of what sets the row apart
HARDLY_ANY = 0.1  # the share of rows below which the sides count as sharing nothing
BEYOND_RANGE = 0.1  # how far beyond its range a condition counts as seen, as a share of the range
NEARBY_M = 250
LEAST_EFFECT = 0.03  # in quality; the range of a condition that does less does not matter
_BESIDE = np.add.outer(np.array([-1, 0, 1]) << 32, [-1, 0, 1]).ravel()


class Test(Struct, frozen=True):
    column: str
    is_place: bool
    outside: pl.Expr


class Overlap(Struct, frozen=True):
    tests: list[Test]

    @classmethod
    def of(cls, study: Study, sides: Sides, model: ConditionModel, flat_map: FlatMap | None) -> "Overlap":
        first, second = (study.sample.filter(side) for side in (~IS_SECOND, IS_SECOND))
        effects = [model.effects(side) for side in (first, second)]
        tests = [*_by_place(study, sides, flat_map, first)]
        for column in study.having("condition"):
            matters = max(own[column.name].std() for own in effects) > LEAST_EFFECT
            if first[column.name].null_count() < len(first) and (matters or first[column.name].n_unique() == 1):
                tests.append(Test(column.name, False, _unseen(study.parts, column)))
        shares = [second.select(test.outside.fill_null(False).mean()).item() for test in tests]
        return cls(
            [
                Test(test.column, test.is_place, pl.lit(True)) if share > 1 - HARDLY_ANY else test
                for test, share in zip(tests, shares, strict=True)
            ]
        )

    def annotate(self, frame: pl.DataFrame) -> pl.DataFrame:
        reasons = [pl.when(IS_SECOND & test.outside).then(place) for place, test in enumerate(self.tests)]
        return frame.with_columns(pl.coalesce(*reasons, pl.lit(None)).cast(pl.Int16).alias(APART))

    @property
    def elsewhere(self) -> pl.Expr:
        """The rows from places where the first side has none."""
        places = [place for place, test in enumerate(self.tests) if test.is_place]
        return pl.col(APART).is_in(places).fill_null(False)


def one_sided(sample: pl.DataFrame, columns: Sequence[Column], sides: Sides) -> list[str]:
    """The scopes whose values belong to one side each, such as two operators' cells or the names of drives."""
    first, second = (sample.filter(side) for side in (~IS_SECOND, IS_SECOND))
    return [
        column.name
        for column in category_scopes(list(columns))
        # Two operators may use some of the same cell numbers.
        if _share_seen(second[column.name], first[column.name])
        < (0.5 if sides.column and column.quantity in PLACES else HARDLY_ANY)
    ]


def _share_seen(values: pl.Series, among: pl.Series) -> float:
    return int(values.is_in(among.unique().implode(), nulls_equal=True).sum()) / max(1, len(values))


def _by_place(study: Study, sides: Sides, flat_map: FlatMap | None, first: pl.DataFrame) -> list[Test]:
    """By the map if there is one, or else by the finest named place."""
    if flat_map:
        metres = NEARBY_M
        while metres < 2 * flat_map.extent:
            if _share_seen(*_halves(first.select(flat_map.square(metres / 2)).to_series().drop_nulls())) >= 0.8:
                break
            metres *= 2  # scattered tests have no neighbours this near, even on their own side
        square = flat_map.square(metres)
        seen = study.parts.gather(lambda frame: frame.select(square.filter(~IS_SECOND).unique()).to_series())
        near = np.unique(np.add.outer(pl.concat(seen).drop_nulls().to_numpy(), _BESIDE))
        return [Test("places", True, ~square.is_in(pl.Series(near).implode()))]
    if sides.column:  # a cell has one vendor and one operator, so such sides never share their cells
        return []
    places = [column for column in category_scopes(study.columns) if column.quantity in PLACES]
    recurring = [column for column in places if _share_seen(*_halves(first[column.name])) >= 0.8]
    finest = sorted(recurring, key=lambda column: first[column.name].n_unique())[-1:]
    return [Test(column.name, True, _unseen(study.parts, column)) for column in finest]


def _halves(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    lot = pl.Series(np.random.default_rng(0).permutation(len(values)) % 2 == 0)
    return values.filter(lot), values.filter(~lot)


def _unseen(parts: Parts[pl.DataFrame], column: Column) -> pl.Expr:
    own = pl.col(column.name).filter(~IS_SECOND).drop_nulls()
    if column.kind == "category":
        seen = pl.concat(parts.gather(lambda frame: frame.select(own.unique()).to_series()))
        return ~pl.col(column.name).is_in(seen.unique().implode())
    ends = numbers(pl.concat(parts.gather(lambda frame: frame.select(own.min().append(own.max())).to_series())))
    low, high = np.nanmin(ends), np.nanmax(ends)
    return ~pl.col(column.name).cast(pl.Float64).is_between(
        low - BEYOND_RANGE * (high - low), high + BEYOND_RANGE * (high - low)
    )
