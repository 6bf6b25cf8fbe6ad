"""Where the table lies in a grid of cells: below titles, a header and its units, and above totals and remarks.

What is no data in between is taken out too: blank rows, comments, repeated headers, a column of row numbers.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import polars as pl
from msgspec import Struct, field

from netwhy.errors import NetwhyError
from netwhy.tables.cells import NUMBER_GAP, is_date, is_gap, is_value, is_word, whole
from netwhy.tables.limits import check_width
from netwhy.tables.names import tidy_names
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import FILE, LINE, SKIPPED, data_columns
from netwhy.tables.table import Decision
from netwhy.tables.values.units import is_unit

Row = list[str]  # cells without surrounding white space
HEADER_OF_VALUES_ROWS = 12  # a header of dates or numbers must stand this high
SAMPLE_ROWS = 120  # from the top of a file, in which the header must stand

FOOTER_ROWS = 20
SUBTOTAL = "a subtotal"

_SUMMARY = re.compile(
    r"(?i)(grand |sub)?(totale?s?|sum(me|a|mary)?|gesamt(summe)?|average|avg|mean|min|max|итого|合计|总计|合計)\b"
)
_COMMENT_MARK = re.compile(r"(?i)(?:#+|%|//)\s*(?:(?:fields|columns|header):?)?")
_SUBTOTALS = ["Total", "TOTAL", "total", "Subtotal", "SUBTOTAL", "subtotal"]
_NO_NAME = whole(f"{NUMBER_GAP}|(?i:true|false)")
_REMARK = re.compile(r"[:#`*=\x1a]|^\d+ [a-z]|\w \w+ \w")


class Layout(Struct, frozen=True):
    """The shape of a table, as its first rows show it."""

    header: Row  # as written; empty if there is none
    names: list[str]
    start: int  # the index of the first data row
    numeric: frozenset[int]  # the places of columns that hold numbers or times
    titles: list[Row] = field(default_factory=list)

    def decisions(self, subject: str) -> list[Decision]:
        """What was left out above the data."""
        if not self.titles:
            return []
        return [
            Decision(subject, f"the data starts on line {self.start + 1}, below titles or units", "--header-line N")
        ]


class NoHeaderError(NetwhyError):
    """The first row of a table is data. The arguments are the file and its number of columns."""

    def __str__(self) -> str:
        name, width = self.args
        return (
            f"{name} has no header: its first row is data. Name its {width} columns with --names A,B,... "
            "or, if the names are numbers, give their line with --header-line."
        )


def find_layout(name: str, rows: Sequence[Row], options: ReadOptions) -> Layout:
    """Find the header among the first rows of a file, at least one of which is not blank."""
    width = _usual_width(rows)
    wide = [place for place, row in enumerate(rows) if 2 * _length(row) > width]
    last = [rows[place] for place in wide[1:][-12:] or wide]
    numeric = _numeric_columns(last)
    at = (
        _given_header(name, rows, options.header_line)
        if options.header_line
        else _header(_masked(rows, last, numeric), wide, width, numeric)
    )
    if at is None or (options.names and not numeric and not options.header_line):
        if not options.names:
            raise NoHeaderError(name, width)
        header, start = [], next((place for place in wide if _is_data(rows[place], numeric)), wide[0])
    else:
        at += not options.header_line and _has_measures_below(rows[at : at + 2], numeric)
        header, start = rows[at], at + 1
        below = next((place for place in range(start, len(rows)) if any(rows[place])), None)
        start = below + 1 if below and _is_units(rows[below], numeric) else start
    titles = [row for place, row in enumerate(rows[:start]) if any(row) and not (header and place == at)]
    upper = rows[at - 1] if header and at and not options.header_line else []
    names = _names(name, _with_upper_row(header, upper), [row for row in rows[start:] if any(row)], options.names)
    return Layout(header, names, start, numeric, titles)


def _length(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


def _usual_width(rows: Sequence[Row]) -> int:
    """The length of the rows that hold most of the cells."""
    lengths = sorted(_length(row) for row in rows)
    half, running = sum(lengths) / 2, 0
    return next(length for length in lengths if (running := running + length) >= half)


def _numeric_columns(rows: Sequence[Row]) -> frozenset[int]:
    columns = zip(*(row + [""] * (max(map(len, rows)) - len(row)) for row in rows), strict=True)
    filled = ([cell for cell in column if cell] for column in columns)
    return frozenset(place for place, cells in enumerate(filled) if _mostly_values(cells))


def _mostly_values(cells: Row) -> bool:
    if all(map(is_value, cells[-2:])):
        return bool(cells)
    return sum(map(is_value, cells)) >= max(1, sum(map(is_word, cells)))


def _masked(rows: Sequence[Row], last: Sequence[Row], numeric: frozenset[int]) -> Sequence[Row]:
    """The rows with words for the cells that can only be names, though they look like values.

    Those are dates above plain numbers, as in a pivot table, and counters' numbers in a row that names a time.
    """
    samples = {
        place: next((row[place] for row in last[::-1] if row[place : place + 1] > [""]), "") for place in numeric
    }
    dated = [place for place, cell in samples.items() if is_date(cell)]
    plain = sorted(numeric.difference(dated))

    def masked(row: Row) -> Row:
        names = []
        if any(is_date(row[place]) for place in plain[:: len(plain) // 5 + 1] if place < len(row)):
            names = [place for place in plain if place < len(row) and is_date(row[place])]
        elif any(is_word(row[place]) for place in dated[:1] if place < len(row)):
            names = [place for place in plain if place < len(row) and row[place].isdigit() and len(row[place]) > 4]
        words = {place: f"name {row[place]}" for place in names}
        return [words.get(place, cell) for place, cell in enumerate(row)] if words else row

    return [*map(masked, rows[:HEADER_OF_VALUES_ROWS]), *rows[HEADER_OF_VALUES_ROWS:]]


def _has_measures_below(rows: Sequence[Row], numeric: frozenset[int]) -> bool:
    """Whether a header of dates has a second row, which names the measures of each date."""
    if len(rows) < 2 or any(map(is_value, rows[1])) or not any(map(is_date, rows[0])):
        return False
    return len({cell for place, cell in enumerate(rows[1]) if place in numeric and is_word(cell)}) > 1


def _with_upper_row(header: Row, upper: Row) -> Row:
    """A pivot table may have its dates in one row and its measures in another, each written once above its columns."""
    if not any(upper):
        return header
    spread = upper + [""] * len(header)
    for place in range(1, len(header)):
        spread[place] = spread[place] or spread[place - 1]
    pairs = [(own, above) for own, above in zip(header, spread, strict=False) if own and above]
    repeated = Counter(own for own, above in pairs if is_date(own) != is_date(above))
    return [
        own if repeated[own] < 2 or not above else f"{above} {own}" if is_date(own) else f"{own} {above}"
        for own, above in zip(header, spread, strict=False)
    ]


def _given_header(name: str, rows: Sequence[Row], line: int) -> int:
    if not 0 < line <= len(rows) or not any(rows[line - 1]):
        raise NetwhyError(f"{name} has nothing on line {line}. Check --header-line.")
    return line - 1


def _header(rows: Sequence[Row], wide: list[int], width: int, numeric: frozenset[int]) -> int | None:
    """The row above the data that names most of the numeric columns. Of text alone, the first wide row."""
    if not numeric:
        return wide[0]
    best, best_rank = None, (0, 0, False)
    for place, row in enumerate(rows):
        is_detail = _length(row) < width and not all(map(any, rows[place : place + 6]))  # "Date:,2026-03-02", a blank
        if place in wide and not is_detail and 4 * filled(row) > 3 * best_rank[1] and _is_data(row, numeric):
            break
        named = len({row[column] for column in numeric if column < len(row) and is_word(row[column])})
        if not named or place not in wide:
            continue
        below = rows[place + 1 :]
        rank = (named, filled(row), bool(below) and _is_data(below[0], numeric) and not _is_like(row, below))
        gives_units = best == place - 1 and filled(row) <= best_rank[1] and _is_units(row, numeric)
        if rank > best_rank and not gives_units:
            best, best_rank = place, rank
    return best


def _is_like(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell recurs below it, but for its digits: `C1,timeout` is no header above `C2,45`."""
    own = _shape(row)
    starts = [cell[:1] if cell[:1].isalpha() else None for cell in row]  # a quick test that most rows fail
    alike = (one for one in below if any(s is None or s == cell[:1] for s, cell in zip(starts, one, strict=False)))
    return any(own & shape and own != shape for shape in map(_shape, alike))


