"""From a method's judgement to findings: its leads are costed, described and ranked."""

import itertools
from collections.abc import Mapping, Sequence

import polars as pl
from msgspec.structs import asdict, replace

from netwhy.causes.advice import NO_RESULTS, advise, outage
from netwhy.causes.cause import Cause, Cost, Findings, recoded
from netwhy.causes.costs import CauseTotals, reference
from netwhy.causes.evidence import ROWS_COMPARED, Difference, NormalRows
from netwhy.causes.incidents import one_cause_each, with_shared_ids
from netwhy.causes.skipping import with_causes
from netwhy.causes.status import FEWEST_SHOWING
from netwhy.causes.study import (
    ALL_ROWS,
    ANOMALY,
    BASELINE,
    CAUSE,
    EXPECTED,
    MISSING_SCORE,
    NO_VALUE,
    OUTAGE,
    SCORE,
    SKIP_CODE,
    STANDS_FOR,
    Confidence,
    Judgement,
    Lead,
    Study,
)
from netwhy.causes.target import attainment
from netwhy.causes.terms import During, rule_selects
from netwhy.causes.whereabouts import element_columns
from netwhy.columns import Column
from netwhy.parts import Parts
from netwhy.stats.frames import subsample

BITS_FOR: dict[Confidence, float] = {"high": 30, "medium": 12}
P_VALUE_FOR: dict[Confidence, float] = {"high": 0.001, "medium": 0.25}
_UNEXPLAINED = "Unexplained: no element, place or column sets these rows apart, so this is only a symptom."
STANDS_OUT, CLEAR_SEPARATION = 1.25, 0.8  # for evidence to explain a period: a ratio to its usual value
FEWEST_TO_COMPARE = 20  # of a lead's own normal rows


def assemble(study: Study, judgement: Judgement, method: str) -> Findings:
    """Causes are ranked by loss. Those without an id are numbered so, after any that have one."""
    leads = judgement.leads
    totals = CauseTotals(study, judgement.parts, {p: lead.missing for p, lead in enumerate(leads) if lead.missing})
    describer = _Describer(study, judgement, totals)
    ranked = [p for p, lead in enumerate(leads) if totals[p].rows or lead.id or lead.missing]
    # A fault in a cell's set-up is one even where it costs nothing yet.
    ranked = [p for p in ranked if totals.loss(p) or _stands_without_loss(leads[p])]
    ranked.sort(key=lambda p: -totals.loss(p))
    fresh_ids = itertools.count(max((lead.id or 0 for lead in leads), default=0) + 1)
    ids = {place: leads[place].id or next(fresh_ids) for place in ranked}
    narrowest = sorted((p for p in ranked if totals[p].rows), key=lambda p: totals[p].rows)
    account = totals.account(describer.sample)
    by_kind = {kind: share * account.conditions for kind, share in judgement.condition_shares.items()}
    return Findings(
        method,
        study.kpi,
        study.columns,
        judgement.counts or study.counts,
        judgement.parts,
        _left_out(judgement.skipped or study.skipped, [(p, leads[p]) for p in narrowest]),
        describer.sample.with_columns(recoded(ids)),
        [describer.cause(id_, leads[place], place) for place, id_ in ids.items()],
        replace(account, conditions_by_kind=by_kind),
        list(judgement.notes),
        judgement.curves,
        leads={id_: place for place, id_ in ids.items()},
        detail=judgement.detail,
        sectors=judgement.sectors,
        pending=judgement.pending,
        element=describer.element,
        of_demand=judgement.of_demand,
        target=attainment(study, judgement),
    )


def _stands_without_loss(lead: Lead) -> bool:
    return bool(lead.id or lead.missing or not lead.terms or (lead.radio and lead.radio.symptom))


