"""Starts the dashboard and the background service, with Streamlit's unsafe defaults turned off.

SIGHUP reloads the configuration, and SIGTERM ends the process within SHUTDOWN_GRACE_S.
"""

import logging
import os
import shlex
import signal
import socket
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from streamlit import config as streamlit_config

from queuewatch.access import identity
from queuewatch.app.service import Service
from queuewatch.config import Config, load_config
from queuewatch.config.values import is_loopback
from queuewatch.config.web import Web
from queuewatch.context import Context, open_context
from queuewatch.errors import QueuewatchError, StoreError, UsageError
from queuewatch.logs import set_up_logging, take_over_library_logs
from queuewatch.server.auth_middleware import AuthMiddleware
from queuewatch.web.known_pages import KnownPages
from queuewatch.web.late_refreshes import DropLateRefreshes
from queuewatch.web.site import show_error, show_site

log = logging.getLogger(__name__)

OPTIONS: dict[str, Any] = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.disableDataExport": True,  # a spreadsheet would run a cell that starts with "="
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "logger.enableRich": False,  # its tracebacks would bypass the log
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    # A full collection after every refresh takes over 0.1 s, during which no job or collector can run.
    "runner.postScriptGC": False,
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.baseFontSize": 14,
    "theme.light.primaryColor": "#2563eb",
    "theme.dark.primaryColor": "#3b6fe0",
}
SHUTDOWN_GRACE_S = 9
_reloading = threading.Lock()


def serve(context: Context, config_file: Path, *, demo: bool = False) -> None:
    web, service = context.config.web, Service(context)
    family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        socket.create_server((web.host, web.port), family=family).close()
    except OSError as error:
        raise QueuewatchError(f"cannot listen on {web.address} ({error.strerror}); choose another port") from None
    options = _options(web) | {"server.address": web.host, "server.port": web.port}
    exit_cleanly_on_sigterm()
    _reload_on_sighup(service, config_file)
    with service.running():
        log.info("the dashboard is at %s", web.base_url, extra={"event": "started"})
        if not demo:
            _announce_link(context, config_file, web.base_url)
        st.App(**_app_args(service, nullcontext, demo)).run(config=options)


def parts_for_streamlit_run(config_file: Path) -> dict[str, Any]:
    """The arguments of `st.App` where Streamlit's own command has already chosen the address."""
    try:
        config = load_config(config_file)
        if not (config.web.sign_in or is_loopback(streamlit_config.get_option("server.address") or "")):
            raise UsageError(
                "without web.sign_in, the dashboard listens only on loopback; pass --server.address 127.0.0.1"
            )
        if config.web.tls and not streamlit_config.get_option("server.sslCertFile"):
            raise UsageError("`streamlit run` is already listening without web.tls; use `queuewatch run` instead")
        options, service = _options(config.web), Service(open_context(config))
    except QueuewatchError as error:
        print(f"queuewatch: {error}", file=sys.stderr)
        sys.exit(2)
    set_up_logging(config.logs or "text")
    for name, value in options.items():
        streamlit_config.set_option(name, value)
    _reload_on_sighup(service, config_file)
    as_served = config.web.model_copy(update={"port": streamlit_config.get_option("server.port")})
    _announce_link(service.context, config_file, as_served.base_url)
    return _app_args(service, service.running, demo=False)


def _announce_link(context: Context, config_file: Path, base_url: str) -> None:
    if context.config.web.sign_in:
        return
    command = shlex.join(["queuewatch", "--config", str(config_file.absolute()), "link"])
    log.info("to let a browser in, run as this account: %s", command, extra={"event": "link_needed"})
    # Others may read a log. Where the parent is init or unseen, as in a container, even a terminal may be recorded.
    if sys.stderr.isatty() and os.getppid() > 1:
        try:
            print(
                f"\nOpen this link, which works once:\n\n    {identity.make_link(context, base_url)}\n", file=sys.stderr
            )
        except StoreError as error:
            log.warning("cannot make a link: %s", error, extra={"event": "problem"})


def _options(web: Web) -> dict[str, Any]:
    # uvicorn would put X-Forwarded-For in the peer's place, and AuthMiddleware must see the real peer.
    os.environ["FORWARDED_ALLOW_IPS"] = ""
    options = OPTIONS | {"server.baseUrlPath": web.prefix.strip("/")}
    if web.tls is None:
        return options
    try:
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(web.tls.cert_file, web.tls.key_file, b"")
    except OSError:
        raise UsageError("web.tls: expected a PEM certificate and its key, readable and without a password") from None
    return options | {"server.sslCertFile": str(web.tls.cert_file), "server.sslKeyFile": str(web.tls.key_file)}


def _app_args(service: Service, around: Callable[[], AbstractContextManager[None]], demo: bool) -> dict[str, Any]:
    def current() -> Context:
        return service.context

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        take_over_library_logs()
        _limit_shutdown_time()
        with around():
            yield

    return {
        "script_path": partial(show_site, current),
        "middleware": [
            Middleware(AuthMiddleware, current, demo),
            Middleware(KnownPages, current),
            Middleware(DropLateRefreshes),
        ],
        "lifespan": lifespan,
        "on_script_error": show_error,
    }


def exit_cleanly_on_sigterm() -> None:
    # The server raises the signal again once it has stopped, which by default skips all cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _limit_shutdown_time() -> None:
    """Call it once the server has set its handler. A call to a hung broker would otherwise hold the exit up."""
    server_handler = signal.getsignal(signal.SIGTERM)

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        # Safe at any moment: whatever a job does is journalled first.
        timer = threading.Timer(SHUTDOWN_GRACE_S, os._exit, [0])
        timer.daemon = True
        timer.start()
        if callable(server_handler):
            server_handler(number, frame)

    signal.signal(signal.SIGTERM, on_sigterm)


def _reload_on_sighup(service: Service, file: Path) -> None:
    signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=_reload, args=(service, file), daemon=True).start())


def _reload(service: Service, file: Path) -> None:
    with _reloading:
        try:
            config = load_config(file)
            old, new = _needing_restart(service.context.config), _needing_restart(config)
            if changed := [key for key in new if new[key] != old[key]]:
                raise UsageError(f"{file}: a change of {', '.join(changed)} needs a restart")
            service.reconfigure(config)
        except QueuewatchError as error:
            log.error("the old configuration stays in force: %s", error, extra={"event": "reload_failed"})
        else:
            log.info("the configuration has been reloaded", extra={"event": "reloaded"})


def _needing_restart(config: Config) -> dict[str, object]:
    web = config.web
    return {
        "store": config.store,
        "logs": config.logs,
        "web.host": web.host,
        "web.port": web.port,
        "web.tls": web.tls,
        "the path in web.url": web.prefix,
    }
