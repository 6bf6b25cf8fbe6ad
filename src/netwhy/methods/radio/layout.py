"""Which columns of a log hold what a radio engineer reads, whichever tool wrote it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

import polars as pl
from msgspec import Struct, field

from netwhy.causes.study import scope_of_kind
from netwhy.columns import Column
from netwhy.columns.glossary import says, technology_of
from netwhy.stats.frames import subsample
from netwhy.tables.names import words

UNKNOWN, WIFI, GSM, UMTS, LTE, NR = range(6)  # from GSM on, the number is the generation
GENERATION_NAMES = {WIFI: "Wi-Fi", GSM: "2G", UMTS: "3G", LTE: "4G", NR: "5G"}
MOST_NEIGHBOURS = 8
ROWS_READ = 2000

_GENERATIONS = {"wifi": WIFI, "gsm": GSM, "umts": UMTS, "lte": LTE, "nr": NR}
PCI_NAME = r"\bpci|phy\w* (layer )?(cell )?id"
# By field, the patterns of its name, the best first. A name is matched as lower-case words, cut at digits too.
_FIELDS = {
    "signal": (
        r"rsrp|rscp", r"rx ?lev|^(serving )?(cell )?level( dbm)?$", r"rssi|^(\w+ )?signal( strength| level)?( dbm)?$"
    ),
    "sinr": (r"sinr|cinr", r"snr"),
    "quality": (r"rsrq|^qual$|\bec ?[ni] ?[o0]\b",),
    "pci": (rf"{PCI_NAME}|pci\b", r"\bpsc\b|scrambling|^(serving )?cell identity$"),
    "carrier": (r"arfcn|\bbcch\b", r"\b(channel|chan|ch)( n[or]| num\w*)?$|freq|频点", r"\bband\b"),
    "blocks": (r"\b(p?rbs?|nprb|resource blocks?)\b",),
}  # fmt: skip
_NEIGHBOUR = re.compile(
    r"neigh|邻区|\b(n|nb|nbr|nbrs|nc|ncell|nei|nrx|det|detected|listed|monitored|adj|adjacent|candidate|top)\b"
    r"|^n(rx ?lev|rxrsr|cell|arfcn|earfcn|qual|pci|lac|tech|distance|bearing)|^nrsr[pq] \d"
)
_NEIGHBOUR_ID = r"\bn?cell( ?id)?( \d+)?$|bssid|\b(id|identity|ci|eci|ap|name)( \d+)?$"
_NOT_SERVING = re.compile(
    r"\b(s ?cell|scc|second\w*|ul|uplink|pusch|pucch|srs|min|max|std\w*|target|joined|delta|diff|threshold|offset"
    r"|(rx|ant|antenna|port) \d|tx power)\b"
)
_OTHER_ASPECTS = ("transport", "application", "device")  # measurements that radio has no use for
_WIFI_COLUMN = re.compile(r"ssid|wi ?fi|wlan|\bap\b|access point|air ?time|channel util|roam")
_SINGLES = {
    "event": r"\bevents?\b",
    "ta": r"\bta\b|timing ?adv|\b(ue|cell|site|serving|access|user) dist|dist\w* (to|from) (the )?(cell|site|serv|ap)",
    "source": r"\b(source|src|from|serving|local)\b.*(cell|eci|cgi)|^(source|src)$",
    "too_early": r"too ?early|ping ?pong|osc",
    "too_late": r"too ?late",
    "x": r"^(\w+ )?(x|easting)( m| px| pos\w*| coord\w*)?$",
    "y": r"^(\w+ )?(y|northing)( m| px| pos\w*| coord\w*)?$",
}  # fmt: skip


class Receiver(Struct, frozen=True):
    """The columns of one technology. A log of 5G beside its 4G anchor has two of these."""

    generation: int
    serving: dict[str, str]  # by field: signal, sinr, quality, pci, carrier, blocks
    neighbours: list[dict[str, str]] = field(default_factory=list)  # likewise, with `id` for a name that is no PCI


class RadioLayout(Struct, frozen=True):
    receivers: list[Receiver]  # the newest technology first
    columns: dict[str, str]  # the other fields: time, latitude, longitude, x, y, operator, cell, load, speed...
    phones: list[str]  # the columns that tell apart the devices in a log

    @property
    def names(self) -> list[str]:
        """The columns that are read."""
        groups = [group for one in self.receivers for group in (one.serving, *one.neighbours)]
        return list(dict.fromkeys([*(name for g in (*groups, self.columns) for name in g.values()), *self.phones]))

    def name_of(self, key: str) -> str | None:
        """The column that holds a field; of several technologies', the first."""
        return self.columns.get(key) or next((one.serving[key] for one in self.receivers if key in one.serving), None)

    @property
    def is_radio(self) -> bool:
        measured = any(self.name_of(key) for key in ("signal", "sinr", "quality"))
        of_cells = self.name_of("cell") and any(self.name_of(key) for key in ("load", "noise", "ta"))
        return bool(measured or of_cells or self.name_of("target"))


