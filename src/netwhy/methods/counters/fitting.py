"""Learning each element's baseline from a table that has faults in it, and storing it as a model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import WEIGHT, Study
from netwhy.methods.counters.baseline import or_all_known, packed_rhythms, usual_movement
from netwhy.methods.counters.chronic import COUNT, LEVEL, MOST_UNUSED, chronic_faults
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.conditions import typical_of, with_trials
from netwhy.methods.counters.count_model import fit_count_model, lacks_trials
from netwhy.methods.counters.detection import Network, Screened, learn_network, sample_of, suspect_spans
from netwhy.methods.counters.false_alarms import growth_notes, is_growth
from netwhy.methods.counters.faults import Fault, Namer
from netwhy.methods.counters.judging import Evaluation, ScreenedTable, find_faults
from netwhy.methods.counters.marking import Expected, lowered
from netwhy.methods.counters.model import CountersModel, Growth, SeriesLayout
from netwhy.methods.counters.panel import ELEMENT, END, NAME, START, Panel, placed, stacked
from netwhy.methods.counters.silence import find_silences, hours_off, never_measured
from netwhy.render.text import count, duration
from netwhy.stats.robust import quantiles

NOTABLE_RHYTHM = 0.02  # the spread of an element's own rhythm, below which a model does not store it
_STEP_SD, _LOADINGS, _RHYTHM, _SENSITIVITY = "netwhy:jitter", "netwhy:loadings", "netwhy:rhythm", "netwhy:sensitivity"
_HOURS_OFF = "netwhy:hours_off"


def fit(study: Study, layout: SeriesLayout) -> tuple[CountersModel, Evaluation]:
    """The last fit leaves out the faults that the last search found, so those are handed on with the baseline."""
    study = placed(study, layout)
    # A few elements without any value are out of service. To many, the KPI does not apply.
    unmeasured = never_measured(study, layout)
    few = len(unmeasured) <= max(1, MOST_UNUSED * study.sample.n_unique(layout.element))
    panel = Panel(study, layout, also=unmeasured if few else None)
    sample, namer = sample_of(panel), Namer(panel, study.columns)
    if lacks_trials(sample, fit_count_model(sample, study.kpi, layout.demand)):
        panel.blocks = panel.blocks.map(partial(with_trials, clock=panel.clock))
        sample = sample_of(panel)
    network = learn_network(panel, sample, study.kpi)
    screened = panel.blocks.map(partial(network.fit_and_screen, changed=panel.changed))
    suspect = suspect_spans(pl.concat(screened.gather(lambda own: own.episodes)), panel.clock)
    others = network.screen(sample, network.fit(sample, ~sample.within(suspect)))
    silences = find_silences(panel)
    faults, _ = find_faults(
        ScreenedTable(study, panel, namer, network, screened, others, silences), known=(), search=True
    )

    fitted = screened.spend(partial(_fit, network=network, suspect=_left_out(suspect, faults, panel.clock)))
    elements = pl.concat(fitted.gather(lambda own: own.elements)).sort(ELEMENT)
    levels = elements[LEVEL].to_numpy()
    grown = [fault for fault in faults if is_growth(fault, levels, network)]
    # One that never had a value is taken for a middling one or, in use, for a small one.
    rise = (quantiles(levels, [0.25 if layout.demand else 0.5])[0] - levels) * (elements[COUNT] == 0).to_numpy()
    comparable = levels + rise
    for fault in grown:  # those that have not grown are no weaker for it
        comparable[fault.spans[ELEMENT].to_numpy()] -= fault.shift
    summaries = elements.select(pl.Series(LEVEL, comparable), COUNT, *layout.conditions, *layout.surroundings)
    chronic, shortfall = chronic_faults(panel, namer, study.columns, summaries, network.count_model)
    rise = rise + shortfall

    faults = [*(fault for fault in faults if fault not in grown and not _part_of(chronic, fault)), *chronic]
    expected = fitted.spend(lambda own: lowered(_raised(own.expected, rise), grown))
    notes = [_layout_note(panel), *growth_notes(grown)]
    if not few:
        some = ", ".join(unmeasured[NAME].head(3))
        notes.append(f"{count(len(unmeasured), 'element')} never had a value of {study.kpi.name}, such as {some}.")
    evaluation = Evaluation(study, panel, network, expected, silences.collected, faults, notes=notes)
    growth = [Growth(fault.terms, round(float(fault.shift), 4)) for fault in grown]
    return replace(_model(panel, network, elements, rise, silences.gap_share), growth=growth), evaluation


def _part_of(chronic: Sequence[Fault], fault: Fault) -> bool:
    """The bad days of an element that is bad all along are no second cause."""
    return (
        fault.kind == "recurring"
        and not fault.silent
        and any(one.terms == fault.terms[: len(one.terms)] for one in chronic)
    )


def _left_out(suspect: pl.DataFrame, faults: Sequence[Fault], clock: Clock) -> pl.DataFrame:
    """The spans that the final baseline must leave out."""
    held = stacked([fault.spans for fault in faults if not fault.silent])
    # What looked like a long rise beside a fault is the element's normal state.
    normal = pl.col(ELEMENT).is_in(held[ELEMENT].implode()) & (pl.col(END) - pl.col(START) > clock.length / 10)
    return stacked([suspect.filter(~normal), held])


class _Fitted(Struct, frozen=True):
    expected: Expected
    elements: pl.DataFrame  # what is known of each, for the comparison with its like and for the model


def _fit(screened: Screened, network: Network, suspect: pl.DataFrame) -> _Fitted:
    block, clock, layout = screened.block, network.clock, network.layout
    trusted = ~block.within(suspect)
    baseline = network.fit(block, trusted, screened.fit).baseline
    deviations = network.deviations(block, baseline.quality, trusted)
    rhythms = baseline.own_rhythm * (baseline.own_rhythm.std(axis=1, keepdims=True) >= NOTABLE_RHYTHM)
    averaged = [name for name in (*layout.conditions, *layout.surroundings, WEIGHT) if name in block.values]
    means = {name: typical_of(block, name, clock, layout) for name in averaged}
    elements = pl.DataFrame(
        {
            ELEMENT: block.elements,
            LEVEL: baseline.level,
            COUNT: (deviations.mean * or_all_known(trusted, deviations.counts)).sum(axis=1),
            _STEP_SD: deviations.step_sd,
            _SENSITIVITY: baseline.sensitivity,
            _RHYTHM: packed_rhythms(rhythms),
            _HOURS_OFF: hours_off(block, clock),
            **{f"{_LOADINGS}:{place}": own for place, own in enumerate(baseline.loadings.T)},
            **means,
        }
    )
    return _Fitted(Expected(block, baseline.quality, trusted, deviations.step_sd), elements)


def _raised(own: Expected, rise: Grid) -> Expected:
    return replace(own, quality=own.quality + rise[own.block.elements, None].astype(np.float32))


def _model(panel: Panel, network: Network, elements: pl.DataFrame, rise: Grid, gap_share: float) -> CountersModel:
    layout, rhythms = panel.layout, elements[_RHYTHM].to_numpy()
    loadings = [name for name in elements.columns if name.startswith(_LOADINGS)]
    return CountersModel(
        layout=layout,
        count_model=network.count_model,
        noise=network.noise,
        condition_effects=network.condition_effects,
        usual_movement=[_rounded(row) for row in usual_movement(network.movement, panel.clock)],
        elements=panel.latest.select(*layout.element, *layout.attributes).to_dict(as_series=False),
        levels=_rounded(elements[LEVEL].to_numpy() + rise),
        loadings=[_rounded(elements[name].to_numpy()) for name in loadings],
        packed_rhythms=rhythms.tobytes() if rhythms.any() else b"",
        step_sds=_rounded(elements[_STEP_SD].to_numpy()),
        sensitivities=_rounded(elements[_SENSITIVITY].to_numpy()) if network.condition_effects else [],
        means={name: _rounded(elements[name].to_numpy()) for name in (*layout.conditions, WEIGHT) if name in elements},
        movement_sd=round(network.movement_sd, 4),
        gap_share=gap_share,
        hours_off=elements[_HOURS_OFF].to_list() if elements[_HOURS_OFF].sum() else [],
    )


def _rounded(values: Sequence[float] | Grid) -> list[float]:
    return [float(f"{value:.5g}") for value in np.asarray(values, float).tolist()]


def _layout_note(panel: Panel) -> str:
    layout, clock = panel.layout, panel.clock
    return (
        f"Read as counters: {count(panel.size, 'element')} ({', '.join(layout.element)}) over "
        f"{count(clock.length, 'period')} of {duration(round(layout.period_s))}, each held to its own level and rhythm."
    )
