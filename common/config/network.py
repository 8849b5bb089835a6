"""The settings of the network."""

from dataclasses import dataclass

from ..registry import ENCODERS, Q_HEADS
from . import cores, values
from .rules import Condition, setting, when
from .values import choice, choice_or_custom, count, number, switch

HAS_RESNET = when("encoder", "resnet18")
FROZEN_MAP = Condition(
    "with --encoder resnet18, and without --resnet-pool or --fine-tune",
    lambda s: HAS_RESNET.holds(s) and not (s.resnet_pool or s.fine_tune),
)
SMALL_FEATURES = Condition(
    "with --encoder resnet18 and --resnet-int8 or --resnet-pool, and without --fine-tune",
    lambda s: HAS_RESNET.holds(s) and (s.resnet_pool or s.resnet_int8) and not s.fine_tune,
)
RNN = when("core", "lstm", "gru")
QMDP = when("core", "qmdp")
HAS_HEAD = Condition("with a --core other than qmdp", lambda s: s.core != "qmdp")
PLAIN_RNN = Condition(
    "with --head plain and --core lstm or gru", lambda s: RNN.holds(s) and s.head == "plain"
)
Q_HEAD = Condition(
    "with --algorithm q-learning and a --core other than qmdp",
    lambda s: s.algorithm == "q-learning" and HAS_HEAD.holds(s),
)
SUITS_Q_HEAD = Condition(
    f"{Q_HEAD.wording}; hl-gauss also needs --rewards clipped and no --shaping",
    lambda s: (
        Q_HEAD.holds(s)
        and (s.q_head != "hl-gauss" or (s.rewards == "clipped" and s.shaping == "none"))
    ),
)


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The network: an encoder, a recurrent core and a head."""

    encoder: str = setting(
        "resnet18", choice_or_custom(ENCODERS), ", ".join(ENCODERS) + " or module:Class"
    )
    resnet_weights: str = setting(
        "timm/resnet18.tv_in1k", values.text, "Hugging Face model name or .safetensors file",
        HAS_RESNET,
    )  # fmt: skip
    resnet_layers: int = setting(2, count(1, 4), "residual stages kept, of 4", HAS_RESNET)
    resnet_pool: bool = setting(False, switch, "average the spatial map away", HAS_RESNET)
    fine_tune: bool = setting(False, switch, "train the ResNet's weights too", HAS_RESNET)
    resnet_int8: bool = setting(
        True, switch, "round the ResNet to integers, for speed", FROZEN_MAP, idle=False
    )
    resnet_components: int = setting(
        32, count(0, 64), "principal components kept of the map's channels; 0 keeps the channels",
        Condition("with --resnet-int8", lambda s: s.resnet_int8 and FROZEN_MAP.holds(s)), idle=0,
    )  # fmt: skip
    resnet_channels: int = setting(
        16, count(0, 512), "channels that the map is narrowed to; 0 keeps all", FROZEN_MAP, idle=0
    )
    zero_blanks: bool = setting(
        True, switch, "give a blank frame zero features", SMALL_FEATURES, idle=False
    )
    store_features: bool = setting(
        False, switch, "actors run the ResNet, and replay holds its features, not frames",
        SMALL_FEATURES,
    )  # fmt: skip
    standardize: bool = setting(
        False, switch, "centre and scale each input, so that its units do not matter",
        when("encoder", "mlp", "conv"),
    )  # fmt: skip
    frame_stack: int = setting(1, count(1, 64), "latest observations that the encoder sees")
    core: str = setting(
        "lstm", cores.parse,
        f"the memory: {cores.NAMES} or module:Class; a+b is side by side, and a,b stacked",
    )  # fmt: skip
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
    dueling: bool = setting(True, switch, "split Q into a value and advantages", Q_HEAD, idle=False)
    q_head: str = setting(
        "scalar", choice(Q_HEADS), f"how a Q-value is held: {', '.join(Q_HEADS)}", SUITS_Q_HEAD
    )
    extra_gammas: tuple[float, ...] = setting(
        (), values.discounts, "further discounts, each with Q-values of its own: 0,0.9 or none",
        Q_HEAD,
    )  # fmt: skip
    choose_gamma: bool = setting(
        False, switch, "the policy takes the discount that scores best, and not always --gamma",
        Condition("with --extra-gammas", lambda s: bool(s.extra_gammas) and Q_HEAD.holds(s)),
    )  # fmt: skip
    memoryless_head: bool = setting(
        False, switch, "learn a policy without memory too, which plays if it scores best",
        Condition(
            f"{Q_HEAD.wording} or none", lambda s: Q_HEAD.holds(s) and s.core != "none"
        ),
    )  # fmt: skip
    action_heads: str = setting(
        "joint", choice(["joint", "parts"]),
        "joint: a value for each combination of an action's parts; parts: a head for each part",
        Condition(
            f"{Q_HEAD.wording}, and without action masks",
            lambda s: Q_HEAD.holds(s) and not s.action_masks,
        ),
    )  # fmt: skip
    latent_states: int = setting(32, count(1, 512), "states of the QMDP model", QMDP)
    latent_observations: int = setting(17, count(1, 512), "observations of the QMDP model", QMDP)
    learn_model: bool = setting(
        True, switch, "train the QMDP model, first belief and first values", QMDP
    )
    planner: str = setting(
        "qmdp", choice(["qmdp", "fib"]), "qmdp, or fib: the fast informed bound", QMDP
    )
    planner_steps: int = setting(3, count(1, 1000), "rounds of value iteration", QMDP)
    planner_discount: float = setting(1.0, number(0, 1), "discount for each of those", QMDP)
