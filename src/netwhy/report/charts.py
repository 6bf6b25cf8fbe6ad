"""The pictures that every method has: the shortfall, observed against expected, evidence and curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from netwhy.causes.cause import PERCENTILES, Account, Cause, Evidence
from netwhy.causes.study import Curve
from netwhy.causes.terms import During, rule_text
from netwhy.causes.wording import condition_shares, unexplained_share
from netwhy.render.axes import Axis, log_axis, number_axis
from netwhy.render.svg import Plot, along, bar, tag
from netwhy.render.text import clipped, figure, percent
from netwhy.report.sample import scope_terms
from netwhy.report.scene import Scene
from netwhy.report.timeline import Timeline
from netwhy.report.wording import shortfall_shares
from netwhy.stats.frames import lots
from netwhy.stats.robust import Floats, distinct, quantiles

MOST_CURVES, MOST_LEVELS = 12, 6
LETTERS_ACROSS = 155  # of a bar's labels, on the narrowest screen that shows them
FEW_LEVELS = 12
WIDEST_RATIO = 5000  # a value so many times smaller than the greatest is drawn as zero
_BOX = [PERCENTILES.index(percentile) for percentile in (5, 25, 50, 75, 95)]


def shortfall(scene: Scene, account: Account) -> Markup:
    """The whole shortfall as a bar and, magnified below it, the part that conditions do not explain."""
    whole = [_Piece(share, paint, name, percent(share)) for paint, name, share in shortfall_shares(scene.section)]
    if kinds := condition_shares(account):  # the first piece is the conditions'
        scale = whole[0].share / sum(share for _, share in kinds)
        whole[:1] = [_Piece(share * scale, "normal", kind, percent(share)) for kind, share in kinds]
    whole_bar = _divided(whole, "How the shortfall divides", "whole")
    loss = account.causes + account.unexplained
    if not any(cause.cost.share for cause in scene.drawn):
        return whole_bar
    pieces = [_Piece(c.cost.share, scene.paint(c), c.name or c.rule, str(c.id), c.id) for c in scene.drawn]
    caused = sum(cause.cost.share for cause in scene.section.causes)
    pieces.append(_Piece(caused - sum(piece.share for piece in pieces), "further", "smaller causes"))
    pieces.append(_Piece(unexplained_share(scene.section), "unexplained", "unexplained"))
    loss_bar = _divided(pieces, "Each cause's share of the loss", "parts")
    if not account.conditions:
        return loss_bar
    lens = Plot(Axis())
    lens.band([0, account.conditions / (account.conditions + loss), 1], [0, 0, 0], [0, 1, 1], "lens")
    lens.text(1, 0.45, "the loss, by cause", "end", dx=-6)
    return whole_bar + lens.svg("The loss is magnified below", pixels=22) + loss_bar


class _Piece(NamedTuple):
    share: float
    paint: str
    name: str
    number: str = ""
    cause: int | None = None


def _divided(pieces: Sequence[_Piece], description: str, class_: str) -> Markup:
    """A bar whose pieces bear as much of their number and name as fits."""
    start, drawn = 0.0, []
    for share, paint, name, number, cause in (piece for piece in pieces if piece.share > 1e-4):
        letters = int(LETTERS_ACROSS * share) - len(number) - 3
        label = tag(
            "text",
            number if share > 0.02 * len(number) else "",
            tag("tspan", clipped(name, letters), dx=9 if number else None) if letters >= min(len(name), 10) else "",
            x=min(10, round(200 * share)),
            y="50%",
        )
        content = tag("title", f"{clipped(name, 200)}: {percent(share)}"), tag("rect", width="100%", height="100%")
        drawn.append(tag("svg", *content, label, x=along(start), width=along(share), class_=paint, data_cause=cause))
        start += share
    return tag("svg", *drawn, class_=f"divided {class_}", role="img", aria_label=description)


class Fix(NamedTuple):
    """The chart of a fixed cause."""

    where: str  # the rule of the rows that it shows; empty for all rows
    chart: Markup
    step: str | None  # None without times
    with_earlier: bool


def fix(scene: Scene, cause: Cause) -> Fix | None:
    """The KPI where a cause was, beside what it would be had the cause stayed as it was found."""
    rows, kpi = scene.sample.scopes.get(cause.id), scene.section.kpi
    if rows is None or np.isnan(rows.expected).all():
        return None
    terms = scope_terms(cause, scene.section.columns)
    was, earlier = cause.earlier, None
    if was and terms and all(term in terms or isinstance(term, During) for term in cause.terms):
        by_ratio = was.expected > 0 and not kpi.decibels
        earlier = (
            rows.expected * was.observed / was.expected if by_ratio else rows.expected + was.observed - was.expected
        )
    if rows.seconds is not None and (timeline := Timeline.over(rows.seconds, most=60)):
        return Fix(rule_text(terms), timeline.means(scene, rows, earlier), timeline.step_text, earlier is not None)
    bars = {"as it was": earlier, "now": rows.observed, "expected": rows.expected}
    means = [(name, float(np.nanmean(values))) for name, values in bars.items() if values is not None]
    return Fix(rule_text(terms), ranking(means), None, earlier is not None)


def distributions(evidence: Evidence, paint: str) -> Markup:
    """A column in a cause's rows, above the same in normal rows: box plots, or bars for a category's shares."""
    description = f"{evidence.column} in these rows and in normal ones"
    lanes = (0.74, paint), (0.26, "usual")
    if not evidence.percentiles:
        shares = evidence.value is not None
        ends = [evidence.typical, evidence.usual]
        plot = Plot(Axis(0, 1, ((0, "0"), (0.5, "50%"), (1, "100%"))) if shares else number_axis(ends, zero=True))
        for (y, colour), end in zip(lanes, ends, strict=True):
            plot.boxes((0, end), (y - 0.16, y + 0.16), colour)
        return plot.svg(description, pixels=36)
    both = np.array([evidence.percentiles, evidence.usual_percentiles])[:, _BOX]
    plot = Plot(number_axis(both, may_log=both.min() > 0))
    for (y, colour), (least, lower, middle, upper, most) in zip(lanes, both, strict=True):
        plot.line([least, most], [y, y], colour)
        plot.boxes((lower, upper), (y - 0.16, y + 0.16), colour)
        plot.line([middle, middle], [y - 0.19, y + 0.19], "observed")
    return plot.svg(description, pixels=36)


def curves(all_curves: Sequence[Curve]) -> list[tuple[str, Markup]]:
    """Each condition's name and picture, all on one scale so that their strengths can be compared."""
    shown = [curve for curve in all_curves if curve.at][:MOST_CURVES]
    values = [value for curve in shown for value in curve.expected]
    axis = number_axis(values, zero=bool(values) and 0 < min(values) < max(values) / 2)
    return [(curve.column, _levels(curve) if isinstance(curve.at[0], str) else _line(curve, axis)) for curve in shown]


