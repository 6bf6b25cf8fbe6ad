"""What a method is given, and what it hands back."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import polars as pl
from msgspec import Struct, field

from netwhy.causes.radio import RadioFacts, Sector
from netwhy.causes.terms import Term
from netwhy.columns import Column, Kind, Kpi, Role
from netwhy.parts import Parts

if TYPE_CHECKING:
    from netwhy.causes.cause import Evidence
    from netwhy.causes.status import Known

# Columns that netwhy adds beside the user's.
ROW = "netwhy:row"  # rises in input order over all parts
DRAW = "netwhy:draw"  # uniform in [0, 1) and fixed for a row, so that samples do not depend on the parts
FILE = "netwhy:file"
LINE = "netwhy:line"
SKIPPED = "netwhy:skipped"  # null, or why the row is not judged
SKIP_CODE = "netwhy:skip_code"  # in a study's skipped rows: NO_VALUE, OUT_OF_RANGE or OTHER_REASON
OBSERVED = "netwhy:observed"
TRIALS = "netwhy:trials"  # the denominator; present only where the KPI is a ratio
WEIGHT = "netwhy:weight"  # traffic or users; present only where cost is weighted
SECOND = "netwhy:second"  # Boolean; present only in a comparison: the row is on the side that is judged
# Columns that a method adds.
EXPECTED = "netwhy:expected"
SCORE = "netwhy:score"
ANOMALY = "netwhy:anomaly"  # Boolean
CAUSE = "netwhy:cause"  # Int32: the main lead's position in `Judgement.leads`; in findings, its cause's id
REFERENCE = "netwhy:reference"  # optional: what a row is costed against, where its conditions are the fault
BASELINE = "netwhy:baseline"  # where elements are held to their own past: the lead that has this normal row's element
# In the sample of findings.
STANDS_FOR = "netwhy:stands_for"  # how many rows of the table a sampled row represents
UNBIASED = pl.col(DRAW) * pl.max(STANDS_FOR) <= 1  # its rows that a plain draw would have taken too

Confidence = Literal["high", "medium", "low"]
Status = Literal["ongoing", "fixed", "not observed"]
FEWEST_ROWS = 30
ALL_ROWS, OUTAGE = "all rows", "outage"  # the rule without terms, and the kind of a cause whose tests fail
MISSING_SCORE = 10.0  # of a row whose missing result is the fault
NO_VALUE, OUT_OF_RANGE, OTHER_REASON = "no value", "out of range", "other"  # the first two are said of the KPI


def scope_of_kind(columns: Sequence[Column], kind: Kind) -> str | None:
    """The name of the column that gives the time, the latitude or the longitude."""
    return next((column.name for column in columns if (column.role, column.kind) == ("scope", kind)), None)


def drawn(parts: Parts[pl.DataFrame], most: int, among: pl.Expr | None = None) -> pl.DataFrame:
    """A fair draw of about so many rows `among` those where this holds; all of them if they are fewer."""
    share = most / max(1, parts.total(len if among is None else lambda frame: frame.select(among.sum()).item()))
    wanted = [pl.col(DRAW) < share, *([] if among is None else [among])]
    return pl.concat(parts.gather(lambda frame: frame.filter(wanted)), rechunk=True)


def ends_of(parts: Parts[pl.DataFrame], values: pl.Expr) -> tuple[Any, Any]:
    """The least and the greatest of them in all parts; None where there are none."""
    ends = pl.concat(parts.gather(lambda frame: frame.select(low=values.min(), high=values.max())))
    return ends["low"].min(), ends["high"].max()


def checksum(*rows: Parts[pl.DataFrame]) -> str:
    """Of the KPI's values, each in its place. It is rounded, since the order of adding depends on the parts."""
    placed = pl.col(OBSERVED).cast(pl.Float64) * (pl.col(ROW) + 1.0)
    total = placed.filter(placed.is_finite()).sum()
    sums = pl.concat(one for parts in rows for one in parts.gather(lambda frame: frame.select(pl.len(), sum=total)))
    return f"{sums['len'].sum()}:{sums['sum'].sum():.10e}"


def weight_of(frame: pl.DataFrame) -> pl.Expr:
    """Each row's WEIGHT; 1 where cost is not weighted."""
    return pl.col(WEIGHT) if WEIGHT in frame.columns else pl.repeat(1.0, pl.len())


class Weighing(Struct, frozen=True, omit_defaults=True):
    """Columns that serve where neither a setting nor the KPI's formula names any."""

    weight: str | None = None
    trials: str | None = None


class RowCounts(Struct, frozen=True):
    """`read` is `used` plus all that were skipped."""

    read: int
    used: int
    skipped: dict[str, int]  # by reason


class Pending(Struct, frozen=True, array_like=True):
    """Evidence that one check hands to the next. What it is of, and what is summed, is the method's affair."""

    subject: str
    until: datetime  # where the data ended
    sums: tuple[float, ...]


