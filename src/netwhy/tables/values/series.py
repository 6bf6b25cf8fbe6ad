"""The rows of one element, found before any column has a role, and which time puts them in order."""

from collections.abc import Iterable

import polars as pl

from netwhy.tables.values.numbers import names_an_id

FEWEST_FOR_A_TIME = 6


def labels_among(columns: Iterable[pl.Series]) -> list[str]:
    return [column.name for column in columns if column.dtype in (pl.String, pl.Enum) or names_an_id(column.name)]


def rows_like(row: int, frame: pl.DataFrame, labels: list[str], fewest: int) -> pl.Series:
    """The rows that share the labels of `row`, as far as that leaves the `fewest` that are wanted."""
    rows = None
    for column in map(frame.get_column, labels):
        same = (column if rows is None else column.gather(rows)).eq_missing(column.slice(row, 1)).arg_true()
        if len(same) >= fewest:
            rows = same if rows is None else rows.gather(same)
    return pl.int_range(frame.height, eager=True) if rows is None else rows


def times_by_likeliness(frame: pl.DataFrame) -> list[str]:
    """The columns of times, the rows' own first. One that an element keeps, as the day it was built, goes last.

    >>> days = pl.Series(range(12), dtype=pl.Datetime("us"))
    >>> times_by_likeliness(pl.DataFrame({"cell": [*"AB" * 6], "built": days.gather([0, 1] * 6), "day": days}))
    ['day', 'built']
    """
    times = [name for name, kind in frame.schema.items() if kind.is_temporal()]
    if len(times) < 2 or frame.is_empty():
        return times
    element = rows_like(len(frame) // 2, frame, labels_among(frame), FEWEST_FOR_A_TIME)
    return sorted(times, key=lambda name: (not frame[name].count(), frame[name].gather(element).n_unique() == 1))
