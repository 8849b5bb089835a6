"""Rows of metrics, written to metrics.jsonl and as TensorBoard events."""

import json
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from .folder import RunFolder, write_atomically

Row = dict[str, Any]

TAGS = {  # CleanRL's names, where it has one
    "actor_return_mean": "charts/episodic_return",
    "actor_length_mean": "charts/episodic_length",
    "steps_per_second": "charts/SPS",
    "epsilon": "charts/epsilon",
    "learning_rate": "charts/learning_rate",
    "td_loss": "losses/td_loss",
    "q_mean": "losses/q_values",
    "grad_norm": "losses/grad_norm",
    "replay_ratio": "replay/ratio",
    "stored_steps": "replay/stored_steps",
    "stored_bytes": "replay/stored_bytes",
    "weight_lag": "system/weight_lag",
    "actor_busy": "system/actor_busy",
    "replay_busy": "system/replay_busy",
    "learner_busy": "system/learner_busy",
}


class MetricsLog:
    """Opening it drops the rows past `env_steps`, which a resumed run is about to play again."""

    def __init__(self, folder: RunFolder, env_steps: int) -> None:
        if folder.metrics.exists():
            lines = folder.metrics.read_bytes().splitlines(keepends=True)
            kept = [line for line in lines if _is_within(line, env_steps)]
            write_atomically(folder.metrics, b"".join(kept))
        self._file = folder.metrics.open("a", encoding="utf-8", buffering=1)
        # An absolute path, so that TensorBoard cannot take a folder's name for a URL.
        self._events = EventFileWriter(str(folder.path.resolve()), flush_secs=10)
        restart = SessionLog(status=SessionLog.START)
        self._events.add_event(
            Event(wall_time=time.time(), step=env_steps + 1, session_log=restart)
        )

    def write(self, row: Row) -> None:
        self._file.write(json.dumps(row) + "\n")
        values = [
            Summary.Value(tag=tag, simple_value=row[name])
            for name, tag in TAGS.items()
            if row[name] is not None
        ]
        event = Event(wall_time=time.time(), step=row["env_steps"], summary=Summary(value=values))
        self._events.add_event(event)

    def close(self) -> None:
        self._file.close()
        self._events.close()


def _is_within(line: bytes, env_steps: int) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["env_steps"] <= env_steps
    except ValueError:  # cut short by a crash
        return False
