"""The range of time that a server is asked for: as the user gives it, and as a check takes it up from its model."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from msgspec import structs

from netwhy.errors import NetwhyError
from netwhy.tables.options import ReadOptions

USUAL_RANGE, SHORTEST_CHECK = timedelta(days=7), timedelta(days=1)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_DURATION = r"(?:\d{1,9}[smhdwy])+"


def seconds_in(duration: str, option: str) -> int:
    """A duration as Prometheus writes it, or a number of seconds.

    >>> seconds_in("1h30m", "--step")
    5400
    """
    parts = re.findall(r"(\d+)(\w?)", duration) if re.fullmatch(rf"{_DURATION}|\d{{1,9}}", duration) else []
    if not (seconds := sum(int(number) * _SECONDS[unit or "s"] for number, unit in parts)):
        raise NetwhyError(f"{option} takes a duration such as 30s, 15m, 1h30m or 7d, not {duration!r}.")
    return seconds


def is_duration(text: str | None) -> bool:
    return text is None or re.fullmatch(_DURATION, text) is not None


def zone_named(name: str | None) -> tzinfo:
    """UTC by default."""
    try:
        return ZoneInfo(name) if name else UTC
    except (LookupError, ValueError, OSError) as error:
        raise NetwhyError(f"There is no time zone {name!r}. Give a name such as Europe/Madrid or UTC.") from error


def time_range(options: ReadOptions, now: datetime | None = None) -> tuple[datetime, datetime]:
    """The start and the end. A duration counts back: the end's from now, and the start's from the end."""
    zone = zone_named(options.time_zone)
    now = (now or datetime.now(UTC)).replace(microsecond=0)
    end = _moment(options.until, "--until", now, zone) if options.until not in (None, "now") else now
    start = _moment(options.since or f"{USUAL_RANGE.days}d", "--since", end, zone)
    if start >= end:
        raise NetwhyError(f"The range starts at {start} and ends at {end}. Give an earlier --since.")
    return start.astimezone(zone), end.astimezone(zone)


def next_range(given: ReadOptions, stored: ReadOptions, checked_until: datetime | None, now: datetime) -> ReadOptions:
    """The options of a check. Unless they give a start, it reads all since the last check, or since the diagnosis.

    It reads at least a day, so that causes can be judged, and never more than the diagnosis did.
    """
    options = given.over(structs.replace(stored, since=None, until=None))
    if not stored.since or options.since:
        return options
    (first, last), (_, end) = time_range(stored), time_range(options, now)
    start = max(end - (last - first), min(end - SHORTEST_CHECK, max(last, checked_until or last)))
    if options.step:  # on the periods of the diagnosis
        start -= (start - first) % timedelta(seconds=seconds_in(options.step, "--step"))
    return structs.replace(options, since=start.isoformat(), until=end.isoformat())


def require_used(given: ReadOptions, settled: ReadOptions) -> None:
    """A check may be given files in place of its model's query, or have a query without a range."""
    for name in ("since", "until", "step"):
        is_asked = getattr(settled, name) and (settled.step or f":{name}" in "".join(settled.queries))
        if getattr(given, name) and not is_asked:
            raise NetwhyError(
                f"--{name} has no effect here: a range is for Prometheus, or for SQL with :since and :until. "
                "Leave it out. To judge only some rows, give --where."
            )


def _moment(text: str | None, option: str, back_from: datetime, zone: tzinfo) -> datetime:
    try:
        if not text or is_duration(text):
            return back_from - timedelta(seconds=seconds_in(text or "", option))
        if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
            return datetime.fromtimestamp(int(float(text)), UTC)
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise NetwhyError(
            f"{option} takes a time such as '2026-03-02 08:00', or a duration such as 7d, not {text!r}."
        ) from error
