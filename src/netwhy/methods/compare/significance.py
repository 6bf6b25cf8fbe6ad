"""Whether a rule's rows have changed beyond chance.

The test is a difference in differences: the rule's rows on the second side against its rows on the first, less the same
for all other rows. Three things may explain such a difference, and it must exceed the largest: the noise of independent
rows, the scatter of the rule's own stretches of time (batch means), and how far its peers have moved between the sides.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import During, OneOf, Term, rule_selects
from netwhy.methods.compare.baseline import FEWEST_PEERS, Baseline
from netwhy.methods.compare.intervals import interval_of, side_means
from netwhy.methods.compare.losses import LEAST_LOSS, Counted, Losses
from netwhy.methods.compare.scopes import Grouping
from netwhy.methods.compare.sides import IS_SECOND, TICK
from netwhy.stats.robust import Floats, correlation, median, ranks

BATCHES, FEWEST_BATCHES = 12, 4
SURE_ENOUGH = 0.1  # the variance of a peer whose own noise does not drown how it has moved
MOST_ROWS = 0.7
_SUMS = [f"netwhy:sum{place}" for place in range(3)]


class Outcome(Struct, frozen=True):
    loss: float
    elsewhere: float  # what the other rows lose, or the worst like stretch of the first side
    variance: float
    design_effect: float
    weight: float
    ticks: int


class FreeRows:
    """The rows of both sides that no rule has taken yet: those `among` the second, and all of the first."""

    def __init__(self, baseline: Baseline, losses: Losses, among: pl.Expr) -> None:
        addends = [one.alias(name) for name, one in zip(_SUMS, losses.addends(), strict=True)]
        wanted = among & IS_SECOND if baseline.has_own_null else among | ~IS_SECOND
        self.baseline = baseline
        self.parts = baseline.study.parts.map(lambda frame: frame.with_columns(addends).filter(wanted))
        self._evidence = {column.name for column in baseline.study.having("evidence")}

    def on_either_side(self, terms: Sequence[Term]) -> pl.Expr:
        """A rule's rows on the second side, and those that they are held against."""
        return pl.when(IS_SECOND).then(rule_selects(terms)).otherwise(rule_selects(self._on_first(terms)))

    def take(self, terms: Sequence[Term]) -> None:
        """The first side's rows go too, unless other rows of the second are still to be held against them."""
        taken = rule_selects(terms) & (IS_SECOND | (len(self._on_first(terms)) == len(terms)))
        self.parts = self.parts.map(partial(_without, rows=taken))

    def _on_first(self, terms: Sequence[Term]) -> list[Term]:
        """A symptom does not narrow the first side. A period does only if that was measured at the same time."""
        scopes = [term for term in terms if term.column not in self._evidence]
        return [term for term in scopes if self.baseline.ticks.together or not isinstance(term, During)]

    def by_interval(self, value: pl.Expr, terms: Sequence[Term] = ()) -> tuple[float, float, float]:
        """The two means of `value` in a rule's rows, and the nats for their differing, by the gap's own interval."""
        baseline = self.baseline
        study = replace(baseline.study, parts=self.parts.map(partial(_without, rows=~self.on_either_side(terms))))
        first, second = (side["value"] for side in side_means(study, {"value": value})[1])
        interval = partial(interval_of, study, baseline.ticks, value, 0, baseline.clusters, baseline.routines)
        # If nothing had changed, the second side would vary as the first does. A change may make it vary more.
        width = min(filter(None, [interval()[1], interval(by_first=True)[1]]), default=1e-300)
        return first, second, min(1.96 * abs(second - first) / width, 100) ** 2 / 2

    def test(self, terms: tuple[Term, ...], losses: Losses) -> Outcome:
        inside = self.on_either_side(terms)
        sums = self.parts.total(partial(_sums_by_tick, inside=inside, ticks=self.baseline.ticks.count))
        first_rest, second_rest, first, second = map(_measured, sums)
        if not len(second):
            return Outcome(0, 0, math.inf, 1, 0, 0)
        loss, variance, independent = _against_first(first, second, losses, by_first=self.baseline.has_many_elements)
        elsewhere = _difference(first_rest, second_rest, losses)[0] if len(second_rest) else 0
        if len(second_rest) and (1 - MOST_ROWS) * second[:, 1].sum() > MOST_ROWS * second_rest[:, 1].sum():
            # A rule for most rows says that the few others were spared, and they must show it.
            variance += _against_first(first_rest, second_rest, losses)[1]
        if elsewhere > loss / 3 and self._spares_siblings(terms, losses, loss):
            elsewhere = 0
        if not self.baseline.ticks.together and any(isinstance(term, During) for term in terms):
            # Some stretch of time is bound to be the worst. The first side shows how bad chance makes it.
            by_tick = first if self.baseline.is_panel else _measured(sums[0] + sums[2])
            elsewhere = max(elsewhere, _worst_stretch(by_tick, len(second), losses))
        design_effect = min(variance / independent, len(second))
        return Outcome(loss, elsewhere, variance, design_effect, float(second[:, 1].sum()), len(second))

    def _spares_siblings(self, terms: tuple[Term, ...], losses: Losses, loss: float) -> bool:
        """Other values of a column may have faults of their own. What all have lost would spare no quarter of them."""
        if len(terms) != 1 or not isinstance(terms[0], OneOf):
            return False
        name, others = terms[0].column, IS_SECOND & ~rule_selects(terms)
        seen = self.parts.gather(lambda frame: frame.lazy().filter(others).group_by(name).agg(pl.sum(*_SUMS)).collect())
        sums = pl.concat(seen).group_by(name).sum().select(_SUMS).to_numpy()
        theirs, error = losses.loss(sums)
        return bool(sums[theirs + np.sqrt(error) < loss / 5, 1].sum() > sums[:, 1].sum() / 4)

    def excluded_by(self, term: Term, rest: Sequence[Term], losses: Losses) -> float:
        """What the rows that one term keeps out of a rule have surely lost."""
        rows = IS_SECOND & rule_selects(rest) & ~rule_selects([term])
        loss, error = losses.loss(
            self.parts.total(lambda frame: frame.lazy().filter(rows).select(pl.sum(*_SUMS)).collect().to_numpy()[0])
        )
        return float(loss - 2 * np.sqrt(error))

    def in_stretches(self, terms: tuple[Term, ...], losses: Losses, ticks: int) -> float:
        """For an element in a period: how far all elements wander in so many ticks, beyond their rows' noise."""
        names = [term.column for term in terms if isinstance(term, OneOf)]
        if not names or not any(isinstance(term, During) for term in terms):
            return 0
        excess, stretches = self.parts.total(partial(_wander, names=names, ticks=ticks, losses=losses))
        elements = math.prod(len(term.values) for term in terms if isinstance(term, OneOf))
        return max(0, float(excess / max(1, stretches) / elements))

    def among_peers(self, terms: tuple[Term, ...], losses: Losses) -> float:
        """The variance of a mean over as many cells, devices or places as the rule has, going by the other ones."""
        groupings = [one for one in self.baseline.groupings if not one.is_clock and len(one.keys) > FEWEST_PEERS]
        step = partial(_sums_by_group, inside=self.on_either_side(terms), groupings=groupings)
        variances = [0.0]
        for grouping, *sums in zip(groupings, *self.parts.gather(step), strict=True):
            first, second, inside = np.sum(sums, axis=0)
            (before, unsure), (after, error) = losses.loss(first), losses.loss(second)
            has_first = first[:, 1] > 0
            moves, error = after - np.where(has_first, before, 0), error + np.where(has_first, unsure, 0)
            seen = (second[:, 1] > 0) & (has_first | self.baseline.has_own_null)
            if grouping.columns[0] in self.baseline.one_sided:  # they cannot move, but they differ from each other
                seen = has_first | (second[:, 1] > 0)
                moves, error = losses.loss(first + second)
                moves -= np.where(has_first, *(losses.loss(side.sum(axis=0))[0] for side in (first, second)))
            seen &= error < SURE_ENOUGH
            sure = seen & (error <= median(error[seen])) if seen.sum() >= 4 * FEWEST_PEERS else seen
            if sure.sum() >= FEWEST_PEERS:
                concentration = (inside[:, 1] ** 2).sum() / max(inside[:, 1].sum() ** 2, 1e-18)
                variances.append((_robust_sd(moves[sure]) ** 2 - median(error[sure])) * concentration)
        return max(variances)


