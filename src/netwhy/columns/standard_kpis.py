"""Ready-made KPIs: those of 3GPP TS 32.450 and TS 28.554, over the counters of TS 32.425 (LTE) and TS 28.552 (5G).

A standard counter that a table lacks is computed from its sub-counters, or from a vendor's (`vendor_counters.toml`).
"""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import msgspec

from netwhy.errors import NetwhyError
from netwhy.tables.names import quoted

Ratio = tuple[str, str]  # a numerator and its denominator

# Each step of a connection's set-up, by its alternative counters.
_SET_UP: list[list[Ratio]] = [
    [("RRC.ConnEstabSucc", "RRC.ConnEstabAtt")],
    [("S1SIG.ConnEstabSucc", "S1SIG.ConnEstabAtt"), ("UECNTX.ConnEstabSucc", "UECNTX.ConnEstabAtt")],
    [
        ("ERAB.EstabInitSuccNbr", "ERAB.EstabInitAttNbr"),
        ("DRB.EstabSucc", "DRB.EstabAtt"),
        ("DRB.InitialEstabSucc", "DRB.InitialEstabAtt"),
        ("QF.EstabSuccNbr", "QF.EstabAttNbr"),
    ],
]
_DROPS: list[Ratio] = [
    ("ERAB.RelActNbr", "ERAB.Bearers"),
    ("ERAB.RelActNbr", "ERAB.EstabInitSuccNbr"),
    ("DRB.RelActNbr", "DRB.EstabSucc"),
    ("QF.RelActNbr", "QF.EstabSuccNbr"),
]
_DROPS_BY_TIME: list[Ratio] = [
    ("ERAB.RelActNbr", "ERAB.SessionTimeUE"),
    ("QF.RelActNbr", "QF.SessionTimeUE"),
]
# Alternative ways to divide all outgoing handovers; the parts of one way add up.
_HANDOVERS: list[list[Ratio]] = [
    [("HO.IntraEnbOutSucc", "HO.IntraEnbOutAtt"), ("HO.InterEnbOutSucc", "HO.InterEnbOutAtt")],
    [("MM.HoExeIntraSucc", "MM.HoExeIntraReq"), ("MM.HoExeInterSucc", "MM.HoExeInterReq")],
    [
        ("HO.IntraFreqOutSucc", "HO.IntraFreqOutAtt"),
        ("HO.InterFreqMeasGapOutSucc", "HO.InterFreqMeasGapOutAtt"),
        ("HO.InterFreqNoMeasGapOutSucc", "HO.InterFreqNoMeasGapOutAtt"),
    ],
    [("HO.OutSuccTarget", "HO.OutAttTarget")],
    [("HO.ExeSucc", "HO.ExeAtt")],
]
_PREPARATIONS: list[list[Ratio]] = [
    [("MM.HoPrepIntraSucc", "MM.HoPrepIntraReq"), ("MM.HoPrepInterSucc", "MM.HoPrepInterReq")],
    [("HO.PrepSucc", "HO.PrepAtt")],
]
_THROUGHPUT = ["DRB.UEThpDl", "DRB.IPThpDl"]
_VOLUME_BY_TIME: list[Ratio] = [("DRB.IPVolDl", "DRB.IPTimeDl")]  # kbit by ms
_TRAFFIC = ["DRB.PdcpSduVolumeDL", "DRB.IPVolDl", "RRC.ConnMean", "RRC.ConnEstabAtt"]
_BY_REQUEST = "erab_drops_per_hour"  # the standards' retainability, whose name elsewhere means a share that is kept
_NEEDS = {
    "accessibility": _SET_UP[0][0],
    "drop_rate": _DROPS[1],
    "handover_success": _HANDOVERS[0][1],
    _BY_REQUEST: _DROPS_BY_TIME[0],
}
# A counter may be split in several ways at once, each of which adds up to the whole. Any other split is by cause.
_SPLIT = re.compile(r"(?i)5qi|qci|qos|nssai|plmn|^op\d")


