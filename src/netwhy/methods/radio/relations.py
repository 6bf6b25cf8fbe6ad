"""The failing relations of a handover matrix, by a binomial test, and why each fails as far as the data tells."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.radio import RadioFacts
from netwhy.causes.study import Lead, RadioKind
from netwhy.causes.terms import rule_text
from netwhy.methods.radio.describing import REMEDIES, advice_on, with_kind
from netwhy.methods.radio.rows import RadioRows
from netwhy.methods.radio.search import FALSE_ALARMS, MOST_FOR_A_SYMPTOM
from netwhy.methods.radio.sites import NO_CELL, JoinedSites
from netwhy.render.text import figure
from netwhy.stats.binomial import own_share_ratio
from netwhy.stats.frames import numbers

FAR_RELATION = 3  # site spacings between two cells that should not be neighbours
_UNKNOWN = "Check the relation's offsets, the target's PCI and carrier in the neighbour list, and the X2 or Xn link."


def relation_leads(rows: RadioRows, known: Sequence[pl.Expr]) -> tuple[list[Lead], list[str]]:
    """Those that fail more than the limit allows, and three times as often as is usual. `known` hold other rows."""
    if "failing" not in rows.sample.columns:
        return [], []
    counted = [
        name for name in ("trials", "failed", "too_early", "too_late") if name in (*rows.sample.columns, "failed")
    ]
    free = pl.col("cause").is_null() & ~pl.any_horizontal(False, *known)

    def sums(part: pl.LazyFrame) -> pl.DataFrame:
        own = (
            part.filter(free).drop_nulls(["source", "target"]).with_columns(failed=pl.col("failing") * pl.col("trials"))
        )
        return own.group_by("source", "target").agg(pl.col(counted).sum()).collect()

    pairs = pl.concat(rows.parts.gather(sums)).group_by("source", "target").sum().filter(pl.col("trials") > 0)
    if pairs.is_empty():
        return [], []
    pairs = pairs.sort("failed", "source", "target", descending=[True, False, False])
    failed, trials = numbers(pairs["failed"]), numbers(pairs["trials"])
    limit = min(max(rows.measurer.limits.failed_pct / 100, 3 * float(np.median(failed / trials))), 0.99)
    nats = own_share_ratio(failed, trials, limit / 2) - math.log(len(pairs))
    failing = (failed >= limit * trials) & (nats >= -math.log(FALSE_ALARMS))
    usual, kpi = failed[~failing].sum() / max(trials[~failing].sum(), 1), rows.study.kpi
    reference = float((kpi.ceiling or 1) * (usual if kpi.lower_is_better else 1 - usual))
    facts = RadioFacts(symptom="relation", placed=True, reference=reference, share=0.9, chance=0.1)
    leads = []
    for place in np.flatnonzero(failing)[:MOST_FOR_A_SYMPTOM].tolist():
        source, target = pairs.row(place)[:2]
        described = failing_relation(pairs[place], rows.measurer.sites)
        assert described
        terms = rows.one_of("source", [source]), rows.one_of("target", [target])
        size = f"{failed[place]:,.0f} of {trials[place]:,.0f} failed."
        lead = Lead(rule_text(terms), terms, nats[place].item() / math.log(2), shared_rows=0, shown=[])
        leads.append(replace(with_kind(lead, described, facts), description=f"{described.sentence} {size}"))
    return leads, ["failing relations"] * bool(failing.sum() > MOST_FOR_A_SYMPTOM)


def failing_relation(rows: pl.DataFrame, sites: JoinedSites | None) -> RadioKind | None:
    """`rows` are a cause's measurements. None where they have neither a source nor a target in common."""
    shared = {end: min(rows[end].drop_nulls().mode(), default=None) for end in ("source", "target")}
    shared = {
        end: cell for end, cell in shared.items() if cell is not None and 2 * (rows[end] == cell).sum() > len(rows)
    }
    if not shared:
        return None
    cells = [str(cell) for cell in shared.values()]
    between = " ".join(f"{word} {shared[end]}" for end, word in (("source", "from"), ("target", "to")) if end in shared)
    early, late = (rows[name].sum() if name in rows.columns else 0 for name in ("too_early", "too_late"))
    if len(cells) == 2 and sites and (found := _by_geometry(cells, sites)):
        kind, cells, why = found
    elif early > late:
        kind, why = "ping-pong", f"{early:,.0f} were too early or came back"
    else:
        kind, why = "late handover", f"{late:,.0f} were too late" if late else ""
    sentence = f"Handovers {between} fail" + (
        f": {why}." if why else "; counters of too early and too late ones would say why."
    )
    return RadioKind(kind, cells, sentence, [], advice_on(kind, REMEDIES[kind] if why else _UNKNOWN))


def _by_geometry(names: list[str], sites: JoinedSites) -> tuple[str, list[str], str] | None:
    database = sites.database
    source, target = (database.by_identity(pl.Series([name]), sites.identity) for name in names)
    if NO_CELL in (source[0], target[0]):
        return None
    values = database.arrays
    here = values["latitude"][source], values["longitude"][source]
    metres, spacing = database.seen_from(target, *here)[0][0], database.spacing[np.append(source, target)].max()
    for twin in database.by_pci(values["pci"][target], values["carrier"][target], *here):
        if twin[0] != target[0] and database.seen_from(twin, *here)[0][0] < max(metres, 2 * spacing):
            other = database.names(twin)[0]
            return (
                "pci conflict",
                [names[1], other, names[0]],
                f"{other} is near too, and has the same PCI as {names[1]}",
            )
    if metres > FAR_RELATION * spacing:
        return (
            "overshooting",
            names[::-1],
            f"the two are {figure(metres)} m apart, where sites are {figure(spacing)} m apart",
        )
    return None
