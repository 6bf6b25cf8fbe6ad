"""Fitting and searching in turn: what a search finds is left out of the next fit.

What the elements share is learned from a sample of them. Each block then fits its own elements where it lies, and
answers questions about any spans of theirs with two-sample tests.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.columns import Kpi
from netwhy.methods.counters.baseline import (
    Baseline,
    fit_baseline,
    fit_movement,
    linearised,
    long_lows,
    or_all_known,
    outages,
    rough_levels,
    unusual_movement,
)
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.conditions import excused, fit_condition_effects, quiet_hours, surprises
from netwhy.methods.counters.count_model import (
    ASLEEP,
    FLOOR,
    Counts,
    Deviations,
    centre,
    fit_count_model,
    fit_noise,
    response,
    softened,
)
from netwhy.methods.counters.episodes import (
    FEW_DAYS,
    SHIFT,
    StretchTest,
    best_stretch,
    between_jumps,
    find_episodes,
    sudden,
)
from netwhy.methods.counters.model import CountModel, Noise, SeriesLayout
from netwhy.methods.counters.panel import ELEMENT, END, START, Block, Panel, stacked
from netwhy.methods.counters.severe import fit_tail, without_good_periods
from netwhy.methods.counters.wide_falls import NetworkLevel, WideFall, hit_rows, usual_where_unseen, wide_falls
from netwhy.parts import Parts
from netwhy.stats.additive import Additive

SAMPLED_ROWS, SAMPLED_ELEMENTS = 250_000, (300, 3000)


class BlockFit(Struct, frozen=True):
    """A block's baseline, with what it was fitted from."""

    baseline: Baseline
    trusted: Grid
    effects: Grid | None
    quiet: Grid | None


class Network(Struct, frozen=True):
    """What all elements share."""

    layout: SeriesLayout
    clock: Clock
    size: int  # elements
    count_model: CountModel
    movement: Grid
    noise: Noise
    condition_effects: Additive | None = None
    wide_falls: Sequence[WideFall] = ()
    movement_sd: float = 0

    def fit(self, block: Block, trusted: Grid, before: BlockFit | None = None) -> BlockFit:
        """After a fit `before`, only the elements whose trusted rows have changed are fitted again."""
        counts = Counts.of(block, self.count_model)
        if before is None:
            quiet = None if self.layout.demand else quiet_hours(block, self.clock, self.movement[0])
            given = self.effects(block), None if quiet is None else np.broadcast_to(quiet, trusted.shape)
            return BlockFit(fit_baseline(counts, self.clock, self.movement, trusted, *given), trusted, *given)
        rows = np.flatnonzero((trusted != before.trusted).any(axis=1))
        effects, quiet = (None if grid is None else grid[rows] for grid in (before.effects, before.quiet))
        again = fit_baseline(counts.take(rows), self.clock, self.movement, trusted[rows], effects, quiet)
        return replace(before, baseline=before.baseline.with_rows(rows, again), trusted=trusted)

    def effects(self, block: Block) -> Grid | None:
        """What the conditions would do to the usual element."""
        return (
            excused(self.condition_effects, surprises(block, self.clock, self.layout), self.layout)
            if self.condition_effects
            else None
        )

    def in_wide_falls(self) -> Grid:
        """The periods that a first fit leaves out. With weather among the conditions, it must learn from them."""
        periods = np.zeros(self.clock.length, bool)
        for fall in (fall for fall in self.wide_falls if fall.shift):
            periods[fall.start : fall.end] = set(self.layout.conditions) <= {self.layout.load}
        return periods

    def deviations(self, block: Block, quality: Grid, trusted: Grid, step_sd: Grid | None = None) -> Deviations:
        counts = Counts.of(block, self.count_model)
        return Deviations.of(counts, quality, or_all_known(trusted, counts), self.clock, self.noise, step_sd)

    def screen(self, block: Block, fit: BlockFit, among: Grid | None = None) -> "Screened":
        deviations = self.deviations(block, fit.baseline.quality, fit.trusted)
        test = StretchTest.of(deviations, self.noise, or_all_known(fit.trusted, deviations.counts))
        return self.searched(block, test, among, fit)

    def searched(
        self, block: Block, test: StretchTest, among: Grid | None = None, fit: BlockFit | None = None
    ) -> "Screened":
        return Screened(
            block,
            test,
            without_good_periods(find_episodes(block, test, self.size, among), block, test, self.clock),
            fit,
        )

    def fit_and_screen(self, block: Block, changed: pl.DataFrame) -> "Screened":
        """The block against a baseline that leaves out the episodes of a first search, which suspects all `changed`."""
        counts = Counts.of(block, self.count_model)
        down = outages(counts, self.clock, self.movement[0], self.layout.demand)
        suspect = long_lows(counts, self.clock, self.movement[0]) | block.within(changed) | self.in_wide_falls()
        trusted = ~(down | suspect)
        fit = self.fit(block, trusted)
        first = self.screen(block, fit)
        trusted = ~(down | block.within(suspect_spans(first.episodes, self.clock)))
        if self.clock.days < FEW_DAYS:
            trusted &= ~between_jumps(first.test, self.clock) | down.any(axis=1, keepdims=True)
        second = self.screen(
            block, self.fit(block, trusted, fit), among=np.asarray(~(trusted & fit.trusted).all(axis=1))
        )
        if self.clock.days >= FEW_DAYS:
            return second
        return replace(
            second, episodes=sudden(second.episodes, block, second.test, self.clock, self.movement, self.size)
        )


