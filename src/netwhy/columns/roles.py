"""Giving every column its role: the user's word first, then the glossary, then the data."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.columns.column import Column, Kind, Kpi, Overrides, Role
from netwhy.columns.direction import Meaning, better_by_name, meaning_of
from netwhy.columns.glossary import Quantity, glossary, look_up, names_one, quantity_of, technology_of
from netwhy.columns.identities import holds_pseudonyms
from netwhy.columns.inference import ROWS_FOR_TWINS, infer_roles, infer_twin, is_unrelated
from netwhy.columns.kpi import Scale, describe_kpi
from netwhy.columns.profile import Profile
from netwhy.errors import NetwhyError
from netwhy.stats.frames import numbers, subsample
from netwhy.stats.robust import Floats, distinct, median, ranks
from netwhy.tables import Formula
from netwhy.tables.names import no_such_column, words
from netwhy.tables.values.series import times_by_likeliness

ROWS_STUDIED = 4000  # enough to tell roles apart
_IDLE_VALUES = {"i", "idle", "0", "0.0", "false", "no", "off", "inactive", "paused", "pause", "stopped", "standby"}


def name_columns(sample: pl.DataFrame, ignored: Collection[str] = ()) -> list[Column]:
    """What the names say of each column, whatever the KPI. `ignored` ones give way as the time and the position."""
    columns = []
    for series in sample:
        profile = Profile(series)
        column = _by_name(profile)
        if profile.levels == 1 and not _tells_with_one_value(column, profile):
            column = replace(column, role="ignored", reason="it never changes", guessed=False)
        elif column.kind == "category" and column.role != "ignored" and profile.levels > 50 and not profile.repeats:
            named = column.role == "scope" and column.aspect  # a large table's sample sees each cell once
            column = column if named else replace(column, role="ignored", reason="nearly every row has its own value")
        columns.append(column)
    return _one_time_and_place(columns, ignored, times_by_likeliness(sample))


def _tells_with_one_value(column: Column, profile: Profile) -> bool:
    """A fixed position does, and so does an error text that is blank on the good rows."""
    flag = (
        column.kind == "category" and column.role in ("evidence", "scope") and profile.known < len(profile.series) / 2
    )
    return flag or column.kind in ("latitude", "longitude")


def assign_roles(
    sample: pl.DataFrame,
    kpis: Sequence[str],
    overrides: Overrides,
    formulas: Mapping[str, Formula],
    known: Mapping[str, Role] = {},
) -> tuple[list[Kpi], list[Column]]:
    """The KPIs, and every column's role in explaining the first of them. A format may have `known` roles."""
    told = _told(overrides, kpis, sample.columns)
    if known.get(kpis[0]) != "kpi":  # a format's conditions are those of its own KPI
        known = {name: "twin" if role == "condition" else role for name, role in known.items()}
    named = name_columns(sample, overrides.given("ignored"))
    columns = {column.name: _as_known(column, known.get(column.name)) for column in named}
    columns |= {name: _as_kpi(columns[name], meaning_of(name, sample, formulas), name in formulas) for name in kpis}
    described = [
        describe_kpi(columns[name], sample[name], overrides.lower_is_better, formulas.get(name)) for name in kpis
    ]
    observed = numbers(sample[kpis[0]])
    for name, column in columns.items():
        if name in told:
            columns[name] = _as_told(column, told[name], sample[name])
        elif column.quantity == "activity" and column.role == "evidence":
            columns[name] = _with_idle_values(column, sample[name], observed)
        elif twin := next(filter(None, (_restates(column, columns[kpi], formulas) for kpi in kpis)), None):
            columns[name] = replace(column, role="twin", reason=twin, guessed=False)
        elif known.get(name, "kpi") == "kpi" and any(_is_named_alike(column, columns[kpi]) for kpi in kpis):
            columns[name] = _twin_if_related(column, [columns[kpi] for kpi in kpis], sample)
        elif column.role == "condition" and overrides.conditions is not None:
            role: Role = "scope" if column.kind == "category" else "evidence"
            columns[name] = replace(column, role=role, reason="it is not among the conditions that you gave")
    settled = _from_data(list(columns.values()), sample, described[0], told, overrides.conditions is None)
    settled = [
        _as_told(column, overrides.roles[column.name], sample[column.name])
        if column.name in overrides.roles and column.role != "kpi"
        else column
        for column in settled
    ]
    aspects = {name: aspect for aspect, names in overrides.aspects.items() for name in names}
    return described, [replace(column, aspect=aspects.get(column.name, column.aspect)) for column in settled]


