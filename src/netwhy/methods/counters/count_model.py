"""Every KPI as an overdispersed count, so that one model of noise serves a rural cell at night and a full stadium.

A count with mean m has the negative binomial variance m + m**2 / knee. `stabilised` is Anscombe's variance-stabilising
transformation for it: the logarithm for large counts, so that a residual of -0.69 is half the traffic or twice the
failures, and the square root for small ones, so that an hour without a call is no surprise in a cell that expects one.

Residuals are scaled by each element's standard deviation from successive differences (von Neumann's estimate), and
their means over longer spans by what healthy elements show over as long a time (an empirical variance-time curve).
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import OBSERVED, TRIALS, WEIGHT
from netwhy.columns import Kpi
from netwhy.columns.kpi import Scale
from netwhy.methods.counters.clock import Clock, Grid, arcsinh, medians, running_sums
from netwhy.methods.counters.model import CountModel, Noise
from netwhy.methods.counters.panel import Block
from netwhy.stats.robust import median, quantiles, spread

LEAST_SPREAD = 0.01
FLOOR = 0.01  # of the mean, added to both sides: nothing at all is very bad, but finite
# The smallest changes that matter: an eighth less, a fifth less of use (which drifts by itself), a third more failures.
LEAST_FALL, LEAST_FALL_IN_USE, LEAST_RISE = 0.13, 0.24, 0.28
SEVERE = 5  # times the least shift: half the rate, under a third of the use, or four times the failures
ASLEEP = 2.2  # a shift that leaves a ninth
LEAST_SCATTER = {1: 0.03, -1: 0.1}  # proportional noise, by the count's sign
OFTEN_FLAWLESS = 0.02  # of the periods
ELEMENTS_PER_CLASS, MOST_CLASSES = 60, 5
PRIOR_ROWS = 8  # an element's spread is drawn towards the network's, as if by so many rows
MOST_AUTOCORRELATION = 0.85
GLITCH, ABNORMAL = 4.0, 6.0  # spreads
MOST_ABNORMAL = 0.003  # of healthy rows; where glitches are commoner, they are how this network behaves


class Counts(Struct, frozen=True):
    """A block's KPI as counts. `exposure` is what a count is proportional to, and 0 where there is no value."""

    count_model: CountModel
    counts: Grid
    exposure: Grid

    @classmethod
    def of(cls, block: Block, count_model: CountModel) -> "Counts":
        rates = _rates(block.values[OBSERVED], count_model)
        exposure = np.nan_to_num(block.values[TRIALS]) if count_model.by_trials else np.float32(1)
        exposure = exposure * ~np.isnan(rates)
        return cls(count_model, np.nan_to_num(rates) * exposure / np.float32(count_model.unit), exposure)

    @property
    def known(self) -> Grid:
        return self.exposure > 0

    def take(self, rows: Grid) -> "Counts":
        return Counts(self.count_model, self.counts[rows], self.exposure[rows])

    def without(self, hidden: Grid) -> "Counts":
        return Counts(self.count_model, self.counts * ~hidden, self.exposure * ~hidden)

    def given(self, effects: Grid) -> "Counts":
        """The same counts, of which so much quality is already accounted for."""
        return Counts(self.count_model, self.counts, self.mean(effects))

    def mean(self, quality: Grid) -> Grid:
        """The count expected at this quality."""
        return np.asarray(self.exposure * np.exp(self.count_model.sign * quality.clip(-40, 40)))

    def residual(self, mean: Grid, floor: Grid | None = None) -> Grid:
        """Negative where the row is worse than `mean`; 0 where there is none."""
        floor = FLOOR * mean if floor is None else floor
        seen = stabilised(self.counts + 0.375 + floor, self.count_model)
        return np.asarray((seen - centre(mean, floor, self.count_model)) * self.known)


