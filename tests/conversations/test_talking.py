"""Conversations with the real Claude Code, through a runner and without a pytest session."""

import contextlib
import json
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from harness import CLAUDE, HANG, Played, needs_sandbox, streamed

from pytest_plugin_eval import call, say
from pytest_plugin_eval.agent.conversation import protocol
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.host import live_input
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.processor_waits import ProcessorWaits
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.grants import parse_rules, resolve_grants
from pytest_plugin_eval.model.replies import SetReply, given_replies, starts_exchange
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin import plugin_loading
from pytest_plugin_eval.scripted.api import Failure, Reply
from pytest_plugin_eval.store.evidence import Packer, named_contents, unpack

LOOK = call("Glob", pattern="*")
OVERLOADED = Failure(status=529, type="overloaded_error")
TOO_LONG = Failure(status=400, type="invalid_request_error", message="prompt is too long: 9 tokens > 8")


def asks(*questions):
    options = [{"label": label, "description": f"about {label}"} for label in ("SQLite", "Postgres")]
    listed = [
        {"question": text, "header": "h", "multiSelect": False, "options": options} for text in questions
    ]
    return call("AskUserQuestion", questions=listed)


def last_message(request):
    return json.dumps([each for each in request.body["messages"] if each["role"] == "user"][-1])


def said(run):
    return [reply.text for reply in given_replies(run.events)]


@dataclass(frozen=True)
class Served(ScriptedModel):
    """The test's model answers the agent, and the test's function plays the user."""

    def user_player(self, ask_model):
        return ask_model


