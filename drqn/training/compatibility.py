"""What an environment's profile asks of a new run's settings, and what it warns of."""

from collections.abc import Iterator
from typing import Any

from ..actors.environments.actions import BINS
from ..common.config.settings import Settings
from ..common.config.values import call
from ..common.errors import DrqnError
from ..common.log import log_once
from ..common.types import MOST_ACTIONS, Profile

MOST_ISOLATED = 8  # environments by default, where each takes a process
# Gymnasium's wrappers that keep statistics in each copy, and the settings that do their work.
NORMALIZERS = {"NormalizeObservation": "standardize", "NormalizeReward": "normalize_rewards"}


def _name(wrapper: str) -> str:
    return call(wrapper)[0].removeprefix("gymnasium.wrappers:")


def without_normalizers(wrappers: tuple[str, ...]) -> tuple[str, ...]:
    """The wrappers but for normalisers, whose statistics a saved policy would lack."""
    return tuple(wrapper for wrapper in wrappers if _name(wrapper) not in NORMALIZERS)


def check_normalizers(wrappers: tuple[str, ...], settings: Settings) -> None:
    """Checks that the run does the work of each normaliser that was left out."""
    names = list(map(_name, wrappers))
    for at, name in enumerate(names):
        if name not in NORMALIZERS:
            continue
        readers = set(names[at:]) - {*NORMALIZERS, "TimeLimit", "RecordEpisodeStatistics"}
        if readers or not getattr(settings, NORMALIZERS[name]):
            raise _lost_statistics(name)
        log_once(
            f"{name} is left out: drqn does its work, and saves the statistics with the policy, "
            "which takes the environment's own observations and rewards."
        )


def _lost_statistics(wrapper: str) -> DrqnError:
    return DrqnError(
        f"{wrapper} keeps statistics that evaluation and a loaded policy would lack; leave it "
        "out, since --standardize and --normalize-rewards do its work and are saved."
    )


def needs_of(profile: Profile, num_envs: int, isolates: bool) -> dict[str, Any]:
    """Settings that take the place of a preset's."""
    fewer = {"num_envs": min(num_envs, MOST_ISOLATED)} if isolates else {}
    bins = {"action_bins": BINS} if "low" in profile.spaces.joint else {}
    parts = {"action_heads": "parts"} if profile.spaces.num_actions > MOST_ACTIONS else {}
    return {"action_masks": profile.offers_masks} | fewer | bins | parts


def check_suits(settings: Settings, profile: Profile) -> None:
    if profile.normalizer:
        raise _lost_statistics(profile.normalizer)
    if settings.action_masks and not profile.offers_masks:
        raise DrqnError(f"--action-masks is on, but {settings.env} gives no mask in random play.")
    if settings.action_bins and "low" not in profile.spaces.joint:
        raise DrqnError("--action-bins would be ignored: it applies only to Box actions.")


def problems(profile: Profile) -> Iterator[str]:
    """Faults of an environment with which a run can still go on."""
    if profile.stray:
        yield f"The observation {profile.stray} is outside its space."
    if not profile.repeatable:
        yield (
            "The same seed and actions gave other results, so runs cannot be repeated; "
            "call super().reset(seed=seed), and draw from self.np_random."
        )
    if not profile.varies:
        yield "The observation never changed."
