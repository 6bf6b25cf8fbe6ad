"""When the rows were measured: the KPI against its expectation, and each cause's rows."""

from datetime import timedelta
from functools import cached_property

import numpy as np
from markupsafe import Markup
from msgspec import Struct

from netwhy.causes.cause import Cause
from netwhy.render.axes import DAY, EPOCH, Axis, number_axis, time_axis, time_label, time_step
from netwhy.render.svg import Plot
from netwhy.render.text import duration
from netwhy.report.sample import Sample
from netwhy.report.scene import Scene
from netwhy.report.wording import days
from netwhy.stats.robust import Floats, Ints, Mask, distinct

MOST_SLOTS, SLOTS_ON_A_CARD, MOST_LANES = 110, 90, 12
LONGEST_PAUSE = 2  # in periods; a longer one is cut down to one empty slot
MOST_DAYS = 60  # whose names fit side by side, set upright
AROUND = 0.2  # of a cause's period, which its card shows before and after it


class Timeline(Struct, frozen=True, dict=True):
    """Periods of `step` seconds, each in a slot along the picture.

    Drive tests are a few busy hours among weeks of nothing, so long pauses are cut out.
    """

    step: int
    starts: Floats  # of each slot's period; NaN for a pause that was cut
    seconds: Floats  # at which something was measured

    @classmethod
    def over(cls, seconds: Floats, most: int = MOST_SLOTS, finest: int = 1, rows: int = 0) -> "Timeline | None":
        """With at most so many slots, and fewer for few `rows`; by default each of the `seconds` is one."""
        known = seconds[~np.isnan(seconds)]
        if len(times := distinct(known)) < 2:
            return None
        most = min(most, max(12, (rows or len(known)) // 25))
        step = time_step(max(finest, float(np.diff(times).min())))
        for some in times[:: len(times) // (3 * most) + 1], times:  # a few of the times rule out most steps
            while (slots := _slots(periods := distinct(np.floor(some / step))))[-1] >= most:
                step = time_step(1.3 * step)
        starts = np.rint(np.interp(np.arange(slots[-1] + 1), slots, periods)) * step
        starts[slots[:-1][np.diff(periods) > LONGEST_PAUSE + 1] + 1] = np.nan
        return cls(step, starts, times)

    @classmethod
    def of(cls, scene: Scene) -> "Timeline | None":
        seconds, tallies = scene.sample.seconds, scene.sample.tallies.values()
        if seconds is None:
            return None
        finest = max((tally.unit for tally in tallies), default=1)
        return cls.over(np.concatenate([seconds, *(tally.seconds for tally in tallies)]), finest=finest)

    @classmethod
    def around(cls, scene: Scene, cause: Cause) -> "Timeline | None":
        """A cause's own period, with a margin."""
        seconds, tally = scene.sample.seconds, scene.sample.tallies.get(cause.id)
        if seconds is None or tally is None:
            return None
        first, last = tally.seconds[0], tally.seconds[-1] + tally.unit
        near = np.abs(seconds - (first + last) / 2) <= (0.5 + AROUND) * (last - first)
        times = np.concatenate([seconds[near], tally.seconds])
        return cls.over(times, SLOTS_ON_A_CARD, tally.unit) or cls.of(scene)

    @property
    def step_text(self) -> str:
        """Such as "hour" or "15 minutes", to follow "per"."""
        return duration(self.step).removeprefix("1 ")

    @property
    def days_text(self) -> str:
        return days(*(EPOCH + timedelta(seconds=start) for start in self.seconds[[0, -1]]))

    @property
    def has_cuts(self) -> bool:
        return bool(np.isnan(self.starts).any())

    def slots(self, seconds: Floats) -> Ints:
        """Each time's slot; one past the last where it has none."""
        filled = np.flatnonzero(~np.isnan(self.starts))
        slots = filled[np.maximum(np.searchsorted(self.starts[filled], seconds, side="right") - 1, 0)]
        inside = (seconds >= self.starts[slots]) & (seconds < self.starts[slots] + self.step)
        return np.where(inside, slots, len(self.starts))

    def overview(self, scene: Scene) -> Markup:
        """Mean observed and expected KPI, above a lane for each cause."""
        return self.means(scene, scene.sample) + self._lanes(scene)

    def means(self, scene: Scene, sample: Sample, earlier: Floats | None = None) -> Markup:
        """`earlier` is what each row would have had, had a cause stayed as it was."""
        kpi, middles = scene.section.kpi, np.arange(len(self.starts)) + 0.5
        rows = {"earlier": earlier, "expected": sample.expected, "observed": sample.observed}
        lines = {paint: self._means(sample, values) for paint, values in rows.items() if values is not None}
        observed, expected = lines["observed"], lines["expected"]
        plot = Plot(self._axis(ticks=6), number_axis(list(lines.values()), ticks=4))
        worse = np.minimum if kpi.sign > 0 else np.maximum
        plot.band(middles, worse(observed, expected), expected, "gap")
        alone = np.isnan(np.r_[np.nan, observed[:-1]]) & np.isnan(np.r_[observed[1:], np.nan])
        for paint, means in lines.items():
            plot.line(middles, means, paint)
            plot.dots(middles[alone], means[alone], paint)
        return plot.svg(f"Mean observed and expected {kpi.name} over time", f"low {_slant(plot.x)}")

    def bars(self, scene: Scene, cause: Cause) -> Markup:
        return self.counts(self._rows(scene, cause), scene.paint(cause), f"Rows of cause {cause.id} over time")

    def counts(self, rows: Floats, paint: str, description: str) -> Markup:
        """The rows in each slot, before the periods in which anything was measured."""
        plot = Plot(self._axis(ticks=5), number_axis([max(3, rows.max())], zero=True, ticks=3))
        plot.boxes(self._measured, (0, plot.y.high), "measured")
        plot.boxes(_columns(rows > 0), (0, rows[rows > 0]), paint)
        return plot.svg(description, f"low {_slant(plot.x)}")

    def _lanes(self, scene: Scene) -> Markup:
        causes = scene.drawn[:MOST_LANES]
        if not causes:
            return Markup()
        plot = Plot(Axis(0, len(self.starts)), Axis(len(causes), 0))
        for lane, cause in enumerate(causes, start=1):
            rows, paint = self._rows(scene, cause), scene.paint(cause)
            plot.boxes(self._measured, (lane - 0.08, lane - 0.92), "measured")
            heights = 0.08 + 0.76 * rows[rows > 0] / (rows.max() or 1)
            plot.boxes(_columns(rows > 0), (lane - 0.08, lane - 0.08 - heights), paint, cause.id)
            plot.badge(0, lane - 0.5, cause.id, paint, dx=-16)
        return plot.svg("When each cause happens", "with-y", pixels=22 * len(causes))

    def _rows(self, scene: Scene, cause: Cause) -> Floats:
        """Its rows in each slot or, where it consists of missing ones, 1 for as long as it lasts."""
        if tally := scene.sample.tallies.get(cause.id):
            return self.sums(tally.seconds, tally.rows)
        if not cause.first_seen or not cause.last_seen:
            return np.zeros(len(self.starts))
        first, last = ((time - EPOCH).total_seconds() for time in (cause.first_seen, cause.last_seen))
        return ((self.starts + self.step > first) & (self.starts <= last)).astype(float)

    def _axis(self, ticks: int) -> Axis:
        slots, first = len(self.starts), self.starts[0]
        if self.has_cuts:
            return Axis(0, slots, self._ticks_between_cuts(ticks))
        even = time_axis(first, first + slots * self.step, ticks)
        return Axis(0, slots, tuple(((time - first) / self.step, label) for time, label in even.ticks))

    def _ticks_between_cuts(self, ticks: int) -> tuple[tuple[float, str], ...]:
        """Every day's beginning and, where there is room, the stretches' and round times."""
        slots = np.flatnonzero(~np.isnan(self.starts))
        times, room = self.starts[slots], len(self.starts) / (ticks + 1)
        marked: dict[float, str] = {}

        def mark(places: Ints, labelled: Floats, step: int, apart: float) -> None:
            for place in places:
                if all(abs(slots[place] - other) >= apart for other in marked):
                    marked[slots[place]] = time_label(labelled[place], step)

        midnights = times // DAY * DAY
        new_days = np.flatnonzero(np.diff(midnights, prepend=-np.inf))
        if len(new_days) > 1:
            mark(
                new_days, midnights, DAY if times[-1] - times[0] < 364 * DAY else 91 * DAY, len(self.starts) / MOST_DAYS
            )
        if len(new_days) <= ticks:
            mark(np.flatnonzero(np.diff(slots, prepend=-2) > 1), times, self.step, room)
            mark(np.flatnonzero(times % time_step(room * self.step / 2) == 0), times, self.step, room)
        return tuple(sorted(marked.items()))

    @cached_property
    def _measured(self) -> tuple[Ints, Ints]:
        """The first slot of each stretch that has rows, and the slot after it."""
        edges = np.flatnonzero(np.diff(self.sums(self.seconds, None) > 0, prepend=False, append=False))
        return edges[::2], edges[1::2]

    def _means(self, sample: Sample, values: Floats) -> Floats:
        assert sample.seconds is not None
        weights = sample.stands_for * (1 if sample.weight is None else sample.weight)
        totals = self.sums(sample.seconds, np.where(np.isnan(values), 0, weights))
        return self.sums(sample.seconds, np.nan_to_num(values) * weights) / np.where(totals > 0, totals, np.nan)

    def sums(self, seconds: Floats, values: Floats | None) -> Floats:
        """For each slot, of the values at these times."""
        return np.bincount(self.slots(seconds), values, len(self.starts) + 1)[:-1].astype(float)


def _slots(periods: Floats) -> Ints:
    apart = periods[1:] - periods[:-1]
    return np.concatenate([[0], np.where(apart > LONGEST_PAUSE + 1, 2, apart).cumsum()]).astype(np.intp)


def _slant(axis: Axis) -> str:
    """The class that sets an axis's labels upright, if they would run into each other."""
    places = axis.place([value for value, _ in axis.ticks])
    return "upright" if (np.diff(places) < 0.125).any() else ""


def _columns(slots: Mask) -> tuple[Floats, Floats]:
    lefts = np.flatnonzero(slots).astype(float)
    return lefts + 0.08, lefts + 0.92
