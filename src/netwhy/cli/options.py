"""The options that several commands share, each declared once."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from click import Option

from netwhy.errors import NetwhyError
from netwhy.methods import method_names
from netwhy.tables.options import ReadOptions

PATH = click.Path(path_type=Path)
LEARNER = click.Choice(["fit", "spheres"])

files = click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, help="Tables, captures, folders, patterns or addresses."
)
rows_to = click.option(
    "--rows-to", metavar="DIR|URL", help="Write the rows there as Parquet files, in place of rows.csv."
)
cluster = click.option("--cluster", metavar="ADDRESS|local", help="Work on a Dask cluster; its workers read the files.")
Function = Callable[..., None]


def out(default: str = "netwhy-out") -> Callable[[Function], Function]:
    return click.option("--out", metavar="DIR", type=PATH, default=default, help="Where to write the results.")


_SETTINGS = (
    Option(["--kpi"], metavar="COLUMN", multiple=True, help="The KPI: a column or a formula; may be repeated."),
    Option(["--lower-is-better/--higher-is-better"], default=None, help="If not as the KPI's name says."),
    Option(
        ["--role", "roles"],
        metavar="COLUMN=ROLE",
        multiple=True,
        help="Make one column a condition, scope, evidence, twin or ignored.",
    ),
    Option(["--conditions"], metavar="A,B", multiple=True, help="The only columns that may excuse a bad KPI."),
    Option(["--scopes"], metavar="A,B", multiple=True, help="Columns that say where, when or who."),
    Option(["--evidence"], metavar="A,B", multiple=True, help="Columns that say how."),
    Option(["--ignore"], metavar="A,B", multiple=True, help="Columns to leave out."),
    Option(["--formula", "formulas"], metavar="NAME=FORMULA", multiple=True, help="A further column; may be repeated."),
    Option(["--where"], metavar="CONDITION", help="Judge only the rows where this holds."),
    Option(["--join"], metavar="FILE", multiple=True, help="A site database or a log of changes; may be repeated."),
    Option(["--join-on"], metavar="A,B", multiple=True, help="The columns to join on, if not all that are shared."),
    Option(["--weight"], metavar="COLUMN", help="Weigh cost by traffic or users."),
    Option(["--target"], metavar="VALUE", type=float, help="Explain the rows whose KPI misses this value."),
    Option(["--by"], metavar="COLUMN", help="Diagnose each of its values apart."),
    Option(["--method"], metavar="|".join(method_names()), help="By default the table's layout decides."),
    Option(["--relevance"], type=click.Choice(["mscd", "jmi", "mi"]), help="For ttrees; mscd by default."),
    Option(["--with-columns"], is_flag=True, default=None, help="Add the input's columns to rows.csv."),
    Option(["--config"], metavar="FILE", type=PATH, help="A TOML file of settings; options beat it."),
)
_READING = (
    Option(
        ["--query"],
        metavar="TEXT",
        multiple=True,
        help="SQL for a database, or PromQL (may be repeated) for Prometheus.",
    ),
    Option(["--since"], metavar="TIME|7d", help="Where the query's range starts, or how long before its end."),
    Option(["--until"], metavar="TIME|1h", help="Where it ends, or how long before now."),
    Option(["--step"], metavar="15m", help="The time between two rows of a Prometheus series."),
    Option(
        ["--timeout", "timeout_s"],
        metavar="SECONDS",
        type=float,
        help="How long a server may take to answer; 60 by default.",
    ),
    Option(["--encoding"], metavar="NAME", help="Encoding of text files, such as cp1252."),
    Option(["--separator"], metavar="CHAR", help="What stands between cells: one character, tab or space."),
    Option(["--decimal"], metavar="point|comma", help="The decimal mark."),
    Option(["--header-line"], metavar="N", type=int, help="The line that names the columns."),
    Option(["--names"], metavar="A,B,...", help="Names for the columns of files without a header."),
    Option(["--sheet", "sheets"], metavar="NAME", multiple=True, help="A sheet to read; may be repeated."),
    Option(["--missing"], metavar="VALUE", multiple=True, help="A further spelling of a gap; may be repeated."),
    Option(["--date-order"], metavar="dmy|mdy|ymd", help="The order of day, month and year."),
    Option(["--time-format"], metavar="FORMAT", help="How times are written, as for strptime."),
    Option(["--time-zone"], metavar="ZONE", help="Where to show epoch times and times with an offset."),
    Option(
        ["--type", "types"],
        metavar="COLUMN=TYPE",
        multiple=True,
        help="Read as text, number, time or cumulative; may be repeated.",
    ),
)


def reads_tables(command: click.Command) -> click.Command:
    """Give a command the reading options. It receives them as its parameter `reading: ReadOptions`."""
    return _gathering(command, "reading", _READING, _read_options)


def takes_settings(command: click.Command) -> click.Command:
    """Give a command the options of a diagnosis, reading included. It receives keywords for the API as `settings`."""
    return _gathering(command, "settings", (*_SETTINGS, *_READING), _keywords)


def _gathering(
    command: click.Command, name: str, options: Sequence[Option], convert: Callable[[dict[str, Any]], object]
) -> click.Command:
    """The command with these options too. Its parameter `name` gets what is made of those that were given."""
    callback = command.callback
    assert callback

    @functools.wraps(callback)
    def with_options(**arguments: Any) -> None:
        given = {option.name: value for option in options if (value := arguments.pop(option.name)) not in (None, ())}
        callback(**arguments, **{name: convert(given)})

    command.params += options
    command.callback = with_options
    return command


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    given["read"] = _read_options({option.name: given.pop(option.name) for option in _READING if option.name in given})
    if "formulas" in given:
        given["formulas"] = dict(map(_named_formula, given["formulas"]))
    if "roles" in given:
        given["roles"] = dict(pair.rpartition("=")[::2] for pair in given["roles"])
    if "relevance" in given:
        given["trees"] = {"relevance": given.pop("relevance")}
    return given


def _named_formula(pair: str) -> tuple[str, str]:
    name, _, formula = (piece.strip() for piece in pair.partition("="))
    if not name or not formula:
        raise NetwhyError(f"--formula takes NAME=FORMULA, such as success=succ/att, not {pair!r}.")
    return name, formula


def _read_options(given: dict[str, Any]) -> ReadOptions:
    if "names" in given:
        given["names"] = given["names"].split(",")
    if "types" in given:
        given["types"] = dict(pair.rpartition("=")[::2] for pair in given["types"])
    try:
        return msgspec.convert(given, ReadOptions)
    except msgspec.ValidationError as error:
        raise NetwhyError(f"A reading option is wrong: {error}. `--help` lists the choices.") from error
