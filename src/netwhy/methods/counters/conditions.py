"""The effects of load and weather, as an additive model.

An element's baseline allows for its usual conditions, so only the unusual part of them can excuse a bad period.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.study import OBSERVED, TRIALS, WEIGHT
from netwhy.columns import Column, Kpi
from netwhy.methods.counters.clock import Clock, Grid, medians
from netwhy.methods.counters.model import SeriesLayout
from netwhy.methods.counters.panel import Block
from netwhy.search.expectation import fit_expectation
from netwhy.stats.additive import Additive

FEWEST_ROWS, ROWS_FITTED = 500, 30_000


def usual_of(values: Grid, clock: Clock) -> Grid:
    """A rough baseline for a column other than the KPI: each element's median at that hour of the day."""
    known = ~np.isnan(values) & (values != 0)
    grids = np.nan_to_num(values), known.astype(np.float32)
    sums, rows = (clock.folded(grid, clock.day, clock.hour).transpose(0, 2, 1) for grid in grids)
    overall = grids[0].sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    by_hour = np.where((rows > 0).sum(axis=2) >= 3, medians(sums / np.maximum(rows, 1), rows > 0), overall[:, None])
    return clock.repeated(by_hour.astype(np.float32), clock.hour)


def typical_of(block: Block, name: str, clock: Clock, layout: SeriesLayout) -> Grid:
    """Each element's typical value of a column. One that counts its use is 0 in a fault, which is not typical."""
    values = block.values[name]
    return usual_of(values, clock).mean(axis=1) if name in (layout.load, WEIGHT) else medians(values)


def surprises(block: Block, clock: Clock, layout: SeriesLayout, past: Mapping[str, Grid] = {}) -> dict[str, Grid]:
    """How far each condition lies from the element's typical value, which may be known from its `past`.

    Load is taken against that hour's usual and the other elements', in multiples of its mean.
    """
    found = {}
    for name in layout.conditions:
        values, own = block.values[name], typical_of(block, name, clock, layout)[:, None]
        typical = np.where(np.isnan(past[name][:, None]), own, past[name][:, None]) if name in past else own
        apart = values - typical
        if name == layout.load:
            apart = values / np.maximum(typical, 1e-20) - usual_of(values, clock) / np.maximum(own, 1e-20)
            apart -= medians(apart.T) if len(apart) >= 8 else 0
        found[name] = np.nan_to_num(apart)
    return found


def quiet_hours(block: Block, clock: Clock, network: Grid) -> Grid:
    """Where congestion cannot account for a daily dip: the element has little use or, failing that, all do well."""
    if WEIGHT not in block.values:
        return np.asarray(network >= -0.03)
    usual = usual_of(block.values[WEIGHT], clock)
    return np.asarray(usual <= 1.1 * usual.mean(axis=1, keepdims=True))


def usual_weight(block: Block, clock: Clock, past: Grid | None = None) -> Grid:
    """What each row would weigh without a fault, which drives traffic away. `past` has each element's mean."""
    usual = usual_of(block.values.get(WEIGHT, np.zeros(block.state.shape, np.float32)), clock)
    means = usual.mean(axis=1, keepdims=True)
    past = np.nan_to_num(means if past is None else past[:, None])
    if past.any():  # an element that never carried anything counts as a middling one
        past = np.where(past > 0, past, np.median(past[past > 0]))
    return np.where(means < past / 2, past, usual)


def with_trials(block: Block, clock: Clock, past: Grid | None = None) -> Block:
    """For a rate of failures without its attempts: they go by the usual traffic.

    Otherwise one lost call in a quiet cell would count as much as hundreds in a busy one.
    """
    return replace(block, values={TRIALS: np.maximum(usual_weight(block, clock, past), 1e-12), **block.values})


def fit_condition_effects(surprising: Mapping[str, Grid], working: Grid, usable: Grid) -> Additive | None:
    """The curves by which surprises move the quality. `working` is each row's distance from its baseline."""
    if not surprising or usable.sum() < FEWEST_ROWS:
        return None
    # Large surprises are rare, and they are what needs excusing: keep them all.
    size = sum(np.abs(grid) / (grid.std() + 1e-20) for grid in surprising.values())[usable]  # type: ignore[index]
    kept = np.flatnonzero(np.random.default_rng(0).random(len(size)) * len(size) < ROWS_FITTED / 4 * (1 + size**2))
    rows = pl.DataFrame({name: grid[usable][kept] for name, grid in surprising.items()})
    rows = rows.with_columns(pl.Series(OBSERVED, np.exp(working[usable][kept].clip(-4, 4))))
    conditions = [Column(name, "condition", "number", "") for name in surprising]
    return fit_expectation(rows, Kpi(OBSERVED), conditions).conditions


def excused(condition_effects: Additive, surprising: Mapping[str, Grid], layout: SeriesLayout) -> Grid:
    """The effect of the conditions on each row's quality."""
    effects = condition_effects.predict(pl.DataFrame({name: grid.ravel() for name, grid in surprising.items()}))
    effects -= condition_effects.predict(pl.DataFrame({name: [0.0] for name in surprising}))
    grid = effects.astype(np.float32).reshape(next(iter(surprising.values())).shape)
    # Low use excuses nothing: it is what a failing element shows.
    return grid * (grid * surprising[layout.conditions[0]] < 0) if layout.conditions == (layout.load,) else grid
