"""Pictures of counters: an element's series against its expected band, and a heat map of elements by time."""

import numpy as np
from markupsafe import Markup

from netwhy.causes.cause import Cause
from netwhy.methods.counters.clock import Grid, runs
from netwhy.methods.counters.views import HEAT_ROWS, Views, heat_edges
from netwhy.render.axes import Axis, number_axis, seconds, time_axis
from netwhy.render.pages import Templates
from netwhy.render.svg import Plot
from netwhy.render.text import count, told_apart
from netwhy.report.scene import Pictures, Scene

MOST_POINTS = 340  # in a series; more periods are drawn as means of several
SHADES = (1.5, 2.5, 4, 7)  # spreads below the expectation, at which each darker shade begins
ROW_PIXELS, NAME_LETTERS = 18, 20
TEMPLATES = Templates(__file__)


class CountersPictures(Pictures):
    heading = "Heat map of elements by time"
    detail_type = Views

    def for_cause(self, scene: Scene, cause: Cause) -> Markup:
        views: Views = scene.sample.detail
        if not (series := views.of(cause.terms)):
            return Markup()
        step = -(-views.clock.length // MOST_POINTS)
        name, times = series.rows[0].name, _times(views)
        at, observed, low, high = (_means(values, step) for values in (times[:-1], series.observed, *series.band))
        plot = Plot(time_axis(times[0], times[-1]), number_axis(np.concatenate([observed, low, high]), ticks=4))
        _, starts, ends = runs(series.held[None] > 0)
        plot.boxes((times[starts], times[ends]), (plot.y.low, plot.y.high), "gap")
        plot.band(at, low, high, "measured")
        plot.line(at, _means(series.expected, step), "expected thin")
        plot.line(at, observed, "observed thin")
        for start, end in zip(starts, ends, strict=True):
            if end - start > views.clock.length / 10 and np.isnan(series.observed[start:end]).all():
                plot.text((times[start] + times[end]) / 2, plot.y.high, "no value", "spot middle", dy=10)
        picture = plot.svg(f"{scene.section.kpi.name} of {name} over time, against its expected band", "low")
        return TEMPLATES.render(
            "series.html", picture=picture, name=name, cause=cause, kpi=scene.section.kpi.name, step=step
        )

    def for_section(self, scene: Scene) -> Markup:
        views: Views = scene.sample.detail
        faults = [(fault, cause) for cause in scene.section.causes if (fault := views.of(cause.terms))][:HEAT_ROWS]
        each = max(1, HEAT_ROWS // (len(faults) + 1))
        hit = [(series, cause) for fault, cause in faults for series in fault.rows[:each]]
        rows = [*hit, *((series, None) for series in views.others)][:HEAT_ROWS]
        if not rows:
            return Markup()
        times = _times(views)
        names = tuple(
            (at + 0.5, name) for at, name in enumerate(told_apart([row.name for row, _ in rows], NAME_LETTERS))
        )
        plot, edges = (
            Plot(time_axis(times[0], times[-1]), Axis(len(rows), 0, names)),
            times[heat_edges(views.clock.length)],
        )
        heat = np.array([series.heat for series, _ in rows])
        shades = np.where(np.isnan(heat), -1, np.searchsorted(SHADES, np.nan_to_num(heat)))
        for shade, paint in (*((shade, f"h{shade}") for shade in range(len(SHADES) + 1)), (-1, "valueless")):
            places, starts, ends = runs(shades == shade)
            plot.boxes((edges[starts], edges[ends]), (places + 0.06, places + 0.94), paint)
        for place, (series, cause) in enumerate(rows):
            if cause:
                beside = -11 if series.start > views.clock.length / 20 else 11  # before its start, if there is room
                plot.badge(times[series.start], place + 0.5, cause.id, scene.paint(cause), dx=beside)
        picture = plot.svg(
            "How much worse than expected each element is, over time", "named", pixels=ROW_PIXELS * len(rows)
        )
        return TEMPLATES.render(
            "series-heat.html", picture=picture, shown=len(rows), among=count(views.elements, "element"), shades=SHADES
        )


def _times(views: Views) -> Grid:
    """The start of each period, and the end of the last."""
    starts = seconds(views.clock.times.to_series())
    return np.append(starts, starts[-1] + views.clock.period.total_seconds())


def _means(values: Grid, step: int) -> Grid:
    starts = np.arange(0, len(values), step)
    sums, known = (np.add.reduceat(own, starts, dtype=float) for own in (np.nan_to_num(values), ~np.isnan(values)))
    return np.asarray(sums / np.where(known > 0, known, np.nan))
