"""Explaining a few bad rows by some good ones, where there are too few for a search.

The tests stand in the order in which an engineer would try them: first what breaks a limit, and then what merely
differs from the good rows. The first that holds for half of the bad rows names the cause.
"""

from collections.abc import Iterator

import polars as pl

from netwhy.methods.radio.layout import NR
from netwhy.methods.radio.search import is_capped
from netwhy.methods.radio.symptoms import UNEXPLAINED_DB, Symptoms

LEAST_CONTRAST = 0.2  # between the shares of bad and of good rows that show a symptom
CLEAN_SINR_DB = 13  # from here on the channel limits nothing: Android's best level for LTE
UNDECIDED_DB = 3  # the usual handover offset: a cell within it is as good as the serving one
SIGNAL_FALL_DB, SINR_FALL_DB, LOAD_RISE, BLOCKS_LEFT = 6, 5, 20, 0.6

c = pl.col


class Contrast:
    def __init__(self, bad: pl.DataFrame, good: pl.DataFrame, symptoms: Symptoms) -> None:
        self.bad, self.good, self.symptoms, self.has = bad, good, symptoms, symptoms.has

    def symptom(self, by_limits_only: bool = False) -> str | None:
        """The name of the symptom that explains the bad rows."""
        found = next((name for name, holds in self._beyond_limits() if holds), None)
        return found if found or by_limits_only else next((name for name, holds in self._differing() if holds), None)

    def _marks(self, test: pl.Expr, absolute: bool = False, share: float = 0.5) -> bool:
        """An operator's own limit is `absolute`: breaking it is a fault even if good rows do so too."""
        bad, good = (
            rows.with_columns(test=test.fill_null(False)).select(pl.mean("test")).item() or 0
            for rows in (self.bad, self.good)
        )
        return bool(bad >= share and (absolute or bad - good >= LEAST_CONTRAST))

    def _shows(self, name: str, absolute: bool = False) -> bool:
        return name in self.symptoms.by_name and self._marks(self.symptoms.by_name[name].shown, absolute)

    def _typical(self, name: str) -> tuple[float, float]:
        """The mean in the bad rows and in the good; NaN where either has none."""
        bad, good = (rows.select(pl.mean(name)).item() if self.has(name) else None for rows in (self.bad, self.good))
        return float("nan") if bad is None else bad, float("nan") if good is None else good

    def _fall(self, name: str) -> float:
        bad, good = self._typical(name)
        return good - bad

    def _uncapped(self) -> bool:
        return not is_capped(self.bad, pl.concat([self.bad, self.good]))

    def _beyond_limits(self) -> Iterator[tuple[str, bool]]:
        limits, symptoms = self.symptoms.limits, self.symptoms
        yield "legacy", self._shows("legacy")
        yield "busy", self._shows("busy")
        yield "few blocks", self._shows("few blocks", bool(limits.few_blocks)) and self._uncapped()
        yield "fast", self._shows("fast")
        if self.has("intruder"):
            yield "far", self._marks(c("serves_far") & c("intruder").is_not_null(), absolute=True)
        yield "distant", self._shows("distant", bool(limits.far_m))
        if self.has("bounce"):  # two returns; one is what any border gives now and then
            yield "bounce", self.bad.filter("handover", "bounce").height >= max(3, len(self.bad) / 4)
        if self.has("failure", "handover"):
            yield "failed", bool(self.bad["failure"].any()) and len(self.bad) <= 60 and not self._marks(symptoms.weak)
        # One border in three has the same PCI mod 3, so in LTE that alone says little. Mod 30 is rare.
        if self.has("clash"):
            yield "clash", self._marks(c("clash").is_not_null() & (c("generation") == NR), absolute=True)
        if self.has("stronger"):
            yield "outshone", self._marks(symptoms.by_name["outshone"].shown & symptoms.by_name["outshone"].asked)
        yield "weak", self._shows("weak", absolute=len(self.good) == 0 or self._fall("signal") > 0)
        yield "noise", self._shows("noise")
        yield "clash", self._shows("clash")
        yield "without 5G", self._shows("without 5G")

    def _differing(self) -> Iterator[tuple[str, bool]]:
        sinr, _ = self._typical("sinr")
        limited = not sinr >= CLEAN_SINR_DB
        # A stretch is put down to how it began: the rows after a handover are already its end.
        began = c("cell") == c("cell").get(c("seconds" if self.has("seconds") else "row").arg_min())
        if self.has("serving_above", "signal"):
            above, faded = self.bad.select(c("serving_above").filter(began).median(), c("signal").min()).row(0)
            fades = faded is not None and not faded >= self._typical("signal")[1]
            yield "tilted", fades and (above or 0) > 0 and not self._shows("poor quality")
        if self.has("other_stronger"):
            yield "overlap", self._marks(c("other_stronger") >= -UNDECIDED_DB, absolute=True, share=0.75)
        if self.has("next", "stronger"):
            yield "outdone", self._outdone()
        if self.has("other_stronger"):
            yield "overlap", limited and self._marks(c("other_stronger") >= -self.symptoms.limits.overlap_db)
        yield "unexplained", self._marks(self.symptoms.unexplained(UNEXPLAINED_DB))
        yield "weak", self._fall("signal") >= SIGNAL_FALL_DB and not self._fall("sinr") > 1.5 * self._fall("signal")
        yield "poor quality", self._shows("poor quality") or (limited and self._fall("sinr") >= SINR_FALL_DB)
        yield "busy", self._fall("load") <= -LOAD_RISE
        blocks, usual = self._typical("blocks")
        yield "few blocks", blocks < BLOCKS_LEFT * usual and self._uncapped()

    def _outdone(self) -> bool:
        """Whether the phone heard a cell about as well as its own, and did better once it had gone there."""
        better = self.good["cell"].drop_nulls().unique().implode()
        close = c("stronger") >= -self.symptoms.limits.overlap_db
        return self._marks(close, absolute=True) and bool(self.bad.select(c("next").is_in(better).any()).item())
