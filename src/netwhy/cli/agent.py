"""`netwhy agent`"""

import os
import sys
from pathlib import Path

import click

from netwhy.cli.options import PATH
from netwhy.errors import NetwhyError


@click.command("agent")
@click.argument("settings", type=PATH, required=False, help="A TOML file, or a UCI file with --section.")
@click.option("--check", is_flag=True, help="Try the readings and the controller, and stop.")
@click.option("--verbose", is_flag=True, help="Log each upload as well.")
@click.option("--example", is_flag=True, help="Print settings to start from.")
@click.option("--bundle", metavar="FILE", type=PATH, help="Write the agent as a single file.")
@click.option("--package", metavar="DIR", type=PATH, help="Write an OpenWrt package and a systemd service.")
@click.option("--section", metavar="NAME", help="Read this section of a UCI file.")
def command(
    settings: Path | None,
    check: bool,
    verbose: bool,
    example: bool,
    bundle: Path | None,
    package: Path | None,
    section: str | None,
) -> None:
    """Watch this network element and act on its rules.

    It is a dry run unless the settings say otherwise.
    """
    from netwhy.agent import deployment

    if example:
        click.echo(deployment.example(), nl=False)
    elif bundle:
        deployment.write_bundle(bundle)
        click.echo(f"Wrote {bundle}. On the device, run: python3 {bundle.name} agent.toml")
    elif package:
        deployment.write_packages(package)
        click.echo(
            f"Wrote {package / 'openwrt'} and {package / 'systemd'}. The Makefile and the unit say how to install."
        )
    elif settings:
        # A bare interpreter takes this process over, without the memory that the command line's libraries hold.
        packages = str(Path(__file__).parents[2])
        start = f"import sys; sys.path.append({packages!r}); from netwhy.agent.__main__ import main; main()"
        flags = ([section] if section else []) + ["--check"] * check + ["--verbose"] * verbose
        os.execv(sys.executable, [sys.executable, "-P", "-S", "-c", start, str(settings.absolute()), *flags])
    else:
        raise NetwhyError("Name a settings file. To start one: netwhy agent --example > agent.toml")
