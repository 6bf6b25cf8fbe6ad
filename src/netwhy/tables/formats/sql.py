"""The rows of an SQL query, through SQLAlchemy: from a database's address, or from an SQLite file."""

import queue
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import sqlalchemy
from msgspec import structs
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError

from netwhy.errors import NetwhyError
from netwhy.tables.addresses import PASSWORD, Address, parse_address, without_password
from netwhy.tables.content import Content
from netwhy.tables.frames import from_polars
from netwhy.tables.names import tidy_names
from netwhy.tables.options import ReadOptions
from netwhy.tables.ranges import time_range, zone_named
from netwhy.tables.raw import RawTable, to_series
from netwhy.tables.stacking import concat
from netwhy.tables.table import Decision

BATCH_ROWS = 4_000  # few enough to stay in the processor's cache
MAX_CELLS = 500_000_000
CONNECT_SECONDS = 10
# Quoted text and comments, in which a colon is only a colon; then netwhy's two parameters.
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|(?<![:\w]):(since|until)\b|:""")
_AS_TIME = "netwhy_time"  # a collation
_READ_ONLY = dict.fromkeys(["postgresql", "mysql", "mariadb", "oracle"], "SET TRANSACTION READ ONLY")
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}


def shown(address: str) -> str:
    return without_password(address) if address.startswith("sqlite") else str(parse_address(address))


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    if not content.path:
        raise NetwhyError(f"{content.name} is an SQLite database, which must be a plain file. Unpack or copy it first.")
    return _table(content.name, _Sqlite(Path(content.path)), content.place, options)


def fetch(address: str, place: int, options: ReadOptions) -> list[RawTable]:
    if not address.startswith("sqlite"):
        return _table(shown(address), _Server(parse_address(address)), place, options)
    file = Path(address.partition(":///")[2].partition("?")[0]).expanduser().absolute()
    if not file.is_file():
        raise NetwhyError(f"There is no database at {file}. Write sqlite:///relative.db or sqlite:////absolute.db.")
    return _table(shown(address), _Sqlite(file), place, options)


class _Sqlite:
    def __init__(self, file: Path) -> None:
        self.file, self.address, self.deadline = file, f"sqlite:///{file}", 0.0

    def without_secrets(self, text: str) -> str:
        return text

    @contextmanager
    def connected(self, options: ReadOptions) -> Iterator[sqlalchemy.Connection]:
        import sqlite3

        seconds, zone = options.seconds_allowed, zone_named(options.time_zone)
        connection = sqlite3.connect(f"{self.file.as_uri()}?mode=ro", uri=True, timeout=seconds / 2)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would write other files
        connection.create_collation(_AS_TIME, partial(_compare_as_times, zone))
        connection.set_progress_handler(lambda: time.monotonic() > self.deadline, 100_000)
        engine = sqlalchemy.create_engine("sqlite://", creator=lambda: connection, poolclass=sqlalchemy.NullPool)
        with engine.connect() as opened:
            yield opened


def _compare_as_times(zone: tzinfo, first: str, second: str) -> int:
    """SQLite keeps times as text, in which 2026-03-02T08:00 would come after 2026-03-02 09:00."""
    one, other = _local_time(first, zone), _local_time(second, zone)
    return (one > other) - (one < other)


@lru_cache(maxsize=4096)
def _local_time(text: str, zone: tzinfo) -> str:
    try:
        moment = datetime.fromisoformat(text) if text[4:5] == "-" else None
        return str(moment.astimezone(zone).replace(tzinfo=None) if moment and moment.tzinfo else moment or text)
    except (ValueError, OverflowError):
        return text


class _Server:
    def __init__(self, parsed: Address) -> None:
        self.parsed, self.address, self.deadline = parsed, str(parsed), 0.0
        self.without_secrets = parsed.without_secrets

    @contextmanager
    def connected(self, options: ReadOptions) -> Iterator[sqlalchemy.Connection]:
        """In a transaction that is read-only where the database offers that, and is never committed."""
        parsed, (user, password) = self.parsed, self.parsed.login()
        driver, host = _DRIVERS.get(parsed.scheme, parsed.scheme), unquote(parsed.host).strip("[]")
        is_postgres = driver.startswith("postgresql+psycopg")
        defaults = {"connect_timeout": str(CONNECT_SECONDS), "application_name": "netwhy"} if is_postgres else {}
        place = (host or None, parsed.port, unquote(parsed.path[1:]) or None)
        url = sqlalchemy.URL.create(driver, user or None, password or None, *place, defaults | parsed.options)
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as opened:
            if statement := _READ_ONLY.get(opened.dialect.name):
                opened.exec_driver_sql(statement)
            if is_postgres:  # so that the server stops too, soon after netwhy has given up
                opened.exec_driver_sql(f"SET LOCAL statement_timeout = {int(1000 * options.seconds_allowed) + 1000}")
            yield opened


def _table(name: str, database: _Sqlite | _Server, place: int, options: ReadOptions) -> list[RawTable]:
    if len(options.queries) > 1 or (not options.queries and isinstance(database, _Server)):
        raise NetwhyError(
            f"{name} is a database. Give it one --query, such as 'select * from kpis'. --join takes only files."
        )
    if isinstance(database, _Server) and database.parsed.scheme.partition("+")[0] not in (*_READ_ONLY, "postgres"):
        _require_select(name, options.queries[0])
    query, named = _escaped("".join(options.queries), f" COLLATE {_AS_TIME}" * isinstance(database, _Sqlite))
    if not options.addresses and any(getattr(options, end) and end not in named for end in ("since", "until")):
        raise NetwhyError(
            "--since and --until fill :since and :until, so add `where time >= :since and time < :until`."
        )
    ends = dict(zip(("since", "until"), time_range(options), strict=True)) if named else {}
    bounds = {end: f"{at:%Y-%m-%d %H:%M:%S}" if isinstance(database, _Sqlite) else at for end, at in ends.items()}
    span = "".join(f" {word} {bounds[end]}" for word, end in (("from", "since"), ("to", "until")) if end in named)
    frames, cells = [], 0
    for frame in _patiently(name, _batches(name, database, query, bounds, options), database, options):
        frames.append(frame)
        if (cells := cells + frame.height * frame.width) > MAX_CELLS:
            raise NetwhyError(f"The query gives more than {MAX_CELLS:,} cells. Narrow it, or export it to Parquet.")
    if not frames:
        raise NetwhyError(f"The query gives no rows at {name}{span}. Check its conditions, and that data is arriving.")
    raw = from_polars(place, name, concat(frames))
    raw.decisions.insert(0, Decision(name, f"a row for each row of the query{span}", "--since, --until" * bool(span)))
    asked = {end: at.isoformat() for end, at in ends.items()}
    raw.settled = structs.replace(ReadOptions(addresses=(database.address,)), **asked)
    return [raw]


def _require_select(name: str, query: str) -> None:
    """For a database without read-only transactions, of which some have no transactions at all."""
    bare = _TOKENS.sub(" ", query).rstrip("; \t\r\n")
    writes = r"(?i);|\b(?:into|update|delete|drop|alter|create|exec|execute|commit)\b"
    if not re.match(r"(?i)[\s(]*(?:select|with)\b", bare) or re.search(writes, bare):
        raise NetwhyError(
            f"{name} cannot be kept read-only, so netwhy sends it only a single SELECT. "
            'Put a name such as "update" in double quotes.'
        )


def _escaped(query: str, collation: str) -> tuple[str, set[str]]:
    """The query with every colon escaped but those of :since and :until, and which of these it has."""
    escaped = _TOKENS.sub(lambda token: f"({token[0]}{collation})" if token[1] else token[0].replace(":", r"\:"), query)
    return escaped, {token[1] for token in _TOKENS.finditer(query) if token[1]}


def _batches(
    name: str, database: _Sqlite | _Server, query: str, bounds: dict[str, Any], options: ReadOptions
) -> Iterator[pl.DataFrame]:
    doing, advice = "Cannot connect to", f"Check the address, that the server is up, and the password ({PASSWORD})."
    try:
        with database.connected(options) as connection:
            doing, advice = "The query failed at", "Check the query. netwhy runs one statement, which may only read."
            if bounds and connection.dialect.name == "postgresql":  # it takes a plain timestamp in the session's zone
                connection.execute(sqlalchemy.func.set_config("TimeZone", options.time_zone or "UTC", True).select())
            statement = sqlalchemy.text(query) if query else _only_table(name, connection)
            result = connection.execution_options(yield_per=BATCH_ROWS).execute(statement, bounds)
            names = tidy_names(result.keys())
            for rows in result.partitions(BATCH_ROWS):
                yield pl.DataFrame([_column(*one) for one in zip(names, zip(*rows, strict=True), strict=True)])
    except (ImportError, NoSuchModuleError) as error:
        raise NetwhyError(f"{name} needs a driver that is not installed ({error}). Install it with pip.") from None
    except (SQLAlchemyError, ValueError, TypeError) as error:  # not chained: a driver's error may quote the password
        if isinstance(error, DBAPIError) and error.connection_invalidated:
            doing, advice = "The answer was cut off by", "Nothing of it was used. Try again."
        said = " ".join(str(getattr(error, "orig", error)).partition("\nLINE ")[0].split())
        raise NetwhyError(f"{doing} {name}: {database.without_secrets(said)[:400].rstrip('.')}. {advice}") from None


def _only_table(name: str, connection: sqlalchemy.Connection) -> sqlalchemy.Executable:
    tables = sqlalchemy.inspect(connection).get_table_names()
    if len(tables) != 1:
        listed = ", ".join(tables[:20]) or "none"
        raise NetwhyError(f"{name} is a database with these tables: {listed}. Give --query 'select * from TABLE'.")
    return sqlalchemy.select(sqlalchemy.text("*")).select_from(sqlalchemy.table(tables[0]))


def _patiently(
    name: str, batches: Iterator[pl.DataFrame], database: _Sqlite | _Server, options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """The batches, each within the time allowed. Drivers wait for ever on a silent server, so they get a thread."""
    answers: queue.SimpleQueue[pl.DataFrame | Exception | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for batch in batches:
                answers.put(batch)
                if time.monotonic() > database.deadline:
                    break
            answers.put(None)
        except Exception as error:  # noqa: BLE001 - it is raised again below
            answers.put(error)

    database.deadline = float("inf")
    threading.Thread(target=work, daemon=True).start()
    try:
        with suppress(queue.Empty):
            while isinstance(answer := answers.get(timeout=options.seconds_allowed), pl.DataFrame):
                yield answer
            if answer:
                raise answer
            return
        raise NetwhyError(
            f"{name} gave no answer in {options.seconds_allowed:g} s. Narrow the query, or raise --timeout."
        )
    finally:
        database.deadline = 0


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    """Python's values as a column. SQLite may mix types in one, which then is text, to be typed like a file's."""
    kind = type(next((value for value in values if value is not None), None))
    if kind not in (Decimal, bytes, timedelta, date, datetime) or set(map(type, values)) - {kind, type(None)}:
        return to_series(name, list(values))
    return pl.Series(name, [None if value is None else float(value) for value in values] if kind is Decimal else values)
