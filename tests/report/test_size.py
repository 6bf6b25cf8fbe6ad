"""The page stays under 2 MB, whatever it has to say."""

from msgspec import structs
from msgspec.structs import replace

from netwhy.causes.assembly import renumbered
from netwhy.columns import Column
from netwhy.pipeline.outputs import summarise
from netwhy.pipeline.report import Report
from netwhy.tables import Decision

LIMIT = 2_000_000


def report(result, several, decisions=()):
    summary = summarise(several, list(decisions), result.counts, ["drive.csv"])
    return Report(summary, result.report.samples * len(several)).html()


def groups(findings, count):
    each = len(findings.causes)
    return [
        replace(renumbered(findings, {c.id: c.id + each * group for c in findings.causes}), group=f"cell = {group}")
        for group in range(count)
    ]


def test_every_cause_of_a_hundred_groups_has_its_ticket(demo):
    html = report(demo, groups(demo.findings[0], 100))
    assert len(html.encode()) < LIMIT
    assert html.count('<pre class="ticket"') == 100 * len(demo.causes)
    assert 'id="cause-1"' in html


def test_what_finds_no_room_is_pointed_to(small):
    findings = small.findings[0]
    causes = [structs.replace(findings.causes[0], id=id_, rule="<語" * 5000) for id_ in range(1, 61)]
    columns = [Column(f"{place}{'<' * 500}", "evidence", "number", "&" * 500) for place in range(2000)]
    crowded = replace(findings, causes=causes, columns=[*findings.columns, *columns])
    html = report(small, [crowded] * 350, [Decision("'" * 900, "<" * 900, "&" * 900)] * 500)
    assert len(html.encode()) < LIMIT
    for text in "50 more sections", "20 more causes", "1,707 more columns", "440 more decisions", "no room for more":
        assert text in html
