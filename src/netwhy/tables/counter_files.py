"""What the readers of XML counter files share: a safe parser, and a row for each object and period."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.limits import MAX_NESTING
from netwhy.tables.raw import SKIPPED, SUSPECT, NoTableError, RawTable, from_records
from netwhy.tables.table import Decision

KEY = ("time", "object", "period_s")

Results = dict[str, str | None]  # by counter


class CounterFile:
    """A base for the readers, which handle the `opened` and `closed` elements and `add` what they find.

    The elements that hold an object's results are built whole, and given to `take`.

    expat itself fetches nothing, and a file that declares entities is refused before any is used.
    """

    standard = ""  # as messages name the format
    records: tuple[str, ...] = ()  # the elements that hold one object's results

    def __init__(self, content: Content) -> None:
        self.name = content.name
        self.depth = 0
        self._content = content
        self._rows: dict[tuple[object, ...], tuple[dict[str, object], dict[str, Results]]] = {}
        self._suspects = 0
        self._texts: list[str] = []
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.EntityDeclHandler = self._parser.SkippedEntityHandler = self._refuse_entity
        self._listen(self._start, self._end, self._texts.append)

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        """An element starts."""

    def closed(self, tag: str, text: str) -> None:
        """An element ends."""

    def take(self, record: Element, line: int) -> None:
        """One of the `records`, which starts on this line, has ended."""

    @property
    def line(self) -> int:
        """The line that the parser has reached."""
        return self._parser.CurrentLineNumber

    def tables(self) -> list[RawTable]:
        """The rows of the file."""
        try:
            self._parser.Parse(self._content.text.lstrip(), True)
        except expat.ExpatError as error:
            raise NetwhyError(f"{self.name} is cut off or is not well-formed XML ({error}). Fetch it again.") from error
        if not self._rows:
            raise NoTableError(self.name, "is a counter file without measurements")
        homonyms = self._homonyms()
        choices = [f"{self.standard} counters: a row for each object and period; `time` is the start of the period"]
        choices += ["counters that the element marks as suspect are gaps"] * bool(self._suspects)
        choices += [f"{name} means several counters, each named after its block" for name in sorted(homonyms)]
        frame = from_records(self.name, self._content.place, list(self._records(homonyms)))
        return [RawTable(frame, key=KEY, decisions=[Decision(self.name, choice) for choice in choices])]

    def add(self, row: dict[str, object], block: str, results: Results, *, is_suspect: bool = False) -> None:
        """Take the `results` that one block gives for a `row`, which has KEY, LINE and what else describes it."""
        kept, blocks = self._rows.setdefault(tuple(row[name] for name in KEY), (row | {SKIPPED: SUSPECT}, {}))
        if is_suspect:
            self._suspects += 1
            results = dict.fromkeys(results)
        else:
            kept[SKIPPED] = None
        earlier = blocks.setdefault(block, results)
        for name, result in results.items() if earlier is not results else ():
            if result and earlier.get(name) not in (None, result):
                raise self.error(f"gives {name} of {row['object']} a second, different value for one period")
            earlier[name] = result or earlier.get(name)

    def period(self, start: datetime, length: timedelta) -> dict[str, object]:
        """The columns that tell a period."""
        return {"time": start.isoformat(), "period_s": round(length.total_seconds())}

    def time_in(self, written: str) -> datetime:
        """A time as XML Schema or ASN.1 writes it: `2026-05-04T24:00:00+02:00`, `20260504081500Z`."""
        text = re.sub(r"^(\d{8})(?=\d)", r"\1T", written.strip())
        midnight, ends_day = re.subn(r"T24(?=:?00)", "T00", text)
        try:
            return datetime.fromisoformat(midnight) + timedelta(days=ends_day)
        except (ValueError, OverflowError) as error:
            raise self.error(f"has {written!r} for a time") from error

    def error(self, what: str) -> NetwhyError:
        """The refusal of a file that does `what` on the current line."""
        return NetwhyError(f"{self.name}, line {self.line}, {what}. Export it again, as {self.standard} counters.")

    def _listen(self, start: Callable[..., object], end: Callable[..., object], text: Callable[..., object]) -> None:
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._texts.clear()
        if self.depth and local_name(tag) in self.records:
            self._build(tag, attributes)
            return
        self._descend()
        self.opened(local_name(tag), attributes)

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"nests elements more than {MAX_NESTING} deep")

    def _end(self, tag: str) -> None:
        self.closed(local_name(tag), "".join(self._texts).strip())
        self._texts.clear()
        self.depth -= 1

    def _build(self, tag: str, attributes: dict[str, str]) -> None:
        builder, line = TreeBuilder(), self.line

        def start(tag: str, attributes: dict[str, str]) -> Element:
            self._descend()
            return builder.start(tag, attributes)

        def end(tag: str) -> None:
            self.depth -= 1
            if builder.end(tag) is record:
                self._listen(self._start, self._end, self._texts.append)
                self.take(record, line)

        record = start(tag, attributes)
        self._listen(start, end, builder.data)

    def _refuse_entity(self, entity: str, *_: object) -> None:
        raise self.error(f"has the XML entity {entity!r}, and entities are never expanded")

    def _homonyms(self) -> set[str]:
        """The names under which two blocks give different values for one row. Two jobs may well give the same."""
        found: set[str] = set()
        for _, blocks in self._rows.values():
            if len(blocks) > 1 and sum(map(len, blocks.values())) > len(set().union(*blocks.values())):
                values = defaultdict(set)
                for name, result in (item for results in blocks.values() for item in results.items()):
                    values[name].add(result)
                found.update(name for name, own in values.items() if len(own - {None}) > 1)
        return found

    def _records(self, homonyms: set[str]) -> Iterator[dict[str, object]]:
        for row, blocks in self._rows.values():
            record = {name: row[name] for name in ("time", "object")} | row
            for block, results in blocks.items():
                if record.keys().isdisjoint(results) and homonyms.isdisjoint(results):
                    record |= results
                    continue
                for name, result in results.items():
                    column = f"{name} ({block})" if name in homonyms else f"{name} (counter)" if name in row else name
                    record[column] = result or record.get(column)
            yield record


@lru_cache(maxsize=1 << 16)
def local_name(tag: str) -> str:
    """Without its namespace's prefix."""
    return tag.rpartition(":")[2]


def text_of(element: Element) -> str:
    return (element.text or "").strip()


def result_of(written: str | None) -> str | None:
    """A result as written, with a list marked as one, so that `86,87` is never taken for a decimal comma."""
    if not written or written.isdigit():
        return written or None
    text = written.strip()
    if "," in text and not re.search("[A-DF-Za-df-z]", text.replace("NIL", "").replace("NULL", "")):
        return f"[{text.replace(',', ';').replace('NULL', 'NIL')}]"
    return None if text in ("", "NIL", "NULL") else text
