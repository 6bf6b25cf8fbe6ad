"""What an engineer should know beside the gap: what could not be compared, and what else differs between the sides."""

import math
from collections.abc import Collection

import numpy as np
import polars as pl

from netwhy.causes.comparison import Gap
from netwhy.causes.study import CAUSE, NO_VALUE, OBSERVED, OUT_OF_RANGE, SECOND, SKIP_CODE, weight_of
from netwhy.causes.terms import exact
from netwhy.methods.compare.baseline import Baseline
from netwhy.methods.compare.conditions import BY_CONDITIONS
from netwhy.methods.compare.overlap import APART, Test
from netwhy.methods.compare.sides import IS_SECOND, TICK, Sides, category_scopes, mean_of
from netwhy.parts import Parts
from netwhy.render.text import figure, listed, percent
from netwhy.stats.frames import numbers

NOTABLE_SHARE = 0.05
FEWEST_TO_MISS = 10  # rows that an element would have had
MOVES_LISTED = 5


def remarks(
    baseline: Baseline, sides: Sides, gap: Gap, settings: Collection[str], judged: Parts[pl.DataFrame]
) -> list[str]:
    """`settings` are the columns whose change has been judged already. The `judged` rows have CAUSE."""
    if sides.reference:
        return []
    apart = [_apart(baseline, sides, place, test) for place, test in enumerate(baseline.overlap.tests)]
    return [
        *filter(None, apart),
        *_settings(baseline, sides),
        *_absent(baseline, sides, settings),
        *_failed(baseline, sides, gap),
        *_largest_moves(baseline, judged),
    ]


def _apart(baseline: Baseline, sides: Sides, place: int, test: Test) -> str | None:
    second = baseline.study.sample.filter(IS_SECOND)
    share, (ours, theirs) = int((second[APART] == place).sum()) / len(second), sides.names
    part = "the mix" if test.is_place else "conditions"
    if share < NOTABLE_SHARE:
        return None
    if share < 1:
        where = f"are from {test.column} that" if test.column == "places" else f"have values of {test.column} that"
        return (
            f"{percent(share)} of the rows of {theirs} {where} {ours} does not share. "
            f"They are not compared like for like, and their difference counts under {part}."
        )
    subject = "places" if test.column == "places" else f"{'places' if test.is_place else 'conditions'} ({test.column})"
    note = f"The sides share no {subject}, so they cannot be compared like for like; the rest counts under {part}."
    if not test.is_place or not baseline.study.having("condition"):
        return note
    rest = mean_of(second, OBSERVED) - mean_of(second, BY_CONDITIONS)
    return (
        f"{note} In like conditions {theirs} is {figure(abs(rest))} {'above' if rest > 0 else 'below'} {ours}, "
        "which may come from the places as well as from the sides."
    )


def _settings(baseline: Baseline, sides: Sides) -> list[str]:
    """A label that differs throughout cannot be told from the sides themselves, and may be the reason."""
    sample, notes = baseline.study.sample, []
    for name in baseline.one_sided:
        first, second = (sample.filter(side)[name].drop_nulls().unique().sort() for side in (~IS_SECOND, IS_SECOND))
        if name != sides.column and 0 < len(first) <= 2 and 0 < len(second) <= 2:
            values = [" or ".join(map(exact, own)) for own in (first, second)]
            notes.append(
                f"{name} differs throughout: {values[0]} in {sides.names[0]}, {values[1]} in {sides.names[1]}."
            )
    return notes[:3]


def _absent(baseline: Baseline, sides: Sides, settings: Collection[str]) -> list[str]:
    """Elements without rows cannot lower a mean, but may be the largest change of all."""
    study = baseline.study
    names = [c.name for c in category_scopes(study.columns) if c.name not in (*baseline.one_sided, *settings)]
    if sides.column or not names:
        return []
    counted = study.parts.gather(
        lambda frame: [
            frame.group_by(value=name).agg(first=(~IS_SECOND).sum(), second=IS_SECOND.sum()) for name in names
        ]
    )
    notes = []
    for name, *own in zip(names, *counted, strict=True):
        rows = pl.concat(own).group_by("value").sum().sort("first", "value", descending=[True, False])
        due = pl.col("first") * pl.min_horizontal(1, pl.sum("second") / pl.sum("first"))
        gone = rows.filter(due >= FEWEST_TO_MISS, pl.col("value").is_not_null(), second=0)
        if len(gone):
            share = percent(int(gone["first"].sum()) / int(rows["first"].sum()))
            values = listed([exact(value) for value in gone["value"]], most=4)
            notes.append(
                f"{name} = {values} had {share} of the rows of {sides.names[0]}, and no usable one of {sides.names[1]}."
            )
    return notes[:2]


