"""`netwhy rules`: learn, apply, show and convert fuzzy rule sets."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from netwhy.cli.options import LEARNER, PATH, reads_tables
from netwhy.errors import NetwhyError
from netwhy.files import write_text
from netwhy.tables.options import ReadOptions

if TYPE_CHECKING:
    from netwhy.rules import RuleSet, Trend

rule_set = click.argument("rules", help="A rule set's file, or the preset table-1 or table-2.")
tables = click.argument("files", metavar="FILE...", nargs=-1, required=True, help="Tables, or folders of them.")
rules_out = click.option("--out", metavar="RULES", type=PATH, required=True, help="Where to write the rule set.")


@click.group("rules")
def command() -> None:
    """Learn, apply, show and convert fuzzy rule sets."""


@reads_tables
@command.command()
@tables
@click.option("--label", metavar="COLUMN", required=True, help='Holds a state, "not STATE", "A|B", or nothing.')
@rules_out
@click.option("--method", type=LEARNER, default="fit", help="spheres is the published learner; fit is more accurate.")
@click.option("--inputs", metavar="A,B", default="", help="The inputs; by default, the columns of numbers.")
@click.option("--ignore", metavar="A,B", default="", help="Columns that are no inputs.")
@click.option("--states", metavar="A,B,C", default="", help="The states, lowest first.")
@click.option("--rising", metavar="A,B", default="", help="Inputs whose growth must never lower the state.")
@click.option("--falling", metavar="A,B", default="", help="Inputs whose growth must never raise the state.")
@click.option("--start", metavar="RULES", help="Today's rules: a file or a preset.")
@click.option("--weight", metavar="COLUMN", help="How much each label counts.")
@click.option("--complete", metavar="K", type=click.IntRange(min=1), help="First fill in labels by k-NN.")
@click.option(
    "--max-rules", metavar="N", type=click.IntRange(min=3), default=60, help="The most rules that fit may use."
)
def learn(
    files: tuple[str, ...],
    label: str,
    out: Path,
    reading: ReadOptions,
    method: Literal["fit", "spheres"],
    inputs: str,
    ignore: str,
    states: str,
    rising: str,
    falling: str,
    start: str | None,
    weight: str | None,
    complete: int | None,
    max_rules: int,
) -> None:
    """Learn a rule set from a labelled table, and test it on held-out rows."""
    from netwhy.learning.description import summary
    from netwhy.learning.tabular import Columns
    from netwhy.learning.training import Training
    from netwhy.rules import save
    from netwhy.tables import read_table

    _keep_apart(out, files)
    before = _open(start) if start else None
    trends = _trends(_names(rising), _names(falling))
    columns = Columns(
        label=label,
        inputs=_names(inputs),
        ignore=_names(ignore),
        weight=weight,
        states=_names(states),
        guess_order=not trends,
    )
    examples, notes = columns.examples_in(read_table(files, reading), before)
    training = Training(method=method, start=before, trends=trends, max_rules=max_rules, neighbours=complete)
    rules = training.learn(examples)
    save(rules, out)
    click.echo(summary(rules, examples, notes))
    click.echo(f"\nWrote {out}. `netwhy rules show` prints it.")


@reads_tables
@command.command()
@rule_set
@tables
@click.option("--out", metavar="CSV", type=PATH, required=True, help="Where to write the table.")
@click.option(
    "--column", metavar="INPUT=COLUMN", multiple=True, help="Where an input is, if named otherwise; may be repeated."
)
@click.option("--explain", is_flag=True, help="Add the score, and the rules that fired.")
def apply(
    rules: str, files: tuple[str, ...], out: Path, reading: ReadOptions, column: tuple[str, ...], explain: bool
) -> None:
    """Add the column `state` to a table."""
    from netwhy.learning.tabular import with_verdicts
    from netwhy.tables import read_table, write_csv

    _keep_apart(out, [rules, *files])
    sources = dict(pair.partition("=")[::2] for pair in column)
    judged = with_verdicts(_open(rules), read_table(files, reading), sources=sources, explain=explain)
    write_csv([judged], out)
    counts = judged["state"].value_counts().sort("count", "state", descending=True).iter_rows()
    click.echo(f"Wrote {len(judged):,} rows to {out}: {', '.join(f'{count:,} {state}' for state, count in counts)}.")


@command.command()
@rule_set
@click.option("--before", metavar="RULES", help="Compare with these, not the starting rules.")
@click.option("--out", metavar="SVG", type=PATH, help="Also draw the memberships and splits here.")
def show(rules: str, before: str | None, out: Path | None) -> None:
    """Print the rules, and draw the memberships before and after learning."""
    from netwhy.learning.description import as_svg, as_text

    shown, earlier = _open(rules), _open(before) if before else None
    if out:
        _keep_apart(out, [rules, before or rules])
        write_text(out, as_svg(shown, earlier))
    click.echo(as_text(shown, earlier))


@command.command()
@rule_set
@click.option(
    "--format", "notation", type=click.Choice(["fcl", "fll", "json"]), help="By default, the ending of --out, or fcl."
)
@click.option("--out", metavar="FILE", type=PATH, help="Where to write; by default, the terminal.")
def export(rules: str, notation: str | None, out: Path | None) -> None:
    """Write a rule set as FCL (IEC 61131-7), as FLL (fuzzylite), or as JSON."""
    from netwhy.rules import dumps
    from netwhy.rules.export import to_fcl, to_fll

    writers = {"fcl": to_fcl, "fll": to_fll, "json": dumps}
    text = writers.get(notation or (out.suffix[1:].lower() if out else ""), to_fcl)(_open(rules))
    if out:
        _keep_apart(out, [rules])
        write_text(out, text)
    click.echo(f"Wrote {out}." if out else text.rstrip())


@command.command("import")
@click.argument("file", metavar="FCL", type=PATH, help="One function block in FCL (IEC 61131-7).")
@rules_out
@click.option("--approximate", is_flag=True, help="Replace shaped output terms by their centres.")
def import_(file: Path, out: Path, approximate: bool) -> None:
    """Read a rule set from FCL."""
    from netwhy.rules import save
    from netwhy.rules.fcl_import import from_fcl
    from netwhy.rules.storage import read_rule_file

    _keep_apart(out, [str(file)])
    content = read_rule_file(file)
    rules = from_fcl(content.decode(json.detect_encoding(content), "replace"), approximate=approximate)
    save(rules, out)
    click.echo(f"Wrote {len(rules.rules)} rules on {', '.join(each.name for each in rules.inputs)} to {out}.")


@command.command()
@click.argument("diagnosis", type=PATH, help="The folder that `netwhy diagnose` wrote, or its findings.json.")
@rules_out
@click.option("--cause", metavar="ID", default=1, help="Which cause.")
def watch(diagnosis: Path, out: Path, cause: int) -> None:
    """Turn a diagnosed cause into rules that an agent can watch for."""
    from netwhy.causes.summary import FINDINGS_FORMAT, Summary
    from netwhy.fleet.watch import watch_for
    from netwhy.pipeline.stored import read_stored
    from netwhy.rules import save

    file = diagnosis / "findings.json" if diagnosis.is_dir() else diagnosis
    _keep_apart(out, [str(file)])
    remedy = "Name the folder that `netwhy diagnose` wrote."
    found = read_stored(file, Summary, FINDINGS_FORMAT, what="the findings.json of a diagnosis", remedy=remedy)
    watched = watch_for(found, cause)
    save(watched.rules, out)
    click.echo(f"Wrote {out}: alarm if {watched}.")
    if watched.left_out:
        click.echo(f"Left out, since it is no measurement: {' and '.join(watched.left_out)}.")
    click.echo(f"An agent's `inputs.command` must print: {', '.join(watched.rules.needs())}.")


def _open(name: str) -> "RuleSet":
    from netwhy.rules import PRESETS, load, preset

    return preset(name) if name in PRESETS else load(Path(name))


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _trends(rising: list[str], falling: list[str]) -> "dict[str, Trend]":
    if both := set(rising) & set(falling):
        raise NetwhyError(f"{min(both)!r} cannot be both rising and falling. Choose one.")
    return {name: "rising" if name in rising else "falling" for name in rising + falling}


def _keep_apart(out: Path, sources: Sequence[str]) -> None:
    if any(out.resolve() == Path(source).resolve() for source in sources):
        raise NetwhyError(f"{out} is also being read, and would be lost. Give --out another name.")
