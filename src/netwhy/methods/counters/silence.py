"""Elements that fall silent: rows that are missing, or that have no value because nothing was attempted.

A run of gaps is weighed by its probability, were gaps independent and as common as they are for that element at that
hour. Real gaps come in bursts, so it must also be longer than the table's ordinary ones.
"""

import math
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import NO_VALUE, SKIP_CODE, TRIALS, Study
from netwhy.methods.counters.clock import Clock, Grid, covered, running_sums, runs
from netwhy.methods.counters.episodes import MARGIN, NATS, SIGNIFICANT
from netwhy.methods.counters.model import SeriesLayout
from netwhy.methods.counters.panel import END, JUDGED, NAME, NO_ROW, SET_ASIDE, START, Block, Panel, name_of
from netwhy.stats.robust import median

ROWS_MISSING = "rows missing"  # further columns of silences
_DUE = "due"
FEWEST_PERIODS = 3
MANY = 12  # gaps at different times; more than a table has faults of this kind
A_FEW = 3  # of them, which may all be faults
SHORTEST, SURELY_LONG, SHORTEST_FOR_A_CROWD = timedelta(hours=6), timedelta(days=1), timedelta(hours=1)
UNCOLLECTED = 0.05  # a period that fewer of the elements have was not collected
CROWD, SMALLEST_CROWD = 0.1, 5  # the share and the number of elements that do not share a gap by chance


class UsualGaps(Struct, frozen=True):
    """What a model knows of gaps."""

    share: float
    hours_off: Grid  # by element


class Silences(Struct, frozen=True):
    spans: pl.DataFrame  # those that are not SIGNIFICANT count only as part of a group that has a name
    collected: Grid  # by period
    gap_share: float


