"""The real roles on a real Redis, stepped by hand."""

import uuid
from dataclasses import replace

import torch
from safetensors.torch import load, save

from drqn.actors.environments.factory import find_env
from drqn.actors.profile import profile_env
from drqn.common.config.settings import Settings
from drqn.common.networks.build import first_network
from drqn.common.networks.storage import chunk_spec
from drqn.common.networks.weights import acting_weights, host_copy
from drqn.common.types import Progress
from drqn.distributed.roles import Inline, WorkerSpec, make_actor, make_learner, make_replay_server
from drqn.distributed.runner import step_if_ready
from drqn.learner.batch_builder import BatchBuilder, chunk_ids
from drqn.replay_server.monitor import RedisMonitor
from drqn.replay_server.reader import ReplayReader
from drqn.replay_server.store import Address
from drqn.replay_server.weights import WeightPublisher

# The rig begins with a plain ResNet, and a test adds these refinements singly or all together.
PLAIN = {"resnet_int8": False, "resnet_components": 0, "resnet_channels": 0, "zero_blanks": False}
RESNET = {name: getattr(Settings, name) for name in PLAIN}
SMALL = Settings(
    **PLAIN,
    env="toy_envs:Stamped-v0",
    flicker=0.0,
    sticky=None,
    encoder="mlp",
    hidden_size=16,
    precision="fp32",
    num_actors=1,
    num_envs=4,
    batch_size=8,
    trace_length=8,
    burn_in=0,
    replay_ratio=0.0,
    learning_starts=0,
    total_steps=10**9,
    serial=True,
)


def small(**changes):
    return replace(SMALL, **changes).in_effect()


def opinionated_network(settings):
    """A new network's Q-values are all zero, which would let any two agree."""
    found = profile_env(find_env(settings.env), settings)
    network = first_network(found, settings)
    generator = torch.Generator().manual_seed(0)
    for name, weight in network.head.named_parameters():  # the qmdp core has none
        if name.endswith(("output.weight", "if_taken.weight")):
            torch.nn.init.normal_(weight, std=0.3, generator=generator)
    return network


def online_tensors(network):
    return {f"online/{name}": host_copy(value) for name, value in network.state_dict().items()}


def batch_builder(network, for_gpu=False):
    spec = chunk_spec(network.spaces, network.settings, network.core)
    return BatchBuilder(network.settings, spec, for_gpu)


class Rig:
    def __init__(self, url, replay_bytes=10**9, **changes):
        self.settings = settings = small(**changes)
        self.network = network = opinionated_network(settings)
        address = Address(url, uuid.uuid4().hex)
        factory = find_env(settings.env)
        self.spec = WorkerSpec(
            settings, factory, network.spaces, Progress(), address, "cpu", 1, replay_bytes
        )
        self.store, self.watch = self.spec.store(), RedisMonitor(address)
        self.watch.open(Progress())
        self.watch.mark_filled()
        self.server = make_replay_server(self.spec)
        self.actors = [make_actor(self.spec, index) for index in range(settings.num_actors)]
        self.reader = ReplayReader(self.store, settings, 0)
        self.builder = batch_builder(network)
        self.publish(0)

    def publish(self, version):
        parts = (save(acting_weights(self.network, trained)) for trained in (True, False))
        WeightPublisher(self.store, Inline()).publish(version, *parts)

    def learner(self):
        return make_learner(self.spec, save(online_tensors(self.network)))

    def play(self, rounds=1):
        for _ in range(rounds):
            for actor in self.actors:
                step_if_ready(actor)
                step_if_ready(self.server)

    def changed_by_learning(self):
        """The names of the weights that a few updates change."""
        learner = self.learner()
        self.play()
        for _ in range(3):
            step_if_ready(learner)
        after = load(learner.snapshot())
        before = self.network.state_dict()
        return {name for name in before if not torch.equal(before[name], after[f"online/{name}"])}

    def batch(self):
        request = self.reader.next_request()
        batch = self.builder.build(request, self.reader.fetch(chunk_ids(request)))
        self.reader.update_priorities(request, [1.0] * len(request.windows))
        step_if_ready(self.server)
        return batch


def observations(rows):
    """[T, B, ...]."""
    return rows.frames[rows.frame_index]
