"""Batches of environments that reset by themselves, within the step that ends an episode."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from ...common.errors import DrqnError
from ...common.types import MOST_ACTIONS, Array, Spaces
from .actions import MASK, ActionWriter, find_mask, legal_actions
from .observations import ObservationReader, read_spaces

Env = gymnasium.Env[Any, Any]
LARGEST_NUMBER = float(np.finfo(np.float32).max)
OLD_API = (
    "This environment has the old gym API: reset must take `seed` and return (obs, info), and "
    "step must return (obs, reward, terminated, truncated, info). Change it, or wrap it in "
    "shimmy's GymV21CompatibilityV0."
)


class StepResult(NamedTuple):
    """What one step of N environments gave."""

    obs: Array  # [N, ...]; the next episode's first where one has ended
    reward: Array  # [N]
    terminated: Array  # [N]
    truncated: Array  # [N]
    final_obs: Array  # [ended, ...], in the order of the environments
    final_mask: Array | None = None  # [ended, A]


class VectorEnv(Protocol):
    """N copies of an environment, which step together."""

    spaces: Spaces
    action_mask: Array | None = None  # [N, A], for the latest observations, if actions are masked

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        """The first observations. Unless `repeatable`, a simulator may choose its own seeds."""

    def step(self, actions: Array) -> StepResult: ...

    def render(self) -> Any:
        """The first environment's screen, if it was made to draw one."""
        return None

    def close(self) -> None: ...


def _reset(env: Env, seed: int | None) -> tuple[Any, Any]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if any(f"keyword argument '{name}'" in str(error) for name in ("seed", "options")):
            raise DrqnError(OLD_API) from error
        raise
    pair = isinstance(result, tuple | list) and len(result) == 2
    if not (pair and isinstance(result[1], Mapping | None)):
        raise DrqnError(OLD_API)
    return result


def _step(env: Env, action: Any) -> tuple[Any, float, bool, bool, Any]:
    try:
        obs, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:  # here, or in any wrapper on the way
        if "expected 5, got 4" in str(error):
            raise DrqnError(OLD_API) from error
        raise
    try:
        number = float(reward if np.isscalar(reward) else np.asarray(reward).item())  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise DrqnError(f"A reward must be one number, not {reward!r:.60}.") from None
    return obs, number, bool(terminated), bool(truncated), info


class GymVectorEnv(VectorEnv):
    """Gymnasium environments in this process. `masks` is their --mask-layout, if they have any."""

    def __init__(
        self,
        make: Callable[[], Env],
        count: int,
        max_steps: int | None = None,
        masks: str | None = None,
        forbids_masks: bool = False,
        bins: int | None = None,
    ) -> None:
        with ExitStack() as stack:
            self.envs = [stack.enter_context(make()) for _ in range(count)]
            first = self.envs[0]
            self.spaces = read_spaces(first.observation_space, first.action_space, bins)
            self._opened = stack.pop_all()
        if max_steps:
            self.envs = [TimeLimit(env, max_steps) for env in self.envs]
        self._read, self._masks = ObservationReader(self.spaces), masks
        self._write, self._forbids_masks = ActionWriter(self.spaces), forbids_masks

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        pairs = zip(self.envs, seeds.tolist(), strict=True)
        obs, self.action_mask = self._join(
            [self._see(env, *_reset(env, seed)) for env, seed in pairs]
        )
        return obs

    def step(self, actions: Array) -> StepResult:
        sights, finals, results = [], [], []
        chosen = self._write(actions)
        plain = [np.asarray(one) for one in chosen] if self.spaces.joint else chosen.tolist()
        for env, action in zip(self.envs, plain, strict=True):
            raw, reward, terminated, truncated, info = _step(env, action)
            if terminated or truncated:
                finals.append(self._see(env, raw, info))
                raw, info = _reset(env, None)
            sights.append(self._see(env, raw, info))
            results.append((reward, terminated, truncated))
        rewards, ends, cuts = map(np.array, zip(*results, strict=True))
        if not (np.abs(rewards) < LARGEST_NUMBER).all():
            raise DrqnError("The environment gave a reward that is not finite.")
        obs, self.action_mask = self._join(sights)
        final_obs, final_mask = self._join(finals) if finals else (obs[:0], None)
        return StepResult(obs, rewards, ends, cuts, final_obs, final_mask)

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        self._opened.close()

    def _see(self, env: Env, raw: Any, info: Any) -> tuple[Array, Any]:
        if self._masks:
            mask = find_mask(env, raw, info)
            if mask is not None or self.spaces.num_actions <= MOST_ACTIONS:
                return self._read(raw), legal_actions(self.spaces, mask, self._masks)
        if self._forbids_masks and info and info.get(MASK) is not None:
            raise DrqnError(
                "The environment gave an action mask, though it gave none in random play; "
                "give one at a reset too, and start the run again."
            )
        return self._read(raw), None

    def _join(self, sights: list[tuple[Array, Any]]) -> tuple[Array, Array | None]:
        obs, action_mask = zip(*sights, strict=True)
        if not np.isfinite(joined := np.array(obs)).all():
            raise DrqnError("The environment gave an observation that is not finite.")
        return joined, None if action_mask[0] is None else np.array(action_mask)
