"""Rows that have a KPI, and still must not count, such as copies of other rows."""

from collections.abc import Sequence
from functools import partial

import polars as pl
from msgspec.structs import replace

from netwhy.causes.study import CAUSE, OBSERVED, ROW, SCORE, SECOND, SKIP_CODE, SKIPPED, Lead, RowCounts, Study
from netwhy.causes.terms import first_selecting
from netwhy.parts import Parts

COPY = "copy"  # a further value of SKIP_CODE
SCORE_IN_A_CAUSE = 4.0
FEWEST_VALUES = 30  # rows with fewer different results are often equal by chance
_HASH, _PART = "netwhy:hash", "netwhy:part"


def setting_aside(study: Study, rows: Parts[pl.Series], code: str, why: str) -> Study:
    """The study with these values of ROW, given part by part, among its skipped rows."""
    count, sampled = rows.total(len), study.sample[ROW].implode()
    if not count:
        return study

    def divided(tables: tuple[pl.DataFrame, ...]) -> tuple[pl.DataFrame, pl.DataFrame]:
        used, skipped, unwanted = tables
        aside = pl.col(ROW).is_in(unwanted[ROW].implode())
        more = used.filter(aside).with_columns(pl.lit(why).alias(SKIPPED), pl.lit(code).alias(SKIP_CODE))
        return used.filter(~aside), pl.concat([skipped, more.select(skipped.columns)]).sort(ROW)

    both = study.parts.beside(study.skipped, rows.map(pl.Series.to_frame)).map(divided)
    gone = pl.concat(rows.gather(lambda own: own.filter(own.is_in(sampled))))
    return replace(
        study,
        parts=both.map(lambda pair: pair[0]),
        skipped=both.map(lambda pair: pair[1]),
        counts=RowCounts(study.counts.read, study.rows - count, study.counts.skipped | {why: count}),
        sample=study.sample.filter(~pl.col(ROW).is_in(gone.implode())),
    )


def without_copies(study: Study) -> Study:
    """Rows that were exported or read twice count once. The two sides of a comparison may well agree."""
    names = [column.name for column in study.having("scope", "condition", "evidence")]
    names += [SECOND] * (SECOND in study.sample.columns)
    if not _has_copies(study, names):
        return study
    count = len(study.parts.gather(len))
    hashed = study.parts.numbered().regroup(partial(_by_hash, names=[OBSERVED, *names], count=count), count)
    copies = hashed.regroup(partial(_later_ones, count=count), count).map(lambda pieces: pl.concat(pieces))
    return setting_aside(study, copies, COPY, "a copy of an earlier row")


def with_causes(skipped: pl.DataFrame, leads: Sequence[tuple[int, Lead]]) -> pl.DataFrame:
    """Copies lie under the first of these leads whose rule selects them, though they add nothing to it."""
    if not (skipped[SKIP_CODE] == COPY).any():
        return skipped
    holder = first_selecting(((lead.terms, place) for place, lead in leads if lead.terms), skipped.columns)
    holder = pl.when(pl.col(SKIP_CODE) == COPY).then(holder)
    score = pl.when(holder.is_not_null()).then(pl.lit(SCORE_IN_A_CAUSE, pl.Float32))
    return skipped.with_columns(pl.coalesce(CAUSE, holder), pl.coalesce(SCORE, score))


def _has_copies(study: Study, names: Sequence[str]) -> bool:
    """Whether rows that agree in when, where and in what conditions also agree in the KPI, far beyond chance."""
    sample, time = study.sample, study.scope("time")
    keys = [column.name for column in study.having("scope", "condition")]
    keys += [SECOND] * (bool(keys) and SECOND in names)
    if not keys or (sample.select(OBSERVED, *keys).hash_rows().n_unique() > len(sample) - 3):
        return False
    repeats = sample.select(OBSERVED, *names).hash_rows().unique_counts().cast(pl.Float64)
    if time is None:  # then equal rows may be anything, unless the table as a whole is repeated
        times = repeats.mode()[0]
        evenly = times != 1 and (repeats == times).sum() > len(repeats) / 2
        return evenly and sample[OBSERVED].n_unique() >= FEWEST_VALUES
    alike, equal = (_pairs(sample.select(*keys, *more).hash_rows()) for more in ((), (OBSERVED,)))
    by_chance = alike * (1 - _pairs(sample[OBSERVED]) / (len(sample) * (len(sample) - 1) / 2))
    distinct = sample[OBSERVED].n_unique() >= FEWEST_VALUES or sample[time].n_unique() > len(repeats) / 2
    return distinct and by_chance >= 3 and alike - equal < by_chance / 10


def _pairs(values: pl.Series) -> float:
    """The pairs of equal values."""
    counts = values.unique_counts().cast(pl.Float64)
    return float((counts * (counts - 1)).sum()) / 2


def _by_hash(numbered: tuple[int, pl.DataFrame], names: Sequence[str], count: int) -> list[pl.DataFrame]:
    place, frame = numbered
    hashes = frame.select(names).with_columns(pl.selectors.enum().cast(pl.String)).hash_rows()
    rows = frame.select(ROW, hashes.alias(_HASH), pl.lit(place).alias(_PART))
    return [rows.filter(pl.col(_HASH) % count == piece) for piece in range(count)]


def _later_ones(pieces: tuple[pl.DataFrame, ...], count: int) -> list[pl.Series]:
    later = pl.concat(pieces).filter(~pl.col(_HASH).is_first_distinct())
    return [later.filter(pl.col(_PART) == place)[ROW] for place in range(count)]
