"""What the page says beyond the wording that it shares with the terminal and alerts."""

from collections.abc import Sequence, Sized
from datetime import datetime
from pathlib import PurePath

from markupsafe import Markup, escape

from netwhy.causes.cause import Account, Cause, Place, Spot
from netwhy.causes.study import RowCounts
from netwhy.causes.summary import SectionSummary, Summary
from netwhy.causes.terms import During, OneOf, Term, moment, rule_text
from netwhy.causes.wording import (
    CauseText,
    evidence_text,
    standings_of,
    unexplained_share,
    unit_of,
    unsaid_kind,
    verdict,
)
from netwhy.columns import Kpi
from netwhy.render.axes import EPOCH
from netwhy.render.pages import LONGEST_TEXT
from netwhy.render.svg import tag
from netwhy.render.text import clipped, count, figure, percent

CAVEAT = "A lead found in observed data, not proof: confirm it before changing the network."
TICKET_ROWS, VALUES_SHOWN, LONGEST_PATH = 5, 4, 120
TONES = {
    "new": "bad",
    "ongoing": "bad",
    "still happening": "bad",
    "fixed": "good",
    "ended": "good",
}


def headline(section: SectionSummary) -> tuple[str, str]:
    """The verdict's first sentence, and what follows it."""
    first, rest = verdict(section)
    return first, rest or _all_clear(section)


def _all_clear(section: SectionSummary) -> str:
    if section.causes or not section.curves:
        return ""
    return f"It follows its conditions, above all {section.curves[0].column}."


def overall_headline(several: Sequence[SectionSummary]) -> str:
    """The verdict on several KPIs or groups."""
    kpis, groups = {one.kpi.name for one in several}, {one.group for one in several}
    noun = "KPI" if len(groups) == 1 else "group" if len(kpis) == 1 else "section"
    found = [sum(cause.occurs for cause in one.causes) for one in several]
    unjudged = sum(one.account is None for one in several)
    if unjudged == len(several):
        return f"None of {count(unjudged, noun)} could be judged."
    rest = f" {count(unjudged, noun)} could not be judged." if unjudged else ""
    if gaps := [one.gap for one in several if one.gap]:
        if len(kpis) == 1 and len({gap.first for gap in gaps}) == 1 and len(gaps) <= 4:
            sides = sorted([gaps[0].first, *(gap.second for gap in gaps)], key=lambda side: -side.mean)
            return (
                f"{several[0].kpi.name} is {', '.join(f'{figure(side.mean)} for {side.name}' for side in sides)}.{rest}"
            )
        differing, causes = sum(gap.differs for gap in gaps), count(sum(found), "cause")
        shown = f"{differing} of {count(len(gaps), 'comparison')} show{'s' * (differing == 1)} a difference"
        return f"{shown}, with {causes}.{rest}"
    if standings := standings_of(cause for one in several for cause in one.causes):
        said = ", ".join(f"{number} {standing}" for standing, number in standings.items() if number)
        return f"{count(sum(standings.values()), 'cause')} in {count(len(several), noun)}: {said}.{rest}"
    if not any(found):
        return f"Nothing found in {count(len(several) - unjudged, noun)}.{rest}"
    return f"{count(sum(found), 'cause')} found, in {sum(map(bool, found))} of {count(len(several), noun)}.{rest}"


def subject(section: SectionSummary, among: Sequence[SectionSummary] = ()) -> str:
    """Its KPI and group; the group alone where all the others have the same KPI."""
    if section.group and {other.kpi.name for other in among} == {section.kpi.name}:
        return section.group
    return f"{section.kpi.name} ({section.group})" if section.group else section.kpi.name


def gist(section: SectionSummary) -> str:
    """One line on a section that is folded."""
    if section.gap or section.explanation:
        return verdict(section)[0]
    causes = [cause for cause in section.causes if cause.occurs]
    if not any(cause.rows for cause in causes):
        return section.verdict
    first = f"{', led by' if causes[1:] else ':'} {short_rule(causes[0])}"
    return f"{count(len(causes), 'cause')} in {count(section.counts.used, 'row')}{first}"


def amount(value: float, kpi: Kpi) -> str:
    """A value of the KPI, with its unit if that is known."""
    unit = unit_of(kpi)
    return figure(value) + (unit if unit in ("", "%") else f" {unit}")


def card_subject(section: SectionSummary) -> str:
    """What a card that is linked or printed alone is about."""
    unit = unit_of(section.kpi)
    kpi = section.kpi.name + f" in {unit}" * bool(unit)
    return " · ".join(
        filter(None, [kpi, f"{'lower' if section.kpi.lower_is_better else 'higher'} is better", section.group])
    )


def title(summary: Summary) -> str:
    return " · ".join(filter(None, [_kpis(summary.sections), _sources(summary.inputs), "netwhy"]))


def masthead(summary: Summary) -> str:
    rows, method = count(summary.counts.read, "row"), f"{summary.method} method"
    return " · ".join(filter(None, [_kpis(summary.sections), _sources(summary.inputs), rows, method]))


