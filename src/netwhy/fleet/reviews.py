"""Decisions by the users' outcome: whether remedies go on, a trial passes, and a version stays."""

import math
from typing import NamedTuple

import msgspec

from netwhy.errors import NetwhyError
from netwhy.fleet import effects, versions
from netwhy.fleet.effects import Effect, Usage
from netwhy.fleet.labels import OPERATOR, gather
from netwhy.fleet.policy import Policy
from netwhy.fleet.store import DAY, HOUR, Store
from netwhy.fleet.versions import Version

WORSE = -2.33  # the advantage, in standard errors, that ends a version: one-sided 1%, as it is asked again and again
FEWEST_LABELS = 20
FEWEST_WITHHELD = 10  # under the version on trial
TRIAL_PATIENCE = 48  # trial periods to wait for evidence
REST = 3 * HOUR  # without learning, after a rollback

FUTILE_AFTER = 80  # withheld remedies; from then on, remedies stop if they are unlikely
LEAST_RELIEF = 0.1  # to relieve this share of the overload,
UNLIKELY = 1.645  # by so many standard errors: one-sided 5%
FEWEST_REQUESTS, FEWEST_MOVED = 60, 0.05  # they also stop if hardly any station follows them
RETRY_AFTER = 7 * DAY


def review_remedies(store: Store, group: str, policy: Policy, now: float) -> None:
    """Measure the remedies, stop them where they do not help, and try them again after a week."""
    effects.settle(store, group, now)
    stopped, since = store.execute("SELECT stopped, judged_since FROM groups WHERE name = ?", group).fetchone()
    if stopped:
        if now - since >= RETRY_AFTER:
            with store.writing():
                resume(store, group, now)
        return
    start = max(since, now - effects.LOOK_BACK)
    effect, counts = effects.measure(store, group, start), effects.usage(store, group, start + HOUR * (start == since))
    reason = why_stop(effect, counts) if policy.guarded else ""
    with store.writing():
        query = "UPDATE groups SET effect = ?, stopped = ?, judged_since = ? WHERE name = ? AND judged_since = ?"
        store.execute(query, effect and msgspec.json.encode(effect), reason, now if reason else since, group, since)
        if effect and effect.helps:
            store.execute("UPDATE groups SET helped_at = ? WHERE name = ?", now, group)


def resume(store: Store, group: str, now: float) -> None:
    """Lift the controller's stop, if there is one. The evidence starts afresh."""
    query = """UPDATE groups SET stopped = '', effect = NULL, helped_at = 0, judged_since = ?
               WHERE name = ? AND stopped != '' """
    store.execute(query, now, group)


def why_stop(effect: Effect | None, counts: Usage) -> str:
    """Why the remedies should stop; empty if they help, or may yet be shown to."""
    if effect and effect.helps:
        return ""
    if counts.asked >= FEWEST_REQUESTS and counts.moved < FEWEST_MOVED * counts.asked:
        return f"stations ignore the requests: {counts.moved:,} of {counts.asked:,} moved. Check that 802.11v is on"
    if not effect:
        return ""
    futile = effect.relief + UNLIKELY * effect.error < LEAST_RELIEF * effect.without
    if not (effect.harms or (futile and effect.withheld >= FUTILE_AFTER)):
        return ""
    if effect.relief_here > effect.error:
        return "the neighbours lose what the cell gains, so the area needs more capacity"
    return "they make things worse" if effect.harms else "overload ends as soon without them"


def review_trial(store: Store, trial: Version, active: Version, policy: Policy, now: float) -> str:
    """Promote the version on trial, withdraw it, or wait for more evidence; and say which."""
    finding = _compare(store, trial, active, policy, now)
    periods = (now - trial.since) / (policy.trial_minutes * 60)
    if finding.worse:
        return withdraw(store, trial, now, f"worse on trial: {finding.text}")
    if finding.passes and periods >= 1:
        with store.writing():
            require_unchanged(store, trial)
            versions.promote(store, trial, now, f"on trial {finding.text}")
        return f"Version {trial.number} passed its trial, and goes to every element."
    if periods >= TRIAL_PATIENCE:
        return withdraw(store, trial, now, f"not shown to serve users: {finding.text}")
    return f"Version {trial.number} is on trial: {finding.text}."


def review_active(store: Store, active: Version, policy: Policy, now: float) -> str | None:
    """Roll a learned version back if it does clearly worse than its parent or the starting rules, and say so."""
    parent, start = versions.find(store, active.grp, active.parent), versions.starting_point(store, active.grp)
    for earlier in dict.fromkeys([parent, start]):
        if (finding := _compare(store, active, earlier, policy, now)).worse:
            return withdraw(store, active, now, f"worse in use: {finding.text}", earlier)
    return None


