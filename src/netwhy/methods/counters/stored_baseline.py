"""What a stored model expects of each element in further periods."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from operator import itemgetter

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.status import Known
from netwhy.causes.study import TRIALS, WEIGHT, Study
from netwhy.errors import NetwhyError
from netwhy.methods.counters.baseline import refined, rough_levels, rough_movement, unpacked_rhythms
from netwhy.methods.counters.clock import Clock, Grid
from netwhy.methods.counters.conditions import excused, surprises, with_trials
from netwhy.methods.counters.count_model import Counts
from netwhy.methods.counters.detection import Network, Screened, sample_of
from netwhy.methods.counters.episodes import SHIFT, SIGNIFICANT, StretchTest
from netwhy.methods.counters.faults import LARGEST_SITE, Namer
from netwhy.methods.counters.following import spans_in_reach
from netwhy.methods.counters.judging import Evaluation, ScreenedTable
from netwhy.methods.counters.layout import polling_period
from netwhy.methods.counters.marking import Expected
from netwhy.methods.counters.model import CountersModel, SeriesLayout
from netwhy.methods.counters.panel import ELEMENT, NAME, Block, Panel, name_of, placed, stacked
from netwhy.methods.counters.silence import UsualGaps, find_silences
from netwhy.methods.counters.suspects import carried_over, last_runs, suspects_among
from netwhy.methods.counters.wide_falls import NetworkLevel, hit_rows, wide_falls
from netwhy.render.text import count

FEWEST_FOR_A_NETWORK = 5


def compared_with(study: Study, model: CountersModel, known: Sequence[Known]) -> Evaluation:
    _refuse_other_series(study, model)
    study = placed(study, model.layout)
    stored = pl.DataFrame(model.elements, strict=False)
    is_extract = _is_extract(study, stored, model.layout)
    panel = Panel(study, model.layout, also=None if is_extract else stored)
    past = _Past.of(model, stored, panel)
    if model.count_model.by_trials and TRIALS not in study.sample.columns:
        panel.blocks = panel.blocks.map(partial(past.with_trials, clock=panel.clock))
    sample = sample_of(panel)
    in_reach = {one.cause.id: spans_in_reach(panel, one.cause, study) for one in known}
    going_on = stacked([in_reach[one.cause.id] for one in known if one.cause.still_happening is not False])
    network = past.network(sample, panel, ~sample.within(going_on))
    expected = panel.blocks.map(partial(past.expected, network=network))
    screened = expected.map(partial(_screen, network=network))
    carried = carried_over(study.pending, panel)
    both = screened.map(partial(_with_earlier_evidence, network=network, carried=carried, held=going_on))
    screened, suspects = both.map(itemgetter(0)), suspects_among(pl.concat(both.gather(itemgetter(1))), panel, network)
    others, silences = (
        _screen(past.expected(sample, network), network),
        find_silences(panel, UsualGaps(model.gap_share, past.hours_off)),
    )
    table = ScreenedTable(
        study, panel, Namer(panel, study.columns), network, screened, others, silences, True, in_reach
    )
    extract = (
        f"Taken as an extract: it has {panel.size:,} of the model's {count(len(stored), 'element')}, in one place."
    )
    return Evaluation(
        study,
        panel,
        network,
        expected,
        silences.collected,
        table,
        np.array(model.usual_movement[0]),
        [extract] * is_extract,
        suspects,
    )


def _is_extract(study: Study, stored: pl.DataFrame, layout: SeriesLayout) -> bool:
    """Whether the rows are those of one site or region. Otherwise, the elements that they lack have fallen silent."""
    names = [rows.gather(lambda frame: frame.select(name_of(layout).unique())) for rows in (study.parts, study.skipped)]
    present = stored.filter(name_of(layout).is_in(pl.concat([*names[0], *names[1]])[NAME].unique().implode()))
    if len(present) >= len(stored) / 2:
        return False
    places = [c.name for c in study.columns if c.name in stored.columns and c.quantity in ("site", "place")]
    is_a_site = len(present) <= min(LARGEST_SITE, len(stored) / 10)
    return is_a_site or any(present[name].n_unique() == 1 < stored[name].n_unique() for name in places)


class _Past(Struct, frozen=True):
    """The model's lists as arrays, by the number that each element has in the fresh table; NaN for a new one."""

    model: CountersModel  # without those lists, since it travels to every block
    levels: Grid
    loadings: Grid
    step_sds: Grid
    sensitivities: Grid
    rhythms: Grid
    hours_off: Grid
    means: dict[str, Grid]
    before_growth: list[tuple[pl.DataFrame, float]]  # spans, and how much lower they were

    @classmethod
    def of(cls, model: CountersModel, stored: pl.DataFrame, panel: Panel) -> "_Past":
        places = panel.latest.select(NAME).join(
            stored.select(name_of(model.layout)).with_row_index(), on=NAME, how="left", maintain_order="left"
        )
        at = places["index"].fill_null(len(stored)).to_numpy()

        def of_each(values: Sequence[float], otherwise: float = np.nan) -> Grid:
            return np.asarray(np.array([*values, otherwise], np.float32)[at])

        rhythms = _rhythms(model)[at]
        loadings = np.array([of_each(own, 0) for own in model.loadings], np.float32).reshape(-1, len(at)).T
        means = {name: of_each(own) for name, own in model.means.items()}
        sensitivities = of_each(model.sensitivities or [1] * len(stored), 1)
        hours_off = np.array([*(model.hours_off or [0] * len(stored)), 0])[at]
        shared = replace(
            model,
            elements={},
            levels=[],
            loadings=[],
            own_rhythms=[],
            packed_rhythms=b"",
            step_sds=[],
            sensitivities=[],
            means={},
            hours_off=[],
            growth=[],
        )
        before_growth = [(panel.select(one.terms), one.shift) for one in model.growth if panel.can_select(one.terms)]
        levels, step_sds = of_each(model.levels), of_each(model.step_sds)
        lows = [pair for pair in before_growth if len(pair[0])]
        return cls(shared, levels, loadings, step_sds, sensitivities, rhythms, hours_off, means, lows)

    def network(self, sample: Block, panel: Panel, trusted: Grid) -> Network:
        """The network as it moved in the fresh periods, going by the elements that no known cause holds."""
        model, clock = self.model, panel.clock
        usual = np.array(model.usual_movement, np.float32)
        movement, counts = clock.repeated(usual), Counts.of(sample, model.count_model)
        trusted = trusted & counts.known & ~np.isnan(self.levels[sample.elements, None])
        falls = []
        if trusted.any(axis=1).sum() >= FEWEST_FOR_A_NETWORK:
            own, counts = np.nan_to_num(self._own(sample, clock)), counts.without(~trusted)
            basis = np.vstack([np.ones(len(own), np.float32), self.loadings[sample.elements].T])
            as_usual = own + basis.T @ movement
            rough = movement[0] + rough_movement(counts, as_usual, trusted)
            level = NetworkLevel.against(rough, trusted, movement[0], model.movement_sd)
            falls = wide_falls(level, counts, as_usual, clock, model.layout.demand)
            trusted &= ~hit_rows(falls, trusted.shape)
            movement[0] += rough_movement(counts, as_usual, trusted)
            movement = refined(counts, own, basis, movement, trusted)
        shared = model.layout, clock, panel.size, model.count_model
        return Network(*shared, movement, model.noise, model.condition_effects, falls)

    def expected(self, block: Block, network: Network) -> Expected:
        """An element that the model lacks is held to its own level in the fresh periods."""
        counts, movement = Counts.of(block, network.count_model), network.movement
        new = np.isnan(self.levels[block.elements, None])
        own = np.where(
            new,
            rough_levels(counts, network.clock, movement[0], counts.known)[:, None],
            self._own(block, network.clock),
        )
        quality = own + movement[0] + self.loadings[block.elements] @ movement[1:]
        return Expected(block, quality, counts.known, self.step_sds[block.elements], self._weight(block))

    def with_trials(self, block: Block, clock: Clock) -> Block:
        return with_trials(block, clock, self._weight(block))

    def _weight(self, block: Block) -> Grid | None:
        return self.means[WEIGHT][block.elements] if WEIGHT in self.means else None

    def _own(self, block: Block, clock: Clock) -> Grid:
        rhythms, layout = self.rhythms[block.elements], self.model.layout
        own = clock.repeated(rhythms, clock.hour)
        own += self.levels[block.elements, None]
        for spans, shift in self.before_growth:
            own[block.within(spans)] -= shift
        if not self.model.condition_effects or not all(name in block.values for name in layout.conditions):
            return np.asarray(own)
        means = {name: values[block.elements] for name, values in self.means.items()}
        effects = excused(self.model.condition_effects, surprises(block, clock, layout, means), layout)
        return np.asarray(own + effects * self.sensitivities[block.elements, None])