class _Describer:
    """Gives leads their cost, evidence and advice."""

    def __init__(self, study: Study, judgement: Judgement, totals: CauseTotals) -> None:
        self.study, self.totals = study, totals
        self.columns = {column.name: column for column in study.columns}
        self.sample = totals.sample()
        self.element = judgement.element or tuple(element_columns(study.columns, self.sample))
        self.worst, self.selected = totals.worst(self.element), _rows_selected(judgement)
        self.by_own_past = BASELINE in self.sample.columns
        self.baselines = totals.baselines() if self.by_own_past and judgement.leads else {}
        self.normal = NormalRows(self.sample, study.having("evidence"), pl.col(CAUSE).is_null() & ~pl.col(ANOMALY))

    def cause(self, id_: int, lead: Lead, place: int) -> Cause:
        own, kpi = self.totals[place], self.study.kpi
        in_rule = [self.columns[name] for term in lead.terms for name in term.columns if name in self.columns]
        differences = self._differences(lead, place, in_rule) if lead.shown is None else []
        unexplained = _is_symptom(lead, in_rule, differences)
        telling = [] if unexplained else differences
        advice = lead.advice or advise(telling, in_rule, self.columns[kpi.name], self.by_own_past)
        # A delay has no whole to lose a share of.
        has_a_whole = not kpi.decibels and (kpi.ceiling or not kpi.lower_is_better)
        return Cause(
            id=id_,
            rule=lead.rule,
            rows=own.rows,
            cost=self.totals.cost(place),
            confidence=lead.confidence or _confidence(lead, own.rows),
            aspects=advice.aspects,
            evidence=lead.shown or [one.evidence for one in differences],
            team=advice.team,
            check_first=advice.check_first,
            terms=lead.terms,
            shared_rows=max(0, self.selected[place] - own.rows) if lead.shared_rows is None else lead.shared_rows,
            bits=None if lead.bits is None else round(float(lead.bits), 1),
            first_seen=own.first,
            last_seen=own.last,
            still_happening=self._still_happening(lead, place, in_rule) if lead.ongoing is None else lead.ongoing,
            worst=self.worst.get(place, []),
            description=_UNEXPLAINED if unexplained else lead.description,
            unexplained=unexplained,
            kind=lead.kind,
            cells=lead.cells,
            radio=lead.radio,
            elements=lead.elements,
            absent_rows=lead.missing.absent_rows if lead.missing else 0,
            rows_lost=self.totals.rows_lost(place, kpi.ceiling) if self.by_own_past and has_a_whole else None,
            longest_pause_s=lead.longest_pause_s,
            chronic=lead.chronic,
            silent=lead.silent,
        )

    def _differences(self, lead: Lead, place: int, in_rule: Sequence[Column]) -> list[Difference]:
        rows = subsample(self.sample, ROWS_COMPARED, pl.col(CAUSE) == place)
        if lead.of_conditions:
            usual = NormalRows(self.sample, self.study.having("condition"), pl.col(CAUSE).is_null() & ~pl.col(ANOMALY))
            differences = usual.differences(rows.with_columns(reference(rows)), lead.evidence)
            return [replace(one, drives=one.column.name in lead.evidence) for one in differences]
        first = lead.evidence or [column.name for column in in_rule if column.role == "evidence"]
        if len(self.baselines.get(place, ())) >= FEWEST_TO_COMPARE:
            return NormalRows(self.baselines[place], self.study.having("evidence")).differences(rows, first)
        differences = self.normal.differences(rows, first)
        if self.by_own_past:  # against other elements, a count says only how large this one is
            return [one for one in differences if not rows[one.column.name].dtype.is_integer()]
        return differences

    def _still_happening(self, lead: Lead, place: int, in_rule: Sequence[Column]) -> bool | None:
        own, start, end = self.totals[place], self.totals.start, self.totals.end
        if own.first is None or own.last is None:
            return None
        if any(isinstance(term, During) and term.end for term in lead.terms):
            return False
        usual_pause = (own.last - own.first) / max(1, own.rows)
        if end - own.last <= max(0.1 * (end - start), 5 * usual_pause):
            return True
        # A cell without recent rows was not measured, which is not the same as mended.
        return None if all(column.role == "scope" for column in in_rule) else False


def unjudged(study: Study, method: str, why: str) -> Findings:
    """Findings for a table that was read, but of which nothing can be said."""
    blank = [
        pl.lit(None, pl.Float64).alias(EXPECTED),
        pl.lit(0, pl.Float32).alias(SCORE),
        pl.lit(False).alias(ANOMALY),
        pl.lit(None, pl.Int32).alias(CAUSE),
    ]
    rows = study.parts.map(lambda frame: frame.with_columns(blank))
    sample = study.sample.clear().with_columns(*blank, pl.lit(1.0).alias(STANDS_FOR))
    return Findings(method, study.kpi, study.columns, study.counts, rows, _left_out(study.skipped), sample, notes=[why])


