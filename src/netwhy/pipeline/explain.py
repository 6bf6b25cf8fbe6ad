"""From an input to the findings of `explain`: a diagnosis or a check of the whole table, and then the selection."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl
from msgspec.structs import replace

from netwhy.causes.cause import Findings
from netwhy.causes.status import Known
from netwhy.causes.study import FEWEST_ROWS, FILE, LINE, SECOND, STANDS_FOR
from netwhy.causes.summary import SectionSummary
from netwhy.columns import Column
from netwhy.columns.glossary import quantity_of
from netwhy.columns.identities import Pseudonyms, holds_pseudonyms
from netwhy.errors import NetwhyError
from netwhy.methods.compare.explaining import explain
from netwhy.methods.compare.sides import IS_SECOND
from netwhy.parts import LocalParts, Parts
from netwhy.pipeline.compare_roles import across_elements
from netwhy.pipeline.load import PART_ROWS, Input, bounded_sample
from netwhy.pipeline.model import Model, Section
from netwhy.pipeline.run import Progress, fit_and_judge, judge_by
from netwhy.settings import Settings
from netwhy.tables import expression

KnownCauses = Callable[[Section], Sequence[Known]]


def run_explanation(
    loaded: Input, about: str, model: tuple[Model, KnownCauses] | None, progress: Progress
) -> list[Findings]:
    """An explanation for each KPI and group that the selection has rows in."""
    about = _by_pseudonyms(loaded, about)
    parts, named = _selected(loaded.parts, loaded.names, about)
    marked = replace(loaded, parts=parts)
    several = judge_by(model[0], marked, model[1], search=False)[0] if model else fit_and_judge(marked, progress)
    progress("Explaining")
    explained, why = [], "None of these rows has a value that can be judged."
    for findings in several:
        own = findings.rows.total(lambda frame: int(frame[SECOND].sum()))
        others = findings.counts.used - own
        if findings.account is None:
            why = findings.notes[0]
        elif own and others < FEWEST_ROWS and not model:
            why = f"`{about}` leaves {others} other rows to hold it against. Give the whole table, or a --model."
        elif own:
            explained.append(_explained(findings, about, named, loaded.settings, findings.model if model else None))
    if not explained:
        raise NetwhyError(why)
    return explained


def explain_judged(section: SectionSummary, judged: pl.DataFrame, about: str, model: Model) -> Findings:
    """The same for rows that the model has judged already, and whose causes the section has."""
    if section.account is None:
        raise NetwhyError(section.notes[0])
    names = [column.name for column in section.columns if column.name in judged.columns]
    parts, named = _selected(LocalParts(list(judged.iter_slices(PART_ROWS))), names, about)
    sample, no_rows = bounded_sample(parts), parts.map(pl.DataFrame.clear)
    tables = parts, no_rows, sample.with_columns(pl.lit(len(judged) / len(sample)).alias(STANDS_FOR))
    findings = Findings(
        *(section.method, section.kpi, section.columns, section.counts, *tables, section.causes, section.account),
        group=section.group,
        leads={id_: id_ for id_ in section.cause_ids},
    )
    own = (one.learned for one in model.sections if (one.kpi.name, one.group) == (section.kpi.name, section.group))
    return _explained(findings, about, named, model.settings, next(own, None))


def _explained(findings: Findings, about: str, named: Sequence[str], settings: Settings, learned: object) -> Findings:
    conditions, saved = _conditions(findings.columns, settings), getattr(learned, "expectation", None)
    return replace(explain(findings, about, _peers(findings, named), conditions, saved), group=findings.group)


def _by_pseudonyms(loaded: Input, about: str) -> str:
    """A subscriber or a file may be asked about by its true name. The rows and the answer have only the pseudonym."""
    named = [column for column in loaded.sample() if column.name.lower() in about.lower()]
    hidden, pseudonyms = [column.name for column in named if holds_pseudonyms(column)], Pseudonyms()
    texts = [column.name for column in named if column.dtype in (pl.String, pl.Enum)]

    def is_there(text: str) -> bool:
        found = pl.any_horizontal(pl.col(texts).cast(pl.String).str.contains(text.strip("%"), literal=True)).any()
        return bool(texts) and any(loaded.parts.gather(lambda frame: frame.select(found).item()))

    def replaced(literal: re.Match[str]) -> str:
        text = literal[0].strip("'")
        if len(hidden) == len(named):  # no literal can be a readable column's
            own = pseudonyms.of(text) if hidden else pseudonyms.within(text)
            return literal[0] if own == text else f"'{own}'"
        forms = ([pseudonyms.of(text)] if hidden else []) + [pseudonyms.within(text)]
        return next((f"'{own}'" for own in forms if own != text and is_there(own)), literal[0])

    return re.sub(r"'[^']*'|\b\d{6,}\b" if hidden else r"'[^']*'", replaced, about)


def _selected(parts: Parts[pl.DataFrame], names: Sequence[str], about: str) -> tuple[Parts[pl.DataFrame], list[str]]:
    """The parts with SECOND, and the columns that the condition names."""
    selects, origin = _selection(parts, names, about)
    marked = parts.map(partial(_marked, selects=selects, origin=origin))
    if not marked.total(lambda frame: int(frame[SECOND].sum())):
        raise NetwhyError(f"No row has `{about}`. Check the spelling; text goes in single quotes, as in cell = 'C007'.")
    return marked, selects.meta.root_names()


def _selection(parts: Parts[pl.DataFrame], names: Sequence[str], about: str) -> tuple[pl.Expr, dict[str, pl.Expr]]:
    """`line` and `file` name a row's origin, unless the table has columns of those names."""
    empty = parts.gather(lambda frame: frame.clear())[0]
    origin = {"file": pl.col(FILE).cast(pl.String), "line": pl.col(LINE)}
    origin = {name: own for name, own in origin.items() if name not in names}
    visible = empty.select(*names, **origin)
    parsed = expression(about, visible.schema)
    try:
        kind = visible.select(parsed).to_series().dtype
    except pl.exceptions.PolarsError as error:
        raise NetwhyError(f"Cannot evaluate `{about}`: {str(error).splitlines()[0]}") from error
    if kind != pl.Boolean:
        raise NetwhyError(f"`{about}` is no condition. Write one such as cell = 'C007', or line = 1234 for one row.")
    return parsed.fill_null(False), origin


