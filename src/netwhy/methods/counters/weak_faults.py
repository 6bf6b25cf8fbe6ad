"""Faults that no single episode shows, found by scan statistics on pooled rows.

- A weak fall of a site, region or release shows in the group's pooled series. Its elements vary together, so that
  series is judged by how far it and those of the other groups usually move.
- A fault at the same hours of each day shows in those hours' sums, and is one cause and not one for each day.
- Single rows that only their evidence marks are left to the ordinary search for causes.
"""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from operator import itemgetter

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.study import OBSERVED, Study
from netwhy.causes.terms import Daily, Term, Weekly, rule_selects
from netwhy.columns.glossary import quantity_of
from netwhy.methods.counters.clock import Clock, Grid, medians, running_sums
from netwhy.methods.counters.count_model import spans_tried
from netwhy.methods.counters.detection import Screened, pooled_window, weighted_deviations
from netwhy.methods.counters.episodes import SHIFT, best_stretch, shift_of, sigmas_needed
from netwhy.methods.counters.faults import Fault, terms_naming
from netwhy.methods.counters.grouping import AT_ONCE, GROUP_NATS, FallGrouping
from netwhy.methods.counters.model import CountModel
from netwhy.methods.counters.panel import ELEMENT, END, NAME, START, Panel, name_of, spans_of, stacked
from netwhy.parts import LocalParts, Parts
from netwhy.search.axes import scope_axes
from netwhy.search.cause_search import CauseSearch, Found
from netwhy.search.expectation import QUALITY, RESIDUAL, SPREAD
from netwhy.stats.robust import MAD_TO_SIGMA, median, ranks

MOST_POOLED = 500_000  # groups times periods, for one attribute
FEWEST_STRETCHES = 12  # from which a series' usual movement can be judged
LARGEST_GROUP = 0.6  # of the elements; what more do together is the network's movement
FEWEST_SIBLINGS = 4
WEAK = 2.5  # spreads: a row counts for no more, so that a glitch or two cannot carry a small group
CAUTION = 1.0  # sigmas, since usual movement is judged from few stretches
FEWEST_DAYS = 3
LONGEST = 0.7  # of a day
BAD_HOUR = 6.0  # sigmas
MOST_TRIED = 40
OTHER_DAYS = 14.0  # nats that the days beside the worst must give
ROWS_SEARCHED, FEWEST_ELEMENTS = 40_000, 24
BAD = -2.5  # spreads
SCATTERED_NATS = 25.0  # nats: these elements were picked for their bad periods
FEWEST_SCATTERED_DAYS = 5


def gather_weak_groups(grouping: FallGrouping, stored: bool) -> None:
    """Against a `stored` baseline, a group may be low in most or all of the periods."""
    panel, namer = grouping.panel, grouping.namer
    for name in sorted(namer.costs, key=namer.costs.__getitem__):
        groups = panel.latest[name].rank("dense").fill_null(0).to_numpy().astype(np.intp)
        count = int(groups.max()) + 1
        if not 2 < count <= min(panel.size / 1.5, MOST_POOLED / panel.clock.length):
            continue
        held = stacked([*(fault.spans for fault in grouping.faults), grouping.episodes.filter(grouping.free)])
        sums, weights = grouping.screened.total(partial(_pool, groups=groups, count=count, held=held))
        # The network's movement is learned from a sample, and its error is the same in every group.
        if count > FEWEST_SIBLINGS:  # the first is that of the elements without a value
            others = medians((sums / np.maximum(weights, 1e-6)).T, weights.T > 0)
        else:
            others = (sums.sum(axis=0) - sums) / np.maximum(weights.sum(axis=0) - weights, 1)
        sums -= weights * others
        lows = [*_lows(sums, weights), *(_below_the_baseline(sums, weights, grouping.count_model) if stored else ())]
        for group, start, end in lows:
            if (members := groups == group).mean() <= LARGEST_GROUP:
                _try_group(grouping, members, start, end)


def _pool(screened: Screened, groups: Grid, count: int, held: pl.DataFrame) -> Grid:
    pooled, own = np.zeros((2, count, screened.block.state.shape[1]), np.float32), groups[screened.block.elements]
    order = np.argsort(own, kind="stable")
    present, firsts = np.unique(own[order], return_index=True)
    grids = weighted_deviations(screened, order, most=WEAK) * ~screened.block.within(held)[order]
    pooled[:, present] = np.add.reduceat(grids, firsts, axis=1) if len(own) else 0
    return pooled


