"""Where a method's causes and radio's meet, so that one fault is one cause.

The method's causes keep their rows. One gives way only to a radio cause that says more: where the method has merely
seen that conditions are bad, or could not see the mechanism. One that stays may be given a radio kind.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.radio import RadioFacts
from netwhy.causes.status import RuleParts
from netwhy.causes.study import OUTAGE, Advice, Lead, RadioKind
from netwhy.columns.glossary import glossary
from netwhy.methods.radio.contrast import BLOCKS_LEFT, Contrast
from netwhy.methods.radio.describing import Describer, UsualRows, with_kind
from netwhy.methods.radio.measurements import Measurer
from netwhy.methods.radio.relations import failing_relation
from netwhy.methods.radio.rows import RadioRows
from netwhy.methods.radio.search import FEWEST_ROWS, is_capped
from netwhy.methods.radio.symptoms import Symptoms, norms_of

MOSTLY = 0.7  # where a method's cause holds this share of a radio cause's rows, the two are one fault
SPARED = 0.3  # rows that lose less than this share of what the others lose are not part of the same fault
_UNSEEN_BY_THE_METHOD = {"few blocks", "bounce", "failed", "outshone"}  # no condition of a row tells of these
_MERE_LEVELS = {"weak", "faint", "poor quality", "unexplained"}
_FALLBACKS = {"legacy", "without 5G"}
_CAPPED = "It gets few resource blocks because little data arrives, and not because the cell is full."
_BACKHAUL = "Check the backhaul's capacity and errors, and any rate limit on the way to the site."

c = pl.col


def settled(rows: RadioRows, leads: Sequence[Lead], held: pl.Series) -> tuple[list[int], set[int]]:
    """The places of the method's leads that give way, and of the radio leads that add nothing to one that stays.

    `held` has, for each row of the sample, the radio lead that would hold it.
    """
    both = rows.sample.select("cause", "observed", "expected", held=held)
    if both.drop_nulls(["cause", "held"]).is_empty():
        return [], set()
    facts = {place: lead.radio for place, lead in enumerate(leads) if lead.radio}
    sizes = dict(held.drop_nulls().value_counts().iter_rows())
    yielded = [
        place
        for (place,), own in both.drop_nulls("cause").partition_by("cause", as_dict=True).items()
        if not (leads[place].id or rows.of_counters) and own["held"].count()
        if _gives_way(rows, leads[place], own, facts, sizes)
    ]
    lost = both.drop_nulls("held").group_by("held").agg((~c("cause").is_in(yielded)).fill_null(False).mean())
    return yielded, {place for place in lost.filter(c("cause") > MOSTLY)["held"] if not leads[place].id}


def hidden_by_symptoms(rows: RadioRows, leads: Sequence[Lead], held: pl.Series) -> list[tuple[int, int]]:
    """Places of known causes in pairs: one that names only a symptom, and a radio cause whose rows it mostly has."""
    known = [place for place, lead in enumerate(leads) if lead.id]
    symptoms = [place for place in known if RuleParts.of(leads[place].terms, rows.study.columns).is_symptom]
    if not symptoms:
        return []
    pairs = rows.sample.select("cause", held=held).filter(c("held").is_in(known)).group_by("cause", "held").len()
    return pairs.filter(c("cause").is_in(symptoms), c("len") > MOSTLY * pl.sum("len").over("held")).drop("len").rows()


def _gives_way(
    rows: RadioRows, lead: Lead, own: pl.DataFrame, facts: Mapping[int, RadioFacts], sizes: Mapping[int, int]
) -> bool:
    shared = dict(own["held"].drop_nulls().value_counts().iter_rows())
    chief = max(sorted(shared), key=shared.__getitem__)
    main = facts[chief]
    is_covered: bool = 2 * sum(shared.values()) >= len(own)

    def quality(values: pl.Series) -> float:
        return float(rows.scale.quality(np.array(values.mean())))

    if _is_about_conditions(rows, lead):
        hides = any(facts[at].symptom not in _MERE_LEVELS and n > MOSTLY * sizes[at] for at, n in shared.items())
        is_a_part = 2 * shared[chief] < sizes[chief]
        if hides or (is_covered and (is_a_part or main.symptom not in _MERE_LEVELS)) or not own["held"].has_nulls():
            return True
        # A cell that is bad all over stays one cause. One that is bad only where it has a hole does not.
        usual = float(rows.scale.quality(np.array(main.reference or rows.sample["observed"].mean())))
        inside, rest = (usual - quality(own.filter(c("held").is_null() == side)["observed"]) for side in (False, True))
        return rest < SPARED * min(inside, 1) or 20 * own["held"].null_count() < len(own)
    if not is_covered or main.symptom in _UNSEEN_BY_THE_METHOD:
        return bool(2 * shared[chief] >= len(own))
    if main.reference is None or main.symptom in _FALLBACKS:
        return False  # each technology has an expectation of its own, so a loss against that is a second fault
    # Where conditions are extreme the expectation is off too. The larger of the two losses names the cause.
    expected = quality(own["expected"])
    return float(rows.scale.quality(np.array(main.reference))) - expected > expected - quality(own["observed"])


def _is_about_conditions(rows: RadioRows, lead: Lead) -> bool:
    return (lead.of_conditions or rows.of_a_level or rows.is_excerpt) and lead.kind != OUTAGE


def named(rows: RadioRows, lead: Lead, place: int, usual: pl.DataFrame) -> Lead:
    """A method's lead with its radio kind and cells, if it has one. `usual` are the sample's rows without a cause."""
    relations = rows.layout.name_of("target")
    if lead.silent or lead.kind in ("sleeping", OUTAGE):
        return lead
    if not (rows.of_counters or _is_about_conditions(rows, lead)):
        return _as_capped(rows, lead, place, usual)
    if len(own := rows.of_lead(place)) < (1 if relations else FEWEST_ROWS):
        return lead
    if relations:
        described = failing_relation(own, rows.measurer.sites)
    else:
        good = usual.filter(c("operator") == own["operator"][0]).select(own.columns)
        described = explained(own, good, rows.measurer, by_limits_only=rows.of_counters)
    if not described:
        return lead
    description = " ".join(filter(None, [lead.description, described.sentence]))
    return replace(with_kind(lead, described, RadioFacts(method_kind=lead.kind)), description=description)


def explained(bad: pl.DataFrame, good: pl.DataFrame, measurer: Measurer, by_limits_only: bool) -> RadioKind | None:
    network = pl.concat([bad, good])
    symptoms = Symptoms(network.columns, norms_of(good if len(good) else bad), measurer.limits)
    symptom = Contrast(bad, good, symptoms).symptom(by_limits_only)
    return Describer(bad, UsualRows(good), network, symptoms, measurer.layout).describe(symptom) if symptom else None


def _as_capped(rows: RadioRows, lead: Lead, place: int, usual: pl.DataFrame) -> Lead:
    """Few blocks would send its ticket to the radio's team, though they only follow from a cap further back."""
    if "blocks" not in usual.columns or lead.kind or len(own := rows.of_lead(place)) < 10:
        return lead
    few, many = (frame.select(pl.median("blocks")).item() or 0 for frame in (own, usual))
    if few > BLOCKS_LEFT * many or not is_capped(own, rows.sample):
        return lead
    return replace(lead, description=_CAPPED, advice=Advice(["transport"], glossary().teams["transport"], [_BACKHAUL]))
