"""A round of learning: review the rules in use, then try to better them. It never runs inside a request."""

import math
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from netwhy import learning
from netwhy.errors import NetwhyError
from netwhy.fleet import reviews, versions
from netwhy.fleet.labels import OPERATOR, Comparison, LabelSample, gather
from netwhy.fleet.policy import Policy
from netwhy.fleet.store import HOUR, Store
from netwhy.fleet.versions import Version
from netwhy.rules import RuleSet

FEWEST_HELD_OUT = 20
BETTER = 1.28  # the advantage, in standard errors, that earns a trial: one-sided 10%
STALE = 4 * HOUR  # from then on, newer rules may overtake a trial,
OVERTAKING = 2.33  # with this advantage: one-sided 1%, since the trial's evidence is lost
TIGHTENING = 0.8  # the paper's factor for A_p
LEAST_TOLERANCE = 0.05  # labels are noisy, so some verdicts always look wrong
ODD_ERROR = 0.3  # an element is left out if it is wrong this often, and thrice as often as the median one
FEWEST_TO_EXCLUDE = 20


def run_round(store: Store, policy: Policy, now: float) -> dict[str, str]:
    """Do what is due in each group, and say what that was."""
    notes = {}
    for group in store.groups():
        try:
            notes[group] = _advance(store, group, policy, now)
        except NetwhyError as error:
            notes[group] = f"Nothing learned. {error}"
        with store.writing():
            store.execute("UPDATE groups SET note = ?, learned_at = ? WHERE name = ?", notes[group], now, group)
    return notes


def _advance(store: Store, group: str, policy: Policy, now: float) -> str:
    reviews.review_remedies(store, group, policy, now)
    active = versions.find(store, group)
    if trial := versions.in_stage(store, group, "trial"):
        note = reviews.review_trial(store, trial, active, policy, now)
        stale = trial.learned and now - trial.since >= STALE
        if stale and versions.in_stage(store, group, "trial") == trial:
            with suppress(NetwhyError):
                overtaking = _learn(store, trial, policy, now, OVERTAKING)
                return note if versions.in_stage(store, group, "trial") == trial else overtaking
        return note
    if active.learned and policy.guarded and (rollback := reviews.review_active(store, active, policy, now)):
        return rollback
    if (rest := store.value("SELECT held_until FROM groups WHERE name = ?", group) - now) > 0:
        return f"Learning rests after a rollback or an operator's rules, for up to {math.ceil(rest / HOUR)} h more."
    return _learn(store, active, policy, now)


def _learn(store: Store, active: Version, policy: Policy, now: float, least_advantage: float = BETTER) -> str:
    start = versions.starting_point(store, active.grp).rule_set
    sample = gather(store, active.grp, [start], policy, now)
    if not len(sample.examples):
        return "Waiting for labels: rules are learned only from elements that have an outcome and `outcome.target`."
    if sample.held_out.sum() < FEWEST_HELD_OUT:
        return f"Waiting for labels: {sample.held_out.sum()} are held out, and judging takes {FEWEST_HELD_OUT}."
    candidate = _consensus(sample, start, active.rule_set, policy)
    odd = _odd_elements(sample, candidate)
    _mark_excluded(store, active.grp, odd)
    if odd:
        sample = sample.without(odd)
        candidate = _candidate(sample, start, policy)
    held_out = sample[sample.held_out]
    test = held_out.compare(candidate, active.rule_set)
    _tighten(store, active.grp, test.old_error)
    if policy.guarded and (objection := _objection(test, held_out, candidate, active.rule_set, least_advantage)):
        return f"Version {active.number} stays: new rules {objection}."
    with store.writing():
        reviews.require_unchanged(store, active)
        trial = versions.add(store, active.grp, candidate, policy.method, now, f"{test} held out")
        if not policy.guarded:
            versions.promote(store, trial, now, "without a trial")
    return f"Version {trial.number} goes on trial: {trial.note}."


def _objection(
    test: Comparison, held_out: LabelSample, candidate: RuleSet, active: RuleSet, least_advantage: float
) -> str | None:
    if test.advantage < least_advantage:
        return f"were not clearly better, {test} held out"
    # After a quiet night, rules that never raise the alarm make the fewest mistakes.
    f1 = held_out.alarm_f1(candidate)
    return "were not shown to find the alarms as well" if f1 == 0 or f1 < held_out.alarm_f1(active) else None


def _mark_excluded(store: Store, group: str, names: list[str]) -> None:
    with store.writing():
        store.execute("UPDATE elements SET excluded = 0 WHERE grp = ? AND excluded", group)
        for name in names:
            store.execute("UPDATE elements SET excluded = 1 WHERE grp = ? AND name = ?", group, name)


def _tighten(store: Store, group: str, error: float) -> None:
    """As in the paper, rules that meet the tolerance get a stricter one."""
    with store.writing():
        if error < (tolerance := versions.tolerance(store, group)):
            stricter = max(round(TIGHTENING * tolerance, 4), LEAST_TOLERANCE)
            store.execute("UPDATE groups SET tolerance = ? WHERE name = ?", stricter, group)


def _candidate(sample: LabelSample, start: RuleSet, policy: Policy) -> RuleSet:
    examples = sample.examples[~sample.held_out]
    return learning.fit(examples, start) if policy.method == "fit" else learning.spheres(examples, start).rules


def _consensus(sample: LabelSample, start: RuleSet, active: RuleSet, policy: Policy) -> RuleSet:
    """The rules that all the labels teach, unless a few elements have bent them at the others' expense.

    Alarms are rare, so one element stuck at full load with happy users could outvote all the true ones.
    """
    everyones = _candidate(sample, start, policy)
    if suspects := _odd_elements(sample, active):
        others = sample.without(suspects)
        with suppress(NetwhyError):  # the others may have nothing to teach
            theirs = _candidate(others, start, policy)
            if others[others.held_out].compare(theirs, everyones).advantage >= BETTER:
                return theirs
    return everyones


def _odd_elements(sample: LabelSample, rules: RuleSet) -> list[str]:
    """Elements whose labels contradict the rules far more than the others' do: a bad uplink, a stuck probe."""
    sample = sample.without([OPERATOR])
    names, owners, counts = np.unique(sample.elements, return_inverse=True, return_counts=True)
    if len(names) < 3:  # no majority
        return []
    weights = sample.examples.weights
    errors = np.bincount(owners, weights * sample.mistakes(rules)) / np.bincount(owners, weights)
    return list(map(str, names[(errors > max(ODD_ERROR, 3 * np.median(errors))) & (counts >= FEWEST_TO_EXCLUDE)]))


def _as_process(folder: str, settings: str, clock: str) -> None:
    """The expiry and one round, as the server starts them."""
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback when the controller is interrupted
    policy, now = msgspec.json.decode(settings, type=Policy), float(clock)
    with Store(Path(folder)) as store:
        store.expire(now, policy.keep_days, policy.learn_minutes * 60)
        before = _news(store)
        run_round(store, policy, now)
        for line in _news(store):
            if line not in before:
                print(line, flush=True)


def _news(store: Store) -> list[str]:
    rows = store.execute("SELECT name, note, stopped FROM groups ORDER BY name").fetchall()
    stops = [f"{group}: Remedies are stopped: {stopped}." for group, _, stopped in rows if stopped]
    return stops + [f"{group}: {note}" for group, note, _ in rows]


if __name__ == "__main__":
    _as_process(*sys.argv[1:])
