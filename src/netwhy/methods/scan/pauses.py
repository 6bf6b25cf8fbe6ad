"""Telling the pauses between a test tool's downloads from stalls.

Both are dips to nearly nothing in a trace of samples. Pauses keep a timetable: they are about equally long, and come
after the same time or the same volume. Stalls come at random, last longer, or come with a change of cell.
"""

from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.skipping import setting_aside
from netwhy.causes.study import OBSERVED, OTHER_REASON, ROW, Study
from netwhy.stats.robust import Floats, median

PAUSED = "netwhy:paused"
MANY = 0.2  # as a share of the rows
LONGEST_STEP = timedelta(seconds=5)  # rows further apart are tests of their own
DIP, AROUND = 0.02, 15  # a dip is under this share of the best of so many samples on either side
FEWEST_PAUSES, SHORTEST_DOWNLOAD = 10, 4
REGULAR, TOLERANCE = 1 / 3, 1.25  # the share of spacings that lie within this factor; random ones have under a tenth
_DIPS_STUDIED = 2000  # of each part


def with_pauses_marked(study: Study) -> Study:
    """A few stay, as part of the noise, under PAUSED. So many as would bend the expectation are set aside."""
    kpi, time = study.kpi, study.scope("time")
    if not time or kpi.lower_is_better or kpi.ceiling or kpi.decibels:
        return study
    names = [column.name for column in study.having("scope") if column.kind == "category"]
    dips = pl.concat(study.parts.gather(partial(_described, time=time, names=names)))
    if len(dips) < FEWEST_PAUSES or dips["handed_over"].sum() > len(dips) / 2:
        return study
    longest = int(np.bincount(dips["rows"]).argmax() * TOLERANCE) + 1
    dips = dips.filter(pl.col("rows") <= longest)
    spacings, volumes = (np.diff(dips[name].to_numpy()) for name in ("start", "volume"))
    apart = spacings >= SHORTEST_DOWNLOAD + longest
    if apart.sum() < FEWEST_PAUSES or max(_regularity(spacings[apart]), _regularity(volumes[apart])) < REGULAR:
        return study
    paused = study.parts.map(lambda frame: _dips(frame, time).filter(pl.col("rows") <= longest)[ROW])
    if paused.total(len) > MANY * study.rows:
        return setting_aside(study, paused, OTHER_REASON, "idle: a pause between downloads")
    parts = study.parts.beside(paused.map(pl.Series.to_frame)).map(lambda pair: _marked(pair[0], pair[1][ROW]))
    sampled = study.sample[ROW].implode()
    sample = _marked(study.sample, pl.concat(paused.gather(lambda own: own.filter(own.is_in(sampled)))))
    return replace(study, parts=parts, sample=sample)


def is_pause(study: Study) -> pl.Expr:
    return pl.col(PAUSED) if PAUSED in study.sample.columns else pl.lit(False)


def _marked(frame: pl.DataFrame, paused: pl.Series) -> pl.DataFrame:
    return frame.with_columns(pl.col(ROW).is_in(paused.implode()).alias(PAUSED))


def _dips(frame: pl.DataFrame, time: str, *more: pl.Expr) -> pl.DataFrame:
    """The rows in dips, each with the place of its dip's first row, and that dip's length."""
    observed = pl.col(OBSERVED)
    low = observed <= DIP * observed.rolling_max(2 * AROUND + 1, center=True, min_samples=1)
    trace = frame.lazy().sort(time, ROW).select(ROW, *more, low=low, run=low.rle_id(), at=pl.int_range(pl.len()))
    return trace.filter("low").with_columns(start=pl.min("at").over("run"), rows=pl.len().over("run")).collect()


def _described(frame: pl.DataFrame, time: str, names: list[str]) -> pl.DataFrame:
    """A row for each of the first dips; none unless the rows are a trace."""
    steps = frame[time].head(1000).sort().diff().drop_nulls().to_physical().to_numpy()
    is_trace = len(steps) and median(steps) <= LONGEST_STEP / timedelta(microseconds=1)
    changes = [pl.col(name).shift(1).ne_missing(pl.col(name)) for name in names]
    more = pl.any_horizontal(pl.lit(False), *changes).alias("handed_over"), pl.cum_sum(OBSERVED).alias("volume")
    dips = _dips(frame if is_trace else frame.clear(), time, *more)
    by_dip = dips.group_by("start", maintain_order=True).agg(pl.first("rows", "volume"), pl.any("handed_over"))
    return by_dip.head(_DIPS_STUDIED)


def _regularity(spacings: Floats) -> float:
    """The greatest share of them that lie within the tolerance of each other."""
    ordered = np.sort(spacings)
    return float(
        (np.searchsorted(ordered, TOLERANCE * ordered, "right") - np.arange(len(ordered))).max() / len(ordered)
    )