def without_sentinels(columns: Sequence[Column]) -> list[pl.Expr]:
    """Expressions that turn values outside each column's valid range into gaps."""
    cleaned: list[pl.Expr] = []
    position = [pl.col(c.name) == 0 for c in columns if c.kind in ("latitude", "longitude")]
    for column in columns:
        if column.valid:
            values, (least, most) = pl.col(column.name), column.valid
            valid = values.is_between(-np.inf if least is None else least, np.inf if most is None else most)
            if column.kind in ("latitude", "longitude"):
                valid &= ~pl.all_horizontal(position)  # what receivers log before their first fix
            cleaned.append(pl.when(valid).then(values))
    return cleaned


def idle_rows(column: Column) -> pl.Expr:
    return pl.col(column.name).cast(pl.String).is_in(list(column.idle)).fill_null(False)


def _by_name(profile: Profile) -> Column:
    """The column as the glossary sees it. Where that says nothing, it is marked `guessed`, for the data to settle."""
    name, dtype = profile.series.name, profile.series.dtype
    kind: Kind = "time" if dtype.is_temporal() else "number" if profile.numeric else "category"
    if not profile.known:
        return Column(name, "ignored", kind, "it is empty")
    if kind == "time":
        return Column(name, "scope", kind, "it holds times")
    if holds_pseudonyms(profile.series):
        reason = "it identifies subscribers or clients, who are shown by pseudonyms"
        return Column(name, "scope" if profile.repeats else "ignored", kind, reason, "identity", aspect="device")
    key = next((key for key in look_up(name) if _fits(profile, key, glossary().quantities[key])), None)
    quantity = quantity_of(key)
    if quantity:
        return Column(
            name,
            quantity.role,
            quantity.kind if profile.numeric else "category",
            f"its name means {quantity.means}",
            quantity=key,
            aspect=quantity.aspect,
            better=better_by_name(name, key),
            valid=profile.valid_range(quantity),
        )
    if kind == "category":
        return Column(name, "scope", kind, "it holds categories", guessed=True)
    return Column(name, "evidence", kind, "its name says nothing", valid=profile.valid_range(None), guessed=True)


def _fits(profile: Profile, key: str, quantity: Quantity) -> bool:
    if key == "identity":
        return True
    if key == "activity":
        return profile.levels <= 8
    if quantity.kind == "category":
        labels = profile.whole or profile.levels <= 20
        return not profile.numeric or (labels and names_one(profile.series.name, key))
    if quantity.kind != "number":
        return (
            profile.numeric and profile.valid_range(quantity) is not None and (profile.levels < 5 or not profile.whole)
        )
    if words(profile.series.name)[-1:] == ["id"]:
        return False  # an identity is no measurement
    if key == "gps" and not profile.numeric:
        return False
    # Text under a measurement's name is a setting ("20 MHz"), unless the name goes on ("load_balancer").
    return profile.numeric or profile.series.dtype == pl.Boolean or names_one(profile.series.name, key)


def _with_idle_values(column: Column, series: pl.Series, kpi: Floats) -> Column:
    """Mark the values that say no test was running, provided that the KPI bears them out."""
    texts = series.cast(pl.String)
    spellings = {"1", "1.0", "true", "yes"} if "idle" in words(column.name) else _IDLE_VALUES
    idle = tuple(sorted(text for text in texts.drop_nulls().unique() if text.lower() in spellings))
    at_rest = texts.is_in(list(idle)).fill_null(False).to_numpy()
    resting, working = np.nan_to_num(kpi[at_rest]), np.nan_to_num(kpi[~at_rest])
    if not len(resting) or not len(working) or abs(median(resting)) > 0.1 * np.abs(working).mean():
        return column
    return replace(column, role="ignored", idle=idle, reason=f"{' or '.join(idle)} says that no test was running")


def _told(overrides: Overrides, kpis: Sequence[str], present: list[str]) -> dict[str, Role]:
    given: dict[Role, Sequence[str]] = {
        "kpi": kpis,
        "condition": overrides.conditions or (),
        "scope": overrides.scopes,
        "evidence": overrides.evidence,
        "twin": overrides.twins,
        "ignored": overrides.ignore,
    }
    told: dict[str, Role] = {}
    for role, names in given.items():
        for name in names:
            if told.setdefault(name, role) != role:
                raise NetwhyError(f"{name!r} is given two roles, {told[name]} and {role}. Keep one.")
    for name in (*told, *overrides.roles, *(name for names in overrides.aspects.values() for name in names)):
        if name not in present:
            raise no_such_column(name, present)
    return told