class Study(Struct, frozen=True):
    """The rows to be judged, for one KPI. Sentinels are gaps by now, and ignored columns are gone."""

    kpi: Kpi
    columns: list[Column]
    parts: Parts[pl.DataFrame]
    counts: RowCounts
    skipped: Parts[pl.DataFrame]  # ROW, FILE, LINE, OBSERVED, SKIPPED, SKIP_CODE, DRAW, and all but the evidence
    sample: pl.DataFrame  # every row of a small table, a fair bounded draw from a large one; in input order
    target: float | None = None  # the KPI that a row should reach, if the user has set one
    radio: "Supplement | None" = None  # where the table has radio columns
    pending: Sequence[Pending] = ()  # in a check: from the one before

    @property
    def rows(self) -> int:
        return self.counts.used

    def having(self, *roles: Role) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def scope(self, kind: Kind) -> str | None:
        return scope_of_kind(self.columns, kind)

    def without_evidence(self, but: Collection[str] = ()) -> pl.DataFrame:
        """The sample, in a form that is quick to draw from: evidence may run to hundreds of columns."""
        evidence = {column.name for column in self.having("evidence")}.difference(but)
        return pl.DataFrame([self.sample[name] for name in self.sample.columns if name not in evidence])


class MissingPeriods(Struct, frozen=True):
    """The periods in which a cause's elements have no value. `observed` and `expected` are weighted sums."""

    absent_rows: int
    valueless_rows: int  # these are among the skipped ones
    weight: float
    observed: float  # what they count as
    expected: float
    first: datetime | None
    last: datetime | None


class Advice(Struct, frozen=True):
    """Who should get the ticket, and what they should check first."""

    aspects: list[str]
    team: str
    check_first: list[str]


class Lead(Struct, frozen=True):
    """A cause as a method finds it, before it is costed, described and ranked.

    What a method leaves at None is worked out from the lead's rows.
    """

    rule: str
    terms: tuple[Term, ...] = ()  # where given, they select its rows
    bits: float | None = None  # description length that it saves beyond its own
    evidence: tuple[str, ...] = ()  # columns that the method wants listed first
    id: int | None = None  # set for a cause of a saved model, which keeps it
    kind: str | None = None
    description: str | None = None
    advice: Advice | None = None
    ongoing: bool | None = None
    shared_rows: int | None = None
    elements: int | None = None
    longest_pause_s: float = 0
    chronic: bool = False
    silent: bool = False
    of_conditions: bool = False  # its rows' conditions are the fault; they have a REFERENCE
    p_value: float | None = None  # that the worst of its healthy peers would be as bad
    missing: MissingPeriods | None = None
    confidence: Confidence | None = None
    shown: "list[Evidence] | None" = None  # its evidence
    cells: list[str] = field(default_factory=list)
    radio: RadioFacts | None = None


class Curve(Struct, frozen=True):
    """How one condition moves the expected KPI, with the others at their usual values."""

    column: str
    at: Sequence[float | str]
    expected: list[float]


class CauseStatus(Struct, frozen=True):
    status: Status
    reason: str
    spells: tuple[tuple[datetime | None, datetime | None], ...] = ()  # when it was present; None is the data's edge
    leaning: float = 0  # the nats for its presence that the next check starts from


class Judgement(Struct, frozen=True):
    """A method's answer: the study's parts with EXPECTED, SCORE, ANOMALY and CAUSE added."""

    parts: Parts[pl.DataFrame]
    leads: list[Lead]
    notes: list[str] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    detail: object = None  # what the report draws for this method alone
    skipped: Parts[pl.DataFrame] | None = None  # the study's skipped rows with CAUSE and SCORE, if causes hold any
    counts: RowCounts | None = None  # where the method has skipped further rows
    statuses: dict[int, CauseStatus] = field(default_factory=dict)  # of the known causes, by id
    condition_shares: dict[str, float] = field(default_factory=dict)  # of what the conditions cost, by kind
    sectors: list[Sector] = field(default_factory=list)
    pending: Sequence[Pending] = ()
    element: tuple[str, ...] = ()  # the columns that name an element, where the method knows them
    of_demand: bool = False  # the KPI says how much an element is used, so it falls short of nothing but its own past


class RadioKind(NamedTuple):
    """What radio makes of a set of rows."""

    kind: str
    cells: list[str]  # the most to blame first
    sentence: str  # with the figures that prove it
    evidence: "list[Evidence]"
    advice: Advice


class Supplement(Protocol):
    """What adds its causes to a method's, without being chosen: `methods.radio`."""

    @property
    def kept(self) -> list[pl.Expr]:
        """Copies of the columns that it reads and a study would drop."""

    def judge(
        self, study: Study, by_method: "Callable[[Sequence[Known]], Judgement]", known: "Sequence[Known]", search: bool
    ) -> Judgement:
        """Have the method judge, with its share of the `known` causes, and add to what it finds."""

    def kind_of(self, rows: pl.DataFrame, others: pl.DataFrame) -> RadioKind | None:
        """What tells some of a study's rows from others, if it can say."""
