"""Settings from their layers: a preset or a saved run, then a config file, then flags."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import presets
from ..actors.environments.actions import UNDECIDED
from ..actors.environments.factory import EnvFactory, load_env
from ..actors.profile import profile_env
from ..actors.shaping import find_shaping
from ..common.config.rules import Scope, flag
from ..common.config.settings import REDIS_URL_VARIABLE, RULES, Settings, parse_settings
from ..common.custom_code import digest
from ..common.errors import DrqnError, IgnoredSettingError
from ..common.log import log_once
from ..common.types import Profile
from ..presets.defaults import defaults_for, for_another_budget
from ..runs.code import check_code, find_code, named_folder, places, read_record
from ..runs.config import Config, read_config
from ..runs.experiment import Experiment, within
from ..runs.folder import RunFolder
from ..runs.migrations import restore_settings
from .compatibility import check_normalizers, check_suits, needs_of, without_normalizers

Values = dict[str, Any]

MASKS_IF_ANY: Values = {"action_masks": True, "mask_layout": UNDECIDED}
# All that random play depends on, besides the code.
PROFILED = (
    "env", "env_kwargs", "wrappers", "action_masks", "mask_layout", "sticky", "frame_skip",
    "atari_view", "masked_bytes", "action_bins",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class ResolvedConfig:
    """A run's final settings, with its environment, that environment's profile and its folder."""

    settings: Settings
    given: frozenset[str]  # the settings that the user named
    preset: str | None
    factory: EnvFactory
    profile: Profile
    folder: RunFolder
    resumes: bool

    @property
    def experiment(self) -> Experiment:
        return Experiment(self.settings, _digests(self.factory), self.preset)


def _digests(factory: EnvFactory) -> tuple[str, ...]:
    return (digest(factory.code.hashes),) if factory.code.sources else ()


def resolve(
    preset: str | None,
    config: str | os.PathLike[str] | None,
    given: Mapping[str, object],
    profiles: dict[str, Profile] | None = None,
) -> ResolvedConfig:
    """The run that a preset, a file and flags describe. Calls may share their `profiles`."""
    flags, from_file = parse_settings(given), _read(config)
    if "redis_url" not in from_file.settings and (url := os.environ.get(REDIS_URL_VARIABLE)):
        flags.setdefault("redis_url", url)
    asked = from_file.settings | flags
    named = preset if preset is not None else from_file.preset
    preset = None if named is None else presets.canonical_name(named)
    implied = preset or (None if "env" in asked else presets.DEFAULT)
    base = presets.load_preset(implied) if implied else {}
    folder = RunFolder(asked.get("run_dir") or _own_folder(implied, base, asked))

    saved, wrappers = folder.saved_config(), asked.get("wrappers", ())
    if wrappers and not (saved and wrappers == saved.settings.get("wrappers")):
        flags["wrappers"] = asked["wrappers"] = without_normalizers(wrappers)
    if saved:
        other = presets.load_preset(preset) if preset and preset != saved.preset else {}
        _check_same_run(folder, saved.settings, other | asked)
        base |= _as_written(saved) | _kept_on_resume(saved.settings, by_folder="run_dir" in asked)
    else:
        base |= _as_written(from_file)

    factory = _factory(Settings(**base | asked), folder if saved else None, "env_dir" in flags)
    base = _view_of(factory, asked) | base
    profile = _profile(factory, Settings(**MASKS_IF_ANY | base | asked), profiles)
    isolates = bool(profile.clash) or (base | asked).get("isolate_envs", False)
    base = ({} if implied else defaults_for(profile, factory.is_atari, asked)) | base
    if saved and not (saved.preset or factory.is_atari):
        base |= for_another_budget(saved.settings, profile, base | asked)
    if not saved:
        base |= needs_of(profile, Settings(**base).num_envs, isolates)
    settings = _combine(factory, base, from_file.settings, flags)
    settings = replace(settings, env_dir=factory.code.folder, isolate_envs=isolates)
    if not saved:
        check_normalizers(wrappers, settings)
        check_suits(settings, profile)
    if "__main__" in settings.custom_modules() and not settings.serial:
        raise DrqnError("Workers cannot import from __main__; put that code in a module.")
    find_shaping(settings, factory)
    settings = _with_stored_features(settings, asked, chosen="store_features" in base | asked)
    unmasked = not (saved or profile.offers_masks or "action_masks" in asked)
    preset = saved.preset if saved else implied
    factory = replace(factory, forbids_masks=unmasked)
    return ResolvedConfig(settings, frozenset(asked), preset, factory, profile, folder, bool(saved))


def _read(path: str | os.PathLike[str] | None) -> Config:
    """A --config file. If it is a run's own, its code is sought where the run now lies."""
    if path is None:
        return Config()
    config = read_config(file := Path(path).expanduser())
    if config.format_version and (was := config.settings.pop("env_dir", None)):
        run = RunFolder(file.parent if file.with_name("checkpoints").is_dir() else file)
        if now := places(run, was, Settings(**config.settings).custom_modules()):
            config.settings["env_dir"] = str(now[0])
    return config


