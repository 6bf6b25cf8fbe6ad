"""What the first side leads one to expect of each row of the second: in its conditions, and in its scopes."""

from collections.abc import Collection
from functools import cached_property, partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import DRAW, EXPECTED, OBSERVED, TRIALS, Study, weight_of
from netwhy.columns.kpi import Scale
from netwhy.methods.compare.conditions import BY_CONDITIONS, ConditionModel
from netwhy.methods.compare.losses import DUE, EVENTS, LEAST_OVERDISPERSION, Counted, Losses, Measured
from netwhy.methods.compare.overlap import APART, Overlap, one_sided
from netwhy.methods.compare.scopes import PLACES, FlatMap, Grouping, Noise, fit_levels, groupings, rhythm
from netwhy.methods.compare.sides import IS_SECOND, Amount, Sides, Ticks, category_scopes
from netwhy.parts import Parts
from netwhy.search.expectation import QUALITY, RESIDUAL, SPREAD
from netwhy.stats.frames import numbers

CONDITIONS_RESIDUAL = "netwhy:conditions_residual"  # in quality: its conditions against those that its scopes had
FEWEST_PEERS, MANY_PEERS = 8, 20
_CENTRE, _TARGET, _LEVEL = "netwhy:centre", "netwhy:target", "netwhy:level"


class Baseline(Struct, frozen=True, dict=True):
    study: Study  # its rows have BY_CONDITIONS, EXPECTED, APART, their groups, and what the losses need
    ticks: Ticks
    groupings: list[Grouping]
    model: ConditionModel | None
    overlap: Overlap
    like_for_like: Losses
    of_conditions: Losses | None
    one_sided: list[str]
    left_out: list[str]  # those of them that name no place, but a drive or a file: no rule uses them
    has_own_null: bool  # the first side cannot show how rows vary by chance, so the second's majority must

    @property
    def clusters(self) -> list[str]:
        """Elements that belong to one side are a sample of their kind. So are all, where there is no time to go by."""
        without_time = self.ticks.few_on(second=False) and self.ticks.few_on(second=True)
        finest = sorted((one for one in self.groupings if not one.is_clock), key=lambda one: len(one.keys))[-1:]
        return [*self.one_sided, *(one.name for one in finest if without_time)]

    @cached_property
    def routines(self) -> list[pl.Expr]:
        """What both sides may go through alike: the hours of a day, or the places along a route."""
        places = [one for one in self.groupings if one.is_place and one.columns[0] not in self.one_sided]
        cycle, few = rhythm(self.study), len(self.study.sample) / 20
        most = max((len(one.keys) for one in places if len(one.keys) <= few), default=0)
        finest = [one for one in places if 0.9 * most <= len(one.keys) <= most]
        return [*([] if cycle is None else [cycle]), *(pl.col(one.name) for one in finest if not self.is_panel)]

    @cached_property
    def elements(self) -> str | None:
        """The finest scope, if several of its values were watched side by side. They show what chance does to one."""
        names = {column.name for column in category_scopes(self.study.columns)} - {*self.one_sided}
        several = [name for name, size in self._sizes.items() if name in names and size >= FEWEST_PEERS]
        return max(several, key=self._sizes.__getitem__) if several and self.is_panel else None

    @property
    def has_many_elements(self) -> bool:
        return self.elements is not None and self._sizes[self.elements] >= MANY_PEERS

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {one.columns[0]: len(one.keys) for one in self.groupings if len(one.columns) == 1}

    @property
    def is_snapshot(self) -> bool:
        return all(len(starts) == 1 for starts in self.ticks.starts)

    @cached_property
    def is_panel(self) -> bool:
        """Whether many rows share each moment, as counters do."""
        return len(self.study.sample) > 5 * self.study.sample[self.ticks.position].n_unique()


