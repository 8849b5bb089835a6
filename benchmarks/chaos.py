"""Trains on the gridworld while its processes are killed, Ray's own and the supervisor too."""

import argparse
import json
import os
import random
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import family
import psutil
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SURVIVED = ["actor", "learner", "replay server", "Redis"]
FATAL = [
    "driver",
    "supervisor",
    "Ray's GCS",
    "Ray's raylet",
]  # after which the same command resumes
TOTAL_STEPS = 2_000_000
SCORE = 9.0


def survivors(processes):
    _, alive = psutil.wait_procs(processes, timeout=15)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


class Watched:
    """A run, with every process, temporary folder and size of saved replay that it has had."""

    def __init__(self, run_dir, *flags):
        self.run_dir, self._flags = run_dir, [*flags, "--run-dir", run_dir]
        self.processes, self.folders, self.replay_sizes = set(), set(), []
        self.driver = family.start(*self._flags)

    def look(self):
        time.sleep(0.2)
        members = family.members(self.driver)
        self.processes |= set(members)
        with suppress(psutil.Error):
            self.folders |= {p.cwd() for p, role in members.items() if role == "Redis"}
        self.folders.discard(str(Path.cwd()))  # where Redis is until it has read its settings
        with suppress(FileNotFoundError):
            self.replay_sizes.append((self.run_dir / "checkpoints/replay.chunks").stat().st_size)
        return members

    def await_victim(self, role, env_steps):
        """Once the run has got this far, and has learned since it was last struck."""
        metrics, struck_at = self.run_dir / "metrics.jsonl", time.time()
        while self.driver.poll() is None:
            targets = [process for process, its in self.look().items() if its == role]
            rows = family.rows(self.run_dir)
            fresh = rows and metrics.stat().st_mtime > struck_at + 1
            if fresh and targets and rows[-1]["env_steps"] >= env_steps:
                return targets
        sys.exit(f"The run ended early, with status {self.driver.returncode}.")

    def await_end(self):
        while self.driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self.look()

    def resume(self):
        self.await_end()
        self.driver = family.start(*self._flags)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=200, help="a multiple of 20")
    given = parser.parse_args()
    rng, run_dir, began = (
        random.Random(given.seed),
        Path(mkdtemp(prefix="chaos-")),
        time.monotonic(),
    )
    flags = ["gridworld", "--seed", given.seed, "--num-actors", 2, "--checkpoint-interval", "2s"]
    run = Watched(run_dir, *flags, "--save-replay", "--log-interval", 1_000)
    # Ten deaths in a row rightly end a call, so each call meets four, and then one that ends it.
    victims = [
        victim
        for _ in range(given.kills // 20)
        for fatal in rng.sample(FATAL, 4)
        for victim in (*rng.sample(SURVIVED, 4), fatal)
    ]
    for done, victim in enumerate(victims):
        due = 40_000 + done * TOTAL_STEPS // 2 // len(victims)
        target = rng.choice(run.await_victim(victim, due))
        print(f"CHAOS {done + 1}: killing the {victim}", flush=True)
        with suppress(psutil.NoSuchProcess):
            target.kill()
        if victim in FATAL:
            run.resume()
    run.await_end()

    rows, summary = family.rows(run_dir), json.loads((run_dir / "summary.json").read_text())
    steps = [row["env_steps"] for row in rows]
    events = EventAccumulator(str(run_dir), size_guidance={"scalars": 0}).Reload()
    kept = min(after / before for before, after in pairwise(run.replay_sizes))
    checks = {
        f"score {summary['eval_return_mean']} is at least {SCORE}": (
            summary["eval_return_mean"] >= SCORE
        ),
        f"env_steps rises through all {len(rows)} rows": steps == sorted(set(steps)),
        "updates, episodes and wall_seconds never fall": all(
            one[name] <= following[name]
            for one, following in pairwise(rows)
            for name in ("updates", "episodes", "wall_seconds")
        ),
        "TensorBoard shows the same steps": (
            [event.step for event in events.Scalars("replay/stored_steps")] == steps
        ),
        f"the saved replay never fell below {kept:.0%} of its size before": kept > 0.5,
        f"none of {len(run.processes)} processes is left": not survivors(run.processes),
        f"none of {len(run.folders)} folders is left": not any(map(os.path.exists, run.folders)),
    }
    print(f"{time.monotonic() - began:.0f} s, {run_dir}: {summary}")
    for claim, holds in checks.items():
        print("yes" if holds else "NO ", claim)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
