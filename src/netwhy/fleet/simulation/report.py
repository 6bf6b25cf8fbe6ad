"""What the ways came to, as a page and as figures."""

import json
import math
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from netwhy import rules
from netwhy.files import write_text
from netwhy.fleet.pages import line_chart, templates
from netwhy.fleet.simulation.experiment import OPERATOR_LABELS, Result, Scenario
from netwhy.fleet.simulation.world import BEARABLE
from netwhy.learning.drawing import membership_columns
from netwhy.render.axes import number_axis

FORMAT = 1
ALIKE = 0.005  # shares of the users' time that differ by less are called the same

_FIGURES = ("overload_share", "load_f1", "accuracy", "remedies", "needless_remedies")
_MEANINGS = {
    "no_remedies": "nobody is moved",
    "fixed_limits": "at over 75% utilisation and ten stations, the weakest are moved",
    "paper": "the paper's loop: epsilon test, k-NN and hyperspheres; the weakest are moved",
    "initial": "netwhy's steering, under the starting rules",
    "labels_only": f"netwhy's steering, under rules from {OPERATOR_LABELS} operator labels",
    "learned": "netwhy's whole loop: those labels, a latency target, and trials",
}
_WORLDS = {
    "campus": "Twelve access points serve steady traffic, and a third of the stations ignore requests to move.",
    "hall": "Six access points serve bursty traffic, and a neighbour serves a station nearly as well as its own.",
    "office": "Six access points serve bursty traffic, and a moved station takes two to four times the airtime.",
}


def summarise(scenario: Scenario, results: dict[str, Result]) -> dict[str, Any]:
    """Each figure by way."""
    setting = {
        "format": FORMAT,
        "simulated": True,
        "world": scenario.world,
        "seed": scenario.seed,
        "days": scenario.days,
        "drift": math.isfinite(scenario.drifts_at),
    }
    return setting | {name: {way: round(getattr(each, name), 4) for way, each in results.items()} for name in _FIGURES}


def verdict(results: dict[str, Result]) -> tuple[str, str]:
    """Whether users were better off, as a headline and a sentence."""
    ours, none, fixed = (results[way].overload_share for way in ("learned", "no_remedies", "fixed_limits"))
    rival, best = ("fixed limits", fixed) if fixed < none else ("no remedies", none)
    how = "about as well off with netwhy as" if abs(ours - best) < ALIKE else "{} off with netwhy than"
    headline = f"Users were {how.format('better' if ours < best else 'worse')} with {rival}."
    shares = (
        f"{ours:.1%} of their time in overload, against {fixed:.1%} with fixed limits and {none:.1%} with no remedies"
    )
    return headline, f"In this simulation they spent {shares}."


def write_report(scenario: Scenario, results: dict[str, Result], folder: Path) -> None:
    """Write `report.html`, `summary.json`, and the learned rules as `rules.json`."""
    learned, (headline, sentence) = results["learned"], verdict(results)
    curves = {way: [(hours / 24, f1) for hours, f1 in results[way].curve] for way in reversed(list(_MEANINGS)[1:])}
    days = number_axis([0, scenario.days], ticks=4)
    days = replace(days, ticks=tuple((at, f"day {label}") for at, label in days.ticks))
    page = templates.page(
        "simulation.html",
        styles=["fleet.css"],
        scenario=scenario,
        drifts=math.isfinite(scenario.drifts_at),
        headline=headline,
        verdict=sentence,
        world=_WORLDS[scenario.world],
        bearable=BEARABLE,
        ways=[(way, meaning, results[way]) for way, meaning in _MEANINGS.items()],
        learned=learned,
        curves=line_chart(curves, days, "F1 for load over time, for each way", "F1 for load, on fresh observations"),
        memberships=membership_columns({"at the start": scenario.start, "at the end": learned.rules}),
    )
    write_text(folder / "report.html", page)
    write_text(folder / "summary.json", json.dumps(summarise(scenario, results), indent=2) + "\n")
    rules.save(learned.rules, folder / "rules.json")
