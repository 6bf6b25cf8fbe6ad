"""`netwhy compare`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from netwhy.cli import options
from netwhy.cli.options import takes_settings
from netwhy.cli.showing import save_and_show
from netwhy.errors import NetwhyError


@takes_settings
@click.command("compare")
@options.files
@click.option("--at", metavar="TIME", help="Hold the rows from this time on against those before it.")
@click.option("--between", metavar="COLUMN", help="Hold this column's values against each other.")
@click.option("--first", metavar="VALUE", help="With --between: the value that the others are held against.")
@click.option("--reference", metavar="COLUMN", help="Hold the rows against these forecasts or targets.")
@options.out("netwhy-compare")
@options.cluster
@options.rows_to
def command(
    files: tuple[str, ...],
    settings: dict[str, Any],
    at: str | None,
    between: str | None,
    first: str | None,
    reference: str | None,
    out: Path,
    cluster: str | None,
    rows_to: str | None,
) -> None:
    """Say what changed between two inputs (BEFORE AFTER), at a time, or between the values of a column."""
    from netwhy.api import compare

    is_divided = any(way is not None for way in (at, between, reference))
    if len(files) > 2 and not is_divided:
        raise NetwhyError("Give two inputs, each a file, a folder or a quoted pattern, or add --at or --between.")
    table, second = (files, None) if is_divided or len(files) == 1 else files
    settings |= {"at": at, "between": between, "first": first, "reference": reference}
    save_and_show(partial(compare, table, second, cluster=cluster, **settings), out, rows_to)
