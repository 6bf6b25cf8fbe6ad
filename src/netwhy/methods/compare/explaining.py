"""Why one selection of rows has the value that it has: its rank, the steps from the typical value, and its history."""

from datetime import datetime, timedelta
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.assembly import renumbered
from netwhy.causes.cause import Findings
from netwhy.causes.comparison import Explanation, Interval, Lines, Rank, Touch
from netwhy.causes.evidence import NormalRows
from netwhy.causes.status import RuleParts
from netwhy.causes.study import ANOMALY, CAUSE, EXPECTED, FEWEST_ROWS, OBSERVED, SECOND, WEIGHT, Study, drawn, weight_of
from netwhy.causes.terms import rule_selects
from netwhy.columns import Column
from netwhy.columns.kpi import Scale
from netwhy.methods.compare.conditions import BY_CONDITIONS, ConditionModel, steps
from netwhy.methods.compare.gap import lines_along
from netwhy.methods.compare.intervals import interval_of, side_means
from netwhy.methods.compare.losses import LEAST_LOSS
from netwhy.methods.compare.sides import IS_SECOND, Ticks, mean_of
from netwhy.render.axes import EPOCH
from netwhy.search.expectation import Expectation
from netwhy.stats.additive import Line
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Ints

METHOD = "explain"
ROWS_DRAWN = 20_000
WORST_SHARE = 0.1  # of its peers, among which a selection must be for a moderate loss to count against it
LARGE_LOSS = 0.5  # in quality, 40% of a rate: it counts however many others are as bad
Verdict = Literal["worse", "better", "fine", "unsure"]


def explain(
    findings: Findings, about: str, peers: list[str], conditions: list[Column], saved: Expectation | None
) -> Findings:
    """`findings` are of the whole table, whose rows have SECOND where they are selected.

    `peers` are the columns that name the selection, if any do. With a `saved` expectation, that says what is typical.
    """
    others, own = (drawn(findings.rows, ROWS_DRAWN, side) for side in (~IS_SECOND, IS_SECOND))
    kpi, has_others = findings.kpi, len(others) >= FEWEST_ROWS
    normal = others.filter(pl.col(CAUSE).is_null()) if others[CAUSE].count() < len(others) / 2 else others
    if saved:
        # The other rows show what conditions are usual, and the model what to expect in them.
        usual = (
            normal.with_columns(saved.annotate(normal)[EXPECTED].alias(OBSERVED))
            if has_others
            else _typical_row(saved, own)
        )
        model = ConditionModel.calibrated(saved, usual, kpi)
    elif has_others:
        usual, model = normal, ConditionModel.fit(pl.concat([normal, own]), kpi, conditions)
    else:  # with nothing else to go by, counters are held to what their model expects of them
        usual = own.with_columns(pl.col(EXPECTED).alias(OBSERVED), ~IS_SECOND)
        model = ConditionModel.fit(usual, kpi, [])
    study = Study(kpi, findings.columns, findings.rows, findings.counts, findings.left_out, pl.concat([others, own]))
    ticks = Ticks.of(study)

    def annotated(frame: pl.DataFrame) -> pl.DataFrame:
        return ticks.annotate(frame.with_columns(model.annotate(frame)[BY_CONDITIONS]))

    def as_judged(frame: pl.DataFrame) -> pl.DataFrame:
        """The saved expectation has judged these rows, and need not go over them again."""
        return ticks.annotate(frame.with_columns(model.by_conditions(frame)))

    study = replace(study, parts=study.parts.map(as_judged if saved else annotated), sample=annotated(study.sample))
    usual, own = annotated(usual), annotated(own)
    rest = pl.col(OBSERVED) - pl.col(EXPECTED)
    values = {"kpi": pl.col(OBSERVED), "conditions": pl.col(BY_CONDITIONS)}
    values |= {str(cause.id): rest * pl.col(CAUSE).eq_missing(cause.id) for cause in findings.causes}
    (_, rows), (_, second) = side_means(study, values)
    first = {"kpi": mean_of(usual, OBSERVED), "conditions": mean_of(usual, BY_CONDITIONS)}
    total = second["kpi"] - first["kpi"]
    sizes = model.sizes(usual, own, second["conditions"] - first["conditions"])
    touches = [Touch(id_, held, second[str(id_)]) for id_, held in _held(findings).items()]
    silent = _silences(findings, own) if peers else {}
    touches += [Touch(id_, 0, 0, round(rows * share)) for id_, share in silent.items()]
    touches.sort(key=lambda touch: kpi.sign * touch.size)
    scale = Scale.fit(kpi, numbers(study.sample[OBSERVED])).unfloored()
    rank = _rank(study, peers, second) if has_others else None
    interval = _interval(study, ticks, total, rows, saved)
    time = study.scope("time")
    history = lines_along(study, time) if time else None
    split = _change_point(history, scale) if history else None
    explanation = Explanation(
        about=about,
        rows=rows,
        against="the model" if saved else "the other rows" if has_others else "its own past",
        typical=first["kpi"],
        own=second["kpi"],
        interval=interval,
        verdict=_verdict(scale, first["kpi"], second["kpi"], interval, rank, touches, rows),
        rank=rank,
        by_condition=steps(sizes, usual, own, findings.columns),
        by_cause=touches,
        unexplained=total - sum(sizes.values()) - sum(touch.size for touch in touches),
        evidence=[one.evidence for one in NormalRows(normal, study.having("evidence")).differences(own)]
        if has_others
        else [],
        history=history,
        changed_at=split and split[0],
        before_and_after=split and split[1],
    )
    return _narrowed(findings, explanation)


