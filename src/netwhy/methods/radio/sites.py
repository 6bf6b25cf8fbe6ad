"""A site database: its columns, whatever they are called, its cells' geometry, and the cell that a row means."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.radio import Sector
from netwhy.causes.terms import METRES_PER_DEGREE
from netwhy.methods.radio.layout import PCI_NAME, spaced
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, Ints
from netwhy.tables.joining import as_key

NO_CELL = -1
FARTHEST_M = 35_000  # a PCI that is only known from farther away belongs to a cell that the database lacks
SAME_SITE_M = 25
NEAREST_SITES = 8
USUAL_TILT = 6  # what an electrical tilt of 255, "the default", stands for in Huawei's tables
USUAL_BEAM = 10  # degrees between the vertical half-power points: 3GPP TR 36.814, table A.2.1.1-2
USUAL_HEIGHT = 25
_TILE_DEGREES, _SITES_FOR_A_TILE = 0.01, 64

_NAMES = {
    "latitude": r"latitud|\blat\b|breite|纬度|^y( wgs 84)?$",
    "longitude": r"longitud|\b(lon|lng|long)\b|l(ä|ae)nge|经度|^x( wgs 84)?$",
    "pci": rf"{PCI_NAME}|\bpsc\b|scrambling|^scr$",
    "carrier": r"arfcn|\bbcch\b|^(dl )?(ch|channel|freq\w*|carrier)( n[or]| num\w*| mhz)?$|频点",
    "azimuth": r"azim|\b(az|azi|dir|direction|bearing|orientation|heading)\b|richtung|方位角|方向角",
    "tilt": r"tilt|\b(mdt|edt|ret)\b|neigung|inclina|倾角",
    "height": r"height|\b(hgt|agl|hba|ht)\b|h(ö|oe)he|altura|hauteur|[挂站]高",
    "beam": r"\bv(er\w*)? (beam ?width|bw|hpbw)|\bvbw\b|beam ?width v|beam scenario|coverage scenario",
    "node": r"\b[eg] ?n(ode)? ?b|\b(site|node|bts|station|standort)|基站",
    "name": r"cell|sector|zelle|\b(n?ci|eci|cid|[en]?cgi|bssid|ap|name)\b|小区",
    "status": r"status|\bstate\b",
}  # fmt: skip
_NOT_BUILT = r"(?i)plan|construct|dismantl|decommiss|remov"


class SiteDatabase(Struct, frozen=True, dict=True):
    """`cells` has a row for each: name, site, latitude, longitude, pci, carrier, azimuth, tilt, height, beam, built."""

    cells: pl.DataFrame
    identities: pl.DataFrame  # each way in which a log may name a cell, row for row, as text
    geometry: list[str]  # the file's own columns for it

    @cached_property
    def arrays(self) -> dict[str, Floats]:
        """The numeric columns, each ending in a gap, so that NO_CELL can be looked up like any other."""
        return {s.name: np.append(numbers(s), np.nan) for s in self.cells if s.dtype.is_numeric()}

    def names(self, cells: Ints) -> pl.Series:
        return self.cells["name"].extend_constant(None, 1).gather(cells)

    @cached_property
    def _masts(self) -> tuple[Ints, Ints]:
        """One cell of each place, and each cell's place. Antennas on the corners of a roof share theirs."""
        latitude, longitude = self.arrays["latitude"][:-1], self.arrays["longitude"][:-1]
        _, first, own = np.unique(latitude + 1j * longitude, return_index=True, return_inverse=True)
        near, metres = _nearest(latitude[first], longitude[first], latitude[first], longitude[first])
        leader = np.where(metres <= SAME_SITE_M, near, len(first)).min(axis=1)
        leaders, mast = np.unique(leader[leader], return_inverse=True)
        return first[leaders], mast[own]

    @cached_property
    def mast(self) -> Ints:
        return np.append(self._masts[1], NO_CELL)

    @cached_property
    def spacing(self) -> Floats:
        """For each cell, the mean distance to the three nearest other sites."""
        first, mast = self._masts
        _, metres = self.nearest_masts(self.arrays["latitude"][first], self.arrays["longitude"][first])
        return np.append(metres[:, 1:4].mean(axis=1)[mast] if len(first) > 1 else np.full(len(mast), np.nan), np.nan)

    def nearest_masts(self, latitude: Floats, longitude: Floats) -> tuple[Ints, Floats]:
        """For each position, the nearest few sites and their distances, the nearest first."""
        first = self._masts[0]
        return _nearest(latitude, longitude, self.arrays["latitude"][first], self.arrays["longitude"][first])

    def seen_from(self, cells: Ints, latitude: Floats, longitude: Floats) -> tuple[Floats, Floats]:
        """The distance of each position from its cell, and its bearing."""
        return _offsets(self.arrays["latitude"][cells], self.arrays["longitude"][cells], latitude, longitude)

    def aside(self, cells: Ints, bearing: Floats) -> Floats:
        """Degrees between a bearing and the cell's azimuth."""
        return np.abs((bearing - self.arrays["azimuth"][cells] + 180) % 360 - 180)

    def above_beam(self, cells: Ints, metres: Floats) -> Floats:
        """Degrees by which a point on the ground lies beyond the far edge of the cell's main beam."""
        tilt, height, beam = (self.arrays[name][cells] for name in ("tilt", "height", "beam"))
        return np.asarray(tilt - beam / 2 - np.degrees(np.arctan2(height, metres)))

    def facing(self, masts: Ints, carrier: Floats, latitude: Floats, longitude: Floats) -> Ints:
        """The cell of each site that is planned to serve the position on this carrier."""
        cells = self._cells_of_masts[masts]
        _, bearing = self.seen_from(cells[:, 0], latitude, longitude)
        aside = np.nan_to_num(self.aside(cells, bearing[:, None]), nan=90)
        aside[(self.arrays["built"][cells] != 1) | self.on_other_carrier(cells, carrier[:, None])] = np.inf
        best = np.arange(len(cells)), aside.argmin(axis=1)
        return np.where(np.isfinite(aside[best]), cells[best], NO_CELL)

    @cached_property
    def _cells_of_masts(self) -> Ints:
        order = np.argsort(self.mast[:-1], kind="stable")
        masts = self.mast[order]
        places = np.arange(len(order)) - masts.searchsorted(masts)
        kept = places < 36  # more cells than this in one place are an indoor system, and face nowhere
        cells = np.full((masts[-1] + 2, places[kept].max() + 1), NO_CELL)
        cells[masts[kept], places[kept]] = order[kept]
        return cells

    def on_other_carrier(self, cells: Ints, carrier: Floats) -> np.ndarray:
        """A carrier that the database never names is written in another way there, and rules nothing out."""
        return np.asarray(
            (np.abs(self.arrays["carrier"][cells] - carrier) > 0) & np.isin(carrier, self.arrays["carrier"])
        )

    def by_pci(self, pci: Floats, carrier: Floats, latitude: Floats, longitude: Floats) -> tuple[Ints, Ints]:
        """The nearest cell with each PCI on its carrier, and the next nearest. Without a position, the only one."""
        found = np.full((2, len(pci)), NO_CELL)
        order = np.argsort(pci, kind="stable")[: np.count_nonzero(~np.isnan(pci))]
        for rows in np.split(order, np.flatnonzero(np.diff(pci[order])) + 1) if len(order) else ():
            cells = np.append(np.flatnonzero(self.arrays["pci"] == pci[rows[0]]), [NO_CELL, NO_CELL])
            metres, _ = self.seen_from(cells, latitude[rows, None], longitude[rows, None])
            possible = (cells != NO_CELL) & ~self.on_other_carrier(cells, carrier[rows, None]) & ~(metres > FARTHEST_M)
            possible &= ~np.isnan(metres) | (possible.sum(axis=1, keepdims=True) == 1)
            best = np.argsort(np.where(possible, np.nan_to_num(metres), np.inf), axis=1, kind="stable")[:, :2]
            found[:, rows] = np.where(np.take_along_axis(possible, best, axis=1), cells[best], NO_CELL).T
        return found[0], found[1]

    def by_identity(self, values: pl.Series, identity: str) -> Ints:
        own = self.identities[identity]
        single = own.is_unique() & own.is_not_null()
        found = as_key(values).replace_strict(
            own.filter(single), single.arg_true(), default=NO_CELL, return_dtype=pl.Int64
        )
        return found.fill_null(NO_CELL).to_numpy()

    def identity_for(self, values: pl.Series) -> str | None:
        """The way of naming cells that most of these values follow."""
        shares = {name: np.mean(self.by_identity(values, name) != NO_CELL) for name in self.identities.columns}
        best = max(shares, key=lambda name: shares[name])
        return best if shares[best] >= 0.5 else None

    def sectors(self, cells: Ints) -> list[Sector]:
        rows = self.cells[cells].select("name", "site", "latitude", "longitude", "azimuth")
        return [Sector(*row) for row in rows.iter_rows()]