@cache
def spaced(name: str) -> str:
    """A name as lower-case words.

    >>> spaced("NRxLev1"), spaced("5G KPI PCell SS-RSRP [dBm]")
    ('nrx lev 1', '5 g kpi pcell ss rsrp dbm')
    """
    return " ".join(words(re.sub(r"(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", re.sub(r"(?i)dbm", " dbm", name)))).replace(
        "d b", "db"
    )


def generation_of(text: str) -> int:
    """Of the technology that a name or a value speaks of."""
    return _GENERATIONS.get(technology_of(text) or "", UNKNOWN)


def recognise(sample: pl.DataFrame, columns: Sequence[Column], left_out: Collection[str] = ()) -> RadioLayout:
    """`columns` says what the glossary made of each name. Those `left_out` are not read."""
    present = set(sample.columns).difference(left_out)
    usable = [c for c in columns if c.name in present]
    telling = [
        c
        for c in usable
        if c.aspect not in _OTHER_ASPECTS or c.quantity in ("site", "operator", "delay") or c.kind == "category"
    ]
    rows = subsample(sample.select(c.name for c in telling), ROWS_READ)
    texts = {c.name: spaced(c.name) for c in telling if rows[c.name].null_count() < len(rows)}
    others = _relations(rows, texts)
    neighbours = {} if others else _neighbour_columns(texts)
    texts = {name: text for name, text in texts.items() if name not in neighbours}
    others |= _other_fields(rows, [c for c in usable if c.name in texts], texts)
    wifi = any(_WIFI_COLUMN.search(text) for text in texts.values())
    serving = {name: text for name, text in texts.items() if name not in others.values()}
    tags = {
        name: generation_of(name) for name in (*serving, *neighbours) if name in neighbours or _field(serving[name])
    }
    tagged = {tags[name] for name in serving if name in tags and _field(serving[name]) == "signal"}
    receivers = []
    for generation in sorted(tagged, reverse=True) if len(tagged) > 1 else [None]:
        # Columns of no other receiver belong to the oldest, as do `rsrp` and `earfcn` beside `nr_rsrp`.
        own = {
            name for name, tag in tags.items() if generation in (None, tag if tag in tagged else min(tagged, default=0))
        }
        fields = _serving(rows, {name: text for name, text in serving.items() if name in own})
        heard = _neighbours(rows, {name: place for name, place in neighbours.items() if name in own})
        guess = _likely_generation(fields, "cell" in others, wifi)
        receivers.append(Receiver(generation or guess, fields, heard))
    if "cell" not in others and len(receivers) == 1 and "pci" in receivers[0].serving:
        others["cell"] = receivers[0].serving["pci"]
    phones = [c.name for c in usable if c.quantity in ("device", "identity") and c.kind == "category"]
    return RadioLayout(receivers, others, sorted(phones))


