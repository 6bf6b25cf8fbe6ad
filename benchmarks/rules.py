"""Accuracy of the rule learners, and speed of inference. All the data is simulated.

1. On the three sets in data/ap-load: learn from the first 35,000 rows and test on the other 15,000. A wrong label is
   another state drawn at random. "100 labels" is the mean over 20 disjoint runs of 100 rows. No trend is declared.
2. On made tasks of other shapes, beside scikit-learn's gradient boosting and a decision tree with as many leaves as
   `fit` may have rules. Again 35,000 rows to learn from and 15,000 to test on, on one thread each.
3. Inference by 27 learned rules, beside pyfuzzylite and simpful on the exported rules. Those two run in the Python that
   NETWHY_FUZZYLITE_PYTHON names. Times are processor time, the least of five runs.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks import _rules_peers as peers
from benchmarks._process import timed
from netwhy.learning import Examples, assess, complete_labels, fit, spheres
from netwhy.learning.fitting import MAX_RULES
from netwhy.rules import Output, preset
from netwhy.rules.export import to_fll
from netwhy.tables import read_table

ROWS, TRAINING = 50_000, 35_000

# For each task: how many uniform inputs, and the quantity whose lowest 25% and highest 15% are the outer states.
TASKS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "sum and product of 3": (3, lambda x: x[0] * x[1] + x[2] / 2),
    "weighted sum of 8": (8, lambda x: np.linspace(0.5, 1.5, 8) @ x),
    "worst of 8": (8, lambda x: x.max(axis=0)),
    "pairs among 8": (8, lambda x: x[0] * x[1] + np.maximum(x[2], x[3]) + x[4] ** 2 / 2 - 0.4 * x[5]),
    "3 that matter among 30": (30, lambda x: x[3] + x[7] * x[20]),
    "ring in 2": (2, lambda x: np.hypot(x[0] - 0.5, x[1] - 0.5)),
}


def run(shared: Path | None) -> None:
    """Print the three tables."""
    if shared:
        _on_ap_load(shared / "data" / "ap-load")
    else:
        print("The ap-load sets are skipped: give --shared.\n")
    with threadpool_limits(1):
        _on_made_tasks()
    if peers.PYTHON:
        _inference()
    else:
        print("Inference is skipped: set NETWHY_FUZZYLITE_PYTHON to a Python with pyfuzzylite and simpful.")


def _print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n", flush=True)


def _on_ap_load(folder: Path) -> None:
    results = {}
    for path in sorted(folder.glob("*.csv.gz")):
        frame = read_table(path).frame
        examples = Examples.of(frame.select("per", "cu", "at").to_dict(), frame["load"], preset("table-1").output())
        results[path.name.removesuffix(".csv.gz")] = _figures(examples)
    rows = []
    for figure in next(iter(results.values())):
        values = [each[figure] for each in results.values()]
        style = {"fit: seconds": ".2f", "fit: rules": ".0f"}.get(figure, ".2%")
        rows.append([figure, *(format(value, style) for value in [*values, np.mean(values)])])
    _print_table(["ap-load", *results, "mean"], rows)


def _figures(examples: Examples) -> dict[str, float]:
    train, test, start = examples[:TRAINING], examples[TRAINING:], preset("table-1")
    _, seconds, rules = timed(lambda: fit(train))
    few = [fit(train[first : first + 100]) for first in range(0, 2_000, 100)]
    return {
        "Table I": assess(start, test).accuracy,
        "spheres": assess(spheres(train, start).rules, test).accuracy,
        "fit": assess(rules, test).accuracy,
        "fit: a tenth of the labels wrong": assess(fit(_mislabelled(train, 0.1)), test).accuracy,
        "fit: 100 labels": np.mean([assess(each, test).accuracy for each in few]),
        "fit: seconds": seconds,
        "fit: rules": len(rules.rules),
        **{f"{k}-NN, ten-fold": _cross_validated(examples, k) for k in (1, 5, 10)},
    }


def _mislabelled(examples: Examples, share: float) -> Examples:
    random = np.random.default_rng(0)
    shifts = random.integers(1, 3, len(examples)) * (random.random(len(examples)) < share)
    return replace(examples, allowed=(examples.ranks + shifts) % 3 == np.arange(3)[:, None])


def _cross_validated(examples: Examples, k: int) -> float:
    folds = np.random.default_rng(0).permutation(len(examples)) % 10
    right = 0
    for hidden in (folds == fold for fold in range(10)):
        completed = complete_labels(replace(examples, allowed=examples.allowed | hidden), k)
        right += np.sum(completed.ranks[hidden] == examples.ranks[hidden])
    return right / len(examples)


def _made(task: str) -> Examples:
    count, quantity = TASKS[task]
    values = np.random.default_rng(7).random((count, ROWS))
    states = np.array(["low", "middle", "high"])
    labels = states[np.searchsorted(np.quantile(quantity(values), [0.25, 0.85]), quantity(values))]
    columns = {f"x{number}": row for number, row in enumerate(values)}
    return Examples.of(columns, labels.tolist(), Output("y", tuple(states.tolist())))


def _on_made_tasks() -> None:
    def row(task: str) -> list[str]:
        examples = _made(task)
        train, test = examples[:TRAINING], examples[TRAINING:]
        _, seconds, rules = timed(lambda: fit(train))
        cells = [task, str(len(rules.rules)), f"{assess(rules, test).accuracy:.1%} in {seconds:.2f} s"]
        for model in (DecisionTreeClassifier(max_leaf_nodes=MAX_RULES), HistGradientBoostingClassifier()):
            seconds = timed(partial(model.set_params(random_state=0).fit, train.values.T, train.ranks)).cpu
            cells.append(f"{model.score(test.values.T, test.ranks):.1%} in {seconds:.2f} s")
        return cells

    _print_table(["task", "rules", "fit", f"tree of {MAX_RULES} leaves", "gradient boosting"], map(row, TASKS))


def _inference() -> None:
    examples = _made("sum and product of 3")
    rules, columns = fit(examples[:TRAINING]), examples.columns
    rows = [dict(zip(examples.inputs, row, strict=True)) for row in examples.values.T[:5_000].tolist()]
    single = peers.best_time(lambda: [rules.judge(row).state for row in rows]) / len(rows)
    batch = peers.best_time(lambda: rules.judge_many(columns))
    theirs = peers.ask("speeds", to_fll(rules), examples.values.tolist())
    scores = peers.ask("scores", to_fll(rules), examples.values.tolist())["scores"][0]
    same = np.sum(np.searchsorted(rules.output().cuts, scores, "right") == rules.judge_many(columns).ranks)
    rates = [f"{1 / seconds:,.0f}" for seconds in (single, theirs["pyfuzzylite"], theirs["simpful"])]
    _print_table(
        [f"{len(rules.rules)} rules", "netwhy", "pyfuzzylite", "simpful", "times as fast as the faster"],
        [
            ["single inferences a second", *rates, f"{min(theirs['pyfuzzylite'], theirs['simpful']) / single:.0f}"],
            [
                f"ms for {ROWS:,} rows",
                f"{batch * 1e3:.1f}",
                f"{theirs['batch'] * 1e3:.1f}",
                "-",
                f"{theirs['batch'] / batch:.1f}",
            ],
        ],
    )
    print(f"pyfuzzylite gives the same verdict on {same:,} of {ROWS:,} rows.")
