"""How much memory a run needs, and whether this machine and its Redis have it."""

import math
import resource
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ..common.codec import ChunkEncoder
from ..common.config.settings import Settings
from ..common.errors import DrqnError
from ..common.networks.cores.build import make_core
from ..common.networks.storage import chunk_spec, stored_spaces
from ..common.types import Profile, Spaces, not_blank
from ..replay_server.index import CHUNK_OVERHEAD

# As measured, less what processes share: an actor, with the ResNet or without, a copy of an Atari
# game, an isolated environment, and the driver, the learner, the server and Ray together.
ACTOR_BYTES, RESNET_ACTOR_BYTES, CONSOLE_BYTES = 360_000_000, 470_000_000, 2_000_000
ISOLATED_BYTES, OTHER_BYTES = 50_000_000, 1_000_000_000
WEIGHT_COPIES = 8  # two networks, an average, a gradient, two moments, and two in a checkpoint
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
MAP_LEVELS = 4  # noise with this many takes as much room as a game's stored maps
MEASURED_BYTES = 10_000_000  # of the sample, which are compressed to see how small they get


def usable_memory() -> int:
    limits = [psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def actor_bytes(settings: Settings) -> int:
    return RESNET_ACTOR_BYTES if settings.encoder == "resnet18" else ACTOR_BYTES


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def check_working_memory(spaces: Spaces, settings: Settings, memory: int) -> None:
    stored = stored_spaces(spaces, settings)
    frame = math.prod(stored.obs_shape) * stored.obs_dtype.itemsize
    rows = settings.update_steps + settings.batch_size * settings.burn_in
    rows += settings.trace_length * settings.packs  # the window that fills a batch is taken whole
    row = settings.frame_stack * frame + 16 * settings.hidden_size * max(1, settings.core_window)
    model = settings.latent_states**2 * (rows + spaces.num_actions) * (settings.core == "qmdp")
    actors = 1 if settings.address else settings.num_actors  # on this machine
    env = settings.chunk_length * frame + ISOLATED_BYTES * settings.isolate_envs
    env += CONSOLE_BYTES * settings.uses("sticky")
    inputs = settings.frame_stack * math.prod(spaces.obs_shape) * (settings.encoder == "mlp")
    needs = {
        "--num-actors": 0 if settings.serial else actors * actor_bytes(settings),
        "--num-envs": actors * len(settings.envs_of(0)) * env,
        f"--batch-{'steps' if settings.packs else 'size'} or --trace-length": 4 * rows * row,
        "--hidden-size": 4 * WEIGHT_COPIES * inputs * settings.hidden_size,
        "--latent-states": 16 * model,
    }
    if (total := sum(needs.values()) + OTHER_BYTES * (not settings.serial)) > memory:
        smaller = ", or make the observations smaller" * (frame > 10**6)
        raise DrqnError(
            f"This run needs at least {_gigabytes(total)} of memory and there is "
            f"{_gigabytes(memory)}; lower {max(needs, key=needs.__getitem__)}{smaller}."
        )


def replay_step_bytes(profile: Profile, settings: Settings) -> float:
    """What replay takes for each step, with its bookkeeping."""
    frames = profile.sample[: math.ceil(MEASURED_BYTES / profile.sample[0].nbytes)]
    visible = not_blank(frames)
    spec = chunk_spec(profile.spaces, settings, make_core(profile.spaces, settings))
    if (stored := spec.spaces) != profile.spaces:
        # Features hardly compress, and nor does noise.
        noise = np.random.default_rng(0).random((len(frames), *stored.obs_shape), np.float32)
        frames = (MAP_LEVELS * noise).astype(np.uint8) if stored.is_image else noise
    in_chunk = max(1, round(settings.chunk_length * (1 - settings.flicker)))
    parts = np.array_split(frames[visible], math.ceil(len(frames) / in_chunk))
    encode, nothing = ChunkEncoder(spec).encode, np.zeros(0)
    frame = sum(len(encode(nothing, part, nothing)) for part in parts) / len(frames)
    endings = len(profile.lengths) / len(profile.rewards)
    state = spec.state.itemsize * spec.state_size
    mask = settings.action_masks * -(-profile.spaces.num_actions // 8)
    row = (1 - settings.flicker) * frame + spec.row.itemsize + mask
    chunks = 1 / settings.chunk_length + endings  # of which an episode's first has no state
    return (1 + endings) * row + chunks * CHUNK_OVERHEAD + state / settings.chunk_length


def replay_cap(settings: Settings, step_bytes: float, room: int, place: str, exact: bool) -> int:
    """The cap in bytes, once it is clear that replay is neither too small nor too big.

    `room` is what `place` has, and `exact` whether the user asked for this many steps.
    """
    cap = settings.replay_bytes or room // 2
    if cap > room:
        raise DrqnError(
            f"--replay-bytes {_gigabytes(cap)} is more than the {_gigabytes(room)} that {place}."
        )
    wanted = settings.replay_steps * step_bytes
    if exact and not settings.replay_bytes:
        if wanted > 0.8 * room:
            raise DrqnError(
                f"A replay of {settings.replay_steps:,} steps needs about {_gigabytes(wanted)} of "
                f"memory and {place} {_gigabytes(room)}; lower --replay-steps."
            )
        cap = max(cap, int(wanted))
    window = settings.burn_in + settings.trace_length + 2 * settings.chunk_length
    window += settings.frame_stack - 1
    if settings.replay_steps < (least := settings.num_envs * window):
        raise DrqnError(
            f"--replay-steps must be at least {least:,}, to hold a window from each environment."
        )
    if cap < (least := int(least * step_bytes)):
        raise DrqnError(
            f"--replay-bytes must be at least {least / 1e6:,.1f}MB, "
            "to hold a window from each environment."
        )
    return cap
