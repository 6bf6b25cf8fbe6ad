"""Times from text and from numbers. The result is local time without a zone, as a clock on the wall shows it."""

import re
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple, cast

import polars as pl

from netwhy.errors import NetwhyError
from netwhy.tables.cells import NUMBER_GAP, whole
from netwhy.tables.names import words
from netwhy.tables.raw import FILE
from netwhy.tables.table import Decision
from netwhy.tables.values.notes import Notes
from netwhy.tables.values.time_formats import TimeFormat, offset_minutes, time_format

Order = Literal["dmy", "mdy", "ymd"]
MAX_FORMATS = 24  # in one column

_TIME_WORD = re.compile(
    r"\w*(time|timestamp|date)|time(secs?|stamp\w*|ms)|ts|t|epoch|utc|day|datum|zeit|fecha|period|at"
)
_SPAN_WORD = re.compile(r"active|busy|duration|elapsed|up(time)?|total|air(time)?|avail|rtt|delay|cpu|length|wait")
_EPOCH_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_EPOCH_RANGE = (10**9, 22 * 10**8)  # in seconds: 2001 to 2039
_SERIAL_RANGE = (36_526, 55_000)  # days as spreadsheets count them: 2000 to 2050
_SERIAL_1970 = 25_569

_DAY = 86_400_000_000  # microseconds


class AmbiguousDatesError(NetwhyError):
    """Day and month could be either way round, or are written both ways."""


class _Parsed(NamedTuple):
    moments: pl.Series
    zones: pl.Series | None  # as written
    formats: list[TimeFormat]  # those that fitted first, then the others that were tried


def names_a_time(name: str) -> bool:
    """Whether a column's name says that it holds moments, and not lengths of time."""
    parts = words(name)
    return any(_TIME_WORD.fullmatch(word) for word in parts) and not any(map(_SPAN_WORD.fullmatch, parts))


