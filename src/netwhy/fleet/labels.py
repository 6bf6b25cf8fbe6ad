"""A weighted sample of a group's labels, in which no element and no past can drown the rest."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from netwhy.agent.protocol import Observation
from netwhy.fleet.policy import Policy
from netwhy.fleet.store import DAY, HOUR, Store
from netwhy.learning import Examples, assess
from netwhy.rules import RuleSet

MOST_ROWS = 100_000
LOOK_BACK = 7 * DAY
HELD_OUT = 0.3
FAIR_SHARES = 2  # an element weighs at most so many times as much as the median one
OPERATOR = ""  # in place of an element's name
OPERATOR_WEIGHT = 3  # a person's label is less noisy than feedback, and alone tells the lower states apart
OPERATOR_HALF_LIFE = 7 * DAY

_observations = msgspec.json.Decoder(list[Observation]).decode


class _Row(NamedTuple):
    element: str
    inputs: dict[str, float]
    label: list[str]
    weight: float
    held_out: bool


class Comparison(NamedTuple):
    """Two rule sets on the same labels."""

    labels: int
    new_error: float
    old_error: float
    advantage: float  # of the new rules, in standard errors of the paired difference
    cautious_advantage: float  # the same, had every row on which they differ been thinned as much as any was

    def __str__(self) -> str:
        return f"{self.new_error:.1%} wrong against {self.old_error:.1%} on {self.labels:,} labels"


@dataclass(frozen=True)
class LabelSample:
    """Examples, with where each came from and whether it is kept from the learner."""

    examples: Examples
    elements: NDArray[np.str_]
    held_out: NDArray[np.bool_]

    def __getitem__(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.examples[rows], self.elements[rows], self.held_out[rows])

    def without(self, elements: list[str]) -> Self:
        """The sample of the other elements."""
        return self[~np.isin(self.elements, elements)]

    def mistakes(self, rules: RuleSet) -> NDArray[np.bool_]:
        """The rows whose label rules out the verdict. "Unknown" is a mistake."""
        if rules.output().states != self.examples.output.states:
            return np.ones(len(self.examples), dtype=bool)
        ranks = rules.judge_many(self.examples.columns).ranks
        return np.asarray((ranks < 0) | ~self.examples.allowed[ranks, np.arange(len(ranks))])

    def alarm_f1(self, rules: RuleSet) -> float:
        """The F1 for the last state; 0 where it is undefined."""
        return assess(rules, self.examples).states[self.examples.output.states[-1]].f1 or 0

    def compare(self, new: RuleSet, old: RuleSet) -> Comparison:
        """How `new` does against `old`.

        Elements upload all of a window that went badly and a sample of the rest. So the mistakes of the rules that
        they run are all seen, and their successes come rarely, with large weights. Before such rows have turned up,
        the plain advantage makes those rules look surely worse; the cautious one does not.
        """
        weights = self.examples.weights / (self.examples.weights.sum() or 1)
        new_wrong, old_wrong = weights * self.mistakes(new), weights * self.mistakes(old)
        gains = old_wrong - new_wrong
        variances = np.array([gains @ gains, np.abs(gains).sum() * weights.max(initial=0)])
        advantages = gains.sum() / np.sqrt(np.where(variances > 0, variances, 1))
        return Comparison(len(weights), float(new_wrong.sum()), float(old_wrong.sum()), *advantages.tolist())


def gather(
    store: Store,
    group: str,
    like: list[RuleSet],
    policy: Policy,
    now: float,
    since: float = 0,
    version: int | None = None,
) -> LabelSample:
    """Labels for the first rule set's output, with the inputs of them all; only those of `version`, if given.

    Weights halve with each half-life. That follows a drift, and yet after a quiet weekend Friday's overloads still
    decide their part of the input space, since nothing newer lies there.
    """
    output, inputs = like[0].output(), list(dict.fromkeys(name for rules in like for name in rules.needs()))
    states, needed = set(output.states), set(like[0].needs())

    def usable(rows: Iterator[_Row]) -> list[_Row]:
        return [row for row in rows if needed <= row.inputs.keys() and set(row.label) < states]

    feedback = usable(_feedback(store, group, policy, now, max(since, now - LOOK_BACK), version))
    operators = usable(_operator_labels(store, group, now, since))
    rows = feedback + operators
    elements = np.array([row.element for row in rows], dtype=str)
    weights = np.array([row.weight for row in rows])
    if feedback:
        weights[: len(feedback)] = _fair(weights[: len(feedback)], elements[: len(feedback)])
    columns = {name: [row.inputs.get(name, np.nan) for row in rows] for name in inputs}
    examples = Examples.of(columns, [row.label for row in rows], output, weights)
    return LabelSample(examples, elements, np.array([row.held_out for row in rows], dtype=bool))


def _feedback(
    store: Store, group: str, policy: Policy, now: float, since: float, version: int | None
) -> Iterator[_Row]:
    """An equal number of labels from each hour, at most, taking the elements in rotation."""
    query = "SELECT hour FROM hours WHERE grp = ? AND hour >= ? AND labelled ORDER BY hour"
    hours = [row["hour"] for row in store.execute(query, group, since // HOUR)]
    query = """SELECT element, id, time, weight, observations FROM batches WHERE grp = ?1 AND hour = ?2
               AND time > ?3 AND labelled AND (?4 IS NULL OR version = ?4) ORDER BY turn"""
    for hour in hours:
        wanted = MOST_ROWS / len(hours)
        for element, batch_id, time, weight, observations in store.execute(query, group, hour, since, version):
            faded = weight * 0.5 ** min((now - time) / (policy.half_life_hours * HOUR), 60)
            held_out = _is_held_out(batch_id)  # by batch, since neighbouring moments are alike
            stored = _observations(observations)
            # Pings that are lost throughout a batch tell of the pinged host rather than of load.
            answered = any(each.outcome is not None for each in stored)
            trusted = {"epsilon", *["target"] * answered, *["inferred"] * policy.trust_inferred}
            for each in stored:
                if each.origin in trusted:
                    wanted -= 1
                    yield _Row(element, each.inputs, each.label, faded, held_out)
            if wanted <= 0:
                break


def _operator_labels(store: Store, group: str, now: float, since: float) -> Iterator[_Row]:
    query = "SELECT inputs, label, time FROM labels WHERE grp = ? AND time > ? ORDER BY time DESC, inputs LIMIT ?"
    for inputs, label, time in store.execute(query, group, since, MOST_ROWS):
        weight = OPERATOR_WEIGHT * 0.5 ** ((now - time) / OPERATOR_HALF_LIFE)
        yield _Row(OPERATOR, msgspec.json.decode(inputs), msgspec.json.decode(label), weight, _is_held_out(inputs))


def _is_held_out(key: str) -> bool:
    return zlib.crc32(key.encode()) < HELD_OUT * 2**32


def _fair(weights: NDArray[Any], elements: NDArray[np.str_]) -> NDArray[Any]:
    """The weights, with each element's total capped."""
    _, owners = np.unique(elements, return_inverse=True)
    totals = np.bincount(owners, weights)
    return np.asarray(weights * np.minimum(FAIR_SHARES * np.quantile(totals, 0.5, method="lower") / totals, 1)[owners])
