"""The selected rows on the map and along the timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
from markupsafe import Markup
from msgspec import Struct, structs

from netwhy.app.rows import AT, Rows, Selection
from netwhy.causes.radio import Sector
from netwhy.causes.terms import OneOf
from netwhy.causes.whereabouts import position
from netwhy.pipeline.outputs import carried_name
from netwhy.render.axes import DAY, EPOCH, HOUR, MINUTE, extent
from netwhy.render.text import clipped, figure
from netwhy.report.sample import Sample
from netwhy.report.scene import COLOURS, Scene
from netwhy.report.timeline import AROUND, Timeline
from netwhy.stats.frames import numbers, subsample

MOST_DOTS, MOST_BEHIND = 3500, 2500  # in the map's window: of the selected rows, and of the others
SHADES = 5
MOST_PERIODS = 20_000  # into which rows are summed before the timeline's slots are chosen
Box = tuple[float, float, float, float]  # south, west, north, east
_NOWHERE = pl.DataFrame(schema={"longitude": pl.Float64, "latitude": pl.Float64})
_PAINT = "netwhy:paint"


class Layer(Struct):
    paint: str
    label: str
    dots: list[tuple[float, float, int]]  # latitude, longitude and AT
    faint: bool = False


class Antenna(Struct):
    sector: Sector
    query: str | None  # that selects its cell
    paint: str  # a cause's, if it is one of its cells


class MapView(Struct):
    layers: list[Layer]  # later ones on top
    antennas: list[Antenna]
    box: Box | None  # around the selection
    thinned: bool


def positions(rows: Rows) -> pl.DataFrame | None:
    """Longitude, latitude and AT, with gaps."""
    columns = [structs.replace(column, name=carried_name(column.name)) for column in rows.section.columns]
    coordinates = position([column for column in columns if column.name in rows.frame.columns])
    return rows.frame.select(coordinates).with_row_index(AT) if coordinates else None


def map_view(rows: Rows, scene: Scene, selection: Selection, window: Box | None) -> MapView:
    """A bounded draw of the rows in the window, so that more of them appear as one zooms in."""
    points = positions(rows)
    points = _NOWHERE.clear(len(rows.frame)).with_row_index(AT) if points is None else points
    chosen, placed = rows.chosen(selection), points["latitude"].is_not_null()
    sectors, lit = rows.section.sectors, _lit(rows, scene, selection)
    box = (
        _spanning(_around(points.filter(chosen & placed)), [one for one in sectors if one.cell in lit])
        or _around(points.filter(placed))
        or _spanning(None, sectors)
    )
    south, west, north, east = window or (box and _widened(box)) or (-90, -180, 90, 180)
    placed &= points["latitude"].is_between(south, north) & points["longitude"].is_between(west, east)
    column, apart = rows.sector_column, Selection(section=selection.section)
    antennas = [
        Antenna(one, column and apart.query(column=column, value=one.cell), lit.get(one.cell, ""))
        for one in sectors
        if south <= one.latitude <= north and west <= one.longitude <= east
    ]
    own, marked = chosen & placed, rows.frame["cause"].is_not_null()
    by_cause = selection.colour is None and not selection.is_narrowed  # then the few rows under causes must show
    classes = [own & ~marked, own & marked] if by_cause else [own]
    front = pl.concat(subsample(points.filter(mask), MOST_DOTS) for mask in classes)
    paint, legend = (
        _by_column(rows, selection.colour)
        if selection.colour
        else _by_cause(scene, "selected" if selection.is_narrowed else "normal")
    )
    wanted = [selection.colour] if selection.colour else ["cause", "anomaly"]
    front = front.hstack(rows.frame.select(wanted)[front[AT]].select(paint.alias(_PAINT)))
    layers = [Layer("normal", "not selected", _dots(subsample(points.filter(placed & ~chosen), MOST_BEHIND)), True)]
    layers += [Layer(key, label, _dots(front.filter(pl.col(_PAINT) == key)), key == "normal") for key, label in legend]
    return MapView([layer for layer in layers if layer.dots], antennas, box, len(front) < own.sum())


def _lit(rows: Rows, scene: Scene, selection: Selection) -> dict[str, str]:
    """The paint of each cell that is selected, or that the selected cause names or blames."""
    lit = {one.cell: "curve" for one in rows.section.sectors if selection.value in (one.cell, one.site)}
    for cause in (cause for cause in rows.section.causes if cause.id == selection.cause):
        named = {value for term in cause.terms if isinstance(term, OneOf) for value in term.values}
        own = [one.cell for one in rows.section.sectors if named & {one.cell, one.site}]
        lit |= dict.fromkeys([*cause.cells, *own], scene.paint(cause))
    return lit


def _spanning(box: Box | None, sectors: Sequence[Sector]) -> Box | None:
    corners = [(one.latitude, one.longitude) for one in sectors] + ([box[:2], box[2:]] if box else [])
    if not corners:
        return None
    latitudes, longitudes = zip(*corners, strict=True)
    return min(latitudes), min(longitudes), max(latitudes), max(longitudes)


def _around(points: pl.DataFrame) -> Box | None:
    if points.is_empty():
        return None
    (south, north), (west, east) = (
        extent(numbers(subsample(points, 20_000)[name])) for name in ("latitude", "longitude")
    )
    return south, west, north, east


def _widened(box: Box) -> Box:
    """At least what a map shows that was fitted to the box."""
    south, west, north, east = box
    margin = max(north - south, east - west, 0.004)
    return south - margin, west - 2 * margin, north + margin, east + 2 * margin


def _dots(points: pl.DataFrame) -> list[tuple[float, float, int]]:
    return points.select(pl.col("latitude", "longitude").round(6), AT).rows()


def _by_cause(scene: Scene, normal: str) -> tuple[pl.Expr, list[tuple[str, str]]]:
    """Each row's paint, and the legend. `normal` is the paint of normal rows."""
    causes = scene.drawn[:COLOURS]
    paints = {cause.id: scene.paint(cause) for cause in causes}
    named = (
        pl.col("cause").replace_strict(paints, default="further", return_dtype=pl.String)
        if paints
        else pl.lit("further")
    )
    rest = pl.when(pl.col("anomaly") == 1).then(pl.lit("unexplained")).otherwise(pl.lit(normal))
    legend = [(normal, "normal"), ("unexplained", "unexplained"), ("further", "further causes")]
    legend += [(paints[cause.id], f"cause {cause.id}") for cause in causes]
    return pl.when(pl.col("cause").is_not_null()).then(named).otherwise(rest), legend


