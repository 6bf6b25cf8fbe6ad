"""Episodes: stretches in which one element's level is shifted (epidemic change-point detection).

Moving sums pick out the suspects. For those, each row gets a log-likelihood ratio of "shifted" against "normal" under
Student's t with AR(1) errors, and the stretch with the greatest sum is the candidate, as in a CUSUM. It counts if that
sum is beyond chance, and if its mean is also beyond what healthy elements show over as long a time.

In a table of a few days, an odd rhythm and a fault look alike, except that a fault comes and goes suddenly.
"""

import math
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.methods.counters.clock import Clock, Grid, covered, running_sums
from netwhy.methods.counters.count_model import (
    ASLEEP,
    FLOOR,
    Counts,
    Deviations,
    centre,
    response,
    softened,
    spans_tried,
    stabilised,
    variance_share,
)
from netwhy.methods.counters.model import CountModel, Noise
from netwhy.methods.counters.panel import END, START, Block

# Further columns of episodes. A shift is a loss of quality. One that is not SIGNIFICANT only stays out of the baseline.
SHIFT, NATS, SIGMAS, SIGNIFICANT = "shift", "nats", "sigmas", "significant"
SHIFTS_TRIED = (0.06, 0.12, 0.22, 0.4, 0.7, 1.2, 2.2, 4.0, 7.0)
SUSPECT = 3.8  # sigmas
MARGIN = 3.0  # nats: chance passes it in about one table of twenty
OPEN_END = 3.0  # nats that an episode saves by running to the table's edge
FEWEST_OUTSIDE = 3  # rows to compare a stretch with
MOST_EPISODES = 12  # of one element
ROWS_AT_ONCE = 40_000  # so that the likelihood's many passes stay in the processor's cache
FEW_DAYS = 4
PLAIN, NOTICEABLE = 4.0, 2.8  # sigmas of a jump
OWN_SWING = 0.12  # in quality: the usual size of a harmonic that the factors miss


def sigmas_needed(stretches: Grid | float) -> Grid:
    """What the worst of so many stretches seldom reaches by chance."""
    return np.asarray(np.sqrt(2 * (np.log(np.maximum(stretches, 1)) + MARGIN + 1)))


def further_sigmas(shift: Grid, count_model: CountModel) -> Grid:
    """More is asked of a small change: healthy elements drift as far as the least shift, but not thrice as far."""
    return np.asarray(np.interp(np.abs(shift) / count_model.least_shift, [1, 2, 3], [1.5, 0.2, -0.3]))


