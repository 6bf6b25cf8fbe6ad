"""Delimited text: its separator, and its rows through polars' CSV parser.

Files with the same header are parsed in one call, since a call costs more than a small file.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING

import polars as pl
from msgspec import Struct, field

from netwhy.errors import NetwhyError
from netwhy.tables.cells import COMMON_GAPS, PLAIN_NUMBER, is_word
from netwhy.tables.layout import (
    FOOTER_ROWS,
    SAMPLE_ROWS,
    Layout,
    NoHeaderError,
    Row,
    find_layout,
    footer_decisions,
    footer_length,
    may_be_footer,
    only_data,
)
from netwhy.tables.limits import CELLS_PER_TEXT_BYTE, check_cells, check_width
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import CUT_OFF, FILE, LINE, OVERLONG, SKIPPED, NoTableError, RawTable, with_file
from netwhy.tables.table import Decision
from netwhy.tables.values.decimals import PROVES_COMMA, PROVES_POINT
from netwhy.tables.values.numbers import lists_ids, names_a_version

# A first line this long is no title, and each row of such a table takes long to look at.
WIDE_BYTES, WIDE_SAMPLE_ROWS = 2000, 30

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}  # the first wins a tie
SAMPLE_BYTES = 4 << 20

_EXCEL_HINT = re.compile(rb'"?sep=(.)"?\r?\n')

_INTEGERS = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)++")
_COMMA_NUMBERS = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:,[0-9]+)?(?:[eE][-+][0-9]+)?\n)++")
_NUMBERS = re.compile(rf"(?:{PLAIN_NUMBER}\n)++")


class _Body(Struct):
    """One file without its footer."""

    place: int
    name: str
    data: bytes
    above: int  # the number of lines above the first data row
    start: int  # their bytes
    is_cut: bool = False

    def rows(self) -> bytes:
        return self.data[self.start :] + (b"" if self.data.endswith(b"\n") or self.start == len(self.data) else b"\n")


class _Batch(Struct):
    """Files with one header."""

    separator: str
    layout: Layout
    sample: list[Row]
    bodies: list[_Body] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)


class DelimitedFiles:
    """Collects files, and then parses them in batches."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._batches: dict[tuple[str, ...], _Batch] = {}
        self._by_header: dict[bytes, _Batch] = {}

    def add(self, place: int, name: str, data: bytes) -> None:
        """Take a file's text, in UTF-8."""
        try:
            batch, above = self._batch_for(name, data)
            body = _Body(place, name, data, above, sum(map(len, _first_lines(data, above))))
            _trim(body, batch)
        except csv.Error as error:
            raise NetwhyError(f"{name} is not a table: {error}. Look for a quote that is never closed.") from error
        batch.bodies.append(body)
        batch.decisions += _separator_decisions(name, batch.separator)

    def tables(self) -> Iterator[RawTable]:
        """The rows of all files taken."""
        for batch in self._batches.values():
            parser = _Parser(batch.separator, batch.layout.names, batch.sample, self._options)
            with_commas = (
                parser.parse_with_commas(*batch.bodies) if len(self._batches) == len(batch.bodies) == 1 else None
            )
            frame = _mark_cut_rows(_parse(batch.bodies, parser) if with_commas is None else with_commas, batch)
            frame, decisions = only_data(frame, batch.layout, {body.place: body.name for body in batch.bodies})
            batch.bodies.clear()
            yield RawTable(frame, batch.separator, with_commas is not None, decisions=batch.decisions + decisions)

    def _batch_for(self, name: str, data: bytes) -> tuple[_Batch, int]:
        """The batch that a file belongs to, and the number of lines above its data."""
        first = _first_lines(data, 1)[0]
        if first in self._by_header:
            return self._by_header[first], 1
        check_width(name, max(first.count(mark) for mark in b",;|\t"))
        rows_wanted = WIDE_SAMPLE_ROWS if len(first) > WIDE_BYTES else SAMPLE_ROWS
        lines = _first_lines(data, rows_wanted + (self._options.header_line or 0))
        separator, rows, layout = _best_separator(name, lines, self._options)
        sample = list(filter(any, rows[layout.start :]))
        batch = self._batches.setdefault((separator, *layout.names), _Batch(separator, layout, sample))
        if len(sample) > len(batch.sample):
            batch.layout, batch.sample = layout, sample
        if layout.start == 1 and layout.header and layout.numeric:
            self._by_header[first] = batch
        batch.decisions += layout.decisions(name)
        return batch, layout.start


