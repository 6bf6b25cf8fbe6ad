"""Range queries to a Prometheus server, or to any that has its HTTP API."""

import os
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlencode

import msgspec
import urllib3
from msgspec.structs import replace

from netwhy.errors import NetwhyError
from netwhy.tables.addresses import PASSWORD, TOKEN, parse_address
from netwhy.tables.formats.prometheus import RATE, Answer, Metric, Series, metrics_in, table_of, told_counter
from netwhy.tables.options import ReadOptions
from netwhy.tables.ranges import is_duration, seconds_in, time_range
from netwhy.tables.raw import RawTable
from netwhy.tables.table import Decision

POINTS_A_REQUEST = 11_000  # for each series: the server's own limit
MAX_POINTS, MAX_SAMPLES, MAX_ANSWER_BYTES = 1_000_000, 20_000_000, 1 << 30
STEPS = (1, 5, 15, 60, 300, 900, 3600, 86400)  # seconds; by default, the longest that gives FEWEST_POINTS
FEWEST_POINTS = 200
LOOKBACK = 300  # seconds for which the server takes a sample to hold
CONNECT_SECONDS = 10

_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_MATCHERS = rf"""\{{(?:[^{{}}"'`]|{_TEXT})*\}}"""
_NAMED = r"(?s)\s*(\w+)\s*=(?![=~])(.*)"
_NAME = r"[a-zA-Z_:][\w:]*"
_GROUPING = r"\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)"
_SELECTOR = rf"(?P<series>(?P<name>{_NAME})?\s*(?P<matchers>{_MATCHERS})?)"
_SUM = rf"(?:sum|avg)\s*(?:{_GROUPING})?\s*\(\s*(?={_NAME}){_SELECTOR}\s*\)\s*(?:{_GROUPING})?"


def shown(address: str) -> str:
    return str(parse_address(address))


def fetch(address: str, place: int, options: ReadOptions) -> list[RawTable]:
    with urllib3.PoolManager() as pool:
        server = _Server(address, pool, options.seconds_allowed)
        start, end = (int(moment.timestamp()) for moment in time_range(options))
        if not options.since and not options.step:
            start, end = server.covered(options.queries[0], start, end)
        times = _times(start, end, options)
        metrics = server.metrics(options.queries[0], times, options)
        kpi = metrics[0].name if len(metrics) == 1 else None
        metrics += [metric for query in options.queries[1:] for metric in server.metrics(query, times, options)]
    raw = table_of(server.name, place, metrics, kpi)
    raw.decisions.append(Decision(server.name, f"asked {_in_words(times)}", "--since, --until, --step"))
    asked = {"since": _iso(times.start), "until": _iso(end), "step": f"{times.step}s"}
    raw.settled = replace(raw.settled, addresses=(server.name,), **asked)
    return [raw]


def _times(start: int, end: int, options: ReadOptions) -> range:
    """The seconds since 1970 at which the queries are evaluated: round ones, unless the user gave the first."""
    step = seconds_in(options.step, "--step") if options.step else _usual_step(end - start)
    times = range(start + (-start % step if is_duration(options.since) else 0), end + 1, step)
    if not 0 < len(times) <= MAX_POINTS:
        raise NetwhyError(f"The range has {len(times):,} steps, and may have 1 to {MAX_POINTS:,}. Change --step.")
    return times


def _usual_step(seconds: int) -> int:
    return max(step for step in STEPS if step * FEWEST_POINTS <= seconds or step == STEPS[0])