def stabilised(counts: Grid, count_model: CountModel) -> Grid:
    return np.asarray(2 * count_model.sign * np.log(np.sqrt(counts) + np.sqrt(counts + count_model.knee)))


def centre(mean: Grid, floor: Grid, count_model: CountModel) -> Grid:
    """The mean of a stabilised count. Anscombe's offsets are 3/8 for a count and, from about 1 upwards, 1/8 here."""
    return stabilised(mean + floor + 0.125 + 0.25 * np.exp(-np.minimum(mean, 20)), count_model)


def response(mean: Grid, count_model: CountModel) -> Grid:
    """How far the residual moves with the quality: 1 for large counts, and towards 0 for small ones."""
    return np.asarray(mean / np.sqrt(mean + 0.375) / np.sqrt(mean + 0.375 + count_model.knee))


def variance_share(mean: Grid) -> Grid:
    """The share of the usual variance that a residual has. A count that is nearly always 0 has little."""
    return np.asarray(np.maximum(1 - np.exp(-1.15 * np.minimum(mean, 20)), 0.05))


def kpi_value(quality: Grid, count_model: CountModel) -> Grid:
    """The KPI that is expected at this quality."""
    logs = count_model.sign * quality.clip(-40, 40) + np.float32(np.log(count_model.unit))
    if count_model.slope:
        return np.asarray(logs / count_model.slope + count_model.centre)
    return np.asarray(np.maximum(count_model.ceiling - np.exp(logs), 0) if count_model.ceiling else np.exp(logs))


def quality_of(value: float, count_model: CountModel) -> float:
    """The quality at which this KPI is expected."""
    return count_model.sign * float(np.log(_rates(np.array(value), count_model) / count_model.unit + 1e-9))