def _line(curve: Curve, axis: Axis) -> Markup:
    plot = Plot(number_axis(curve.at), axis)
    plot.line(curve.at, curve.expected, "curve")
    return plot.svg(f"Expected KPI by {curve.column}", "low")


def _levels(curve: Curve) -> Markup:
    """The best and the worst values of a category."""
    levels = sorted(zip(curve.expected, map(str, curve.at), strict=True), reverse=True)
    if len(levels) > MOST_LEVELS:
        levels = levels[: MOST_LEVELS // 2] + levels[-MOST_LEVELS // 2 :]
    return ranking([(name, value) for value, name in levels])


def ranking(scores: Sequence[tuple[str, float]]) -> Markup:
    """Names with their figures and a bar for each."""
    most = max(abs(score) for _, score in scores) or 1
    rows = [
        tag(
            "tr", tag("th", clipped(name, 60)), tag("td", bar([(abs(score) / most, "curve")])), tag("td", figure(score))
        )
        for name, score in scores
    ]
    return tag("table", *rows, class_="ranking")


def observed_against_expected(scene: Scene, shape: str) -> Markup:
    kpi, observed, expected = scene.section.kpi, scene.sample.observed, scene.sample.expected
    known = expected[~np.isnan(expected)]
    y = number_axis(_ends(np.r_[observed, known], 0.001), may_log=not kpi.ceiling)
    if len(distinct(known)) <= 1:
        return _against_one_value(scene, y, known)
    x = (log_axis if y.log and known.max() > 0 else number_axis)(_ends(known, 0.003))
    plot = Plot(x, y)
    scene.scatter(plot, spread_out(expected, x), observed)
    diagonal = x.value(np.linspace(0, 1, 60))
    plot.line(diagonal, np.where((diagonal >= y.low) & (diagonal <= y.high), diagonal, np.nan), "thin observed")
    side = "above" if kpi.lower_is_better else "below"
    description = f"Observed against expected {kpi.name}"
    return plot.svg(description, shape, x_label="expected →", y_label=f"↑ observed; worse {side} the line")


def spread_out(values: Floats, axis: Axis, seed: int = 0) -> Floats:
    """Values that take only a few levels, moved a little apart so that their rows do not hide each other."""
    if len(distinct(values)) > FEW_LEVELS:
        return values
    return axis.value(axis.place(values) + 0.07 * _jitter(len(values), seed))


def _against_one_value(scene: Scene, axis: Axis, expected: Floats) -> Markup:
    """Without conditions every row has the same expectation, so each cause gets a lane instead."""
    lanes = np.full(len(scene.sample.observed), 0.5)
    plot = Plot(axis, Axis(len(scene.drawn) + 1, 0))
    plot.text(axis.low, 0.5, "others", "end", dx=-4)
    for lane, cause in enumerate(scene.drawn, start=1):
        lanes[scene.rows_of(cause)] += lane
        plot.badge(axis.low, lane + 0.5, cause.id, scene.paint(cause), dx=-18)
    scene.scatter(plot, scene.sample.observed, lanes + 0.6 * _jitter(len(lanes)))
    for value in expected[:1]:
        plot.line([value, value], [0, plot.y.low], "thin observed")
        plot.text(value, 0, f"expected: {figure(value)}", "middle", dy=-8)
    height = int(np.clip(60 * plot.y.low, 120, 360))
    return plot.svg(f"Observed {scene.section.kpi.name} by cause", "with-y headed", x_label="observed →", pixels=height)


def _ends(values: Floats, share: float) -> Floats:
    """The range without its extremes, and the least value above zero, where a logarithmic axis would start."""
    low, high = quantiles(values, [share, 0.999])
    positive = values[values > 0]
    least = quantiles(positive, [share])[0] if len(positive) else low
    if least < high / WIDEST_RATIO:
        return np.array([min(0, low), high / WIDEST_RATIO, high])
    return np.array([low, least, high])


def _jitter(count: int, seed: int = 0) -> Floats:
    """Between -0.5 and 0.5, and the same in every run."""
    return np.asarray(lots(np.arange(seed * count, (seed + 1) * count, dtype=np.uint64)) - 0.5, float)