def _kpis(several: Sequence[SectionSummary]) -> str:
    return ", ".join(dict.fromkeys(section.kpi.name for section in several))


def rows_read(counts: RowCounts) -> str:
    used = "All were used." if counts.used == counts.read > 0 else f"{counts.used:,} could be used."
    return f"Read {count(counts.read, 'row')}. {used}"


def more(items: Sized, shown: int, noun: str) -> str:
    """What a list leaves out, if anything."""
    return f"findings.json has {count(len(items) - shown, f'more {noun}')}." if len(items) > shown else ""


def shortfall_title(account: Account) -> str:
    if not account.conditions:
        return "How the loss divides"
    return f"Why the mean is {figure(account.mean)}, when good conditions give {figure(account.in_good_conditions)}"


def shortfall_shares(section: SectionSummary) -> list[tuple[str, str, float]]:
    """The paint, name and share of each part of the shortfall that is there."""
    if not (account := section.account):
        return []
    loss = (account.causes + account.unexplained) if account.conditions else 1
    parts = [
        ("normal", "conditions", account.conditions),
        ("loss", "causes", loss * sum(cause.cost.share for cause in section.causes)),
        ("unexplained", "unexplained", loss * unexplained_share(section)),
    ]
    whole = sum(size for *_, size in parts)
    return [(paint, name, size / whole) for paint, name, size in parts if size > 0]


def _sources(files: Sequence[str]) -> str:
    return PurePath(files[0]).name if len(files) == 1 else count(len(files), "file") if files else ""


def when(time: datetime) -> str:
    """To the second; a time of day alone has no date."""
    return time.isoformat(" ", "seconds").removeprefix(f"{EPOCH.date()} ")


def days(first: datetime, last: datetime) -> str:
    return " to ".join(str(day) for day in dict.fromkeys([first.date(), last.date()]) if day != EPOCH.date())


def period(cause: Cause) -> str:
    """When it was seen, and whether it still is."""
    if not cause.first_seen or not cause.last_seen:
        return ""
    now = {
        True: "It still happens at the end of the data.",
        False: "It had stopped by the end of the data.",
        None: "Later rows do not show whether it goes on.",
    }[cause.still_happening]
    return f"Seen from {when(cause.first_seen)} to {when(cause.last_seen)}. {now}"


def labels(cause: Cause) -> Markup:
    """Its state, team and confidence in a few words, each with its tone: bad, good or plain."""
    state = cause.status or {True: "still happening", False: "ended", None: None}[cause.still_happening]
    states = [word for word in ("new" if cause.new else None, state) if word]
    toned = [(word, "plain" if cause.accepted else TONES.get(word, "plain")) for word in states]
    doubt = f"{cause.confidence} confidence" if cause.occurs and cause.confidence != "high" else None
    plain = [unsaid_kind(cause), cause.accepted and "accepted", f"for {cause.owner or cause.team}", doubt]
    toned += [(word, "plain") for word in plain if word]
    return Markup().join(tag("span", clipped(word, 80), class_=tone) for word, tone in toned)


def rule(cause: Cause, longest: int | None = None) -> Markup:
    """Its name, or its rule set so that the terms stand out. With `longest`, in a short form."""
    title = clipped(short_rule(cause), longest) if longest else cause.name or cause.rule
    texts = [_short(term) if longest else term.text() for term in cause.terms]
    if title != " and ".join(texts):
        return escape(clipped(title, LONGEST_TEXT))
    return tag("span", " and ").join(map(_set, cause.terms, texts))


def _set(term: Term, text: str) -> Markup:
    """So that no line breaks within a date."""
    written = escape(clipped(text, LONGEST_TEXT))
    for time in filter(None, [term.start, term.end] if isinstance(term, During) else []):
        written = written.replace(f" {moment(time)}", " " + tag("time", moment(time)))
    return written


def short_rule(cause: Cause) -> str:
    """Its name, or its rule with long lists of values cut short."""
    return cause.name or (
        " and ".join(map(_short, cause.terms)) if rule_text(cause.terms) == cause.rule else cause.rule
    )


def _short(term: Term) -> str:
    if isinstance(term, OneOf) and (left_out := len(term.values) - VALUES_SHOWN) > 1:
        return OneOf(term.column, (*term.values[:VALUES_SHOWN], f"{left_out} more")).text()
    return term.text()


def size(cause: Cause, section: SectionSummary) -> str:
    text = CauseText(cause, section.kpi)
    return ", ".join(filter(None, [*text.extent, text.shortfall])) if cause.occurs else ""


def signs(cause: Cause) -> str:
    """What tells most of it or, where it has no rows, why that is."""
    said = [change.text() for change in cause.changes] + [evidence_text(one) for one in cause.evidence]
    return cause.description or (said[0] if cause.rows and said else cause.status_reason or "")