def neighbour_identities(names: Sequence[str]) -> set[str]:
    """The columns that say which cells were heard beside the serving one. They are no scope of a fault."""
    texts = {name: spaced(name) for name in names}
    heard = _neighbour_columns(texts)
    has_levels = any(key == "signal" for key, _ in heard.values())
    return {name for name, (key, _) in heard.items() if has_levels and key in ("pci", "id", "carrier", "")}


@cache
def _field(text: str) -> str | None:
    return next((key for key, patterns in _FIELDS.items() if any(re.search(p, text) for p in patterns)), None)


def _serving(rows: pl.DataFrame, texts: dict[str, str]) -> dict[str, str]:
    """For each field, the column with the best name, and of those the fullest."""
    found = {}
    for key, patterns in _FIELDS.items():
        ranked = [
            (rank, "serv" not in text and "pcell" not in text, rows[name].null_count(), len(name), name)
            for rank, pattern in enumerate(patterns)
            for name, text in texts.items()
            if re.search(pattern, text) and not _NOT_SERVING.search(text) and _plausible(key, rows[name])
        ]
        if ranked:
            found[key] = min(ranked)[-1]
    return found


def _plausible(key: str, values: pl.Series) -> bool:
    ranges = {"signal": (-150, -15), "sinr": (-25, 70), "quality": (-40, 0), "pci": (0, 1007), "blocks": (1, 2200)}
    if key not in ranges:
        return True
    least, most = ranges[key]
    return values.dtype.is_numeric() and 3 * values.is_between(least, most).sum() > values.count()


def _likely_generation(fields: dict[str, str], has_cells: bool, wifi: bool) -> int:
    named = max((generation_of(name) for name in fields.values()), default=UNKNOWN)
    level = spaced(fields.get("signal", ""))
    if named or "rsrp" in level:
        return named or LTE
    if wifi:
        return WIFI
    if re.search("rx ?lev", level):
        return GSM
    return LTE if "pci" in fields or (has_cells and "rssi" not in level) else UNKNOWN


def _neighbour_columns(texts: dict[str, str]) -> dict[str, tuple[str, int]]:
    """Each neighbour's column, with its field and its number."""
    marked, numbered = {}, {}
    for name, text in texts.items():
        numbers = re.findall(r"(?<!layer )(?<!\bl )\b(\d{1,2})\b(?! g\b)", text)
        number = int(numbers[-1]) if numbers else 0
        key = _field(text) or ("id" if re.search(_NEIGHBOUR_ID, text) else "")
        if _NEIGHBOUR.search(text) and (key or numbers):
            marked[name] = ("signal" if not key and re.search(r"level|\brx\b", text) else key, number)
        elif numbers and key and not _NOT_SERVING.search(text):
            numbered[name] = (key, number)
    # `PCI[2]` with `RSRP[2]` is a neighbour, whereas `RSRP2` alone may be a second antenna.
    whole = {number for key, number in numbered.values() if key == "pci" and ("signal", number) in numbered.values()}
    marked |= {name: place for name, place in numbered.items() if place[1] in whole}
    ranked = not any(re.search("neigh|nbr|^n", texts[name]) for name in marked)
    if ranked and not any(_field(text) == "signal" for name, text in texts.items() if name not in marked):
        first = min((number for key, number in marked.values() if key == "signal"), default=None)
        return {name: place for name, place in marked.items() if place[1] != first}  # a scanner's best cell serves
    return marked


def _neighbours(rows: pl.DataFrame, places: dict[str, tuple[str, int]]) -> list[dict[str, str]]:
    groups: dict[int, dict[str, str]] = defaultdict(dict)
    # The shortest name wins, and RSRP beats RSSI.
    for name, (key, number) in sorted(places.items(), key=lambda p: ("rssi" in p[0].lower(), len(p[0]), p[0])):
        if key == "id" and _plausible("pci", rows[name]):
            key = "pci"
        if key in ("pci", "id", "carrier") or (key == "signal" and _plausible(key, rows[name])):
            groups[number].setdefault(key, name)
    return [group for _, group in sorted(groups.items()) if "signal" in group][:MOST_NEIGHBOURS]


