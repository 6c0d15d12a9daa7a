"""Anything that changes a broker is a job: planned and checked, kept in the store, and run by a worker."""
