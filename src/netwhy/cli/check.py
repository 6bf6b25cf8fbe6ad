"""`netwhy check`"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netwhy.cli import options
from netwhy.cli.options import PATH, reads_tables
from netwhy.cli.showing import progress_display, save_and_show
from netwhy.tables.options import ReadOptions

if TYPE_CHECKING:
    from netwhy.alerts import Routing
    from netwhy.monitor.result import Check

SOMETHING_WRONG, NOT_DELIVERED = 1, 3  # exit statuses; 2 is bad input

model_file = click.argument("model", type=PATH, help="The model.json of a diagnosis, or its folder.")
state_file = click.option(
    "--state", metavar="FILE", type=PATH, help="Where runs and feedback are remembered; beside MODEL by default."
)


@reads_tables
@click.command("check")
@model_file
@click.argument("files", metavar="[FILE]...", nargs=-1, help="Fresh data; without it, the model's query is asked.")
@options.out("netwhy-check")
@click.option("--search/--known-only", default=True, help="Whether to search for new causes.")
@click.option("--alerts", metavar="FILE", type=PATH, help="A TOML file of teams and receivers.")
@click.option("--dry-run", is_flag=True, help="Show the alerts; send and remember nothing.")
@click.option("--update", metavar="FILE", type=PATH, help="Write the model with its new causes.")
@click.option(
    "--fail-on", type=click.Choice(["new", "ongoing"]), help="Exit with 1 on a new cause, or on any that goes on."
)
@state_file
@click.option("--where", metavar="CONDITION", help="Judge only the rows where this holds.")
@click.option("--join", metavar="FILE", multiple=True, help="Replaces the model's joined tables.")
@options.cluster
@options.rows_to
def command(
    model: Path,
    files: tuple[str, ...],
    reading: ReadOptions,
    out: Path,
    search: bool,
    alerts: Path | None,
    dry_run: bool,
    update: Path | None,
    fail_on: str | None,
    state: Path | None,
    where: str | None,
    join: tuple[str, ...],
    cluster: str | None,
    rows_to: str | None,
) -> None:
    """Check fresh data against a saved model: what goes on, what is fixed, what is new."""
    from netwhy.alerts import read_routing
    from netwhy.api import check

    routing = read_routing(alerts, need_secrets=not dry_run) if alerts else None
    work = partial(
        check,
        model,
        files or None,
        search=search,
        state=state,
        remember=not dry_run,
        where=where,
        join=join or None,
        read=reading,
        cluster=cluster,
    )
    with progress_display() as progress:
        result = work(progress=progress)
    try:
        save_and_show(lambda progress: result, out, rows_to)
    finally:  # the teams must hear of a fault even if the disk is full
        if routing:
            _alert(result, routing, dry_run)
    if update and not dry_run:
        result.save_model(update)
        click.echo(f"Model: {update}")
    if fail_on and any(cause.new or fail_on == "ongoing" for cause in result.alarming):
        sys.exit(SOMETHING_WRONG)


def _alert(result: "Check", routing: "Routing", dry_run: bool) -> None:
    from netwhy.alerts import DeliveryError
    from netwhy.render.text import printable

    try:
        deliveries, failure = result.alert(routing, dry_run=dry_run), None
    except DeliveryError as error:
        deliveries, failure = error.deliveries, error
    for delivery in deliveries:
        click.echo("\n".join(map(printable, delivery.lines(dry_run))))
    if failure:
        click.echo(f"netwhy: {failure}", err=True)
        sys.exit(NOT_DELIVERED)
