"""Falls that most of the network shares, which must not pass for its movement.

The median element's series is deseasonalised by median polish and held against its own past. Where it falls further
than a holiday would take it, the network's movement is that of the elements that were spared or, if none were, the
usual one. The fall then shows in each element's residuals, as any other does.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from netwhy.methods.counters.baseline import LONG, usual_movement
from netwhy.methods.counters.clock import Clock, Grid, medians, runs
from netwhy.methods.counters.count_model import ASLEEP, Counts
from netwhy.methods.counters.episodes import MARGIN, shift_of
from netwhy.methods.counters.model import CountModel
from netwhy.stats.robust import median, quantiles, spread

WIDE_SIGMAS = 5.0
DEEPEST_HOLIDAY = math.log(4)  # a holiday leaves at least a quarter of the use
LONGEST_HOLIDAY = 4  # days
FEWEST_SPARED = 0.1  # of the elements


class WideFall(Struct, frozen=True):
    start: int
    end: int
    shift: float  # 0 where it is no fault, but the movement must still go by the `spared`
    spared: Grid  # Boolean, by element of the sample


class NetworkLevel(Struct, frozen=True):
    """The network's series against what is usual for it. Arrays go by period."""

    usual: Grid
    shortfall: Grid
    sd: float  # of the shortfall, by chance

    @classmethod
    def learned(cls, network: Grid, measured: Grid, clock: Clock, count_model: CountModel) -> "NetworkLevel":
        network = _bridged(network, measured)
        plain, lag = network - _daily_rhythm(network, clock, count_model), clock.day if clock.days >= 3 else 1
        sd = spread(network[lag:] - network[:-lag]) / 2**0.5
        least = _least_fall(count_model, sd)
        shortfall = _normal_level(plain, clock, least) - plain
        if clock.length >= 1.8 * clock.week:
            ordinary = (
                (np.abs(shortfall) <= least / 2) | _weekly(shortfall, clock, least) | _weekly(-shortfall, clock, least)
            )
            shortfall = shortfall - usual_movement(shortfall[None], clock, ordinary)[0, clock.slots(clock.week)]
        return cls((network + shortfall).astype(np.float32), shortfall, sd)

    @classmethod
    def against(cls, network: Grid, measured: Grid, usual: Grid, sd: float) -> "NetworkLevel":
        return cls(usual, _bridged(usual - network, measured), sd)

    def stretches(self, count_model: CountModel, side: int) -> list[tuple[int, int]]:
        """Those in which it is too low (or for a `side` of -1, too high) for chance, and by enough to matter."""
        least, apart, found = _least_fall(count_model, self.sd), side * self.shortfall, []
        for start, end in zip(*runs((apart > least / 2)[None])[1:], strict=True):
            own = np.minimum(apart[start:end], ASLEEP)
            deep = start + np.flatnonzero(own > own.max() / 3)
            if median(apart[deep]) > least:
                found.append((int(deep[0]), int(deep[-1]) + 1))
        return found


def wide_falls(level: NetworkLevel, counts: Counts, quality: Grid, clock: Clock, demand: bool) -> list[WideFall]:
    """The lows that are no holiday. `quality` is what the sample's elements do in a network that moves as usual."""
    falls, due, count_model = [], counts.mean(quality), counts.count_model
    for side in (1, -1):
        for start, end in level.stretches(count_model, side):
            seen, expected = (grid[:, start:end].sum(axis=1) for grid in (counts.counts, due))
            if not (measured := expected > 0).any():
                continue
            depth, spared = _split(side * shift_of(seen, expected, count_model), measured)
            excess = count_model.sign * (expected - seen) / np.sqrt(expected + expected**2 / count_model.knee + 1)
            better = measured & (excess <= quantiles(excess[measured], [0.75])[0])
            if side < 0:  # those that do not share a rise have not fallen
                falls += [WideFall(start, end, 0, spared)] if spared.any() else []
            elif not _is_beyond_chance(seen[better].sum(), expected[better].sum(), clock, count_model):
                falls.append(WideFall(start, end, 0, better))  # a few elements have carried the network's series
            elif spared.any() or not (demand and _is_holiday(level, start, end, clock, count_model)):
                falls.append(WideFall(start, end, depth, spared))
    return falls


def _split(shifts: Grid, measured: Grid) -> tuple[float, Grid]:
    """How far most elements moved and, if they form two clear groups of which one is as usual, that one."""
    depth = float(quantiles(shifts[measured], [0.6])[0])
    spared = measured & (shifts < min(depth / 3, ASLEEP / 2))
    between = np.count_nonzero(measured & ~spared & (shifts < min(2 * depth / 3, ASLEEP)))
    return depth, spared & (spared.sum() >= max(3, FEWEST_SPARED * measured.sum(), 3 * between))


def hit_rows(falls: Sequence[WideFall], shape: tuple[int, ...]) -> Grid:
    """The sample's rows that say nothing of how a healthy network moves."""
    hit = np.zeros(shape, bool)
    for fall in falls:
        hit[~fall.spared, fall.start : fall.end] = True
    return hit


