"""Giving each column of a table its type."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl

from netwhy.errors import NetwhyError
from netwhy.tables.cells import GAP, NUMBER_GAP, some_values, whole
from netwhy.tables.names import tidy_names
from netwhy.tables.table import left_out
from netwhy.tables.values import numbers, times
from netwhy.tables.values.cumulative import with_increases
from netwhy.tables.values.notes import Notes
from netwhy.tables.values.numbers import as_integers, without_sentinels
from netwhy.tables.values.series import times_by_likeliness
from netwhy.tables.values.times import with_whole_times

THREADS_FROM_ROWS = 100_000
MAX_THREADS = 4  # each holds a second copy of a column

_TRUTH = {"true": True, "wahr": True, "vrai": True, "verdadero": True}
_TRUTH |= {"false": False, "falsch": False, "faux": False, "falso": False}
_UNPRINTABLE = r"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\ufeff]"


def type_columns(columns: dict[str, pl.Series], notes: Notes, labels: list[pl.Series]) -> pl.DataFrame:
    """The columns as numbers, truth values, times and text, and then `labels`. Empties `columns`, to free memory."""
    typed: dict[str, list[pl.Series]] = {name: [] for name in columns} | {label.name: [label] for label in labels}
    for name, found, own in _each_typed(columns, notes):
        typed[name] = found
        notes.extend(own)
    for name, column in columns.items():  # ambiguous dates, whose order another column may have settled
        try:
            typed[name] = _typed(column, notes)
        except times.AmbiguousDatesError as error:
            earlier = (one for other in list(typed)[: list(typed).index(name)] for one in typed[other])
            if notes.asked(name) or not any(map(_holds_dates, earlier)):
                raise  # it would be the table's time
            notes.decisions.append(left_out(name, str(error)))
    flat = [column for group in typed.values() for column in group]
    names = tidy_names(column.name for column in flat) if len(flat) != len(typed) or columns else list(typed)
    named = {name: column.alias(name) for name, column in zip(names, flat, strict=True)}
    finished = with_increases(with_whole_times(named, times_by_likeliness(pl.DataFrame(named)), notes), notes)
    return pl.DataFrame(
        [as_integers(one) if notes.types.get(name) == "cumulative" else one for name, one in finished.items()]
    )


def _holds_dates(column: pl.Series) -> bool:
    return column.dtype == pl.Datetime and column.count() > 0 and not times.is_clock(column)


def _each_typed(columns: dict[str, pl.Series], notes: Notes) -> list[tuple[str, list[pl.Series], Notes]]:
    """Each column typed with notes of its own, so that long ones can be typed on threads. Some stay in `columns`."""

    def attempt(name: str) -> tuple[str, list[pl.Series], Notes]:
        own, found = Notes(notes.options, notes.origin, notes.files), []
        with suppress(times.AmbiguousDatesError):
            found = _typed(columns[name], own)
            del columns[name]
        return name, found, own

    if notes.origin.height < THREADS_FROM_ROWS:
        return list(map(attempt, list(columns)))
    with ThreadPoolExecutor(min(MAX_THREADS, pl.thread_pool_size())) as threads:
        return list(threads.map(attempt, list(columns)))


def _typed(column: pl.Series, notes: Notes) -> list[pl.Series]:
    asked = notes.asked(column.name)
    if asked == "text":
        return [_as_text(as_integers(column).cast(pl.String), notes)]
    if column.dtype == pl.Null or not column.count():
        return [column.cast(pl.Datetime("us") if asked == "time" else pl.Float64)]
    found = _from_text(column, notes) if column.dtype == pl.String else [column]
    found = [_finished(one, notes) for one in found]
    if asked == "time" and found[0].dtype != pl.Datetime and found[0].count():
        raise NetwhyError(
            f"Column {column.name!r} should hold times, but has {column.drop_nulls()[0]!r}. "
            "Say how they are written with --time-format, such as '%d/%m/%Y %H:%M'."
        )
    return found


def _finished(column: pl.Series, notes: Notes) -> pl.Series:
    asked = notes.asked(column.name)
    if column.dtype.is_numeric():
        column = without_sentinels(column, notes)
        if asked == "time" or (asked is None and times.names_a_time(column.name)):
            moments = times.times_from_numbers(column, notes, forced=asked == "time")
            column = column if moments is None else moments
    elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        column = times.without_zone(column, notes)
    elif column.dtype == pl.Boolean and asked == "number":
        column = column.cast(pl.Int64)
    if column.dtype == pl.Datetime:
        notes.types[column.name] = "time"
    return column


def _from_text(column: pl.Series, notes: Notes) -> list[pl.Series]:
    if notes.options.missing:
        column = column.set(column.str.strip_chars().is_in(notes.options.missing).fill_null(False), None)
    sample = numbers.filled_cells(some_values(column))
    if not sample:
        sample = some_values(column.filter(~column.str.strip_chars().str.contains(whole(NUMBER_GAP))))
    asked = notes.asked(column.name)
    forced = asked in ("number", "cumulative")
    may_be_times = sample and not forced and (asked == "time" or times.may_hold_times(column.name, sample, notes))
    if may_be_times and (moments := times.times_from_text(column, sample, notes)) is not None:
        return [moments]
    if sample and all(cell.lower() in _TRUTH for cell in sample) and (truths := _as_truths(column)) is not None:
        return [truths]
    if not forced and numbers.is_list(column, sample):
        return numbers.from_lists(column, notes)
    may_be_numbers = forced or (numbers.may_hold_numbers(sample) and not numbers.is_identifier(column, sample))
    if may_be_numbers and (values := numbers.to_numbers(column, sample, notes, forced=forced)) is not None:
        return [values]
    if any(cell.isdigit() for cell in sample):
        notes.add(column.name, "kept as text: its values look like labels, though some are numbers", "number")
    return [_as_text(column, notes)]


def _as_truths(column: pl.Series) -> pl.Series | None:
    cells = column.unique().drop_nulls()
    truths = cells.str.strip_chars().str.to_lowercase().replace_strict(_TRUTH, default=None)
    if not cells.filter(truths.is_null()).str.strip_chars().str.contains(whole(NUMBER_GAP)).all():
        return None
    return column.replace_strict(cells, truths, default=None, return_dtype=pl.Boolean)


def _as_text(column: pl.Series, notes: Notes) -> pl.Series:
    """Text without stray white space, control characters and gaps, with accents in one form."""
    cells = column.unique().drop_nulls()
    tidy = cells.str.replace_all(_UNPRINTABLE, "").str.strip_chars().str.normalize("NFC")
    tidy = tidy.set(tidy.str.contains(whole(GAP)) | tidy.is_in(notes.options.missing), None)
    if not tidy.count():
        return column.clear(len(column)).cast(pl.String if notes.asked(column.name) == "text" else pl.Float64)
    notes.types[column.name] = "text"
    changed = cells.ne_missing(tidy)
    return column.replace(cells.filter(changed), tidy.filter(changed)) if changed.any() else column