class Screened(Struct, frozen=True):
    """A block against its baseline."""

    block: Block
    test: StretchTest
    episodes: pl.DataFrame
    fit: BlockFit | None = None  # unless the baseline is a stored one


def sample_of(panel: Panel) -> Block:
    return panel.sample(int(np.clip(SAMPLED_ROWS // panel.clock.length, *SAMPLED_ELEMENTS)))


def learn_network(panel: Panel, sample: Block, kpi: Kpi) -> Network:
    clock, count_model = panel.clock, fit_count_model(sample, kpi, panel.layout.demand)
    counts = Counts.of(sample, count_model)
    # Elements that were changed may be most of the network; the others say how it moves.
    unchanged = ~sample.within(panel.changed)
    rough = fit_movement(counts, clock, unchanged, factors=False)[0]
    level = NetworkLevel.learned(rough, counts.known, clock, count_model)
    levels = rough_levels(
        counts,
        clock,
        level.usual,
        counts.known & (np.abs(level.shortfall) < max(count_model.least_shift, 3 * level.sd)),
    )
    falls = wide_falls(level, counts, levels[:, None] + level.usual, clock, panel.layout.demand)
    hit = hit_rows(falls, counts.known.shape)

    def moving(counts: Counts, trusted: Grid, factors: bool = True) -> Grid:
        movement = fit_movement(counts.without(hit), clock, trusted, factors)
        return usual_where_unseen(movement, counts.known & ~hit, level.usual, clock)

    rough = moving(counts, unchanged, factors=False)[0] if falls else rough
    down = outages(counts, clock, rough, panel.layout.demand)
    trusted = ~(down | long_lows(counts, clock, rough) | hit)
    movement = moving(counts, trusted & unchanged)
    first = BlockFit(fit_baseline(counts, clock, movement, trusted), trusted, None, None)
    quality = first.baseline.quality
    noise = fit_noise(counts, quality, trusted, clock)
    network = Network(panel.layout, clock, panel.size, count_model, movement, noise, None, falls, level.sd)

    trusted = ~down & ~sample.within(suspect_spans(network.screen(sample, first).episodes, clock))
    working = linearised(counts, quality, trusted)[0] + unusual_movement(movement[0], clock)
    fitted = fit_condition_effects(surprises(sample, clock, panel.layout), working, counts.mean(quality) >= 5)
    network = replace(network, condition_effects=fitted)
    # Rain that falls on all elements at once must not count twice, as their condition and as their movement.
    if (effects := network.effects(sample)) is not None:
        network = replace(network, movement=moving(counts.given(effects), trusted))
        counts_given = counts.given(effects * network.fit(sample, counts.known).baseline.sensitivity[:, None])
    network = replace(network, movement=moving(counts if effects is None else counts_given, trusted))

    trusted &= ~network.in_wide_falls()
    quality = network.fit(sample, trusted).baseline.quality
    noise = fit_noise(counts, quality, trusted, clock)
    tail = fit_tail(Deviations.of(counts, quality, trusted, clock, noise), noise, trusted)
    return replace(network, noise=replace(noise, tail=tail))


def suspect_spans(episodes: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """What a baseline must leave out: falls, and rises too, such as a match in the stadium.

    But where a series *begins* high and stays so for a while, that is its baseline, and all that follows is suspect.
    """
    a_while = max(3, min(2 * clock.day, clock.length // 10))
    opening = (pl.col(SHIFT) < 0) & (pl.col(START) <= a_while // 4) & (pl.col(END) - pl.col(START) >= a_while)
    opening &= (pl.col(END) >= clock.day) | (pl.col(SHIFT) <= -ASLEEP)  # part of a day may be just its rhythm
    after = episodes.filter(opening).group_by(ELEMENT).agg(pl.max(END).alias(START))
    return stacked([episodes.filter(~opening), after.with_columns(pl.lit(clock.length, pl.Int32).alias(END))])


class SpanResults(Struct, frozen=True):
    """An entry for each span that was asked about."""

    count_model: CountModel
    apart: Grid  # its mean softened deviation; positive where it is worse
    chance: Grid  # the spread of that
    absorbed: Grid  # the share of the baseline's rows that lie in it
    mean: Grid  # the count expected in it
    spread: Grid

    @classmethod
    def of(cls, screened: Parts[Screened], spans: pl.DataFrame, count_model: CountModel) -> "SpanResults":
        which, *columns = np.hstack(screened.gather(partial(_read, spans=spans)))
        return cls(count_model, *(column[np.argsort(which)] for column in columns))

    @property
    def sigmas(self) -> Grid:
        return self.apart / self.chance

    def if_hit(self, shift: float) -> Grid:
        """The sigmas that a fault of this size would show."""
        factor = np.exp(-self.count_model.sign * shift)
        mean = self.mean / (1 + self.absorbed * (factor - 1))
        shifted = mean * factor
        gap = centre(mean, FLOOR * mean, self.count_model) - centre(shifted, FLOOR * mean, self.count_model)
        return softened(gap / self.spread) / self.chance

    def shift(self) -> float:
        """The loss of quality that suits the spans together, if it is a small one."""
        slope = response(self.mean, self.count_model) / self.spread / self.chance
        return float(slope @ self.sigmas / (slope @ slope + 1e-12))


def pooled_window(screened: Parts[Screened], spans: pl.DataFrame, start: int, end: int) -> tuple[int, int]:
    """The start and the end of a fault that lasts roughly so long, from its elements' series taken together."""
    sums, weights = screened.total(partial(_pooled, spans=spans))
    inside = np.zeros(len(sums), bool)
    inside[start:end] = True
    within, outside = (sums[part].sum() / (weights[part].sum() + 1e-9) for part in (inside, ~inside))
    if within >= outside:
        return start, end
    gains = ((sums - weights * (within + outside) / 2) * (within - outside))[None] - 1e-3
    _, _, starts, ends = best_stretch(gains, gains, np.zeros_like(gains))
    return int(starts[0]), int(ends[0])


def log_ratios(screened: Screened, spans: pl.DataFrame, shift: float, edges: Grid) -> Grid:
    """For each period, the nats by which the rows in these spans speak for a loss of `shift` and against none.

    They may be summed over each stretch between two `edges`: the longer that is, the less each of its rows says.
    """
    test, rows = screened.test, np.unique(screened.block.own(spans)[1])
    deviations, count_model = test.deviations, test.deviations.counts.count_model
    inside, mean = screened.block.take(rows).within(spans) & deviations.counts.known[rows], deviations.mean[rows]
    hit = centre(mean * math.exp(-count_model.sign * shift), FLOOR * mean, count_model)
    due = softened((centre(mean, FLOOR * mean, count_model) - hit) / deviations.spread[rows])
    periods = np.maximum(np.add.reduceat(inside, edges[:-1], axis=1, dtype=np.int32), 1)
    design_effect = np.maximum(periods * deviations.span_sd(test.noise, rows[:, None], periods) ** 2, 1)
    nats = (-test.z[rows] * due - due**2 / 2).clip(-test.noise.cap, test.noise.cap)
    return np.asarray((nats * inside / design_effect.repeat(np.diff(edges), axis=1)).sum(axis=0), float)


def _read(screened: Screened, spans: pl.DataFrame) -> Grid:
    which, rows = screened.block.own(spans)
    if not len(which):
        return np.zeros((6, 0))
    stretches = rows, spans[START].to_numpy()[which], spans[END].to_numpy()[which]
    apart, chance = screened.test.between(*stretches)
    mean, spread = screened.test.deviations.typical(*stretches)
    return np.array([which, apart, chance, screened.test.absorbed(*stretches), mean, spread], float)


def weighted_deviations(screened: Screened, rows: Grid, most: float = np.inf) -> Grid:
    """Two grids whose sums over any rows give, one divided by the other, their mean change of quality."""
    deviations = screened.test.deviations
    slope = response(deviations.mean[rows], deviations.counts.count_model) / deviations.spread[rows]
    slope = 2 * softened(slope / 2)  # as the deviations are softened, for a middling fault
    return np.array([slope * screened.test.z[rows].clip(-most, most), np.square(slope)])


def _pooled(screened: Screened, spans: pl.DataFrame) -> Grid:
    return np.asarray(weighted_deviations(screened, np.unique(screened.block.own(spans)[1])).sum(axis=1, dtype=float))
