"""The registry of a run's exchangeable parts. A new part is one file, and one line here.

Parts are named by import paths within drqn, so that a process loads only those that it uses.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from .errors import DrqnError

if TYPE_CHECKING:
    from .config.settings import Settings

ENCODERS = {  # --encoder
    "resnet18": "common.networks.encoders.resnet:ResNet18",
    "nature": "common.networks.encoders.nature:NatureCnn",
    "conv": "common.networks.encoders.conv:Conv",
    "mlp": "common.networks.encoders.mlp:Mlp",
}
CORES = {  # --core
    "lstm": "common.networks.cores.recurrent:Lstm",
    "gru": "common.networks.cores.recurrent:Gru",
    "lru": "common.networks.cores.linear:Lru",
    "phases": "common.networks.cores.linear:Phases",
    "attention": "common.networks.cores.attention:Attention",
    "qmdp": "common.networks.cores.qmdp:Qmdp",
    "none": "common.networks.cores.recurrent:Memoryless",
}
Q_HEADS = {  # --q-head
    "scalar": "common.networks.heads.base:Head",
    "hl-gauss": "common.networks.heads.hl_gauss:HlGaussHead",
}
Q_LOSSES = {  # --loss
    "td": "learner.losses.q_learning:QLoss",
    "munchausen": "learner.losses.munchausen:MunchausenLoss",
}
EXPLORATIONS = {  # --exploration
    "linear": "actors.exploration:LinearEpsilon",
    "ladder": "actors.exploration:EpsilonLadder",
    "falling-ladder": "actors.exploration:FallingLadder",
    "sqrt-geometric": "actors.exploration:SqrtGeometricEpsilon",
}
SAMPLERS = {  # --window-start
    "stored": "replay_server.sampling:RandomSampler",
    "zero": "replay_server.sampling:RandomSampler",
    "carried": "replay_server.sampling:SequentialSampler",
    "episode": "replay_server.sampling:EpisodeSampler",
}
# Numbers that replay holds for each action, and when. An action selector returns them as its
# `extras`, and a loss finds them in its batch's. No network sees them.
EXTRA_FIELDS: dict[str, Callable[["Settings"], bool]] = {
    "log_prob": lambda settings: settings.on_policy,
    "bonus": lambda settings: settings.shaping != "none",
}


class Algorithm(NamedTuple):
    """The import paths of the parts that make up a learning algorithm."""

    head: str
    loss: str
    selector: str
    sampler: str
    rate_limiter: str
    on_policy: bool


def _q_learning(settings: "Settings") -> Algorithm:
    return Algorithm(
        head=Q_HEADS[settings.q_head],
        loss=Q_LOSSES[settings.loss],
        selector=EXPLORATIONS[settings.exploration],
        sampler=SAMPLERS[settings.window_start],
        rate_limiter="replay_server.rate_limiter:RateLimiter",
        on_policy=False,
    )


_POLICY_GRADIENT = Algorithm(
    head="common.networks.heads.actor_critic:ActorCriticHead",
    loss="learner.losses.policy_gradient:PolicyGradientLoss",
    selector="actors.exploration:SoftmaxSelector",
    sampler="replay_server.fifo:FifoSampler",
    rate_limiter="replay_server.rate_limiter:OnPolicyLimiter",
    on_policy=True,
)
ALGORITHMS: dict[str, Callable[["Settings"], Algorithm]] = {  # --algorithm
    "q-learning": _q_learning,
    "policy-gradient": lambda _: _POLICY_GRADIENT,
    "ppo": lambda _: _POLICY_GRADIENT._replace(loss="learner.losses.policy_gradient:PpoLoss"),
}


def load_part(path: str) -> Any:
    """The class that a path in this registry names."""
    module, name = path.split(":")
    return getattr(import_module(f"..{module}", __package__), name)


def load_custom(path: str) -> Any:
    """The class or function that a user names as `module:name`."""
    module, name = path.split(":")
    if not callable(found := getattr(import_module(module), name, None)):
        raise DrqnError(f"The module {module} has no class or function {name}.")
    return found
