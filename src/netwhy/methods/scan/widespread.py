"""Faults on so many rows that they would pass for normal. A good state needs evidence: being common is none.

Fitting asks whether the elements, or the periods, fall into two distinct levels (Otsu's threshold on their means), and
learns from the better one. Judging finds the rule of the rows that are far below that expectation, and seeks the other
causes against the level that it leaves.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import Study
from netwhy.causes.terms import OneOf, Term, outside_rules, rule_selects
from netwhy.parts import Parts
from netwhy.search.axes import Axis
from netwhy.search.cause_search import ALWAYS_MATTERS
from netwhy.search.rate_search import clusters
from netwhy.search.rows import Rows
from netwhy.search.scope_search import FEWEST_IN_SET
from netwhy.stats.frames import codes, numbers
from netwhy.stats.robust import Floats, Ints, Mask, median

WIDE = 1 / 3  # the share of the rows from which a fault bends a robust fit
MOST = 0.6
LEAST_GOOD = 0.1  # the share of the rows that is evidence of a good state
DISTINCT = 5.0  # SDs within the levels between them; halving one normal distribution gives 2.7, and a sine wave 4.1
LEAST_DROP = 0.3  # in quality, where the table began in the good state
PERIODS = 48
FEWEST_ROWS = 10


class WideFault(Struct, frozen=True):
    terms: tuple[Term, ...]  # none for all rows
    shift: float  # the loss of quality that its rows share


def better_part(study: Study, sample: pl.DataFrame, quality: Floats) -> Mask | None:
    """The rows in the good state, if there are two states and the bad one is wide."""
    splits = []
    for groups, in_time in _groupings(study, sample):
        rows = np.bincount(groups)
        means = np.bincount(groups, quality) / np.maximum(rows, 1)
        if len(rows) < 2 or not (split := _two_levels(means, rows)):
            continue
        good, gap, within = split
        share = rows[good].sum() / rows.sum()
        if in_time:  # a rise may be growth or an upgrade, so it must be larger
            least = LEAST_DROP if good[0] else 1.5 * ALWAYS_MATTERS
        else:  # one fast server is no evidence against all the others
            least = ALWAYS_MATTERS if (~good).sum() == 1 or good.sum() >= FEWEST_IN_SET else np.inf
        if LEAST_GOOD <= share <= 1 - WIDE and gap >= max(least, DISTINCT * within):
            splits.append((gap, good[groups]))
    return max(splits, key=lambda split: split[0])[1] if splits else None


def wide_fault(
    rows: Parts[Rows], axes: Sequence[Axis], sample: pl.DataFrame, column: str, bar: float
) -> WideFault | None:
    """The rule of a wide fault, if many of the annotated `sample` have a `column` below minus `bar`."""
    values = numbers(sample[column])
    worse = values < -bar
    if len(values) < FEWEST_ROWS or worse.mean() - (values > bar).mean() < WIDE:
        return None
    marked = rows.map(partial(Rows.marking, marked=pl.col(column) < min(-bar, median(values[worse]) / 2)))
    rules = [cluster.terms for cluster in clusters(marked, axes, MOST, design_effect=1, odds_ratio=4)]
    for terms in [*rules, *_as_one_set(rules)]:
        inside = sample.select(rule_selects(terms)).to_series().to_numpy()
        if WIDE <= inside.mean() < 1 and worse[~inside].mean() < WIDE:
            return WideFault(terms, -median(values[inside]))
    worse = worse[sample.select(outside_rules(rules)).to_series().to_numpy()]
    return WideFault((), -median(values)) if worse.sum() >= MOST * len(worse) else None


def _as_one_set(rules: Sequence[tuple[Term, ...]]) -> Iterator[tuple[Term, ...]]:
    """For each column of which rules name a few values, the rule with all of them."""
    named = [term for term, *more in rules if isinstance(term, OneOf) and not more]
    for column in dict.fromkeys(term.column for term in named):
        values = {value for term in named if term.column == column for value in term.values}
        yield (OneOf(column, tuple(sorted(values, key=str))),)


def _groupings(study: Study, sample: pl.DataFrame) -> Iterator[tuple[Ints, bool]]:
    """Each row's group by each scope, and whether the groups are successive periods."""
    for column in study.having("scope"):
        values = sample[column.name]
        if column.kind == "category" and len(levels := values.unique().drop_nulls()) <= len(sample) / 3:
            yield codes(values, levels.sort()), False
        elif column.kind == "time" and values.null_count() < len(values):
            places = values.rank("min").fill_null(1).to_numpy().astype(np.intp) - 1
            periods = min(PERIODS, len(values) // FEWEST_ROWS)
            yield np.unique(places * periods // len(values), return_inverse=True)[1], True


def _two_levels(means: Floats, rows: Ints) -> tuple[Mask, float, float] | None:
    """Which groups are the better ones, the gap between the levels, and the robust SD of the groups about theirs."""
    order = np.argsort(means, kind="stable")
    below = np.cumsum(rows[order])[:-1]
    sums = np.cumsum((rows * (means - np.average(means, weights=rows)))[order])[:-1]
    cut = int((sums**2 / np.maximum(below * (rows.sum() - below), 1)).argmax())
    good = means > means[order[cut]]
    if not good.any():
        return None
    high, low = median(means[good]), median(means[~good])
    within = 1.25 * np.average(np.abs(means - np.where(good, high, low)), weights=rows)  # from the mean deviation
    return good, high - low, float(within)
