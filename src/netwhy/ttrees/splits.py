"""The purest split of a node's rows, for CART with the Gini impurity (section 4.3).

A side's *purity* is (sum of squared class counts) / (rows), and a split's is the sum over its two sides. The purest
split is the one with the least weighted Gini impurity. The searches are exact: they find the splits that
scikit-learn's `DecisionTreeClassifier` finds, except that they break ties in a fixed order and not at random.

Cross-validation grows up to 31 trees, which is most of the method's time. So a search takes several nodes at once, and
starts from a *tally* of each one's rows. Tallies add up, so that of two branches only the smaller need be counted.
`counts` has a row for each node and a column for each class.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwhy.ttrees.features import SMALLEST_LEAF, FeatureTable, Flags, Floats, Integers
from netwhy.ttrees.model import Split

MOST_CELLS = 2_000  # that a column of numbers has in a tally; with many classes, its bins get wider
SLACK = 1e-5  # for each row: more than 32-bit floats can take off a bound
Keys = NDArray[np.unsignedinteger[Any]]  # a value's code and a row's class in one number, which sorts by the first
Tally = NDArray[Any]


class Found(NamedTuple):
    purity: float
    node: int
    split: Split


class Thresholds:
    """Cuts of numbers and times.

    A column's values are put into bins, and the tally gives the purity at every edge between two. Each row that joins
    a side adds at most 1 to its purity, which bounds the cuts within a bin. Only the few bins that might match the best
    edge are sorted and searched row by row.
    """

    def __init__(self, table: FeatureTable, labels: Integers, classes: int) -> None:
        self._table, self._classes = table, classes
        self._bin_rows = table.rows // max(min(isqrt(table.rows // 2), MOST_CELLS // classes), 1) + 1
        numbers = [name for name, kind in table.kinds.items() if kind != "category"]
        # A column with gaps has two orderings: gaps last, and gaps first.
        self._orderings = [(name, False) for name in numbers]
        self._orderings += [(name, True) for name in numbers if np.isnan(table.values[name]).any()]
        owners: list[int] = []
        varied: list[bool] = []
        keys = np.empty((len(self._orderings), table.rows), np.intp)
        for place, (name, gaps_first) in enumerate(self._orderings):
            codes, values = self._coded(np.nan_to_num(table.values[name], nan=-np.inf if gaps_first else np.inf))
            keys[place] = (codes + len(owners) * self._bin_rows) * classes + labels
            owners += [place] * len(values)
            varied += (values > 1).tolist()
        self._ordering_of, self._varied = np.array(owners, np.intp), np.array(varied, bool)  # by bin
        self._later_zeros = np.flatnonzero(np.diff(owners)) + 1  # bin 0 of each ordering but the first
        self._keys: Keys = keys.astype(np.uint32 if keys.max(initial=0) < 2**31 else np.uint64)
        self._cells = np.ascontiguousarray(self._bins(self._keys).T)  # for each row, where it counts in a tally
        self._cells += (labels[:, None] * len(owners)).astype(self._cells.dtype)

    def _coded(self, values: Floats) -> tuple[Integers, Integers]:
        """Each row's code, which rises with its value, and each bin's number of values.

        A bin has `_bin_rows` codes. Bin 0 stays empty, and a common value has one to itself.
        """
        _, ranks, rows = np.unique(values, return_inverse=True, return_counts=True)
        starts = (np.diff((rows.cumsum() - rows) // self._bin_rows, prepend=-1) > 0) | (rows >= self._bin_rows)
        bins = starts.cumsum()
        codes = bins * self._bin_rows + np.arange(len(rows)) - np.flatnonzero(starts)[bins - 1]
        return codes[ranks], np.bincount(bins)

    def _bins(self, keys: Keys) -> Keys:
        return keys // (self._bin_rows * self._classes)

    def tally(self, rows: Integers, counts: Integers) -> Tally:
        """For each class and bin, the rows up to the bin's end in its ordering."""
        cells = np.bincount(self._cells.take(rows, axis=0).ravel(), minlength=self._classes * len(self._varied))
        tally = cells.reshape(self._classes, -1)
        tally[:, self._later_zeros] = -counts[:, None]
        return tally.cumsum(axis=1, out=tally).astype(np.float32 if self._table.rows < 2**24 else float)

    def best(self, nodes: Sequence[Integers], counts: Integers, tallies: Tally) -> Iterator[Found]:
        searched = self._promising(counts, tallies)
        keys = [self._sorted_keys(rows, own) for rows, own in zip(nodes, searched, strict=True)]
        codes, classes = np.divmod(np.concatenate(keys), self._classes)
        node_of, bins = _places(searched)
        edges = np.array([tallies[node_of, :, bins - 1].T, tallies[node_of, :, bins].T], np.intp)
        left, purity = _cuts(classes.astype(np.min_scalar_type(self._classes)), edges, counts[node_of].T)
        bounds = np.cumsum([0, *map(len, keys)])
        parted = np.append(codes[:-1] != codes[1:], True)  # no cut parts equal values
        parted[bounds - 1] = True
        for node, cut in _purest(purity * parted, bounds):
            yield Found(purity[cut], node, self._split(int(codes[cut]), nodes[node], int(left[cut])))

    def _promising(self, counts: Integers, tallies: Tally) -> Flags:
        """For each node, the bins in or after which its best cut may lie."""
        size = counts.sum(axis=1, keepdims=True).astype(tallies.dtype)
        others, left = counts[:, :, None].astype(tallies.dtype) - tallies, tallies.sum(axis=1)
        before = np.einsum("ncb,ncb->nb", tallies, tallies) / np.maximum(left, 1)
        after = np.einsum("ncb,ncb->nb", others, others) / np.maximum(size - left, 1)
        at_edge = (before + after) * (np.minimum(left, size - left) >= SMALLEST_LEAF)
        inside = left - np.roll(left, 1, axis=1)
        bound = np.maximum((np.roll(before, 1, axis=1) + inside + after) * self._varied, at_edge)
        reached = at_edge.max(axis=1, keepdims=True, initial=0)
        promising: Flags = (bound > (reached - SLACK * size).clip(0)) & (inside > 0)
        return promising

    def _sorted_keys(self, rows: Integers, searched: Flags) -> Keys:
        orderings = np.bincount(self._ordering_of[searched]).nonzero()[0]
        keys = self._keys.take(orderings[:, None] * self._table.rows + rows).ravel()
        keys = keys.compress(searched.take(self._bins(keys)))
        keys.sort()
        return keys

    def _split(self, code: int, rows: Integers, passing: int) -> Split:
        """Halfway between two values. Gaps that training never met follow the majority."""
        ordering = self._ordering_of[code // self._bin_rows]
        column, gaps_first = self._orderings[ordering]
        values, kind = self._table.values[column], self._table.kinds[column]
        beyond = self._keys[ordering].take(rows) - (code + 1) * self._classes  # unsigned, so the lower wrap around
        below, above = values[rows[beyond.argmax()]].item(), values[rows[beyond.argmin()]].item()
        if np.isnan(below + above):
            return Split(column, kind)
        halfway = below / 2 + above / 2
        gaps = (column, True) in self._orderings and np.isnan(values[rows]).any()
        return Split(
            column,
            kind,
            halfway if halfway < above else below,
            gaps_pass=gaps_first if gaps else 2 * passing > len(rows),
        )


class Values:
    """Splits of one value from the rest of its category. Whether a row has a value at all is one more question."""

    def __init__(self, table: FeatureTable, labels: Integers, classes: int) -> None:
        self._splits: list[Split] = []
        places = np.empty((table.rows, len(table.codes)), np.intp)
        for own, (name, codes) in zip(places.T, table.codes.items(), strict=True):
            own[:] = len(self._splits) + np.nan_to_num(table.values[name], nan=len(codes))
            self._splits += [*(Split(name, "category", equals=value) for value in codes), Split(name, "category")]
        pairs, cells = np.unique(places * classes + labels[:, None], return_inverse=True)
        self._cells = cells.reshape(places.shape)
        self._value_of, self._class_of = np.divmod(pairs, classes)

    def tally(self, rows: Integers, counts: Integers) -> Tally:
        """The rows for each pair of a value and a class that the table has."""
        return np.bincount(self._cells.take(rows, axis=0).ravel(), minlength=len(self._class_of)).astype(np.int32)

    def best(self, nodes: Sequence[Integers], counts: Integers, tallies: Tally) -> Iterator[Found]:
        node_of, pairs = _places(tallies > 0)
        rows, whole = tallies[node_of, pairs].astype(np.intp), counts[node_of, self._class_of[pairs]]
        starts = np.flatnonzero(np.diff(node_of * len(self._splits) + self._value_of[pairs], prepend=-1))
        left, squares, lost = (np.add.reduceat(step, starts) for step in (rows, rows**2, rows * (2 * whole - rows)))
        node_of, values = node_of[starts], self._value_of[pairs[starts]]
        purity = _purity(left, squares, counts.sum(axis=1)[node_of] - left, (counts**2).sum(axis=1)[node_of] - lost)
        for node, best in _purest(purity, node_of.searchsorted(np.arange(len(nodes) + 1))):
            yield Found(purity[best], node, self._splits[values[best]])


def _places(flags: Flags) -> tuple[Integers, Integers]:
    """What `flags.nonzero()` gives, several times as fast."""
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


def _purest(purity: Floats, bounds: Integers) -> Iterator[tuple[int, int]]:
    """Each node with the place of its first purest split, if it has any. A node's lie between two `bounds`."""
    for node, (start, end) in enumerate(pairwise(bounds.tolist())):
        if start < end and purity[best := start + purity[start:end].argmax()]:
            yield node, best


def _cuts(classes: Integers, edges: Integers, counts: Integers) -> tuple[Integers, Floats]:
    """For the cut after each row of some bins: the rows on its left, and its purity.

    `edges` has the left side before and after each bin, and `counts` the bin's whole node, each with a row a class.
    """
    inside, numbers = edges[1] - edges[0], np.arange(1, len(classes) + 1)
    by_class, lengths = classes.argsort(kind="stable"), inside.sum(axis=0)
    # When a class's row number i crosses the cut, the squares on the left rise by 2i - 1, and those on the right by
    # that less twice the class's count.
    rises, falls = np.empty_like(numbers), np.empty_like(numbers)
    rises[by_class] = 2 * _resumed(numbers, edges.reshape(2, -1), inside.ravel()) - 1
    falls[by_class] = 2 * counts.ravel().repeat(inside.ravel())
    left = _resumed(numbers, edges.sum(axis=1), lengths)
    squares = _resumed(rises.cumsum(), (edges**2).sum(axis=1), lengths)
    right_squares = _resumed((rises - falls).cumsum(), ((counts - edges) ** 2).sum(axis=1), lengths)
    return left, _purity(left, squares, counts.sum(axis=0).repeat(lengths) - left, right_squares)


def _resumed(sums: Integers, edges: Integers, lengths: Integers) -> Integers:
    """Running sums over stretches, with what lies between them added. `edges` has the true sums around each."""
    before, after = edges
    skipped: Integers = after - (after - before).cumsum()
    return sums + skipped.repeat(lengths)


def _purity(left: Integers, left_squares: Integers, right: Integers, right_squares: Integers) -> Floats:
    """0 where a side is too small."""
    purity = left_squares * (1 / np.maximum(left, 1)) + right_squares * (1 / np.maximum(right, 1))
    return purity * (np.minimum(left, right) >= SMALLEST_LEAF)
