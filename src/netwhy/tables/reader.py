"""From files, a service or a frame to one table: each file goes to its format's reader, and the rows are typed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import polars as pl
from msgspec import structs

from netwhy.errors import NetwhyError
from netwhy.tables.content import UTF_8, Content, is_archive, members, reading
from netwhy.tables.formats import SeriesReader, readers_for, service_at
from netwhy.tables.formats.delimited import DelimitedFiles
from netwhy.tables.frames import from_pandas, from_polars
from netwhy.tables.limits import check_unpacked
from netwhy.tables.names import name_key, no_such_column, tidy_names
from netwhy.tables.options import ReadOptions
from netwhy.tables.pivots import unpivoted
from netwhy.tables.raw import FILE, LINE, OVERLONG, SKIPPED, SUSPECT, NoTableError, RawTable, data_columns
from netwhy.tables.sources import File, find_files, is_partition, passed_over, path_labels, why_not_data
from netwhy.tables.stacking import stack
from netwhy.tables.table import Decision, Table
from netwhy.tables.values.notes import Notes
from netwhy.tables.values.typing import type_columns

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Place | Sequence[Place] | pl.DataFrame | pl.LazyFrame | Any  # Any: a pandas frame

SHIFTED = "it has more cells than the header, and they do not fit their columns"


def read_table(source: Source, options: ReadOptions | None = None, *, lenient: bool = False) -> Table:
    """Read a file, a folder, a pattern or a URL, a list of them, or a pandas or polars frame.

    A column that could be read in two ways is refused or, if `lenient`, left out (see `Table.require`).

    >>> table = read_table(pl.DataFrame({"rsrp": ["-95 dBm", "NIL"], "cell": ["53E22", "1A"]}))
    >>> table.frame.rows()
    [(-95, '53E22'), (None, '1A')]
    """
    options = options or ReadOptions()
    if isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "iloc"):
        frame = source.lazy().collect() if isinstance(source, pl.DataFrame | pl.LazyFrame) else from_pandas(source)
        _check_zone(options.time_zone)
        table = _finish([from_polars(0, "the frame", frame)], [File("the frame", 0)], [], options)
    else:
        table = read_files(*find_files(places(source), options), options)
    table.require(lambda name: not lenient or name in options.types or not table.frame.width)
    if table.frame.is_empty():
        first = table.origin["file"].dtype.categories[0]  # type: ignore[attr-defined]
        raise NetwhyError(f"{first} has no rows of data. Export it again, with its data.")
    known = {*table.frame.columns, *(decision.subject for decision in table.decisions), *table.settled.known_types}
    for name in options.types.keys() - known:
        raise no_such_column(name, table.frame.columns, " to give a type")
    return table


def places(source: Source) -> list[Place]:
    """`source` as a list of paths and URLs."""
    listed: list[Any] = (
        list(source) if isinstance(source, Iterable) and not isinstance(source, str | dict) else [source]
    )
    if not all(isinstance(one, str | os.PathLike) for one in listed):
        raise NetwhyError(f"Cannot read a {type(source).__name__}. Give paths, or one pandas or polars frame.")
    return listed


def read_files(
    files: Iterable[File], decisions: list[Decision], options: ReadOptions, rows: range | None = None
) -> Table:
    """These files as one table, perhaps without rows."""
    _check_zone(options.time_zone)
    loader = _Loader(options)
    for file in files:
        loader.add(file, rows)
    return _finish(loader.take(), loader.files, decisions + loader.decisions, options)


class NothingToQueryError(NetwhyError):
    """A query or a range is given, and the input is only files."""


class _Loader:
    """Reads files one after another. `files` lists those that gave rows; each member of an archive counts as one."""

    def __init__(self, options: ReadOptions) -> None:
        self.files: list[File] = []
        self.decisions: list[Decision] = []
        self._options = options
        self._raws: list[RawTable] = []
        self._delimited = DelimitedFiles(options)
        self._series: dict[str, SeriesReader] = {}
        self._refusal: NoTableError | None = None

    def add(self, file: File, rows: range | None = None) -> None:
        """Read a file, or some `rows` of a Parquet file."""
        with self._passing_over(), reading(file.name):
            if service := service_at(file.address, self._options):
                self._raws += service.fetch(file.address, len(self.files), self._options)
                self.files.append(file)
            elif is_archive(content := Content(file, len(self.files), self._options.encoding, rows)):
                self._unpack(content)
            else:
                self._read(file, content)

    def take(self) -> list[RawTable]:
        """All that was read. The loader lets go of it, so that it can be freed."""
        if self._refusal and not self.files:
            raise self._refusal
        held = [raw for reader in self._series.values() for raw in reader.rest()]
        raws, self._raws = [*self._raws, *held, *self._delimited.tables()], []
        return raws

    def _unpack(self, archive: Content) -> None:
        data, unpacked = archive.read(), 0
        for name, size, packed in members(archive.name, data):
            if reason := why_not_data(name):
                self.decisions.append(passed_over(name, reason))
                continue
            member = File(name, size, is_found=True)
            plain = Content(member, 0, None, packed=packed).read()
            check_unpacked(archive.name, archive.size or len(data), unpacked := unpacked + len(plain))
            content = Content(member, len(self.files), self._options.encoding, packed=plain)
            if is_archive(content):
                raise NetwhyError(f"{name} is an archive within an archive. Unpack the outer one first.")
            with self._passing_over():
                self._read(member, content)
        if len(self.files) == archive.place:
            raise NoTableError(archive.name, "is an archive without a table")

    def _read(self, file: File, content: Content) -> None:
        for reader in readers_for(content, self._series):
            if (raws := reader.read(content, self._options)) is not None:
                self._raws += raws
                break
        else:
            self._delimited.add(content.place, content.name, content.text)
        self.files.append(file)
        if content.encoding not in (None, UTF_8):
            self.decisions.append(Decision(file.name, f"encoding: {content.encoding}", "--encoding NAME"))

    @contextmanager
    def _passing_over(self) -> Iterator[None]:
        """To pass over a file without a table loses no rows."""
        try:
            yield
        except NoTableError as error:
            self._refusal = self._refusal or error
            self.decisions.append(error.decision())


def _finish(raws: list[RawTable], files: list[File], decisions: list[Decision], options: ReadOptions) -> Table:
    options = _with_what_readers_know(options, raws, files)
    raws[:] = unpivoted(raws, [file.name for file in files], options)
    frame, stacking, read = stack(raws, files, options)
    notes = Notes(options, frame.select(FILE, LINE), [file.name for file in files])
    columns = {name: frame[name] for name in data_columns(frame)}
    labels = _labels(frame[FILE], notes, read, list(columns))
    marks = frame.drop(columns)
    del frame  # from here on, a column's text is freed as soon as it is typed
    partitions = {column.name: column for label, column in labels.items() if is_partition(label)}
    columns |= partitions
    typed = type_columns(columns, notes, [column for column in labels.values() if column.name not in partitions])
    origin = _origin(marks, notes)
    settled = structs.replace(
        options,
        date_order=notes.date_order or options.date_order,
        known_types=options.known_types | notes.types,
        path_columns=tuple(labels),
    )
    made = tuple(
        column.name for column in labels.values() if column.name in typed.columns and column.name not in partitions
    )
    table = Table(typed, origin, _grouped(decisions + stacking) + notes.decisions, path_columns=made, settled=settled)
    for flags in _suspect_flags(typed):
        table = table.skipping(flags, SUSPECT)
    return table


def _suspect_flags(frame: pl.DataFrame) -> Iterator[pl.Series]:
    """The rows that an export of counters marks as incomplete, as the suspect flag of TS 32.432 does."""
    keys = {name_key(name): name for name in frame.columns}
    marks = {"reliability": ["unreliable"]}
    if any("period" in key for key in keys):
        marks |= {key: ["true", "1", "yes"] for key in ("suspect", "suspectflag")}
    for key in marks.keys() & keys.keys():
        yield frame[keys[key]].cast(pl.String).str.to_lowercase().is_in(marks[key]).fill_null(False)


def _with_what_readers_know(options: ReadOptions, raws: list[RawTable], files: list[File]) -> ReadOptions:
    known = [raw.settled for raw in raws]
    answered = [one for one in known if one.addresses]
    if (
        files
        and not answered
        and not options.addresses
        and (options.query or options.since or options.until or options.step)
    ):
        raise NothingToQueryError(
            f"--query, --since, --until and --step are for a database or Prometheus, and {files[0].name} is neither. "
            "To judge only some rows of a file, give --where."
        )
    if options.step and answered and not any(one.step for one in answered):
        raise NetwhyError("--step is for Prometheus. Leave it out, and group the rows by time in the query.")
    asked = answered[0] if answered else ReadOptions()
    return structs.replace(
        options,
        addresses=tuple(address for one in answered for address in one.addresses) or options.addresses,
        has_dn_prefixes=any(one.has_dn_prefixes for one in [options, *known]),
        rates=tuple(dict.fromkeys(name for one in [options, *known] for name in one.rates)),
        holds_events=any(one.holds_events for one in known),
        since=asked.since,
        until=asked.until,
        step=asked.step,
        known_types={name: kind for one in [*known, options] for name, kind in one.known_types.items()},
        known_roles={name: role for one in [options, *known] for name, role in one.known_roles.items()},
    )


def _check_zone(zone: str | None) -> None:
    try:
        if zone:
            pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError as error:
        raise NetwhyError(f"There is no time zone {zone!r}. Give a name such as Europe/Madrid or UTC.") from error


def _labels(file_of_row: pl.Series, notes: Notes, read: list[int], taken: list[str]) -> dict[str, pl.Series]:
    """A column for each label of the paths, under a name that the table does not have."""
    labels = path_labels([notes.files[place] for place in read], notes.options.path_columns)
    labels = {label: values for label, values in labels.items() if not (is_partition(label) and label in taken)}
    columns = {}
    for (label, values), name in zip(labels.items(), tidy_names([*taken, *labels])[len(taken) :], strict=True):
        by_place = dict(zip(read, values, strict=True))
        columns[label] = pl.Series(name, map(by_place.get, range(len(notes.files))), pl.String).gather(file_of_row)
        notes.decisions.append(Decision(name, "taken from the paths of the files", f"--ignore '{name}'"))
    return columns


def _origin(marks: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    skipped = pl.col(SKIPPED) if SKIPPED in marks.columns else pl.lit(None, pl.String)
    if OVERLONG in marks.columns and (long := marks[OVERLONG].str.contains(r"\S").fill_null(False)).any():
        place = notes.where(long.arg_max() or 0)
        choice = f"{long.sum():,} rows have cells beyond the header, which are left out; the first is {place}"
        notes.decisions.append(Decision("rows", choice, "--names A,B,..."))
        for rows in notes.misfit_rows:
            skipped = (
                pl.when(pl.int_range(pl.len()).is_in(rows.cast(pl.Int64).implode()) & long)
                .then(pl.lit(SHIFTED))
                .otherwise(skipped)
            )
    names = pl.Series(notes.files, dtype=pl.Enum(list(dict.fromkeys(notes.files))))
    return marks.select(file=names.gather(marks[FILE]), line=LINE, skipped=skipped)


def _grouped(decisions: list[Decision]) -> list[Decision]:
    """One decision for all the files that share it."""
    subjects = defaultdict(list)
    for decision in dict.fromkeys(decisions):
        subjects[decision.choice, decision.override, decision.loses].append(decision.subject)
    return [
        Decision(", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more", *choice)
        for choice, names in subjects.items()
    ]
