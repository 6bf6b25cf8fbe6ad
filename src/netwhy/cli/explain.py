"""`netwhy explain`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from netwhy.cli import options
from netwhy.cli.options import PATH, takes_settings
from netwhy.cli.showing import save_and_show


@takes_settings
@click.command("explain")
@options.files
@click.option("--about", metavar="CONDITION", required=True, help="The rows to explain, such as \"cell = 'C007'\".")
@click.option("--model", metavar="FILE|DIR", type=PATH, help="Hold them against this saved model, not the other rows.")
@options.out("netwhy-explain")
@options.cluster
@options.rows_to
def command(
    files: tuple[str, ...],
    settings: dict[str, Any],
    about: str,
    model: Path | None,
    out: Path,
    cluster: str | None,
    rows_to: str | None,
) -> None:
    """Say why one cell, device, period or test has the value that it has, or that it is fine."""
    from netwhy.api import explain

    save_and_show(partial(explain, files, about=about, model=model, cluster=cluster, **settings), out, rows_to)
