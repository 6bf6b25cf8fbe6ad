"""A comparison and an explanation in words, the same in the terminal and on the page."""

from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.comparison import Effect, Explanation, Gap, Improvement, Interval, Rank, Step, Touch
from netwhy.causes.terms import moment
from netwhy.columns import Kpi
from netwhy.render.text import count, figure, percent

STEPS_SHOWN = 4
_TYPICAL = {"the other rows": "the network's typical", "the model": "the model's typical", "its own past": "its usual"}


class Part(Struct, frozen=True):
    """A line in the table of how a difference divides."""

    name: str
    size: float | None  # None where it cannot be told
    remark: str = ""
    is_detail: bool = False  # a part of the part above it


def signed(value: float) -> str:
    """
    >>> signed(2.5), signed(-0.031), signed(0)
    ('+2.5', '-0.031', '0')
    """
    return f"{'+' if value > 0 else '-' if value < 0 else ''}{figure(abs(value))}"


def interval_text(interval: Interval) -> str:
    return f"95% interval {signed(interval[0])} to {signed(interval[1])}"


def difference_text(value: float, base: float, kpi: Kpi) -> str:
    """Such as "-106 (-45%)". A share or a level in decibels has no percentage."""
    if kpi.decibels or kpi.ceiling or base <= 0 or value < 0:
        return signed(value - base) + " dB" * kpi.decibels
    return f"{signed(value - base)} ({'-' if value < base else '+'}{percent(abs(value / base - 1))})"


def usual_text(value: float | str | None) -> str:
    return figure(value) if isinstance(value, float) else value or "unknown"


def gap_verdict(gap: Gap, kpi: Kpi) -> tuple[str, str]:
    """The result in a sentence, and those that follow it. A change that was made comes first."""
    means = f"{figure(gap.second.mean)} for {gap.second.name}, against {figure(gap.first.mean)} for {gap.first.name}"
    size = f"{difference_text(gap.second.mean, gap.first.mean, kpi)}, with a {interval_text(gap.interval)}"
    if gap.differs:
        said = f"{kpi.name} is {'better' if kpi.sign * gap.total > 0 else 'worse'}: {means}.", f"The gap is {size}."
    else:
        said = f"{kpi.name} does not differ beyond chance: {means}.", f"The gap is {size}."
    if not gap.effects:
        return said
    first, rest = effect_text(gap.effects[0], kpi)
    return first, " ".join(
        [rest, *(" ".join(effect_text(one, kpi)) for one in gap.effects[1:]), "Over all rows,", *said]
    )


def effect_text(effect: Effect, kpi: Kpi) -> tuple[str, str]:
    outcome = {"helped": "helped", "harmed": "did harm", "unclear": "had no clear effect"}[effect.outcome]
    size = difference_text(effect.observed, effect.expected, kpi)
    since = f" since {moment(effect.since)}" if effect.since else ""
    return (
        f"Changing {effect.column} {effect.change} {outcome}: {size} in {kpi.name}.",
        f"The {count(effect.changed, 'changed element')} ({effect.element}) had {figure(effect.observed)}{since}. "
        f"Going by {count(effect.controls, 'like one')} left alone, they would have had {figure(effect.expected)} "
        f"({interval_text(effect.interval)}).",
    )


def gap_parts(gap: Gap) -> list[Part]:
    """Nothing where there is nothing to divide, as against a forecast."""
    if not gap.by_condition and not gap.mix and gap.compared:
        return []
    shifts = [
        Part(one.rule, one.size, f"its share is {percent(one.second)} against {percent(one.first)}", is_detail=True)
        for one in gap.shifts
        if abs(gap.mix) > 0.1 * abs(gap.total)
    ]
    like = Part("like for like", gap.like_for_like, interval_text(gap.like_for_like_interval))
    parts = [
        *([Part("conditions", gap.conditions), *_steps(gap.by_condition, gap.total)] if gap.by_condition else []),
        Part("mix of scopes", gap.mix),
        *shifts,
        like if gap.compared else Part("like for like", None, "cannot be told: the sides have nothing in common"),
    ]
    return _rounded(parts)


def _steps(steps: list[Step], total: float, is_detail: bool = True) -> list[Part]:
    """The larger ones, and the rest as one."""
    least = 0.02 * max([abs(total), *(abs(step.size) for step in steps)])
    shown = [step for step in steps[:STEPS_SHOWN] if abs(step.size) > least]
    parts = [Part(s.column, s.size, f"{usual_text(s.second)} against {usual_text(s.first)}", is_detail) for s in shown]
    rest = steps[len(shown) :]
    name = rest[0].column if len(rest) == 1 else count(len(rest), "other condition" if shown else "condition")
    return parts + [Part(name, sum(step.size for step in rest), "", is_detail)] * bool(
        rest and (shown or not is_detail)
    )


