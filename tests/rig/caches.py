"""The tests run thousands of commands in one process. This keeps what libraries would build anew for each."""

import gc
from functools import cache, lru_cache, partial

import botocore.hooks
import botocore.session
import httpcore2
import sqlalchemy
import typer.main
from sqlalchemy.util import LRUCache

from queuewatch.config import Config


class CompiledStatements(LRUCache):
    """Keyed by the dialect's name, so that it serves the new engine that each command opens."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)


def install():
    gc.set_threshold(50_000)  # most of a command's objects are then freed before the garbage collector runs
    Config.model_json_schema = cache(Config.model_json_schema)  # each configuration error builds it anew
    typer.main.get_command = cache(typer.main.get_command)
    botocore.session.create_loader = cache(botocore.session.create_loader)  # it holds the parsed service models
    # For each new session, botocore inspects the same 200 event handlers and rewrites the same event names.
    botocore.hooks.accepts_kwargs = lru_cache(2000)(botocore.hooks.accepts_kwargs)
    botocore.hooks.EventAliaser._alias_name_cache = property(lambda _, shared={}: shared, lambda *_: None)
    # Each HTTP client of the tests would load every public certificate authority. The product brings its own context.
    httpcore2.default_ssl_context = cache(httpcore2.default_ssl_context)
    options = {"compiled_cache": CompiledStatements(2000)}
    sqlalchemy.create_engine = partial(sqlalchemy.create_engine, execution_options=options)
