"""What a column is, and the part that it plays in a diagnosis."""

from typing import Literal, TypeVar

import polars as pl
from msgspec import Struct

Role = Literal["kpi", "condition", "scope", "evidence", "twin", "ignored"]
GivenRole = Literal["condition", "scope", "evidence", "twin", "ignored"]
Kind = Literal["number", "category", "time", "latitude", "longitude"]
Better = Literal["higher", "lower"]
Values = TypeVar("Values", float, pl.Expr)


class Column(Struct, frozen=True, omit_defaults=True):
    """A column's role, with the reason for it.

    A *condition* may excuse a bad KPI; a *scope* says where, when or who; *evidence* says how; a *twin* restates
    the KPI. A category may be stored as numbers, as cell identities are.
    """

    name: str
    role: Role
    kind: Kind
    reason: str
    quantity: str | None = None  # its entry in the glossary
    aspect: str | None = None
    better: Better | None = None
    valid: tuple[float | None, float | None] | None = None  # values outside are sentinels, and are read as gaps
    idle: tuple[str, ...] = ()  # values which say that no test was running
    guessed: bool = False  # neither the user nor the glossary gave the role


class Kpi(Struct, frozen=True, omit_defaults=True):
    """The figure to be explained."""

    name: str
    lower_is_better: bool = False
    ceiling: float | None = None  # 100 or 1 for a share
    decibels: bool = False
    unit: str = ""  # where a standard gives it

    @property
    def sign(self) -> int:
        """Multiplying by this makes higher better."""
        return -1 if self.lower_is_better else 1

    def failing(self, value: Values) -> Values:
        """For a KPI that is a share: the fraction that fails at this value."""
        share = value / (self.ceiling or 1)
        return share if self.lower_is_better else 1 - share


class Overrides(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the user says of the columns. It beats both the glossary and the data."""

    lower_is_better: bool | None = None
    conditions: tuple[str, ...] | None = None  # when given, there are no others
    scopes: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    twins: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    roles: dict[str, GivenRole] = {}  # each changes that column's role, and no other's
    aspects: dict[str, tuple[str, ...]] = {}  # aspect -> its columns

    def given(self, *roles: GivenRole) -> set[str]:
        """The columns that the user has given one of these roles, in either way."""
        lists = {"condition": self.conditions, "scope": self.scopes, "evidence": self.evidence}
        lists |= {"twin": self.twins, "ignored": self.ignore}
        told = {name: role for role, names in lists.items() for name in names or ()} | self.roles
        return {name for name, role in told.items() if role in roles}
