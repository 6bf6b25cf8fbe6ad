"""The fewest and simplest rules that hold a change.

The one search proposes rules by sequential covering, first over scopes and then over evidence. Each must pass the test
in `significance`. What all rows have lost is a change of its own, and further rules are sought beyond it.
"""

import heapq
import math
from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import During, OneOf, Term, rule_selects
from netwhy.columns import Column
from netwhy.methods.compare.heavy import HEAVY_LOSS, heavy_changes
from netwhy.methods.compare.losses import LEAST_LOSS, Losses, Measured
from netwhy.methods.compare.sides import IS_SECOND
from netwhy.methods.compare.significance import MOST_ROWS, FreeRows, Outcome
from netwhy.parts import Parts
from netwhy.search.axes import Axis
from netwhy.search.evidence_search import EvidenceSearch
from netwhy.search.expectation import RESIDUAL
from netwhy.search.rows import Rows
from netwhy.search.scope_search import MARGIN, ROWS, Scope, ScopeSearch
from netwhy.stats.robust import Floats

MOST_CHANGES = 100
PATIENCE = 6  # rules in a row that fail their test, after which the weaker ones are not tried
FRINGE = 0.25  # of a change's size
NATS_WITHOUT_PEERS = 4.5  # three standard errors


class ChangedRows(Struct, frozen=True):
    terms: tuple[Term, ...]  # none for all rows
    loss: float
    nats: float  # beyond its cost
    size: float = 0  # in failures, or in quality summed over its rows