def _narrowed(findings: Findings, explanation: Explanation) -> Findings:
    """With only the causes that touch the selection, under the ids that a diagnosis gives them."""
    causes = {cause.id: cause for cause in findings.causes}
    kept = [causes[touch.cause] for touch in explanation.by_cause]
    own = renumbered(replace(findings, causes=kept), {cause.id: cause.id for cause in kept})
    # The rows of the other causes are not this page's matter, and would be drawn as unexplained.
    sample = own.sample.with_columns(pl.col(ANOMALY) & (pl.col(CAUSE).is_not_null() | IS_SECOND))
    tables = own.counts, own.judged, own.left_out, sample
    return Findings(
        METHOD, own.kpi, own.columns, *tables, own.causes, own.account, leads=own.leads, explanation=explanation
    )


def _typical_row(saved: Expectation, like: pl.DataFrame) -> pl.DataFrame:
    """A row in the middling conditions of a saved model, with the KPI that it expects there."""
    row = like.head(1).with_columns(pl.lit(False).alias(SECOND))
    for curve in saved.conditions.curves:
        if isinstance(curve, Line):
            row = row.with_columns(pl.lit(float(np.median(curve.knots[1:-1] or curve.knots))).alias(curve.column))
        elif curve.levels:
            middle = np.argsort(curve.effects[:-1])[len(curve.levels) // 2]
            row = row.with_columns(pl.lit(curve.levels[middle]).alias(curve.column))
    return row.with_columns(saved.annotate(row)[EXPECTED].alias(OBSERVED))


def _held(findings: Findings) -> dict[int, int]:
    """How many of the selected rows each cause holds."""
    counted = findings.rows.gather(lambda frame: frame.filter(IS_SECOND)[CAUSE].drop_nulls().value_counts())
    return dict(pl.concat(counted).group_by(CAUSE).sum().sort(CAUSE).iter_rows())


def _silences(findings: Findings, own: pl.DataFrame) -> dict[int, float]:
    """For each silent cause of the selection's elements, how many rows they lack for each row of `own`."""
    shares = {}
    for cause in (cause for cause in findings.causes if cause.silent):
        there = rule_selects(RuleParts.of(cause.terms, findings.columns).place)
        if selected := len(own.filter(there)):
            rows = findings.rows.total(partial(_count, rows=there))
            shares[cause.id] = selected / len(own) * (cause.absent_rows + findings.valueless[cause.id]) / rows
    return shares


def _count(frame: pl.DataFrame, rows: pl.Expr) -> int:
    return int(frame.lazy().filter(rows).select(pl.len()).collect().item())


def _rank(study: Study, peers: list[str], own: dict[str, float]) -> Rank:
    """Among the other values of the `peers` columns, or else among single rows."""
    weight, scale = weight_of(study.sample), Scale.fit(study.kpi, numbers(study.sample[OBSERVED])).unfloored()
    mine, due = scale.quality(np.array([own["kpi"], own["conditions"]]))

    def worse(means: pl.DataFrame) -> Ints:
        theirs, expected = (scale.quality(numbers(means[name])) for name in (OBSERVED, BY_CONDITIONS))
        return np.array([(theirs < mine).sum(), len(means), (theirs - expected < mine - due).sum()])

    def sums(frame: pl.DataFrame) -> pl.DataFrame:
        weighted = pl.col(OBSERVED, BY_CONDITIONS) * weight
        others = frame.lazy().filter(~IS_SECOND).select(*peers, weighted, weight.alias(WEIGHT))
        return others.group_by(peers).sum().collect()

    if peers:
        totals = pl.concat(study.parts.gather(sums)).drop_nulls(peers).group_by(peers).sum().filter(pl.col(WEIGHT) > 0)
        counts = worse(totals.select(pl.col(OBSERVED, BY_CONDITIONS) / pl.col(WEIGHT)))
    else:
        counts = study.parts.total(
            lambda frame: worse(frame.select(pl.col(OBSERVED, BY_CONDITIONS).filter(~IS_SECOND)))
        )
    return Rank(", ".join(peers) or None, *(counts + 1).tolist())


def _interval(study: Study, ticks: Ticks, total: float, rows: int, saved: Expectation | None) -> Interval:
    """A few rows cannot show how they vary, so they are taken to vary as all rows do around their expectation."""
    own = study.sample.filter(IS_SECOND)
    if saved and len(study.sample) < FEWEST_ROWS:
        expected = numbers(own[EXPECTED])
        noise = float(np.abs(saved.scale.value(saved.scale.quality(expected) + saved.usual_spread) - expected).mean())
    else:
        noise = float(np.std(numbers(study.sample[OBSERVED]) - numbers(study.sample[EXPECTED])))
    low, high = interval_of(study, ticks, pl.col(OBSERVED), total) if rows >= 10 else (total, total)
    width = max((high - low) / 2, 1.96 * noise / rows**0.5 if rows < FEWEST_ROWS else 0)
    return total - width, total + width


def _verdict(
    scale: Scale, typical: float, own: float, interval: Interval, rank: Rank | None, touches: list[Touch], rows: int
) -> Verdict:
    caused = sum(touch.size for touch in touches)
    usual, actual, without = scale.quality(np.array([typical, own, own - caused]))
    loss, is_sure = usual - actual, not interval[0] <= 0 <= interval[1]
    if without - actual >= LEAST_LOSS or sum(touch.rows for touch in touches) >= rows / 2:
        return "worse"
    if sum(touch.missing for touch in touches) >= LEAST_LOSS * rows:
        return "worse"
    # Many rows that are no element of their own have no peers: their mean is seldom as low as single rows are.
    has_peers = rank is not None and rank.among >= 1 / WORST_SHARE and (rank.peers is not None or rows == 1)
    stands_out = not has_peers or not rank or min(rank.place, rank.place_given_conditions) <= WORST_SHARE * rank.among
    if loss >= (LEAST_LOSS if stands_out else LARGE_LOSS):
        return "worse" if is_sure else "unsure" if loss >= LARGE_LOSS / 2 else "fine"
    return "better" if is_sure and loss <= -LEAST_LOSS else "fine"


def _change_point(history: Lines, scale: Scale) -> tuple[datetime, tuple[float, float]] | None:
    """When its level moved against the network's: the best split by least squares, if far beyond chance."""
    network, own = np.array(history.first, float), np.array(history.second, float)
    seen = np.flatnonzero(~np.isnan(own))
    if len(seen) < 8:
        return None
    against = scale.quality(network[seen]) if not np.isnan(network[seen]).any() else 0
    series, before = scale.quality(own[seen]) - against, np.arange(2, len(seen) - 1)
    sums = np.cumsum(series - series.mean())[before - 1]
    explained = sums**2 * len(seen) / (before * (len(seen) - before))
    at, rest = before[explained.argmax()], len(seen) * series.var() - explained.max()
    shift = series[at:].mean() - series[:at].mean()
    if abs(shift) < 2 * LEAST_LOSS or explained.max() < max(rest, 25 * rest / (len(seen) - 2)):
        return None
    means = float(own[seen[:at]].mean()), float(own[seen[at:]].mean())
    return EPOCH + timedelta(minutes=round((history.at[seen[at - 1]] + history.at[seen[at]]) / 120)), means
