"""What a single row can show to be wrong, in the order in which an engineer would rule things out.

A fault of a cell's set-up comes before the poor levels that it leaves behind, so that one fault is one cause.
"""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from netwhy.causes.radio import Norms, RadioLimits
from netwhy.methods.radio.layout import GSM, LTE, UMTS
from netwhy.stats.frames import numbers
from netwhy.stats.robust import median, spread

HOME_SHARE = 0.25  # a technology that carries this share of the rows is one that the network means to offer
FAR_BELOW_DB = 22  # a signal this far below the network's median is weak, whatever its technology's limit
FAINT_DB = 10  # below the limit
UNEXPLAINED_DB = 8  # of SINR that the cells heard do not account for
NOISE_RISE_DB = 6
CROWD = 3  # competing cells of other sites
FAR_TIMES = 3  # without sites, a distance of this many times the network's median is far
TILTED_DEGREES, TILTED_DB = 3, 8
USUAL_FAULT_RATE = 0.1  # of handovers that return or fail, or rows on the wrong cell: being common excuses no more
# For a column that names a cell only where a symptom shows: the cell that the other rows speak for.
_OTHERWISE = {"partner": "previous", "intruder": "cell", "clash": "rival"}

c = pl.col


@dataclass(frozen=True)
class Symptom:
    """`shown` says whether a row has it, among those for which `asked` holds."""

    name: str
    kind: str
    shown: pl.Expr
    asked: pl.Expr = field(default_factory=lambda: pl.lit(True))
    _: KW_ONLY
    gathers: Literal["by cell", "by place", "anywhere"] = "by cell"
    of_cells: tuple[str, ...] = ("cell",)  # the columns that name the cells of which a row shows it
    least_share: float = 0.3  # of a cell's or a place's visits
    usual_rate: tuple[float, float] = (0.01, 0.99)  # the share elsewhere is taken to lie between these
    dependence: float = 1  # how many visits one event shows in: a ping-pong is two handovers
    fixed: bool = False  # it belongs to the place, so that passing there again adds no evidence
    brief: bool = False  # one row is enough for a visit to show it
    configured: bool = False  # it is a fault whether or not the KPI suffers

    def cells(self, columns: Collection[str]) -> list[pl.Expr]:
        """The cells of which a row tells, whether or not it shows the symptom."""
        return [pl.coalesce(own for own in (name, _OTHERWISE.get(name)) if own in columns) for name in self.of_cells]

    def about(self, suspects: Collection[str], columns: Collection[str]) -> pl.Expr:
        return pl.any_horizontal(cell.is_in(list(suspects)) for cell in self.cells(columns)).fill_null(False)

    def of(self, suspects: Collection[str]) -> pl.Expr:
        """Whether a row shows it of one of these cells; of any, where none is given."""
        named = pl.any_horizontal(c(name).is_in(list(suspects)) for name in self.of_cells) if suspects else True
        return (self.shown & named).fill_null(False)


def norms_of(rows: pl.DataFrame) -> Norms:
    """`rows` are one operator's."""
    shares = np.bincount(rows["generation"].to_numpy(), minlength=1) / max(1, len(rows))
    home = int(np.flatnonzero(shares >= min(HOME_SHARE, shares.max()))[-1])
    rows = rows.filter(c("generation") >= min(home, LTE))
    found: dict[str, Any] = {key: rows[key].median() for key in ("signal", "noise", "distance") if key in rows.columns}
    if "blocks" in rows.columns:
        by_carrier = rows.filter(c("blocks") > 0).group_by(_band(rows.columns)).agg(pl.median("blocks"))
        found["blocks"] = dict(sorted(by_carrier.iter_rows()))
    if {"sir", "sinr"} <= set(rows.columns):
        errors = numbers(
            rows.select((c("sinr") - c("sir")).filter(c("stronger").is_not_null())).to_series().drop_nulls()
        )
        if len(errors):
            found |= {"sinr_offset": median(errors), "sinr_spread": spread(errors - median(errors))}
    return Norms(generation=home, **found)


def _band(columns: Collection[str]) -> pl.Expr:
    """What decides how many blocks a cell has."""
    width = [c("width").cast(pl.String).fill_null("")] if "width" in columns else []
    return pl.concat_str("generation", "carrier", *width, separator=" ").alias("band")