class ChangeSearch:
    """Finds where the free rows of the second side have become worse, and where better."""

    def __init__(self, free: FreeRows, losses: Losses, axes: Sequence[Axis], evidence: Sequence[Column]) -> None:
        self.free, self.losses, self.axes, self.evidence = free, losses, axes, evidence

    def changes(self) -> tuple[list[ChangedRows], list[ChangedRows]]:
        """For the worse, and for the better. One that holds all rows comes last, and has those that are left."""
        losses = self.losses
        worse, better = self._cover(losses, []), self._cover(losses.turned(), [])
        if abs(common := self.free.test((), losses).loss) >= LEAST_LOSS:
            losses = losses.beyond(common)
            worse, better = self._cover(losses, worse), self._cover(losses.turned(), better)
        if isinstance(losses, Measured) and self.evidence and not self.free.baseline.has_own_null:
            worse += self._symptoms(losses)
        if isinstance(losses, Measured) and losses.residual == RESIDUAL and (elements := self.free.baseline.elements):
            for listed, heavy in zip((worse, better), heavy_changes(self.free, elements), strict=True):
                room = max(0, MOST_CHANGES - len(listed))
                listed += [ChangedRows((term,), loss, nats) for term, loss, nats in heavy[:room]]
        loss = self.free.test((), self.losses).loss
        if abs(loss) >= LEAST_LOSS and (nats := self.free.by_interval(losses.value)[2]) > NATS_WITHOUT_PEERS:
            (worse if loss > 0 else better).append(ChangedRows((), abs(loss), nats))
        return worse, better

    def _graded(self, losses: Losses, grades: int) -> tuple[Parts[Rows], Floats]:
        rows = self.free.parts.map(partial(_rows, axes=self.axes, losses=losses))
        return rows, rows.total(lambda own: np.bincount(own.grades, minlength=grades)).astype(float)

    def _cover(self, losses: Losses, found: list[ChangedRows]) -> list[ChangedRows]:
        """With further changes beside those `found`."""
        gains, residuals = losses.tables()
        while self.axes and len(found) < MOST_CHANGES:
            rows, counts = self._graded(losses, len(residuals))
            if not counts.any():
                break
            search = ScopeSearch(rows, self.axes, gains, residuals, counts, discount=losses.discount, sets=True)
            if not (more := self._sweep(search, losses, found)):
                break
            found += more
        return found

    def _sweep(self, search: ScopeSearch, losses: Losses, earlier: Sequence[ChangedRows]) -> list[ChangedRows]:
        """Take the rules that pass their test, the best first. Taking one changes the others."""

        def rank(scope: Scope) -> float:
            # A row of counts may be one session or a million, so only measurements can go by the gain per row.
            return -scope.priority if isinstance(losses, Measured) else -search.saving(scope)

        turn, found, failures = count(), list[ChangedRows](), 0
        # The best rule need not grow from the best single term, so the first few are all refined before any is taken.
        candidates = enumerate(sorted(search.candidates(), key=rank))
        queue = [(-math.inf if place < 3 else rank(one), next(turn), one, False) for place, one in candidates]
        tried: set[tuple[Term, ...]] = set()
        while queue and failures < PATIENCE and len(found) + len(earlier) < MOST_CHANGES:
            ranked, _, scope, refined = heapq.heappop(queue)
            scope = search.counted(scope.picks)
            if search.saving(scope) < -0.5 * search.cost(scope) or scope.terms in tried:
                continue
            if refined and rank(scope) > ranked and queue:  # others have taken some of its rows
                heapq.heappush(queue, (rank(scope), next(turn), scope, False))
                continue
            outcome = self.free.test(scope.terms, losses)
            if not refined:
                scope = search.by_elements(
                    self._simplified(search.refined(scope, outcome.design_effect), search, losses)
                )
                heapq.heappush(queue, (rank(search.counted(scope.picks)), next(turn), scope, True))
                continue
            tried.add(scope.terms)
            change = self._verified(scope, outcome, search, losses)
            if change is None or _is_spillover(change, [*earlier, *found]):
                failures += 1
                continue
            found.append(change)
            self.free.take(change.terms)
            search.look_at(search.rows.map(partial(Rows.giving, terms=change.terms, cause=0)))
            failures = 0
        return found

    def _simplified(self, scope: Scope, search: ScopeSearch, losses: Losses) -> Scope:
        """A long rule loses a term that only marks the worst of it: the rows that it keeps out lost heavily too."""
        if len(scope.picks) < 3:
            return scope
        terms = [pick.axis.term(pick) for pick in scope.picks]
        lost = [self.free.excluded_by(term, [one for one in terms if one is not term], losses) for term in terms]
        idle = scope.picks[int(np.argmax(lost))]
        return (
            search.counted(tuple(one for one in scope.picks if one is not idle)) if max(lost) >= HEAVY_LOSS else scope
        )

    def _verified(self, scope: Scope, outcome: Outcome, search: ScopeSearch, losses: Losses) -> ChangedRows | None:
        share, terms = scope.sums[ROWS] / search.total, scope.terms
        if share > MOST_ROWS and not all(isinstance(term, OneOf | During) for term in terms):
            return None  # a shape around most rows says no more than "all rows"
        if not self._passed(scope, outcome, search, losses):
            return None
        is_spell = share > 1 - MOST_ROWS and {term.column for term in terms} == {self.free.baseline.study.scope("time")}
        if is_spell and self.free.by_interval(losses.value, terms)[2] <= NATS_WITHOUT_PEERS:
            return None
        wander, moved = self.free.in_stretches(terms, losses, outcome.ticks), self.free.among_peers(terms, losses)
        variance = outcome.variance + wander + moved if wander else max(outcome.variance, moved)
        return self._passed(scope, replace(outcome, variance=variance), search, losses)

    def _passed(self, scope: Scope, outcome: Outcome, search: ScopeSearch, losses: Losses) -> ChangedRows | None:
        """A rule must lose twice what the others do. If not, it is sought again beyond what all rows have lost."""
        own = outcome.loss - max(0, outcome.elsewhere)
        nats = own**2 / outcome.variance / 2 - search.cost(scope)
        if not self.free.baseline.is_snapshot:  # where an element has one row, a far-out row is no mere outlier
            nats = min(nats, search.saving(scope))
        if own < max(LEAST_LOSS, outcome.loss / 2) or nats <= MARGIN:
            return None
        return ChangedRows(scope.terms, outcome.loss, nats, losses.size(own) * outcome.weight)

    def _symptoms(self, losses: Measured) -> list[ChangedRows]:
        """Bad rows that no scope holds, but that share their evidence, and are twice as common as they were."""
        ratios = losses.ratios().mixed
        rows, counts = self._graded(losses, len(ratios))
        if ratios.clip(0) @ counts < 5 * MARGIN:
            return []
        search, found = EvidenceSearch(rows, self.evidence, counts), list[ChangedRows]()
        while symptoms := search.candidates(ratios):
            terms = (symptoms[0].term,)
            outcome = self.free.test(terms, losses)
            before, after, nats = self.free.by_interval(rule_selects(terms).cast(pl.Float64))
            gain = outcome.loss**2 / outcome.variance / 2 - search.cost
            if after < 2 * before or nats <= NATS_WITHOUT_PEERS or outcome.loss < 3 * LEAST_LOSS or gain <= MARGIN:
                break
            found.append(ChangedRows(terms, outcome.loss, min(gain, nats)))
            self.free.take(terms)
            search.remove(symptoms[0])
        return found


def _is_spillover(change: ChangedRows, earlier: Sequence[ChangedRows]) -> bool:
    """Whether it is only the fringe of a much larger change: it shares a term with that, or cuts across it mildly."""

    def touches(other: ChangedRows) -> bool:
        across = not {term.column for term in change.terms} & {term.column for term in other.terms}
        is_faint = change.loss < FRINGE * other.loss and change.size < FRINGE**2 * other.size
        return bool({*change.terms} & {*other.terms}) or (across and is_faint)

    return any(change.size < FRINGE * other.size and touches(other) for other in earlier)


def _rows(frame: pl.DataFrame, axes: Sequence[Axis], losses: Losses) -> Rows:
    second = frame.filter(IS_SECOND)
    bins = np.array([axis.encode(second) for axis in axes], np.uint32).reshape(len(axes), len(second))
    return Rows(second, bins, losses.grades(second), np.full(len(second), -1, np.int16), slice(None))
