"""Findings as plain text."""

from collections.abc import Callable, Sequence

from netwhy.causes import comparison_wording as compared
from netwhy.causes.cause import Cause
from netwhy.causes.study import RowCounts
from netwhy.causes.summary import Offenders, SectionSummary, Summary
from netwhy.causes.wording import (
    CauseText,
    by_urgency,
    column_reason,
    conditions_text,
    evidence_text,
    offender_account,
    standings_of,
    unexplained_share,
    unsaid_kind,
    urgency,
    verdict,
)
from netwhy.columns import Column, Kpi
from netwhy.render.text import count, figure, percent, printable
from netwhy.tables import Decision

CAUSES_SHOWN, EVIDENCE_SHOWN, OFFENDERS_SHOWN = 10, 3, 5
Emphasis = Callable[[str], str]


def summary_text(summary: Summary, bold: Emphasis = str) -> str:
    methods = ", ".join(dict.fromkeys(section.method for section in summary.sections))
    last = f"Method: {methods}."
    if summary.sections[0].group and not summary.gap and not summary.explanation:
        last = f"The groups are not compared with each other: `netwhy compare --between` does that.\n{last}"
    return "\n\n".join([*("\n".join(_section(section, bold)) for section in summary.sections), last])


def reading_summary(
    columns: Sequence[Column], decisions: Sequence[Decision], counts: RowCounts, notes: Sequence[str]
) -> str:
    """How the input was read, and each column's role with the reason for it."""
    width = min(40, max(len("column"), *(len(column.name) for column in columns)))
    table = [("column", "role", "holds", "aspect", "because")]
    table += [(column.name, column.role, column.kind, column.aspect or "", column_reason(column)) for column in columns]
    lines = [
        f"Read {count(counts.read, 'row')} and {count(len(columns), 'column')}.",
        *(f"  {one.subject}: {one.choice}" + f" (to change: {one.override})" * bool(one.override) for one in decisions),
        *_skipped(counts),
        "",
        *(f"{name:{width}}  {role:9}  {kind:9}  {aspect:12}  {reason}" for name, role, kind, aspect, reason in table),
        "",
        *notes,
        "To change a role, pass --role COLUMN=condition, scope, evidence, twin or ignored.",
    ]
    return "\n".join(map(printable, lines))


def cause_list(causes: Sequence[Cause]) -> str:
    """A model's causes, with the feedback on them."""
    lines = []
    for cause in causes:
        heading = _heading(cause) + "  [ended]" * (cause.still_happening is False)
        lines += [heading, "    " + "   ".join([_whose(cause), *_accepted(cause)])]
    return "\n".join(map(printable, lines)) or "The model has no causes."


def _section(section: SectionSummary, bold: Emphasis) -> list[str]:
    if section.gap or section.explanation:
        return _comparison(section, bold)
    lines = [bold(printable(": ".join(filter(None, [section.group, section.verdict])))), *_standings(section.causes)]
    for heading, causes in by_urgency(section.causes):
        lines += ["", bold(f"{heading}:")] * bool(urgency(causes[0])) + _causes(causes, section.kpi, bold)
    lines += _offenders(section.offenders, bold) if section.offenders and section.offenders.worst else []
    notes = [*_account(section), *_skipped(section.counts), *section.notes[section.account is None :]]
    return lines + [""] * bool(notes) + [printable(note) for note in notes]


