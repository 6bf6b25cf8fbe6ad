"""The affected rows, and the radio causes' places and cells, as GeoJSON (RFC 7946), for QGIS and other map programs."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.study import ANOMALY, CAUSE, EXPECTED, FILE, LINE, OBSERVED, scope_of_kind
from netwhy.causes.terms import METRES_PER_DEGREE, Near, metres_per_degree_east
from netwhy.causes.whereabouts import position
from netwhy.files import replacing

ROWS_AT_ONCE = 25_000
CIRCLE_POINTS = 48
_TIME_AS_TEXT = pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.f")


def has_positions(several: Sequence[Findings]) -> bool:
    return any(position(findings.columns) for findings in several)


def write_geojson(several: Sequence[Findings], path: Path) -> None:
    """A point for every row that has a position and is abnormal or under a cause; one for each KPI that it fails."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for place, listed in enumerate(listed for findings in several for listed in _features(findings)):
            file.write(b",\n" if place else b"\n")
            file.write(listed)
        file.write(b"\n]}\n")


def _features(findings: Findings) -> Iterator[memoryview]:
    """Some thousands at a time, with commas between them."""
    if not (coordinates := position(findings.columns)):
        return
    rules = {cause.id: cause.name or cause.rule for cause in findings.causes}
    feature = {
        "type": pl.lit("Feature"),
        "geometry": pl.struct(type=pl.lit("Point"), coordinates=pl.concat_arr("longitude", "latitude")),
        "properties": pl.struct(
            pl.exclude("longitude", "latitude"),
            *([pl.lit(findings.group).alias("group")] if findings.group else []),
            rule=pl.col("cause").replace_strict(rules, default=None, return_dtype=pl.String),
            kpi=pl.lit(findings.kpi.name),
        ),
    }
    for part in findings.rows.map(
        partial(_affected, coordinates=coordinates, time=scope_of_kind(findings.columns, "time"))
    ):
        for rows in part.iter_slices(ROWS_AT_ONCE):
            array = BytesIO()
            rows.with_columns(_TIME_AS_TEXT).select(**feature).write_json(array)
            yield array.getbuffer()[1:-1]


def _affected(frame: pl.DataFrame, coordinates: Sequence[pl.Expr], time: str | None) -> pl.DataFrame:
    affected = frame.lazy().filter(pl.col(ANOMALY) | pl.col(CAUSE).is_not_null())
    points = affected.select(
        *(degrees.round(6) for degrees in coordinates),
        file=FILE,
        line=LINE,
        **({"time": time} if time else {}),
        observed=OBSERVED,
        expected=pl.col(EXPECTED).cast(pl.Float32),
        cause=CAUSE,
    )
    return points.drop_nulls("latitude").collect()


def cause_features(several: Sequence[Findings]) -> list[dict[str, Any]]:
    """For each radio cause its place, and the cells to work on, each with a line from that place."""
    features = []
    for findings in several:
        sectors = {sector.cell: sector for sector in findings.sectors}
        for cause in (cause for cause in findings.causes if cause.radio and cause.occurs):
            about = {"cause": cause.id, "rule": cause.name or cause.rule, "kind": cause.kind, "kpi": findings.kpi.name}
            spots = [[spot.longitude, spot.latitude] for spot in cause.spots]
            if place := _circle(cause) or (spots and {"type": "MultiPoint", "coordinates": spots}):
                own = {"shows": "place", "cells": ", ".join(cause.cells), "rows": cause.rows, "loss": cause.cost.loss}
                features.append(_feature(place, about | own))
            for rank, sector in enumerate(map(sectors.get, cause.cells), start=1):
                if sector:
                    mast = [sector.longitude, sector.latitude]
                    own = {"cell": sector.cell, "site": sector.site, "azimuth": sector.azimuth, "rank": rank}
                    features.append(_feature({"type": "Point", "coordinates": mast}, about | {"shows": "cell"} | own))
                    lines = {"type": "MultiLineString", "coordinates": [[spot, mast] for spot in spots]}
                    features += [_feature(lines, about | {"shows": "link"} | own)] * bool(spots)
    return features


def write_features(features: list[dict[str, Any]], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def _feature(geometry: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _circle(cause: Cause) -> dict[str, Any] | None:
    """Anticlockwise and closed, as the format asks."""
    near = next((term for term in cause.terms if isinstance(term, Near)), None)
    if near is None or not cause.is_placed:
        return None
    north = near.metres / METRES_PER_DEGREE
    east = near.metres / metres_per_degree_east(near.latitude)
    turns = (2 * math.pi * step / CIRCLE_POINTS for step in range(CIRCLE_POINTS))
    ring = [
        [round(near.longitude + east * math.cos(t), 6), round(near.latitude + north * math.sin(t), 6)] for t in turns
    ]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