class Symptoms:
    """Those that a log with these columns can show, by name and in order."""

    def __init__(self, columns: Collection[str], norms: Norms, limits: RadioLimits) -> None:
        self.columns, self.norms, self.limits = set(columns), norms, limits
        # Tools put what older technologies measure into the same columns, on other scales.
        self.modern = c("generation") >= min(norms.generation, LTE)
        makers: list[Callable[[], Symptom | None]] = [
            self._off_air, self._wrong_direction, self._outside, self._late, self._overshooting, self._ping_pong,
            self._failed, self._legacy, self._tilted, self._weak, self._faint, self._congestion, self._noise,
            self._conflict, self._poor_quality, self._speed, self._without_nr, self._relation,
        ]  # fmt: skip
        self.by_name = {symptom.name: symptom for make in makers if (symptom := make())}

    def has(self, *names: str) -> bool:
        return self.columns.issuperset(names)

    @property
    def weak(self) -> pl.Expr:
        if not self.has("signal"):
            return pl.lit(False)
        far_below = self.norms.signal is not None and self.limits.weak_dbm is None
        limit = pl.max_horizontal("weak", (self.norms.signal or 0) - FAR_BELOW_DB) if far_below else c("weak")
        return (c("signal") < limit).fill_null(False)

    @property
    def poor(self) -> pl.Expr:
        measure = next((name for name in ("sinr", "quality") if self.has(name)), None)
        return (c(measure) < c("poor")).fill_null(False) if measure else pl.lit(False)

    def unexplained(self, decibels: float) -> pl.Expr:
        """Whether SINR is this much lower than the cells that are heard would make it, and beyond its usual error."""
        if self.norms.sinr_offset is None or not self.has("sir", "sinr"):
            return pl.lit(False)
        usable = pl.min_horizontal(c("sir") + self.norms.sinr_offset, 20)  # receivers stop counting somewhere above
        return (usable - c("sinr") > max(decibels, 2.5 * self.norms.sinr_spread)).fill_null(False)

    @property
    def few_blocks(self) -> pl.Expr:
        if self.limits.few_blocks:
            return c("blocks") < self.limits.few_blocks
        usual = _band(self.columns).replace_strict(
            self.norms.blocks or {"": 0.0}, default=None, return_dtype=pl.Float64
        )
        return c("blocks") < usual / 2

    def _off_air(self) -> Symptom | None:
        if not self.has("planned"):
            return None
        asked = c("planned").is_not_null() & self.modern
        return Symptom(
            "unheard",
            "off air",
            asked & ~c("planned_heard"),
            asked,
            of_cells=("planned",),
            least_share=0.95,
            configured=True,
            fixed=not self.has("stronger"),
        )

    def _wrong_direction(self) -> Symptom | None:
        if not self.has("misplaced"):
            return None
        shown, asked = c("misplaced").is_not_null(), c("aside").is_not_null()
        return Symptom(
            "misplaced",
            "wrong direction",
            shown,
            asked,
            least_share=0.6,
            usual_rate=(0.1, 0.2),
            configured=True,
            fixed=True,
        )

    def _overshooting(self) -> Symptom | None:
        if self.has("intruder"):
            shown, asked = c("intruder").is_not_null(), c("north").is_not_null() & self.modern
            rates = (0.02, USUAL_FAULT_RATE)
            return Symptom(
                "far",
                "overshooting",
                shown,
                asked,
                of_cells=("intruder",),
                least_share=0.15,
                usual_rate=rates,
                dependence=2,
                configured=True,
                fixed=True,
            )
        far = self.limits.far_m or FAR_TIMES * (self.norms.distance or 0)
        if not self.has("distance") or not far:
            return None
        return Symptom("distant", "overshooting", c("distance") > far, c("distance").is_not_null(), least_share=0.2)

    def _ping_pong(self) -> Symptom | None:
        if not self.has("bounce"):
            return None
        pair, rates = ("cell", "partner"), (0.05, USUAL_FAULT_RATE)
        return Symptom("bounce", "ping-pong", c("bounce"), c("handover"), of_cells=pair, usual_rate=rates, dependence=2)

    def _late(self) -> Symptom | None:
        """Where a neighbour is the better cell: is it so by far, and does the phone stay all the same?"""
        if not self.has("stronger"):
            return None
        asked = (c("stronger") >= 0) & self.modern & (~c("leaving") if self.has("leaving") else True)
        shown = (c("stronger") >= c("late")) & self.modern
        return Symptom(
            "outshone",
            "late handover",
            shown,
            asked,
            least_share=0.2,
            usual_rate=(0.01, 2 * USUAL_FAULT_RATE),
            brief=True,
        )

    def _failed(self) -> Symptom | None:
        if not self.has("failure", "handover"):
            return None
        asked, rates = c("failure") | c("handover"), (0.02, USUAL_FAULT_RATE)
        return Symptom("failed", "late handover", c("failure"), asked, of_cells=("left",), usual_rate=rates)

    def _congestion(self) -> Symptom | None:
        if self.has("load"):
            return Symptom("busy", "congestion", c("load") >= c("busy"), c("load").is_not_null(), least_share=0.1)
        return Symptom("few blocks", "congestion", self.few_blocks, c("blocks") > 0) if self.has("blocks") else None

    def _legacy(self) -> Symptom | None:
        shown = ~self.modern & (c("generation") >= GSM)
        return Symptom("legacy", "fallback", shown, gathers="by place") if self.norms.generation >= UMTS else None

    def _without_nr(self) -> Symptom | None:
        if self.norms.generation <= LTE:
            return None
        return Symptom("without 5G", "fallback", c("generation") == LTE, self.modern, gathers="by place")

    def _tilted(self) -> Symptom | None:
        if not self.has("above", "signal") or self.norms.signal is None:
            return None
        shown = (c("above") > TILTED_DEGREES) & (c("signal") < self.norms.signal - TILTED_DB)
        return Symptom("tilted", "weak coverage", shown, c("above").is_not_null(), of_cells=("tilted",))

    def _weak(self) -> Symptom | None:
        if not self.has("signal"):
            return None
        asked = c("signal").is_not_null() & self.modern
        return Symptom("weak", "weak coverage", self.weak & asked, asked, gathers="by place")

    def _faint(self) -> Symptom | None:
        """Where weak signal is common, a small hole stands out only by its depth."""
        if not self.has("signal"):
            return None
        asked = c("signal").is_not_null() & self.modern
        return Symptom(
            "faint", "weak coverage", (c("signal") < c("weak") - FAINT_DB) & asked, asked, gathers="by place"
        )

    def _noise(self) -> Symptom | None:
        if not self.has("noise") or self.norms.noise is None:
            return None
        shown = c("noise") > (self.limits.noise_dbm or self.norms.noise + NOISE_RISE_DB)
        return Symptom("noise", "interference", shown, c("noise").is_not_null(), least_share=0.1)

    def _outside(self) -> Symptom | None:
        if self.norms.sinr_offset is None or not self.has("sir", "sinr"):
            return None
        asked = c("sinr").is_not_null() & self.modern & ~self.weak
        return Symptom(
            "unexplained", "interference", self.unexplained(UNEXPLAINED_DB) & asked, asked, gathers="by place"
        )

    def _conflict(self) -> Symptom | None:
        """At the borders between cells: is SINR worse where their PCIs conflict?"""
        if not self.has("clash", "sinr"):
            return None
        shown = c("clash").is_not_null() & (self.poor | self.unexplained(UNEXPLAINED_DB / 2)) & ~self.weak
        asked = c("clash").is_not_null() | (c("stronger") >= -self.limits.overlap_db if self.has("stronger") else False)
        return Symptom("clash", "pci conflict", shown, asked, of_cells=("cell", "clash"), dependence=1.5, fixed=True)

    def _poor_quality(self) -> Symptom | None:
        measure = next((name for name in ("sinr", "quality") if self.has(name)), None)
        crowded = c("rivals") >= CROWD if self.has("rivals") else pl.lit(False)
        if not measure and not self.has("rivals"):
            return None
        asked = (c(measure).is_not_null() if measure else pl.lit(True)) & self.modern & ~self.weak
        shown = self.poor | (crowded & (c(measure) < c("poor") + 5 if measure else True))
        return Symptom("poor quality", "interference", shown & asked, asked, gathers="by place")

    def _relation(self) -> Symptom | None:
        if not self.has("failing"):
            return None
        return Symptom("relation", "late handover", 100 * c("failing") >= self.limits.failed_pct / 2)

    def _speed(self) -> Symptom | None:
        if not self.has("speed"):
            return None
        return Symptom("fast", "speed", c("speed") > self.limits.fast_kmh, gathers="anywhere")
