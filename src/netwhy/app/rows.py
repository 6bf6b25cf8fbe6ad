"""A study's rows, and the selection among them that the list of causes, the map, the timeline and the table share."""

import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import urlencode

import msgspec
import polars as pl
from msgspec import Meta, Struct

from netwhy.app.studies import Study
from netwhy.causes.study import scope_of_kind
from netwhy.causes.summary import SectionSummary, Summary
from netwhy.causes.terms import Term, rule_selects
from netwhy.columns.identities import Pseudonyms
from netwhy.errors import NetwhyError
from netwhy.files import replacing
from netwhy.pipeline.outputs import RESULT_COLUMNS, carried_name
from netwhy.report.sample import scope_terms
from netwhy.stats.frames import subsample
from netwhy.tables.names import quoted

AT = "netwhy:at"  # a row's place in its section
JUDGED_FORMAT = 1  # it goes up when the columns of `judged_rows` change
PAGE_ROWS, MOST_FOUND = 12, 12
Number = Annotated[int, Meta(ge=1, le=10**9)]


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that a view's address says. What is given holds together."""

    section: Number = 1
    cause: Number | None = None
    column: str | None = None  # with `value`: a cell, a site, a device or the like
    value: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    colour: str | None = None  # the column that colours the map, if not the cause
    sort: str = "score"
    rising: bool = False
    page: Number = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Selection":
        try:
            return msgspec.convert(dict(query), cls, strict=False)
        except msgspec.ValidationError as error:
            raise NetwhyError(f"This address is wrong: {error}. Open the study from the list of studies.") from error

    def query(self, **changes: object) -> str:
        """Its address from the question mark on, perhaps with other values. Another selection begins at page 1."""
        changed = msgspec.structs.replace(self, **{"page": 1} | changes) if changes else self
        return "?" + urlencode({name: str(value) for name, value in msgspec.to_builtins(changed).items()})

    @property
    def is_narrowed(self) -> bool:
        return any(part is not None for part in (self.cause, self.column, self.start, self.end))


@dataclass(frozen=True)
class Rows:
    """One section's rows, with the input's columns."""

    frame: pl.DataFrame
    section: SectionSummary

    @cached_property
    def time(self) -> str | None:
        name = carried_name(scope_of_kind(self.section.columns, "time") or "")
        return name if self.frame.schema.get(name) == pl.Datetime else None

    @cached_property
    def names(self) -> list[str]:
        """The columns, with what a reader looks for first."""
        first = [name for name in (self.time, "cause", "observed", "expected") if name]
        given = [name for name in self.frame.columns if name not in RESULT_COLUMNS]
        return list(dict.fromkeys([*first, *given, *self.frame.columns]))

    def column(self, name: str) -> pl.Series:
        if name not in self.frame.columns:
            raise NetwhyError(f"This study has no column {name!r}. Open it from the list of studies.")
        return self.frame[name]

    def during(self, selection: Selection) -> pl.Series:
        within = pl.repeat(True, len(self.frame), eager=True)
        if self.time and selection.start:
            within &= self.frame[self.time] >= selection.start.replace(tzinfo=None)
        if self.time and selection.end:
            within &= self.frame[self.time] < selection.end.replace(tzinfo=None)
        return within.fill_null(False)

    def stand_in(self, selection: Selection) -> list[Term]:
        """For a cause without rows, which is fixed or silent: the terms of the place where it is or was."""
        causes = [cause for cause in self.section.causes if cause.id == selection.cause and not cause.rows]
        terms = scope_terms(causes[0], self.section.columns) if causes else []
        given = set(self.frame.columns) - set(RESULT_COLUMNS)
        return terms if all(given.issuperset(term.columns) for term in terms) else []

    def chosen(self, selection: Selection) -> pl.Series:
        chosen = self.during(selection)
        if selection.cause is not None:
            terms = self.stand_in(selection)
            own = rule_selects(terms) if terms else pl.col("cause").cast(pl.Float64) == selection.cause
            chosen &= self.frame.select(own).to_series()
        if selection.column is not None:
            chosen &= self.column(selection.column).cast(pl.String) == (selection.value or "")
        return chosen.fill_null(False)

    def page(self, selection: Selection) -> tuple[pl.DataFrame, int]:
        """The table's rows with AT, and how many are selected."""
        places = self.chosen(selection).arg_true()
        keys = pl.DataFrame({"key": self.column(selection.sort).gather(places), "at": places})
        ahead = PAGE_ROWS * min(selection.page - 1, len(places))
        first = keys.top_k(ahead + PAGE_ROWS, by=["key", "at"], reverse=[selection.rising, True])
        shown = first.sort("key", "at", descending=[not selection.rising, False], nulls_last=True)["at"][ahead:]
        return self.frame[shown].with_columns(shown.alias(AT)), len(places)

    @cached_property
    def categories(self) -> list[str]:
        """The columns that name cells, sites, devices and the like."""
        names = [carried_name(column.name) for column in self.section.columns if column.kind == "category"]
        return [name for name in names if name in self.frame.columns]

    @cached_property
    def sector_column(self) -> str | None:
        """The column that names cells as the site database does."""
        cells = [sector.cell for sector in self.section.sectors]
        some = subsample(self.frame.select(self.categories), 2000) if cells else ()
        hits = {column.name: column.cast(pl.String).is_in(cells).sum() for column in some}
        return max(filter(hits.get, hits), key=hits.__getitem__, default=None)

    def labels(self, at: int) -> dict[str, str]:
        """A row's categories, as a selection spells them."""
        return {name: self.frame[name].slice(at, 1).cast(pl.String)[0] for name in self.categories}

    def index(self) -> pl.DataFrame:
        """Each `value` of each such `column`, with its `rows`; also the cells of the site database that have none."""
        kinds = pl.Schema({"column": pl.String, "value": pl.String, "rows": pl.Int64})
        counted = [
            self.frame.group_by(value=name).len("rows").select(pl.lit(name).alias("column"), pl.all()).cast(kinds)
            for name in self.categories
        ]
        idle = [(self.sector_column, sector.cell, 0) for sector in self.section.sectors]
        both = pl.concat([*counted, pl.DataFrame(idle, kinds, orient="row")])
        return both.drop_nulls().unique(["column", "value"], keep="first")

    def about(self, selection: Selection) -> str:
        """The condition that selects its cell, site or device, for `explain`."""
        name, value = selection.column or "", selection.value or ""
        column = next((one.name for one in self.section.columns if carried_name(one.name) == name), name)
        left = column if column.isidentifier() and column.isascii() else quoted(column)
        kind = self.column(name).dtype
        is_bare = (kind.is_numeric() or kind == pl.Boolean) and re.fullmatch(r"[\w.+-]+", value)
        return f"{left} = {value}" if is_bare else "{} = '{}'".format(left, value.replace("'", "''"))


