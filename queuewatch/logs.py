"""Logging to standard error, without what libraries would leak or repeat."""

import logging
import time

from queuewatch import words


class _OneLine(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def formatMessage(self, record: logging.LogRecord) -> str:
        return words.printable(super().formatMessage(record))


def set_up_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])  # httpx logs whole URLs at INFO
    logging.getLogger("queuewatch").setLevel(level)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns whenever a pass outlasts its interval
    for library in ("pika", "botocore", "urllib3"):  # their failures reach us as errors, told in our own words
        logging.getLogger(library).setLevel(logging.CRITICAL)