def _difference(first: Floats, second: Floats, losses: Losses) -> tuple[float, float]:
    loss, variance = losses.loss(second.sum(axis=0))
    before, unsure = losses.beyond(-losses.common).loss(first.sum(axis=0)) if len(first) else (0, 0)
    # The sharper test needs moments enough to show whether failures come in bursts.
    if isinstance(losses, Counted) and min(len(first), len(second)) >= FEWEST_BATCHES:
        return float(loss - before), losses.variance_between(first.sum(axis=0), second.sum(axis=0))
    return float(loss - before), float(variance + unsure)


def _against_first(first: Floats, second: Floats, losses: Losses, by_first: bool = False) -> tuple[float, float, float]:
    """The second side's loss beyond the first's, its variance, and the variance that independent rows would give.

    A fault that comes and goes widens the second side's scatter, and would excuse itself. `by_first` leaves that out.
    """
    sides = [side for side in (first, second) if len(side)]
    length = max(1, min(*map(len, sides), max(map(len, sides)) // BATCHES))
    batches = [_batches(side, length) for side in sides]
    loss, independent = _difference(first, second, losses)
    if len(sides) == 1 or not len(batches[0]) >= FEWEST_BATCHES > len(batches[1]) or loss < LEAST_LOSS:
        telling = batches[:1] if by_first and len(batches[0]) >= FEWEST_BATCHES else batches
        return loss, independent + _scatter(batches, telling, losses), independent
    # One moment is held against the first side's ordinary ones: an earlier burst is no reason to overlook it.
    levels, errors = losses.loss(batches[0])
    ordinary = batches[0][levels - median(levels) < 2.5 * np.sqrt(errors + losses.wander)]
    loss, independent = _difference(ordinary, second, losses)
    # So few moments say little of their scatter, but rows together wander no further than each does alone.
    scatter = _scatter([ordinary, batches[1]], [ordinary, batches[1]], losses)
    variance = min(independent + scatter, max(independent, losses.wander))
    return loss, variance, independent


def _scatter(batches: list[Floats], telling: list[Floats], losses: Losses) -> float:
    """What batches of successive ticks on each side add to the difference's variance, going by the `telling` sides."""
    series = [losses.loss(own) for own in telling if len(own) >= 3]
    if not series:
        return 0
    deviations = np.concatenate([levels - np.average(levels, weights=errors**-0.5) for levels, errors in series])
    freedom = len(deviations) - len(series)
    allowance = len(deviations) / freedom * (1 + math.sqrt(2 / freedom))  # few batches may agree by chance
    excess = _excess_variance(deviations, np.concatenate([errors for _, errors in series]), allowance)
    order = ranks(deviations)
    memory = min(max(0, correlation(order[1:], order[:-1])), 0.9)
    return excess * sum(min(1, (1 + memory) / (1 - memory) / len(own)) for own in batches)


def _worst_stretch(sums: Floats, length: int, losses: Losses) -> float:
    """The loss of the worst `length` ticks in a row, beyond that of them all."""
    if len(sums) < 2:
        return 0
    running, length = np.vstack([np.zeros(3), np.cumsum(sums, axis=0)]), min(length, len(sums) // 2)
    return float(losses.loss(running[length:] - running[:-length])[0].max() - losses.loss(running[-1])[0])


def _excess_variance(deviations: Floats, errors: Floats, allowance: float) -> float:
    """What must be added to each one's variance for the deviations to be ordinary (Paule and Mandel)."""
    squares = allowance * deviations**2
    tried = np.append(0, squares.mean() * np.geomspace(1e-3, 1, 40))
    return float(tried[np.argmax((squares / (errors + tried[:, None])).mean(axis=1) <= 1)])


def _batches(sums: Floats, length: int) -> Floats:
    batches = len(sums) // length
    return np.asarray(np.add.reduceat(sums, np.arange(batches) * len(sums) // batches, axis=0))


def _robust_sd(values: Floats) -> float:
    """Of the values near their shortest half (a reweighted shorth), so that up to half of them may have moved."""
    ordered, half = np.sort(values), len(values) // 2
    start = int((ordered[half:] - ordered[: len(values) - half]).argmin())
    low, high = ordered[start], ordered[start + half]
    near = values[np.abs(values - (low + high) / 2) <= 2.5 * (high - low) * (1 + 4 / len(values))]
    return float(near.std(ddof=1))


def _without(frame: pl.DataFrame, rows: pl.Expr) -> pl.DataFrame:
    return frame.filter(~rows)


def _sums_by_tick(frame: pl.DataFrame, inside: pl.Expr, ticks: int) -> Floats:
    """Outside the rule on each side, and then inside it."""
    which = 2 * inside.cast(pl.Int32) + IS_SECOND.cast(pl.Int32)
    bins = frame.select(which * ticks + pl.col(TICK)).to_series().to_numpy().astype(np.intp)
    sums = [np.bincount(bins, frame[name].to_numpy(), 4 * ticks) for name in _SUMS]
    return np.column_stack(sums).astype(float).reshape(4, ticks, 3)


def _wander(frame: pl.DataFrame, names: list[str], ticks: int, losses: Losses) -> Floats:
    stretches = frame.lazy().filter(~IS_SECOND).group_by(*names, pl.col(TICK) // ticks).agg(pl.sum(*_SUMS))
    loss, error = losses.beyond(-losses.common).loss(stretches.select(_SUMS).collect().to_numpy())
    sure = error < SURE_ENOUGH
    return np.array([(np.minimum(loss[sure] ** 2, 1) - error[sure]).sum(), sure.sum()])


def _measured(sums: Floats) -> Floats:
    """Without the ticks that have no rows."""
    return np.asarray(sums[sums[:, 1] > 0])


def _sums_by_group(frame: pl.DataFrame, inside: pl.Expr, groupings: Sequence[Grouping]) -> list[Floats]:
    """For each grouping: the sums outside the rule on each side, and within it on the second."""
    sets = frame.select(first=~inside & ~IS_SECOND, second=~inside & IS_SECOND, inside=inside & IS_SECOND)
    frames = [frame.select(*_SUMS, *(one.name for one in groupings)).filter(rows) for rows in sets]
    return [
        np.array([one.sums(own, *(own[name].to_numpy() for name in _SUMS)).T for own in frames]) for one in groupings
    ]
