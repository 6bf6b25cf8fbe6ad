"""From episodes to faults: elements that change together are one cause, named by what they share."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.terms import During, OneOf, Term
from netwhy.methods.counters.clock import Grid, covered, running_sums, runs
from netwhy.methods.counters.count_model import ASLEEP
from netwhy.methods.counters.detection import Screened, SpanResults, pooled_window
from netwhy.methods.counters.episodes import NATS, SHIFT, SIGNIFICANT
from netwhy.methods.counters.faults import Fault, FaultKind, Namer, kind_of, terms_naming, timed
from netwhy.methods.counters.model import CountModel
from netwhy.methods.counters.panel import ELEMENT, END, START, Panel, coverage, joined, spans_of, stacked
from netwhy.methods.counters.silence import ROWS_MISSING
from netwhy.methods.counters.wide_falls import WideFall
from netwhy.parts import Parts
from netwhy.stats.robust import median

MOST_WINDOWS = 150  # tried as a group's, the most promising first
MOST_CHANGES = 60  # values of attributes that elements changed to, the commonest first
AT_ONCE = 2  # periods
NEAR = 0.25  # of an episode's length
GROUP_NATS = 10.0  # that the elements of a group without episodes must give, beyond the cost of its rule
MOST_OF_THEM = 0.9  # of the elements that fell together, which their one rule must hold
FEWEST_RECURRING, FEWEST_FLAPS = 3, 5  # faults of the same elements; episodes of one element
MOST_FLAPPING = 1000  # elements tried as the first of such a fault
DEEPER = 1.6  # times the shift of a fault: an episode within it that is as deep is a fault of its own
BY_CHANCE = 0.003
SIGMAS_FOR_A_CHANGE = 6.0


class Grouping:
    """The episodes that no fault accounts for yet. Each subclass says how an element shows that it is hit."""

    silent = False

    def __init__(self, panel: Panel, namer: Namer, episodes: pl.DataFrame) -> None:
        self.panel, self.clock, self.namer = panel, panel.clock, namer
        self.episodes = episodes.sort(NATS, ELEMENT, START, descending=[True, False, False])
        columns = (self.episodes[name].to_numpy() for name in (ELEMENT, START, END, SHIFT, NATS))
        self.elements, self.starts, self.ends, self.shifts, self.nats = columns
        self.free = np.ones(len(episodes), bool)
        self.faults: list[Fault] = []

    def take(self, fault: Fault) -> None:
        """Add a fault, and strike out the episodes that it accounts for: not a far deeper one that lies within it."""
        shared, whole = self.overlaps(fault.spans)
        alike = (shared >= 0.5 * whole) | self.no_deeper_than(fault.shift)
        alike |= fault.id is not None and fault.kind in ("recurring", "chronic")
        # A deeper fault accounts for most of an episode's loss in less than half of its time.
        deeper = (self.loss(np.array(fault.shift)) / self.loss(self.shifts)).clip(1, 2)
        self.free &= ~((shared * deeper >= 0.5 * (self.ends - self.starts)) & alike)
        self.faults.append(fault)

    def overlaps(self, spans: pl.DataFrame) -> tuple[Grid, Grid]:
        """For each episode: its periods within the spans, and all the periods that its element has in them."""
        elements, starts, ends = (spans[name].to_numpy() for name in (ELEMENT, START, END))
        order = np.argsort(elements, kind="stable")
        first, last = (np.searchsorted(elements[order], self.elements, side) for side in ("left", "right"))
        index = np.repeat(np.arange(len(first)), last - first)  # each episode, once for each span of its element
        own = order[np.arange(len(index)) - (np.cumsum(last - first) - last)[index]]
        shared = (np.minimum(self.ends[index], ends[own]) - np.maximum(self.starts[index], starts[own])).clip(0)
        return np.bincount(index, shared, len(first)), np.bincount(index, (ends - starts)[own], len(first))

    def gather_flapping(self) -> None:
        """Elements that fail again and again at the same moments are one fault, and not one for each time."""
        self._merge_repeats()
        size, lengths = self.panel.size, self.ends - self.starts
        brief = lengths <= self.clock.length / FEWEST_FLAPS
        often, done = np.bincount(self.elements[self.free], minlength=size), np.zeros(size, bool)
        for seed in np.argsort(-often, kind="stable")[: min(np.count_nonzero(often >= FEWEST_FLAPS), MOST_FLAPPING)]:
            if done[seed]:
                continue
            down = running_sums(self._coverage(self.free & brief & (self.elements == seed))[None] > 0)[0]
            shared, whole = (
                np.bincount(self.elements, grid * self.free, size)
                for grid in (down[self.ends] - down[self.starts], lengths)
            )
            hit = (often >= FEWEST_RECURRING) & (shared > 0.7 * whole) & (shared > 0.3 * down[-1])
            if hit.sum() < 2:
                continue
            name = self.namer.best(self.panel.latest, np.where(hit, self.namer.sure, -2), hit, together=hit)
            if name and name.members[hit].all():
                self._take_flapping(name.terms, name.members, hit)
            elif (scope := terms_naming(self.panel, np.flatnonzero(hit).tolist())) is not None:
                self._take_flapping(scope, hit, hit)
            done |= hit

    def _take_flapping(self, scope: tuple[Term, ...], members: Grid, hit: Grid) -> None:
        """All `members` are down whenever many of those that are plainly `hit` are, though a small one may hide it."""
        theirs = self.free & hit[self.elements]
        _, starts, ends = runs(self._coverage(theirs)[None] > max(1, 0.3 * hit.sum()))
        together = spans_of(np.flatnonzero(members).repeat(len(starts)), *np.tile([starts, ends], members.sum()))
        spans = joined(stacked([together, self.episodes.filter(theirs)]))
        self.take(self._recurring(scope, spans, median(self.shifts[theirs]), self.nats[theirs].sum()))
        self.free &= ~theirs

    def no_deeper_than(self, shift: float) -> Grid:
        """The episodes that a fault of this size could account for."""
        return np.asarray((self.shifts < DEEPER * shift + 0.1) | (shift >= ASLEEP))

    def _coverage(self, chosen: Grid) -> Grid:
        """How many of these episodes hold each period."""
        return coverage(spans_of(self.elements[chosen], self.starts[chosen], self.ends[chosen]), self.clock.length)

    def _recurring(self, scope: Sequence[Term], spans: pl.DataFrame, shift: float, nats: float) -> Fault:
        """It has not ended while its last pause is no longer than an earlier one."""
        fault = Fault((), spans, "recurring", shift, nats, self.silent)
        start, end = spans.select(pl.min(START), pl.max(END)).row(0)
        end = self.clock.length if self.clock.length - end <= fault.longest_pause else end
        return replace(fault, terms=timed(scope, start, end, self.clock))

    def _merge_repeats(self) -> None:
        """The same elements' faults are one, if there are several."""
        by_scope: dict[object, list[Fault]] = {}
        for fault in self.faults:
            by_scope.setdefault(_scope(fault) if fault.id is None else fault.id, []).append(fault)
        self.faults = []
        for own in by_scope.values():
            if len(own) >= FEWEST_RECURRING or (len(own) > 1 and any(one.kind == "recurring" for one in own)):
                spans, shift = joined(stacked([one.spans for one in own])), max(own, key=lambda one: one.periods).shift
                own = [self._recurring(_scope(own[0]), spans, shift, sum(one.nats for one in own))]
            self.faults += map(self._with_further_flaps, own)

    def _with_further_flaps(self, fault: Fault) -> Fault:
        """A brief episode of an element that flaps is one more flap, or else was proved only by the flaps around it."""
        if fault.kind != "recurring" or fault.id or not len(fault.spans) >= FEWEST_FLAPS * fault.elements > 0:
            return fault
        elements, starts, ends = fault.spans.to_numpy().T
        brief = self.ends - self.starts <= median(ends - starts) + 2 * AT_ONCE
        brief &= self.free & np.isin(self.elements, elements) & (self.shifts < DEEPER * fault.shift)
        self.free &= ~brief
        flaps = self.episodes.filter(brief & (self.shifts > fault.shift / DEEPER))
        if flaps.is_empty() or not fault.flaps:
            return fault
        return self._recurring(_scope(fault), joined(stacked([fault.spans, flaps])), fault.shift, fault.nats)

    def gather_groups(self) -> None:
        """Try the time of each episode as that of a group, beginning with the times that many episodes share."""
        tried = np.zeros(len(self.free), bool)
        _, window, sharing = np.unique([self.starts, self.ends], axis=1, return_inverse=True, return_counts=True)
        order = np.argsort(-sharing[window], kind="stable")
        for _ in range(MOST_WINDOWS):
            open_ = order[(self.free & ~tried)[order]]
            if not len(open_):
                return
            apart = np.abs(self.starts - self.starts[open_[0]]) + np.abs(self.ends - self.ends[open_[0]])
            near = apart <= max(2 * AT_ONCE, NEAR * (self.ends - self.starts)[open_[0]])
            near &= self.free & (np.abs(np.log(np.minimum(self.shifts, 3) / min(self.shifts[open_[0]], 3))) < 1)
            before = self.free.sum()
            self._group(near, open_[0])
            if self.free[open_[0]] and self.free.sum() == before:
                tried |= near & (apart <= AT_ONCE) if near.sum() > 8 else np.arange(len(tried)) == open_[0]

    def gather_singles(self) -> None:
        """What remains is each element's own. Episodes that touch, or follow closely, are one fault."""
        self._merge_repeats()
        left = np.flatnonzero(self.free & self.episodes[SIGNIFICANT].to_numpy())
        left = left[np.lexsort((self.starts[left], self.elements[left]))]
        for own in np.split(left, 1 + np.flatnonzero(np.diff(self.elements[left]))) if len(left) else ():
            self.faults += map(self._single, np.split(own, _pauses(self.starts[own], self.ends[own])))
        self.free[:] = False
        self._merge_repeats()

    def _single(self, own: Grid) -> Fault:
        """The fault of these episodes of one element."""
        elements, starts, ends = self.elements[own], self.starts[own], self.ends[own]
        start, end, nats = int(starts.min()), int(ends.max()), float(self.nats[own].sum())
        shift, scope = (
            float(self.shifts[own[(ends - starts).argmax()]]),
            terms_naming(self.panel, [int(elements[0])]) or (),
        )
        if covered((1, end), 0 * starts, starts, ends).sum() < 0.7 * (end - start):
            return self._recurring(scope, joined(spans_of(elements, starts, ends)), shift, nats)
        terms, spans = (*scope, *self.clock.during(start, end)), spans_of(elements[:1], start, end)
        return Fault(terms, spans, self.kind(shift, end, own), shift, nats, self.silent)

    def loss(self, shift: Grid) -> Grid:
        """What a period with this shift loses, as a multiple of what was expected."""
        return np.ones_like(shift)

    def gains(self, start: int, end: int, shift: float, asked: Grid | None = None) -> Grid:
        """For every element, the nats by which it speaks for being hit at that time; -1 for one that is not `asked`."""
        raise NotImplementedError

    def kind(self, shift: float, end: int, own: Grid) -> FaultKind:
        """`own` picks its episodes."""
        raise NotImplementedError

    def window(self, members: Grid, own: Grid) -> tuple[int, int]:
        """When a fault of these elements began and ended. `own` marks their episodes."""
        return int(median(self.starts[own])), int(median(self.ends[own]))

    def _group(self, near: Grid, seed: int) -> None:
        start, end, shift = int(self.starts[seed]), int(self.ends[seed]), median(self.shifts[near])
        elements, seeds = self.panel.at((start + end) // 2), np.zeros(self.panel.size, bool)
        seeds[self.elements[near]] = True
        others = self.gains(start, end, shift, self.namer.around(seeds) & ~seeds)
        gains = np.where(seeds, self.namer.sure, others * ~self.taken(start, end))
        apart = np.maximum(np.abs(self.starts - start), np.abs(self.ends - end))
        at_once = near & (apart <= max(AT_ONCE, 0.02 * (end - start)))
        together = self._beyond_chance(at_once, near, start, end)
        changed = np.isin(np.arange(len(seeds)), self.elements[at_once])
        name = self.namer.best(elements, gains, seeds, together=changed if together else None)
        if name is None and 1 < near.sum() <= 8:
            name = self.namer.best(elements, gains, np.arange(len(seeds)) == self.elements[seed])
        if name and not name.members[self.elements[near]].any():
            name = None
        significant = self.episodes[SIGNIFICANT].filter(near).any()
        named = name.members[self.elements[at_once]].mean() if name else 0
        if name and ((significant and not together) or named >= MOST_OF_THEM):
            own = near & name.members[self.elements]
            self._take_rule(name.terms, own, self.window(name.members, own), gains @ name.members - name.cost)
        elif together and significant:
            hit = changed | (seeds & (at_once.sum() > 8)) | (name.members if name and named > 0.5 else False)
            own = near & hit[self.elements]
            terms = self.namer.covering(elements, hit)
            terms = terms_naming(self.panel, np.flatnonzero(hit).tolist()) if terms is None else terms
            if terms is not None:
                self._take_rule(terms, own, self.window(hit, own), 0)

    def _take_rule(self, scope: tuple[Term, ...], own: Grid, window: tuple[int, int], nats: float) -> None:
        terms, shift = timed(scope, *window, self.clock), median(self.shifts[own])
        kind = self.kind(shift, window[1], own)
        self.take(Fault(terms, self.panel.select(terms), kind, shift, nats + self.nats[own].sum(), self.silent))

    def taken(self, start: int, end: int) -> Grid:
        """The elements that other faults hold for much of that time, and that therefore say nothing of this one."""
        periods = np.zeros(self.panel.size)
        for fault in self.faults:
            elements, starts, ends = fault.spans.to_numpy().T
            np.add.at(periods, elements, (np.minimum(ends, end) - np.maximum(starts, start)).clip(0))
        return periods > 0.3 * (end - start)

    def _beyond_chance(self, at_once: Grid, near: Grid, start: int, end: int) -> bool:
        """Whether so many unrelated episodes would seldom share a start and an end, given those that are `near`."""
        count, others = self.namer.sites(self.elements[at_once]), len(self.free)
        leeway = min(2 * AT_ONCE, max(np.ptp(self.starts[at_once]), np.ptp(self.ends[at_once]))) + 1
        same_start = min(1, leeway / self.clock.length) if start > 0 else 0.3
        same_end = min(1, leeway / (end - start)) if end < self.clock.length else 0.5
        others -= at_once.sum() - 2
        around = (near & ~at_once).sum() * leeway / max(4 * AT_ONCE, 2 * NEAR * (end - start))
        due = max(others * same_start * same_end, around)
        expected = math.log(others) + (count - 1) * math.log(due) - math.lgamma(count)
        return count > 1 and expected < math.log(BY_CHANCE)


class SilenceGrouping(Grouping):
    silent = True

    def __init__(self, panel: Panel, namer: Namer, silences: pl.DataFrame) -> None:
        super().__init__(panel, namer, silences.with_columns(pl.lit(2 * ASLEEP).alias(SHIFT)))
        self.rows_missing = self.episodes[ROWS_MISSING].to_numpy()

    def gains(self, start: int, end: int, shift: float, asked: Grid | None = None) -> Grid:
        return np.full(self.panel.size, -2 * self.namer.sure)

    def kind(self, shift: float, end: int, own: Grid) -> FaultKind:
        return "stopped reporting" if self.rows_missing[own].mean() >= 0.5 else "sleeping"


class FallGrouping(Grouping):
    """Here an element without an episode of its own may still speak for a fault: a small cell, in a bad site."""

    def __init__(
        self, panel: Panel, namer: Namer, falls: pl.DataFrame, screened: Parts[Screened], count_model: CountModel
    ) -> None:
        super().__init__(panel, namer, falls)
        self.screened, self.count_model = screened, count_model

    def loss(self, shift: Grid) -> Grid:
        return np.asarray(np.abs(np.expm1(-self.count_model.sign * shift.clip(0.01, 20))))

    def gains(self, start: int, end: int, shift: float, asked: Grid | None = None) -> Grid:
        gains = np.full(self.panel.size, -1.0)
        elements = np.arange(len(gains)) if asked is None else np.flatnonzero(asked)
        results = self.read(spans_of(elements, start, end))
        gains[elements] = self.namer.gains(results.sigmas, results.if_hit(shift))
        return gains

    def kind(self, shift: float, end: int, own: Grid | None = None) -> FaultKind:
        return kind_of(shift, end, self.clock, self.count_model)

    def window(self, members: Grid, own: Grid) -> tuple[int, int]:
        start, end = super().window(members, own)
        agreeing = (np.abs(self.starts[own] - start) <= 1) & (np.abs(self.ends[own] - end) <= 1)
        if agreeing.sum() > 0.6 * members.sum():
            return start, end
        return pooled_window(self.screened, spans_of(np.flatnonzero(members), start, end), start, end)

    def read(self, spans: pl.DataFrame) -> SpanResults:
        return SpanResults.of(self.screened, spans, self.count_model)

    def gather_wide(self, falls: Sequence[WideFall]) -> None:
        """Name the falls that moved the median element. No one element need have an episode."""
        for fall in (fall for fall in falls if fall.shift >= self.count_model.least_shift):
            gains = self.gains(fall.start, fall.end, fall.shift) * ~self.taken(fall.start, fall.end)
            name = self.namer.best(self.panel.at((fall.start + fall.end) // 2), gains, gains > 0, (), gains > 0)
            if name is None or (nats := gains @ name.members - name.cost) < GROUP_NATS + math.log(self.clock.length):
                continue
            if gains @ name.members >= MOST_OF_THEM * gains.clip(0).sum():  # it leaves out few of those that fell
                terms = timed(name.terms, fall.start, fall.end, self.clock)
                kind = self.kind(fall.shift, fall.end)
                self.take(Fault(terms, self.panel.select(terms), kind, fall.shift, nats))

    def gather_changes(self) -> None:
        """Try each new value of an attribute as a cause. A release may reach its cells on different nights."""
        for term, spells in _changes(self.panel):
            shared, whole = self.overlaps(spells)
            own = self.free & (shared >= 0.5 * (self.ends - self.starts))
            cover = np.bincount(self.elements[own], (shared / np.maximum(whole, 1))[own])
            if own.any() and np.median(cover[cover > 0]) < 0.6 and (cover > 0).sum() >= 0.3 * len(spells):
                continue  # they fell, but not when they were changed
            results = self.read(spells)
            telling = own & (shared >= 0.5 * whole)
            shift = median(self.shifts[telling]) if telling.sum() >= 2 else results.shift()
            gains = self.namer.gains(results.sigmas, results.if_hit(shift))
            elements = spells.join(self.panel.states.drop(END), on=[ELEMENT, START], maintain_order="left")
            name = self.namer.best(elements, gains, gains > 0, given=(term,))
            if name is None or shift < self.count_model.least_shift / 3:
                continue
            sigmas = results.sigmas[name.members]
            # The cells of a site wander together, so three of them count as one.
            together = sigmas.mean() * (len(sigmas) / 3) ** 0.5 / max(1, sigmas.std())
            if telling.sum() >= 2 or together >= SIGMAS_FOR_A_CHANGE:
                start, end = spells.filter(name.members).select(pl.min(START), pl.max(END)).row(0)
                terms, kind = (*name.terms, *self.clock.during(start, end)), self.kind(shift, end)
                self.take(Fault(terms, self.panel.select(terms), kind, shift, gains @ name.members - name.cost))


def _scope(fault: Fault) -> tuple[Term, ...]:
    return tuple(term for term in fault.terms if not isinstance(term, During))


def _changes(panel: Panel) -> Iterator[tuple[OneOf, pl.DataFrame]]:
    """Each value that most of its elements were changed to, with the spans in which they have had it since."""
    found = []
    for name in panel.layout.attributes:
        changed = (pl.col(START) > 0) & pl.col(name).ne_missing(pl.col(name).shift())
        counts = panel.states.group_by(name).agg(holders=pl.col(ELEMENT).n_unique())
        counts = counts.join(panel.states.filter(changed).group_by(name).agg(new=pl.col(ELEMENT).n_unique()), on=name)
        often = counts.filter(pl.col("new") >= 2, pl.col("new") >= pl.col("holders") / 2).sort(name)
        found += [(new, OneOf(name, (value,))) for value, _, new in often.iter_rows()]
    for _, term in sorted(found, key=lambda pair: -pair[0])[:MOST_CHANGES]:
        yield term, joined(panel.states.filter(term.selects())).filter(pl.col(START) > 0)


def _pauses(starts: Grid, ends: Grid) -> Grid:
    """The places of those among one element's episodes, in order, that follow a pause which is long beside them."""
    lengths, gaps = ends - starts, starts[1:] - np.maximum.accumulate(ends)[:-1]
    return 1 + np.flatnonzero(gaps > np.maximum(AT_ONCE + 1, 0.2 * np.minimum(lengths[1:], lengths[:-1])))