def _trim(body: _Body, batch: _Batch) -> None:
    """Cut off a file's footer, and notice if its last row is incomplete."""
    lines = _last_lines(body, 1)
    if not lines:
        return
    rows = _split_rows(lines, batch.separator)
    if may_be_footer(rows[0], batch.layout):
        lines = _last_lines(body, FOOTER_ROWS)
        rows = [_split_rows([line], batch.separator)[0] for line in lines]
        kept = len(rows) - footer_length(rows, batch.layout)
        batch.decisions += footer_decisions(body.name, rows[kept:])
        body.data = body.data[: len(body.data) - sum(map(len, lines[kept:]))]
    elif not body.data.endswith(b"\n"):
        body.is_cut = len(rows[0]) < min(map(len, batch.sample[:-1]), default=0)


def _last_lines(body: _Body, count: int) -> list[bytes]:
    """The last lines, but none that is part of a cell with line breaks."""
    lines: list[bytes] = []
    end = len(body.data)
    while len(lines) < count and end > body.start:
        begin = max(body.start, body.data.rfind(b"\n", body.start, end - 1) + 1)
        if body.data.count(b'"', begin, end) % 2:
            break
        lines.insert(0, body.data[begin:end])
        end = begin
    return lines


def _parse(bodies: list[_Body], parser: "_Parser") -> pl.DataFrame:
    """The rows of all `bodies`: in one call if each line is a row, else file by file."""
    if len(bodies) > 1:
        texts = [body.rows() for body in bodies]
        counts = [text.count(b"\n") for text in texts]
        frame = parser.parse_regular(bodies[0].name, b"".join(texts))
        if frame is not None and frame.height == sum(counts):
            firsts = pl.Series([body.above + 1 for body in bodies])
            files = pl.DataFrame({FILE: [body.place for body in bodies], LINE: firsts})
            origin = files.with_columns(pl.int_ranges(LINE, firsts + pl.Series(counts))).filter(pl.Series(counts) > 0)
            return frame.hstack(origin.explode(LINE).cast(pl.UInt32))
    frames = (with_file(parser.parse(body.name, body.data, body.above), body.place) for body in bodies)
    return pl.concat(frames, how="diagonal_relaxed")


def _mark_cut_rows(frame: pl.DataFrame, batch: _Batch) -> pl.DataFrame:
    cut = [body for body in batch.bodies if body.is_cut]
    if not cut:
        return frame
    batch.decisions += [Decision(body.name, "is cut off in its last row, which is skipped") for body in cut]
    is_cut = pl.col(FILE).is_in([body.place for body in cut]) & pl.col(FILE).is_last_distinct()
    return frame.with_columns(pl.when(is_cut).then(pl.lit(CUT_OFF)).alias(SKIPPED))


def _first_lines(data: bytes, lines: int) -> list[bytes]:
    """The top of a file, with line ends."""
    stream = io.BytesIO(data)
    head: list[bytes] = []
    while len(head) < lines and stream.tell() < SAMPLE_BYTES and (line := stream.readline(SAMPLE_BYTES)):
        head.append(line)
    return head


def _csv_reader(lines: Iterable[bytes], separator: str, *, strict: bool = False) -> "Reader":
    """A reader that is slower than polars, but takes spaces before quotes and quotes in mid-cell."""
    texts = (line.decode(errors="replace") for line in lines)
    if separator == " ":
        texts = (text.strip() for text in texts)
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)


def _split_rows(lines: list[bytes], separator: str) -> list[Row]:
    """A row for each line. A row that spans lines stands at its last, after blank ones."""
    rows: list[Row] = []
    reader = _csv_reader(lines, separator)
    for row in reader:
        rows += [[]] * (reader.line_num - len(rows) - 1) + [list(map(str.strip, row))]
    return rows


