"""What the commands that diagnose print, while they work and after."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from netwhy.pipeline.result import Diagnosis

Result = TypeVar("Result", bound="Diagnosis")


@contextmanager
def progress_display() -> Iterator[Callable[[str], None]]:
    """A line that names the current step and the time taken; nothing where no person is watching."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from netwhy.render.text import printable

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=printable(step))


def save_and_show(work: Callable[..., Result], out: Path, rows_to: str | None = None) -> Result:
    """Run `work(progress=...)`, write its files and print its summary."""
    from netwhy.report.terminal import summary_text

    with progress_display() as progress:
        result = work(progress=progress)
        progress("Writing the results")
        result.save(out, rows_to=rows_to)
    click.echo(summary_text(result.summary, bold=partial(click.style, bold=True)))
    click.echo(f"\nReport: {out / 'report.html'}")
    return result
