"""The rows regrouped by element, so that each part holds whole series, and the way back to the table's own parts."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, partial
from itertools import pairwise
from operator import itemgetter
from typing import TypeVar

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.skipping import setting_aside
from netwhy.causes.study import (
    NO_VALUE,
    OBSERVED,
    OTHER_REASON,
    ROW,
    SKIP_CODE,
    TRIALS,
    WEIGHT,
    Study,
)
from netwhy.causes.terms import Term, rule_selects
from netwhy.methods.counters.clock import Clock, Grid, covered, runs
from netwhy.methods.counters.layout import is_plausible_time, period_start
from netwhy.methods.counters.model import SeriesLayout
from netwhy.parts import Parts

T = TypeVar("T")
# A frame of *spans* has these columns: an element's number, and periods from START up to END.
ELEMENT, START, END = "netwhy:element", "netwhy:start", "netwhy:end"
NAME = "netwhy:name"
NO_ROW, VALUELESS, SET_ASIDE, JUDGED = range(4)  # what an element has for a period
BLOCK_ROWS = 200_000
_KEY, _PERIOD, _STATE = "netwhy:key", "netwhy:period", "netwhy:state"
_PART, _POSITION = "netwhy:part", "netwhy:position"  # where a row stands: a part's used rows, then its skipped ones
_ATTRIBUTES = "netwhy:attributes"  # a hash of them


class Block(Struct, frozen=True, dict=True):
    """The whole series of some elements."""

    elements: Grid  # their numbers
    keys: Grid  # hashes of their names
    state: Grid
    values: Mapping[str, Grid]  # OBSERVED and the further columns in use; NaN for gaps

    def take(self, chosen: Grid) -> "Block":
        values = {name: grid[chosen] for name, grid in self.values.items()}
        return Block(self.elements[chosen], self.keys[chosen], self.state[chosen], values)

    def own(self, spans: pl.DataFrame) -> tuple[Grid, Grid]:
        """Which of the spans are of elements in this block, and their rows in it."""
        rows = self._rows.take(spans[ELEMENT].to_numpy(), mode="clip")
        which = np.flatnonzero(rows >= 0)
        return which, rows[which]

    @cached_property
    def _rows(self) -> Grid:
        """By element, and for all those after its last: its row, or -1."""
        rows = np.full(self.elements.max(initial=0) + 2, -1, np.int32)
        rows[self.elements] = np.arange(len(self.elements))
        return rows

    def within(self, spans: pl.DataFrame) -> Grid:
        (which, rows), inside = self.own(spans), np.zeros(self.state.shape, bool)
        some, rows = np.unique(rows, return_inverse=True)
        starts, ends = (spans[side].to_numpy()[which] for side in (START, END))
        inside[some] = covered((len(some), self.state.shape[1]), rows, starts, ends)
        return inside

    def spans(self, rows: Grid, starts: Grid, ends: Grid, **columns: Grid) -> pl.DataFrame:
        return spans_of(self.elements[rows], starts, ends).hstack([pl.Series(*item) for item in columns.items()])


class _Origins(Struct, frozen=True):
    """Where a block's rows came from."""

    positions: Grid  # part after part
    ends: Grid  # of each part's among them
    places: Grid  # where each lies in the flattened grids
    changes: pl.DataFrame  # _PART and _POSITION of each element's first row, and of those that change its attributes


