"""Whether a change that was made on some elements helped: a matched difference in differences.

Each changed element is held against the unchanged ones that were most like it beforehand, in their level, their
movement over time and their attributes, so that a trend or a holiday acts on both. The interval comes from placebos:
the same estimate for unchanged elements, as if they had been changed then.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.comparison import Effect
from netwhy.causes.study import OBSERVED, Study, weight_of
from netwhy.causes.terms import OneOf, Term, exact, rule_selects
from netwhy.columns import Column
from netwhy.methods.compare.sides import TICK, Amount, category_scopes
from netwhy.parts import LocalParts, Parts
from netwhy.stats.frames import numbers, subsample
from netwhy.stats.robust import Floats, Ints, Mask

MOST_VALUES = 50  # of a setting
MOST_CHANGES, MOST_PERIODS, MOST_CHANGED, MOST_CONTROLS = 5, 200, 500, 3000
MATCHES, FEWEST_CONTROLS, PLACEBOS = 10, 3, 100
MANY_ELEMENTS = 20


class Rollout(Struct, frozen=True):
    """A setting that took a new value once on some elements."""

    column: str
    element: str
    changed: pl.DataFrame  # "element", "old", "new", and the "tick" of the change
    controls: pl.Series

    @property
    def terms(self) -> tuple[Term, ...]:
        """They select the changed elements' rows since the change."""
        return OneOf(self.element, tuple(self.changed["element"])), self.setting

    @property
    def setting(self) -> Term:
        return OneOf(self.column, tuple(self.changed["new"].unique().sort()))

    def since(self, study: Study) -> datetime | None:
        """The first time at which an element has its new value."""
        time, changed = study.scope("time"), rule_selects(self.terms)
        starts = (
            study.parts.gather(lambda frame: frame.select(pl.col(time).filter(changed).min()).item()) if time else []
        )
        return min(filter(None, starts), default=None)

    @property
    def text(self) -> str:
        old, new = (self.changed[name].unique() for name in ("old", "new"))
        if len(new) == 1:
            return (f"from {exact(old[0])} " if len(old) == 1 and old[0] is not None else "") + f"to {exact(new[0])}"
        return {1: "upwards", -1: "downwards"}.get(self.changed["way"][0], "to other values")


def rollouts(study: Study, compared: str | None = None) -> list[Rollout]:
    """The changes that the table shows, the widest first. The rows have TICK.

    A column that is `compared` may as well name rivals, and so counts only if its elements report all the time.
    """
    sample = study.sample
    sizes = {column.name: sample[column.name].n_unique() for column in category_scopes(study.columns)}
    # A change on whole sites is judged by sites, if there are enough: the cells of a site move together.
    elements = sorted(sizes, key=lambda name: (sizes[name] < MANY_ELEMENTS, abs(sizes[name] - MANY_ELEMENTS)))
    elements = [name for name in elements if FEWEST_CONTROLS < sizes[name] <= len(sample) / 2]
    found: list[Rollout] = []
    for column in study.having("scope", "condition", "evidence"):
        if column.kind in ("category", "number") and 1 < sample[column.name].n_unique() <= MOST_VALUES:
            seek = partial(_rollouts, column=column, by_visits=column.name != compared)
            tries = (name for name in elements if name != column.name)
            element = next((name for name in tries if seek(LocalParts([sample]), name)), None)
            found += seek(study.parts, element) if element else []
    found.sort(key=lambda one: (-len(one.changed), one.changed["old"].null_count()))
    distinct = {(one.element, tuple(one.changed.select("element", "tick").rows())): one for one in reversed(found)}
    return [one for one in found if any(one is other for other in distinct.values())][:MOST_CHANGES]


