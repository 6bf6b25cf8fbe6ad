"""Aspects: groups of features that divide the anomalies in two (sections 3.6, 4.5 and 5.1).

TTrees clusters the anomalies on every pair of relevant features, and filters the pairs at the valleys of two
histograms. STrees takes an expert's groups. The adjusted Rand index says how far the two agree (section 5).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, count

import numpy as np

from netwhy.columns import Kpi
from netwhy.parts import LocalParts
from netwhy.ttrees.clustering import centres, inertia, robustly_scaled, two_gaussians, two_means
from netwhy.ttrees.detail import Agreement, AspectFilters, AspectMatch, AspectScatter, ScatterAxis
from netwhy.ttrees.features import SMALLEST_LEAF, FeatureTable, Flags, Floats, Integers
from netwhy.ttrees.model import FINE, TROUBLE, Aspect, Feature
from netwhy.ttrees.relevance import distance, distances_between, joint

LEAST_SHARE_IF_IMBALANCED = 0.05
PAIRED_IN_ASPECT = 6  # of the most relevant features of one of the glossary's aspects
BINS = 10
# The authors' notebook has these fixed. They stand in wherever a histogram has no valley.
LEAST_DISTANCE, LEAST_SHARE, MOST_SHARE = 0.8, 0.2, 0.8
MOST_POINTS = 400


@dataclass(frozen=True)
class Clustering:
    """A candidate aspect."""

    features: tuple[Feature, ...]
    leading: Feature  # the one on which the clusters lie farthest apart
    trouble: Flags  # for each anomaly
    inertia: float

    @property
    def share(self) -> float:
        return float(self.trouble.mean())


class Anomalies:
    """The anomalous rows, ready to be clustered on any of their features."""

    def __init__(self, table: FeatureTable, qualities: Floats, *, imbalanced: bool) -> None:
        self.table, self.qualities, self.imbalanced = table, qualities, imbalanced
        self._scaled: dict[Feature, Floats] = {}

    def features(self, columns: Iterable[str]) -> list[Feature]:
        """A category's rarer values are left out. They hardly vary, so the tightest pairs would all hold one."""
        least_share = LEAST_SHARE_IF_IMBALANCED if self.imbalanced else LEAST_SHARE
        return [feature for column in columns for feature in self.table.features(column, least_share)]

    def cluster(self, features: Sequence[Feature]) -> Clustering | None:
        """The cluster with the worse KPI is the one in trouble. None where either is too small for a tree's leaf."""
        for feature in set(features).difference(self._scaled):
            self._scaled[feature] = robustly_scaled(self.table.read(feature))
        points = np.array([self._scaled[feature] for feature in features])
        second = two_gaussians(points) if self.imbalanced else two_means(points)
        if not SMALLEST_LEAF <= np.count_nonzero(second) <= len(second) - SMALLEST_LEAF:
            return None
        trouble = second if self.qualities[second].mean() < self.qualities[~second].mean() else ~second
        leading = features[int(np.abs(np.subtract(*centres(points, trouble))).argmax())]
        return Clustering(tuple(features), leading, trouble, inertia(points, trouble))

    def filled(self, feature: Feature) -> Floats:
        """A feature in its own units, with gaps where the clustering saw them."""
        values = self.table.read(feature)
        return np.where(np.isnan(values), np.nanmedian(values), values)

    def describe(self, name: str, clustering: Clustering) -> Aspect:
        fine, in_trouble = centres(np.array([self.filled(f) for f in clustering.features]), clustering.trouble)
        return Aspect(
            name=name,
            features=clustering.features,
            in_trouble=tuple(in_trouble.tolist()),
            fine=tuple(fine.tolist()),
            share=clustering.share,
            inertia=clustering.inertia,
        )


def find_aspects(
    anomalies: Anomalies, relevant: Sequence[Feature], most: int
) -> tuple[list[Clustering], AspectFilters]:
    """TTrees: the tightest pairs that are balanced, and unlike every tighter one that was kept."""
    pairs = list(combinations(relevant, 2))
    # A mixture's fit changes the filters on warnings, which all threads share.
    clusterings = map(anomalies.cluster, pairs) if anomalies.imbalanced else LocalParts(pairs).gather(anomalies.cluster)
    candidates = sorted(filter(None, clusterings), key=lambda candidate: candidate.inertia)
    bits = np.array([candidate.trouble for candidate in candidates], bool).reshape(-1, anomalies.table.rows)
    distances = distances_between(bits)
    filters = read_filters(distances[np.triu_indices(len(bits), 1)], bits.mean(axis=1))
    if anomalies.imbalanced:
        filters = AspectFilters(least_distance=filters.least_distance, least_share=0, most_share=1)
    kept: list[int] = []
    for place, candidate in enumerate(candidates):
        balanced = filters.least_share <= candidate.share <= filters.most_share
        if balanced and (distances[place, kept] >= filters.least_distance).all():
            kept.append(place)
    return [candidates[place] for place in kept[:most]], filters


def expert_aspects(
    anomalies: Anomalies, ranked: Sequence[Feature], aspects: Mapping[str, Sequence[str]]
) -> dict[str, Clustering]:
    """STrees: each aspect is clustered on all the columns that the expert lists."""
    found = {}
    for name, columns in aspects.items():
        features = [feature for feature in ranked if feature.column in columns]
        if features and (clustering := anomalies.cluster(features)):
            found[name] = clustering
    return found


