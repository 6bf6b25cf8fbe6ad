"""Reading the input into parts, with its joins, formulas and filter."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import DRAW, FILE, LINE, ROW, SKIPPED, drawn, scope_of_kind
from netwhy.cluster.connecting import spread
from netwhy.columns.glossary import names_one
from netwhy.columns.identities import (
    ROWS_STUDIED,
    Pseudonyms,
    element_addresses,
    identity_columns,
    in_both_forms,
    pseudonymised,
    pseudonymous_names,
    pseudonyms_in,
    server_addresses,
    to_be_hidden,
    without_identities,
)
from netwhy.columns.kpi import obvious_kpi
from netwhy.columns.roles import name_columns
from netwhy.columns.standard_kpis import ready_made
from netwhy.errors import NetwhyError
from netwhy.parts import LocalParts, Parts
from netwhy.settings import Settings
from netwhy.stats.frames import lots, subsample
from netwhy.tables import Decision, Formula, Source, Table, add_formulas, keep_where, key_summary, plan_join, read_table
from netwhy.tables.names import no_such_column, words
from netwhy.tables.options import ReadOptions
from netwhy.tables.reader import places
from netwhy.tables.sources import find_files
from netwhy.tables.splits import common_schema, conform, filled_schema, plan_splits, read_split

if TYPE_CHECKING:
    from netwhy.methods.radio.sites import JoinedSites

PART_ROWS = 250_000
ROWS_FOR_THE_TIME = 10_000  # of each split
_RATES = ("success", "handover_success", "drops", "availability")  # their faults may leave the throughput as it is
MOST_NOTES = 5
MOST_NAMES = 200_000
IN_PIECES_FROM = 100 << 20  # bytes on disk
SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 10_000_000


class Input(Struct, frozen=True, dict=True):
    """Every data row, with ROW, DRAW, FILE, LINE and SKIPPED beside the user's columns."""

    parts: Parts[pl.DataFrame]
    names: list[str]  # the user's columns
    settings: Settings  # with its lists of columns split and spelled as in the table
    decisions: list[Decision]
    formulas: dict[str, Formula]
    sites: "JoinedSites | None" = None

    def sample(self) -> pl.DataFrame:
        """The user's columns in a bounded draw of the rows that are not skipped."""
        return self._sample

    @cached_property
    def _sample(self) -> pl.DataFrame:
        return bounded_sample(self.parts, pl.col(SKIPPED).is_null()).select(self.names)


def load(source: Source, settings: Settings, cluster: object = None) -> Input:
    """Read here or, given a `cluster`, let its workers read their own splits."""
    try:
        return _loaded(source, settings, cluster)
    except NetwhyError as error:
        if not settings.read.query:  # a server's address is no identity
            # The hint is enough to tell which file is meant.
            error.args = tuple(without_identities(one, hint=3) if isinstance(one, str) else one for one in error.args)
        raise


def _loaded(source: Source, settings: Settings, cluster: object) -> Input:
    tables = _tables(source, settings.read, cluster)
    tables.gather(lambda table: table.require(partial(_may_need, settings)))
    tables, sites = _joined(tables, settings)
    pseudonyms, columns = Pseudonyms(), tables.gather(lambda table: table.frame.columns)[0]
    if renamed := {
        old: new for old, new in pseudonymous_names(columns, pseudonyms).items() if not _is_named(settings, old)
    }:
        tables = tables.map(partial(_renamed, names=renamed))
    settings = _spelled_as(settings, [renamed.get(name, name) for name in columns])
    tables = tables.map(partial(_with_formulas, settings=settings))
    lengths, heads = zip(*tables.gather(_head), strict=True)
    if not any(lengths):
        raise NetwhyError("The files have no data rows. Export them again, with their data.")
    settings = _with_equipment_as_scopes(tables, settings)
    shown = _pseudonyms_by_column(tables, settings, heads[0].formulas, pseudonyms)
    if settings.where:
        true, discreet = in_both_forms(settings.where, shown)
        tables = tables.map(partial(keep_where, condition=true, shown_as=without_identities(discreet, hint=3)))
        settings = replace(settings, where=discreet)
    if any(shown.values()):
        tables = tables.spend(lambda table: replace(table, frame=pseudonymised(table.frame, shown)))
    files = {file: pseudonyms.within(file) for head in heads for file in _files(head)}
    parts = tables.numbered().map(partial(_with_origin, starts=[0, *accumulate(lengths)], files=files))
    del tables  # so that the steps below can free what they replace
    if len(lengths) > 1:
        parts = _compacted(parts)
    if cluster is None:
        parts = LocalParts([part for cut in parts.spend(_cut) for part in cut])
    first = next(place for place, length in enumerate(lengths) if length)
    decisions = list(dict.fromkeys(_discreet(decision) for head in heads for decision in head.decisions))
    settled = replace(settings, read=heads[first].settled)
    return Input(parts, heads[first].frame.columns, settled, decisions, heads[first].formulas, sites)


