"""Compares an application under Lockstep with the same application untraced."""

import statistics

TARGET = 1.01


def alternate(commands, pairs, timed):
    """What `timed` gives for each run of each command. The order changes, so that neither always goes first."""
    times = {name: [] for name in commands}
    for pair in range(pairs):
        for name in sorted(commands, reverse=pair % 2 == 1):
            times[name].append(timed(commands[name]))
    return times


def slowdown(traced, untraced):
    """The median of the pairs' ratios, with its 95% interval by McGill, Tukey and Larsen's rule."""
    ratios = [one / other for one, other in zip(traced, untraced, strict=True)]
    low, ratio, high = statistics.quantiles(ratios)
    noise = 1.57 * (high - low) / len(ratios) ** 0.5
    verdict = "met" if ratio + noise <= TARGET else "MISSED" if ratio - noise > TARGET else "within the noise"
    if ratio + noise < 1 / TARGET:
        verdict = "no verdict, since tracing cannot speed a job up; the machine was busy"
    return f"{ratio:.4f} +- {noise:.4f} (median of {len(ratios)} pairs; target {TARGET}: {verdict})"
