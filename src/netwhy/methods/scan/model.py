"""What `scan` learns and stores."""

from msgspec import Struct

from netwhy.search.cause_search import Null
from netwhy.search.expectation import Expectation


class ScanModel(Struct, frozen=True, tag="scan"):
    expectation: Expectation
    null: Null | None = None
    failure_share: float = 0.1  # of the rows outside outages; the default is generous, for a model that lacks it
    sparse: bool | None = None  # the KPI is only logged now and then, so a gap is no failure; format 1 does not say
