"""Whether a known cause goes on, is fixed, or cannot be told, whatever the method.

A method gives each period a log-likelihood ratio for "present" against "gone". `decide_status` finds the likeliest
sequence of the two (a two-state hidden Markov model, by Viterbi's algorithm). The last spell is the status, so a
cause that was mended at noon is fixed, and one that came back in the evening goes on.

`status_of` gets such ratios from a binomial model of how many comparable rows show the cause.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.cause import Cause, Cost, Findings
from netwhy.causes.study import ANOMALY, CAUSE, EXPECTED, OBSERVED, STANDS_FOR, CauseStatus, Judgement, Status, Study
from netwhy.causes.terms import During, Term, moment, rule_selects
from netwhy.causes.wording import shortfall_text
from netwhy.columns import Column, Kpi
from netwhy.render.text import count, percent
from netwhy.stats.binomial import log_ratio
from netwhy.stats.robust import Floats

SURE = 4.0  # nats for a status: odds of 55 to 1
CHANGE = 10.0  # nats for a change between present and gone within the data
WEAKENED = 0.6  # a cause is sought at this share of its former strength, so that a partial mend is no fix
FEWEST_SHOWING = 3
STEADY = 0.7  # the prevalence from which a cause is taken to hit its rows all the time
MOST_PERIODS = 200
_STEPS = [timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 180, 360, 1440, 10080)]


class Known(Struct, frozen=True):
    """A cause from the model or from an earlier check."""

    cause: Cause
    prevalence: float  # the share of its comparable rows that showed it when it was found
    lead: int | None = None  # for a cause without terms, its place among the leads of the method that found it


class RuleParts(Struct, frozen=True):
    """A rule taken apart: `place` says which rows are comparable, and `signs` which of those may show the cause."""

    place: tuple[Term, ...]
    signs: tuple[Term, ...]
    period: During | None

    @classmethod
    def of(cls, terms: Sequence[Term], columns: Sequence[Column]) -> "RuleParts":
        measured = {column.name for column in columns if column.role in ("evidence", "kpi")}
        lasting = [term for term in terms if not isinstance(term, During)]
        period = next((term for term in terms if isinstance(term, During)), None)
        if period and period.end and not lasting:
            return cls((), (period,), period)  # a later bad period has nothing in common with this one
        signs = tuple(term for term in lasting if term.column in measured)
        return cls(tuple(term for term in lasting if term not in signs), signs, period)

    @property
    def everywhere(self) -> bool:
        return not self.place and not self.signs

    @property
    def is_symptom(self) -> bool:
        return bool(self.signs) and not self.place and not self.period

    @property
    def is_past(self) -> bool:
        return bool(self.period and self.period.end)

    @property
    def onset(self) -> tuple[Term, ...]:
        """Rows from before a cause began say nothing of it. Those after its end do: it may come back."""
        return (During(self.period.column, self.period.start, None),) if self.period and self.period.start else ()

    def comparable(self) -> pl.Expr:
        measured = [pl.col(term.column).is_not_null() for term in self.signs]
        return pl.all_horizontal(rule_selects((*self.place, *self.onset)), *measured)


class StatusDecision(Struct, frozen=True):
    status: Status
    spells: tuple[slice, ...] = ()  # the periods in which it was present
    since: int = 0  # the first period of the stretch, up to the data's end, on which the status rests
    intermittent: bool = False  # it is ongoing, but the data ends in a pause


def decide_status(
    log_ratios: Floats, *, rows: Floats | None = None, showing: Floats | None = None, has_pauses: bool = False
) -> StatusDecision:
    """Decide a status from each period's log-likelihood ratio, in nats, for "present" against "gone".

    `rows` is how much data each period has, by which pauses are measured; by default all have the same. Where
    `showing` counts the rows that show the cause, a few of them are needed however strong they are. A cause that
    `has_pauses` by nature, and is as frequent as it was, is not fixed by ending in one.

    >>> decide_status(np.array([9.0, 9, -8, -8]))
    StatusDecision(status='fixed', spells=(slice(0, 2, None),), since=2, intermittent=False)
    """
    runs = _viterbi(log_ratios)
    spells = tuple(periods for present, periods in runs if present)
    too_few = showing is not None and sum(showing[spell].sum() for spell in spells) < FEWEST_SHOWING
    if too_few or sum(log_ratios[spell].sum() for spell in spells) < SURE:
        return StatusDecision("fixed" if log_ratios.sum() <= -SURE else "not observed")
    present, last = runs[-1]
    if present:
        return StatusDecision("ongoing", spells, last.start)
    sizes = np.ones(len(log_ratios)) if rows is None else rows
    longest_pause = max((sizes[periods].sum() for present, periods in runs[1:-1] if not present), default=0)
    if has_pauses or sizes[last].sum() <= 2 * longest_pause:
        return StatusDecision("ongoing", spells, intermittent=True)
    return StatusDecision("fixed", spells, last.start)


def prevalence(findings: Findings, cause: Cause) -> float:
    """The share of the rows in its place and period, other causes' apart, that show it."""
    reach, own = RuleParts.of(cause.terms, findings.columns), pl.col(CAUSE).eq_missing(cause.id)
    within = reach.comparable() & rule_selects([reach.period] if reach.period else [])
    comparable = own | (within & pl.col(CAUSE).is_null())
    shown, whole = findings.sample.select(
        shown=pl.col(STANDS_FOR).filter(own & pl.col(ANOMALY)).sum(), whole=pl.col(STANDS_FOR).filter(comparable).sum()
    ).row(0)
    valueless = findings.valueless[cause.id]
    return round(float((shown + valueless) / (whole + valueless)), 6) if whole + valueless else 0.0