def _rhythms(model: CountersModel) -> Grid:
    """A row for each element, and a flat one for a new element."""
    if model.packed_rhythms:
        rhythms = unpacked_rhythms(model.packed_rhythms, len(model.levels))
        return np.vstack([rhythms, np.zeros_like(rhythms[:1])])
    hours = max(map(len, model.own_rhythms), default=0) or 1
    listed = model.own_rhythms or [[]] * len(model.levels)
    return np.array([own or [0] * hours for own in (*listed, [])], np.float32) / np.float32(100)


def _screen(own: Expected, network: Network) -> Screened:
    """Elements with a past are compared with that alone, and new ones with their own other rows."""
    deviations = network.deviations(own.block, own.quality, own.trusted, own.step_sd)
    new = np.isnan(own.step_sd)[:, None] if own.step_sd is not None else True
    test = StretchTest.of(deviations, network.noise, own.trusted & new)
    return network.searched(own.block, test)


def _with_earlier_evidence(
    own: Screened, network: Network, carried: pl.DataFrame, held: pl.DataFrame
) -> tuple[Screened, pl.DataFrame]:
    """The block with the episodes that began in earlier checks, and its runs at either end."""
    found = last_runs(own, network, carried, held)
    proved = found.filter(SIGNIFICANT).join(own.episodes.filter(SIGNIFICANT, pl.col(SHIFT) > 0), ELEMENT, "anti")
    episodes = pl.concat([own.episodes, proved.select(own.episodes.columns)], how="vertical_relaxed")
    return replace(own, episodes=episodes), found


def _refuse_other_series(study: Study, model: CountersModel) -> None:
    keys = [*model.layout.element, model.layout.time]
    if study.sample.drop_nulls(keys).is_empty():
        raise NetwhyError(f"The model is of counters, but no row has {' and '.join(keys)}. Export them as before.")
    period = timedelta(seconds=model.layout.period_s)
    name, few = name_of(model.layout), study.sample.drop_nulls(keys)[:: len(study.sample) // 3 + 1]
    names = few.select(name).to_series()
    rows = pl.concat(
        study.parts.gather(lambda frame: frame.select(name, keys[-1]).filter(pl.col(NAME).is_in(names.implode())))
    )
    series = [own[keys[-1]] for own in rows.partition_by(NAME) if own[keys[-1]].n_unique() >= 4]
    if (usual := polling_period(series)) and not 0.8 < usual / period < 1.25:
        raise NetwhyError(
            f"The model is of counters for periods of {period}, but these rows are {usual} apart. "
            "Export them as before, or run `netwhy diagnose` on them for a new model."
        )
