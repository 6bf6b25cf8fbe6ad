"""`netwhy diagnose`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from netwhy.cli import options
from netwhy.cli.options import takes_settings
from netwhy.cli.showing import save_and_show


@takes_settings
@click.command("diagnose")
@options.files
@options.out()
@options.cluster
@options.rows_to
def command(
    files: tuple[str, ...], settings: dict[str, Any], out: Path, cluster: str | None, rows_to: str | None
) -> None:
    """Find what is worst in a KPI, why, and who should fix it."""
    from netwhy.api import diagnose

    save_and_show(partial(diagnose, files, cluster=cluster, **settings), out, rows_to)