def _joined(tables: Parts[Table], settings: Settings) -> "tuple[Parts[Table], JoinedSites | None]":
    sites, on = None, _names(settings.join_on, ())
    for other in map(read_table, settings.join):
        from netwhy.methods.radio.joining import plan_site_join

        planned = plan_site_join(tables, other, on)
        sites = sites or (planned.sites if planned else None)
        if planned and planned.apply:
            tables = tables.map(planned.apply)
        else:
            summaries = tables.gather(partial(key_summary, other=other, on=on or None, time=_time(tables, settings)))
            tables = tables.map(plan_join(summaries, other, on or None).apply)
    return tables, sites


def _time(tables: Parts[Table], settings: Settings) -> str | None:
    """The column that the roles will take for the rows' time, where there are several."""
    own = tables.map(lambda table: table.frame.drop(table.joined_columns))
    if own.gather(lambda frame: sum(kind == pl.Datetime for kind in frame.dtypes))[0] < 2:
        return None
    rows = pl.concat(own.gather(partial(subsample, most=ROWS_FOR_THE_TIME)))
    ignored = _names([*settings.given("ignored")], rows.columns)
    return scope_of_kind(name_columns(rows, ignored), "time")


def _renamed(table: Table, names: dict[str, str]) -> Table:
    known = {
        name: kind for name, kind in table.settled.known_types.items() if name not in names or kind == "cumulative"
    }
    return replace(table, frame=table.frame.rename(names), settled=replace(table.settled, known_types=known))


def _with_equipment_as_scopes(tables: Parts[Table], settings: Settings) -> Settings:
    """Its addresses then stay readable, also in a check whose few rows could not tell."""
    found = tables.gather(lambda table: element_addresses(table.frame))
    if not settings.read.known_types:  # or a check's few clients could pass for servers
        found += tables.gather(lambda table: server_addresses(table.frame))
    taken = settings.given("condition", "evidence", "twin", "ignored")
    scopes = [name for names in found for name in names if name not in taken]
    return replace(settings, roles=dict.fromkeys(scopes, "scope") | settings.roles)


def _pseudonyms_by_column(
    tables: Parts[Table], settings: Settings, formulas: Mapping[str, Formula], pseudonyms: Pseudonyms
) -> dict[str, dict[str, str]]:
    """What each identity is shown as, so that no output can hold one; but in columns that the user asks for."""
    computed = {name for formula in formulas.values() for name in formula.inputs}
    readable = {*settings.given("scope", "condition", "evidence"), *settings.kpi, *filter(None, [settings.by])}
    heads = tables.gather(lambda table: subsample(table.frame, ROWS_STUDIED))
    numeric = {name for name in computed if heads[0].schema[name].is_numeric() and not names_one(name, "identity")}
    wholly = identity_columns(pl.concat(heads), {*readable, *numeric, *filter(None, [settings.weight])})
    found = tables.gather(lambda table: to_be_hidden(table.frame, wholly, readable))
    values = {name: pl.concat(own[name] for own in found if name in own).unique() for name in set().union(*found)}
    return {name: pseudonyms_in(name, own, name in wholly, pseudonyms) for name, own in values.items()}


