"""Learning what to expect: a robust regression of the KPI on its conditions, from the rows that are in a good state."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from msgspec import structs

from netwhy.causes.study import FEWEST_ROWS, Study
from netwhy.causes.terms import Term, outside_rules
from netwhy.methods.scan.conditions import outside_slow_bands, with_state
from netwhy.methods.scan.judging import BinnedStudy, Scanner
from netwhy.methods.scan.model import ScanModel
from netwhy.methods.scan.outages import find_outages
from netwhy.methods.scan.widespread import better_part
from netwhy.parts import LocalParts
from netwhy.search.cause_search import CauseSearch
from netwhy.search.expectation import Expectation, fit_expectation
from netwhy.search.rows import Rows
from netwhy.stats.frames import subsample
from netwhy.stats.robust import Mask

TRIAL_ROWS = 15_000
BENDS_THE_FIT = 0.08  # the share of the rows from which a fault that was left in calls for another fit


def fit(study: Study) -> tuple[ScanModel, Scanner]:
    """Also gives the scan of these rows, as far as it has got."""
    table = BinnedStudy.of(study, every_axis=True)
    study = table.study
    outages = find_outages(study, table.rows, table.axes, None)
    sample = subsample(study.without_evidence(), TRIAL_ROWS)
    sample = _enough(sample, _outside((outage.terms for outage in outages.found), sample))
    sample, expectation = _in_good_state(study, sample)

    rows = Rows.of(sample, table.axes, study.scope("time")).annotated(expectation)
    trial = CauseSearch(LocalParts([rows]), table.axes, expectation.usual_spread, expectation.scale)
    trial.sweep_scopes()
    normal = _outside((found.terms for found in trial.found), sample)
    for _ in range(2):
        expectation = expectation if normal.all() else _learn(study, _enough(sample, normal))
        model = ScanModel(with_state(expectation, study, sample), None, float(outages.share_elsewhere), outages.sparse)
        scanner = Scanner(table, model, (), find_new=True, outages=outages)
        scanner.search.sweep_scopes()
        assumed, normal = normal, _outside((found.terms for found in scanner.search.found), sample)
        if np.mean(assumed & ~normal) < BENDS_THE_FIT:
            break
    return structs.replace(model, null=scanner.search.null()), scanner


def _in_good_state(study: Study, sample: pl.DataFrame) -> tuple[pl.DataFrame, Expectation]:
    """The sample without a band that is far too slow, or a fault on most of it; and what to expect of those rows."""
    expectation = _learn(study, sample)
    if not (alive := outside_slow_bands(expectation, study, sample)).all():
        expectation = _learn(study, sample := _enough(sample, alive))
    if (good := better_part(study, sample, expectation.residuals(sample))) is not None:
        expectation = _learn(study, sample := _enough(sample, good))
    return sample, expectation


def _learn(study: Study, normal: pl.DataFrame) -> Expectation:
    conditions = study.having("condition") if len(normal) >= FEWEST_ROWS // 2 else []
    return fit_expectation(normal, study.kpi, conditions)


def _enough(sample: pl.DataFrame, wanted: Mask) -> pl.DataFrame:
    """Those rows, unless hardly any are left."""
    return sample.filter(wanted) if 5 <= wanted.sum() < len(wanted) else sample


def _outside(rules: Iterable[Sequence[Term]], frame: pl.DataFrame) -> Mask:
    return frame.select(outside_rules(rules)).to_series().to_numpy()
