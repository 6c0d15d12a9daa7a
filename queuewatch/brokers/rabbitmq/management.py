"""The management HTTP API. It is only ever read: its /get endpoint corrupts messages."""

import json
import ssl
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import SplitResult, quote, unquote

import httpx

from queuewatch.config import RabbitSettings
from queuewatch.config.values import address_of
from queuewatch.errors import BrokerError, Denied, NotFound

PAGE_SIZE = 500  # the most that the API allows
Json = dict[str, Any]


def login_of(url: SplitResult) -> tuple[str, str]:
    return ("guest", "guest") if url.username is None else (unquote(url.username), unquote(url.password or ""))


class Management:
    def __init__(self, name: str, settings: RabbitSettings) -> None:
        url = settings.management
        self._user, password = login_of(url if url.username else settings.amqp)
        self._name, self._address, self._timeout = name, address_of(url), settings.timeout
        self._base = f"{url.scheme}://{self._address}{url.path.rstrip('/').removesuffix('/api')}/api"
        # No proxy from the environment: it would see the login.
        self._client = httpx.Client(
            auth=(self._user, password), timeout=self._timeout, verify=ssl.create_default_context(), trust_env=False
        )

    def get(self, *path: str, **query: str | int) -> Any:
        status, reply = self._request(path, query)
        return self._checked(status, reply, path)

    def pages(self, *path: str, **query: str | int) -> Iterator[Json]:
        page = pages = 1
        while page <= pages:
            status, reply = self._request(path, query | {"page": page, "page_size": PAGE_SIZE})
            if status == 400 and page > 1:  # the list shrank while it was being read
                return
            if not isinstance(self._checked(status, reply, path), dict) or "items" not in reply:
                raise self._not_the_api()
            yield from reply["items"]
            page, pages = page + 1, reply["page_count"]

    def alarm(self) -> str | None:
        path = ("health", "checks", "alarms")
        status, reply = self._request(path, {})
        if status == 503 and isinstance(reply, dict) and reply.get("alarms"):
            return ", ".join(f"{alarm.get('resource')} alarm on {alarm.get('node')}" for alarm in reply["alarms"])
        self._checked(status, reply, path)
        return None

    def _request(self, path: tuple[str, ...], query: dict[str, str | int]) -> tuple[int, Any]:
        url = "/".join((self._base, *(quote(step, safe="") for step in path)))
        # httpx times each read, which a reply that trickles in would never exceed.
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream("GET", url, params=query) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise BrokerError(
                f"{self._name}: the management API at {self._address} did not answer within {self._timeout:g} s"
            ) from None
        except httpx.HTTPError as error:
            raise BrokerError(
                f"{self._name}: cannot reach the management API at {self._address} ({error}); "
                "check management_url, and that the rabbitmq_management plugin is enabled"
            ) from None
        try:
            return response.status_code, json.loads(content.decode(errors="replace"))
        except ValueError:
            return response.status_code, None

    def _checked(self, status: int, reply: Any, path: tuple[str, ...]) -> Any:
        reason = str(reply.get("reason", "")) if isinstance(reply, dict) else ""
        if status == 401 and reason.startswith("Not ") and reason.endswith(" user"):
            raise Denied(f"{self._name}: user '{self._user}' needs the {reason.split()[1]} tag")
        if status == 401 and "virtual host" in reason:
            raise Denied(f"{self._name}: user '{self._user}' has no permission on vhost {path[1]}")
        if status in (401, 403):
            raise BrokerError(f"{self._name} refused the login of user '{self._user}': wrong name or password")
        if status == 404 and len(path) > 1 and reply is not None:
            raise NotFound(f"{self._name} has no {path[-1]}")
        if status >= 500:
            raise BrokerError(f"{self._name}: the management API at {self._address} answered HTTP {status}")
        if status != 200 or not isinstance(reply, dict | list):
            raise self._not_the_api()
        return reply

    def _not_the_api(self) -> BrokerError:
        return BrokerError(f"{self._name}: {self._address} does not answer like RabbitMQ's management API")
