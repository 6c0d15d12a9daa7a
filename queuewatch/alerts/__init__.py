"""Alerts: pure rules, the state that makes each fire and resolve once, and delivery through the store."""