def _by_column(rows: Rows, name: str) -> tuple[pl.Expr, list[tuple[str, str]]]:
    """Numbers and times in fifths, and the commonest categories; by all rows, so that a colour keeps its meaning."""
    values = subsample(rows.column(name).drop_nulls().to_frame(), 50_000).to_series()
    is_label = any(carried_name(one.name) == name and one.kind == "category" for one in rows.section.columns)
    if is_label or values.n_unique() <= SHADES or not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        counted = values.cast(pl.String).alias("value").value_counts().sort("count", "value", descending=[True, False])
        paints = {value: f"c{place}" for place, value in enumerate(counted["value"].head(COLOURS), start=1)}
        paint = pl.col(name).cast(pl.String).replace_strict({"": "further"} | paints, default="further")
        legend = [("further", "other"), *((key, clipped(value, 40)) for value, key in paints.items())]
    else:
        ordered = values.sort()
        edges = ordered.gather([len(ordered) * shade // SHADES for shade in range(1, SHADES)]).unique().sort().to_list()
        edges = [edge for edge in edges if edge > ordered[0]] or [ordered.filter(ordered > ordered[0])[0]]
        texts = [f"{edge:%Y-%m-%d %H:%M}" if values.dtype.is_temporal() else figure(edge) for edge in edges]
        labels = [f"below {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"from {texts[-1]}"]
        paint = pl.format("q{}", pl.sum_horizontal(pl.col(name) >= edge for edge in edges))
        legend = [(f"q{shade}", label) for shade, label in enumerate(labels)]
    return pl.when(pl.col(name).is_null()).then(pl.lit("normal")).otherwise(paint), [("normal", "no value"), *legend]


@dataclass(frozen=True)
class TimeView:
    means: Markup
    counts: Markup
    step: str
    slots: list[tuple[str, str] | None]  # each slot's start and end; None for a pause that was cut


def time_view(rows: Rows, scene: Scene, selection: Selection, paint: str) -> TimeView | None:
    """The selected rows' means and counts, over their own period and a margin."""
    if rows.time is None:
        return None
    frame = rows.frame.select(
        pl.col(rows.time).dt.epoch("s").alias("at"), "observed", "expected", own=rows.chosen(selection)
    )
    frame = frame.filter(rows.during(selection)).drop_nulls("at")
    first, last = frame.filter("own").select(first=pl.min("at"), last=pl.max("at")).row(0)
    if first != last:
        frame = frame.filter(pl.col("at").is_between(first - AROUND * (last - first), last + AROUND * (last - first)))
    unit = next(
        (
            unit
            for unit in (1, MINUTE, HOUR)
            if frame.select((pl.col("at") // unit).approx_n_unique()).item() <= MOST_PERIODS
        ),
        DAY,
    )
    sums = frame.group_by(pl.col("at") // unit * unit, "own").agg(pl.len(), pl.mean("observed", "expected"))
    timeline = Timeline.over(numbers(sums["at"]), finest=unit, rows=len(frame))
    if timeline is None:
        return None
    seconds, counts, observed, expected = map(numbers, sums.filter("own").select("at", "len", "observed", "expected"))
    nothing = np.full(len(seconds), np.nan)
    sample = Sample(
        observed=observed, expected=expected, cause=nothing, anomaly=nothing, stands_for=counts, seconds=seconds
    )
    starts = [None if np.isnan(start) else EPOCH + timedelta(seconds=start) for start in timeline.starts]
    return TimeView(
        timeline.means(scene, sample),
        timeline.counts(timeline.sums(seconds, counts), paint, "The selected rows over time"),
        timeline.step_text + ", pauses cut" * timeline.has_cuts,
        [
            (start.isoformat(), (start + timedelta(seconds=timeline.step)).isoformat()) if start else None
            for start in starts
        ],
    )
