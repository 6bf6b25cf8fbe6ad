"""Evidence that is carried from one check to the next, so that a series of short checks finds what a long one would.

An element whose data ends in a run of bad periods is a suspect. If the next data goes on with that run, all of it is
tested as an episode is: by the nats of its rows, and by its mean against what healthy elements show over as long.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from netwhy.causes.study import Pending
from netwhy.methods.counters.clock import Grid, running_sums, runs
from netwhy.methods.counters.detection import Network, Screened
from netwhy.methods.counters.episodes import (
    MARGIN,
    NATS,
    SHIFT,
    SIGMAS,
    SIGNIFICANT,
    further_sigmas,
    shift_of,
    sigmas_needed,
)
from netwhy.methods.counters.panel import ELEMENT, END, NAME, Panel

BAD = 2.0  # spreads, which one healthy period in forty reaches
_SUMS = ("periods", "deviation", "surprise", "seen", "due")  # a suspect's `sums`


def carried_over(suspects: Sequence[Pending], panel: Panel) -> pl.DataFrame:
    """ELEMENT and the sums of those whose run reaches up to this table's start."""
    rows = [
        (one.subject, *one.sums) for one in suspects if one.until == panel.clock.start and len(one.sums) == len(_SUMS)
    ]
    earlier = pl.DataFrame(rows, {NAME: pl.String} | dict.fromkeys(_SUMS, pl.Float64), orient="row")
    return earlier.join(panel.latest.select(NAME, ELEMENT), on=NAME).drop(NAME)


def last_runs(screened: Screened, network: Network, carried: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """The runs that a block's first or last period is part of, as episodes with their sums. Gaps end a run."""
    block, test, length = screened.block, screened.test, network.clock.length
    deviations, count_model = test.deviations, network.count_model
    bad = (deviations.z < -BAD) & ~block.within(held)
    rows, starts, ends = runs(bad)
    at_an_edge = (starts == 0) | (ends == length)
    rows, starts, ends = rows[at_an_edge], starts[at_an_edge], ends[at_an_edge]

    def total(grid: Grid) -> Grid:
        sums = running_sums(grid[rows], np.float64)
        return np.asarray(sums[np.arange(len(rows)), ends] - sums[np.arange(len(rows)), starts])

    grids = bad, -test.z, np.minimum(np.square(test.z) / 2, test.noise.cap), deviations.counts.counts, deviations.mean
    sums = np.array([total(grid) for grid in grids])
    found = block.spans(rows, starts, ends)
    earlier = found.join(carried, on=ELEMENT, how="left", maintain_order="left").select(_SUMS).fill_null(0).to_numpy().T
    earlier = earlier * (starts == 0)
    periods, deviation, nats, seen, due = sums = sums + earlier

    shift = shift_of(seen, due, count_model)
    sigmas = deviation / periods / deviations.span_sd(test.noise, rows, periods)
    tries = network.size * max(network.clock.week, length)  # checks follow each other, so chance has a week's tries
    nats = nats - math.log(tries)
    sure = (earlier[0] > 0) & (nats > MARGIN) & (shift >= count_model.least_shift)
    sure &= sigmas >= sigmas_needed(tries / periods) + further_sigmas(shift, count_model)
    columns = {SHIFT: shift, NATS: nats, SIGMAS: sigmas, SIGNIFICANT: sure} | dict(zip(_SUMS, sums, strict=True))
    return block.spans(rows, starts, ends, **columns)


def suspects_among(found: pl.DataFrame, panel: Panel, network: Network) -> list[Pending]:
    """Those that go on at the table's end, and are bad enough to matter."""
    open_ = found.filter(pl.col(END) == panel.clock.length, pl.col(SHIFT) >= network.count_model.least_shift)
    rows = (
        open_.join(panel.latest.select(ELEMENT, NAME), on=ELEMENT)
        .sort(NAME)
        .select(NAME, pl.col(_SUMS).round_sig_figs(5))
    )
    until = panel.clock.at(panel.clock.length)
    return [Pending(name, until, tuple(sums)) for name, *sums in rows.iter_rows()]