def _rollouts(parts: Parts[pl.DataFrame], element: str, column: Column, by_visits: bool) -> list[Rollout]:
    def spans(frame: pl.DataFrame) -> pl.DataFrame:
        own = frame.select(element=element, value=column.name, tick=TICK).drop_nulls("element")
        return own.group_by("element", "value").agg(start=pl.min("tick"), end=pl.max("tick"), rows=pl.len())

    seen = (
        pl.concat(parts.gather(spans)).group_by("element", "value").agg(pl.min("start"), pl.max("end"), pl.sum("rows"))
    )
    each = (
        seen.sort("start", "end")
        .group_by("element")
        .agg(
            values=pl.len(),
            old=pl.first("value"),
            new=pl.last("value"),
            tick=pl.last("start"),
            in_turn=(pl.col("start") >= pl.col("end").shift()).all(),
            rows=pl.min("rows"),
            span=pl.max("end") - pl.min("start") + 1,
        )
        .sort("element")
    )
    controls, others = each.filter(values=1)["element"], each.filter(pl.col("values") > 1)
    changed = others.filter(pl.col("in_turn"), pl.col("new").is_not_null(), values=2)
    # A measurement with few values goes to and fro. By chance it may end on another, but seldom stays there.
    lasts = column.kind == "category" or changed["rows"].sum() >= 4 * len(changed)
    if len(controls) < FEWEST_CONTROLS or len(changed) <= 0.7 * len(others) or not lasts:
        return []
    # A drive sees a cell now and then, so its operator or its server may well differ between two passes by chance.
    last = seen.select(pl.max("end")).item()
    tenths = parts.gather(lambda frame: frame.select(element, pl.col(TICK) * 10 // (last + 1)).unique())
    is_watched = pl.concat(tenths).n_unique() > 0.7 * min(10, last + 1) * len(each)
    is_revisited = each.select(pl.median("span") >= 0.45 * last).item() and len(changed) >= max(3, 0.9 * len(others))
    if not (is_watched or (by_visits and is_revisited and column.quantity in (None, "software", "bandwidth"))):
        return []
    way = pl.col("new").rank("dense") + 1 if changed["new"].n_unique() <= 3 else pl.lit(0)
    if changed["new"].dtype.is_numeric() and not changed["old"].has_nulls():
        way = (pl.col("new") > pl.col("old")).cast(pl.Int8) * 2 - 1
    groups = changed.with_columns(way=way).sort("way", "element").partition_by("way")
    return [Rollout(column.name, element, group, controls) for group in groups]


def effect_of(study: Study, rollout: Rollout, others: Sequence[Rollout]) -> Effect | None:
    """None where too few elements were measured both before and after. Those that `others` changed are no controls."""
    controls = rollout.controls
    for other in (one for one in others if one.element == rollout.element):
        controls = controls.filter(~controls.is_in(other.changed["element"].implode()))
    changed, controls = (
        subsample(rollout.changed, MOST_CHANGED),
        subsample(controls.to_frame(), MOST_CONTROLS)["element"],
    )
    if len(controls) < FEWEST_CONTROLS:
        return None
    panel = _Panel.of(study, rollout, pl.concat([changed["element"], controls]), len(changed))
    starts = changed["tick"].to_numpy() / panel.step
    own = [panel.estimate(row, start) for row, start in enumerate(starts)]
    judged = [(one, start) for one, start in zip(own, starts, strict=True) if one]
    if not judged:
        return None
    estimates = [one for one, _ in judged]
    nearest = {
        int(one.controls[rank]): start for rank in range(MATCHES) for one, start in judged if rank < len(one.controls)
    }
    placebos = [one for row, start in list(nearest.items())[:PLACEBOS] if (one := panel.estimate(row, start))]
    observed, expected, weights = np.array([(one.observed, one.expected, one.weight) for one in estimates]).T
    means = np.array([observed @ weights, expected @ weights]) / weights.sum()
    width = panel.half_width(estimates, placebos)
    after, without = panel.amount.converted(means).tolist()
    gain = study.kpi.sign * (after - without)
    return Effect(
        column=rollout.column,
        change=rollout.text,
        element=rollout.element,
        changed=len(rollout.changed),
        controls=len({int(row) for one in estimates for row in one.controls}),
        since=rollout.since(study),
        observed=after,
        expected=without,
        interval=(after - without - width, after - without + width),
        outcome="helped" if gain > width else "harmed" if gain < -width else "unclear",
    )


class _Estimate(Struct, frozen=True):
    observed: float
    expected: float
    weight: float
    controls: Ints


class _Panel(Struct, frozen=True):
    """A row for each element, the changed ones first, and a column for each period."""

    values: Floats  # amounts; 0 in a gap
    weights: Floats
    attributes: Ints
    changed: int
    step: int  # ticks in a period
    amount: Amount

    @classmethod
    def of(cls, study: Study, rollout: Rollout, elements: pl.Series, changed: int) -> "_Panel":
        ticks = max(study.parts.gather(lambda frame: frame.select(pl.max(TICK).fill_null(0)).item())) + 1
        step, weight = -(-ticks // MOST_PERIODS), weight_of(study.sample)
        row = pl.col(rollout.element).replace_strict(
            elements, np.arange(len(elements)), default=None, return_dtype=pl.Int64
        )
        shape = len(elements), -(-ticks // step)

        def sums(frame: pl.DataFrame) -> Floats:
            own = frame.select(at=row * shape[1] + pl.col(TICK) // step, weight=weight, total=weight * pl.col(OBSERVED))
            at, *values = (column.to_numpy() for column in own.drop_nulls())
            return np.array([np.bincount(at, one, shape[0] * shape[1]).reshape(shape) for one in values])

        weights, totals = study.parts.total(sums)
        amount = Amount.of(study.kpi, numbers(study.sample[OBSERVED]))
        values = amount.converted(totals / np.maximum(weights, 1e-300)) * (weights > 0)
        return cls(values, weights, _attributes(study, rollout, row, len(elements)), changed, step, amount)

    def estimate(self, row: int, start: float) -> _Estimate | None:
        """An element's mean from the period `start` on, and what its like lead one to expect."""
        periods = np.arange(self.values.shape[1])
        before, after = periods + 1 <= start, periods >= start
        if not (self.weights[row, before].any() and self.weights[row, after].any()):
            return None
        controls = self._alike(row, before, after)
        if not len(controls):
            return None
        known, values = self.weights[controls] > 0, self.values[controls]
        levels = values[:, before].sum(axis=1) / known[:, before].sum(axis=1)
        weights, own = self.weights[row] * known.any(axis=0), self.values[row]
        past, later = weights * before, weights * after
        if not (past.any() and later.any()):
            return None
        if self.amount.multiplies and levels.all():
            movement = values.sum(axis=0) / np.maximum(levels @ known, 1e-300)
            expected = movement * (past @ own) / max(past @ movement, 1e-300)
        else:
            movement = (values.sum(axis=0) - levels @ known) / np.maximum(known.sum(axis=0), 1)
            expected = movement + past @ (own - movement) / past.sum()
        return _Estimate(later @ own / later.sum(), later @ expected / later.sum(), later.sum(), controls)

    def half_width(self, estimates: Sequence[_Estimate], placebos: Sequence[_Estimate]) -> float:
        """Of the mean effect's interval. The changed elements' own scatter counts where it is the larger."""
        if len(placebos) < 2:
            return float(np.abs(self.values).max())
        errors = [
            np.array([(one.observed - one.expected) / self._unit(one) for one in own]) for own in (placebos, estimates)
        ]
        variance = max(float(np.mean(errors[0] ** 2)), float(errors[1].var(ddof=1)) if len(estimates) >= 8 else 0)
        shares = np.array([one.weight * self._unit(one) for one in estimates]) / sum(one.weight for one in estimates)
        borrowed = np.zeros(len(self.values))
        for one, share in zip(estimates, shares, strict=True):
            borrowed[one.controls] += share / len(one.controls)
        alone = variance / (1 + 1 / len(estimates[0].controls))
        return float((1.96 + 2.5 / (len(placebos) - 1)) * np.sqrt(alone * (shares @ shares + borrowed @ borrowed)))

    def _unit(self, estimate: _Estimate) -> float:
        return max(estimate.expected, 0.1 * float(self.values.mean()), 1e-300) if self.amount.multiplies else 1

    def _alike(self, row: int, before: Mask, after: Mask) -> Ints:
        known = self.weights[:, before] > 0
        usable = np.array(known.any(axis=1) & self.weights[:, after].any(axis=1))
        usable[: self.changed] = usable[row] = False
        candidates = np.flatnonzero(usable)
        if len(candidates) <= FEWEST_CONTROLS:
            return candidates
        values, known = self.values[[row, *candidates]][:, before], known[[row, *candidates]]
        if self.amount.multiplies:
            values = np.log(values + 0.05 * values.mean() + 1e-300) * known
        levels = values.sum(axis=1) / known.sum(axis=1)
        shapes, both = values - levels[:, None], known[1:] & known[0]
        by_shape = ((shapes[1:] - shapes[0]) ** 2 * both).sum(axis=1) / np.maximum(both.sum(axis=1), 1)
        by_shape = np.where(both.any(axis=1), by_shape, by_shape.max())
        distances = by_shape / (np.quantile(by_shape, 0.1) + 1e-12)
        distances += 0.25 * (levels[1:] - levels[0]) ** 2 / (levels.var() + 1e-12)
        distances += (self.attributes[candidates] != self.attributes[row]).sum(axis=1)
        wanted = min(MATCHES, max(FEWEST_CONTROLS, len(candidates) // 4))
        return np.asarray(candidates[np.argsort(distances, kind="stable")[:wanted]])


def _attributes(study: Study, rollout: Rollout, row: pl.Expr, elements: int) -> Ints:
    """Codes for the few-valued labels that stay with an element, such as its band or its region."""
    sample = study.sample.with_columns(row.alias("netwhy:element")).drop_nulls("netwhy:element")
    labels = [column.name for column in study.having("scope", "condition") if column.kind == "category"]
    seen = sample["netwhy:element"].n_unique()
    lasting = [
        name
        for name in labels
        if name != rollout.element and sample.n_unique(["netwhy:element", name]) == seen >= 5 * sample[name].n_unique()
    ]
    codes = np.zeros((elements, len(lasting)), np.intp)
    for place, name in enumerate(lasting):
        codes[sample["netwhy:element"].to_numpy(), place] = sample[name].rank("dense").fill_null(0).to_numpy()
    return codes
