"""The only code that speaks to a broker. `protocol` says what the rest may ask of one."""

from queuewatch.brokers.protocol import Broker
from queuewatch.config import RabbitSettings, SqsSettings


def open_broker(name: str, settings: RabbitSettings | SqsSettings) -> Broker:
    """Makes no call yet. Each client library is imported only where it is configured."""
    if isinstance(settings, RabbitSettings):
        from queuewatch.brokers.rabbitmq.broker import RabbitBroker

        return RabbitBroker(name, settings)
    from queuewatch.brokers.aws.broker import SqsBroker

    return SqsBroker(name, settings)