def without_any_result(study: Study, method: str, id_: int) -> Findings | None:
    """Findings for a check in which every test failed, so that no row can be judged; None for any other."""
    failed = pl.col(SKIP_CODE) == NO_VALUE
    if study.rows or (rows := study.skipped.total(lambda frame: len(frame.filter(failed)))) < FEWEST_SHOWING:
        return None
    advice = outage(NO_RESULTS)
    cause = Cause(
        id=id_,
        rule=ALL_ROWS,
        kind=OUTAGE,
        rows=rows,
        silent=True,
        cost=Cost(observed=0, expected=0, loss=0, on_mean=0, share=1),
        confidence="high",
        evidence=[],
        **asdict(advice),
    )
    held = study.skipped.map(lambda frame: frame.with_columns(pl.when(failed).then(pl.lit(0, pl.Int32)).alias(CAUSE)))
    findings = unjudged(
        study, method, f"No row has a value for {study.kpi.name}: every test failed, or its export did."
    )
    scored = held.map(lambda frame: frame.with_columns(pl.col(CAUSE).cast(pl.Float32).alias(SCORE) + MISSING_SCORE))
    return replace(findings, causes=[cause], leads={id_: 0}, left_out=scored)


def numbered_together(several: Sequence[Findings]) -> list[Findings]:
    """Number the causes of several KPIs or groups in one series, the most important first."""
    several = one_cause_each(several, importance)
    causes = [(place, cause) for place, one in enumerate(several) for cause in one.causes]
    ranked = sorted((-importance(cause), place, cause.id) for place, cause in causes)
    ids = {(place, old): new for new, (*_, place, old) in enumerate(ranked, start=1)}
    return with_shared_ids(
        [renumbered(one, {cause.id: ids[place, cause.id] for cause in one.causes}) for place, one in enumerate(several)]
    )


def importance(cause: Cause) -> float:
    """How many rows' worth of the KPI it loses: a measure that holds across KPIs."""
    if cause.rows_lost is not None:
        return cause.rows_lost
    return cause.cost.loss / max(abs(cause.cost.expected), abs(cause.cost.observed), 1e-300)


def renumbered(findings: Findings, ids: Mapping[int, int]) -> Findings:
    causes = [replace(cause, id=ids[cause.id]) for cause in findings.causes]
    leads = {ids[old]: place for old, place in findings.leads.items() if old in ids}
    return replace(findings, causes=causes, leads=leads, sample=findings.sample.with_columns(recoded(ids)))


def _left_out(rows: Parts[pl.DataFrame], leads: Sequence[tuple[int, Lead]] = ()) -> Parts[pl.DataFrame]:
    def shown(frame: pl.DataFrame) -> pl.DataFrame:
        if CAUSE not in frame.columns:
            frame = frame.with_columns(pl.lit(None, pl.Int32).alias(CAUSE), pl.lit(None, pl.Float32).alias(SCORE))
        return with_causes(frame, leads)

    return rows.map(shown)


def _rows_selected(judgement: Judgement) -> list[int]:
    """How many rows each lead's rule selects, whichever cause they count under."""
    sums = [
        (rule_selects(lead.terms).sum() if lead.terms and lead.shared_rows is None else pl.lit(0)).alias(str(p))
        for p, lead in enumerate(judgement.leads)
    ]
    return (
        [sum(own) for own in zip(*judgement.parts.gather(lambda frame: frame.select(sums).row(0)), strict=True)]
        if sums
        else []
    )


def _is_symptom(lead: Lead, in_rule: Sequence[Column], differences: Sequence[Difference]) -> bool:
    """Whether it says no more than that the KPI is bad, or when."""
    if lead.description or lead.advice or any(c.role != "kpi" and c.kind != "time" for c in in_rule):
        return False
    if any(column.role == "kpi" for column in in_rule):  # where nothing gets through, every count is zero too
        return not any(one.drives for one in differences)
    return not any(_stands_out(one) for one in differences)


def _stands_out(difference: Difference) -> bool:
    """A ping of 73 ms for 68 may be beyond chance, but explains nothing."""
    evidence = difference.evidence
    small, large = sorted([abs(evidence.typical), abs(evidence.usual)])
    return large > STANDS_OUT * small and (difference.drives or evidence.separation >= CLEAR_SEPARATION)


def _confidence(lead: Lead, rows: int) -> Confidence:
    if lead.bits is None:
        return "medium" if rows >= 30 else "low"
    reached = (
        level for level in BITS_FOR if lead.bits >= BITS_FOR[level] and (lead.p_value or 0) <= P_VALUE_FOR[level]
    )
    return next(reached, "low")
