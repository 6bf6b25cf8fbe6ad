"""The one result type, whatever the method."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl
from msgspec import Struct, field

from netwhy.causes.radio import RadioFacts, Sector
from netwhy.causes.study import ALL_ROWS, CAUSE, OBSERVED, Confidence, Curve, Pending, RowCounts, Status
from netwhy.causes.terms import Term
from netwhy.columns import Column, Kpi
from netwhy.parts import Parts

if TYPE_CHECKING:
    from netwhy.causes.comparison import Explanation, Gap

PERCENTILES = tuple(range(5, 100, 5))


class Evidence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a column differs between a cause's rows and normal rows in like conditions.

    For a category, `typical` and `usual` are the shares of rows that take `value`.
    """

    column: str
    aspect: str
    typical: float
    usual: float
    separation: float  # from 0 (the same distribution) to 1 (no overlap)
    value: str | None = None
    percentiles: tuple[float, ...] = ()  # at PERCENTILES
    usual_percentiles: tuple[float, ...] = ()


class Cost(Struct, frozen=True, kw_only=True):
    """What a set of rows loses, in the KPI's units. Means are weighted where the study has weights."""

    observed: float  # mean over the rows
    expected: float
    loss: float  # summed over the rows
    on_mean: float  # how far the whole table's mean would improve without it
    share: float  # of all the loss that conditions do not explain


class Place(Struct, frozen=True):
    """A row of the input."""

    file: str
    line: int | None
    observed: float
    expected: float
    time: datetime | None = None
    element: str | None = None  # its cell, or the like
    longitude: float | None = None
    latitude: float | None = None


class Members(Struct, frozen=True):
    """The cells, or the like, in which a cause's rows lie."""

    column: str
    count: int
    rows: dict[str, int]  # for those that have most


class Spot(Struct, frozen=True):
    """Where some of a cause's rows gather. It is the position of one of them."""

    latitude: float
    longitude: float
    share: float  # of its rows that have a position


class Change(Struct, frozen=True):
    """An attribute of a cause's elements that changed as it began."""

    column: str
    before: str
    after: str
    elements: int

    def text(self) -> str:
        where = f" on {self.elements:,} elements" if self.elements > 1 else ""
        return f"{self.column} went from {self.before} to {self.after}{where}"


class Cause(Struct, kw_only=True, omit_defaults=True):
    """A lead found in observed data: where the KPI is worse than expected, by how much, and on what evidence."""

    id: int
    rule: str
    rows: int  # rows whose main cause it is
    cost: Cost
    confidence: Confidence
    aspects: list[str]
    evidence: list[Evidence]
    team: str
    check_first: list[str]
    terms: tuple[Term, ...] = ()
    shared_rows: int = 0  # further rows that its rule selects, counted under another cause
    bits: float | None = None
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    still_happening: bool | None = None  # at the end of the data; None where it cannot be told
    worst: list[Place] = []
    members: Members | None = None
    spots: list[Spot] = []
    changes: list[Change] = []
    description: str | None = None  # a sentence, where the rule alone says too little
    unexplained: bool = False  # a symptom: neither an element, nor a place, nor evidence sets its rows apart
    kind: str | None = None  # such as "sleeping" or "weak coverage"
    cells: list[str] = []  # of a radio cause: those to work on, the most to blame first
    radio: RadioFacts | None = None
    # In counters over time.
    elements: int | None = None
    absent_rows: int = 0  # rows that should be there and are not
    rows_lost: float | None = None  # its loss in average rows of the table, which ranks it among other KPIs' causes
    longest_pause_s: float = 0  # of one that recurs at no fixed hours
    chronic: bool = False  # weak all along against its like
    also_in: list[str] = []  # further KPIs that the same elements fail in at the same time
    silent: bool = False  # its elements gave no value at all, so it holds no judged rows
    # From `check`.
    new: bool = False
    status: Status | None = None
    status_reason: str | None = None
    earlier: Cost | None = None  # as it was when it was found
    # From an engineer's feedback.
    name: str | None = None
    owner: str | None = None
    accepted: str | None = None  # why it is known and must not alert
    accepted_until: date | None = None

    def __post_init__(self) -> None:
        # Format 1 does not store `silent`. Only missing periods can be a loss that leaves the table's mean alone.
        if self.absent_rows or (self.kind == "sleeping" and self.cost.loss and not self.cost.on_mean):
            self.silent = True

    @property
    def is_placed(self) -> bool:
        """Whether an area in its terms is its place. That of a cell's radio cause only encloses scattered rows."""
        return not (self.radio and self.radio.suspects and not self.radio.by_target)

    @property
    def shows_by_rows(self) -> bool:
        """Whether its having rows says that a fault was there. A class that a model gives has some in any table."""
        return bool(self.terms or self.radio) or self.rule == ALL_ROWS

    @property
    def occurs(self) -> bool:
        """Whether this data has it. A cause that a check knows from before may have no rows, present or missing."""
        return bool(self.rows or self.absent_rows)