def _factory(settings: Settings, resumed: RunFolder | None, names_folder: bool) -> EnvFactory:
    modules, named = settings.custom_modules(), settings.env_dir if names_folder else None
    if not resumed:
        folder = named_folder(named) if named else Path(settings.env_dir or "").expanduser()
        return load_env(settings, folder)
    factory = load_env(settings, find_code(resumed, settings.env_dir, modules, named))
    check_code(resumed, factory.code, modules, allowed=names_folder)
    return factory


def _view_of(factory: EnvFactory, asked: Values) -> Values:
    """The RAM view, if an Atari id asks for it. Any other view is left to the settings."""
    wanted = (factory.entry.kwargs | asked.get("env_kwargs", {})).get("obs_type")
    return {"atari_view": "ram"} if factory.is_atari and wanted == "ram" else {}


def _profile(factory: EnvFactory, settings: Settings, known: dict[str, Profile] | None) -> Profile:
    known = {} if known is None else known
    key = json.dumps([factory.code.hashes, *(getattr(settings, name) for name in PROFILED)])
    if key not in known:
        known[key] = profile_env(factory, settings)
    return known[key]


def _with_stored_features(settings: Settings, asked: Values, chosen: bool) -> Settings:
    if settings.store_features and asked.get("zero_blanks") is False:
        raise DrqnError("--no-zero-blanks needs --no-store-features: replay holds no blank frame.")
    if chosen or not (settings.resnet_int8 and settings.zero_blanks):
        return settings
    from .device import choose_device  # after the quick checks, since it imports torch

    # A CPU would spend most of its time on the trunk. A GPU would wait for the larger chunks.
    return replace(settings, store_features=choose_device(settings).type == "cpu")


def default_folder(preset: str | None, asked: Values) -> Path:
    """The folder in runs/ that the same command always finds, and no other experiment does."""
    identity = {name: value for name, value in asked.items() if name in within(Scope.TUNABLE)}
    name = preset or re.sub(r"[^a-z0-9]+", "-", asked["env"].lower()).strip("-")[:80]
    if identity:
        name += "-" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    return Path("runs") / name


def _own_folder(preset: str | None, base: Values, asked: Values) -> Path:
    """The default folder or, if the run there has other code, one beside it for this code."""
    run = RunFolder(path := default_folder(preset, asked))
    if not (run.checkpoints() and (recorded := read_record(run).digests)):
        return path
    code = _digests(_factory(Settings(**base | asked), None, "env_dir" in asked))
    if code == recorded[-1:]:
        return path
    log_once(f"{path} was trained with other code, so today's gets a folder of its own.")
    return Path(f"{path}-code-{''.join(code) or 'none'}")


def _as_written(config: Config) -> Values:
    """The settings of a config that drqn wrote, with those that were added since as they were."""
    if config.format_version is None:
        return {}
    then = restore_settings(config.settings)
    return {name: getattr(then, name) for name in within(Scope.FIXED) if then.uses(name)}


def _kept_on_resume(saved: Values, by_folder: bool) -> Values:
    """The saved settings that still hold: all of them if the folder was named.

    Any other command means what it says, so a short trial does not stick to the run that follows.
    """
    kept = within(Scope.INCIDENTAL if by_folder else Scope.TUNABLE)
    return {name: value for name, value in saved.items() if name in kept and name != "max_time"}


def _check_same_run(folder: RunFolder, saved: Values, asked: Values) -> None:
    run = restore_settings(saved)  # a setting newer than the run had its default there
    for name in within(Scope.FIXED):
        if name in asked and run.uses(name) and (was := getattr(run, name)) != asked[name]:
            raise DrqnError(
                f"{folder.path} holds a run with {flag(name)} {was}, which cannot resume "
                f"with {asked[name]}; choose another --run-dir."
            )


def _env_count(*layers: Values) -> Values:
    """Drops an earlier layer's --envs-per-actor where a later one gives --num-envs."""
    for layer in layers:
        if "envs_per_actor" in layer:
            if "num_envs" in layer:
                raise DrqnError("Give --num-envs or --envs-per-actor, not both.")
            break
        if "num_envs" in layer:
            return {"envs_per_actor": None}
    return {}


def _combine(factory: EnvFactory, base: Values, from_file: Values, flags: Values) -> Settings:
    """Merges the layers. It refuses an ignored setting, unless a later layer made it so."""
    game: Values = {} if factory.is_atari else {"sticky": None}
    before_flags = Settings(**base | from_file | game)
    settings = Settings(**base | from_file | flags | game | _env_count(flags, from_file))
    for name in settings.idle():
        if name in flags or (name in from_file and not before_flags.uses(name)):
            needs = RULES[name].needs
            assert needs is not None
            reason = f"{flag(name)} would be ignored: it applies only {needs.wording}."
            error = IgnoredSettingError(reason)
            error.name = name
            raise error
    return settings.in_effect()
