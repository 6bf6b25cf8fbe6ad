"""`netwhy demo`"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from netwhy.cli import options
from netwhy.cli.showing import save_and_show
from netwhy.errors import NetwhyError

if TYPE_CHECKING:
    import polars as pl


@click.command("demo")
@options.out("netwhy-demo")
def command(out: Path) -> None:
    """Diagnose a simulated drive test and simulated cell counters, and leave them as templates."""
    from netwhy.api import diagnose
    from netwhy.demo import drive_test

    table = out / "simulated-drive-test.csv"
    _write_template(drive_test(), table)
    click.echo(f"A simulated drive test with five planted faults is in {table}. This is what\n")
    click.echo(f"    netwhy diagnose {table} --kpi throughput_mbps\n\nfinds in it:\n")
    save_and_show(partial(diagnose, table, "throughput_mbps"), out)
    _counters(out / "counters")


def _counters(out: Path) -> None:
    """A line for each cause; its report has the rest."""
    from netwhy.api import diagnose
    from netwhy.demo import cell_counters

    simulated = cell_counters()
    table, sites, changes = (out / f"simulated-{name}.csv" for name in ("counters", "sites", "changes"))
    for frame, path in (
        (simulated.counters.drop("fault"), table),
        (simulated.sites, sites),
        (simulated.changes, changes),
    ):
        _write_template(frame, path)
    click.echo("\nIn four weeks of simulated cell counters with six planted faults,\n")
    click.echo(f"    netwhy diagnose {table} --join {sites} --join {changes}\n\nfinds:\n")
    result = diagnose(table, join=[sites, changes])
    result.save(out)
    kpis = {cause.id: findings.kpi.name for findings in result.findings for cause in findings.causes}
    for cause in result.causes:
        click.echo(f"{cause.id:<3} {cause.rule}  [{kpis[cause.id]}: {cause.kind}]")
    click.echo(f"\nReport: {out / 'report.html'}")


def _write_template(table: "pl.DataFrame", path: Path) -> None:
    """Never over one that the user has filled with their own data."""
    from netwhy.tables import write_csv

    if not path.is_file():
        write_csv([table], path)
        return
    with TemporaryDirectory() as scratch:
        write_csv([table], fresh := Path(scratch, path.name))
        if fresh.read_bytes() != path.read_bytes():
            raise NetwhyError(
                f"The demo would replace {path}, which has other content. Move it, or choose another --out."
            )
