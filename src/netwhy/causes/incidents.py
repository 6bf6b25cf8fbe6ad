"""Elements that fail in several KPIs at once are one incident, listed under the KPI that loses most."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.terms import During
from netwhy.render.text import listed


def one_cause_each(several: Sequence[Findings], importance: Callable[[Cause], float]) -> list[Findings]:
    """Take out the causes that restate one of another KPI. `with_shared_ids` must follow, once ids are final."""
    ranked = [(at, cause) for at, one in enumerate(several) for cause in one.causes]
    ranked.sort(key=lambda pair: (not _is_known(pair[1]), pair[1].silent, -importance(pair[1])))
    by_scope: dict[object, list[tuple[int, Cause]]] = {}
    hosts: dict[tuple[int, int], tuple[int, Cause]] = {}  # by section and id
    for at, cause in ranked:
        scope = frozenset(term for term in cause.terms if not isinstance(term, During))
        others, kpi = by_scope.setdefault((several[at].group, scope), []), several[at].kpi.name
        if host := next((pair for pair in others if pair[0] != at and _restates(cause, kpi, pair[1])), None):
            hosts[at, cause.id] = host
        else:
            others.append((at, cause))
    further: dict[tuple[int, int], dict[str, None]] = {}
    for (at, _), (host_at, cause) in sorted(hosts.items(), key=lambda item: item[0]):
        further.setdefault((host_at, cause.id), {})[several[at].kpi.name] = None

    def kept(at: int, one: Findings) -> Findings:
        causes = [_hitting(c, list(further.get((at, c.id), ()))) for c in one.causes if (at, c.id) not in hosts]
        own = {id_: host for (section, id_), host in hosts.items() if section == at}
        places = {one.leads[id_]: (host_at, several[host_at].leads[c.id]) for id_, (host_at, c) in own.items()}
        return replace(one, causes=_sharing_the_rest(causes, one.causes), restated=places)

    return [kept(at, one) for at, one in enumerate(several)] if hosts else list(several)


def with_shared_ids(several: Sequence[Findings]) -> list[Findings]:
    """Put the rows of each cause that was taken out under the one that stands for it."""
    ids = {(at, place): id_ for at, one in enumerate(several) for id_, place in one.leads.items()}
    shared = [{ids[host]: place for place, host in one.restated.items() if host in ids} for one in several]
    return [
        replace(one, leads=one.leads | own, shared_causes=sorted(own)) if own else one
        for one, own in zip(several, shared, strict=True)
    ]


def _is_known(cause: Cause) -> bool:
    return bool(cause.status) and not cause.new


def _restates(cause: Cause, kpi: str, other: Cause) -> bool:
    """Whether a cause of this KPI says no more than the `other`, which has the same elements."""
    if not _is_known(cause) and cause.silent and not cause.terms:  # no row of its KPI has a value
        return other.kind == "sleeping" and other.occurs
    if _is_known(cause) or not (cause.elements and cause.first_seen and cause.last_seen):
        return False
    if not (other.elements and other.first_seen and other.last_seen):
        return False
    shared = min(cause.last_seen, other.last_seen) - max(cause.first_seen, other.first_seen)
    if shared < (cause.last_seen - cause.first_seen) / 2:
        return False
    if other.silent or other.kind == "sleeping":  # what is out of service is so in every KPI
        return True
    # A known cause that spreads to a further KPI is news.
    return shared >= (other.last_seen - other.first_seen) / 2 and (not _is_known(other) or kpi in other.also_in)


def _hitting(cause: Cause, kpis: list[str]) -> Cause:
    if not kpis or _is_known(cause):
        return cause
    said = None if cause.silent else f"It also hits {listed(kpis, len(kpis))}."
    return replace(cause, also_in=kpis, description=" ".join(filter(None, [cause.description, said])) or None)


def _sharing_the_rest(causes: Sequence[Cause], before: Sequence[Cause]) -> list[Cause]:
    """The other causes' loss is counted in another section, so these have their shares of what is left."""
    left = 1 - sum(cause.cost.share for cause in before) + sum(cause.cost.share for cause in causes)
    costs = [replace(cause.cost, share=min(1, cause.cost.share / max(left, 1e-12))) for cause in causes]
    return [replace(cause, cost=cost) for cause, cost in zip(causes, costs, strict=True)]
