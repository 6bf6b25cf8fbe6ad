"""findings.json as a type: all that the terminal, the page and tickets say. docs/output.md describes its keys."""

import msgspec
from msgspec import Struct, structs

from netwhy.causes.cause import Account, Cause, Target
from netwhy.causes.comparison import Explanation, Gap
from netwhy.causes.radio import Sector
from netwhy.causes.study import Curve, RowCounts
from netwhy.columns import Column, Kpi
from netwhy.tables import Decision

FINDINGS_FORMAT = 1


class ListedCause(Cause, kw_only=True, omit_defaults=True):
    """A cause, with the section that it belongs to."""

    kpi: str
    group: str | None


class Offender(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An element that loses much, whatever a model makes of that."""

    element: str
    rows: int
    observed: float  # its mean
    reference: float  # what it is held against
    loss: float  # in failures for a share of counted attempts, and else in the KPI's unit times rows
    share: float  # of the loss of all elements that fall short
    causes: list[int]  # those that hold any of its loss, the most first
    in_causes: float  # the share of its loss that they hold
    reason: str | None = None  # why no cause holds it, unless they hold half or more


class Offenders(Struct, frozen=True):
    column: str  # what names the elements
    against: str
    elements: int  # how many there are in all
    worst: list[Offender]


class SectionSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One KPI in one group. A field that `Findings` has under the same name is filled from it."""

    kpi: Kpi
    group: str | None
    verdict: str
    notes: list[str]
    counts: RowCounts = msgspec.field(name="rows")
    account: Account | None
    method: str = ""
    target: Target | None = None
    curves: list[Curve] = []
    sectors: list[Sector] = []
    offenders: Offenders | None = None
    gap: Gap | None = None
    explanation: Explanation | None = None
    cause_ids: list[int] = []  # the most important first
    shared_causes: list[int] = []  # those that hit this KPI too, but are listed under another
    # The file has these once, at its top; see `Summary.packed`.
    causes: list[Cause] = []
    columns: list[Column] = []


class Summary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that a run has found, as plain data."""

    format: int
    method: str  # the first section's
    counts: RowCounts = msgspec.field(name="rows")
    causes: list[ListedCause]
    sections: list[SectionSummary]
    columns: list[Column]  # the first section's
    reading: list[Decision]
    gap: Gap | None = None  # from `compare`: the first section's that has one
    explanation: Explanation | None = None  # from `explain`, likewise
    inputs: list[str] = []  # the files that were read
    written: list[str] = []  # the files beside report.html

    def packed(self) -> "Summary":
        """As in the file, where a section has no causes, and has columns only if their roles are its own."""
        sections = [
            structs.replace(one, causes=[], columns=[] if one.columns == self.columns else one.columns)
            for one in self.sections
        ]
        return structs.replace(self, sections=sections)

    def unpacked(self) -> "Summary":
        causes = {cause.id: cause for cause in self.causes}
        sections = [
            structs.replace(one, causes=[causes[id_] for id_ in one.cause_ids], columns=one.columns or self.columns)
            for one in self.sections
        ]
        return structs.replace(self, sections=sections)
