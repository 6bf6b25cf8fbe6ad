"""`netwhy simulate`"""

import logging
from pathlib import Path
from typing import Literal

import click

from netwhy.cli import options


@click.command("simulate")
@options.out("netwhy-simulation")
@click.option("--world", type=click.Choice(["campus", "hall", "office"]), default="campus", help="What is simulated.")
@click.option("--seed", metavar="N", default=0, help="The same seed gives the same result.")
@click.option("--days", metavar="N", type=click.IntRange(1, 60), default=4, help="How long the world runs.")
@click.option("--drift/--no-drift", default=True, help="Change the campus halfway.")
@click.option("--rules", metavar="FILE", type=options.PATH, help="Start from these rules.")
@click.option("--bad-element", metavar="ap-NN", default="", help="Give this one a slow backhaul.")
def command(
    out: Path,
    world: Literal["campus", "hall", "office"],
    seed: int,
    days: int,
    drift: bool,
    rules: Path | None,
    bad_element: str,
) -> None:
    """Run the agents and the controller on simulated access points."""
    from joblib import Parallel, cpu_count, delayed

    from netwhy.fleet.simulation.experiment import WAYS, Experiment, Result, Scenario
    from netwhy.fleet.simulation.report import verdict, write_report
    from netwhy.rules import load

    start = load(rules) if rules else None
    scenario = Scenario(world=world, seed=seed, days=days, drift=drift, rules=start, bad_backhaul=bad_element)
    experiment, results = Experiment(scenario), {}

    def run(name: str) -> Result:
        logging.getLogger("netwhy.agent").setLevel(logging.ERROR)  # the simulated agents' troubles are not the user's
        return experiment.run(WAYS[name], out / "observations.csv" if name == "learned" else None)

    click.echo(f"{'simulated':12}  users' time in overload  remedies  F1 for load")
    in_processes = Parallel(min(cpu_count(), len(WAYS)), return_as="generator")
    for name, result in zip(WAYS, in_processes(map(delayed(run), WAYS)), strict=True):
        results[name] = result
        click.echo(f"{name:12}  {result.overload_share:23.1%}  {result.remedies:8,}  {result.load_f1:11.3f}")
    write_report(scenario, results, out)
    click.echo(verdict(results)[0])
    click.echo(f"Wrote {out / 'report.html'}, summary.json, rules.json and observations.csv.")