def periods(study: Study) -> pl.Expr:
    """The start of each row's period. Without a time, all rows share one."""
    time = study.scope("time")
    span = study.sample.select(pl.max(time) - pl.min(time)).item() if time else None
    if time is None or span is None:
        return pl.repeat(None, pl.len(), dtype=pl.Datetime("us")).alias("period")
    step = next((step for step in _STEPS if span <= MOST_PERIODS * step), _STEPS[-1])
    return pl.col(time).dt.truncate(step).alias("period")


def tally(rows: pl.LazyFrame, period: pl.Expr, signed: pl.Expr, bad: pl.Expr) -> pl.DataFrame:
    """Sums by period over one part's comparable rows. A row shows the cause if it is both `signed` and `bad`."""
    marked = rows.select(period, OBSERVED, EXPECTED, signed=signed, showing=signed & bad)
    sums = pl.col("signed", "showing", OBSERVED, EXPECTED).sum().cast(pl.Float64)
    return marked.group_by("period").agg(sums, rows=pl.len().cast(pl.Float64)).collect()


def summed(tallies: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tallies).group_by("period").sum().sort("period")


def status_of(
    known: Known, kpi: Kpi, sums: pl.DataFrame, *, by_scope: bool, chance: Floats | float = 0, design_effect: float = 1
) -> CauseStatus:
    """Judge a cause by its `sums`. `chance` is the share of the signed rows that would be bad without it."""
    rows, showing = sums["rows"].to_numpy(), sums["showing"].to_numpy()
    if not rows.sum():
        return CauseStatus("not observed", "this data has no comparable rows")
    strength = min(max(known.prevalence, 1e-6), 0.95)
    gone = np.clip(chance * sums["signed"].to_numpy().sum() / rows.sum(), strength / 20, 0.99)
    present = gone + WEAKENED * strength * (1 - gone)
    log_ratios = log_ratio(showing, rows, present, gone)
    as_before = known.prevalence < STEADY and showing.sum() >= 0.8 * strength * rows.sum()
    decision = decide_status(log_ratios / design_effect, rows=rows, showing=showing, has_pauses=as_before)
    starts = [None, *sums["period"][1:], None]
    spells = tuple((starts[spell.start], starts[spell.stop]) for spell in decision.spells)
    last = _Stretch(sums[decision.since :], starts[decision.since])
    if decision.status == "not observed":
        return CauseStatus("not observed", f"{count(last.total('rows'), 'comparable row')} cannot tell")
    if decision.status == "fixed":
        return CauseStatus("fixed", last.mended(known, kpi, by_scope), spells)
    return CauseStatus("ongoing", "it comes and goes: " * decision.intermittent + last.shown(known), spells)