def find_silences(panel: Panel, usual: UsualGaps | None = None) -> Silences:
    """Without a model, an element's first rows may be those of a new cell, so silence before them does not count."""
    clock, rows = panel.clock, panel.size * panel.clock.length
    reporting, gaps, single = panel.blocks.total(_gaps_by_period)
    collected = reporting > UNCOLLECTED * np.quantile(reporting, 0.9)
    share = usual.share if usual else float(max(median(gaps[collected]) / panel.size, (single.sum() + 1) / rows))
    step = partial(_runs, clock=clock, collected=collected, share=min(share, 0.9), usual=usual)
    found = pl.concat(panel.blocks.gather(step)).with_columns(pl.col(NATS) - math.log(rows))

    fewest = min(FEWEST_PERIODS, -(-SHORTEST // clock.period))
    shortest = max(fewest, min(SHORTEST // clock.period, clock.length // 16))
    lengths = found.filter(pl.col(_DUE) > 1).group_by(START, END).agg(pl.max(_DUE))[_DUE].sort(descending=True)
    ranks = {MANY: 1.5, max(MANY, panel.size // 50): 2}  # so many times the length of the n-th longest gap
    ordinary = max(times * lengths[rank] if len(lengths) > rank else 0 for rank, times in ranks.items())
    ordinary += len(ranks) > 1  # among many elements, one has two ordinary gaps back to back
    ordinary = min(ordinary, max(SURELY_LONG // clock.period, 7))
    if len(lengths) > A_FEW:  # a short table has too few gaps for those ranks
        shortest = max(shortest, min(SHORTEST // clock.period, 1.5 * lengths[A_FEW]))
    # Rows get lost, but one that says that nothing was attempted is to be believed at once.
    least = pl.when(ROWS_MISSING).then(shortest).otherwise(1)
    enough = pl.when(pl.col(END) == clock.length).then(min(ordinary, 0.7 * clock.length)).otherwise(ordinary)
    alone = (pl.col(_DUE) >= pl.max_horizontal(least, enough)) & (pl.col(NATS) > MARGIN)
    crowd = pl.len().over(START, END) >= max(SMALLEST_CROWD, (CROWD + share) * panel.size)
    crowd &= pl.col(_DUE) >= SHORTEST_FOR_A_CROWD / clock.period
    found = found.with_columns(alone.alias(SIGNIFICANT), pl.col(NATS).clip(MARGIN)).filter(pl.col(SIGNIFICANT) | crowd)
    return Silences(found.drop(_DUE), collected, share)


def never_measured(study: Study, layout: SeriesLayout) -> pl.DataFrame:
    """The elements that have rows but no value in any of them, with their attributes."""
    name, described = name_of(layout), [*layout.element, *layout.attributes]
    valueless = (pl.col(SKIP_CODE) == NO_VALUE) & name.is_not_null()

    def first_rows(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(valueless).select(described).unique(layout.element, keep="first").with_columns(name)

    found = pl.concat(study.skipped.gather(first_rows)).unique(NAME, keep="first").sort(NAME)
    if found.is_empty():
        return found
    keys = list(layout.element)
    wanted = found.select(keys)
    measured = study.parts.gather(lambda frame: frame.select(keys).join(wanted, keys, "semi").unique())
    return found.join(pl.concat(measured), keys, "anti", maintain_order="left")


def hours_off(block: Block, clock: Clock) -> Grid:
    """For each element, a bit for each hour in which it is off on most days, as a cell that saves energy is."""
    lacking = _lacking(block)
    if clock.day == clock.hour or clock.days < FEWEST_PERIODS or not lacking.any():
        return np.zeros(len(lacking), np.int64)
    days = clock.folded((~lacking).astype(np.float32), clock.day, clock.hour).sum(axis=1)
    off = days < 0.25 * days.max(axis=1, keepdims=True)
    return np.asarray(off[:, :24] @ (1 << np.arange(min(24, off.shape[1]))))


def _lacking(block: Block) -> Grid:
    valued = block.state == JUDGED
    if TRIALS in block.values:
        valued &= block.values[TRIALS] > 0
    return np.asarray(~valued & (block.state != SET_ASIDE))


def _gaps_by_period(block: Block) -> Grid:
    """The elements that have a row, those that lack a value, and those that lack it in this period alone."""
    lacking = _lacking(block)
    around = np.pad(lacking, ((0, 0), (1, 1)))
    return np.array(
        [grid.sum(axis=0) for grid in (block.state != NO_ROW, lacking, lacking & ~around[:, 2:] & ~around[:, :-2])]
    )


def _runs(block: Block, clock: Clock, collected: Grid, share: float, usual: UsualGaps | None) -> pl.DataFrame:
    block = block.take(np.flatnonzero((_lacking(block) & collected).any(axis=1)))
    lacking = _lacking(block)
    rows, starts, ends = runs(lacking | ~collected)
    long = ends - starts >= max(FEWEST_PERIODS, min(clock.day, clock.length // 3))
    ordinary = collected & ~covered(lacking.shape, rows[long], starts[long], ends[long])
    # The chance of a gap: at this hour on the element's other days, and so for one that is switched off at night.
    overall = ((np.bincount(rows, minlength=len(lacking)) - 1) / clock.length).clip(0, 0.5).astype(np.float32)
    gaps, days = (clock.folded(grid.astype(np.float32), clock.day) for grid in (lacking & ordinary, ordinary))
    gaps, days = (grid.sum(axis=1, keepdims=True) - grid for grid in (gaps, days))
    chance = np.maximum(clock.unfolded((gaps + overall[:, None, None]) / (days + 1)), np.float32(share))
    if usual:
        chance[usual.hours_off[block.elements, None] >> clock.slots(clock.day, clock.hour).clip(0, 62) & 1 > 0] = 1
    surprise = -np.log(chance) * collected
    due_now = surprise > min(math.log(2), -math.log(share) / 2)
    sums = [running_sums(grid) for grid in (surprise, due_now, (block.state == NO_ROW) & collected)]
    nats, due, missing = (own[rows, ends] - own[rows, starts] for own in sums)
    # Silence begins and ends with a period that was collected.
    seen = np.flatnonzero(collected)
    first = seen[np.searchsorted(seen, starts).clip(max=len(seen) - 1)]
    last = np.where(ends < clock.length, seen[np.searchsorted(seen, ends) - 1] + 1, ends)
    found = block.spans(rows, first, last, **{NATS: nats, _DUE: due, ROWS_MISSING: missing > due / 2})
    return found.filter((due > 0) & ((starts > 0) | (usual is not None) | (ends == clock.length)))
