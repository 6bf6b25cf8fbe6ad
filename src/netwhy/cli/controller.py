"""`netwhy controller`, and the operator's commands, which work on its folder whether or not it is running."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netwhy.cli.options import LEARNER, PATH, Function, reads_tables
from netwhy.errors import NetwhyError
from netwhy.fleet.policy import Policy
from netwhy.tables.options import ReadOptions

if TYPE_CHECKING:
    from netwhy.fleet.store import Store

FOLDER = Path("netwhy-controller")

folder = click.option("--data", metavar="DIR", type=PATH, help=f"The controller's folder.  [default: {FOLDER}]")
which_group = click.option("--group", help="The group of elements; not needed if there is only one.")


def _policy(field: str, least: float, most: float | None, text: str) -> Callable[[Function], Function]:
    flag, kind = f"--{field.replace('_', '-')}", click.FloatRange(least, most)
    return click.option(flag, metavar="N", type=kind, default=getattr(Policy, field), help=text)


@click.group("controller", invoke_without_command=True)
@folder
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=8470, help="0 picks a free one.")
@click.option("--tls-cert", metavar="PEM", type=PATH, help="Serve HTTPS with this certificate.")
@click.option("--tls-key", metavar="PEM", type=PATH, help="Its key, if in another file.")
@click.option("--allow-plain-http", is_flag=True, help="Also beyond loopback.")
@click.option(
    "--shared-token",
    is_flag=True,
    envvar="NETWHY_SHARED_TOKEN",
    show_envvar=True,
    help="Let element.token speak for all.",
)
@click.option(
    "--trials/--no-trials", "guarded", default=True, help="Without them, all that is learned goes out, as in the paper."
)
@click.option("--method", type=LEARNER, default="fit", help="The learner; spheres is the paper's.")
@click.option("--trust-inferred", is_flag=True, help="Also use k-NN's labels.")
@_policy("learn_minutes", 0.001, 1440, "Between rounds.")
@_policy("trial_minutes", 0.001, None, "The least that new rules are tried.")
@_policy("half_life_hours", 0.1, None, "Of a label's weight.")
@_policy("keep_days", 1, 3650, "Then observations expire.")
@click.option(
    "--element-rate", metavar="N", type=click.FloatRange(0.01), default=1, help="Requests a second from one element."
)
@click.pass_context
def command(
    context: click.Context,
    /,
    data: Path | None,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    allow_plain_http: bool,
    shared_token: bool,
    element_rate: float,
    **policy: Any,
) -> None:
    """Collect the agents' observations and re-learn their rules.

    Without a command, it serves. The folder, its database and its tokens are made at the first start.
    """
    context.obj = data or FOLDER
    if context.invoked_subcommand:
        return
    try:
        from netwhy.fleet import server
    except ModuleNotFoundError as error:
        raise NetwhyError(f"The controller needs {error.name}. Install netwhy with its extra `service`.") from error
    server.serve(
        context.obj,
        (host, port),
        Policy(**policy),
        certificate=tls_cert,
        key=tls_key,
        element_rate=element_rate,
        say=click.echo,
        allow_plain_http=allow_plain_http,
        shared_token=shared_token,
    )


@command.command()
@folder
def status(data: Path | None) -> None:
    """Print the groups, their versions, and the elements that need attention."""
    from netwhy.fleet.pages import status_text

    with _open(data) as store:
        click.echo(status_text(store, time.time()), nl=False)


@reads_tables
@command.command()
@click.argument("file", type=PATH, help="A table with the inputs and a column of labels.")
@click.option("--label", "column", metavar="COLUMN", default="label", help="The column of labels.")
@which_group
@folder
def label(file: Path, reading: ReadOptions, column: str, group: str | None, data: Path | None) -> None:
    """Add an operator's labels."""
    from netwhy.fleet import operations, tabular, versions
    from netwhy.tables import read_table

    with _open(data) as store:
        group = _choose(store, group)
        table = read_table(file, reading)
        labels = tabular.labels_in(table, column, versions.starting_point(store, group).rule_set)
        stored = operations.add_labels(store, group, labels, time.time())
    left_out = table.frame.height - stored
    click.echo(f"Stored {stored:,} labels for {group}." + f" {left_out:,} rows had gaps or repeats." * bool(left_out))


