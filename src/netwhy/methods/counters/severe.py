"""Periods so bad that neither their shortness nor an element's own noise may excuse them.

A row is *severe* if it is worse by a size that matters, and by more than the *usual* element's noise allows. A run of
such rows is a fault in any of three ways:

- it lies beyond what healthy rows reach in a table of this size, going by a Pareto distribution fitted to their tail
  (peaks over a threshold, with Hill's estimator);
- it costs hours of the element's whole service, or nothing at all gets through;
- the element has more of them than chance allows (a Poisson test), and so is erratic.
"""

import math

import numpy as np
import polars as pl
from msgspec import structs

from netwhy.methods.counters.clock import Clock, Grid, covered, running_sums, runs
from netwhy.methods.counters.count_model import ABNORMAL, ASLEEP, FLOOR, SEVERE, Deviations, centre
from netwhy.methods.counters.episodes import MARGIN, NATS, SHIFT, SIGMAS, SIGNIFICANT, StretchTest, shift_of
from netwhy.methods.counters.model import CountModel, Noise, Tail
from netwhy.methods.counters.panel import ELEMENT, END, START, Block
from netwhy.stats.robust import median

FALSE_ALARMS = 0.01  # for each table
LEAST_POINTS = 0.01  # of a share's whole
HOURS_LOST = 2.0
SMALLEST = 0.05  # of the usual count; an element with less use may well have none for a while
BLACKOUT_COUNT = 100  # due, of which none came
COMMONPLACE = 10  # times in the sample
LIGHT = 0.15  # the index that a normal distribution's tail seems to have; from twice that, a tail is Pareto's
FEWEST_PEAKS = 20
MIXED = 0.2  # of an episode's periods
FEWEST_RUNS = 3


