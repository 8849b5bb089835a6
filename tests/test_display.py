import time

from rig import small

from drqn.common.interfaces import WorkReport
from drqn.common.policy_choice import PolicyChooser
from drqn.common.types import ActorReport, LearnerReport, Progress, ReplayReport, Score
from drqn.runs.display import Display
from drqn.runs.monitor import Monitor


def monitor(actor_busy, learner_busy):
    watching = Monitor(Progress(), time.monotonic())
    watching.absorb(
        [
            WorkReport(
                ActorReport(0, [Score(1.0, 5, 0), Score(4.0, 5, 0)], 0.5, 0, envs=2, envs_scored=2),
                actor_busy,
                1.0,
            ),
            WorkReport(LearnerReport(3, [], 0.1), learner_busy, 1.0),
            WorkReport(ReplayReport(Progress(250)), 0.1, 1.0),
        ]
    )
    return watching


def test_the_busiest_role_is_the_bottleneck():
    assert monitor(0.9, 0.7).row()["bottleneck"] == "actor"
    assert monitor(0.4, 0.7).row()["bottleneck"] == "learner"


def test_the_score_does_not_fall_back_to_the_early_episodes_of_a_policy_that_takes_the_lead():
    chooser = PolicyChooser(small(extra_gammas=(0.0,), choose_gamma=True))
    watching = Monitor(Progress(), time.monotonic(), chooser=chooser)
    for first, second in [(2, 0), *6 * [(2, 9)]]:
        scores = 10 * [Score(first, 5, 0), Score(second, 5, 1)]
        watching.absorb([WorkReport(ActorReport(0, scores, 0.5, 0, envs=1, envs_scored=1), 1, 1)])
        assert watching.row()["actor_return_mean"] >= 2
    assert chooser.best == 1


def test_off_a_terminal_progress_is_a_plain_line(capsys):
    row = monitor(0.9, 0.7).row() | {"steps_per_second": 10}
    Display(small(total_steps=1000), lambda: row).close()
    assert capsys.readouterr().out == (
        " 25% | steps 250 of 1,000 | time left 0:01:15 | exploring actors' score 2.50 | "
        "epsilon 0.50 | steps/s 10 | updates 3 | bottleneck actor\n"
    )


def test_on_a_terminal_progress_is_redrawn_in_place(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    Display(small(total_steps=1000), monitor(0.9, 0.7).row).close()
    shown = capsys.readouterr().out
    assert "\x1b[2K" in shown
    assert "actor 90%, replay 10%, learner 70%" in shown