def fit_count_model(sample: Block, kpi: Kpi, demand: bool) -> CountModel:
    observed = sample.values[OBSERVED]
    seen = observed[~np.isnan(observed)][:: observed.size // 50_000 + 1].astype(np.float64)
    scale = Scale.fit(kpi, seen) if len(seen) else Scale("log", kpi.sign)
    if scale.shape == "linear":
        return CountModel(sign=1, least_shift=LEAST_FALL, slope=kpi.sign * scale.slope, centre=median(seen), unit=1e-6)
    ceiling = 0 if kpi.lower_is_better else kpi.ceiling or 0
    bad = bool(kpi.lower_is_better or ceiling)
    least = LEAST_RISE if bad else LEAST_FALL_IN_USE if demand else LEAST_FALL
    count_model = CountModel(
        sign=-1 if bad else 1,
        least_shift=least,
        ceiling=ceiling,
        whole=kpi.ceiling or 0,
        by_trials=bad and TRIALS in sample.values,
    )
    return _with_noise(Counts.of(sample, count_model))


def lacks_trials(sample: Block, count_model: CountModel) -> bool:
    """Whether the KPI is a rate of failures that are rare enough to be counted, and traffic may stand for attempts."""
    if count_model.sign > 0 or count_model.by_trials or WEIGHT not in sample.values:
        return False
    counts = Counts.of(sample, count_model)
    return bool((counts.counts[counts.known] == 0).mean() > OFTEN_FLAWLESS)


def _rates(observed: Grid, count_model: CountModel) -> Grid:
    if count_model.slope:
        return np.asarray(np.exp((count_model.slope * (observed - count_model.centre)).clip(-20, 20)))
    rates = count_model.ceiling - observed if count_model.ceiling else observed
    return np.where(rates <= 1e-6 * count_model.ceiling, 0, rates)  # single precision may leave 100% a hair short


def _with_noise(raw: Counts) -> CountModel:
    """Find the unit and the knee from how the change between successive periods shrinks as counts grow."""
    known = raw.counts[raw.known]
    positive = known[known > 0][:: len(known) // 100_000 + 1]
    if not len(positive):
        return raw.count_model
    least = LEAST_SCATTER[raw.count_model.sign] ** 2
    sizes, variances = _variance_by_size(raw)
    unit, scatter = 1e-4 * float(quantiles(positive, [0.05])[0]), least
    if raw.count_model.sign < 0 and (known == 0).mean() > OFTEN_FLAWLESS:
        # Where flawless periods are common, the smallest blemish is one failure.
        unit = float(quantiles(positive, [0.05 if raw.count_model.by_trials else 0.3])[0])
        scatter = float(variances[-1] - unit / sizes[-1]) if len(sizes) else least
    elif len(sizes) > 2:
        knees = np.geomspace(1e-3 * sizes[0], 30 * sizes[-1], 80)
        misfits = np.log(variances) - np.log1p(knees[:, None] / sizes)
        best = int(misfits.std(axis=1).argmin())
        scatter = float(np.exp(misfits[best].mean()))
        unit = max(unit, float(knees[best]) * scatter)
    return replace(raw.count_model, unit=unit, knee=1 / max(scatter, least))


def _variance_by_size(raw: Counts) -> tuple[Grid, Grid]:
    """For eight sizes of count, the variance of its logarithm, judged from successive periods."""
    logs = np.log(np.where(raw.counts > 0, raw.counts / np.maximum(raw.exposure, 1e-20), np.nan))
    steps = np.diff(logs, axis=1)
    steps -= medians(steps.T) if len(steps) >= 10 else 0
    known = ~np.isnan(steps)
    every = known.sum() // 200_000 + 1
    sizes, steps = (raw.counts[:, 1:] / 2 + raw.counts[:, :-1] / 2)[known][::every], steps[known][::every]
    bins = np.array_split(np.argsort(sizes), 8) if len(sizes) >= 400 else []
    found = np.array([(median(sizes[own]), spread(steps[own]) ** 2 / 2) for own in bins]).reshape(-1, 2)
    return found[found[:, 1] > 1e-10, 0], found[found[:, 1] > 1e-10, 1]


class Deviations(Struct, frozen=True):
    """Rows against their baseline, in spreads. Arrays of one dimension go by element."""

    counts: Counts
    mean: Grid  # the count expected
    spread: Grid
    z: Grid  # negative where the row is worse than expected; 0 where there is none
    step_sd: Grid
    classes: Grid
    span_factor: (
        Grid  # how much more than its class the element varies over a span, or less where its counts are mostly 0
    )

    @classmethod
    def of(
        cls, counts: Counts, quality: Grid, trusted: Grid, clock: Clock, noise: Noise, step_sd: Grid | None = None
    ) -> "Deviations":
        mean = counts.mean(quality)
        residual, full, trusted = counts.residual(mean), variance_share(mean), trusted & counts.known
        own = _step_sds(residual, full, trusted, noise.step_sd)
        step_sd = own if step_sd is None else np.where(np.isnan(step_sd), own, np.maximum(step_sd, 0.8 * own))
        classes = np.searchsorted(noise.bounds, _noisiness(step_sd, mean, counts))
        spread_ = step_sd[:, None] * clock.repeated(np.array(noise.by_hour, np.float32), clock.hour)[classes]
        z = residual / spread_
        span_factor = np.sqrt(_mean(full, counts.known, 1))
        if clock.length >= 24:
            span = clock.length // 24
            steps = _steps_between_spans(softened(z), trusted, span) / _span_sd(noise, classes, np.array(span))
            span_factor = np.maximum(span_factor, 0.85 * steps)
        return cls(counts, mean, spread_, z, step_sd, classes, span_factor)

    def take(self, rows: Grid) -> "Deviations":
        grids = self.mean, self.spread, self.z, self.step_sd, self.classes, self.span_factor
        return Deviations(self.counts.take(rows), *(grid[rows] for grid in grids))

    def typical(self, rows: Grid, starts: Grid, ends: Grid) -> tuple[Grid, Grid]:
        """The count expected and the spread in these stretches, judged by a few periods of each."""
        shares = np.arange(1, 9) * 0.618 % 1  # spread evenly, and in step with no rhythm
        at = rows[:, None], (starts[:, None] + shares * (ends - starts)[:, None]).astype(np.intp)
        return _mean(self.mean[at], self.counts.exposure[at] > 0, 1), self.spread[at].mean(axis=1)

    def span_sd(self, noise: Noise, rows: Grid, spans: Grid) -> Grid:
        """The spread of these elements' mean softened deviation over so many periods."""
        return np.asarray(self.span_factor[rows] * _span_sd(noise, self.classes[rows], spans))


def softened(z: Grid) -> Grid:
    """Deviations as they are up to about 3, and growing only slowly beyond: a glitch cannot carry a mean."""
    return np.asarray(3 * arcsinh(z / 3))


def spans_tried(length: int) -> list[int]:
    return sorted({round(1.6**power) for power in range(30) if 1.6**power <= max(1, length / 2)})


def fit_noise(counts: Counts, quality: Grid, trusted: Grid, clock: Clock) -> Noise:
    mean = counts.mean(quality)
    residual, full, trusted = counts.residual(mean), variance_share(mean), trusted & counts.known
    usual = counts.count_model.knee**-0.5 if counts.count_model.knee > 1 else 0.3
    in_use = (counts.counts * trusted).sum(axis=1) > 0
    for _ in range(2):
        step_sd = _step_sds(residual, full, trusted, usual)
        usual = float(median(step_sd[in_use] if in_use.any() else step_sd))
    noisiness = _noisiness(step_sd, mean, counts)
    count = int(np.clip(len(step_sd) // ELEMENTS_PER_CLASS, 1, MOST_CLASSES))
    bounds = np.unique(quantiles(noisiness, np.arange(1, count) / count))
    bounds = bounds[bounds < noisiness.max()]
    classes, spans, hours = np.searchsorted(bounds, noisiness), spans_tried(clock.length), []
    autocorrelations, span_sds, lows = [], [], []
    for own in (classes == place for place in range(len(bounds) + 1)):
        z = residual[own] / step_sd[own, None]
        hours.append(_by_hour(z, full[own], trusted[own], clock))
        z /= hours[-1][clock.slots(clock.day, clock.hour)]
        autocorrelations.append(_autocorrelation(z, trusted[own]))
        even = softened(z) / np.sqrt(_mean(full[own], trusted[own], 1))[:, None]
        span_sds.append(_span_sds(even, trusted[own], spans))
        lows.append(z[(z < -GLITCH) & trusted[own]])
    glitches, rows = np.sort(np.concatenate(lows)), int(trusted.sum())
    most = int(MOST_ABNORMAL * rows)
    return Noise(
        bounds=bounds.tolist(),
        step_sd=usual,
        by_hour=np.round(np.array(hours, float), 3).tolist(),
        autocorrelation=autocorrelations,
        spans=spans,
        span_sd=span_sds,
        abnormal=max(ABNORMAL, -float(glitches[most])) if len(glitches) > most else ABNORMAL,
        cap=float(np.clip(-np.log((len(glitches) + 1) / (rows + 1)), 4, 8.5)),
    )


def _mean(grid: Grid, known: Grid, otherwise: float) -> Grid:
    rows = known.sum(axis=1, dtype=np.float32)
    return np.where(rows > 0, (grid * known).sum(axis=1) / np.maximum(rows, 1), np.float32(otherwise))


def _step_sds(residual: Grid, full: Grid, trusted: Grid, usual: float) -> Grid:
    """Each element's spread between successive periods, which a change of level leaves as it is."""
    pairs = trusted[:, 1:] & trusted[:, :-1]
    squares, rows = np.square(np.diff(residual, axis=1)) * pairs / 2, (full[:, 1:] * pairs).sum(axis=1)
    variance = np.full(len(residual), 2 * usual**2, np.float32)
    for _ in range(3):
        variance = (np.minimum(squares, 9 * variance[:, None]).sum(axis=1) + PRIOR_ROWS * usual**2) / (
            rows + PRIOR_ROWS
        )
    return np.asarray(np.maximum(np.sqrt(variance), LEAST_SPREAD))


def _noisiness(step_sd: Grid, mean: Grid, counts: Counts) -> Grid:
    return np.asarray(step_sd / np.maximum(response(_mean(mean, counts.known, 1), counts.count_model), 1e-6))


def _by_hour(z: Grid, full: Grid, trusted: Grid, clock: Clock) -> Grid:
    slots = clock.slots(clock.day, clock.hour)
    size, rows = clock.day // clock.hour, (full * trusted).sum(axis=0)
    squares, variance = np.square(z) * trusted, np.full(size, 2, np.float32)
    for _ in range(4):
        sums = np.minimum(squares, 7 * variance[slots]).sum(axis=0)
        overall = (sums.sum() + PRIOR_ROWS) / (rows.sum() + PRIOR_ROWS)
        variance = (np.bincount(slots, sums, size) + 30 * overall) / (np.bincount(slots, rows, size) + 30)
        variance = np.maximum(variance, 0.4).astype(np.float32)
    return np.sqrt(variance)


def _autocorrelation(z: Grid, trusted: Grid) -> float:
    clipped = z.clip(-3, 3) * trusted
    lag_one = (clipped[:, 1:] * clipped[:, :-1]).sum() / (np.square(clipped).sum() + 1)
    return round(float(np.clip(lag_one, 0, MOST_AUTOCORRELATION)), 3)


def _span_sds(z: Grid, trusted: Grid, spans: list[int]) -> list[float]:
    """For each span, the spread of the difference between the mean within it and outside, with an eye on the tails."""
    sums, rows = running_sums(z * trusted), running_sums(trusted)
    found, filled = [], float(trusted.mean())
    for span in spans:
        starts = np.unique(np.linspace(0, z.shape[1] - span, min(200, 2 * z.shape[1] // span)).astype(int))
        inside, count = (grid[:, starts + span] - grid[:, starts] for grid in (sums, rows))
        rest = rows[:, -1:] - count
        apart = inside / np.maximum(count, 1) - (sums[:, -1:] - inside) / np.maximum(rest, 1)
        enough = (count >= 0.7 * filled * span) & (rest >= 0.5 * filled * span)
        apart = (apart * np.sqrt(count / span))[enough]
        usual = spread(apart) if len(apart) else 1
        tail = quantiles(np.abs(apart), [0.99])[0] / 2.58 if len(apart) else 1
        found.append(round(float(max(np.clip(tail, usual, 1.4 * usual), 0.9 * span**-0.5)), 4))
    return found


def _span_sd(noise: Noise, classes: Grid, spans: Grid) -> Grid:
    by_class = [np.interp(np.log(np.maximum(spans, 1)), np.log(noise.spans), own) for own in noise.span_sd]
    return np.asarray(np.choose(classes, by_class), np.float32)


def _steps_between_spans(z: Grid, trusted: Grid, span: int) -> Grid:
    """Each element's spread over a span, from the steps between spans; a fault makes only two large ones."""
    whole = z.shape[1] // span
    sums, rows = (
        grid[:, : whole * span].reshape(len(z), whole, span) @ np.ones(span, np.float32)
        for grid in (z * trusted, trusted)
    )
    known = (rows[:, 1:] >= 0.7 * span) & (rows[:, :-1] >= 0.7 * span)
    sizes = np.abs(np.diff(sums / np.maximum(rows, 1), axis=1))
    for _ in range(3):
        sizes = np.minimum(sizes, 2.5 * _mean(sizes, known, 0)[:, None])
    return 0.92 * _mean(sizes, known, 0)
