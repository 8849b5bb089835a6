"""What benchmarks/methods.py runs. Each arm is a set of settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    name: str
    shared: dict
    arms: dict  # label -> settings
    seeds: tuple = (1, 2, 3)
    episodes: int = 1000  # of each evaluation
    flickers: tuple = ()  # at which to draw the policies' scores, in place of learning curves
    random_play: bool = True


def presets(*names):
    return {name: {"preset": name} for name in names}


GRIDWORLD = {"env": "drqn/Gridworld-v0", "encoder": "mlp", "serial": True}

# The DRQN paper's presets, scaled to a task that a core learns in a minute.
SMALL_DRQN = GRIDWORLD | {
    "hidden_size": 64,
    "num_envs": 128,
    "optimizer": "adam",
    "learning_rate": 2e-3,
    "gamma": 0.9,
    "replay_ratio": 3,
    "learning_starts": 10_000,
    "epsilon_steps": 100_000,
    "target_interval": 50,
    "weight_interval": 20,
    "total_steps": 400_000,
}
# As many steps in an update as DRQN's 32 windows of 10, and so as many updates.
STACKS = {name: {"preset": name, "batch_size": 320} for name in ("dqn-4", "dqn-10")}

# Four times as many frames a step, with the horizons shortened to match.
COARSE_BOWLING = {
    "frame_skip": 16,
    "gamma": 0.98,
    "td_lambda": 0.8,
    "trace_length": 20,
    "batch_size": 16,
    "hold_steps": 8,
    "replay_ratio": 8,
    "replay_steps": 300_000,
    "epsilon_steps": 150_000,
    "learning_starts": 10_000,
    "average_updates": 1,
    "max_time": "15m",
}

SMALL_REPORT = {"atari_view": "grey", "resnet_layers": 2, "total_steps": 70_000, "serial": True}
STEP_LR = {"lr_schedule": "step", "learning_rate": 0.005, "lr_period": 25, "lr_factor": 0.8}
QMDP_NETWORKS = presets("qmdp", "qmdp-fixed", "qmdp-gru")

COMPARISONS = [
    Comparison(
        "gridworld",
        {"preset": "gridworld"},
        {"lstm": {}, "none": {"core": "none", "serial": True}},
    ),
    Comparison("assault", {"max_time": "40m"}, presets("assault"), (0,), 30),
    Comparison("bowling", {"max_time": "25m"}, presets("bowling"), (0,), 30),
    Comparison(
        "bowling-coarse",
        COARSE_BOWLING,
        presets("bowling"),
        (0,),
        30,
        random_play=False,
    ),
    Comparison(
        "drqn",
        SMALL_DRQN,
        presets("drqn-random", "drqn-sequential") | STACKS,
    ),
    Comparison(
        "generalisation",
        SMALL_DRQN | {"flicker": 0},
        presets("drqn-random") | {"dqn-4": STACKS["dqn-4"]},
        episodes=400,
        flickers=tuple(tenths / 10 for tenths in range(10)),
        random_play=False,
    ),
    Comparison(
        "shaping",
        SMALL_REPORT,
        {
            f"{rewards}-{name}": {"preset": f"assault-{rewards}"} | schedule
            for rewards in ("crafted", "vanilla")
            for name, schedule in (("cosine", {}), ("step", STEP_LR))
        },
        seeds=(1, 2),
        episodes=12,
    ),
    *(
        Comparison(
            f"qmdp-{game.lower()}",
            {"env": f"ALE/{game}-v5", "total_steps": 200_000, "serial": True},
            QMDP_NETWORKS,
            seeds=(1,),
            episodes=30,
        )
        for game in ("Carnival", "SpaceInvaders", "StarGunner")
    ),
    Comparison(
        "qmdp-gridworld",
        GRIDWORLD | {"gamma": 0.9, "num_envs": 32, "batch_size": 32, "total_steps": 400_000},
        QMDP_NETWORKS,
    ),
]
