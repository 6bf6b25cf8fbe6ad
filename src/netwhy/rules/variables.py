"""Linguistic variables (inputs with their terms, outputs with their states) and the rules that join them.

Each checks itself, so one that exists is valid.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from netwhy.validation import require

UNKNOWN = "unknown"
LARGEST = 1e100  # no sum or product of such numbers overflows
MAX_NAME = 200
SHARES = ("per", "cu")  # the paper's inputs that run from 0 to 1
LARGEST_SHARE = 1.5  # counters that are read a moment apart can overshoot
FAR = 20  # times the largest bound of an input's terms
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

Trend = Literal["rising", "falling"]


def _check_names(names: Sequence[str], what: str) -> None:
    seen = set()
    for name in names:
        fine = isinstance(name, str) and 0 < len(name) <= MAX_NAME and not _UNPRINTABLE.search(name)
        require(fine, f"{name!r:.60} cannot name one of the {what}. Use one line of 1 to {MAX_NAME} characters.")
        require(name not in seen, f"Two {what} are named {name!r}. Rename one.")
        seen.add(name)


def check_named(parts: "Iterable[Term | Input | Output]", what: str) -> None:
    """Refuse parts whose names are empty, unprintable or equal."""
    _check_names([part.name for part in parts], what)


def _rises(numbers: Sequence[float]) -> bool:
    return all(abs(number) <= LARGEST for number in numbers) and all(a < b for a, b in pairwise(numbers))


def interpolate(value: float, values: Sequence[float], degrees: Sequence[float]) -> float:
    """What `numpy.interp` gives, for one value."""
    if value <= values[0]:
        return degrees[0]
    if value >= values[-1]:
        return degrees[-1]
    left = bisect_right(values, value) - 1
    slope = (degrees[left + 1] - degrees[left]) / (values[left + 1] - values[left])
    return slope * (value - values[left]) + degrees[left]


@dataclass(frozen=True)
class Term:
    """A word for a range of an input: straight lines through `(value, degree)` points, level beyond the ends."""

    name: str
    points: tuple[tuple[float, float], ...]

    def __post_init__(self) -> None:
        require(
            self.points and _rises([value for value, _ in self.points]),
            f"The term {self.name!r} needs points whose values are finite and rise from each to the next.",
        )
        require(
            all(0 <= degree <= 1 for _, degree in self.points),
            f"The term {self.name!r} has a degree outside 0 to 1. Write each point as [value, degree].",
        )

    def degree(self, value: float) -> float:
        """How far `value` is in this term, from 0 to 1."""
        return interpolate(value, *zip(*self.points, strict=True))


@dataclass(frozen=True)
class Input:
    """A measured quantity. `trend` tells the learners which way the state must go as the quantity grows."""

    name: str
    terms: tuple[Term, ...]
    trend: Trend | None = None
    scale: float | None = None  # what `spheres` divided the values by
    in_percent: bool = False  # a share whose bounds are so low that they look like fractions

    def __post_init__(self) -> None:
        require(self.terms, f"The input {self.name!r} has no terms. Give it at least one.")
        check_named(self.terms, f"terms of {self.name!r}")
        require(
            self.trend in (None, "rising", "falling"),
            f"The trend of {self.name!r} is {self.trend!r:.60}. Use 'rising' or 'falling', or leave it out.",
        )
        require(self.scale is None or 0 < self.scale <= LARGEST, f"The scale of {self.name!r} must be above 0.")

    @property
    def largest_bound(self) -> float:
        """The size of the point that is farthest from 0."""
        return max(abs(value) for term in self.terms for value, _ in term.points)

    @cached_property
    def is_share(self) -> bool:
        """Whether it cannot exceed 1. Rules that were written in percent show that by their bounds."""
        return self.name in SHARES and self.largest_bound <= LARGEST_SHARE and not self.in_percent

    @property
    def reach(self) -> float:
        """The size beyond which a usual value must be in another unit. A threshold at 0 says nothing of the unit."""
        if self.is_share:
            return LARGEST_SHARE
        return FAR * self.largest_bound if self.largest_bound > 1e-9 else LARGEST


@dataclass(frozen=True)
class Output:
    """Ordered states, and the scores at which each gives way to the next: 0.5, 1.5, ... unless given.

    >>> Output("load", ("no-load", "medium", "load")).state_at(1.5)
    'load'
    """

    name: str
    states: tuple[str, ...]
    cuts: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.states) >= 2, f"The output {self.name!r} needs two states or more, lowest first.")
        _check_names(self.states, f"states of {self.name!r}")
        require(UNKNOWN not in self.states, f"{UNKNOWN!r} is kept for rows without a verdict. Rename that state.")
        object.__setattr__(self, "states", tuple(self.states))
        object.__setattr__(self, "cuts", tuple(self.cuts) or self._halves)
        require(
            len(self.cuts) == len(self.states) - 1 and _rises(self.cuts),
            f"The output {self.name!r} needs {len(self.states) - 1} rising cuts, one between each two states.",
        )

    @property
    def _halves(self) -> tuple[float, ...]:
        return tuple(rank + 0.5 for rank in range(len(self.states) - 1))

    @property
    def counts_states(self) -> bool:
        """Whether the levels 0, 1, 2, ... stand for the states."""
        return self.cuts == self._halves

    def state_at(self, score: float) -> str:
        """The state that a score or a rule's level falls in."""
        return self.states[bisect_right(self.cuts, score)]


@dataclass(frozen=True)
class Rule:
    """If every input in `when` is in its term, pull each output in `then` towards its level."""

    when: Mapping[str, str]
    then: Mapping[str, float]
    weight: float = 1.0

    def __post_init__(self) -> None:
        require(self.when and self.then, "A rule needs at least one condition and one conclusion.")
        require(all(abs(level) <= LARGEST for level in self.then.values()), "A rule's level must be a finite number.")
        require(0 <= self.weight <= 1, f"A rule's weight is {self.weight}. Use 0 to 1.")