def standard_unit(expression: str) -> str:
    """The unit that the standards give a counter or the ready-made throughput; empty for any other column or formula.

    >>> standard_unit("DRB.IPVolDl"), standard_unit('1000 * "DRB.IPVolDl" / "DRB.IPTimeDl"'), standard_unit("rate")
    ('kbit', 'kbit/s', '')
    """
    volume, time = _VOLUME_BY_TIME[0]
    units = {volume: "kbit", f"1000*{volume}/{time}": "kbit/s"} | dict.fromkeys(_THROUGHPUT, "kbit/s")

    def plain(text: str) -> str:
        return re.sub(r"[\s\"._]", "", text.casefold())

    return next((unit for text, unit in units.items() if plain(text) == plain(expression)), "")


def ready_made(
    asked: Sequence[str], present: Sequence[str], taken: Collection[str] = ()
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The KPIs to diagnose, and the formulas that the ready-made ones need. A column of the same name comes first.

    With none `asked` for, they are all that the counters allow, and traffic, which shows a sleeping cell.

    >>> ready_made([], ["cell", "RRC.ConnEstabAtt", "RRC.ConnEstabSucc.sum"])
    (('RRC.ConnEstabAtt', 'accessibility'), {'accessibility': '100 * "RRC.ConnEstabSucc.sum" / "RRC.ConnEstabAtt"'})
    """
    if asked and all(name in present or name in taken for name in asked):
        return tuple(asked), {}
    counters = _Counters([*present, *taken])
    own = {_key(name) for name in (*present, *taken)}
    offered = {name: text for name, text in counters.formulas().items() if _key(name) not in own}
    if asked:
        spelled = {_key(name): name for name in (*offered, *_NEEDS) if _key(name) not in own}
        spelled |= {} if any("retainability" in name for name in own) else {"retainability": _BY_REQUEST}
        kpis = tuple(spelled.get(_key(name)) or counters.computed_as(name) for name in asked)
    else:
        usual = [name for name in offered if name != _BY_REQUEST]
        kpis = (*(counters.first(_TRAFFIC) if usual else []), *usual)
    for name in kpis:
        if name in _NEEDS and name not in offered and not any(_key(name) in column for column in own):
            succeeded, tried = _NEEDS[name]
            raise NetwhyError(
                f"The ready-made KPI {name} needs standard counters such as {succeeded} and {tried}, which the table "
                "lacks. Give --kpi a column, or a formula such as `100 * succ / att`."
            )
    formulas = {name: offered[name] for name in kpis if name in offered}
    used = " ".join([*map(quoted, kpis), *formulas.values()])
    return kpis, {name: text for name, text in counters.computed.items() if quoted(name) in used} | formulas


class _Counters:
    """The standard counters among a table's columns, however an export spells them."""

    def __init__(self, present: Sequence[str]) -> None:
        self.computed: dict[str, str] = {}  # the formulas of those that only other columns give
        self._present = present
        # `SIGN_CONN_ESTAB_COMP (M8013C5)`, `L.E-RAB.AttEst (None)`, `EUtranCellFDD.pmErabRelMme`
        parts = {name: re.split(r"[()\[\]]|\.(?=pm[A-Z])", name) for name in present if not re.search(r"\[\d+]$", name)}
        self._columns = {_key(part): name for name, own in parts.items() for part in own}
        self._columns |= {_key(name): name for name in present}

    def first(self, counters: Sequence[str], *, adds_up: bool = True) -> list[str]:
        """The column of the first of these counters that the table has, or else that can be computed."""
        for name in counters:
            if _key(name) in self._columns:
                return [self._columns[_key(name)]]
        for name in counters if adds_up else ():
            if text := self._from_sub_counters(name) or self._from_vendors(name):
                self.computed[name] = text
                return [name]
        return []

    def computed_as(self, name: str) -> str:
        """The standard spelling of a counter that is asked for and must be computed; any other name as it is."""
        return next((counter for counter in self.computed if _key(counter) == _key(name)), name)

    def formulas(self) -> dict[str, str]:
        """Every KPI that the counters allow."""
        first, *later = [_divided(found[:1]) for step in _SET_UP if (found := self._ratios(step))] or [""]
        executed, prepared = (
            _divided(next(filter(None, map(self._ratios, ways)), [])) for ways in (_HANDOVERS, _PREPARATIONS)
        )
        # A step that nothing reached is left out, or a cell that fails wholly at the one before would have no value.
        both = f"coalesce({prepared} * {executed}, {prepared}, {executed})"
        scaled = {
            "accessibility": (100, " * ".join([first, *(f"coalesce({step}, 1)" for step in later)])),
            "drop_rate": (100, _divided(self._ratios(_DROPS)[:1])),
            "handover_success": (100, both if prepared and executed else executed),
            "throughput": (1000, _divided(self._ratios(_VOLUME_BY_TIME))),
            _BY_REQUEST: (3600, _divided(self._ratios(_DROPS_BY_TIME)[:1])),
        }
        formulas = {name: f"{factor} * {text}" for name, (factor, text) in scaled.items() if text}
        measured = self.first(_THROUGHPUT, adds_up=False)
        return formulas | ({"throughput": quoted(measured[0])} if measured else {})

    def _ratios(self, ratios: Sequence[Ratio]) -> list[Ratio]:
        found = [(self.first([above]), self.first([below])) for above, below in ratios]
        return [(quoted(above[0]), quoted(below[0])) for above, below in found if above and below]

    def _from_sub_counters(self, counter: str) -> str:
        """The sum of `counter.QCI1`, `counter.QCI9` and so on, over one way of splitting it."""
        start = re.compile("(?i)" + counter.replace(".", r"[\W_]?") + r"[._\[ ](.+)")
        splits: dict[tuple[str, ...], list[str]] = {}
        for name in self._present:
            if found := start.fullmatch(name):
                if re.search(r"(?i)(?:^|[._])(?:sum|tot|total)$", found[1]):
                    return quoted(name)
                if not name.endswith(" count"):  # of a list whose length varies, which is no sub-counter
                    splits.setdefault(tuple(_SPLIT.findall(found[1].lower())), []).append(quoted(name))
        parts = min(splits.items(), key=lambda split: len(split[0]))[1] if splits else []
        if len(parts) < 2:
            return "".join(parts)
        total = " + ".join(f"coalesce({part}, 0)" for part in parts)
        return f"CASE WHEN coalesce({', '.join(parts)}) IS NOT NULL THEN {total} END"

    def _from_vendors(self, counter: str) -> str:
        """A table may hold the cells of several vendors, each with gaps in the others' counters."""
        written = (vendor[counter] for vendor in _vendors().values() if counter in vendor)
        found = list(filter(None, map(self._from_vendor, written)))
        return f"coalesce({', '.join(found)})" if len(found) > 1 else "".join(found)

    def _from_vendor(self, written: str) -> str:
        tokens: list[str] = []
        for token in written.split():
            if re.fullmatch(r"[-+*()]|\d+\.\d+", token):
                tokens.append(token)
            elif found := self.first(token.rstrip("?").split("|"), adds_up=False):
                tokens.append(f"coalesce({quoted(found[0])}, 0)" if token.endswith("?") else quoted(found[0]))
            elif token.endswith("?"):
                tokens.pop()  # its sign
            else:
                return ""
        return " ".join(tokens)


@cache
def _vendors() -> dict[str, dict[str, str]]:
    written = Path(__file__).with_name("vendor_counters.toml").read_bytes()
    return msgspec.toml.decode(written, type=dict[str, dict[str, str]])


def _divided(ratios: Sequence[Ratio]) -> str:
    """The ratio of the sums. A part that has a gap on either side counts on neither."""
    if len(ratios) < 2:
        return " / ".join(ratios[0]) if ratios else ""
    sums = (" + ".join(f"coalesce({ratio[side]} + 0 * {ratio[1 - side]}, 0)" for ratio in ratios) for side in (0, 1))
    return " / ".join(f"({text})" for text in sums)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).removesuffix("sum")
