"""The configuration: `settings` says what may be in it, and `file` reads it."""

from queuewatch.config.file import load_config
from queuewatch.config.settings import Config, QueueSettings, RabbitSettings, SqsSettings, Webhook

__all__ = ["Config", "QueueSettings", "RabbitSettings", "SqsSettings", "Webhook", "load_config"]
