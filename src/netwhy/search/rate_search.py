"""The search for scopes in which marked rows gather, whatever their conditions: a Bernoulli scan statistic.

Rules are grown as for any other gain, and then tested against the rest of the rows by a likelihood ratio (G-test).
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from netwhy.causes.terms import Term, rule_selects
from netwhy.parts import Parts
from netwhy.search.axes import Axis
from netwhy.search.rows import Rows
from netwhy.search.scope_search import MARGIN, MOST_TERMS, RESIDUALS, ROWS, ScopeSearch
from netwhy.stats.binomial import g_test
from netwhy.stats.robust import Floats

ODDS_RATIO = 8.0  # of being marked, inside a scope against elsewhere, from which it matters
FEWEST_MARKED = 3
_NEARLY_ALL = 0.98
_COMMON = 0.3  # however many rows are marked, no higher share is taken for normal
_MARKS = np.array([0.0, -1.0])  # by grade, in the place of residuals


class Cluster(Struct, frozen=True):
    """A rule, with the rows that earlier rules left to it."""

    terms: tuple[Term, ...]
    rows: float
    marked: float
    saving: float  # nats, beyond its cost

    @property
    def share(self) -> float:
        return self.marked / self.rows


def clusters(
    rows: Parts[Rows], axes: Sequence[Axis], least_share: float, design_effect: float, odds_ratio: float = ODDS_RATIO
) -> Iterator[Cluster]:
    """The scopes in which at least this share is marked, the densest first. `rows` come from `Rows.marking`."""
    while axes and (counts := _counts(rows, ()))[1] >= FEWEST_MARKED and counts[0]:
        usual = min(counts[1] / counts.sum(), _COMMON)
        least = min(max(least_share, _share_at(odds_ratio, usual)), _NEARLY_ALL)
        shares = np.linspace(least, _NEARLY_ALL, 4)[:, None]
        ratios = np.log(np.hstack([(1 - shares) / (1 - usual), shares / usual]))
        search = ScopeSearch(rows, axes, ratios, _MARKS, counts, sets=True)
        for scope in sorted(search.candidates(), key=lambda scope: -scope.priority):
            if search.counted(scope.picks).gain() < 0.5 * search.cost(scope) * design_effect:
                continue
            scope = search.refined(scope, design_effect)
            if not math.isfinite(search.saving(scope)):
                continue
            scope = search.by_elements(scope)
            inside = _counts(rows, scope.terms)
            outside = counts - inside
            nats = float(g_test(inside[1], inside.sum(), outside[1], outside.sum()))
            found = Cluster(scope.terms, inside.sum(), inside[1], nats / design_effect - search.cost(scope))
            elsewhere = (outside[1] + 0.5) / (outside.sum() + 1)
            enough = max(FEWEST_MARKED, found.rows * max(least_share, _share_at(odds_ratio, elsewhere)))
            if found.saving > MARGIN and found.marked >= enough:
                yield found
                rows, counts = rows.map(partial(Rows.giving, terms=found.terms, cause=0)), outside
                search.look_at(rows)
        if counts.sum() == search.total:
            return


def locate(
    rows: Parts[Rows], axes: Sequence[Axis], terms: tuple[Term, ...], design_effect: float, *, alone: bool
) -> tuple[Term, ...]:
    """A rule with a scope that holds nearly all the free rows of `terms`, or nothing.

    A scope that stands `alone` must hold few others, and replaces the terms. Otherwise it is put before them.
    """
    marked = rows.map(partial(Rows.marking, marked=rule_selects(terms)))
    counts = _counts(marked, ())
    share = counts[1] / counts.sum()
    if not axes or not 0 < share < 0.4:
        return ()
    purity = 0.9 if alone else min(0.5, 2.5 * share)
    search = ScopeSearch(marked, axes, np.log([[(1 - purity) / (1 - share), purity / share]]), _MARKS, counts)
    if not (scopes := [one for one in search.holding(0.7 * counts[1]) if one.gain() > 0.5 * search.cost(one)]):
        return ()
    scope = search.by_elements(search.refined(max(scopes, key=search.saving), design_effect))
    held, size = -scope.sums[RESIDUALS], max(1, scope.sums[ROWS])
    surprise = held * math.log(counts.sum() / size) / design_effect - search.cost(scope)
    if not math.isfinite(search.saving(scope)) or surprise < MARGIN or held < max(0.9 * counts[1], 0.7 * size * alone):
        return ()
    return scope.terms if alone else (*scope.terms[: MOST_TERMS - len(terms)], *terms)


def stands_out(share: float, elsewhere: float) -> bool:
    return share >= _share_at(ODDS_RATIO, elsewhere)


def _share_at(odds_ratio: float, share: float) -> float:
    return odds_ratio * share / (1 + (odds_ratio - 1) * share)


def _counts(rows: Parts[Rows], terms: Sequence[Term]) -> Floats:
    """A rule's free rows: the unmarked and the marked."""
    return rows.total(lambda part: np.bincount(part.grades[part.selected(terms)], minlength=2).astype(np.float64))
