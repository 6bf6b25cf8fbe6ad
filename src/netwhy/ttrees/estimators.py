"""TTrees and STrees as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from netwhy.columns import Kpi
from netwhy.tables.frames import from_pandas
from netwhy.ttrees.features import FeatureTable, Floats
from netwhy.ttrees.model import FeatureKind
from netwhy.ttrees.options import Measure, TreeOptions
from netwhy.ttrees.procedure import NO_CLASS, TreeRoles, classify, fit
from netwhy.ttrees.wording import pattern_text


@dataclass(kw_only=True, repr=False, eq=False)
class _Trees(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What TTrees and STrees share."""

    conditions: Sequence[str] | None = None
    lower_is_better: bool | Sequence[bool] = False
    kpi_weights: Sequence[float] | None = None
    relevance: Measure = "mscd"
    n_aspects: int = 4
    n_features: int = 16
    underrated: bool = False
    imbalanced: bool = False
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Learn both trees.

        `X` is an array, or a pandas or polars frame with numbers, times, categories and gaps. Leave out the columns
        that restate the KPI. `y` is the KPI, or has a column for each of several.
        """
        features = self._features(X, reset=True)
        observed = _kpis(y, features)
        check_array(observed, ensure_min_samples=2, estimator=self)
        lower = _for_each_kpi(self.lower_is_better, observed, "lower_is_better")
        weights = _for_each_kpi(1.0 if self.kpi_weights is None else self.kpi_weights, observed, "kpi_weights")
        known = features.columns if self.conditions is None else list(self.conditions)
        if unknown := sorted(set(known) - set(features.columns)):
            raise ValueError(f"conditions names columns that X lacks: {unknown}.")
        roles = TreeRoles(
            kpis=[Kpi(name, lower_is_better=bool(lower[name])) for name in observed.columns],
            features={name: _kind(dtype) for name, dtype in features.schema.items()},
            known=known,
            supervised=bool(self._expert_aspects()),
            expert_aspects=self._expert_aspects(),
            seed=self.random_state,
        )
        options = TreeOptions(
            relevance=self.relevance,
            aspects=self.n_aspects,
            features=self.n_features,
            underrated=self.underrated,
            imbalanced=self.imbalanced,
            kpi_weights=weights,
        )
        self.detail_, self.notes_ = fit(features.hstack(observed), roles, options)
        self.model_ = self.detail_.model
        return self

    def predict(self, X: Any) -> Floats:
        """The (first) KPI's mean in the class that the knowledge tree expects."""
        check_is_fitted(self)
        tree = self.model_.knowledge_tree
        predicted = FeatureTable.of(self._features(X, reset=False), tree.columns).verdicts(tree.root)
        return np.array(self.model_.classes.typical)[predicted]

    def diagnose(self, X: Any, y: Any) -> pl.DataFrame:
        """Judge rows, fresh or not (section 3.8).

        The result has `observed_class`, `predicted_class`, `anomaly`, `score` and, for anomalies, `pattern` (a bit
        for each aspect, 0 for trouble) and `trouble` (the same in words).
        """
        check_is_fitted(self)
        model, features = self.model_, self._features(X, reset=False)
        observed, names = _kpis(y, features), [kpi.name for kpi in model.classes.kpis]
        if observed.width != len(names):
            raise ValueError(f"y has {observed.width} KPIs, but the trees were fitted on {len(names)}.")
        if set(observed.columns) != set(names):
            observed.columns = names
        classed = classify(model, features.hstack(observed))
        labels = pl.Series(classed.pattern).replace(NO_CLASS, None)
        return pl.DataFrame(
            {
                "observed_class": classed.observed,
                "predicted_class": classed.predicted,
                "anomaly": classed.anomalous,
                "score": classed.score,
                "pattern": pl.Series(model.patterns, dtype=pl.String).gather(labels),
                "trouble": pl.Series([pattern_text(model, p) for p in model.patterns], dtype=pl.String).gather(labels),
            }
        )

    def _expert_aspects(self) -> Mapping[str, Sequence[str]]:
        return {}

    def _features(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Columns without names are called x0, x1... Durations become seconds."""
        if isinstance(X, pl.DataFrame) or hasattr(X, "iloc"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X if isinstance(X, pl.DataFrame) else from_pandas(X.reset_index(drop=True))
        else:
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
            frame = pl.DataFrame(X, orient="row")
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(frame.width)])
        frame = frame.with_columns(pl.col(pl.Duration).dt.total_microseconds() / 1e6)
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.regressor_tags.poor_score = True  # it predicts one of a few classes, and is meant to leave errors
        return tags


class TTrees(_Trees):
    """Find the rows whose KPI a pruned tree overrates, and sort them by the aspects in which they have trouble.

    Moulay et al., "Automated identification of network anomalies and their causes with interpretable machine
    learning: the CIAN methodology and TTrees implementation", Computer Communications 191, 2022.

    Parameters
    ----------
    conditions : the columns that the knowledge tree may read; all by default.
    lower_is_better : for the KPI, or for each of several.
    kpi_weights : one for each of several KPIs; equal by default.
    relevance : "mscd", "jmi" or "mi".
    n_aspects : how many aspects to keep, at most.
    n_features : how many of the most relevant features are paired into candidates.
    underrated : whether rows that do better than predicted are anomalies too.
    imbalanced : use a Gaussian mixture in place of 2-means, and no balance filter.
    random_state : a whole number, which draws the folds.

    Attributes
    ----------
    model_ : the classes, both trees and the aspects, as a `TreesModel`.
    detail_ : the relevance ranking and the aspects' plots. `detail_.files()` has the trees as text and DOT.
    notes_ : why the procedure stopped short, if it did.

    Examples
    --------
    Signal sets the throughput, except in a tenth of the rows, where either delay or loss is high.

    >>> rng = np.random.default_rng(0)
    >>> sinr, slow, lossy = rng.choice([5, 15, 25], 900), *(np.arange(900) % 20 == [[0], [1]])
    >>> X = pl.DataFrame({"sinr": sinr, "rtt": rng.normal(40 + 200 * slow, 5), "loss": rng.normal(1 + 8 * lossy, 0.2)})
    >>> y = sinr * (1 - 0.9 * slow - 0.5 * lossy)
    >>> trees = TTrees(conditions=["sinr"]).fit(X, y)
    >>> [aspect.name for aspect in trees.model_.aspects]
    ['rtt']
    >>> trees.diagnose(X, y)["trouble"].head(3).to_list()
    ['trouble in rtt', 'no aspect in trouble', None]
    """


@dataclass(kw_only=True, repr=False, eq=False)
class STrees(_Trees):
    """TTrees with an expert's aspects (section 5.1).

    `aspects` gives the columns of each, such as `{"radio": ["rsrp", "sinr"], "transport": ["rtt", "cwnd"]}`. The other
    parameters and the attributes are those of `TTrees`. TTrees runs as well: `detail_.agreement` compares the two.
    """

    aspects: Mapping[str, Sequence[str]]

    def _expert_aspects(self) -> Mapping[str, Sequence[str]]:
        if not self.aspects:
            raise ValueError('STrees needs aspects, such as {"radio": ["rsrp", "sinr"]}. TTrees finds its own.')
        return self.aspects


def _kind(dtype: pl.DataType) -> FeatureKind:
    if dtype.is_numeric():
        return "number"
    return "time" if dtype in (pl.Datetime, pl.Date) else "category"


def _kpis(y: Any, features: pl.DataFrame) -> pl.DataFrame:
    """A column for each KPI, under its own name where it has one."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    check_consistent_length(features, values)
    columns = values.T if values.ndim == 2 and values.shape[1] > 1 else [column_or_1d(values, warn=True)]
    plain = ["y"] if len(columns) == 1 else [f"y{place}" for place in range(len(columns))]
    given = list(getattr(y, "columns", [getattr(y, "name", None)]))
    names = given if all(name and isinstance(name, str) for name in given) else plain
    if shared := sorted(set(names) & set(features.columns)):
        raise ValueError(f"X and y both have a column {shared[0]!r}. Drop it from X, or rename one.")
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _for_each_kpi(setting: Any, observed: pl.DataFrame, name: str) -> dict[str, Any]:
    values = [setting] * observed.width if np.ndim(setting) == 0 else list(setting)
    if len(values) != observed.width:
        raise ValueError(f"{name} has {len(values)} entries for {observed.width} KPIs.")
    return dict(zip(observed.columns, values, strict=True))