def withdraw(store: Store, version: Version, now: float, reason: str, to: Version | None = None) -> str:
    """Roll a version back, and let learning rest."""
    with store.writing():
        require_unchanged(store, version)
        restored = versions.roll_back(store, version, now, reason, to)
        versions.hold(store, version.grp, now + REST)
    return f"Rolled back from version {version.number} to {restored.number}: {reason}."


def require_unchanged(store: Store, version: Version) -> None:
    """An operator may have acted while the round was computing."""
    latest = versions.in_stage(store, version.grp, "trial") or versions.find(store, version.grp)
    if latest != version:
        raise NetwhyError("The group's rules changed during the round.")


def _is_live(store: Store, group: str, now: float) -> bool:
    query = """SELECT 1 FROM elements, groups, fleet WHERE grp = ?1 AND groups.name = ?1 AND mode = 'live'
               AND silent_at > ?2 AND stopped = '' AND stopped_at IS NULL"""
    return bool(store.value(query, group, now - DAY))


def _shown_to_help(store: Store, group: str, now: float) -> bool:
    return bool(store.value("SELECT helped_at > ? FROM groups WHERE name = ?", now - effects.LOOK_BACK, group))


class _Finding(NamedTuple):
    passes: bool
    worse: bool
    text: str


def _compare(store: Store, new: Version, old: Version, policy: Policy, now: float) -> _Finding:
    """Rules that set off remedies are judged by those. Rules that only watch can at most foresee the outcome better.

    An operator may alarm early on purpose, so labels alone do not end an operator's rules that act.
    """
    if not _is_live(store, new.grp, now):
        return _by_labels(store, new, old, policy, now)
    relief = _by_relief(store, new, old, now)
    if not new.learned:
        return relief
    labels = _by_labels(store, new, old, policy, now)
    return labels if labels.worse else relief._replace(passes=relief.passes and labels.passes)


def _by_labels(store: Store, new: Version, old: Version, policy: Policy, now: float) -> _Finding:
    """On what the elements that run `new` have labelled since it entered its stage; else on the operator's labels."""
    both = [new.rule_set, old.rule_set]
    excluded = [row["name"] for row in store.execute("SELECT name FROM elements WHERE grp = ? AND excluded", new.grp)]
    sample = gather(store, new.grp, both, policy, now, new.since, new.number).without(excluded)
    if not store.value("SELECT 1 FROM hours WHERE grp = ? AND labelled", new.grp):
        sample = gather(store, new.grp, both, policy, now)
        sample = sample[(sample.elements == OPERATOR) & (sample.held_out | (not new.learned))]
    record = sample.compare(*both)
    if record.labels < FEWEST_LABELS:
        return _Finding(False, False, "too few of its elements' readings have an outcome and a target")
    passes = record.new_error <= record.old_error and sample.alarm_f1(new.rule_set) > 0
    return _Finding(passes, record.cautious_advantage < WORSE, str(record))


def _by_relief(store: Store, new: Version, old: Version, now: float) -> _Finding:
    """The group's remedies must be shown to help, and its own to relieve no less of the overload than the old one's."""
    since = new.since if new.stage == "trial" else now - effects.LOOK_BACK  # in a trial, both run side by side
    effect, relief, error = _relief(store, new, since)
    _, old_relief, old_error = _relief(store, old, since)
    advantage = (relief - old_relief) / (math.hypot(error, old_error) or 1)
    if not effect or effect.withheld < FEWEST_WITHHELD:
        return _Finding(False, False, "too few remedies were due to judge them")
    if advantage < WORSE and not effect.harms:
        return _Finding(False, True, f"its remedies relieved {relief:.1%} of the overload, against {old_relief:.1%}")
    passes = _shown_to_help(store, new.grp, now) and relief > 0 and advantage > -1
    return _Finding(passes, effect.harms and advantage < 0, str(effect))


def _relief(store: Store, version: Version, since: float) -> tuple[Effect | None, float, float]:
    """The effect of a version's remedies; the share of its elements' overload that they spared; and its error."""
    effect = effects.measure(store, version.grp, since, version.number)
    overloaded = effects.usage(store, version.grp, since, version.number).overloaded_seconds
    if not (effect and effect.relief and overloaded):
        return effect, 0, 0
    whole = overloaded + max(effect.relieved_seconds, 0)
    return effect, effect.relieved_seconds / whole, effect.error * effect.relieved_seconds / effect.relief / whole
