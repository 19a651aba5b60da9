"""How long a rank's calls take to reach a file server's stand-in, and what its copier costs."""

import bisect
import statistics
import tempfile
import time
from pathlib import Path

from hosts.trials import COPY_STATE, FINAL, PREPARED, Trials, live_words

TRIALS = 200


def delays_after_stop(trials, batch, has_arrived):
    delays = {}
    while len(delays) < len(batch):
        for trial in batch:
            if (
                trial.rank not in delays
                and trial.link.stopped_ns
                and has_arrived(trial, live_words(trials.spool, trial.rank))
            ):
                delays[trial.rank] = time.monotonic_ns() - trial.link.stopped_ns
        time.sleep(0.002)
    return delays.values()


def hang_delays(trials, batch):
    return delays_after_stop(trials, batch, lambda trial, words: words[PREPARED] >= trial.link.position)


def kill_delays(trials, batch):
    return delays_after_stop(trials, batch, lambda _, words: words[COPY_STATE] == FINAL)


def longest_exposures(trials, batch):
    """For each rank, the greatest age that a call reached while only its host had it."""
    samples = {trial.rank: [] for trial in batch}
    longest = dict.fromkeys(samples, 0)
    while working := [trial for trial in batch if not trial.link.broken]:
        for trial in working:
            own = samples[trial.rank]
            own.append((trial.link.position, time.monotonic_ns()))
            oldest = bisect.bisect_left(own, (live_words(trials.spool, trial.rank)[PREPARED] + 1,))
            if oldest < len(own):
                longest[trial.rank] = max(longest[trial.rank], time.monotonic_ns() - own[oldest][1])
        time.sleep(0.002)
    return longest.values()


def report_delays(title, fate, measure):
    delays = []
    with tempfile.TemporaryDirectory() as folder, Trials(Path(folder), Path(folder), TRIALS) as trials:
        for batch in trials.batches(lambda rank: fate, size=10):
            delays += measure(trials, batch)
            for trial in batch:
                trial.process.kill()
                trial.wait_for_end()
    print(f"  {title:58}{statistics.median(delays) / 1e6:6.0f}{max(delays) / 1e6:7.0f}")


def report_costs():
    with tempfile.TemporaryDirectory() as folder, Trials(Path(folder), Path(folder), 1) as trials:
        process = Path(f"/proc/{trials.start(0, 'obeys').copier()}")
        time.sleep(2)
        before = int((process / "schedstat").read_text().split()[0])
        time.sleep(5)
        share = (int((process / "schedstat").read_text().split()[0]) - before) / 5e9
        sizes = dict(line.split()[:2] for line in (process / "smaps_rollup").read_text().splitlines()[1:])
    print(f"An idle rank's copier takes {share:.2%} of a core, and {sizes['Anonymous:']} KiB of its own")


print(f"{f'Milliseconds, in {TRIALS} trials each (promised: 1,000)':59}median  worst")
report_delays("until the server has a hung rank's last call", "hangs", hang_delays)
report_delays("until it has all of a rank that got SIGKILL", "killed", kill_delays)
report_delays("the most that a working rank's host alone has", "works", longest_exposures)
report_costs()