def open_rows(study: Study, summary: Summary, section: int) -> Rows:
    """`section` is counted from 1."""
    if not 1 <= section <= len(summary.sections):
        raise NetwhyError(f"This study has no section {section}. Open it from the list of studies.")
    return Rows(_read(_kept(study, summary, f"{section}.parquet")), summary.sections[section - 1])


def judged_rows(study: Study, section: int) -> pl.DataFrame | None:
    """What `Report.explain` takes, where the study was run in the app."""
    file = _judged_file(study, section)
    return _read(file) if file.is_file() else None


def keep_judged_rows(study: Study, sections: Iterable[pl.DataFrame]) -> None:
    for number, frame in enumerate(sections, start=1):
        with replacing(_judged_file(study, number)) as draft:
            frame.write_parquet(draft, compression="lz4")


def _judged_file(study: Study, section: int) -> Path:
    return study.path(f".rows-{study.version}", f"{section}-judged-{JUDGED_FORMAT}.parquet")


def search(study: Study, summary: Summary, text: str) -> list[tuple[int, str, str, int]]:
    """The section, column, value and rows of what has this text in its name: a whole match first, then the largest.

    A subscriber's or a client's identity finds its pseudonym.
    """
    lowered, typed = pl.col("value").str.to_lowercase(), text.strip()
    names, wanted = _read(_kept(study, summary, "names.parquet")), [typed.lower()]
    if names["value"].str.contains("anon-", literal=True).any():
        wanted += [Pseudonyms().of(typed), Pseudonyms().within(typed).lower()]
    found = names.filter(lowered.str.contains_any(wanted))
    order = [~lowered.is_in(wanted), -pl.col("rows"), pl.col("value"), pl.col("column"), pl.col("section")]
    best = found.bottom_k(MOST_FOUND * len(summary.sections), by=order).sort(order)
    return best.unique(["column", "value"], keep="first", maintain_order=True).head(MOST_FOUND).rows() if typed else []


def keep_rows(study: Study, sections: Iterable[pl.DataFrame], summary: Summary) -> None:
    """Store each section's rows so that they open at once, with an index of their names, in place of earlier ones."""
    with TemporaryDirectory(prefix=".draft-", dir=study.path()) as scratch:
        draft, names = Path(scratch, "rows"), []
        draft.mkdir()
        for number, (frame, section) in enumerate(zip(sections, summary.sections, strict=True), start=1):
            frame.write_parquet(draft / f"{number}.parquet", compression="lz4")
            names.append(Rows(frame, section).index().select(pl.lit(number).alias("section"), pl.all()))
        pl.concat(names).write_parquet(draft / "names.parquet")
        for earlier in study.path().glob(".rows-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        draft.replace(study.path(f".rows-{study.version}"))


def _kept(study: Study, summary: Summary, name: str) -> Path:
    """Results that a command wrote, or that were copied here, have their rows in rows.csv alone."""
    file = study.path(f".rows-{study.version}", name)
    if not file.is_file():
        rows = _from_csv(study, summary)
        keep_rows(study, (_own(rows, section) for section in summary.sections), summary)
    return file


def _from_csv(study: Study, summary: Summary) -> pl.DataFrame:
    kinds = {"number": pl.Float64, "latitude": pl.Float64, "longitude": pl.Float64}
    types = {carried_name(column.name): kinds[column.kind] for column in summary.columns if column.kind in kinds}
    types |= dict.fromkeys(["observed", "expected", "score"], pl.Float64)
    times = [carried_name(column.name) for column in summary.columns if column.kind == "time"]
    try:
        rows = pl.read_csv(study.path("rows.csv"), infer_schema=False, glob=False)
        return rows.with_columns(
            pl.col("line", "cause", "anomaly").cast(pl.Int64),
            *(pl.col(name).cast(kind, strict=False) for name, kind in types.items() if name in rows.columns),
            *(pl.col(name).str.to_datetime(strict=False) for name in times if name in rows.columns),
        )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise NetwhyError(f"{study.name} has no rows.csv as netwhy writes it. Run the study again.") from error


def _own(rows: pl.DataFrame, section: SectionSummary) -> pl.DataFrame:
    """Without the rows that show another KPI, or are under another group's cause."""
    rows = rows.filter(kpi=section.kpi.name) if "kpi" in rows.columns else rows
    return rows.filter(pl.col("cause").is_in(section.cause_ids).fill_null(True))


def _read(file: Path) -> pl.DataFrame:
    return _remembered(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _remembered(file: Path, _changed: int) -> pl.DataFrame:
    return pl.read_parquet(file, glob=False)
