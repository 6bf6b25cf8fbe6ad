"""What a model has seen of each column, and where fresh data lies outside that."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.cause import Findings
from netwhy.causes.study import SKIPPED, UNBIASED
from netwhy.columns import Column, Kpi
from netwhy.columns.glossary import quantity_of
from netwhy.columns.roles import without_sentinels
from netwhy.pipeline.load import Input
from netwhy.render.text import figure, listed
from netwhy.stats.frames import numbers, subsample
from netwhy.stats.robust import quantiles

ROWS_STUDIED = 2000
MOST_LEVELS = 100  # a category with more gains new ones all the time
BEYOND_RANGE = 0.25  # how far the expectation is trusted beyond a condition's range, as a share of that range
ANOTHER_UNIT = 50  # a typical value that moves by this factor has changed its unit
BEYOND_A_FAULT = 400  # the same, where a fault could have moved it
FAILED = 5  # times as bad as the worst hundredth of the rows that the model has seen
EMPTY = 0.98  # the share of gaps from which a column says nothing
RARE_GAPS = 0.002
Test = tuple[pl.Expr, pl.Expr]  # which rows are skipped, and why


class Seen(Struct, frozen=True, kw_only=True, omit_defaults=True):
    column: str
    needed: bool = False  # without it, rows cannot be judged
    gaps: float = 0  # their share
    sizes: tuple[float, float, float] | None = None  # the small, typical and large magnitude of values other than 0
    bounds: tuple[float, float] | None = None  # of a condition: rows outside are not judged
    levels: tuple[str, ...] | None = None  # likewise


class AlignedInput(Struct, frozen=True):
    """Fresh input in the model's terms. Columns that cannot be used are blank, and unseen conditions are skipped."""

    input: Input
    columns: list[Column]
    notes: list[str]
    obstacles: list[str]  # why it cannot be judged at all


def seen_in(findings: Findings, sample: pl.DataFrame, needed: Collection[str]) -> list[Seen]:
    """What the diagnosis saw of the columns that it used. `sample` is a fair draw of its rows."""
    present = set(sample.columns)
    used = [column for column in findings.columns if column.name in present]
    conditions = [column for column in used if column.role == "condition"]
    ends = findings.rows.gather(lambda frame: [_extent(frame[column.name], column) for column in conditions])
    extents = {column.name: pl.concat(own) for column, *own in zip(conditions, *ends, strict=True)}
    return [
        _seen(column, sample[column.name], column.name in needed or column.role == "kpi", extents.get(column.name))
        for column in used
    ]


def unchanging(columns: Sequence[Column], table: pl.DataFrame, left_out: Collection[str]) -> list[Seen]:
    """The conditions that had one value all along. The model knows nothing of their other values."""
    return [
        _limited(Seen(column=column.name, gaps=1), column, values.head(1))
        for column in columns
        if column.role == "ignored" and column.name not in left_out
        if (quantity := quantity_of(column.quantity)) and quantity.role == "condition"
        if (values := table[column.name].drop_nulls()).n_unique() == 1
    ]


def fair_draw(findings: Findings) -> pl.DataFrame:
    """Some rows of the findings' sample, without its bias towards the rows of causes."""
    return subsample(findings.sample, ROWS_STUDIED, among=UNBIASED)


def aligned(loaded: Input, kpi: Kpi, columns: Sequence[Column], seen: Sequence[Seen]) -> AlignedInput:
    by_name = {column.name: column for column in columns}
    sample = loaded.sample()
    typed = [_typed(column, sample.schema.get(column.name)) for column in columns]
    sample = subsample(sample, ROWS_STUDIED)
    # Where every test failed, empty columns are the fault and not another export.
    all_failed = kpi.name in sample.columns and _all_failed(sample[kpi.name], kpi)
    sample = sample.with_columns(typed)
    sample = sample.with_columns(without_sentinels([column for column in columns if _is_measured(column)]))
    notes, obstacles, blanks, tests = [], [], [], []
    for one in seen:
        column, values = by_name[one.column], sample[one.column]
        trouble = None if all_failed else _trouble(one, column, kpi, values)
        trouble = trouble if one.column in loaded.names else f"{one.column} is missing"
        if not trouble:
            tests += _unseen_rows(one, column, values.dtype)
        elif one.needed:
            obstacles.append(trouble)
        elif column.role != "ignored":
            notes.append(trouble)
            blanks.append(pl.lit(None, values.dtype).alias(one.column))
    obstacles += [f"{column.name} is missing" for column in columns if column.idle and column.name not in loaded.names]
    failed = _failed(kpi, next((one.sizes for one in seen if one.column == kpi.name), None))
    tests = [(rows & ~failed, why) for rows, why in tests]
    parts = loaded.parts.map(lambda frame: _skipping(frame.with_columns(typed).with_columns(blanks), tests))
    further = [
        Column(name, "ignored", "category", "the model has not seen it") for name in loaded.names if name not in by_name
    ]
    notes = [f"Checked without some columns: {listed(notes, 4, '; ')}."] if notes else []
    return AlignedInput(replace(loaded, parts=parts), [*columns, *further], notes, list(dict.fromkeys(obstacles)))


def _extent(values: pl.Series, column: Column) -> pl.Series:
    values = values.drop_nulls()
    return (
        values.unique().head(MOST_LEVELS + 1)
        if column.kind == "category"
        else pl.Series([values.min(), values.max()], dtype=values.dtype).drop_nulls()
    )


def _seen(column: Column, values: pl.Series, needed: bool, extent: pl.Series | None) -> Seen:
    sizes = _sizes(values) if column.kind == "number" and column.role != "scope" else None
    seen = Seen(
        column=column.name, needed=needed, gaps=round(values.null_count() / max(1, len(values)), 3), sizes=sizes
    )
    return _limited(seen, column, extent) if extent is not None and (needed or column.kind == "category") else seen


