"""Time several ways of doing one job, and print betahat's advantage over each."""

import math
import time


def best_times(jobs, seconds=1.0, rounds=3):
    """Return the shortest time of each job, warm.

    The jobs take turns, so that a busy spell of the machine cannot favour one of them.
    """
    for job in jobs.values():
        job()
    best, deadline = dict.fromkeys(jobs, math.inf), time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for name, job in jobs.items():
            turn = time.perf_counter() + 0.01
            while (start := time.perf_counter()) < turn:
                job()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def duration(seconds):
    """Write a time in the unit that suits it."""
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def compare(label, jobs, seconds=1.0, rounds=3):
    """Print the time of the first job, and how many times as long each other one takes."""
    (_, ours), *others = best_times(jobs, seconds, rounds).items()
    ratios = "".join(f"   {name} {theirs / ours:5.1f}x" for name, theirs in others)
    print(f"{label:44}{duration(ours):>9}{ratios}", flush=True)
