"""Roles from the data, for columns whose names say nothing: twins, scopes, conditions and evidence.

Conditions are chosen by forward selection in a robust (iteratively reweighted) regression of the KPI on linear
splines of each column's ranks. Evidence moves with the KPI too, and taking it for a condition explains faults away.
Three things tell them apart:

- Decibels go below zero; windows, delays and byte counts do not.
- What follows the KPI moves with every condition, since they all move the KPI. A further condition need not. This is
  a test of conditional independence, by rank correlations.
- What marks a fault is far out on the bad rows, and says little about ordinary ones.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.columns.column import Column, Role
from netwhy.columns.profile import Profile
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, correlation, distinct, fit_robustly, median, quantiles, ranks

FEW_LEVELS = 12
MOST_TRIED = 12
ROWS_FOR_TWINS = 500
TWIN_CORRELATION = 0.985  # Spearman's
WEAK_CORRELATION = 0.25


def infer_twin(column: Column, series: pl.Series, kpi_ranks: Floats) -> Column:
    """A column that puts the rows in the same order as the KPI does is its twin. Signal never is."""
    if column.role not in ("condition", "evidence", "scope") or column.aspect == "radio" or len(kpi_ranks) < 30:
        return column
    if column.kind == "number" and column.role != "scope":
        step = len(kpi_ranks) // ROWS_FOR_TWINS + 1
        values = numbers(series)[::step]
        known = ~np.isnan(values)
        twin = (
            known.sum() >= 30 and abs(correlation(ranks(values[known]), kpi_ranks[::step][known])) >= TWIN_CORRELATION
        )
    else:
        twin = (
            column.kind == "category" and (column.guessed or column.role == "evidence") and _grades(series, kpi_ranks)
        )
    return replace(column, role="twin", reason="it orders the rows as the KPI does", guessed=False) if twin else column


def is_unrelated(series: pl.Series, kpi: pl.Series) -> bool:
    """Whether the rank correlation of two columns is weak even at the far end of its 95% interval."""
    step = len(series) // ROWS_FOR_TWINS + 1
    own, theirs = numbers(series.gather_every(step)), numbers(kpi.gather_every(step))
    known = ~(np.isnan(own) | np.isnan(theirs))
    if known.sum() < 30:
        return False
    return abs(correlation(ranks(own[known]), ranks(theirs[known]))) + 2 / math.sqrt(known.sum()) < WEAK_CORRELATION


def _grades(series: pl.Series, kpi_ranks: Floats) -> bool:
    """Whether a category merely grades the KPI: its values cut the KPI's range into pieces that do not overlap."""
    if not 2 <= series.n_unique() <= 10:
        return False
    frame = pl.DataFrame({"grade": series, "place": kpi_ranks})
    ranges = frame.group_by("grade").agg(low=pl.min("place"), high=pl.max("place")).sort("low", "high")
    if not (ranges["high"].to_numpy()[:-1] < ranges["low"].to_numpy()[1:]).all():
        return False
    # A scope whose rows are all far worse than the rest leaves no overlap either; a grade has more than two steps.
    return len(ranges) > 2 or series.dtype == pl.Boolean or len(distinct(kpi_ranks)) <= 2


def infer_roles(columns: list[Column], sample: pl.DataFrame, quality: Floats, seek_conditions: bool) -> list[Column]:
    """Settle the columns marked `guessed`. `quality` is the KPI of each row on a scale where higher is better."""
    profiles = {column.name: Profile(sample[column.name]) for column in columns if column.role != "ignored"}
    settled = {column.name: column for column in columns}
    open_ = [
        column for column in columns if column.guessed and column.role != "ignored" and profiles[column.name].known
    ]
    scopes = {column.name: column for column in _evident_scopes(open_, profiles, columns)}
    settled |= scopes
    open_ = [column for column in open_ if column.name not in scopes]
    if seek_conditions and open_ and len(quality) >= 30:
        known = [column for column in columns if column.role == "condition"]
        for column in _find_conditions(open_, known, profiles, quality):
            settled[column.name] = _with_role(column, "condition", "it accounts for ordinary rows, and hides no fault")
    for column in open_:
        if settled[column.name].role == "evidence":
            settled[column.name] = _scope_or_evidence(column, profiles[column.name])
    return list(settled.values())


def _with_role(column: Column, role: Role, reason: str) -> Column:
    return replace(column, role=role, reason=reason)


