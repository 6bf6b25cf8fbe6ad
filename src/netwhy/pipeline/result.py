"""The result of `diagnose` and `check`, as Python users meet it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from msgspec.structs import replace

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.study import RowCounts
from netwhy.causes.summary import Summary
from netwhy.columns import Column
from netwhy.files import write_text
from netwhy.parts import Parts
from netwhy.pipeline.model import Model
from netwhy.pipeline.outputs import row_results, summarise, with_text
from netwhy.pipeline.save import Writer, save_together, write_partitioned
from netwhy.pipeline.stored import as_json
from netwhy.report.terminal import summary_text
from netwhy.tables import Decision, write_csv

if TYPE_CHECKING:
    from netwhy.causes.comparison import Explanation, Gap
    from netwhy.pipeline.report import Report


@dataclass(repr=False)
class Diagnosis:
    """Print it for a summary, or `save` it for the report and the other files."""

    findings: list[Findings]  # one for each KPI and group
    decisions: list[Decision]  # taken in reading
    model: Model | None  # what `check` needs; a check has none of its own
    carried: Parts[pl.DataFrame] | None = field(default=None, kw_only=True)  # the input's columns, if asked for

    @property
    def causes(self) -> list[Cause]:
        """The most important first."""
        causes = [cause for findings in self.findings for cause in findings.causes]
        return causes if len(self.findings) == 1 else sorted(causes, key=lambda cause: cause.id)

    @property
    def columns(self) -> list[Column]:
        return self.findings[0].columns

    @cached_property
    def rows(self) -> pl.DataFrame:
        """What rows.csv holds: a row for every data row of the input, in order."""
        return with_text(pl.concat(self._row_parts))

    def section_rows(self, section: int) -> pl.DataFrame:
        """Like `rows`, for one of `summary.sections`, counted from 0: a row may have a cause in each of its KPIs."""
        if len(self.findings) == 1:
            return self.rows
        return with_text(pl.concat(row_results([self.findings[section]], self.carried)))

    def judged_rows(self, section: int) -> pl.DataFrame:
        """A section's rows in the form that `report.explain` takes, which may change from release to release."""
        return pl.concat(self.findings[section].rows)

    @cached_property
    def counts(self) -> RowCounts:
        reasons = self._row_parts.total(lambda frame: Counter(dict(frame["skipped"].value_counts().iter_rows())))
        return RowCounts(reasons.total(), reasons.pop(None, 0), dict(sorted(reasons.items())))

    @cached_property
    def summary(self) -> Summary:
        """What findings.json holds."""
        names = self._row_parts.gather(lambda frame: frame["file"].unique().drop_nulls().cast(pl.String))
        return summarise(self.findings, self.decisions, self.counts, pl.concat(names).unique().sort().to_list())

    @cached_property
    def report(self) -> "Report":
        """The page and the tickets."""
        from netwhy.pipeline.report import Report
        from netwhy.report.sample import sample_of

        return Report(self.summary, [sample_of(findings, len(self.findings)) for findings in self.findings])

    @cached_property
    def _row_parts(self) -> Parts[pl.DataFrame]:
        return row_results(self.findings, self.carried)

    def save(self, folder: str | PathLike[str], *, rows_to: str | PathLike[str] | None = None) -> None:
        """Write report.html and the other files into `folder`, in place of an earlier run's.

        It refuses to replace an input, or any file that is not as netwhy wrote it. With `rows_to`, a new folder
        or URL, the rows go there as Parquet files and not into rows.csv.
        """
        from netwhy.pipeline.report import Report
        from netwhy.report.geojson import cause_features, has_positions, write_features, write_geojson

        writers: dict[str, Writer] = {} if rows_to else {"rows.csv": partial(write_csv, self._row_parts)}
        partitioned = partial(write_partitioned, self._row_parts, rows_to) if rows_to else None
        if has_positions(self.findings):
            writers["affected.geojson"] = partial(write_geojson, self.findings)
        if features := cause_features(self.findings):
            writers["causes.geojson"] = partial(write_features, features)
        texts = ({"model.json": as_json(self.model)} if self.model else {}) | self.report.texts()
        summary = replace(self.summary, written=[*writers, "findings.json", *texts])
        texts["findings.json"] = as_json(summary.packed())
        writers["report.html"] = lambda path: write_text(path, Report(summary, self.report.samples).html())
        writers |= {name: partial(write_text, text=text) for name, text in texts.items()}
        inputs = [*summary.inputs, *(self.model.settings.join if self.model else ())]
        # A check writes no model, and must leave the one that it was given.
        save_together(Path(folder).expanduser(), writers, inputs=inputs, lasting=["model.json"], elsewhere=partitioned)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def __repr__(self) -> str:
        return summary_text(self.summary)


class Comparison(Diagnosis):
    """The result of `compare`. It has no model."""

    @property
    def gap(self) -> "Gap":
        """Second minus first. With several KPIs or sides, each of `summary.sections` has its own."""
        return next(findings.gap for findings in self.findings if findings.gap)


class Explained(Diagnosis):
    """The result of `explain`. Its causes are those that touch the selection."""

    @property
    def explanation(self) -> "Explanation":
        return next(findings.explanation for findings in self.findings if findings.explanation)
