"""`netwhy columns`"""

from typing import Any

import click

from netwhy.cli import options
from netwhy.cli.options import takes_settings


@takes_settings
@click.command("columns")
@options.files
def command(files: tuple[str, ...], settings: dict[str, Any]) -> None:
    """Show how the files were read, and each column's role."""
    from netwhy.api import inspect_columns

    click.echo(inspect_columns(files, **settings))
