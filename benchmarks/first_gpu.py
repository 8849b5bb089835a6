"""All that a new GPU should show, in under nine minutes: what `make test-gpu` runs.

It goes on after a failure, and writes one report. The status is 1 if a part failed. A goal that
is missed is reported, and is no failure: it depends on the machine.
"""

import argparse
import json
import platform
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import joblib
import torch

from drqn import DrqnError
from drqn.common.config.settings import Settings
from drqn.training.device import choose_device

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 510  # in all, which leaves time to end the last part
STOP_SECONDS = 10
AROUND_TRAINING = 50  # seconds for a run's start-up and evaluation
MOST_WAITING = 0.05  # of the learner's time
EAGER = "now runs eagerly"  # what the learner says when it gives up its graphs
SHRUNK = "--num-envs 2 --resnet-layers 1 --hidden-size 8 --replay-ratio 1 --learning-starts 0"


class Part(NamedTuple):
    title: str
    seconds: float  # after which it is ended
    command: Callable[[float], list]  # from the seconds that it has
    findings: Callable[[], str] = lambda: ""


class Goal(NamedTuple):
    sticky: float
    epsilon: float
    score: float
    seconds: int


PAPER, STICKY = Goal(0, 0.05, 12.1, 120), Goal(0.25, 0.001, 15, 300)


def verdict(run, goal):
    summary = json.loads((run / "summary.json").read_text())
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    score, trained = summary["eval_return_mean"], rows[-1]["wall_seconds"] - rows[0]["wall_seconds"]
    outcome = "met" if score > goal.score else "missed"
    if score <= goal.score and trained < 0.9 * goal.seconds:
        resume = (
            f"drqn train --run-dir {shlex.quote(str(run))} --max-time {goal.seconds - trained:.0f}"
        )
        outcome = f"undecided; `{resume}` gives it the rest of its time"
    waiting = 1 - fmean(row["learner_busy"] for row in rows[len(rows) // 2 :])
    return (
        f"Score {score:.1f} after {summary['env_steps']:,} steps in {trained:.0f} seconds. "
        f"Goal of {goal.score} within {goal.seconds} seconds: {outcome}.\n\n"
        f"The learner waited for data {waiting:.0%} of the time. "
        f"Goal of under {MOST_WAITING:.0%}: {'met' if waiting < MOST_WAITING else 'missed'}."
    )


def parts(out, rehearsal):
    """The most telling first, since the last gets only the time that is left."""
    device = ["--device", "cpu", *SHRUNK.split()] if rehearsal else ["--device", "cuda"]
    measure = ["--measure", 0.5 if rehearsal else 5]

    def drqn(*words):
        return [sys.executable, "-m", "drqn", *words, *device]

    def time_to_score(goal):
        run = out / f"sticky-{goal.sticky}"
        flags = ["--sticky", goal.sticky, "--eval-epsilon", goal.epsilon, "--run-dir", run]
        flags += ["--serial", "--eval-episodes", 1] if rehearsal else ["--eval-episodes", 30]

        def command(seconds):
            training = 1 if rehearsal else min(goal.seconds, max(5, int(seconds) - AROUND_TRAINING))
            return drqn("train", *flags, "--max-time", training)

        title = f"Time to score, with --sticky {goal.sticky} and ε {goal.epsilon}"
        return Part(title, goal.seconds + AROUND_TRAINING + 20, command, lambda: verdict(run, goal))

    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        ROOT / "tests/test_gpu_learning.py",
    ]
    tests += ["-k", "taped-vector"] if rehearsal else ["-m", "cuda"]
    most = max(2, joblib.cpu_count() - 2)
    counts = [1] if rehearsal else sorted({1, min(64, most // 3 + 1), min(64, most)})
    scale = ["--actors", *counts, "--warm-up", 0.1 if rehearsal else 2, "--out", out / "scale"]
    scale += [] if rehearsal else ["--learning-starts", 2000]
    return [
        Part("CUDA tests", 110, lambda _: tests),
        time_to_score(PAPER),
        Part("Stages", 80, lambda _: drqn("bench", *measure)),
        Part("Scaling", 120, lambda _: drqn("scale", *scale, *measure)),
        time_to_score(STICKY),
    ]


def attempt(part, seconds, log):
    """Returns its command, and what went wrong if anything did."""
    command = list(map(str, part.command(seconds)))
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()
        return command, f"it did not end within {seconds:.0f} seconds"
    if status:
        return command, f"it ended with status {status}"
    return command, "it gave up its CUDA graphs" if EAGER in log.read_text() else None


def run_parts(listed, out, heading, seconds=SECONDS):
    """Returns the number that failed. The report is rewritten after each part."""
    deadline, sections, failures = time.monotonic() + seconds, [heading], 0
    for number, part in enumerate(listed, 1):
        began, log = time.monotonic(), out / f"{number}.log"
        command, fault = attempt(part, max(1, min(part.seconds, deadline - began)), log)
        outcome = f"{part.title}: {f'FAILED, as {fault}' if fault else 'passed'}"
        print(outcome := f"{outcome} ({time.monotonic() - began:.0f} s)", flush=True)
        said = "\n".join(log.read_text().splitlines()[-60 if fault else -14 :])
        shown = f"```text\n$ {shlex.join(command)}\n{said}\n```"
        sections += [f"## {outcome}", *filter(None, [not fault and part.findings(), shown])]
        (out / "report.md").write_text("\n\n".join(sections) + "\n")
        failures += bool(fault)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=time.strftime("runs/gpu-%Y%m%d-%H%M%S"))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, shrunk")
    arguments, card = parser.parse_args(), "no GPU, as a rehearsal"
    if not arguments.rehearse:
        try:
            card = torch.cuda.get_device_name(choose_device(Settings(device="cuda")))
        except DrqnError as error:
            sys.exit(f"There is no GPU to test. {error}")
    arguments.out.mkdir(parents=True)
    heading = (
        f"# drqn on {card}\n\n{joblib.cpu_count()} CPUs, Python {platform.python_version()}, "
        f"torch {torch.__version__}."
    )
    failures = run_parts(parts(arguments.out, arguments.rehearse), arguments.out, heading)
    print(f"The report is {arguments.out / 'report.md'}.")
    sys.exit(int(failures > 0))


if __name__ == "__main__":
    main()