def _limited(seen: Seen, column: Column, extent: pl.Series) -> Seen:
    """With the values of a condition for which the expectation holds."""
    if column.kind == "category":
        levels = extent.to_frame().select(_label(column.name, extent.dtype).unique().sort()).to_series()
        return replace(seen, levels=tuple(levels)) if len(levels) <= MOST_LEVELS else seen
    if not len(extent) or not extent.dtype.is_numeric():
        return seen
    low, high = float(numbers(extent).min()), float(numbers(extent).max())
    margin = BEYOND_RANGE * (high - low or abs(high) or 1)
    quantity = quantity_of(column.quantity)
    stays_positive = low > 0 and not (quantity and (quantity.decibels or quantity.aspect == "radio"))
    return replace(seen, bounds=(max(low - margin, low / 4) if stays_positive else low - margin, high + margin))


def _label(name: str, dtype: pl.DataType) -> pl.Expr:
    """A category as text, the same whether its numbers were read as whole or not."""
    text = pl.col(name).cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else text


def _sizes(values: pl.Series) -> tuple[float, float, float] | None:
    sizes = np.abs(numbers(values))
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    if len(sizes) < 5:
        return None
    small, typical, large = quantiles(sizes, [0.01, 0.5, 0.99]).tolist()
    return small, typical, large


def _is_measured(column: Column) -> bool:
    return column.kind in ("number", "latitude", "longitude") and column.role not in ("ignored", "twin")


def _typed(column: Column, dtype: pl.DataType | None) -> pl.Expr:
    """The column with the type that the model takes it for; blank if it is missing or holds something else."""
    if column.kind == "time" and column.role != "ignored":
        return pl.col(column.name) if dtype == pl.Datetime else pl.lit(None, pl.Datetime("us")).alias(column.name)
    if dtype is None or dtype == pl.Null:
        return pl.lit(None, pl.Float64 if column.kind != "category" or column.valid else pl.String).alias(column.name)
    if (_is_measured(column) or (column.valid and column.role not in ("ignored", "twin"))) and not dtype.is_numeric():
        return pl.col(column.name).cast(pl.Float64, strict=False)
    return pl.col(column.name)


def _trouble(seen: Seen, column: Column, kpi: Kpi, values: pl.Series) -> str | None:
    """Why a column that is there cannot be used, if it cannot."""
    if len(values) and values.null_count() >= EMPTY * len(values) and seen.gaps < 0.5:
        return f"{column.name} is empty, or its values are not of the kind or in the range that the model has seen"
    fresh = _sizes(values) if seen.sizes else None
    if not fresh or not seen.sizes or seen.sizes[0] <= fresh[1] <= seen.sizes[2]:
        return None
    ratio = fresh[1] / seen.sizes[1]
    could_be_fault = column.role == "evidence" or (column.name == kpi.name and (ratio > 1) == kpi.lower_is_better)
    other_scale = column.name == kpi.name and kpi.ceiling and (fresh[2] > 1) != (kpi.ceiling > 1)
    if max(ratio, 1 / ratio) < (BEYOND_A_FAULT if could_be_fault and not other_scale else ANOTHER_UNIT):
        return None
    now, before = figure(fresh[1]), figure(seen.sizes[1])
    return f"{column.name} seems to be in another unit (typically {now}, where the model has seen {before})"


def _all_failed(as_read: pl.Series, kpi: Kpi) -> bool:
    zeros = 0 if kpi.lower_is_better else (as_read.cast(pl.Float64, strict=False) == 0).sum()
    return as_read.null_count() + zeros >= EMPTY * len(as_read) > 0


def _failed(kpi: Kpi, sizes: tuple[float, float, float] | None) -> pl.Expr:
    """The rows with no result, or one far worse than the model has seen. No unseen condition excuses them."""
    values = pl.col(kpi.name).cast(pl.Float64, strict=False)
    if not sizes or kpi.decibels:
        return values.is_null()
    beyond = values >= sizes[2] * FAILED if kpi.lower_is_better else values.is_between(0, sizes[0] / FAILED)
    return beyond.fill_null(True)


def _unseen_rows(seen: Seen, column: Column, dtype: pl.DataType) -> list[Test]:
    name, tests = column.name, []
    values = next(iter(without_sentinels([column])), pl.col(name)) if dtype.is_numeric() else pl.col(name)
    if seen.levels is not None:
        label = _label(name, dtype)
        why = pl.concat_str(pl.lit(f"{name} = "), label, pl.lit(" is new to the model"))
        tests.append((values.is_not_null() & ~label.is_in(list(seen.levels)), why))
    if seen.bounds and dtype.is_numeric():
        why = pl.lit(f"{name} is outside what the model covers ({' to '.join(map(figure, seen.bounds))})")
        low, high = seen.bounds
        if column.aspect == "radio" and column.better:  # the worst signal of all must not be what hides a cell
            low, high = (-math.inf, high) if column.better == "higher" else (low, math.inf)
        tests.append((~values.is_between(low, high), why))
    if seen.needed and column.role == "condition" and seen.gaps < RARE_GAPS:
        tests.append((values.is_null(), pl.lit(f"no value for {name}, which the model needs")))
    return tests


def _skipping(frame: pl.DataFrame, tests: Sequence[Test]) -> pl.DataFrame:
    failed = [pl.when(rows).then(why) for rows, why in tests if frame.select(rows.any()).item()]
    return frame.with_columns(pl.coalesce(pl.col(SKIPPED).cast(pl.String), *failed))