def _marked(frame: pl.DataFrame, selects: pl.Expr, origin: dict[str, pl.Expr]) -> pl.DataFrame:
    return frame.with_columns(frame.with_columns(**origin).select(selects.alias(SECOND)))


def _peers(findings: Findings, named: Sequence[str]) -> list[str]:
    """The scopes by which the selection is named, if it has one value of each and is nothing else."""
    scopes = [
        column.name
        for column in findings.columns
        if column.kind == "category" and column.role in ("scope", "condition")
    ]
    if not set(named) <= set(scopes):
        return []
    names = list(dict.fromkeys(named))
    values = pl.concat(findings.rows.gather(lambda frame: frame.filter(IS_SECOND).select(names).unique().head(2)))
    return names if values.n_unique() == 1 else []


def _conditions(columns: Sequence[Column], settings: Settings) -> list[Column]:
    """Against an element's own past, its signal is evidence. Against its peers it is a condition."""
    given = settings.given("condition", "evidence")

    def is_condition(column: Column) -> bool:
        quantity = quantity_of(column.quantity)
        if column.name in given or settings.conditions is not None or column.role not in ("condition", "evidence"):
            return column.role == "condition"
        by_name = replace(column, role="condition") if quantity and quantity.role == "condition" else column
        return across_elements(by_name).role == "condition"

    return [column for column in columns if is_condition(column)]
