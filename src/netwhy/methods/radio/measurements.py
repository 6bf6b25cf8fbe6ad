"""A log's rows in the terms of radio engineering, under the same names whichever tool wrote them.

Always there are: row, draw, observed, expected, cause, missed, operator, phone, generation, cell, carrier, and the
limits `weak`, `poor`, `late` and `busy` that hold for the row. The others are there where the log allows:

    seconds, latitude, longitude, north, east     when and where; the last two in metres, or an indoor plan's unit
    signal, sinr, quality, blocks, load, noise, speed, delay, width, room, pci, failure, distance
    stronger, rival        by how much the strongest neighbour beats the serving cell, and its name
    rivals, other_stronger how many cells of other sites compete, and by how much the strongest of them beats it
    clash                  a competing cell whose PCI conflicts with the serving one's
    sir                    the serving level over the sum of the others and the noise
    site, aside, misplaced, planned, planned_heard, intruder, reach, tilted, above     from a site database
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from netwhy.causes.radio import RadioLimits
from netwhy.causes.study import CAUSE, DRAW, EXPECTED, FILE, OBSERVED, ROW
from netwhy.causes.terms import METRES_PER_DEGREE, metres_per_degree_east
from netwhy.causes.whereabouts import are_numbered_within
from netwhy.methods.radio.layout import (
    GSM,
    LTE,
    NR,
    UMTS,
    WIFI,
    RadioLayout,
    Receiver,
    generation_of,
    spaced,
)
from netwhy.methods.radio.sites import NO_CELL, JoinedSites, SiteDatabase
from netwhy.stats.frames import matrix, numbers
from netwhy.stats.robust import Floats, Ints, Mask

# The usual limits, by technology. docs/radio.md gives their sources.
WEAK_DBM = {WIFI: -70, GSM: -103, UMTS: -105, LTE: -105, NR: -110}
POOR_SINR_DB = {WIFI: 15, LTE: 0, NR: 0}
POOR_QUALITY_DB = {UMTS: -14, LTE: -17, NR: -19}
LATE_DB, WIFI_LATE_DB = 6, 8
BUSY_PCT, WIFI_BUSY_PCT = 80, 75
PCI_MODULUS = {LTE: 3, NR: 30}  # PCIs with the same remainder put their reference signals on the same resources
THERMAL_DBM = -123  # in 15 kHz, with a phone's noise figure of 9 dB: 3GPP TR 36.814, table A.2.1.1-2
UNHEARD_DB = 25  # the cells that a phone does not report are taken to add up to this much below the serving one
TIMING_STEP_M = {GSM: 553.5, UMTS: 234.0, LTE: 78.12, NR: 39.06}
FAR_SPACINGS = 1.5  # a cell that serves this many site spacings away has passed the first ring of sites
INTRUDING_DB = 10  # a cell within this of the serving one keeps SINR from being good
ASIDE_DEGREES = 75  # a sector's edge lies at 60
NEAR_MAST_M = 50  # nearer than this, a bearing says nothing
_RANGES = {
    "signal": (-156, -15), "sinr": (-40, 70), "quality": (-43, 0), "pci": (0, 1007), "blocks": (0, 2200),
    "noise": (-140, -40), "speed": (0, 600), "load": (0, 100), "ta": (0, 200_000),
    "latitude": (-90, 90), "longitude": (-180, 180),
}  # fmt: skip
_FAILURE = r"(?i)(\bho\b|hand.?over|roam).*fail|\brlf\b|radio.?link.?fail|re.?establish"

Read = Callable[[str], pl.Expr]


def serving_field(layout: RadioLayout, key: str, read: Read = pl.col) -> pl.Expr:
    """A field as numbers, without the values that stand for none. A carrier that has a name is a gap."""
    if key in layout.columns:
        values = _valid(read(layout.columns[key]), key)
        if key not in ("latitude", "longitude"):
            return values
        north, east = (_valid(read(layout.columns[axis]), axis) for axis in ("latitude", "longitude"))
        return pl.when(north.abs() + east.abs() > 0).then(values)  # 0, 0 is what receivers log before their first fix
    return _of_active(layout, read, lambda one: _valid(read(one.serving[key]), key) if key in one.serving else None)


def _valid(values: pl.Expr, key: str) -> pl.Expr:
    values = (
        values.cast(pl.String).cast(pl.Float64, strict=False)
        if key == "carrier"
        else values.cast(pl.Float64, strict=False)
    )
    return pl.when(values.is_between(*_RANGES[key])).then(values) if key in _RANGES else values


def _of_active(
    layout: RadioLayout, read: Read, value: Callable[[Receiver], pl.Expr | None], kind: type[pl.DataType] = pl.Float64
) -> pl.Expr:
    """The value of the newest technology that has a signal in the row."""
    *newer, chosen = (pl.lit(None, kind) if (own := value(one)) is None else own for one in layout.receivers)
    for one, own in reversed(list(zip(layout.receivers, newer, strict=False))):
        chosen = pl.when(_valid(read(one.serving["signal"]), "signal").is_not_null()).then(own).otherwise(chosen)
    return chosen


def label(values: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """A name as text. Cell 7 is the same cell in a file that stores it as 7.0, and -1 is none."""
    if not kind.is_numeric():
        return values.cast(pl.String)
    return pl.when(values >= 0, values != 2**31 - 1).then(values.cast(pl.Int64, strict=False)).cast(pl.String)


@dataclass(frozen=True)
class Measurer:
    """Turns any part of one table into measurements."""

    layout: RadioLayout
    limits: RadioLimits
    sites: JoinedSites | None
    held: Mapping[str, str]  # the names under which the study keeps the columns that it would have dropped
    generations: Mapping[str, int]  # by the values of the column that names the technology
    cell_columns: list[str]
    latitude: float  # about the middle of the log
    load_scale: float  # 100 where the load is a fraction

    @classmethod
    def of(
        cls,
        layout: RadioLayout,
        limits: RadioLimits,
        sites: JoinedSites | None,
        held: Mapping[str, str],
        sample: pl.DataFrame,
    ) -> "Measurer":
        named = layout.columns
        values = sample[named["technology"]].drop_nulls().unique().cast(pl.String) if "technology" in named else ()
        cell = list(filter(None, [named.get("cell")]))
        if cell and (site := named.get("site")) and are_numbered_within(sample, site, cell[0]):
            cell = [site, *cell]
        middle = sample.select(serving_field(layout, "latitude").median()).item() if "latitude" in named else 0
        fraction = "load" in named and sample[named["load"]].le(1).all()
        generations = {value: generation_of(value) for value in values}
        return cls(layout, limits, sites, held, generations, cell, round(middle or 0), 100 if fraction else 1)

    def read(self, name: str) -> pl.Expr:
        return pl.col(self.held.get(name, name))

    def measure(
        self, part: pl.DataFrame, among: pl.Expr | None = None, further: Mapping[str, pl.Expr] = {}
    ) -> pl.LazyFrame:
        """Lazy, since most uses need a few of the columns."""
        rows = self.plain(part, among, further)
        if not self.sites and not any(one.neighbours for one in self.layout.receivers):
            return rows
        frame = rows.collect()
        return frame.with_columns(**_Cells(frame, self).columns()).drop(r"^(level|pci|id|channel)\d$").lazy()

    def plain(
        self, part: pl.DataFrame, among: pl.Expr | None = None, further: Mapping[str, pl.Expr] = {}
    ) -> pl.LazyFrame:
        """Without what takes the neighbours or the site database."""
        kinds = part.schema
        judged = {"expected": EXPECTED, "cause": CAUSE, "draw": DRAW, "row": ROW, "observed": OBSERVED}
        columns = {key: pl.col(name) for key, name in judged.items() if name in kinds}
        columns |= self._numbers() | self._labels(kinds) | self._heard() | {"missed": pl.lit(True)} | dict(further)
        rows = part.lazy() if among is None else part.lazy().filter(among)
        return rows.select(**columns).with_columns(**self._derived(set(columns)))

    def _numbers(self) -> dict[str, pl.Expr]:
        layout, named = self.layout, self.layout.columns
        keys = ("signal", "sinr", "quality", "blocks", "pci", "load", "noise", "speed", "delay", "width", "ta")
        keys += ("latitude", "longitude", "too_early", "too_late")  # type: ignore[assignment]
        found = {key: serving_field(layout, key, self.read) for key in keys if layout.name_of(key)}
        found["channel"] = serving_field(layout, "carrier", self.read)
        if "time" in named:
            found["seconds"] = self.read(named["time"]).dt.epoch("ms") / 1000
        if "latitude" in named:
            found["north"] = found["latitude"] * METRES_PER_DEGREE
            found["east"] = found["longitude"] * metres_per_degree_east(self.latitude)
        elif "x" in named and "y" in named:
            found["east"], found["north"] = (serving_field(layout, axis, self.read) for axis in "xy")
        if "speed" in named:
            unit = spaced(named["speed"])
            found["speed"] *= 3.6 if re.search(r"\b(m s|ms|mps)\b", unit) else 1.609 if "mph" in unit else 1
        if "load" in named:
            found["load"] *= self.load_scale
        return found

    def _labels(self, kinds: pl.Schema) -> dict[str, pl.Expr]:
        layout, named = self.layout, self.layout.columns

        def text(name: str | None) -> pl.Expr | None:
            return label(self.read(name), kinds[self.held.get(name, name)]) if name else None

        def own(key: str) -> pl.Expr:
            return _of_active(layout, self.read, lambda one: text(one.serving.get(key)), pl.String)

        generation = _of_active(layout, self.read, lambda one: pl.lit(one.generation, pl.Int8))
        if self.generations:
            known = {value: number for value, number in self.generations.items() if number}
            said = (
                self.read(named["technology"]).cast(pl.String).replace_strict(known, default=None, return_dtype=pl.Int8)
            )
            generation = pl.coalesce(said, generation)
        cell = [pl.concat_str(map(text, self.cell_columns), separator=" / ")] if self.cell_columns else []
        found = {key: one for key in ("room", "source", "target") if (one := text(named.get(key))) is not None}
        found |= {
            "operator": pl.lit("") if (operator := text(named.get("operator"))) is None else operator.fill_null(""),
            "phone": pl.struct(FILE, *map(self.read, layout.phones)).hash() if FILE in kinds else pl.lit(0, pl.UInt64),
            "generation": generation,
            "cell": pl.coalesce(*cell, own("pci")),
            "carrier": own("carrier").fill_null(""),
        }
        if self.sites:
            found["key"] = self.read(self.sites.key)
        if "event" in named:
            found["failure"] = self.read(named["event"]).cast(pl.String).str.contains(_FAILURE).fill_null(False)
        return found

    def _heard(self) -> dict[str, pl.Expr]:
        """level0, pci0, id0 and channel0 for the first neighbour, and so on."""

        def entry(number: int, key: str, one: Receiver) -> pl.Expr | None:
            if number >= len(one.neighbours) or key not in one.neighbours[number]:
                return None
            values = self.read(one.neighbours[number][key])
            return values.cast(pl.String) if key == "id" else _valid(values, key)

        names = {"signal": "level", "pci": "pci", "id": "id", "carrier": "channel"}
        return {
            f"{name}{number}": _of_active(
                self.layout, self.read, partial(entry, number, key), pl.String if key == "id" else pl.Float64
            )
            for number in range(max(len(one.neighbours) for one in self.layout.receivers))
            for key, name in names.items()
        }

    def _derived(self, present: set[str]) -> dict[str, pl.Expr]:
        limits, generation = self.limits, pl.col("generation")

        def usual(given: float | None, by_technology: Mapping[int, float], otherwise: float | None = None) -> pl.Expr:
            value = pl.lit(otherwise if given is None else given, pl.Float64)
            for number, limit in by_technology.items() if given is None else ():
                value = pl.when(generation == number).then(pl.lit(limit, pl.Float64)).otherwise(value)
            return value

        poor = (limits.poor_sinr_db, POOR_SINR_DB) if "sinr" in present else (limits.poor_rsrq_db, POOR_QUALITY_DB)
        found = {
            "weak": usual(limits.weak_dbm, WEAK_DBM),
            "poor": usual(*poor),
            "late": usual(limits.late_db, {WIFI: WIFI_LATE_DB}, LATE_DB),
            "busy": usual(limits.busy_pct, {WIFI: WIFI_BUSY_PCT}, BUSY_PCT),
        }
        if "ta" in present:
            unit = spaced(self.layout.columns["ta"])
            in_steps = "dist" not in unit and not re.search(r"\b(m|met[er]+s?)\b", unit)
            metres = (
                pl.lit(1000)
                if re.search(r"\bkm\b", unit)
                else usual(None, TIMING_STEP_M, TIMING_STEP_M[LTE])
                if in_steps
                else 1
            )
            found["distance"] = pl.col("ta") * metres
        return found


class _Cells:
    """The cells that each row hears, as matrices with the serving cell in the first line."""

    def __init__(self, rows: pl.DataFrame, measurer: Measurer) -> None:
        self.rows, self.limits, self.sites = rows, measurer.limits, measurer.sites
        self.count = sum(bool(re.fullmatch(r"level\d", name)) for name in rows.columns)
        self.named_by_pci = measurer.cell_columns == [measurer.layout.name_of("pci")]
        self.level, self.pci, self.channel = (
            np.vstack([self.own(own), matrix(rows, [f"{name}{n}" for n in range(self.count)])])
            for own, name in (("signal", "level"), ("pci", "pci"), ("channel", "channel"))
        )
        self.channel = np.where(np.isnan(self.channel), self.channel[0], self.channel)
        self.same_carrier = ~(np.abs(self.channel - self.channel[0]) > 0)
        again = (self.pci[1:] == self.pci[0]) & self.same_carrier[1:]  # some tools list the serving cell too
        for number in range(self.count):
            again[number] |= (rows[f"id{number}"] == rows["cell"]).fill_null(False).to_numpy()
        self.level[1:][again] = np.nan
        self.competing = self.same_carrier & (self.level >= self.level[0] - self.limits.overlap_db)
        self.cells, self.twin = np.full(self.level.shape, NO_CELL), np.full(len(rows), NO_CELL)
        if self.sites:
            self._identify(self.sites)

    def own(self, name: str) -> Floats:
        return numbers(self.rows[name]) if name in self.rows.columns else np.full(len(self.rows), np.nan)

    def _identify(self, sites: JoinedSites) -> None:
        position = (np.tile(self.own(name), self.count + 1) for name in ("latitude", "longitude"))
        nearest, second = sites.database.by_pci(self.pci.ravel(), self.channel.ravel(), *position)
        self.cells, self.twin = nearest.reshape(self.level.shape), second[: len(self.rows)]
        self.cells[0] = sites.database.by_identity(self.rows["key"], sites.identity)
        for number in range(self.count):
            if (names := self.rows[f"id{number}"]).count():
                self.cells[number + 1] = sites.database.by_identity(names, sites.identity)

    def columns(self) -> dict[str, pl.Series]:
        found = self._neighbours() if self.count else {}
        if self.sites:
            database = self.sites.database
            found["cell"] = self._name(np.zeros(len(self.rows), np.intp))
            found["site"] = _series(np.where(self.cells[0] == NO_CELL, np.nan, database.mast[self.cells[0]]))
            if "latitude" in self.rows.columns:
                found |= self._geometry(database, found.get("clash"))
        return found

    def _name(self, line: Ints, where: Mask | None = None) -> pl.Series:
        """The name of the cell in one line for each row."""
        each = line, np.arange(len(line))
        pci = _series(self.pci[each]).cast(pl.Int64).cast(pl.String)
        logged = pl.concat([self.rows["cell"], *(self.rows[f"id{n}"] for n in range(self.count))])
        name = logged.gather(line * len(line) + each[1])
        name = name.fill_null(pci if self.named_by_pci and not self.sites else "PCI " + pci)
        name = self.sites.database.names(self.cells[each]).fill_null(name) if self.sites else name
        return name if where is None else name.set(pl.Series(~where), None)

    def _strongest(self, among: Mask) -> tuple[Ints, Floats]:
        levels = np.where(among & ~np.isnan(self.level), self.level, -np.inf)
        return levels.argmax(axis=0), np.where(np.isfinite(best := levels.max(axis=0)), best - self.level[0], np.nan)

    def _neighbours(self) -> dict[str, pl.Series]:
        others = np.arange(self.count + 1)[:, None] > 0
        masts = self.sites.database.mast[self.cells] if self.sites else self.cells
        elsewhere = others & self.same_carrier & ((masts != masts[0]) | (masts == NO_CELL))
        # Another carrier is a candidate only where this one is fading: a network steers phones to it for capacity.
        rival, stronger = self._strongest(others & (self.same_carrier | (self.level[0] < self.own("weak") + 5)))
        modulus = np.select(
            [self.own("generation") == number for number in PCI_MODULUS], list(PCI_MODULUS.values()), np.nan
        )
        clash, clash_stronger = self._strongest(others & self.competing & ((self.pci - self.pci[0]) % modulus == 0))
        unwanted = np.nansum(np.where(others & self.same_carrier, 10 ** (self.level / 10), 0), axis=0)
        unwanted += 10 ** (THERMAL_DBM / 10) + 10 ** ((self.level[0] - UNHEARD_DB) / 10)
        other, other_stronger = self._strongest(elsewhere)
        return {
            "stronger": _series(stronger),
            "rival": self._name(rival, ~np.isnan(stronger)),
            "rivals": pl.Series((elsewhere & self.competing).sum(axis=0)),
            "other_stronger": _series(other_stronger),
            "other": self._name(other, ~np.isnan(other_stronger)),
            "clash": self._name(clash, ~np.isnan(clash_stronger)),
            "sir": _series(self.level[0] - 10 * np.log10(unwanted)),
        }

    def _geometry(self, database: SiteDatabase, clash: pl.Series | None) -> dict[str, pl.Series]:
        position = self.own("latitude"), self.own("longitude")
        serving, each = self.cells[0], np.arange(len(self.rows))
        metres, bearing = database.seen_from(self.cells, *position)
        masts, mast_metres = database.nearest_masts(*position)
        planned = database.facing(masts[:, 0], self.channel[0], *position)
        planned[~(mast_metres[:, 0] < database.spacing[planned]) | (mast_metres[:, 0] < NEAR_MAST_M)] = NO_CELL
        sibling = database.facing(database.mast[serving], self.channel[0], *position)
        aside = np.where(metres[0] > NEAR_MAST_M, database.aside(serving, bearing[0]), np.nan)
        misplaced = (aside > ASIDE_DEGREES) & (database.aside(sibling, bearing[0]) < aside - 30)
        # Where the log does not name the carrier, any cell that faces the same way from that site will do.
        turned = database.aside(self.cells, database.arrays["azimuth"][planned])
        in_its_place = (database.mast[self.cells] == database.mast[planned]) & ~(turned > 20)
        spacings = metres / database.spacing[self.cells]
        far = (spacings > 1) & (metres > mast_metres[:, min(1, masts.shape[1] - 1)] + 1)
        beyond = far[0] & (spacings[0] > FAR_SPACINGS)
        if self.limits.far_m:
            far, beyond = metres > self.limits.far_m, metres[0] > self.limits.far_m
        strong = self.same_carrier & (self.level >= self.level[0] - INTRUDING_DB)
        strong[0] = True
        intruding = far & strong
        intruder, intrudes = intruding.argmax(axis=0), intruding.any(axis=0)
        twinned = database.seen_from(self.twin, *position)[0] < np.minimum(3 * metres[0], 2 * database.spacing[serving])
        twin = database.names(np.where(twinned & (self.twin != serving), self.twin, NO_CELL))
        # A cell that is tilted too far loses its area to others, so the one that should serve counts first.
        above = database.above_beam(np.array([planned, serving]), np.array([mast_metres[:, 0], metres[0]]))
        tilted = np.nan_to_num(above, nan=-90).argmax(axis=0)
        return {
            "distance": _series(np.where(np.isnan(metres[0]), self.own("distance"), metres[0])),
            "aside": _series(aside),
            "misplaced": database.names(np.where(misplaced, sibling, NO_CELL)),
            "planned": database.names(planned),
            "planned_cell": pl.Series(planned),
            "planned_heard": pl.Series((in_its_place & self.same_carrier).any(axis=0)),
            "serves_far": pl.Series(beyond),
            "strong": pl.Series(np.where(strong, self.cells, NO_CELL).T),
            "heard": pl.Series(self.cells.T),
            "intruder": self._name(intruder, intrudes),
            "reach": _series(np.where(intrudes, metres[intruder, each], np.nan)),
            "clash": twin if clash is None else twin.fill_null(clash),
            "tilted": database.names(np.array([planned, serving])[tilted, each]),
            "above": _series(above[tilted, each]),
            "serving_above": _series(above[1]),
        }


def _series(values: Floats) -> pl.Series:
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True).fill_nan(None)
