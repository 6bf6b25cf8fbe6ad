"""Judging by a target that the user has set: the rows that miss it are the ones to explain."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.cause import Target
from netwhy.causes.study import ANOMALY, CAUSE, EXPECTED, OBSERVED, CauseStatus, Judgement, Study, weight_of
from netwhy.stats.robust import Floats

_MET = CauseStatus("fixed", "its rows meet the target")


def misses(study: Study, column: str = OBSERVED) -> pl.Expr:
    """Whether a row is on the bad side of the study's target."""
    return pl.col(column) > study.target if study.kpi.lower_is_better else pl.col(column) < study.target


def held_to_target(study: Study, judgement: Judgement) -> Judgement:
    """Every row that misses the target is abnormal, and no other row is, or has a cause."""
    if study.target is None:
        return judgement
    missed = misses(study)
    parts = judgement.parts.map(lambda frame: frame.with_columns(missed.alias(ANOMALY), pl.when(missed).then(CAUSE)))
    before, after = (
        set().union(*rows.gather(lambda frame: set(frame[CAUSE].unique()))) for rows in (judgement.parts, parts)
    )
    emptied = [lead for place, lead in enumerate(judgement.leads) if place in before - after and not lead.missing]
    statuses = judgement.statuses | {lead.id: _MET for lead in emptied if lead.id}
    return replace(judgement, parts=parts, statuses=statuses)


def attainment(study: Study, judgement: Judgement) -> Target | None:
    """The share of the judged rows that meet the target, and what accounts for the others."""
    if study.target is None:
        return None
    missed, foreseen, free = misses(study), misses(study, EXPECTED), pl.col(CAUSE).is_null()

    def sums(frame: pl.DataFrame) -> Floats:
        weight = weight_of(frame)
        terms = [weight, weight * ~missed, missed, missed & ~free, missed & free & foreseen]
        return np.array(frame.select(term.sum().alias(str(n)) for n, term in enumerate(terms)).row(0), np.float64)

    weight, met, rows, in_causes, by_conditions = judgement.parts.total(sums)
    return Target(study.target, float(met / (weight or 1)), int(rows), int(in_causes), int(by_conditions))