def _failed(baseline: Baseline, sides: Sides, gap: Gap) -> list[str]:
    """Tests that fail leave no KPI. A side with more of them looks better than it is."""
    study = baseline.study
    is_gap = pl.col(SKIP_CODE).is_in([NO_VALUE, OUT_OF_RANGE])
    counted = study.skipped.gather(lambda frame: frame.filter(is_gap)[SECOND])
    failed = [sum(int((own == side).sum()) for own in counted) for side in (False, True)]
    rows = [side.rows + own for side, own in zip((gap.first, gap.second), failed, strict=True)]
    shares, pooled = [own / whole for own, whole in zip(failed, rows, strict=True)], sum(failed) / sum(rows)
    if abs(shares[1] - shares[0]) < max(0.02, 3 * math.sqrt(pooled * (1 / rows[0] + 1 / rows[1]))):
        return []
    return [
        f"{percent(shares[0])} of the rows of {sides.names[0]} and {percent(shares[1])} of {sides.names[1]} "
        f"have no valid {study.kpi.name}. The means leave them out."
    ]


def _largest_moves(baseline: Baseline, judged: Parts[pl.DataFrame]) -> list[str]:
    """What a plain difference of means shows, and why the largest falls are no causes if they are none."""
    study, name = baseline.study, baseline.elements
    if name is None:
        return []
    weight = weight_of(study.sample)
    total = weight * pl.col(OBSERVED)

    def means(among: pl.Expr, *more: str) -> pl.DataFrame:
        keys, is_held = ("value", SECOND, *more), pl.col(CAUSE).is_not_null()
        own = {"weight": weight, "held": weight * is_held, "held_total": total * is_held}
        seen = judged.gather(
            lambda frame: (
                frame.lazy().filter(among).select(SECOND, *more, value=name, total=total, **own).group_by(keys).sum()
            ).collect()
        )
        sums = pl.concat(seen).group_by(keys).sum().filter(pl.col("weight") > 0)
        return sums.with_columns(mean=pl.col("total") / pl.col("weight"))

    each = means(pl.col(name).is_not_null())
    both = each.filter(IS_SECOND).join(each.remove(IS_SECOND), "value", suffix="_before")
    change = (pl.col("mean") - pl.col("mean_before")) * pl.col("weight")
    gain = study.kpi.sign * change
    worse, better = (
        both.filter(size > 0).sort(-size.round_sig_figs(9), "value").head(MOVES_LISTED) for size in (-gain, gain)
    )
    said = []
    for way, largest in (("worse", worse), ("better", better)):
        moves = largest.select("value", "mean_before", "mean").iter_rows()
        if texts := [f"{exact(value)} ({figure(before)} to {figure(after)})" for value, before, after in moves]:
            said.append(f"Most for the {way}: {', '.join(texts)}.")
    held = pl.col("held_total") - pl.col("mean_before") * pl.col("held")
    reasons: dict[str, list[str]] = {}
    if len(unheld := worse.filter(held / change < 1 / 4)["value"]):
        moments = means(pl.col(name).is_in(unheld.implode()), TICK)
        for value in unheld:
            reasons.setdefault(_why_no_cause(moments.filter(value=value), study.kpi.sign), []).append(exact(value))
    said += [f"No cause for {listed(values, most=MOVES_LISTED)}: {why}." for why, values in reasons.items()]
    return [" ".join([f"Plain means by {name}.", *said])] if said else []


def _why_no_cause(moments: pl.DataFrame, sign: int) -> str:
    """From an element's `mean` and `weight` at each tick."""
    sides = [moments.filter(side) for side in (~IS_SECOND, IS_SECOND)]
    (before, after), (ours, theirs) = ([numbers(side[name]) for side in sides] for name in ("mean", "weight"))
    falls = sign * (np.average(before, weights=ours) - after) * theirs / theirs.sum()
    if falls.sum() < 3 * math.sqrt(before.var() * (1 / len(before) + 1 / len(after))):
        return "such swings were usual there"
    if len(falls) > 1 and falls.max() > falls.sum() / 2:
        return "the fall lies mostly in one period"
    return "the fall is not far beyond what peers and conditions show"
