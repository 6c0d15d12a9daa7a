"""Lets only this machine's own browser tabs through. There is no sign-in, so this is the whole defence."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuewatch.config.values import is_loopback

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; font-src 'self' data:; "
        "script-src 'self' 'wasm-unsafe-eval'; worker-src 'self' blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


def refusal(peer: str, headers: Headers) -> str | None:
    if not is_loopback(peer) or any(name in headers for name in _PROXY_HEADERS):
        return "Queuewatch has no sign-in, so it answers only on this machine. Use an SSH tunnel."
    host = headers.get("host", "")
    try:
        # A hostile page can point its own name at 127.0.0.1, but cannot make the browser hide that name.
        if "@" in host or not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return "Unknown Host header. Open the dashboard as localhost or 127.0.0.1."
    except ValueError:
        return "Malformed Host header."
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        return "Requests from other sites are refused."
    return None


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif (reason := refusal((scope.get("client") or [""])[0], Headers(scope=scope))) is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(reason, 403)(scope, receive, send)