def faded(known: Known, kpi: Kpi, sums: pl.DataFrame, *, by_scope: bool) -> CauseStatus | None:
    """For a cause whose rows are worse by too little to matter: fixed, unless it hits about as many as it did."""
    whole = _Stretch(sums)
    mended = whole.total("showing") < known.prevalence * whole.total("rows") / 2
    return CauseStatus("fixed", whole.mended(known, kpi, by_scope)) if mended else None


def statuses_by_share(study: Study, judgement: Judgement, known: Sequence[Known]) -> dict[int, CauseStatus]:
    """For a method that has given each row its cause already: go by the share of all rows that each cause holds."""
    places, period = {lead.id: place for place, lead in enumerate(judgement.leads)}, periods(study)

    def judged(one: Known) -> CauseStatus:
        own = pl.col(CAUSE).eq_missing(places[one.cause.id])
        comparable = RuleParts.of(one.cause.terms, study.columns).comparable() & (own | pl.col(CAUSE).is_null())
        tallies = judgement.parts.gather(
            lambda rows: tally(rows.lazy().filter(comparable), period, own, pl.col(ANOMALY))
        )
        return status_of(one, study.kpi, summed(tallies), by_scope=False)

    return {one.cause.id: judged(one) for one in known}


class _Stretch(Struct, frozen=True):
    """The sums of the periods from `start` on, in words."""

    sums: pl.DataFrame
    start: datetime | None = None

    @property
    def since(self) -> str:
        return f" since {moment(self.start)}" if self.start else ""

    def total(self, name: str) -> int:
        return int(self.sums[name].sum())

    def shown(self, known: Known) -> str:
        rows = count(self.total("rows"), "comparable row")
        return (
            f"{self.total('showing'):,} of {rows}{self.since} show it ({percent(known.prevalence)} when it was found)"
        )

    def mended(self, known: Known, kpi: Kpi, by_scope: bool) -> str:
        if not by_scope:
            return self.shown(known)
        observed, expected = self.sums.select(pl.col(OBSERVED, EXPECTED).sum() / pl.sum("rows")).row(0)
        now, before = (
            shortfall_text(Cost(observed=observed, expected=expected, loss=0, on_mean=0, share=0), kpi),
            shortfall_text(known.cause.cost, kpi),
        )
        return f"its {count(self.total('rows'), 'row')}{self.since} are {now} ({before} when it was found)"


def _viterbi(gains: Floats) -> list[tuple[bool, slice]]:
    """The runs of present and gone that gain most, less CHANGE for each change.

    >>> _viterbi(np.array([9.0, -2, 9, -8, -8]))
    [(True, slice(0, 3, None)), (False, slice(3, 5, None))]
    """
    gone, present = 0.0, 0.0
    paths: dict[bool, list[bool]] = {False: [], True: []}
    for gain in gains:
        paths = {
            False: [*paths[bool(present - CHANGE > gone)], False],
            True: [*paths[bool(present >= gone - CHANGE)], True],
        }
        gone, present = max(gone, present - CHANGE), max(present, gone - CHANGE) + gain
    runs, start = [], 0
    for state, same in groupby(paths[bool(present > gone)]):
        runs.append((state, slice(start, start := start + len(list(same)))))
    return runs