def _shape(row: Row) -> set[tuple[int, str]]:
    return {(place, cell) for place, cell in enumerate(re.sub(r"\d+", "0", "\0".join(row)).split("\0")) if cell}


def filled(row: Row) -> int:
    """The number of cells that are not empty."""
    return len(row) - row.count("")


def _is_data(row: Row, numeric: frozenset[int]) -> bool:
    """Whether a row has values, and next to no words, where the table has its numbers."""
    cells = [row[column] for column in numeric if column < len(row)]
    values = sum(map(is_value, cells))
    return 2 * values > len(numeric) and values > 3 * sum(map(is_word, cells))


def _is_units(row: Row, numeric: frozenset[int]) -> bool:
    """Whether a row below the header gives units: no numbers, and known units, no labels, or nothing but dashes."""
    if any(map(is_value, row)):
        return False
    labels = [cell for place, cell in enumerate(row) if place not in numeric]
    if any(row) and not row[0] and not any(labels):
        return True
    cells = [row[column].strip("[]()") for column in numeric if column < len(row) and not is_gap(row[column])]
    return 3 * sum(map(is_unit, cells)) >= max(1, len(cells)) or (
        any(row) and all(is_gap(cell) or not cell.strip("-=+") for cell in row)
    )


def _names(name: str, header: Row, body: Sequence[Row], given: tuple[str, ...]) -> list[str]:
    """A name for every column, also for those that most rows have beyond the header."""
    usual = sorted(map(len, body))[len(body) // 2] if body else 0
    if given and body and len(given) > max(map(len, body)):
        raise NetwhyError(f"--names gives {len(given)} names, but {name} has {usual} columns.")
    written = list(
        given
        or (
            header[1:] if header[:1] and _COMMENT_MARK.fullmatch(header[0]) and len(header) == usual + 1 > 1 else header
        )
    )
    if not given and usual == len(header) + 1 and [row[0] for row in body[:3]] == ["1", "2", "3"] and body[0][-1]:
        written.insert(0, "")  # R writes row numbers, and no cell above them
    check_width(name, max(len(written), usual))
    return tidy_names(written + [""] * (usual - len(written)))


def footer_length(last: Sequence[Row], layout: Layout) -> int:
    """How many of a table's last rows are totals, remarks or blank."""
    data = next((place + 1 for place in reversed(range(len(last))) if not may_be_footer(last[place], layout)), 0)
    labels = [row[0] for row in last[data:] if any(row)]
    is_a_name = len(labels) == 1 and labels[0].lower() in ("min", "max") and 0 not in layout.numeric
    is_a_category = any(label and label == row[0] for label in labels[:1] for row in last[:data] if row)
    return 0 if is_a_name or is_a_category or (not data and len(labels) > 2) else len(last) - data


def may_be_footer(row: Row, layout: Layout) -> bool:
    """Whether a row is blank, sums up the table, or is a remark."""
    place, first = next(((place, cell) for place, cell in enumerate(row) if cell), (0, ""))
    if not first or _SUMMARY.fullmatch(first.rstrip(": ")) or (_SUMMARY.match(first) and place in layout.numeric):
        return True
    if is_gap(first) or (is_value(first) and not re.search(r"\s[a-z]{4,}$", first)):  # but "120 rows" is a remark
        return False
    if place in layout.numeric or first.endswith(":"):
        return filled(row) <= (2 if first.endswith(":") else min(2, len(layout.names) // 2))
    return filled(row) == 1 and bool(layout.numeric) and (len(row) == 1 or _REMARK.search(first) is not None)


def is_summary(name: str) -> bool:
    """Whether a row or a column of this name sums up others."""
    return _SUMMARY.fullmatch(name) is not None or name == "Gesamtergebnis"


def footer_decisions(subject: str, footer: Sequence[Row]) -> list[Decision]:
    """What was left out below the data."""
    remarks = [next(filter(None, row)) for row in footer if any(row)]
    return [Decision(subject, f"the footer, from {remarks[0][:40]!r} on, is not data")] if remarks else []


def only_data(frame: pl.DataFrame, layout: Layout, files: dict[int, str]) -> tuple[pl.DataFrame, list[Decision]]:
    """`frame` without blank rows, comments, repeated headers and titles, and columns without name or content."""
    columns = data_columns(frame)
    is_regular = _has_a_number_in_every_row(frame, layout)
    if not is_regular:
        frame = _without_blank_rows(frame, columns)
    decisions = []
    # A header among the data makes every column text.
    if not is_regular and layout.header and all(frame[name].dtype == pl.String for name in columns):
        repeated = _repeated_rows(frame, layout)
        _refuse_other_headers(frame, repeated, layout, files)
        if repeated.any():
            subject = files[frame.filter(repeated)[FILE][0]]
            decisions.append(Decision(subject, f"{repeated.sum()} repeated headers or titles are not data"))
            frame = frame.filter(~repeated)
    frame = _mark_subtotals(frame, frame[columns[0]])
    unnamed = [name for place, name in enumerate(columns) if name in (f"column {place + 1}", f"Unnamed: {place}")]
    idle = [name for name in unnamed if not _is_filled(frame[name]).any()]
    if columns[0] in set(unnamed) - set(idle) and _is_index(frame[columns[0]]):
        idle.append(columns[0])
        decisions.append(Decision(files[frame[FILE][0]], "the unnamed first column numbers the rows and is left out"))
    return frame.drop(idle), decisions


def _has_a_number_in_every_row(frame: pl.DataFrame, layout: Layout) -> bool:
    """A quick proof that no row is blank or a header."""
    names = (layout.names[place] for place in sorted(layout.numeric) if place < len(layout.names))
    full = list(islice((frame[name] for name in names if not is_value(name) and not frame[name].has_nulls()), 3))
    is_parsed = any(column.dtype != pl.String for column in full)
    return is_parsed or any(column.str.contains(r"^-?\d[^A-Za-z]*$").all() for column in full)


def _is_filled(column: pl.Series) -> pl.Series:
    return column.str.contains(r"\S").fill_null(False) if column.dtype == pl.String else column.is_not_null()


def _without_blank_rows(frame: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    suspects = frame.with_row_index("netwhy:row")
    for name in sorted(columns, key=lambda name: (frame[name].dtype == pl.String, frame[name].null_count())):
        blank = ~_is_filled(suspects[name])
        if name == columns[0] and len(columns) > 1 and suspects[name].dtype == pl.String:
            blank |= suspects[name].str.starts_with("# ")  # a comment
        if not blank.any():
            return frame
        suspects = suspects.filter(blank)
    return frame.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(suspects["netwhy:row"].implode()))


def _cells(names: list[str]) -> list[pl.Expr]:
    """The first few of these columns, which are enough to know a header by."""
    return [pl.col(name).str.strip_chars(" \t\ufeff").fill_null("") for name in names[:6]]


def _repeated_rows(frame: pl.DataFrame, layout: Layout) -> pl.Series:
    """The rows that repeat what stands above the data, as in files that were glued together."""
    cells = _cells(layout.names)
    repeats = [
        pl.all_horizontal(cell == text for cell, text in zip(cells, row + [""] * len(cells), strict=False))
        for row in (layout.header, *layout.titles)
    ]
    return frame.select(pl.any_horizontal(repeats)).to_series()


def _refuse_other_headers(frame: pl.DataFrame, repeated: pl.Series, layout: Layout, files: dict[int, str]) -> None:
    """Refuse the same names in another order, and other names after a blank line: what follows would be misread."""
    cells = _cells(layout.names)
    numeric = _cells([layout.names[place] for place in sorted(layout.numeric) if place < len(layout.names)])
    if not numeric:
        return
    shuffled = pl.sum_horizontal(cell.is_in(list(filter(None, layout.header))) for cell in cells) >= max(
        2, len(cells) - 1
    )
    named = pl.sum_horizontal(cell.str.contains(r"^\p{L}{2}\D*$") & ~cell.str.contains(_NO_NAME) for cell in numeric)
    after_blank = frame.filter((pl.col(LINE) - pl.col(LINE).shift().cast(pl.Int64) > 1) & ~repeated)
    others = after_blank.filter(named >= max(2, len(numeric) - 1), numeric[0] != numeric[-1])
    for place, line in pl.concat([frame.filter(shuffled & ~repeated), others]).select(FILE, LINE).head(1).iter_rows():
        raise NetwhyError(
            f"{files[place]} starts another header on line {line}. "
            "Save each table in a file of its own; columns are then matched by name."
        )


def _mark_subtotals(frame: pl.DataFrame, first: pl.Series) -> pl.DataFrame:
    """Where there are many such rows, `Total` is a category like any other."""
    if first.dtype != pl.String or not 0 < (totals := first.is_in(_SUBTOTALS)).sum() <= frame.height / 5:
        return frame
    before = SKIPPED if SKIPPED in frame.columns else None
    return frame.with_columns(pl.when(totals).then(pl.lit(SUBTOTAL)).otherwise(before).alias(SKIPPED))


def _is_index(column: pl.Series) -> bool:
    first = column.head(5).cast(pl.Int64, strict=False)
    counts = column.cast(pl.Int64, strict=False)
    return not counts.has_nulls() and first.is_unique().all() and counts.is_between(0, 100 * len(column)).all()
