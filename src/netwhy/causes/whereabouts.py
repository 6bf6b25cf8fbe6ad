"""Placing causes in the world: their cells, their spots on the map, and what was changed on them as they began."""

import math
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.advice import READ_THE_LOG
from netwhy.causes.cause import Change, Findings, Members, Spot
from netwhy.causes.study import CAUSE, DRAW, TRIALS, scope_of_kind
from netwhy.causes.terms import METRES_PER_DEGREE, During, exact
from netwhy.columns import Column
from netwhy.columns.glossary import says
from netwhy.stats.frames import numbers

MOST_MEMBERS = 50
SPOT_METRES, MOST_SPOTS, LEAST_SPOT = 300, 3, 0.1  # a further spot holds at least this share of the rows
ROWS_FOR_SPOTS = 200
AROUND_ONSET = timedelta(days=1)  # a fault may be seen some periods after the change that made it
_ELEMENT, _ROWS, _ONSET = "netwhy:element", "netwhy:rows", "netwhy:onset"


def position(columns: Sequence[Column]) -> tuple[pl.Expr, pl.Expr] | None:
    """Longitude and latitude, with gaps where either lacks or where 0, 0 stands for "no fix"."""
    longitude, latitude = scope_of_kind(columns, "longitude"), scope_of_kind(columns, "latitude")
    if not longitude or not latitude:
        return None
    east, north = (pl.col(name).cast(pl.Float64, strict=False) for name in (longitude, latitude))
    fixed = east.is_between(-180, 180) & north.is_between(-90, 90) & ((east != 0) | (north != 0))
    return pl.when(fixed).then(east).alias("longitude"), pl.when(fixed).then(north).alias("latitude")


def element_columns(columns: Sequence[Column], sample: pl.DataFrame) -> list[str]:
    """What names a row's cell: the finest of the cell columns, after the site's if cells are numbered within sites.

    A table with neither has its finest scope, such as its probes or servers. A rate of handovers between two cells
    is their relation's.
    """
    scopes = [column for column in columns if (column.role, column.kind) == ("scope", "category")]
    cells = [column.name for column in scopes if column.quantity == "cell"]
    if TRIALS in sample.columns and len(cells) == 2 and sum(says(name, "far_end") for name in cells) == 1:
        return cells
    levels = {column.name: sample[column.name].n_unique() for column in scopes}
    cell, site = (
        max((column.name for column in scopes if column.quantity == quantity), key=levels.__getitem__, default="")
        for quantity in ("cell", "site")
    )
    if cell and site and are_numbered_within(sample, site, cell):
        return [site, cell]
    # Numbers that only seemed to be labels name nothing if most rows share one of them.
    doubtful = (sample[column.name] for column in scopes if column.guessed and sample[column.name].dtype.is_numeric())
    uneven = {values.name for values in doubtful if 2 * values.unique_counts().to_numpy().max(initial=0) > len(values)}
    others = [name for name in levels if name not in uneven]
    return list(filter(None, [cell or site or max(others, key=levels.__getitem__, default="")]))


def are_numbered_within(sample: pl.DataFrame, site: str, cell: str) -> bool:
    """Whether the names of cells recur from site to site, so that it takes both to name one."""
    return sample.n_unique([site, cell]) > 1.5 * sample[cell].n_unique()


def element_name(columns: Sequence[str]) -> pl.Expr:
    """Such as "S014 / 2"."""
    return pl.concat_str(columns, separator=" / ", ignore_nulls=True).replace("", None).alias(_ELEMENT)


def located(findings: Findings) -> Findings:
    """With each cause's members, spots and changes."""
    if not any(cause.rows for cause in findings.causes):
        return findings
    keys = list(findings.element)
    counted = _counted(findings, keys) if keys else {}
    coordinates = position(findings.columns)
    placed = findings.sample.select(CAUSE, DRAW, *coordinates).drop_nulls().sort(DRAW) if coordinates else None
    points = {} if placed is None else placed.partition_by(CAUSE, as_dict=True)
    changed, causes = _changes(findings, keys, counted), []
    for cause in findings.causes:
        own = counted.get(findings.leads[cause.id])
        changes = changed.get(cause.id, [])
        checks = [check for check in cause.check_first if not (changes and check == READ_THE_LOG)]
        causes.append(
            replace(
                cause,
                members=None if own is None else _members(keys, own),
                spots=_spots(points[cause.id,]) if (cause.id,) in points else [],
                changes=changes,
                check_first=[f"As it began, {change.text()}: review that change." for change in changes] + checks,
            )
        )
    return replace(findings, causes=causes)


