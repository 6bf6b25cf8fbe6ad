"""Radio causes: where the conditions themselves are the fault. They are added to whichever method judged the table.

`layout`, `sites` and `joining` recognise the columns. `measurements` and `sequence` derive what an engineer would look
at, `rows` does so for a whole table, and `symptoms` holds it against limits. `search`, `overshooting` and `relations`
find where a symptom gathers, and `contrast` explains a few bad rows by the good ones. `leads` and `describing` make
causes of that, `marking` finds their rows, and `merging` reconciles them with the method's. `supplement` runs it all.
A table without radio columns imports none of them.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import polars as pl
from msgspec import structs

from netwhy.causes.study import Supplement
from netwhy.columns import Column, Kpi
from netwhy.settings import Settings

if TYPE_CHECKING:
    from netwhy.methods.radio.sites import JoinedSites

_LEVELS = {"signal", "total_signal", "sinr", "signal_quality"}
_SIGNALS = {"signal", "total_signal", "neighbour_signal"}
_OF_CELLS = {"load", "interference", "distance", "handovers", "handover_success"}


def radio_for(
    sample: Callable[[], pl.DataFrame],
    kpi: Kpi,
    columns: Sequence[Column],
    settings: Settings,
    sites: "JoinedSites | None",
) -> Supplement | None:
    """None where the table has no radio columns."""
    quantities = {column.quantity for column in columns}
    if not quantities & _LEVELS and not ("cell" in quantities and quantities & _OF_CELLS):
        return None
    from netwhy.methods.radio.supplement import Radio

    return Radio.of(sample(), kpi.name, columns, settings, sites)


def without_proxies(columns: Sequence[Column], settings: Settings, sites: "JoinedSites | None") -> list[Column]:
    """Neighbours' identities and an antenna's geometry would only stand in for a place or a cell."""
    reasons = dict.fromkeys(sites.geometry if sites else (), "it describes the antenna; radio causes read it")
    if sum(column.quantity in _SIGNALS for column in columns) > 1:
        from netwhy.methods.radio.layout import neighbour_identities

        heard = neighbour_identities([column.name for column in columns])
        reasons |= dict.fromkeys(heard, "it names a neighbour; radio causes read it")
    told = settings.given("scope", "condition", "evidence")
    return [
        structs.replace(column, role="ignored", reason=reasons[column.name], guessed=False)
        if column.name in reasons and column.name not in told and column.role != "kpi"
        else column
        for column in columns
    ]
