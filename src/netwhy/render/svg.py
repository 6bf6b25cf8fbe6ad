"""Inline SVG that fits any width without scaling its text.

Marks are drawn on a square grid that is stretched over the plot, with strokes that keep their width; a dot is a
stroke without length. Text is placed by percentages. Colour and size come from classes, as the page's security
policy allows no `style` attribute.
"""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup, escape
from msgspec import Struct, field
from numpy.typing import ArrayLike

from netwhy.render.axes import Axis
from netwhy.render.text import clipped
from netwhy.stats.robust import Floats

GRID = 1000
_DOT_GRID = 4  # dots nearer to each other than this are drawn once


def tag(name: str, *content: object, **attributes: object) -> Markup:
    """An element. All but Markup is escaped; `class_` gives `class`, `data_x` gives `data-x`, and None nothing.

    >>> print(tag("text", "a < b", class_="note", x=None))
    <text class="note">a &lt; b</text>
    """
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{''.join(map(escape, content))}</{name}>")


def along(share: float) -> str:
    return f"{100 * share:.4g}%"


def bar(pieces: Sequence[tuple[float, str]], class_: str = "meter") -> Markup:
    """A bar of pieces, each a share of the width and a class or a #colour. The text beside it must say the same."""
    start, drawn = 0.0, []
    for share, paint in pieces:
        if share > 0:
            colour = {"class_": "tinted", "color": paint} if paint.startswith("#") else {"class_": paint}
            drawn.append(tag("rect", x=along(start), width=along(share), height="100%", **colour))
            start += share
    return tag("svg", *drawn, class_=class_, aria_hidden="true")


class Plot(Struct):
    """Marks in the data's units, later ones on top. `paint` is a class; a mark with a `cause` can be highlighted."""

    x: Axis
    y: Axis = field(default_factory=Axis)
    _marks: list[Markup] = field(default_factory=list)
    _labels: list[Markup] = field(default_factory=list)

    def dots(self, xs: ArrayLike, ys: ArrayLike, paint: str, cause: int | None = None) -> None:
        points = self._points(xs, ys)
        points = points[np.isfinite(points).all(axis=1)]
        cells = np.rint(points / _DOT_GRID).astype(int) @ (GRID, 1)
        points = points[np.sort(np.unique(cells, return_index=True)[1])]
        layers = 1 + min(3, len(points) // 200)  # a path is as pale where it overlaps itself; several show density
        paths = [tag("path", d=_joined("M%d %dh.01", points[layer::layers])) for layer in range(layers)]
        self._marks.append(tag("g", *paths, class_=f"dots {paint}", data_cause=cause))

    def line(self, xs: ArrayLike, ys: ArrayLike, paint: str, cause: int | None = None) -> None:
        """NaN breaks the line."""
        runs = _runs(self._points(xs, ys))
        self._path("".join(f"M{_joined('%d %d ', run)}h.01" for run in runs), f"line {paint}", cause)

    def band(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, paint: str, cause: int | None = None) -> None:
        """The area between two lines; NaN breaks it."""
        runs = _runs(np.hstack([self._points(xs, lows), self._points(xs, highs)]))
        outlines = (np.vstack([run[:, :2], run[::-1, 2:]]) for run in runs)
        self._path("".join(f"M{_joined('%d %d ', outline)}z" for outline in outlines), f"area {paint}", cause)

    def boxes(
        self,
        xs: tuple[ArrayLike, ArrayLike],
        ys: tuple[ArrayLike, ArrayLike],
        paint: str,
        cause: int | None = None,
    ) -> None:
        """Rectangles, from the first to the second of `xs` and of `ys`. Each is an array, or one value for all."""
        left, right, bottom, top = np.broadcast_arrays(*map(np.atleast_1d, (*xs, *ys)))
        corners = np.hstack([self._points(left, bottom), self._points(right, top)])
        corners = corners[np.isfinite(corners).all(axis=1)]
        self._path(_joined("M%d %dH%dV%dH%dz", corners[:, [0, 1, 2, 3, 0]]), f"area {paint}", cause)

    def text(self, x: float, y: float, text: str, paint: str = "", *, dx: int = 0, dy: int = 0) -> None:
        """`dx` and `dy` shift it in pixels. The classes `middle` and `end` align it."""
        self._labels.append(tag("text", text, **self._at(x, y), dx=dx or None, dy=dy or None, class_=paint or None))

    def badge(self, x: float, y: float, cause: int, paint: str, *, dx: int = 0, dy: int = 0) -> None:
        """A cause's number on a disc of its colour."""
        disc = tag("circle", cx=dx, cy=dy, r=9 if cause < 100 else 12), tag("text", cause, x=dx, y=dy)
        self._labels.append(tag("svg", *disc, **self._at(x, y), class_=f"pin {paint}", data_cause=cause))

    def svg(
        self, description: str, shape: str = "", *, x_label: str = "", y_label: str = "", pixels: int | None = None
    ) -> Markup:
        """`description` is for screen readers. The classes in `shape`, or else `pixels`, give the plot its height."""
        grid, ticks = "", []
        for place, label in self.x.placed_ticks():
            grid += f"M{GRID * place:.0f} 0V{GRID}"
            ticks.append(
                tag("text", label, x=along(place), y="100%", dy=12, class_="x end" if place > 0.97 else "x middle")
            )
        for height, label in self.y.placed_ticks():
            place = 1 - height
            grid += f"M0 {GRID * place:.0f}H{GRID}"
            ticks.append(tag("text", label, x=-6, y=along(place), class_="end"))
        marks = tag(
            "svg",
            tag("path", d=grid, class_="grid"),
            *self._marks,
            viewBox=f"0 0 {GRID} {GRID}",
            preserveAspectRatio="none",
        )
        return tag(
            "div",
            tag("p", clipped(y_label, 60), class_="y-label") if y_label else "",
            tag("svg", marks, *ticks, *self._labels, role="img", aria_label=description, height=pixels),
            tag("p", clipped(x_label, 60), class_="x-label") if x_label else "",
            class_=f"plot {shape}{' with-y' * bool(self.y.ticks)}{' with-x' * bool(self.x.ticks)}",
        )

    def _points(self, xs: ArrayLike, ys: ArrayLike) -> Floats:
        return np.rint(GRID * np.array([self.x.place(xs), 1 - self.y.place(ys)]).T)

    def _at(self, x: float, y: float) -> dict[str, str]:
        return {"x": along(float(self.x.place(x))), "y": along(1 - float(self.y.place(y)))}

    def _path(self, outline: str, paint: str, cause: int | None) -> None:
        self._marks.append(tag("path", d=outline, class_=paint, data_cause=cause))


def _joined(pattern: str, rows: Floats) -> str:
    return pattern * len(rows) % tuple(rows.astype(int).ravel().tolist())


def _runs(rows: Floats) -> list[Floats]:
    """The stretches between gaps."""
    known = np.flatnonzero(np.isfinite(rows).all(axis=1))
    if len(known) == len(rows) > 0:
        return [rows]
    return [rows[run] for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(run)]
