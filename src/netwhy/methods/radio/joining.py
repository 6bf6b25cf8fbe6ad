"""Joining a site database: by a cell's identity where the log has one, and else by the nearest cell with its PCI."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.columns.roles import name_columns
from netwhy.errors import NetwhyError
from netwhy.methods.radio.layout import ROWS_READ, RadioLayout, recognise
from netwhy.methods.radio.measurements import serving_field
from netwhy.methods.radio.sites import NO_CELL, JoinedSites, SiteDatabase, site_database
from netwhy.parts import Parts
from netwhy.render.text import count
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Ints
from netwhy.tables import Decision, Table
from netwhy.tables.joining import OVERRIDE, joined_names, with_joined
from netwhy.tables.names import name_key

Match = Callable[[pl.DataFrame], Ints]  # each row's cell in the database


class SiteJoin(Struct, frozen=True):
    sites: JoinedSites
    apply: Callable[[Table], Table] | None  # None where a plain join on equal keys does it


def plan_site_join(tables: Parts[Table], other: Table, on: Sequence[str]) -> SiteJoin | None:
    """None where `other` is no site database, or nothing in the table names its cells."""
    pieces = tables.gather(lambda table: table.frame.gather_every(len(table.frame) // ROWS_READ + 1))
    log = pl.concat(pieces)
    columns = name_columns(log)
    layout = recognise(log, columns)
    fields = {key: serving_field(layout, key) for key in ("latitude", "longitude", "pci") if layout.name_of(key)}
    rows = other.frame.filter(other.origin["skipped"].is_null()).drop(other.path_columns)
    if not (found := site_database(rows, log.select(**fields))):
        return None
    unplaced = len(rows) - len(found[1])
    database, rows = found
    told = [text if text in log.columns else text.partition("=")[0] for text in on]
    labels = [c.name for c in columns if c.quantity == "cell" or c.kind == "category"]
    labels = [name for name in labels if not on or name_key(name) in map(name_key, told)]
    pcis = [one.serving.get("pci") for one in layout.receivers]
    keys, identity = _identity(log, database, layout, [name for name in labels if name not in pcis])
    geometry = joined_names(log.columns, database.geometry) if "latitude" in fields else []
    if identity and len(keys) == 1 and (on or name_key(keys[0]) == name_key(identity)):
        added = joined_names(log.columns, [name for name in rows.columns if name != identity])
        return SiteJoin(JoinedSites(database, keys[0], identity, geometry, added), None)
    if identity:
        match, how = partial(_by_identity, database, keys, identity), f"on {' and '.join(keys)} = {identity}"
    elif any(name in labels for name in pcis) and database.cells["pci"].count():
        keys = [name for name in pcis if name]
        match, how = partial(_by_pci, database, layout), f"on {keys[0]}, to the nearest such cell on its carrier"
    else:
        return None
    subject, name = other.origin["file"][0], database.identities.columns[0]
    if name not in rows.columns:
        rows = rows.with_columns(database.cells["name"].alias(name := "cell name"))
    rows = rows.drop(own for own in rows.columns if own != name and name_key(own) in map(name_key, keys))
    unmatched = np.mean(match(log) == NO_CELL)
    if unmatched == 1:
        raise NetwhyError(f"No {keys[0]} of the table is in {subject}, near its rows. Check the file, or {OVERRIDE}.")
    choices = [f"taken for a site database, and joined {how}; it adds {', '.join(rows.columns)}"]
    choices += [f"lacks the cell of about {unmatched:.0%} of the rows"] * bool(unmatched >= 0.005)
    choices += [f"has {count(unplaced, 'cell')} without a position, left out"] * bool(unplaced)
    decisions = other.decisions + [Decision(subject, choice, OVERRIDE) for choice in choices]
    names = dict(zip(rows.columns, joined_names(log.columns, rows.columns), strict=True))
    geometry = [names[own] for own in database.geometry if own in names and "latitude" in fields]
    sites = JoinedSites(database, names[name], database.identities.columns[0], geometry, list(names.values()))
    return SiteJoin(sites, partial(_joined, match, pl.concat([rows, rows.clear(1)]), decisions))


def _identity(
    log: pl.DataFrame, database: SiteDatabase, layout: RadioLayout, labels: Sequence[str]
) -> tuple[list[str], str | None]:
    """The column, or the node's and the cell's together, whose values the database knows."""
    ways = [[name] for name in sorted(labels, key=lambda name: (-log[name].n_unique(), name))]
    ways += [[site, name] for name in labels if (site := layout.columns.get("site")) and name != site]
    found = ((keys, database.identity_for(_together(log, keys))) for keys in ways)
    return next(((keys, identity) for keys, identity in found if identity), ([], None))


def _together(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    return frame.select(pl.concat_str(keys, separator="-")).to_series()


def _by_identity(database: SiteDatabase, keys: Sequence[str], identity: str, frame: pl.DataFrame) -> Ints:
    return database.by_identity(_together(frame, keys), identity)


def _by_pci(database: SiteDatabase, layout: RadioLayout, frame: pl.DataFrame) -> Ints:
    keys = ("pci", "carrier", "latitude", "longitude")
    values = frame.with_columns(serving_field(layout, key).alias(f"netwhy:{key}") for key in keys)
    # A row without a fix is near the one before it, which is enough to tell two uses of a PCI apart.
    position = (values[f"netwhy:{key}"].forward_fill().backward_fill() for key in keys[2:])
    return database.by_pci(*map(numbers, (values["netwhy:pci"], values["netwhy:carrier"], *position)))[0]


def _joined(match: Match, added: pl.DataFrame, decisions: list[Decision], table: Table) -> Table:
    return with_joined(table, added[match(table.frame)], decisions)