def _as_kpi(column: Column, meaning: Meaning, is_formula: bool) -> Column:
    """The column with its meaning as a KPI. A range that belongs to another meaning would hide its values."""
    valid = column.valid if meaning.quantity == column.quantity and not is_formula else None
    return replace(column, quantity=meaning.quantity, better=meaning.better, valid=valid)


def _as_known(column: Column, role: Role | None) -> Column:
    if role is None or role == "kpi" or column.role == "ignored":
        return column
    return replace(column, role=role, reason="its format gives it this role", guessed=False)


def _as_told(column: Column, role: Role, series: pl.Series) -> Column:
    kind, profile = column.kind, Profile(series)
    if role == "scope" and kind == "number" and profile.whole and profile.repeats and not column.quantity:
        kind = "number" if profile.rising else "category"
    elif role in ("condition", "evidence", "kpi") and kind in ("latitude", "longitude"):
        kind = "number"
    reason = "it is the KPI" if role == "kpi" else "you said so"
    return replace(column, role=role, kind=kind, reason=reason, guessed=False)


def _restates(column: Column, kpi: Column, formulas: Mapping[str, Formula]) -> str | None:
    """Why the column only says again what the KPI says, if a formula shows that."""
    own = formulas.get(column.name)
    if column.role == "ignored":
        return None
    if kpi.name in formulas and column.name in formulas[kpi.name].inputs:
        return "the KPI is computed from it"
    return "it is computed from the KPI" if own and kpi.name in own.inputs else None


def _is_named_alike(column: Column, kpi: Column) -> bool:
    """Whether the column's name means the KPI's quantity, or one that restates it."""
    quantity = quantity_of(column.quantity)
    if not quantity or not kpi.quantity or column.role in ("scope", "ignored"):
        return False
    return column.quantity == kpi.quantity or kpi.quantity in quantity.restates


def _twin_if_related(column: Column, kpis: Sequence[Column], sample: pl.DataFrame) -> Column:
    """The same quantity of another radio or path, as `4G_MCS` beside `5G_TBS`, is evidence."""
    own, theirs = technology_of(column.name), {technology_of(kpi.name) for kpi in kpis} - {None}
    if own and theirs and own not in theirs:
        return replace(column, role="evidence", reason="it is of another technology than the KPI")
    series = sample[column.name]
    if series.dtype.is_numeric() and all(
        column.quantity == kpi.quantity and is_unrelated(series, sample[kpi.name]) for kpi in kpis
    ):
        return replace(column, role="evidence", reason="it is named like the KPI, but does not move with it")
    means = glossary().quantities[column.quantity or ""].means
    return replace(column, role="twin", reason=f"its name means {means}, which restates the KPI", guessed=False)


def _one_time_and_place(columns: list[Column], ignored: Collection[str], times: list[str]) -> list[Column]:
    """Keep the first of the `times`, and the first position that is not a mast's."""

    def rank(column: Column) -> tuple[bool, bool, int]:
        is_a_masts = any(word in column.name.lower() for word in ("cell", "site", "server"))
        return column.name in ignored, is_a_masts, times.index(column.name) if column.name in times else 0

    kept: dict[str, Column] = {}
    for column in sorted(columns, key=rank):
        if column.role == "scope" and column.kind in ("time", "latitude", "longitude"):
            kept.setdefault(column.kind, column)
    if not {"latitude", "longitude"} <= kept.keys():
        columns = [replace(c, kind="number") if c.kind in ("latitude", "longitude") else c for c in columns]
    if "time" in kept:
        clock = f"{kept['time'].name} gives the time"
        columns = [replace(c, role="ignored", reason=clock) if c.quantity == "clock" else c for c in columns]
    return [
        replace(column, role="ignored", reason=f"{kept[column.kind].name} gives the {column.kind}")
        if column.role == "scope" and kept.get(column.kind, column) != column
        else column
        for column in columns
    ]


def _from_data(
    columns: list[Column], sample: pl.DataFrame, kpi: Kpi, told: Mapping[str, Role], seek_conditions: bool
) -> list[Column]:
    running = [~idle_rows(column) for column in columns if column.idle]
    # A table whose names say everything is searched only for twins, which takes fewer rows.
    most = ROWS_STUDIED if any(column.guessed for column in columns) else ROWS_FOR_TWINS
    rows = subsample(sample, most).with_columns(without_sentinels(columns))
    rows = subsample(rows, most, pl.all_horizontal(pl.col(kpi.name).is_not_null(), *running))
    observed = numbers(rows[kpi.name])
    if len(distinct(observed)) < 2:
        return columns
    places = ranks(observed)
    columns = [column if column.name in told else infer_twin(column, rows[column.name], places) for column in columns]
    return infer_roles(columns, rows, Scale.fit(kpi, observed).quality(observed), seek_conditions)