def _comparison(section: SectionSummary, bold: Emphasis) -> list[str]:
    gap, explanation, (first, rest) = section.gap, section.explanation, verdict(section)
    parts = compared.gap_parts(gap) if gap else compared.explanation_parts(explanation) if explanation else []
    rows = [
        ("  " * part.is_detail + part.name, "?" if part.size is None else compared.signed(part.size), part.remark)
        for part in parts
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [f"    {name:{widths[0]}}  {size:>{widths[1]}}   {remark}".rstrip() for name, size, remark in rows]
    if explanation and explanation.evidence:
        table += ["", f"Evidence: {', '.join(map(evidence_text, explanation.evidence))}"]
    heading = (
        first if gap and section.group == compared.judged_name(gap) else ": ".join(filter(None, [section.group, first]))
    )
    lines = [bold(printable(heading)), printable(rest), *[""] * bool(table), *map(printable, table), ""]
    lines += (
        [bold(printable(f"{compared.causes_title(gap)}:"))] if section.causes else [printable(compared.no_cause(gap))]
    )
    lines += _causes(section.causes, section.kpi, bold)
    if gap and gap.improvements:
        said = [f"    {one.rule}   {compared.improvement_text(one, section.kpi)}" for one in gap.improvements]
        more = [f"    findings.json has {len(said) - CAUSES_SHOWN} more."] * (len(said) > CAUSES_SHOWN)
        lines += [
            "",
            bold(printable(f"{compared.improvements_title(gap)}:")),
            *map(printable, said[:CAUSES_SHOWN]),
            *more,
        ]
    notes = [*_skipped(section.counts), *section.notes]
    return lines + [""] * bool(notes) + [printable(note) for note in notes]


def _offenders(table: Offenders, bold: Emphasis) -> list[str]:
    rows = [
        (
            one.element,
            f"{figure(one.observed)} against {figure(one.reference)}",
            count(one.rows, "row"),
            offender_account(one),
        )
        for one in table.worst[:OFFENDERS_SHOWN]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["    " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    heading = f"Worst {table.column}, by plain loss against {table.against}:"
    return ["", bold(printable(heading)), *map(printable, lines)]


def _standings(causes: Sequence[Cause]) -> list[str]:
    said = [f"{number} {standing}" for standing, number in standings_of(causes).items() if number]
    return [f"Causes: {', '.join(said)}."] if said else []


def _causes(causes: Sequence[Cause], kpi: Kpi, bold: Emphasis) -> list[str]:
    lines = []
    for cause in causes[:CAUSES_SHOWN]:
        lines += ["", bold(printable(_heading(cause))), *(f"    {printable(line)}" for line in _details(cause, kpi))]
    if (more := len(causes) - CAUSES_SHOWN) > 0:
        lines += ["", f"The report has {count(more, 'smaller cause')} as well."]
    return lines


def _heading(cause: Cause) -> str:
    title = f"{cause.name} ({cause.rule})" if cause.name else cause.rule
    marks = filter(None, ["new" if cause.new else None, unsaid_kind(cause)])
    return "  ".join([f"{cause.id:<3} {title}", *(f"[{mark}]" for mark in marks)])


def _details(cause: Cause, kpi: Kpi) -> list[str]:
    text = CauseText(cause, kpi)
    lines = [text.status] if cause.status else []
    lines += filter(None, [cause.description])
    if cause.occurs:
        signs = ", ".join(text.evidence[:EVIDENCE_SHOWN])
        lines += [
            "   ".join([*text.size, f"{cause.confidence} confidence", _whose(cause)]),
        ]
        if signs or not cause.radio:
            lines.append(f"{', '.join(cause.aspects)}: {signs or 'no evidence column stands out'}")
        lines += [f"cells to work on: {text.cells}"] * any(cell not in cause.rule for cell in cause.cells)
    return lines + [change.text() for change in cause.changes] + _accepted(cause)


def _whose(cause: Cause) -> str:
    return f"owner: {cause.owner}" if cause.owner else f"team: {cause.team}"


def _accepted(cause: Cause) -> list[str]:
    return [f"accepted: {cause.accepted}"] if cause.accepted else []


def _account(section: SectionSummary) -> list[str]:
    account = section.account
    if not account or not any(cause.rows for cause in section.causes):
        return []
    if not account.conditions:
        rest = f"{percent(unexplained_share(section))} of all loss"
        return [f"Abnormal but unexplained: {count(account.unexplained_rows, 'row')}, with {rest}."]
    whole = account.conditions + account.causes + account.unexplained or 1
    return [
        f"Of the shortfall from good conditions, conditions explain {percent(account.conditions / whole)}, "
        f"these causes {percent(account.causes / whole)}, and {percent(account.unexplained / whole)} "
        f"is abnormal but unexplained ({count(account.unexplained_rows, 'row')}).",
        *filter(None, [conditions_text(account)]),
    ]


def _skipped(counts: RowCounts) -> list[str]:
    return [f"Skipped {count(rows, 'row')}: {reason}." for reason, rows in counts.skipped.items()]