def _iso(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _in_words(times: range) -> str:
    return f"from {_iso(times[0])} to {_iso(times[-1])}, every {times.step} s"


def column_name(query: str) -> str:
    """For a result without a metric's name. One that is turned round or subtracted must not suggest a direction.

    >>> column_name('sum by (site) (rate(rx_bytes_total{job="a"}[5m])) * 8'), column_name("1 - up")
    ('rx_bytes_total_per_s', 'value')
    >>> column_name("rate(drops_total[1h]) / rate(calls_total[1h])")
    'drops_total_per_calls_total'
    """
    bare = re.sub(rf"{_MATCHERS}|{_TEXT}|\[[^\]]*\]|{_GROUPING}|\boffset\s+\S+|#.*", " ", query)
    names = re.findall(rf"(?<![\w.])(?!(?:and|or|unless|bool)\b)({_NAME})(?![\w:]|\s*\()", bare)
    if (
        not names
        or re.search(r"-|[!=]=|\bbool\b|\b(?:count|absent)\w*\s*\(", bare)
        or "/" in bare.partition(names[0])[0]
    ):
        return "value"
    if divisor := next((name for name in names if name in bare.partition("/")[2]), None):
        return names[0].removesuffix("_sum") if divisor.endswith("_count") else f"{names[0]}_per_{divisor}"
    if "histogram_quantile" in bare:
        return str(names[0].removesuffix("_bucket"))
    return RATE.format(names[0]) if re.search(r"\bi?rate\s*\(", bare) else str(names[0])


class _Server:
    def __init__(self, address: str, pool: urllib3.PoolManager, seconds: float) -> None:
        self.address, self.pool, self.seconds, self.samples = parse_address(address), pool, seconds, 0
        self.name = str(self.address)
        prefix = re.sub(r"(/api/v1(/.*)?|/graph|/query)?/*$", "", self.address.path)
        self.api = f"{self.address.scheme}://{self.address.server}{prefix}/api/v1"
        self.headers = {"User-Agent": "netwhy", **urllib3.make_headers(accept_encoding="gzip")}
        if self.address.user:
            self.headers |= urllib3.make_headers(basic_auth=":".join(self.address.login()), basic_auth_encoding="utf-8")
        elif token := os.environ.get(TOKEN, "").strip():
            self.headers["Authorization"] = f"Bearer {token}"

    def covered(self, query: str, start: int, end: int) -> tuple[int, int]:
        """The part of a range in which the query has samples, since a young server has less than the usual range."""
        counting = f"count({named[2] if (named := re.fullmatch(_NAMED, query)) else query}\n)"
        if sum(len(one.values) for one in self._series(counting, range(start, end + 1, end - start))) == 2:
            return start, end
        while True:
            step = min(_usual_step(end - start), LOOKBACK)
            counts = self._series(counting, range(end, start - 1, -step)[::-1])
            if not (times := [int(moment) for one in counts for moment, _ in one.values]):
                return start, end
            start, end = max(start, min(times) - step), min(end, max(times) + step)
            if _usual_step(end - start) >= step:
                return start, end

    def metrics(self, query: str, times: range, options: ReadOptions) -> list[Metric]:
        """A query's columns. `NAME=QUERY` names one."""
        named = re.fullmatch(_NAMED, query)
        query, column = (named[2] if named else query).strip(), named[1] if named else None
        found = self._columns(query, column, times, options)
        if not found:
            raise NetwhyError(
                f"{self.name} has no samples for `{query}` {_in_words(times)}. "
                "Check the query, --since and --until, and that its targets are being scraped."
            )
        if column and len(found) > 1:
            raise NetwhyError(f"`{query}` gives {len(found)} metrics, which cannot share the name {column}.")
        return [replace(found[0], name=column)] if column else found

    def _columns(self, query: str, column: str | None, times: range, options: ReadOptions) -> list[Metric]:
        """Rates for counters, and means for gauges over long steps. The plain samples are fetched only if needed."""
        selector = re.fullmatch(_SELECTOR, query) or re.fullmatch(_SUM, query)

        @cache
        def told(name: str) -> bool | None:
            if re.search(r"\[|/", re.sub(_MATCHERS, "", query)):  # a rate, or the like, has left no counter
                return False
            return told_counter(name, options, self._type_of(name) if selector else None, column)

        @cache
        def derived(name: str, is_counter: bool) -> Metric | None:
            return selector and (self._rate if is_counter else self._mean)(name, selector, times)

        name = selector and selector["name"]
        if name and (is_counter := told(name)) is not None and (only := derived(name, is_counter)):
            return [only]
        columns = []
        for metric in metrics_in(self.name, self._series(query, times), column_name(query)):
            is_counter = metric.is_counter(told(metric.name))
            columns.append(derived(metric.name, is_counter) or (metric.as_rate() if is_counter else metric))
        return columns

    def _rate(self, counter: str, selector: re.Match[str], times: range) -> Metric | None:
        """The server has the samples' true times. Differences between steps would beat against the scrapes."""
        reach = max(600, 5 * times.step // 2)  # for steps that hold fewer than two samples
        rate = f"(rate(SERIES[{times.step}s]) or irate(SERIES[{reach}s]))"
        found = self._derived(counter, RATE.format(counter), selector, rate, times)
        return found and replace(found, counter=counter)

    def _mean(self, gauge: str, selector: re.Match[str], times: range) -> Metric | None:
        """For steps so long that an outage between two of them would go unseen."""
        mean = f"avg_over_time(SERIES[{times.step}s])"
        return self._derived(gauge, gauge, selector, mean, times) if times.step > LOOKBACK else None

    def _derived(self, metric: str, name: str, selector: re.Match[str], of: str, times: range) -> Metric | None:
        """The query with an expression `of` each SERIES in place of the metric, wherever that has a sample.

        Within a sum, it is taken first: a counter that misses a scrape would return as a jump of its whole count.
        """
        series = selector["series"] if selector["name"] else f'{{__name__="{metric}",{selector["matchers"][1:]}'
        before, after = selector.string[: selector.start("series")], selector.string[selector.end("series") :]
        query = f"{before}{of.replace('SERIES', series)} and {series}{after}"
        return next(iter(metrics_in(self.name, self._series(query, times), name)), None)

    def _type_of(self, metric: str) -> str | None:
        """As its exporter declares it. Not every server keeps that."""
        _, body = self._ask("GET", "metadata", {"metric": metric})
        types = set(re.findall(rb'"type":\s*"(\w+)"', body))
        return str(types.pop().decode()) if len(types) == 1 else None

    def _series(self, query: str, times: range) -> Iterator[Series]:
        """In as many requests as the server's limits of points and of samples take."""
        if len(times) > POINTS_A_REQUEST:
            for first in range(0, len(times), POINTS_A_REQUEST):
                yield from self._series(query, times[first : first + POINTS_A_REQUEST])
            return
        asked = {"query": query, "start": times[0], "end": times[-1], "step": times.step}
        answer = self._answer(*self._ask("POST", "query_range", asked))
        if "too many samples" in answer.error and len(times) > 1:
            for half in (times[: len(times) // 2], times[len(times) // 2 :]):
                yield from self._series(query, half)
            return
        series = replace(answer, error=self.address.without_secrets(answer.error)).series(self.name)
        self.samples += sum(len(one.values) for one in series)
        if self.samples > MAX_SAMPLES:
            raise NetwhyError(f"The queries give more than {MAX_SAMPLES:,} samples. Raise --step, or narrow them.")
        yield from series

    def _answer(self, status: int, body: bytes) -> Answer:
        if status in (401, 403):
            raise NetwhyError(
                f"{self.name} refuses the login (HTTP {status}). Give the user in the address and the password in "
                f"{PASSWORD}, or a bearer token in {TOKEN}."
            )
        try:
            return msgspec.json.decode(body, type=Answer)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            what = (
                "an answer that is cut off or damaged" if body.startswith(b'{"status"') else "no answer of Prometheus"
            )
            raise NetwhyError(
                f"{self.name} gives {what} (HTTP {status}). Check that the server is well, and that the address is "
                "the one to which /api/v1 is added. netwhy follows no redirect."
            ) from error

    def _ask(self, method: str, path: str, fields: dict[str, object]) -> tuple[int, bytes]:
        url, form = f"{self.api}/{path}", urlencode({**self.address.options, **fields})
        timeout = urllib3.Timeout(connect=min(CONNECT_SECONDS, self.seconds), read=self.seconds)
        deadline, body = time.monotonic() + self.seconds, bytearray()
        slow = f"{self.name} gave no whole answer in {self.seconds:g} s. Narrow the query, or raise --timeout."
        try:
            with self.pool.request(
                method,
                f"{url}?{form}" if method == "GET" else url,
                body=None if method == "GET" else form,
                headers=self.headers | {"Content-Type": "application/x-www-form-urlencoded"},
                timeout=timeout,
                retries=False,
                preload_content=False,
            ) as answer:
                while piece := answer.read1(1 << 20, decode_content=True):
                    body += piece
                    if time.monotonic() > deadline:
                        raise NetwhyError(slow)
                    if len(body) > MAX_ANSWER_BYTES:
                        raise NetwhyError(
                            f"{self.name} answers with more than 1 GB. Raise --step, or narrow the query."
                        )
                return answer.status, bytes(body)
        except urllib3.exceptions.ReadTimeoutError:
            raise NetwhyError(slow) from None
        except (urllib3.exceptions.ProtocolError, urllib3.exceptions.DecodeError):
            raise NetwhyError(f"The answer of {self.name} was cut off. Nothing of it was used. Try again.") from None
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            why = self.address.without_secrets(str(getattr(error.__cause__, "strerror", None) or error))
            raise NetwhyError(f"Cannot reach {self.name}: {why}. Check the address, and that it is up.") from None
