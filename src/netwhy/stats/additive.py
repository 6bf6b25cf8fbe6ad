"""Additive models: a sum of one readable curve for each column (P-splines of degree one, with a ridge penalty)."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from netwhy.stats.frames import codes, numbers
from netwhy.stats.robust import Floats, Ints, distinct, quantiles, ranks

MOST_LEVELS = 40  # of a category; rarer ones count as usual
Basis = NDArray[np.float32]  # a row for each coefficient


class Line(Struct, frozen=True, tag="line"):
    """A curve that is straight between its knots and level beyond them. The last effect is that of a gap."""

    column: str
    knots: list[float]
    effects: list[float] = []

    @classmethod
    def over(cls, series: pl.Series) -> "Line":
        values = numbers(series.drop_nulls())
        if not len(values):
            return cls(series.name, [0.0])
        inner = (
            [0.5]
            if len(values) < 200
            else [0.15, 0.5, 0.85]
            if len(values) < 2000
            else [0.03, 0.12, 0.3, 0.5, 0.7, 0.92]
        )
        every = distinct(values)
        knots = every if len(every) <= len(inner) + 2 else distinct(quantiles(values, [0, *inner, 1]))
        return cls(series.name, knots.tolist())

    def basis(self, frame: pl.DataFrame) -> Basis:
        values, knots = numbers(frame[self.column]), np.arange(len(self.knots), dtype=np.float32)
        place = self._through(values, range(len(knots)), gap=-1).astype(np.float32)
        return np.vstack([np.maximum(1 - np.abs(place - knots[:, None]), 0), place < 0])

    def roughness(self) -> Floats:
        """The penalty on bends."""
        bends = np.diff(np.eye(len(self.knots), len(self.knots) + 1), 2, axis=0)
        return bends.T @ bends

    def effect(self, frame: pl.DataFrame) -> Floats:
        return self._through(numbers(frame[self.column]), self.effects[:-1], gap=self.effects[-1])

    def _through(self, values: Floats, heights: Sequence[float], gap: float) -> Floats:
        """As `np.interp`, but by counting the knots below each value: for so few, a search takes thrice as long."""
        knots, own = np.array(self.knots), np.array(heights, float)
        slopes = np.zeros(len(knots))
        slopes[:-1] = (own[1:] - own[:-1]) / (knots[1:] - knots[:-1])
        piece = (values >= knots[1:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)
        found = values.clip(knots[0], knots[-1])
        found -= knots.take(piece)
        found *= slopes.take(piece)
        found += own.take(piece)
        found[np.isnan(values)] = gap
        return found


class Steps(Struct, frozen=True, tag="steps"):
    """An effect for each level of a category. The last is that of a gap or any other level."""

    column: str
    levels: list[str]
    effects: list[float] = []

    @classmethod
    def over(cls, series: pl.Series) -> "Steps":
        counts = series.drop_nulls().cast(pl.String).alias("level").value_counts()
        frequent = counts.sort("count", "level", descending=True)["level"].head(MOST_LEVELS)
        return cls(series.name, sorted(frequent))

    def basis(self, frame: pl.DataFrame) -> Basis:
        return np.eye(len(self.levels) + 1, dtype=np.float32).take(self._level(frame), axis=1)

    def roughness(self) -> Floats:
        return np.zeros((len(self.levels) + 1, len(self.levels) + 1))

    def effect(self, frame: pl.DataFrame) -> Floats:
        return np.asarray(self.effects)[self._level(frame)]

    def _level(self, frame: pl.DataFrame) -> Ints:
        return codes(frame[self.column], pl.Series(self.levels, dtype=pl.String))


class Additive(Struct, frozen=True):
    base: float
    curves: list[Line | Steps]

    def predict(self, frame: pl.DataFrame) -> Floats:
        total = np.full(len(frame), self.base)
        for curve in self.curves:
            total += curve.effect(frame)
        return total

    def only(self, columns: Collection[str]) -> "Additive":
        """These columns' curves, without the base."""
        return Additive(0.0, [curve for curve in self.curves if curve.column in columns])

    def without(self, columns: Collection[str]) -> "Additive":
        return Additive(self.base, [curve for curve in self.curves if curve.column not in columns])


