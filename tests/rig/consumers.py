import threading
import time
from contextlib import contextmanager

import pika


class Consumer:
    """The application, in a thread. `fails` may be swapped while it runs, as a deployment would."""

    def __init__(self, fails=lambda body: False):
        self.fails = fails
        self.handled, self.rejected, self.times = [], [], []

    def succeeds(self, body):
        failed = self.fails(body)
        (self.rejected if failed else self.handled).append(body)
        self.times.append(time.monotonic())
        return not failed

    @contextmanager
    def _running(self, step):
        stop = threading.Event()

        def loop():
            while not stop.is_set():
                step()

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def on_rabbitmq(self, rabbit, queue, park=None):
        """`park(channel, properties, body)` stands for a framework that parks a failed message itself."""

        def on_message(channel, method, properties, body):
            if self.succeeds(body) or (park and not park(channel, properties, body)):
                channel.basic_ack(method.delivery_tag)
            else:
                channel.basic_reject(method.delivery_tag, requeue=False)

        with pika.BlockingConnection(pika.URLParameters(f"{rabbit.node.url}/{rabbit.vhost}")) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=50)
            channel.basic_consume(queue, on_message)
            with self._running(lambda: connection.process_data_events(0.05)):
                yield self

    def on_sqs(self, sqs, queue):
        def step():
            for message in sqs.receive(queue, visibility=1) or time.sleep(0.05) or ():
                if self.succeeds(message["Body"]):
                    sqs.client.delete_message(QueueUrl=sqs.urls[queue], ReceiptHandle=message["ReceiptHandle"])

        return self._running(step)


def always(_):
    return True


def never(_):
    return False
