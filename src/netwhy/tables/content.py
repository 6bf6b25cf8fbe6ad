"""A file's content, in the form that its reader wants: a stream, bytes, text in UTF-8, or JSON values."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl

from netwhy.errors import NetwhyError
from netwhy.tables.formats import HEAD_BYTES
from netwhy.tables.limits import check_unpacked
from netwhy.tables.raw import NoTableError
from netwhy.tables.sources import File

ZIP = b"PK\x03\x04"
UTF_8 = "UTF-8"
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY", "lzma": rb"\xfd7zXZ\x00"}
_CHUNK = 4 << 20
_BETWEEN = re.compile(r"[\s\x1e]*")  # 0x1E starts each record of a JSON sequence (RFC 7464)


class Content:
    """What a file holds, without any gzip, bzip2 or xz around it. Nothing is read from disk until it is asked for.

    `place` is the file's among all that are read. `rows` are those wanted, of a format that can skip the others.
    """

    def __init__(
        self, file: File, place: int, encoding: str | None, rows: range | None = None, packed: bytes | None = None
    ) -> None:
        self.name, self.size, self.place, self.rows = file.name, file.size, place, rows
        self.encoding = encoding  # as given; once `text` was asked for, as found
        self._file = file
        # A pipe has no size and can be read only once, and a store is asked only once.
        self._packed = packed if packed is not None or (file.path and file.size) else file.read()
        start = file.read(HEAD_BYTES) if self._packed is None else self._packed[:HEAD_BYTES]
        self._compression = next((module for module, magic in _COMPRESSIONS.items() if re.match(magic, start)), None)
        self.path = file.path if self._packed is None and not self._compression else ""  # if a library can open it
        self.head = start
        if self._compression:
            with self.open() as stream:
                self.head = stream.read(HEAD_BYTES)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content as a stream, for a file that need not fit in memory."""
        with self._streams() as (_, stream):
            yield stream

    def read(self) -> bytes:
        """All of the content."""
        if not self._compression:
            return self._file.read() if self._packed is None else self._packed
        data = io.BytesIO()
        with self._streams() as (packed, stream):
            while data.write(stream.read(_CHUNK)):
                check_unpacked(self.name, packed.tell(), data.tell())
        return data.getvalue()

    @cached_property
    def text(self) -> bytes:
        """The content in UTF-8, without a byte-order mark, and with a line feed at the end of each line."""
        text, self.encoding = _as_utf8(self.name, self.read(), self.encoding)
        if not re.search(rb"[^\s\x1e]", text):
            raise NoTableError(self.name, "is empty")
        return re.sub(rb"\r+\n|\r", b"\n", text) if re.search(rb"\r[^\n]", text[: 1 << 16]) else text

    @property
    def first_document(self) -> Any:
        """The first JSON value, by which a reader tells whether the file is its own."""
        return self._documents[0][1]

    def documents(self) -> Iterator[tuple[int, Any]]:
        """The JSON values that follow each other in the file, each with its first line. They can be had only once."""
        first, rest = self._documents
        return chain([first], rest)

    @cached_property
    def only_document(self) -> list[tuple[int, Any]]:
        """The JSON value with its line, if the file is just one, as most are. msgspec reads that twice as fast."""
        try:
            document = msgspec.json.decode(self.text)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return []
        start = self.text.find(self.text[:4096].lstrip()[:1])
        return [(self.text.count(b"\n", 0, start) + 1, document)]

    @cached_property
    def _documents(self) -> tuple[tuple[int, Any], Iterator[tuple[int, Any]]]:
        documents = iter(self.only_document) if self.only_document else _json_documents(self.name, self.text)
        return next(documents), documents

    @contextmanager
    def _streams(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        with Path(self._file.path).open("rb") if self._packed is None else io.BytesIO(self._packed) as packed:
            if not self._compression:
                yield packed, packed
                return
            from lzma import LZMAError
            from zlib import error as ZlibError

            try:
                with import_module(self._compression).open(packed) as stream:
                    yield packed, stream
            except (EOFError, OSError, LZMAError, ZlibError) as error:
                raise _damaged(self.name, error) from error


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the errors of the system and of polars into messages that name the file."""
    try:
        yield
    except OSError as error:
        raise NetwhyError(f"Cannot read {name}: {error.strerror or error}. Check the path and its rights.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError) as error:
        raise NetwhyError(f"{name} is cut off or damaged ({str(error).splitlines()[0]}). Export it again.") from error


def is_archive(content: Content) -> bool:
    """Whether a file is a zip archive of other files, and not a workbook."""
    if not content.head.startswith(ZIP):
        return False
    is_workbook = b"opendocument.spreadsheet" in content.head[:200] or b"xl/workbook." in content.read()
    return content.name.lower().endswith(".zip") or not is_workbook


def members(name: str, data: bytes, length: int | None = None) -> Iterator[tuple[str, int, bytes]]:
    """The name, size and content of each file in a zip archive; of the content, the first `length` bytes."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = sorted((member for member in archive.infolist() if not member.is_dir()), key=lambda m: m.filename)
            check_unpacked(name, len(data), sum(member.file_size for member in files))
            for member in files:
                with archive.open(member) as stream:
                    yield f"{name}/{member.filename}", member.file_size, stream.read(length or member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise _damaged(name, error) from error


def _as_utf8(name: str, data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Text in UTF-8 without a byte-order mark, and the encoding that it had."""
    if encoding or not data.isascii():
        encoding = encoding or ("utf-16" if data.startswith(_UTF_16_MARKS) else _likeliest_encoding(data))
        try:
            data = data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except (UnicodeError, LookupError) as error:
            raise NetwhyError(f"{name} is binary, or is not text in {encoding} ({error}). Check --encoding.") from error
    start = data[:HEAD_BYTES]
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", start)) > max(2, len(start) // 20):
        raise NetwhyError(f"{name} is binary, in no format that netwhy reads. Export it as CSV, or give --encoding.")
    return data, encoding or UTF_8


def _likeliest_encoding(data: bytes) -> str:
    """What Firefox's detector makes of the different words that are not ASCII.

    A few words fit several code pages. The domain `edu` then has it prefer Windows-1252, the commonest.
    """
    from chardetng_py import EncodingDetector

    lines = b"".join([*islice(filterfalse(bytes.isascii, io.BytesIO(data)), 500), b"\n"])[: 1 << 16]
    words = dict.fromkeys(filterfalse(bytes.isascii, re.findall(rb"[@-\xff]+ ?", re.sub(rb"[\0-?]", b" ", lines))))
    detector = EncodingDetector()
    detector.feed(b"".join(words), last=False)
    return str(detector.guess(tld=b"edu" if len(words) < 6 else None, allow_utf8=True))


def _json_documents(name: str, data: bytes) -> Iterator[tuple[int, Any]]:
    text, decoder = data.decode(), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while (between := _BETWEEN.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_cut = re.fullmatch(r'\s*("[^"\n]*|[\w.+-]*)\s*', text[error.pos :])
            cause = "is cut off" if is_cut else f"is not valid JSON ({error.msg})"
            raise NetwhyError(f"{name} {cause} on line {error.lineno}. Mend or remove that record.") from error
        except (RecursionError, ValueError) as error:
            raise NetwhyError(f"{name} has too deep a nesting or too long a number on line {line}. Mend it.") from error
        yield line, document


def _damaged(name: str, error: Exception) -> NetwhyError:
    return NetwhyError(f"{name} is cut off, damaged or locked ({error}). Fetch it again.")
