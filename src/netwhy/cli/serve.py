"""`netwhy serve`"""

from pathlib import Path

import click

from netwhy.cli.options import PATH
from netwhy.errors import NetwhyError


@click.command("serve")
@click.option("--data", metavar="DIR", type=PATH, default="netwhy-studies", help="Where studies are kept.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=8480, help="0 takes a free one.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the link in a browser.")
def command(data: Path, port: int, browser: bool) -> None:
    """Open the app: drop files in a browser, and follow a cause down to its rows."""
    try:
        from netwhy.app.server import serve
    except ModuleNotFoundError as error:
        raise NetwhyError(f"The app needs {error.name}. Install netwhy with its extra `app`.") from error
    serve(data, port, browser=browser, say=click.echo)
