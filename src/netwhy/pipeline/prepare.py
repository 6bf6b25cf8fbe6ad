"""Making a study of the input: which rows can be judged, and on which columns."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.skipping import without_copies
from netwhy.causes.study import (
    NO_VALUE,
    OBSERVED,
    OTHER_REASON,
    OUT_OF_RANGE,
    SKIP_CODE,
    SKIPPED,
    TRIALS,
    WEIGHT,
    RowCounts,
    Study,
    Weighing,
)
from netwhy.causes.terms import exact
from netwhy.columns import Column, Kpi
from netwhy.columns.roles import assign_roles, idle_rows, without_sentinels
from netwhy.errors import NetwhyError
from netwhy.methods import default_methods, method_named, method_names
from netwhy.methods.base import Arrangement, Method, Offer
from netwhy.methods.radio import radio_for, without_proxies
from netwhy.pipeline.load import Input, bounded_sample
from netwhy.settings import Settings
from netwhy.tables import expression
from netwhy.tables.names import no_such_column

SMALL_TABLE = 300
MOST_GROUPS = 100


class Prepared(Struct, frozen=True):
    method: Method[Any]
    arrangement: Arrangement
    study: Study  # of the first KPI


def groups(loaded: Input) -> list[tuple[str | None, Input]]:
    """Each group with its name. Values that only skipped rows have make no group; the first one accounts for them."""
    by = loaded.settings.by
    if by is None:
        return [(None, loaded)]
    if by not in loaded.names:
        raise no_such_column(by, loaded.names)
    seen = loaded.parts.gather(lambda frame: frame[by].filter(frame[SKIPPED].is_null()).unique().head(MOST_GROUPS + 1))
    values = pl.concat(seen).unique().sort(nulls_last=True).to_list()
    if len(values) > MOST_GROUPS:
        raise NetwhyError(f"{by!r} has over {MOST_GROUPS} values, too many for --by. Leave it out: causes can name it.")
    if not values:
        return [(None, loaded)]

    def only(wanted: pl.Expr) -> Input:
        return replace(loaded, parts=loaded.parts.map(lambda frame: frame.filter(wanted)))

    tests = [pl.col(by).eq_missing(pl.lit(value)) for value in values]
    tests[0] |= ~pl.any_horizontal(tests)
    names = [f"{by} = {'(none)' if value is None else exact(value)}" for value in values]
    return [(name, only(test)) for name, test in zip(names, tests, strict=True)]


def methods_for(settings: Settings) -> list[Method[Any]]:
    """The method that was asked for, or those among which the table decides. The last of them takes any table."""
    if settings.method is None:
        return default_methods()[-1:] if settings.read.holds_events else default_methods()
    if settings.method not in method_names():
        raise NetwhyError(f"There is no method {settings.method!r}. Choose one of {', '.join(method_names())}.")
    return [method_named(settings.method)]


def prepare(loaded: Input, kpis: Sequence[str], last_use: bool = False) -> Prepared:
    """Give the columns their roles, choose the method, and make the study. After its `last_use`, the input is gone."""
    sample, settings = loaded.sample(), loaded.settings
    described, columns = assign_roles(sample, kpis, settings, loaded.formulas, settings.read.known_roles)
    columns = without_proxies(columns, settings, loaded.sites)
    for method in methods_for(settings):
        arranged = method.arrange(Offer(loaded.parts, sample, described, columns, loaded.formulas, settings))
        if isinstance(arranged, Arrangement):
            study = make_study(loaded, arranged.kpis[0], arranged.columns, arranged.weighing, last_use)
            return Prepared(method, arranged, study)
    raise NetwhyError(f"The method {method.name} cannot take this table: {arranged}. Leave --method out.")


def make_study(
    loaded: Input, kpi: Kpi, columns: Sequence[Column], weighing: Weighing | None = None, last_use: bool = False
) -> Study:
    unused = [column.name for column in columns if column.role in ("ignored", "twin")]
    cleaning = without_sentinels([column for column in columns if column.name not in unused])
    skipped, code = _why_skipped(kpi, columns)
    observed = pl.col(kpi.name).cast(pl.Float64, strict=False).alias(OBSERVED)
    radio = radio_for(loaded.sample, kpi, columns, loaded.settings, loaded.sites)
    added = [observed, *_weights(loaded, kpi, weighing or Weighing()), *(radio.kept if radio else ())]
    evidence = [column.name for column in columns if column.role == "evidence"]

    def divided(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        frame = frame.with_columns(skipped).with_columns(cleaning).with_columns(added).drop(unused)
        others = frame.drop(evidence).drop_nulls(SKIPPED).with_columns(code)
        return frame.filter(pl.col(SKIPPED).is_null()).drop(SKIPPED), others

    both = loaded.parts.spend(divided) if last_use else loaded.parts.map(divided)
    used, left_out = both.map(itemgetter(0)), both.map(itemgetter(1))
    reasons = left_out.total(lambda frame: Counter(dict(frame[SKIPPED].value_counts().iter_rows())))
    rows = used.total(len)
    counts = RowCounts(rows + reasons.total(), rows, dict(sorted(reasons.items())))
    return without_copies(
        Study(kpi, list(columns), used, counts, left_out, bounded_sample(used), loaded.settings.target, radio)
    )


def caveats(prepared: Prepared, direction_given: bool) -> list[str]:
    """Where the result rests on a guess or on little, and what to pass."""
    notes, study = [], prepared.study
    kpi = next(column for column in study.columns if column.name == study.kpi.name)
    if not kpi.better and not direction_given:
        notes.append(f"A higher {kpi.name} was taken to be better. If not, pass --lower-is-better.")
    notes += prepared.arrangement.caveats
    if study.rows < SMALL_TABLE:
        notes.append(f"With {study.rows} rows, only large faults can be found.")
    return notes


def _why_skipped(kpi: Kpi, columns: Sequence[Column]) -> tuple[pl.Expr, pl.Expr]:
    """SKIPPED, and from it SKIP_CODE."""
    no_value, out_of_range = f"no value for {kpi.name}", f"{kpi.name} is outside its valid range"
    own = next(column for column in columns if column.name == kpi.name)
    tests = [
        (idle_rows(column), f"idle: {column.name} says that no test was running") for column in columns if column.idle
    ]
    tests.append((pl.col(kpi.name).cast(pl.Float64, strict=False).is_null(), no_value))
    tests += [(valid.is_null(), out_of_range) for valid in without_sentinels([own])]
    why = pl.coalesce(pl.col(SKIPPED).cast(pl.String), *(pl.when(test).then(pl.lit(why)) for test, why in tests))
    code = pl.col(SKIPPED).replace_strict({no_value: NO_VALUE, out_of_range: OUT_OF_RANGE}, default=OTHER_REASON)
    return why.alias(SKIPPED), code.cast(pl.String).alias(SKIP_CODE)


def _weights(loaded: Input, kpi: Kpi, weighing: Weighing) -> list[pl.Expr]:
    """A ratio's denominator says how sure a row is and, unless another weight is given, how much it matters."""
    formula, name = loaded.formulas.get(kpi.name), loaded.settings.weight
    if not name and not (formula and formula.trials) and weighing == Weighing():
        return []
    schema = loaded.parts.gather(lambda frame: frame.schema)[0]
    weights = {}
    if formula and formula.trials:
        weights[TRIALS] = weights[WEIGHT] = expression(formula.trials, schema)
    elif weighing.trials and weighing.trials in schema:
        weights[TRIALS] = weights[WEIGHT] = pl.col(weighing.trials)
    if weighing.weight and weighing.weight in schema:
        weights[WEIGHT] = pl.col(weighing.weight)
    if name:
        if name not in loaded.names:
            raise no_such_column(name, loaded.names)
        if not schema[name].is_numeric():
            raise NetwhyError(f"The weight {name!r} does not hold numbers. Choose a column of traffic or users.")
        if not loaded.parts.total(lambda frame: int((frame[name] > 0).sum())) and loaded.parts.total(len):
            raise NetwhyError(f"The weight {name!r} is never above zero. Choose a column of traffic or users.")
        weights[WEIGHT] = pl.col(name)
    return [value.cast(pl.Float64).fill_null(0).clip(0).alias(column) for column, value in weights.items()]