class JoinedSites(Struct, frozen=True):
    """A site database, and how a table's rows name its cells."""

    database: SiteDatabase
    key: str  # a column of the table
    identity: str  # one of the database's `identities`
    geometry: list[str]  # the joined columns that describe the antenna, and not the row
    added: list[str]  # all that were joined


def site_database(frame: pl.DataFrame, log: pl.DataFrame) -> tuple[SiteDatabase, pl.DataFrame] | None:
    """The database, if `frame` is one, and the rows of `frame` that it has kept.

    `log` has some of the log's `latitude`, `longitude` and `pci`. They tell the columns whose names do not.
    """
    texts = {name: spaced(name) for name in frame.columns}
    named = {key: [name for name, text in texts.items() if re.search(pattern, text)] for key, pattern in _NAMES.items()}
    number = {key: [name for name in names if frame[name].dtype.is_numeric()] for key, names in named.items()}
    for key in log.columns:
        number[key] = number[key] or _by_values(
            frame, log[key].drop_nulls(), key, [n for ns in number.values() for n in ns]
        )
    if not number["latitude"] or not number["longitude"]:
        return None
    latitude, longitude = (pl.col(number[key][0]).cast(pl.Float64) for key in ("latitude", "longitude"))
    frame = frame.filter(latitude.abs() <= 90, longitude.abs() <= 180, (latitude != 0) | (longitude != 0))
    measures = {name for key, names in number.items() if key not in ("node", "name", "status") for name in names}
    labels = [s.name for s in frame if s.name not in measures and (s.dtype == pl.String or s.dtype.is_integer())]
    nodes = sorted((name for name in named["node"] if name in labels), key=lambda name: frame[name].dtype.is_numeric())
    identities = _identities(
        frame, labels, [name for name in named["name"] if name in labels and name not in nodes], nodes
    )
    if frame.is_empty() or not (number["pci"] or identities.width):
        return None
    if not identities.width:
        identities = frame.select(
            name=pl.format("PCI {} at {}, {}", number["pci"][0], latitude.round(4), longitude.round(4))
        )
    cells = frame.select(
        name=identities.to_series().cast(pl.String),
        site=pl.col(nodes[0]).cast(pl.String).fill_null("") if nodes else pl.lit(""),
        latitude=latitude,
        longitude=longitude,
        pci=_first(number["pci"]),
        carrier=_first(number["carrier"]),
        azimuth=_azimuth(number["azimuth"], texts),
        tilt=_tilt(number["tilt"], texts),
        height=(_first(number["height"]) * _feet(number["height"], texts)).fill_null(USUAL_HEIGHT),
        beam=_beam(frame, named["beam"]).fill_null(USUAL_BEAM),
        built=_built(named["status"]),
    )
    geometry = [
        name for name in frame.columns if name in measures.difference(number["carrier"]) or name in named["beam"]
    ]
    return SiteDatabase(cells, pl.DataFrame([as_key(one) for one in identities]), geometry), frame