def _best_separator(name: str, lines: list[bytes], options: ReadOptions) -> tuple[str, list[Row], Layout]:
    """Of the separators that most lines contain, the one under which the header names most numeric columns."""
    hint = _EXCEL_HINT.match(lines[0])
    filled = [line for line in lines if line.strip()]
    common = [mark for mark in SEPARATORS if 3 * sum(mark.encode() in line for line in filled) > len(filled)]
    if given := options.separator or (hint and hint[1].decode(errors="replace")):
        common = [_named_separator(given)]
    elif b"," not in filled[0] and all(re.fullmatch(rb"-?[\d.]+(,\d+)?\s*", line) for line in filled[1:]):
        common = [";"] if "," in common else common  # one column, with decimal commas
    candidates = [mark for mark in common if mark != " "] or ([*common, ","] if not given else common)
    found, headless = [], []
    for mark in candidates:
        rows = _split_rows(lines, mark)
        if hint:
            rows[0] = []
        if not any(map(any, rows)):
            raise NoTableError(name, "has nothing but separators")
        try:
            found.append((mark, rows, find_layout(name, rows, options)))
        except NoHeaderError as error:
            headless.append(error)
    best = max(found, key=lambda each: _rank(*each), default=None)
    if best is None or (headless and not best[2].numeric):
        raise headless[0]
    return best


def _separator_decisions(name: str, separator: str) -> list[Decision]:
    """The separator, unless it is the comma that everyone expects."""
    choice = f"separator: {SEPARATORS.get(separator, separator)}"
    return [] if separator == "," else [Decision(name, choice, "--separator CHAR")]


def _rank(separator: str, rows: list[Row], layout: Layout) -> tuple[int, int]:
    header = layout.header or layout.names
    named = sum(place < len(header) and is_word(header[place]) for place in layout.numeric)
    if separator == " " and not (named and len(layout.names) in map(len, rows[layout.start :])):
        return -1, 0  # prose, or names with spaces in them, which would stand above the wrong columns
    return named, len(header)


def _named_separator(given: str) -> str:
    separator = {"\\t": "\t", **{name: mark for mark, name in SEPARATORS.items()}}.get(given, given)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise NetwhyError(f"{given!r} cannot be the separator. Give one ASCII character, tab or space.")
    return separator


