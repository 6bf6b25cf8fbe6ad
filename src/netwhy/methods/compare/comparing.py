"""A comparison from end to end: the gap, the changes that were made, and the rules for what got worse or better."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.assembly import assemble
from netwhy.causes.cause import Findings
from netwhy.causes.comparison import Effect
from netwhy.causes.matching import same_cause
from netwhy.causes.study import ANOMALY, CAUSE, EXPECTED, OBSERVED, REFERENCE, SCORE, TRIALS, Judgement, Study
from netwhy.causes.terms import rule_selects
from netwhy.causes.whereabouts import located
from netwhy.columns import Column
from netwhy.columns.kpi import Scale
from netwhy.methods.compare.baseline import Baseline, fit_baseline
from netwhy.methods.compare.changes import MOST_CHANGES, ChangeSearch
from netwhy.methods.compare.describing import Rule, described, improvement
from netwhy.methods.compare.effects import Rollout, effect_of, rollouts
from netwhy.methods.compare.gap import gap_of
from netwhy.methods.compare.intervals import side_means
from netwhy.methods.compare.losses import LEAST_LOSS, Losses
from netwhy.methods.compare.overlap import APART
from netwhy.methods.compare.remarks import remarks
from netwhy.methods.compare.sides import IS_SECOND, Amount, Sides, Ticks, within
from netwhy.methods.compare.significance import FreeRows
from netwhy.search.axes import Axis, Cycle, scope_axes
from netwhy.stats.frames import numbers

METHOD = "compare"
ABNORMAL = 4  # standard deviations


def compare(study: Study, sides: Sides) -> Findings:
    """The study's rows have SECOND."""
    ticks = Ticks.of(study)
    study = _with_single_trials(ticks.added_to(study))
    made = [] if sides.reference else rollouts(study, sides.column)
    study = replace(study, columns=[_as_setting(column, made) for column in study.columns])
    effects = [(rollout, effect) for rollout in made if (effect := effect_of(study, rollout, made))]
    settings = {rollout.column for rollout in made}
    baseline = fit_baseline(study, sides, ticks, unmatched=settings)
    rules = _rules(baseline, sides, effects)
    worse, better = [rule for rule in rules if rule.loss > 0], [rule for rule in rules if rule.loss < 0]
    gap = gap_of(baseline, sides)
    improvements = [improvement(baseline, sides, rule) for rule in better]
    improvements.sort(key=lambda one: -one.rows * abs(one.observed - one.expected))
    gap = replace(gap, improvements=improvements, effects=[effect for _, effect in effects])
    findings = _findings(baseline, sides, worse)
    notes = remarks(baseline, sides, gap, settings, findings.judged)
    notes += [f"The search stopped at {MOST_CHANGES} rules; there may be more."] * (
        max(map(len, (worse, better))) >= MOST_CHANGES
    )
    return replace(findings, gap=gap, notes=notes)


def _with_single_trials(study: Study) -> Study:
    """A KPI that is passed or failed is a ratio of counts too, with one trial in each row."""
    if TRIALS in study.sample.columns or not study.sample[OBSERVED].is_in([0.0, 1.0]).all():
        return study
    one = pl.lit(1.0).alias(TRIALS)
    return replace(
        study, parts=study.parts.map(lambda frame: frame.with_columns(one)), sample=study.sample.with_columns(one)
    )


def _as_setting(column: Column, made: Sequence[Rollout]) -> Column:
    if all(column.name != rollout.column for rollout in made):
        return column
    return replace(column, role="scope", kind="category", reason="it was changed on some elements")


def _rules(baseline: Baseline, sides: Sides, effects: Sequence[tuple[Rollout, Effect]]) -> list[Rule]:
    """In the order in which they take rows: changes that were made, rules, and last what holds of all rows."""
    study = baseline.study
    scale = Scale.fit(study.kpi, numbers(study.sample[OBSERVED])).unfloored()
    made = [_made(study, rollout, effect) for rollout, effect in effects if effect.outcome != "unclear"]
    others = pl.all_horizontal(rule_selects(()), *(~(IS_SECOND & rule.rows) for rule in made))

    def searched(losses: Losses, among: pl.Expr, of_conditions: bool) -> list[Rule]:
        free, evidence = FreeRows(baseline, losses, among & others), [] if of_conditions else study.having("evidence")
        search = ChangeSearch(free, losses, _axes(baseline, sides, not of_conditions), evidence)
        return [
            Rule(one.terms, free.on_either_side(one.terms) & among, sign * one.loss, one.nats, of_conditions)
            for sign, changes in zip((1, -1), search.changes(), strict=True)
            for one in changes
        ]

    def followed(rule: Rule) -> Rule | None:
        """Worse conditions count only where the KPI has followed them. Its rows are held to what they had."""
        rows, means = side_means(within(study, rule.rows), {"kpi": pl.col(OBSERVED)})
        before, after = scale.quality(np.array([side["kpi"] for side in means]))
        has_followed = all(rows) and (before - after) * np.sign(rule.loss) >= LEAST_LOSS
        return replace(rule, reference=pl.lit(means[0]["kpi"])) if has_followed else None

    def is_only_spared(rule: Rule) -> bool:
        """Where all rows have lost, the search finds those that lost less. They are no improvement."""
        _, (_, second) = side_means(within(study, rule.rows), {"kpi": pl.col(OBSERVED), "due": pl.col(EXPECTED)})
        observed, expected = scale.quality(np.array([second["kpi"], second["due"]]))
        return bool(observed - expected < LEAST_LOSS / 2)

    found = searched(baseline.like_for_like, pl.col(APART).is_null(), of_conditions=False)
    found = [rule for rule in found if rule.loss > 0 or not is_only_spared(rule)]
    found += searched(baseline.of_conditions, ~baseline.overlap.elsewhere, True) if baseline.of_conditions else []
    rules = list(made)
    for rule in sorted(found, key=lambda rule: (not rule.terms, rule.of_conditions)):
        # Of two rules for the same rows, the one that does more speaks for both.
        rivals = (one for one in found if one.of_conditions != rule.of_conditions and one.loss * rule.loss > 0)
        if not any(abs(one.loss) > abs(rule.loss) and same_cause(rule.terms, one.terms) for one in rivals):
            taken = [one for one in rules if one.terms and (one.loss * rule.loss > 0 or not rule.terms)]
            rule = replace(rule, earlier=tuple(one.own_rows & (IS_SECOND | one.has_scope(study)) for one in taken))
            rules += filter(None, [followed(rule) if rule.of_conditions else rule])
    return rules


