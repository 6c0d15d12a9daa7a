"""Moves 1 KB dead letters on the SQS emulator, with 20 ms added to each call, beside a plain batched loop.

python -m benchmarks.sqs [--letters N]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.timing import Timing, time_job
from queuewatch.demo.servers import SqsEmulator, use_dummy_aws
from tests.rig.pager import Pager
from tests.rig.sqs import Sqs
from tests.rig.watch import Watch

CALL_DELAY_S = 0.02
LOOP_SAMPLE = 300


def plain_loop(sqs):
    started = time.perf_counter()
    while batch := sqs.receive("orders-dlq"):
        sqs.send("orders", *(message["Body"] for message in batch))
        entries = [{"Id": str(i), "ReceiptHandle": message["ReceiptHandle"]} for i, message in enumerate(batch)]
        sqs.client.delete_message_batch(QueueUrl=sqs.urls["orders-dlq"], Entries=entries)
        time.sleep(3 * CALL_DELAY_S)
    return Timing(LOOP_SAMPLE / (time.perf_counter() - started))


def one_run(sqs, directory, letters):
    sqs.create("orders", dlq="orders-dlq")

    def fill(count):
        sqs.drain("orders")
        sqs.fail("orders", [os.urandom(512).hex() for _ in range(count)])

    def fresh_store(mode):
        (directory / mode).mkdir()
        watch = Watch(directory / mode, pager)
        watch.add_broker("sqs", sqs)
        watch.set_queue("orders-dlq", dead_letters=mode)
        fill(letters)
        watch.collect()
        return watch.file

    with Pager() as pager:
        fill(LOOP_SAMPLE)
        yield "plain loop, batches of 10", plain_loop(sqs)
        config = fresh_store("count")
        yield "capture", time_job(config, "capture", letters, CALL_DELAY_S)
        yield "replay from the store", time_job(config, "replay", letters, CALL_DELAY_S)
        yield "replay from the DLQ", time_job(fresh_store("copy"), "replay", letters, CALL_DELAY_S)
    assert (sqs.depth("orders"), sqs.depth("orders-dlq")) == (letters, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--letters", type=int, default=5000)
    with tempfile.TemporaryDirectory() as folder:
        use_dummy_aws(Path(folder))
        emulator = SqsEmulator(Path(folder, "emulator"))
        emulator.start()
        try:
            timings = dict(one_run(Sqs(emulator.url), Path(folder), parser.parse_args().letters))
        finally:
            emulator.kill()
    print(f"{'':28}{'letters/s':>10}  ratio to the loop")
    for method, timing in timings.items():
        print(f"{method:28}{timing.rate:10,.0f}  {timing.rate / timings['plain loop, batches of 10'].rate:.1f}")


if __name__ == "__main__":
    main()
