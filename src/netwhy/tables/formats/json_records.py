"""JSON: a record on each line, or a list of them."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.frames import from_polars
from netwhy.tables.limits import CELLS_PER_TEXT_BYTE, MAX_NESTING, check_cells
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, SKIPPED, NoTableError, RawTable, from_records

CHUNK_ROWS = 20_000
LARGE_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 15  # at each of twenty places
MAX_FAST_KEYS = 2000  # polars slows down quadratically where new keys keep coming

_KEY = re.compile(rb'[{,]\s*"([^"]*)"\s*:')


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """A row for each record."""
    place, name, data = content.place, content.name, content.text
    if (frame := _plain_lines(name, data)) is not None:
        return [from_polars(place, name, frame)]
    rows = (
        {**flattened(name, record), LINE: line, SKIPPED: None} for line, record in _records(name, content.documents())
    )
    frames, names, height = [], set[str](), 0
    while chunk := list(islice(rows, CHUNK_ROWS)):
        frames.append(from_records(name, place, chunk))
        names.update(frames[-1].columns)
        check_cells(name, height := height + len(chunk), len(names), CELLS_PER_TEXT_BYTE * len(data))
    if not frames:
        raise NoTableError(name, "holds no records")
    return [RawTable(pl.concat(frames, how="diagonal_relaxed"))]


def _plain_lines(name: str, data: bytes) -> pl.DataFrame | None:
    """A large file through polars' faster parser, if it has one record on every line and no lists."""
    if len(data) < LARGE_BYTES or b"[" in data:
        return None
    starts = (data.find(b"\n", at) + 1 for at in range(0, len(data), len(data) // 20))
    sample = b"".join(data[start : data.rfind(b"\n", start, start + SAMPLE_BYTES) + 1] for start in (0, *starts))
    depth = max((line.count(b"{") for line in sample.splitlines()), default=0)  # at most
    if not 0 < depth <= MAX_NESTING or len(set(_KEY.findall(sample))) > MAX_FAST_KEYS:
        return None
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    try:
        seen = pl.read_ndjson(sample, infer_schema_length=None)
        check_cells(name, lines, len(_columns(seen)), CELLS_PER_TEXT_BYTE * len(data))
        frame = pl.read_ndjson(data, schema={column.name: _widest(column) for column in seen})
    except pl.exceptions.PolarsError:
        return None  # Python's parser also takes NaN, and says where an error is
    # polars drops the keys and values that the sample did not foresee. So every key must be accounted for.
    missing = data.count(b'":') - sum(column.count() for column in _columns(frame))
    if missing and missing != data.count(b'":null') + data.count(b'": null'):
        return None
    return frame if frame.height == lines and all(map(_is_exact, _columns(seen), _columns(frame))) else None


def _columns(frame: pl.DataFrame) -> list[pl.Series]:
    """Each key's values: the outer keys first, then those of inner records."""
    inner = (_columns(column.struct.unnest()) for column in frame if column.dtype == pl.Struct)
    return [*frame, *chain.from_iterable(inner)]


def _widest(column: pl.Series) -> pl.DataType:
    """A later number may have decimals, unless these are too long for a float."""
    if column.dtype == pl.Struct:
        return pl.Struct({inner.name: _widest(inner) for inner in column.struct.unnest()})
    if column.dtype == pl.Int64 and _fits_a_float(column):
        return pl.Float64()
    return pl.String() if column.dtype == pl.Null else column.dtype


def _is_exact(seen: pl.Series, column: pl.Series) -> bool:
    return seen.dtype != pl.Int64 or column.dtype == pl.Int64 or _fits_a_float(column)


def _fits_a_float(column: pl.Series) -> bool:
    return (column.abs() < 2**53).all()


def _unwrapped(whole: Any) -> list[Any]:
    """The records of one JSON value: a list, a list within an object, or columns as pandas writes them."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = [value for value in whole.values() if isinstance(value, list)]
    if isinstance(whole.get("columns"), list) and all(isinstance(row, list) for row in whole.get("data") or [0]):
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if tables := [values for values in lists if values and isinstance(values[0], dict)]:
        return sorted(tables, key=len)[-1]
    columns = [list(one.values()) if _is_by_index(one) else one for one in whole.values()]
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    return [whole]


def _is_by_index(column: Any) -> bool:
    return isinstance(column, dict) and bool(column) and all(key.isdecimal() for key in column)


def _records(name: str, documents: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Records with their lines. In a file that is one JSON value, they are counted instead."""
    first = list(islice(documents, 2))
    if len(first) == 1:
        first = list(enumerate(_unwrapped(first[0][1]), start=1))
    for line, record in chain(first, documents):
        if not isinstance(record, dict):
            if line == 1:
                raise NoTableError(name, "is JSON without records")
            raise NetwhyError(
                f"{name} has something other than a record on line {line}. Write each row as {{name: value}}."
            )
        yield line, record


def flattened(name: str, record: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """A record with `{"rtt": {"avg": 1}}` as `{"rtt.avg": 1}`."""
    if dict not in map(type, record.values()):
        return record
    if depth > MAX_NESTING:
        raise NetwhyError(f"{name} nests records more than {MAX_NESTING} deep. Flatten them.")
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flattened(name, value, depth + 1).items()})
        else:
            flat[key] = value
    return flat
