"""Numbers from text: with units, spaces and odd signs, and lists of them in one cell. Identifiers stay text.

Sentinels that stand for "no value" in any field become gaps. Those that depend on the quantity are in the glossary.
"""

import math
import re
from typing import cast

import polars as pl

from netwhy.tables.cells import NUMBER_GAP, is_gap, whole
from netwhy.tables.names import words
from netwhy.tables.values.notes import Notes
from netwhy.tables.values.times import names_a_time
from netwhy.tables.values.units import conversion, is_unit

MAX_LIST_COLUMNS = 64

_DIGITS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_QUANTITY = rf"^[<>~\u2264\u2265]?=?\s*(?P<number>[-+]?{_DIGITS})\s*(?P<unit>[^\d\s]*)$"
_OF_CELLS = re.compile("(?i)neigh|nbr|ncell|detected")  # a mean of their PCIs or levels says nothing
_LIST = re.compile(rf"\[.*\]|\(?[-+]?{_DIGITS}(?:(?:\s*[,;|]\s*|\s+)[-+]?{_DIGITS})+[,;|)]?")
_IN_GROUPS = re.compile(r"(?=.*0000)(?:0 ?){8,15}")  # the shape of a phone number or an IMSI with spaces
_PHONE = re.compile(r"(?=.* )\(?(?:\+|0\d)[\d\s)]{7,}")
_HEX = r"^[0-9A-F]*[A-DF][0-9A-F]*$"
_GROUPED = r"[-+\u2212]?\d{1,3}(?:[\s'\u2019]\d{3})+(?:\.\d+)?"
_ID_WORD = re.compile(
    r"\w*(hex|cellid)|ids?|[en]?cgi|[en]?ci|cid|cell|lac|tac|plmn|mcc|mnc|imsi|imei(sv)?|iccid|msisdn|mac|serial|site"
    r"|[eg]nb|node|pcis?|code|zip|version|firmware|release"
)
_CLOCK_DURATION = r"^(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$"
# As Go and ISO 8601 write them: 1m30s, PT1M30S. A single part without PT is a number with its unit.
_SPELLED_DURATION = r"^(?i:PT)?(?:(\d+) ?[hH] ?)?(?:(\d+) ?(?:min|[mM]) ?)?(?:(\d+\.?\d*) ?[sS])?$"

# The ends of the machine's number types: never a measurement.
_LIMITS = frozenset(
    {2**31 - 1, -(2**31), 1 - 2**31, 2**32 - 1, 2**63 - 1, -(2**63), 2**64 - 1, 2.0**63, 2.0**64},
)
_FLOAT_LIMIT = 3.4e38
# These can be measured, so they count only if all other values are this many times nearer to zero.
_CUSTOMARY = {-999: 4, -9999: 4, -99999: 4, -999999: 4, -32768: 4, 32767: 100, 65535: 100}


def names_an_id(name: str) -> bool:
    """Whether a column's name says that its values are labels.

    >>> [names_an_id(name) for name in ("CELLHEX", "Cell ID", "cell_load", "invalid")]
    [True, True, False, False]
    """
    parts = [word for word in words(name) if not word.isdigit()]
    return any(map(_ID_WORD.fullmatch, parts[-1:])) and "per" not in parts


def names_a_version(name: str) -> bool:
    """Whether a column's name says that 21.1 and 21.10 differ."""
    return re.search(r"(?i)(version|firmware|software|release)$", name) is not None


def is_identifier(column: pl.Series, sample: list[str]) -> bool:
    """Whether text that parses as numbers would lose by it: hexadecimal `53E22`, `0042`, `21.10`, twenty digits."""
    is_id = names_an_id(column.name)
    if 2 * sum(cell.isdigit() and len(cell) > 18 for cell in sample) > len(sample) and not names_a_time(column.name):
        return True
    if any(cell.isdigit() and cell[0] == "0" and len(cell) > (1 if is_id else 4) for cell in sample):
        return True
    if 2 * sum(_PHONE.fullmatch(cell) is not None for cell in sample) > len(sample):
        return True
    if any("." in cell for cell in sample):
        return names_a_version(column.name)
    exponents = column.filter(column.str.contains(r"^\s*\d+[eE]\d+\s*$"))
    if exponents.is_empty():
        return False
    return bool(is_id or exponents.str.contains(r"[eE]0*([2-9]\d|\d{3})").any() or column.str.contains(_HEX).any())


def may_hold_numbers(sample: list[str]) -> bool:
    """Whether enough of these cells start like numbers to try them all."""
    return 3 * sum(re.match(r"(?:[^\w]{0,3}|PT)\d", cell) is not None for cell in sample) >= len(sample)