def glossary_aspects(
    anomalies: Anomalies, ranked: Sequence[Feature], aspect_of: Mapping[str, str]
) -> dict[str, Clustering]:
    """STrees without an expert: an aspect may have dozens of columns, so its most relevant usable pair is taken."""
    found = {}
    for name in dict.fromkeys(aspect_of[feature.column] for feature in ranked if feature.column in aspect_of):
        features = [feature for feature in ranked if aspect_of.get(feature.column) == name][:PAIRED_IN_ASPECT]
        clusterings = map(anomalies.cluster, combinations(features, min(len(features), 2)))
        if clustering := next(filter(None, clusterings), None):
            found[name] = clustering
    return found


def with_names(clusterings: Sequence[Clustering]) -> dict[str, Clustering]:
    """Call each after its leading column or, if that is taken, after its features."""
    named: dict[str, Clustering] = {}
    for clustering in clusterings:
        stem = clustering.leading.column
        both = " with ".join(feature.name for feature in clustering.features)
        names = chain([stem, both], (f"{both} ({number})" for number in count(2)))
        named[next(name for name in names if name not in named)] = clustering
    return named


def patterns(aspects: Mapping[str, Clustering]) -> tuple[tuple[str, ...], Integers]:
    """The bit strings that occur, and each anomaly's position among them."""
    fine, labels = np.unique([~clustering.trouble for clustering in aspects.values()], axis=1, return_inverse=True)
    return tuple("".join(FINE if bit else TROUBLE for bit in pattern) for pattern in fine.T), labels.ravel()


def read_filters(distances: Floats, shares: Floats) -> AspectFilters:
    """`distances` are the NIDs between every two candidates; `shares` says how many anomalies each has in trouble."""
    redundancy, balance = valleys(distances), valleys(shares)
    # With two peaks, the first valley is also the last, and no candidate would lie between them.
    low, high = (balance[0], balance[-1]) if len(balance) > 1 else (LEAST_SHARE, MOST_SHARE)
    return AspectFilters(
        least_distance=redundancy[-1] if redundancy else LEAST_DISTANCE,
        least_share=low if low < 0.5 else LEAST_SHARE,
        most_share=high if high > 0.5 else MOST_SHARE,
    )


def valleys(values: Floats) -> list[float]:
    """The lowest points between the peaks of a histogram from 0 to 1.

    So that chance makes no peak, one holds at least 3 values and 2% of all, and twice as many as the valley beside it.

    >>> valleys(np.repeat([0.05, 0.15, 0.25, 0.35, 0.45], [9, 4, 1, 5, 20]))
    [0.25]
    """
    counts, _ = np.histogram(values, BINS, (0, 1))
    tall = np.flatnonzero(counts >= max(3, 0.02 * len(values))).tolist()
    found, peak = [], tall[0] if tall else 0
    for later in tall[1:]:
        between = counts[peak : later + 1]
        if 2 * between.min() <= min(counts[peak], counts[later]):
            lowest = peak + np.flatnonzero(between == between.min())
            found.append((float(lowest[len(lowest) // 2]) + 0.5) / BINS)
            peak = later
        elif counts[later] > counts[peak]:
            peak = later
    return found


def agreement_of(expert: Mapping[str, Clustering], found: Mapping[str, Clustering]) -> Agreement:
    """Both hold at least one aspect, over the same anomalies."""
    bits = np.array([clustering.trouble for clustering in found.values()], np.intp)
    matches = []
    for name, clustering in expert.items():
        distances = distance(bits, clustering.trouble.astype(np.intp))
        nearest = int(distances.argmin())
        features = " with ".join(feature.name for feature in list(found.values())[nearest].features)
        same = float((bits[nearest] == clustering.trouble).mean())
        matches.append(AspectMatch(expert=name, found=features, same_bit=same, distance=float(distances[nearest])))
    return Agreement(rand_index=adjusted_rand_index(patterns(expert)[1], patterns(found)[1]), matches=matches)


def adjusted_rand_index(first: Integers, second: Integers) -> float:
    """How often two groupings put the same two rows together: 1 for always, 0 for no more than by chance."""
    both, one, other, every = map(_pairs_together, (joint(first, second), first, second, np.zeros_like(first)))
    chance = one * other / every
    return (both - chance) / ((one + other) / 2 - chance)


def _pairs_together(labels: Integers) -> float:
    _, sizes = np.unique(labels, return_counts=True)
    return float(sizes @ (sizes - 1)) / 2


def aspect_scatter(anomalies: Anomalies, name: str, clustering: Clustering, kpi: Kpi) -> AspectScatter:
    """Evenly spaced anomalies, for a plot. An axis's direction is the sign of the quality's regression on it."""
    rows = anomalies.table.rows
    shown = np.linspace(0, rows - 1, min(rows, MOST_POINTS), dtype=int)

    def axis(feature: Feature) -> ScatterAxis:
        values = anomalies.filled(feature)
        rising = bool((values - values.mean()) @ anomalies.qualities >= 0)
        return ScatterAxis(
            label=feature.name, values=values[shown].tolist(), better_rising=rising, is_time=feature.kind == "time"
        )

    x, y, *_ = *clustering.features, Feature(kpi.name, "number")
    return AspectScatter(aspect=name, x=axis(x), y=axis(y), trouble=clustering.trouble[shown].tolist())
