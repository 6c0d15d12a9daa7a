"""What the tests run on: real brokers, a webhook receiver, and the command as its user calls it."""
