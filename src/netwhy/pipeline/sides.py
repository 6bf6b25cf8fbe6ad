"""Dividing the input into the two sides of a comparison: by input, by time, by a column, or against a forecast."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import PurePath

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import ROW, SECOND, SKIPPED, ends_of, scope_of_kind
from netwhy.causes.terms import During, OneOf, Value, exact, moment
from netwhy.columns.glossary import says
from netwhy.columns.identities import Pseudonyms, holds_pseudonyms, without_identities
from netwhy.columns.roles import name_columns
from netwhy.errors import NetwhyError
from netwhy.methods.compare.sides import IS_SECOND, Sides
from netwhy.pipeline.load import Input, load
from netwhy.settings import Settings
from netwhy.stats.frames import numbers
from netwhy.tables import Decision, Source
from netwhy.tables.names import no_such_column
from netwhy.tables.ranges import zone_named
from netwhy.tables.reader import NothingToQueryError

MOST_SIDES = 20
Time = str | datetime | date
_EPOCHS = (1, 1e3, 1e6, 1e9)  # units in a second


class Pair(Struct, frozen=True):
    """Rows with SECOND. The causes are the second side's."""

    input: Input
    sides: Sides
    reversed: bool = False  # the gap is told the other way round


def of_inputs(first: Source, second: Source, settings: Settings, cluster: object) -> Pair:
    """One is read as the other was, so that their columns have the same types."""

    def both_of(leading: Source, following: Source) -> tuple[Input, Input]:
        loaded = load(leading, settings, cluster)
        alike = replace(settings, read=loaded.settings.read, roles=loaded.settings.roles)
        return loaded, load(following, alike, cluster)

    try:
        ours, theirs = both_of(first, second)
    except NothingToQueryError:  # an export from before, against the source as it is now
        theirs, ours = both_of(second, first)
    schemas = [own.parts.gather(lambda frame: frame.schema)[0] for own in (ours, theirs)]
    types = {name: _common_type(*(schema.get(name) for schema in schemas)) for schema in schemas for name in schema}
    # What only one side has would set every row of the other apart.
    shared = [name for name in ours.names if name in theirs.names]
    if not shared:
        raise NetwhyError("The two inputs have no column in common. Export them in the same way.")
    types = {name: kind for name, kind in types.items() if all(name in schema for schema in schemas)}
    starts = (0, ours.parts.total(len))
    sides = [
        own.parts.map(partial(_as_side, types=types, start=start, second=own is theirs))
        for own, start in zip((ours, theirs), starts, strict=True)
    ]
    lone = [name for name in dict.fromkeys([*ours.names, *theirs.names]) if name not in shared]
    decisions = [
        *ours.decisions,
        *theirs.decisions,
        *(Decision(name, "left out: only one input has it", "") for name in lone),
    ]
    names = [_name_of(source) for source in (first, second)]
    named = (names[0], names[1]) if all(names) and names[0] != names[1] else ("the first input", "the second input")
    both = replace(ours, parts=sides[0].followed_by(sides[1]), names=shared, decisions=list(dict.fromkeys(decisions)))
    return Pair(both, Sides(named))


def _common_type(first: pl.DataType | None, second: pl.DataType | None) -> pl.DataType:
    if isinstance(first, pl.Enum) and isinstance(second, pl.Enum):
        return pl.Enum(pl.concat([first.categories, second.categories]).unique(maintain_order=True))
    if first is None or second is None or first == second:
        return first or second or pl.Null()
    if all(kind.is_numeric() or kind in (pl.Null, pl.Boolean) for kind in (first, second)):
        return pl.Int64() if first.is_integer() and second.is_integer() else pl.Float64()
    return pl.String()


def _as_side(frame: pl.DataFrame, types: dict[str, pl.DataType], start: int, second: bool) -> pl.DataFrame:
    cast = [
        pl.col(name).cast(pl.String).cast(kind) if kind == pl.Enum else pl.col(name).cast(kind)
        for name, kind in types.items()
    ]
    return frame.select(cast).with_columns(pl.col(ROW) + start, pl.lit(second).alias(SECOND))


def _name_of(source: Source) -> str:
    """The name of a file or folder. An address may hold a password, and is not shown."""
    is_path = isinstance(source, str | PathLike) and "://" not in str(source)
    return without_identities(PurePath(str(source)).name) if is_path else ""


