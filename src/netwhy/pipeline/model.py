"""model.json: all that `check` needs of a diagnosis."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct, structs

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.status import prevalence
from netwhy.causes.study import OBSERVED, TRIALS, checksum
from netwhy.causes.terms import OneOf, exact
from netwhy.columns import Column, Kpi
from netwhy.columns.identities import Pseudonyms, pseudonyms_in, without_identities
from netwhy.errors import NetwhyError
from netwhy.methods import method_named, method_names
from netwhy.pipeline.drift import RARE_GAPS, Seen, fair_draw, seen_in, unchanging
from netwhy.pipeline.stored import read_stored, write_stored
from netwhy.settings import Settings
from netwhy.tables.addresses import PASSWORD, TOKEN, without_password

MODEL_FORMAT = 2
_REMEDY = "Restore it, or run `netwhy diagnose` for a new one."
_TYPES: dict[str, pl.DataType] = {"time": pl.Datetime("us"), "category": pl.String()}


class Section(Struct, frozen=True, kw_only=True):
    """What was learned for one KPI in one group."""

    kpi: Kpi
    group: str | None
    columns: list[Column]
    causes: list[Cause]
    prevalence: dict[int, float] = {}  # by cause: the share of its comparable rows that showed it
    classes: dict[int, int] = {}  # the id of each cause without terms, by its place among the method's leads
    seen: list[Seen] = []
    checksum: str = ""  # of the rows that were diagnosed
    method: str | None = None  # None where nothing could be judged
    learned: Any  # the method's `learned_type`, or None likewise


class Model(Struct, frozen=True, kw_only=True):
    """What a diagnosis has learned. `netwhy.load` reads one, and `netwhy.check` judges fresh data by it."""

    format: int
    id: str  # of the diagnosis; it stays when a check adds causes
    settings: Settings
    sections: list[Section]
    seal: str = ""  # shows that this user has named the servers in `settings`

    @property
    def causes(self) -> list[Cause]:
        return sorted((cause for section in self.sections for cause in section.causes), key=lambda cause: cause.id)

    def cause(self, id: int) -> Cause:
        found = next((cause for cause in self.causes if cause.id == id), None)
        if found is None:
            ids = ", ".join(str(cause.id) for cause in self.causes)
            raise NetwhyError(f"There is no cause {id}. " + (f"The ids are {ids}." if ids else "The model has none."))
        return found

    def save(self, path: str | PathLike[str]) -> None:
        write_stored(model_file(path), self)

    def __repr__(self) -> str:
        kpis = ", ".join(dict.fromkeys(section.kpi.name for section in self.sections))
        methods = ", ".join(dict.fromkeys(section.method or "no method" for section in self.sections))
        return f"<Model {self.id} of {kpis} by {methods}, causes: {len(self.causes)}>"


def model_of(several: Sequence[Findings], settings: Settings, table: pl.DataFrame) -> Model:
    """`table` is a sample of the input, with the columns that the findings have left out."""
    sections = [_section(findings, settings, table) for findings in several]
    # A check may run from another folder.
    joined = tuple(
        str(Path(other).resolve()) if Path(other).exists() else without_password(other) for other in settings.join
    )
    settings = structs.replace(settings, join=joined)
    return Model(format=MODEL_FORMAT, id=digest(sections), settings=settings, sections=sections, seal=_seal(settings))


def servers_of(model: Model) -> tuple[str, ...]:
    """The addresses to ask again. The environment's secrets go to none that somebody else has written into a model."""
    addresses = model.settings.read.addresses
    if not addresses:
        raise NetwhyError("The model was made from files, and has no query to ask again. Give the files to check.")
    secret = next(filter(os.environ.get, (PASSWORD, TOKEN, "PGPASSWORD")), None)
    if secret and _servers(model.settings) and not (model.seal and model.seal == _seal(model.settings)):
        raise NetwhyError(
            f"The model was made under another account, or has been changed, and {secret} would be sent to "
            f"{', '.join(addresses)}. If that is right, give the address after the model."
        )
    return addresses


def _servers(settings: Settings) -> list[str]:
    return [address for address in settings.read.addresses if not address.startswith("sqlite")]


def _seal(settings: Settings) -> str:
    """A hash of the servers, under the user's key for pseudonyms; none where no key can be kept."""
    with suppress(NetwhyError):
        if servers := _servers(settings):
            return hashlib.blake2b(msgspec.json.encode(servers), key=Pseudonyms().key, digest_size=16).hexdigest()
    return ""


def digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:12]


def model_file(path: str | PathLike[str]) -> Path:
    """The path itself, or the model in it if it is a folder."""
    file = Path(path).expanduser()
    return file / "model.json" if file.is_dir() else file


