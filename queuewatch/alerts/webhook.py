"""Posts a notification as JSON. The URL is often the credential, so no error repeats it."""

import ssl

import httpx

from queuewatch.config import Webhook

TIMEOUT_S = 10


def post(channel: Webhook, payload: str) -> str | None:
    """Returns what went wrong, if anything."""
    request = httpx.stream(
        "POST",
        channel.url.get_secret_value(),
        content=payload,
        headers={"Content-Type": "application/json", "User-Agent": "queuewatch"},
        timeout=TIMEOUT_S,
        verify=ssl.create_default_context(),
    )
    try:
        with request as response:  # the body is never read, so an endless one cannot hold delivery up
            return None if response.is_success else f"it answered HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"it could not be reached ({type(error).__name__})"