def _relations(rows: pl.DataFrame, texts: dict[str, str]) -> dict[str, str]:
    """The columns of a handover matrix, if this is one."""
    if not any(re.search(r"\bho\b|handover|\bhosr\b", text) for text in texts.values()):
        return {}
    if any(_field(text) == "signal" for text in texts.values()):
        return {}
    found = {key: _matching(texts, key) for key in ("source", "too_early", "too_late")}
    far_ends = (name for name in sorted(texts) if says(name, "far_end"))
    found["target"] = [name for name in far_ends if re.search("cell|eci|cgi|^(target|tgt)$", texts[name])]
    found["source"] = found["source"] or [
        name for name, text in texts.items() if re.fullmatch(r"cell( id| name)?", text)
    ]
    for end in ("source", "target"):
        found[end] = [name for name in found[end] if not re.search(r"\b(ho|att\w*|succ\w*|fail\w*)\b", texts[name])]
    for count in ("too_early", "too_late"):
        found[count] = [name for name in found[count] if rows[name].dtype.is_numeric()]
    return {key: names[0] for key, names in found.items() if names} if found["source"] and found["target"] else {}


def _matching(texts: dict[str, str], key: str) -> list[str]:
    return sorted(name for name, text in texts.items() if re.search(_SINGLES[key], text))


def _other_fields(rows: pl.DataFrame, columns: Sequence[Column], texts: dict[str, str]) -> dict[str, str]:
    def meaning(*quantities: str) -> list[str]:
        return sorted(c.name for c in columns if c.quantity in quantities)

    def numeric(names: list[str], unless: str = "$^") -> list[str]:
        return [name for name in names if rows[name].dtype.is_numeric() and not re.search(unless, texts[name])]

    def most_varied(names: list[str]) -> list[str]:
        return sorted(names, key=lambda name: (-rows[name].n_unique(), rows[name].dtype.is_numeric(), name))

    cells = [
        name for name in meaning("cell") if not re.search(r"pci|psc|beam|ssb|channel|^ssid|\bs ?cell", texts[name])
    ]
    found = {
        **{kind: list(filter(None, [scope_of_kind(columns, kind)])) for kind in ("time", "latitude", "longitude")},
        **{axis: numeric(_matching(texts, axis)) for axis in "xy"},
        "operator": most_varied([name for name in meaning("operator") if not re.search("^mcc|^carrier$", texts[name])]),
        "technology": [name for name in meaning("technology") if _names_technologies(rows[name])],
        "cell": most_varied([name for name in cells if not _field(texts[name])]),
        "site": most_varied(meaning("site")),
        "room": most_varied(meaning("place")),
        "speed": numeric(meaning("speed")),
        "load": [name for name in numeric(meaning("load")) if not says(name, "uplink") and rows[name].le(100).all()],
        "noise": [name for name in numeric(meaning("interference")) if _plausible("signal", rows[name])],
        "delay": numeric(meaning("delay")),
        "width": numeric(meaning("bandwidth")),
        "ta": numeric(_matching(texts, "ta"), r"\b(index|bin|max|min|pct|share|tac)\b"),
        "event": [name for name in _matching(texts, "event") if not rows[name].dtype.is_numeric()],
    }  # fmt: skip
    for pair in ("latitude", "longitude"), ("x", "y"):
        if not all(map(found.get, pair)):
            found |= {axis: [] for axis in pair}
    return {key: names[0] for key, names in found.items() if names}


def _names_technologies(values: pl.Series) -> bool:
    if values.dtype.is_numeric():
        return False
    distinct = values.drop_nulls().unique().head(30).cast(pl.String)
    return 2 * sum(generation_of(value) > UNKNOWN for value in distinct) >= max(1, len(distinct))
