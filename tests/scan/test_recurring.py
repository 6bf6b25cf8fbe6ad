"""A simulated drive with a KPI so noisy that a capped site has no row that a healthy one could not have."""

import numpy as np
import polars as pl
import pytest

from tests.scan.tables import RATE, VICTIM, diagnose, measurements, rules, where


def drive(seed, visits=240, rows=40):
    """The route passes twenty sites in turn, and each visit has a level of its own."""
    rng = np.random.default_rng(seed)
    level = rng.normal(0, 0.5, visits).repeat(rows) + rng.normal(0, 0.8, visits * rows)
    sites = pl.Series([f"N{visit % 20:02}" for visit in range(visits)]).gather(np.arange(visits).repeat(rows))
    return measurements(seed, rows=visits * rows).with_columns(site=sites, goodput=(RATE * np.exp(level)).round(2))


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_site_that_is_capped_at_every_visit_is_a_cause(seed):
    result = diagnose(where(drive(seed), VICTIM, goodput=RATE.clip(upper_bound=14) * (1 + pl.col("users") / 200)))
    assert rules(result) == ["site = N07"]
    assert "of the 12 periods" in result.causes[0].description


@pytest.mark.parametrize("seed", range(3))
def test_the_worst_of_sites_whose_visits_differ_by_chance_is_no_cause(seed):
    assert diagnose(drive(seed)).causes == []
