"""Scores on a visible cue and on a remembered one, in plain units and in drawn ones.

Each input and the reward gets a factor from 1e-6 to 1e6, and a shift of up to 100 spreads. Scores
are put back into plain units, in which 10 is best and 5 is chance.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import drqn

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from awkward import InUnits

STEPS = {False: 8_000, True: 20_000}  # by whether it takes memory


def score(seed, **kwargs):
    with TemporaryDirectory() as run_dir, redirect_stdout(sys.stderr):
        result = drqn.train(
            env="awkward:InUnits", env_kwargs=kwargs, seed=seed, serial=True, run_dir=run_dir,
            total_steps=STEPS[kwargs["memory"]], eval_episodes=200,
        )  # fmt: skip
    return InUnits(**kwargs).plain_score(result.eval_return_mean)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    seeds = range(100, 100 + parser.parse_args().draws)
    print("| Cue | Units | Mean | Least |")
    for memory in STEPS:
        for drawn in (False, True):
            scores = [score(seed, memory=memory, units=seed if drawn else None) for seed in seeds]
            names = f"{'remembered' if memory else 'visible'} | {'drawn' if drawn else 'plain'}"
            print(f"| {names} | {fmean(scores):.2f} | {min(scores):.2f} |", flush=True)


if __name__ == "__main__":
    main()
