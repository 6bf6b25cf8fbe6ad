"""The content of rows.csv and findings.json."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.offenders import worst_offenders
from netwhy.causes.study import (
    ANOMALY,
    CAUSE,
    EXPECTED,
    FILE,
    LINE,
    OBSERVED,
    ROW,
    SCORE,
    SKIPPED,
    RowCounts,
)
from netwhy.causes.summary import FINDINGS_FORMAT, ListedCause, SectionSummary, Summary
from netwhy.causes.terms import rule_selects
from netwhy.causes.wording import verdict
from netwhy.parts import Parts
from netwhy.pipeline.load import Input
from netwhy.tables import Decision

RESULT_COLUMNS = ("file", "line", "kpi", "observed", "expected", "score", "anomaly", "cause", "other_causes", "skipped")
_AT = "netwhy:at"


def carried_columns(loaded: Input) -> Parts[pl.DataFrame] | None:
    """ROW and the input's columns, if the settings ask for them."""
    if not loaded.settings.with_columns:
        return None
    names = loaded.names
    return loaded.parts.map(lambda frame: frame.select(ROW, *names))


def row_results(several: Sequence[Findings], carried: Parts[pl.DataFrame] | None = None) -> Parts[pl.DataFrame]:
    """A row for every data row of the input, in order. With several KPIs, a row shows the one that is worst off."""
    name_kpi = len({findings.kpi.name for findings in several}) > 1
    steps = [partial(_judged, causes=one.causes, kpi=one.kpi.name if name_kpi else None) for one in several]
    first, *others = [*(one.rows for one in several), *(one.skipped for one in several)]

    def merged(frames: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
        judged = [step(frame) for step, frame in zip(steps, frames, strict=False)]
        rows = _in_order([*judged, *map(_skipped, frames[len(steps) :])])
        return rows if keeps_row else rows.drop(ROW)

    keeps_row = carried is not None
    rows = first.beside(*others).map(merged)
    return rows.beside(carried).map(_with_input) if carried else rows


def _judged(frame: pl.DataFrame, causes: Sequence[Cause], kpi: str | None) -> pl.DataFrame:
    others = [
        pl.when(rule_selects(cause.terms) & (pl.col(CAUSE) != cause.id)).then(pl.lit(f"#{cause.id}"))
        for cause in causes
        if cause.shared_rows
    ]
    listed = pl.repeat(None, len(frame), dtype=pl.Categorical, eager=True)
    if others:
        held = frame.lazy().with_row_index(_AT).drop_nulls(CAUSE)
        ids = held.select(_AT, ids=pl.concat_str(others, separator=" ", ignore_nulls=True)).filter(pl.col("ids") != "")
        listed.scatter(*ids.collect(engine="in-memory"))
    return frame.select(
        ROW,
        pl.col(FILE).alias("file"),
        pl.col(LINE).alias("line"),
        *([pl.lit(kpi).alias("kpi")] if kpi else []),
        pl.col(OBSERVED).alias("observed"),
        pl.col(EXPECTED).cast(pl.Float32).alias("expected"),
        pl.col(SCORE).cast(pl.Float32).alias("score"),
        pl.col(ANOMALY).cast(pl.Int8).alias("anomaly"),
        pl.col(CAUSE).alias("cause"),
        other_causes=listed,
        skipped=pl.lit(None, pl.Categorical),
    )


def _skipped(frame: pl.DataFrame) -> pl.DataFrame:
    names = {FILE: "file", LINE: "line", OBSERVED: "observed", SKIPPED: "skipped", CAUSE: "cause", SCORE: "score"}
    abnormal = pl.col(CAUSE).is_not_null()  # a gap that a cause holds is the fault
    return frame.select(ROW, *names, anomaly=abnormal.cast(pl.Int8)).cast({SKIPPED: pl.Categorical}).rename(names)


def _in_order(pieces: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Where several pieces have a row, the first cause counts, or else the anomaly or the highest score."""
    rows = pl.concat(pieces, how="diagonal")
    if len(rows) == len(pieces[0]):
        return rows
    if len(pieces) == 2:  # one section's used and skipped rows: two runs, which this merges
        return rows[np.argsort(rows[ROW].to_numpy(), kind="stable")]
    rows = rows.sort(ROW, "cause", -pl.col("anomaly"), -pl.col("score"), "skipped", nulls_last=True)
    return rows.filter(pl.col(ROW).is_first_distinct())


def with_text(rows: pl.DataFrame) -> pl.DataFrame:
    """As users get them. Until then these columns are categories, since text takes 16 bytes even for a gap."""
    return rows.cast({"other_causes": pl.String, "skipped": pl.String})


def carried_name(column: str) -> str:
    """What an input's column is called beside the results."""
    return f"{column} (input)" if column in RESULT_COLUMNS else column


def _with_input(frames: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
    results, given = frames[0], frames[1].rename(carried_name)
    if results[ROW].equals(given[ROW]):
        return results.drop(ROW).hstack(given.drop(ROW))
    return results.join(given, on=ROW, how="left", maintain_order="left").drop(ROW)


def summarise(several: Sequence[Findings], decisions: list[Decision], counts: RowCounts, inputs: list[str]) -> Summary:
    causes = [
        ListedCause(**(structs.asdict(cause) | dict[str, Any](kpi=findings.kpi.name, group=findings.group)))
        for findings in several
        for cause in findings.causes
    ]
    return Summary(
        format=FINDINGS_FORMAT,
        method=several[0].method,
        counts=counts,
        causes=causes if len(several) == 1 else sorted(causes, key=lambda cause: cause.id),
        sections=[_section(findings) for findings in several],
        columns=several[0].columns,
        reading=decisions,
        gap=next((findings.gap for findings in several if findings.gap), None),
        explanation=several[0].explanation,
        inputs=inputs,
    )


def _section(findings: Findings) -> SectionSummary:
    shared = {
        name: value for name, value in structs.asdict(findings).items() if name in SectionSummary.__struct_fields__
    }
    offenders = None if findings.gap or findings.explanation else worst_offenders(findings)
    section = SectionSummary(
        **shared, offenders=offenders, cause_ids=[cause.id for cause in findings.causes], verdict=""
    )
    return structs.replace(section, verdict=" ".join(filter(None, verdict(section))))
