"""One way to time inference, for Gradloom and its peers."""

import statistics
import time

WARM_UP = 10


def median_seconds(call, runs):
    seconds = []
    for _ in range(WARM_UP + runs):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[WARM_UP:])
