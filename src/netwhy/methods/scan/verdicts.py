"""From a finished search to a judgement: a lead for each cause, and each row's score and cause."""

import math
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.advice import NO_RESULTS, outage
from netwhy.causes.study import (
    ALL_ROWS,
    ANOMALY,
    CAUSE,
    EXPECTED,
    MISSING_SCORE,
    OUTAGE,
    REFERENCE,
    ROW,
    SCORE,
    Advice,
    Judgement,
    Lead,
    Study,
)
from netwhy.causes.terms import first_selecting, rule_text
from netwhy.columns.glossary import glossary
from netwhy.methods.scan.conditions import POOR_CONDITIONS, to_blame
from netwhy.methods.scan.known import MISSED_TARGET, KnownCauses
from netwhy.methods.scan.outages import failed, missing_loss
from netwhy.methods.scan.pauses import is_pause
from netwhy.parts import Parts
from netwhy.render.text import count
from netwhy.search.axes import is_band
from netwhy.search.cause_search import ALWAYS_MATTERS, CauseSearch, Found
from netwhy.search.expectation import QUALITY, RESIDUAL, SPREAD, STATE, Expectation
from netwhy.search.likelihood import DEVIATIONS
from netwhy.search.rows import Rows
from netwhy.stats.frames import subsample
from netwhy.stats.robust import Floats

ABNORMAL = 4.0  # spreads below the expectation, for a row that no cause accounts for
DEAD = 0.98  # the share of its tests that fail
_CHECK_THE_BAND = (
    "Compare the band's width, layers and carrier aggregation with the others'. If it is meant to be slower, "
    "join a column with its width, or accept the cause."
)
_RECURS = "Its rows look ordinary one by one, but it falls short in {} of the {} periods in which it was measured."
_ROWS_BLAMED = 2000


def judgement(
    study: Study, expectation: Expectation, search: CauseSearch, known: KnownCauses, missing: Parts[pl.DataFrame] | None
) -> Judgement:
    """`missing` are the rows without a result that outages may hold."""
    leads = [Lead(one.cause.rule, one.cause.terms, id=one.cause.id, kind=one.cause.kind) for one in known.known]
    owners: dict[int, int] = {}  # a place in `search.found` -> one in `leads`
    for place, found in enumerate(search.found):
        if place not in search.dropped:
            id_ = known.id_of(place)
            same = (at for at, lead in enumerate(leads) if (lead.id == id_ if id_ else lead.terms == found.terms))
            owners[place] = next(same, len(leads))
            leads += [_new_lead(found, search, study)] * (owners[place] == len(leads))

    of_conditions = _of_conditions(search, owners)
    rows = _scored_rows(study, expectation, search, owners, of_conditions)
    usual = subsample(study.without_evidence(), _ROWS_BLAMED)
    for place in of_conditions:
        own = pl.concat(rows.gather(partial(_some_rows, place=place)))
        lead = replace(leads[place], of_conditions=True, evidence=to_blame(expectation, own, usual))
        # Tests that often fail in poor conditions, and not always, are no element's outage.
        at_the_edge = (
            lead.kind == OUTAGE and not (lead.id or missing) and own.select(failed(study).mean()).item() < DEAD
        )
        leads[place] = replace(lead, kind=POOR_CONDITIONS, advice=None) if at_the_edge else lead

    outages = [(found.terms, owners[p]) for p, found in enumerate(search.found) if found.kind == OUTAGE and p in owners]
    skipped = study.skipped
    if missing and outages:
        held = missing.map(
            lambda frame: frame.with_columns(first_selecting(outages, frame.columns).alias(CAUSE)).drop_nulls(CAUSE)
        )
        for place in dict.fromkeys(place for _, place in outages):
            leads[place] = _with_missing(leads[place], place, study, expectation, held, rows)
        skipped = skipped.beside(held).map(_marked)
    return Judgement(rows, leads, curves=expectation.curves(usual), skipped=skipped, counts=study.counts)


def _new_lead(found: Found, search: CauseSearch, study: Study) -> Lead:
    lead = Lead(rule_text(found.terms) or ALL_ROWS, found.terms, bits=found.saving / math.log(2), kind=found.kind)
    if found.visits:  # however much other elements differ, this one's loss is its own
        return replace(lead, description=_RECURS.format(*found.visits))
    sets = [len(values) for term in found.terms if len(values := getattr(term, "values", ())) > 1]
    by_scope = not found.kind and any(term.column in search.between_sds for term in found.terms)
    is_placed = any(term.column not in (study.kpi.name, study.scope("time")) for term in found.terms)
    if found.kind == OUTAGE and is_placed and not study.kpi.ceiling:
        lead = replace(lead, advice=outage(NO_RESULTS))
    bands = [(column.name,) for column in study.having("condition") if is_band(column)]
    if not found.kind and tuple(term.column for term in found.terms) in bands:
        lead = replace(lead, advice=Advice(["radio"], glossary().teams["radio"], [_CHECK_THE_BAND]))
    return replace(lead, elements=max(sets, default=None), p_value=search.p_value(found) if by_scope else None)