def _counted(findings: Findings, keys: list[str]) -> dict[int, pl.DataFrame]:
    """By a lead's place: its rows in each element, the most first."""
    sums = findings.judged.gather(
        lambda frame: frame.select(CAUSE, *keys).drop_nulls(CAUSE).group_by(CAUSE, *keys).len(_ROWS)
    )
    rows = pl.concat(sums).group_by(CAUSE, *keys).agg(pl.sum(_ROWS)).with_columns(element_name(keys))
    rows = rows.drop_nulls(_ELEMENT).sort(_ROWS, _ELEMENT, descending=[True, False])
    return {place: own for (place,), own in rows.partition_by(CAUSE, as_dict=True).items()}


def _members(keys: list[str], rows: pl.DataFrame) -> Members:
    first = rows.head(MOST_MEMBERS)
    return Members(" / ".join(keys), len(rows), dict(zip(first[_ELEMENT], first[_ROWS], strict=True)))


def _spots(points: pl.DataFrame) -> list[Spot]:
    """Greedy cover: the row with most others near it, then the same among those that are left."""
    longitudes, latitudes = (numbers(points[name].head(ROWS_FOR_SPOTS)) for name in ("longitude", "latitude"))
    east = np.subtract.outer(longitudes, longitudes) * math.cos(math.radians(latitudes[0]))
    squares = east**2 + np.subtract.outer(latitudes, latitudes) ** 2
    nearness = np.maximum(1 - squares / (SPOT_METRES / METRES_PER_DEGREE) ** 2, 0)
    left = np.ones(len(latitudes), bool)
    spots: list[Spot] = []
    while left.any() and len(spots) < MOST_SPOTS:
        middle = int((nearness @ left * left).argmax())
        held = left & (nearness[middle] > 0)
        if spots and held.mean() < LEAST_SPOT:
            break
        spots.append(Spot(round(float(latitudes[middle]), 5), round(float(longitudes[middle]), 5), float(held.mean())))
        left &= ~held
    return spots


def _changes(findings: Findings, keys: list[str], counted: dict[int, pl.DataFrame]) -> dict[int, list[Change]]:
    """By cause: the attributes that went from one value to another on most of its elements, around its beginning."""
    attributes = [
        column.name
        for column in findings.columns
        if (column.kind, column.role) in (("category", "scope"), ("category", "condition"), ("number", "scope"))
        and column.name not in keys
    ]
    members = {
        cause.id: counted[place].select(*keys, pl.lit(cause.id).alias(CAUSE), pl.lit(term.start).alias(_ONSET))
        for cause in findings.causes
        for term in cause.terms
        if attributes and cause.elements and isinstance(term, During) and term.start
        if (place := findings.leads[cause.id]) in counted
    }
    if not members or not (time := scope_of_kind(findings.columns, "time")):
        return {}
    wanted, near = pl.concat(members.values()), (pl.col(time) - pl.col(_ONSET)).abs() <= AROUND_ONSET
    rows = findings.judged.gather(lambda frame: frame.select(*keys, time, *attributes).join(wanted, keys).filter(near))
    values = pl.col(attributes).drop_nulls().unique(maintain_order=True)
    ends = pl.concat(rows).sort(time).group_by(CAUSE, *keys).agg(values)
    changes: dict[int, list[Change]] = {}
    for name in attributes:
        for id_, (old, new), elements in ends.filter(pl.col(name).list.len() == 2).group_by(CAUSE, name).len().rows():
            if elements > len(members[id_]) / 2:
                changes.setdefault(id_, []).append(Change(name, exact(old), exact(new), elements))
    return changes
