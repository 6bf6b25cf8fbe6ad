"""The one path from an input to findings: a diagnosis fits and then judges, and a check judges by a stored fit."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import polars as pl
from msgspec.structs import replace

from netwhy.causes.assembly import assemble, numbered_together, unjudged, without_any_result
from netwhy.causes.cause import Cause, Cost, Findings
from netwhy.causes.status import Known
from netwhy.causes.study import (
    ALL_ROWS,
    FEWEST_ROWS,
    OBSERVED,
    OTHER_REASON,
    SKIP_CODE,
    SKIPPED,
    CauseStatus,
    Pending,
    Study,
    checksum,
    ends_of,
)
from netwhy.causes.target import held_to_target
from netwhy.causes.terms import exact
from netwhy.causes.whereabouts import located
from netwhy.columns.direction import meaning_of
from netwhy.errors import NetwhyError
from netwhy.methods import method_named
from netwhy.methods.base import Fit, Method
from netwhy.parts import cores
from netwhy.pipeline.drift import AlignedInput, aligned
from netwhy.pipeline.load import Input
from netwhy.pipeline.model import Model, Section
from netwhy.pipeline.prepare import caveats, groups, make_study, methods_for, prepare
from netwhy.render.text import count

MOST_ROWS_AT_ONCE = 2_000_000
Progress = Callable[[str], None]
_DIAGNOSED = "These are the very rows that were diagnosed, so no cause can be new."
_NO_COST = Cost(observed=0, expected=0, loss=0, on_mean=0, share=0)


def judge(study: Study, method: Method[Any], fit: Fit[Any], known: Sequence[Known], search: bool) -> Findings:
    """The causes in a study, costed and ranked. Those that are `known` keep their ids, and have a status."""
    by_method = partial(method.judge, study, fit, search=search)
    radio = study.radio if method.takes_supplement else None
    judgement = held_to_target(study, radio.judge(study, by_method, known, search) if radio else by_method(known))
    findings = located(assemble(study, judgement, method.name))
    earlier = {one.cause.id: one.cause for one in known}
    causes = [
        _continued(cause, earlier[cause.id], judgement.statuses[cause.id]) if cause.id in earlier else cause
        for cause in findings.causes
    ]
    return replace(findings, causes=causes, model=fit.learned)


def fit_and_judge(loaded: Input, progress: Progress) -> list[Findings]:
    """Findings for each KPI and group, with their causes numbered in one series."""
    kpis = loaded.settings.kpi
    if loaded.settings.target is not None and (len(kpis) > 1 or not math.isfinite(loaded.settings.target)):
        raise NetwhyError("--target takes a finite number, and is for one KPI. Diagnose each KPI with its own target.")
    joined = all(method.joins_kpis for method in methods_for(loaded.settings))
    targets = [kpis] if joined else [(name,) for name in kpis]
    last_use = len(targets) == 1
    tasks = [partial(_fitted, group, own, target, last_use) for group, own in groups(loaded) for target in targets]
    with ThreadPoolExecutor(cores()) as threads:
        # A large table keeps every core busy with one task, and has no room for more.
        at_once = len(tasks) > 1 and loaded.parts.total(len) <= MOST_ROWS_AT_ONCE
        several = list((threads.map if at_once else map)(lambda task: task(progress), tasks))
    for later in (one for one in several[1:] if one.account and one.group == several[0].group):
        later.notes = [note for note in later.notes if note not in several[0].notes]
    return numbered_together(several) if len(several) > 1 else several


def judge_by(
    model: Model,
    loaded: Input,
    known: Callable[[Section], Sequence[Known]],
    search: bool,
    pending: Callable[[Section], Sequence[Pending]] = lambda section: (),
) -> tuple[list[Findings], list[Findings]]:
    """Findings for each of the model's sections, and for each group that the model lacks."""
    pieces = dict(groups(loaded))
    nothing = replace(loaded, parts=loaded.parts.map(lambda frame: frame.clear()))
    pairs = [(s, aligned(pieces.get(s.group, nothing), s.kpi, s.columns, s.seen)) for s in model.sections]
    obstacles = next((own.obstacles for _, own in pairs if own.obstacles), None)
    if obstacles and all(own.obstacles or section.group not in pieces for section, own in pairs):
        raise NetwhyError(
            f"This data cannot be judged by the model: {'; '.join(obstacles)}. "
            "Export it as before, or run `netwhy diagnose` on it for a new model."
        )
    first = model.sections[0]
    name = next(filter(None, (section.method for section in model.sections)), methods_for(model.settings)[-1].name)
    new_groups = [
        replace(_left_out(aligned(own, first.kpi, first.columns, ()), first, name, f"{g} is new to the model"), group=g)
        for g, own in pieces.items()
        if g and all(g != section.group for section in model.sections)
    ]
    return [
        _by_section(section, own, name, known(section), search, pending(section)) for section, own in pairs
    ], new_groups


def why_unjudged(study: Study) -> str | None:
    name = study.kpi.name
    if study.target is not None and study.rows:
        return None  # a target judges any row
    if study.rows < FEWEST_ROWS:
        return f"Too few rows to judge {name}: {study.rows} could be used, and it takes at least {FEWEST_ROWS}."
    low, high = ends_of(study.parts, pl.col(OBSERVED))
    if low == high:
        return f"Nothing to explain: {name} is {exact(low)} in every row."
    return None