def _cut(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """Parts in one block of memory each, so that numpy and samples can use them without a copy."""
    return [part.rechunk() for part in frame.iter_slices(PART_ROWS)]


def _compacted(parts: Parts[pl.DataFrame]) -> Parts[pl.DataFrame]:
    """Store names as numbers, since as text they take 16 bytes a row, and counts in 4 bytes where they fit amply."""

    def small_in(frame: pl.DataFrame) -> set[str]:
        whole = frame.select(pl.col(pl.Int64))
        return {one.name for one in whole if all(abs(cast(int, end) or 0) < 2**30 for end in (one.min(), one.max()))}

    def names_in(frame: pl.DataFrame) -> dict[str, pl.Series]:
        distinct = (column.drop_nulls().unique() for column in frame.select(pl.col(pl.String).exclude(SKIPPED)))
        return {values.name: values.rechunk() for values in distinct if len(values) <= MOST_NAMES}

    seen = parts.gather(names_in)
    shared = {name: pl.concat(one[name] for one in seen).unique().sort() for name in set(seen[0]).intersection(*seen)}
    kinds: dict[str, pl.DataType] = dict.fromkeys(set.intersection(*parts.gather(small_in)), pl.Int32())
    kinds |= {name: pl.Enum(values) for name, values in shared.items() if len(values) <= MOST_NAMES}
    return parts.spend(lambda frame: frame.with_columns(pl.col(name).cast(kind) for name, kind in kinds.items()))


def _tables(source: Source, options: ReadOptions, cluster: object) -> Parts[Table]:
    """Large input is read in splits on one machine too, so that no step needs room for a second copy of it all."""
    is_frame = isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "iloc")
    files = [] if is_frame else find_files(places(source), options)[0]
    if cluster is None and sum(file.size for file in files) < IN_PIECES_FROM:
        return LocalParts([read_table(source, options, lenient=True)])
    if is_frame:
        raise NetwhyError("Workers read files for themselves. Write the frame to Parquet, or leave the cluster out.")
    splits = plan_splits(source, options, split_rows=PART_ROWS)
    tables = (LocalParts(splits) if cluster is None else spread(cluster, splits)).map(read_split)
    schema = common_schema(tables.gather(filled_schema))
    for name in options.types.keys() - schema.keys():
        raise no_such_column(name, schema, " to give a type")
    return tables.spend(partial(conform, schema=schema))


def _head(table: Table) -> tuple[int, Table]:
    """All of a part but its rows."""
    return len(table.frame), replace(table, frame=table.frame.clear(), origin=table.origin.clear())


def _may_need(settings: Settings, column: str) -> bool:
    """Whether the settings name a column, or leave the KPI open, which it might be."""
    texts = _naming_texts(settings)
    return not settings.kpi or any(column.lower() in text or text in words(column) for text in texts)


def _is_named(settings: Settings, column: str) -> bool:
    unwanted = (name.lower() for name in settings.given("twin", "ignored"))
    return any(column.lower() in text for text in (*_naming_texts(settings), *unwanted))


def _naming_texts(settings: Settings) -> list[str]:
    given = settings.given("condition", "scope", "evidence")
    texts = [*settings.kpi, *settings.formulas.values(), *settings.join_on, *given]
    return [text.lower() for text in (*texts, settings.where, settings.by, settings.weight) if text]


def _discreet(decision: Decision) -> Decision:
    """Decisions quote cells, such as a footer or a key without a match, before any column is known to be private."""
    hidden = {field: without_identities(getattr(decision, field)) for field in ("subject", "choice", "override")}
    return replace(decision, **hidden)


def _files(table: Table) -> list[str]:
    kind = table.origin.schema["file"]
    return kind.categories.to_list() if isinstance(kind, pl.Enum) else []


def _with_formulas(table: Table, settings: Settings) -> Table:
    table = add_formulas(table, settings.formulas)
    return add_formulas(table, {kpi: kpi for kpi in settings.kpi if kpi not in table.frame.columns})


