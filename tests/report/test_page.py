"""The page as a reader uses it, in Chromium."""

from dataclasses import replace

import polars as pl
import pytest
from msgspec import structs

from netwhy import diagnose
from netwhy.causes.terms import OneOf
from netwhy.causes.wording import CauseText, evidence_text
from tests.report.drives import BAD_SITE, KPI, drive

PICTURES = ["Map of the rows,", "Observed against expected", "When each cause"]
MARKUP = "</script></pre></title><img src=x onerror=alert(1)>\"'{{7*7}}&amp;"


def opacities(page, cause):
    """Of a cause's marks in the map, in observed against expected, and in the timeline."""
    marks = [page.locator(f'[aria-label^="{name}"] [data-cause="{cause}"]').first for name in PICTURES]
    return [float(mark.evaluate("mark => getComputedStyle(mark).opacity")) for mark in marks]


def headings(page):
    return " | ".join(page.locator("h2, h3, h4").all_inner_texts())


def with_causes(result, causes):
    return replace(result, findings=[structs.replace(result.findings[0], causes=causes)])


def test_the_first_screen_has_the_verdict_the_shortfall_and_the_ranked_causes(show, demo):
    page = show(demo)
    assert f"{page.inner_text('h1')} {page.inner_text('.lede')}" == demo.summary.sections[0].verdict
    assert page.locator(".lead .rule").all_inner_texts() == [cause.rule for cause in demo.causes]
    third = page.locator(".lead").nth(2).bounding_box()
    assert third["y"] + third["height"] < page.viewport_size["height"]
    whole = page.locator(".parts").bounding_box()["width"]
    for cause in demo.causes:
        piece = page.locator(f'.parts [data-cause="{cause.id}"] rect').bounding_box()
        assert piece["width"] / whole == pytest.approx(cause.cost.share, abs=0.005)


def test_choosing_a_cause_highlights_it_in_all_three_pictures(show, demo):
    page = show(demo)
    page.click("#lead-2 .rule")
    assert opacities(page, 2) == [1, 1, 1]
    assert max(opacities(page, 1)) < 0.2
    page.click('.parts [data-cause="1"] rect')
    assert max(opacities(page, 2)) < 0.2
    page.click('.chips [data-choice="1"]')
    assert opacities(page, 1) == opacities(page, 2) == [1, 1, 1]


def test_the_keyboard_is_enough(show, demo):
    page = show(demo)
    for key in "Tab", "Tab", "Space":
        page.keyboard.press(key)
    assert page.get_attribute("#lead-1 button", "aria-pressed") == "true"
    page.keyboard.press("Escape")
    assert page.get_attribute("#lead-1 button", "aria-pressed") == "false"
    for key in "Tab", "Enter", "Tab":
        page.keyboard.press(key)
    assert page.locator("#cause-1 .copy:focus").count() == 1
    for key in *["Tab"] * len(demo.causes[0].spots), "Tab", "Enter":
        page.keyboard.press(key)
    assert page.is_visible("#cause-1 .worst")


def test_a_card_says_all_that_the_team_needs(show, demo):
    page, cause = show(demo), demo.causes[0]
    page.click("#cause-1 summary")
    card = page.inner_text("#cause-1")
    sizes = CauseText(cause, demo.findings[0].kpi).size
    for text in cause.rule, cause.team, cause.confidence, *sizes, *cause.aspects, *cause.check_first:
        assert text in card
    assert "still happens" in card
    assert page.locator("#cause-1 .signs .sign").all_inner_texts() == list(map(evidence_text, cause.evidence))
    assert page.locator("#cause-1 .worst td:last-child").all_inner_texts() == [str(p.line) for p in cause.worst]


def test_the_button_copies_a_ticket(show, demo):
    page, cause = show(demo), demo.causes[1]
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#cause-2 .copy")
    page.wait_for_selector("#cause-2 .copy:text('Copied')")
    ticket = page.evaluate("navigator.clipboard.readText()")
    assert ticket.splitlines()[0].endswith(cause.rule)
    for text in cause.team, cause.check_first[0], f"drive.csv, line {cause.worst[0].line}", "not proof":
        assert text in ticket


