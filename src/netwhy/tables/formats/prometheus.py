"""The answers of Prometheus's HTTP API as a table: a row for each set of labels and time, a column for each metric.

This module reads saved answers. `prometheus_server` fetches them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal

import msgspec
import polars as pl
from msgspec import Struct

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.frames import from_polars
from netwhy.tables.names import RESERVED, tidy_names
from netwhy.tables.options import ColumnRole, ReadOptions
from netwhy.tables.raw import NoTableError, RawTable
from netwhy.tables.table import Decision

TIME, VALUE, SERIES = (f"{RESERVED}{name}" for name in ("time", "value", "series"))
RATE = "{}_per_s"
MAX_METRICS, MAX_LABELS = 1000, 200
MAX_RESETS = 0.2  # as a share of the steps at which a counter rises
# By Prometheus's conventions, and as the SNMP exporter takes them over from the interfaces' MIB.
_COUNTER_NAME = re.compile(r"(_total|_count|_sum|_bucket|Octets|Pkts|Errors|Discards)$")


class Series(Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    value: tuple[float, str] | None = None  # of an instant query
    histograms: Any = None
    histogram: Any = None


class _Data(Struct):
    result: list[Series]


class Answer(Struct):
    status: Literal["success", "error"]
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []

    def series(self, name: str) -> list[Series]:
        """Unless the answer is an error, or is incomplete: series that are missing would be taken for outages."""
        if self.status != "success":
            raise NetwhyError(f"{name} says: {self.error[:400].rstrip('.')}. Check the query and its range.")
        for warning in (one for one in self.warnings if not one.startswith("PromQL")):
            raise NetwhyError(f"{name} warns that its answer may be incomplete ({warning[:400]}). Ask again.")
        found = self.data.result if self.data else []
        if any(one.histograms or one.histogram for one in found):
            raise NetwhyError(f"{name} gives native histograms. Ask for numbers, with histogram_quantile or the like.")
        return found


class Metric(Struct, frozen=True):
    """The samples that make one column."""

    name: str
    labels: pl.DataFrame  # a row for each series, with SERIES
    samples: pl.DataFrame  # SERIES, TIME in milliseconds, and VALUE, in order of the first two
    counter: str | None = None  # the name of the counter of which it is the rate

    def is_counter(self, told: bool | None) -> bool:
        """As `told_counter` has it; else unless its values often fall."""
        if told is not None:
            return told
        steps = self.samples.select(_change(VALUE)).to_series()
        rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
        moves = rises > 0 or (self.name.endswith("_total") and steps.count() > 0)
        return moves and falls <= MAX_RESETS * rises

    def as_rate(self) -> "Metric":
        """The increase in a second since the sample before. Across a reset it is not known."""
        rate = pl.when(_change(VALUE) >= 0).then(1000 * _change(VALUE) / _change(TIME))
        return Metric(RATE.format(self.name), self.labels, self.samples.with_columns(rate.alias(VALUE)), self.name)


def told_counter(
    name: str, options: ReadOptions, declared: str | None = None, column: str | None = None
) -> bool | None:
    """Whether a metric is a counter, by the user, an earlier reading, the server or its name. None if only values tell.

    `column` is the name that the user has given it.
    """
    if asked := options.types.get(name):
        return asked == "cumulative"
    if column in options.known_types:
        return column in options.rates
    if {name, RATE.format(name)} & options.known_types.keys():
        return name not in options.known_types
    if declared in ("counter", "gauge"):
        return declared == "counter"
    return None if _COUNTER_NAME.search(name) else False


def _change(column: str) -> pl.Expr:
    return pl.when(pl.col(SERIES).diff() == 0).then(pl.col(column).diff())


def read(content: Content, options: ReadOptions) -> list[RawTable] | None:
    if not _is_answer(content.first_document):
        return None
    name, metrics = content.name, []
    try:
        answers = [msgspec.convert(_as_answer(document), Answer) for _, document in content.documents()]
    except msgspec.ValidationError as error:
        raise NetwhyError(
            f"{name} starts as an answer of Prometheus, but departs from it ({error}). Ask again."
        ) from error
    for metric in metrics_in(name, (one for answer in answers for one in answer.series(name)), "value"):
        metrics.append(metric.as_rate() if metric.is_counter(told_counter(metric.name, options)) else metric)
    if not metrics:
        raise NoTableError(name, "is an answer of Prometheus without samples")
    return [table_of(name, content.place, metrics, kpi=metrics[0].name if len(metrics) == 1 else None)]


def _is_answer(document: Any) -> bool:
    document = _as_answer(document)
    if not isinstance(document, dict) or "status" not in document:
        return False
    return "errorType" in document or (isinstance(data := document.get("data"), dict) and "resultType" in data)


def _as_answer(document: Any) -> Any:
    """`promtool query -o json` prints the series alone."""
    first = document[0] if isinstance(document, list) and document else None
    is_bare = isinstance(first, dict) and first.keys() == {"metric", "values"} and isinstance(first["metric"], dict)
    return {"status": "success", "data": {"resultType": "matrix", "result": document}} if is_bare else document


def metrics_in(source: str, series: Iterable[Series], unnamed: str) -> list[Metric]:
    """The series by metric. One that comes in several pieces is joined; those without a name are called `unnamed`."""
    pieces: dict[str, dict[frozenset[tuple[str, str]], list[tuple[float, str]]]] = defaultdict(dict)
    tidy = cache(lambda name: tidy_names([name])[0])
    for one in series:
        if points := [*one.values, *filter(None, [one.value])]:
            labels = frozenset((tidy(key), text) for key, text in one.metric.items() if key != "__name__" and text)
            pieces[tidy(one.metric.get("__name__") or unnamed)].setdefault(labels, []).extend(points)
    if len(pieces) > MAX_METRICS:
        raise NetwhyError(f"{source} gives more than {MAX_METRICS:,} metrics. Ask for those that bear on the KPI.")
    return [_metric(source, name, pieces[name]) for name in sorted(pieces)]


def _metric(source: str, name: str, series: Mapping[frozenset[tuple[str, str]], list[tuple[float, str]]]) -> Metric:
    sets = sorted(map(sorted, series))
    keys, points = sorted({key for one in sets for key, _ in one}), [series[frozenset(one)] for one in sets]
    if len(keys) > MAX_LABELS:
        raise NetwhyError(f"{name} has more than {MAX_LABELS} labels at {source}. Keep fewer, with `sum by (...)`.")
    named = [dict(one) for one in sets]
    columns = [pl.Series(key, [one.get(key) for one in named], pl.String) for key in keys]
    labels = pl.DataFrame([pl.int_range(len(sets), eager=True).alias(SERIES), *columns])
    samples = pl.DataFrame(
        {
            SERIES: labels[SERIES].repeat_by(pl.Series(map(len, points))).explode(),
            TIME: pl.Series([time for one in points for time, _ in one], dtype=pl.Float64) * 1000,
            VALUE: pl.Series([value for one in points for _, value in one], dtype=pl.String).cast(float, strict=False),
        }
    )
    if samples[VALUE].has_nulls() or not samples[TIME].is_between(0, 1e13).all():
        raise NetwhyError(f"{source} has a sample of {name} that is no number, or no time in seconds. Ask again.")
    samples = samples.with_columns(pl.col(TIME).round().cast(pl.Int64), pl.when(pl.col(VALUE).is_finite()).then(VALUE))
    samples = samples.sort(SERIES, TIME, VALUE)
    samples = samples.remove(_change(TIME) == 0, pl.col(VALUE).eq_missing(pl.col(VALUE).shift()))
    if samples.select(_change(TIME) == 0).to_series().any():
        raise NetwhyError(f"{source} has two values of {name} for one series and time. Save each query by itself.")
    return Metric(name, labels, samples)


def table_of(source: str, place: int, metrics: list[Metric], kpi: str | None) -> RawTable:
    """Metrics are joined on the time and the labels that they share, so one of a router goes with each of its ports."""
    names = [metric.name for metric in metrics]
    labels = list(dict.fromkeys(key for metric in metrics for key in metric.labels.drop(SERIES).columns))
    for name in (name for name in names if names.count(name) > 1 or name in labels):
        raise NetwhyError(f"Two columns of {source} would be called {name}. Name the queries: --query 'NAME=QUERY'.")
    frame = None
    for metric in sorted(metrics, key=lambda metric: -metric.labels.width):
        own = metric.samples.join(metric.labels, on=SERIES).drop(SERIES).rename({VALUE: metric.name})
        frame = own if frame is None else _joined(frame, own, metric.name)
    assert frame is not None
    time = pl.col(TIME).cast(pl.Datetime("ms", "UTC")).alias(tidy_names([*labels, *names, "time"])[-1])
    raw = from_polars(place, source, frame.sort(TIME, *labels).select(time, *labels, *names))
    raw.decisions.append(Decision(source, "Prometheus: a row for each set of labels and time"))
    raw.decisions += [
        Decision(one.counter, f"a counter: {one.name} is its rate", f"--type '{one.counter}=number'")
        for one in metrics
        if one.counter
    ]
    roles: dict[str, ColumnRole] = dict.fromkeys(labels, "scope")
    if kpi:
        roles[kpi] = "kpi"
    raw.settled = ReadOptions(
        known_types={name: "text" if name in labels else "number" for name in labels + names},
        known_roles=roles,
        rates=tuple(one.name for one in metrics if one.counter),
    )
    return raw


def _joined(frame: pl.DataFrame, own: pl.DataFrame, name: str) -> pl.DataFrame:
    shared = [column for column in own.columns if column in frame.columns]
    if all(one.select(shared).is_duplicated().any() for one in (own, frame)):
        extra = ", ".join(column for column in own.columns if column not in (*shared, name))
        raise NetwhyError(
            f"{name} has labels that the other metrics lack ({extra}), and they have some that it lacks, so their "
            f"series cannot be paired. Sum or average it first, as in `avg without ({extra}) (...)`."
        )
    return frame.join(own, on=shared, how="full", coalesce=True, nulls_equal=True)
