"""`netwhy ticket`"""

from pathlib import Path

import click

from netwhy.cli.options import PATH


@click.command("ticket")
@click.argument("results", metavar="DIR", type=PATH, help="The folder that a run has written.")
@click.argument("cause", type=int, help="Its id.")
def command(results: Path, cause: int) -> None:
    """Print a cause as text for a ticket."""
    from netwhy.pipeline.report import open_report
    from netwhy.render.text import printable

    click.echo("\n".join(map(printable, open_report(results).ticket(cause).splitlines())))
