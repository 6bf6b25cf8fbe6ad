"""A rule of a comparison as a cause or an improvement: its evidence against its own past, its kind and its team."""

import math

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.advice import advise, outage
from netwhy.causes.assembly import FEWEST_TO_COMPARE
from netwhy.causes.comparison import Effect, Improvement
from netwhy.causes.comparison_wording import usual_text
from netwhy.causes.evidence import Difference, NormalRows
from netwhy.causes.study import ALL_ROWS, EXPECTED, OBSERVED, SECOND, Lead, Study, drawn
from netwhy.causes.terms import During, OneOf, Term, exact, rule_text
from netwhy.methods.compare.baseline import Baseline
from netwhy.methods.compare.conditions import BY_CONDITIONS, steps
from netwhy.methods.compare.intervals import side_means
from netwhy.methods.compare.overlap import APART
from netwhy.methods.compare.sides import IS_SECOND, Sides, category_scopes, mean_of, within

ROWS_DESCRIBED = 5000
_OFF_AIR = "Check that cell's alarms, power and radio unit, and whether it was locked or given another identity."


class Rule(Struct, frozen=True):
    """A change, for the worse or the better."""

    terms: tuple[Term, ...]
    own_rows: pl.Expr  # on both sides
    loss: float  # in quality; negative for an improvement
    nats: float
    of_conditions: bool = False
    effect: Effect | None = None
    reference: pl.Expr | None = None  # what its rows are held against, if not EXPECTED
    earlier: tuple[pl.Expr, ...] = ()  # the rows of the rules that go before it

    @property
    def rows(self) -> pl.Expr:
        return pl.all_horizontal(self.own_rows, *(~rows for rows in self.earlier))

    def has_scope(self, study: Study) -> bool:
        """Whether it names some of the first side's rows. A symptom or a period is held against them all."""
        evidence = {column.name for column in study.having("evidence")}
        return any(term.column not in evidence and not isinstance(term, During) for term in self.terms)


def described(baseline: Baseline, sides: Sides, rule: Rule) -> Lead:
    study = baseline.study
    first, second = _both_sides(baseline, rule)
    differences, description = _differences(baseline, rule, first, second)
    columns = {column.name: column for column in study.columns}
    terms = rule.terms if rule.effect else sides.within_second(rule.terms)
    in_rule = [columns[name] for term in terms for name in term.columns if name in columns]
    advice = advise(differences, in_rule, columns[study.kpi.name], of_elements=baseline.is_panel)
    radio = study.radio.kind_of(second, first) if study.radio and rule.loss > 0 and len(first) else None
    if radio and not rule.of_conditions and any(one.drives and one.column.aspect != "radio" for one in differences):
        radio = None  # its rows may differ in radio too, but something else is what acts
    lead = Lead(
        rule_text(terms) or ALL_ROWS,
        terms,
        bits=float(rule.nats) / math.log(2),
        kind=radio.kind if radio else None,
        description=" ".join(filter(None, [description, radio.sentence if radio else None])) or None,
        advice=radio.advice if radio else advice,
        cells=radio.cells if radio else [],
        shared_rows=0,
        shown=[one.evidence for one in differences],
    )
    if rule.of_conditions and rule.loss > 0 and not sides.column and (lost := _lost_cell(study, first)):
        said = f"{lost.text()} served here before, and is in no row now. {description}"
        return replace(lead, kind="off air", cells=[exact(lost.values[0])], description=said, advice=outage(_OFF_AIR))
    return lead


def _lost_cell(study: Study, first: pl.DataFrame) -> OneOf | None:
    """The cell that served a good part of these rows, if the second side came to their places and never saw it."""
    cells = [column.name for column in category_scopes(study.columns) if column.quantity == "cell"]
    for name in cells if study.scope("latitude") else ():
        for value, share in first[name].drop_nulls().value_counts(sort=True, normalize=True).head(3).iter_rows():
            term = OneOf(name, (value,))
            if share >= 1 / 3 and not within(study, IS_SECOND & term.selects()).parts.total(len):
                return term
    return None


def _both_sides(baseline: Baseline, rule: Rule) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A draw of its rows on each side. Where the first has too few, it is held against all that are there."""
    study = baseline.study
    first, second = (drawn(study.parts, ROWS_DESCRIBED, rule.rows & side) for side in (~IS_SECOND, IS_SECOND))
    if len(first) < FEWEST_TO_COMPARE and not rule.of_conditions:
        first = study.sample.filter(~IS_SECOND if study.sample[SECOND].not_().any() else ~rule.rows)
    return first, second


def _differences(
    baseline: Baseline, rule: Rule, first: pl.DataFrame, second: pl.DataFrame
) -> tuple[list[Difference], str | None]:
    """Its evidence, and a sentence on what sort of change it is."""
    study, way = baseline.study, "worse" if rule.loss > 0 else "better"
    if not rule.of_conditions or not baseline.model:
        normal = NormalRows(first, study.having("evidence", "condition"))
        symptoms = [term.column for term in rule.terms if any(term.column == c.name for c in study.having("evidence"))]
        differences = normal.differences(second, symptoms)
        if rule.effect:
            return differences, f"It is {way} since {rule.effect.column} was changed than like elements that were not."
        return differences, f"It is {way} in like conditions." if study.having("condition") else None
    total = mean_of(second, BY_CONDITIONS) - mean_of(first, BY_CONDITIONS)
    sizes = baseline.model.sizes(first, second, total)
    for place, test in enumerate(baseline.overlap.tests):
        if not test.is_place and (second[APART] == place).sum() > len(second) / 2:
            sizes[test.column] += mean_of(second, OBSERVED) - mean_of(second, BY_CONDITIONS)
    moved = [step for step in steps(sizes, first, second, study.columns) if step.size * study.kpi.sign * rule.loss < 0]
    moved = [step for step in moved[:2] if abs(step.size) >= 0.3 * abs(moved[0].size)]
    leading, unmatched = [step.column for step in moved], pl.lit(0.0).alias(EXPECTED)
    normal = NormalRows(first.with_columns(unmatched), study.having("condition"))
    differences = normal.differences(second.with_columns(unmatched), leading)
    said = [f"{step.column} is {usual_text(step.second)} against {usual_text(step.first)}" for step in moved]
    return [replace(one, drives=one.column.name in leading) for one in differences], (
        f"Its conditions are {way}" + f": {' and '.join(said)}" * bool(said) + "."
    )


def improvement(baseline: Baseline, sides: Sides, rule: Rule) -> Improvement:
    lead = described(baseline, sides, rule)
    values = {"observed": pl.col(OBSERVED), "expected": pl.col(EXPECTED) if rule.reference is None else rule.reference}
    rows, (_, second) = side_means(within(baseline.study, rule.rows), values)
    return Improvement(
        rule=lead.rule,
        terms=lead.terms,
        rows=rows[1],
        observed=second["observed"],
        expected=second["expected"],
        description=lead.description,
        evidence=lead.shown or [],
    )
