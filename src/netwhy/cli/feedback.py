"""`netwhy feedback`"""

from datetime import datetime
from pathlib import Path

import click

from netwhy.cli.check import model_file, state_file
from netwhy.errors import NetwhyError


@click.command("feedback")
@model_file
@click.argument("cause", type=int, required=False, help="Its id. Leave it out to list them.")
@click.option("--name", metavar="TEXT", help='What to call it; "" removes the name.')
@click.option("--owner", metavar="TEAM", help='Who gets its alerts; "" removes it.')
@click.option("--accept", metavar="REASON", help="It is known: stop alerting.")
@click.option("--until", metavar="YYYY-MM-DD", type=click.DateTime(["%Y-%m-%d"]), help="The last day of --accept.")
@click.option("--reopen", is_flag=True, help="Withdraw --accept.")
@state_file
def command(
    model: Path,
    cause: int | None,
    name: str | None,
    owner: str | None,
    accept: str | None,
    until: datetime | None,
    reopen: bool,
    state: Path | None,
) -> None:
    """Give a cause a name or an owner, or accept it as known."""
    from netwhy.monitor.store import give_feedback, load
    from netwhy.report.terminal import cause_list

    if reopen and accept:
        raise NetwhyError("--reopen withdraws --accept. Give one of them.")
    said = reopen or any(value is not None for value in (name, owner, accept, until))
    if said:
        if cause is None:
            raise NetwhyError(f"Say which cause, by its id. `netwhy feedback {model}` lists them.")
        last_day = until.date() if until else None
        give_feedback(
            model, cause, name=name, owner=owner, accept="" if reopen else accept, until=last_day, state=state
        )
    known = load(model, state=state)
    click.echo(cause_list(known.causes if cause is None else [known.cause(cause)]))
