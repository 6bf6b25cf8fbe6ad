"""What a plain sort shows: elements whose mean a few dreadful periods have ruined, or no longer ruin.

The search for rules goes by most of a scope's rows, and passes these over. Where noise has heavy tails, a freak moment
ruins some element's mean by chance. So an element's dreadful moments must be more, or deeper, than the other side's
moments of all elements make likely (Berk and Jones's statistic, with a Pareto tail beyond those moments).
"""

import math

import numpy as np
import polars as pl

from netwhy.causes.study import EXPECTED, OBSERVED, SECOND, WEIGHT, weight_of
from netwhy.causes.terms import OneOf
from netwhy.columns.kpi import Scale
from netwhy.methods.compare.baseline import FEWEST_PEERS
from netwhy.methods.compare.sides import IS_SECOND, TICK
from netwhy.methods.compare.significance import FreeRows
from netwhy.search.expectation import LEAST_SPREAD
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, median, spread

HEAVY_LOSS = 0.7  # in quality: half the rate, or twice the failures
FEWEST_ROWS = 5
FALSE_ALARMS = 0.03  # the chance that any element of a healthy table passes
ROWS_OF_PEERS = 50_000  # they show what moments chance brings
TAIL = 30  # the worst moments, which say how fast the chance of a worse one falls
_SUMS = OBSERVED, EXPECTED, WEIGHT
Heavy = list[tuple[OneOf, float, float]]  # elements, the size of their change, and its nats; the largest first


def heavy_changes(free: FreeRows, elements: str) -> tuple[Heavy, Heavy]:
    """For the worse, and for the better. Their rows are taken."""
    study = free.baseline.study
    scale = Scale.fit(study.kpi, numbers(study.sample[OBSERVED]))
    means = _summed(free, IS_SECOND, elements).filter(pl.col("len") >= FEWEST_ROWS)
    if len(means) < FEWEST_PEERS:
        return [], []
    losses = _losses(means, scale)
    losses -= median(losses)
    bar = max(HEAVY_LOSS, spread(losses) * math.sqrt(2 * math.log(len(means) / FALSE_ALARMS)))
    far = means.select(element=elements, loss=pl.Series(losses)).filter(pl.col("loss").abs() > bar)
    if far.is_empty():
        return [], []
    peers = means[elements].gather_every(math.ceil(int(means["len"].sum()) / ROWS_OF_PEERS))
    moments = _moments(free, elements, pl.concat([peers, far["element"]]), scale)
    of_peers = moments.filter(pl.col("element").is_in(peers.implode()))
    # Against a forecast there is no other side.
    usual = [np.sort(numbers(of_peers.filter(side)["depth"])) for side in (~IS_SECOND, IS_SECOND)]
    usual[0] = usual[0] if len(usual[0]) else usual[1]
    own = moments.join(far, "element").filter(pl.col("shortfall") > HEAVY_LOSS).partition_by("element")
    rows = {(name, side): count for name, side, count in moments.group_by("element", SECOND).len().iter_rows()}
    found: tuple[Heavy, Heavy] = [], []
    for dreadful in sorted(own, key=lambda one: (-abs(one["loss"][0]), one["element"][0])):
        name, loss = dreadful.select("element", "loss").row(0)
        side = loss > 0
        here, there = (np.sort(numbers(dreadful.filter(pl.col(SECOND) == one)["depth"])) for one in (side, not side))
        as_before = _at_least(there, here) / rows.get((name, not side), 1)
        nats = _surprise(here, rows.get((name, side), 0), usual[not side], as_before) - math.log(len(means))
        if nats > -math.log(FALSE_ALARMS):
            found[not side].append((OneOf(elements, (name,)), abs(loss), nats))
    if names := tuple(term.values[0] for listed in found for term, _, _ in listed):
        free.take((OneOf(elements, names),))
    return found


def _moments(free: FreeRows, elements: str, chosen: pl.Series, scale: Scale) -> pl.DataFrame:
    """Each one's `shortfall` from the element's level on its better side, and that as a `depth` in its spreads."""
    sums = _summed(free, pl.col(elements).is_in(chosen.unique().implode()), elements, SECOND, TICK)
    loss, unit = pl.col("loss"), pl.max_horizontal("scatter", pl.median("scatter"), LEAST_SPREAD)
    return (
        sums.select(SECOND, element=elements, loss=pl.Series(_losses(sums, scale)))
        .with_columns(loss - loss.median().over(SECOND))
        .with_columns(level=loss.median().over("element", SECOND))
        .with_columns(
            shortfall=loss - pl.min("level").over("element"),
            scatter=(loss - pl.col("level")).abs().median().over("element"),
        )
        .select(SECOND, "element", "shortfall", depth=pl.col("shortfall") / unit)
    )


def _surprise(dreadful: Floats, moments: int, usual: Floats, least_chances: Floats) -> float:
    """The nats for so many of an element's `moments` lying so deep. `dreadful` and `usual` depths are in order."""
    if not len(dreadful):
        return 0
    chances = (_at_least(usual, dreadful) + 1) / (len(usual) + 1)
    tail = usual[-TAIL - 1 :]
    if dreadful[-1] > tail[-1] > tail[0] > 0:  # Hill's estimate, with its uncertainty integrated out
        beyond = (1 + math.log(dreadful[-1] / tail[0]) / np.log(tail / tail[0]).sum()) ** (1 - len(tail))
        chances[-1] = min(chances[-1], beyond * len(tail) / (len(usual) + 1))
    shares = np.arange(len(dreadful), 0, -1) / (moments + 1e-9)
    chances = np.minimum(np.maximum(chances, least_chances), shares)
    divergence = shares * np.log(shares / chances) + (1 - shares) * np.log((1 - shares) / (1 - chances))
    return float(moments * divergence.max())


def _at_least(ordered: Floats, depths: Floats) -> Floats:
    """How many of the `ordered` reach each depth."""
    return np.asarray(len(ordered) - np.searchsorted(ordered, depths), float)


def _summed(free: FreeRows, among: pl.Expr, *keys: str) -> pl.DataFrame:
    weight = weight_of(free.baseline.study.sample)
    sums = [(pl.col(OBSERVED, EXPECTED) * weight).sum(), weight.sum().alias(WEIGHT), pl.len()]
    seen = free.parts.gather(lambda frame: frame.lazy().filter(among).group_by(keys).agg(sums).collect())
    return pl.concat(seen).drop_nulls(keys).group_by(keys).sum().filter(pl.col(WEIGHT) > 0).sort(keys)


def _losses(sums: pl.DataFrame, scale: Scale) -> Floats:
    observed, expected = (scale.quality(numbers(sums[name] / sums[WEIGHT])) for name in (OBSERVED, EXPECTED))
    return expected - observed
