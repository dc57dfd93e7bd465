"""A rank of a job that hangs: rank 5 waits for its data, and the others for rank 5."""

import os
import queue
import threading
import time


def lädt(name):
    while True:
        time.sleep(3600)


def batches():
    yield from sorted(["first"], key=lädt)


class Trainer:
    def __call__(self):
        if os.environ["RANK"] == "5":
            next(batches())
        threading.Barrier(8).wait()


threading.Thread(target=queue.Queue().get, daemon=True).start()
Trainer()()
