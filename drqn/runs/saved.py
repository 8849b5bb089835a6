"""Using a saved run: its policy and its score. Neither Ray nor Redis is started."""

import os
from dataclasses import replace

import joblib

from ..actors.agent import Agent
from ..actors.environments.task import Task, find_task
from ..actors.evaluation import Evaluation, bootstrap_interval, play_episodes
from ..actors.policy import Policy
from ..common.errors import DrqnError, blaming
from ..common.networks.network import Network, restored_network
from ..common.seeds import Purpose, stream
from ..common.settings import RULES, Settings, parse_settings, parse_value
from ..common.values import count
from ..learner.average import policy_weights
from ..learner.checkpoint import Checkpoint
from .config import read_config, restore_settings
from .folder import RunFolder

MOST_ENVIRONMENTS = 32  # played at once


def _open(run_dir: str | os.PathLike[str]) -> RunFolder:
    folder = RunFolder(run_dir)
    if not folder.checkpoints():
        raise DrqnError(f"{folder.path} is not a run folder with a checkpoint.")
    return folder


def _network(checkpoint: Checkpoint) -> Network:
    settings = restore_settings(parse_settings(checkpoint.header.settings))
    return restored_network(checkpoint.header.spaces, settings, policy_weights(checkpoint.tensors))


def load_policy(run_dir: str | os.PathLike[str]) -> Policy:
    """The policy of a run's newest checkpoint."""
    return Policy(_network(_open(run_dir).latest_checkpoint()))


def evaluate(
    run_dir: str | os.PathLike[str],
    episodes: int | str = 30,
    seed: int | str = 0,
    flicker: float | str | None = None,
    epsilon: float | str | None = None,
) -> Evaluation:
    """The raw score of a run's newest checkpoint. `flicker` and `epsilon` default to the run's."""
    changes = parse_settings({"seed": seed, "flicker": flicker})
    changes["eval_episodes"] = parse_value("episodes", episodes, count(1, 10**6))
    if epsilon is not None:
        changes["eval_epsilon"] = parse_value("epsilon", epsilon, RULES["eval_epsilon"].parse)
    folder = _open(run_dir)
    settings = replace(restore_settings(read_config(folder.config).settings), **changes)
    return score(folder.latest_checkpoint(), find_task(settings.env, settings.env_dir), settings)


def score(checkpoint: Checkpoint, task: Task, settings: Settings) -> Evaluation:
    episodes, network = settings.eval_episodes, _network(checkpoint)
    envs = min(episodes, MOST_ENVIRONMENTS)
    arena_rng, rng = stream(settings.seed, Purpose.EVALUATION).spawn(2)
    with blaming(f"Evaluation in {settings.env}"):
        threads = min(envs, joblib.cpu_count())
        arena = task.arena(settings, envs, arena_rng, threads, settings.eval_max_steps)
        try:
            checkpoint.header.check_spaces(arena.spaces)
            agent = Agent(network, envs)
            returns, lengths = play_episodes(arena, agent, episodes, settings.eval_epsilon, rng)
        finally:
            arena.close()
    return Evaluation(
        returns=returns,
        lengths=lengths,
        return_mean=sum(returns) / episodes,
        return_interval=bootstrap_interval(returns, rng),
        flicker=settings.flicker,
        epsilon=settings.eval_epsilon,
        env_steps=checkpoint.header.progress.env_steps,
    )
