"""Giving a row that several rules select to its main cause, whichever was found first.

That is the deeper one, by the rows that each has alone; a scope and a rule of few rows have the benefit of the doubt.
A rule that lies mostly within another keeps its rows, and one on the KPI itself only gets the rest.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from netwhy.causes.study import OBSERVED
from netwhy.causes.terms import Term
from netwhy.search.cause_search import CauseSearch
from netwhy.search.rows import Rows
from netwhy.stats.robust import Floats, Mask

FOR_A_SCOPE, FOR_FEWER_ROWS = 0.3, 0.1  # in quality; the second is for each factor of e


def settle_overlaps(search: CauseSearch, kpi: str) -> None:
    places = [place for place in range(len(search.found)) if place not in search.dropped]
    if len(places) < 2:
        return
    rules = [search.found[place].terms for place in places]
    sums = search.rows.total(partial(_shared, rules=rules, by_grade=search.residuals))
    common, alone, losses = sums[:, :-2], sums[:, -2], -sums[:, -1]
    sizes, scopes = common.diagonal(), {axis.column for axis in search.axes}
    if common.sum() == sizes.sum():
        return
    by_scope = np.array([all(term.column in scopes for term in terms) for terms in rules])
    claims = losses / np.maximum(alone, 1) + FOR_A_SCOPE * by_scope - FOR_FEWER_ROWS * np.log1p(sizes)
    within = (common >= 0.5 * sizes[:, None]) & (sizes[:, None] < sizes) & (by_scope[:, None] >= by_scope)
    # Of two symptoms that share many rows, the first to be found was the more telling.
    taken, symptoms = np.array([search.found[place].rows for place in places]), np.outer(~by_scope, ~by_scope)
    within = np.where(symptoms, np.triu(common >= 0.5 * taken[:, None], 1), within)
    for inner in np.argsort(-sizes):
        claims[inner] = max([claims[inner], *claims[within[inner]] + 1e-6])
    claims[[any(term.column == kpi for term in terms) for terms in rules]] = -math.inf
    ranked = [(rules[at], places[at]) for at in np.argsort(-claims, kind="stable")]
    search.rows = search.rows.map(partial(_given_in_turn, ranked=ranked))


def _shared(rows: Rows, rules: Sequence[Sequence[Term]], by_grade: Floats) -> Floats:
    """For each rule: its rows in common with each rule, then the count and the sum of those that it has alone."""
    _, inside = _membership(rows, rules)
    alone = inside.sum(axis=0) == 1
    several, own = inside[:, ~alone].astype(np.float32), inside[:, alone].argmax(axis=0)
    values = by_grade[rows.grades[rows.holder >= 0][alone]]
    sums = [np.bincount(own, weights, len(rules)) for weights in (None, values)]
    return np.column_stack([several @ several.T + np.diag(sums[0]), *sums])


def _given_in_turn(rows: Rows, ranked: Sequence[tuple[Sequence[Term], int]]) -> Rows:
    held, inside = _membership(rows, [terms for terms, _ in ranked])
    holder = rows.holder.copy()
    holder[held] = np.array([place for _, place in ranked])[inside.argmax(axis=0)]
    return replace(rows, holder=holder)


def _membership(rows: Rows, rules: Sequence[Sequence[Term]]) -> tuple[Mask, Mask]:
    """The rows that causes hold, and for each rule, which of those it selects."""
    held = rows.holder >= 0
    columns = {name for terms in rules for term in terms for name in term.columns}
    own = replace(rows, frame=rows.frame.select(*columns, OBSERVED).filter(held))
    return held, np.array([own.matching(terms) for terms in rules])
