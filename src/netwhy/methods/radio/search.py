"""Where a symptom gathers: Kulldorff's scan statistic, with a Bernoulli model, over cells, rooms and circles.

Samples a second apart say the same thing twice, so the unit is one visit to one square, or a few hours of one cell's
counters. A visit counts with the share of its rows that show the symptom. The best candidate is taken, and the search
goes on among the other rows.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.columns.kpi import Scale
from netwhy.methods.radio.overshooting import overshooting_cells
from netwhy.methods.radio.sites import JoinedSites
from netwhy.methods.radio.symptoms import Symptom, Symptoms
from netwhy.stats.binomial import g_test, own_share_ratio
from netwhy.stats.frames import codes, numbers
from netwhy.stats.robust import Floats, Ints, Mask, correlation, distinct, quantiles, ranks

FALSE_ALARMS = 0.01  # for each symptom, in a network where it is scattered
LEAST_EXCESS = 0.1  # of a share, over the share elsewhere
LEAST_LOSS, LEAST_Z = 0.1, 2  # about a tenth of the KPI, and in standard errors
FEWEST_ROWS, FEWEST_GATHERED, MOST_FOR_A_SYMPTOM = 3, 5, 30
SQUARE_M = 50
RADII = np.array([1.5, 2.5, 4, 6, 10, 16, 25, 40])  # in squares
_RINGS = (RADII**2).searchsorted(np.arange(RADII[-1] ** 2 + 1))  # by squared distance
MOST_CENTRES = 250
GAP_SQUARES = 1.5  # squares this near each other adjoin
VISIT_S, PERIOD_S = 300, 4 * 3600

c = pl.col


class Gathering(Struct, frozen=True):
    """Rows of one operator that show one symptom, and belong together."""

    symptom: Symptom
    rows: Mask
    nats: float  # beyond what the search itself is worth
    chance: float = 0  # the share that shows it elsewhere
    suspects: tuple[str, ...] = ()
    room: str | None = None
    placed: bool = False  # its rule is a circle around its rows


class _Circles:
    """Circles of several sizes, around the squares in which a symptom is most frequent."""

    def __init__(self, square: Ints, centres: np.ndarray, shown: Floats, asked: Floats, size: float) -> None:
        self.square, self.count, self.centres, self.reach = square, len(centres), centres, GAP_SQUARES * size
        hits, visits = (np.bincount(square, weights, self.count + 1)[:-1] for weights in (shown, asked))
        _, block = np.unique(np.round(centres / (4 * size)), return_inverse=True)
        self.mostly = (2 * hits >= visits) & (hits > 0)
        excess = hits - visits * hits.sum() / max(visits.sum(), 1e-9)
        order = np.argsort(-(np.bincount(block, excess)[block] + excess), kind="stable")
        self.tried = len(chosen := order[hits[order] > 0])
        east, north = (np.rint((axis - axis.min()) / size).astype(np.float32) for axis in (centres.real, centres.imag))
        chosen = chosen[:MOST_CENTRES, None]
        apart = (east[chosen] - east) ** 2 + (north[chosen] - north) ** 2  # squared, in squares
        centre, self.member = np.divmod(near := np.flatnonzero(apart <= RADII[-1] ** 2), self.count)
        self.ring = centre * len(RADII) + _RINGS[apart.take(near).astype(np.intp)]
        self.size = len(apart) * len(RADII)

    def sums(self, weights: Floats) -> Floats:
        by_square = np.bincount(self.square, weights, self.count + 1)
        return np.bincount(self.ring, by_square[self.member], self.size).reshape(-1, len(RADII)).cumsum(axis=1).ravel()

    def rows(self, circle: int) -> Mask:
        inside = np.zeros(self.count + 1, bool)
        inside[self.member[(self.ring <= circle) & (self.ring >= circle - circle % len(RADII))]] = True
        # A stretch of road does not end where a circle does.
        edge = np.flatnonzero(inside[:-1] & self.mostly)
        while len(edge):
            beyond = np.flatnonzero(self.mostly & ~inside[:-1])
            edge = beyond[(np.abs(self.centres[beyond, None] - self.centres[edge]) <= self.reach).any(axis=1)]
            inside[edge] = True
        return inside[self.square]


class _Labels:
    """Groups of rows by name. A row may speak for two, as a handover does."""

    def __init__(self, columns: list[pl.Series]) -> None:
        together = pl.concat(columns)
        self.names = together.drop_nulls().unique().sort()
        self.lines = codes(together, self.names).reshape(len(columns), -1)
        self.tried = len(self.names)

    def sums(self, weights: Floats) -> Floats:
        return np.asarray(sum(np.bincount(line, weights, self.tried + 1)[:-1] for line in self.lines))

    def rows(self, label: int) -> Mask:
        return np.asarray((self.lines == label).any(axis=0))


def _against_the_rest(
    hits: Floats, visits: Floats, all_hits: float, all_visits: float, symptom: Symptom, is_fair: bool
) -> tuple[Floats, Floats]:
    """For each candidate: the rate elsewhere, and the nats for its own being another."""
    other_hits, other_visits = all_hits - hits * is_fair, all_visits - visits * is_fair
    rate = np.clip((other_hits + 1) / (other_visits + 2), *symptom.usual_rate)
    nats = own_share_ratio(hits, visits, rate)
    if not is_fair:
        return rate, nats
    # The rate elsewhere is an estimate too, and a poor one where a candidate leaves little out.
    both = g_test(hits, visits, other_hits, other_visits)
    return rate, np.where(rate < symptom.usual_rate[1], np.minimum(nats, both), nats)


class Search:
    """Over one operator's measurements. Those that are not `fair` were added for their cell, and set no usual rate."""

    def __init__(
        self, rows: pl.DataFrame, symptoms: Symptoms, scale: Scale, sites: JoinedSites | None, of_counters: bool
    ) -> None:
        self.rows, self.symptoms, self.scale, self.sites, self.of_counters = rows, symptoms, scale, sites, of_counters
        self.free = rows["open"].to_numpy().copy()
        self.fair, self.observed = rows["fair"].to_numpy(), numbers(rows["observed"])
        self.quality = scale.quality(self.observed)
        self.left_unlisted: list[str] = []
        self.size, self.centres = 0.0, np.empty(0, complex)
        self.square = np.zeros(len(rows), np.intp)
        if symptoms.has("north") and not of_counters and rows["north"].count():
            self._lay_squares()

    @cached_property
    def block(self) -> Ints:
        """Each row's block of four squares, which is about as far as shadowing reaches; -1 without a position."""
        return np.append(
            np.unique(np.floor(self.centres.view(float) / (2 * self.size)).view(complex), return_inverse=True)[1], -1
        )[self.square]

    @cached_property
    def visit(self) -> Ints:
        clock = c("seconds") if self.symptoms.has("seconds") else 10 * c("row").cast(pl.Float64)
        if not self.size:
            return self._numbered(
                "phone", "cell", clock // (PERIOD_S if self.of_counters and self.symptoms.has("seconds") else 10)
            )
        block = pl.lit(pl.Series("block", self.block))
        return self._numbered(
            "phone", "cell", block, (clock // pl.when(block < 0).then(10).otherwise(VISIT_S)).alias("window")
        )

    def _numbered(self, *keys: str | pl.Expr) -> Ints:
        return self.rows.select(pl.struct(*keys).hash().rank("dense")).to_series().to_numpy()

    def _lay_squares(self) -> None:
        points = numbers(self.rows["east"]) + 1j * numbers(self.rows["north"])
        placed = ~np.isnan(points)
        extent = max(np.ptp(quantiles(axis[placed], [0.01, 0.99])) for axis in (points.real, points.imag))
        self.size = min(SQUARE_M, max(extent / 40, 3)) if self.symptoms.has("latitude") else extent / 40 or 1
        across = np.floor(points[placed].real / self.size) * 2**26 + np.floor(points[placed].imag / self.size)
        _, first, square = np.unique(across, return_index=True, return_inverse=True)
        self.centres = (np.floor(points[placed][first].view(float) / self.size) + 0.5).view(complex) * self.size
        self.square = np.full(len(points), len(first))
        self.square[placed] = square

    def run(self, symptoms: list[Symptom]) -> list[Gathering]:
        tests = [(one.shown if one.configured else one.shown & c("missed"), one.asked) for one in symptoms]
        flags = self.rows.with_columns(
            test.fill_null(False).alias(f"{n} {side}") for n, pair in enumerate(tests) for side, test in enumerate(pair)
        )
        found: list[Gathering] = []
        for number, symptom in enumerate(symptoms):
            shown, asked = (flags[f"{number} {side}"].to_numpy() & self.free for side in (0, 1))
            if np.count_nonzero(shown) >= FEWEST_ROWS:
                by_geometry = symptom.name == "far" and not self.symptoms.limits.far_m
                own = list(
                    self._overshooting(symptom, shown, found)
                    if by_geometry
                    else self._gatherings(symptom, shown, asked)
                )
                found += self._by_site(own) if symptom.name == "misplaced" else own
        return found

    def _overshooting(self, symptom: Symptom, shown: Mask, found: list[Gathering]) -> Iterator[Gathering]:
        assert self.sites
        turned = {cell for one in found for cell in one.suspects if one.symptom.name == "misplaced"}
        placed = self.block >= 0
        for cell, nats in overshooting_cells(self.rows.filter(placed), self.block[placed], self.sites.database).items():
            rows = shown & self.rows["intruder"].eq_missing(cell).to_numpy()
            gathering = Gathering(symptom, rows, nats, symptom.usual_rate[0], (cell,))
            if nats < 0 or cell in turned or np.count_nonzero(rows) < FEWEST_ROWS:
                continue
            # The harm that it does there is evidence too.
            if nats >= -math.log(FALSE_ALARMS) or self._shortfall(gathering) > LEAST_Z:
                self.free &= ~rows
                yield gathering

    def _gatherings(self, symptom: Symptom, shown: Mask, asked: Mask) -> Iterator[Gathering]:
        visit = (
            self._numbered("cell", pl.lit(pl.Series("block", self.block)))
            if symptom.fixed and self.size
            else self.visit
        )
        if symptom.brief:
            asked = asked & (shown | (np.bincount(visit, shown & asked) == 0)[visit])
        visits = asked / np.maximum(np.bincount(visit, asked), 1)[visit] / symptom.dependence
        everything = np.count_nonzero(shown)
        ways = self._ways(symptom, shown * visits, visits)
        pending, found = shown.copy(), 0
        while best := self._best(symptom, ways, visits, shown):
            gathering, inside = best
            visits = visits * ~inside
            rows = inside & pending
            pending &= ~inside
            if symptom.kind == "fallback" and 4 * np.count_nonzero(rows) < everything:
                break  # lesser places are listed with the technology as a whole
            if self._holds(gathering := replace(gathering, rows=rows)):
                if (found := found + 1) > MOST_FOR_A_SYMPTOM:
                    self.left_unlisted.append(f"causes of {symptom.kind}")
                    return
                self.free &= ~rows
                yield gathering
        rest = Gathering(symptom, shown & self.free, 0)
        if self._is_general(symptom, rest.rows, visits) and (z := self._shortfall(rest)) >= 2 * LEAST_Z:
            self.free &= ~rest.rows
            yield replace(rest, nats=z**2 / 2)

    def _is_general(self, symptom: Symptom, rows: Mask, visits: Floats) -> bool:
        """Whether the rows that gather nowhere are one cause all the same: a technology, or a setting of every cell."""
        if symptom.name == "bounce":
            hits, usual = float(visits @ rows), symptom.usual_rate[1]
            nats = own_share_ratio(hits, visits.sum(), usual)
            return bool(hits > usual * visits.sum() and nats >= -math.log(FALSE_ALARMS))
        if symptom.name == "without 5G":  # a fallback only if a phone is seen to go back and forth
            return self.symptoms.has("handover")
        return symptom.name == "legacy" or symptom.gathers == "anywhere"

    def _ways(self, symptom: Symptom, hits: Floats, visits: Floats) -> dict[str, _Circles | _Labels]:
        if symptom.gathers == "anywhere":
            return {}
        cells = [self.rows.select(own).to_series() for own in symptom.cells(self.symptoms.columns)]
        ways: dict[str, _Circles | _Labels] = {"cell": _Labels(cells)}
        if symptom.gathers == "by place" and self.size:
            ways["circle"] = _Circles(self.square, self.centres, hits, visits, self.size)
        elif symptom.gathers == "by place" and self.symptoms.has("room"):
            ways["room"] = _Labels([self.rows["room"]])
        if symptom.kind == "fallback" and len(ways) > 1:
            del ways["cell"]  # every cell of the older technology would be one
        return ways

    def _best(
        self, symptom: Symptom, ways: dict[str, _Circles | _Labels], visits: Floats, shown: Mask
    ) -> tuple[Gathering, Mask] | None:
        hits = visits * shown
        all_hits, all_visits = hits @ self.fair, visits @ self.fair
        best: tuple[Gathering, Mask] | None = None
        for name, way in ways.items():
            if not way.tried:
                continue
            own_hits, own_visits = way.sums(hits), way.sums(visits)
            rate, nats = _against_the_rest(own_hits, own_visits, all_hits, all_visits, symptom, bool(self.fair.all()))
            share = own_hits / np.maximum(own_visits, 1e-9)
            nats -= math.log(way.tried * (len(RADII) if name == "circle" else 1))
            nats[(share < symptom.least_share) | (share < rate + LEAST_EXCESS)] = -np.inf
            top = int(nats.argmax())
            if nats[top] >= (best[0].nats if best else -math.log(FALSE_ALARMS)):
                label = way.names[top] if isinstance(way, _Labels) else None
                cells, room = ((label,), None) if label is not None and name == "cell" else ((), label)
                found = Gathering(symptom, shown, float(nats[top]), float(rate[top]), cells, room, name == "circle")
                best = found, way.rows(top)
        return best

    def _shortfall(self, gathering: Gathering) -> float:
        """By how many standard errors its KPI is worse than in the rows that are left; 0 where it matters little."""
        others = self.free & self.fair & ~gathering.rows
        if min(np.count_nonzero(gathering.rows), np.count_nonzero(others)) < FEWEST_ROWS:
            return 0
        if self._loss(self.observed, gathering.rows, others) < LEAST_LOSS:
            return 0
        error = self.quality[others].std() / math.sqrt(len(distinct(self.visit[gathering.rows])))
        z = float((self.quality[others].mean() - self.quality[gathering.rows].mean()) / (error + 1e-9))
        # A few visits prove little by themselves, but the whole table has shown what such conditions cost.
        is_expected = self._loss(numbers(self.rows["expected"]), gathering.rows, others) >= LEAST_LOSS
        return max(z, LEAST_Z) if is_expected else z

    def _loss(self, kpi: Floats, rows: Mask, others: Mask) -> float:
        usual, own = self.scale.quality(np.array([kpi[others].mean(), kpi[rows].mean()]))
        return float(usual - own)

    def _holds(self, gathering: Gathering) -> bool:
        """Whether it costs something, and nothing speaks for another mechanism."""
        name = gathering.symptom.name
        if np.count_nonzero(gathering.rows) < FEWEST_GATHERED:
            return False
        if not gathering.symptom.configured and self._shortfall(gathering) < LEAST_Z:
            return False
        if name not in ("unheard", "few blocks", "distant", "unexplained"):
            return True
        own = self.rows.filter(gathering.rows)
        if name == "unheard":
            heard = (self.rows["heard"].to_numpy() == own["planned_cell"][0]).any()
            return not heard and gathering.chance < 0.5
        if name == "few blocks":
            return not is_capped(own, self.rows)
        if name == "distant":
            return self.of_counters or self._has_nearer_cell(gathering.rows, own)
        return not (self.symptoms.has("clash") and own["clash"].count() >= 0.8 * len(own))

    def _has_nearer_cell(self, rows: Mask, own: pl.DataFrame) -> bool:
        """A cell that serves from afar overshoots only if another serves the same streets from nearby."""
        if not self.size or self.symptoms.limits.far_m:
            return bool(self.symptoms.limits.far_m)
        squares = distinct(self.square[rows & (self.square < len(self.centres))])[:MOST_CENTRES]
        around = np.append((np.abs(self.centres[:, None] - self.centres[squares]) <= 4 * self.size).any(axis=1), False)
        others = self.rows["distance"].filter(pl.Series(around[self.square]) & (self.rows["cell"] != own["cell"][0]))
        return bool((others < numbers(own["distance"]).mean() / 2).sum() >= max(FEWEST_ROWS, len(others) / 2))

    def _by_site(self, found: list[Gathering]) -> list[Gathering]:
        """Crossed feeders are one fault of two or three cells."""
        sites: dict[float, Gathering] = {}
        for one in found:
            site = self.rows["site"][int(one.rows.argmax())]
            if first := sites.get(site):
                one = replace(
                    first,
                    rows=first.rows | one.rows,
                    suspects=first.suspects + one.suspects,
                    nats=first.nats + one.nats,
                )
            sites[site] = one
        return list(sites.values())


def is_capped(own: pl.DataFrame, network: pl.DataFrame) -> bool:
    """Whether a cell grants few blocks because little data reaches it, as behind a narrow backhaul link.

    A congested cell shares out its blocks whatever the channel. Under a cap on the rate, a better channel needs fewer
    of them, and the queue that builds before the link delays every cell of the site.
    """
    if "sinr" in own.columns and len(pairs := own.select("blocks", "sinr").drop_nulls()) >= 10:
        follows = correlation(ranks(numbers(pairs["blocks"])), ranks(numbers(pairs["sinr"])))
        if follows < -max(0.4, 2 / math.sqrt(len(pairs))):
            return True
    few, usual = (rows.select(pl.median("blocks")).item() for rows in (own, network))
    if "site" in own.columns and own["site"].count() and few is not None:
        siblings = network.filter(c("site") == own["site"].max(), ~c("cell").is_in(own["cell"].implode()))["blocks"]
        if siblings.count() >= 10:
            return bool(2 * (siblings < (few + usual) / 2).sum() > siblings.count())
    if "delay" not in own.columns:
        return False
    slow, quick = (rows.select(pl.median("delay")).item() or 0 for rows in (own, network))
    return bool(slow > 3 * quick > 0)