class StretchTest(Struct, frozen=True, dict=True):
    """Compares stretches of each element's series with its other trusted rows, or with its baseline if it has none."""

    deviations: Deviations
    noise: Noise
    z: Grid  # softened
    trusted: Grid

    @classmethod
    def of(cls, deviations: Deviations, noise: Noise, trusted: Grid) -> "StretchTest":
        return cls(deviations, noise, softened(deviations.z), trusted)

    @cached_property
    def _sums(self) -> list[Grid]:
        known = self.deviations.counts.known
        whole = np.int16 if known.shape[1] < 2**15 else np.int32
        sums = [running_sums(grid) for grid in (self.z, self.z * self.trusted)]
        return [sums[0], running_sums(known, whole), sums[1], running_sums(known & self.trusted, whole)]

    def between(self, rows: Grid, starts: Grid, ends: Grid) -> tuple[Grid, Grid]:
        """How much worse the stretches are, and the spread of that by chance; infinite for one without rows."""
        inside, count, *trusted = (sums[rows, ends] - sums[rows, starts] for sums in self._sums)
        outside, rest = (sums[rows, -1] - own for sums, own in zip(self._sums[2:], trusted, strict=True))
        apart = outside / np.maximum(rest, 1) - inside / np.maximum(count, 1)
        chance = self.deviations.span_sd(self.noise, rows, np.where(rest > 0, np.minimum(count, rest), count))
        comparable = (rest >= FEWEST_OUTSIDE) | (self._sums[3][rows, -1] == 0)
        return apart, np.where((count > 0) & comparable, chance, np.inf)

    def absorbed(self, rows: Grid, starts: Grid, ends: Grid) -> Grid:
        """The share of each element's trusted rows that lie in its stretch, and so have moved its baseline."""
        trusted = self._sums[3]
        return np.asarray((trusted[rows, ends] - trusted[rows, starts]) / np.maximum(trusted[rows, -1], 1))

    def steps(self, width: int) -> tuple[Grid, Grid]:
        """At the start of each period: how much worse the next few are than the last few, and its spread by chance."""
        periods, everyone = np.arange(self.z.shape[1]), np.arange(len(self.z))
        sides = (np.maximum(periods - width, 0), periods), (periods, np.minimum(periods + width, len(periods)))
        sums, counts = ([own[:, ends] - own[:, starts] for starts, ends in sides] for own in self._sums[:2])
        steps = sums[0] / np.maximum(counts[0], 1) - sums[1] / np.maximum(counts[1], 1)
        chance = 1.3 * self.deviations.span_sd(self.noise, everyone, np.array(width))
        return steps * (np.minimum(*counts) > width / 2), chance[:, None]

    def suspects(self) -> tuple[Grid, Grid]:
        """The elements that are low for some stretch, and those that are high."""
        sums, (count, length) = np.ascontiguousarray(self._sums[0].T), self.z.shape
        everyone, (lowest, highest) = np.arange(count), np.zeros((2, count))
        for span in spans_tried(2 * length if length < 24 or not self.trusted.any() else length)[length > 1 :]:
            starts = np.append(np.arange(0, length - span, span // 4 + 1), length - span)
            totals = sums[starts + span] - sums[starts]
            chance = span * self.deviations.span_sd(self.noise, everyone, np.array(span)) * (1 - span / (2.5 * length))
            lowest = np.minimum(lowest, totals.min(axis=0) / chance)
            highest = np.maximum(highest, totals.max(axis=0) / chance)
        return np.flatnonzero(lowest < -SUSPECT), np.flatnonzero(highest > SUSPECT)


def find_episodes(block: Block, test: StretchTest, elements: int, among: Grid | None = None) -> pl.DataFrame:
    """The falls and the rises (whose SHIFT is negative) `among` a block's rows, in a table of so many `elements`."""
    sides = zip((1, -1), (rows if among is None else rows[among[rows]] for rows in test.suspects()), strict=True)
    found = [piece for side, rows in sides for piece in _episodes(block, test, rows, side, elements)]
    return pl.concat(found)


def _episodes(block: Block, test: StretchTest, rows: Grid, side: int, elements: int) -> list[pl.DataFrame]:
    """Take each suspect's best stretch, allow for it, and look again: one fault may lie within another."""
    deviations, noise, length = test.deviations, test.noise, test.z.shape[1]
    count_model, mean, found = deviations.counts.count_model, deviations.mean[rows], []
    for _ in range(MOST_EPISODES):
        counts, autocorrelation = (
            deviations.counts.take(rows),
            np.array(noise.autocorrelation, np.float32)[deviations.classes[rows]],
        )
        series = _Series(
            counts, mean, FLOOR * deviations.mean[rows], deviations.spread[rows], autocorrelation, noise.cap
        )
        nats, starts, ends = series.best_stretch(side)
        inside = (np.arange(length) >= starts[:, None]) & (np.arange(length) < ends[:, None])
        shift = shift_of((counts.counts * inside).sum(axis=1), (mean * inside).sum(axis=1), count_model)
        apart, chance = test.between(rows, starts, ends)
        sigmas, nats = side * apart / chance, nats - math.log(elements * length)
        excess = sigmas - sigmas_needed(elements * length / np.maximum(ends - starts, 1))
        size = side * shift / count_model.least_shift * ((counts.known & inside).sum(axis=1) > 1)
        sure = (nats > MARGIN) & (size >= 1) & (excess >= further_sigmas(shift, count_model))
        # A baseline that has taken in part of a long fault hides it from the likelihood, but not from the contrast.
        likely = (ends - starts >= length / 8) & (size >= 0.3) & (excess >= -0.5)
        columns = {SHIFT: shift.astype(float), NATS: nats, SIGMAS: sigmas.astype(float), SIGNIFICANT: sure}
        found.append(block.spans(rows, starts, ends, **columns).filter(sure | (likely & (side > 0))))
        mean = np.where(inside, mean * np.exp(-count_model.sign * shift)[:, None], mean)
        again = (nats > MARGIN) & (size >= 0.5)
        rows, mean = rows[again], mean[again]
        if not len(rows):
            break
    return found


def shift_of(seen: Grid, due: Grid, count_model: CountModel) -> Grid:
    """The loss of quality that turns the counts that were due into those seen."""
    return np.asarray(-count_model.sign * np.log((seen + 1e-3 * due + 0.1) / (1.001 * due + 0.1)))


class _Series(Struct, frozen=True, dict=True):
    """The suspects' rows, with all that their likelihood takes."""

    counts: Counts
    mean: Grid
    floor: Grid
    spread: Grid
    autocorrelation: Grid
    cap: float

    def best_stretch(self, side: int) -> tuple[Grid, Grid, Grid]:
        """For each element: the nats, start and end of the stretch that gains most under any size of shift.

        A size is tried only where some two periods in a row go beyond the next smaller one.
        """
        seen, due = (grid + _before(grid) for grid in (self.counts.counts, self.mean))
        furthest = (side * shift_of(seen, due, self.counts.count_model)).max(axis=1)
        rows, sizes = np.nonzero(furthest[:, None] > [-np.inf, *SHIFTS_TRIED[:-1]])
        shifts, tried = side * np.array(SHIFTS_TRIED, np.float32), np.full((len(seen), len(SHIFTS_TRIED), 4), -np.inf)
        step = ROWS_AT_ONCE // seen.shape[1] + 1
        for some in (slice(first, first + step) for first in range(0, len(rows), step)):
            tried[rows[some], sizes[some]] = np.transpose(self._best_under(rows[some], shifts[sizes[some], None]))
        _, nats, starts, ends = tried[np.arange(len(tried)), tried[..., 0].argmax(axis=1)].T
        return nats, starts.astype(np.intp), ends.astype(np.intp)

    @cached_property
    def _unshifted(self) -> tuple[Grid, ...]:
        count_model, known = self.counts.count_model, self.counts.known
        seen, unit = stabilised(self.counts.counts + 0.375 + self.floor, count_model), known / self.spread
        carry = self.autocorrelation[:, None] * (known & _before(known))
        scale = 1 / np.sqrt(1 - carry**2)
        normal = (seen - centre(self.mean, self.floor, count_model)) * unit
        innovation = (normal - carry * _before(normal)) * scale
        return self.mean, self.floor, seen, unit, carry, scale, normal, innovation, _surprise(innovation)

    def _best_under(self, rows: Grid, shifts: Grid) -> tuple[Grid, Grid, Grid, Grid]:
        count_model = self.counts.count_model
        due, floor, seen, unit, carry, scale, normal, innovation, usual = (grid[rows] for grid in self._unshifted)
        mean = due * np.exp(-count_model.sign * shifts)
        size = (seen - centre(mean, floor, count_model)) * unit - normal
        weight = (unit > 0) / variance_share(np.maximum(mean, due))
        own, carried = size * scale, carry * _before(size) * scale
        gains = []
        for moved in (own, own - carried, -carried):  # the first row, those that follow, and the row after the last
            blur = 1 + np.square(0.2 * moved)  # a fault does not hit every row equally hard
            gain = (usual - _surprise(innovation + moved, blur)) * weight
            gains.append(0.99 * gain.clip(-self.cap, self.cap) + 0.01 * gain.clip(-50, 50) - 0.002)
        return best_stretch(*gains)


def best_stretch(enter: Grid, stay: Grid, leave: Grid) -> tuple[Grid, Grid, Grid, Grid]:
    """For each row: the greatest sum over a stretch, that of its own periods alone, its start and its end.

    >>> gains = np.array([[-5.0, -5, 4, -1, 4, -5, -5]])
    >>> [float(side[0]) for side in best_stretch(gains, gains, 0 * gains)]
    [7.0, 7.0, 2.0, 5.0]
    """
    rows, sums = np.arange(len(stay)), stay.cumsum(axis=1)
    opening, closing = enter - sums, sums + np.pad(leave[:, 1:], ((0, 0), (0, 1)))
    opening[:, 0] += OPEN_END
    closing[:, -1] += OPEN_END
    opened = np.maximum.accumulate(opening, axis=1)
    lasts = (opened + closing).argmax(axis=1)
    starts = (opening == opened[rows, lasts, None]).argmax(axis=1)
    within = enter[rows, starts] + sums[rows, lasts] - sums[rows, starts]
    return opened[rows, lasts] + closing[rows, lasts], within, starts, lasts + 1


def _before(grid: Grid) -> Grid:
    shifted = np.empty_like(grid)
    shifted[:, 0], shifted[:, 1:] = 0, grid[:, :-1]
    return shifted


def _surprise(z: Grid, variance: Grid | float = 1) -> Grid:
    """The negative log-density of Student's t with five degrees of freedom, less its constant."""
    return np.asarray(3 * np.log(1 + np.square(z) / (5 * variance)) + 0.5 * np.log(variance, dtype=np.float32))


def between_jumps(test: StretchTest, clock: Clock) -> Grid:
    """Suspects: from an element's sharpest fall to its sharpest rise, or to the table's edge if it lacks either."""
    steps, chance = test.steps(_width(clock))
    falls, rises = (steps / chance).max(axis=1), -(steps / chance).min(axis=1)
    starts = np.where(falls > NOTICEABLE, steps.argmax(axis=1), 0)
    ends = np.where(rises > NOTICEABLE, steps.argmin(axis=1), clock.length)
    rows = np.flatnonzero(np.maximum(falls, rises) > PLAIN)
    return covered(steps.shape, rows, np.minimum(starts, ends)[rows], np.maximum(starts, ends)[rows])


def sudden(
    episodes: pl.DataFrame, block: Block, test: StretchTest, clock: Clock, movement: Grid, elements: int
) -> pl.DataFrame:
    """The episodes that remain if the element may also have a smooth daily rhythm of its own.

    Its deviations are regressed on the network's factors, two daily harmonics, and the episode itself.
    """
    (_, rows), deviations = block.own(episodes), test.deviations
    starts, ends, shifts = (episodes[name].to_numpy() for name in (START, END, SHIFT))
    angles = np.outer([1, 2], 2 * np.pi * np.arange(clock.length) / clock.day)
    smooth = np.vstack([np.ones(clock.length), movement[1:], OWN_SWING * np.cos(angles), OWN_SWING * np.sin(angles)])
    inside = covered((len(rows), clock.length), np.arange(len(rows)), starts, ends)
    terms = np.concatenate([inside[:, None], np.broadcast_to(smooth, (len(rows), *smooth.shape))], axis=1)
    slope = response(deviations.mean[rows], deviations.counts.count_model) / deviations.spread[rows]
    design, z = (terms * slope[:, None]).astype(np.float32), deviations.z[rows]
    autocorrelation = np.array(test.noise.autocorrelation)[deviations.classes[rows], None]
    prior, weights = np.diag([0.01, 0.01, *np.ones(len(smooth) - 1)]), np.ones_like(z)
    for _ in range(3):
        weighted = design * (weights * (1 - autocorrelation) / (1 + autocorrelation))[:, None]
        covariance = np.linalg.inv(weighted @ design.transpose(0, 2, 1) + prior)
        fitted = covariance @ (weighted @ z[..., None])
        weights = 1 / (1 + np.square((z - (fitted * design).sum(axis=1)) / 3))
    step = -fitted[:, 0, 0] * np.sign(shifts)
    needed = sigmas_needed(elements * clock.length / (ends - starts))
    needed = np.maximum(needed * np.sqrt(covariance[:, 0, 0]), 0.4 * np.abs(shifts))
    return episodes.filter((step >= needed) | (np.abs(shifts) >= ASLEEP))


def _width(clock: Clock) -> int:
    return max(3, 3 * clock.hour // 2)