def at_time(source: Source, settings: Settings, cluster: object, at: Time) -> Pair:
    """Rows from `at` on are the second side. A column of epoch numbers is the time if no other is."""
    when, settings = _on_the_table_clock(_parsed(at), settings)
    loaded = load(source, settings, cluster)
    if not _time_column(loaded) and (epoch := _epoch_column(loaded, when)):
        read = replace(settings.read, types=settings.read.types | {epoch: "time"})
        loaded = load(source, replace(settings, read=read), cluster)
    if not (time := _time_column(loaded)):
        raise NetwhyError("--at needs a column of times, and there is none. Name it with --type COLUMN=time.")
    return divided_at(loaded, time, when)


def divided_at(loaded: Input, time: str, when: datetime) -> Pair:
    start, end = ends_of(loaded.parts, pl.col(time).filter(pl.col(SKIPPED).is_null()))
    if start is None or not start < when <= end:
        span = f"{time} runs from {moment(start)} to {moment(end)}" if start else "No row can be used"
        raise NetwhyError(f"{span}, so {moment(when)} leaves one side empty. Give --at a time within the data.")
    names = "the time before", f"the time from {moment(when).removesuffix(' 00:00')}"
    marked = marking(loaded, pl.col(time) >= when, f"no value for {time}")
    return Pair(marked, Sides(names, (During(time, when, None),)))


def _parsed(at: Time) -> datetime:
    if isinstance(at, date):
        return at if isinstance(at, datetime) else datetime.combine(at, datetime.min.time())
    text = str(at).strip()
    try:
        return (
            datetime.fromtimestamp(int(text), UTC) if re.fullmatch(r"\d{9,10}", text) else datetime.fromisoformat(text)
        )
    except ValueError as error:
        raise NetwhyError(f"--at takes a time such as 2026-05-09 or '2026-05-09 14:30', not {text!r}.") from error


def _on_the_table_clock(when: datetime, settings: Settings) -> tuple[datetime, Settings]:
    """A table's times have no zone. If `when` has one and the user named none, the table is read in that."""
    offset, zone = when.utcoffset(), settings.read.time_zone
    if offset is None:
        return when, settings
    if zone is None:
        hours, rest = divmod(offset, timedelta(hours=1))
        if rest:
            raise NetwhyError("Give --at without its offset, or name the zone with --time-zone.")
        zone = f"Etc/GMT{-hours:+d}" if hours else "UTC"
    local = when.astimezone(zone_named(zone)).replace(tzinfo=None)
    return local, replace(settings, read=replace(settings.read, time_zone=zone))


def _time_column(loaded: Input) -> str | None:
    """The one that a diagnosis would take or, where no time ever changes, the first."""
    times = loaded.sample().select(pl.selectors.datetime()).drop(loaded.settings.given("ignored"), strict=False)
    return scope_of_kind(name_columns(times), "time") or next(iter(times.columns), None)


def _epoch_column(loaded: Input, when: datetime) -> str | None:
    """The column whose numbers, taken for times since 1970, lie nearest to `when`; within ten years."""
    seconds, sample = when.replace(tzinfo=UTC).timestamp(), loaded.sample()
    distances = {
        column.name: min(float(np.abs(numbers(column.drop_nulls()) / unit - seconds).max()) for unit in _EPOCHS)
        for column in sample.select(pl.selectors.numeric())
        if column.count()
    }
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest and distances[nearest] < timedelta(days=3653).total_seconds() else None


