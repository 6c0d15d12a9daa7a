"""Scheduled passes that fill the store: queues and their measures, DLQ contents, roll-ups."""
