"""Pages when the store itself fails. That alert cannot wait in the store as the others do.

Instances cannot use the store to agree on which of them pages either, so each remembers how many are older than it.
The oldest pages at once. It may have gone down with the store, so the next pages too if the failure lasts.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from queuewatch.alerts import channels, routing
from queuewatch.alerts.notifications import notification
from queuewatch.config import Config
from queuewatch.config.values import expand_home
from queuewatch.errors import StoreError
from queuewatch.model.alerts import Alert
from queuewatch.store import Store, counters, durability, leases

TAKE_OVER_AFTER_S = 600  # for each older instance


class StoreAlarm:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._since: float | None = None
        self._older_instances = 0
        self._notified: set[str] = set()
        self._marked: set[str] = set()

    def check(self, store: Store) -> list[str]:
        trouble = self._check_once(store)
        if trouble:  # a single failure may be only a dropped connection, or a freeze of this process
            trouble = self._check_once(store)
        return self.notify(trouble)

    def notify(self, trouble: str | None) -> list[str]:
        now, config = time.time(), self.config
        since = self._since = self._since or now
        self._read_markers()
        if trouble and now - since < self._older_instances * TAKE_OVER_AFTER_S:
            return [trouble]
        summary = f"Queuewatch is not reading dead letters, and may miss alerts: {trouble}"
        alert = Alert("store", "store", "page", "", None, None, since, summary if trouble else "The store works again")
        note = notification(config, alert.key, [alert], "firing" if trouble else "resolved", now)
        for name in routing.channels_for(config, alert, now) if trouble else sorted(self._notified):
            is_news = bool(trouble) != (name in self._notified)
            if is_news and not channels.send(config.alerts.channels[name], note).error:
                self._notified ^= {name}
                self._mark(name)
        if not (trouble or self._notified):
            self._since = None
        return [trouble] if trouble else []

    def _check_once(self, store: Store) -> str | None:
        try:
            with store.read() as db:  # unlike a write, it does not queue behind others that wait for a dead server
                self._older_instances = leases.older_services(db) if store.shared else 0
        except StoreError as error:
            return str(error)
        return store_trouble(store)

    def _read_markers(self) -> None:
        """An empty file, which needs no disk space, tells other local processes that a channel has been paged."""
        found = {name for name in self.config.alerts.channels if os.access(_marker_for(self.config, name), os.F_OK)}
        self._notified = (self._notified - self._marked) | (found - (self._marked - self._notified))
        self._marked = found

    def _mark(self, channel: str) -> None:
        marker = _marker_for(self.config, channel)
        with suppress(OSError):
            if channel in self._notified:
                marker.parent.mkdir(0o700, parents=True, exist_ok=True)
                marker.touch(0o600)
                self._marked.add(channel)
            else:
                marker.unlink()
                self._marked.discard(channel)


def _marker_for(config: Config, channel: str) -> Path:
    ending = f"alerted-{sha256(channel.encode()).hexdigest()[:8]}"
    if isinstance(config.store, Path):
        return Path(f"{config.store}-{ending}")
    named = os.environ.get("XDG_STATE_HOME") or os.environ.get("STATE_DIRECTORY")  # the second is systemd's
    state = named or expand_home(Path("~/.local/state"))
    return Path(state, "queuewatch", f"{sha256(config.store.name.encode()).hexdigest()[:16]}-{ending}")


def store_trouble(store: Store) -> str | None:
    try:
        if durability.is_nearly_full(store):
            return f"the disk of the store, {store.name}, is nearly full"
        with store.write() as db:
            counters.add(db, counters.WRITE_CHECKS, 1)
    except StoreError as error:
        return str(error)
    return None
