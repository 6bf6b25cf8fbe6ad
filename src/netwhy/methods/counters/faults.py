"""A fault (some elements, for some time), and the rule that names it, chosen by minimum description length.

Each element has a *gain*: its log-likelihood ratio for being hit. A rule is worth its elements' gains less the cost of
stating it, so `site = S07` beats a list of its three cells, and `vendor = A` loses by its many healthy ones.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import Daily, During, Near, OneOf, Term, Weekly, metres_from, rule_selects, rule_text
from netwhy.columns import Column
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.count_model import ASLEEP
from netwhy.methods.counters.model import CountModel
from netwhy.methods.counters.panel import ELEMENT, END, START, Panel, joined
from netwhy.stats.frames import numbers
from netwhy.stats.rounding import round_number

FaultKind = Literal["sleeping", "stopped reporting", "lasting change", "passing change", "recurring", "chronic"]
MOST_LISTED = 40  # elements in a rule's text; its terms hold them all
MOST_TERMS, TERMS_TRIED = 5, 7
TERM_COST, AREA_COST = 2.0, 14.0  # nats, beside those that say which value
SUPPORT = 5.0  # nats that the other elements must add to the one that gains most
NEARLY_ALL = 0.95  # of the elements
FEWEST_POSITIONS = 3
MOST_PER_SEED = 300  # elements of a group; a fault that shows in fewer is left to the group's pooled series
LARGEST_SITE = 12  # elements


class Fault(Struct, frozen=True, eq=False):
    terms: tuple[Term, ...]
    spans: pl.DataFrame  # what the terms select; empty where they need a row's own evidence
    kind: str  # a FaultKind
    shift: float  # its loss of quality
    nats: float
    silent: bool = False  # its periods have no value
    id: int | None = None  # of a cause that is known

    @property
    def elements(self) -> int:
        return self.spans[ELEMENT].n_unique()

    @property
    def periods(self) -> int:
        return int((self.spans[END] - self.spans[START]).sum())

    @property
    def flaps(self) -> bool:
        """Whether it recurs at no fixed hours."""
        return self.kind == "recurring" and not any(isinstance(term, Daily | Weekly) for term in self.terms)

    @property
    def longest_pause(self) -> int:
        """In periods in which none of its elements shows it."""
        _, starts, ends = joined(self.spans.with_columns(pl.lit(0).alias(ELEMENT))).to_numpy().T
        return int((starts[1:] - ends[:-1]).max(initial=0))

    @property
    def rule(self) -> str:
        return rule_text([_abridged(term) for term in self.terms])


def kind_of(shift: float, end: int, clock: Clock, count_model: CountModel) -> FaultKind:
    if shift >= ASLEEP and count_model.sign > 0 and not count_model.slope:
        return "sleeping"
    return "lasting change" if end == clock.length else "passing change"


def timed(scope: Sequence[Term], start: int, end: int, clock: Clock) -> tuple[Term, ...]:
    """A rule for these elements and periods. That for all of both still says since when."""
    return (*scope, *clock.during(start, end)) or (During(clock.column, clock.start, None),)


def terms_naming(panel: Panel, elements: Sequence[int]) -> tuple[Term, ...] | None:
    """Terms that name just these elements; None where several columns name an element and no list can."""
    if len(elements) == 1:
        return tuple(OneOf(name, (panel.latest[name][elements[0]],)) for name in panel.layout.element)
    rows = panel.latest[sorted(set(elements))]
    terms = tuple(OneOf(name, tuple(rows[name].unique().sort())) for name in panel.layout.element)
    exact = len(terms) == 1 or panel.latest.select(rule_selects(terms).sum()).item() == len(rows)
    return terms if exact else None


def _abridged(term: Term) -> Term:
    if not isinstance(term, OneOf) or len(term.values) <= MOST_LISTED:
        return term
    return OneOf(term.column, (*term.values[:10], f"and {len(term.values) - 10:,} more"))


class Name(Struct, frozen=True):
    terms: tuple[Term, ...]
    members: Grid  # Boolean, by row of the table of elements
    cost: float


class Namer:
    def __init__(self, panel: Panel, columns: Sequence[Column]) -> None:
        layout = panel.layout
        shared = {*layout.attributes, *(layout.element if len(layout.element) > 1 else ())}
        places = {column.kind: column.name for column in columns if column.name in shared}
        self.position = [places[kind] for kind in ("latitude", "longitude") if kind in places]
        names = [column.name for column in columns if column.name in shared and column.name not in self.position]
        self.costs = {name: math.log(panel.states[name].n_unique()) + TERM_COST for name in names}
        sizes = {name: panel.size / panel.latest[name].n_unique() for name in names}
        site = min(
            (name for name in names if 1.5 <= sizes[name] <= LARGEST_SITE), key=sizes.__getitem__, default=ELEMENT
        )
        self._codes = {name: panel.latest[name].rank("dense").fill_null(0).to_numpy() for name in names}
        self._sites = self._codes.get(site, np.arange(panel.size))
        self._places = [numbers(panel.latest[name]) for name in self.position]
        self.sure = math.log(panel.size) + 2  # the gain of an element that is surely hit: what naming it alone costs

    def sites(self, elements: Grid) -> int:
        """How many of the smallest groups, such as sites, these elements belong to."""
        return len(np.unique(self._sites[elements]))

    def around(self, seeds: Grid) -> Grid:
        """The seeds, and the elements that share a value or an area with them in which they are not a mere trace."""
        near = seeds.copy()
        for codes in self._codes.values():
            near |= (np.bincount(codes, seeds) * MOST_PER_SEED >= np.bincount(codes))[codes]
        if len(self._places) == 2 and (placed := seeds & ~np.isnan(sum(self._places))).sum() >= FEWEST_POSITIONS:
            north, east = self._places
            apart = metres_from(north[placed].mean(), east[placed].mean(), north, east)
            near[np.argsort(apart)[: MOST_PER_SEED * placed.sum()]] = True
        return near

    def gains(self, sigmas: Grid, if_hit: Grid) -> Grid:
        """From how many `sigmas` worse each element is, and would be if it were hit as the others are."""
        due = np.minimum(0.75 * if_hit, 8)
        return np.asarray((sigmas * due - due**2 / 2).clip(-2 * self.sure, self.sure))

    def best(
        self,
        elements: pl.DataFrame,
        gains: Grid,
        seeds: Grid,
        given: tuple[Term, ...] | None = None,
        together: Grid | None = None,
    ) -> Name | None:
        """The rule that is worth most, among those that hold for many of the `seeds`.

        All elements meet the `given` terms, which may then be the whole rule. A term may list several values if each of
        them has one of the elements that are known to have changed `together`.
        """
        singles = sorted(self._shared_values(elements, seeds), key=lambda name: -gains[name.members].mean())
        names = [*self._areas(elements, gains, seeds)]
        for size in range(given is None, MOST_TERMS - len(given or ()) + 1):
            for some in combinations(singles[:TERMS_TRIED], size):
                members = np.logical_and.reduce([np.ones(len(elements), bool), *(name.members for name in some)])
                terms = tuple(name.terms[0] for name in some)
                names.append(Name((*(given or ()), *terms), members, sum(name.cost for name in some)))
        if not names:
            return None
        best = max(names, key=partial(_worth, gains=gains))
        if together is not None and together.sum() > 1:
            for _ in range(2):
                best = max(
                    [best, *self._with_sets(best.terms, elements, gains, together)], key=partial(_worth, gains=gains)
                )
        if not best.members.any():
            return None
        if best.members.all():
            best = replace(best, terms=given or ())
        own = gains[best.members]
        return best if own.sum() - own.max() >= SUPPORT and own.sum() > best.cost + 2 else None

    def covering(self, elements: pl.DataFrame, hit: Grid) -> tuple[Term, ...] | None:
        """The shortest list of one attribute's values that holds just the elements that are hit: a few whole sites."""
        if hit.mean() >= NEARLY_ALL:
            return ()
        terms = [OneOf(name, tuple(elements[name].filter(hit).drop_nulls().unique().sort())) for name in self.costs]
        exact = [term for term in terms if 0 < len(term.values) < hit.sum() and (_holds(elements, term) == hit).all()]
        return (min(exact, key=lambda term: len(term.values)),) if exact else None

    def _with_sets(self, terms: Sequence[Term], elements: pl.DataFrame, gains: Grid, together: Grid) -> Iterator[Name]:
        """For each attribute, the set of its values that is worth most, beside the other terms or alone."""
        listing = [term for term in terms if isinstance(term, OneOf)]
        for name, cost in self.costs.items():
            codes = elements[name].rank("dense").fill_null(0).to_numpy()
            for others in dict.fromkeys([tuple(term for term in listing if term.column != name), ()]):
                inside = elements.select(rule_selects(others)).to_series().to_numpy() if others else codes >= 0
                sums, known = (np.bincount(codes, grid * inside) for grid in (gains, together))
                # One element that is hit does not bring in its whole site.
                chosen = (sums - self.sure * (np.bincount(codes, inside) > 1) > 0) & (sums > cost) & (known > 0)
                chosen[0] = False
                if chosen.sum() > 1 and len(others) < MOST_TERMS:
                    values = OneOf(name, tuple(elements[name].filter(chosen[codes]).unique().sort()))
                    spent = cost * chosen.sum() + sum(self.costs[term.column] * len(term.values) for term in others)
                    yield Name((*others, values), inside & chosen[codes], spent)

    def _shared_values(self, elements: pl.DataFrame, seeds: Grid) -> Iterator[Name]:
        for name, cost in self.costs.items():
            common = elements[name].filter(seeds).drop_nulls().mode().sort()
            if len(common) and not (members := _holds(elements, term := OneOf(name, (common[0],)))).all():
                yield Name((term,), members, cost)

    def _areas(self, elements: pl.DataFrame, gains: Grid, seeds: Grid) -> Iterator[Name]:
        if len(self.position) < 2:
            return
        north, east = (numbers(elements[name]) for name in self.position)
        inside = seeds & ~np.isnan(north + east)
        for _ in range(3):
            if len(np.unique(north[inside] + 1j * east[inside])) < FEWEST_POSITIONS:
                return
            latitude, longitude = (round(float(side[inside].mean()), 4) for side in (north, east))
            apart = metres_from(latitude, longitude, north, east)
            order = np.argsort(apart)[: np.count_nonzero(~np.isnan(apart))]
            metres = apart[order]
            sums = np.where(np.diff(metres) > 0, gains[order].cumsum()[:-1], -np.inf)
            edge = int(sums.argmax())
            radius = round_number(float(metres[edge]), float(metres[edge + 1]), near=float(metres[edge]))
            area = Near(self.position[0], self.position[1], latitude, longitude, radius)
            members = _holds(elements, area)
            yield Name((area,), members, AREA_COST)
            inside = (apart < 1.5 * radius) & (gains > 1)


def _worth(name: Name, gains: Grid) -> float:
    return round(float(gains @ name.members - name.cost), 3)


def _holds(elements: pl.DataFrame, term: Term) -> Grid:
    return elements.select(rule_selects([term])).to_series().to_numpy()
