"""Findings in words, the same in the terminal, the report and alerts."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

from msgspec import Struct

from netwhy.causes.cause import Account, Cause, Cost, Evidence, Target
from netwhy.causes.comparison_wording import explanation_verdict, gap_verdict
from netwhy.causes.summary import Offender, SectionSummary
from netwhy.causes.terms import exact
from netwhy.columns import Column, Kpi
from netwhy.render.text import count, figure, listed, percent

AnyCause = TypeVar("AnyCause", bound=Cause)
STANDINGS = ("new", "ongoing", "fixed", "not observed")
MEMBERS_SHOWN = 12  # of a long list
_SPELLINGS = ("bps", "kbps", "Mbps", "Gbps", "kbit/s", "Mbit/s", "ms", "s", "dB", "dBm", "kB", "MB", "GB", "Erl")
_UNITS = {unit.lower(): unit for unit in _SPELLINGS}


def shortfall_text(cost: Cost, kpi: Kpi) -> str:
    """Such as "79% below expected"."""
    gap = cost.observed - cost.expected
    side = "above" if gap > 0 else "below"
    if kpi.ceiling and not (kpi.lower_is_better and gap > cost.expected > 0):
        return f"{figure(abs(gap) * 100 / kpi.ceiling)} points {side} expected"
    if kpi.decibels or cost.expected <= 0 or cost.observed < 0:
        return f"{figure(abs(gap))}{' dB' * kpi.decibels} {side} expected"
    if gap > cost.expected:
        return f"{cost.observed / cost.expected:.1f} times the expected"
    return f"{percent(abs(gap) / cost.expected)} {side} expected"


def evidence_text(evidence: Evidence) -> str:
    """Such as "retransmit_pct 1.93 (usually 0.37)"."""
    if evidence.value is None:
        return f"{evidence.column} {figure(evidence.typical)} (usually {figure(evidence.usual)})"
    return f"{evidence.column} = {evidence.value} in {percent(evidence.typical)} (usually {percent(evidence.usual)})"


class CauseText(Struct, frozen=True):
    """A cause in words. The terminal, the page, tickets and alerts only lay these out."""

    cause: Cause
    kpi: Kpi

    @property
    def title(self) -> str:
        return self.cause.name or self.cause.rule

    @property
    def is_measured(self) -> bool:
        """Whether it consists of bad values, and not of missing ones."""
        cause = self.cause
        return not (cause.silent and cause.occurs)

    @property
    def extent(self) -> list[str]:
        """Its elements, if it has several, and its rows."""
        cause = self.cause
        if cause.absent_rows > cause.rows:
            rows = f"{count(cause.absent_rows, 'row')} missing"
        else:
            rows = count(cause.rows, "row") + " without a value" * (not self.is_measured)
        return [count(cause.elements, "element"), rows] if cause.elements and cause.elements > 1 else [rows]

    @property
    def shortfall(self) -> str:
        return shortfall_text(self.cause.cost, self.kpi) if self.is_measured else ""

    @property
    def share(self) -> str:
        return f"{percent(self.cause.cost.share)} of all loss"

    @property
    def size(self) -> list[str]:
        """Its extent, its shortfall and its share of the loss."""
        return [*self.extent, *filter(None, [self.shortfall]), self.share]

    @property
    def trouble(self) -> str:
        """Such as "rate is 79% below expected", or "sleeping"."""
        return f"{self.kpi.name} is {self.shortfall}" if self.is_measured else self.cause.kind or self.extent[-1]

    @property
    def evidence(self) -> list[str]:
        return [evidence_text(one) for one in self.cause.evidence]

    @property
    def cells(self) -> str:
        """The cells to work on, the most to blame first."""
        return ", ".join(self.cause.cells)

    @property
    def members(self) -> str:
        """Such as "A (70), B (12)": its cells, with the rows in each."""
        members = self.cause.members
        if not members:
            return ""
        named = [f"{name} ({rows:,})" for name, rows in members.rows.items()]
        named = named if members.count <= 2 * MEMBERS_SHOWN else named[:MEMBERS_SHOWN]
        return ", ".join(named) + f" and {members.count - len(named):,} more" * (members.count > len(named))

    @property
    def status(self) -> str:
        """After a check: its status, with the reason."""
        return ": ".join(filter(None, [self.cause.status, self.cause.status_reason]))

    @property
    def team(self) -> str:
        """Who gets the ticket."""
        return self.cause.owner or self.cause.team


def unsaid_kind(cause: Cause) -> str | None:
    """Its kind, unless its title starts with that."""
    return None if cause.kind and cause.rule.startswith(cause.kind) and not cause.name else cause.kind


def offender_account(offender: Offender) -> str:
    """Which causes hold it, or why none does."""
    causes = f"cause{'s' * (len(offender.causes) > 1)} {listed([str(id_) for id_ in offender.causes], 3)}"
    if not offender.reason:
        return causes
    if not offender.causes:
        return f"no cause: {offender.reason}"
    return f"{percent(offender.in_causes)} in {causes}; as for the rest, {offender.reason}"


def condition_shares(account: Account) -> list[tuple[str, float]]:
    """The kinds of condition that cost something, each with its share of the whole shortfall."""
    whole = account.conditions + account.causes + account.unexplained
    return [(kind, loss / whole) for kind, loss in account.conditions_by_kind.items() if loss > 0.005 * whole]


def conditions_text(account: Account) -> str:
    """Such as "The conditions' share divides into coverage 41%, load 9%." """
    shares = [f"{kind} {percent(share)}" for kind, share in condition_shares(account)]
    return f"The conditions' share divides into {', '.join(shares)}." if shares else ""


def column_reason(column: Column) -> str:
    """Why a column has its role, and which of its values count as gaps."""
    if not column.valid or column.role in ("ignored", "twin"):
        return column.reason
    bounds = [
        f"{side} {bound:g}" for side, bound in zip(("below", "above"), column.valid, strict=True) if bound is not None
    ]
    return f"{column.reason}; values {' or '.join(bounds)} are gaps"


def verdict(section: SectionSummary) -> tuple[str, str]:
    """The result in a sentence, and perhaps others that follow it."""
    if section.gap:
        return gap_verdict(section.gap, section.kpi)
    if section.explanation:
        return explanation_verdict(section.explanation, section.kpi)
    first, rest = _verdict_on_causes(section)
    if shared := [str(id_) for id_ in section.shared_causes]:
        which = f"cause{'s' * (len(shared) > 1)} {listed(shared, 5)}, listed under another KPI"
        if any(cause.occurs for cause in section.causes):
            rest = f"It is also hit by {which}."
        else:
            first, rest = f"{section.kpi.name} is hit by {which}.", ""
    if not section.target:
        return first, rest
    met, missed = _verdict_on_target(section.target, section.kpi)
    return met, f"{missed} {first}".strip() if section.causes else missed


def _verdict_on_target(target: Target, kpi: Kpi) -> tuple[str, str]:
    goal = f"the target of {kpi.name} {'<=' if kpi.lower_is_better else '>='} {exact(target.value)}"
    if not target.rows_missed:
        return f"Every row meets {goal}.", ""
    reasons = {
        "under a cause": target.in_causes,
        "in conditions that allow no better": target.by_conditions,
        "unexplained": target.rows_missed - target.in_causes - target.by_conditions,
    }
    split = ", ".join(f"{rows:,} {why}" for why, rows in reasons.items() if rows)
    share = math.floor(1000 * target.share_met + 1e-6) / 10  # never rounded up to a share that was not reached
    return f"{share:g}% meets {goal}.", f"It is missed in {count(target.rows_missed, 'row')}: {split}."


def _verdict_on_causes(section: SectionSummary) -> tuple[str, str]:
    name, used, account = section.kpi.name, section.counts.used, section.account
    if account is None:
        return section.notes[0], ""
    causes = [cause for cause in section.causes if cause.occurs]
    if not causes and section.causes:
        return _none_goes_on(section), f"{name} was judged in {count(used, 'row')}."
    if not causes:
        odd = account.unexplained_rows
        rest = f"{count(odd, 'row')} {'is' if odd == 1 else 'are'} abnormal, with no common cause." if odd else ""
        return f"Nothing found: in {count(used, 'row')}, no cause makes {name} worse than expected.", rest
    rows, absent = sum(cause.rows for cause in causes), sum(cause.absent_rows for cause in causes)
    subject, one = count(len(causes), "cause"), len(causes) == 1
    if not rows:
        return f"{subject} leave{'s' * one} {count(absent, 'row')} of {name} missing.", ""
    used = max(used, account.rows)
    now, mended = figure(account.mean), figure(account.mean + section.kpi.sign * account.causes)
    return (
        f"{subject} make{'s' * one} {name} worse than expected in {rows:,} of "
        f"{count(used, 'row')} ({percent(rows / used)}){f', with {absent:,} more missing' if absent else ''}.",
        f"Without {'it' if one else 'them'}, its mean would go from {now} to {mended}." if mended != now else "",
    )


def _none_goes_on(section: SectionSummary) -> str:
    """After a check in which no cause has a row."""
    known, fixed = len(section.causes), sum(cause.status == "fixed" for cause in section.causes)
    whole = "the known cause" if known == 1 else f"the {known} known causes"
    if fixed == known:
        return f"{whole.capitalize()} {'is' if known == 1 else 'are'} fixed."
    if not fixed:
        return f"This data cannot tell whether {whole} go{'es' * (known == 1)} on."
    return f"{fixed} of {whole} {'is' if fixed == 1 else 'are'} fixed; this data cannot tell of the rest."


def standings_of(causes: Iterable[Cause]) -> dict[str, int]:
    """After a check: how many causes have each of the STANDINGS. After a diagnosis it is empty."""
    counted = Counter("new" if cause.new else str(cause.status) for cause in causes if cause.status)
    return {standing: counted[standing] for standing in STANDINGS} if counted else {}


def urgency(cause: Cause) -> int:
    """0 for what may be broken now, 1 for what is over, 2 for what was not seen."""
    # Only a check, or elements that report all the time, show that a cause is over: a drive may just have moved on.
    over = cause.status == "fixed" if cause.status else cause.still_happening is False and bool(cause.elements)
    return 2 if cause.status == "not observed" else 1 if over else 0


def by_urgency(causes: Iterable[AnyCause]) -> list[tuple[str, list[AnyCause]]]:
    """Lists of causes under their headings, with what is broken now first. Each keeps the order given."""
    lists = [(rank, list(own)) for rank, own in groupby(sorted(causes, key=urgency), key=urgency)]
    checked, any_over = any(own[0].status for _, own in lists), any(rank == 1 for rank, _ in lists)
    headings = [
        f"{'Going on' if checked or any_over else 'Likely causes'}, the costliest first",
        "Fixed" if checked else "Over by the end of the data",
        "Not observed in this data",
    ]
    return [(headings[rank], own) for rank, own in lists]


def unexplained_share(section: SectionSummary) -> float:
    """Of all the loss. With the causes' shares it makes 1."""
    has_any = section.account and section.account.unexplained
    return max(0, 1 - sum(cause.cost.share for cause in section.causes)) if has_any else 0


def unit_of(kpi: Kpi) -> str:
    """The KPI's unit, where its name, its range or a standard tells it.

    >>> unit_of(Kpi("throughput_mbps")), unit_of(Kpi("RTT (ms)")), unit_of(Kpi("success", ceiling=100))
    ('Mbps', 'ms', '%')
    """
    written = re.split(r"[\s_(\[]", kpi.name.rstrip(")]"))[1:][-1:]
    return "%" if kpi.ceiling == 100 else _UNITS.get("".join(written).lower(), kpi.unit)
