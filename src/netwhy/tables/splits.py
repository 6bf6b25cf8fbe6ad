"""Cutting a large input into splits, which can be read in any order and on any machine.

`plan_splits` looks at a sample and settles what one split could not tell alone. Types that still differ between splits
(whole numbers in one, a column missing from another) are evened out by `common_schema` and `conform`.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import itemgetter

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.parts import LocalParts
from netwhy.tables.content import Content, reading
from netwhy.tables.formats.parquet import rows_on_disk
from netwhy.tables.names import name_key
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import NoTableError
from netwhy.tables.reader import Source, places, read_files
from netwhy.tables.sources import File, find_files, path_labels
from netwhy.tables.table import Decision, Table
from netwhy.tables.values.times import AmbiguousDatesError

SPLIT_BYTES = 64 << 20
SPLIT_ROWS = 1_000_000
SAMPLE_FILES = 24
SAMPLE_ROWS = 100_000  # of a Parquet file


class Split(Struct, frozen=True):
    """Some files, or a range of the rows of one Parquet file. It is small, and can be pickled."""

    files: tuple[File, ...]
    options: ReadOptions
    rows: range | None = None
    decisions: tuple[Decision, ...] = ()  # those of the plan, which the first split reports


def plan_splits(
    sources: Source, options: ReadOptions | None = None, *, split_bytes: int = SPLIT_BYTES, split_rows: int = SPLIT_ROWS
) -> list[Split]:
    """Splits whose rows, in this order, are those of `read_table`; but counter files come period by period."""
    options = options or ReadOptions()
    files, decisions = find_files(places(sources), options)
    whole = Split(tuple(files), options, decisions=tuple(decisions))
    splits = list(_cut(files, options, split_bytes, split_rows))
    if len(splits) == 1:
        return [whole]
    settled = _settle(files, options)
    if "cumulative" in (settled.known_types | settled.types).values() or settled.holds_events:
        return [whole]  # an increase needs the row before, and a connection its packets, which another split may hold
    if not any(file.name.lower().endswith(".zip") for file in files):
        labels = path_labels([file.name for file in files], options.path_columns)
        settled = replace(settled, path_columns=tuple(labels))
    splits[0] = replace(splits[0], decisions=whole.decisions)
    return [replace(split, options=settled) for split in splits]


def read_split(split: Split) -> Table:
    """The rows of a split; there may be none."""
    try:
        return read_files(split.files, list(split.decisions), split.options, split.rows)
    except NoTableError as error:
        origin = pl.DataFrame(schema={"file": pl.Enum([]), "line": pl.UInt32, "skipped": pl.String})
        return Table(pl.DataFrame(), origin, [*split.decisions, error.decision()])


def common_schema(schemas: Iterable[pl.Schema]) -> pl.Schema:
    """Columns and types that hold every split. Give `filled_schema` of each."""
    spellings: dict[str, str] = {}
    kinds: dict[str, set[pl.DataType]] = {}
    for schema in schemas:
        for name, kind in schema.items():
            first = spellings.setdefault(name_key(name), name)
            kinds.setdefault(name if first in schema else first, set()).add(kind)
    return pl.Schema({name: _common_type(found - {pl.Null()}) for name, found in kinds.items()})


def filled_schema(table: Table) -> pl.Schema:
    """A split's schema, with Null for each column that has no values and so says nothing of its type."""
    return pl.Schema({column.name: column.dtype if column.count() else pl.Null() for column in table.frame})


def conform(table: Table, schema: pl.Schema) -> Table:
    """A split with exactly the columns of `schema`."""
    others = {name_key(column.name): column for column in table.frame if column.name not in schema}
    gaps = pl.Series(dtype=pl.Null).clear(table.origin.height)
    columns = (table.frame.get_column(name, default=others.get(name_key(name), gaps)) for name in schema)
    cast = [
        (one if one.count() else gaps).cast(schema[name]).alias(name) for name, one in zip(schema, columns, strict=True)
    ]
    return replace(table, frame=pl.DataFrame(cast))


def _common_type(kinds: set[pl.DataType]) -> pl.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    if not all(kind.is_numeric() for kind in kinds):
        return pl.String()
    return pl.Int64() if kinds and all(kind.is_integer() for kind in kinds) else pl.Float64()


def _cut(files: list[File], options: ReadOptions, split_bytes: int, split_rows: int) -> Iterator[Split]:
    batch: list[File] = []
    size, last_period = 0, b""
    periods = LocalParts(files).gather(_period_of) if any(map(_is_xml, files)) else [b""] * len(files)
    for period, file in sorted(zip(periods, files, strict=True), key=itemgetter(0)):
        with reading(file.name):
            rows = rows_on_disk(file)
        belongs, last_period = period and period == last_period, period
        if batch and not belongs and (rows > split_rows or size + file.size > split_bytes):
            yield Split(tuple(batch), options)
            batch, size = [], 0
        if rows > split_rows:
            yield from (Split((file,), options, range(rows)[at : at + split_rows]) for at in range(0, rows, split_rows))
        else:
            batch.append(file)
            size += max(file.size, split_bytes * rows // split_rows)
    if batch:
        yield Split(tuple(batch), options)


def _is_xml(file: File) -> bool:
    return ".xml" in file.name[-8:].lower()


def _period_of(file: File) -> bytes:
    """When a counter file begins, as it is written. Those of one period may each hold a part of the same row."""
    if not _is_xml(file):
        return b""
    with reading(file.name):
        found = re.search(rb"(?:(?:begin|start|end)Time=|<cbt>)\D?([\dT:-]+)", Content(file, 0, None).head)
    return re.sub(rb"\D", b"", found[1])[:12] if found else b""


def _settle(files: list[File], options: ReadOptions) -> ReadOptions:
    """What a sample of the files shows. If its dates are ambiguous, other files may tell."""
    count = max(1, min(SAMPLE_FILES, SPLIT_BYTES * len(files) // max(1, sum(file.size for file in files))))
    sample = files[:: -(-len(files) // count)]
    try:
        return read_files(sample, [], options, range(SAMPLE_ROWS)).settled
    except (AmbiguousDatesError, NoTableError):
        for file in reversed(files):
            with suppress(AmbiguousDatesError, NoTableError):
                return read_files([file], [], options, range(SAMPLE_ROWS)).settled
        raise
