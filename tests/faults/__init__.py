"""Strikes Queuewatch with a fault at a random point of its work, and then accounts for every message."""
