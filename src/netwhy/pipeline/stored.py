"""Reading and writing the JSON files that last from one run, and one release, to the next."""

from pathlib import Path
from typing import TypeVar

import msgspec

from netwhy.errors import NetwhyError
from netwhy.files import write_text
from netwhy.report.sample import lists

MOST_BYTES = 500_000_000
T = TypeVar("T")


class _Stamp(msgspec.Struct):
    format: int


def read_stored(path: Path, kind: type[T], newest: int, *, what: str, remedy: str) -> T:
    """The file as a `kind`. `what` names it and `remedy` says what to do if it is damaged."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise NetwhyError(f"{path} is over {MOST_BYTES // 10**6} MB, so it is not {what}. Check the path.")
        text = path.read_text(encoding="utf-8-sig")
        found = msgspec.json.decode(text, type=_Stamp).format
        if found > newest:
            raise NetwhyError(f"{path} has format {found}, and this netwhy reads up to {newest}. Upgrade netwhy.")
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise NetwhyError(f"Cannot read {path}: {error.strerror}. Give the path of {what}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NetwhyError(f"{path} is damaged, or is not {what} ({error}). {remedy}") from error


def write_stored(path: Path, content: msgspec.Struct) -> None:
    write_text(path, as_json(content))


def as_json(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content, enc_hook=lists).decode(), indent=1) + "\n"
