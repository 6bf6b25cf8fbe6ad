"""From faults to a judgement: each row's expectation, score and cause, and each fault's lead."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.advice import outage
from netwhy.causes.study import (
    ANOMALY,
    BASELINE,
    CAUSE,
    EXPECTED,
    OBSERVED,
    SCORE,
    SKIPPED,
    WEIGHT,
    Judgement,
    Lead,
    MissingPeriods,
    Study,
)
from netwhy.causes.terms import During, rule_selects
from netwhy.methods.counters.clock import Clock, Grid, arcsinh, running_sums
from netwhy.methods.counters.conditions import usual_weight
from netwhy.methods.counters.count_model import ASLEEP, Deviations, kpi_value, softened
from netwhy.methods.counters.detection import Network
from netwhy.methods.counters.faults import Fault
from netwhy.methods.counters.panel import (
    ELEMENT,
    END,
    NO_ROW,
    SET_ASIDE,
    START,
    VALUELESS,
    Block,
    Panel,
    stacked,
)
from netwhy.methods.counters.views import Glance, glance_at, views_of
from netwhy.parts import Parts
from netwhy.render.text import percent

MOST_CAUSES = 300
EVIDENT = 21.0  # nats for a ninefold loss, which the tests, being proof against glitches, understate
_FAULT, _USUAL_WEIGHT = "netwhy:fault", "netwhy:usual_weight"
_EVERYWHERE = (
    "It hits all elements at once, so look at what they share: the core, the backbone, or a change made to all."
)
_CHECKS = {
    "sleeping": "It is up but unused: check its radio unit, antenna, random access and barring, then restart it.",
    "stopped reporting": "Check its power, its backhaul and its link to the manager, and whether its counter job runs.",
}


class Expected(Struct, frozen=True):
    """A block with its final baseline."""

    block: Block
    quality: Grid
    trusted: Grid
    step_sd: Grid | None = None
    past_weight: Grid | None = None  # each element's mean weight, where a model knows it


class _Marked(Struct, frozen=True):
    grids: dict[str, Grid]
    sums: Grid  # for each fault: see `_lead`
    glance: Glance


def judgement_of(
    study: Study, panel: Panel, network: Network, expected: Parts[Expected], faults: Sequence[Fault], collected: Grid
) -> Judgement:
    """A row that several faults hold counts under the narrowest."""
    listed, notes = _costliest(faults, expected, network)
    kept = sorted(listed, key=lambda fault: (fault.spans.is_empty(), fault.kind == "chronic", fault.periods))
    spans = _numbered(kept)
    marked = expected.spend(partial(_mark, network=network, faults=kept, spans=spans, collected=collected))
    by_evidence = [(place, fault) for place, fault in enumerate(kept) if not panel.can_select(fault.terms)]
    sums = marked.total(lambda own: own.sums)
    views = views_of(panel, kept, marked.gather(lambda own: own.glance))
    tables = panel.back(study, marked, lambda own: own.grids)
    silent = [place for place, fault in enumerate(kept) if fault.silent]
    skipped = tables.map(lambda pair: _skipped(pair[1], silent))
    leads = [_lead(fault, own, network) for fault, own in zip(kept, sums, strict=True)]
    return Judgement(
        tables.spend(lambda pair: _judged(pair[0], by_evidence)),
        leads,
        notes=notes,
        detail=views,
        element=panel.layout.element,
        of_demand=panel.layout.demand,
        counts=study.counts,
        skipped=skipped,
    )


def _numbered(faults: Sequence[Fault]) -> pl.DataFrame:
    """The faults' spans, each with its fault's place."""
    places = np.repeat(np.arange(len(faults)), [len(fault.spans) for fault in faults])
    return stacked([fault.spans for fault in faults]).with_columns(pl.Series(_FAULT, places))


def _costliest(
    faults: Sequence[Fault], expected: Parts[Expected], network: Network
) -> tuple[Sequence[Fault], list[str]]:
    """The faults to list, and a note on any others. All that are known, or need a row's evidence, are listed."""
    if len(faults) <= MOST_CAUSES:
        return faults, []
    losses = expected.total(partial(_losses, network=network, spans=_numbered(faults), size=len(faults)))
    due = np.array([fault.id is not None or fault.spans.is_empty() for fault in faults])
    fresh = np.flatnonzero(~due)
    others = fresh[np.argsort(-losses[fresh], kind="stable")][MOST_CAUSES:]
    share = percent(losses[others].sum() / (losses.sum() or 1))
    note = f"Only the {MOST_CAUSES} costliest causes are listed; {len(others):,} more have {share} of the causes' loss."
    return [faults[at] for at in np.setdiff1d(np.arange(len(faults)), others)], [note] if len(others) else []


