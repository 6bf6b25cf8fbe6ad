"""What the report draws of counters: an element's series against its band, and a heat map of elements by time."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from netwhy.causes.study import OBSERVED
from netwhy.causes.terms import Term
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.count_model import Deviations, kpi_value, response
from netwhy.methods.counters.faults import Fault
from netwhy.methods.counters.panel import NAME, Block, Panel

BAND = 2.5  # spreads
HEAT_ROWS, HEAT_ROWS_EACH, HEAT_COLUMNS = 40, 5, 120
FAULTS_DRAWN = 40  # in one block
NO_FAULT = -1


class Series(Struct, frozen=True):
    """One element. The arrays go by period, and have NaN where there is no value."""

    element: int
    fault: int  # the place of the fault that it stands for, or NO_FAULT
    weight: float  # how much of that fault it bears
    observed: Grid
    expected: Grid
    band: tuple[Grid, Grid]
    held: Grid  # by that fault
    heat: Grid  # by column of the heat map: spreads below the expectation, or NaN where it was silent


Glance = list[Series]  # the few that one block offers


class HeatRow(Struct, frozen=True):
    name: str
    heat: Grid
    start: int  # the first period of its fault


class FaultView(Struct, frozen=True):
    """A fault's hardest hit elements, with the series of the first. `held` is 1 while the fault holds it."""

    terms: tuple[Term, ...]
    rows: list[HeatRow]
    observed: Grid
    expected: Grid
    band: tuple[Grid, Grid]
    held: Grid


class Views(Struct, frozen=True):
    clock: Clock
    elements: int
    faults: list[FaultView]
    others: list[HeatRow]  # those in no fault that come closest to one

    def of(self, terms: tuple[Term, ...]) -> FaultView | None:
        return next((fault for fault in self.faults if fault.terms == terms), None)


def heat_edges(length: int) -> Grid:
    """The first period of each column of the heat map, and the end of the last."""
    return np.append(np.arange(0, length, -(-length // HEAT_COLUMNS)), length)


def glance_at(block: Block, deviations: Deviations, quality: Grid, cause: Grid, lacking: Grid) -> Glance:
    counts, edges = deviations.counts, heat_edges(cause.shape[1])[:-1]
    rows, periods = np.nonzero(cause >= 0)
    burden = np.where(counts.known[rows, periods], -deviations.z[rows, periods], 1 / deviations.spread[rows, periods])
    pairs, pair = np.unique(cause[rows, periods].astype(np.int64) * len(cause) + rows, return_inverse=True)
    faults, members, weights = *np.divmod(pairs, max(1, len(cause))), np.bincount(pair, burden)
    chosen = []
    for fault in np.argsort(-np.bincount(faults, weights))[:FAULTS_DRAWN]:
        own = np.flatnonzero(faults == fault)
        chosen += [(members[at], fault, weights[at]) for at in own[np.argsort(-weights[own])[:HEAT_ROWS_EACH]]]
    unrest = np.square(np.minimum(deviations.z, 0)).sum(axis=1) * (cause < 0).all(axis=1)
    chosen += [(row, NO_FAULT, unrest[row]) for row in np.argsort(-unrest)[:HEAT_ROWS_EACH] if unrest[row]]

    def series(row: int, fault: int, weight: float) -> Series:
        slope = np.maximum(response(deviations.mean[row], counts.count_model), 1e-6)
        reach = np.where(counts.known[row], np.minimum(BAND * deviations.spread[row] / slope, 2), np.nan)
        reach = np.where(np.isnan(reach), np.nanmedian(reach) if counts.known[row].any() else 0, reach)
        one, other = (kpi_value(quality[row] + side * reach, counts.count_model) for side in (-1, 1))
        sums, known, silent = (
            np.add.reduceat(grid[row], edges, dtype=float) for grid in (deviations.z, counts.known, lacking)
        )
        return Series(
            int(block.elements[row]),
            int(fault),
            float(weight),
            block.values[OBSERVED][row].copy(),
            kpi_value(quality[row], counts.count_model),
            (np.minimum(one, other), np.maximum(one, other)),
            (cause[row] == fault) & (fault != NO_FAULT),
            np.where(silent > known, np.nan, -sums / np.maximum(known, 1)),
        )

    return [series(*one) for one in chosen]


def views_of(panel: Panel, faults: Sequence[Fault], glances: Sequence[Glance]) -> Views:
    by_fault: dict[int, list[Series]] = {}
    for series in sorted((one for glance in glances for one in glance), key=lambda one: (-one.weight, one.element)):
        if len(own := by_fault.setdefault(series.fault, [])) < HEAT_ROWS_EACH:
            own.append(series)

    def rows(own: Sequence[Series]) -> list[HeatRow]:
        return [HeatRow(panel.latest[NAME][one.element], one.heat, int(one.held.argmax())) for one in own]

    others = rows(by_fault.pop(NO_FAULT, []))
    views = [
        FaultView(
            faults[at].terms, rows(own), own[0].observed, own[0].expected, own[0].band, own[0].held.astype(np.int8)
        )
        for at, own in by_fault.items()
    ]
    return Views(panel.clock, panel.size, views, others)
