"""A radio cause in an engineer's words: its kind, its cells, the figures that prove it, and the usual remedy."""

from collections.abc import Callable
from functools import cache

import polars as pl
from msgspec.structs import replace

from netwhy.causes.cause import Evidence
from netwhy.causes.evidence import LEAST_SEPARATION, measured_evidence, percentiles
from netwhy.causes.radio import RadioFacts
from netwhy.causes.study import Advice, Lead, RadioKind
from netwhy.columns.glossary import glossary
from netwhy.methods.radio.layout import GENERATION_NAMES, GSM, LTE, WIFI, RadioLayout
from netwhy.methods.radio.measurements import PCI_MODULUS
from netwhy.methods.radio.symptoms import Symptoms
from netwhy.render.text import count, figure, listed, percent
from netwhy.stats.frames import numbers, subsample
from netwhy.stats.robust import Floats

MOST_CELLS, LEAST_CELL_SHARE = 5, 0.05
ROWS_COMPARED = 2000
_LEVELS = ("signal", "sinr", "quality")
_OWN_NAMES = {
    "stronger": "strongest neighbour over serving (dB)",
    "rivals": "competing cells of other sites",
    "distance": "distance to the serving cell (m)",
    "reach": "distance from the cell (m)",
    "aside": "angle off the azimuth (degrees)",
    "speed": "speed (km/h)",
}
_MEASURES = {  # that prove each symptom
    "unheard": ("signal", "sinr", "distance"), "misplaced": ("aside",), "far": ("reach", "sinr"),
    "distant": ("distance",), "outshone": ("stronger", "sinr"), "outdone": ("stronger",), "busy": ("load",),
    "few blocks": ("blocks",), "tilted": ("signal", "distance"), "weak": ("signal",), "faint": ("signal",),
    "noise": ("noise",),
    "unexplained": ("sinr", "signal"), "clash": ("sinr",), "overlap": ("sinr", "stronger", "rivals"),
    "poor quality": ("sinr", "signal"), "fast": ("speed",),
}  # fmt: skip
_ASPECTS = {"congestion": "capacity", "off air": "availability"}
_ASPECTS |= dict.fromkeys(("late handover", "ping-pong", "speed"), "mobility")
_TILT = "Raise its tilt a few degrees or widen its vertical beam, and drive the far end again."
REMEDIES = {
    "off air": "Read its alarms and its administrative state. If it is not built yet, correct the site database.",
    "wrong direction": "Check the feeders or fibres for a swap, and the antenna's azimuth against the site database.",
    "overshooting": "Tilt it down or lower its power, and check its tilt and height against the site database.",
    "late handover": "Check that the stronger cell is in its neighbour list; lower the A3 offset or time to trigger.",
    "ping-pong": "Check the cell's individual offsets, and raise its hysteresis or time to trigger.",
    "congestion": "Move load to other carriers or neighbours, and add capacity if it stays.",
    "fallback": "Check the newer technology's coverage here, and the thresholds for leaving it and for returning.",
    "weak coverage": "Try less downtilt, another azimuth or more power on the nearest cell; failing that, a new site.",
    "interference": "Scan the carrier for an outside source, passive intermodulation or a cell that is not listed.",
    "overlap": "Make one cell dominant: tilt the others down, turn them away or lower their power.",
    "pci conflict": "Give one of the two cells a PCI with another remainder, or reduce their overlap.",
    "speed": "Repeat the test more slowly. On a fast road or railway, turn on the cells' high-speed settings.",
}
_WIFI_REMEDIES = {
    "late handover": "Turn on 802.11k and 802.11v, and raise the lowest data rate, so that clients roam sooner.",
    "ping-pong": "Lower the power of one of the access points, and ease the steering between them.",
    "congestion": "Move the access point to a quieter channel, steer clients to another band, or add one.",
    "weak coverage": "Move the access point, raise its power or add one.",
    "interference": "Look for other networks and for sources that are not Wi-Fi on the channel, and change it.",
    "overlap": "Put the access points on different channels, or lower their power.",
}

_Said = tuple[str, list[str], str]  # a kind, its cells, and a sentence
c = pl.col


def advice_on(kind: str, remedy: str) -> Advice:
    aspect = _ASPECTS.get(kind, "radio")
    return Advice([aspect], glossary().teams[aspect], [remedy])


