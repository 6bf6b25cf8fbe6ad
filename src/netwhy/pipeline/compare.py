"""From an input to the findings of `compare`: its sides, its columns' roles, and a section for each pair and KPI."""

from collections.abc import Iterator

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.assembly import numbered_together, unjudged
from netwhy.causes.cause import Findings
from netwhy.causes.study import OBSERVED, SECOND, Study
from netwhy.columns.direction import meaning_of
from netwhy.errors import NetwhyError
from netwhy.methods.compare.comparing import METHOD, compare
from netwhy.methods.compare.effects import rollouts
from netwhy.methods.compare.intervals import side_means
from netwhy.methods.compare.sides import Sides, Ticks
from netwhy.pipeline import sides
from netwhy.pipeline.compare_roles import comparison_roles
from netwhy.pipeline.load import Input, load, with_kpi
from netwhy.pipeline.prepare import groups, make_study
from netwhy.pipeline.run import Progress, fit_and_judge
from netwhy.pipeline.sides import Pair, Time
from netwhy.settings import Settings
from netwhy.tables import Source

FEWEST_ON_A_SIDE = 5
_WAYS = "Give two inputs, or one with --at TIME, --between COLUMN or --reference COLUMN."


class Question(Struct, frozen=True):
    """What is to be held against what."""

    second: Source | None = None
    at: Time | None = None
    between: str | None = None
    first: str | None = None
    reference: str | None = None


def run_comparison(
    source: Source, question: Question, settings: Settings, cluster: object, progress: Progress
) -> tuple[Input, list[Findings]]:
    _refuse_misuse(question, settings)
    if question.reference:  # a formula too may be the reference
        settings = replace(settings, formulas=settings.formulas | _as_formula(question.reference))
    pair = None
    if question.second is not None:
        pair = sides.of_inputs(source, question.second, settings, cluster)
    elif question.at is not None:
        pair = sides.at_time(source, settings, cluster, question.at)
    loaded = pair.input if pair else load(source, settings, cluster)
    forecasts = (
        [question.reference] if question.reference else [] if pair or question.between else sides.forecasts(loaded)
    )
    hidden = replace(loaded.settings, ignore=(*loaded.settings.ignore, *forecasts))
    chosen, notes = with_kpi(replace(loaded, settings=hidden))
    loaded = replace(loaded, settings=replace(loaded.settings, kpi=chosen.settings.kpi))
    directions = {
        kpi: _direction(replace(loaded, settings=chosen.settings), kpi, progress) for kpi in loaded.settings.kpi
    }
    several = []
    for group, rows in groups(loaded):
        for kpi, (lower, _) in directions.items():
            own = replace(rows, settings=replace(rows.settings, lower_is_better=lower))
            pairs = [replace(pair, input=own)] if pair else list(_pairs(own, question, kpi, forecasts))
            sections = []
            for one in pairs:
                name = ", ".join(filter(None, [group, one.sides.names[1] if len(pairs) > 1 else None])) or None
                progress(f"Comparing {kpi}" + f" ({name})" * bool(name))
                sections.append(replace(_compared(one, kpi), group=name))
            several += sorted(sections, key=lambda findings: -abs(findings.gap.total) if findings.gap else 0)
    if not any(findings.gap for findings in several):
        raise NetwhyError(several[0].notes[0])
    several[0].notes += [*notes, *(note for _, note in directions.values() if note)]
    return loaded, numbered_together(several) if len(several) > 1 else several


def _refuse_misuse(question: Question, settings: Settings) -> None:
    if sum(way is not None for way in (question.second, question.at, question.between, question.reference)) > 1:
        raise NetwhyError(f"There are two ways here to divide the rows. {_WAYS} --where and --by narrow any of them.")
    if question.first is not None and question.between is None:
        raise NetwhyError("--first names a value of the column that --between gives. Give that too.")
    if settings.method or settings.target is not None:
        raise NetwhyError("compare takes no --method and no --target. --reference holds rows against their targets.")


def _as_formula(reference: str) -> dict[str, str]:
    return {reference: reference} if {*reference} & {*"/*+"} and not {*reference} & {*"[]"} else {}


def _direction(loaded: Input, kpi: str, progress: Progress) -> tuple[bool | None, str | None]:
    """`lower_is_better`, and a note. Where nothing says which way is better, a diagnosis of all rows examines both."""
    settings = loaded.settings
    if (
        settings.lower_is_better is not None
        or kpi not in loaded.names
        or meaning_of(kpi, loaded.sample(), loaded.formulas).better
    ):
        return settings.lower_is_better, None
    # A diagnosis uses its parts up, so it gets a list of its own.
    whole = replace(loaded, parts=loaded.parts.map(pl.DataFrame.clone), settings=replace(settings, kpi=(kpi,), by=None))
    findings = fit_and_judge(whole, progress)[0]
    lower, how = findings.kpi.lower_is_better, ", so both were examined" * bool(findings.account)
    side, opposite = ("lower", "higher") if lower else ("higher", "lower")
    return lower, (
        f"Nothing says which way {kpi} is better{how}. A {side} value was taken to be better; "
        f"with --{opposite}-is-better, the improvements would be the causes."
    )


def _pairs(loaded: Input, question: Question, kpi: str, forecasts: list[str]) -> Iterator[Pair]:
    if question.between:
        column = sides.column_named(question.between, loaded)
        sign = comparison_roles(loaded, kpi, Sides(("", ""), column=column))[0].sign
        yield from sides.between_values(loaded, column, kpi, sign, question.first)
    elif len(forecasts) == 1:
        yield sides.against_reference(loaded, sides.column_named(forecasts[0], loaded))
    else:
        yield _at_first_change(loaded, kpi)


def _at_first_change(loaded: Input, kpi: str) -> Pair:
    """A table that shows a change on some elements needs no --at."""
    marked = sides.marking(loaded, pl.lit(True), "")
    study = make_study(marked, *comparison_roles(loaded, kpi, Sides(("", ""))))
    if (time := study.scope("time")) and study.rows:
        study = Ticks.of(study).added_to(study)
        if since := [start for rollout in rollouts(study) if (start := rollout.since(study))]:
            return sides.divided_at(loaded, time, min(since))
    raise NetwhyError(f"Nothing says what to compare. {_WAYS}")


def _compared(pair: Pair, name: str) -> Findings:
    if pair.input.sample().is_empty():
        raise NetwhyError("Every row is skipped, so there is nothing to compare. Check --where.")
    kpi, columns = comparison_roles(pair.input, name, pair.sides)
    study = make_study(pair.input, kpi, columns)
    if why := _why_not(study, pair.sides):
        return unjudged(study, METHOD, why)
    findings = compare(study, pair.sides)
    return replace(findings, gap=findings.gap.reversed()) if pair.reversed and findings.gap else findings


def _why_not(study: Study, sides: Sides) -> str | None:
    rows, _ = side_means(study, {"kpi": pl.col(OBSERVED)})
    for name, own, second in zip(sides.names, rows, (False, True), strict=True):
        drawn = (study.sample[SECOND] == second).sum()
        if (second or not sides.reference) and min(own, drawn) < (FEWEST_ON_A_SIDE if own == drawn else 1):
            return (
                f"Too few rows to compare {study.kpi.name}: {name} has {own:,} that can be used, of {study.rows:,}. "
                "`netwhy explain` holds a few rows against the rest."
            )
    return None
