"""The only code with SQL. Each module's functions take a connection, so one transaction can span several."""

from queuewatch.store.database import Db, Store

__all__ = ["Db", "Store"]
