"""What the pictures of one section are drawn from, and how a method adds pictures of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from netwhy.causes.cause import Cause
from netwhy.causes.summary import SectionSummary
from netwhy.causes.wording import urgency
from netwhy.render.svg import Plot
from netwhy.report.sample import Sample
from netwhy.stats.robust import Floats, Ints, Mask

COLOURS = 12  # people with any colour vision tell the first six apart; causes beyond all share one more
MOST_LISTED = 40


class Pictures:
    """What a method draws of its `Judgement.detail`, which is `scene.sample.detail`. This one draws nothing."""

    heading = ""  # of `for_section`, for the link to it
    detail_type: Any = None  # plain data and arrays of floats: it is saved in pictures.json

    def for_cause(self, scene: "Scene", cause: Cause) -> Markup:
        """A figure on a cause's card."""
        return Markup()

    def for_section(self, scene: "Scene") -> Markup:
        """What follows the cards."""
        return Markup()

    def files(self, scene: "Scene") -> dict[str, str]:
        """Texts to write beside the report, by file name."""
        return {}


class Scene:
    """`dots` is about how many rows a picture may show, and `number` the section's place in the summary."""

    def __init__(self, section: SectionSummary, sample: Sample, pictures: Pictures, dots: int, number: int = 1) -> None:
        self.section, self.sample, self.pictures, self.dots = section, sample, pictures, dots
        self.number = number
        self.listed = sorted(section.causes, key=urgency)[:MOST_LISTED]
        self.drawn = [cause for cause in self.listed if cause.occurs]
        self.paints = {cause.id: f"c{place}" for place, cause in enumerate(self.drawn[:COLOURS], start=1)}

    def paint(self, cause: Cause) -> str:
        """The class that gives a cause its colour."""
        return self.paints.get(cause.id, "further" if cause.occurs else "normal")

    def rows_of(self, cause: Cause) -> Mask:
        return np.equal(self.sample.cause, cause.id)

    def scatter(self, plot: Plot, xs: Floats, ys: Floats) -> None:
        """Draw the rows as dots: normal ones at the back, then causes that share a colour, small ones foremost."""
        for rows, paint, cause in self._layers():
            if len(rows):
                plot.dots(xs[rows], ys[rows], paint, cause)

    def _layers(self) -> Iterator[tuple[Ints, str, int | None]]:
        each = max(20, self.dots // 2 // max(4, len(self.drawn)))
        free, abnormal = np.isnan(self.sample.cause), self.sample.anomaly == 1
        yield few(free & ~abnormal, self.dots // 2), "normal", None
        yield few(free & abnormal, each), "unexplained", None
        for cause in sorted(self.drawn, key=lambda cause: (cause.id in self.paints, -cause.rows)):
            yield few(self.rows_of(cause), each), self.paint(cause), cause.id


def few(rows: Mask, most: int) -> Ints:
    """A fair draw of at most so many of these rows of a sample."""
    return np.flatnonzero(rows)[:most]
