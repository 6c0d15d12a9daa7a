import pytest

from tests.rig.sqs import SqsRelay


@pytest.fixture
def relay(sqs):
    with SqsRelay(sqs) as relay:
        sqs.settings["endpoint_url"] = relay.url
        yield relay
