"""The worst offenders: what a plain sort of the elements shows, and which cause holds each of them or why none does.

It rests on no model. An element's loss is its shortfall from the typical element, or from the target, over its rows.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from netwhy.causes.cause import Findings
from netwhy.causes.study import ANOMALY, BASELINE, CAUSE, EXPECTED, OBSERVED, TRIALS, weight_of
from netwhy.causes.summary import Offender, Offenders
from netwhy.causes.whereabouts import element_name
from netwhy.render.text import count, figure

MOST_LISTED = 20
_NAME = "netwhy:name"
_SUMS = ("rows", "weight", "observed", "expected", "lost")


def worst_offenders(findings: Findings) -> Offenders | None:
    """None where the rows name no cell, port, server or other element."""
    if findings.account is None or not (keys := findings.element):
        return None
    kpi, target = findings.kpi, findings.target.value if findings.target else None
    by_own_past = target is None and findings.of_demand
    bar = pl.col(EXPECTED) if by_own_past else target
    short = None if bar is None else kpi.sign * (bar - pl.col(OBSERVED)) * pl.col(ANOMALY)
    sums = pl.concat(findings.rows.gather(partial(_sums, keys=keys, short=short)))
    sums = sums.group_by(*keys, CAUSE).sum().select(_named(keys), pl.exclude(keys))
    sums = sums.group_by(_NAME, CAUSE).sum().drop_nulls(_NAME)
    if sums.is_empty():
        return None
    level = _typical(sums) if target is None else target
    if short is None:
        sums = sums.with_columns(lost=kpi.sign * (level * pl.col("weight") - pl.col("observed")))
    sums = pl.concat([sums, _without_a_result(findings, keys, sums, level)], how="vertical_relaxed")
    totals = sums.group_by(_NAME).agg(pl.sum(*_SUMS)).filter(pl.col("lost") > 1e-9 * abs(level) * pl.col("weight"))
    worst = totals.sort(pl.col("lost").round_sig_figs(9), _NAME, descending=[True, False]).head(MOST_LISTED)
    counts_failures = TRIALS in findings.sample.columns and kpi.ceiling
    unit = counts_failures or sums.select(pl.sum("weight") / pl.sum("rows")).item()
    conditions = _worst_conditions(findings, keys, worst[_NAME])
    losing = sums.join(worst, _NAME, "semi").filter(pl.col("lost") > 0).sort("lost", CAUSE, descending=True)
    groups, all_lost = losing.rows_by_key(_NAME, named=True), float(totals["lost"].sum())

    def offender(name: str, rows: int, weight: float, observed: float, expected: float, lost: float) -> Offender:
        own = groups[name]
        free = next((group for group in own if group[CAUSE] is None), dict.fromkeys(_SUMS, 0))
        held = 1 - free["lost"] / sum(group["lost"] for group in own)
        was_expected = not by_own_past and kpi.sign * (level * free["weight"] - free["expected"]) > free["lost"] / 2
        usual = free["expected"] / free["weight"] if was_expected else None
        why = _why_none(findings, free["rows"], usual, conditions.get(name))
        return Offender(
            element=name,
            rows=rows,
            observed=_rounded(observed / (weight or 1)),
            reference=_rounded(expected / (weight or 1) if by_own_past else level),
            loss=_rounded(lost / unit),
            share=_rounded(lost / all_lost),
            causes=list(dict.fromkeys(group[CAUSE] for group in own if group[CAUSE] is not None)),
            in_causes=_rounded(held),
            reason=why if held < 0.5 else None,
        )

    against = "their own past" if by_own_past else "the typical one" if target is None else "the target"
    return Offenders(" / ".join(keys), against, sums[_NAME].n_unique(), [offender(*row) for row in worst.iter_rows()])


def _sums(frame: pl.DataFrame, keys: Sequence[str], short: pl.Expr | None) -> pl.DataFrame:
    """By element and cause; with `lost`, if it is known by how much each row falls `short`."""
    each = {"observed": pl.col(OBSERVED), "expected": pl.col(EXPECTED)} | ({} if short is None else {"lost": short})
    weight = weight_of(frame)
    terms = {"weight": weight} | {name: weight * value for name, value in each.items()}
    sums = frame.select(*keys, CAUSE, **terms).group_by(*keys, CAUSE)
    return sums.agg(pl.len().cast(pl.Int64).alias("rows"), pl.sum(*terms))


def _named(keys: Sequence[str]) -> pl.Expr:
    return element_name(keys).alias(_NAME)


def _typical(sums: pl.DataFrame) -> float:
    """The median element's mean outside the causes, which may hold most of the network."""
    weighty = sums.filter(pl.col("weight") > 0)
    normal = weighty.filter(pl.col(CAUSE).is_null())
    means = (normal if len(normal) else weighty).select((pl.col("observed") / pl.col("weight")).median())
    return _rounded(means.item() or 0)


def _without_a_result(findings: Findings, keys: Sequence[str], sums: pl.DataFrame, level: float) -> pl.DataFrame:
    """Rows that a cause holds because they have no value. Each loses as much as a typical row gives."""
    if not any(cause.silent or cause.kind for cause in findings.causes):
        return sums.clear()
    held = pl.col(CAUSE).is_not_null() & pl.col(OBSERVED).is_null()
    failed = findings.skipped.gather(lambda frame: frame.filter(held).group_by(_named(keys), CAUSE).len("rows"))
    each = abs(level) * sums.select(pl.sum("weight") / pl.sum("rows")).item()
    return (
        pl.concat(failed)
        .drop_nulls(_NAME)
        .with_columns(weight=0.0, observed=0.0, expected=0.0, lost=each * pl.col("rows"))
    )


def _worst_conditions(findings: Findings, keys: Sequence[str], names: pl.Series) -> dict[str, str]:
    """For each of these elements, the condition that lowers its expectation most, going by the fitted curves."""
    curves = [curve for curve in findings.curves if len(curve.at) and not isinstance(curve.at[0], str)]
    columns = [curve.column for curve in curves]
    if not curves:
        return {}
    rows = findings.sample.select(_named(keys), *columns)
    usual = rows.select(pl.median(*columns)).row(0, named=True)
    medians = rows.filter(pl.col(_NAME).is_in(names.implode())).group_by(_NAME).agg(pl.median(*columns))
    worst = {}
    for own in medians.iter_rows(named=True):
        falls = {
            curve.column: findings.kpi.sign * np.subtract(*np.interp(ends, np.array(curve.at), curve.expected))
            for curve in curves
            if None not in (ends := [usual[curve.column], own[curve.column]])
        }
        if falls and falls[name := max(falls, key=falls.__getitem__)] > 0:
            worst[own[_NAME]] = f"{name} {figure(own[name])} (usually {figure(usual[name])})"
    return worst


def _why_none(findings: Findings, rows: int, expected: float | None, condition: str | None) -> str:
    if expected is None:
        return f"{count(rows, 'row')} did not prove a fault"
    if BASELINE in findings.sample.columns:
        return f"{figure(expected)} is usual for it, and not proved worse than its like"
    return f"{figure(expected)} is expected in its conditions" + (f": {condition}" if condition else "")


def _rounded(value: float) -> float:
    """So that the order of summing does not show."""
    return float(f"{value:.7g}")
