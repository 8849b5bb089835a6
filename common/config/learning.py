"""The settings of the algorithm: acting, replay, the loss and the optimiser."""

from dataclasses import dataclass

from ..registry import ALGORITHMS, EXPLORATIONS, Q_LOSSES, SAMPLERS
from . import values
from .rules import EFFORT, TUNABLE, Condition, setting, when
from .values import choice, choice_or_custom, count, number, switch

Q_LEARNING = when("algorithm", "q-learning")
ON_POLICY = when("algorithm", "policy-gradient", "ppo")
MUNCHAUSEN = when("loss", "munchausen")
TD = Condition(
    "to Q-learning with a --loss other than munchausen",
    lambda s: Q_LEARNING.holds(s) and s.loss != "munchausen",
)
EPSILON_GREEDY = when("exploration", "linear", "ladder", "falling-ladder", "sqrt-geometric")
ANYWHERE = ("stored", "zero")  # the window starts that may fall anywhere in an episode
PACKED = when("window_start", "episode")
SIDE_BY_SIDE = Condition("with a --window-start other than episode", lambda s: not PACKED.holds(s))
PRIORITIZED = when("sampling", "prioritized")
RANDOM_WINDOWS = Condition(
    "to Q-learning with --window-start stored or zero",
    lambda s: s.sampling == "uniform" or (not s.on_policy and s.window_start in ANYWHERE),
)
STATE_TO_WARM = Condition(
    "to Q-learning with a recurrent --core and --window-start stored or zero",
    lambda s: (
        s.burn_in == 0 or (not s.on_policy and s.core != "none" and s.window_start in ANYWHERE)
    ),
)
BURNS_IN = Condition("with a --burn-in", lambda s: s.burn_in > 0 and s.uses("burn_in"))


@dataclass(frozen=True, kw_only=True)
class ActingSettings:
    """The actors, and how they explore."""

    num_envs: int = setting(
        64, count(1, 2**20), "environments in all, which the actors share out", scope=TUNABLE
    )
    num_actors: int = setting(
        0, count(0, 4096), "actor processes; 0 is as many as the CPUs allow and the run can use",
        scope=EFFORT,
    )  # fmt: skip
    envs_per_actor: int | None = setting(
        None, count(1, 4096), "makes --num-envs this many times the actors", scope=TUNABLE
    )
    exploration: str = setting(
        "linear", choice(EXPLORATIONS),
        "linear: epsilon falls from 1; ladder: a fixed epsilon for each environment; "
        "falling-ladder: it falls from 1 to one for each; sqrt-geometric: it falls with each "
        "episode", Q_LEARNING,
    )  # fmt: skip
    epsilon_end: float = setting(
        0.01, number(0, 1), "final probability of a random action", when("exploration", "linear")
    )
    epsilon_steps: int = setting(
        300_000, count(1, 10**13), "steps until epsilon is final",
        when("exploration", "linear", "falling-ladder"),
    )  # fmt: skip
    hold_steps: int = setting(
        1, count(1, 10**4), "most steps for which a random action is held", EPSILON_GREEDY
    )
    explore_rare: bool = setting(
        False, switch, "share random actions out evenly among observations, and not among steps",
        EPSILON_GREEDY,
    )  # fmt: skip
    weight_interval: int = setting(
        25, count(1, 10**6), "steps of each environment between deliveries of weights", Q_LEARNING
    )


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    """The replay buffer, and the windows that are drawn from it."""

    replay_steps: int = setting(
        1_000_000, count(1, 10**13), "most steps that replay holds", scope=TUNABLE
    )
    replay_bytes: int | None = setting(
        None, values.size, "most memory that replay takes, such as 4GB (default: half of it)",
        scope=TUNABLE,
    )  # fmt: skip
    replay_ratio: float = setting(
        12.0, number(0, 10_000), "steps in the loss for each new step; 0 runs free", Q_LEARNING
    )
    learning_starts: int = setting(
        30_000, count(0, 10**13), "steps played before the first update", Q_LEARNING, TUNABLE,
        idle=0,
    )  # fmt: skip
    sampling: str = setting(
        "uniform", choice(["uniform", "prioritized"]), "uniform or prioritized", RANDOM_WINDOWS
    )
    priority_exponent: float = setting(
        0.9, number(0, 2), "how strongly priorities shape sampling", PRIORITIZED
    )
    importance_exponent: float = setting(
        0.6, number(0, 1), "how fully the loss corrects for priorities", PRIORITIZED
    )
    window_start: str = setting(
        "stored", choice(SAMPLERS),
        "a window's first state: stored by the actor, zero, carried along the episode, or "
        "episode: whole episodes, packed, and cut where they pass --trace-length", Q_LEARNING,
    )  # fmt: skip
    batch_size: int = setting(32, count(1, 8192), "windows in an update", SIDE_BY_SIDE)
    batch_steps: int = setting(512, count(1, 2**16), "least steps in an update", PACKED)
    trace_length: int = setting(32, count(1, 2**14), "steps of a window that are in the loss")
    burn_in: int = setting(
        8, count(0, 4096), "steps before those, which only warm the state", STATE_TO_WARM, idle=0
    )
    burn_in_gradient: bool = setting(
        False, switch, "let gradients flow back through the burn-in", BURNS_IN
    )