class _Parser:
    """Parses the data rows of files with these columns. `sample` holds their first rows."""

    def __init__(self, separator: str, names: list[str], sample: list[Row], options: ReadOptions) -> None:
        self._separator = separator
        self._text: dict[str, pl.DataType] = dict.fromkeys(names, pl.String())
        columns = [set(cells) for cells in zip_longest(*sample[:-1] or sample, fillvalue="")]
        self._gaps = sorted(set().union(*(cells & COMMON_GAPS for cells in columns)))
        joined = ["\n".join(cells - COMMON_GAPS - {""}) + "\n" for cells in columns]
        commas = any("," in text and re.search(f"(?m)^(?:{PROVES_COMMA})$", text) for text in joined)
        is_point_sure = options.decimal == "point" or not (options.decimal or commas or separator != ",")
        as_text = {name for name, kind in (options.known_types | options.types).items() if kind == "text"}
        self._typed = self._text | {
            name: _native_type(text, is_point_sure=is_point_sure)
            for name, text in zip(names, joined, strict=False)
            if name not in as_text and not names_a_version(name)
        }
        self._with_commas = [
            name
            for name, text in zip(names, joined, strict=False)
            if commas
            and name not in as_text
            and not names_a_version(name)
            and not lists_ids(name)
            and _COMMA_NUMBERS.fullmatch(text)
            and "," in text
        ]

    def parse_with_commas(self, body: _Body) -> pl.DataFrame | None:
        """A file with its decimal commas parsed on the way, or None unless all of its numbers are that plain."""
        data, names = body.data, list(self._text)
        if not self._with_commas or self._separator in ", " or b'"' in data or not _is_dense(data, len(names)):
            return None
        schema: dict[str, pl.DataType] = {
            name: pl.Int64() if kind == pl.Int64 else pl.String() for name, kind in self._typed.items()
        }
        schema |= dict.fromkeys(self._with_commas, pl.Float64())
        frame = _read_csv(data, schema, self._separator, body.above, self._gaps, decimal_comma=True)
        if frame is None:
            return None
        # polars would take a point for a decimal one too, where it may mark thousands. So each must stand in a text.
        if data.find(b".", body.start) >= 0:
            in_texts = (column.str.count_matches(".", literal=True).sum() for column in frame.select(pl.col(pl.String)))
            if data.count(b".", body.start) != sum(in_texts):
                return None
        return with_file(frame.with_row_index(LINE, body.above + 1), body.place)

    def parse_regular(self, name: str, data: bytes, above: int = 0) -> pl.DataFrame | None:
        """A row for every record, blank ones too; or None if polars cannot take the quotes and spaces."""
        spaced, opened = f'{self._separator} "'.encode(), f'{self._separator}"'.encode()
        ends_open = data[-8:].rstrip().endswith((opened, b'\n"'))  # polars 2.2 panics on a lone quote for a number
        if self._separator == " " or ends_open or (b'"' in data and spaced in data):
            return None
        return self._split(name, data, above, self._separator)

    def parse(self, name: str, data: bytes, above: int) -> pl.DataFrame:
        """A row for every record after the first lines of one file, with its LINE."""
        frame = self.parse_regular(name, data, above)
        if frame is None:
            frame = self._split(name, self._rewritten(name, data, above), 0, ",")
        if frame is None:
            raise NetwhyError(f"{name} cannot be split into cells. Give --separator, or export it again.")
        return _with_lines(frame, above) if b'"' in data else frame.with_row_index(LINE, above + 1)

    def _split(self, name: str, data: bytes, above: int, separator: str) -> pl.DataFrame | None:
        """Numbers are parsed on the way, which saves a third of the time, unless a cell departs from the sample."""
        if not _is_dense(data, len(self._text)):
            lines = data.count(b"\n")
            check_cells(name, lines, len(self._text), CELLS_PER_TEXT_BYTE * (len(data) - lines))
        frame = _read_csv(data, self._typed, separator, above, self._gaps)
        return _read_csv(data, self._text, separator, above, self._gaps) if frame is None else frame

    def _rewritten(self, name: str, data: bytes, above: int) -> bytes:
        """The data rows as regular CSV."""
        if self._separator != " ":
            data = re.sub(rb'" +(?=%b|\r?\n)' % re.escape(self._separator.encode()), b'"', data)
        lines, regular = io.BytesIO(data), io.StringIO()
        for _ in range(above):
            lines.readline()
        reader, writer, done = _csv_reader(lines, self._separator, strict=True), csv.writer(regular), 0
        try:
            for row in reader:
                writer.writerow(row)
                done = reader.line_num
        except csv.Error as error:
            raise NetwhyError(
                f"{name} has a quote on line {above + done + 1} that is not closed at the end of its cell. "
                "The file may be cut off; mend the line, or export it again."
            ) from error
        return regular.getvalue().encode()


def _native_type(cells: str, *, is_point_sure: bool) -> pl.DataType:
    """The type that polars may parse for a column with these cells, each on a line."""
    if _INTEGERS.fullmatch(cells):
        return pl.Int64()
    if _NUMBERS.fullmatch(cells) and (is_point_sure or re.search(f"(?m)^(?:{PROVES_POINT})$", cells)):
        return pl.Float64()
    return pl.String()


def _is_dense(data: bytes, columns: int) -> bool:
    """Whether spot checks find no flood of short lines below a wide header. Counting all lines would cost more."""
    spots = (data[at : at + 4096].count(b"\n") for at in range(0, len(data), 1 << 18))
    return all(lines * columns <= CELLS_PER_TEXT_BYTE * (4096 - lines) for lines in spots)


def _read_csv(
    data: bytes,
    schema: dict[str, pl.DataType],
    separator: str,
    above: int,
    gaps: list[str],
    *,
    decimal_comma: bool = False,
) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=above,
            schema=schema | {OVERLONG: pl.String()},
            null_values=gaps or None,
            decimal_comma=decimal_comma,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
        return None
    if not frame[OVERLONG].count():
        frame.drop_in_place(OVERLONG)
    return frame


def _with_lines(frame: pl.DataFrame, above: int) -> pl.DataFrame:
    """`frame` with LINE, counting the line breaks within cells."""
    frame, texts = frame.with_row_index(LINE, above + 1), pl.col(pl.String).str
    if pl.String not in frame.dtypes or not any(frame.select(texts.contains("\n", literal=True).any()).row(0)):
        return frame
    breaks = pl.sum_horizontal(texts.count_matches("\n", literal=True))
    return frame.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
