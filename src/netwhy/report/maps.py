"""Where the rows were measured, drawn from their positions and from the site database, if there is one."""

import math
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
from markupsafe import Markup
from msgspec import Struct

from netwhy.causes.cause import Cause
from netwhy.causes.radio import Sector
from netwhy.causes.terms import METRES_PER_DEGREE, Near, metres_per_degree_east
from netwhy.render.axes import Axis, extent, round_below
from netwhy.render.svg import Plot
from netwhy.render.text import clipped, figure
from netwhy.report.scene import Scene, few
from netwhy.stats.robust import Floats, Ints, Mask, median

LEAST_METRES = 300  # across a map
WIDE = 1.6  # the width of a cause's own map over its height, as in the style sheet
SECTOR_SHARE = 0.028  # a sector's length, of the map's width
SECTOR_DEGREES = np.array([-22, -11, 0, 11, 22])
MOST_SECTORS = 400  # more would hide the rows
LINKED_CELLS, LINKED_ROWS = 2, 24  # lines go from some of a cause's rows to its first cells


class Map(Struct, frozen=True):
    """The sample's positions, in metres east and north of their middle."""

    scene: Scene
    longitude: float
    latitude: float
    east: Floats
    north: Floats

    @classmethod
    def of(cls, scene: Scene) -> "Map | None":
        longitudes, latitudes = scene.sample.longitude, scene.sample.latitude
        if longitudes is None or latitudes is None:
            return None
        known = ~np.isnan(latitudes)
        if not known.any():
            return None
        middle = median(longitudes[known]), median(latitudes[known])
        return cls(scene, *middle, *_metres(longitudes, latitudes, *middle))

    def overview(self) -> Markup:
        plot = self._around(~np.isnan(self.north), margin=1.2, aspect=1)
        shown = self._within(plot)
        self.scene.scatter(plot, *shown)
        self._sectors(plot, self.scene.section.sectors, "sector")
        pins: list[tuple[float, float]] = []
        for cause in self.scene.drawn:
            self._outline(plot, cause)
            self._sectors(plot, self._cells_of(cause), f"sector {self.scene.paint(cause)}", cause.id)
            self._pin(plot, cause, shown, pins)
        return self._finished(plot, "Map of the rows, coloured by cause", "square map")

    def close_up(self, cause: Cause) -> Markup | None:
        own = self.scene.rows_of(cause)
        if not (placed := own & ~np.isnan(self.north)).any():
            return None
        cells = self._cells_of(cause)
        plot = self._around(placed, margin=1.3, aspect=WIDE, cells=cells)
        east, north = self._within(plot)
        self._links(plot, cause, cells, few(own & ~np.isnan(east), LINKED_ROWS))
        for rows, paint in (~own, "normal"), (own, self.scene.paint(cause)):
            shown = few(rows & ~np.isnan(east), self.scene.dots // 8)
            plot.dots(east[shown], north[shown], paint)
        self._outline(plot, cause)
        self._sectors(plot, self.scene.section.sectors, "sector")
        self._sectors(plot, cells, f"sector {self.scene.paint(cause)}")
        for letter, spot in zip(ascii_uppercase, cause.spots, strict=False):
            x, y = _metres(np.array(spot.longitude), np.array(spot.latitude), self.longitude, self.latitude)
            plot.text(float(x), float(y), letter, "spot middle", dy=-11)
        return self._finished(plot, f"Map of the rows of cause {cause.id}", "wide map")

    def _cells_of(self, cause: Cause) -> list[Sector]:
        return [one for name in cause.cells[:LINKED_CELLS] for one in self.scene.section.sectors if one.cell == name]

    def _masts(self, sectors: Sequence[Sector]) -> tuple[Floats, Floats]:
        longitudes, latitudes = np.array([(one.longitude, one.latitude) for one in sectors]).reshape(-1, 2).T
        return _metres(longitudes, latitudes, self.longitude, self.latitude)

    def _rims(self, plot: Plot, sectors: Sequence[Sector]) -> tuple[Floats, Floats]:
        """Points along the outer edge of each sector. A cell without an azimuth is a small ring."""
        east, north = self._masts(sectors)
        azimuths = np.array([one.azimuth for one in sectors], float)[:, None]
        turns = np.radians(np.where(np.isnan(azimuths), np.linspace(0, 360, 5), azimuths + SECTOR_DEGREES))
        length = SECTOR_SHARE * (plot.x.high - plot.x.low) * np.where(np.isnan(azimuths), 0.3, 1)
        return east[:, None] + length * np.sin(turns), north[:, None] + length * np.cos(turns)

    def _sectors(self, plot: Plot, sectors: Sequence[Sector], paint: str, cause: int | None = None) -> None:
        if not sectors:
            return
        east, north = self._masts(sectors)
        inside = (plot.x.low < east) & (east < plot.x.high) & (plot.y.low < north) & (north < plot.y.high)
        if 0 < inside.sum() <= MOST_SECTORS:
            xs, ys = (
                np.column_stack([mast, rim, mast, np.full(len(mast), np.nan)])[inside].ravel()
                for mast, rim in zip((east, north), self._rims(plot, sectors), strict=True)
            )
            plot.line(xs, ys, paint, cause)

    def _links(self, plot: Plot, cause: Cause, cells: Sequence[Sector], rows: Ints) -> None:
        """Lines from its rows to the cells to work on, which bear their names."""
        if not cells:
            return
        for cell, xs, ys in zip(cells, *self._rims(plot, cells), strict=True):
            x, y = float(xs[2]), float(ys[2])
            ends = (
                np.column_stack(np.broadcast_arrays(own[rows], tip, np.nan)).ravel()
                for own, tip in ((self.east, x), (self.north, y))
            )
            plot.line(next(ends), next(ends), f"link {self.scene.paint(cause)}")
            southward = 90 < (cell.azimuth or 0) < 270
            plot.text(x, y, clipped(cell.cell, 24), "cell middle", dy=10 if southward else -10)

    def _around(self, rows: Mask, margin: float, aspect: float, cells: Sequence[Sector] = ()) -> Plot:
        xs, ys = (
            np.append(extent(own[rows]), masts)
            for own, masts in zip((self.east, self.north), self._masts(cells), strict=True)
        )
        west, east, south, north = xs.min(), xs.max(), ys.min(), ys.max()
        half = max(margin * (east - west), margin * aspect * (north - south), LEAST_METRES) / 2
        x, y = (west + east) / 2, (south + north) / 2
        return Plot(Axis(x - half, x + half), Axis(y - half / aspect, y + half / aspect))

    def _within(self, plot: Plot) -> tuple[Floats, Floats]:
        inside = (self.east > plot.x.low) & (self.east < plot.x.high)
        inside &= (self.north > plot.y.low) & (self.north < plot.y.high)
        return np.where(inside, self.east, np.nan), np.where(inside, self.north, np.nan)

    def _outline(self, plot: Plot, cause: Cause) -> None:
        turn = np.linspace(0, 2 * math.pi, 49)
        for term in cause.terms if cause.is_placed else ():
            if isinstance(term, Near):
                x, y = _metres(np.array(term.longitude), np.array(term.latitude), self.longitude, self.latitude)
                circle = x + term.metres * np.cos(turn), y + term.metres * np.sin(turn)
                plot.line(*circle, f"thin {self.scene.paint(cause)}", cause.id)

    def _pin(self, plot: Plot, cause: Cause, shown: tuple[Floats, Floats], pins: list[tuple[float, float]]) -> None:
        """Number a cause whose rows lie together, unless another's number is in the way."""
        own = np.flatnonzero(self.scene.rows_of(cause) & ~np.isnan(shown[0]))
        east, north = (values[own] for values in shown)
        if not len(east):
            return
        width = plot.x.high - plot.x.low
        distances = np.hypot(east - median(east), north - median(north))
        x, y = float(east[distances.argmin()]), float(north[distances.argmin()])
        if np.mean(distances < 0.12 * width) > 0.8 and all(math.dist((x, y), pin) > 0.06 * width for pin in pins):
            pins.append((x, y))
            plot.badge(x, y, cause.id, self.scene.paint(cause), dx=15 if plot.x.place(x) < 0.85 else -15, dy=-13)

    def _finished(self, plot: Plot, description: str, shape: str) -> Markup:
        """With a scale and north."""
        x, y = plot.x, plot.y
        length = round_below((x.high - x.low) / 4)
        left, foot = x.low + 0.035 * (x.high - x.low), y.low + 0.04 * (y.high - y.low)
        plot.line([left, left + length], [foot, foot], "scale")
        plot.text(left, foot, f"{figure(length / 1000)} km" if length >= 1000 else f"{figure(length)} m", dy=-10)
        plot.text(x.high, y.high, "N ↑", "end", dx=-8, dy=14)
        return plot.svg(description, shape)


def _metres(longitudes: Floats, latitudes: Floats, longitude: float, latitude: float) -> tuple[Floats, Floats]:
    east = _wrapped(longitudes - longitude) * metres_per_degree_east(latitude)
    return east, (latitudes - latitude) * METRES_PER_DEGREE


def _wrapped(degrees: Floats | float) -> Floats:
    """Between -180 and 180, so that a drive across the date line stays in one piece."""
    return np.asarray((degrees + 180) % 360 - 180, float)
