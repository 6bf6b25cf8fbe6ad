"""What each element should do in each period: a log-linear factor model, fitted so that no fault becomes the baseline.

    quality = own level + the network's movement + own loadings * factors + own rhythm + effects of conditions

It is fitted by iteratively reweighted least squares with robust weights, without the rows that are under suspicion.
Rhythms are leave-one-out seasonal means with empirical Bayes shrinkage. A holiday empties offices and fills homes, so
beside the network's own movement there are a few factors: principal components of the elements' shapes of day and
week. A lasting fault does not alter a shape, so elements that merely fail together never make a factor.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from netwhy.methods.counters.clock import Clock, Grid, covered, medians, runs
from netwhy.methods.counters.count_model import ASLEEP, LEAST_SPREAD, SEVERE, Counts, response, variance_share
from netwhy.stats.robust import MAD_TO_SIGMA, median, spread

ROUNDS = 3
RHYTHM_STEPS = 54  # up to a rhythm of 1; a byte then reaches 5.5
LONGEST_STEP = 2.5  # in quality, for one round
LOADING_PRIOR = 4.0  # loadings have a spread of 1; successive periods say less than their number suggests
MOST_FACTORS, ELEMENTS_PER_FACTOR = 4, 10
FEWEST_FAILURES = 30  # in a day, for it to be surely worse than another
LONG = 3  # days; no weekend lasts so long


class Baseline(Struct, frozen=True):
    quality: Grid
    level: Grid  # by element
    loadings: Grid  # by element and factor
    own_rhythm: Grid  # by element and hour of the week, or of the day in a short table
    sensitivity: Grid  # by element: how much more or less than the usual one it feels its conditions

    def with_rows(self, rows: Grid, other: "Baseline") -> "Baseline":
        """This one, with the `other` in place of these rows."""
        grids = {name: grid.copy() for name, grid in asdict(self).items()}
        for name, grid in grids.items():
            grid[rows] = getattr(other, name)
        return Baseline(**grids)


def fit_baseline(
    counts: Counts, clock: Clock, movement: Grid, trusted: Grid, excused: Grid | None = None, quiet: Grid | None = None
) -> Baseline:
    """`movement` has a row for the network and one for each factor; `excused` is the usual effect of conditions.

    In `quiet` hours a deep dip is no rhythm, though it come every day.
    """
    trusted = or_all_known(trusted, counts)
    basis = np.vstack([np.ones_like(movement[:1]), movement[1:]])
    prior = np.diag([1e-3, *[LOADING_PRIOR] * (len(basis) - 1)])
    level = rough_levels(counts, clock, movement[0], trusted)
    start = level[:, None] + movement[0]
    extra = np.zeros_like(start) if excused is None else excused
    quality, sensitivity = start + extra, np.ones_like(level)
    for _ in range(ROUNDS):
        working, weights = linearised(counts, quality, trusted)
        target = quality - start + working
        fitted = regress(target - extra, weights, basis, prior)
        shared = fitted @ basis
        own = _own_rhythm(target - extra - shared, weights, clock)
        if quiet is not None:
            own *= ~(quiet & (own < -SEVERE * counts.count_model.least_shift))
        if excused is not None:
            sensitivity = _sensitivity(target - shared - own, weights, excused)
            extra = excused * sensitivity[:, None]
        quality = quality + (start + shared + own + extra - quality).clip(-LONGEST_STEP, LONGEST_STEP)
    # An element without a single failure is not taken to be incapable of one.
    least = np.log(0.5 / np.maximum((counts.exposure * trusted).sum(axis=1), 1e-20))
    lift = counts.count_model.sign * np.maximum(least - counts.count_model.sign * quality.mean(axis=1), 0)
    quality += lift[:, None] * counts.known.any(axis=1, keepdims=True)
    level = (quality - movement[0] - fitted[:, 1:] @ movement[1:] - own - extra).mean(axis=1)
    cycle = clock.week if clock.length >= 1.8 * clock.week else clock.day
    sums, turns = (clock.folded(grid, cycle, clock.hour).sum(axis=1) for grid in (own, np.ones_like(movement[:1])))
    return Baseline(quality, level, fitted[:, 1:], sums / np.maximum(turns, 1), sensitivity)


def packed_rhythms(rhythms: Grid) -> Grid:
    """A byte for each value, by square-root companding: a model of 50,000 cells has eight million of them.

    >>> unpacked_rhythms(packed_rhythms(np.array([[0, 0.1, -2]])).tobytes(), 1).astype(float).round(2).tolist()
    [[0.0, 0.1, -1.98]]
    """
    return np.asarray(np.rint(np.sign(rhythms) * np.sqrt(np.abs(rhythms)) * RHYTHM_STEPS).clip(-127, 127), np.int8)


def unpacked_rhythms(packed: bytes, elements: int) -> Grid:
    roots = np.frombuffer(packed, np.int8).reshape(elements, -1) / np.float32(RHYTHM_STEPS)
    return np.asarray(roots * np.abs(roots))


def or_all_known(trusted: Grid, counts: Counts) -> Grid:
    """The trusted rows that have a value; all those with a value, for an element that would have next to none."""
    known = counts.known
    trusted = trusted & known
    return np.where((trusted.sum(axis=1) < 0.04 * known.sum(axis=1))[:, None], known, trusted)


def stretch_levels(counts: Counts, clock: Clock, network: Grid, trusted: Grid) -> tuple[Grid, Grid, int]:
    """Each element's quality over each day (or twelfth of a short table), which of those have rows, and their width."""
    width = clock.day if clock.days >= 6 else max(1, clock.length // 12)
    seen, due = (
        clock.folded(grid * trusted, width, width)[..., 0] for grid in (counts.counts, counts.mean(network[None]))
    )
    return counts.count_model.sign * np.log((seen + 0.3) / np.maximum(due, 1e-20)), due > 0, width


def rough_levels(counts: Counts, clock: Clock, network: Grid, trusted: Grid) -> Grid:
    levels, known, _ = stretch_levels(counts, clock, network, trusted)
    return medians(levels, known)


def linearised(counts: Counts, quality: Grid, trusted: Grid) -> tuple[Grid, Grid]:
    """For a step of Gauss and Newton: the change of quality that each row asks for, and its weight."""
    mean = counts.mean(quality)
    residual, slope = counts.residual(mean), np.maximum(response(mean, counts.count_model), 1e-6)
    few = slice(None, None, _stride(quality.shape[1]))
    usual = MAD_TO_SIGMA * medians(np.abs(residual[:, few]), trusted[:, few])
    # Where counts are mostly 0, so is the median residual; a single count must not pass for an outlier.
    single = (1 - variance_share(mean[:, few]).mean(axis=1)) / np.float32(np.sqrt(counts.count_model.knee))
    spread = np.maximum(np.maximum(usual, single), LEAST_SPREAD)[:, None]
    weights = np.square(slope / spread / (1 + np.square(residual / (3.5 * spread)))) * trusted
    return residual / slope, weights


def regress(target: Grid, weights: Grid, basis: Grid, prior: Grid) -> Grid:
    """For each row of `target`, its weighted least-squares coefficients on the rows of `basis`."""
    size = len(basis)
    squares = (weights @ (basis[:, None] * basis).reshape(size * size, -1).T).reshape(len(target), size, size)
    return np.linalg.solve(squares + prior, ((weights * target) @ basis.T)[..., None])[..., 0].astype(np.float32)


def _stride(length: int) -> int:
    """A step through the periods that takes a few hundred of them, and keeps clear of the day's own rhythm."""
    return next((step for step in (53, 23, 11, 5) if length >= 120 * step), 1)


def _own_rhythm(rest: Grid, weights: Grid, clock: Clock) -> Grid:
    """What recurs at the same hour of the day, on the same day of the week, and at the same hour of the week."""
    rhythm = np.zeros_like(rest)
    cycles = (clock.day, clock.hour), (clock.week, clock.day), (clock.week, clock.hour)
    for cycle, width in dict.fromkeys(cycles):
        if width < cycle <= clock.length / 1.8:
            rhythm += _recurring(rest - rhythm, weights, clock, cycle, width)
    return rhythm


def _recurring(rest: Grid, weights: Grid, clock: Clock, cycle: int, width: int) -> Grid:
    """Each slot's mean in the *other* turns of the cycle, drawn towards 0 as far as the element's turns disagree."""
    sums, totals = clock.folded(weights * rest, cycle, width), clock.folded(weights, cycle, width)
    means, known = (sums / (totals + 1e-6)).clip(-3, 3), _over_turns((totals > 0).astype(np.float32))
    products = np.square(_over_turns(means)).sum(axis=1) - np.einsum("ijk,ijk->i", means, means)
    variance = products / np.maximum((known * (known - 1)).sum(axis=1), 1)
    prior = (1 / np.maximum(variance, 1e-7))[:, None, None]
    others = np.maximum(_over_turns(totals)[:, None] - totals, 0)
    return clock.unfolded((_over_turns(sums)[:, None] - sums) / (others + prior), width)


def _over_turns(folded: Grid) -> Grid:
    """The sum over the middle axis, which numpy's own takes several times as long for."""
    return np.asarray(np.ones(folded.shape[1], np.float32) @ folded)


def _sensitivity(rest: Grid, weights: Grid, excused: Grid) -> Grid:
    weighted = weights * excused
    return np.asarray(((weighted * rest).sum(axis=1) + 6) / ((weighted * excused).sum(axis=1) + 6)).clip(0, 5)


def fit_movement(counts: Counts, clock: Clock, trusted: Grid, factors: bool = True) -> Grid:
    """A row for the network and one for each factor, by period."""
    trusted = or_all_known(trusted, counts)
    trusted = np.where(trusted.sum(axis=0) < 0.15 * counts.known.sum(axis=0), counts.known, trusted)
    network = np.zeros(clock.length, np.float32)
    for _ in range(3):
        level = rough_levels(counts, clock, network, trusted)[:, None]
        network = network + rough_movement(counts, level + network, trusted)
    if not factors:
        return network[None]
    level = rough_levels(counts, clock, network, trusted)[:, None]
    working, weights = linearised(counts, level + network, trusted)
    # Rare failures have no shape to speak of.
    shaped = counts.count_model.sign > 0 or median(counts.mean(level + network).ravel()[::7]) >= 3
    loadings = _loadings(working.clip(-3, 3), trusted, clock) if shaped else np.zeros((len(level), 0), np.float32)
    movement = np.vstack([network, np.zeros((loadings.shape[1], clock.length), np.float32)])
    basis = np.vstack([np.ones(len(level), np.float32), loadings.T])
    for _ in range(2):
        movement = refined(counts, level, basis, movement, trusted)
        working, weights = linearised(counts, level + basis.T @ movement, trusted)
        level = level + regress(working, weights, np.ones_like(network)[None], np.eye(1)).clip(-2, 2)
    movement -= medians(movement)[:, None]
    return movement[[True, *(clock.days >= 1.8 or not _jumps(factor) for factor in movement[1:])]]


def rough_movement(counts: Counts, quality: Grid, trusted: Grid) -> Grid:
    """How far each period lies from `quality`: by the median element where counts are large, or else by their sum."""
    mean = counts.mean(quality)
    large = trusted & (mean >= 5)
    by_median = medians(np.log((counts.counts + 0.01 * mean + 0.2) / (1.01 * mean + 0.2)).T, large.T)
    # A few elements that fail outright would carry a sum. They are left out, unless they are nearer half of all.
    outlying = trusted & (counts.counts > 4 * mean + 4)
    weights = trusted / (1 + mean / 2)  # nor may one that always has many
    weights *= ~(outlying & ((mean * weights * outlying).sum(axis=0) < 0.4 * (mean * weights).sum(axis=0)))
    seen, due = ((grid * weights).sum(axis=0) + 2 for grid in (np.minimum(counts.counts, 8 * mean + 3), mean))
    enough = large.sum(axis=0) >= np.maximum(1, 0.3 * trusted.sum(axis=0))
    return np.asarray(counts.count_model.sign * np.where(enough, by_median, np.log(seen / due)), np.float32)


def refined(counts: Counts, own: Grid, basis: Grid, movement: Grid, trusted: Grid) -> Grid:
    """The movement after regressing each period's elements on their loadings, the rows of `basis`."""
    for _ in range(2):
        working, weights = linearised(counts, own + basis.T @ movement, trusted)
        movement = movement + regress(working.T, weights.T, basis, 20 * np.eye(len(basis))).T.clip(-1, 1)
    return movement


def usual_movement(movement: Grid, clock: Clock, ordinary: Grid | bool = True) -> Grid:
    """Each row's median in the `ordinary` periods, over a week from Monday, or over a day if the table is shorter."""
    cycle = clock.week if clock.length >= clock.week else clock.day
    turns, known = (
        clock.folded(grid, cycle).transpose(0, 2, 1) for grid in (movement, np.ones_like(movement) * ordinary)
    )
    return medians(turns, known > 0)


def unusual_movement(network: Grid, clock: Clock, usual: Grid | None = None) -> Grid:
    usual = usual_movement(network[None], clock)[0] if usual is None else usual
    return np.asarray(network - usual[clock.slots(len(usual))])


def outages(counts: Counts, clock: Clock, network: Grid, demand: bool) -> Grid:
    """Times that are no baseline however long they last: a good state needs evidence, and being common is none."""
    levels, known, width = stretch_levels(counts, clock, network, counts.known)
    shown = np.where(known, levels, -np.inf)
    ranked, stretches = -np.sort(-shown, axis=1), known.sum(axis=1, keepdims=True)
    # An element shows what it can do if it is in service for a sixth of the time, or begins or ends so.
    at_an_edge = np.maximum(shown[:, :2].min(axis=1), shown[:, -2:].min(axis=1))[:, None]
    dead = np.maximum(at_an_edge, np.take_along_axis(ranked, stretches // 6, axis=1)) - 2 * ASLEEP
    down = levels < dead
    if not demand:  # use may come and go, but quality is what the element achieves on its better days
        down |= (
            levels < np.take_along_axis(ranked, stretches // 3, axis=1) - 1.5 * SEVERE * counts.count_model.least_shift
        )
    elif clock.length >= 1.8 * clock.week > 1.8:  # nor is a weekend an outage
        rows, starts, ends = runs(down & known)
        down = covered(down.shape, *(side[ends - starts >= LONG] for side in (rows, starts, ends)))
    if counts.count_model.sign < 0:
        down &= clock.folded(counts.counts, width, width)[..., 0] >= FEWEST_FAILURES
    periods = clock.unfolded((down & known)[..., None], width)
    if counts.count_model.sign > 0:  # an outage also reaches into the stretches beside it
        rows = np.flatnonzero(periods.any(axis=1))
        periods[rows] |= counts.counts[rows] < counts.take(rows).mean(dead[rows] + network)
    return periods


def long_lows(counts: Counts, clock: Clock, network: Grid) -> Grid:
    """The first suspects, before anything is fitted: days on end far below the element's median day."""
    if clock.days < 2 * LONG:
        return np.zeros_like(counts.known)
    levels, known, width = stretch_levels(counts, clock, network, counts.known)
    apart = levels - medians(levels, known)[:, None]
    usual = spread(apart[known]) if known.any() else 0
    own = np.maximum(medians(np.abs(np.diff(levels, axis=1)), known[:, 1:] & known[:, :-1]), usual)
    rows, starts, ends = runs(known & (apart < -np.maximum(3 * own, 0.08)[:, None]))
    long = ends - starts >= LONG
    return clock.unfolded(covered(levels.shape, rows[long], starts[long], ends[long])[..., None], width)


def _loadings(working: Grid, trusted: Grid, clock: Clock) -> Grid:
    """The principal components of the elements' shapes that stand out from noise, each with a spread of 1."""
    shapes = _shapes(working, trusted, clock)
    if not shapes.shape[1] or len(shapes) < ELEMENTS_PER_FACTOR:
        return shapes[:, :0]
    shapes -= medians(shapes.T)
    sizes = np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9
    shapes *= np.minimum(1, np.quantile(sizes, 0.9) / sizes)  # one odd element is no kind
    vectors, values, _ = np.linalg.svd(shapes, full_matrices=False)
    count = min(MOST_FACTORS, len(shapes) // ELEMENTS_PER_FACTOR, int((values > 2.2 * np.median(values) + 1e-6).sum()))
    return np.asarray(vectors[:, :count] * len(shapes) ** 0.5, np.float32)


def _shapes(working: Grid, trusted: Grid, clock: Clock) -> Grid:
    """Each element's usual day, hour by hour, and its usual step from each day of the week to the next."""
    sums, rows = (clock.folded(grid, clock.day, clock.hour) for grid in (working * trusted, trusted.astype(np.float32)))
    hours = np.where(rows > 0, sums / np.maximum(rows, 1), np.nan)
    days = medians(hours)
    shapes = [np.zeros((len(working), 0), np.float32)]
    if hours.shape[2] > 1:
        shapes.append(_agreed((hours - days[..., None]).transpose(0, 2, 1)))
    if clock.days >= 13 and clock.week == 7 * clock.day:
        whole = (rows > 0).mean(axis=2) > 0.7
        steps = np.diff(np.where(whole, sums.sum(axis=2) / np.maximum(rows.sum(axis=2), 1), np.nan), axis=1)
        steps = np.pad(steps, ((0, 0), (0, -steps.shape[1] % 7)), constant_values=np.nan)
        week = _agreed(steps.reshape(len(working), -1, 7).transpose(0, 2, 1)).cumsum(axis=1)
        shapes.append(2 * (week - week.mean(axis=1, keepdims=True)))
    return np.hstack(shapes)


def _agreed(turns: Grid) -> Grid:
    """The median of the turns and of 0, so that of two turns the milder one counts."""
    return medians(np.pad(turns, ((0, 0), (0, 0), (0, 1))))


def _jumps(factor: Grid) -> bool:
    """With a single day, shape and fault can be told apart only by a fault's suddenness."""
    return bool(np.abs(np.diff(factor)).max() > 0.5 * np.ptp(factor))
