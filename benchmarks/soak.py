"""Trains with a small replay, and prints each process's memory once that is full.

Other arguments go to `drqn train`.
"""

import argparse
import time
from collections import Counter
from contextlib import suppress
from statistics import median
from tempfile import mkdtemp

import family
import psutil

PERIODS = 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    arguments, flags = parser.parse_known_args()
    run_dir, seconds = mkdtemp(prefix="drqn-soak-"), 60 * arguments.minutes
    flags += ["--run-dir", run_dir, "--max-time", seconds + 60, "--total-steps", "1e12"]
    driver = family.start(*flags, "--eval-episodes", 0, "--log-interval", 1000)
    while not (rows := family.rows(run_dir)) or not rows[-1]["updates"]:
        assert driver.poll() is None
        time.sleep(1)

    began, periods, marks = time.monotonic(), [[] for _ in range(PERIODS)], {}
    while (elapsed := time.monotonic() - began) < seconds:
        megabytes, period = Counter(), int(PERIODS * elapsed / seconds)
        for process, role in family.members(driver).items():
            with suppress(psutil.NoSuchProcess):
                megabytes[role] += process.memory_info().rss / 1e6
        periods[period].append(megabytes)
        marks[period] = family.rows(run_dir)[-1]
        time.sleep(5)
    driver.terminate()
    driver.wait()

    ends = [f"{arguments.minutes * (period + 1) / PERIODS:g}" for period in range(PERIODS)]
    print("| Median resident MB, up to minute", *ends, sep=" | ", end=" |\n")
    for role in periods[0][0]:
        medians = [median(sample[role] for sample in samples) for samples in periods]
        print(f"| {role}", *(f"{size:.1f}" for size in medians), sep=" | ", end=" |\n")
    for name in ("env_steps", "updates", "stored_bytes", "faults"):
        print(f"| `{name}`", *(f"{row[name]:,}" for row in marks.values()), sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