def fit_tail(deviations: Deviations, noise: Noise, trusted: Grid) -> Tail:
    counts, trusted = deviations.counts, trusted & deviations.counts.known
    # Glitches befall all elements alike. Those that have far more than the best four fifths are no measure of them.
    glitches = np.count_nonzero(_worse(deviations, noise, 1) & trusted, axis=1)
    due = np.sort(glitches)[: len(glitches) * 4 // 5 + 1].mean() + 1 / len(glitches)
    trusted = trusted & ~_too_many(glitches, due, len(glitches))[:, None]
    rows, exposures = int(trusted.sum()), (counts.exposure * trusted).sum(axis=1)
    beyond = int(np.clip(rows // 100, FEWEST_PEAKS, 200))
    if rows < 5 * beyond:
        return Tail()
    peaks = -np.sort(np.partition(deviations.z[trusted], beyond)[: beyond + 1])
    peaks = np.maximum(np.minimum(peaks, peaks[2]), 1)  # the very worst may be what is sought
    rates = (counts.counts * trusted).sum(axis=1)[exposures > 0] / exposures[exposures > 0]

    def of_the_worst(size: int) -> Tail:
        index = float(np.log(peaks[:size] / peaks[size]).mean()) * (1 + 2 / size**0.5)  # two standard errors up
        return Tail(start=round(float(peaks[size]), 3), share=size / rows, index=round(index, 3))

    # Counting noise may hide a heavy tail in all but the very worst rows.
    return structs.replace(
        max(map(of_the_worst, (beyond, FEWEST_PEAKS)), key=lambda tail: _reach(tail, rows)),
        severe_share=(int(np.count_nonzero(_worse(deviations, noise, 1) & trusted)) + 1) / rows,
        has_blackouts=bool(np.count_nonzero(_blackouts(deviations) & trusted) > COMMONPLACE),
        usual_rate=float(rates.mean()) if counts.count_model.sign > 0 else median(rates),  # many ports may be idle
    )


def severe_episodes(block: Block, test: StretchTest, free: Grid, clock: Clock, elements: int) -> pl.DataFrame:
    """Among the `free` rows of a block, in a table with so many `elements`."""
    tail, count_model = test.noise.tail, test.deviations.counts.count_model
    severe = _worse(test.deviations, test.noise, 1) & free
    hit = np.flatnonzero(severe.any(axis=1))
    own, severe = test.deviations.take(hit), severe[hit]
    rows, starts, ends = runs(_worse(own, test.noise, 0.5) & free[hit])

    def total(grid: Grid) -> Grid:
        sums = running_sums(grid, np.float64)
        return np.asarray(sums[rows, ends] - sums[rows, starts])

    unheard_of = total(severe & (own.z < -_reach(tail, elements * clock.length))) > 0
    sizeable = severe & ((own.mean >= SMALLEST * tail.usual_rate) | (count_model.sign < 0))
    costly = total(_share_lost(own) * sizeable) * clock.period.total_seconds() >= 3600 * HOURS_LOST
    costly |= (total(_blackouts(own) & sizeable) > 0) & (not tail.has_blackouts)
    bouts = np.bincount(rows, total(sizeable) > 0, len(hit)) + np.bincount(runs(~free[hit])[0], minlength=len(hit))
    erratic = _erratic(own, test.noise, bouts, elements)[rows]

    apart, chance = test.between(hit[rows], starts, ends)
    columns = {
        SHIFT: shift_of(total(own.counts.counts), total(own.mean), count_model),
        NATS: total(severe) * -math.log(tail.severe_share) + MARGIN,
        SIGMAS: np.where(costly | erratic, np.inf, apart / chance),
        SIGNIFICANT: unheard_of | costly | erratic,
    }
    return block.spans(hit[rows], starts, ends, **columns).filter(SIGNIFICANT)


def without_good_periods(episodes: pl.DataFrame, block: Block, test: StretchTest, clock: Clock) -> pl.DataFrame:
    """The episodes, with each one that is a mixture of severe periods and plainly good ones cut into its bad runs."""
    own, noise = test.deviations.take(rows := block.own(episodes)[1]), test.noise
    count_model, (starts, ends) = own.counts.count_model, episodes.select(START, END).to_numpy().T
    inside = covered(own.z.shape, np.arange(len(rows)), starts, ends) & own.counts.known
    # A period with few counts may look good by chance.
    hit = own.mean * np.exp(-count_model.sign * episodes[SHIFT].to_numpy()[:, None].clip(0, 20)).astype(np.float32)
    gap = centre(own.mean, FLOOR * own.mean, count_model) - centre(hit, FLOOR * own.mean, count_model)
    telling = gap > ABNORMAL / 2 * noise.step_sd
    if count_model.sign < 0 and not count_model.by_trials and clock.day > 1:  # a flawless hour may have had two calls
        telling &= own.counts.counts > 0
    bad = _worse(own, noise, 0.5)
    shares = [
        (grid & inside).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)
        for grid in (telling & ~bad, _worse(own, noise, 1))
    ]
    mixed = (np.minimum(*shares) >= MIXED) & (episodes[SHIFT].to_numpy() > 0)
    if not mixed.any():
        return episodes
    which, starts, ends = runs(bad & inside & mixed[:, None])
    seen, due = (
        sums[which, ends] - sums[which, starts]
        for sums in (running_sums(grid, np.float64) for grid in (own.counts.counts, own.mean))
    )
    pieces = episodes[which].with_columns(
        pl.Series(START, starts, pl.Int32),
        pl.Series(END, ends, pl.Int32),
        pl.Series(SHIFT, shift_of(seen, due, count_model)),
        pl.col(NATS) / np.bincount(which)[which],
    )
    return pl.concat([episodes.filter(~mixed), pieces], how="vertical_relaxed").unique(
        [ELEMENT, START, END], keep="first", maintain_order=True
    )


def _reach(tail: Tail, rows: int) -> float:
    """The spreads that the worst of so many healthy rows seldom reaches, by a generalised Pareto distribution."""
    rarity, shape = tail.share * rows / FALSE_ALARMS, min(max(2 * (tail.index - LIGHT), 1e-3), tail.index + 1e-3)
    return float(max(tail.start * (1 + tail.index * (rarity**shape - 1) / shape), ABNORMAL))


def matters(excess: Grid, count_model: CountModel, hours: float = 1) -> Grid:
    """Whether so many more failures for each unit of exposure take a point off a share or, if they last so many
    `hours`, add up to hours of the whole service. Of other KPIs, any matter.
    """
    return np.asarray(excess * count_model.unit >= min(LEAST_POINTS, HOURS_LOST / hours) * _whole(count_model))


def _whole(count_model: CountModel) -> float:
    return count_model.whole or count_model.ceiling


def _worse(deviations: Deviations, noise: Noise, part: float) -> Grid:
    """The rows that have this `part` of what it takes to be severe. A negative part gives those as far better."""
    counts, count_model = deviations.counts, deviations.counts.count_model
    worse = deviations.z * (deviations.step_sd / noise.step_sd / part)[:, None] < -ABNORMAL
    seen, due, exposure = counts.counts[worse], deviations.mean[worse], counts.exposure[worse]
    large = shift_of(seen, due, count_model) / part >= SEVERE * count_model.least_shift
    worse[worse] = large & matters((seen - due) / exposure / part, count_model) if count_model.sign < 0 else large
    return np.asarray(worse)


def _share_lost(deviations: Deviations) -> Grid:
    """How much of the element's service each row loses. Where the KPI is no share, only an outage counts."""
    counts, count_model = deviations.counts, deviations.counts.count_model
    if count_model.sign > 0 or not _whole(count_model):
        # Ninefold errors or delay leave some service, and a small element shows them by chance.
        return (shift_of(counts.counts, deviations.mean, count_model) >= ASLEEP) * (
            1 if count_model.sign > 0 else 1 / 3
        )
    excess = (counts.counts - deviations.mean) / np.maximum(counts.exposure, 1e-20)
    return np.asarray(excess * counts.known * (count_model.unit / _whole(count_model)))


def _blackouts(deviations: Deviations) -> Grid:
    counts, count_model = deviations.counts, deviations.counts.count_model
    if count_model.sign > 0:
        return np.asarray((counts.counts == 0) & (deviations.mean >= BLACKOUT_COUNT))
    all_fail = counts.counts * count_model.unit >= (1 - 1e-4) * _whole(count_model) * counts.exposure
    return np.asarray(all_fail & (counts.counts >= BLACKOUT_COUNT) & bool(_whole(count_model)))


def _erratic(deviations: Deviations, noise: Noise, bouts: Grid, elements: int) -> Grid:
    """The elements with too many `bouts`. One that is merely noisy has as many good ones, and no more failures."""
    counts = deviations.counts
    due, worse = counts.known.sum(axis=1) * noise.tail.severe_share, np.ones(len(bouts), bool)
    if counts.count_model.sign > 0:
        due += 2 * np.bincount(runs(_worse(deviations, noise, -1))[0], minlength=len(due))
    else:
        worse = counts.counts.sum(axis=1) >= 3 * noise.tail.usual_rate * counts.exposure.sum(axis=1)
    return np.asarray(worse & _too_many(bouts, due, elements))


def _too_many(counts: Grid, due: Grid, elements: int) -> Grid:
    """By the Poisson likelihood ratio, for the worst of so many elements."""
    nats = counts * np.log(np.maximum(counts / due, 1)) - np.maximum(counts - due, 0)
    return np.asarray((counts >= FEWEST_RUNS) & (nats > math.log(elements / FALSE_ALARMS)))