class Design:
    """The linear problem whose solution is an additive model with these curves."""

    def __init__(self, curves: Sequence[Line | Steps], frame: pl.DataFrame) -> None:
        self.curves = curves
        bases = [np.ones((1, len(frame)), np.float32), *(curve.basis(frame) for curve in curves)]
        self.matrix = np.vstack(bases).T
        self._ends = np.cumsum([len(basis) for basis in bases])
        self._rows = self.matrix.sum(axis=0, dtype=np.float64)  # that bear on each coefficient

    def penalty(self, size: float, bends: float) -> Floats:
        """Weights on the size of effects and on the bends of curves; the base is free."""
        penalty = size * np.eye(self._ends[-1])
        penalty[0, 0] = 0
        for curve, start, end in zip(self.curves, self._ends, self._ends[1:], strict=False):
            penalty[start:end, start:end] += bends * curve.roughness()
        return penalty

    def reversals(self, coefficients: Floats, steady: Collection[str]) -> Floats:
        """A heavy penalty on each stretch of the `steady` columns' curves that runs against its curve's trend."""
        penalty = np.zeros((self._ends[-1], self._ends[-1]))
        for curve, start, end in zip(self.curves, self._ends, self._ends[1:], strict=False):
            if isinstance(curve, Line) and curve.column in steady:
                rows, effects = self._rows[start : end - 1], coefficients[start : end - 1]
                places = np.arange(len(rows))
                trend = (rows * (places - np.average(places, weights=rows + 1e-9))) @ effects
                steps = np.diff(np.eye(len(rows)), axis=0)[np.diff(effects) * trend < 0]
                penalty[start : end - 1, start : end - 1] = len(self.matrix) * steps.T @ steps
        return penalty

    def predict(self, coefficients: Floats) -> Floats:
        return np.asarray(self.matrix @ coefficients.astype(np.float32), np.float64)

    def model(self, coefficients: Floats) -> Additive:
        base, *effects = np.split(coefficients.round(6), self._ends[:-1])
        fitted = [replace(curve, effects=own.tolist()) for curve, own in zip(self.curves, effects, strict=True)]
        return Additive(float(base[0]), fitted)


def forward_selection(columns: Floats, target: Floats, most: int) -> list[int]:
    """The rows of `columns` that explain the target beyond chance, by orthogonal matching pursuit.

    Each enters as a parabola in its ranks, so that it need not act in a straight line.

    >>> columns = np.random.default_rng(0).normal(size=(50, 500))
    >>> forward_selection(columns, 2 * columns[7] + np.abs(columns[30]), most=2)
    [7, 30]
    """
    places = np.array([ranks(column) - 0.5 for column in columns], np.float32)
    features = np.vstack([places, places**2])
    features -= features.mean(axis=1, keepdims=True)
    features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-9
    residuals = (target.clip(*quantiles(target, [0.01, 0.99])) - target.mean()).astype(np.float32)
    lengths, directions = np.ones(len(features), np.float32), np.zeros((0, len(target)), np.float32)
    chosen: dict[int, None] = {}
    while len(chosen) < most:
        gains = (features @ residuals) ** 2 / np.maximum(lengths, 0.01)
        best = int(gains.argmax())
        if gains[best] <= 2 * math.log(2 * len(features)) * residuals.var() + 1e-6:
            break
        direction = features[best] - (directions @ features[best]) @ directions
        direction /= np.linalg.norm(direction)
        residuals -= (direction @ residuals) * direction
        lengths -= (features @ direction) ** 2
        directions = np.vstack([directions, direction])
        chosen[best % len(columns)] = None
    return list(chosen)