class CountedRatio(Struct, frozen=True):
    """How a ratio of counts gives back its failures, or whatever else there should be few of."""

    whole: float  # the KPI of a row in which all trials count
    of_successes: bool

    @classmethod
    def of(cls, study: Study) -> "CountedRatio | None":
        if TRIALS not in study.sample.columns:
            return None
        observed, trials = (numbers(study.sample[name]) for name in (OBSERVED, TRIALS))
        for whole in (100.0, 1.0):
            counted = (observed * trials / whole)[(observed != 0) | ~observed.any()]  # 0 is whole in any unit
            is_share = np.mean(observed <= whole) > 0.99
            if np.mean(np.abs(counted - counted.round()) < 1e-6 * (1 + counted)) > 0.999 and observed.min() >= 0:
                is_count = study.kpi.lower_is_better or (is_share and (trials == trials.round()).all())
                return cls(whole, not study.kpi.lower_is_better) if is_count else None
        return None

    def events(self, kpi: pl.Expr) -> pl.Expr:
        share = kpi / self.whole
        return ((1 - share if self.of_successes else share) * pl.col(TRIALS)).clip(0)

    def kpi(self, events: pl.Expr) -> pl.Expr:
        share = (events / pl.col(TRIALS)).fill_nan(0)
        return self.whole * ((1 - share).clip(0) if self.of_successes else share)


def fit_baseline(study: Study, sides: Sides, ticks: Ticks, unmatched: Collection[str]) -> Baseline:
    """`unmatched` are scopes that a change has set, and whose values therefore say nothing of the first side."""
    if sides.reference:
        return _by_reference(study, sides.reference, ticks)
    conditions, counts, flat_map = study.having("condition"), CountedRatio.of(study), FlatMap.of(study)
    model, lopsided = (
        ConditionModel.fit(study.sample, study.kpi, conditions),
        one_sided(study.sample, study.columns, sides),
    )
    overlap = Overlap.of(study, sides, model, flat_map)
    labels = [c for c in study.having("scope", "condition") if c.kind == "category" and c.name != sides.column]
    left_out = [column.name for column in labels if column.name in lopsided and column.quantity not in PLACES]
    alone = [name for name in lopsided if name not in (*left_out, sides.column)]
    by = groupings(study, [c.name for c in labels if c.name not in (*lopsided, *unmatched)], ticks, flat_map, alone)
    parts = study.parts.map(partial(_annotated, model=model, overlap=overlap, by=by))
    shared = [one for one in by if not {*one.columns} & {*lopsided}]
    if counts:
        parts = _with_counts(parts, shared, counts)
    else:
        parts = _with_residual(_with_expected(parts, shared, model.amount, study), shared, RESIDUAL, pl.col(RESIDUAL))
    if conditions:
        names = {column.name for column in conditions}
        # Beyond the first side's conditions the curves are not known, but the KPI is.
        centre = pl.when(pl.col(APART).is_null()).then(_CENTRE).otherwise(QUALITY)
        parts = _with_residual(
            parts, [one for one in shared if not names & {*one.columns}], CONDITIONS_RESIDUAL, centre
        )
    study, own_null = _with_parts(study, parts), len(ticks.starts[0]) == 1
    null = study.sample.filter(IS_SECOND if own_null else ~IS_SECOND)
    losses = Counted.of(null, study.sample.filter(IS_SECOND)) if counts else Measured.of(null, RESIDUAL, SPREAD)
    of_conditions = Measured.of(null, CONDITIONS_RESIDUAL, None) if conditions else None
    return Baseline(study, ticks, by, model, overlap, losses, of_conditions, lopsided, left_out, own_null)


def _by_reference(study: Study, reference: str, ticks: Ticks) -> Baseline:
    names = [column.name for column in study.having("scope") if column.kind == "category"]
    by, counts = groupings(study, names, ticks, None), CountedRatio.of(study)
    scale, given = Scale.fit(study.kpi, numbers(study.sample[OBSERVED])), pl.col(reference).cast(pl.Float64)

    def annotated(frame: pl.DataFrame) -> pl.DataFrame:
        residuals = scale.quality(numbers(frame[OBSERVED])) - scale.quality(numbers(frame[reference]))
        added = {
            EXPECTED: given,
            BY_CONDITIONS: given,
            APART: pl.lit(None, pl.Int16),
            RESIDUAL: pl.lit(pl.Series(residuals)),
        }
        added |= {EVENTS: counts.events(pl.col(OBSERVED)), DUE: counts.events(given)} if counts else {}
        return _grouped(frame, by).with_columns(**added)

    study = _with_parts(study, study.parts.map(annotated))
    losses = Counted.of(study.sample) if counts else Measured.of(study.sample, RESIDUAL, None)
    return Baseline(study, ticks, by, None, Overlap([]), losses, None, [], [], has_own_null=True)


