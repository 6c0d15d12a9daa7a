"""Orders the tests so that each worker needs few servers, which take it several seconds each to start.

xdist gives every worker an equal number of consecutive tests, and one that runs out takes some from the end of
another's share. So a share begins with the tests of one kind of server, and is filled up with tests that need none.
"""

from itertools import islice

WORKERS = {"browser": 1, "rabbitmq": 3, "sqs": 1}  # about in proportion to the time that their tests take


def server_of(test):
    if "browser" in test.fixturenames:
        return "browser"
    if test.path.parent.name != "unit" and ("running_nodes" in test.fixturenames or "rabbitmq" in test.nodeid):
        return "rabbitmq"
    return "sqs" if "emulator" in test.fixturenames or test.path.parent.name in ("contract", "product") else None


def in_shares(tests, workers):
    others, ordered = (test for test in tests if server_of(test) is None), []
    for server, parts in WORKERS.items():
        needing = [test for test in tests if server_of(test) == server]
        for part in range(parts):
            share = needing[len(needing) * part // parts : len(needing) * (part + 1) // parts]
            ordered += [*share, *islice(others, max(0, len(tests) // workers - len(share)))]
    return [*ordered, *others]
