"""Every setting of a run, each with its default, its unit and its check."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ..errors import DrqnError, suggestion
from ..registry import CORES, ENCODERS
from . import values
from .rules import Condition, Rule, Scope, flag, setting, when
from .values import choice, choice_or_custom, count, number

REDIS_URL_VARIABLE = "DRQN_REDIS_URL"
ROUND_STEPS = 256  # about how many steps the actors play, together, between their writes to replay

TUNABLE, EFFORT, INCIDENTAL = Scope.TUNABLE, Scope.EFFORT, Scope.INCIDENTAL

ATARI = Condition("to Atari games", lambda s: s.sticky is not None)
NOT_ATARI = Condition("to environments other than Atari games", lambda s: s.sticky is None)
RESNET = when("encoder", "resnet18")
FROZEN_MAP = Condition(
    "with --encoder resnet18, and without --resnet-pool or --fine-tune",
    lambda s: RESNET.holds(s) and not (s.resnet_pool or s.fine_tune),
)
SMALL_FEATURES = Condition(
    "with --encoder resnet18 and --resnet-int8 or --resnet-pool, and without --fine-tune",
    lambda s: RESNET.holds(s) and (s.resnet_pool or s.resnet_int8) and not s.fine_tune,
)
RNN = when("core", "lstm", "gru")
QMDP = when("core", "qmdp")
HAS_HEAD = Condition("with a --core other than qmdp", lambda s: s.core != "qmdp")
PLAIN_RNN = Condition(
    "with --head plain and --core lstm or gru", lambda s: RNN.holds(s) and s.head == "plain"
)
Q_LEARNING = when("algorithm", "q-learning")
ON_POLICY = when("algorithm", "policy-gradient", "ppo")
Q_HEAD = Condition(
    "with --algorithm q-learning and a --core other than qmdp",
    lambda s: Q_LEARNING.holds(s) and HAS_HEAD.holds(s),
)
BOUNDED_VALUES = Condition(
    "to Q-learning with --rewards clipped, and without --shaping or --core qmdp",
    lambda s: Q_HEAD.holds(s) and s.rewards == "clipped" and s.shaping == "none",
)
PRIORITIZED = when("sampling", "prioritized")
RANDOM_WINDOWS = Condition(
    "to Q-learning with --window-start stored or zero",
    lambda s: s.sampling == "uniform" or (not s.on_policy and s.window_start != "carried"),
)
STATE_TO_WARM = Condition(
    "to Q-learning with a recurrent --core and --window-start stored or zero",
    lambda s: (
        s.burn_in == 0 or (not s.on_policy and s.core != "none" and s.window_start != "carried")
    ),
)
IN_PARALLEL = Condition("without --serial", lambda s: not s.serial)
BURNS_IN = Condition("with a --burn-in", lambda s: s.burn_in > 0 and s.uses("burn_in"))

# What a setting without effect becomes, where that is not its default.
SWITCHED_OFF = {"burn_in": 0, "sticky": None, "dueling": False, "learning_starts": 0}


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """A step is one agent decision in one environment. The defaults are the Atari recipe."""

    # The task
    env: str = setting("ALE/Pong-v5", values.text, "a Gymnasium id, or module:Id")
    env_kwargs: dict[str, Any] = setting(
        {}, values.table, "arguments of the environment, as a JSON object"
    )
    wrappers: tuple[str, ...] = setting(
        (), values.calls, "innermost first: Gymnasium's TimeLimit(50), or module:Name(size=2)",
        NOT_ATARI,
    )  # fmt: skip
    env_dir: str | None = setting(
        None, values.text, "folder that holds your own modules (default: the working one)",
        scope=INCIDENTAL,
    )  # fmt: skip
    action_masks: bool = setting(
        False, values.switch, "choose only legal actions; on wherever the environment gives a mask",
        NOT_ATARI,
    )  # fmt: skip
    mask_layout: str = setting(
        "parts", choice(["parts", "combinations"]),
        "what a mask has an entry for where both would fit: parts or combinations",
        Condition("with action masks", lambda s: s.action_masks and s.uses("action_masks")),
    )  # fmt: skip
    isolate_envs: bool = setting(
        False, values.switch, "give each copy a process; on wherever copies are found to clash",
        NOT_ATARI, scope=INCIDENTAL,
    )  # fmt: skip
    flicker: float = setting(0.5, number(0, 1), "probability that an observation is blank")
    sticky: float | None = setting(
        0.25, number(0, 1), "probability that an Atari frame repeats the last action", ATARI
    )
    frame_skip: int = setting(4, count(2, 60), "emulator frames in a step", ATARI)
    atari_view: str = setting(
        "grey", choice(["grey", "rgb", "ram"]),
        "grey: 84×84 pixels; rgb: the whole 210×160 screen; ram: the console's 128 bytes", ATARI,
    )  # fmt: skip
    masked_bytes: int = setting(
        0, count(0, 128), "random bytes of RAM that are zeroed at each step",
        when("atari_view", "ram"),
    )  # fmt: skip
    time_limits: str = setting(
        "bootstrap", choice(["bootstrap", "terminate"]),
        "bootstrap from the final observation, or terminate: count a time limit as a true end",
    )  # fmt: skip

    # The network
    encoder: str = setting(
        "resnet18", choice_or_custom(ENCODERS), ", ".join(ENCODERS) + " or module:Class"
    )
    resnet_weights: str = setting(
        "timm/resnet18.tv_in1k", values.text, "Hugging Face model name or .safetensors file", RESNET
    )
    resnet_layers: int = setting(2, count(1, 4), "residual stages kept, of 4", RESNET)
    resnet_pool: bool = setting(False, values.switch, "average the spatial map away", RESNET)
    fine_tune: bool = setting(False, values.switch, "train the ResNet's weights too", RESNET)
    resnet_int8: bool = setting(
        False, values.switch, "round the ResNet to integers, which CPUs run faster", FROZEN_MAP
    )
    resnet_components: int = setting(
        0, count(0, 64), "principal components kept of the map's channels; 0 keeps the channels",
        Condition("with --resnet-int8", lambda s: s.resnet_int8 and FROZEN_MAP.holds(s)),
    )  # fmt: skip
    resnet_channels: int = setting(
        0, count(0, 512), "channels to which a trained layer narrows the map; 0 keeps all",
        FROZEN_MAP,
    )  # fmt: skip
    zero_blanks: bool = setting(
        False, values.switch, "give a blank frame zero features, and not the ResNet's",
        SMALL_FEATURES,
    )  # fmt: skip
    store_features: bool = setting(
        False, values.switch, "actors run the ResNet, and replay holds its features, not frames",
        SMALL_FEATURES,
    )  # fmt: skip
    standardize: bool = setting(
        False, values.switch, "centre and scale each input, so that its units do not matter",
        when("encoder", "mlp", "conv"),
    )  # fmt: skip
    frame_stack: int = setting(1, count(1, 64), "latest observations that the encoder sees")
    core: str = setting(
        "lstm", choice_or_custom(CORES), f"the memory: {', '.join(CORES)} or module:Class"
    )
    hidden_size: int = setting(512, count(1, 8192), "units in the embedding, core and head")
    core_size: int | None = setting(
        None, count(1, 8192), "units in the core (default: the hidden size)", PLAIN_RNN
    )
    core_window: int = setting(
        0, count(0, 256), "latest steps over which the core runs afresh; 0 is the episode", RNN
    )
    core_inputs: str = setting(
        "action-reward", choice(["action-reward", "action", "none"]),
        "what the core is told of the step before: action-reward, action or none",
        Condition("with a --core other than none", lambda s: s.core != "none"),
    )  # fmt: skip
    head: str = setting(
        "residual", choice(["residual", "plain"]),
        "residual: a hidden layer on the core plus the embedding; plain: linear on the core",
        HAS_HEAD,
    )  # fmt: skip
    dueling: bool = setting(True, values.switch, "split Q into a value and advantages", Q_HEAD)
    latent_states: int = setting(32, count(1, 512), "states of the QMDP model", QMDP)
    latent_observations: int = setting(17, count(1, 512), "observations of the QMDP model", QMDP)
    learn_model: bool = setting(
        True, values.switch, "train the QMDP model, first belief and first values", QMDP
    )
    planner: str = setting(
        "qmdp", choice(["qmdp", "fib"]), "qmdp, or fib: the fast informed bound", QMDP
    )
    planner_steps: int = setting(3, count(1, 1000), "rounds of value iteration", QMDP)
    planner_discount: float = setting(1.0, number(0, 1), "discount for each of those", QMDP)

    # Acting
    num_envs: int = setting(
        16, count(1, 2**20), "environments in all, which the actors share out", scope=TUNABLE
    )
    num_actors: int = setting(
        0, count(0, 4096), "actor processes; 0 is as many as the CPUs allow and the run can use",
        scope=EFFORT,
    )  # fmt: skip
    envs_per_actor: int | None = setting(
        None, count(1, 4096), "makes --num-envs this many times the actors", scope=TUNABLE
    )
    exploration: str = setting(
        "linear", choice(["linear", "ladder", "sqrt-geometric"]),
        "linear: epsilon falls from 1; ladder: a fixed epsilon for each environment; "
        "sqrt-geometric: it falls with each episode", Q_LEARNING,
    )  # fmt: skip
    epsilon_end: float = setting(
        0.01, number(0, 1), "final probability of a random action", when("exploration", "linear")
    )
    epsilon_steps: int = setting(
        300_000, count(1, 10**13), "steps until epsilon is final", when("exploration", "linear")
    )
    hold_steps: int = setting(
        1, count(1, 10**4), "most steps for which a random action is held", Q_LEARNING
    )
    weight_interval: int = setting(
        100, count(1, 10**6), "steps of each environment between deliveries of weights", Q_LEARNING
    )

    # Replay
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
        30_000, count(0, 10**13), "steps played before the first update", Q_LEARNING,
        scope=TUNABLE,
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
        "stored", choice(["stored", "zero", "carried"]),
        "a window's first state: stored by the actor, zero, or carried along the episode",
        Q_LEARNING,
    )  # fmt: skip
    batch_size: int = setting(32, count(1, 8192), "windows in an update")
    trace_length: int = setting(32, count(1, 4096), "steps of a window that are in the loss")
    burn_in: int = setting(
        8, count(0, 4096), "steps before those, which only warm the state", STATE_TO_WARM
    )
    burn_in_gradient: bool = setting(
        False, values.switch, "let gradients flow back through the burn-in", BURNS_IN
    )

    # Learning
    algorithm: str = setting(
        "q-learning", choice(["q-learning", "policy-gradient", "ppo"]),
        "q-learning from replay, or on fresh episodes: policy-gradient or ppo",
    )  # fmt: skip
    double_q: bool = setting(
        True, values.switch, "let the online network choose the action to bootstrap", Q_LEARNING
    )
    advantage_learning: float = setting(
        0.0, number(0, 0.99), "share of an action's shortfall from the best that its target loses",
        Q_LEARNING,
    )  # fmt: skip
    expectile: float = setting(
        0.5, number(0.01, 0.99), "of the targets that values fit; over 0.5 is optimistic",
        Q_LEARNING,
    )  # fmt: skip
    hl_gauss: bool = setting(
        False, values.switch, "learn each value as a histogram, by cross-entropy", BOUNDED_VALUES
    )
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
        False, values.switch, "centre and scale rewards for learning, so that their units do not "
        "matter", when("rewards", "rescaled", "raw"),
    )  # fmt: skip
    reward_scale: float = setting(
        1.0, number(1e-9, 1e9), "factor on rewards, for learning alone, before --rewards applies"
    )
    shaping: str = setting(
        "none", choice_or_custom(["none", "assault"]),
        "a bonus for learning alone: none, assault or module:function",
    )  # fmt: skip

    # The optimiser
    optimizer: str = setting("adam", choice(["adam", "adadelta"]), "adam or adadelta")
    learning_rate: float = setting(5e-4, number(0, 10), "the optimiser's first step size")
    adam_epsilon: float = setting(
        1e-5, number(1e-12, 1), "Adam's epsilon", when("optimizer", "adam")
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

    # The run
    seed: int = setting(0, count(0, 2**63 - 1), "seed of the network, actors and sampling")
    total_steps: int = setting(
        5_000_000, count(1, 10**13), "steps of the whole run, over all calls", scope=EFFORT
    )
    max_time: float | None = setting(
        None, values.duration, "training time of this call: 90s, 10m, 2h", scope=EFFORT
    )
    run_dir: str | None = setting(
        None, values.text, "folder to write or resume (default: one in runs/ for these settings)",
        scope=INCIDENTAL,
    )  # fmt: skip
    device: str = setting(
        "auto", values.device, "the learner's: auto, cpu, cuda or cuda:N", scope=INCIDENTAL
    )
    precision: str = setting(
        "auto", choice(["auto", "bf16", "fp32"]),
        "bf16, fp32, or auto: bf16 for images where the processor has it", scope=TUNABLE,
    )  # fmt: skip
    average_updates: int = setting(
        1, count(1, 10**6), "latest updates over which the saved policy's weights are averaged",
        scope=TUNABLE,
    )  # fmt: skip
    eval_episodes: int = setting(
        10, count(0, 10**6), "episodes of the evaluation that ends a call", scope=INCIDENTAL
    )
    eval_epsilon: float = setting(
        0.001, number(0, 1), "probability of a random action in evaluation", scope=INCIDENTAL
    )
    eval_max_steps: int | None = setting(
        None, count(1, 10**9),
        "steps after which evaluation cuts an episode (default: once it seems endless)",
        scope=INCIDENTAL,
    )  # fmt: skip
    log_interval: int = setting(
        5_000, count(1, 10**13), "steps between rows of metrics", scope=INCIDENTAL
    )
    checkpoint_interval: float = setting(
        120.0, values.duration, "seconds, or a time such as 5m, between saves", scope=INCIDENTAL
    )
    save_replay: bool = setting(
        False, values.switch, "save replay with each checkpoint, and resume from it", Q_LEARNING,
        scope=INCIDENTAL,
    )  # fmt: skip
    silence_limit: float = setting(
        300.0, values.duration, "seconds without an answer, after which a role counts as hung",
        scope=INCIDENTAL,
    )  # fmt: skip
    address: str | None = setting(
        None, values.ray_address, "a Ray cluster to join from its head: auto or HOST:PORT",
        IN_PARALLEL, scope=INCIDENTAL,
    )  # fmt: skip
    redis_url: str | None = setting(
        None, values.text, "your own Redis (default: $DRQN_REDIS_URL, or else a private one)",
        scope=INCIDENTAL, secret=True,
    )  # fmt: skip
    serial: bool = setting(
        False, values.switch, "run the roles in turn in one process, repeatably", scope=INCIDENTAL
    )

    def envs_of(self, actor: int) -> range:
        """The numbers of an actor's environments, among all of them."""
        return range(actor, self.num_envs, self.num_actors)

    @property
    def on_policy(self) -> bool:
        return self.algorithm != "q-learning"

    @property
    def epochs(self) -> int:
        """Updates on each batch."""
        return self.ppo_epochs if self.algorithm == "ppo" else 1

    @property
    def round_length(self) -> int:
        """Steps of each environment in an actor's round."""
        return max(1, ROUND_STEPS // self.num_envs)

    @property
    def chunk_length(self) -> int:
        """Rows in a chunk.

        A stored-state window can begin only where a chunk does. Half a trace makes such windows
        overlap, so that a cue and its reward share one wherever they fall in the episode.
        Fresh windows lie end to end instead, so their chunks divide the trace.
        """
        if self.on_policy:
            lengths = (*range(16, 5, -1), *range(17, self.trace_length), self.trace_length)
            return next(rows for rows in lengths if self.trace_length % rows == 0)
        if self.window_start != "stored":
            return 32
        return min(self.trace_length, max(8, self.trace_length // 2))

    def custom_modules(self, network_only: bool = False) -> list[str]:
        """Those that settings name by an import path."""
        wrappers = (values.call(wrapper)[0] for wrapper in self.wrappers)
        task = () if network_only else (self.env, *wrappers, self.shaping)
        paths = (*task, self.encoder, self.core)
        return [path.rpartition(":")[0].removesuffix(".py") for path in paths if ":" in path]

    def uses(self, name: str) -> bool:
        needs = RULES[name].needs
        return needs is None or needs.holds(self)

    def idle(self) -> list[str]:
        return [name for name in RULES if not self.uses(name)]

    def in_effect(self) -> "Settings":
        """With every idle setting put back, so that code may read any of them."""
        default = Settings()
        resting: dict[str, Any] = {name: getattr(default, name) for name in RULES} | SWITCHED_OFF
        used = replace(self, **{name: resting[name] for name in self.idle()})
        # Replay stores nothing of a blank frame, so stored features leave no choice.
        return replace(used, zero_blanks=used.zero_blanks or used.store_features)


RULES: dict[str, Rule] = {entry.name: entry.metadata["rule"] for entry in fields(Settings)}


def parse_value(name: str, value: object, parse: values.Parser | None = None) -> Any:
    try:
        return (parse or RULES[name].parse)(value)
    except ValueError as expected:
        raise DrqnError(f"{flag(name)} must be {expected}, not {value!r:.80}.") from None


def parse_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Clean names and values. A value of None counts as not given."""
    parsed = {}
    for key, value in given.items():
        name = key.lower().replace("-", "_")
        if name not in RULES:
            hint = suggestion(flag(name), map(flag, RULES), "; `drqn train --help` lists them.")
            raise DrqnError(f"There is no setting {flag(name)}{hint}")
        if name in parsed:
            raise DrqnError(f"{flag(name)} is given twice.")
        if value is not None:
            parsed[name] = parse_value(name, value)
    return parsed