def _losses(own: Expected, network: Network, spans: pl.DataFrame, size: int) -> Grid:
    observed, expected = own.block.values[OBSERVED], kpi_value(own.quality, network.count_model)
    lost = np.abs(expected - np.where(np.isnan(observed), _lost(expected, network), observed))
    sums, (which, rows) = running_sums(lost * _usual_weight(own, network.clock), np.float64), own.block.own(spans)
    _, starts, ends, places = spans[which].to_numpy().T
    return np.bincount(places, sums[rows, ends] - sums[rows, starts], size)


def _mark(own: Expected, network: Network, faults: Sequence[Fault], spans: pl.DataFrame, collected: Grid) -> _Marked:
    block, clock, count_model = own.block, network.clock, network.count_model
    deviations = network.deviations(block, own.quality, own.trusted, own.step_sd)
    known, expected = deviations.counts.known, kpi_value(own.quality, count_model)
    weight = _usual_weight(own, clock)
    lacking = ~known & (block.state != SET_ASIDE) & collected

    cause, baseline = np.full(known.shape, -1, np.int16), np.full(len(known), -1, np.int16)
    sums = np.zeros((len(faults), 6))
    which, rows = block.own(spans)
    for row, (_, start, end, place) in zip(rows[::-1], spans[which[::-1]].iter_rows(), strict=True):
        cause[row, start:end], baseline[row] = place, place
        sums[place, 0] += np.count_nonzero(known[row, start:end])
    held = cause >= 0
    silent = np.array([fault.silent for fault in faults] + [False])[cause] & lacking
    columns = (held & known, silent & (block.state == NO_ROW), silent & (block.state == VALUELESS))
    for column, (marked, weights) in enumerate(
        [*((grid, None) for grid in columns), (silent, weight), (silent, weight * expected)], start=1
    ):
        sums[:, column] = np.bincount(cause[marked], None if weights is None else weights[marked], len(faults))

    bonus = np.array([3 + min(math.log1p(max(fault.nats, 0)), 5) for fault in faults] + [0], np.float32)
    large = deviations.z * deviations.spread < -3 * count_model.least_shift
    grids = {
        EXPECTED: expected,
        SCORE: _own_score(deviations, network) + bonus[cause],
        ANOMALY: (held & ((deviations.z < 0) | silent)) | ((deviations.z < -network.noise.abnormal) & large),
        CAUSE: cause,
        BASELINE: np.where(held, np.int16(-1), baseline[:, None]),
    }
    grids |= {_USUAL_WEIGHT: weight} if WEIGHT in block.values else {}
    return _Marked(grids, sums, glance_at(block, deviations, own.quality, cause, lacking))


def _usual_weight(own: Expected, clock: Clock) -> Grid:
    if WEIGHT not in own.block.values:
        return np.ones_like(own.quality)
    return usual_weight(own.block, clock, own.past_weight)


def _own_score(deviations: Deviations, network: Network) -> Grid:
    """How bad a row is, and how bad the periods around it are: a fault too weak to be a cause still ranks high."""
    z = softened(deviations.z)
    sums, periods, everyone = running_sums(z), np.arange(z.shape[1]), np.arange(len(z))
    around = np.zeros_like(z)
    for reach in (2, 8, 32):
        starts, ends = np.maximum(periods - reach, 0), np.minimum(periods + reach + 1, z.shape[1])
        chance = deviations.span_sd(network.noise, everyone, np.array(2 * reach + 1))[:, None]
        around += (sums.take(starts, axis=1) - sums.take(ends, axis=1)) / (ends - starts).astype(np.float32) / chance
    return np.asarray(arcsinh(around / 4) + arcsinh(-deviations.z / 2))