def is_list(column: pl.Series, sample: list[str]) -> bool:
    """Whether a column's cells are lists of numbers, some perhaps with a single item."""
    lists = [cell for cell in sample if _LIST.fullmatch(cell) and not re.fullmatch(_GROUPED, cell)]
    numbers = sum(re.fullmatch(rf"[-+]?{_DIGITS}", cell) is not None for cell in sample)
    shapes = {re.sub(r"\d", "0", cell) for cell in lists}
    if any(map(_PHONE.fullmatch, lists)) or (len(shapes) == 1 and _IN_GROUPS.fullmatch(shapes.pop())):
        return False
    is_numeric = all(re.fullmatch(r"(?:[^a-df-zA-DF-Z]|NIL|None)*", cell) for cell in lists)
    return bool(lists) and is_numeric and len(lists) + numbers == len(sample) and not lists_ids(column.name)


def lists_ids(name: str) -> bool:
    """Whether a column's name says that `101,102` in it is a list of labels."""
    return re.fullmatch(r"ids|cells|pcis|sites|bands|neighbou?rs", (words(name) or [""])[-1]) is not None


def from_lists(column: pl.Series, notes: Notes) -> list[pl.Series]:
    """A column for each item where the lists are equally long, or are of cells; else their mean and their length."""
    items = column.str.extract_all(rf"[-+]?{_DIGITS}|NIL|None").cast(pl.List(pl.Float64), strict=False)
    lengths = items.list.len()
    usual = lengths.filter(lengths > 0).unique()
    longest = max(usual, default=0)
    if (len(usual) == 1 or _OF_CELLS.search(column.name)) and 1 < longest <= MAX_LIST_COLUMNS:
        notes.add(column.name, f"lists of {longest} numbers: a column for each", "text")
        return [items.list.get(at, null_on_oob=True).alias(f"{column.name}[{at}]") for at in range(longest)]
    notes.add(column.name, f"lists of numbers: their mean, and their length in '{column.name} count'", "text")
    return [items.list.mean(), lengths.cast(pl.Int64).alias(f"{column.name} count")]


def plain_numbers(column: pl.Series, sample: list[str]) -> pl.Series:
    """The cells that are numbers just as they stand; the others become null."""
    numbers = column.cast(pl.Float64, strict=False)
    if any(len(cell) > 15 and cell.lstrip("-").isdigit() for cell in sample):  # beyond what a float holds exactly
        integers = column.str.strip_chars().cast(pl.Int64, strict=False)
        return integers if integers.null_count() <= numbers.null_count() else numbers
    return numbers


def to_numbers(column: pl.Series, sample: list[str], notes: Notes, *, forced: bool) -> pl.Series | None:
    """A text column as numbers, or None if it is better left as text."""
    numbers = plain_numbers(column, sample)
    if numbers.null_count() <= column.null_count():
        return numbers
    rest = column.filter(numbers.is_null() & column.is_not_null()).alias("cell").value_counts()
    rest = rest.filter(~rest["cell"].str.strip_chars().str.contains(whole(NUMBER_GAP)))
    if rest.is_empty():
        return numbers if forced or sample else None
    values, choice = _quantities(rest["cell"], column.name)
    misfits = rest.filter(values.is_null())
    if not forced and _is_text(column.name, numbers, misfits, int(rest.filter(values.is_not_null())["count"].sum())):
        return None
    if choice:
        notes.add(column.name, choice, "text")
    numbers = numbers.cast(pl.Float64).fill_null(column.replace_strict(rest["cell"], values, default=None))
    notes.misfits(column, column.is_in(misfits["cell"].implode()), "number")
    return numbers


