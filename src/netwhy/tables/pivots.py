"""Pivot exports, which have a column for each date, as a row for each element and date."""

import re
from collections import defaultdict

import polars as pl
from msgspec.structs import replace

from netwhy.tables.layout import is_summary
from netwhy.tables.limits import CELLS_PER_VALUE, check_cells
from netwhy.tables.names import name_key, tidy_names
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import FILE, RawTable, data_columns
from netwhy.tables.stacking import concat
from netwhy.tables.table import Decision
from netwhy.tables.values.time_formats import time_format

FEWEST_DATES = 3  # of columns such as `traffic 2026-05-04`: two may be a before and an after
OVERRIDE = "--header-line N, to keep it as it is"
_SHEET = "sheet"
_VALUE, _MEASURE, _ROW = "value", "netwhy:measure", "netwhy:row"
_NAMES_A_MEASURE = re.compile(r"(kpi|metric|counter|indicator|measure|measurement|kennzahl)s?(name)?|values|data")
_DATE = r"\d[\d\s./:T+-]{5,}Z?(?: ?[AP]M)?|\d\d?[- ][A-Za-z]{3,9}[- ]\d+|[A-Z][a-z]{2,8} \d\d?, \d{4}"
_DATED = re.compile(rf"(?:(.*?)[\s_@-]+)??({_DATE})")


def unpivoted(raws: list[RawTable], files: list[str], options: ReadOptions) -> list[RawTable]:
    """The tables, with the columns of dates of any pivot table below each other."""
    dated = [_dated_columns(data_columns(raw.frame)) if raw.frame.height else {} for raw in raws]
    if options.header_line or not any(dated) or any(own.keys() & options.types.keys() for own in dated):
        return raws
    if all(dated) and all(_SHEET in raw.frame.columns for raw in raws) and _repeat_their_rows(raws, dated):
        frame = concat([raw.frame for raw in raws]).rename({_SHEET: "measure"}, strict=False)
        raws = [replace(raws[0], frame=frame, decisions=[one for raw in raws for one in raw.decisions])]
        dated = [_dated_columns(data_columns(frame))]
    return [
        _unpivoted(raw, own, files[raw.frame[FILE][0]]) if own else raw for raw, own in zip(raws, dated, strict=True)
    ]


def _repeat_their_rows(sheets: list[RawTable], dated: list[dict[str, tuple[str, str]]]) -> bool:
    """Whether sheets have the same elements on the same dates, so that each must hold another measure."""
    first, *others = (set(sheet.frame.to_series()) for sheet in sheets)
    is_free = not any(_NAMES_A_MEASURE.fullmatch(name_key(name)) for sheet in sheets for name in sheet.frame.columns)
    return is_free and any(
        first & own and dated[0].keys() & dates.keys() for own, dates in zip(others, dated[1:], strict=True)
    )


def _unpivoted(raw: RawTable, dated: dict[str, tuple[str, str]], subject: str) -> RawTable:
    """The values are named by the words before the dates, or by a column such as `KPI`."""
    frame = raw.frame
    labels = [name for name in data_columns(frame) if name not in dated and not is_summary(name)]
    marks = [name for name in frame.columns if name not in data_columns(frame)]
    time = tidy_names([*labels, "time"])[-1]
    kinds = set(frame.select(list(dated)).dtypes)
    values = pl.col(list(dated)).cast(pl.Float64 if all(kind.is_numeric() for kind in kinds) else pl.String)
    naming = next((name for name in labels if _NAMES_A_MEASURE.fullmatch(name_key(name))), None)
    if naming and frame[naming].dtype == pl.String:
        # A spreadsheet writes an element's name only on its first row.
        frame = frame.with_columns(pl.col(labels[: labels.index(naming)]).forward_fill().over(FILE))
        labels.remove(naming)
    else:
        naming = None
    long = (
        frame.with_columns(values)
        .with_row_index(_ROW)
        .unpivot(
            list(dated),
            index=[_ROW, *labels, *marks, *filter(None, [naming])],
            variable_name=_MEASURE,
            value_name="netwhy:value",
        )
    )
    prefix = pl.col(_MEASURE).replace_strict({name: found[0] for name, found in dated.items()})
    long = long.sort(_ROW, maintain_order=True).with_columns(
        pl.col(_MEASURE).replace_strict({name: found[1] for name, found in dated.items()}).alias(time),
        pl.concat_str([*filter(None, [naming]), prefix], separator=" ", ignore_nulls=True)
        .str.strip_chars()
        .alias(_MEASURE),
    )
    choice = f"a pivot table: its columns of dates become rows, with the date in {time!r}"
    wide = _by_measure(subject, long, [time, *labels], marks, is_by_row=naming is None)
    return replace(raw, frame=wide, decisions=[*raw.decisions, Decision(subject, choice, OVERRIDE)])


def _dated_columns(names: list[str]) -> dict[str, tuple[str, str]]:
    """For each column of a date: the words before the date, and the date."""
    by_prefix: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for name in names:
        found = _DATED.fullmatch(name) if len(name) < 200 and sum(map(str.isdigit, name)) > 3 else None
        # Digits alone may as well be a counter's number, which seldom starts as a recent year does.
        if (
            found
            and not re.fullmatch(r"(?!20[0-3]\d)\d+", found[2])
            and (form := time_format(found[2]))
            and form.has_date
        ):
            by_prefix[found[1] or ""][name] = found[1] or "", found[2]
    return {
        name: found
        for prefix, own in by_prefix.items()
        for name, found in own.items()
        if not prefix or len(own) >= FEWEST_DATES
    }


def _by_measure(subject: str, long: pl.DataFrame, key: list[str], marks: list[str], *, is_by_row: bool) -> pl.DataFrame:
    """A column for each measure. Rows that repeat an element's measure stay rows of their own."""
    spellings: dict[str, str] = {}
    written = long[_MEASURE].unique(maintain_order=True)
    first = [spellings.setdefault(name_key(plain), plain) for plain in written.str.normalize("NFKC")]
    long, measures = long.with_columns(pl.col(_MEASURE).replace_strict(written, first)), list(spellings.values())
    names = tidy_names([*key, *(measure or _VALUE for measure in measures)])[len(key) :]
    if len(measures) == 1:
        return long.select(*key, pl.col("netwhy:value").alias(names[0]), *marks)
    same = [FILE, *key, _ROW]
    if not is_by_row:
        long = long.with_columns(pl.int_range(pl.len()).over(FILE, *key, _MEASURE).alias(_ROW))
    rows = long.unique(same, keep="first", maintain_order=True).select(*key, *marks, _ROW)
    check_cells(subject, rows.height, len(measures), CELLS_PER_VALUE * long.height)
    long = long.with_columns(pl.col(_MEASURE).replace_strict(measures, names))
    wide = long.pivot(_MEASURE, index=same, values="netwhy:value", aggregate_function="first")
    return rows.join(wide, on=same, how="left", nulls_equal=True, maintain_order="left").select(*key, *names, *marks)
