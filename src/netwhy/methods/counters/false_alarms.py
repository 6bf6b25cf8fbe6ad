"""Falls that are beyond chance, and still no fault: a crowd, a storm, a holiday, or the time before growth."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from netwhy.causes.terms import During
from netwhy.columns import Column
from netwhy.methods.counters.baseline import unusual_movement
from netwhy.methods.counters.clock import Clock, Grid, covered, medians
from netwhy.methods.counters.conditions import usual_of
from netwhy.methods.counters.count_model import ASLEEP
from netwhy.methods.counters.detection import Network, Screened
from netwhy.methods.counters.episodes import FEW_DAYS, SHIFT, SIGMAS, SIGNIFICANT, further_sigmas, sigmas_needed
from netwhy.methods.counters.faults import Fault
from netwhy.methods.counters.model import CountModel
from netwhy.methods.counters.panel import ELEMENT, END, START
from netwhy.methods.counters.severe import severe_episodes
from netwhy.methods.counters.wide_falls import DEEPEST_HOLIDAY, LONGEST_HOLIDAY
from netwhy.parts import Parts
from netwhy.render.text import count, percent
from netwhy.stats.robust import median, spread

ENOUGH_TO_COMPARE = 12  # elements
CROWD = 1.5  # times the usual traffic
LONGEST_EXCUSE = 3  # days
FEWEST_NEIGHBOURS = 7  # more than a site has
PLACES = ("place", "kind_of_test", "latitude")  # quantities of the glossary: a region, a kind of area, a position
WORKING_HOURS = range(10, 21)  # no holiday begins in them
AROUND_MIDNIGHT = {23, 0, 1}
GREATEST_GROWTH = math.log(3)  # in a whole network's quality; one that rises more was out of order
MOST_GROWN = 5  # that a note names
NOTABLE = 0.15  # in quality


def credible_falls(
    screened: Parts[Screened], sample: Screened, network: Network, columns: Sequence[Column]
) -> pl.DataFrame:
    # Users pile up in a slow cell, so only traffic and attempts can show a crowd.
    offered = any(c.name == network.layout.load and c.quantity in ("traffic", "volume", "attempts") for c in columns)
    load = network.layout.load if offered else None
    falls = pl.concat(screened.gather(partial(_unexcused_falls, network=network, load=load)))
    falls = _beyond_the_others(falls, sample, network)
    severe = pl.concat(screened.gather(partial(_unexcused_falls, network=network, load=load, beside=falls)))
    return pl.concat([falls, _beyond_the_others(severe, sample, network)], how="vertical_relaxed")


def _unexcused_falls(
    screened: Screened, network: Network, load: str | None, beside: pl.DataFrame | None = None
) -> pl.DataFrame:
    """A block's episodes, or else the severe periods `beside` them.

    Crowds and storms are too rare, and elements bear them too differently, for a curve to allow for them in full.
    """
    falls, clock = screened.episodes.filter(SIGNIFICANT, pl.col(SHIFT) > 0), network.clock
    if beside is not None:
        falls = severe_episodes(screened.block, screened.test, ~screened.block.within(beside), clock, network.size)
    if falls.is_empty() or not network.layout.conditions:
        return falls
    block, (starts, ends) = screened.block.take(screened.block.own(falls)[1]), falls.select(START, END).to_numpy().T
    inside = covered(block.state.shape, np.arange(len(falls)), starts, ends)
    excused = np.zeros(len(falls), bool)
    if load in block.values and load:
        usual = usual_of(block.values[load], clock)
        if clock.days < FEW_DAYS:  # too few to show the element's own busy hours; the others show them
            others = screened.block.values[load]
            usual *= medians((others / np.maximum(usual_of(others, clock), 1e-20)).T)
        seen, usual = (np.nansum(grid * inside, axis=1) for grid in (block.values[load], usual))
        excused |= (seen >= CROWD * usual) & (seen > 0) & (falls[SHIFT].to_numpy() < ASLEEP)
    if network.layout.conditions != (network.layout.load,) and (effects := network.effects(block)) is not None:
        excused |= -(effects * inside).sum(axis=1) / (ends - starts) >= falls[SHIFT].to_numpy() / 2
    return falls.filter(~excused | (ends - starts > LONGEST_EXCUSE * clock.day))


def _beyond_the_others(falls: pl.DataFrame, sample: Screened, network: Network) -> pl.DataFrame:
    """The falls that stand out from what other elements did at the same time, which on a holiday varies widely."""
    count, length = sample.block.state.shape
    if count < ENOUGH_TO_COMPARE or falls.is_empty():
        return falls
    widths = []
    for some in falls.select(START, END).unique().iter_slices(500):
        apart, chance = sample.test.between(np.arange(count)[:, None], *some.to_numpy().T)
        # Faults do not widen the better side, and one region that does well does not move both of these.
        best, better, middle = np.quantile(apart / chance, [0.16, 0.31, 0.5], axis=0)
        width = np.minimum(middle - best, 2.4 * (middle - better)) * (1 - min(0.2, 1.5 / count**0.5))
        for fall in (fall for fall in network.wide_falls if fall.shift):  # there, the others have fallen too
            width[((some[START] < fall.end) & (some[END] > fall.start)).to_numpy()] = 1
        widths.append(some.with_columns(width=np.maximum(1, width)))
    falls = falls.join(pl.concat(widths), on=[START, END], maintain_order="left")
    by_chance = sigmas_needed(network.size * length / (falls[END] - falls[START]).to_numpy())
    needed = pl.Series(by_chance + further_sigmas(falls[SHIFT].to_numpy(), sample.test.deviations.counts.count_model))
    return falls.filter(pl.col(SIGMAS) >= pl.col("width") * needed).drop("width")


def is_local_holiday(fault: Fault, network: Network, columns: Sequence[Column], is_stored: bool) -> bool:
    """Whether many neighbours, or many elements on a special day, merely had less use for a short while."""
    clock = network.clock
    if not network.layout.demand or fault.silent or fault.kind not in ("lasting change", "passing change"):
        return False
    start, end = int(fault.spans[START].to_numpy().min()), int(fault.spans[END].to_numpy().max())
    if (
        end - start > min(LONGEST_HOLIDAY * clock.day, max(clock.length / 2, clock.day))
        or fault.shift >= DEEPEST_HOLIDAY
    ):
        return False
    if (
        start
        and clock.day > 1
        and (clock.at(start).hour in WORKING_HOURS or end - start < min(clock.day / 4, clock.length - start))
    ):
        return False
    if all(isinstance(term, During) for term in fault.terms):
        return False  # what the whole network does on a holiday is its movement
    named = {term.column for term in fault.terms if not isinstance(term, During)} - set(network.layout.element)
    quantities = {column.quantity for column in columns if column.name in named}
    if quantities - {None}:
        return quantities.issubset({*PLACES, None})
    weekend = clock.days < 13 and clock.at(start).weekday() >= 5 and clock.at(end - 1).weekday() >= 5
    unusual = unusual_movement(network.movement[0], clock)
    whole_days = clock.day > 1 and {clock.at(start).hour, clock.at(end).hour} <= AROUND_MIDNIGHT
    if fault.elements >= FEWEST_NEIGHBOURS:
        return whole_days or weekend or bool(np.abs(unusual[start:end]).mean() > 0.03 + 3 * spread(unusual))
    # An office empties for all of a holiday, or of a weekend, which a short table cannot teach.
    all_holiday = end - start >= 0.75 * clock.day and (unusual[start:end] < -NOTABLE).mean() >= 0.75
    all_weekend = weekend and start > 0 and clock.at(max(0, start - clock.day // 4)).weekday() == 4
    return not is_stored and bool(all_holiday or all_weekend)


def holiday_note(fault: Fault) -> str:
    return f"Taken as a condition, since {count(fault.elements, 'element')} had less use together: {fault.rule}."


def is_growth(fault: Fault, levels: Grid, network: Network) -> bool:
    """Whether the elements were lower from the table's start, and then rose for good. `levels` are those they rose to.

    It was a fault if they were out of service or failing, or if a better rate has only made them like the others.
    """
    if (
        fault.silent
        or fault.kind != "passing change"
        or fault.spans[START].to_numpy().min() > network.clock.length // 20
    ):
        return False
    own = np.isin(np.arange(len(levels)), fault.spans[ELEMENT].to_numpy())
    if own.all():
        has_improved = fault.shift < GREATEST_GROWTH
    else:
        has_improved = network.count_model.sign > 0 and median(levels[own]) - median(levels[~own]) > fault.shift / 2
    long = (fault.spans[END] - fault.spans[START]).to_numpy().max() >= network.clock.length / 10
    return bool(long and (network.layout.demand or has_improved))


def growth_notes(grown: Sequence[Fault]) -> list[str]:
    if not grown:
        return []
    largest = sorted(grown, key=lambda fault: -fault.periods * fault.shift)[:MOST_GROWN]
    listed = [f"{fault.rule} ({percent(math.exp(-fault.shift))} of its later level)" for fault in largest]
    listed += [f"and {count(len(grown) - len(largest), 'other')}"] * (len(grown) > len(largest))
    return [f"Taken as growth, though a fault that was mended looks the same: {'; '.join(listed)}."]


def network_notes(unusual: Grid, collected: Grid, clock: Clock, count_model: CountModel) -> list[str]:
    """A mild fall of the whole network is no cause, but its engineers should hear of it."""
    dates, day = np.unique(clock.times.to_numpy()[:, 0].astype("datetime64[D]"), return_inverse=True)
    sums, rows = (np.bincount(day, grid) for grid in (unusual * collected, collected))
    days = np.where(rows >= rows.max() / 2, sums / np.maximum(rows, 1), 0)
    notes = []
    if low := [str(date) for date in dates[days < -NOTABLE]]:
        which = ", ".join(low) if len(low) <= 3 else f"{len(low)} days from {low[0]} to {low[-1]}"
        size = percent(abs(math.expm1(count_model.sign * days.min())))
        notes.append(f"The whole network did up to {size} worse than usual on {which}; that is taken as a condition.")
    if lacking := int((~collected).sum()):
        notes.append(
            f"Hardly any element has a row for {count(lacking, 'period')}; that is taken as a gap in collection."
        )
    return notes
