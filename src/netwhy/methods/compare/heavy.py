"""What a plain sort shows: elements whose mean a few dreadful periods have ruined, or no longer ruin.

The search for rules goes by most of a scope's rows, and passes these over.
"""

import math

import numpy as np
import polars as pl

from netwhy.causes.study import EXPECTED, OBSERVED, SECOND, WEIGHT, weight_of
from netwhy.causes.terms import OneOf
from netwhy.columns.kpi import Scale
from netwhy.methods.compare.sides import IS_SECOND, TICK
from netwhy.methods.compare.significance import FEWEST_PEERS, FreeRows
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, Mask, median, spread

HEAVY_LOSS = 0.7  # in quality: half the rate, or twice the failures
FEWEST_ROWS = 5
FREAKS = 2  # dreadful moments that one of many healthy elements may have, where the noise has heavy tails
FALSE_ALARMS = 0.01  # the chance that any element moves so far, if all move as the bulk of them does
_SUMS = OBSERVED, EXPECTED, WEIGHT
Heavy = list[tuple[OneOf, float]]  # elements with the size of their change, the largest first


def heavy_changes(free: FreeRows, elements: str) -> tuple[Heavy, Heavy]:
    """For the worse, and for the better. Their rows are taken.

    A freak moment can ruin a mean by chance. So an element must stand out from the others even without its worst
    moments. Failing that, it must have lost far more than any has gained, since chance would do both alike.
    """
    study = free.baseline.study
    scale = Scale.fit(study.kpi, numbers(study.sample[OBSERVED]))
    means = _summed(free, IS_SECOND, elements).filter(pl.col("len") >= FEWEST_ROWS)
    if len(means) < FEWEST_PEERS:
        return [], []
    losses = _losses(means, scale)
    usual = median(losses)
    losses -= usual
    bar = max(HEAVY_LOSS, spread(losses) * math.sqrt(2 * math.log(len(means) / FALSE_ALARMS)))
    far = means[elements].filter(np.abs(losses) > bar)
    moments = _summed(free, pl.col(elements).is_in(far.implode()), elements, SECOND, TICK)
    shortfall = study.kpi.sign * (pl.col(EXPECTED) - pl.col(OBSERVED))

    def lasting(second: bool) -> Floats:
        """How much worse each element is on this side than on the other, without this side's worst moments."""
        worst = shortfall.rank("ordinal", descending=True).over(elements, SECOND) <= FREAKS
        kept = moments.remove(worst, pl.col(SECOND) == second).group_by(SECOND, elements).agg(pl.sum(*_SUMS))
        own, other = (
            _losses(means.select(elements).join(kept.filter(side), elements, "left", maintain_order="left"), scale)
            for side in (pl.col(SECOND) == second, pl.col(SECOND) != second)
        )
        return own - other - (usual if second else -usual)

    worse = ((losses > bar) & (lasting(second=True) > bar)) | (losses > max(HEAVY_LOSS, -1.5 * losses.min()))
    better = (losses < -bar) & (lasting(second=False) > bar)
    if (worse | better).any():
        free.take((OneOf(elements, tuple(means[elements].filter(worse | better))),))

    def listed(chosen: Mask) -> Heavy:
        sizes = zip(means[elements].filter(chosen), np.abs(losses[chosen]).tolist(), strict=True)
        return [(OneOf(elements, (value,)), size) for value, size in sorted(sizes, key=lambda pair: -pair[1])]

    return listed(worse), listed(better)


def _summed(free: FreeRows, among: pl.Expr, *keys: str) -> pl.DataFrame:
    weight = weight_of(free.baseline.study.sample)
    sums = [(pl.col(OBSERVED, EXPECTED) * weight).sum(), weight.sum().alias(WEIGHT), pl.len()]
    seen = free.parts.gather(lambda frame: frame.lazy().filter(among).group_by(keys).agg(sums).collect())
    return pl.concat(seen).drop_nulls(keys).group_by(keys).sum().filter(pl.col(WEIGHT) > 0).sort(keys)


def _losses(sums: pl.DataFrame, scale: Scale) -> Floats:
    observed, expected = (scale.quality(numbers(sums[name] / sums[WEIGHT])) for name in (OBSERVED, EXPECTED))
    return expected - observed
