"""What the reader of each format hands on: rows whose cells have no types yet."""

from collections.abc import Mapping, Sequence

import polars as pl
from msgspec import Struct, field

from netwhy.errors import NetwhyError
from netwhy.tables.limits import CELLS_PER_VALUE, check_cells
from netwhy.tables.names import RESERVED, tidy_names
from netwhy.tables.options import ReadOptions
from netwhy.tables.table import Decision

# Columns that travel with the rows until the table is finished.
FILE = f"{RESERVED}file"  # the file's place among all that are read
LINE = f"{RESERVED}line"
SKIPPED = f"{RESERVED}skipped"
OVERLONG = f"{RESERVED}overlong"  # the row has more cells than the header

# Why a row is skipped.
CUT_OFF = "the file ends in the middle of this row"
SUSPECT = "the element marks these counters as suspect"


class NoTableError(NetwhyError):
    """A file holds no table. Among others, such a file is passed over."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)

    def __str__(self) -> str:
        return f"{self.args[0]} {self.args[1]}. Check that it is the right file, or export it again."

    def decision(self) -> Decision:
        """The decision to carry on without the file."""
        return Decision(self.args[0], f"passed over: it {self.args[1]}")


class RawTable(Struct):
    """Rows of one or more files, with FILE and LINE. Text cells are still as written."""

    frame: pl.DataFrame
    separator: str | None = None  # of delimited text: it bears on the decimal mark
    has_decimal_commas: bool = False  # and its numbers are parsed already
    key: tuple[str, ...] = ()  # rows that agree in these columns are one row, even across files
    decisions: list[Decision] = field(default_factory=list)
    settled: ReadOptions = field(default_factory=ReadOptions)  # what its reader knows of its columns, and has asked


def data_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that came from the user."""
    return [name for name in frame.columns if not name.startswith(RESERVED)]


def with_file(frame: pl.DataFrame, place: int) -> pl.DataFrame:
    """`frame` with FILE, for rows of one file."""
    return frame.with_columns(pl.lit(place, pl.UInt32).alias(FILE))


def numbered(frame: pl.DataFrame, place: int, first_line: int = 1) -> pl.DataFrame:
    """`frame` with FILE and LINE, for rows that follow each other in one file."""
    return with_file(frame, place).with_row_index(LINE, first_line)


def from_records(name: str, place: int, records: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    """A frame with a column for each key of the records, which carry their own LINE."""
    keys: dict[str, object] = {}
    for record in records:
        keys.update(record)
    check_cells(name, len(records), len(keys), CELLS_PER_VALUE * sum(map(len, records)))
    own = {LINE: pl.UInt32, SKIPPED: pl.String}
    data = [key for key in keys if key not in own]
    columns = [to_series(tidy, [r.get(key) for r in records]) for tidy, key in zip(tidy_names(data), data, strict=True)]
    columns += [pl.Series(key, [r.get(key) for r in records], dtype) for key, dtype in own.items() if key in keys]
    return pl.DataFrame([*columns, pl.Series(FILE, [place] * len(records), pl.UInt32)])


def to_series(name: str, values: list[object]) -> pl.Series:
    """Python values as a column: numbers and truth values as they are, anything else or any mix as text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool} or kinds <= {str}:
        return pl.Series(name, values)
    if kinds <= {int, float}:
        column = pl.Series(name, values, pl.Int64 if kinds == {int} else pl.Float64, strict=False)
        if column.null_count() == values.count(None):
            return column
    return pl.Series(name, [_as_text(value) for value in values], pl.String)


def _as_text(value: object) -> str | None:
    if isinstance(value, list | tuple):
        return f"[{';'.join(map(str, value))}]"
    return None if value is None else str(value)
