"""From polars' frames to numpy's arrays, and from many rows to few."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwhy.stats.robust import Floats, Ints

_OTHER_LOTS = np.uint64(1 << 40)  # than those that the rows of a table drew


def numbers(series: pl.Series) -> Floats:
    """A column as floats, with NaN for gaps."""
    return (series if series.dtype == pl.Float64 else series.cast(pl.Float64, strict=False)).to_numpy()


def matrix(frame: pl.DataFrame, names: Sequence[str]) -> Floats:
    """A row of floats for each of these columns."""
    rows = np.empty((len(names), len(frame)))
    for row, name in zip(rows, names, strict=True):
        row[:] = numbers(frame[name])
    return rows


def codes(series: pl.Series, levels: pl.Series) -> Ints:
    """Each value's place among the `levels`; one past the last for a gap or any other value.

    >>> codes(pl.Series(["b", None, "x", "a"]), pl.Series(["a", "b"])).tolist()
    [1, 2, 2, 0]
    """
    if levels.dtype not in (pl.String, pl.Enum):
        places = series.replace_strict(levels, np.arange(len(levels)), default=None, return_dtype=pl.Int64)
    elif isinstance(series.dtype, pl.Enum):
        return np.append(codes(series.dtype.categories, levels), len(levels))[_filled(series.to_physical(), -1)]
    else:
        places = series.cast(pl.String).cast(pl.Enum(levels.cast(pl.String)), strict=False).to_physical()
    return _filled(places, len(levels))


def _filled(places: pl.Series, gap: int) -> Ints:
    whole = places.cast(pl.Int64)
    return (whole.fill_null(gap) if whole.has_nulls() else whole).to_numpy()


def lots(rows: NDArray[np.uint64]) -> NDArray[np.float32]:
    """A number in [0, 1) for each row, by multiplicative hashing: the same in every process and release."""
    mixed = (rows + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(40), np.float32) / np.float32(1 << 24)


def drawn_rows(frame: pl.DataFrame, most: int, among: pl.Expr | None = None) -> Ints:
    """At most this many rows, in order, `among` those where this holds.

    They are drawn by lot: every n-th row could always be the same device's.
    """
    rows = np.arange(len(frame)) if among is None else frame.select(among.arg_true()).to_series().to_numpy()
    if len(rows) <= most:
        return rows
    return rows[np.sort(lots(np.arange(len(rows), dtype=np.uint64) + _OTHER_LOTS).argpartition(most)[:most])]


def subsample(frame: pl.DataFrame, most: int, among: pl.Expr | None = None) -> pl.DataFrame:
    """The frame's `drawn_rows`."""
    rows = drawn_rows(frame, most, among)
    return frame if len(rows) == len(frame) else frame[rows]
