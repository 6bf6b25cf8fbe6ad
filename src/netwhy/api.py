"""The functions that Python users call, and that the command line calls."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Unpack

from msgspec import structs

from netwhy.causes.terms import exact
from netwhy.errors import NetwhyError
from netwhy.monitor import Clock, system_clock
from netwhy.pipeline.inspection import Inspection, inspect
from netwhy.pipeline.load import load, notes_on_reading, with_kpi
from netwhy.pipeline.model import Model, model_of, servers_of
from netwhy.pipeline.outputs import carried_columns
from netwhy.pipeline.result import Comparison, Diagnosis, Explained
from netwhy.pipeline.run import Progress, fit_and_judge, judge_by
from netwhy.settings import AnyPath, Keywords, Settings, settings_from
from netwhy.tables import ReadOptions, Source
from netwhy.tables.ranges import next_range, require_used

if TYPE_CHECKING:
    from netwhy.monitor.result import Check


def diagnose(
    table: Source,
    kpi: str | Sequence[str] | None = None,
    *,
    config: AnyPath | None = None,
    cluster: object = None,
    progress: Progress = lambda step: None,
    **settings: Unpack[Keywords],
) -> Diagnosis:
    """Find what is worst in a KPI, why, and who should fix it.

    Parameters
    ----------
    table
        A path, folder or pattern, a list of them, a pandas or polars frame, or a server's address.
    kpi
        One or several columns or formulas. Without it, the obvious one is taken.
    config
        A TOML file of settings. Keywords beat it.
    cluster
        A Dask client, a scheduler's address, or "local".
    progress
        It is told each step as it begins.
    lower_is_better
        The KPI's direction, if not as its name says.
    conditions, scopes, evidence, twins, ignore
        Columns that may excuse a bad KPI (and no others), say where or who, say how, restate it, or are left out.
    roles
        A role for some columns, as `{"speed": "condition"}`. The others keep theirs.
    aspects
        Each aspect's columns. An aspect of your own is also its team's name.
    method
        "scan", "counters", "ttrees" or "strees". Without it, the table's layout decides between the first two.
    formulas, where
        Further columns by name, and a condition that the judged rows must meet.
    by
        A column whose values are diagnosed apart.
    weight
        A column of traffic or users by which cost is weighted.
    target
        The KPI that a row should reach. The rows that miss it are the ones to explain.
    with_columns
        Whether the result's `rows`, and rows.csv, carry the input's columns. A check follows its model in this.
    join, join_on
        Site databases or logs of changes, and the columns to join them on.
    query
        SQL for a database, or PromQL for Prometheus. Its range is `since`, `until` and `step` in `read`.
    read, trees
        The options of reading, and those of the published methods.
    radio
        An operator's own limits for radio causes, such as `{"far_m": 2000, "weak_dbm": -110}`.

    Examples
    --------
    >>> from netwhy.demo import drive_test
    >>> diagnose(drive_test(), kpi="throughput_mbps").causes[0].team
    'transport'
    """
    progress("Reading")
    loaded, notes = with_kpi(load(table, settings_from(config, {"kpi": kpi, **settings}), cluster))
    sample, carried = loaded.sample(), carried_columns(loaded)
    several = fit_and_judge(loaded, progress)
    if loaded.settings.where and not any(findings.causes for findings in several):
        notes.append("These rows were held only against each other. `netwhy explain` holds them against the rest.")
    several[0].notes += notes
    return Diagnosis(several, loaded.decisions, model_of(several, loaded.settings, sample), carried=carried)


def compare(
    table: Source,
    second: Source | None = None,
    *,
    kpi: str | Sequence[str] | None = None,
    at: str | date | None = None,
    between: str | None = None,
    first: str | float | None = None,
    reference: str | None = None,
    config: AnyPath | None = None,
    cluster: object = None,
    progress: Progress = lambda step: None,
    **settings: Unpack[Keywords],
) -> Comparison:
    """Say by how much a KPI differs between two sets of rows, how that divides, and where it got worse or better.

    Give one of `second`, `at`, `between` and `reference`. None is needed for a table that has a column named as a
    forecast, or that shows a change made on some of its elements.

    Parameters
    ----------
    table, second
        As `diagnose` takes them. `second` is held against `table`.
    at
        The rows from this time on are held against those before it.
    between
        A column with two or more values, which are held against each other.
    first
        With `between`: the value that the others are held against, if not the earliest or the best.
    reference
        A column of forecasts or targets that the KPI is held against.
    kpi, config, cluster, progress, settings
        As for `diagnose`, but for `method` and `target`.

    Examples
    --------
    >>> from netwhy.demo import drive_test
    >>> result = compare(drive_test(faults=False, seed=2), drive_test(faults=False, seed=2).reverse())
    >>> result.gap.differs, result.causes
    (False, [])
    """
    from netwhy.pipeline.compare import Question, run_comparison

    progress("Reading")
    question = Question(second, at, between, None if first is None else exact(first), reference)
    given = settings_from(config, {"kpi": kpi, **settings})
    loaded, several = run_comparison(table, question, given, cluster, progress)
    return Comparison(several, loaded.decisions, None, carried=carried_columns(loaded))


def explain(
    table: Source,
    about: str,
    *,
    kpi: str | Sequence[str] | None = None,
    model: Model | AnyPath | None = None,
    config: AnyPath | None = None,
    cluster: object = None,
    progress: Progress = lambda step: None,
    **settings: Unpack[Keywords],
) -> Explained:
    """Say why some rows have the value that they have, or that they are fine.

    Parameters
    ----------
    table
        As for `diagnose`: all the rows, and not only those to explain.
    about
        A condition that selects them, such as `cell = 'C007'`. `line = 1234` selects one row of a file.
    model
        A `Model` or its path. It says what is typical, so the table may hold the selection alone. Its KPI and its
        roles are used, and only `where`, `join` and `read` may be given beside it.
    kpi, config, cluster, progress, settings
        As for `diagnose`.

    Examples
    --------
    >>> from netwhy.demo import drive_test
    >>> explain(drive_test(faults=False), "device = 'phone-A'").explanation.verdict
    'fine'
    """
    from netwhy.monitor.store import open_store
    from netwhy.pipeline.explain import run_explanation

    progress("Reading")
    given, notes = settings_from(config, {"kpi": kpi, **settings}), list[str]()
    if model is None:
        (loaded, notes), store = with_kpi(load(table, given, cluster)), None
    else:
        store = open_store(model)
        saved = store.model
        own = structs.replace(given, where=None, join=(), read=ReadOptions())
        if own not in (Settings(), Settings(kpi=saved.settings.kpi)):
            raise NetwhyError(
                "A model has its own KPI and roles. Give only --where, --join and reading options with it."
            )
        loaded = load(table, _settings(saved.settings, given, given.where, None, system_clock()), cluster)
        require_used(given.read, loaded.settings.read)
    carried = carried_columns(loaded)
    several = run_explanation(loaded, about, (saved, store.read().known) if store else None, progress)
    several[0].notes += notes
    return Explained(several, loaded.decisions, None, carried=carried)


def inspect_columns(
    table: Source,
    kpi: str | Sequence[str] | None = None,
    *,
    config: AnyPath | None = None,
    **settings: Unpack[Keywords],
) -> Inspection:
    """What `diagnose` would make of the input, given the same arguments."""
    return inspect(load(table, settings_from(config, {"kpi": kpi, **settings})))


def check(
    model: Model | AnyPath,
    table: Source | None = None,
    *,
    search: bool = True,
    state: AnyPath | None = None,
    remember: bool = True,
    where: str | None = None,
    join: AnyPath | Sequence[AnyPath] | None = None,
    read: ReadOptions | Mapping[str, Any] | None = None,
    cluster: object = None,
    progress: Progress = lambda step: None,
    clock: Clock = system_clock,
) -> "Check":
    """Judge fresh data by a model: which known causes go on, which are fixed and, with `search`, which are new.

    Parameters
    ----------
    model
        A `Model`, or the path of a model.json or of its folder. Given a path, new causes are remembered beside it.
    table
        As for `diagnose`. Without it, the model's query is asked again, for the time since the last check.
    search
        Whether to search for new causes.
    state
        The file in which checks and feedback are remembered, if not the one beside the model.
    remember
        Whether this check is entered in that file.
    where, join, read
        They narrow the model's own filter, replace its joined tables, and beat its reading options.
    cluster, progress
        As for `diagnose`.
    clock
        It gives the present time with its zone, for acceptances that end and for the times of alerts.

    Examples
    --------
    >>> from netwhy import diagnose
    >>> from netwhy.demo import drive_test
    >>> model = diagnose(drive_test(), kpi="throughput_mbps").model
    >>> {cause.status for cause in check(model, drive_test(faults=False)).causes}
    {'fixed'}
    """
    from netwhy.monitor.result import Check
    from netwhy.monitor.store import open_store
    from netwhy.monitor.tracking import record

    store = open_store(model, state, clock)
    model = store.model
    before = store.read()
    given = settings_from(None, {"join": join, "read": read})
    settings = _settings(model.settings, given, where, before.checked_until, clock())
    progress("Reading")
    loaded = load(servers_of(model) if table is None else table, settings, cluster)
    require_used(given.read, loaded.settings.read)
    until = datetime.fromisoformat(end) if (end := loaded.settings.read.until) else None
    carried = carried_columns(loaded)
    progress("Checking")
    used = {column.name for section in model.sections for column in section.columns if column.role != "ignored"}
    lost = notes_on_reading(loaded, needed=used)
    several, new_groups = judge_by(model, loaded, before.known, search, before.pending_in)
    several[0].notes += lost
    now, several, watched = record(store, several, remember, must=bool(state), until=until)
    return Check([*several, *new_groups], loaded.decisions, None, store, now, watched, carried=carried)


def _settings(
    stored: Settings, given: Settings, where: str | None, checked_until: datetime | None, now: datetime
) -> Settings:
    narrowed = f"({stored.where}) and ({where})" if stored.where and where else where or stored.where
    reading = next_range(given.read, stored.read, checked_until, now)
    return structs.replace(stored, where=narrowed, join=given.join or stored.join, read=reading)
