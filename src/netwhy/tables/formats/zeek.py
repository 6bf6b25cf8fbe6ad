"""Zeek's logs in their tab-separated form, whose header of comments names the fields and their types."""

import re
from collections.abc import Iterator

import polars as pl

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.limits import CELLS_PER_TEXT_BYTE, check_cells
from netwhy.tables.names import tidy_names
from netwhy.tables.options import ColumnRole, ReadOptions
from netwhy.tables.raw import LINE, SKIPPED, NoTableError, RawTable, with_file
from netwhy.tables.table import Decision

MAX_HEADERS = 10_000  # logs of many hours may be glued together
_NUMBERS = {"count": pl.Int64, "int": pl.Int64, "port": pl.Int64, "double": pl.Float64, "interval": pl.Float64}
# A small transfer is slow by nature, and a client draws its port by lot.
_ROLES: dict[str, ColumnRole] = {"orig_bytes": "condition", "resp_bytes": "condition"}
_ROLES |= {"id.orig_p": "ignored", "id.resp_p": "scope", "throughput_mbps": "kpi"}
_ROW = "netwhy:row"


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """A row for each entry."""
    name, text = content.name, content.text
    lines = (
        pl.Series(_ROW, [text.decode()])
        .str.split("\n")
        .explode()
        .str.strip_chars_end(" \r")
        .to_frame()
        .with_row_index(LINE, 1)
    )
    frames = [_typed(name, rows, header, len(text)) for header, rows in _sections(name, lines)]
    if not frames:
        raise NoTableError(name, "is a Zeek log without entries")
    frame = pl.concat(frames, how="diagonal_relaxed")
    choice = "Zeek: a row for each entry"
    if all(frame.schema.get(field, pl.Null()).is_numeric() for field in ("duration", "orig_bytes", "resp_bytes")):
        megabits = pl.max_horizontal("orig_bytes", "resp_bytes") / 125_000
        frame = frame.with_columns(throughput_mbps=pl.when(pl.col("duration") > 0).then(megabits / pl.col("duration")))
        choice += "; `throughput_mbps` is the busier direction's payload over the whole duration"
    roles = {field: role for field, role in _ROLES.items() if field in frame.columns}
    return [
        RawTable(
            with_file(frame, content.place), decisions=[Decision(name, choice)], settled=ReadOptions(known_roles=roles)
        )
    ]


def _sections(name: str, lines: pl.DataFrame) -> Iterator[tuple[dict[str, str], pl.DataFrame]]:
    """Each run of entries, with the header that is in force for it."""
    is_comment = pl.col(_ROW).str.starts_with("#")
    comments = lines.filter(is_comment)
    if comments.height > 10 * MAX_HEADERS:
        raise NetwhyError(f"{name} has more than {MAX_HEADERS:,} headers. Give the logs as separate files.")
    header = {"separator": "\t", "set_separator": ",", "empty_field": "(empty)", "unset_field": "-"}
    ends = [*comments[LINE][1:], lines.height + 1]
    for (line, comment), end in zip(comments.iter_rows(), ends, strict=True):
        key = re.split(r"\W", comment[1:], maxsplit=1)[0]
        value = comment[len(key) + 2 :]
        header[key] = re.sub(r"\\x([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), value)
        if end > line + 1 and (rows := lines[line : end - 1].filter(pl.col(_ROW) != "")).height:
            if "fields" not in header or not header["separator"]:
                raise NetwhyError(f"{name} has entries on line {line + 1}, before its #fields. Fetch it again.")
            yield header, rows


def _typed(name: str, rows: pl.DataFrame, header: dict[str, str], size: int) -> pl.DataFrame:
    separator = header["separator"]
    fields = tidy_names(header["fields"].split(separator))
    check_cells(name, rows.height, len(fields), CELLS_PER_TEXT_BYTE * size)
    types = dict(zip(fields, header.get("types", "").split(separator), strict=False))
    cells = rows[_ROW].str.split_exact(separator, len(fields) - 1).struct.rename_fields(fields).struct.unnest()
    counts = rows[_ROW].str.count_matches(separator, literal=True) + 1
    skipped = pl.when(counts != len(fields)).then(pl.lit("it has not as many cells as the log has fields"))
    columns = (_column(field, types.get(field, ""), header).alias(field) for field in fields)
    return cells.select(*columns, rows[LINE], skipped.alias(SKIPPED))


def _column(field: str, kind: str, header: dict[str, str]) -> pl.Expr:
    cells = pl.when(~pl.col(field).is_in([header["unset_field"], header["empty_field"]])).then(field)
    if kind in _NUMBERS:
        return cells.cast(_NUMBERS[kind], strict=False)
    if kind == "time":
        micros = (cells.cast(pl.Float64, strict=False) * 1e6).round().cast(pl.Int64, strict=False)
        return pl.when(micros.is_between(0, 2**53)).then(micros).cast(pl.Datetime("us", "UTC"))
    if kind == "bool":
        return cells == "T"
    if re.fullmatch(r"(set|vector)\[(count|int|port|double|interval)]", kind):
        return "[" + cells.str.replace_all(header["set_separator"], ";", literal=True) + "]"
    return cells
