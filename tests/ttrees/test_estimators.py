from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from netwhy.errors import NetwhyError
from netwhy.ttrees.estimators import STrees, TTrees
from netwhy.ttrees.selectors import JMISelector, MISelector, MscdSelector
from tests.ttrees.campaign import ASPECTS, CONDITIONS, campaign

SELECTORS = [MscdSelector, JMISelector, MISelector]


def split(seed=0):
    frame, slow, lossy = campaign(seed)
    return frame.drop("throughput"), frame["throughput"], slow, lossy


@parametrize_with_checks([TTrees(), STrees(aspects={"first": ["x0"]}), *(selector(k=2) for selector in SELECTORS)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_selector_can_be_tuned_in_a_pipeline(selector):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6)), columns=list("abcdef"))
    pipeline = make_pipeline(selector(), LinearRegression())
    search = GridSearchCV(pipeline, {f"{pipeline.steps[0][0]}__k": [1, 2]}).fit(X, X["b"] - X["e"])
    assert search.best_estimator_[0].get_feature_names_out().tolist() == ["b", "e"]
    assert search.best_score_ == pytest.approx(1)


def test_a_selector_takes_text_labels_and_gaps():
    X = np.random.default_rng(0).normal(size=(300, 3))
    labels = np.where(X[:, 2] > 0, "good", "bad")
    X[::7] = np.nan
    assert MscdSelector(k=1).fit(X, labels).get_support().tolist() == [False, False, True]


def test_strees_names_the_faults_of_fresh_rows():
    trees = STrees(aspects=ASPECTS, conditions=CONDITIONS).fit(*split()[:2])
    X, y, slow, lossy = split(seed=1)
    rows = trees.diagnose(X, y)
    assert rows["anomaly"].to_list() == (slow | lossy).tolist()
    assert rows["pattern"].to_list() == [
        f"{1 - s}{1 - x}" if s or x else None for s, x in zip(slow, lossy, strict=True)
    ]
    assert set(rows["trouble"].filter(slow & lossy)) == {"trouble in delay and loss"}
    assert trees.predict(X) == pytest.approx(X["sinr"], rel=0.1)


def test_pandas_and_polars_give_the_same_model_whatever_the_order_of_columns():
    X, y, *_ = split()
    other = pd.DataFrame(X.to_dict(as_series=False), index=[f"test {row}" for row in range(len(y))]).iloc[:, ::-1]
    before = other.copy()
    model = TTrees(conditions=CONDITIONS).fit(other, pd.Series(y.to_numpy(), name=y.name)).model_
    assert model == TTrees(conditions=CONDITIONS).fit(X, y).model_
    assert other.equals(before)


def test_several_kpis_keep_their_names_directions_and_weights():
    X, y, slow, _ = split()
    kpis = pl.DataFrame([y, X["rtt"]])
    trees = TTrees(conditions=CONDITIONS, lower_is_better=[False, True], kpi_weights=[1, 3]).fit(X.drop("rtt"), kpis)
    assert [rank.weight for rank in trees.model_.classes.ranks] == [1, 3]
    rows = trees.diagnose(X.drop("rtt"), kpis.select("rtt", "throughput"))
    assert rows["anomaly"].filter(slow & (X["sinr"] > 10).to_numpy()).all()


@pytest.mark.parametrize(
    ("trees", "error", "message"),
    [
        (TTrees(relevance="chi2"), ValueError, "mscd, jmi, mi"),
        (TTrees(n_aspects=0), ValueError, "from 1 to 12"),
        (TTrees(conditions=["rsrp"]), ValueError, "rsrp"),
        (TTrees(kpi_weights=[1, 2]), ValueError, "2 entries for 1"),
        (STrees(aspects={}), ValueError, "needs aspects"),
        (STrees(aspects={"delay": ["rtt_mux"]}), NetwhyError, "Did you mean 'rtt_max'"),
        (MISelector(k=0), ValueError, "from 1"),
    ],
)
def test_bad_settings_are_named(trees, error, message):
    with pytest.raises(error, match=message):
        trees.fit(*split()[:2])


def test_the_kpi_may_not_be_among_the_features():
    frame, *_ = campaign()
    with pytest.raises(ValueError, match="Drop it from X"):
        TTrees().fit(frame, frame["throughput"])


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "published-methods.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    printed = capsys.readouterr().out
    assert "Aspect tree" in printed
    assert "adjusted Rand index" in printed


@pytest.mark.parametrize("selector", [MscdSelector, JMISelector, MISelector])
def test_a_constant_is_never_the_best_feature(selector):
    table = pl.DataFrame({"mcc": 262, "sinr": [5, 15, 25] * 100})
    assert list(selector(k=1).fit(table, 2 * table["sinr"]).get_feature_names_out()) == ["sinr"]


def test_a_duration_is_the_same_in_any_unit():
    table, rates = pl.DataFrame({"rtt": [40, 240] * 300}).cast(pl.Duration("ms")), [50.0, 5.0] * 300
    assert list(TTrees().fit(table, rates).predict(table.cast(pl.Duration("us")))) == rates
