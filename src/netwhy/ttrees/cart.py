"""Classification trees: CART with the Gini impurity, and cost-complexity pruning by cross-validation (section 4.3).

A tree pruned at any strength is the top of the unpruned tree. So one tree a fold gives the scores that a search would
get by fitting again for every strength.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from netwhy.ttrees.discretisation import half_log
from netwhy.ttrees.features import FeatureTable, Floats, Integers
from netwhy.ttrees.model import Node, Split, Tree
from netwhy.ttrees.splits import Found, Tally, Thresholds, Values

CELLS_AT_ONCE = 500_000  # nodes are searched together while their tallies stay in the processor's cache
MOST_FOLDS = 30
SMALLEST_FOLD = 30
ROUNDING = 0.01  # how far a threshold may move to be shorter, as a share of the room between the values around it


class _Bud(NamedTuple):
    """A node that is yet to be split."""

    rows: Integers
    counts: Integers  # by class
    tallies: list[Tally]  # one for each search


class CartGrower:
    """Grows trees on any rows of one table."""

    def __init__(self, table: FeatureTable, labels: Integers, classes: int, depth: int) -> None:
        self._table, self._labels, self._classes, self._depth = table, labels, classes, depth
        self._searches: list[Thresholds | Values] = [Thresholds(table, labels, classes), Values(table, labels, classes)]
        self._whole = self._counted(np.arange(table.rows))
        self._at_once = CELLS_AT_ONCE // (sum(tally.size for tally in self._whole.tallies) + 1) + 1

    def grow(self, held_out: Integers) -> Node:
        """The unpruned tree of the other rows."""
        rows = np.delete(self._whole.rows, held_out)
        return self._grown([_rest(self._whole, self._counted(held_out), rows)], self._depth)[0]

    def _grown(self, buds: list[_Bud], depth: int) -> list[Node]:
        if len(buds) > self._at_once:
            return self._grown(buds[: len(buds) // 2], depth) + self._grown(buds[len(buds) // 2 :], depth)
        counts = np.array([bud.counts for bud in buds])
        splits = self._splits(buds, counts) if depth else {}
        below = [branch for node, split in splits.items() for branch in self._divided(buds[node], split, depth)]
        grown = iter(self._grown(below, depth - 1) if below else [])
        branches = {node: (next(grown), next(grown)) for node in splits}
        return [Node(tuple(own), splits.get(node), branches.get(node, ())) for node, own in enumerate(counts.tolist())]

    def _splits(self, buds: list[_Bud], counts: Integers) -> dict[int, Split]:
        """By the node's place, for those that have a split."""
        mixed = np.flatnonzero(counts.max(axis=1) < counts.sum(axis=1)).tolist()
        best: dict[int, Found] = {}
        for place, search in enumerate(self._searches if mixed else ()):
            tallies = np.array([buds[node].tallies[place] for node in mixed])
            for found in search.best([buds[node].rows for node in mixed], counts[mixed], tallies):
                best[found.node] = max(best.get(found.node, found), found, key=lambda one: one.purity)
        return {mixed[node]: found.split for node, found in best.items()}

    def _divided(self, bud: _Bud, split: Split, depth: int) -> tuple[_Bud, _Bud]:
        passing = self._table.passes(split, bud.rows)
        yes, no = bud.rows.compress(passing), bud.rows.compress(~passing)
        smaller = self._counted(min(yes, no, key=len), leaf=depth == 1)
        return (smaller, _rest(bud, smaller, no)) if smaller.rows is yes else (_rest(bud, smaller, yes), smaller)

    def _counted(self, rows: Integers, *, leaf: bool = False) -> _Bud:
        counts = np.bincount(self._labels[rows], minlength=self._classes)
        return _Bud(rows, counts, [] if leaf else [search.tally(rows, counts) for search in self._searches])


def _rest(whole: _Bud, part: _Bud, rows: Integers) -> _Bud:
    return _Bud(rows, whole.counts - part.counts, list(map(np.subtract, whole.tallies, part.tallies)))