def _lead(fault: Fault, sums: Grid, network: Network) -> Lead:
    selected, own, absent, valueless, weight, expected = sums.tolist()
    clock, missing, ongoing = network.clock, None, None
    if not fault.spans.is_empty():
        start, end = fault.spans.select(pl.min(START), pl.max(END)).row(0)
        is_open = not any(isinstance(term, During) and term.end for term in fault.terms)
        ongoing = end == clock.length or (fault.kind == "recurring" and (is_open or end > clock.length - clock.day))
    if fault.silent and weight:
        lost = float(_lost(np.array(expected / weight), network))
        missing = MissingPeriods(
            int(absent), int(valueless), weight, weight * lost, expected, clock.at(start), clock.at(end - 1)
        )
    return Lead(
        fault.rule,
        fault.terms,
        max(float(fault.nats), EVIDENT * (fault.shift >= ASLEEP)) / math.log(2),
        id=fault.id,
        kind=fault.kind,
        description=_EVERYWHERE if all(term.column == clock.column for term in fault.terms) else None,
        advice=outage(_CHECKS[fault.kind]) if fault.kind in _CHECKS else None,
        ongoing=ongoing,
        shared_rows=int(selected - own),
        elements=fault.spans[ELEMENT].n_unique() or None,
        longest_pause_s=fault.longest_pause * clock.period.total_seconds() if fault.flaps else 0,
        chronic=fault.kind == "chronic",
        silent=fault.silent,
        missing=missing,
    )


def _lost(expected: Grid, network: Network) -> Grid:
    """What a period without a value counts as: no use at all, or twice as bad a quality."""
    count_model = network.count_model
    if count_model.slope:
        return expected - math.log(2) / count_model.slope
    if count_model.sign > 0:
        return expected * (0 if network.layout.demand else 0.5)
    return np.asarray(np.maximum(0, 2 * expected - count_model.ceiling))


def _typed(frame: pl.DataFrame) -> pl.DataFrame:
    places = (pl.when(pl.col(name) >= 0).then(name) for name in (CAUSE, BASELINE))
    return frame.with_columns(places).cast({CAUSE: pl.Int32, EXPECTED: pl.Float64})


def _judged(frame: pl.DataFrame, by_evidence: Sequence[tuple[int, Fault]]) -> pl.DataFrame:
    frame = _typed(frame)
    for place, fault in by_evidence:
        hit = pl.col(CAUSE).is_null() & rule_selects(fault.terms)
        frame = frame.with_columns(
            pl.when(hit).then(place).otherwise(CAUSE).cast(pl.Int32).alias(CAUSE),
            pl.col(SCORE) + 4 * hit,
            pl.col(ANOMALY) | (hit & (pl.col(SCORE) > 0)),
        )
    if _USUAL_WEIGHT not in frame.columns:
        return frame
    # A fault drives traffic away. What customers lost goes by the traffic that would have been there.
    usual = pl.when(pl.col(CAUSE).is_not_null()).then(_USUAL_WEIGHT)
    return frame.with_columns(pl.max_horizontal(WEIGHT, usual)).drop(_USUAL_WEIGHT)


def _skipped(frame: pl.DataFrame, silent: Sequence[int]) -> pl.DataFrame:
    """Rows without a value, which a silent fault accounts for."""
    frame = _typed(frame)
    held = pl.col(CAUSE).is_in(silent) & pl.col(ANOMALY) & pl.col(SKIPPED).is_not_null()
    return frame.with_columns(pl.when(held).then(name) for name in (CAUSE, SCORE)).drop(_USUAL_WEIGHT, strict=False)


def lowered(own: Expected, faults: Sequence[Fault]) -> Expected:
    """The baseline, less the falls that are conditions."""
    quality = own.quality
    for fault in faults:
        quality = quality - np.float32(fault.shift) * own.block.within(fault.spans)
    return replace(own, quality=quality)
