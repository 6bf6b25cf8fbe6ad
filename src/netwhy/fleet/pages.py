"""The controller's status page, and what the simulation's report shares with it. Neither has a script."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from markupsafe import Markup

from netwhy.fleet import status, versions
from netwhy.fleet.store import HOUR, Store
from netwhy.learning.drawing import Picture, membership_columns
from netwhy.render.axes import Axis, number_axis, time_axis
from netwhy.render.pages import Templates
from netwhy.render.svg import Plot, tag
from netwhy.rules import RuleSet

GROUPS_DRAWN = 5
RULES_SHOWN = 100
MOST_MARKS = 12  # of versions in a chart; the latest

Points = Sequence[tuple[float, float]]


def fine_percent(share: float | None) -> str:
    """To a tenth of a point."""
    return "-" if share is None else f"{share:.1%}"


def utc_time(time: float) -> str:
    """A time for people, in UTC."""
    return f"{datetime.fromtimestamp(time, UTC):%d %b %H:%M}"


def points(share: float) -> str:
    """A difference between shares, in percentage points."""
    return f"{round(100 * share, 1) + 0:.1f}"


templates = Templates(__file__, utc_time=utc_time, fine_percent=fine_percent, points=points, rules_shown=RULES_SHOWN)


def line_chart(
    lines: Mapping[str, Points], x: Axis, description: str, unit: str, marks: Sequence[tuple[float, str]] = ()
) -> Markup:
    """Lines under their legend, with upright `marks`. NaN leaves a gap."""
    y = number_axis([y for line in lines.values() for _, y in line], zero=True)
    plot, keys = Plot(x, y), []
    for row, (at, label) in enumerate(marks):
        plot.line([at, at], [y.low, y.high], "mark thin usual")
        plot.text(
            at,
            y.high,
            label,
            "end" if x.place(at) > 0.9 else "",
            dx=-3 if x.place(at) > 0.9 else 3,
            dy=7 + row % 3 * 12,
        )
    for number, (name, line) in enumerate(lines.items(), 1):
        xs, ys = zip(*line, strict=True)
        plot.line(xs, ys, f"c{number}")
        plot.dots(xs, ys, f"c{number}")
        keys.append(tag("li", tag("span", class_=f"stroke c{number}"), name))
    legend = tag("ul", *keys, class_="legend") if len(keys) > 1 else ""
    return tag("figure", legend, plot.svg(description, y_label=unit, pixels=170))


@dataclass(frozen=True)
class _Detail:
    group: status.Group
    overload: Markup | None
    errors: Markup | None
    rules: RuleSet | None
    memberships: list[Picture]


def status_page(store: Store, now: float, containing: str = "", group: str = "") -> str:
    """Groups, versions and elements; only one `group`, or those whose names contain some text, if that is given."""
    everything, elements = status.groups(store, now), status.elements(store, now, containing, group)
    concerned, text = {element.group for element in elements}, containing.strip().lower()
    groups = [each for each in everything if group in ("", each.name)]
    groups = [each for each in groups if text in each.name.lower() or each.name in concerned]
    groups.sort(key=lambda each: (not each.remedies.stopped, -each.elements))
    return templates.page(
        "status.html",
        styles=["fleet.css"],
        now=now,
        containing=containing,
        narrowed=bool(text or group),
        fleet_size=sum(each.elements for each in everything),
        stopped_at=status.stopped_at(store),
        groups=groups,
        details=[_detail(store, each, now) for each in groups[:GROUPS_DRAWN]],
        elements=elements,
    )


def switch_page(stopping: bool) -> str:
    """The switch alone, to ask for the token again."""
    return templates.page("switch.html", styles=["fleet.css"], stopping=stopping)


def status_text(store: Store, now: float) -> str:
    """The status for a terminal."""
    return str(templates.render("status.txt", groups=status.groups(store, now), elements=status.elements(store, now)))


def _detail(store: Store, group: status.Group, now: float) -> _Detail:
    overload = _hourly(group, now, lambda hour: hour.overload_share, "Users' time in overload")
    errors = _hourly(group, now, lambda hour: hour.error_rate, "Error rate")
    if not group.active:
        return _Detail(group, overload, errors, None, [])
    active, trial = versions.find(store, group.name), versions.in_stage(store, group.name, "trial")
    shown = [versions.starting_point(store, group.name), active, *([trial] if trial else [])]
    columns = membership_columns({f"version {each.number}, {each.stage}": each.rule_set for each in shown})
    return _Detail(group, overload, errors, active.rule_set, columns)


def _hourly(group: status.Group, now: float, share: Callable[[status.Hour], float | None], what: str) -> Markup | None:
    """A point for each hour, with a gap where there is none, and a mark where the newest version in use changed."""
    known = {int(hour.start): 100 * value for hour in group.hours if (value := share(hour)) is not None}
    if not known:
        return None
    line = [(start, known.get(start, math.nan)) for start in range(min(known), max(known) + 1, HOUR)]
    marks, last = [], None
    for hour in group.hours:
        if hour.version is not None:
            marks += [(hour.start, f"v{hour.version}")] * (last not in (None, hour.version))
            last = hour.version
    current = [each for each in group.versions if each.stage in ("active", "trial") and each.number > (last or 0)]
    marks += [(each.since, f"v{each.number}") for each in reversed(current)]
    marks = [mark for mark in marks if mark[0] >= min(known)][-MOST_MARKS:]
    axis = time_axis(min(known), max(now, min(known) + HOUR), ticks=4)
    return line_chart({what: line}, axis, f"{what} in {group.name}, by the hour", "%", marks)