def read_model(path: str | PathLike[str]) -> Model:
    file = model_file(path)
    model = read_stored(file, Model, MODEL_FORMAT, what="the model.json of a diagnosis", remedy=_REMEDY)
    try:
        is_first = model.format == 1
        model = structs.replace(
            model,
            format=MODEL_FORMAT,
            sections=[_typed(section, model.settings) for section in model.sections],
        )
        model = _with_pseudonyms(model) if is_first else model
        _try_out(model)
    except (ValueError, LookupError, ArithmeticError, pl.exceptions.PolarsError) as error:
        raise NetwhyError(f"{file} is damaged: its parts do not fit together. {_REMEDY}") from error
    return model


def _with_pseudonyms(model: Model) -> Model:
    """Format 1 knew none. Its causes get them, but the elements whose past it holds keep their names."""
    elements = [getattr(section.learned, "elements", {}) for section in model.sections]
    named = [name for own in elements for name, values in own.items() if without_identities(str(values)) != str(values)]
    settings = structs.replace(model.settings, scopes=tuple(dict.fromkeys([*model.settings.scopes, *named])))
    sections = [
        structs.replace(section, causes=[with_pseudonyms(cause, settings) for cause in section.causes])
        for section in model.sections
    ]
    return structs.replace(model, settings=settings, sections=sections)


def with_pseudonyms(cause: Cause, settings: Settings) -> Cause:
    """A cause of format 1, with each identity in its rule as today's rows have it."""
    readable, pseudonyms = settings.given("scope", "condition", "evidence"), Pseudonyms()
    terms, rule = list(cause.terms), cause.rule
    for place, term in enumerate(terms):
        if isinstance(term, OneOf) and term.column not in readable:
            values = pl.Series([exact(value) for value in term.values])
            if shown := pseudonyms_in(term.column, values, wholly=False, pseudonyms=pseudonyms):
                terms[place] = OneOf(term.column, tuple(values.replace(shown)))
                rule = rule.replace(term.text(), terms[place].text())
    return cause if rule == cause.rule else structs.replace(cause, terms=type(cause.terms)(terms), rule=rule)


def _section(findings: Findings, settings: Settings, table: pl.DataFrame) -> Section:
    causes = [structs.replace(cause, worst=[]) for cause in findings.causes]
    section = Section(kpi=findings.kpi, group=findings.group, columns=findings.columns, causes=causes, learned=None)
    if findings.model is None:
        return section
    method, sample = method_named(findings.method), fair_draw(findings)
    seen = seen_in(findings, sample, method.relied_on(findings.model, findings.columns, sample))
    if method.extrapolates:
        seen = [structs.replace(one, bounds=None, levels=None, gaps=max(one.gaps, RARE_GAPS)) for one in seen]
    elif settings.conditions is None:
        seen += unchanging(findings.columns, table, settings.given("ignored"))
    return structs.replace(
        section,
        prevalence={cause.id: prevalence(findings, cause) for cause in causes},
        classes={findings.leads[cause.id]: cause.id for cause in causes if not cause.terms},
        seen=seen,
        checksum=checksum(findings.judged, findings.left_out),
        method=method.name,
        learned=findings.model,
    )


def _typed(section: Section, settings: Settings) -> Section:
    """With what was learned as its method's own type. A section that names no method has it as the fit's tag."""
    if section.learned is None:
        return section
    name = section.method or settings.method or msgspec.convert(section.learned, dict[str, Any])["type"]
    if name not in method_names():
        raise ValueError("its method is unknown")
    return structs.replace(
        section, method=name, learned=msgspec.convert(section.learned, method_named(name).learned_type)
    )


def _try_out(model: Model) -> None:
    """Use every part on a blank row, so that well-formed nonsense fails here and not in the middle of a check."""
    if not model.sections or len({cause.id for cause in model.causes}) < len(model.causes):
        raise ValueError("it has no section, or an id stands twice")
    for section in model.sections:
        types = {column.name: _TYPES.get(column.kind, pl.Float64()) for column in section.columns}
        row = pl.DataFrame(schema=types).clear(1).with_columns(pl.lit(1.0).alias(name) for name in (OBSERVED, TRIALS))
        row.get_column(section.kpi.name)
        for seen in section.seen:
            row.get_column(seen.column)
        ids = {cause.id for cause in section.causes}
        if not set(section.classes.values()) <= ids <= set(section.prevalence):
            raise ValueError("a cause is missing")
        for term in (term for cause in section.causes for term in cause.terms):
            row.select(term.selects())
        if section.method:
            method_named(section.method).try_out(section.learned, row)
