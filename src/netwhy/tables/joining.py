"""Adding a site database or a log of changes to a table. Its rows are never multiplied, dropped or reordered."""

import re
from collections.abc import Iterable, Sequence

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.errors import NetwhyError
from netwhy.tables.names import name_key, no_such_column, tidy_names
from netwhy.tables.raw import data_columns
from netwhy.tables.table import Decision, Table

OVERRIDE = "--join-on COLUMN[=COLUMN]"

On = str | Sequence[str] | None

_KEY, _TIME, _ROW, _ROWS = "netwhy:key", "netwhy:time", "netwhy:row", "netwhy:rows"
_TIME_OF_CHANGE = re.compile(r"(date)?time(stamp)?|date|when|.*(chang|since|from|effective|upgrad|event).*")
_PARAMETER = re.compile(r"param(eter)?(name)?|attribute(name)?|setting")


class Join(Struct, frozen=True):
    """A join that is settled, and can be applied to each split of a table."""

    keys: list[str]  # columns of the table
    time: str | None  # its time column, if `values` is a log
    values: pl.DataFrame  # by _KEY, and in a log by _TIME
    decisions: list[Decision]

    def apply(self, table: Table) -> Table:
        """`table` with the joined columns."""
        rows = pl.DataFrame([_key(table.frame, self.keys)])
        if self.time is None:
            added = rows.join(self.values, on=_KEY, how="left", maintain_order="left").drop(_KEY)
        else:
            rows = rows.with_columns(table.frame[self.time].alias(_TIME)).with_row_index(_ROW).sort(_TIME)
            added = rows.join_asof(self.values, on=_TIME, by=_KEY, check_sortedness=False)
            added = added.sort(_ROW).drop(_ROW, _KEY, _TIME)
        return with_joined(table, added, self.decisions)


def with_joined(table: Table, added: pl.DataFrame, decisions: list[Decision]) -> Table:
    """`added` has a row for each of the table's."""
    names = joined_names(table.frame.columns, added.columns)
    return replace(
        table,
        frame=table.frame.hstack([column.alias(name) for column, name in zip(added, names, strict=True)]),
        decisions=table.decisions + decisions,
        joined_columns=(*table.joined_columns, *names),
    )


def joined_names(present: Sequence[str], added: Sequence[str]) -> list[str]:
    """What the added columns are called beside those that are present."""
    return tidy_names([*present, *(f"{name} (joined)" if name in present else name for name in added)])[len(present) :]


def key_summary(table: Table, other: Table, on: On = None, time: str | None = None) -> pl.DataFrame:
    """What `plan_join` needs of a table or a split: each combination of possible keys, its rows and its first time.

    `time` names the rows' own, if the table has several.
    """
    frame = table.frame
    named = list(_given_pairs(on, frame, other.frame))
    times = [name for name, kind in frame.drop(table.joined_columns).schema.items() if kind == pl.Datetime]
    times.sort(key=lambda name: name != time)
    keys = [name for name in named if frame[name].dtype != pl.Datetime] or list(
        _shared_labels(frame, other.frame.drop(other.path_columns))
    )
    if not keys:
        subject = other.origin["file"][0]
        raise NetwhyError(f"{subject} shares no label column with the table. Say which match with {OVERRIDE}.")
    return frame.group_by(keys, maintain_order=True).agg(pl.col(times).min(), pl.len().alias(_ROWS))


