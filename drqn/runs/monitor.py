"""The driver's account of a run, from the roles' reports."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from itertools import chain
from statistics import fmean

from msgspec.structs import replace

from ..common.config.settings import Settings
from ..common.interfaces import WorkReport
from ..common.log import log_once
from ..common.policy_choice import PolicyChooser
from ..common.types import ActorReport, LearnerReport, Progress, ReplayReport, Score
from .metrics import Row

RECENT_EPISODES = 100
USUAL_METRICS = ("td_loss", "q_mean", "grad_norm")  # of updates; null until there is one
RECENT_SECONDS = 15  # over which speed and busy shares are taken
ROLES = {ActorReport: "actor", ReplayReport: "replay", LearnerReport: "learner"}


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def ratio(amount: float, per: float) -> float | None:
    return amount / per if per > 0 else None


class Monitor:
    """Keeps a run's counters from `before` on, and makes rows of metrics."""

    def __init__(
        self,
        before: Progress,
        started: float,
        recent: float = RECENT_SECONDS,
        chooser: PolicyChooser | None = None,
    ) -> None:
        self.chooser = chooser or PolicyChooser(Settings())
        self._started, self._recent = started - before.wall_seconds, recent
        self.replay, self._updates = ReplayReport(before), before.updates
        self.faults = 0  # in this call
        self._learning_rate: float | None = None
        self._scores = deque[Score](maxlen=RECENT_EPISODES)
        self._played, self._reward = 0, 0.0  # since the last row
        self._reward_mean: float | None = None
        self._first_step, self._scores_count_from = before.env_steps, math.inf
        self._actors: dict[int, ActorReport] = {}
        self._sums = defaultdict(float, dict.fromkeys(USUAL_METRICS, 0.0))  # since the last row
        self._summed = 0
        self._recent_work: deque[tuple[float, WorkReport]] = deque()
        self._counts = deque([(time.monotonic(), before.env_steps)])

    def absorb(self, reports: Iterable[WorkReport]) -> None:
        now = time.monotonic()
        for work in reports:
            self._recent_work.append((now, work))
            match report := work.report:
                case ActorReport():
                    self._actors[report.index] = report
                    self.chooser.record(report.scores)
                    self._scores += (s for s in report.scores if s.policy == self.chooser.best)
                    self._played += report.steps
                    self._reward += report.reward
                case LearnerReport():
                    self._updates, self._learning_rate = report.updates, report.learning_rate
                    for name, value in chain(*(metrics.items() for metrics in report.metrics)):
                        self._sums[name] += value
                    self._summed += len(report.metrics)
                    if report.remark:
                        log_once(report.remark)
                case ReplayReport():
                    self.replay = report
                    self._counts.append((now, report.progress.env_steps))
        self._open_scores()
        self._reward_mean = self._reward / self._played if self._played else self._reward_mean
        for recent in (self._recent_work, self._counts):
            while len(recent) > 2 and recent[0][0] < now - self._recent:
                recent.popleft()

    def forget_actor(self, index: int) -> None:
        self._actors.pop(index, None)

    def progress(self) -> Progress:
        seconds = time.monotonic() - self._started
        return replace(self.replay.progress, updates=self._updates, wall_seconds=seconds)

    def score(self) -> float | None:
        """The actors' mean score, or None while it would rest on few episodes."""
        scores = self._fair_scores()
        return _mean(score.value for score in scores) if len(scores) == RECENT_EPISODES else None

    def row(self) -> Row:
        progress, actors, busy = self.progress(), self._actors.values(), self._busy_shares()
        (then, steps_then), (now, steps_now) = self._counts[0], self._counts[-1]
        return {
            "env_steps": progress.env_steps,
            "updates": progress.updates,
            "episodes": progress.episodes,
            "wall_seconds": round(progress.wall_seconds, 2),
            "steps_per_second": ratio(steps_now - steps_then, now - then),
            "actor_return_mean": _mean(score.value for score in self._fair_scores()),
            "actor_length_mean": _mean(score.length for score in self._fair_scores()),
            "actor_reward_mean": self._reward_mean,
            "epsilon": _mean(actor.epsilon for actor in actors if actor.epsilon is not None),
            **self.chooser.metrics(),
            "learning_rate": self._learning_rate,
            **{name: ratio(total, self._summed) for name, total in self._sums.items()},
            "replay_ratio": ratio(progress.loss_steps, progress.learning_steps),
            "stored_steps": self.replay.stored_steps,
            "stored_bytes": self.replay.stored_bytes,
            "weight_lag": _mean(max(0, self._updates - a.weights_version) for a in actors),
            "live_actors": len(actors),
            "faults": self.faults,
            **{f"{role}_busy": share for role, share in busy.items()},
            "bottleneck": max(busy, key=busy.__getitem__),
        }

    def begin_next_row(self) -> None:
        self._sums.update(dict.fromkeys(self._sums, 0.0))
        self._summed = self._played = self._reward = 0

    def _open_scores(self) -> None:
        """Decides from when scores count, since the first episodes to end are the shortest.

        That is once every environment has ended one, or after twice as long as half of them took.
        """
        actors, now = self._actors.values(), self.replay.progress.env_steps
        scored, envs = sum(a.envs_scored for a in actors), sum(a.envs for a in actors)
        if scored and 2 * scored >= envs:
            wait = (now - self._first_step) * (scored < envs)
            self._scores_count_from = min(self._scores_count_from, now + wait)

    def _fair_scores(self) -> Collection[Score]:
        """The latest episodes of the policies that led at the time, once they count."""
        counts = self.replay.progress.env_steps >= self._scores_count_from
        return self._scores if counts else ()

    def _busy_shares(self) -> dict[str, float]:
        shares = {}
        for kind, role in ROLES.items():
            reports = [work for _, work in self._recent_work if isinstance(work.report, kind)]
            busy = ratio(sum(s.busy_seconds for s in reports), sum(s.seconds for s in reports))
            shares[role] = round(busy or 0.0, 3)
        return shares