def test_without_a_clipboard_the_ticket_is_selected(show, small):
    page = show(small)
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    page.click(".copy")
    assert f"site = {BAD_SITE}" in page.evaluate("getSelection().toString()")


def test_it_fits_a_phone(show, demo):
    page = show(demo)
    page.set_viewport_size({"width": 340, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    square = page.locator(".square.map > svg").bounding_box()
    assert square["width"] == pytest.approx(square["height"], abs=1)


def test_printing_unfolds_the_page_and_hides_the_buttons(show, small):
    page = show(small)
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.is_visible("details .worst")
    assert not page.is_visible(".copy")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert not page.is_visible("details .worst")


def test_the_policy_stops_scripts_that_are_not_its_own(browser, small, tmp_path):
    small.save(tmp_path)
    report = tmp_path / "report.html"
    report.write_text(
        report.read_text("utf-8").replace("<main>", "<main><script>document.title='ran'</script>"), "utf-8"
    )
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert page.title().startswith(KPI)


@pytest.mark.parametrize("method", ["scan", "ttrees"])
def test_names_and_values_stay_text(show, method, tmp_path):
    kpi, path = f"rate {MARKUP}", tmp_path / "<b>drive.csv"
    table = drive().with_columns(pl.col("site") + MARKUP)
    table.rename({KPI: kpi, "retransmit_pct": f"retransmit {MARKUP}", "sinr_db": f"sinr {MARKUP}"}).write_csv(path)
    result = diagnose(path, [kpi], method=method, conditions=[f"sinr {MARKUP}"])
    page = show(result)
    assert kpi in page.inner_text("h1")
    assert kpi in page.title()
    assert any(MARKUP in rule for rule in page.locator(".card .rule").all_inner_texts())
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "<img" not in result._repr_html_()


def test_nothing_found_is_a_page_too(show):
    page = show(diagnose(drive(fault=1), KPI))
    assert page.inner_text("h1").startswith("Nothing found")
    assert page.locator(".lead, .card").count() == 0
    assert "Observed against expected" in headings(page)
    assert page.locator(".multiples h4").all_inner_texts() == ["sinr_db"]


def test_too_few_rows_say_how_they_were_read(show):
    table = drive(40).with_columns(pl.when(pl.int_range(40) < 12).then(KPI))
    page = show(diagnose(table, KPI))
    assert page.inner_text("h1").startswith("Too few rows")
    assert f"28 rows skipped: no value for {KPI}" in page.inner_text("#reading")
    assert "condition" in page.inner_text(".columns tr:has-text('sinr_db')")
    assert page.locator("svg").count() == 0


def test_pictures_without_data_are_left_out(show):
    page = show(diagnose(drive().select("site", KPI), KPI))
    assert headings(page).split(" | ") == [
        "How the loss divides",
        "Likely causes, the costliest first",
        "Observed against expected",
        "Worst offenders by plain loss against the typical one, of 8",
        "The causes in detail",
        f"site = {BAD_SITE}",
        "Check first",
        "How the input was read",
    ]


def test_a_cause_in_one_of_many_groups_is_one_click_away(show):
    groups = [drive(fault=0.25 if name in "CD" else 1, seed=ord(name)).with_columns(op=pl.lit(name)) for name in "ABCD"]
    page = show(diagnose(pl.concat([*groups, drive(5).with_columns(op=pl.lit("E"))]), KPI, by="op"))
    assert page.inner_text("h1") == "2 causes found, in 2 of 5 groups. 1 group could not be judged."
    assert page.locator(".findings > summary b").all_inner_texts()[2:] == ["op = A", "op = B", "op = E"]
    page.click(".leading a[href='#lead-2']")
    assert page.is_visible("#lead-2.chosen")
    assert page.locator(".choosing").count() == 1


def test_a_check_shows_each_cause_s_standing(show, small):
    cause = small.causes[0]
    gone = {"rows": 0, "evidence": [], "worst": [], "cost": structs.replace(cause.cost, share=0, loss=0)}
    causes = [
        structs.replace(cause, status="ongoing", name="Old microwave link", owner="field east", accepted="until May"),
        structs.replace(cause, id=2, rule="site = S1", status="fixed", status_reason="as expected in 80 rows", **gone),
        structs.replace(cause, id=3, rule="site = S2", new=True, status="ongoing"),
    ]
    page = show(with_causes(small, causes))
    assert page.locator("#lead-1 .tags span").all_inner_texts() == ["ongoing", "accepted", "for field east"]
    for text in "Old microwave link", f"Rule: {cause.rule}", "Accepted: until May":
        assert text in page.inner_text("#cause-1")
    assert "as expected in 80 rows" in page.inner_text("#lead-2")
    assert "Shortfall" not in page.inner_text("#cause-2")
    assert page.locator("#lead-3 .bad").all_inner_texts() == ["new", "ongoing"]


def test_a_chronic_cause_ranks_among_those_that_go_on(show, small):
    cause = small.causes[0]
    causes = [structs.replace(cause, chronic=True), structs.replace(cause, id=2, kind="sleeping")]
    page = show(with_causes(small, causes))
    order = page.locator(".ranked > *").evaluate_all("all => all.map(one => one.id || one.textContent)")
    assert order == ["Likely causes, the costliest first", "lead-1", "lead-2"]
    assert "sleeping" in page.inner_text("#lead-2")


def test_a_cause_of_missing_rows_has_a_size_a_lane_and_advice(show, small):
    cause = small.causes[0]
    silent = structs.replace(
        cause, id=2, kind="stopped reporting", rows=0, absent_rows=96, elements=3, evidence=[], worst=[]
    )
    page = show(with_causes(small, [cause, silent]))
    assert "3 elements, 96 rows missing" in page.inner_text("#lead-2")
    assert page.locator('[aria-label="When each cause happens"] path[data-cause="2"]').bounding_box()["width"] > 100
    card = page.inner_text("#cause-2")
    assert cause.check_first[0] in card
    assert "Seen from" in card
    assert "Shortfall" not in card


def test_a_long_list_of_values_is_cut_short_in_the_ranking_and_whole_on_the_card(show, small):
    term = OneOf("site", tuple("ABCDEFG"))
    page = show(with_causes(small, [structs.replace(small.causes[0], rule=term.text(), terms=(term,))]))
    assert page.locator(".rule").all_inner_texts() == ["site in (A, B, C, D, 3 more)", term.text()]


def test_the_published_method_shows_what_it_learned(show, tmp_path):
    result = diagnose(drive(1200), KPI, method="ttrees", conditions=["sinr_db"])
    page, detail = show(result), result.findings[0].detail
    trees = [detail.model.knowledge_tree, detail.model.aspect_tree]
    assert [tree.locator("b").count() for tree in page.locator(".tree").all()] == [len(t.root.leaves()) for t in trees]
    assert page.locator(".classes").first.locator("li").count() == len(detail.model.classes.typical)
    assert page.locator(".ranking th").all_inner_texts() == [one.feature for one in detail.relevance]
    assert page.locator(".multiples .plot").count() == len(detail.model.aspects)
    page.locator(".tree summary").first.click()
    assert not page.locator(".tree b").first.is_visible()
    assert {name: (tmp_path / "shown" / name).read_text("utf-8") for name in detail.files()} == detail.files()


def test_a_notebook_gets_the_first_screen_and_keeps_its_own_styles(page, small):
    page.set_content(f"<h2 id=own>Mine</h2>{small._repr_html_()}")
    assert page.inner_text(".lead .rule") == f"site = {BAD_SITE}"
    assert page.locator("script, .card").count() == 0
    sizes = page.locator("h2").evaluate_all("all => all.map(one => getComputedStyle(one).fontSize)")
    assert sizes == ["24px", "19px"]