def plan_join(summaries: Iterable[pl.DataFrame], other: Table, on: On = None) -> Join:
    """Settle a join from the `key_summary` of every split of a table.

    It gives each row the columns of `other` for its key; from a log, those in force at its time.
    `on` names the keys, as "cell" or "cell=CellName". A time among them makes `other` a log.
    """
    subject = other.origin["file"][0]
    left = pl.concat(summaries)
    left = left.group_by(pl.exclude(pl.Datetime).exclude(_ROWS), maintain_order=True).agg(
        pl.col(pl.Datetime).min(), pl.sum(_ROWS)
    )
    right = other.frame.filter(other.origin["skipped"].is_null()).drop(other.path_columns)
    pairs = _given_pairs(on, left, right)
    times = [pair for pair in pairs.items() if left[pair[0]].dtype == pl.Datetime]
    keys = dict(pair for pair in pairs.items() if pair not in times) or _guess_keys(left, right)
    right = right.with_columns(_key(right, list(keys.values()))).drop(keys.values()).drop_nulls(_KEY)
    matches = _report_matches(left.select(_ROWS, _key(left, list(keys))), right[_KEY], subject, ", ".join(keys))
    ours, theirs = next(iter(times), None) or _guess_times(left, right) or (None, None)
    if theirs and right[theirs].dtype != pl.Datetime:
        raise NetwhyError(f"{theirs!r} of {subject} holds no times to match {ours!r}. Check {OVERRIDE}.")
    values, repeats = _states(right.rename({theirs: _TIME})) if theirs else _one_row_a_key(right)
    if not (added := ", ".join(data_columns(values))):
        raise NetwhyError(f"{subject} has nothing but its keys. Join a file with columns to add.")
    as_log = f", as a log of changes: each row has the values in force at its {ours}" if ours else ""
    choices = [f"joined on {', '.join(keys)}{as_log}; it adds {added}", *matches, *repeats]
    return Join(list(keys), ours, values, other.decisions + [Decision(subject, choice, OVERRIDE) for choice in choices])


def _given_pairs(on: On, left: pl.DataFrame, right: pl.DataFrame) -> dict[str, str]:
    pairs = {}
    for given in [on] if isinstance(on, str) else on or ():
        ours, _, theirs = (given, "", "") if given in left.columns else given.partition("=")
        pairs[_find(ours, left, "")] = _find(theirs or ours, right, " in the file to join")
    return pairs


def _find(name: str, frame: pl.DataFrame, where: str) -> str:
    alike = [column for column in frame.columns if name_key(column) == name_key(name)]
    if not alike:
        raise no_such_column(name, frame.columns, where)
    return name if name in alike else alike[0]


def as_key(values: pl.Series) -> pl.Series:
    """Text in which 42, 42.0 and "0042" agree, and so do "s07" and "S07"."""
    return values.cast(pl.String).str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "${1}")