def may_hold_times(name: str, sample: list[str], notes: Notes) -> bool:
    """Whether most of these cells are times. Forms that could be a version, an id or a duration need a telling name."""
    cells = sample[:: max(1, len(sample) // 6)]
    if any(_strptime(pl.Series(cells), form, "dmy").count() for form in _given_formats(name, sample, notes)):
        return True
    if all(cell.replace(".", "", 1).isdigit() for cell in sample):
        return False
    formats = [form for form in map(time_format, cells) if form]
    if 2 * len(formats) <= len(cells):
        return False
    if not formats[0].has_date:
        return not any(map(_SPAN_WORD.fullmatch, words(name)))
    return names_a_time(name) or not re.fullmatch(
        r"(%[YmdHMSs])+(\..*)?|{first}[.-]{second}.{third}", formats[0].pattern
    )


def times_from_text(column: pl.Series, sample: list[str], notes: Notes) -> pl.Series | None:
    """A text column as times, or None if most of it is something else. A time of day alone falls on 1970-01-01."""
    order = notes.options.date_order or notes.date_order
    parsed = _parse(column, sample, _given_formats(column.name, sample, notes), order or "dmy")
    if parsed.formats and _may_be_no_date(column, parsed.formats[0], notes):
        return None
    if any("{first}" in form.pattern for form in parsed.formats):
        parsed = _in_best_order(column, sample, parsed, order, notes)
    misfits = parsed.moments.is_null() & column.is_not_null()
    if misfits.any():
        misfits &= ~column.str.strip_chars().str.contains(whole(NUMBER_GAP))
    if not parsed.moments.count() or misfits.sum() > parsed.moments.count():
        return None
    written = parsed.formats[0].in_order(notes.date_order or "dmy")
    notes.decisions.append(Decision(column.name, f"times written as {written}", "--time-format FORMAT"))
    notes.misfits(column, misfits, "time")
    return parsed.moments if parsed.zones is None else _on_one_clock(parsed.moments, parsed.zones, notes)


def _may_be_no_date(column: pl.Series, form: TimeFormat, notes: Notes) -> bool:
    """Whether `20/10/15` under a name that says nothing is rather three bandwidths. Dates follow each other closely."""
    if not form.pattern.endswith("{third}") or names_a_time(column.name) or notes.asked(column.name) == "time":
        return False
    cells = column.drop_nulls().unique().head(1000)
    for order in ("dmy", "mdy", "ymd"):
        days = _strptime(cells, form, order).dt.date().cast(pl.Int32).sort()
        if days.count() > 0.9 * len(cells) and (days.diff() <= 7).sum() >= max(1, len(cells) // 2):
            return False
    return True


def times_from_numbers(column: pl.Series, notes: Notes, *, forced: bool) -> pl.Series | None:
    """Epoch numbers, packed digits such as 20240131, or a spreadsheet's days; None if the column is none of them."""
    numbers = column.set(column <= 0, None) if (cast("float", column.min()) or 0) <= 0 else column
    low, high = cast("float | None", numbers.min()), cast("float", numbers.max())
    if low is None or 2 * numbers.count() < column.count():
        return None
    if column.dtype.is_integer() and all(re.fullmatch(r"(19|20)\d{6}(\d\d){0,3}", str(end)) for end in (low, high)):
        digits = numbers.cast(pl.String).str.pad_end(14, "0")
        moments = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)
        if moments.count() == numbers.count():
            notes.add(column.name, "times written as digits, from the year down", "number")
            return moments
    if _SERIAL_RANGE[0] <= low <= high <= _SERIAL_RANGE[1] and (forced or _are_days(numbers, high - low)):
        notes.add(column.name, "times as a spreadsheet counts days", "number")
        moments = ((numbers.cast(pl.Float64) - _SERIAL_1970) * 86_400e6).cast(pl.Int64).cast(pl.Datetime("us"))
        seconds = moments.dt.round("1s")  # days are saved with few decimals
        return seconds if ((moments - seconds).abs() < timedelta(milliseconds=50)).all() else moments.dt.round("1ms")
    for unit, per_second in _EPOCH_UNITS.items():
        if high / per_second <= _EPOCH_RANGE[1] * (2 if forced else 1) and (
            forced or low / per_second >= _EPOCH_RANGE[0]
        ):
            notes.add(column.name, f"epoch {unit}, shown in {notes.options.time_zone or 'UTC'}", "number")
            wide = numbers.cast(pl.Int64 if column.dtype.is_integer() else pl.Float64)
            micros = wide // 1000 if unit == "nanoseconds" else wide * (10**6 // per_second)
            return without_zone(micros.round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")), notes)
    return None


def without_zone(moments: pl.Series, notes: Notes) -> pl.Series:
    """Times that have a zone, as the clock shows them there or in the zone that the user gave."""
    notes.instants[moments.name] = moments
    if notes.options.time_zone:
        moments = moments.dt.convert_time_zone(notes.options.time_zone)
    return moments.dt.replace_time_zone(None)


def _given_formats(name: str, sample: list[str], notes: Notes) -> list[TimeFormat]:
    """The user's format, or that of 13.40.04, which one cell alone would not tell from a date."""
    if notes.options.time_format:
        return [TimeFormat(notes.options.time_format.replace(".%f", "%.f"))]
    is_dotted = all(re.fullmatch(r"[012]\d\.[0-5]\d\.[0-5]\d", cell) for cell in sample)
    is_clock = is_dotted and any(not 0 < int(cell[3:5]) <= 12 for cell in sample)
    return [TimeFormat("%H.%M.%S")] if is_clock and {"time", "zeit"} & set(words(name)) else []


def _are_days(numbers: pl.Series, span: float) -> bool:
    """Seconds since midnight fall in the same range, but have few decimals and are not called a date."""
    if re.search("date|day|datum|fecha", numbers.name.lower()) and "of" not in words(numbers.name):
        return True
    thousandths = numbers.head(1000).cast(pl.Float64) * 1000
    return span < 1000 and bool(((thousandths - thousandths.round()).abs() > 1e-3).any())


def _parse(column: pl.Series, sample: list[str], formats: list[TimeFormat], order: str) -> _Parsed:
    """Parse with the given formats, and then with those of the cells that are left."""
    queue = list(formats) or _new_formats(sample[:1], [])
    moments, zones = _no_times(column), None
    used: list[TimeFormat] = []
    tried: list[TimeFormat] = []
    left = column
    while len(tried) < MAX_FORMATS:
        if queue:
            form = queue.pop(0)
            found = _strptime(left, form, order)
            tried += [] if left is column else [form]
            if found.count():
                moments = moments.fill_null(found) if used else found
                used.append(form)
                if form.zone:
                    zone = pl.select(pl.when(found.is_not_null()).then(pl.lit(form.zone))).to_series()
                    zones = zone if zones is None else zones.fill_null(zone)
        if moments.null_count() == column.null_count():
            break
        left = column.set(moments.is_not_null(), None).str.strip_chars()
        queue = queue or _new_formats(left.drop_nulls().unique(maintain_order=True).head(200).to_list(), tried)
        if not queue:
            break
    return _Parsed(moments, zones, list(dict.fromkeys(used + tried)))


def _no_times(column: pl.Series) -> pl.Series:
    return column.clear().cast(pl.Datetime("us")).clear(len(column))


def _new_formats(cells: list[str], tried: list[TimeFormat]) -> list[TimeFormat]:
    return [form for form in dict.fromkeys(map(time_format, cells)) if form and form not in tried]


def _strptime(column: pl.Series, form: TimeFormat, order: str) -> pl.Series:
    pattern = form.in_order(order)
    if not form.has_date:
        column, pattern = "1970-01-01 " + column, f"%Y-%m-%d {pattern}"
    if "%H" in pattern and "%M" not in pattern:
        column, pattern = column + " 00", f"{pattern} %M"
    try:
        moments = column.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return _no_times(column)
    if "{first}" in form.pattern or not pattern.startswith("%Y"):
        moments = moments.set(moments.dt.year() < 1000, None)  # %Y would take the 24 of 2024 for the year 24
    moments = moments.dt.replace_time_zone(None)
    return moments + timedelta(days=1) if form.ends_day else moments


def _in_best_order(
    column: pl.Series, sample: list[str], parsed: _Parsed, preferred: Order | None, notes: Notes
) -> _Parsed:
    """The order of day and month under which most cells are dates. `preferred` settles a tie."""
    has_short_year = any("{third}" in form.pattern for form in parsed.formats)
    orders: list[Order] = ["dmy", "mdy", "ymd"] if has_short_year else ["dmy", "mdy"]
    readings: dict[str, _Parsed] = {order: _parse(column, sample, parsed.formats, order) for order in orders}
    most = max(reading.moments.count() for reading in readings.values())
    best = [order for order in orders if readings[order].moments.count() == most]
    if len(best) > 1 and "ymd" in best and preferred != "ymd" and _span(readings["ymd"]) >= _span(readings[best[0]]):
        best.remove("ymd")  # it is rare, and here it would scatter the dates more widely
    chosen = readings[best[0]].moments
    for other in {"dmy", "mdy"} - {best[0]} if best[0] != "ymd" else ():
        for row in (chosen.is_null() & readings[other].moments.is_not_null()).arg_true().head(1):
            raise AmbiguousDatesError(
                f"Column {column.name!r} has dates in both orders of day and month: {column[row]!r} "
                f"({notes.where(row)}) differs from most. Save them in one order, best as 2024-01-31."
            )
    if best == ["dmy", "mdy"] and not preferred and all("}.{" in form.pattern for form in parsed.formats):
        return readings["dmy"]  # where dates have dots, the day comes first
    if preferred not in best and any(not readings[order].moments.equals(readings[best[0]].moments) for order in best):
        row = (readings[best[0]].moments != readings[best[-1]].moments).arg_max() or 0
        raise AmbiguousDatesError(
            f"Column {column.name!r} has {column[row]!r} ({notes.where(row)}), and none of its dates tells the day "
            f"from the month. Give {' or '.join(f'--date-order {order}' for order in best)}."
        )
    order = preferred if preferred in best else best[0]
    if len(best) == 1 or preferred:
        notes.date_order = order
    return readings[order]


def _span(parsed: _Parsed) -> int:
    micros = parsed.moments.to_physical()
    return cast("int", micros.max() or 0) - cast("int", micros.min() or 0)


def _on_one_clock(moments: pl.Series, zones: pl.Series, notes: Notes) -> pl.Series:
    """Times with offsets. They stay as written across a clock change, so that the busy hour keeps its place."""
    written = zones.drop_nulls().unique().to_list()
    if len(written) == 1 and not notes.options.time_zone:
        return moments
    minutes = {zone: offset_minutes(zone, notes.options.time_zone) for zone in written}
    offsets = zones.replace_strict(minutes, default=None, return_dtype=pl.Int64)
    if not offsets.count():
        return moments
    usual = cast("int", offsets.drop_nulls().mode().min())
    offsets = offsets.fill_null(usual)
    utc = (moments - (offsets * 60_000_000).cast(pl.Duration("us"))).alias(moments.name)
    if zone := notes.options.time_zone:
        choice, moments = f"shown in {zone}", without_zone(utc.dt.replace_time_zone("UTC"), notes)
    elif offsets.min() == offsets.max():
        return moments
    elif _is_clock_change(utc, offsets):
        choice = "local times, with a clock change"
        notes.instants[moments.name] = utc
    else:
        choice, moments = f"several offsets, all shown in UTC{usual / 60:+g}", utc + timedelta(minutes=usual)
    notes.decisions.append(Decision(moments.name, choice, "--time-zone ZONE"))
    return moments


def _is_clock_change(utc: pl.Series, offsets: pl.Series) -> bool:
    """Whether offsets an hour apart take turns no more often than the seasons do."""
    course = pl.DataFrame({"utc": utc, "offset": offsets}).drop_nulls().unique().sort("utc", "offset")
    steps = course["offset"].diff().abs()
    days = (course["utc"][-1] - course["utc"][0]).days
    return bool(course["utc"].is_unique().all() and (steps <= 60).all() and (steps > 0).sum() <= 1 + days // 120)


def with_whole_times(columns: dict[str, pl.Series], times: list[str], notes: Notes) -> dict[str, pl.Series]:
    """Each time of day joined with its date column, which is dropped; or, without one, counted on past midnight.

    `times` names the columns of times and dates, the rows' likeliest own first.
    """
    moments = [columns[name] for name in times if columns[name].dtype == pl.Datetime and columns[name].count()]
    clocks = [column for column in moments if is_clock(column)]
    dates = [
        column for column in moments if not is_clock(column) and _is_midnight(column.head(100)) and _is_midnight(column)
    ]
    joined = dict(columns)
    for clock in clocks:
        if dates:
            day = max(dates, key=lambda day: len(set(words(day.name)) & set(words(clock.name))))
            joined[clock.name] = _added(day, clock.to_physical()).alias(clock.name)
            joined.pop(day.name, None)
            notes.add(clock.name, f"joined with the dates of {day.name!r}", "text")
        else:
            turns = (pl.col(clock.name).forward_fill().diff() < -timedelta(hours=12)).fill_null(False).cum_sum()
            days = notes.origin.with_columns(clock).select(turns.over(FILE)).to_series()
            joined[clock.name] = _added(clock, days.cast(pl.Int64) * _DAY)
            notes.add(clock.name, "times of day without a date, counted from 1970-01-01", "text")
    hours = [column for column in columns.values() if _is_hour(column)]
    if len(dates) == len(hours) == len(moments) == 1 and notes.options.types.get(hours[0].name) is None:
        joined[dates[0].name] = _added(dates[0], hours[0].cast(pl.Int64) * (_DAY // 24))
        notes.add(hours[0].name, f"added to the dates of {dates[0].name!r}", "number")
    return joined


def _added(moments: pl.Series, micros: pl.Series) -> pl.Series:
    return (moments.to_physical() + micros).cast(pl.Datetime("us"))


def is_clock(column: pl.Series) -> bool:
    last = column.max()
    return isinstance(last, datetime) and last.date() == date(1970, 1, 1)


def _is_midnight(column: pl.Series) -> bool:
    return (column.to_physical() % _DAY == 0).all()


def _is_hour(column: pl.Series) -> bool:
    is_named = column.name.lower() in ("hour", "hr", "hour_id", "hour of day", "hour_of_day")
    return is_named and column.dtype.is_integer() and column.is_between(0, 24).all()