def _of_conditions(search: CauseSearch, owners: dict[int, int]) -> set[int]:
    """The leads whose rows lose twice as much by their conditions as in them; or lose much, if nothing got through."""
    if not (causes := len(search.found)):
        return set()

    def sums(rows: Rows) -> Floats:
        weights = (None, rows.frame[RESIDUAL].to_numpy(), rows.frame[STATE].to_numpy())
        return np.array([np.bincount(rows.holder + 1, own, causes + 1)[1:] for own in weights], np.float64)

    rows, residuals, states = search.rows.total(sums)
    scopes = {axis.column for axis in search.axes}
    poor = (states < -ALWAYS_MATTERS * rows) & [{t.column for t in one.terms} <= scopes for one in search.found]
    kinds = [found.kind for found in search.found]
    return {
        lead
        for at, lead in owners.items()
        if (kinds[at] == POOR_CONDITIONS and rows[at]) or (poor[at] and (kinds[at] or states[at] < 2 * residuals[at]))
    }


def _scored_rows(
    study: Study, expectation: Expectation, search: CauseSearch, owners: dict[int, int], of_conditions: set[int]
) -> Parts[pl.DataFrame]:
    """Each row's score: the log odds that it is degraded, given its conditions and the cause that holds it."""
    unheld = search.ratios.mixed - 4
    table = np.vstack([*(unheld if one.kind == POOR_CONDITIONS else _log_odds(one) for one in search.found), unheld])
    # Where most rows tie, as passed tests do, any other row lies far out, and one by itself is nothing abnormal.
    tied = search.counts[np.abs(DEVIATIONS) < 0.5].sum() > 0.7 * search.counts.sum()
    lead_of = np.array([*(owners.get(place, -1) for place in range(len(search.found))), -1], np.int32)
    by_target = [owners[at] for at in owners if search.found[at].kind == MISSED_TARGET and study.target is not None]

    cause, least_shift = pl.col(CAUSE), search.least_shift
    residual, deviation = pl.col(RESIDUAL), pl.col(RESIDUAL) / pl.col(SPREAD)
    passed_on = cause.is_in(list(of_conditions))
    abnormal = (deviation < -ABNORMAL * (4 if tied else 1)) & (residual < -2 * least_shift)
    bad = (residual + pl.col(STATE) * passed_on < -least_shift) | failed(study)
    scopes = {axis.column for axis in search.axes}
    symptoms = [owners[at] for at in owners if not {term.column for term in search.found[at].terms} <= scopes]
    held = (cause >= 0) & ~(is_pause(study) & cause.is_in(symptoms))
    anomaly = ((abnormal | (held & bad)) & ~is_pause(study)).alias(ANOMALY)
    best_of = pl.min_horizontal if study.kpi.lower_is_better else pl.max_horizontal
    # An outage drags its conditions along: a dead cell has no load.
    by_usual = [*of_conditions, *(owners[at] for at in owners if search.found[at].kind == OUTAGE)]
    references = [pl.when(cause.is_in(by_usual)).then(REFERENCE)] * bool(by_usual)
    references += [pl.when(cause.is_in(by_target)).then(best_of(EXPECTED, study.target))] if by_target else []

    def scored(rows: Rows) -> pl.DataFrame:
        frame = rows.frame.with_columns(
            pl.Series(CAUSE, lead_of[rows.holder]), pl.Series(SCORE, table[rows.holder, rows.grades])
        )
        if by_usual:
            frame = frame.with_columns(pl.Series(REFERENCE, expectation.in_usual_state(frame)))
        return frame.with_columns(
            pl.when(held).then(cause),
            (pl.col(SCORE) - 0.2 * deviation.arcsinh()).cast(pl.Float32),
            anomaly,
            *([pl.coalesce(references).alias(REFERENCE)] if references else []),
        ).drop(QUALITY, RESIDUAL, SPREAD, STATE)

    return search.rows.map(scored)


def _log_odds(found: Found) -> Floats:
    return found.ratios + math.log1p(max(found.saving, 0)) + min(found.shift, 2) - 1


def _some_rows(frame: pl.DataFrame, place: int) -> pl.DataFrame:
    return subsample(frame, _ROWS_BLAMED, pl.col(CAUSE).eq_missing(place))


def _with_missing(
    lead: Lead, place: int, study: Study, expectation: Expectation, held: Parts[pl.DataFrame], rows: Parts[pl.DataFrame]
) -> Lead:
    own = pl.col(CAUSE) == place
    if not (loss := missing_loss(study, expectation, held.map(lambda frame: frame.filter(own)))):
        return lead
    judged = rows.total(lambda frame: int(frame.select(own.sum()).item()))
    description = f"{loss.valueless_rows:,} of its {count(judged + loss.valueless_rows, 'row')} have no result."
    return replace(lead, missing=loss, silent=not judged, description=description if judged else None)


def _marked(pair: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
    skipped, held = pair
    verdicts = held.select(ROW, CAUSE, pl.lit(MISSING_SCORE, pl.Float32).alias(SCORE))
    return skipped.join(verdicts, ROW, "left", maintain_order="left")
