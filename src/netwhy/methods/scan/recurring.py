"""Elements that are far below their expectation visit after visit, however ordinary each of their rows looks.

Where the KPI is noisy, a cell whose rate is capped has no row that a healthy cell could not have, and the likelihood
ratios of its rows come to nothing. So this test takes the mean residual of each visit as one observation, and holds
an element's against the scatter from visit to visit within elements: a one-way analysis of variance.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import During, OneOf
from netwhy.search.axes import Levels
from netwhy.search.cause_search import ALWAYS_MATTERS, FALSE_ALARMS, CauseSearch, Found
from netwhy.search.rows import Rows
from netwhy.stats.robust import Floats, Ints, median

ROWS_STUDIED = 50_000
STRETCHES = 48  # into which the time is cut, with equally many rows; an element's rows in one are a visit
FEWEST_ROWS, FEWEST_VISITS = 5, 5
FEWEST_REPEATS = 30  # further visits to any element, from which their scatter is known well enough
ADJOINING = 0.5  # the correlation that is allowed for between an element's visits in successive stretches


class _Loser(Struct, frozen=True):
    axis: int  # its place among the search's
    level: int
    nats: float  # beyond its cost
    scatter: float  # the SD from one visit to the next
    visits: tuple[int, int]  # those that fall short, and all


def take_recurring_losses(search: CauseSearch) -> None:
    """Each replaces the periods that were merely one of its visits."""
    axes = search.axes
    time = next((place for place, axis in enumerate(axes) if axis.is_time), None)
    elements = {place: axis for place, axis in enumerate(axes) if isinstance(axis, Levels) and axis.names_elements}
    if time is None or not elements:
        return
    draw = partial(Rows.binned, within=(), axes=range(len(axes)), keep=ROWS_STUDIED / search.total)
    rows = np.hstack(search.rows.gather(draw))
    while not search.is_full:
        stretches = rows[time].astype(np.intp) * STRETCHES // (axes[time].size + 1)
        residuals = search.residuals[rows[-1]]
        losers = [
            loser
            for place, axis in elements.items()
            for loser in _losers(place, axis.size, rows[place], stretches, residuals, len(elements))
        ]
        if not losers:
            return
        worst = max(losers, key=lambda loser: loser.nats)
        axis, rows = elements[worst.axis], rows[:, rows[worst.axis] != worst.level]
        found = search.judge((OneOf(axis.column, (axis.levels[worst.level],)),), search.ratios.steady, 0)
        if search.matters(found := replace(found, saving=worst.nats, visits=worst.visits)):
            search.replace(list(_mere_visits(search, found, worst.scatter)), found)


def _losers(axis: int, size: int, bins: Ints, stretches: Ints, residuals: Floats, columns: int) -> Iterator[_Loser]:
    """Those of an axis's elements whose usual visit loses what always matters, beyond chance."""
    levels = np.flatnonzero(np.bincount(bins, minlength=size)[:size] >= 2 * FEWEST_ROWS)
    number = np.full(size + 1, len(levels))
    number[levels] = range(len(levels))
    places, shape = number[bins] * STRETCHES + stretches, (len(levels) + 1, STRETCHES)
    rows, sums = (np.bincount(places, own, math.prod(shape)).reshape(shape)[:-1] for own in (None, residuals))
    visited = rows >= FEWEST_ROWS
    means, visits = visited * sums / np.maximum(rows, 1), visited.sum(axis=1)
    if (repeats := visits.sum() - np.count_nonzero(visits)) < FEWEST_REPEATS:
        return
    usual = means.sum(axis=1) / np.maximum(visits, 1)
    scatter = math.sqrt((visited * (means - usual[:, None]) ** 2).sum() / repeats)
    tried = np.flatnonzero(visits >= FEWEST_VISITS)
    for place in tried[usual[tried] <= -ALWAYS_MATTERS]:
        own, adjoining = means[place, visited[place]], np.count_nonzero(visited[place, 1:] & visited[place, :-1])
        variance = (scatter**2 + 1e-9) * (len(own) + 2 * ADJOINING * adjoining) / len(own) ** 2
        nats = usual[place] ** 2 / variance / 2 - math.log(columns * len(tried))
        if nats > -math.log(FALSE_ALARMS) and median(own) <= -ALWAYS_MATTERS:
            yield _Loser(axis, int(levels[place]), float(nats), scatter, (int(np.count_nonzero(own < 0)), len(own)))


def _mere_visits(search: CauseSearch, found: Found, scatter: float) -> Iterator[int]:
    for place, share in search.overlaps(found).items():
        earlier = search.found[place]
        is_period = all(isinstance(term, During) or term in found.terms for term in earlier.terms)
        if is_period and share >= 0.7 and earlier.shift < found.shift + scatter:
            yield place
