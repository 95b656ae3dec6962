"""Problems that last. Each is reported once when it begins and once when it ends, also across restarts."""

from dataclasses import asdict, dataclass, replace

from reactor.alerts.notice import Notice, Topic
from reactor.alerts.queue import Notifier
from reactor.store.state import StateMap

_FLAP_WINDOW = 3600.0
_FLAP_COUNT = 3
STABLE_TIME = 900.0
"""How long a flapping problem must stay away to count as ended."""
_FLAPPING_NOTE = "It comes and goes, so you will next hear of it when it has been well for 15 minutes."


@dataclass(frozen=True, slots=True)
class Incident:
    """One problem that has been reported and has not ended yet. The names of its fields are stored."""

    since: float
    about: str = ""
    """What the monitor needs in order to see that the problem has ended."""
    flapping: bool = False
    well_since: float | None = None
    recovery: Notice | None = None
    """The notice of its end, which is held back while it is flapping."""
    count: int = 0
    """How often the problem has shown itself, if its monitor counts that."""


class Incidents:
    """The incidents of one kind, by a key such as the rule's name.

    An incident that begins three times in an hour is flapping. Its end is reported only once it is stable.
    """

    def __init__(self, state_map: StateMap, notifier: Notifier, topic: Topic = Topic.INCIDENTS) -> None:
        self.open: dict[str, Incident] = {}
        """The incidents whose problem is present now."""
        self._recovering: dict[str, Incident] = {}
        self._stored, self._notifier, self._topic = state_map, notifier, topic
        self._start_times: dict[str, list[float]] = {}
        for key, stored in state_map.items():
            incident = Incident(**stored | {"recovery": stored["recovery"] and Notice(**stored["recovery"])})
            (self._recovering if incident.recovery else self.open)[key] = incident

    def begin(self, key: str, alert: Notice, now: float, about: str = "") -> None:
        if key in self.open:
            return
        count = 0
        if key in self._recovering:
            flapping, count = True, self._recovering.pop(key).count
        else:
            recent = [began for began in self._start_times.get(key, ()) if began > now - _FLAP_WINDOW]
            self._start_times[key] = [*recent, now]
            if flapping := len(recent) + 1 >= _FLAP_COUNT:
                alert = replace(alert, text=f"{alert.text}\n{_FLAPPING_NOTE}")
            self._notifier.post(self._topic, alert, now)
        self._store(self.open, key, Incident(now, about, flapping, count=count))

    def count(self, key: str) -> None:
        self._store(self.open, key, replace(self.open[key], count=self.open[key].count + 1))

    def end(self, key: str, recovery: Notice, now: float) -> None:
        incident = self.open.pop(key)
        if incident.flapping:
            self._store(self._recovering, key, replace(incident, well_since=now, recovery=recovery))
        else:
            self._stored.remove(key)
            self._notifier.post(self._topic, recovery, now)

    def forget(self, key: str) -> None:
        """Ends an incident without a notice, for example when its rule is removed."""
        for kept in (self.open, self._recovering, self._start_times):
            kept.pop(key, None)
        self._stored.remove(key)

    def end_stable(self, now: float) -> None:
        """Reports the end of each flapping incident that has stayed away for `STABLE_TIME`."""
        for key, incident in list(self._recovering.items()):
            if (
                incident.recovery
                and incident.well_since is not None
                and now - incident.well_since >= STABLE_TIME
            ):
                self.forget(key)
                self._notifier.post(self._topic, incident.recovery, now)

    def _store(self, place: dict[str, Incident], key: str, incident: Incident) -> None:
        place[key] = incident
        self._stored.put(key, asdict(incident))
