"""The JSON of Ookla's `speedtest` program: a row for each result, without the reports of its progress."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from netwhy.tables.connections import log_table
from netwhy.tables.content import Content
from netwhy.tables.formats.json_records import flattened
from netwhy.tables.json_logs import LogDocuments
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, RawTable
from netwhy.tables.table import Decision

_LEFT_OUT = ("type", "result")  # a result's id and address open a page that shows the client


def read(content: Content, options: ReadOptions) -> list[RawTable] | None:
    """The tests of one log."""
    first = [record for _, record in islice(LogDocuments(content).records(), 1)]
    if not (first and isinstance(first[0], dict) and first[0].keys() >= {"type", "timestamp"}):
        return None  # another program's records, which hold Ookla's
    documents = LogDocuments(content)
    tables = log_table(content, "Ookla", "test", _rows(content.name, documents), documents.decisions)
    tables[0].decisions.append(Decision(content.name, "Ookla gives `bandwidth` in bytes per second"))
    return tables


def _rows(name: str, documents: LogDocuments) -> Iterator[dict[str, Any]]:
    """A failed test leaves only errors. The last of them makes a row without a result."""
    failure: dict[str, Any] | None = None
    for line, record in documents.records():
        kind = "result" if record.keys() >= {"download", "upload"} else record.get("type")
        if failure and (kind == "testStart" or (kind in ("log", "result") and not _is_soon(record, failure))):
            yield failure
            failure = None
        if kind == "result":
            failure = None
            yield flattened(name, {key: value for key, value in record.items() if key not in _LEFT_OUT}) | {LINE: line}
        elif kind == "log" and record.get("level") == "error":
            failure = {"timestamp": record["timestamp"], "error": record.get("message"), LINE: line}
    if failure:
        yield failure


def _is_soon(record: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Whether a record belongs to the same run, which takes under a minute."""
    later, before = (datetime.fromisoformat(one["timestamp"]) for one in (record, earlier))
    return abs((later - before).total_seconds()) < 60
