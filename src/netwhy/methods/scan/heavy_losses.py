"""Elements that hold much of all the failures of a ratio of counts, however few rows they have.

Rates of failure are heavy-tailed, so the worst relation is seldom an outlier in its rate alone. It is one in what it
loses. Each candidate is tested on its counts against the pooled rate of the others (a G-test).
"""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from netwhy.causes.cause import Cost
from netwhy.causes.study import OBSERVED, ROW, TRIALS, CauseStatus, Study
from netwhy.causes.terms import During, OneOf, Term, rule_selects
from netwhy.columns import Kpi
from netwhy.parts import Parts
from netwhy.render.text import count, percent
from netwhy.search.rate_search import Cluster, stands_out
from netwhy.search.rows import Rows
from netwhy.search.scope_search import MARGIN, MOST_TERMS
from netwhy.stats.binomial import g_test, log_ratio
from netwhy.stats.robust import Floats

HEAVY_LOSSES = "heavy losses"
LEAST_SHARE = 0.01  # of all failures
LEAST_ROWS = 20  # it fails as often as this many average rows
KEPT = 0.8  # the share of an element's failures that a further term must keep
_MOST_SUSPECTS = 2000
_FAILURES = "netwhy:failures"


def heavy_losers(study: Study, rows: Parts[Rows]) -> Iterator[Cluster]:
    """Among the free rows, the heaviest first. A cluster counts trials and failures."""
    if not study.kpi.ceiling or TRIALS not in study.sample.columns:
        return
    counts = partial(_counts, rows, kpi=study.kpi)
    whole = counts(())
    names = [column.name for column in study.having("scope") if column.kind == "category"]
    typical = study.sample.select((_failures(study.kpi) / pl.col(TRIALS)).fill_nan(None).mean()).item() or 0
    usual = min(whole[1] / max(1, whole.sum()), typical)
    step = partial(_suspects, kpi=study.kpi, usual=usual, names=[*names, *filter(None, [study.scope("time")])])
    suspects = pl.concat(rows.gather(step))
    while terms := _heaviest(suspects, names, LEAST_SHARE * whole[1]):
        own = suspects.filter(rule_selects(terms))
        suspects = suspects.filter(~rule_selects(terms))
        terms = _narrowed(terms, own, names, study, rows)
        inside = counts(terms)
        outside, elsewhere = whole - inside, (whole[1] - inside[1] + 0.5) / (whole.sum() - inside.sum() + 1)
        excess = inside[1] - elsewhere * inside.sum()
        saving = float(g_test(inside[1], inside.sum(), outside[1], outside.sum())) - math.log(study.rows)
        heavy = excess >= max(LEAST_SHARE * whole[1], LEAST_ROWS * outside[1] / study.rows)
        if heavy and saving > MARGIN and stands_out(inside[1] / inside.sum(), elsewhere):
            yield Cluster(terms, inside.sum(), inside[1], saving)


def heavy_loser_status(rows: Parts[Rows], terms: Sequence[Term], kpi: Kpi, before: Cost) -> CauseStatus:
    """By which is likelier for its counts: the rate at which it failed, or the expected one."""
    passed, failures = _counts(rows, terms, kpi)
    bad, good = np.clip([kpi.failing(before.observed), kpi.failing(before.expected)], 1e-6, 1 - 1e-6)
    halfway = math.sqrt(max(bad, good) * good)  # a partial mend is no fix
    nats = float(log_ratio(failures, passed + failures, halfway, good))
    if abs(nats) < MARGIN:
        return CauseStatus("not observed", f"{count(round(passed + failures), 'attempt')} cannot tell")
    shown = f"{percent(failures / (passed + failures))} of {count(round(passed + failures), 'attempt')} fail"
    return CauseStatus("ongoing" if nats > 0 else "fixed", f"{shown} ({percent(bad)} when it was found)")


def _failures(kpi: Kpi) -> pl.Expr:
    return (pl.col(TRIALS) * kpi.failing(pl.col(OBSERVED)).clip(0, 1)).alias(_FAILURES)


def _counts(rows: Parts[Rows], terms: Sequence[Term], kpi: Kpi) -> Floats:
    """The successes and failures of a rule's free rows."""

    def sums(part: Rows) -> Floats:
        own = part.frame.select(TRIALS, _failures(kpi)).filter(part.selected(terms))
        trials, failures = own.sum().row(0)
        return np.array([trials - failures, failures], np.float64)

    return rows.total(sums)


def _suspects(rows: Rows, kpi: Kpi, usual: float, names: Sequence[str]) -> pl.DataFrame:
    """The free rows that fail several times as often as is usual, beyond what their size explains."""
    expected = usual * pl.col(TRIALS)
    own = rows.frame.select(ROW, *names, TRIALS, _failures(kpi)).filter(rows.holder < 0)
    return own.filter(pl.col(_FAILURES) > 4 * expected + 3).top_k(_MOST_SUSPECTS, by=[_FAILURES, ROW])


def _top_value(suspects: pl.DataFrame, name: str) -> tuple[float, Term] | None:
    sums = suspects.drop_nulls(name).group_by(name).agg(pl.sum(_FAILURES)).sort(_FAILURES, name)
    return (sums[_FAILURES][-1], OneOf(name, (sums[name][-1],))) if len(sums) else None


def _heaviest(suspects: pl.DataFrame, names: Sequence[str], least: float) -> tuple[Term, ...]:
    """The value with the most failures, in the finest column."""
    if not names or suspects.is_empty():
        return ()
    finest = max(sorted(names), key=lambda name: suspects[name].n_unique())
    top = _top_value(suspects, finest)
    return (top[1],) if top and top[0] >= least else ()


def _narrowed(
    terms: tuple[Term, ...], suspects: pl.DataFrame, names: Sequence[str], study: Study, rows: Parts[Rows]
) -> tuple[Term, ...]:
    """With each further term that keeps most of the failures, and drops rows that fail far less."""
    total = float(suspects[_FAILURES].sum())
    tops = (_top_value(suspects, name) for name in sorted(names) if name != terms[0].column)
    further = [term for failures, term in filter(None, tops) if failures >= KEPT * total]
    if (time := study.scope("time")) and suspects[time].null_count() == 0:
        first, last = suspects.select(pl.min(time), last=pl.max(time)).row(0)
        later = study.sample.select(pl.col(time).filter(pl.col(time) > last).min()).item()
        further.append(During(time, first, later and min(later, last + timedelta(days=1))))
    inside = _counts(rows, terms, study.kpi)
    while further and len(terms) < MOST_TERMS:
        options = [(_counts(rows, (*terms, term), study.kpi), term) for term in further]
        kept, term = min(options, key=lambda option: option[0].sum())
        dropped = inside - kept
        if dropped.sum() < 1 or dropped[1] / dropped.sum() > kept[1] / max(1, kept.sum()) / 2:
            break
        terms, inside = (*terms, term), kept
        further.remove(term)
    return tuple(sorted(terms, key=lambda term: (isinstance(term, During), term.column)))
