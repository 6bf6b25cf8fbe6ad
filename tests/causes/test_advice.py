"""The team follows the mechanism and the KPI's family."""

import numpy as np
import polars as pl
import pytest

import netwhy


def table(kpi, scope, usual, bad, **evidence):
    rng = np.random.default_rng(0)
    hit = (place := rng.integers(0, 12, 900)) == 3
    columns = {name: np.where(hit, there, level) for name, (level, there) in {kpi: (usual, bad), **evidence}.items()}
    noisy = {name: values * rng.lognormal(0, 0.002 if usual > 90 else 0.1, 900) for name, values in columns.items()}
    return pl.DataFrame({scope: [f"n{number}" for number in place], **noisy})


@pytest.mark.parametrize(
    ("kpi", "scope", "usual", "bad", "team"),
    [
        ("RRC_Success_Rate", "eNodeB ID", 98, 80, "RAN operations"),
        ("handover_success", "site", 98, 80, "radio optimisation"),
        ("drop_rate", "site", 1, 5, "radio optimisation"),
        ("packet_loss", "site", 1, 5, "transport"),
        ("throughput", "site", 50, 10, "RAN operations"),
        ("throughput", "interface", 50, 10, "transport"),
        ("throughput", "server", 50, 10, "service platform"),
        ("throughput", "enb_software", 50, 10, "RAN operations"),
        ("throughput", "firmware", 50, 10, "device engineering"),
        ("throughput", "v7", 50, 10, "network operations"),
    ],
)
def test_without_evidence(kpi, scope, usual, bad, team):
    assert [cause.team for cause in netwhy.diagnose(table(kpi, scope, usual, bad), kpi).causes] == [team]


def test_loss_sends_a_slow_site_to_transport_but_not_its_failed_set_ups():
    loss = {"retransmit_pct": (0.2, 4)}
    assert netwhy.diagnose(table("throughput", "site", 50, 10, **loss), "throughput").causes[0].team == "transport"
    assert netwhy.diagnose(table("rrc_sr", "site", 98, 80, **loss), "rrc_sr").causes[0].team == "RAN operations"


def test_what_is_better_than_usual_is_no_evidence():
    rows = table("throughput", "site", 50, 10, retransmit_pct=(2, 0.1), rtt_ms=(30, 90))
    (cause,) = netwhy.diagnose(rows, "throughput").causes
    assert [evidence.column for evidence in cause.evidence] == ["rtt_ms"]


def test_what_limits_a_transfer_all_the_time_is_to_blame_even_where_that_is_usual():
    rows = table("throughput", "site", 50, 10, retransmit_pct=(0.2, 4))
    busy = rows.with_columns(sender_limited_pct=np.random.default_rng(1).uniform(99, 100, len(rows)))
    assert netwhy.diagnose(rows, "throughput").causes[0].team == "transport"
    assert netwhy.diagnose(busy, "throughput").causes[0].team == "service platform"
