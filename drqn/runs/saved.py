"""Using a saved run: its policy and its score. Neither Ray nor Redis is started."""

import math
import os
from contextlib import closing
from dataclasses import dataclass, replace

import joblib

from ..actors.agent import Agent
from ..actors.environments.atari import MOST_NO_OPS
from ..actors.environments.factory import EnvFactory, load_env
from ..actors.evaluation import Evaluation, bootstrap_interval, play_episodes
from ..actors.policy import Policy
from ..actors.profile import profile_env
from ..common.config.settings import RULES, Settings, parse_settings, parse_value
from ..common.config.values import choice, count
from ..common.custom_code import read_code
from ..common.errors import DrqnError, wrap_errors
from ..common.networks.build import restored_network
from ..common.networks.network import Network
from ..common.networks.threads import one_thread
from ..common.seeds import Purpose, stream
from ..learner.average import policy_weights
from ..learner.checkpoint import Checkpoint
from .code import check_code, find_code
from .config import read_config
from .folder import RunFolder
from .migrations import renamed, restore_settings

Place = str | os.PathLike[str]

MOST_ENVIRONMENTS, MOST_PROCESSES = 32, 8  # played at once
ENDLESS_FACTOR = 10  # times the steps played for each episode of training


@dataclass(frozen=True, slots=True)
class SavedRun:
    """A checkpoint with the settings of its run."""

    settings: Settings
    checkpoint: Checkpoint

    def network(self) -> Network:
        """The delivered policy, in fp32 so that it makes the same choices on any processor."""
        settings = replace(self.settings, precision="fp32", store_features=False)
        weights = policy_weights(self.checkpoint.tensors)
        network = restored_network(self.checkpoint.header.spaces, settings, weights)
        network.policy = self.checkpoint.header.policy
        if network.policy >= len(settings.policies):
            raise DrqnError("The checkpoint names a policy that its network lacks.")
        return network


def open_run(run_dir: Place, checkpoint: str, needs_env: bool = False) -> SavedRun:
    """A run's checkpoint and settings. Only config.toml is trusted to name modules."""
    which = parse_value("checkpoint", checkpoint, choice(["latest", "best"]))
    if not (folder := RunFolder(run_dir)).checkpoints():
        raise DrqnError(f"{folder.path} is not a run folder with a checkpoint.")
    saved = folder.best_checkpoint() if which == "best" else folder.latest_checkpoint()
    settings = restore_settings(parse_settings(renamed(saved.header.settings)))
    if folder.config.exists() or needs_env or ":" in settings.encoder + settings.core:
        network = settings.encoder, settings.core
        settings = restore_settings(read_config(folder.config).settings)
        if network != (settings.encoder, settings.core):
            raise DrqnError(f"The checkpoint is not of the network in {folder.config}.")
    return SavedRun(settings, saved)


def load_network(run_dir: Place, checkpoint: str, env_dir: Place | None) -> Network:
    """A run's network, for which only the network's own part of the user's code is needed."""
    run, folder = open_run(run_dir, checkpoint), RunFolder(run_dir)
    if modules := run.settings.custom_modules(network_only=True):
        code = read_code(modules, find_code(folder, run.settings.env_dir, modules, env_dir))
        check_code(folder, code, modules, allowed=env_dir is not None)
        code.load(modules)
    return run.network()


def load_policy(
    run_dir: Place, checkpoint: str = "latest", *, env_dir: Place | None = None
) -> Policy:
    """The policy of a run's `latest` or `best` checkpoint."""
    network = load_network(run_dir, checkpoint, env_dir)
    with wrap_errors("Reading the checkpoint's spaces"):
        return Policy(network)


def evaluate(
    run_dir: Place,
    episodes: int | str = 30,
    seed: int | str = 0,
    flicker: float | str | None = None,
    epsilon: float | str | None = None,
    *,
    checkpoint: str = "latest",
    wipe_memory: bool = False,
    video: Place | None = None,
    video_steps: int | str = 2000,
    max_steps: int | str | None = None,
    env_dir: Place | None = None,
) -> Evaluation:
    """The raw score of a run's policy. `flicker`, `epsilon` and `max_steps` default to its own."""
    changes = parse_settings({"seed": seed, "flicker": flicker})
    changes["eval_episodes"] = parse_value("episodes", episodes, count(1, 10**6))
    for name, value in (("epsilon", epsilon), ("max_steps", max_steps)):
        if value is not None:
            changes[f"eval_{name}"] = parse_value(name, value, RULES[f"eval_{name}"].parse)
    steps = parse_value("video_steps", video_steps, count(1, 30_000))
    run, folder = open_run(run_dir, checkpoint, needs_env=True), RunFolder(run_dir)
    settings, modules = replace(run.settings, **changes), run.settings.custom_modules()
    factory = load_env(settings, find_code(folder, settings.env_dir, modules, env_dir))
    check_code(folder, factory.code, modules, allowed=env_dir is not None)
    profile = profile_env(factory, settings, steps=1)
    apart = settings.isolate_envs or bool(profile.clash)
    run = replace(run, settings=replace(settings, isolate_envs=apart))
    if video is not None:
        from .video import record  # its libraries are slow to import

        record(video, run.network(), factory, steps, wipe_memory, profile.draws)
    whole = score(run, factory)
    if not wipe_memory:
        return whole
    return replace(score(run, factory, wipe_memory), return_mean_with_memory=whole.return_mean)


def score(run: SavedRun, factory: EnvFactory, wipe_memory: bool = False) -> Evaluation:
    settings, header, network = run.settings, run.checkpoint.header, run.network()
    episodes, epsilon = settings.eval_episodes, settings.eval_epsilon
    limit = settings.eval_max_steps
    copies = min(episodes, MOST_PROCESSES if settings.isolate_envs else MOST_ENVIRONMENTS)
    env_rng, rng = stream(settings.seed, Purpose.EVALUATION).spawn(2)
    with wrap_errors(f"Evaluation in {settings.env}"), one_thread():
        threads = min(copies, joblib.cpu_count())
        with closing(factory.flickering_env(settings, copies, env_rng, threads, limit)) as envs:
            header.check_spaces(envs.spaces)
            agent, endless = Agent(network, copies), _endless_after(run, factory)
            played = play_episodes(envs, agent, episodes, epsilon, rng, wipe_memory, endless)
    # ALE counts a game's no-ops towards its limit.
    least = (limit or math.inf) - factory.is_atari * math.ceil(MOST_NO_OPS / settings.frame_skip)
    ends = zip(played.lengths, played.terminated, strict=False)
    return Evaluation(
        returns=played.returns,
        lengths=played.lengths,
        return_mean=sum(played.returns) / len(played.returns),
        return_interval=bootstrap_interval(played.returns, rng),
        flicker=settings.flicker,
        epsilon=epsilon,
        env_steps=header.progress.env_steps,
        updates=header.progress.updates,
        episodes_cut=played.abandoned + sum(n >= least and not ended for n, ended in ends),
    )


def _endless_after(run: SavedRun, factory: EnvFactory) -> float:
    """The steps past which nothing that is known of an episode says that it will end."""
    if run.settings.eval_max_steps or factory.is_atari or factory.entry.max_episode_steps:
        return math.inf
    progress = run.checkpoint.header.progress
    return progress.episodes and ENDLESS_FACTOR * progress.env_steps / progress.episodes