def between_values(loaded: Input, column: str, kpi: str, sign: int, first: str | None) -> Iterator[Pair]:
    """Each value against one of them: the `first` if given, the earliest if they come in turn, or else the best."""
    time = _time_column(loaded)
    when = pl.col(time).dt.epoch("s") if time else pl.lit(0)

    def sums(frame: pl.DataFrame) -> pl.DataFrame:
        usable = frame.filter(pl.col(SKIPPED).is_null()).select(
            value=column, kpi=pl.col(kpi).cast(pl.Float64, strict=False), when=when
        )
        own = usable.drop_nulls(["value", "kpi"]).group_by("value")
        return own.agg(pl.sum("kpi"), rows=pl.len(), start=pl.min("when"), end=pl.max("when")).head(MOST_SIDES + 1)

    seen = (
        pl.concat(loaded.parts.gather(sums))
        .group_by("value")
        .agg(pl.sum("kpi", "rows"), pl.min("start"), pl.max("end"))
    )
    if not 2 <= len(seen) <= MOST_SIDES:
        many = f"over {MOST_SIDES} values" if len(seen) > 1 else "fewer than two values"
        raise NetwhyError(
            f"{column!r} has {many} in the rows that can be used. --between takes two to {MOST_SIDES}; "
            "`netwhy explain` holds one value against all the others."
        )
    values = sorted(seen["value"], key=_natural)
    by_time = seen.sort("start", "end")
    # A new release or setting starts well after the old one, which may go on beside it.
    in_turn = (
        bool(time) and by_time.select((pl.col("start").diff() > 0.1 * (pl.max("end") - pl.min("start"))).all()).item()
    )
    in_turn = in_turn and not _are_rivals(loaded, column)
    best = seen.sort(-sign * pl.col("kpi") / pl.col("rows"), "value")["value"][0]
    base = by_time["value"][0] if in_turn else best
    if first is not None and holds_pseudonyms(seen["value"]):
        first = Pseudonyms().of(first)
    if first is not None and (base := next((value for value in values if exact(value) == first), None)) is None:
        raise NetwhyError(f"{column} is never {first!r}. Give --first one of: {', '.join(map(exact, values))}.")
    others = [value for value in values if value != base]
    for value in others:
        terms = [OneOf(column, (own,)) for own in (base, value)]
        side = pl.when(terms[1].selects()).then(True).when(terms[0].selects()).then(False)
        rest = [own for own in others if own != value]
        elsewhere = OneOf(column, tuple(rest)).selects().fill_null(False) if rest else pl.lit(False)
        own = replace(loaded, parts=loaded.parts.map(partial(_without, rows=elsewhere)))
        turned = len(values) == 2 and first is None and not in_turn and base != values[0]
        sides = Sides((terms[0].text(), terms[1].text()), (terms[1],), column)
        yield Pair(marking(own, side, f"no value for {column}"), sides, turned)


def _are_rivals(loaded: Input, column: str) -> bool:
    """Operators and devices do not succeed each other, even if they were tested in turn."""
    return name_columns(loaded.sample().select(column))[0].quantity in ("operator", "device", "server", "cell", "site")


def _without(frame: pl.DataFrame, rows: pl.Expr) -> pl.DataFrame:
    return frame.filter(~rows)


def _natural(value: Value) -> list[tuple[int, str]] | list[tuple[float, str]]:
    """R9 before R10."""
    if not isinstance(value, str):
        return [(float(value), "")]
    return [(int(piece), "") if piece.isdecimal() else (-1, piece.lower()) for piece in re.split(r"(\d+)", value)]


def against_reference(loaded: Input, column: str) -> Pair:
    if not loaded.sample()[column].dtype.is_numeric():
        raise NetwhyError(f"The reference {column!r} does not hold numbers. Give a column of forecasts or targets.")
    marked = marking(loaded, pl.when(pl.col(column).is_not_null()).then(True), f"no value for {column}")
    return Pair(marked, Sides((column, "the data"), reference=column))


def forecasts(loaded: Input) -> list[str]:
    """The columns whose names say that they are forecasts or targets."""
    numeric = loaded.sample().select(pl.selectors.numeric()).columns
    return [name for name in numeric if says(name, "forecast") and name not in loaded.settings.kpi]


def column_named(name: str, loaded: Input) -> str:
    matches = [own for own in loaded.names if own == name] or [
        own for own in loaded.names if own.lower() == name.lower()
    ]
    if not matches:
        raise no_such_column(name, loaded.names)
    return matches[0]


def marking(loaded: Input, second: pl.Expr, why_neither: str) -> Input:
    """With SECOND. Rows for which `second` is null are skipped."""
    skipped = pl.coalesce(pl.col(SKIPPED).cast(pl.String), pl.when(IS_SECOND.is_null()).then(pl.lit(why_neither)))

    def marked(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(second.alias(SECOND)).with_columns(skipped, IS_SECOND.fill_null(False))

    return replace(loaded, parts=loaded.parts.map(marked))