def remarks(cause: Cause) -> list[str]:
    """What `check` and an engineer's feedback add."""
    said = [cause.name and f"Rule: {cause.rule}", cause.description, cause.status_reason]
    said += [cause.accepted and f"Accepted: {cause.accepted}"]
    return [remark for remark in said if remark]


def facts(cause: Cause, section: SectionSummary) -> list[tuple[str, str, str]]:
    """Each with its name, its value and a remark."""
    cost, kpi, text = cause.cost, section.kpi, CauseText(cause, section.kpi)
    shared = f"; {cause.shared_rows:,} more counted elsewhere" if cause.shared_rows else ""
    harm = f"{'raises' if kpi.lower_is_better else 'lowers'} the mean by {figure(cost.on_mean)}"
    all_rows = max(section.counts.used, section.account.rows if section.account else 0)
    measured = [("Size", ", ".join(text.extent), "")]
    if text.is_measured:
        measured = [
            ("Size", ", ".join(text.extent), f"{percent(cause.rows / all_rows)} of all rows{shared}"),
            ("Shortfall", text.shortfall, f"{amount(cost.observed, kpi)} against {amount(cost.expected, kpi)}"),
        ]
    return [
        *measured,
        ("Cost", text.share, harm if cost.on_mean else ""),
        ("Confidence", cause.confidence, "that the pattern is not chance"),
        ("Aspects", ", ".join(cause.aspects), ""),
    ]


def worst_rows(cause: Cause) -> dict[str, list[str]]:
    """Its worst rows, by column. A column without values is left out, and a long path loses its start."""
    places = cause.worst
    columns = {
        "Time": [when(place.time) if place.time else "" for place in places],
        f"{cause.members.column if cause.members else 'Element'} ": [place.element or "" for place in places],
        "Position": [coordinates(place) for place in places],
        "Observed": [figure(place.observed) for place in places],
        "Expected": [figure(place.expected) for place in places],
        "File": ["…" * (len(file := place.file or "") > LONGEST_PATH) + file[-LONGEST_PATH:] for place in places],
        "Line": [str(place.line or "") for place in places],
    }
    return {name: cells for name, cells in columns.items() if any(cells)}


def other_rows(cause: Cause) -> str:
    rows = count(cause.rows, "row")
    return f"All its {rows} have cause {cause.id} in rows.csv. --with-columns adds the input's columns there."


def coordinates(at: Place | Spot) -> str:
    return "" if at.latitude is None else f"{at.latitude:.5f}, {at.longitude:.5f}"


def map_link(at: Place | Spot) -> str:
    return f"https://www.openstreetmap.org/?mlat={at.latitude:.5f}&mlon={at.longitude:.5f}&zoom=16"


def elsewhere(cause: Cause) -> str:
    """How many of its rows lie near none of its spots."""
    rest = 1 - sum(spot.share for spot in cause.spots)
    return f"{percent(rest)} lie elsewhere; affected.geojson has every position." if rest > 0.005 else ""


def usual_rows(cause: Cause) -> str:
    """What its evidence is held against."""
    return "the rest of the network" if cause.radio and cause.radio.symptom else "normal rows in like conditions"


def ticket(cause: Cause, section: SectionSummary) -> str:
    """A cause as plain text, whole enough for a team that does not have the report."""
    cost, text = cause.cost, CauseText(cause, section.kpi)
    size = ", ".join(text.size)
    size += f"; {amount(cost.observed, section.kpi)} observed against {figure(cost.expected)}" * text.is_measured
    fields = {
        "Rule": cause.rule if cause.name else "",
        "What": cause.description,
        "For": text.team,
        "Cells to work on": text.cells,
        "Aspects": ", ".join(cause.aspects),
        "Status": ": ".join(filter(None, ["new" if cause.new else None, text.status])),
        "Kind": cause.kind,
        "Accepted": cause.accepted,
        "Size": size if cause.occurs else "",
        "Confidence": cause.confidence if cause.occurs else "",
        "When": period(cause),
        **({f"Rows by {cause.members.column}": text.members} if cause.members else {}),
    }
    lists = {
        f"Evidence, against {usual_rows(cause)}": text.evidence,
        "Where": [f"{coordinates(at)} ({percent(at.share)} of its rows): {map_link(at)}" for at in cause.spots],
        "Check first": cause.check_first,
        "Worst rows": [_place(place) for place in cause.worst[:TICKET_ROWS]],
    }
    tense = "is" if cause.still_happening else "was"
    paragraphs = [
        f"{subject(section)} {tense} worse than expected: {text.title}",
        "\n".join(f"{name}: {value}" for name, value in fields.items() if value),
        *("\n- ".join([f"{name}:", *items]) for name, items in lists.items() if items),
        f"{CAVEAT} (netwhy, cause {cause.id})",
    ]
    return "\n\n".join(paragraphs)


def _place(place: Place) -> str:
    line = f"line {place.line}" if place.line else None
    where = [when(place.time) if place.time else None, place.element, coordinates(place), place.file, line]
    return f"{', '.join(filter(None, where))}: {figure(place.observed)}, expected {figure(place.expected)}"
