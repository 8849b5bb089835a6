"""Rows of metrics, written to metrics.jsonl and as TensorBoard events."""

import json
import time
from contextlib import suppress
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from .folder import METRICS, RunFolder, write_atomically

Row = dict[str, Any]

UNTAGGED = ("env_steps", "updates", "episodes", "wall_seconds", "faults", "bottleneck")
TAGS = {  # CleanRL's names, where it has one. A loss's own metrics go under losses/.
    "actor_return_mean": "charts/episodic_return",
    "actor_length_mean": "charts/episodic_length",
    "actor_reward_mean": "charts/reward_per_step",
    "steps_per_second": "charts/SPS",
    "epsilon": "charts/epsilon",
    "learning_rate": "charts/learning_rate",
    "q_mean": "losses/q_values",
    "replay_ratio": "replay/ratio",
    "stored_steps": "replay/stored_steps",
    "stored_bytes": "replay/stored_bytes",
    "weight_lag": "system/weight_lag",
    "live_actors": "system/live_actors",
    "actor_busy": "system/actor_busy",
    "replay_busy": "system/replay_busy",
    "learner_busy": "system/learner_busy",
}


class AppendFile:
    """A file to append to. What a full disk refuses is kept, and written once there is room."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder, self._name, self._unwritten = folder, name, bytearray()

    def write(self, content: bytes) -> None:
        self._unwritten += content
        with suppress(OSError), (self._folder.path / self._name).open("ab", buffering=0) as file:
            del self._unwritten[: file.write(self._unwritten)]


class MetricsLog:
    """A run's log of metrics, less any rows past `env_steps`, which it is about to play again."""

    def __init__(self, folder: RunFolder, env_steps: int) -> None:
        if folder.metrics.exists():
            lines = folder.metrics.read_bytes().splitlines(keepends=True)
            write_atomically(folder.metrics, (x for x in lines if _is_within(x, env_steps)))
        self._rows = AppendFile(folder, METRICS)
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds}.{nanoseconds:09d}"
        self._events = RecordWriter(AppendFile(folder, name))
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=env_steps + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, row: Row) -> None:
        self._rows.write(json.dumps(row).encode() + b"\n")
        values = [
            Summary.Value(tag=TAGS.get(name, f"losses/{name}"), simple_value=value)
            for name, value in row.items()
            if value is not None and name not in UNTAGGED
        ]
        self._add_event(step=row["env_steps"], summary=Summary(value=values))

    def _add_event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())


def _is_within(line: bytes, env_steps: int) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["env_steps"] <= env_steps
    except ValueError:  # cut short by a crash
        return False
