"""What was decided about each column while typing it."""

from typing import Literal

import polars as pl
from msgspec import Struct, field

from netwhy.tables.options import ColumnType, ReadOptions
from netwhy.tables.raw import FILE, LINE
from netwhy.tables.table import Decision


class Notes(Struct):
    """Collects decisions, and what later readings should know."""

    options: ReadOptions
    origin: pl.DataFrame  # FILE and LINE of each row
    files: list[str]
    decisions: list[Decision] = field(default_factory=list)
    types: dict[str, ColumnType] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    # For times with a zone, the instants: where a clock change repeats an hour, only they give the order of the rows.
    instants: dict[str, pl.Series] = field(default_factory=dict)
    misfit_rows: list[pl.Series] = field(default_factory=list)

    def asked(self, column: str) -> ColumnType | None:
        """The type that the user, or an earlier reading, gave a column."""
        return self.options.types.get(column) or self.options.known_types.get(column)

    def add(self, column: str, choice: str, instead: ColumnType | None = None) -> None:
        """Record a choice, and the type that would undo it."""
        self.decisions.append(Decision(column, choice, f"--type '{column}={instead}'" if instead else ""))

    def extend(self, other: "Notes") -> None:
        """Take over the notes on further columns."""
        self.decisions += other.decisions
        self.types |= other.types
        self.date_order = self.date_order or other.date_order
        self.instants |= other.instants
        self.misfit_rows += other.misfit_rows

    def where(self, row: int) -> str:
        """A row's file and line."""
        return f"{self.files[self.origin[FILE][row]]}, line {self.origin[LINE][row]}"

    def misfits(self, column: pl.Series, rows: pl.Series, kind: str) -> None:
        """Record that the cells in `rows` (a mask) were not of the column's `kind`, and became gaps."""
        places = rows.fill_null(False).arg_true()
        if len(places):
            example = f"{str(column[places[0]])[:40]!r} in {self.where(places[0])}"
            self.add(column.name, f"gaps for {len(places):,} cells that are no {kind}, such as {example}", "text")
            self.misfit_rows.append(places)
