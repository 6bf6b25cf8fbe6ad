"""3GPP performance measurement files: TS 32.435, TS 28.532, and the older `<mdc>` of TS 32.401."""

import re
from datetime import datetime, timedelta
from xml.etree.ElementTree import Element

from netwhy.tables.content import Content
from netwhy.tables.counter_files import CounterFile, Results, local_name, result_of, text_of
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, NoTableError, RawTable

_ROOTS = ("measCollecFile", "measDataFile", "MeasDataFile", "mdc")
# TS 32.401 has the same elements under short names, and gives as text what later became attributes.
_LONG_NAMES = {"mi": "measInfo", "mt": "measType"}
_ATTRIBUTES = {"neun": "userLabel", "nedn": "localDn", "nesw": "swVersion", "mts": "endTime", "gp": "duration"}
_DURATION = re.compile(
    r"P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?)S)?)?|(\d+)", re.ASCII
)


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """The counters of one file."""
    with_prefix = options.has_dn_prefixes or not options.known_types
    tables = _Reader(content, with_prefix=with_prefix).tables()
    tables[0].settled = ReadOptions(has_dn_prefixes=with_prefix)
    return tables


class _Reader(CounterFile):
    standard, records = "3GPP", ("measValue", "mv")

    def __init__(self, content: Content, *, with_prefix: bool) -> None:
        super().__init__(content)
        self._with_prefix = with_prefix
        self._prefix = self._sender = self._block = ""
        self._position: str | None = None
        self._blocks = 0
        self._attributes: dict[str, str] = {}  # gathered from the elements of TS 32.401
        self._element: dict[str, str | None] = {}
        self._period: dict[str, object] = {}
        self._counters: dict[str, str] = {}  # by position

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        if self.depth == 1 and tag not in _ROOTS:
            raise NoTableError(self.name, f"is XML, but no 3GPP counter file (its root is <{tag}>)")
        self._position = attributes.get("p")
        tag = _LONG_NAMES.get(tag, tag)
        if tag == "fileHeader" and self._with_prefix:
            self._prefix = attributes.get("dnPrefix", "")
        elif tag == "fileSender":
            self._sender = attributes.get("localDn") or attributes.get("senderName", "")
        elif tag in ("managedElement", "measEntity"):
            self._element = self._described(attributes)
        elif tag == "measInfo":
            self._blocks += 1
            self._counters, self._period = {}, {}
            self._block = attributes.get("measInfoId") or f"block {self._blocks}"
        elif tag == "granPeriod":
            self._period = self._ending(attributes)

    def closed(self, tag: str, text: str) -> None:
        tag = _LONG_NAMES.get(tag, tag)
        if tag == "measType":
            self._name_counter(self._position, text)
        elif tag == "measTypes":
            for name in text.split():
                self._name_counter(None, name)
        elif tag in _ATTRIBUTES:
            self._attributes[_ATTRIBUTES[tag]] = text
            if tag == "gp":
                self._period = self._ending(self._attributes)
        elif tag == "neid":
            self._element, self._attributes = self._described(self._attributes), {}
        elif tag == "sn":
            self._sender = text

    def take(self, record: Element, line: int) -> None:
        name, is_suspect, counters = record.get("measObjLdn", ""), False, self._counters
        results: Results = {}
        for child in record:
            tag = local_name(child.tag)
            if tag == "r":
                position = child.get("p") or str(len(results) + 1)
                if position not in counters:
                    raise self.error(f"has a result for position {position!r}, which no measType names")
                results[counters[position]] = result_of(child.text)
            elif tag == "measResults" and (texts := text_of(child).split()):
                if len(texts) != len(counters):
                    raise self.error(f"has {len(texts)} results for {len(counters)} counters")
                results = dict(zip(counters.values(), map(result_of, texts), strict=True))
            elif tag in ("suspect", "sf"):
                is_suspect = text_of(child).lower() in ("true", "1")
            elif tag == "moid":
                name = text_of(child)
        if not self._period:
            raise self.error("has a measValue without a granPeriod")
        # An object's name is unique only within its element, so the element's goes before it.
        name = _joined(self._element.get("element") or self._prefix, name)
        row = {"object": name, **self._element, **self._period, LINE: line}
        self.add(row, self._block, results, is_suspect=is_suspect)

    def _name_counter(self, position: str | None, name: str) -> None:
        position = position or str(len(self._counters) + 1)
        if position in self._counters:
            raise self.error(f"names two counters at position {position!r}")
        self._counters[position] = name

    def _described(self, attributes: dict[str, str]) -> dict[str, str | None]:
        name = _joined(self._prefix, attributes.get("localDn") or attributes.get("userLabel") or self._sender)
        return {"element": name or None, "sw_version": attributes.get("swVersion")}

    def _ending(self, attributes: dict[str, str]) -> dict[str, object]:
        """The period of a duration as XML Schema writes it, or in seconds, with its end."""
        end, duration = self.time_in(attributes.get("endTime", "")), attributes.get("duration", "").strip()
        try:
            parts = (float(part or 0) for part in _DURATION.fullmatch(duration).groups())  # type: ignore[union-attr]
            years, months, days, hours, minutes, *seconds = parts
            start = _months_before(end, int(12 * years + months))
            start -= timedelta(days=days, hours=hours, minutes=minutes, seconds=sum(seconds))
        except (AttributeError, ValueError, OverflowError) as error:
            raise self.error(f"has a granPeriod of {duration!r}") from error
        return self.period(start, end - start)


def _months_before(moment: datetime, months: int) -> datetime:
    year, month = divmod(12 * moment.year + moment.month - 1 - months, 12)
    return moment.replace(year=year, month=month + 1)


def _joined(above: str, name: str) -> str:
    """A distinguished name below another, whose parts it may repeat."""
    parts = name.split(",")
    return ",".join(filter(None, [*(part for part in above.split(",") if part not in parts), name]))