def judged_name(gap: Gap) -> str:
    return (gap.second if gap.judged == "second" else gap.first).name


def improvement_text(improvement: Improvement, kpi: Kpi) -> str:
    size = difference_text(improvement.observed, improvement.expected, kpi)
    means = f"{figure(improvement.observed)} against {figure(improvement.expected)}"
    return f"{count(improvement.rows, 'row')}, {means}: {size}"


def explanation_verdict(explanation: Explanation, kpi: Kpi) -> tuple[str, str]:
    own, typical = figure(explanation.own), figure(explanation.typical)
    usual = _TYPICAL[explanation.against]
    below = kpi.sign * (explanation.own - explanation.typical) < 0
    state = {
        "worse": "is worse than typical" if below else "is worse than it should be",
        "better": "is fine, and better than typical",
        "fine": "is fine",
        "unsure": "may be worse than typical, but its rows are too few to tell",
    }[explanation.verdict]
    size = difference_text(explanation.own, explanation.typical, kpi)
    said = [f"The gap is {size}, with a {interval_text(explanation.interval)}, over {count(explanation.rows, 'row')}."]
    missing = sum(touch.missing for touch in explanation.by_cause)
    said += [f"It has no value for {count(missing, 'further row')}."] * bool(missing)
    said += [_rank_text(explanation.rank)] if explanation.rank else []
    if explanation.changed_at and explanation.before_and_after:
        before, after = map(figure, explanation.before_and_after)
        said.append(f"About {moment(explanation.changed_at)} it went from {before} to {after}.")
    return f"{explanation.about} {state}: {kpi.name} is {own}, against {usual} {typical}.", " ".join(said)


def _rank_text(rank: Rank) -> str:
    if rank.peers is None:
        shares = [percent((rank.among - own) / (rank.among - 1)) for own in (rank.place, rank.place_given_conditions)]
        return (
            f"It is worse than {shares[0]} of the other rows"
            + f", and than {shares[1]} given conditions" * (shares[0] != shares[1])
            + "."
        )
    among = f"{rank.among:,} values of {rank.peers}"
    given = f", and {_place(rank.place_given_conditions, rank.among)} given its conditions"
    return f"Among {among} it is {_place(rank.place, rank.among)}{given * (rank.place != rank.place_given_conditions)}."


def _place(place: int, among: int) -> str:
    """
    >>> _place(1, 40), _place(12, 40), _place(39, 40)
    ('the worst', 'the 12th worst', 'the 2nd best')
    """
    number, end = min((place, "worst"), (among + 1 - place, "best"))
    suffix = "th" if 10 <= number % 100 <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"the {end}" if number == 1 else f"the {number:,}{suffix} {end}"


def _held_text(touch: Touch) -> str:
    return f"in {touch.rows:,} of its rows" if touch.rows else f"{count(touch.missing, 'row')} without a value"


def explanation_parts(explanation: Explanation) -> list[Part]:
    causes = [
        Part(f"cause {touch.cause}", touch.size, _held_text(touch)) for touch in explanation.by_cause[:STEPS_SHOWN]
    ]
    if rest := explanation.by_cause[STEPS_SHOWN:]:
        causes.append(Part(count(len(rest), "other cause"), sum(touch.size for touch in rest)))
    conditions = _steps(explanation.by_condition, explanation.own - explanation.typical, is_detail=False)
    return _rounded([*conditions, *causes, Part("unexplained", explanation.unexplained)])


def _rounded(parts: list[Part]) -> list[Part]:
    """What is under a thousandth of the largest part is shown as 0."""
    least = 1e-3 * max(abs(part.size or 0) for part in parts)
    return [replace(part, size=0) if part.size and abs(part.size) < least else part for part in parts]


def no_cause(gap: Gap | None) -> str:
    if gap is None:
        return "No cause touches it."
    if not gap.compared:
        return "No cause can be named, since no rows are alike."
    return f"No cause: nowhere is {judged_name(gap)} worse by a tenth or more, beyond chance."


def causes_title(gap: Gap | None) -> str:
    return f"Where {judged_name(gap)} is worse, the costliest first" if gap else "The causes that touch it"


def improvements_title(gap: Gap) -> str:
    return f"Where {judged_name(gap)} is better"
