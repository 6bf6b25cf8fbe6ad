"""`scan`: each row is held against rows in like conditions."""

from collections.abc import Sequence

import polars as pl

from netwhy.causes.status import Known
from netwhy.causes.study import Judgement, Study, Weighing
from netwhy.columns import Column
from netwhy.methods.base import Arrangement, Fit, Method, Offer
from netwhy.methods.scan import fitting, judging
from netwhy.methods.scan.model import ScanModel
from netwhy.methods.scan.outages import missing_results
from netwhy.methods.scan.remarks import doubtful_conditions
from netwhy.settings import Settings

NEGLIGIBLE = 0.5  # spreads by which leaving a condition out may move the expectation


class Scan(Method[ScanModel]):
    name = "scan"
    precedence = 1
    joins_kpis = False
    extrapolates = False

    @property
    def learned_type(self) -> type[ScanModel]:
        return ScanModel

    def arrange(self, offer: Offer) -> Arrangement:
        return Arrangement(offer.kpis, offer.columns, caveats=doubtful_conditions(offer.columns))

    def fit(self, study: Study, arrangement: Arrangement, settings: Settings) -> Fit[ScanModel]:
        return Fit(*fitting.fit(study))

    def judge(self, study: Study, fit: Fit[ScanModel], known: Sequence[Known], search: bool) -> Judgement:
        return judging.judge(study, fit.learned, known, search, begun=fit.reusable)

    def relied_on(self, learned: ScanModel, columns: Sequence[Column], sample: pl.DataFrame) -> set[str]:
        moves = learned.expectation.moves(sample)
        return {name for name, moved in moves.items() if moved @ moved > NEGLIGIBLE**2 * len(sample)}

    def weighing(self, learned: ScanModel) -> Weighing:
        return Weighing()

    def expects_gaps(self, learned: ScanModel, study: Study) -> bool:
        return 0 < study.rows < missing_results(study).total(len) if learned.sparse is None else learned.sparse

    def try_out(self, learned: ScanModel, row: pl.DataFrame) -> None:
        learned.expectation.annotate(row)


METHOD = Scan()
