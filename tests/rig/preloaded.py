"""What the fork server imports once, for every process that is forked from it."""

import gc
from functools import cache
from importlib import import_module

from streamlit.components.v2 import manifest_scanner

from queuewatch.cli.commands import COMMANDS
from tests.rig import caches

for module in (
    "PIL.Image",
    "anyio._backends._asyncio",
    "plotly.graph_objects",
    "queuewatch.brokers.aws.broker",
    "queuewatch.brokers.rabbitmq.broker",
    "queuewatch.cli.loading",
    *(f"queuewatch.cli.{place.partition(':')[0]}" for place, _ in COMMANDS.values()),
    "queuewatch.server.launch",
    "queuewatch.store.postgresql",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "streamlit.web.bootstrap",
    "streamlit.web.server.starlette.starlette_agent_routes",
    "tests.faults.victim",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
):
    import_module(module)
caches.install()
# As it starts, Streamlit reads the metadata of every installed package.
manifest_scanner.scan_component_manifests = cache(manifest_scanner.scan_component_manifests)
manifest_scanner.scan_component_manifests()
gc.freeze()
