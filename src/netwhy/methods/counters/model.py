"""What is stored of counters, so that `check` can judge further periods against each element's past."""

from msgspec import Struct, field

from netwhy.causes.study import Weighing
from netwhy.causes.terms import Term, Value
from netwhy.stats.additive import Additive


class SeriesLayout(Struct, frozen=True, kw_only=True):
    """What makes the table one of counters."""

    element: tuple[str, ...]  # the columns that name an element between them
    time: str
    period_s: float
    attributes: tuple[str, ...]  # columns that describe an element and seldom change: site, vendor, release
    surroundings: tuple[str, ...]  # measured columns whose mean says which elements are alike: signal, distance
    conditions: tuple[str, ...]  # measured columns that may excuse a bad period
    load: str | None  # the one among those that netwhy chose, which excuses only by being high
    demand: bool  # the KPI says how much an element is used, and not how well it works
    weighing: Weighing


class CountModel(Struct, frozen=True, kw_only=True):
    """How the KPI is read as a count of something, good (calls, bytes) or bad (failures). See `count_model`."""

    sign: int  # 1 where a higher count is better
    least_shift: float = 0  # the smallest loss of quality that is worth a ticket for one element
    ceiling: float = 0  # of a share of successes, whose shortfall is counted
    slope: float = 0  # for decibels and other KPIs that go below zero: the count is exp(slope * (KPI - centre))
    centre: float = 0
    whole: float = 0  # of a share of either kind: 100 or 1
    by_trials: bool = False  # the count is the rate times the row's denominator
    unit: float = 1  # how much of the KPI makes one count
    knee: float = 1  # the count above which noise grows in proportion, and below which as the square root


class Tail(Struct, frozen=True, kw_only=True):
    """How often healthy rows are far worse than expected. The defaults are those of a network with heavy tails."""

    start: float = 6  # in an element's own spreads
    share: float = 0.003  # of the rows that lie beyond the start
    index: float = 0.25  # of the Pareto distribution that they follow
    severe_share: float = 0.003
    has_blackouts: bool = False  # single periods without any success are commonplace here
    usual_rate: float = 0  # the usual element's count for each unit of exposure


class Noise(Struct, frozen=True, kw_only=True):
    """How healthy elements stray from what is expected. Lists have an entry for each class of element."""

    bounds: list[float]  # between the classes, from quiet to noisy
    step_sd: float = field(name="jitter")  # the usual spread between successive periods
    by_hour: list[list[float]]  # the spread at each hour of the day against an element's usual one
    autocorrelation: list[float] = field(name="memory")  # of successive periods
    spans: list[int]  # in periods
    span_sd: list[list[float]] = field(name="wander")  # of the mean deviation over each of those spans
    abnormal: float  # the spreads below its expectation at which a row stands out alone
    cap: float  # the most nats that one row can say, since glitches happen
    tail: Tail = Tail()


class Growth(Struct, frozen=True):
    """Some elements before they rose to their stored levels."""

    terms: tuple[Term, ...]
    shift: float


class CountersModel(Struct, frozen=True, kw_only=True, tag="counters"):
    """Lists have an entry for each element. Effects are in natural logarithms, and higher is better."""

    layout: SeriesLayout
    count_model: CountModel = field(name="counting")
    noise: Noise
    condition_effects: Additive | None = field(name="excuses")  # of conditions that are unusual for the element
    usual_movement: list[list[float]]  # the network's, then each factor's; over a week from Monday, or over a day
    elements: dict[str, list[Value | None]]  # their names and last attributes, by column
    levels: list[float]
    loadings: list[list[float]]  # a list for each factor
    packed_rhythms: bytes = b""  # each element's own, by the hour over the same cycle; see `baseline.packed_rhythms`
    own_rhythms: list[list[int]] = []  # the same in format 1, in hundredths; empty where there is none
    step_sds: list[float] = field(name="jitters")
    sensitivities: list[float]  # to the conditions, if they have any effect
    means: dict[str, list[float]]  # typical values of the conditions and the weight
    movement_sd: float = 0  # of the network's movement from one day to the next
    gap_share: float = 0.002  # of the elements, that lack a value in an ordinary period
    hours_off: list[int] = []  # a bit for each hour of the day in which the element usually has no value
    growth: list[Growth] = []
