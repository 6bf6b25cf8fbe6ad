"""Fitting the published trees to a study, and turning their classes into leads."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.status import FEWEST_SHOWING, Known, statuses_by_share
from netwhy.causes.study import (
    ANOMALY,
    CAUSE,
    EXPECTED,
    FEWEST_ROWS,
    OBSERVED,
    ROW,
    SCORE,
    CauseStatus,
    Judgement,
    Lead,
    Study,
)
from netwhy.columns import Kind, Kpi
from netwhy.errors import NetwhyError
from netwhy.methods import method_named
from netwhy.methods.base import Arrangement, Fit
from netwhy.parts import Parts
from netwhy.settings import Settings
from netwhy.ttrees.detail import TreesDetail
from netwhy.ttrees.features import FeatureTable
from netwhy.ttrees.model import FeatureKind, Tree, TreesModel
from netwhy.ttrees.procedure import TreeRoles, classify
from netwhy.ttrees.procedure import fit as fit_procedure
from netwhy.ttrees.wording import class_rule, pattern_sentence

FEATURE_KINDS: dict[Kind, FeatureKind] = {"category": "category", "time": "time"}  # any other is a number


def fit_trees(study: Study, kpis: Sequence[Kpi], settings: Settings, supervised: bool) -> Fit[TreesModel]:
    """Fit on the study's sample."""
    columns = study.having("condition", "scope", "evidence")
    features = {column.name: FEATURE_KINDS.get(column.kind, "number") for column in columns}
    # An expert's list may name the KPI, a twin or a column that is ignored, for the sake of other methods.
    left_out = {column.name for column in study.columns} - features.keys()
    listed = {aspect: [name for name in names if name not in left_out] for aspect, names in settings.aspects.items()}
    roles = TreeRoles(
        kpis=kpis,
        features=features,
        known=[column.name for column in columns if column.role == "condition" or settings.conditions is None],
        supervised=supervised,
        expert_aspects=listed if supervised else {},
        aspect_of={column.name: column.aspect for column in columns if column.aspect and column.role != "scope"},
    )
    # Folds are drawn by position, so the rows are put in an order that does not depend on the file's.
    ordered = study.sample.sort(*filter(None, [study.scope("time")]), OBSERVED, *sorted(features))
    detail, notes = fit_procedure(_with_kpi(ordered, roles.kpis[0]), roles, settings.trees)
    if others := [kpi.name for kpi in roles.kpis[1:]]:
        notes.append(f"Rows are classed by {study.kpi.name} together with {', '.join(others)}; costs are in the first.")
    if study.sample.height < study.rows:
        notes.append(f"The trees were fitted on {study.sample.height:,} of the {study.rows:,} rows, drawn at random.")
    return Fit(detail.model, (detail, notes))


def judge(study: Study, fit: Fit[TreesModel], known: Sequence[Known]) -> Judgement:
    """Each class of the aspect tree is a lead, and trees find no others."""
    model = fit.learned
    needed = [kpi.name for kpi in model.classes.kpis[1:]] + list(model.knowledge_tree.columns)
    needed += model.aspect_tree.columns if model.aspect_tree else []
    if lacking := sorted(set(needed) - {*study.sample.columns, model.classes.kpis[0].name}):
        raise NetwhyError(
            f"The model's trees need columns that this table lacks: {', '.join(lacking)}. "
            "Export them too, or run `netwhy diagnose` on this table."
        )
    detail, notes = fit.reusable or (TreesDetail(model=model), [])
    parts = study.parts.map(partial(_judged, model))
    leads = _leads(model, model.aspect_tree, parts) if model.aspect_tree else []
    judgement = Judgement(parts, leads, notes, detail=detail)
    return _as_known(study, judgement, known) if known else judgement


def _as_known(study: Study, judgement: Judgement, known: Sequence[Known]) -> Judgement:
    moves = {one.lead: place for place, one in enumerate(known) if one.lead is not None}
    cause = pl.col(CAUSE).replace_strict(moves, default=None, return_dtype=pl.Int32) if moves else pl.col(CAUSE)
    leads = [
        Lead(one.cause.rule, evidence=() if one.lead is None else judgement.leads[one.lead].evidence, id=one.cause.id)
        for one in known
    ]
    judgement = replace(judgement, parts=judgement.parts.map(lambda frame: frame.with_columns(cause)), leads=leads)
    statuses = statuses_by_share(study, judgement, known)
    if showing := [place for place, one in enumerate(known) if statuses[one.cause.id].status == "ongoing"]:
        statuses |= {known[place].cause.id: status for place, status in _by_chance(study, judgement, showing).items()}
    return replace(judgement, statuses=statuses)