def _with_parts(study: Study, parts: Parts[pl.DataFrame]) -> Study:
    """The same study and the same draw, with further columns."""
    last = study.sample[DRAW].max()
    return replace(study, parts=parts, sample=pl.concat(parts.gather(lambda frame: frame.filter(pl.col(DRAW) <= last))))


def _grouped(frame: pl.DataFrame, by: list[Grouping]) -> pl.DataFrame:
    for grouping in by:
        frame = grouping.annotate(frame)
    return frame


def _annotated(frame: pl.DataFrame, model: ConditionModel, overlap: Overlap, by: list[Grouping]) -> pl.DataFrame:
    frame = _grouped(overlap.annotate(model.annotate(frame)), by)
    return frame.with_columns((pl.col(QUALITY) - pl.col(RESIDUAL)).alias(_CENTRE))


def _with_expected(parts: Parts[pl.DataFrame], by: list[Grouping], amount: Amount, study: Study) -> Parts[pl.DataFrame]:
    def converted(frame: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
        return frame.with_columns(pl.Series(new, amount.converted(numbers(frame[old]))) for old, new in names.items())

    parts = parts.map(partial(converted, names={OBSERVED: _TARGET, BY_CONDITIONS: _LEVEL}))
    noise: Noise = "proportional" if amount.multiplies else "constant"
    parts = fit_levels(parts, by, _TARGET, _LEVEL, weight_of(study.sample), noise)
    bounded = pl.col(EXPECTED).clip(upper_bound=study.kpi.ceiling or np.inf)
    return parts.map(lambda frame: converted(frame, {_LEVEL: EXPECTED}).with_columns(bounded).drop(_TARGET, _LEVEL))


def _with_residual(parts: Parts[pl.DataFrame], by: list[Grouping], name: str, value: pl.Expr) -> Parts[pl.DataFrame]:
    """`value`, less what the row's groups had of it on the first side."""
    total, rows = parts.total(lambda frame: np.array(frame.filter(~IS_SECOND).select(value.sum(), pl.len()).row(0)))
    start = value.cast(pl.Float64).alias(_TARGET), pl.lit(total / rows, pl.Float64).alias(_LEVEL)
    parts = fit_levels(parts.map(lambda frame: frame.with_columns(start)), by, _TARGET, _LEVEL, pl.lit(1.0), "constant")
    residual = (pl.col(_TARGET) - pl.col(_LEVEL)).cast(pl.Float32).alias(name)
    return parts.map(lambda frame: frame.with_columns(residual).drop(_TARGET, _LEVEL))


def _with_counts(parts: Parts[pl.DataFrame], by: list[Grouping], counts: CountedRatio) -> Parts[pl.DataFrame]:
    """EXPECTED has the first side's bursts, as its mean does. DUE is for its ordinary periods (Huber's weights)."""
    start = counts.events(pl.col(OBSERVED)).alias(EVENTS), counts.events(pl.col(BY_CONDITIONS)).clip(1e-9).alias(DUE)
    parts = fit_levels(parts.map(lambda frame: frame.with_columns(start)), by, EVENTS, DUE, pl.lit(1.0), "poisson")
    parts = parts.map(lambda frame: frame.with_columns(counts.kpi(pl.col(DUE)).alias(EXPECTED)))
    due = pl.col(DUE)
    tamed = pl.min_horizontal(EVENTS, due + 2 * (due + LEAST_OVERDISPERSION * due**2).sqrt() + 1).alias(_TARGET)
    for _ in range(3):
        parts = parts.map(lambda frame: frame.with_columns(tamed))
        parts = fit_levels(parts, by, _TARGET, DUE, pl.lit(1.0), "poisson")
    return parts.map(lambda frame: frame.drop(_TARGET))