def _quantities(cells: pl.Series, name: str) -> tuple[pl.Series, str | None]:
    """The value of each cell that is a number in some dress, and what was done about units."""
    text = (
        cells.str.strip_chars()
        .str.replace_all("[\u2212\u2013]", "-")
        .str.normalize("NFKC")
        .str.replace_all(r"(\d)[\s'\u2019](\d{3})(?:[\s'\u2019](\d{3}))?(?:[\s'\u2019](\d{3}))?", "${1}${2}${3}${4}")
        .str.replace(rf"^\(({_DIGITS})\)$|^({_DIGITS})-$", "-${1}${2}")
    )
    clock = text.str.extract_groups(_CLOCK_DURATION).struct.unnest().cast(pl.Float64)
    if clock[:, 2].count() > len(cells) / 2:
        return clock[:, 0].fill_null(0) * 3600 + clock[:, 1] * 60 + clock[:, 2], "durations, in seconds"
    text = _spelled_in_seconds(text)
    parts = text.str.extract_groups(_QUANTITY).struct.unnest()
    parts = parts.with_columns(unit=pl.when(~text.str.contains(r"\d[BKh]$")).then("unit"))  # release 24B, 4K
    counts = parts["unit"].drop_nulls().value_counts().sort("count", "unit", descending=True)
    units = [unit for unit in counts["unit"] if is_unit(unit)]
    target, factors = conversion(units, name) if units else (None, {})
    factor = parts["unit"].replace_strict({"": 1.0, **factors}, default=None, return_dtype=pl.Float64)
    choice = f"numbers in {target}" + (f", from cells in {' and '.join(factors)}" if set(factors) != {target} else "")
    return (parts["number"].cast(pl.Float64, strict=False) * factor).round_sig_figs(15), choice if target else None


def _spelled_in_seconds(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(_SPELLED_DURATION).struct.unnest().cast(pl.Float64)
    given = sum(part.is_not_null().cast(pl.Int8) for part in parts) + text.str.starts_with("PT").cast(pl.Int8)
    hours, minutes, seconds = parts.fill_null(0)
    return ((3600 * hours + 60 * minutes + seconds).cast(pl.String) + " s").zip_with(given > 1, text)


def _is_text(name: str, numbers: pl.Series, misfits: pl.DataFrame, dressed: int) -> bool:
    """Whether the cells that are no numbers are values of their own (band `n78` among 3 and 7), and no mishaps."""
    if misfits.is_empty():
        return False
    if names_an_id(name) or misfits["count"].sum() > numbers.count() + dressed:
        return True
    cells = misfits["cell"].str.strip_chars()
    codes = cells.filter(cells.str.contains(r"^\S*\d\S*$") | cells.str.contains(r"^[0-9A-F]+$"))
    if codes.is_empty() or dressed or not (numbers.cast(pl.Float64) % 1 == 0).all():
        return False
    return len(codes) > 2 or numbers.n_unique() <= 30 or bool(codes.str.contains(r"^(?:0x)?[0-9A-Fa-f]+$").all())


def filled_cells(sample: list[str]) -> list[str]:
    """The cells of a sample that are no gaps."""
    return [cell for cell in sample if not is_gap(cell)]


def without_sentinels(column: pl.Series, notes: Notes) -> pl.Series:
    """A numeric column with null for NaN, infinity and sentinels, and as integers if it holds nothing else."""
    if column.dtype.is_float() and not math.isfinite(column.sum()):
        column = column.set(~column.is_finite(), None)
    if given := _given(notes.options.missing):
        column = column.set(column.cast(pl.Float64).is_in(given), None)
    found = []
    ends = _ends(column)
    while notes.asked(column.name) != "number" and (end := _sentinel(column, ends)) is not None:
        rows = column == end
        found.append(f"{end:,.10g} ({rows.sum():,} cells)")  # ten bare digits would be masked as a phone number
        column = column.set(rows, None)
        ends = _ends(column)
    if found:
        notes.add(column.name, f"gaps for the sentinel {' and '.join(found)}", "number")
    return as_integers(column) if all(end is not None and end % 1 == 0 for end in ends) else column


def as_integers(column: pl.Series) -> pl.Series:
    """Floats that are all whole as integers: whether a tool wrote 12 or 12.0 must make no difference."""
    if not column.dtype.is_float() or any(value and value % 1 for value in column.head(20).to_list()):
        return column
    integers = column.cast(pl.Int32 if column.dtype == pl.Float32 else pl.Int64, strict=False)
    return integers if integers.cast(column.dtype).equals(column) else column


def _ends(column: pl.Series) -> list[float | None]:
    return cast("list[float | None]", [column.min(), column.max()])


def _given(missing: tuple[str, ...]) -> list[float]:
    return pl.Series(missing).cast(pl.Float64, strict=False).drop_nulls().to_list() if missing else []


def _sentinel(column: pl.Series, ends: list[float | None]) -> float | None:
    for end in filter(None, ends):
        if end in _LIMITS or abs(end) >= _FLOAT_LIMIT or (column.dtype == pl.Float32 and end in (2**31, 2**32)):
            return end
        if end in _CUSTOMARY:
            others = column.filter(column != end).cast(pl.Float64)
            nearest = cast("float", others.min() if end < 0 else others.max())
            if others.n_unique() > 1 and nearest / end < 1 / _CUSTOMARY[int(end)]:
                return end
    return None
