"""Column names that are unique, printable and safe to hand to polars."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache

from netwhy.errors import NetwhyError

RESERVED = "netwhy:"


def is_safe(name: str) -> bool:
    """Whether `pl.col(name)` means this column alone, and the name is not one of netwhy's own."""
    return name not in ("", "*") and not name.startswith(RESERVED) and not (name[0] == "^" and name[-1] == "$")


def tidy_names(written: Iterable[str]) -> list[str]:
    """Names without stray white space, with a number for those that are empty or repeated.

    >>> tidy_names([" RSRP\\n(dBm)", "", "cell", "cell", "*"])
    ['RSRP (dBm)', 'column 2', 'cell', 'cell (2)', '(*)']
    """
    plain = [
        re.sub(r"[\s\x00-\x1f\x7f-\x9f\ufeff\u200b]+", " ", unicodedata.normalize("NFC", n)).strip() for n in written
    ]
    taken, names = set(plain), dict[str, None]()
    copies: dict[str, int] = {}
    for place, name in enumerate(plain, start=1):
        tidy = stem = name if is_safe(name) else f"({name})" if name else f"column {place}"
        while tidy in names or (tidy != name and tidy in taken):
            copies[stem] = copies.get(stem, 1) + 1
            tidy = f"{stem} ({copies[stem]})"
        names[tidy] = None
    return list(names)


def name_key(name: str) -> str:
    """What the spellings of one name have in common.

    >>> name_key("Cell ID") == name_key("cell_id")
    True
    """
    return re.sub(r"[\s_]", "", name.casefold())


def quoted(name: str) -> str:
    """A column's name as a formula takes it, whatever it holds."""
    return '"{}"'.format(name.replace('"', '""'))


def words(name: str) -> list[str]:
    """The words of a name, however a tool joins them.

    >>> words("startTime_UTC (ms)")
    ['start', 'time', 'utc', 'ms']
    """
    return list(_words(name))


@lru_cache(maxsize=10_000)
def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def no_such_column(name: str, columns: Collection[str], where: str = "") -> NetwhyError:
    """The error for a name that the table lacks, with the nearest that it has."""
    lowered = {column.lower(): column for column in columns}
    near = [repr(lowered[match]) for match in get_close_matches(name.lower(), lowered)]
    advice = f"Did you mean {' or '.join(near)}?" if near else "`netwhy columns` lists those there are."
    return NetwhyError(f"There is no column {name!r}{where}. {advice}")
