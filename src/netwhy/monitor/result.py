"""The result of `check`, as Python users meet it."""

from dataclasses import dataclass

from msgspec.structs import replace

from netwhy.alerts import Delivery, DeliveryError, Routing, Watched, plan, read_routing, send
from netwhy.causes.cause import Cause
from netwhy.errors import NetwhyError
from netwhy.monitor.store import State, Store, state_file
from netwhy.pipeline.model import Model, model_file, read_model
from netwhy.pipeline.result import Diagnosis
from netwhy.pipeline.save import updating
from netwhy.settings import AnyPath


@dataclass(repr=False)
class Check(Diagnosis):
    """A diagnosis whose causes have a `status`. It can `alert` their teams, and save a model with the new ones."""

    _store: Store
    _state: State  # as this check left it
    _watched: list[Watched]

    @property
    def alarming(self) -> list[Cause]:
        """The causes that go on, or came and went in this data, and that nobody has accepted."""
        return [one.cause for one in self._watched if one.alarming]

    @property
    def updated_model(self) -> Model:
        """The model with its feedback and its new causes, under the same ids."""
        model = self._state.laid_over(self._store.model)
        sections = [
            replace(section, causes=[replace(cause, new=False) for cause in section.causes])
            for section in model.sections
        ]
        return replace(model, sections=sections)

    def save_model(self, path: AnyPath) -> None:
        """Write `updated_model`, with its state beside it. It replaces no file but a version of the same model."""
        file = model_file(path)
        if file.exists() and read_model(file).id != self._store.model.id:
            raise NetwhyError(f"{file} is another diagnosis's model, which would be lost. Choose another name.")
        with updating(file):
            self.updated_model.save(file)
        beside = replace(self._store, path=state_file(file))
        if beside.path != self._store.path:
            beside.write(self._state)

    def alert(self, routing: Routing | AnyPath, *, dry_run: bool = False) -> list[Delivery]:
        """Tell the receivers in a TOML file what fires and what is resolved.

        If any fails, the others are still tried, and then DeliveryError is raised; the next check sends it again.
        """
        routing = routing if isinstance(routing, Routing) else read_routing(routing, need_secrets=not dry_run)
        store = self._store
        if dry_run:
            return plan(self._state.alerts, self._watched, routing, store.clock())[1]
        if store.path is None:
            raise NetwhyError("Alerts must be remembered to be resolved. Give `check` the model's path, or a `state`.")
        with store.changing() as state:
            state.alerts, deliveries = plan(state.alerts, self._as_in(state), routing, store.clock())
            for delivery in deliveries:
                send(delivery, state.alerts, keep=lambda: store.write(state))
        self._state.alerts = state.alerts
        if any(delivery.failure for delivery in deliveries):
            raise DeliveryError(deliveries)
        return deliveries

    def _as_in(self, state: State) -> list[Watched]:
        """Another check may have come between this one and its alerts. What that one has found is left as it stands."""
        ours = {entry.key: (entry.open, entry.cause.last_seen) for entry in self._state.entries}
        later = [entry for entry in state.entries if ours.get(entry.key) != (entry.open, entry.cause.last_seen)]
        kpis = {section.kpi.name: section.kpi for section in self._store.model.sections}
        held = {e.key: Watched(e.key, kpis[e.kpi], e.group, e.cause, alarming=False, waiting=e.open) for e in later}
        return list(({one.key: one for one in self._watched} | held).values())