def _fitted(group: str | None, loaded: Input, kpis: Sequence[str], last_use: bool, progress: Progress) -> Findings:
    """A diagnosis. Where neither the user nor a name nor a formula says which way is better, both are examined."""
    settings, name = loaded.settings, kpis[0]
    is_told = settings.lower_is_better is not None or settings.target is not None or len(kpis) > 1
    if is_told or name not in loaded.names or meaning_of(name, loaded.sample(), loaded.formulas).better:
        return _fitted_one_way(group, loaded, kpis, last_use, progress)

    def taking(lower: bool) -> Findings:
        told = replace(loaded, settings=replace(settings, lower_is_better=lower))
        return _fitted_one_way(group, told, kpis, last_use and lower, progress)

    if (low := taking(lower=False)).account is None:
        return low
    high = taking(lower=True)
    # High values are blamed only for a clear fault in a small scope, and only where low values show none.
    scopes = {column.name for column in high.columns if column.role == "scope"}
    placed = (cause for cause in high.causes if any(term.column in scopes for term in cause.terms))
    turned = any(_is_in_minority(cause, high) and cause.confidence == "high" for cause in placed)
    turned &= not any(_is_in_minority(cause, low) for cause in low.causes)
    chosen, other = (high, low) if turned else (low, high)
    side, opposite = ("lower", "higher") if turned else ("higher", "lower")
    found = f"the first cause would be {other.causes[0].rule}" if other.causes else "there would be no cause"
    note = (
        f"Nothing says which way {name} is better, so both were examined. A {side} value was taken to be better; "
        f"with --{opposite}-is-better, {found}."
    )
    return replace(chosen, notes=[note, *chosen.notes])


def _is_in_minority(cause: Cause, findings: Findings) -> bool:
    return 2 * cause.rows < findings.counts.used


def _fitted_one_way(
    group: str | None, loaded: Input, kpis: Sequence[str], last_use: bool, progress: Progress
) -> Findings:
    subject = ", ".join(filter(None, [*kpis, group]))
    progress(f"Sorting the columns ({subject})")
    prepared = prepare(loaded, kpis, last_use)
    study, method = prepared.study, prepared.method
    if why := why_unjudged(study):
        return replace(unjudged(study, method.name, why), group=group)
    progress(f"Learning what to expect ({subject})")
    fit = method.fit(study, prepared.arrangement, loaded.settings)
    progress(f"Searching {count(study.rows, 'row')} for causes ({subject})")
    findings = judge(study, method, fit, known=(), search=True)
    notes = findings.notes + caveats(prepared, direction_given=loaded.settings.lower_is_better is not None)
    return replace(findings, notes=notes, group=group)


def _by_section(
    section: Section, fresh: AlignedInput, name: str, known: Sequence[Known], search: bool, pending: Sequence[Pending]
) -> Findings:
    if section.method is None:
        findings = _left_out(fresh, section, name, "the diagnosis could learn nothing from its rows")
    elif fresh.obstacles:
        findings = _left_out(fresh, section, section.method, "; ".join(fresh.obstacles))
    else:
        method = method_named(section.method)
        study = make_study(fresh.input, section.kpi, fresh.columns, method.weighing(section.learned))
        if method.expects_gaps(section.learned, study):
            excused = pl.lit(OTHER_REASON).alias(SKIP_CODE)
            study = replace(study, skipped=study.skipped.map(lambda frame: frame.with_columns(excused)))
        if study.rows:
            # With the known causes' rows set aside, a second search would call the next weakest ones new.
            searched = search and checksum(study.parts, study.skipped) == section.checksum
            study = replace(study, pending=pending)
            findings = judge(study, method, Fit(section.learned), known, search and not searched)
            return replace(findings, notes=[_DIAGNOSED] * searched + fresh.notes + findings.notes, group=section.group)
        everywhere = (one.cause.id for one in known if one.cause.rule == ALL_ROWS)
        id_ = next(everywhere, max((one.cause.id for one in known), default=0) + 1)
        why = f"No row can be judged for {section.kpi.name}."
        findings = without_any_result(study, method.name, id_) or unjudged(study, method.name, why)
    unseen, failed = (
        CauseStatus("not observed", "no row could be judged"),
        CauseStatus("ongoing", "no row has a result"),
    )
    earlier = {one.cause.id: one.cause for one in known}
    causes = [
        _continued(cause, earlier.pop(cause.id), failed) if cause.id in earlier else cause for cause in findings.causes
    ]
    causes += [_continued(_without_rows(cause), cause, unseen) for cause in earlier.values()]
    return replace(findings, causes=causes, group=section.group)


def _left_out(fresh: AlignedInput, section: Section, method: str, why: str) -> Findings:
    skipped = pl.col(SKIPPED).fill_null(why)
    loaded = replace(fresh.input, parts=fresh.input.parts.map(lambda frame: frame.with_columns(skipped)))
    note = f"{section.kpi.name} was not judged: {why}. `netwhy diagnose` can learn from this data."
    return unjudged(make_study(loaded, section.kpi, fresh.columns), method, note)


def _continued(cause: Cause, earlier: Cause, now: CauseStatus) -> Cause:
    """Fresh figures under the first description, so that a cause does not change hands from day to day."""
    return replace(
        cause,
        rule=earlier.rule,
        terms=earlier.terms,
        kind=earlier.kind,
        cells=earlier.cells,
        radio=earlier.radio,
        confidence=earlier.confidence,
        aspects=earlier.aspects,
        team=earlier.team,
        check_first=earlier.check_first,
        shared_rows=cause.shared_rows if now.status == "ongoing" and cause.rows else 0,
        still_happening={"ongoing": True, "fixed": False}.get(now.status),
        description=earlier.description,
        also_in=earlier.also_in,
        earlier=earlier.cost,
        status=now.status,
        status_reason=now.reason,
    )


def _without_rows(cause: Cause) -> Cause:
    return replace(cause, rows=0, absent_rows=0, cost=_NO_COST, evidence=[], first_seen=None, last_seen=None)
