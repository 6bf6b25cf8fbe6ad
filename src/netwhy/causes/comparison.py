"""What `compare` and `explain` add to findings.json. docs/output.md describes the keys."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from netwhy.causes.cause import Evidence
from netwhy.causes.terms import Term

Interval = tuple[float, float]  # at 95%


class Side(Struct, frozen=True):
    name: str
    rows: int
    mean: float


class Step(Struct, frozen=True):
    """How far one condition moves the KPI's mean, and its own mean or commonest value on each side."""

    column: str
    size: float
    first: float | str | None
    second: float | str | None


class Shift(Struct, frozen=True):
    """A scope whose share of the rows or traffic differs, and how far that alone moves the KPI's mean."""

    rule: str
    size: float
    first: float
    second: float


class Lines(Struct, frozen=True):
    """The KPI's mean on each side along a column. A time is in seconds since 1970."""

    column: str
    is_time: bool
    at: list[float]
    first: list[float | None]
    second: list[float | None]


class Improvement(Struct, frozen=True, kw_only=True):
    rule: str
    terms: tuple[Term, ...]
    rows: int
    observed: float
    expected: float
    description: str | None
    evidence: list[Evidence]


class Effect(Struct, frozen=True, kw_only=True):
    """What a change on some elements did, against like elements that were left alone."""

    column: str
    change: str  # such as "from R1 to R2"
    element: str
    changed: int
    controls: int
    since: datetime | None
    observed: float  # the changed elements' mean afterwards
    expected: float  # what it would have been without the change
    interval: Interval  # of observed minus expected
    outcome: Literal["helped", "harmed", "unclear"]


class Gap(Struct, frozen=True, kw_only=True):
    """Second minus first, in the KPI's unit. `conditions`, `mix` and `like_for_like` add up to `total`."""

    first: Side
    second: Side
    total: float
    interval: Interval
    conditions: float
    mix: float
    like_for_like: float
    like_for_like_interval: Interval
    compared: float  # the share of the judged side's rows that have a counterpart on the other
    by_condition: list[Step]  # they add up to `conditions`
    shifts: list[Shift]  # the largest
    judged: Literal["first", "second"] = "second"  # the side whose rows the causes and improvements hold
    improvements: list[Improvement] = []
    effects: list[Effect] = []
    lines: list[Lines] = []

    @property
    def differs(self) -> bool:
        rounding = 1e-12 * abs(self.first.mean)  # of the same rows summed in another order
        return not self.interval[0] - rounding <= 0 <= self.interval[1] + rounding

    def reversed(self) -> "Gap":
        """The same comparison with its sides in the other order."""
        return structs.replace(
            self,
            first=self.second,
            second=self.first,
            total=-self.total,
            interval=(-self.interval[1], -self.interval[0]),
            conditions=-self.conditions,
            mix=-self.mix,
            like_for_like=-self.like_for_like,
            like_for_like_interval=(-self.like_for_like_interval[1], -self.like_for_like_interval[0]),
            by_condition=[Step(one.column, -one.size, one.second, one.first) for one in self.by_condition],
            shifts=[Shift(one.rule, -one.size, one.second, one.first) for one in self.shifts],
            judged="first" if self.judged == "second" else "second",
            lines=[structs.replace(one, first=one.second, second=one.first) for one in self.lines],
        )


class Rank(Struct, frozen=True):
    """Its place among its peers, the worst first."""

    peers: str | None  # the columns whose values they are; None for single rows
    place: int
    among: int
    place_given_conditions: int


class Touch(Struct, frozen=True):
    """A cause's part in a selection: the rows that it holds there, and how far it moves their mean."""

    cause: int
    rows: int
    size: float
    missing: int = 0  # rows that it has left without a value


class Explanation(Struct, frozen=True, kw_only=True):
    """The way from the network's typical value to a selection's own: `by_condition`, `by_cause` and `unexplained`."""

    about: str
    rows: int
    against: Literal["the other rows", "the model", "its own past"]
    typical: float
    own: float
    interval: Interval  # of own minus typical
    verdict: Literal["worse", "better", "fine", "unsure"]
    rank: Rank | None
    by_condition: list[Step]
    by_cause: list[Touch]
    unexplained: float
    evidence: list[Evidence]
    history: Lines | None  # first is the network
    changed_at: datetime | None = None  # when it moved against the network, if it did
    before_and_after: tuple[float, float] | None = None  # its own means then
