"""Migrations of the settings that earlier releases saved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..common.config.settings import Settings

# What a run had if its files lack the setting, where that is not today's default. To change the
# default of a setting that the first release lacked, add its old value here.
IF_ABSENT: dict[str, Any] = {
    "sticky": None,
    "resnet_int8": False,
    "resnet_components": 0,
    "resnet_channels": 0,
    "zero_blanks": False,
    "average_updates": 1,
}


def renamed(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Saved settings under today's names."""
    head = {"q_head": "hl-gauss"} if saved.get("hl_gauss") else {}
    return {name: value for name, value in saved.items() if name != "hl_gauss"} | head


def restore_settings(saved: dict[str, Any]) -> Settings:
    """The settings with which a run trained, from those that it saved."""
    settings = Settings(**IF_ABSENT | saved).in_effect()
    if settings.envs_per_actor:  # which runs of 0.4.0 and before saved in place of the total
        total = settings.envs_per_actor * max(1, settings.num_actors)
        return replace(settings, num_envs=total, envs_per_actor=None)
    return settings
