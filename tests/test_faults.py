"""One run meets each fault in turn."""

import signal
from itertools import pairwise

import pytest
from runner import alive, last_row, named, rows, running, wait_until

from drqn.common.errors import DrqnError
from drqn.distributed.worker_handle import FaultError, RestartPolicy
from drqn.runs.folder import RunFolder

FILL = 500


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("faults")
    flags = ["--num-actors", "2", "--silence-limit", "7", "--learning-starts", str(FILL)]
    with running(run_dir, *flags) as driver:
        yield driver, run_dir


def strike(run, title, number=signal.SIGKILL):
    """The last row before a fault, and the rows from there until all roles are at work again."""
    driver, run_dir = run
    earlier = rows(run_dir)
    named(driver, title)[0].send_signal(number)

    def recovered():
        assert driver.poll() is None
        since = [row for row in rows(run_dir) if row["faults"] > earlier[-1]["faults"]]
        return any(row["live_actors"] == 2 and row["td_loss"] for row in since[3:])

    wait_until(recovered, 90)
    return earlier[-1], rows(run_dir)[len(earlier) :]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_an_actor_is_replaced_while_training_goes_on(run, number):
    _, since = strike(run, "ray::ActorWorker", number)
    assert any(row["live_actors"] == 1 and row["td_loss"] for row in since)
    wait_until(lambda: len(named(run[0], "ray::ActorWorker")) == 2, 15)  # Ray's kill takes a while


@pytest.mark.parametrize("title", ["ray::LearnerWorker", "ray::ReplayWorker"])
def test_the_learner_and_the_server_come_back_to_the_same_replay(run, title):
    before, since = strike(run, title)
    assert since[-1]["stored_steps"] > before["stored_steps"]
    assert since[-1]["stored_steps"] > 0.5 * since[-1]["env_steps"]


def test_redis_is_restarted_and_learning_waits_for_replay_to_refill(run):
    before, since = strike(run, "redis-server")
    after = [row for row in since if row["stored_steps"] < before["stored_steps"]]
    emptied_at = since[since.index(after[0]) - 1]["env_steps"] if after != since else 0
    learning = [row for row in after[1:] if row["td_loss"]]
    assert learning[0]["env_steps"] >= max(emptied_at, before["env_steps"]) + FILL


def test_sigterm_saves_in_time_though_the_learner_hangs_and_no_counter_went_back(run):
    driver, run_dir = run
    family = driver.children(recursive=True)
    named(driver, "ray::LearnerWorker")[0].suspend()
    driver.terminate()
    assert driver.wait(30) == -signal.SIGTERM
    wait_until(lambda: not alive(family), 10)
    saved = RunFolder(run_dir).latest_checkpoint()
    assert saved.header.progress.env_steps == last_row(run_dir)["env_steps"]
    assert saved.tensors["optimizer/projection.0.bias/step"] > 0.7 * saved.header.progress.updates
    for one, following in pairwise(rows(run_dir)):
        assert one["env_steps"] < following["env_steps"]
        assert one["updates"] <= following["updates"]
        assert one["episodes"] <= following["episodes"]


def test_faults_end_a_run_only_when_they_come_in_a_row():
    record, fault = RestartPolicy(), FaultError("It broke.", most=3)
    for worked in (0, 10, 300, 10):
        record.worked = worked
        record.record_failure(fault)
    with pytest.raises(DrqnError, match="It broke, which makes 3 faults in a row"):
        record.record_failure(fault)
