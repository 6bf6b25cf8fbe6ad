"""What the pipeline asks of a method.

A diagnosis is `arrange`, `fit`, and `judge` with no known causes. A check is `judge` with a stored fit.
Every `method.py` is imported on each run, so it imports what is heavy inside its functions.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import polars as pl
from msgspec import Struct, field

from netwhy.causes.status import Known
from netwhy.causes.study import Judgement, Study, Weighing
from netwhy.columns import Column, Kpi
from netwhy.parts import Parts
from netwhy.report.scene import Pictures
from netwhy.settings import Settings
from netwhy.tables import Formula

Learned = TypeVar("Learned", bound=Struct)


class Offer(Struct, frozen=True):
    """A table as it is offered to a method, with the roles that its names and values give the columns."""

    parts: Parts[pl.DataFrame]
    sample: pl.DataFrame
    kpis: list[Kpi]  # one, unless the method `joins_kpis`
    columns: list[Column]
    formulas: Mapping[str, Formula]
    settings: Settings


class Arrangement(Struct, frozen=True):
    """How a method reads a table."""

    kpis: list[Kpi]
    columns: list[Column]
    weighing: Weighing = field(default_factory=Weighing)
    caveats: list[str] = field(default_factory=list)  # where the roles rest on a guess, and what to pass
    summary: str | None = None  # what the table was taken for, for `netwhy columns`
    layout: Any = None  # the method's own, handed back to `fit`


class Fit(Struct, Generic[Learned], frozen=True):
    learned: Learned  # plain data: it is stored in model.json
    reusable: Any = None  # what fitting has worked out of these very rows, to spare `judge` the work; never stored


class Method(Protocol[Learned]):
    name: str
    precedence: int  # the default is the highest that takes the table; 0 is never the default
    joins_kpis: bool  # it judges several KPIs as one, and not each by itself
    extrapolates: bool  # it can judge rows whose conditions lie outside those that it was fitted on
    takes_supplement: bool = True  # radio causes are added to its own

    @property
    def learned_type(self) -> type[Learned]: ...

    def arrange(self, offer: Offer) -> Arrangement | str:
        """The columns' final roles, or else why the method cannot take this table."""

    def fit(self, study: Study, arrangement: Arrangement, settings: Settings) -> Fit[Learned]:
        """Learn what to expect of a row."""

    def judge(self, study: Study, fit: Fit[Learned], known: Sequence[Known], search: bool) -> Judgement:
        """Give every `known` cause a lead and a status and, with `search`, find new causes in the other rows."""

    def relied_on(self, learned: Learned, columns: Sequence[Column], sample: pl.DataFrame) -> set[str]:
        """The columns without which its verdicts on this sample would be others."""

    def weighing(self, learned: Learned) -> Weighing:
        """The `Arrangement.weighing` under which it was fitted."""

    def try_out(self, learned: Learned, row: pl.DataFrame) -> None:
        """Use a stored fit on a blank row, so that a damaged one raises here and not in the middle of a check."""

    def expects_gaps(self, learned: Learned, study: Study) -> bool:
        """Whether a fresh row without a result is as usual, and no failure."""
        return False

    def pictures(self) -> Pictures:
        """What draws its `Judgement.detail`, if it gives one."""
        return Pictures()