def _evident_scopes(open_: list[Column], profiles: dict[str, Profile], columns: list[Column]) -> Iterator[Column]:
    """Numbers that are plainly a clock, an identity or a position."""
    numeric = [column for column in open_ if column.kind == "number"]
    has_time = any(column.kind == "time" for column in columns)
    for column in numeric:
        profile = profiles[column.name]
        if profile.rising and has_time:
            yield _with_role(column, "ignored", "it only counts rows or time")
        elif profile.rising:
            yield _with_role(column, "scope", "it rises down the table, as time does")
        elif profile.levels > FEW_LEVELS and profile.distinct[profile.levels // 2] > 1000 and profile.like_identities:
            yield replace(_with_role(column, "scope", "its numbers recur like identities"), kind="category")
    if not any(column.kind == "latitude" for column in columns):
        for first, second in pairwise(column for column in numeric if _like_degrees(profiles[column.name])):
            sizes = [np.abs(profiles[column.name].distinct).max() for column in (first, second)]
            if sizes[0] > 90 or (not 25 < sizes[0] < 62 and 25 < sizes[1] < 62):  # where most networks are
                first, second = second, first
            yield replace(_with_role(first, "scope", "its values look like latitudes"), kind="latitude", aspect="radio")
            yield replace(
                _with_role(second, "scope", "its values look like longitudes"), kind="longitude", aspect="radio"
            )
            break


def _like_degrees(profile: Profile) -> bool:
    """Four decimals or more, within a span that is narrow for its size."""
    distinct = profile.distinct
    fine = np.mean(np.abs(distinct * 1000 - np.rint(distinct * 1000)) > 1e-3) > 0.5
    size, span = np.abs(distinct).max(), distinct[-1] - distinct[0]
    return bool(fine and not profile.rising and size <= 180 and span <= min(3, 0.25 * size))


def _scope_or_evidence(column: Column, profile: Profile) -> Column:
    if profile.like_identities or (profile.whole and profile.levels <= FEW_LEVELS and not profile.mostly_least):
        return replace(_with_role(column, "scope", "its numbers recur like labels"), kind="category")
    return _with_role(column, "evidence", "it follows the KPI, marks bad rows, or has no bearing on it")


def _find_conditions(
    unknown: Sequence[Column], known: Sequence[Column], profiles: Mapping[str, Profile], quality: Floats
) -> list[Column]:
    """Those of the `unknown` columns that are conditions, beside the `known` ones."""
    own = [profiles[column.name] for column in unknown if not _counts_errors(profiles[column.name])]
    stepped = [profile for profile in own if profile.levels <= FEW_LEVELS]
    measured = [profile for profile in own if profile.numeric and profile.levels > FEW_LEVELS]
    selection = _Selection(quality, {c.name: _basis(profiles[c.name], c.kind == "category") for c in known})
    selection.add_measured(
        [one for one in measured if one.tail_length < 4 and (one.distinct < 0).sum() >= 3], trusted=True
    )
    for _ in range(2):  # each kind shows more plainly once the other is accounted for
        selection.add_stepped(stepped)
        selection.add_measured(measured, trusted=False)
    return [column for column in unknown if column.name in selection.bases]


def _counts_errors(profile: Profile) -> bool:
    return profile.numeric and profile.levels > 2 and profile.mostly_least


def _basis(profile: Profile, category: bool) -> Floats:
    """Its columns in the design matrix: indicators of categories, or a linear spline of ranks."""
    if category:
        texts = profile.series.cast(pl.String).fill_null("").alias("level")
        frequent = texts.value_counts().sort("count", "level", descending=True)["level"]
        return np.column_stack([(texts == level).to_numpy() for level in frequent[:FEW_LEVELS]]).astype(np.float64)
    return np.column_stack([np.maximum(0, profile.ranks - knot) for knot in (0, 0.08, 0.35, 0.65, 0.92)])


class _Fit(Struct, frozen=True):
    """What a set of conditions leaves unexplained."""

    residuals: Floats
    spread: float  # the spread of the better half, which faults do not touch
    tail: float  # how far below the worst rows lie, in such spreads

    @classmethod
    def of(cls, quality: Floats, bases: list[Floats]) -> "_Fit":
        design = np.column_stack([np.ones(len(quality)), *bases])
        least = 0.02 * float(quality.std())
        residuals = quality - design @ fit_robustly(design, quality, 1e-3 * np.eye(design.shape[1]), 2, least)
        residuals -= median(residuals)
        spread = max(float(quantiles(residuals, [0.84])[0]), least)
        return cls(residuals, spread, float(-np.sort(residuals)[: max(3, len(quality) // 40)].mean() / spread))

    def hidden_by(self, wider: "_Fit") -> float:
        """The share of this fit's abnormal rows that the wider one explains away."""
        abnormal = self.residuals < -3.5 * self.spread
        return float((wider.residuals[abnormal] > 0.6 * self.residuals[abnormal]).sum() / max(20, abnormal.sum()))


class _Selection:
    """Conditions chosen one at a time."""

    def __init__(self, quality: Floats, known: dict[str, Floats]) -> None:
        self.quality, self.ranks = quality, ranks(quality)
        self.chance = 1 / math.sqrt(len(quality))  # the spread of a correlation between unrelated columns
        self.bases: dict[str, Floats] = {}
        self.effects: list[Floats] = []  # of each condition alone on the KPI
        self.fit = _Fit.of(quality, list(known.values()))
        for name, basis in known.items():
            self._add(name, basis, self.fit)

    def _add(self, name: str, basis: Floats, fit: _Fit) -> None:
        self.bases[name], self.fit = basis, fit
        self.effects.append(self.ranks - _Fit.of(self.ranks, [basis]).residuals)

    def add_measured(self, profiles: Sequence[Profile], trusted: bool) -> None:
        open_ = [profile for profile in profiles if profile.series.name not in self.bases]
        for _ in range(MOST_TRIED):
            ordinary = np.clip(self.fit.residuals, -2.5 * self.fit.spread, 2.5 * self.fit.spread)
            relevance = {profile: abs(correlation(profile.ranks, ordinary)) for profile in open_}
            fitting = (
                profile
                for profile in sorted(open_, key=lambda profile: -relevance[profile] / max(2, profile.tail_length))
                if relevance[profile] > max(0.08, 3.5 * self.chance)
                and (trusted or not (self._follows(profile) or self._marks_faults(profile)))
            )
            if (profile := next(fitting, None)) is None:
                return
            open_.remove(profile)
            basis = _basis(profile, category=False)
            wider = _Fit.of(self.quality, [*self.bases.values(), basis])
            # Something else moves the KPI without moving this column, which so cannot be following it.
            shares = self._mediated_shares(profile, self.effects or [other.ranks for other in open_])
            independent = relevance[profile] > 0.4 and any(abs(share) < 0.3 for share in shares)
            if (
                trusted
                or independent
                or self.fit.hidden_by(wider) < 0.1
                or (wider.tail >= 1.1 * self.fit.tail and profile.tail_length < 3)
            ):
                self._add(profile.series.name, basis, wider)

    def _mediated_shares(self, profile: Profile, others: Sequence[Floats]) -> list[float]:
        """For each other that moves the KPI: 1 if the column takes that over as a follower would, 0 if not at all."""
        own = correlation(profile.ranks, self.ranks)
        through_kpi = [(other, own * correlation(self.ranks, other)) for other in others]
        clear = max(0.08, 3 * self.chance)
        return [correlation(profile.ranks, other) / size for other, size in through_kpi if abs(size) > clear]

    def _follows(self, profile: Profile) -> bool:
        shares = self._mediated_shares(profile, self.effects)
        return bool(shares) and all(0.5 < share < 1.7 for share in shares)

    def _marks_faults(self, profile: Profile) -> bool:
        residuals = self.fit.residuals
        return any(rows.sum() >= 4 and median(residuals[rows]) < -1.5 * self.fit.spread for rows in profile.outliers)

    def add_stepped(self, profiles: Sequence[Profile]) -> None:
        """A column with a few values is a condition if they differ throughout, and a scope if just a few are bad."""
        for profile in (profile for profile in profiles if profile.series.name not in self.bases):
            basis = _basis(profile, category=True)
            groups = [self.fit.residuals[level > 0] for level in basis.T if level.sum() >= max(10, len(level) / 50)]
            levels = sorted((median(group), len(group)) for group in groups)
            if levels and levels[0][1] < 0.4 * len(basis):
                levels = levels[max(1, len(levels) // 3) :]
            if self._differ(levels) or self._is_set_by_conditions(profile):
                self._add(profile.series.name, basis, _Fit.of(self.quality, [*self.bases.values(), basis]))

    def _differ(self, levels: list[tuple[float, int]]) -> bool:
        """`levels` holds each one's median residual and its rows, the worst first."""
        if len(levels) < 2:
            return False
        (worst, few), (best, others) = levels[0], levels[-1]
        noise = 4.5 * self.fit.spread * math.sqrt(1 / few + 1 / others)
        return best - worst > max(noise, 0.5 * self.fit.spread, 0.1)

    def _is_set_by_conditions(self, profile: Profile) -> bool:
        """Whether it is a step that the conditions choose, as they do a radio's rank."""
        if not profile.numeric or profile.levels < 3:
            return False
        predicted = abs(correlation(profile.ranks, ranks(self.quality - self.fit.residuals)))
        return predicted > max(0.5, 0.9 * abs(correlation(profile.ranks, self.ranks)))