def _by_chance(study: Study, judgement: Judgement, places: Sequence[int]) -> dict[int, CauseStatus]:
    """A status for those of these classes whose rows are no fault.

    A tree misclasses some rows of any table, and the published procedure has no test of that against chance. So a class
    goes on only if the causes that `scan` proves in the same rows hold more of it than of the others. If they do
    not, it may never have been a fault, so it is called fixed only where `scan` proves nothing at all.
    """
    if study.rows < FEWEST_ROWS:
        return dict.fromkeys(places, CauseStatus("not observed", "too few rows to tell its own from chance"))
    scan = method_named("scan")
    fit = scan.fit(study, Arrangement([study.kpi], study.columns), Settings())
    both = judgement.parts.beside(scan.judge(study, fit, known=(), search=True).parts)
    counts = pl.concat(both.gather(_proved_by_class)).group_by(CAUSE).sum()
    usual = pl.sum("proved") / pl.sum("rows")
    proved = counts.filter(pl.col("proved") > usual * pl.col("rows"), pl.col("proved") >= FEWEST_SHOWING)[CAUSE]
    chance = CauseStatus("fixed", "the rows in this class are no worse than chance makes some in healthy data")
    if counts["proved"].sum() >= FEWEST_SHOWING:
        chance = CauseStatus("not observed", "its rows cannot be told from chance; `scan` finds faults in other rows")
    return {place: chance for place in places if place not in proved.to_list()}


def _proved_by_class(frames: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
    by_trees, by_scan = frames
    proved = pl.col(ROW).is_in(by_scan.drop_nulls(CAUSE)[ROW].implode())
    return by_trees.group_by(CAUSE).agg(rows=pl.len(), proved=proved.sum())


def _with_kpi(frame: pl.DataFrame, kpi: Kpi) -> pl.DataFrame:
    return frame.with_columns(pl.col(OBSERVED).alias(kpi.name))


def _labels(tree: Tree | None) -> list[int]:
    """The classes that the aspect tree can give."""
    return sorted({leaf.verdict for leaf in tree.root.leaves()}) if tree else []


def _judged(model: TreesModel, part: pl.DataFrame) -> pl.DataFrame:
    classed = classify(model, _with_kpi(part, model.classes.kpis[0]))
    positions = {label: place for place, label in enumerate(_labels(model.aspect_tree))}
    return part.with_columns(
        pl.Series(EXPECTED, np.array(model.classes.typical)[classed.predicted]),
        pl.Series(SCORE, classed.score),
        pl.Series(ANOMALY, classed.anomalous),
        pl.Series(CAUSE, classed.pattern).replace_strict(positions, default=None, return_dtype=pl.Int32),
    )


def _leads(model: TreesModel, tree: Tree, parts: Parts[pl.DataFrame]) -> list[Lead]:
    gaps = set().union(*parts.gather(partial(_gaps, tree, model.classes.kpis[0])))
    leads = []
    for place, label in enumerate(_labels(tree)):
        rule = class_rule(model, tree, label, {column for lead, column in gaps if lead == place})
        columns = [feature.column for aspect in model.troubled(model.patterns[label]) for feature in aspect.features]
        sentence = pattern_sentence(model, model.patterns[label])
        leads.append(Lead(rule, evidence=tuple(dict.fromkeys(columns)), description=sentence))
    return leads


def _gaps(tree: Tree, kpi: Kpi, part: pl.DataFrame) -> set[tuple[int, str]]:
    """The leads whose rules must mention gaps, each with the column."""
    blamed = _with_kpi(part, kpi).drop_nulls(CAUSE)
    leads, table = blamed[CAUSE].to_numpy(), FeatureTable.of(blamed, tree.columns)
    return {(int(lead), name) for name, values in table.values.items() for lead in np.unique(leads[np.isnan(values)])}
