"""What can be guessed from examples alone: the order of the states, and plain rules to start from."""

import re
from collections.abc import Mapping, Sequence
from math import floor, log10

import numpy as np

from netwhy.learning.examples import Examples, Floats
from netwhy.rules import Input, RuleSet, Trend
from netwhy.rules.building import median_rules, terms_between
from netwhy.validation import require

# Words for states, from calm to troubled. Those on one line are alike.
_SEVERITIES = (
    "none false idle clear cleared",
    "excellent",
    "low good ok normal healthy green up pass",
    "info notice light",
    "medium moderate neutral fair warn warning degraded yellow amber",
    "minor",
    "high poor busy heavy major orange error",
    "yes true bad load loaded overload overloaded congested alarm alert fault fail failed abnormal red",
    "severe critical down outage",
)
_SEVERITY = {word: rank for rank, words in enumerate(_SEVERITIES) for word in words.split()}
_TROUBLE = _SEVERITY["medium"]  # and above
_LADDER = np.linspace(0, 1, 11)


def order_by_name(states: Sequence[str]) -> list[str] | None:
    """The states from lowest to highest, if they are all numbers or all start with a known word.

    >>> order_by_name(["Load", "No Load", "Medium Load"]), order_by_name(["10", "9"]), order_by_name(["x", "y"])
    (['No Load', 'Medium Load', 'Load'], ['9', '10'], None)
    >>> order_by_name(["not ok", "ok"]), order_by_name(["no service", "good", "poor"])
    (['ok', 'not ok'], None)
    """
    if all(re.fullmatch(r"-?\d+(\.\d+)?", state) for state in states):
        return sorted(states, key=float)
    ranks = {state: _severity(state) for state in states}
    if min(ranks.values()) < 0 or len(set(ranks.values())) < len(states):
        return None
    return sorted(states, key=ranks.__getitem__)


def _severity(state: str) -> int:
    """-1 if it is not known. A negation turns a word round, and says nothing by itself: "no load", but "no service"."""
    first, *rest = re.split(r"[\W_]+", state.lower())
    if first not in ("no", "not"):
        return _SEVERITY.get(first, -1)
    denied = _SEVERITY.get(rest[0], -1) if rest else _TROUBLE
    return -1 if denied < 0 else 0 if denied >= _TROUBLE else _SEVERITY["bad"]


def order_by_data(examples: Examples) -> list[str]:
    """The states in the order of their centres along the line that best joins those, the rarer end last."""
    examples = examples.usable()
    shares = examples.allowed / examples.allowed.sum(axis=0) * examples.weights
    sizes = shares.sum(axis=1)
    centres = shares @ _percentile_ranks(examples).T / np.maximum(sizes, 1e-9)[:, None]
    order = np.argsort(np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[0][:, 0])
    return [examples.output.states[rank] for rank in (order if sizes[order[0]] >= sizes[order[-1]] else order[::-1])]


def _percentile_ranks(examples: Examples) -> Floats:
    return np.array([np.interp(values, np.quantile(values, _LADDER), _LADDER) for values in examples.values])


def declared_trends(
    examples: Examples, start: RuleSet | None, trends: Mapping[str, Trend] | None
) -> dict[str, Trend | None]:
    """The trends of `start`, overruled by `trends`."""
    for name, trend in (trends or {}).items():
        require(
            name in examples.inputs, f"{name!r} has a trend but is no input. They are: {', '.join(examples.inputs)}."
        )
        require(trend in ("rising", "falling"), f"The trend of {name!r} is {trend!r}. Use 'rising' or 'falling'.")
    return {each.name: each.trend for each in (start.inputs if start else ())} | dict(trends or {})


def starting_rules(examples: Examples, trends: Mapping[str, Trend] | None = None) -> RuleSet:
    """Rules that anyone might type: each input cut into equal shares, and the state the median of the terms."""
    examples = examples.usable()
    count, declared = len(examples.output.states), declared_trends(examples, None, trends)
    ranks = np.arange(count) @ examples.allowed / examples.allowed.sum(axis=0)
    inputs = []
    for name, values, places in zip(examples.inputs, examples.values, _percentile_ranks(examples), strict=True):
        ends = np.quantile(values, (np.arange(1, count)[:, None] + [-0.15, 0.15]) / count)
        seen: Trend = "rising" if np.sum(places * (ranks - ranks.mean())) >= 0 else "falling"
        trend = declared.get(name, seen)
        inputs.append(Input(name, terms_between([short_ramp(start, end) for start, end in ends]), trend))
    return median_rules(inputs, examples.output)


def short_ramp(start: float, end: float, *, digits: int = 3) -> tuple[float, float]:
    """A ramp whose width keeps `digits` significant digits."""
    places = digits - 1 - floor(log10(abs(end - start) or abs(end) or 1))
    return round(float(start), places), round(float(end), places)
