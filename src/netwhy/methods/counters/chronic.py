"""Chronic weakness: an element whose level is an outlier in a robust regression on what sets elements apart."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from netwhy.causes.study import OBSERVED
from netwhy.causes.terms import OneOf, rule_selects
from netwhy.columns import Column, Kpi
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.count_model import ASLEEP, SEVERE
from netwhy.methods.counters.episodes import sigmas_needed
from netwhy.methods.counters.faults import Fault, Namer, terms_naming
from netwhy.methods.counters.model import CountModel
from netwhy.methods.counters.panel import Panel, spans_of
from netwhy.methods.counters.severe import matters
from netwhy.search.expectation import RESIDUAL, SPREAD, fit_expectation
from netwhy.stats.robust import median, quantiles, spread

LEVEL, COUNT = "netwhy:level", "netwhy:count"  # an element's mean quality, and the count on which that rests
FEWEST_ELEMENTS = 12
ALIKE = 8  # elements for each value, if an attribute is to say which are alike
EQUIPMENT = ("software", "site", "gateway", "cell", "device")  # quantities that may be to blame, and so excuse nothing
MOST_NAMED = 20
MOST_UNUSED = 0.05  # of the elements; more are spares, or not on air yet
PLAIN_SIGMAS, PLAIN_SHIFT = 2.0, math.log(6)  # the worst fortieth, at six times the failures or a sixth of the rate
SIGMAS_OF_A_FEW = 5.0
MOST_APART = 3
DEAD = 3 * ASLEEP
FEWEST_IN_A_GROUP, LEAST_GROUP = 5, 0.05  # smaller ones are found through their elements
PLENTY = 30.0  # a count of which none is as many nats of surprise


def chronic_faults(
    panel: Panel, namer: Namer, columns: Sequence[Column], summaries: pl.DataFrame, count_model: CountModel
) -> tuple[list[Fault], Grid]:
    """The faults, and by how much each element's expectation rises to that of its like.

    `summaries` has a row for each element: LEVEL, COUNT, and the means of its conditions and surroundings.
    """
    if panel.size < FEWEST_ELEMENTS:
        return _worst_of_a_few(panel, summaries, count_model)
    if panel.layout.demand:
        faults, rise = _weak_groups(panel, namer, columns, summaries[LEVEL].to_numpy(), count_model)
        return (faults, rise) if faults else _never_used(panel, summaries)
    elements = panel.at(0)
    peers, levels = _peer_columns(panel, columns, summaries), summaries[LEVEL].to_numpy()
    faults, rise = _weak_groups(panel, namer, columns, levels, count_model)
    summaries, held = summaries.with_columns(pl.col(LEVEL) + rise), rise > 0
    shortfall, chance = _against_peers(elements.hstack(summaries), peers, count_model)
    sigmas = shortfall / chance
    doubt = 1 + 8 / panel.size  # few elements tell little of how far healthy ones differ
    weak = (sigmas >= (sigmas_needed(panel.size) - 0.4) * doubt) & (shortfall >= 2.5 * count_model.least_shift)
    # Where elements differ widely, the worst are no surprise. They are still the first that an engineer would mend.
    plain = ((sigmas >= PLAIN_SIGMAS) & (shortfall >= PLAIN_SHIFT)) | _stands_apart(shortfall, count_model)
    measured = summaries[COUNT].to_numpy() * np.exp(count_model.sign * shortfall).clip(1) >= PLENTY
    weak |= plain & measured & _matters(levels, shortfall, count_model, panel.clock)
    for seed in np.flatnonzero(weak)[np.argsort(-sigmas[weak], kind="stable")]:
        if held[seed]:
            continue
        shift, alone = float(shortfall[seed]), np.arange(panel.size) == seed
        name = None
        if len(faults) < MOST_NAMED:
            name = namer.best(elements, np.where(weak, namer.sure, namer.gains(sigmas, shift / chance)) * ~held, alone)
        terms = name.terms if name and name.members[seed] else terms_naming(panel, [int(seed)]) or ()
        members = name.members if name and name.members[seed] else alone
        spans = panel.select(terms) if members.sum() > 1 else spans_of(np.array([seed]), 0, panel.clock.length)
        nats = float((sigmas[members].clip(0) ** 2).sum() / 2 - math.log(panel.size))
        faults.append(Fault(terms, spans, "chronic", median(shortfall[members]), nats))
        held |= members
    return faults, rise + shortfall.clip(0) * held * (rise == 0)


def _worst_of_a_few(panel: Panel, summaries: pl.DataFrame, count_model: CountModel) -> tuple[list[Fault], Grid]:
    """Too few for a regression: one is weak if it is severely below the median, and the others lie close to that."""
    levels = summaries[LEVEL].to_numpy()
    shortfall = median(levels) - levels
    least = max(SEVERE * count_model.least_shift, SIGMAS_OF_A_FEW * spread(shortfall))
    measured = summaries[COUNT].to_numpy() * np.exp(count_model.sign * shortfall).clip(1) >= PLENTY
    weak = (
        ((shortfall >= least) | _stands_apart(shortfall, count_model))
        & measured
        & _matters(levels, shortfall, count_model, panel.clock)
        & (not panel.layout.demand)
    )
    return [_alone(panel, one, shortfall[one]) for one in np.flatnonzero(weak).tolist()], shortfall * weak


def _stands_apart(shortfall: Grid, count_model: CountModel) -> Grid:
    """Twice as far below their like as is severe, and twice as bad as all but the worst few."""
    next_worst = np.sort(shortfall)[::-1][: int(np.clip(len(shortfall) // 10, 1, MOST_APART)) + 1][-1]
    return np.asarray(shortfall >= max(min(2 * SEVERE * count_model.least_shift, ASLEEP), next_worst + math.log(2)))


def _alone(panel: Panel, element: int, shift: float) -> Fault:
    return Fault(
        terms_naming(panel, [element]) or (),
        spans_of(np.array([element]), 0, panel.clock.length),
        "chronic",
        shift,
        PLENTY,
    )


def _matters(levels: Grid, shortfall: Grid, count_model: CountModel, clock: Clock) -> Grid:
    excess = np.exp(-levels) * (1 - np.exp(-shortfall))
    return matters(excess, count_model, hours=24 * clock.days) | (count_model.sign > 0)


def _weak_groups(
    panel: Panel, namer: Namer, columns: Sequence[Column], levels: Grid, count_model: CountModel
) -> tuple[list[Fault], Grid]:
    """Whole vendors, releases or bands that are far worse than the rest, however many elements they hold.

    A band may be slow by nature, but not dead, and it may not fail by nature either.
    """
    faults, rise, elements = [], np.zeros(panel.size), panel.at(0).with_columns(pl.Series(LEVEL, levels))
    for column in sorted((c for c in columns if c.name in namer.costs), key=lambda c: namer.costs[c.name]):
        to_blame = column.quantity in EQUIPMENT or bool(count_model.whole)
        least = SEVERE * count_model.least_shift if to_blame and not panel.layout.demand else DEAD
        groups = elements.filter(rise == 0).group_by(column.name).agg(pl.median(LEVEL), pl.len()).drop_nulls()
        groups = groups.filter(pl.col("len") >= max(FEWEST_IN_A_GROUP, LEAST_GROUP * panel.size)).sort(
            LEVEL, column.name
        )
        for value, level, size in groups.head(-1).iter_rows() if column.quantity or not panel.layout.demand else ():
            term = OneOf(column.name, (value,))
            members = elements.select(rule_selects([term])).to_series().to_numpy()
            rest = levels[~members & (rise == 0)]
            shift = median(rest) - level
            # Hardly any of the rest are as bad as its better members.
            apart = quantiles(rest, [0.1])[0] > quantiles(levels[members], [0.9])[0]
            if shift >= least and apart and _matters(np.array(level), np.array(shift), count_model, panel.clock):
                faults.append(Fault((term,), panel.select([term]), "chronic", shift, size * namer.sure))
                rise[members] = np.maximum(median(rest) - levels[members], 1e-3) if shift >= DEAD else shift
    return faults, rise


def _never_used(panel: Panel, summaries: pl.DataFrame) -> tuple[list[Fault], Grid]:
    """A small cell is no finding. One without any use is, where even the small ones have plenty."""
    levels, counts = summaries[LEVEL].to_numpy(), summaries[COUNT].to_numpy()
    unused = (counts > 0) & (counts < 1)
    if not 0 < unused.sum() <= MOST_UNUSED * panel.size or quantiles(counts[~unused], [0.02])[0] < PLENTY:
        return [], np.zeros(panel.size)
    rise = (quantiles(levels[~unused], [0.25])[0] - levels) * unused
    return [_alone(panel, one, ASLEEP) for one in np.flatnonzero(unused).tolist()], rise


def _peer_columns(panel: Panel, columns: Sequence[Column], summaries: pl.DataFrame) -> list[Column]:
    """What may set elements apart by nature: band, bandwidth, kind of area, their usual load and signal."""
    attributes = [
        column
        for column in columns
        if column.name in panel.layout.attributes
        and column.quantity not in EQUIPMENT
        and column.kind in ("category", "number")
        and (column.kind == "number" or panel.latest[column.name].n_unique() <= panel.size / ALIKE)
    ]
    return attributes + [Column(name, "condition", "number", "") for name in summaries.columns[2:]]


def _against_peers(
    elements: pl.DataFrame, peer_columns: Sequence[Column], count_model: CountModel
) -> tuple[Grid, Grid]:
    """How far each element's level falls short of its like, and the spread of that among healthy elements."""
    levels, counts = elements[LEVEL].to_numpy(), elements[COUNT].to_numpy()
    elements = elements.with_columns(pl.Series(OBSERVED, np.exp((levels - median(levels)).clip(-4, 4))))
    measured = counts >= min(10, median(counts))
    judged = fit_expectation(elements.filter(measured), Kpi(OBSERVED), peer_columns).annotate(elements)
    shortfall, sd = -judged[RESIDUAL].to_numpy().astype(float), judged[SPREAD].to_numpy().astype(float)
    shortfall += (median(levels) - levels - 4).clip(0)
    # Levels are often skewed, and it is the weak side that matters.
    skew = quantiles((shortfall / sd)[measured], [0.84, 0.95]) / [1, 1.645]
    sd = np.maximum(sd, median(sd)) * np.clip(skew[1], max(1, skew[0]), max(1.3, skew[0]))
    due = counts * np.exp(count_model.sign * shortfall)
    return shortfall, np.sqrt(sd**2 + 1 / np.maximum(np.sqrt(due * counts), 0.1))
