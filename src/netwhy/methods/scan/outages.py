"""Zero, failed and missing results that gather in a scope. No condition excuses them."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import (
    DRAW,
    NO_VALUE,
    OBSERVED,
    OUT_OF_RANGE,
    ROW,
    SKIP_CODE,
    TRIALS,
    WEIGHT,
    MissingPeriods,
    Study,
    drawn,
)
from netwhy.causes.terms import OneOf, Term
from netwhy.columns import Column
from netwhy.methods.scan.pauses import is_pause
from netwhy.parts import Parts
from netwhy.search.axes import Axis, Levels, is_band, scope_axes
from netwhy.search.expectation import Expectation
from netwhy.search.rate_search import FEWEST_MARKED, ODDS_RATIO, Cluster, clusters, stands_out
from netwhy.search.rows import Rows
from netwhy.search.scope_search import MARGIN, sums_by_bin
from netwhy.stats.robust import Ints

LEAST_SHARE = 0.2  # of a scope's rows that fail
WIDESPREAD = 1 / 3  # zeros on more of the rows would teach the expectation that they are normal
FEWEST_TRIALS = 5  # fewer can all fail by chance
INCIDENTS = 5  # more long runs of failures than this are how the table was measured
MISSING_COUNTS_AS = 10  # times as bad as expected, for a KPI that has no worst value
_FAILED = "netwhy:failed"
_LONGEST_RUN = 5000


class Outages(Struct, frozen=True):
    found: list[Cluster]
    share_elsewhere: float = 0
    missing: Parts[pl.DataFrame] | None = None  # the rows without a result that count as failed
    sparse: bool = False  # the KPI is only logged now and then, so that none do


def failed(study: Study) -> pl.Expr:
    """Whether a row has the worst result that there can be."""
    kpi, observed = study.kpi, pl.col(OBSERVED)
    worst = _worst(study)
    at_worst = observed.is_null() if worst is None else observed == worst
    if kpi.ceiling and TRIALS in study.sample.columns:
        at_worst &= pl.col(TRIALS) >= FEWEST_TRIALS
    return at_worst & ~is_pause(study)


def missing_results(study: Study) -> Parts[pl.DataFrame]:
    """The skipped rows that should have had a result: not those without attempts, or of a kind that never has one."""
    wanted = [pl.col(SKIP_CODE).is_in([NO_VALUE, OUT_OF_RANGE])]
    wanted += [pl.col(TRIALS) > 0] * (TRIALS in study.sample.columns)
    missing = study.skipped.map(lambda frame: frame.filter(wanted))
    if not study.rows or not missing.total(len):
        return missing
    kinds = [column.name for column in study.columns if _says_what_is_measured(column, study)]
    seen = study.parts.gather(lambda frame: [frame[name].cast(pl.String).unique() for name in kinds])
    measured = [
        pl.col(name).cast(pl.String).is_in(pl.concat(own).unique().implode()).fill_null(True)
        for name, *own in zip(kinds, *seen, strict=True)
    ]
    return missing.map(lambda frame: frame.filter(measured)) if measured else missing


def find_outages(study: Study, rows: Parts[Rows], axes: Sequence[Axis], usual_share: float | None) -> Outages:
    """Among the free `rows` of the study, and its missing results. `usual_share` failed when the model was fitted."""
    missing = missing_results(study)
    if sparse := missing.total(len) >= FEWEST_MARKED:
        outages = _search(*_with_missing(study, rows, missing), usual_share)
        if outages.share_elsewhere < 0.5:
            return replace(outages, missing=missing)
    outages = replace(_search(rows.map(partial(Rows.marking, marked=failed(study))), axes, usual_share), sparse=sparse)
    if outages.share_elsewhere < WIDESPREAD or study.kpi.ceiling:
        return outages
    zeros = outages.share_elsewhere * (study.rows - sum(cluster.rows for cluster in outages.found))
    return replace(outages, found=[*outages.found, Cluster((OneOf(study.kpi.name, (0,)),), zeros, zeros, zeros)])


def missing_loss(study: Study, expectation: Expectation, rows: Parts[pl.DataFrame]) -> MissingPeriods | None:
    """What these rows without a result lose against the usual conditions, each weighing as much as a judged row."""
    time, worst = study.scope("time"), _worst(study)
    moment = pl.col(time) if time else pl.lit(None, pl.Datetime("us"))

    def sums(frame: pl.DataFrame) -> pl.DataFrame:
        expected = expectation.in_usual_state(expectation.annotate(frame.with_columns(pl.lit(1.0).alias(OBSERVED))))
        tenfold = expectation.scale.value(expectation.scale.quality(expected) - math.log(MISSING_COUNTS_AS))
        observed = tenfold.sum() if worst is None else worst * len(frame)
        totals = pl.lit(float(observed)).alias("observed"), pl.lit(float(expected.sum())).alias("expected")
        return frame.select(pl.len(), *totals, first=moment.min(), last=moment.max())

    totals = pl.concat(rows.gather(sums)).select(pl.sum("len", "observed", "expected"), pl.min("first"), pl.max("last"))
    count, observed, expected, first, last = totals.row(0)
    weight = study.sample.select(pl.mean(WEIGHT)).item() or 1 if WEIGHT in study.sample.columns else 1
    return (
        MissingPeriods(0, count, weight * count, weight * observed, weight * expected, first, last) if count else None
    )


def _worst(study: Study) -> float | None:
    if study.kpi.lower_is_better:
        return study.kpi.ceiling
    return None if study.kpi.decibels or (study.sample[OBSERVED] < 0).any() else 0


def _says_what_is_measured(column: Column, study: Study) -> bool:
    """A ping test has no throughput. A column of a few values that nothing identifies may say as much."""
    if column.kind != "category" or column.role not in ("condition", "scope"):
        return False
    if column.role == "condition":
        return not is_band(column)
    return column.guessed and study.sample[column.name].n_unique() == 1


def _with_missing(study: Study, rows: Parts[Rows], missing: Parts[pl.DataFrame]) -> tuple[Parts[Rows], list[Axis]]:
    """The free rows and the missing ones together and marked, on axes that have the values and times of both."""
    scopes = [c for c in study.having("scope", "condition") if c.role == "scope" or c.kind == "category"]
    names = [ROW, DRAW, *(column.name for column in scopes)]
    is_failed, no_result = failed(study).alias(_FAILED), pl.repeat(True, pl.len()).alias(_FAILED)
    free = rows.map(lambda part: part.frame.select(*names, is_failed).filter(part.holder < 0))
    both = free.beside(missing).map(lambda pair: pl.concat([pair[0], pair[1].select(*names, no_result)]).sort(ROW))
    sample = drawn(both, max(len(study.sample), _LONGEST_RUN))
    axes = scope_axes(replace(study, columns=scopes, parts=both, sample=sample))
    time = study.scope("time")
    return both.map(lambda frame: Rows.of(frame, axes, time).marking(pl.col(_FAILED))), axes


def _search(marked: Parts[Rows], axes: Sequence[Axis], usual_share: float | None) -> Outages:
    passed, failures = marked.total(partial(Rows.grades_within, within=(), grades=2)).tolist()
    if failures < FEWEST_MARKED:
        return Outages([], failures / max(1, passed + failures))
    design_effect = _design_effect(marked, axes)
    found = list(clusters(marked, axes, LEAST_SHARE, design_effect))
    left = passed + failures - sum(cluster.rows for cluster in found)
    failures -= sum(cluster.marked for cluster in found)
    share = failures / max(1, left)
    if usual_share is not None and share >= LEAST_SHARE and stands_out(share, usual_share):
        saving = failures * math.log(share / max(usual_share, 1e-3)) / design_effect - (left - failures) * usual_share
        if saving > MARGIN or share == 1:
            return Outages([*found, Cluster((), left, failures, saving)])
    return Outages(found, share)


def _design_effect(marked: Parts[Rows], axes: Sequence[Axis]) -> float:
    """Kish's, with runs of failures as clusters; but for the runs of dead elements, and those of a few incidents."""
    dead: list[Term] = []
    for axis, (rows, failures) in zip(axes, sums_by_bin(marked, axes, np.array([0.0, 1])), strict=True) if axes else ():
        is_dead = failures > (1 - 1 / ODDS_RATIO) * rows
        if isinstance(axis, Levels) and is_dead.any():
            dead.append(axis.term(axis.several(is_dead, rows)))
    runs = marked.total(partial(_run_lengths, dead=dead))
    lengths, at_least_as_long = np.arange(len(runs)), np.cumsum(runs[::-1])[::-1]

    def without_longest(count: int) -> float:
        kept = np.clip(at_least_as_long - count, 0, runs)
        return max(1.0, float(kept @ lengths**2) / max(1, float(kept @ lengths)))

    usual = without_longest(INCIDENTS)
    return usual if usual < FEWEST_MARKED else without_longest(1)


def _run_lengths(rows: Rows, dead: Sequence[Term]) -> Ints:
    """A histogram."""
    failing = (rows.grades == 1) & (rows.holder < 0)
    for term in dead:
        failing &= ~rows.matching([term])
    edges = np.flatnonzero(np.diff(failing[rows.sequence], prepend=False, append=False))
    return np.bincount(np.minimum(edges[1::2] - edges[::2], _LONGEST_RUN), minlength=_LONGEST_RUN + 1)
