"""The JSON objects of a log that a program appended to, run after run, and not always to the end."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.limits import MAX_BROKEN_RECORDS
from netwhy.tables.table import Decision

_OPENS = r"(?=\{|\[\s{0,200}\{)"
_NEXT = re.compile(rf"[\s\x1e]*{_OPENS}")
_NEXT_LINE = re.compile(rf"\n[ \t\x1e]*{_OPENS}")
_NEXT_RECORD = re.compile(r"\n\{|\n\x1e")  # the inner objects of one that spans lines are indented


class LogDocuments:
    """Lines between the objects are passed over. So is an object that a killed run left, which `decisions` then tell.

    `text` replaces the content's, and `hook`, which needs it, is json's `object_pairs_hook`.
    """

    def __init__(
        self, content: Content, text: str | None = None, hook: Callable[[list[tuple[str, Any]]], Any] | None = None
    ) -> None:
        self.decisions: list[Decision] = []
        self._name, self._content, self._text = content.name, content, text
        self._decoder = json.JSONDecoder(object_pairs_hook=hook)

    def records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object with its line. Those of a list are counted instead."""
        for line, document in (self._text is None and self._content.only_document) or self._documents():
            yield from enumerate(document, start=1) if isinstance(document, list) else [(line, document)]

    def _documents(self) -> Iterator[tuple[int, Any]]:
        text, broken, has_any = self._content.text.decode() if self._text is None else self._text, list[int](), False
        line, start, end = 1, 0, 0
        while found := _NEXT.match(text, end) or _NEXT_LINE.search(text, end):
            line += text.count("\n", start, found.end())
            start = found.end()
            try:
                document, end = self._decoder.raw_decode(text, start)
            except (RecursionError, ValueError):
                broken.append(line)
                if len(broken) > MAX_BROKEN_RECORDS or not (resumed := _NEXT_RECORD.search(text, start)):
                    break
                end = resumed.start()
                continue
            has_any = True
            yield line, document
        if broken and (not has_any or len(broken) > MAX_BROKEN_RECORDS):
            raise NetwhyError(
                f"{self._name} is cut off or is not valid JSON from line {broken[0]} on. Record it again."
            )
        if broken:
            choice = f"records that are cut off or damaged are left out: {len(broken)}, the first on line {broken[0]}"
            self.decisions.append(Decision(self._name, choice, loses="rows"))
