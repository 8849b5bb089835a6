import tomllib
from pathlib import Path

import pytest

from drqn import presets
from drqn.cli.main import main
from drqn.common.config.rules import flag
from drqn.common.config.settings import RULES, Settings, parse_settings
from drqn.runs.config import config_text
from drqn.training.resolve import resolve


def settings_for(preset=None, config=None, **given):
    return resolve(preset, config, given).settings


def test_every_default_passes_its_own_check():
    defaults = {name: getattr(Settings(), name) for name in RULES}
    assert Settings(**parse_settings(defaults)) == Settings()


def test_no_arguments_mean_flickering_pong_with_the_resnet_lstm():
    s = settings_for()
    assert (s.env, s.flicker, s.sticky, s.encoder, s.core) == (
        "ALE/Pong-v5",
        0.5,
        0.25,
        "resnet18",
        "lstm",
    )


@pytest.mark.parametrize("name", presets.FILES)
def test_a_preset_uses_every_setting_that_it_names(name):
    own = tomllib.loads(presets.FILES[name].read_text("utf-8")).keys() - {"preset"}
    settings = Settings(**presets.load_preset(name))
    assert all(map(settings.uses, own))


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ("ALE/Breakout-v5", ("resnet18", 0.5, "clipped")),
        ("CartPole-v1", ("mlp", 0.0, "rescaled")),
        ("toy_envs:Noise-v0", ("nature", 0.0, "rescaled")),
    ],
)
def test_defaults_suit_the_environment(env, expected):
    s = settings_for(env=env)
    assert (s.encoder, s.flicker, s.rewards) == expected


def test_flags_beat_the_config_which_beats_the_preset():
    Path("c.toml").write_text("batch_size = 3\ntrace_length = 5")
    s = settings_for("pong-cpu", "c.toml", batch_size=7)
    assert (s.encoder, s.trace_length, s.batch_size) == ("nature", 5, 7)


def test_a_config_as_people_save_it_reads_like_a_clean_one():
    Path("clean.toml").write_text(
        'env = "CartPole-v1"\ntotal_steps = 1000000\ncore = "gru"\nmax_time = 90\ndueling = false'
    )
    Path("real.toml").write_bytes(
        b'\xef\xbb\xbfEnv = "CartPole-v1"\r\nTotal-Steps = 1e6\r\ncore = "GRU"\r\n'
        b'max_time = "1.5M"\r\ndueling = "No"\r\n'
    )
    assert settings_for(config="real.toml") == settings_for(config="clean.toml")


@pytest.mark.parametrize(
    "given",
    [
        {"returns": "n-step", "sampling": "prioritized", "exploration": "ladder"},
        {"env": "toy_envs:Stamped-v0", "env_kwargs": {"rewards": None}, "core": "none"},
        {"env": "CartPole-v1", "algorithm": "ppo", "core": "qmdp", "lr_schedule": "step"},
        {"env": "CartPole-v1", "window_start": "carried", "replay_bytes": "1.5 GiB"},
    ],
    ids=str,
)
def test_a_saved_config_gives_the_same_settings(given):
    original = settings_for(**given)
    Path("saved.toml").write_text(config_text(original, None))
    assert settings_for(config="saved.toml") == original


def test_a_flag_may_make_a_setting_of_the_config_idle():
    Path("saved.toml").write_text(config_text(Settings(), "pong"))
    s = settings_for(config="saved.toml", encoder="nature", core="none")
    assert (s.encoder, s.burn_in) == ("nature", 0)


def test_the_same_experiment_finds_the_same_folder_and_another_does_not():
    def folder(**given):
        return resolve(None, None, {"env": "CartPole-v1", **given}).folder.path

    assert folder(seed="1") == folder(seed=1, max_time="1h", total_steps=9) != folder(seed=2)


def help_of(capsys, *words):
    with pytest.raises(SystemExit):
        main(["train", *words, "--help"])
    return " ".join(capsys.readouterr().out.split())


def test_help_has_sections_with_the_common_settings_first(capsys):
    text = help_of(capsys)
    marks = ["The common settings:", "--max-time TIME", "The network", "--hidden-size SIZE"]
    assert (places := list(map(text.index, marks))) == sorted(places)
    assert all(flag(name) in text for name in RULES)


@pytest.mark.parametrize(
    ("words", "units"), [([], 128), (["pong-cpu"], 256), (["--env", "CartPole-v1"], 64)]
)
def test_help_gives_the_defaults_of_what_was_named(capsys, words, units):
    assert f"core and head (default: {units})" in help_of(capsys, *words)


def test_the_classes_defaults_are_those_that_an_atari_game_gets():
    game = {"env": "ALE/Breakout-v5", "device": "cpu", "store_features": False}
    assert settings_for(**game) == Settings(**game).in_effect()