def _made(study: Study, rollout: Rollout, effect: Effect) -> Rule:
    """The rows since a change, held against what they would have been without it."""
    elements, setting = (term.selects().fill_null(False) for term in rollout.terms)
    only_there = not study.sample.select((setting & ~elements).any()).item()
    _, (_, second) = side_means(within(study, elements & setting), {"expected": pl.col(EXPECTED)})
    top = study.kpi.ceiling or np.inf
    reference = (pl.col(EXPECTED) + (effect.expected - second["expected"])).clip(upper_bound=top)
    if (amount := Amount.of(study.kpi, numbers(study.sample[OBSERVED]))).multiplies and not amount.top:
        reference = pl.col(EXPECTED) * (effect.expected / (second["expected"] or 1))
    terms = (rollout.setting,) if only_there else rollout.terms
    loss = study.kpi.sign * (effect.expected - effect.observed)
    sigmas = abs(loss) / max((effect.interval[1] - effect.interval[0]) / 4, 1e-9 * abs(loss))
    return Rule(terms, elements & (setting | ~IS_SECOND), loss, sigmas**2 / 2, effect=effect, reference=reference)


def _axes(baseline: Baseline, sides: Sides, with_conditions: bool) -> list[Axis]:
    """Those of the second side. A change may strike one technology or kind of test, so those are scopes too.

    On a drive, conditions belong to a place, and not to the minute in which it was passed.
    """
    second = within(baseline.study, IS_SECOND)
    roles = ("scope", "condition") if with_conditions else ("scope",)
    columns = [
        replace(column, role="scope")
        for column in second.columns
        if column.role in roles and (column.role == "scope" or column.kind == "category")
        if column.name != sides.column and column.name not in baseline.left_out
        if second.sample[column.name].n_unique() > 1
        if with_conditions or baseline.is_panel or column.kind != "time"
    ]
    axes = scope_axes(replace(second, columns=columns))
    return [axis for axis in axes if baseline.is_panel or not isinstance(axis, Cycle) or not axis.weekly]


def _findings(baseline: Baseline, sides: Sides, worse: Sequence[Rule]) -> Findings:
    """Causes are costed on the second side alone, so that a cost is a part of the gap."""
    study = baseline.study
    judged = study.parts.map(partial(_judged, rules=worse, losses=baseline.like_for_like, sign=study.kpi.sign))
    second = within(replace(study, parts=judged), IS_SECOND)
    second = replace(second, counts=replace(study.counts, used=second.parts.total(len)), target=None)
    leads = [described(baseline, sides, rule) for rule in worse]
    findings = assemble(second, Judgement(second.parts, leads, counts=study.counts), METHOD)
    return replace(located(findings), judged=judged)


def _judged(frame: pl.DataFrame, rules: Sequence[Rule], losses: Losses, sign: int) -> pl.DataFrame:
    # Specific rules come first, so each row goes to the first whose own rows it is in.
    holders = (
        pl.when(IS_SECOND & (rule.own_rows if rule.terms else rule.rows)).then(n) for n, rule in enumerate(rules)
    )
    frame = frame.with_columns(pl.coalesce(*holders, pl.lit(None)).cast(pl.Int32).alias(CAUSE))
    references = [pl.when(pl.col(CAUSE) == n).then(r.reference) for n, r in enumerate(rules) if r.reference is not None]
    loss, variance = losses.loss(np.column_stack([numbers(frame.select(one).to_series()) for one in losses.addends()]))
    sigmas = pl.lit(pl.Series(loss / np.sqrt(variance))) * (IS_SECOND & pl.col(APART).is_null())
    frame = frame.with_columns(
        pl.coalesce(*references, pl.lit(None, pl.Float64)).alias(REFERENCE),
    )
    held, falls_short = pl.col(CAUSE).is_not_null(), sign * (pl.coalesce(REFERENCE, EXPECTED) - pl.col(OBSERVED)) > 0
    return frame.with_columns(
        (sigmas.arcsinh() + 4 * held).cast(pl.Float32).alias(SCORE),
        ((held & falls_short) | (sigmas > ABNORMAL)).alias(ANOMALY),
    )
