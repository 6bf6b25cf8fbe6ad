"""Rule sets as versioned JSON that a person can edit."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from netwhy.errors import NetwhyError
from netwhy.files import write_text
from netwhy.rules.ruleset import RuleSet
from netwhy.rules.variables import LARGEST, Input, Output, Rule, Term, Trend
from netwhy.validation import build, require

FORMAT = 1
MAX_BYTES = 10_000_000


@dataclass
class _StoredInput:
    name: str
    terms: dict[str, list[list[float]]]
    trend: Trend | None = None
    scale: float | None = None
    in_percent: bool = False


@dataclass
class _StoredOutput:
    name: str
    states: list[str]
    cuts: list[float] = field(default_factory=list)


@dataclass
class _StoredRule:
    when: dict[str, str]
    then: dict[str, float | str]
    weight: float = 1.0


@dataclass
class _StoredRuleSet:
    format: int
    inputs: list[_StoredInput]
    outputs: list[_StoredOutput]
    rules: list[_StoredRule]
    conjunction: Literal["product", "min"] = "product"
    accumulation: Literal["sum", "max"] = "sum"
    learned: dict[str, Any] | None = None


def to_dict(rules: RuleSet) -> dict[str, Any]:
    """The rule set as plain JSON values."""
    return {
        "format": FORMAT,
        "conjunction": rules.conjunction,
        "accumulation": rules.accumulation,
        "inputs": [_stored_input(each) for each in rules.inputs],
        "outputs": [
            {"name": each.name, "states": list(each.states), "cuts": list(each.cuts)} for each in rules.outputs
        ],
        "rules": [_stored_rule(rule, rules) for rule in rules.rules],
    } | ({"learned": rules.learned} if rules.learned else {})


def _stored_input(each: Input) -> dict[str, Any]:
    terms = {term.name: [list(point) for point in term.points] for term in each.terms}
    stored = {
        "name": each.name,
        "trend": each.trend,
        "scale": each.scale,
        "in_percent": each.in_percent or None,
        "terms": terms,
    }
    return {key: value for key, value in stored.items() if value is not None}


def _stored_rule(rule: Rule, rules: RuleSet) -> dict[str, Any]:
    def stored_level(output: Output, level: float) -> str | float:
        return output.state_at(level) if output.counts_states and level in range(len(output.states)) else level

    then = {name: stored_level(rules.output(name), level) for name, level in rule.then.items()}
    return {"when": dict(rule.when), "then": then} | ({"weight": rule.weight} if rule.weight != 1 else {})


def from_dict(stored: object) -> RuleSet:
    """The rule set in plain JSON values, checked in full. Anything wrong raises NetwhyError."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise NetwhyError('This is no rule set: it lacks "format": 1. `netwhy rules learn` writes one.')
    require(version <= FORMAT, f"The rule set has format {version}; this release reads {FORMAT}. Upgrade netwhy.")
    try:
        content = build(_StoredRuleSet, stored, strict=True)
    except ValueError as error:
        raise NetwhyError(f"In the rule set, {error}.") from error
    outputs = tuple(Output(each.name, tuple(each.states), tuple(each.cuts)) for each in content.outputs)
    by_name = {output.name: output for output in outputs}
    rules = tuple(_rule(rule, f"rule {number}", by_name) for number, rule in enumerate(content.rules, 1))
    inputs = tuple(map(_input, content.inputs))
    return RuleSet(inputs, outputs, rules, content.conjunction, content.accumulation, content.learned)


def _input(stored: _StoredInput) -> Input:
    paired = all(len(point) == 2 for points in stored.terms.values() for point in points)
    require(paired, f"Write each point of {stored.name!r} as [value, degree].")
    terms = (Term(name, tuple((value, degree) for value, degree in points)) for name, points in stored.terms.items())
    return Input(stored.name, tuple(terms), stored.trend, stored.scale, stored.in_percent)


def _rule(stored: _StoredRule, where: str, outputs: dict[str, Output]) -> Rule:
    levels = {name: _level(level, outputs.get(name), where) for name, level in stored.then.items()}
    return Rule(stored.when, levels, stored.weight)


def _level(stored: float | str, output: Output | None, where: str) -> float:
    if not isinstance(stored, str):
        require(abs(stored) <= LARGEST, f"Expected a finite number for the level in {where}, and found {stored}.")
        return stored
    if output is None or stored not in output.states:
        raise NetwhyError(f"In {where}, {stored!r:.60} is no state of the output that it names. Check the spelling.")
    require(output.counts_states, f"In {where}, write a number for {stored!r}: {output.name!r} has cuts of its own.")
    return float(output.states.index(stored))


def dumps(rules: RuleSet) -> str:
    """The rule set as JSON text with a line for each input, output and rule, so that versions diff well."""

    def lines(value: object) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(f"    {json.dumps(each, ensure_ascii=False)}" for each in value) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{key}": {lines(value)}' for key, value in to_dict(rules).items()) + "\n}\n"


def loads(text: str | bytes) -> RuleSet:
    """The rule set in JSON text."""
    try:
        return from_dict(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise NetwhyError(f"The rule set is not valid JSON: {error}. For FCL, use `netwhy rules import`.") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        require(key not in fields, f"{key!r:.60} stands twice in one object of the rule set. Remove one.")
        fields[key] = value
    return fields


def read_rule_file(path: Path) -> bytes:
    """The content of a file of rules, in any notation."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise NetwhyError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    require(len(content) <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**6} MB, so it is no rule set.")
    return content


def load(path: Path) -> RuleSet:
    """The rule set in a JSON file."""
    content = read_rule_file(path)
    try:
        return loads(content)
    except NetwhyError as error:
        raise NetwhyError(f"{path}: {error}") from error


def save(rules: RuleSet, path: Path) -> None:
    """Replace `path` with the rule set, atomically."""
    write_text(path, dumps(rules))
