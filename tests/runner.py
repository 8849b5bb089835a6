"""A run in processes of its own, as a shell would start it."""

import json
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

TRAIN = [sys.executable, "-m", "drqn", "train"]


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def rows(run_dir):
    path = Path(run_dir, "metrics.jsonl")
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def last_row(run_dir):
    return (rows(run_dir) or [{"env_steps": 0, "updates": 0}])[-1]


def named(driver, title):
    family = alive(driver.children(recursive=True))
    return [process for process in family if title in process.name()]


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


@contextmanager
def starting(run_dir, *more, prefix=()):
    """A slow run, which leaves the CPUs to others."""
    flags = ["--env", "toy_envs:Stamped-v0", "--env-dir", Path(__file__).parent]
    flags += ["--env-kwargs", '{"delay": 0.001}', "--num-actors", "1", "--envs-per-actor", "8"]
    flags += ["--hidden-size", "8", "--batch-size", "8", "--replay-ratio", "0.5"]
    flags += ["--learning-starts", "0", "--log-interval", "1", "--run-dir", run_dir, *more]
    driver = psutil.Popen(
        [*prefix, *TRAIN, *flags],
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield driver
    finally:
        if driver.poll() is None:
            driver.kill()
            driver.wait()


def await_learning(driver, run_dir):
    wait_until(lambda: last_row(run_dir)["updates"] or driver.poll() is not None, 120)
    assert driver.poll() is None


@contextmanager
def running(run_dir, *more):
    with starting(run_dir, *more) as driver:
        await_learning(driver, run_dir)
        yield driver
