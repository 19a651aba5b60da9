import json
import time


def print_times(cases, calls, batches, prints=True):
    """Prints the microseconds that each case takes in its fastest batch. The cases take turns."""
    best = dict.fromkeys(cases, float("inf"))
    for _ in range(batches):
        for name, call in cases.items():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / calls * 1e6)
    if prints:
        print("times", json.dumps(best), flush=True)
