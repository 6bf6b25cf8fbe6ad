"""A table as read: typed columns, where each row came from, and the decisions taken on the way."""

from collections.abc import Callable
from typing import Literal

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from netwhy.errors import NetwhyError
from netwhy.tables.options import ReadOptions


class Decision(Struct, frozen=True):
    """One choice made in reading, and the option that overrules it."""

    subject: str  # a file, a column, or a count of files
    choice: str
    override: str = ""
    loses: Literal["rows", "column"] | None = None  # what the table lacks by it, which a result must then say


def left_out(column: str, why: str) -> Decision:
    """The decision to do without a column that could be read in two ways. `why` refuses a run that needs it."""
    return Decision(column, why, loses="column")


class Formula(Struct, frozen=True):
    """A column computed from others."""

    expression: str
    inputs: tuple[str, ...]
    trials: str | None = None  # for a ratio, the expression of its denominator


class Table(Struct, frozen=True):
    """One row for every data row of the input, in order.

    Columns of `frame` are numeric, Boolean, String or Datetime("us") without a zone. Gaps are null, never NaN.
    """

    frame: pl.DataFrame
    origin: pl.DataFrame  # `file`, `line`, and `skipped`: null, or why the row must not be judged
    decisions: list[Decision] = field(default_factory=list)
    formulas: dict[str, Formula] = field(default_factory=dict)
    path_columns: tuple[str, ...] = ()  # columns made from the names of files and folders
    joined_columns: tuple[str, ...] = ()  # columns that a join added
    settled: ReadOptions = field(default_factory=ReadOptions)  # the options with which to read more files of this kind

    def require(self, is_needed: Callable[[str], bool]) -> None:
        """Refuse the table if a column that `is_needed` was left out."""
        for decision in self.decisions:
            if decision.loses == "column" and is_needed(decision.subject):
                raise NetwhyError(decision.choice)

    def skipping(self, rows: pl.Series, reason: str) -> "Table":
        """This table with `reason` given to those of `rows` (a mask) that have none yet."""
        skipped = pl.col("skipped")
        reasons = pl.when(skipped.is_null() & rows).then(pl.lit(reason)).otherwise(skipped)
        return replace(self, origin=self.origin.with_columns(skipped=reasons))