def _lows(sums: Grid, weights: Grid) -> Iterator[tuple[int, int, int]]:
    """The groups whose series is low for some stretch, each with that stretch."""
    size, length = np.sqrt(weights.mean(axis=1, keepdims=True)), sums.shape[1]
    sums, weights = running_sums(sums), running_sums(weights)
    best, usual = np.zeros((3, len(sums))), None
    for span in spans_tried(length)[1:]:
        starts = np.append(np.arange(0, length - span, span // 4 + 1), length - span)
        inside, weight = (grid[:, starts + span] - grid[:, starts] for grid in (sums, weights))
        rest = weights[:, -1:] - weight
        apart = size * ((sums[:, -1:] - inside) / np.maximum(rest, 1e-6) - inside / np.maximum(weight, 1e-6))
        known = (weight > 0.3 * span * size**2) & (rest > 0.3 * span * size**2)
        if length >= FEWEST_STRETCHES * span:  # a longer stretch is given no credit for its length
            steps = np.abs(apart[:, 4:] - apart[:, :-4]) / 2**0.5  # a fault makes only two large ones
            usual = MAD_TO_SIGMA * medians(steps, known[:, 4:] & known[:, :-4])
        if usual is None:
            return
        chance = np.maximum(np.maximum(usual, span**-0.5)[:, None], _among_siblings(apart, known))
        excess = apart * known / chance - sigmas_needed(len(sums) * length / span)
        best = _with_best(best, excess, starts, span)
    yield from _beyond_caution(best)


def _below_the_baseline(sums: Grid, weights: Grid, count_model: CountModel) -> Iterator[tuple[int, int, int]]:
    """A few fresh periods cannot show how far a group usually moves, so here its fall must be the larger."""
    length, best = sums.shape[1], np.zeros((3, len(sums)))
    sums, weights = running_sums(sums), running_sums(weights)
    for span in (span for span in {*spans_tried(length), length} if FEWEST_STRETCHES * span > length):
        starts = np.append(np.arange(0, length - span, span // 4 + 1), length - span)
        inside, weight = (grid[:, starts + span] - grid[:, starts] for grid in (sums, weights))
        known, weight = weight > 0, np.maximum(weight, 1e-6)
        falls = -inside / weight
        chance = np.maximum((3 / weight) ** 0.5, _among_siblings(falls, known))  # a site's three cells count as one
        excess = falls * (falls > count_model.least_shift / 2) / chance - sigmas_needed(len(sums) * length / span)
        best = _with_best(best, excess, starts, span)
    yield from _beyond_caution(best)


def _with_best(best: Grid, excess: Grid, starts: Grid, span: int) -> Grid:
    """For each group, the greatest excess so far, with its stretch's start and end."""
    start = starts[excess.argmax(axis=1)]
    return np.where(excess.max(axis=1) > best[0], np.array([excess.max(axis=1), start, start + span]), best)


def _beyond_caution(best: Grid) -> Iterator[tuple[int, int, int]]:
    for group in np.argsort(-best[0], kind="stable")[: np.count_nonzero(best[0] > CAUTION)]:
        yield int(group), int(best[1, group]), int(best[2, group])


def _among_siblings(apart: Grid, known: Grid) -> Grid | float:
    """How far the groups usually move and, where there are many, how far they do at each time, such as a holiday."""
    groups = int(known.any(axis=1).sum())
    if groups < FEWEST_SIBLINGS:
        return 0
    usual = median(np.abs(apart[known]))
    then = medians(np.abs(apart).T, known.T) if groups >= FEWEST_STRETCHES else 0
    return np.asarray(MAD_TO_SIGMA * np.maximum(usual, then))


def _try_group(grouping: FallGrouping, members: Grid, start: int, end: int) -> None:
    panel, elements = grouping.panel, np.flatnonzero(members)
    if end - start < panel.clock.length:
        start, end = pooled_window(grouping.screened, spans_of(elements, start, end), start, end)
    shift = grouping.read(spans_of(elements, start, end)).shift()
    if shift < grouping.count_model.least_shift / 3:
        return
    gains = grouping.gains(start, end, shift) * ~grouping.taken(start, end)
    name = grouping.namer.best(panel.at((start + end) // 2), gains, members & (gains > 0))
    # The pooled series speaks for this group, not for a wider one.
    if name and members[name.members].mean() > 0.5 and (nats := gains @ name.members - name.cost) >= GROUP_NATS:
        terms, kind = (*name.terms, *panel.clock.during(start, end)), grouping.kind(shift, end)
        grouping.take(Fault(terms, panel.select(terms), kind, shift, nats))


def gather_daily(grouping: FallGrouping) -> None:
    if grouping.clock.days > FEWEST_DAYS + 1 and grouping.clock.day > grouping.clock.hour:
        _from_episodes(grouping)
        _from_sums(grouping)


def _from_sums(grouping: FallGrouping) -> None:
    """Try the hours that are bad over all days together, though on no single day: at night there are few calls."""
    held = stacked([*(fault.spans for fault in grouping.faults), grouping.episodes.filter(grouping.free)])
    found = grouping.screened.gather(partial(_bad_hours, clock=grouping.clock, held=held))
    for _, element, hours, shift in sorted((one for own in found for one in own), key=itemgetter(0, 1)):
        if not any(fault.kind == "recurring" and element in fault.spans[ELEMENT] for fault in grouping.faults):
            _try_hours(grouping, hours, element, np.zeros_like(grouping.free), shift)


def _bad_hours(screened: Screened, clock: Clock, held: pl.DataFrame) -> list[tuple[float, int, Daily, float]]:
    """Elements with such hours: their sigmas (negative), their number, the hours and the shift."""
    deviations, free = screened.test.deviations, ~screened.block.within(held)
    counts, slots = deviations.counts, clock.day // clock.hour
    grids = screened.test.z, counts.known.astype(np.float32), counts.counts, deviations.mean
    z, rows, seen, due = (clock.folded(grid * free, clock.day, clock.hour).sum(axis=1) for grid in grids)
    chance = deviations.span_sd(screened.test.noise, np.arange(len(z)), np.array(clock.hour))[:, None]
    sigmas = z / np.sqrt(np.maximum(rows, 1) * clock.hour) / chance
    found = []
    for row in np.flatnonzero(sigmas.min(axis=1) < -BAD_HOUR):
        worst = int(sigmas[row].argmin())
        bad = np.roll(sigmas[row] < 0.4 * sigmas[row, worst], -worst)
        first, end = worst - int(bad[:0:-1].argmin()), worst + int(bad.argmin())
        own = np.arange(first, end) % slots
        shift = float(shift_of(seen[row, own].sum(), due[row, own].sum(), counts.count_model))
        if 0 < len(own) <= LONGEST * slots and shift >= 3 * counts.count_model.least_shift:
            hours = Daily(clock.column, first % slots * 24 // slots, end % slots * 24 // slots or 24)
            found.append((float(sigmas[row, worst]), int(screened.block.elements[row]), hours, shift))
    return found


def _from_episodes(grouping: FallGrouping) -> None:
    """Try the hours of each short episode on its element's other days."""
    day, starts, ends = grouping.clock.day, grouping.starts, grouping.ends
    untried = ends - starts <= LONGEST * day
    for _ in range(MOST_TRIED):
        if not (untried := untried & grouping.free).any():
            return
        seed = int(untried.argmax())
        later = [(side - side[seed] + day // 2) % day - day // 2 for side in (starts, ends)]
        alike = untried & (np.abs(later) <= AT_ONCE * grouping.clock.hour).all(axis=0)
        own = alike & (grouping.elements == grouping.elements[seed])
        start, end = (int(side[seed] + median(apart[own])) for side, apart in zip((starts, ends), later, strict=True))
        _try_hours(
            grouping,
            _hours(grouping.clock, start, end),
            int(grouping.elements[seed]),
            alike,
            median(grouping.shifts[own]),
        )
        untried &= ~own


def _hours(clock: Clock, start: int, end: int) -> Daily:
    first, last = ((clock.at(index) + timedelta(minutes=29)).hour for index in (start, end))
    return Daily(clock.column, first, (last if last != first else first + 1) or 24)


def _try_hours(grouping: FallGrouping, hours: Daily, element: int, alike: Grid, shift: float) -> None:
    panel, namer = grouping.panel, grouping.namer
    scope = terms_naming(panel, [element]) or ()
    days = panel.select((*scope, hours))
    # Hours that lie within a long fault are bad for that reason.
    long = grouping.episodes.filter(
        pl.col(ELEMENT) == element, pl.col(END) - pl.col(START) > panel.clock.day, pl.col(SHIFT) > shift / 2
    )
    within = (days[START].to_numpy()[:, None] >= long[START].to_numpy()) & (
        days[END].to_numpy()[:, None] <= long[END].to_numpy()
    )
    gains = (_gains(grouping, days, shift) * ~within.any(axis=1))[None]
    _, _, (first,), (last,) = best_stretch(gains, gains, np.zeros_like(gains))
    chosen = gains[0, first:last]
    if (chosen > 1).sum() < FEWEST_DAYS or chosen.sum() - chosen.max() < OTHER_DAYS:
        return
    start, end = (
        days[START][int(first)] if first else 0,
        days[END][int(last) - 1] if last < len(days) else panel.clock.length,
    )
    when: tuple[Term, ...] = (hours, *panel.clock.during(start, end))
    # The others that it hits: by what they share with this element or, failing that, by their own episodes.
    elements, alone = panel.at((start + end) // 2), np.arange(panel.size) == element
    often = np.bincount(grouping.elements[alike], minlength=panel.size) >= max(FEWEST_DAYS, len(chosen) / 2)
    asked = namer.around(alone | often)
    spans = panel.select(when, among=asked)
    each = np.bincount(spans[ELEMENT].to_numpy(), _gains(grouping, spans, shift), panel.size)
    each = np.where(asked, each.clip(-2 * namer.sure, namer.sure), -1)
    if (name := namer.best(elements, each, alone)) and name.members[element]:
        scope = name.terms
    else:
        scope = terms_naming(panel, np.flatnonzero(alone | (often & (each > 0))).tolist()) or scope
    grouping.take(Fault((*scope, *when), panel.select((*scope, *when)), "recurring", shift, float(chosen.sum())))


def _gains(grouping: FallGrouping, spans: pl.DataFrame, shift: float) -> Grid:
    results = grouping.read(spans)
    return grouping.namer.gains(results.sigmas, results.if_hit(shift))


def scattered_faults(
    study: Study, panel: Panel, screened: Parts[Screened], settled: pl.DataFrame, count_model: CountModel
) -> list[Fault]:
    """Among the rows outside the `settled` spans."""
    own = next(column for column in study.columns if column.name == study.kpi.name)
    drivers = [
        column
        for column in study.having("evidence")
        if (quantity := quantity_of(column.quantity)) and quantity.drives and column.aspect != own.aspect
    ]
    rows = _rows_searched(study, panel, screened, settled)
    if len(rows) < 500:
        return []
    scopes = [column for column in study.columns if column.kind in ("category", "time")]
    axes = scope_axes(replace(study, columns=scopes, parts=LocalParts([rows]), sample=rows))
    search = CauseSearch.over(LocalParts([rows]), axes, median(rows[SPREAD].to_numpy()))
    search.search([] if panel.layout.demand else drivers)
    faults = []
    for found in search.found:
        if found.saving > SCATTERED_NATS and found.shift >= 2 * count_model.least_shift and _recurs(found, panel, rows):
            spans = panel.select(found.terms) if panel.can_select(found.terms) else stacked([])
            faults.append(Fault(found.terms, spans, "recurring", found.shift, found.saving))
    return faults


def _recurs(found: Found, panel: Panel, rows: pl.DataFrame) -> bool:
    """Any other rule is about some elements for one stretch of time, which episodes have judged better."""
    if not panel.can_select(found.terms):
        return True
    scoped = any(term.column != panel.clock.column for term in found.terms)
    days = rows.filter(rule_selects(found.terms))[panel.clock.column].dt.date().n_unique()
    return scoped and days >= FEWEST_SCATTERED_DAYS and any(isinstance(term, Daily | Weekly) for term in found.terms)


def _rows_searched(study: Study, panel: Panel, screened: Parts[Screened], settled: pl.DataFrame) -> pl.DataFrame:
    elements, bad = np.hstack(screened.gather(partial(_bad_periods, settled=settled)))
    count = max(FEWEST_ELEMENTS, ROWS_SEARCHED // panel.clock.length)
    order = elements[np.lexsort((elements, -bad))]
    others = order[count // 2 :]
    chosen = np.append(order[: count // 2], others[:: len(others) // (count // 2) + 1])
    deviations = pl.concat(screened.gather(partial(_deviations, chosen=chosen, settled=settled)))
    deviations = deviations.join(panel.latest.select(ELEMENT, NAME), on=ELEMENT)
    name, period, names = name_of(panel.layout), panel.clock.index().alias(START), deviations[NAME].unique().implode()
    found = study.parts.gather(lambda frame: frame.filter(name.is_in(names)).with_columns(name, period))
    rows = pl.concat(found).join(deviations, on=[NAME, START]).sort(NAME, START)
    return rows.with_columns(pl.Series(QUALITY, study.kpi.sign * ranks(rows[OBSERVED].to_numpy())))


def _bad_periods(screened: Screened, settled: pl.DataFrame) -> np.ndarray:
    bad = (screened.test.deviations.z < BAD) & ~screened.block.within(settled)
    return np.array([screened.block.elements, bad.sum(axis=1)])


def _deviations(screened: Screened, chosen: np.ndarray, settled: pl.DataFrame) -> pl.DataFrame:
    deviations, block = screened.test.deviations, screened.block
    wanted = np.isin(block.elements, chosen)[:, None] & deviations.counts.known & ~block.within(settled)
    rows, periods = np.nonzero(wanted)
    spread = deviations.spread[wanted]
    return block.spans(rows, periods, periods + 1, **{RESIDUAL: deviations.z[wanted] * spread, SPREAD: spread})
