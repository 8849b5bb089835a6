"""One call of training, from the user's request to the summary."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..common.errors import DrqnError
from ..common.log import log
from ..common.policy_choice import PolicyChooser
from ..common.types import Progress
from ..distributed.cluster import joined
from ..learner.checkpoint import Checkpoint, Header
from ..runs.code import CodeRecord, read_record, record_files
from ..runs.config import FORMAT_VERSION, config_text, saved_values
from ..runs.folder import CONFIG, RunFolder
from ..runs.metrics import MetricsLog
from ..runs.monitor import Monitor, ratio
from ..runs.saved import SavedRun, score
from .compatibility import problems
from .driver import Driver
from .resolve import ResolvedConfig, Values, resolve
from .resources import Resources, allocate
from .saver import Saver
from .signals import deferred_signals
from .start import first_checkpoint, start_run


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
    """Starts or resumes a run. Every flag of `drqn train` is a keyword: `max_time="2m"`.

    Raises DrqnError on bad input or a failed run. Ctrl-C saves, then raises KeyboardInterrupt.
    """
    started = time.monotonic()
    return run(resolve(preset, config, settings), started)


def run(resolved: ResolvedConfig, started: float, share: Values | None = None) -> Result:
    """Trains and evaluates. `share` holds settings for this call alone, which are not recorded."""
    with joined(resolved.settings.address) as cluster:
        here = replace(resolved, settings=replace(resolved.settings, **share or {}))
        return _run(resolved, allocate(here, cluster), started)


def _run(resolved: ResolvedConfig, resources: Resources, started: float) -> Result:
    folder, settings = resolved.folder, resources.settings
    fresh = None if resolved.resumes else first_checkpoint(resolved)
    with folder.locked():
        if fresh and folder.checkpoints():
            raise DrqnError(f"Another run has just used {folder.path}.")
        checkpoint = fresh or folder.latest_checkpoint()
        checkpoint.header.check_spaces(resolved.profile.spaces)
        if checkpoint.header.progress.env_steps < settings.total_steps:
            checkpoint = _learn(resolved, resources, checkpoint, started)
        else:
            log(f"{folder.path} has played all its steps; raise --total-steps to go on.")
        result = _result(folder, checkpoint.header.progress)
        if not folder.summary.exists():  # the last call was killed just after its last save
            _summarize(folder, result)
        if episodes := settings.eval_episodes:
            log(f"Evaluating the policy over {episodes} episode{'s' * (episodes > 1)}.")
            evaluation = score(SavedRun(settings, checkpoint), resolved.factory)
            print(f"Policy {evaluation}", flush=True)
            result = replace(
                result,
                eval_return_mean=evaluation.return_mean,
                eval_return_interval=evaluation.return_interval,
            )
            _summarize(folder, result)
        return result


def _learn(
    resolved: ResolvedConfig, resources: Resources, checkpoint: Checkpoint, started: float
) -> Checkpoint:
    folder, settings = resolved.folder, resources.settings
    # All else that was fitted to this machine is left for the next one to fit again.
    recorded = replace(resolved.settings, num_envs=settings.num_envs, envs_per_actor=None)
    header = Header(saved_values(recorded), resolved.profile.spaces, checkpoint.header.progress)
    chooser = PolicyChooser(settings, checkpoint.header.policy)
    earlier = read_record(folder) if resolved.resumes else CodeRecord()
    description = {CONFIG: config_text(recorded, resolved.preset).encode()}
    description |= record_files(folder, resolved.factory.code, earlier)
    same_task = resolved.resumes and not earlier.changed(resolved.factory.code, [])
    _announce(resolved, resources, header.progress)
    # The outer stack outlives the inner one, so a signal takes effect only after the clean-up.
    with ExitStack() as signals, ExitStack() as stack:
        try:
            monitor = Monitor(header.progress, started, chooser=chooser)
            started_run = start_run(stack, resolved, resources, checkpoint, monitor)
            caught = signals.enter_context(deferred_signals())
            folder.describe(description)
            metrics = MetricsLog(folder, header.progress.env_steps)
            saver = Saver(folder, started_run.store if settings.save_replay else None, same_task)
            stack.enter_context(closing(saver))
            driver = Driver(started_run, settings, header, monitor, metrics, saver, caught)
            checkpoint = driver.run()
        except DrqnError as error:
            if error.__cause__:
                folder.log_error(error)
            raise
        _summarize(folder, _result(folder, checkpoint.header.progress))
        steps = checkpoint.header.progress.env_steps
        hint = "; the same command resumes" if steps < settings.total_steps else ""
        log(f"Saved {steps:,} steps in {folder.path}{hint}.")
    return checkpoint


def _announce(resolved: ResolvedConfig, resources: Resources, before: Progress) -> None:
    settings = resources.settings
    verb = f"Resuming from step {before.env_steps:,}" if resolved.resumes else "Starting"
    log(
        f"{verb} in {resolved.folder.path}: {settings.env}, {settings.encoder} encoder, "
        f"{settings.core} core, {settings.num_envs} environments in {settings.num_actors} "
        f"actor{'s' * (settings.num_actors > 1)}, learner on {resources.device}."
    )
    if resolved.profile.clash:
        log(f"Each environment gets a process of its own, since {resolved.profile.clash}.")
    for problem in problems(resolved.profile):
        log(problem)
    refills = not (settings.save_replay and resolved.folder.replay.exists())
    if refills and before.env_steps + settings.learning_starts >= settings.total_steps:
        log("--total-steps comes before --learning-starts, so nothing will be learned.")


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
