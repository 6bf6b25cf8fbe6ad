"""The relevance measures of section 4.4 as scikit-learn feature selectors."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from netwhy.ttrees.discretisation import discretise
from netwhy.ttrees.features import Flags, Integers
from netwhy.ttrees.options import Measure
from netwhy.ttrees.relevance import MEASURES


class _Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    _measure: ClassVar[Measure]
    order_: Integers

    def __init__(self, *, k: int = 16) -> None:
        self.k = k

    def fit(self, X: Any, y: Any) -> Self:
        """Rank the columns of `X`, which may have gaps, by what they tell of `y`: a KPI, or labels as text."""
        if not isinstance(self.k, Integral) or self.k < 1:
            raise ValueError(f"k must be a whole number from 1, not {self.k!r}.")
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        features = np.array([discretise(column) for column in X.T])
        # Paired with the best feature, a constant would be as good as that.
        varies = np.ptp(features, axis=1) > 0
        ranked = np.flatnonzero(varies | ~varies.any())
        order, scores = MEASURES[self._measure](features[ranked], _target(y))
        self.order_ = np.append(ranked[order], np.setdiff1d(range(len(features)), ranked))
        self.scores_ = np.bincount(ranked, scores, len(features))
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return np.isin(np.arange(len(self.order_)), self.order_[: self.k])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MscdSelector(_Selector):
    """Keep the `k` features with the highest miscoding: those closest to the target in compression distance.

    It weighs redundancy between features, and counts against a feature whatever it holds that the target does not.

    Attributes
    ----------
    order_ : the features' positions, most relevant first.
    scores_ : each feature's Mscd. They sum to 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 5))
    >>> MscdSelector(k=2).fit(X, X[:, 1] + X[:, 3]).get_feature_names_out().tolist()
    ['x1', 'x3']
    """

    _measure = "mscd"


class JMISelector(_Selector):
    """Keep `k` features by joint mutual information: each tells most of the target together with those before it.

    Attributes
    ----------
    order_ : the features' positions, in the order of choice.
    scores_ : in bits; the first feature's mutual information, and each later one's mean with those before it.
    """

    _measure = "jmi"


class MISelector(_Selector):
    """Keep the `k` features with the most mutual information with the target, however redundant they are.

    Attributes
    ----------
    order_ : the features' positions, most relevant first.
    scores_ : each feature's mutual information, in bits.
    """

    _measure = "mi"


def _target(y: Any) -> Integers:
    """Numbers are discretised like any KPI. Text, and numbers with few values, are classes already."""
    return discretise(y.astype(float)) if y.dtype.kind in "iuf" else np.unique(y, return_inverse=True)[1]
