"""Scopes whose conditions are themselves abnormal. If the signal explains a cell's rate, why has it that signal?

The one search runs again, on what the network's state adds to each row's expectation in place of its residual. Healthy
cells differ much in that, so a scope must also be an outlier among its peers.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.study import Study
from netwhy.columns import Column
from netwhy.methods.scan.widespread import PERIODS, better_part
from netwhy.search.axes import Levels, is_band
from netwhy.search.cause_search import ALWAYS_MATTERS, FEWEST_IN_CAUSE, CauseSearch, Found
from netwhy.search.expectation import LEAST_SPREAD, RESIDUAL, SPREAD, STATE, Expectation, NetworkState
from netwhy.search.rows import Rows
from netwhy.search.scope_search import APART
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Mask, median, spread

POOR_CONDITIONS = "poor conditions"
FALSE_ALARMS = 0.001
DEAD_BAND = math.log(10)  # bands differ by design, but not by this much in like conditions
SLOW_BAND = math.log(2.5)  # half the width gives half the rate; more takes a reason, where the other bands agree
_OF_A_BAND = ("bandwidth", "technology", "layers")  # such reasons
# What is set up or asked for, and does not go wrong.
_BY_DESIGN = ("bandwidth", "plan", "payload", "attempts", "traffic")
_FEWEST_VALUES = 10  # an unknown number with fewer is a setting


def with_state(expectation: Expectation, study: Study, sample: pl.DataFrame) -> Expectation:
    """Knowing which conditions can be at fault, and what they usually are."""
    names = tuple(column.name for column in study.having("condition") if _can_be_at_fault(column, sample))
    sums = expectation.conditions.only(names).predict(sample)
    good = better_part(study, sample, sums) if names else None
    sums = sums if good is None else sums[good]
    usual = median(sums)
    return replace(expectation, state=NetworkState(names, usual, max(spread(sums - usual), LEAST_SPREAD)))


def outside_slow_bands(expectation: Expectation, study: Study, sample: pl.DataFrame) -> Mask:
    """All rows but those of a band that is further below every other than design explains, or only one slow cell's."""
    wanted = np.ones(len(sample), bool)
    bands = [column.name for column in study.having("condition") if is_band(column)]
    cells = [column.name for column in study.having("scope") if column.quantity == "cell"]
    designs = [c.name for c in study.having("condition") if c.quantity in _OF_A_BAND and c.name not in bands]
    for band in bands:
        effects = sample.select(band, pl.Series(RESIDUAL, expectation.conditions.only(bands).predict(sample)))
        levels = effects.drop_nulls().group_by(band).mean().sort(RESIDUAL, band)
        if len(levels) < 2:
            continue
        (worst, *others), rows = levels[RESIDUAL], sample[band].eq_missing(levels[band][0])
        least = DEAD_BAND
        if any(sample[name].filter(rows).n_unique() == 1 < sample[name].n_unique() // 10 for name in cells):
            least = ALWAYS_MATTERS
        elif len(others) > 1 and not any(_is_its_own(sample[name], rows) for name in designs):
            least = min(max(SLOW_BAND, others[-1] - others[0]), DEAD_BAND)
        if others[0] - worst >= least:
            wanted &= ~rows.to_numpy()
    return wanted


def _is_its_own(values: pl.Series, rows: pl.Series) -> bool:
    """Whether most of these rows have values that hardly any other row has."""
    shares = values.filter(~rows).alias("value").value_counts(normalize=True)
    common = shares.filter(pl.col("proportion") >= 0.05)["value"]
    return 2 * values.filter(rows).is_in(common.implode(), nulls_equal=True).sum() < rows.sum()


def poor_conditions(main: CauseSearch, study: Study, state: NetworkState, sample: pl.DataFrame) -> Iterator[Found]:
    """Categories and periods. Areas are left to radio analysis, since every network has weak ones."""
    kept = [place for place, axis in enumerate(main.axes) if isinstance(axis, Levels) or axis.is_time]
    between_periods = _between_periods(sample, study.scope("time"))
    least = max(ALWAYS_MATTERS, APART * between_periods)
    if not kept or _rows_below(main, least) < FEWEST_IN_CAUSE:
        return
    usual_spread = max(state.spread, ALWAYS_MATTERS / 4)
    changes = (pl.col(STATE) - median(numbers(sample[STATE]))).alias(RESIDUAL), pl.lit(usual_spread).alias(SPREAD)
    rows = main.rows.map(lambda part: part.along(kept).released().graded(usual_spread, *changes))
    search = CauseSearch(rows, [main.axes[place] for place in kept], usual_spread, least_shift=ALWAYS_MATTERS)
    search.between_sd = max(search.between_sd, between_periods)
    search.least_shift = max(ALWAYS_MATTERS, APART * search.between_sd)
    if _rows_below(main, search.least_shift) >= FEWEST_IN_CAUSE:
        search.search(evidence=())
    for place, found in enumerate(search.found):
        if place not in search.dropped and search.p_value(found) < FALSE_ALARMS:
            plain = main.rows.total(partial(_plain_sums, found=found))
            if plain[1] < -ALWAYS_MATTERS * plain[0]:  # the KPI does follow
                yield replace(found, kind=POOR_CONDITIONS)


def to_blame(expectation: Expectation, rows: pl.DataFrame, sample: pl.DataFrame) -> tuple[str, ...]:
    """The conditions that cost these rows most against the sample's; the worst first."""
    curves = expectation.conditions.only(expectation.state.columns if expectation.state else ()).curves
    costs = {curve.column: median(curve.effect(sample)) - curve.effect(rows).mean() for curve in curves}
    return tuple(
        name for name in sorted(costs, key=lambda name: -costs[name]) if costs[name] >= max(costs.values()) / 3
    )


def _can_be_at_fault(column: Column, sample: pl.DataFrame) -> bool:
    if column.kind != "number" or column.quantity in _BY_DESIGN:
        return False
    return bool(column.quantity) or sample[column.name].n_unique() >= _FEWEST_VALUES


def _between_periods(sample: pl.DataFrame, time: str | None) -> float:
    """The robust SD of the mean state of successive stretches of the table, which on a drive are places."""
    values = numbers(sample[STATE].gather(sample[time].arg_sort()) if time else sample[STATE])
    stretches: Sequence[np.ndarray] = np.array_split(values, max(1, min(PERIODS, len(values) // 20)))
    means = np.array([stretch.mean() for stretch in stretches])
    return math.sqrt(max(0, spread(means - median(means)) ** 2 - values.var() / len(stretches[0])))


def _rows_below(search: CauseSearch, loss: float) -> int:
    return search.rows.total(lambda rows: int((rows.frame[STATE] < -loss).sum()))


def _plain_sums(rows: Rows, found: Found) -> np.ndarray:
    inside = rows.matching(found.terms)
    return np.array([inside.sum(), numbers(rows.frame[RESIDUAL] + rows.frame[STATE])[inside].sum()])