def _by_values(frame: pl.DataFrame, logged: pl.Series, key: str, taken: Sequence[str]) -> list[str]:
    """The column whose values are most like the log's: coordinates within a degree, or most of the same PCIs."""
    if logged.is_empty():
        return []
    scores = {}
    for values in (s for s in frame if s.dtype.is_numeric() and s.name not in taken):
        if key == "pci":
            scores[values.name] = np.isin(numbers(logged), numbers(values)).mean() - 0.5
        elif values.dtype.is_float():
            scores[values.name] = 1 - np.nanmedian(np.abs(numbers(values) - np.median(numbers(logged))))
    return sorted((name for name in scores if scores[name] > 0), key=lambda name: -scores[name])[:1]


def _identities(frame: pl.DataFrame, labels: list[str], named: list[str], nodes: list[str]) -> pl.DataFrame:
    """The columns that tell the cells apart, the most readable first. A node's number and a cell's make one too."""

    def tells_apart(values: pl.Series) -> bool:
        return values.null_count() == 0 and values.n_unique() >= 0.9 * len(values)

    ways = [
        frame[name]
        for name in sorted(named, key=lambda name: (frame[name].dtype.is_numeric(), "name" not in name.lower()))
    ]
    pairs = [(frame[node], cell) for node in nodes for cell in ways if cell.dtype.is_integer() or not tells_apart(cell)]
    # Numbers within a node may happen to differ all through a short file, and still do not name a cell.
    ways = [way for way in ways if not (nodes and way.dtype.is_integer() and way.le(255).all())]
    ways += [
        (node.cast(pl.String) + "-" + cell.cast(pl.String)).alias(f"{node.name}-{cell.name}") for node, cell in pairs
    ]
    ways += [frame[name] for name in labels if name not in named and frame[name].dtype == pl.String]
    ways += [  # E-UTRAN's cell identity: 3GPP TS 36.413, 9.2.1.37
        (256 * node.cast(pl.Int64, strict=False) + cell).alias(f"{node.name}*256+{cell.name}")
        for node, cell in pairs
        if cell.dtype.is_integer()
    ]
    return pl.DataFrame([way for way in ways if tells_apart(way)])


