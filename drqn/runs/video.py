"""A video of one episode: the true screen, what the agent saw, and its values."""

import math
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from ..actors.agent import Agent
from ..actors.environments.factory import EnvFactory
from ..actors.environments.flicker import FlickeringEnv
from ..actors.environments.rendering import RenderingEnv
from ..actors.evaluation import forgetful
from ..common import layout
from ..common.errors import DrqnError, wrap_errors
from ..common.networks.network import Network
from ..common.networks.value_scale import true_values
from ..common.seeds import Purpose, stream
from ..common.types import ILLEGAL, Array, Spaces

SIDE, MARGIN, CAPTION = 208, 8, 22  # pixels
MOST_BARS = 18
BACKGROUND, INK, BAR, CHOSEN = "#202020", "#e8e8e8", "#708090", "#ffb000"
FONT = ImageFont.load_default(12)


def record(
    path: str | os.PathLike[str],
    network: Network,
    factory: EnvFactory,
    steps: int,
    wipe_memory: bool,
    draws: bool,
) -> None:
    target = Path(path).expanduser()
    write = {".mp4": _write_mp4, ".gif": _write_gif}.get(target.suffix.lower())
    if write is None or not target.parent.is_dir():
        raise DrqnError(
            f"--video must be an .mp4 or .gif file in a folder that exists, not {path}."
        )
    with wrap_errors(f"Recording {target}"):
        renderer = RenderingEnv(factory, network.settings, draws)
        write(target, _frames(network, renderer, steps, wipe_memory), 20 if factory.is_atari else 5)


def _frames(
    network: Network, renderer: RenderingEnv, steps: int, wipe_memory: bool
) -> Iterator[Image.Image]:
    settings, spaces, score = network.settings, network.spaces, 0.0
    env_rng, rng = stream(settings.seed, Purpose.EVALUATION).spawn(2)
    agent = Agent(network, 1)
    with closing(FlickeringEnv(renderer, 1, settings.flicker, env_rng)) as envs:
        for step in range(steps):
            inputs, screen = envs.inputs, renderer.render()
            score += inputs.prev_reward[0]
            shown = forgetful(inputs) if wipe_memory else inputs
            choice = agent.choose(shown, settings.eval_epsilon, rng)
            truth = _picture(renderer.clear, spaces) if screen is None else Image.fromarray(screen)
            taken = network.actions.split(torch.from_numpy(choice.actions))[0, 0].item()
            bars = _bars(choice.q[0], int(taken), _in_rewards(choice.q[0], step, network))
            values = "logits" if network.head.is_policy else "Q-values"
            captions = f"step {step}, score {score:g}", "what the agent saw", values
            yield _compose([truth, _picture(inputs.obs[0], spaces), bars], captions)
            if envs.step(choice.actions):
                return


def _in_rewards(q: Array, step: int, network: Network) -> Array:
    if network.head.is_policy:
        return q
    gamma = network.settings.policies[network.policy].gamma
    given = torch.from_numpy(q), torch.tensor(step), torch.tensor(gamma, dtype=torch.float64)
    return true_values(*given, network.settings, network.reward_units).numpy()


def _picture(obs: Array, spaces: Spaces) -> Image.Image:
    """An observation's first picture, or else its numbers as a square of grey cells."""
    cells = obs
    if not spaces.is_image:
        side = math.ceil(math.sqrt(len(obs)))
        cells = np.pad(obs, (0, side * side - len(obs))).reshape(side, side, 1)
        for offset, leaf, _ in reversed(list(layout.leaves(spaces.source))):
            if (axis := layout.picture_axis(leaf, 3)) is not None:
                part = obs[offset : offset + layout.size(leaf)].reshape(leaf["shape"])
                sides = part.shape[axis : axis + 2]
                cells = np.moveaxis(part, (axis, axis + 1), (0, 1)).reshape(*sides, -1)
        cells = 255 * np.abs(cells) / (np.abs(cells).max() or 1)
    return Image.fromarray((cells if cells.shape[2] == 3 else cells.max(2)).astype(np.uint8))


def _bars(q: Array, taken: int, values: Array) -> Image.Image:
    """A bar chart of the best legal actions. Bars span the range of the values, often close."""
    image = Image.new("RGB", (SIDE, SIDE), BACKGROUND)
    shown = sorted(a for a in np.argsort(-q)[:MOST_BARS] if q[a] > ILLEGAL)
    low, spread = q[shown].min(), np.ptp(q[shown]) or 1
    draw, height = ImageDraw.Draw(image), min(26, SIDE // len(shown))
    for row, action in enumerate(shown):
        top, length = row * height, 4 + (SIDE - 96) * (q[action] - low) / spread
        colour = CHOSEN if action == taken else BAR
        draw.rectangle((32, top + 1, 32 + length, top + height - 2), colour)
        draw.text((0, top + height / 2), str(action), INK, FONT, "lm")
        draw.text((SIDE - 1, top + height / 2), f"{values[action]:.4g}", INK, FONT, "rm")
    return image


def _compose(panels: list[Image.Image], captions: tuple[str, ...]) -> Image.Image:
    frame = Image.new("RGB", (3 * SIDE + 4 * MARGIN, SIDE + CAPTION + MARGIN), BACKGROUND)
    for place, (panel, caption) in enumerate(zip(panels, captions, strict=True)):
        left, scale = MARGIN + place * (SIDE + MARGIN), SIDE / max(panel.size)
        size = max(1, round(scale * panel.width)), max(1, round(scale * panel.height))
        method = Image.Resampling.BOX if scale < 0.9 else Image.Resampling.NEAREST
        frame.paste(panel.resize(size, method), (left, CAPTION))
        ImageDraw.Draw(frame).text((left, 4), caption, INK, FONT)
    return frame


def _write_gif(path: Path, frames: Iterator[Image.Image], rate: int) -> None:
    indexed = (frame.quantize(32, Image.Quantize.FASTOCTREE) for frame in frames)
    next(indexed).save(
        path, "GIF", save_all=True, append_images=indexed, duration=1000 // rate, loop=0
    )


def _write_mp4(path: Path, frames: Iterator[Image.Image], rate: int) -> None:
    first = next(frames)
    # By an open file, since FFmpeg would take some names for URLs.
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        track = container.add_stream("libx264", rate)
        track.width, track.height = first.size
        for frame in chain([first], frames):
            container.mux(track.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        container.mux(track.encode())