def spans_of(elements: Grid, starts: Grid | int, ends: Grid | int) -> pl.DataFrame:
    columns = zip((ELEMENT, START, END), np.broadcast_arrays(elements, starts, ends), strict=True)
    return pl.DataFrame([pl.Series(name, own.astype(np.int32)) for name, own in columns])


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The spans of several frames, without their further columns."""
    return pl.concat([frame[[ELEMENT, START, END]] for frame in frames]) if frames else spans_of(np.zeros(0), 0, 0)


class Panel:
    """A study's series. `states` has a span for each element and set of attributes; elements are numbered by name."""

    def __init__(self, study: Study, layout: SeriesLayout, also: pl.DataFrame | None = None) -> None:
        """`also` names elements, with their attributes, that should have rows even if they have none."""
        self.layout, self.clock = layout, _clock(study, layout)
        names = [OBSERVED, TRIALS, WEIGHT, *layout.conditions, *layout.surroundings]
        measured = [name for name in dict.fromkeys(names) if name in study.sample.columns]
        count = study.counts.read // BLOCK_ROWS + 1
        absent = np.zeros(0, np.uint64) if also is None else also.select(_key(layout)).to_series().to_numpy()
        cut = partial(_cut, layout=layout, clock=self.clock, measured=measured, count=count)
        regrouped = study.parts.beside(study.skipped).regroup(cut, count).numbered()
        filled = regrouped.map(partial(_fill, length=self.clock.length, absent=absent, count=count))
        self.states = _states(study, layout, self.clock, pl.concat(filled.gather(lambda pair: pair[1].changes)), also)
        self.latest = self.states.filter(pl.col(END) == self.clock.length)
        self.changed = stacked([self.states.filter(pl.col(START) >= max(1, self.clock.length // 10))])
        self.size = len(self.latest)
        numbers = self.latest.select(_KEY, ELEMENT).sort(_KEY)
        self.blocks, self._origins = filled.map(lambda pair: _numbered(pair[0], numbers)), filled.map(itemgetter(1))

    def sample(self, most: int) -> Block:
        """A fair draw of about so many elements, brought here."""
        bound = min(1, most / self.size) * 2**32
        blocks = self.blocks.gather(lambda block: block.take(block.keys >> np.uint64(32) < bound))
        values = {name: np.vstack([block.values[name] for block in blocks]) for name in blocks[0].values}
        parts = zip(*((block.elements, block.keys, block.state) for block in blocks), strict=True)
        elements, keys, state = map(np.concatenate, parts)
        return Block(elements, keys, state, values)

    def at(self, period: int) -> pl.DataFrame:
        """A row for each element, in order, with its attributes at that time."""
        return self.states.filter(pl.col(START) <= period, pl.col(END) > period)

    def select(self, terms: Sequence[Term], among: Grid | None = None) -> pl.DataFrame:
        """The spans that a rule selects, `among` some elements. It may name elements, their attributes and the time."""
        timed = [term for term in terms if term.column == self.clock.column]
        others = [term for term in terms if term not in timed]
        held = self.states.lazy().filter(rule_selects(others)).select(ELEMENT, START, END).collect()
        held = held if among is None else held.filter(among[held[ELEMENT].to_numpy()])
        if timed:
            held = overlap(held, *runs(self.clock.times.select(rule_selects(timed)).to_numpy().T)[1:])
        return joined(held.filter(pl.col(START) < pl.col(END)))

    def can_select(self, terms: Sequence[Term]) -> bool:
        known = {self.clock.column, *self.layout.element, *self.layout.attributes}
        return all(known.issuperset(term.columns) for term in terms)

    def back(
        self, study: Study, results: Parts[T], grids: Callable[[T], Mapping[str, Grid]]
    ) -> Parts[tuple[pl.DataFrame, ...]]:
        """Each of the study's parts and its skipped rows, with their values in the `grids`.

        The results and the blocks are spent.
        """
        self.blocks.spend(lambda block: None)
        tables = study.parts.beside(study.skipped)
        values = self._origins.beside(results.spend(grids))
        pieces = values.regroup(_by_part, len(tables.gather(len)))
        return tables.beside(pieces).map(_with_values)


def placed(study: Study, layout: SeriesLayout) -> Study:
    """The study with each time at the start of its period. Rows of no element or no period are skipped."""
    times, period = study.sample[layout.time], timedelta(seconds=layout.period_s)
    if (start := period_start(times, period)) is not None:
        parts, skipped = (own.map(lambda frame: frame.with_columns(start)) for own in (study.parts, study.skipped))
        study = replace(study, parts=parts, skipped=skipped, sample=study.sample.with_columns(start))
    stray = ~is_plausible_time(times, period) | pl.any_horizontal(pl.col(layout.element).is_null())
    why = f"no {' or '.join(layout.element)}, or no {layout.time} near the others"
    return setting_aside(
        study, study.parts.map(lambda frame: frame.select(pl.col(ROW).filter(stray))[ROW]), OTHER_REASON, why
    )


def joined(spans: pl.DataFrame) -> pl.DataFrame:
    """Spans of one element that overlap or follow each other without a break, as one.

    >>> joined(spans_of(np.array([1, 0, 0, 0]), np.array([0, 6, 0, 2]), np.array([3, 8, 2, 4]))).rows()
    [(0, 0, 4), (0, 6, 8), (1, 0, 3)]
    """
    starts, ends = _on_one_line(spans)
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    return _off_the_line(np.append(starts[:1], starts[breaks + 1]), np.append(ends[breaks], ends[-1:]))


def overlap(spans: pl.DataFrame, firsts: Grid, lasts: Grid) -> pl.DataFrame:
    """The parts of the spans that lie in some stretches of time."""
    elements, starts, ends = (spans[name].to_numpy()[:, None] for name in (ELEMENT, START, END))
    elements, starts, ends = np.broadcast_arrays(elements, np.maximum(starts, firsts), np.minimum(ends, lasts))
    return spans_of(*(side[starts < ends] for side in (elements, starts, ends)))


def without(spans: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The parts of the spans that the others do not hold.

    >>> without(spans_of(np.array([0, 1]), 0, 9), spans_of(np.array([0, 0, 2]), np.array([2, 3, 0]), 5)).rows()
    [(0, 0, 2), (0, 5, 9), (1, 0, 9)]
    """
    own, theirs = _on_one_line(joined(spans)), _on_one_line(joined(others))
    edges = np.union1d(own, theirs)
    in_own, in_theirs = (np.searchsorted(side.T.ravel(), edges[:-1], "right") % 2 for side in (own, theirs))
    return _off_the_line(edges[:-1][in_own > in_theirs], edges[1:][in_own > in_theirs])


def coverage(spans: pl.DataFrame, length: int) -> Grid:
    """How many of the spans hold each period."""
    starts, ends = (np.bincount(spans[side].to_numpy(), minlength=length + 1) for side in (START, END))
    return np.cumsum(starts - ends)[:-1]


def _on_one_line(spans: pl.DataFrame) -> Grid:
    """The starts and the ends, with all series laid end to end."""
    elements, starts, ends = (spans[name].to_numpy().astype(np.int64) for name in (ELEMENT, START, END))
    return np.asarray((elements << 32) + np.array([starts, ends]))


def _off_the_line(starts: Grid, ends: Grid) -> pl.DataFrame:
    return spans_of(starts >> 32, starts % 2**32, ends % 2**32)


def name_of(layout: SeriesLayout) -> pl.Expr:
    return pl.concat_str((pl.col(name).cast(pl.String) for name in layout.element), separator=" ").alias(NAME)


def _key(layout: SeriesLayout) -> pl.Expr:
    return name_of(layout).hash().alias(_KEY)


def _clock(study: Study, layout: SeriesLayout) -> Clock:
    """From the first row to the last, with a value or without: where all is down, a ratio has none."""
    time, ends = pl.col(layout.time), [pl.min(layout.time).alias("first"), pl.max(layout.time).alias("last")]
    first, last = (
        pl.concat(study.parts.gather(lambda frame: frame.select(ends))).select(pl.min("first"), pl.max("last")).row(0)
    )
    margin = max(last - first, timedelta(days=7))
    valueless = (pl.col(SKIP_CODE) == NO_VALUE) & time.is_between(first, last + margin)
    last = max(filter(None, [last, *study.skipped.gather(lambda frame: frame.filter(valueless)[layout.time].max())]))
    period = timedelta(seconds=layout.period_s)
    return Clock(layout.time, first, period, round((last - first) / period) + 1)


def _cut(
    frames: tuple[pl.DataFrame, ...], layout: SeriesLayout, clock: Clock, measured: Sequence[str], count: int
) -> list[pl.DataFrame]:
    used, skipped = frames
    place = [_key(layout), clock.index().alias(_PERIOD)]
    attributes = pl.struct(layout.attributes).hash() % 2**32 if layout.attributes else pl.lit(0)
    judged = used.select(
        *place,
        pl.lit(JUDGED, pl.UInt8).alias(_STATE),
        attributes.cast(pl.UInt32).alias(_ATTRIBUTES),
        *(pl.col(name).cast(pl.Float32, strict=False) for name in measured),
    )
    state = pl.when(pl.col(SKIP_CODE) == NO_VALUE).then(VALUELESS).otherwise(SET_ASIDE)
    others = skipped.select(*place, state.cast(pl.UInt8).alias(_STATE))
    rows = pl.concat([judged, others], how="diagonal").with_row_index(_POSITION)
    # A row outside the periods goes to a further block, which is dropped.
    in_time = pl.col(_PERIOD).is_between(0, clock.length - 1)
    blocks = rows.select(pl.when(in_time).then(pl.col(_KEY) % count).otherwise(count)).to_series().shrink_dtype()
    rows = rows[np.argsort(blocks.to_numpy(), kind="stable")]
    return _divided(rows, np.bincount(blocks.to_numpy(), minlength=count + 1).cumsum()[:-1])


def _divided(rows: pl.DataFrame, ends: Grid) -> list[pl.DataFrame]:
    return [rows.slice(start, end - start) for start, end in pairwise([0, *ends.tolist()])]


def _fill(
    numbered: tuple[int, tuple[pl.DataFrame, ...]], length: int, absent: Grid, count: int
) -> tuple[Block, _Origins]:
    place, pieces = numbered
    rows, ends = pl.concat(pieces, rechunk=True), np.cumsum([len(piece) for piece in pieces])
    valued = rows[_KEY].filter(rows[_STATE] == JUDGED).unique().to_numpy()
    keys = np.union1d(valued, absent[absent % np.uint64(count) == place])
    row = rows[_KEY].replace_strict(keys, np.arange(len(keys)), default=-1, return_dtype=pl.Int32).to_numpy()
    places, states = row * length + rows[_PERIOD].to_numpy(), rows[_STATE].to_numpy()
    if len(strangers := np.flatnonzero(row < 0)):  # they are skipped rows of elements that have no other
        rows, ends = rows.filter(row >= 0), ends - np.searchsorted(strangers, ends)
        places, states = places[row >= 0], states[row >= 0]

    # Where rows share a place, the one with the best state stands for them.
    source = np.full(len(keys) * length, len(rows))
    for some in (np.flatnonzero(states == one) for one in (VALUELESS, SET_ASIDE, JUDGED)):
        source[places[some]] = some

    def grid(values: pl.Series, empty: np.generic) -> Grid:
        return np.append(values.to_numpy(), empty).take(source).reshape(len(keys), length)

    state, own = grid(rows[_STATE], np.uint8(NO_ROW)), (_POSITION, _KEY, _PERIOD, _STATE, _ATTRIBUTES)
    values = {name: grid(rows[name], np.float32(np.nan)) for name in rows.columns if name not in own}
    judged, measured = np.flatnonzero(state == JUDGED), states == JUDGED
    if len(judged) < np.count_nonzero(measured):
        shared = measured & (np.bincount(places[measured], minlength=state.size)[places] > 1)
        _average_into(values, rows.filter(shared).with_columns(pl.Series(_PERIOD, places[shared])))
    in_order, differs = source[judged], np.ones(len(judged), bool)
    differs[1:] = np.diff(rows[_ATTRIBUTES].fill_null(0).to_numpy()[in_order]) != 0
    differs[np.searchsorted(judged, length * np.flatnonzero((state == JUDGED).any(axis=1)))] = True
    positions, firsts = rows[_POSITION].to_numpy(), in_order[differs]
    changes = pl.DataFrame({_PART: np.searchsorted(ends, firsts, side="right"), _POSITION: positions[firsts]})
    return Block(np.zeros(0), keys, state, values), _Origins(positions, ends, places, changes)


def _average_into(values: Mapping[str, Grid], rows: pl.DataFrame) -> None:
    """Where several `rows` share a place (their _PERIOD), put their mean there."""
    means = {name: pl.mean(name) for name in values}
    if weight := next((name for name in (TRIALS, WEIGHT) if name in values), None):
        means[OBSERVED] = (pl.col(OBSERVED).dot(weight) / pl.sum(weight)).fill_nan(pl.mean(OBSERVED))
    averaged = rows.group_by(_PERIOD).agg(**means)
    for name, grid in values.items():
        grid.ravel()[averaged[_PERIOD].to_numpy()] = averaged[name].to_numpy()


def _states(
    study: Study, layout: SeriesLayout, clock: Clock, changes: pl.DataFrame, also: pl.DataFrame | None
) -> pl.DataFrame:
    named = [_key(layout), name_of(layout), pl.col(*layout.element, *layout.attributes)]

    def changed(numbered: tuple[int, pl.DataFrame]) -> pl.DataFrame:
        place, frame = numbered
        return frame[changes.filter(pl.col(_PART) == place)[_POSITION]].select(*named, clock.index().alias(START))

    found = study.parts.numbered().gather(changed)
    states = pl.concat(found)
    if also is not None:
        absent = also.select(*named, pl.lit(0, pl.Int32).alias(START)).join(states, on=_KEY, how="anti")
        states = pl.concat([states, absent], how="vertical_relaxed")
    first = pl.col(NAME).is_first_distinct()
    return states.sort(NAME, START).with_columns(
        (first.cum_sum() - 1).cast(pl.Int32).alias(ELEMENT),
        pl.when(first).then(0).otherwise(START).cast(pl.Int32).alias(START),
        pl.when(~first).then(START).shift(-1).fill_null(clock.length).cast(pl.Int32).alias(END),
    )


def _numbered(block: Block, numbers: pl.DataFrame) -> Block:
    return replace(block, elements=numbers[ELEMENT].to_numpy()[np.searchsorted(numbers[_KEY].to_numpy(), block.keys)])


def _by_part(pair: tuple[_Origins, Mapping[str, Grid]]) -> list[pl.DataFrame]:
    own, grids = pair
    values = {name: grid.take(own.places) for name, grid in grids.items()}
    return _divided(pl.DataFrame({_POSITION: own.positions, **values}), own.ends)


def _with_values(both: tuple[tuple[pl.DataFrame, ...], ...]) -> tuple[pl.DataFrame, ...]:
    """A skipped row that is in no block gets gaps."""
    (used, skipped), pieces = both
    values = pl.concat(pieces, rechunk=True)
    source = np.full(len(used) + len(skipped), -1, np.int32)
    source[values.drop_in_place(_POSITION).to_numpy()] = np.arange(len(values))
    others = pl.Series(source[len(used) :]).replace(-1, None)
    return used.hstack(values[source[: len(used)]]), skipped.hstack(values.select(pl.all().gather(others)))
