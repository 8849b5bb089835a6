"""What each command does. Imports are local, so that each loads only what it needs."""

import json
import shlex
import time
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..common.config import values
from ..common.config.rules import flag
from ..common.config.settings import RULES, parse_value
from ..common.errors import DrqnError
from ..common.log import log
from ..common.startup import keep_freed_memory


def _settings(arguments: Namespace) -> dict[str, Any]:
    return {n: value for n, value in vars(arguments).items() if n in RULES and value is not None}


def _refuse(arguments: Namespace, names: list[str], applies: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            raise DrqnError(f"{flag(name)} would be ignored: it applies only {applies}.")


def train(arguments: Namespace) -> None:
    started = time.monotonic()
    from ..training.resolve import resolve

    resolved = resolve(arguments.preset, arguments.config, _settings(arguments))
    from ..training.train import run  # after the quick checks, since it imports torch

    if resolved.settings.serial:  # then this process is every role's
        keep_freed_memory()
    run(resolved, started)


def eval(arguments: Namespace) -> None:
    flickers = [parse_value("flicker", value) for value in arguments.flicker or []]
    if arguments.video is None:
        _refuse(arguments, ["video_steps"], "with --video")
    elif len(flickers) > 1:
        raise DrqnError("--video records one episode, so it takes one --flicker.")
    from ..runs.saved import evaluate

    clear = None  # the score without flicker
    for flicker in flickers or [None]:
        result = evaluate(
            *(arguments.run, arguments.episodes, arguments.seed, flicker, arguments.epsilon),
            checkpoint=arguments.checkpoint,
            wipe_memory=arguments.wipe_memory,
            video=arguments.video,
            video_steps=arguments.video_steps or 2000,
            max_steps=arguments.max_steps,
            env_dir=arguments.env_dir,
        )
        if flicker == 0:
            clear = result.return_mean
        if clear and clear > 0 and len(flickers) > 1:
            result = replace(result, score_kept=result.return_mean / clear)
        print(json.dumps(asdict(result)) if arguments.json else f"Policy {result}", flush=True)


def presets(arguments: Namespace) -> None:
    from ..presets import descriptions

    listed = descriptions()
    for name in sorted(listed):
        print(f"{name:{max(map(len, listed))}}  {listed[name]}")


def check_env(arguments: Namespace) -> None:
    from ..training.resolve import resolve

    resolved = resolve(None, None, _settings(arguments))
    from ..tools.check_env import check_env

    print(report := check_env(resolved), flush=True)
    if report.problems:
        raise DrqnError(f"{arguments.env} is not ready to train.")


def sweep(arguments: Namespace) -> None:
    from ..tools.grid import make_cells

    jobs = arguments.jobs and parse_value("jobs", arguments.jobs, values.count(1, 4096))
    given = {
        name: [value] if name in ("wrappers", "redis_url") else value or ["true"]
        for name, value in _settings(arguments).items()
    }
    if seeds := arguments.seeds:
        _refuse(arguments, ["seed"], "without --seeds")
        count = values.count(1, 10_000)
        given["seed"] = seeds if seeds[1:] else range(parse_value("seeds", seeds[0], count))
    cells = make_cells(arguments.preset, arguments.config, given, arguments.out)
    if arguments.dry_run:
        for cell in cells:
            print(shlex.join(["drqn", "train", *cell.arguments()]))
        return
    from ..tools.sweep import sweep

    sweep(cells, jobs)
    log(f"To compare them: drqn plot {shlex.quote(str(cells[0].folder.path.parent))}")


def plot(arguments: Namespace) -> None:
    flickers = [parse_value("flicker", value) for value in arguments.flicker or []]
    if flickers:
        _refuse(arguments, ["x", "y"], "without --flicker")
    else:
        _refuse(arguments, ["episodes", "checkpoint", "env_dir"], "with --flicker")
    from ..reports.curves import X_AXES, plot

    files = plot(
        arguments.runs,
        Path(arguments.out).expanduser(),
        X_AXES[parse_value("x", arguments.x or "steps", values.choice(X_AXES))],
        arguments.y and arguments.y.lower().replace("-", "_"),
        flickers,
        arguments.episodes or 30,
        arguments.checkpoint or "latest",
        arguments.env_dir,
    )
    print(*files, sep="\n")


def scale(arguments: Namespace) -> None:
    from ..tools.scale import scale

    out = Path(arguments.out or time.strftime("runs/scale-%Y%m%d-%H%M%S")).expanduser()
    settings = arguments.preset, arguments.config, _settings(arguments)
    print(scale(*settings, arguments.actors, arguments.warm_up, arguments.measure, out))
    log(f"Wrote scale.md, scale.csv and scale.png in {out}.")


def bench(arguments: Namespace) -> None:
    from ..tools.bench import bench

    keep_freed_memory()  # as the roles' own processes do
    found = bench(arguments.preset, arguments.config, _settings(arguments), arguments.measure)
    print(json.dumps(asdict(found)) if arguments.json else found)


def export(arguments: Namespace) -> None:
    from ..runs.export import export

    print(export(arguments.run, arguments.out, arguments.checkpoint, env_dir=arguments.env_dir))
