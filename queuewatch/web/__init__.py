"""The dashboard. Pages read the store and never wait on a broker."""