@pytest.fixture
def talk(tmp_path, model, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:

        def start(agent, *replies, prompt="Begin.", plays=None, grant=(), tools=("Glob",), **fields):
            model.agent = agent
            model.forget()
            case = Case(
                name="a",
                suite=Suite(root=tmp_path, eval_dir=tmp_path / "evals", plugin=None),
                file=tmp_path / "evals/a/prompt.md",
                source="prose",
                prompt=prompt,
                replies=tuple(SetReply(each) if isinstance(each, str) else each for each in replies),
                **{"timeout_seconds": 60, "user": plays and "A developer.", **fields},
            )
            grants = resolve_grants(tools, parse_rules(grant, "grant"), ())
            job = Job(case=case, grants=grants, source=Served(Played(turns=(), model=model)))
            return runner.start(runner.prepare(job), None, plays)

        yield start


def test_each_exchange_gets_the_first_unused_reply_that_applies(talk, model):
    agent = ["Who is it for?", "Do you approve?", "Built.", "Bye."]
    run = talk(agent, SetReply("Approved.", "approve"), "Just me.", SetReply("No.", "who"), "Thanks.").run
    assert [(each.number, each.text) for each in given_replies(run.events)] == [
        (2, "Just me."),
        (1, "Approved."),
        (4, "Thanks."),
    ]
    assert "Approved." in last_message(model.agent_requests[2])
    assert (run.ending, run.last_message, run.turns, run.tokens.output) == (Ending.FINISHED, "Bye.", 4, 400)
    assert {event["type"] for event in run.events} == {"system", "assistant", "user", "result"}


def test_a_conversation_starts_with_the_request_of_a_one_message_case(talk, model):
    prompt = "é\u2028" + "long " * 40_000  # more than a pipe holds
    bodies = []
    for replies in ([], ["More."]):
        talk("ok", *replies, prompt=prompt + ".")
        bodies.append({**model.agent_requests[0].body, "metadata": None})
    assert bodies[0] == bodies[1]


def test_the_workspace_after_each_exchange_is_stored(talk):
    def write(path, content):
        return call("Write", file_path=path, content=content)

    agent = [
        write("plan.md", "draft"),
        "Fine?",
        "Sure?",
        write("plan.md", "final"),
        write("app.py", "x"),
        "Ok",
    ]
    run = talk(agent, "Yes.", "Yes!", grant=["Write"]).run
    packed = Packer().pack(run)

    def contents(content_hash):
        return packed.contents[content_hash]()

    assert named_contents(packed.record, contents) == packed.contents.keys()
    files = unpack(json.loads(json.dumps(packed.record)), packed.trace, contents).files
    exchanges = [files.of_exchange(index) for index in range(3)]
    assert [(each.created, each.changed) for each in exchanges] == [
        (["plan.md"], []),
        ([], []),
        (["app.py"], ["plan.md"]),
    ]
    assert [each.read("plan.md") for each in exchanges] == [b"draft", b"draft", b"final"]


@pytest.mark.parametrize(
    ("second", "fields", "ending"),
    [
        (OVERLOADED, {}, Ending.API_ERROR),
        (Reply(blocks=[]), {}, Ending.API_ERROR),
        (streamed(say("One half") + say("and"), cut_by=OVERLOADED), {}, Ending.API_ERROR),
        (LOOK, {"max_turns": 2}, Ending.TURN_LIMIT),
        (TOO_LONG, {}, Ending.CONTEXT_LIMIT),
    ],
    ids=["overloaded", "empty", "broken off", "busy", "too long"],
)
def test_a_later_exchange_ends_as_a_first_one_would_and_gets_no_reply(talk, second, fields, ending):
    run = talk(["Fine?", second], "Yes.", "Never sent.", **fields).run
    assert (run.ending, said(run)) == (ending, ["Yes."])
    assert run.cost_usd > 0


@pytest.fixture
def clock(monkeypatch):
    """The clock of the time limit. It moves only when the test adds to `seconds`."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(live_input, "time", clock)
    # These go by the real clock, so on a busy machine they would decide.
    monkeypatch.setattr(ProcessorWaits, "held_up", lambda self, since: False)
    monkeypatch.setattr(StreamMonitor, "may_owe_its_end_to_extra_time", lambda self: False)
    return clock


@pytest.mark.parametrize(
    ("second", "ending"),
    [(HANG, Ending.API_ERROR), (streamed("so", pause_seconds=600), Ending.TIME_LIMIT)],
    ids=["silent", "writing"],
)
def test_a_later_exchange_out_of_time_is_measured_only_if_the_model_was_at_work(talk, clock, second, ending):
    def agent(request):
        if request.replies_so_far == 0:
            return "Fine?"
        threading.Timer(1, setattr, (clock, "seconds", 10)).start()
        return second

    run = talk(agent, "Yes.", "Never sent.", timeout_seconds=1).run
    assert (run.ending, said(run)) == (ending, ["Yes."])


def test_each_exchange_has_the_whole_limits_and_the_users_time_is_free(talk, clock):
    def slow_user(request):
        clock.seconds += 1000
        return ["SQLite", "Again.", "DONE"][request.number]

    def slow_agent(request):
        clock.seconds += 25
        return [asks("Which?"), "Fine?", LOOK, "Ok."]

    tools = ["Glob", "AskUserQuestion"]
    run = talk(slow_agent, plays=slow_user, tools=tools, max_turns=2, timeout_seconds=60).run
    assert (run.ending, run.turns, said(run)) == (Ending.FINISHED, 4, ["SQLite", "Again."])


def test_a_reply_may_be_a_command_and_clearing_loses_no_cost(talk):
    one = talk("ok").run
    run = talk("ok", "/clear", "Again.", "/cost").run
    assert (run.ending, said(run)) == (Ending.FINISHED, ["/clear", "Again.", "/cost"])
    assert (run.cost_usd, run.tokens) == (pytest.approx(2 * one.cost_usd), one.tokens + one.tokens)


def test_no_reply_loosens_the_permissions(talk):
    write = call("Write", file_path="b.txt", content="x")
    agent = lambda request: write if "Write it." in last_message(request) else "ok"  # noqa: E731
    run = talk(agent, "/config permissionMode=acceptEdits", "Write it.", grant=["Write(a.txt)"]).run
    assert ([each.is_error for each in run.tool_calls], run.created_files) == ([True], [])


def test_the_played_user_follows_the_set_replies_and_sees_only_text(talk, model):
    requests = []

    def plays(request):
        requests.append(request)
        return "/cost"

    agent = [say("Looking.") + call("Glob", pattern="hidden*"), "First?", "Second?", "Third?"]
    run = talk(agent, "Set.", plays=plays, max_replies=2).run
    assert said(run) == ["Set.", "/cost", "/cost"]
    assert "/cost" in last_message(model.agent_requests[-1])  # as text; a command would ask no model
    assert "A developer." in requests[0].system
    texts = [json.loads(line)["text"] for line in requests[0].text.split("\n")]
    assert texts == ["Begin.", "Looking.", "First?", "Set.", "Second?"]
    assert (run.ending, run.warnings) == (Ending.FINISHED, ("the played user had reached max_replies (2)",))


@pytest.mark.parametrize("first", ["Fine?", asks("Which?")], ids=["message", "question"])
def test_an_outage_of_the_played_user_is_a_missing_run_that_is_not_made_again(talk, model, first):
    def plays(request):
        raise NotMeasuredError(Ending.JUDGE_ERROR, "overloaded", transient=True)

    attempt = talk([first, "Went on."], plays=plays, tools=["AskUserQuestion"])
    assert (attempt.run.ending, attempt.worth_repeating) == (Ending.API_ERROR, False)
    assert attempt.run.error == "the played user could not reply: overloaded"
    assert (len(model.agent_requests), attempt.run.tokens.input) == (1, 1000)


def test_questions_are_answered_by_the_same_user_and_an_unanswered_one_ends_the_run(talk, model):
    outside = call("Read", file_path="/etc/hostname")
    agent = [asks("Which colour?", "Which store?", "Which size?"), outside, "Fine?", asks("Sure?"), "Never."]
    replies = [SetReply("SQLite", "store"), SetReply("Red", "colour"), SetReply("Yes.", "Fine")]
    run = talk(agent, *replies, SetReply("Unsent.", "^$"), tools=["AskUserQuestion", "Read"]).run
    assert [(each.question, each.text) for each in given_replies(run.events)] == [
        ("Which colour?", "Red"),
        ("Which store?", "SQLite"),
        (None, "Yes."),
    ]
    seen = last_message(model.agent_requests[1])
    assert r"\"Which store?\"=\"SQLite\"" in seen
    assert '"is_error": true' not in seen
    assert "the user had no answer to: Which size?" in run.warnings
    assert "denied" in run.tool_calls[1].result
    assert (run.ending, len(model.agent_requests), len(run.files.between)) == (Ending.FINISHED, 4, 1)
    assert "the user had no answer to: Sure?" in run.warnings


@pytest.fixture
def with_hooks(monkeypatch):
    """Gives runs a command hook with no matcher for each of these events."""

    def add(**commands):
        hooks = {name: [{"hooks": [{"type": "command", "command": line}]}] for name, line in commands.items()}
        monkeypatch.setattr(plugin_loading, "install", lambda *arguments: {"hooks": hooks})

    return add


def test_an_answer_reaches_hooks_as_a_persons_does(talk, with_hooks):
    with_hooks(PostToolUse="cat > answered.json", PostToolUseFailure="touch failed")
    run = talk([asks("Which?"), "Ok."], "SQLite", tools=["AskUserQuestion"]).run
    assert run.created_files == ["answered.json"]
    assert json.loads(run.read_bytes("answered.json"))["tool_response"]["answers"] == {"Which?": "SQLite"}


def test_a_question_that_a_hook_refuses_uses_up_no_reply(talk, with_hooks):
    with_hooks(PreToolUse="echo Ask in text. >&2; exit 2")
    run = talk([asks("Which?"), "Which?", "Ok."], "SQLite", tools=["AskUserQuestion"]).run
    assert [(each.question, each.text) for each in given_replies(run.events)] == [(None, "SQLite")]
    assert (run.ending, run.tool_calls[0].denied) == (Ending.FINISHED, True)


def test_a_question_that_cannot_go_as_with_a_person_gives_no_score(talk, with_hooks, monkeypatch):
    def error():
        return str(talk([asks("Which?"), "Ok."], "SQLite", tools=["AskUserQuestion"]).failure)

    output = {"hookEventName": "PreToolUse", "updatedInput": {"questions": []}}
    with_hooks(PreToolUse=f"echo '{json.dumps({'hookSpecificOutput': output})}'")
    assert "hook rewrites or settles the question" in error()
    with_hooks()
    monkeypatch.setattr(protocol, "ask_the_user", lambda request: protocol._response(request, {}))
    assert "does not let a run's user answer" in error()


@pytest.mark.parametrize(
    ("replies", "tools", "offered"),
    [([], ["AskUserQuestion"], []), (["a"], [], []), (["a"], ["AskUserQuestion"], ["AskUserQuestion"])],
)
def test_only_a_conversation_that_lists_it_is_offered_questions(talk, replies, tools, offered):
    run = talk("ok", *replies, tools=tools, grant=["ExitPlanMode"]).run
    start = next(event for event in run.events if event.get("subtype") == "init")
    assert [tool for tool in start["tools"] if "Question" in tool or "PlanMode" in tool] == offered


def test_the_reply_waits_for_a_background_agent(talk):
    def agent(request):
        if "<sub>" in request.opening:
            return streamed("found", delay_seconds=0.5)
        return [
            call("Agent", description="d", prompt="<sub>", run_in_background=True),
            "Wait.",
            "Ready?",
            "Ok",
        ]

    run = talk(agent, SetReply("Go.", "Ready"), tools=["Agent"]).run
    assert (run.ending, said(run), run.last_message) == (Ending.FINISHED, ["Go."], "Ok")


@needs_sandbox
def test_a_turn_that_a_background_command_starts_is_not_taken_for_the_answer(talk):
    woke_up = threading.Event()

    def agent(request):
        if "task-notification" in last_message(request):
            woke_up.set()
            return "It ended."
        return [call("Bash", command="sleep 1", run_in_background=True), "Started.", "", "Answer."]

    def plays(request):
        assert woke_up.wait(30)
        return "DONE" if "Answer." in request.text else "Go on."

    run = talk(agent, plays=plays, grant=["Bash"]).run
    assert (run.ending, said(run), run.last_message) == (Ending.FINISHED, ["Go on."], "Answer.")
    start = next(index for index, event in enumerate(run.events) if starts_exchange(event))
    assert "It ended." in json.dumps(run.events[:start])


@needs_sandbox
def test_a_background_command_that_churns_files_outlives_the_snapshots(talk):
    churn = "until [ -e stop ]; do touch t{1..200}; rm t{1..200}; done; touch ended"
    wait = call("Bash", command="until [ -e t1 ]; do :; done")
    agent = [call("Bash", command=churn, run_in_background=True), wait, "1?", "2?", "3?"]
    agent += [call("Bash", command="touch stop; until [ -e ended ]; do sleep 0.05; done"), "Ok."]
    run = talk(agent, "a", "b", "c", grant=["Bash"]).run
    assert (run.ending, run.created_files) == (Ending.FINISHED, ["ended", "stop"])
    assert all(path.startswith("t") for between in run.files.between for path in between)