def usual_where_unseen(movement: Grid, healthy: Grid, usual: Grid, clock: Clock) -> Grid:
    """The movement, with the `usual` one in the periods in which no row is `healthy`."""
    seen = np.asarray(healthy.any(axis=0))
    if seen.all() or not seen.any():
        return movement
    factors = usual_movement(movement, clock, seen)[1:]
    network = usual + median((movement[0] - usual)[seen])
    return np.where(seen, movement, np.vstack([network, clock.repeated(factors)])).astype(np.float32)


def _is_beyond_chance(seen: Grid, expected: Grid, clock: Clock, count_model: CountModel) -> bool:
    """By the Poisson likelihood ratio, for the worst stretch of the table."""
    nats = seen * np.log((seen + 1e-9) / (expected + 1e-9)) - (seen - expected)
    worse = shift_of(seen, expected, count_model) >= count_model.least_shift / 2
    return bool(worse and nats > math.log(clock.length) + 2 * MARGIN)


def _least_fall(count_model: CountModel, sd: float) -> float:
    return min(max(1.5 * count_model.least_shift, WIDE_SIGMAS * sd), ASLEEP)


def _is_holiday(level: NetworkLevel, start: int, end: int, clock: Clock, count_model: CountModel) -> bool:
    """People leave for whole days or by degrees, and some stay. Equipment fails at any hour, and at once."""
    depth, first, last = median(level.shortfall[start:end]), clock.at(start), clock.at(end - 1)
    unlearned_weekend = min(first.weekday(), last.weekday()) >= 5 and (last - first).days < 2 and 2 < clock.days < 13
    if depth >= (ASLEEP if unlearned_weekend else DEEPEST_HOLIDAY):
        return False
    if not start or not _is_sudden(level.shortfall, start, max(depth / 2, _least_fall(count_model, 0))):
        return True
    for_the_day = first.hour in (23, 0, 1) and end - start >= min(clock.day / 2, clock.length - start)
    short_or_mild = end - start <= LONGEST_HOLIDAY * clock.day or depth < 2 * count_model.least_shift
    return (clock.day == 1 or for_the_day) and short_or_mild


def _is_sudden(shortfall: Grid, start: int, step: float) -> bool:
    return bool(np.diff(shortfall[max(start - 2, 0) : start + 2]).max() >= step)


def _bridged(series: Grid, measured: Grid) -> Grid:
    """The series, with straight lines through the periods in which no element was `measured`."""
    periods = np.flatnonzero(measured.any(axis=0))
    return np.interp(np.arange(len(series)), periods, series[periods]) if len(periods) else np.zeros(len(series))


def _daily_rhythm(network: Grid, clock: Clock, count_model: CountModel) -> Grid:
    """By median polish of days and times of day. In a shorter table, all that is not a sudden step may be rhythm."""
    if clock.day == 1:
        return np.zeros_like(network)
    if clock.days < 3:
        smooth = _running_median(network, 3)
        steps = np.diff(smooth, prepend=smooth[0])
        steps -= _running_median(steps, 5)  # the slope of the rhythm
        noise = spread(np.diff(network) - _running_median(np.diff(network), 5))
        jumps = steps * (np.abs(steps) > _least_fall(count_model, 1.5 * noise))  # each step is part of its own median
        return np.asarray(smooth - jumps.cumsum())
    days, known = (clock.folded(grid[None], clock.day)[0] for grid in (network, np.ones_like(network)))
    rhythm = medians(days.T, known.T > 0)
    for _ in range(2):
        rhythm = medians((days - medians(days - rhythm, known > 0)[:, None]).T, known.T > 0)
    return np.asarray(rhythm[clock.slots(clock.day)])


def _running_median(series: Grid, width: int) -> Grid:
    return medians(sliding_window_view(np.pad(series, width // 2, mode="edge"), width))


def _normal_level(plain: Grid, clock: Clock, least: float) -> float:
    """The median, unless most of the table lies after a sudden fall or before the end of an outage."""
    level, edge = median(plain), max(1, min(5 * clock.day, clock.length // 4))
    opening, closing = median(plain[:edge]), median(plain[-edge:])
    onset = int(np.argmax(np.cumsum(plain - (opening + level) / 2))) + 1
    if opening - level > least and _is_sudden(-plain, onset, (opening - level) / 2):
        level = opening
    if closing - level > ASLEEP:
        level = closing
    return level


def _weekly(shortfall: Grid, clock: Clock, least: float) -> Grid:
    """The short lows that come back in every week: weekends."""
    short = np.zeros(clock.length, bool)
    for start, end in zip(*runs((shortfall > least / 2)[None])[1:], strict=True):
        short[start:end] = end - start <= LONG * clock.day
    weeks, known = (clock.folded(grid[None], clock.week)[0] for grid in (shortfall, np.ones_like(shortfall)))
    mildest = np.where(known > 0, weeks, np.inf).min(axis=0, where=known.sum(axis=0) > 1, initial=np.inf)
    mildest = np.nan_to_num(mildest, posinf=0)[clock.slots(clock.week)]
    return np.asarray(short & (mildest > shortfall / 2))