def _first(names: Sequence[str]) -> pl.Expr:
    return pl.col(names[0]).cast(pl.Float64) if names else pl.lit(None, pl.Float64)


def _feet(names: Sequence[str], texts: dict[str, str]) -> float:
    return 0.3048 if names and re.search(r"\b(ft|feet)\b", texts[names[0]]) else 1


def _azimuth(names: Sequence[str], texts: dict[str, str]) -> pl.Expr:
    """The antenna's own, and what a digital beam adds to it."""
    steered = [name for name in names if re.search(r"digital|elec|offset", texts[name])]
    fixed = [name for name in names if name not in steered]
    return (_first(fixed) + _first(steered).fill_null(0) if fixed else _first(steered)) % 360


def _tilt(names: Sequence[str], texts: dict[str, str]) -> pl.Expr:
    """The total, or else the sum of mechanical, electrical and digital tilt. Some files count in tenths."""
    parts = [
        name for name in names if re.search(r"mech|elec|digit|\b([me]|[me]dt|[me]tilt|ret)\b|机械|电", texts[name])
    ]
    totals = [name for name in names if name not in parts]
    tilts = [pl.col(name).cast(pl.Float64) for name in totals[:1] or parts]
    tilts = [
        tilt.replace(255, None) / pl.when(tilt.replace(255, None).median() > 25).then(10).otherwise(1) for tilt in tilts
    ]
    default = [pl.col(name).eq_missing(255) * USUAL_TILT for name in totals[:1] or parts]
    return pl.sum_horizontal(*tilts, *default) if tilts else pl.lit(None, pl.Float64)


def _beam(frame: pl.DataFrame, names: Sequence[str]) -> pl.Expr:
    """The vertical beamwidth. Huawei's beam scenarios up to 5 have 6 degrees, up to 11 have 12, and the rest 25."""
    if not names or frame[names[0]].dtype.is_numeric():
        return _first(names)
    scenario = pl.col(names[0]).cast(pl.String).str.extract(r"(\d+)").cast(pl.Int64, strict=False).fill_null(0)
    return pl.when(scenario <= 5).then(6.0).when(scenario <= 11).then(12.0).otherwise(25.0)


def _built(names: Sequence[str]) -> pl.Expr:
    planned = pl.col(names[0]).cast(pl.String).str.contains(_NOT_BUILT).fill_null(False) if names else pl.lit(False)
    return (~planned).cast(pl.Int8)


def _offsets(
    from_latitude: Floats, from_longitude: Floats, latitude: Floats, longitude: Floats
) -> tuple[Floats, Floats]:
    north = (latitude - from_latitude) * METRES_PER_DEGREE
    east = (longitude - from_longitude) * METRES_PER_DEGREE * np.cos(np.radians(from_latitude))
    return np.hypot(north, east), np.degrees(np.arctan2(east, north)) % 360


def _nearest(latitude: Floats, longitude: Floats, site_latitude: Floats, site_longitude: Floats) -> tuple[Ints, Floats]:
    """Positions are taken a tile at a time, against the sites around it, so that a nation's sites cost little."""
    count = min(NEAREST_SITES, len(site_latitude))
    sites, metres = np.full((len(latitude), count), NO_CELL), np.full((len(latitude), count), np.nan)
    placed = np.flatnonzero(~np.isnan(latitude + longitude))
    size = _TILE_DEGREES if len(site_latitude) > _SITES_FOR_A_TILE else 1
    tiles = np.floor(latitude[placed] / size) * 1e6 + np.floor(longitude[placed] / size)
    order = np.argsort(tiles, kind="stable")
    for rows in np.split(placed[order], np.flatnonzero(np.diff(tiles[order])) + 1) if len(placed) else ():
        north, east = (np.floor(values[rows[0]] / size) * size + size / 2 for values in (latitude, longitude))
        squares = (site_latitude - north) ** 2 + ((site_longitude - east) * np.cos(np.radians(north))) ** 2
        around = np.argpartition(squares, min(_SITES_FOR_A_TILE, len(squares) - 1))[:_SITES_FOR_A_TILE]
        scale = np.cos(np.radians(latitude[rows, None]))
        apart = np.hypot(
            site_latitude[around] - latitude[rows, None], (site_longitude[around] - longitude[rows, None]) * scale
        )
        best = np.argsort(apart, axis=1)[:, :count]
        sites[rows], metres[rows] = around[best], np.take_along_axis(apart, best, axis=1) * METRES_PER_DEGREE
    return sites, metres