def _key(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    """The keys as one text."""
    parts = []
    for name in names:
        values = frame[name].unique().drop_nulls()
        parts.append(frame[name].replace_strict(values, as_key(values), default=None, return_dtype=pl.String))
    return pl.select(pl.concat_str(parts, separator=" / ").alias(_KEY)).to_series()


def _shared_labels(left: pl.DataFrame, right: pl.DataFrame) -> dict[str, str]:
    theirs = {name_key(name): name for name, kind in right.schema.items() if kind == pl.String or kind.is_integer()}
    ours = (name for name, kind in left.schema.items() if kind != pl.Datetime)
    return {name: theirs[name_key(name)] for name in ours if name_key(name) in theirs}


def _guess_keys(left: pl.DataFrame, right: pl.DataFrame) -> dict[str, str]:
    """Of the shared labels, the one with most values in common, and those that tell more rows of `right` apart."""
    shared = _shared_labels(left, right)

    def matches(name: str) -> int:
        ours = _key(left.select(name).unique(), [name])
        return int(ours.is_in(_key(right, [shared[name]]).implode()).sum())

    counts = {name: matches(name) for name in shared}
    best, *rest = sorted(shared, key=lambda name: -counts[name])
    keys = {best: shared[best]}
    has_times = pl.Datetime in right.dtypes
    for name in (name for name in rest if counts[name]):
        more = keys | {name: shared[name]}
        tells_more = right.n_unique(list(more.values())) > right.n_unique(list(keys.values()))
        # In a log, a shared column may be what changes. It is a key only if the table has several at one time.
        if tells_more and (not has_times or _varies_at_once(left, list(keys), name)):
            keys = more
    return keys


def _varies_at_once(frame: pl.DataFrame, keys: list[str], name: str) -> bool:
    at_once = keys + [column for column, kind in frame.schema.items() if kind == pl.Datetime][:1]
    return frame.n_unique([*at_once, name]) > frame.n_unique(at_once)


def _guess_times(left: pl.DataFrame, right: pl.DataFrame) -> tuple[str, str] | None:
    """The time columns, if `right` is a log. A database may have dates too, such as when a site went on air."""
    ours, theirs = ([name for name, kind in frame.schema.items() if kind == pl.Datetime] for frame in (left, right))
    if not ours or not theirs:
        return None
    named = [
        name for name in theirs if name_key(name) == name_key(ours[0]) or _TIME_OF_CHANGE.fullmatch(name_key(name))
    ]
    is_log = named or right.n_unique([_KEY, theirs[0]]) > 1.1 * right[_KEY].n_unique()
    return (ours[0], (named or theirs)[0]) if is_log else None


def _report_matches(left: pl.DataFrame, right: pl.Series, subject: str, keys: str) -> list[str]:
    unmatched = left.filter(~left[_KEY].is_in(right.implode()).fill_null(False))
    if unmatched.height == left.height:
        raise NetwhyError(
            f"No {keys} of the table ({_some(left[_KEY])}) is in {subject} ({_some(right)}). "
            f"Say which columns match with {OVERRIDE}."
        )
    report = []
    if unmatched.height:
        report.append(f"lacks keys of the table ({_some(unmatched[_KEY])}): gaps in {unmatched[_ROWS].sum():,} rows")
    if len(unused := right.filter(~right.is_in(left[_KEY].implode()))):
        report.append(f"has keys that the table lacks ({_some(unused)})")
    return report


def _some(keys: pl.Series) -> str:
    distinct = keys.fill_null("a gap").unique(maintain_order=True)
    return ", ".join(distinct.head(3)) + (f" and {len(distinct) - 3:,} more" if len(distinct) > 3 else "")


def _one_row_a_key(right: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Where the rows of one key disagree, none is believed."""
    repeated = right[_KEY].filter(right[_KEY].is_duplicated())
    if repeated.is_empty():
        return right, []
    known = pl.all().drop_nulls()
    agreed = right.group_by(_KEY).agg(pl.when(known.n_unique() == 1).then(known.first()))
    return agreed, [f"repeats keys ({_some(repeated)}): a gap where their rows disagree"]


def _states(log: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A log in order of time, with all values in force after each change."""
    log = _by_parameter(log.drop_nulls(_TIME).sort(_TIME, maintain_order=True))
    repeated = log[_KEY].filter(log.select(_KEY, _TIME).is_duplicated())
    report = [f"has several changes at one time ({_some(repeated)}): the last counts"] if len(repeated) else []
    return log.with_columns(pl.exclude(_KEY, _TIME).forward_fill().over(_KEY)), report


def _by_parameter(log: pl.DataFrame) -> pl.DataFrame:
    """A log with columns such as `parameter`, `old value` and `new value`, as a column for each parameter."""
    names = {name_key(name): name for name in log.columns}
    parameter = next((name for key, name in names.items() if _PARAMETER.fullmatch(key)), None)
    new, old = (
        next((names[key] for key in keys if key in names), None)
        for keys in (("newvalue", "new", "value"), ("oldvalue", "old"))
    )
    if parameter is None or new is None:
        return log
    changes = log.drop_nulls(parameter).select(_KEY, _TIME, parameter, new)
    if old:
        first = log.drop_nulls(parameter).unique([_KEY, parameter], keep="first", maintain_order=True)
        always = pl.datetime(1, 1, 1).alias(_TIME)
        changes = pl.concat(
            [first.select(_KEY, always, parameter, pl.col(old).alias(new)), changes], how="vertical_relaxed"
        )
    wide = changes.pivot(parameter, index=[_KEY, _TIME], values=new, aggregate_function="last")
    return wide.sort(_TIME, maintain_order=True)
