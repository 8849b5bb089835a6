"""One call of training, from the user's request to the summary."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..common.errors import DrqnError
from ..common.notices import notice
from ..common.records import Progress
from ..learner.checkpoint import Checkpoint, Header
from ..runs.code import CodeRecord, read_record, record_files
from ..runs.config import FORMAT_VERSION, config_text, saved_values
from ..runs.folder import CONFIG, RunFolder
from ..runs.metrics import MetricsLog
from ..runs.monitor import Monitor, ratio
from ..runs.saved import SavedRun, score
from .cluster import joined
from .driver import Driver
from .interrupts import deferred_signals
from .machine import Fit, fit
from .muster import first_checkpoint, muster
from .resolve import Request, Values, resolve
from .saver import Saver
from .suiting import problems


@dataclass(frozen=True, slots=True)
class Result:
    """The run's folder, and what its summary.json holds."""

    run_dir: Path
    env_steps: int
    updates: int
    episodes: int
    wall_seconds: float
    steps_per_second: float | None  # this and the next: since learning began
    replay_ratio: float | None
    eval_return_mean: float | None = None
    eval_return_interval: tuple[float, float] | None = None


def train(
    preset: str | None = None, *, config: str | os.PathLike[str] | None = None, **settings: object
) -> Result:
    """Start or resume a run. Every flag of `drqn train` is a keyword: `max_time="2m"`.

    Raises DrqnError on bad input or a failed run. Ctrl-C saves, then raises KeyboardInterrupt.
    """
    started = time.monotonic()
    return run(resolve(preset, config, settings), started)


def run(request: Request, started: float, share: Values | None = None) -> Result:
    """`share` holds settings for this call alone, which the run does not record."""
    with joined(request.settings.address) as cluster:
        here = replace(request, settings=replace(request.settings, **share or {}))
        return _run(request, fit(here, cluster), started)


def _run(request: Request, fitted: Fit, started: float) -> Result:
    folder, settings = request.folder, fitted.settings
    fresh = None if request.resumes else first_checkpoint(request)
    with folder.locked():
        if fresh and folder.checkpoints():
            raise DrqnError(f"Another run has just used {folder.path}.")
        checkpoint = fresh or folder.latest_checkpoint()
        checkpoint.header.check_spaces(request.profile.spaces)
        if checkpoint.header.progress.env_steps < settings.total_steps:
            checkpoint = _learn(request, fitted, checkpoint, started)
        else:
            notice(f"{folder.path} has played all its steps; raise --total-steps to go on.")
        result = _result(folder, checkpoint.header.progress)
        if not folder.summary.exists():  # the last call was killed just after its last save
            _summarize(folder, result)
        if episodes := settings.eval_episodes:
            notice(f"Evaluating the policy over {episodes} episode{'s' * (episodes > 1)}.")
            evaluation = score(SavedRun(settings, checkpoint), request.task)
            print(f"Policy {evaluation}", flush=True)
            result = replace(
                result,
                eval_return_mean=evaluation.return_mean,
                eval_return_interval=evaluation.return_interval,
            )
            _summarize(folder, result)
        return result


def _learn(request: Request, fitted: Fit, checkpoint: Checkpoint, started: float) -> Checkpoint:
    folder, settings = request.folder, fitted.settings
    # All else that was fitted to this machine is left for the next one to fit again.
    recorded = replace(request.settings, num_envs=settings.num_envs, envs_per_actor=None)
    header = Header(saved_values(recorded), request.profile.spaces, checkpoint.header.progress)
    earlier = read_record(folder) if request.resumes else CodeRecord()
    description = {CONFIG: config_text(recorded, request.preset).encode()}
    description |= record_files(folder, request.task.code, earlier)
    same_task = request.resumes and not earlier.changed(request.task.code, [])
    _announce(request, fitted, header.progress)
    # The outer stack outlives the inner one, so a signal takes effect only after the clean-up.
    with ExitStack() as signals, ExitStack() as stack:
        try:
            monitor = Monitor(header.progress, started)
            mustered = muster(stack, request, fitted, checkpoint, monitor)
            caught = signals.enter_context(deferred_signals())
            folder.describe(description)
            metrics = MetricsLog(folder, header.progress.env_steps)
            saver = Saver(folder, mustered.store if settings.save_replay else None, same_task)
            stack.enter_context(closing(saver))
            driver = Driver(mustered, settings, header, monitor, metrics, saver, caught)
            checkpoint = driver.run()
        except DrqnError as error:
            if error.__cause__:
                folder.log_error(error)
            raise
        _summarize(folder, _result(folder, checkpoint.header.progress))
        steps = checkpoint.header.progress.env_steps
        hint = "; the same command resumes" if steps < settings.total_steps else ""
        notice(f"Saved {steps:,} steps in {folder.path}{hint}.")
    return checkpoint


def _announce(request: Request, fitted: Fit, before: Progress) -> None:
    settings = fitted.settings
    verb = f"Resuming from step {before.env_steps:,}" if request.resumes else "Starting"
    notice(
        f"{verb} in {request.folder.path}: {settings.env}, {settings.encoder} encoder, "
        f"{settings.core} core, {settings.num_envs} environments in {settings.num_actors} "
        f"actor{'s' * (settings.num_actors > 1)}, learner on {fitted.device}."
    )
    if request.profile.clash:
        notice(f"Each environment gets a process of its own, since {request.profile.clash}.")
    for problem in problems(request.profile):
        notice(problem)
    refills = not (settings.save_replay and request.folder.replay.exists())
    if refills and before.env_steps + settings.learning_starts >= settings.total_steps:
        notice("--total-steps comes before --learning-starts, so nothing will be learned.")


def _result(folder: RunFolder, progress: Progress) -> Result:
    return Result(
        run_dir=folder.path,
        env_steps=progress.env_steps,
        updates=progress.updates,
        episodes=progress.episodes,
        wall_seconds=round(progress.wall_seconds, 2),
        steps_per_second=ratio(progress.learning_steps, progress.learning_seconds),
        replay_ratio=ratio(progress.loss_steps, progress.learning_steps),
    )


def _summarize(folder: RunFolder, result: Result) -> None:
    figures = {name: value for name, value in asdict(result).items() if name != "run_dir"}
    folder.save_summary({"format_version": FORMAT_VERSION} | figures)