class Account(Struct, frozen=True, kw_only=True):
    """How the KPI's shortfall divides. `conditions`, `causes` and `unexplained` are in its units, on the mean."""

    mean: float
    in_good_conditions: float  # the expectation that the best tenth of the rows reach
    conditions: float
    causes: float
    unexplained: float
    unexplained_rows: int  # abnormal, but in no cause
    rows: int = 0  # those that were judged, and those without a result that a cause holds
    conditions_by_kind: dict[str, float] = {}  # where the table has radio columns; they sum to `conditions`


class Target(Struct, frozen=True):
    """How the judged rows stand against the user's target. Rows that miss it for neither reason are unexplained."""

    value: float
    share_met: float  # weighted, where the study has weights
    rows_missed: int
    in_causes: int
    by_conditions: int  # in no cause, and expected to miss it


class Findings(Struct, dict=True):
    """All that was found for one KPI in one group of rows."""

    method: str
    kpi: Kpi
    columns: list[Column]
    counts: RowCounts
    judged: Parts[pl.DataFrame]  # as the method left them, with CAUSE a place among its leads; see `rows`
    left_out: Parts[pl.DataFrame]  # likewise; see `skipped`
    sample: pl.DataFrame  # a bounded draw from `rows` in which every cause is well represented; see STANDS_FOR
    causes: list[Cause] = field(default_factory=list)  # most important first
    account: Account | None = None  # None where nothing could be judged; `notes` says why
    notes: list[str] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    group: str | None = None  # such as "operator = A"
    model: Struct | None = None  # what the method has learned
    leads: dict[int, int] = field(default_factory=dict)  # for each cause's id, its place among the method's leads
    restated: dict[int, tuple[int, int]] = field(default_factory=dict)  # leads' places: another KPI's section and lead
    shared_causes: list[int] = field(default_factory=list)  # the ids of those, which are listed there
    detail: object = None
    sectors: list[Sector] = field(default_factory=list)  # of the site database, around the rows
    target: Target | None = None
    element: tuple[str, ...] = ()  # the columns that name an element, if any do
    of_demand: bool = False  # as in `Judgement`
    pending: Sequence[Pending] = ()  # for the next check
    gap: "Gap | None" = None
    explanation: "Explanation | None" = None

    @cached_property
    def rows(self) -> Parts[pl.DataFrame]:
        """The rows used: their columns, and those named in `study`, with CAUSE a cause's id."""
        return self._with_ids(self.judged)

    @cached_property
    def skipped(self) -> Parts[pl.DataFrame]:
        """The others: those of `Study.skipped`, with CAUSE and SCORE where a silent cause holds one."""
        return self._with_ids(self.left_out)

    @cached_property
    def valueless(self) -> Counter[int]:
        """By a cause's id: the rows without a value that it holds."""
        held = pl.col(CAUSE).filter(pl.col(OBSERVED).is_null()).drop_nulls()
        return self.skipped.total(lambda frame: Counter(frame.select(held).to_series()))

    def _with_ids(self, parts: Parts[pl.DataFrame]) -> Parts[pl.DataFrame]:
        ids = recoded({place: id_ for id_, place in self.leads.items()})
        return parts.map(lambda frame: frame.with_columns(ids))


def recoded(ids: Mapping[int, int]) -> pl.Expr:
    """CAUSE under other numbers; null for one that has none."""
    if not ids:
        return pl.lit(None, pl.Int32).alias(CAUSE)
    return pl.col(CAUSE).replace_strict(dict(ids), default=None, return_dtype=pl.Int32)
