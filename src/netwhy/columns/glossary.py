"""Looking a column's name up in `glossary.toml`, however a tool spells it."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from netwhy.columns.column import Better, Kind, Role
from netwhy.tables.names import words

_FILLERS = frozenset("avg mean median average serving current db dbm mhz ms s m km value dl ul".split())  # noqa: SIM905
_LABELS = frozenset("id ids name no nr num number code index idx type identity key label ip version".split())  # noqa: SIM905
_LONGEST_PHRASE = 4
TECHNOLOGIES = ("wifi", "nr", "lte", "umts", "gsm")


class Quantity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Something that the field measures or records."""

    means: str
    names: list[str]
    role: Role
    unless: list[str] = []  # patterns that rule it out
    kind: Kind = "number"
    aspect: str | None = None
    better: Better | None = None
    least: float | None = None
    most: float | None = None
    share: bool = False  # may be a percentage
    decibels: bool = False
    drives: bool = False  # as evidence, it acts on the KPI and does not merely follow it
    one_way: bool = False  # as a condition, its curve only rises or only falls
    caps: bool = False  # as evidence, it limits the KPI in proportion
    limits: bool = False  # as evidence, it is the time for which something was the bottleneck
    restates: list[str] = []  # it is a twin where the KPI is one of these quantities
    kpi: int | None = None  # 1 is the most obvious KPI
    check: str | None = None


class Direction(msgspec.Struct, frozen=True):
    """Patterns of names that bear on the better side, whatever the quantity."""

    higher: list[str]
    lower: list[str]
    open: list[str]
    under: list[str]
    share: list[str]
    bad: list[str]


class Glossary(msgspec.Struct, frozen=True):
    teams: dict[str, str]  # by aspect
    direction: Direction
    qualifiers: dict[str, list[str]]
    quantities: dict[str, Quantity]


@cache
def glossary() -> Glossary:
    return msgspec.toml.decode(Path(__file__).with_name("glossary.toml").read_bytes(), type=Glossary)


def quantity_of(key: str | None) -> Quantity | None:
    return glossary().quantities.get(key or "")


@lru_cache(maxsize=10_000)
def look_up(name: str) -> list[str]:
    """The quantities that a name may stand for, the likeliest first.

    >>> [look_up(name)[0] for name in ("Serving SINR (dB)", "avgRsrp", "rtt.avg.a2b", "DRB.UEThpDl")]
    ['sinr', 'signal', 'delay', 'throughput']
    """
    if re.fullmatch(r"[A-Za-z]\W?_?\d+", name):
        return []  # x7 is a name that was taken away, not a coordinate
    found, patterns = _parts_in(name), _patterns()
    entries = {entry for part in found for entry, parts in patterns.get(part, ()) if parts <= found}
    return [key for _, key in sorted(entries) if not matches(name, glossary().quantities[key].unless)]


def says(name: str, qualifier: str) -> bool:
    """Whether a name has a word of one of the glossary's `qualifiers`.

    >>> says("ThpUl", "uplink"), says("successful", "uplink")
    (True, False)
    """
    return matches(name, glossary().qualifiers[qualifier])


def technology_of(text: str) -> str | None:
    """Which of the TECHNOLOGIES a name or a value speaks of.

    >>> [technology_of(text) for text in ("HSPA+", "LTE-A", "NR5G-NSA", "5GHz")]
    ['umts', 'lte', 'nr', None]
    """
    text = text.replace("GHz", "ghz")  # or its G would be a word
    return next((technology for technology in TECHNOLOGIES if says(text, technology)), None)


def matches(name: str, patterns: list[str]) -> bool:
    """Whether a name matches any of some patterns of the glossary."""
    return any(map(_parts_in(name).issuperset, map(_parts_of, patterns)))


@cache
def _parts_of(pattern: str) -> frozenset[str]:
    return frozenset(pattern.replace(" ", "").split("+"))


@lru_cache(maxsize=4096)
def _parts_in(name: str) -> set[str]:
    """The phrases of a name, and the wildcards that they match."""
    pieces = _pieces(name)
    bare = [piece for piece in _pieces(re.sub(r"(?i)\bdbm?\b", "", name)) if piece not in _FILLERS]
    return (_phrases(pieces) | {"=" + "".join(bare)}).union(*map(_wildcards_in, {*pieces, *words(name)}))


def names_one(name: str, key: str) -> bool:
    """Whether the name ends in the quantity, as `serving_cell_id` does and `cell_edge_count` does not."""
    pieces = [piece for piece in _pieces(name) if not piece.isdigit()]
    endings = {"".join(pieces[-2:])} if _LABELS.intersection(pieces[-1:]) else set()
    while len(pieces) > 1 and pieces[-1] in _LABELS | _FILLERS:
        pieces.pop()
    endings |= {"".join(pieces[-size:]) for size in range(1, _LONGEST_PHRASE + 1)}
    return any(key in look_up(ending) for ending in endings)


def _pieces(name: str) -> list[str]:
    """Words cut further, at digits and after abbreviations. Phrases join them again, so cutting too much is safe."""
    return words(re.sub(r"(?<=[A-Z])(?=[A-Z][a-z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", name))


def _phrases(pieces: list[str]) -> set[str]:
    sizes = range(1, _LONGEST_PHRASE + 1)
    phrases = {"".join(pieces[start : start + size]) for size in sizes for start in range(len(pieces))}
    phrases |= {phrase.removesuffix(label) for phrase in phrases for label in ("id", "name") if len(phrase) > 4}
    return phrases.union(*(_wildcards_in(phrase, joined=True) for phrase in phrases))


@cache
def _wildcards_in(word: str, joined: bool = False) -> frozenset[str]:
    """The patterns with a `*` that a word matches. Words that were joined may only start with one."""
    patterns = _patterns()
    forms = [f"{word[:end]}*" for end in range(4 if joined else 2, len(word) + 1)]
    if not joined:
        forms += [f"*{word[start:]}" for start in range(len(word))]
        forms += [pattern for pattern in _contained() if pattern[1:-1] in word]
    return frozenset(form for form in forms if form in patterns)


@cache
def _contained() -> list[str]:
    return [part for part in _patterns() if part[0] == part[-1] == "*"]


@cache
def _patterns() -> dict[str, list[tuple[tuple[int, str], frozenset[str]]]]:
    """For each part of a pattern: the entries that have it (place and key), with all the parts that they need."""
    patterns = defaultdict(list)
    for place, (key, quantity) in enumerate(glossary().quantities.items()):
        for pattern in quantity.names:
            parts = _parts_of(pattern)
            for part in parts:
                patterns[part].append(((place, key), parts))
    others = [*msgspec.structs.astuple(glossary().direction), *(one.unless for one in glossary().quantities.values())]
    others += glossary().qualifiers.values()
    return {part: [] for listed in others for pattern in listed for part in _parts_of(pattern)} | patterns
