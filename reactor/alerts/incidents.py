"""Troubles that last: each is told once when it begins and once when it ends, across restarts."""

from dataclasses import asdict, dataclass, replace

from reactor.alerts.notice import Notice, Topic
from reactor.alerts.queue import Notifier
from reactor.store.state import StateMap

_FLAP_WINDOW = 3600.0
_FLAPS = 3
CALM = 900.0
"""How long a trouble that comes and goes must stay away to count as over."""
_FLAPPING = "It comes and goes, so you will next hear of it when it has been well for 15 minutes."


@dataclass(frozen=True, slots=True)
class Incident:
    since: float
    about: str = ""
    """What its keeper needs to tell when it is over."""
    flapping: bool = False
    well_since: float | None = None
    recovery: Notice | None = None
    """Held back while it is flapping."""


class Incidents:
    """Those of one kind, by a key such as the rule's name."""

    def __init__(self, state_map: StateMap, notifier: Notifier, topic: Topic = Topic.INCIDENTS) -> None:
        self.open: dict[str, Incident] = {}
        """Only those that are not well just now."""
        self._calming: dict[str, Incident] = {}
        self._state_map, self._notifier, self._topic = state_map, notifier, topic
        self._beginnings: dict[str, list[float]] = {}
        for key, stored in state_map.items():
            incident = Incident(**stored | {"recovery": stored["recovery"] and Notice(**stored["recovery"])})
            (self._calming if incident.recovery else self.open)[key] = incident

    def begin(self, key: str, alert: Notice, now: float, about: str = "") -> None:
        if key in self.open:
            return
        if key in self._calming:
            del self._calming[key]
            flapping = True
        else:
            recent = [began for began in self._beginnings.get(key, ()) if began > now - _FLAP_WINDOW]
            self._beginnings[key] = [*recent, now]
            if flapping := len(recent) + 1 >= _FLAPS:
                alert = replace(alert, text=f"{alert.text}\n{_FLAPPING}")
            self._notifier.post(self._topic, alert, now)
        self._keep(self.open, key, Incident(now, about, flapping))

    def end(self, key: str, recovery: Notice, now: float) -> None:
        incident = self.open.pop(key)
        if incident.flapping:
            self._keep(self._calming, key, replace(incident, well_since=now, recovery=recovery))
        else:
            self._state_map.remove(key)
            self._notifier.post(self._topic, recovery, now)

    def forget(self, key: str) -> None:
        """Ends it without a word, as when its rule is removed."""
        for kept in (self.open, self._calming, self._beginnings):
            kept.pop(key, None)
        self._state_map.remove(key)

    def settle(self, now: float) -> None:
        """Tells of the flapping ones that have been well for long enough."""
        for key, incident in list(self._calming.items()):
            if incident.recovery and incident.well_since is not None and now - incident.well_since >= CALM:
                self.forget(key)
                self._notifier.post(self._topic, incident.recovery, now)

    def _keep(self, place: dict[str, Incident], key: str, incident: Incident) -> None:
        place[key] = incident
        self._state_map.put(key, asdict(incident))
