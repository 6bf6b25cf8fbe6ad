"""What a column's values look like, whatever it is called."""

from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.columns.glossary import Quantity
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, Mask, distinct, median, quantiles, ranks, spread

_NEGATIVE_SENTINELS = (-1, -9, -99, -999, -9999, -32768)


class Profile(Struct, eq=False, dict=True):
    """Facts about one column of a sample, each worked out when first asked for."""

    series: pl.Series

    @cached_property
    def numeric(self) -> bool:
        return self.series.dtype.is_numeric()

    @cached_property
    def known(self) -> int:
        return len(self.series) - self.series.null_count()

    @cached_property
    def values(self) -> Floats:
        return numbers(self.series)

    @cached_property
    def distinct(self) -> Floats:
        """The different numbers in it, in order."""
        return distinct(self.values)

    @cached_property
    def levels(self) -> int:
        return len(self.distinct) if self.numeric else self.series.drop_nulls().n_unique()

    @cached_property
    def whole(self) -> bool:
        return self.numeric and bool((self.distinct == np.rint(self.distinct)).all())

    @cached_property
    def repeats(self) -> bool:
        """Whether its values recur, as the names of things do."""
        return self.levels <= 0.6 * self.known

    @cached_property
    def rising(self) -> bool:
        """Whether it keeps growing down the table, as a clock or a row number does."""
        steps = np.diff(self.values[~np.isnan(self.values)])
        return self.levels >= 20 and bool((steps < 0).sum() <= 0.002 * (steps > 0).sum())

    @cached_property
    def mostly_least(self) -> bool:
        """Whether most rows have its lowest value, as with a count of errors."""
        return bool((self.values == self.distinct[0]).sum() > 0.6 * self.known)

    @cached_property
    def ranks(self) -> Floats:
        return ranks(self.values)

    @cached_property
    def tail_length(self) -> float:
        """How far out its extremes lie, in interquartile ranges: about 2 for signal or load, more for delays."""
        low, first, middle, third, high = quantiles(self.values[~np.isnan(self.values)], [0.01, 0.25, 0.5, 0.75, 0.99])
        return float(max(high - middle, middle - low) / (third - first + 1e-12))

    @cached_property
    def outliers(self) -> tuple[Mask, Mask]:
        """The rows far below and far above the others, even on a logarithmic scale."""
        known = self.values[~np.isnan(self.values)]
        logs = np.arcsinh(self.values / (0.3 * median(np.abs(known)) + 1e-12))
        logs -= median(logs[~np.isnan(logs)])
        far = 4 * spread(logs[~np.isnan(logs)])
        return logs < -far, logs > far

    @cached_property
    def like_identities(self) -> bool:
        """Whole numbers that recur, and are either far apart or about equally frequent."""
        if not self.whole or self.levels > self.known / 4 or self.distinct[0] < -1:
            return False
        far_apart = self.distinct[-1] - self.distinct[0] > 20 * self.levels and self.distinct[self.levels // 2] > 1000
        counts, _ = np.histogram(np.searchsorted(self.distinct, self.values[~np.isnan(self.values)]), 6)
        return bool(far_apart or counts.max() < 2.5 * counts.min())

    def valid_range(self, quantity: Quantity | None) -> tuple[float | None, float | None] | None:
        """The range outside which values are sentinels, if the column is in the units that the range assumes."""
        if not self.numeric:
            return None
        values = self.distinct
        if quantity and (quantity.least is not None or quantity.most is not None):
            below = (values < quantity.least).sum() if quantity.least is not None else 0
            outside = below + ((values > quantity.most).sum() if quantity.most is not None else 0)
            few = 0.25 * len(values) if quantity.most is not None else min(3, len(values) / 2)
            return (quantity.least, quantity.most) if outside <= few else None
        lone = len(values) >= 10 and values[0] in _NEGATIVE_SENTINELS and values[1] - values[0] > 1
        if lone and (values[1] >= 0 or values[0] <= -999):
            return (0 if values[1] >= 0 else float(values[0] + 1), None)
        return None
