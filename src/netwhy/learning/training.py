"""Learn rules, test them by stratified cross-validation, and keep a record with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec
import numpy as np

from netwhy.errors import NetwhyError
from netwhy.learning.examples import Assessment, Examples, assess_ranks
from netwhy.learning.fitting import MAX_RULES, fit
from netwhy.learning.hyperspheres import Cluster, complete_labels, spheres
from netwhy.learning.starting import starting_rules
from netwhy.rules import RuleSet, Trend, from_dict, to_dict
from netwhy.rules.variables import LARGEST_SHARE
from netwhy.validation import require

FOLDS, BLOCKS = 5, 20  # the second is for each label
STRAY = 0.01  # of the values
ENOUGH_TESTED = 1_000  # rows, after which no further fold is learned


class Record(msgspec.Struct, frozen=True):
    """How a rule set was learned. It is stored with the rules, for `netwhy rules show`."""

    method: str
    rows: int
    start: dict[str, Any]
    held_out: dict[str, Assessment]  # by contender; empty if the labels were too few to hold any out
    splits: dict[str, list[Cluster]]

    @classmethod
    def of(cls, rules: RuleSet) -> "Record | None":
        """The record stored with `rules`, if any."""
        try:
            return msgspec.convert(rules.learned, cls) if rules.learned else None
        except msgspec.ValidationError as error:
            raise NetwhyError(f'The part "learned" of the rule set is damaged: {error}. Remove that part.') from error

    @property
    def before(self) -> RuleSet:
        """The starting rules."""
        return from_dict(self.start)


@dataclass(frozen=True, kw_only=True)
class Training:
    """The choices of `netwhy rules learn`."""

    method: Literal["fit", "spheres"] = "fit"
    start: RuleSet | None = None  # by default, plain rules made from the examples
    trends: Mapping[str, Trend] = field(default_factory=dict)
    max_rules: int = MAX_RULES
    neighbours: int | None = None  # if given, k-NN first completes the labels of the rows to learn from

    def learn(self, examples: Examples) -> RuleSet:
        """The rules learned from all the examples, with their `Record`."""
        require(
            not (self.trends and self.start and self.method == "spheres"),
            "`spheres` keeps the starting rules, and so their trends. Leave out --rising and --falling, or --start.",
        )
        rules, start, splits = self._learn_once(examples)
        before = to_dict(replace(start, learned=None))
        record = Record(self.method, len(examples.usable()), before, self._test(examples), splits)
        return replace(rules, learned=msgspec.json.decode(msgspec.json.encode(record)))

    def _learn_once(self, examples: Examples) -> tuple[RuleSet, RuleSet, dict[str, list[Cluster]]]:
        examples = examples if self.neighbours is None else complete_labels(examples, self.neighbours)
        start = self.start or self._in_their_units(starting_rules(examples, self.trends), examples)
        if self.method == "fit":
            rules, splits = fit(examples, self.start, trends=self.trends, max_rules=self.max_rules), {}
        else:
            result = spheres(examples, start)
            rules, splits = result.rules, result.splits
        return self._in_their_units(rules, examples), start, splits

    def _in_their_units(self, rules: RuleSet, examples: Examples) -> RuleSet:
        """A share is in percent if it is in the rules that were given, or else if more than stray values exceed 1."""
        if self.start:
            percent = {each.name for each in self.start.inputs if not each.is_share}
        else:
            percent = {name for name, own in examples.columns.items() if np.mean(own > LARGEST_SHARE) > STRAY}
        inputs = (replace(e, in_percent=True) if e.is_share and e.name in percent else e for e in rules.inputs)
        return replace(rules, inputs=tuple(inputs))

    def _test(self, examples: Examples) -> dict[str, Assessment]:
        """Judge each fold by what was learned without it."""
        testable = examples.labelled & examples.complete
        folds = np.full(len(examples), -1)
        for number, rows in enumerate(examples[testable].by_label()):
            # Successive rows are nearly copies of each other, so they are held out together.
            blocks = np.arange(len(rows)) * min(BLOCKS, len(rows)) // len(rows)
            folds[np.flatnonzero(testable)[np.sort(rows)]] = (blocks + number) % FOLDS
        answers = np.full((3, len(examples)), -1)
        for fold in range(FOLDS):
            rest, held = examples[folds != fold], examples[folds == fold]
            try:
                rules, start, _ = self._learn_once(rest)
            except NetwhyError:  # all the rows could be learned from, so the rest lack a state
                return {}
            majority = np.argmax(rest.allowed @ (rest.weights * rest.labelled))
            answers[:, folds == fold] = held.judged_by(rules), held.judged_by(start), np.full(len(held), majority)
            if (tested := testable & (folds <= fold)).sum() >= ENOUGH_TESTED:
                break
        contenders = ("learned rules", "starting rules", "majority answer")
        return {
            name: assess_ranks(row[tested], examples[tested])
            for name, row in zip(contenders, answers, strict=True)
            if name != "starting rules" or all(each.name in examples.columns for each in start.inputs)
        }