def fit_tree(table: FeatureTable, labels: Integers, seed: int = 0) -> Tree:
    """The tree of depth up to log2(rows) / 2 whose pruning does best on held-out rows; the largest, in a tie."""
    grower = CartGrower(table, labels, int(labels.max()) + 1, half_log(table.rows))
    everything = np.arange(table.rows)
    full = grower.grow(held_out=everything[:0])
    collapses = collapse_strengths(full)
    strengths = np.unique(collapses.clip(0))

    def accuracies(held_out: Integers) -> Floats:
        root = grower.grow(held_out)
        right = [np.count_nonzero(labels[rows] == node.verdict) for node, rows in table.route(root, held_out)]
        return np.array(right) @ _is_leaf(root, strengths) / len(held_out)

    scores = np.mean([accuracies(fold) for fold in folds(table.rows, seed)], axis=0).round(12)
    strength = float(strengths[scores.argmax()])
    kept = {id(node) for node, collapse in zip(full.walk(), collapses, strict=True) if collapse > strength}
    return Tree(root=_pruned(full, kept, table, everything), strength=strength, held_out_accuracy=float(scores.max()))


def folds(rows: int, seed: int) -> list[Integers]:
    """The held-out rows of each fold, as scikit-learn's shuffled `KFold` draws them."""
    count = max(2, min(MOST_FOLDS, rows // SMALLEST_FOLD))
    return np.array_split(np.random.RandomState(seed).permutation(rows), count)


def collapse_strengths(root: Node) -> Floats:
    """For each node of `root.walk()`, the strength from which it no longer splits; 0 for a leaf.

    The weakest link goes first: the split whose subtree saves the least impurity for each leaf that it adds.
    """
    nodes = list(root.walk())
    counts = np.array([node.counts for node in nodes])
    rows = counts.sum(axis=1)
    cost = (rows - (counts**2).sum(axis=1) / rows) / root.rows
    starts = np.arange(len(nodes))
    ends = starts + 1  # of each node's subtree
    for place in starts[::-1]:
        if nodes[place].split:
            ends[place] = ends[ends[place + 1]]
    splitting = ends > starts + 1
    saving = np.zeros(len(nodes))
    saving[splitting] = cost[splitting] - cost[starts[splitting] + 1] - cost[ends[starts[splitting] + 1]]
    collapses, strength = np.zeros(len(nodes)), 0.0
    while splitting.any():
        links = np.flatnonzero(splitting)
        saved = np.concatenate([[0], saving[links].cumsum()])
        first, beyond = np.arange(len(links)), links.searchsorted(ends[links])
        worth = (saved[beyond] - saved[first]) / (beyond - first)
        weakest = worth.argmin()
        strength = max(strength, round(worth[weakest], 14))  # rounded, so that equal links go together
        subtree = links[weakest : beyond[weakest]]
        collapses[subtree], splitting[subtree] = strength, False
    return collapses


def _is_leaf(root: Node, strengths: Floats) -> Floats:
    """For each node and each strength, 1 where the node is a leaf of the pruned tree."""
    collapses = collapse_strengths(root)
    vanishes = {id(b): at for node, at in zip(root.walk(), collapses, strict=True) for b in node.branches}
    until = np.array([vanishes.get(id(node), np.inf) for node in root.walk()])
    return np.where((collapses[:, None] <= strengths) & (strengths < until[:, None]), 1.0, 0.0)


def _pruned(node: Node, kept: set[int], table: FeatureTable, rows: Integers) -> Node:
    if not node.split or id(node) not in kept:
        return Node(node.counts)
    passing = table.passes(node.split, rows)
    yes, no = node.branches
    branches = _pruned(yes, kept, table, rows[passing]), _pruned(no, kept, table, rows[~passing])
    return Node(node.counts, _tidied(node.split, table.values[node.split.column][rows]), branches)


def _tidied(split: Split, values: Floats) -> Split:
    """Note any gaps, and drop the threshold's idle digits, so that the rule applied is short enough to print."""
    split = replace(split, gaps_seen=bool(np.isnan(values).any()))
    if split.at_most is None:
        return split
    room = np.nanmin(values[values > split.at_most]) - split.at_most
    shorter = (round(split.at_most, decimals) for decimals in range(20))
    near = (threshold for threshold in shorter if abs(threshold - split.at_most) < ROUNDING * room)
    return replace(split, at_most=next(near, split.at_most))
