"""A worker gets the same from the controller in its own process and over a real execnet channel."""

import os

import execnet
import pytest
from engine_parts import BOTH_ARMS, NOW, case, ended, slot

from pytest_plugin_eval import Run
from pytest_plugin_eval.adapter.rpc import RemoteController, WorkerConnection
from pytest_plugin_eval.agent.runner import Attempt
from pytest_plugin_eval.engine import messages
from pytest_plugin_eval.engine.budget import Expense
from pytest_plugin_eval.engine.records import SessionPlan
from pytest_plugin_eval.engine.transfer import Transfer
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.store.grading_notes import GradingNotes
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.threads import in_background

A1, BASELINE = slot("a"), slot("a", arm=Arm.WITHOUT)
PATIENCE = 60  # only so that a deadlock fails the test
# The other process passes on what comes in at either of two channels, and closes one when the other ends.
RELAY = """
def join(source, target):
    def forward(item):
        if target.isclosed():
            return
        if item is None:
            target.close()
        else:
            target.send(item)
    source.setcallback(forward, endmarker=None)

for one, other in channel:
    join(one, other)
    join(other, one)
    channel.send("joined")
"""


@pytest.fixture(scope="module")
def channels():
    """Makes pairs of joined channels."""
    gateway = execnet.makegateway("popen")
    relay = gateway.remote_exec(RELAY)

    def pair():
        ends = gateway.newchannel(), gateway.newchannel()
        relay.send(ends)
        relay.receive(PATIENCE)
        return ends

    yield pair
    gateway.exit()


@pytest.fixture(params=["local", "remote"])
def connect(request, channels):
    def controller_for(session, worker):
        if request.param == "local":
            return session.controller(worker)
        ours, theirs = channels()
        WorkerConnection(ours, session.controller(worker))
        return RemoteController(theirs, on_cancel=lambda: None)

    return controller_for


def start(controller, *cases):
    assert controller.should_open()
    controller.send(messages.OpenSession(SessionPlan(cases=cases), surveys={}))


def test_two_workers_share_a_case_and_its_outcome_waits_for_both(new_session, connect):
    session = new_session()
    one, other = connect(session, "gw0"), connect(session, "gw1")
    start(one, case("a", arms=BOTH_ARMS))
    assert not other.should_open()
    assert (one.claim(A1), other.claim(A1)) == (True, False)
    assert other.spare_slot("a", of_any_case=False) == BASELINE
    assert other.claim(BASELINE)
    outcome = in_background(lambda: one.outcome("a"))
    one.send(messages.FinishRun(ended(A1)))  # a call that waits does not hold up the same worker's next
    other.send(messages.FinishRun(ended(BASELINE, passed=False)))
    assert outcome.result(PATIENCE).case.aggregates.delta == 1
    assert session.progress == [(A1, "gw0"), (BASELINE, "gw1")]


def test_a_refusal_reaches_the_worker_whole(new_session, connect):
    controller = connect(new_session(max_cost_usd=1), "gw0")
    controller.allow(Expense.RUN)
    controller.send(messages.Charge(A1, 1.0, Tokens()))
    with pytest.raises(NotMeasuredError, match="not started: the cost ceiling") as caught:
        controller.allow(Expense.RUN)
    assert caught.value.ending is Ending.COST_CEILING


def test_arms_that_different_models_answered_give_no_delta(new_session, connect):
    controller = connect(new_session(), "gw0")
    start(controller, case("a", arms=BOTH_ARMS))
    for each, model in ((A1, "one"), (BASELINE, "another")):
        assert controller.claim(each)
        controller.send(messages.FinishRun(ended(each), answered_by=model))
    outcome = controller.outcome("a")
    assert (outcome.case.status, outcome.case.aggregates.delta) == ("error", None)
    assert "compare two models" in outcome.case.reasons[0]


def test_one_worker_observes_a_first_request_for_all(new_session, connect):
    session = new_session()
    one, other = connect(session, "gw0"), connect(session, "gw1")
    assert one.first_request("key") is None
    one.send(messages.ShareFirstRequest("key", {"date": "today"}))
    assert other.first_request("key") == {"date": "today"}


def test_a_run_of_several_pieces_comes_back_whole_in_a_later_session(new_session, connect):
    big, trace = os.urandom(2 << 20), '{"type": "note", "text": "' + "x" * (3 << 19) + '"}'
    run = Run(trace=trace, files=Files.of({"big.bin": big}), started_at=NOW, fingerprint={"prompt": "p"})
    first = connect(new_session(), "gw0")
    start(first, case("a"))
    assert not Transfer(first).store(A1, Attempt(run=run))
    first.send(messages.StoreGradingNotes(A1, GradingNotes(answers={"key": "PASS"})))

    later = connect(new_session(reuse="all"), "gw0")
    start(later, case("a"))
    stored = later.find_stored(A1, Wanted(fingerprint={"prompt": "p"}))
    loaded = Transfer(later).load(stored)
    assert loaded.trace == trace
    assert loaded.files.contents(loaded.files.after["big.bin"].content) == big
    assert stored.notes.answers == {"key": "PASS"}


def test_secrets_are_taken_out_of_what_is_sent(new_session, connect, monkeypatch, tmp_path):
    secret = "sk-ant-api03-0a1b2c3d4e5f6g7h8i9j"
    monkeypatch.setenv("ANTHROPIC_API_KEY", secret)
    controller = connect(new_session(), "gw0")
    start(controller, case("a", prompt_markdown=secret))
    assert controller.claim(A1)
    Transfer(controller).store(A1, Attempt(run=Run(trace="")))
    controller.send(messages.StoreGradingNotes(A1, GradingNotes(answers={"key": f"PASS {secret}"})))
    failure = NotMeasuredError(Ending.BROKEN, f"cut short: {secret[:-4]}")
    controller.send(messages.FinishRun(ended(A1, explanation=secret, failure=failure)))
    [notes] = tmp_path.rglob("verdicts.json")
    for text in (controller.outcome("a").case.to_json(), notes.read_text()):
        assert "REDACTED" in text
        assert "0a1b2c3d4e5f" not in text


def test_a_closed_channel_ends_the_workers_run(new_session, channels):
    session = new_session()
    ours, theirs = channels()
    WorkerConnection(ours, session.controller("gw0"))
    ledger = session.open(case("a"))
    assert RemoteController(theirs, on_cancel=lambda: None).claim(A1)
    theirs.close()
    runs = in_background(lambda: ledger.wait_for_runs("a")).result(PATIENCE)
    assert runs[A1].failure.message == "worker gw0 ended during this run"


def test_a_worker_is_cancelled_when_told_and_when_the_controller_has_gone(new_session, channels):
    session, cancels = new_session(), []
    ours, theirs = channels()
    connection = WorkerConnection(ours, session.controller("gw0"))
    controller = RemoteController(theirs, on_cancel=lambda: cancels.append(True))
    assert session.open(case("a")).claim(A1, "gw1")
    connection.cancel()
    assert not controller.claim(A1)  # its reply comes after the cancel
    assert len(cancels) == 1
    waiting = in_background(lambda: controller.outcome("a"))
    ours.close()
    assert waiting.exception(PATIENCE).message == "the controller has gone"
    assert len(cancels) == 2
    with pytest.raises(NotMeasuredError, match="the controller has gone"):
        controller.claim(A1)
    session.ledger.worker_gone("gw1")  # ends the thread that was answering