@dataclass(frozen=True, kw_only=True)
class LearningSettings:
    """The algorithm, its loss and its targets."""

    algorithm: str = setting(
        "q-learning", choice(ALGORITHMS),
        "q-learning from replay, or on fresh episodes: policy-gradient or ppo",
    )  # fmt: skip
    loss: str = setting("td", choice(Q_LOSSES), f"of Q-learning: {', '.join(Q_LOSSES)}", Q_LEARNING)
    double_q: bool = setting(True, switch, "the online network picks the action to bootstrap", TD)
    advantage_learning: float = setting(
        0.0, number(0, 0.99), "share of an action's shortfall from the best that its target loses",
        TD,
    )  # fmt: skip
    munchausen_scale: float = setting(0.9, number(0, 1), "weight of the bonus", MUNCHAUSEN)
    munchausen_temperature: float = setting(0.03, number(1e-6, 100), "τ of the policy", MUNCHAUSEN)
    munchausen_clip: float = setting(1.0, number(0, 1e6), "most size of τ log π", MUNCHAUSEN)
    expectile: float = setting(
        0.5, number(0.01, 0.99), "of the targets that values fit; over 0.5 is optimistic",
        Q_LEARNING,
    )  # fmt: skip
    target_interval: int = setting(
        100, count(1, 10**9), "updates between copies to the target network", Q_LEARNING
    )
    entropy_bonus: float = setting(
        0.01, number(0, 10), "weight of the policy's entropy, in nats, in the loss", ON_POLICY
    )
    ppo_clip: float = setting(
        0.2, number(0, 10), "how far from 1 a probability ratio may pay", when("algorithm", "ppo")
    )
    ppo_epochs: int = setting(4, count(1, 100), "updates on each batch", when("algorithm", "ppo"))
    gamma: float = setting(0.99, number(0, 1), "discount for each step")
    returns: str = setting("lambda", choice(["lambda", "n-step"]), "lambda (Peng's) or n-step")
    td_lambda: float = setting(
        0.8, number(0, 1), "decay of the trace for each step", when("returns", "lambda")
    )
    n_step: int = setting(
        5, count(1, 4096), "steps of reward before the bootstrap", when("returns", "n-step")
    )
    rewards: str = setting(
        "clipped", choice(["clipped", "rescaled", "raw"]),
        "clipped to [-1, 1]; raw; or rescaled: raw rewards with value rescaling",
    )  # fmt: skip
    normalize_rewards: bool = setting(
        False, switch, "centre and scale rewards for learning, so that their units do not "
        "matter", when("rewards", "rescaled", "raw"),
    )  # fmt: skip
    reward_scale: float = setting(
        1.0, number(1e-9, 1e9), "factor on rewards, for learning alone, before --rewards applies"
    )
    shaping: str = setting(
        "none", choice_or_custom(["none", "assault"]),
        "a bonus for learning alone: none, assault or module:function",
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    """The optimiser, and the schedule of its learning rate."""

    optimizer: str = setting(
        "adam", choice(["adam", "muon", "adadelta"]),
        "adam; muon, for hidden matrices, with Adam for the rest; or adadelta",
    )  # fmt: skip
    learning_rate: float = setting(5e-4, number(0, 10), "the optimiser's first step size")
    adam_epsilon: float = setting(
        1e-5, number(1e-12, 1), "Adam's epsilon", when("optimizer", "adam", "muon")
    )
    max_grad_norm: float = setting(10.0, number(1e-6, 1e9), "gradients are clipped to this norm")
    lr_schedule: str = setting(
        "constant", choice(["constant", "linear", "step", "cosine"]),
        "of the learning rate: constant; linear, over --total-steps; or by episodes: step, or "
        "cosine annealing with warm restarts",
    )  # fmt: skip
    lr_period: int = setting(
        25, count(1, 10**9), "episodes between steps or restarts",
        when("lr_schedule", "step", "cosine"),
    )  # fmt: skip
    lr_factor: float = setting(
        0.8, number(0, 1), "share of the learning rate that a period, or a linear fall, leaves",
        when("lr_schedule", "linear", "step", "cosine"),
    )  # fmt: skip