@command.command()
@click.argument("rules", type=PATH, help="A rule set.")
@click.option("--trial/--no-trial", default=True, help="Try it on a few elements first.")
@which_group
@folder
def publish(rules: Path, trial: bool, group: str | None, data: Path | None) -> None:
    """Give a group your own rules."""
    from netwhy.fleet import operations
    from netwhy.rules import load

    with _open(data) as store:
        version = operations.publish(store, _choose(store, group), load(rules), time.time(), trial=trial)
    click.echo(f"Version {version.number} of {version.grp} is {'on trial' if version.stage == 'trial' else 'active'}.")


@command.command()
@which_group
@folder
def rollback(group: str | None, data: Path | None) -> None:
    """Withdraw the version on trial, or else the active one."""
    from netwhy.fleet import operations

    with _open(data) as store:
        version = operations.roll_back(store, _choose(store, group), time.time())
    click.echo(f"Version {version.number} of {version.grp} is active. Learning rests for a day.")


@command.command("rules")
@click.option("--out", metavar="RULES", type=PATH, required=True, help="The file to write.")
@click.option("--version", metavar="N", type=int, help="By default, the active one.")
@which_group
@folder
def save_rules(out: Path, version: int | None, group: str | None, data: Path | None) -> None:
    """Save a version of a group's rules."""
    from netwhy.files import write_text
    from netwhy.fleet import versions

    with _open(data) as store:
        _protect(store, out)
        found = versions.find(store, _choose(store, group), version)
    write_text(out, found.rules)
    click.echo(f"Wrote version {found.number}. To read it: {shlex.join(['netwhy', 'rules', 'show', str(out)])}")


@command.command()
@click.option("--out", metavar="CSV", type=PATH, required=True, help="The file to write.")
@click.option("--hours", metavar="N", type=click.FloatRange(0, 1e6), help="Only the last so many hours.")
@click.option("--labels", is_flag=True, help="Add the verdicts, the labels and their origins.")
@click.option("--all", "everything", is_flag=True, help="All that is stored, which overstates trouble.")
@which_group
@folder
def export(
    out: Path, hours: float | None, labels: bool, everything: bool, group: str | None, data: Path | None
) -> None:
    """Write the observations as a table, for `netwhy diagnose`."""
    from netwhy.fleet.tabular import export_observations

    since = 0 if hours is None else time.time() - hours * 3600
    with _open(data) as store:
        _protect(store, out)
        written = export_observations(
            store, _choose(store, group), out, since=since, labels=labels, everything=everything
        )
    click.echo(f"Wrote {written.rows:,} observations. To find the elements that do worse than their load explains:")
    click.echo(f"  {shlex.join(['netwhy', 'diagnose', str(out), *written.diagnose_options])}")


@command.command()
@click.argument("element", help="Its name.")
@click.option("--group", help="By default, the group in which it first calls.")
@folder
def token(element: str, group: str | None, data: Path | None) -> None:
    """Print a token that is good for one element, in one group."""
    from netwhy.fleet import operations
    from netwhy.fleet.tokens import Tokens

    with _open(data) as store:
        operations.enrol(store, element, group)
        click.echo(Tokens(store.folder).for_element(element))


@command.command()
@folder
def stop(data: Path | None) -> None:
    """Stop all remedies. The agents go on watching."""
    from netwhy.fleet import operations

    with _open(data) as store:
        operations.stop_remedies(store, time.time())
    click.echo("All remedies are stopped. Agents that can reach the controller obey within a minute.")


@command.command()
@click.option("--group", help="Lift the stop that the controller put on this group.")
@folder
def resume(group: str | None, data: Path | None) -> None:
    """Let remedies run again."""
    from netwhy.fleet import intake, operations

    with _open(data) as store:
        operations.resume_remedies(store, time.time(), group)
        stops = {name: why for name in store.groups() if (why := intake.why_stopped(store, name))}
    for name, why in stops.items():
        advice = "" if why == intake.OPERATORS_STOP else f" --group {name}"
        click.echo(f"{name} stays stopped: {why}. To lift that: netwhy controller resume{advice}")
    if not stops:
        click.echo("Remedies may run.")


def _open(data: Path | None) -> "Store":
    from netwhy.fleet.store import Store

    return Store(data or click.get_current_context().obj)


def _protect(store: "Store", out: Path) -> None:
    if out.resolve().parent == store.folder.resolve() and out.suffix.startswith((".db", ".token")):
        raise NetwhyError(f"{out} is among the controller's own files. Give --out another name.")


def _choose(store: "Store", group: str | None) -> str:
    groups = [group] if group else store.groups() or ["default"]
    if len(groups) > 1:
        raise NetwhyError(f"Choose a group with --group: {', '.join(groups[:20])}.")
    return groups[0]