def with_kind(lead: Lead, described: RadioKind, facts: RadioFacts) -> Lead:
    return replace(lead, kind=described.kind, cells=described.cells, advice=described.advice, radio=facts)


class UsualRows:
    """What causes are held against. Many share the same, so what is worked out of them is kept."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.mean = float(numbers(rows["observed"]).mean()) if len(rows) else None
        self.rows = subsample(rows, ROWS_COMPARED)
        self.percentiles = cache(lambda name: _percentiles(self.rows[name]))


class Describer:
    """`rows` show a symptom, `usual` are what they are held against, and `network` has all of the operator's."""

    def __init__(
        self, rows: pl.DataFrame, usual: UsualRows, network: pl.DataFrame, symptoms: Symptoms, layout: RadioLayout
    ) -> None:
        self.rows, self.network, self.symptoms, self.layout, self.has = rows, network, symptoms, layout, symptoms.has
        self.usual = usual

    def describe(self, symptom: str, suspects: tuple[str, ...] = ()) -> RadioKind:
        ways: dict[str, Callable[[list[str]], _Said]] = {
            "unheard": self._off_air, "misplaced": self._wrong_direction, "far": self._overshooting,
            "distant": self._distant, "bounce": self._ping_pong, "outshone": self._late, "outdone": self._outdone,
            "failed": self._failed, "busy": self._busy, "few blocks": self._few_blocks, "legacy": self._fallback,
            "without 5G": self._fallback, "tilted": self._tilted, "weak": self._weak, "faint": self._weak,
            "noise": self._noise,
            "unexplained": self._unexplained, "clash": self._conflict, "overlap": self._overlap,
            "poor quality": self._poor_quality, "fast": self._speed,
        }  # fmt: skip
        kind, cells, sentence = ways[symptom](list(suspects))
        tilted = kind == "weak coverage" and (
            symptom == "tilted" or self._share("serving_above", c("serving_above") > 0) >= 0.5
        )
        remedy = _TILT if tilted else REMEDIES[kind]
        if self.symptoms.norms.generation == WIFI:
            remedy = _WIFI_REMEDIES.get(kind, remedy)
        cells = list(dict.fromkeys(cells))[:MOST_CELLS]
        return RadioKind(kind, cells, sentence, self.evidence(symptom), advice_on(kind, remedy))

    def _commonest(self, name: str, rows: pl.DataFrame | None = None) -> list[str]:
        rows = self.rows if rows is None else rows
        if not self.has(name):
            return []
        counts = sorted(
            rows[name].drop_nulls().value_counts(name="rows").iter_rows(), key=lambda one: (-one[1], one[0])
        )
        least = LEAST_CELL_SHARE * sum(number for _, number in counts)
        return [cell for cell, number in counts if number >= min(least, counts[0][1])]

    def _median(self, values: str | pl.Expr, rows: pl.DataFrame | None = None) -> str:
        middle = (self.rows if rows is None else rows).select(
            (c(values) if isinstance(values, str) else values).median()
        )
        return "" if middle.item() is None else figure(round(middle.item(), 1))

    def _share(self, needed: str, test: pl.Expr) -> float:
        return self.rows.select(test.fill_null(False).mean()).item() if self.has(needed) else 0

    def _own(self, suspects: list[str], name: str = "cell") -> list[str]:
        return suspects or self._commonest(name)

    def _of_its_rows(self, suspects: list[str]) -> str:
        served = self.network.filter(c("cell").is_in(suspects)).height
        return f", in {percent(len(self.rows) / served)} of its rows." if served else "."

    def _against(self, name: str, unit: str) -> str:
        usual = self._median(name, self.usual.rows)
        return f"{self._median(name)} {unit}" + f", against {usual} elsewhere" * bool(usual)

    def _off_air(self, suspects: list[str]) -> _Said:
        others, rows = listed(self._commonest("cell"), 3), count(len(self.rows), "row")
        return "off air", suspects, f"{suspects[0]} is never heard. The {rows} in its sector are served by {others}."

    def _wrong_direction(self, suspects: list[str]) -> _Said:
        first = self.rows.filter(c("cell") == suspects[0])
        planned, degrees = self._commonest("misplaced", first)[:1], self._median("aside", first)
        sentence = f"{suspects[0]} serves {degrees} degrees off its azimuth, in the sector of {planned[0]}."
        if suspects[1:]:
            sentence += f" The same holds for {' and '.join(suspects[1:])}, so the feeders look crossed."
        return "wrong direction", suspects + planned, sentence

    def _overshooting(self, suspects: list[str]) -> _Said:
        cell, limit = self._own(suspects, "intruder")[0], self.symptoms.limits.far_m
        serves = self._share("cell", c("cell") == cell)
        beyond = f"the limit of {figure(limit)} m" if limit else "the sites around it"
        sentence = f"{cell} is strong {self._median('reach')} m from its site, beyond {beyond}."
        if serves < 1:
            sentence += f" It serves {percent(serves)} of these rows, and interferes with the rest."
        return "overshooting", [cell], sentence

    def _distant(self, suspects: list[str]) -> _Said:
        distance = self._against("distance", "m away")
        return "overshooting", self._own(suspects), f"By timing advance, its users are {distance}."

    def _ping_pong(self, suspects: list[str]) -> _Said:
        handovers, every = self.rows.filter("handover"), self.network.filter("handover")
        cells = suspects + self._commonest("cell", _stacked(handovers, "cell", "previous"))
        every = every.filter(c("cell").is_in(suspects) | c("previous").is_in(suspects)) if suspects else every
        stay = self._median(c("stay").filter(c("stay") <= self.symptoms.limits.ping_pong_s), handovers)
        which = count(len(every), "handover") + "".join(f" to and from {cell}" for cell in suspects)
        sentence = f"{len(handovers):,} of {which} go there and back" + f", after stays of {stay} s" * bool(stay)
        after, settled = (self._median("observed", rows) for rows in (handovers, self.network.filter(~c("handover"))))
        return "ping-pong", cells, f"{sentence}. The sample after one has {after}, against {settled} between them."

    def _late(self, suspects: list[str]) -> _Said:
        cells, rivals = self._own(suspects)[:1], self._commonest("rival")
        stronger = f"{' or '.join(rivals[:2]) or 'a neighbour'} is {self._median('stronger')} dB stronger"
        sentence = f"The phone stays on {listed(cells) or 'its cell'} while {stronger}."
        if rivals and cells and self.has("next") and not rivals[0].startswith("PCI "):
            made = self.network.filter("handover", c("previous") == cells[0], c("cell") == rivals[0]).height
            sentence += f" It never hands over to {rivals[0]}, so that relation may be missing." * (not made)
        return "late handover", cells + rivals, sentence

    def _outdone(self, suspects: list[str]) -> _Said:
        last = self.rows.drop_nulls("next").head(1)
        cells = [*last["cell"].drop_nulls(), *last["next"]]
        return "late handover", cells, f"{cells[-1]} is heard about as well here, and gives more once it serves."

    def _failed(self, suspects: list[str]) -> _Said:
        cells = self._own(suspects, "left")[:1] + self._commonest("cell") + self._commonest("next")
        rows = count(int(self.rows["failure"].sum()), "row")
        return "late handover", cells, f"The log has a failed handover or a lost radio link in {rows}."

    def _busy(self, suspects: list[str]) -> _Said:
        sentence = f"{self._median('load')}% of its resources are in use"
        return "congestion", self._own(suspects), sentence + self._of_its_rows(suspects)

    def _few_blocks(self, suspects: list[str]) -> _Said:
        return "congestion", self._own(suspects), f"The phone gets {self._against('blocks', 'resource blocks')}."

    def _fallback(self, suspects: list[str]) -> _Said:
        generations = sorted(self.rows["generation"].unique(), reverse=True)
        names = " or ".join(GENERATION_NAMES[number] for number in generations if number >= GSM)
        newer = self.network.filter(c("generation") > generations[0])
        share = percent(len(newer) / len(self.network))
        sentence, left = f"The phone is on {names}, while {share} of the rows are on something newer.", []
        if self.has("previous") and generations[0] < LTE:
            # A log may go on showing the old cell for a sample, so a cell is of the technology of most of its rows.
            cells = self.network.group_by("cell").agg(pl.median("generation")).filter(c("generation") > generations[0])
            left = self._commonest("previous", self.rows.filter(c("previous").is_in(cells["cell"].implode())))
        sentence += f" It falls back from {listed(left, 3)}." * bool(left)
        return "fallback", left + self._commonest("cell"), sentence

    def _tilted(self, suspects: list[str]) -> _Said:
        name, cell = ("above", "tilted") if suspects else ("serving_above", "cell")
        beyond = self.rows.filter(c(name) > 0)
        cells, degrees = suspects or self._commonest(cell, beyond), self._median(name, beyond)
        return "weak coverage", cells, f"The rows lie {degrees} degrees beyond the far edge of {cells[0]}'s beam."

    def _weak(self, suspects: list[str]) -> _Said:
        alone = self.has("stronger") and self._share("stronger", c("stronger") >= c("late")) < 0.5
        sentence = f"The signal is {self._against('signal', 'dBm')}{', and no neighbour is much stronger' * alone}."
        return "weak coverage", suspects + self._commonest("planned")[:1] + self._commonest("cell"), sentence

    def _noise(self, suspects: list[str]) -> _Said:
        sentence = f"The noise at its receiver is {self._against('noise', 'dBm')}"
        return "interference", self._own(suspects), sentence + self._of_its_rows(suspects)

    def _unexplained(self, suspects: list[str]) -> _Said:
        lacking = self._median(c("sir") + (self.symptoms.norms.sinr_offset or 0) - c("sinr"))
        sentence = f"SINR is {lacking} dB lower than the cells that are heard would make it: the source is another."
        return "interference", self._own(suspects), sentence

    def _conflict(self, suspects: list[str]) -> _Said:
        pairs = _stacked(self.rows.drop_nulls("clash"), "cell", "clash")
        cells = list(dict.fromkeys(suspects + self._commonest("cell", pairs)))
        modulus = PCI_MODULUS.get(int(self.rows["generation"][0]))
        equal = f"equal mod {modulus}" if modulus else "equal"
        return "pci conflict", cells, f"{' and '.join(cells[:2])} both reach here, and their PCIs are {equal}."

    def _overlap(self, suspects: list[str]) -> _Said:
        serving, others = self._own(suspects), self._commonest("other") or self._commonest("rival")
        near = f"{' or '.join(others[:2]) or 'a neighbour'} comes within {figure(self.symptoms.limits.overlap_db)} dB"
        sinr = self._median("sinr") if self.has("sinr") else ""
        cost = f", and SINR is {sinr} dB" * bool(sinr)
        return "overlap", serving[:1] + others + serving, f"No cell dominates: {near} of the serving one{cost}."

    def _poor_quality(self, suspects: list[str]) -> _Said:
        if self._share("clash", c("clash").is_not_null()) >= 0.8:
            return self._conflict(suspects)
        if self._share("stronger", c("stronger") >= -self.symptoms.limits.overlap_db) >= 0.5:
            return self._overlap(suspects)
        measure, name = ("sinr", "SINR") if self.has("sinr") else ("quality", "The signal's quality")
        signal = self._median("signal") if self.has("signal") else ""
        sentence = f"{name} is {self._median(measure)} dB" + f", though the signal is {signal} dBm" * bool(signal)
        return "interference", self._own(suspects), f"{sentence}."

    def _speed(self, suspects: list[str]) -> _Said:
        speed, limit = self._median("speed"), figure(self.symptoms.limits.fast_kmh)
        return "speed", self._commonest("cell"), f"The phone moves at {speed} km/h, above the limit of {limit}."

    def evidence(self, symptom: str) -> list[Evidence]:
        """The symptom's own measurements, and then the levels that differ as well."""
        found, first = [], _MEASURES.get(symptom, ())
        for key in filter(self.has, dict.fromkeys([*first, *_LEVELS])):
            own, usual = _percentiles(self.rows[key]), self.usual.percentiles("distance" if key == "reach" else key)
            if own is None or usual is None:
                continue
            name = _OWN_NAMES.get(key) or self.layout.name_of(key) or key
            one = measured_evidence(name, "capacity" if key in ("load", "blocks") else "radio", own, usual)
            is_better = key in _LEVELS and one.typical >= one.usual  # that is no evidence
            if not is_better and (key in first or one.separation >= LEAST_SEPARATION):
                found.append(one)
        return found


def _percentiles(values: pl.Series) -> Floats | None:
    return percentiles(numbers(values)).round(2) if values.count() else None


def _stacked(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    return pl.concat(rows[name] for name in names).to_frame("cell")
