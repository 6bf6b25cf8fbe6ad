"""Growing and pruning, against scikit-learn and cases solved on paper."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

from netwhy.ttrees import cart
from netwhy.ttrees.cart import CartGrower, collapse_strengths, fit_tree, folds
from netwhy.ttrees.discretisation import half_log
from netwhy.ttrees.features import FeatureTable
from netwhy.ttrees.model import Node, Split


def table_of(points):
    frame = pl.DataFrame(points, orient="row")
    return FeatureTable.of(frame, dict.fromkeys(frame.columns, "number"))


def noisy(seed, rows, columns, gaps=0.0):
    """Whole numbers, which scikit-learn's 32-bit floats hold exactly."""
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 1000, (rows, columns)).astype(float)
    signal = points @ (1 / np.arange(1, columns + 1)) + rng.normal(0, 150, rows)
    points[rng.random(points.shape) < gaps] = np.nan
    return points, np.digitize(signal, np.quantile(signal, [0.2, 0.5, 0.8]))


def leaf_counts(tree, points):
    return (tree.predict_proba(points) * tree.tree_.n_node_samples[tree.apply(points), None]).round()


def impurity(counts):
    counts = np.array(counts)
    return (counts.sum(axis=1) - (counts**2).sum(axis=1) / counts.sum(axis=1)).sum()


@pytest.mark.parametrize(("seed", "rows", "columns", "gaps"), [(0, 300, 3, 0), (1, 240, 5, 0), (2, 300, 3, 0.1)])
def test_pruning_picks_the_tree_of_a_search_that_refits_for_each_strength(seed, rows, columns, gaps):
    points, labels = noisy(seed, rows, columns, gaps)
    plain = DecisionTreeClassifier(max_depth=half_log(rows), min_samples_leaf=5, random_state=0)
    strengths = plain.cost_complexity_pruning_path(points, labels).ccp_alphas.clip(0)
    splitter = KFold(rows // 30, shuffle=True, random_state=0)
    search = GridSearchCV(plain, {"ccp_alpha": strengths}, cv=splitter).fit(points, labels)

    tree = fit_tree(table_of(points), labels)

    assert 1 < len(tree.root.leaves()) == search.best_estimator_.get_n_leaves()
    assert tree.strength == pytest.approx(search.best_params_["ccp_alpha"])
    assert tree.held_out_accuracy == pytest.approx(search.best_score_, abs=0.01)
    assert (table_of(points).leaf_counts(tree.root) == leaf_counts(search.best_estimator_, points)).all()


@pytest.mark.parametrize("seed", range(12))
def test_every_split_is_as_pure_as_the_best_that_scikit_learn_finds(seed, monkeypatch):
    monkeypatch.setattr(cart, "CELLS_AT_ONCE", 500)  # a few nodes at a time
    points, labels = noisy(seed, 5000 if seed > 8 else 250, 4, gaps=0.15 * (seed % 3))
    points[:, 1] //= 200  # many equal values
    table = table_of(points)
    root = CartGrower(table, labels, 4, depth=4).grow(held_out=np.arange(seed))
    splitting = [(node, rows) for node, rows in table.route(root, np.arange(seed, table.rows)) if node.split]
    assert len(splitting) > 5
    for node, rows in splitting:
        stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=5).fit(points[rows], labels[rows]).tree_
        assert [branch.rows >= 5 for branch in node.branches] == [True, True]
        assert impurity([b.counts for b in node.branches]) == pytest.approx(
            stump.impurity[1:] @ stump.n_node_samples[1:]
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_category_splits_like_its_indicator_columns(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {"cell": rng.choice(["a", "b", "c", "d", None], 200).tolist(), "band": rng.integers(3, size=200)}
    )
    labels = rng.integers(3, size=200)
    root = CartGrower(FeatureTable.of(frame, dict.fromkeys(frame.columns, "category")), labels, 3, 1).grow(
        held_out=np.arange(0)
    )
    stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=5).fit(frame.to_dummies().to_numpy(), labels).tree_
    assert impurity([b.counts for b in root.branches]) == pytest.approx(stump.impurity[1:] @ stump.n_node_samples[1:])


def test_weakest_links_on_paper():
    # Of 40 rows, the root costs 20/40, its branches 7.5/40 each, and the pure leaves nothing. So the left split
    # saves 7.5/40 for one leaf, and the root 12.5/40 for two: the root is weaker, and takes the left with it.
    split = Split("x", "number", 0)
    left = Node((15, 5), split, (Node((15, 0)), Node((0, 5))))
    root = Node((20, 20), split, (left, Node((5, 15))))
    assert collapse_strengths(root) == pytest.approx([6.25 / 40, 6.25 / 40, 0, 0, 0])


@pytest.mark.parametrize(("rows", "count"), [(40, 2), (299, 9), (5400, 30)])
def test_folds_hold_thirty_rows_where_there_are_enough(rows, count):
    expected = [test.tolist() for _, test in KFold(count, shuffle=True, random_state=0).split(range(rows))]
    assert [sorted(fold) for fold in folds(rows, 0)] == expected


def test_a_gap_can_be_the_question():
    values = np.r_[np.arange(50.0), np.full(50, np.nan)]
    tree = fit_tree(table_of(values[:, None]), np.repeat([0, 1], 50))
    assert tree.root.split.at_most is None
    assert [leaf.counts for leaf in tree.root.leaves()] == [(50, 0), (0, 50)]


def test_thresholds_are_short_and_divide_the_rows_as_before():
    values = np.r_[np.linspace(0, 1 / 3, 50), np.linspace(2 / 3 + 0.001, 1, 50)]
    assert fit_tree(table_of(values[:, None]), np.repeat([0, 1], 50)).root.split.at_most == 0.5


def test_neighbouring_floats_can_be_split():
    values = np.repeat([0.3, np.nextafter(0.3, 1)], 50)
    assert fit_tree(table_of(values[:, None]), np.repeat([0, 1], 50)).accuracy == 1


def test_noise_is_pruned_away():
    rng = np.random.default_rng(0)
    tree = fit_tree(table_of(rng.normal(size=(600, 4))), (rng.random(600) < 0.25).astype(int))
    assert tree.accuracy < 0.78
    assert len(tree.root.leaves()) <= 3
