"""Who should get the ticket, and what they should check first."""

from collections.abc import Sequence
from typing import NamedTuple

from netwhy.causes.evidence import Difference
from netwhy.causes.study import Advice
from netwhy.columns import Column
from netwhy.columns.glossary import glossary, quantity_of, says

READ_THE_LOG = "Read the change log and the alarms for the time when it began."
NO_RESULTS = "Tests there fail or give nothing: check alarms, power and backhaul, and the errors in the tool's log."
_NOTHING = (
    "Nothing got through: look at those moments for lost connections, handover gaps and outages, and in the tool's log."
)
_ACCESS_CHECK = "Break the failed set-ups down by cause: admission control, licences, uplink interference, hardware."
_BEYOND_THE_RAN = ("transport", "core", "application")
_COMPARE = "Open its worst rows beside normal ones, and repeat the measurement."


class _Pointer(NamedTuple):
    """Where a column points: to an aspect, and to what is checked there first."""

    aspect: str | None
    check: str | None = None


def advise(differences: Sequence[Difference], in_rule: Sequence[Column], kpi: Column, of_elements: bool) -> Advice:
    """Go by the mechanism: evidence that acts on the KPI. Failing that, go by the KPI's family and where it happens.

    `of_elements` says that the rows are the network's own counters, so that a version or a vendor is an element's.
    """
    if any(column.role == "kpi" for column in in_rule):  # the rule is that the KPI is zero
        return outage(_NOTHING)
    is_access = says(kpi.name, "access") and kpi.quantity in (None, "success", "failures")
    drivers = [one for one in differences if one.drives and not (is_access and one.column.aspect in _BEYOND_THE_RAN)]
    leading = [one.column for one in drivers if one.priority >= 0.95 * drivers[0].priority][:2]
    leading = [column for column in in_rule if column.role == "evidence" and column.aspect] or leading
    scopes = [column for column in in_rule if column.role == "scope"]
    by_family = [_Pointer("equipment", _ACCESS_CHECK)] if is_access else _family(kpi)
    pointers = [_by_meaning(column) for column in leading] or [
        pointer for column in scopes for pointer in _by_scope(column, by_family, of_elements)
    ]
    others = (_by_meaning(column).aspect for column in (*in_rule, *(one.column for one in differences[:1])))
    pointers = [pointer for pointer in pointers if pointer.aspect] or by_family
    pointers = pointers or [_Pointer(next(filter(None, others), None))]
    aspects = list(dict.fromkeys(pointer.aspect or "other" for pointer in pointers))
    checks = [pointer.check for pointer in pointers if pointer.check]
    checks += [READ_THE_LOG for column in scopes if column.kind == "time"]
    return Advice(aspects, glossary().teams.get(aspects[0], aspects[0]), list(dict.fromkeys(checks)) or [_COMPARE])


def outage(check_first: str) -> Advice:
    """An element that is out of service has all its counters low, so its evidence points nowhere."""
    return Advice(["availability"], glossary().teams["availability"], [check_first])


def _by_meaning(column: Column) -> _Pointer:
    quantity = quantity_of(column.quantity)
    return _Pointer(column.aspect, quantity.check if quantity else None)


def _family(kpi: Column) -> list[_Pointer]:
    """Drops, handovers, loss and the like are one team's matter wherever they occur. A rate or a delay is nobody's."""
    pointer = _by_meaning(kpi)
    return [pointer] if pointer.check and kpi.quantity not in ("success", "failures") else []


def _by_scope(column: Column, by_family: list[_Pointer], of_elements: bool) -> list[_Pointer]:
    """A server or a handset points to its team. A cell or a site is only a place, which many teams have a part in."""
    pointer, name, quantity = _by_meaning(column), column.name, quantity_of(column.quantity)
    if quantity is None or column.aspect != quantity.aspect:  # the user's own aspect
        return [pointer]
    if column.quantity == "software" and (of_elements or says(name, "radio_node")) and not says(name, "handset"):
        return [pointer._replace(aspect="equipment")]
    if column.quantity == "site" and not says(name, "link"):
        return by_family or [pointer._replace(aspect="equipment")]
    return by_family or [pointer] if column.quantity in ("cell", "place") else [pointer]
