"""The `netwhy` command. Each module parses its arguments, calls the library and prints.

Command modules import the library inside their functions, so that `--help` answers at once.
"""

import atexit
import gc
import os
import sys
import traceback
from importlib import import_module

import click

from netwhy.errors import NetwhyError

COMMANDS = (
    "demo",
    "serve",
    "columns",
    "diagnose",
    "compare",
    "explain",
    "check",
    "feedback",
    "ticket",
    "rules",
    "agent",
    "controller",
    "simulate",
)
BRIEF = ("demo", "columns", "diagnose", "compare", "explain", "check")  # they do one job and end
CRASHED = 4  # Python's own status for that, 1, is what `check --fail-on` ends with


class _Commands(click.Group):
    """Each command is `command` in the module of its name, which is imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:  # all of them, to suggest one for a typing error
            command = import_module(f"{__name__}.{name}").command
            command.short_help = command.help.splitlines()[0]  # whole, where click would cut it off
            self.add_command(command)
        return super().get_command(ctx, cmd_name)


@click.group("netwhy", cls=_Commands, context_settings={"show_default": True, "max_content_width": 120})
@click.version_option(package_name="netwhy", message="%(prog)s %(version)s")
def app() -> None:
    """What is worst in a network, why, what changed, and who should fix it."""


def main() -> None:
    """Run the command line; bad input ends with its message and exit status 2."""
    # netwhy's matrices are small: further threads for them only spin, and take the cores from its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if set(sys.argv[1:2]) & set(BRIEF):
        _tune_for_one_job()
    try:
        app(prog_name="netwhy")
    except NetwhyError as error:
        click.echo(f"netwhy: {error}", err=True)
        sys.exit(2)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # noqa: BLE001  (a panic in polars is no Exception)
        traceback.print_exc()
        click.echo("netwhy: This is a fault in netwhy itself. Please report it, with the lines above.", err=True)
        sys.exit(CRASHED)


def _tune_for_one_job() -> None:
    gc.set_threshold(1_000_000)  # collecting while libraries load takes a tenth of a small run, and frees nothing
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    # polars holds on to freed memory for 1.5 s, where numpy cannot use it. Handing it back takes a fifth off the peak.
    inherited = os.environ.get("_RJEM_MALLOC_CONF")  # any parent that has imported polars sets it
    os.environ["_RJEM_MALLOC_CONF"] = ",".join(filter(None, [inherited, "dirty_decay_ms:100,muzzy_decay_ms:0"]))