def _spelled_as(settings: Settings, columns: Sequence[str]) -> Settings:
    """With ready-made KPIs as formulas, lists split, and names spelled as the table's columns are."""
    named, ready = ready_made(_names(settings.kpi, columns), columns, taken=settings.formulas)
    formulas = ready | settings.formulas
    present = list(dict.fromkeys([*columns, *formulas]))
    kpis = tuple(dict.fromkeys(_spelled(kpi, present, loosely=True) for kpi in _names(named, present)))
    lists = {field: getattr(settings, field) for field in ("conditions", "scopes", "evidence", "twins", "ignore")}
    spelled = {field: _names(names, present) for field, names in lists.items() if names}
    roles = {_spelled(name, present): role for name, role in settings.roles.items()}
    single = {field: _spelled(name, present) for field in ("by", "weight") if (name := getattr(settings, field))}
    return replace(settings, kpi=kpis, formulas=formulas, roles=roles, **spelled, **single)


def notes_on_reading(loaded: Input, needed: Collection[str] = ()) -> list[str]:
    """Notes on what reading had to leave out. A column among them that is `needed` refuses the run."""
    notes = []
    for one in (decision for decision in loaded.decisions if decision.loses):
        if one.loses == "column" and one.subject in needed:
            raise NetwhyError(one.choice)
        is_column = one.loses == "column"
        notes.append(f"{one.subject} is left out. {one.choice}" if is_column else f"{one.subject}: {one.choice}.")
    return notes[:MOST_NOTES]


def with_kpi(loaded: Input) -> tuple[Input, list[str]]:
    """The input with a KPI, and notes if netwhy chose it or had to leave something out."""
    lost = notes_on_reading(loaded)
    if loaded.settings.kpi:
        return loaded, lost
    if loaded.sample().is_empty():
        raise NetwhyError("Every row is skipped, so no KPI can be chosen. Check --where, or give --kpi to see why.")
    sample = loaded.sample().drop(loaded.settings.given("ignored"), strict=False)
    known = (name for name, role in loaded.settings.read.known_roles.items() if role == "kpi" and name in sample)
    kpi = next(known, None) or obvious_kpi(sample)
    rates = [one.name for one in sample if one.dtype.is_numeric() and any(names_one(one.name, own) for own in _RATES)]
    others = " or ".join([name for name in rates if name != kpi][:3])
    note = f"{kpi} was taken as the KPI; --kpi chooses another{f', such as {others}' if others else ''}."
    return replace(loaded, settings=replace(loaded.settings, kpi=(kpi,))), [note, *lost]


def _with_origin(numbered: tuple[int, Table], starts: Sequence[int], files: dict[str, str]) -> pl.DataFrame:
    place, table = numbered
    rows = np.arange(starts[place], starts[place + 1], dtype=np.uint64)
    shown = pl.Series([files[file] for file in _files(table)], dtype=pl.Enum(list(dict.fromkeys(files.values()))))
    origin = table.origin.select(
        shown.gather(table.origin["file"].to_physical()).alias(FILE),
        pl.col("line").alias(LINE),
        pl.col("skipped").alias(SKIPPED),
    )
    return table.frame.with_columns(*origin, pl.Series(ROW, rows), pl.Series(DRAW, lots(rows)))


def bounded_sample(parts: Parts[pl.DataFrame], among: pl.Expr | None = None) -> pl.DataFrame:
    return drawn(parts, min(SAMPLE_ROWS, SAMPLE_CELLS // parts.gather(lambda frame: frame.width)[0]), among)


def _names(given: Sequence[str], present: Sequence[str]) -> tuple[str, ...]:
    """Split lists at commas, except within brackets or a column's own name."""
    pieces = (piece for text in given for piece in ([text] if text in present else re.split(r",(?![^(]*\))", text)))
    return tuple(_spelled(piece.strip(), present) for piece in pieces if piece.strip())


def _spelled(name: str, present: Sequence[str], loosely: bool = False) -> str:
    """The one column that this name can mean (`throughput` for `Throughput (kbps)`, if loosely), or else the name."""
    matches = [column for column in present if column == name] or [c for c in present if c.lower() == name.lower()]
    if not matches and loosely and name.isidentifier():
        matches = [column for column in present if set(words(name)) <= set(words(column))]
    return matches[0] if len(matches) == 1 else name
