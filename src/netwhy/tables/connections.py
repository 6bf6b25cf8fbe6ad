"""What the readers of transport logs share: a row that sums up each test or connection."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.raw import NoTableError, RawTable, from_records
from netwhy.tables.table import Decision


def log_table(
    content: Content, tool: str, unit: str, rows: Iterable[dict[str, object]], decisions: Sequence[Decision] = ()
) -> list[RawTable]:
    """The `rows` that a reader makes of a `tool`'s log, one for each `unit`. Any structure may be wrong in a log."""
    name = content.name
    try:
        records = list(rows)
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise NetwhyError(f"{name} starts as {tool} does, but departs from it ({error!r}). Record it again.") from error
    if not records:
        raise NoTableError(name, f"is {tool} without a {unit}")
    decision = Decision(name, f"{tool}: a row for each {unit}")
    return [RawTable(from_records(name, content.place, records), decisions=[decision, *decisions])]


def statistics(pattern: str, samples: Sequence[float]) -> dict[str, float]:
    """Mean, spread, extremes and quartiles, named by `pattern`. Nothing if there are no samples.

    >>> statistics("{}", [1, 3])
    {'avg': 2.0, 'std': 1.0, 'min': 1.0, 'p25': 1.5, 'p50': 2.0, 'p75': 2.5, 'max': 3.0}
    """
    if not samples:
        return {}
    ordered = sorted(samples)
    mean = math.fsum(ordered) / len(ordered)
    figures = {"avg": mean, "std": math.sqrt(math.fsum((sample - mean) ** 2 for sample in ordered) / len(ordered))}
    for name, share in (("min", 0.0), ("p25", 0.25), ("p50", 0.5), ("p75", 0.75), ("max", 1.0)):
        place = share * (len(ordered) - 1)
        low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
        figures[name] = low + (high - low) * (place % 1)
    return {pattern.format(name): figure for name, figure in figures.items()}


def known(row: dict[str, object]) -> dict[str, object]:
    """A row without what the log does not tell, so that no column is empty throughout."""
    return {name: value for name, value in row.items() if value is not None}


def percentage(part: float | None, whole: float | None) -> float | None:
    """`part` as a percentage, where both are known."""
    return 100 * part / whole if part is not None and whole else None


def iso_time(epoch_seconds: float | None) -> str | None:
    """A time as the other readers would find it written."""
    return (
        None if epoch_seconds is None else datetime.fromtimestamp(epoch_seconds, UTC).isoformat(timespec="milliseconds")
    )
