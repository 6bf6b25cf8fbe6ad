"""The registry of formats and services. Each is one module of this package, and one line below.

A line holds what can be told without importing the module, so that a run pays only for the reader that it uses.
"""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from netwhy.tables.options import ReadOptions

if TYPE_CHECKING:
    from netwhy.tables.content import Content
    from netwhy.tables.raw import RawTable


class FormatReader(Protocol):
    """The module of a format."""

    def read(self, content: "Content", options: ReadOptions) -> "list[RawTable] | None":
        """The rows of a file, or None if on a closer look it is in another format."""


class SeriesReader(FormatReader, Protocol):
    """The class `Reader` of a format whose files may carry on from each other. It may hold rows back."""

    def rest(self) -> "list[RawTable]":
        """The rows that it has held back."""


class ServiceReader(Protocol):
    """The module of a service that answers `options.query`."""

    def shown(self, address: str) -> str:
        """The address as messages and results may give it: without a password."""

    def fetch(self, address: str, place: int, options: ReadOptions) -> "list[RawTable]":
        """The rows of the answer, as those of the file at `place`."""


class Format(NamedTuple):
    """A kind of file. Its content tells it; `suffixes` only say which files of a folder are worth a look."""

    module: str
    signature: bytes  # a pattern that the start of the file matches, once unpacked
    suffixes: str = ""  # a pattern
    is_text: bool = True  # the signature is matched in UTF-8, whatever the file's encoding
    runs_on: bool = False  # its module has a `SeriesReader`


class Service(NamedTuple):
    """A kind of address."""

    module: str
    schemes: str  # a pattern
    serves_files: bool = False  # without a query, or with a file's suffix, such an address is a file's


# Also after a comment or a code fence, which the JSON parser then refuses by name.
_JSON = rb'(?:(?://|#|```).*\n)*[\s\x1e]*(?:\{\s*["}]|\[\s*[\[{\]]|\[[^\]]*,[^\]]*\]\s*$)'
_OOKLA_FAILURE = rb'\{"type": ?"log", ?"timestamp": ?"[^"]*", ?"message": ?"[^\n]*", ?"level": ?"error"}'
_CAPTURE = rb"(?s)\xa1\xb2(?:\xc3\xd4|<M|\xcd4)|(?:\xd4\xc3|M<|4\xcd)\xb2\xa1|\n\r\r\n.{4}(?:\x1a\+<M|M<\+\x1a)"
_XML = rb"\s*<(?:[?!]|[\w:]+(?:\s+[\w:]+=|>\s*<|/>))"

# Tried in this order, binary formats first. Text that none of them takes is delimited.
FORMATS = (
    Format("parquet", rb"PAR1", "parquet|parq|pq", is_text=False),
    Format("workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0", "xls[xmb]?|ods", is_text=False),
    Format("capture", _CAPTURE, r"(?:pcap|pcapng|cap)\d*", is_text=False, runs_on=True),
    Format("sql", rb"SQLite format 3\x00", is_text=False),
    Format("zeek", rb"#separator "),
    Format("nemo", rb"#(?:PRODUCT|FF),,,", "nmf"),
    Format("iperf3", _JSON + rb'|(?:.*\n)*?\{\s*"(?:start|event)"'),
    Format("iperf3_text", rb"(?:.*\n)*?(?:.*\[ ID](?:\[Role])? Interval|iperf3: error - )"),
    Format("ookla", rb'(?s)(?=.*"type":\s*"(?:result|testStart)").*"(?:bandwidth|isp)":|' + _OOKLA_FAILURE),
    Format("ripe_atlas", _JSON),
    Format("prometheus", _JSON),
    Format("qlog", _JSON, "s?qlog"),
    Format("json_records", _JSON, "json|jsonl|ndjson"),
    Format("omes", rb"(?:\s*<[?!][^>]*>)*\s*<(?:\w+:)?OMeS[\s>]"),
    Format("pm_xml", _XML, "xml"),
)
SERVICES = (
    Service("sql", r"(?:postgres|postgresql|sqlite|mysql|mariadb|mssql|oracle|duckdb|clickhouse\w*|trino)(?:\+\w+)?"),
    Service("prometheus_server", "https?", serves_files=True),
)
SUFFIXES = "|".join(["csv|tsv|tab|psv|txt|dat|log", *(one.suffixes for one in FORMATS if one.suffixes)])
HEAD_BYTES = 4096


def readers_for(content: "Content", begun: dict[str, SeriesReader]) -> Iterator[FormatReader]:
    """The readers of the formats whose signature a file has. `begun` keeps those that last from file to file."""
    for one in FORMATS:
        if re.match(one.signature, content.text[:HEAD_BYTES] if one.is_text else content.head):
            module = import_module(f"{__name__}.{one.module}")
            yield begun.setdefault(one.module, module.Reader()) if one.runs_on else cast("FormatReader", module)


def service_at(address: str, options: ReadOptions) -> ServiceReader | None:
    """The reader of the service at an address, or None if it names files."""
    names_a_file = not options.query or re.match(
        rf"(?i)\w+://[^/]*/[^?]*\.(?:{SUFFIXES}|zip|gz|bz2|xz)(?:\?|$)", address
    )
    for one in SERVICES:
        if re.match(f"(?:{one.schemes})://", address) and not (one.serves_files and names_a_file):
            return cast("ServiceReader", import_module(f"{__name__}.{one.module}"))
    return None
