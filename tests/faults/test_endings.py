"""With the real Claude Code: what the model did is measured, and what the API did to it is missing."""

import contextlib
import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fault_suites import BAD_KEY, OVERLOADED, RATE_LIMITED, RESET, UNKNOWN_MODEL, in_turn
from harness import CLAUDE, HANG, Played, needs, needs_sandbox, streamed

from pytest_plugin_eval import call, say
from pytest_plugin_eval.agent import launch
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.stream import failed_requests
from pytest_plugin_eval.commands.outage_probes import network_signs, outage_signs
from pytest_plugin_eval.host import live_input
from pytest_plugin_eval.host.api_bodies import ApiBodies
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.model import pauses
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.grants import Rule, resolve_grants
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.scripted.api import Failure, Reply
from pytest_plugin_eval.scripted.replies import refusal, thinking

OPUS = "claude-opus-5-6"
LOOK = call("Glob", pattern="*")
FORK = call("Skill", skill="demo:fork")
SEARCH = call("WebSearch", query="greetings")
OUT_OF_TOKENS = streamed("and so on", stop_reason="max_tokens")
EMPTY = Reply(blocks=[])
NO_MESSAGE = Failure(status=200)  # as a gateway's page of maintenance
GARBLED_CALL = streamed("Let me look.", stop_reason="tool_use")
BROKEN_OFF = streamed(say("The first half") + say("and the second"), cut_by=OVERLOADED)
TOO_LONG = Failure(
    status=400, type="invalid_request_error", message="prompt is too long: 9 tokens > 8 maximum"
)
TOO_LONG_FOR_A_PROVIDER = replace(TOO_LONG, message="Input is too long for requested model.")
SPEND_CAP = replace(RATE_LIMITED, details={"error_code": "enforced_spend_limit_reached"})
ENDLESS_THOUGHT = Reply(blocks=[thinking(6000)], input_tokens=1000, output_tokens=9000, pause_seconds=0.1)


def delegate(prompt="<sub>", background=False, **more):
    return call("Agent", description="Review", prompt=prompt, run_in_background=background, **more)


def hook(event, kind="prompt", **settings):
    return {event: [{"hooks": [{"type": kind, "prompt": "<side> $ARGUMENTS", **settings}]}]}


def only_opus_refuses(request):
    return refusal("cyber") if request.body["model"] == OPUS else "hello"


@pytest.fixture
def attempt(project, model, monkeypatch):
    """Makes one run. `main`, `sub`, `deep` and `side` are the replies to each kind of asker."""
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    project.markdown("skills/fork/SKILL.md", {"description": "Forks", "context": "fork"}, "<sub>")
    plugin = Plugin(name="demo", path=project.root)
    project.markdown("commands/quick.md", {"description": "Is quick", "model": "sonnet"}, "Hurry.")
    project.markdown("agents/big.md", {"name": "big", "description": "Is big", "model": "sonnet"}, "Think.")
    evals = project.root / "evals"
    grants = resolve_grants(["Glob", "Agent", "Skill"], [Rule("WebSearch")], ())

    def make(main, *, sub="fine", deep="fine", side='{"ok": true}', hooks=None, retries=0, **fields):
        def respond(request):
            reply = main
            if "<side>" in request.opening or request.tools in ([], ["web_search"]):
                reply = side
            elif "<deep>" in request.opening:
                reply = deep
            elif "<sub>" in request.opening:
                reply = sub
            return reply(request) if callable(reply) else reply

        model.agent = model.judge = respond
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", str(retries))
        project.write("hooks/hooks.json", {"hooks": hooks or {}})
        case = Case(
            name="a",
            suite=Suite(root=project.root, eval_dir=evals, plugin=plugin),
            file=evals / "a" / "prompt.md",
            source="python",
            plugins=(plugin,),
            **{"prompt": "Begin.", **fields},
        )
        script = Played(turns=[], model=model)
        job = Job(
            case=case,
            grants=grants,
            plugins=(plugin,),
            plugin_hashes=("",),
            model=OPUS,
            source=ScriptedModel(script),
        )
        return runner.run_free(job)

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        yield make


MEASURED = {
    "out of tokens": (Ending.OUTPUT_LIMIT, {"main": OUT_OF_TOKENS}),
    "calls that do not parse": (Ending.MALFORMED_CALL, {"main": GARBLED_CALL}),
    "a subagent's garbled calls": (Ending.FINISHED, {"main": [delegate(), "hello"], "sub": GARBLED_CALL}),
    "a refusal": (Ending.REFUSED, {"main": refusal()}),
    "a refusal that another model would answer": (Ending.REFUSED, {"main": only_opus_refuses}),
    "a full context": (Ending.CONTEXT_LIMIT, {"main": [LOOK, TOO_LONG]}),
    "a full context, in a provider's words": (
        Ending.CONTEXT_LIMIT,
        {
            "main": lambda request: LOOK if len(request.body["messages"]) < 6 else TOO_LONG_FOR_A_PROVIDER,
            "side": TOO_LONG_FOR_A_PROVIDER,
        },
    ),
    "nothing to add after a tool": (Ending.FINISHED, {"main": [LOOK, replace(EMPTY, output_tokens=3)]}),
    "a subagent with nothing to add": (
        Ending.FINISHED,
        {"main": [delegate(), "hello"], "sub": [LOOK, replace(EMPTY, output_tokens=3)]},
    ),
    "a subagent that writes of an API error": (
        Ending.FINISHED,
        {"main": [delegate(), "hello"], "sub": "API error: HTTP 401 (error type server_error)"},
    ),
    "a subagent out of tokens": (Ending.FINISHED, {"main": [delegate(), "hello"], "sub": OUT_OF_TOKENS}),
    "a subagent that refuses": (Ending.FINISHED, {"main": [delegate(), "hello"], "sub": only_opus_refuses}),
    "a subagent with a full context": (Ending.FINISHED, {"main": [delegate(), "hello"], "sub": TOO_LONG}),
    "a command that only forks": (Ending.FINISHED, {"main": "unasked", "prompt": "/demo:fork"}),
    "a hook's model that talks nonsense": (
        Ending.FINISHED,
        {"main": "hello", "side": "Hm.", "hooks": hook("Stop")},
    ),
}


@pytest.mark.parametrize(("ending", "play"), MEASURED.values(), ids=MEASURED)
def test_what_the_model_did_is_measured_and_not_made_again(attempt, model, ending, play):
    made = attempt(**play)

    assert (made.run.ending, made.failure, made.worth_repeating) == (ending, None, False)
    assert {request.body["model"] for request in model.agent_requests} == {OPUS}


MISSING = {
    "an empty first answer": ("answer was empty", {"main": EMPTY}),
    "an answer without a token, after a tool": ("answer was empty", {"main": [LOOK, EMPTY]}),
    "a subagent's empty second answer": ("was empty", {"main": [delegate(), "hello"], "sub": [LOOK, EMPTY]}),
    "a subagent's answer with no stop reason": (
        "broke off",
        {"main": [delegate(), "hello"], "sub": streamed("Half", stop_reason="")},
    ),
    "a gateway's fallback for a subagent": (
        "switched to claude-haiku-4-5",
        {"main": [delegate(), "hello"], "sub": streamed("fine", model="claude-haiku-4-5")},
    ),
    "a gateway's fallback": ("another model", {"main": [LOOK, streamed("hello", model="claude-haiku-4-5")]}),
    "a gateway's fallback for an agent with its own model": (
        "switched to claude-haiku-4-5",
        {
            "main": [delegate(subagent_type="demo:big"), "hello"],
            "sub": streamed("ok", model="claude-haiku-4-5"),
        },
    ),
    "a command's unknown model": ("model", {"main": UNKNOWN_MODEL, "prompt": "/demo:quick"}),
    "a limit on requests": (
        "concurrent",
        {"main": replace(RATE_LIMITED, message="You have reached your concurrent request limit.")},
    ),
    "an error in mid-stream": ("mid-response", {"main": BROKEN_OFF}),
    "a background subagent": (
        "529",
        {"main": [delegate(background=True), "hello"], "sub": [LOOK, OVERLOADED]},
    ),
    "a nested subagent": (
        "a subagent failed",
        {"main": [delegate(), "hello"], "sub": [delegate("<deep>"), "fine"], "deep": RESET},
    ),
    "a subagent's empty answer": ("a subagent failed", {"main": [delegate(), "hello"], "sub": EMPTY}),
    "a subagent's unknown model": (
        "a subagent failed",
        {"main": [delegate(), "hello"], "sub": UNKNOWN_MODEL},
    ),
    "a forked skill": ("529", {"main": [FORK, "hello"], "sub": OVERLOADED}),
    "a forked command": ("529", {"main": "unasked", "sub": OVERLOADED, "prompt": "/demo:fork"}),
    "a hook on the prompt": (
        "a hook",
        {"main": "hello", "side": OVERLOADED, "hooks": hook("UserPromptSubmit")},
    ),
    "a hook after a tool": ("a hook", {"main": [LOOK, "hello"], "side": RESET, "hooks": hook("PostToolUse")}),
    "a hook's empty answer": ("a hook", {"main": "hello", "side": EMPTY, "hooks": hook("Stop")}),
    "an agent hook": (
        "529",
        {"main": [LOOK, "hello"], "side": OVERLOADED, "hooks": hook("PreToolUse", "agent")},
    ),
    "an agent hook that hangs": (
        "a hook",
        {"main": "hello", "side": HANG, "hooks": hook("Stop", "agent", timeout=1)},
    ),
    "an agent hook that is rate limited until its timeout": (
        "a hook",
        {"main": "hello", "side": RATE_LIMITED, "retries": 10, "hooks": hook("Stop", "agent", timeout=1)},
    ),
    "a prompt hook that is rate limited until its timeout": (
        "a hook",
        {"main": "hello", "side": RATE_LIMITED, "retries": 10, "hooks": hook("Stop", timeout=1)},
    ),
    "a web search": ("WebSearch", {"main": [SEARCH, "hello"], "side": OVERLOADED}),
    "a web search in mid-stream": ("broke off", {"main": [SEARCH, "hello"], "side": BROKEN_OFF}),
}


@pytest.mark.parametrize(("cause", "play"), MISSING.values(), ids=MISSING)
def test_an_outage_anywhere_in_a_run_makes_it_missing(attempt, cause, play):
    made = attempt(**play)

    assert (made.run.ending, made.failure.stops_suite) == (Ending.API_ERROR, False)
    assert cause in made.run.error


def test_a_command_that_was_typed_may_choose_its_model(attempt, model):
    made = attempt("hello", prompt="/demo:quick")

    assert (made.run.ending, made.failure) == (Ending.FINISHED, None)
    assert "sonnet" in model.agent_requests[-1].body["model"]


def empty_unless_streamed(request):
    return streamed("Half", cut_by=OVERLOADED) if request.body.get("stream") else EMPTY


@pytest.mark.parametrize("reply", [streamed("", output_tokens=0), empty_unless_streamed])
def test_an_answer_without_content_or_tokens_is_missing_in_any_form(attempt, model, reply):
    model.thinks = False

    made = attempt(reply, retries=1)

    assert made.run.ending is Ending.API_ERROR
    assert "answer was empty" in made.run.error


def asking_aside(asker, answer):
    """The arguments of a run in which Claude Code makes a request of its own, and gets this answer."""
    if asker == "compaction":
        return {"main": in_turn(LOOK, LOOK, LOOK, TOO_LONG, answer)}
    if asker == "search":
        return {"main": [SEARCH, "hello"], "side": answer}
    return {"main": [LOOK, "hello"], "side": answer, "hooks": hook("PreToolUse", asker)}


@pytest.mark.parametrize("asker", ["prompt", "agent", "search", "compaction"])
@pytest.mark.parametrize(
    ("answer", "is_measured"),
    [
        (EMPTY, False),
        (NO_MESSAGE, False),
        (streamed("Hm."), True),
        (replace(refusal(), output_tokens=3), True),
    ],
    ids=["empty", "no message", "nonsense", "refusal"],
)
def test_claude_codes_own_request_counts_only_if_a_model_answered(attempt, asker, answer, is_measured):
    run = attempt(**asking_aside(asker, answer)).run

    assert run.ending.measured is is_measured, run.error
    assert (run.ending is Ending.API_ERROR) is not is_measured


@pytest.mark.parametrize("pause", [0, 0.3])
def test_an_agent_hook_that_stops_listening_at_its_verdict_was_answered(attempt, pause):
    verdict = streamed(call("StructuredOutput", ok=False, reason="No.") + say("So."), pause_seconds=pause)

    run = attempt(**asking_aside("agent", verdict)).run

    assert (run.ending, run.tool_calls[0].is_error) == (Ending.FINISHED, True)


@pytest.mark.parametrize("tokens", [0, 100])
def test_one_verdict_of_an_agent_hook_is_an_answer_and_excuses_no_empty_one(attempt, model, tokens):
    model.thinks = False
    verdict = streamed(call("StructuredOutput", ok=True), output_tokens=tokens)
    two_calls = {"main": [LOOK, LOOK, "hello"], "hooks": hook("PreToolUse", "agent")}

    assert attempt(**two_calls, side=verdict).run.ending is Ending.FINISHED
    assert attempt(**two_calls, side=in_turn(verdict, EMPTY)).run.ending is Ending.API_ERROR


@pytest.mark.parametrize(
    "play", [{"main": [delegate(), "hello"]}, {"main": "hello", "hooks": hook("Stop")}], ids=["sub", "hook"]
)
def test_an_empty_text_without_a_token_is_no_answer(attempt, model, play):
    model.thinks = False
    blank = streamed("", output_tokens=0)

    assert "was empty" in attempt(**play, sub=blank, side=blank).run.error


@pytest.mark.parametrize(("code", "is_outage"), [("unavailable", True), ("query_too_long", False)])
def test_an_outage_of_the_search_service_is_found_in_its_answer(tmp_path, code, is_outage):
    error = {"type": "web_search_tool_result_error", "error_code": code}
    answer = {"content": [{"type": "web_search_tool_result", "content": error}], "stop_reason": "end_turn"}
    folder = tmp_path / "api-bodies"
    folder.mkdir()
    (folder / "index.jsonl").write_text('{"query_source": "web_search_tool", "response_file": "1.json"}')
    (folder / "1.json").write_text(json.dumps(answer))

    assert bool(ApiBodies(tmp_path).fault_in_side_answers()) is is_outage


def test_an_outage_during_compaction_is_missing(attempt):
    made = attempt(in_turn(LOOK, LOOK, LOOK, TOO_LONG, OVERLOADED))

    assert made.run.ending is Ending.API_ERROR
    assert "compaction got no answer from the API: 529" in made.run.error


def test_a_hook_that_gets_its_answer_at_the_second_try_is_measured(attempt, model):
    made = attempt([LOOK, "hello"], side=in_turn(OVERLOADED, '{"ok": true}'), hooks=hook("PreToolUse"))

    assert (made.run.ending, len(model.judge_requests)) == (Ending.FINISHED, 2)


def test_a_stream_that_breaks_matters_only_if_it_splits_the_closing_reply(attempt):
    harmless = attempt(in_turn(BROKEN_OFF, LOOK, "hello"), retries=2)
    split = attempt(in_turn(BROKEN_OFF, "and the second"), retries=2)

    assert (harmless.run.ending, harmless.run.last_message) == (Ending.FINISHED, "hello")
    assert (split.run.ending, split.worth_repeating) == (Ending.API_ERROR, True)


@pytest.mark.parametrize(
    ("cause", "play"),
    [
        ("spend limit", {"main": SPEND_CAP}),
        ("spend limit", {"main": [delegate(), "hello"], "sub": SPEND_CAP}),
        ("usage limits", {"main": replace(RATE_LIMITED, message="You have reached your API usage limits.")}),
        ("Budget", {"main": replace(RATE_LIMITED, message="Budget has been exceeded! Max budget: 10.0")}),
        ("disabled", {"main": replace(TOO_LONG, message="This organization has been disabled.")}),
        ("credentials", {"main": [delegate(), "hello"], "sub": BAD_KEY}),
    ],
)
def test_what_no_retry_can_mend_stops_the_suite_before_the_retries_end(attempt, model, cause, play):
    made = attempt(**play, retries=10)

    assert made.failure.stops_suite
    assert cause in made.run.error
    assert len(model.agent_requests) <= 5


def test_a_subagent_that_is_never_answered_is_missing_at_the_time_limit(attempt, monkeypatch):
    monkeypatch.setattr(pauses, "LONGEST_PAUSE_SECONDS", 1)

    made = attempt([delegate(), "hello"], sub=HANG, timeout_seconds=8)

    assert made.run.ending is Ending.API_ERROR
    assert "which a subagent was waiting for" in made.run.error


@pytest.mark.parametrize(("pause", "ending"), [(600, Ending.API_ERROR), (0.1, Ending.TIME_LIMIT)])
def test_a_subagent_in_mid_answer_at_the_time_limit_is_measured_only_if_it_was_writing(
    attempt, monkeypatch, pause, ending
):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(live_input, "time", clock)

    def answer(request):
        threading.Timer(13, setattr, (clock, "seconds", 10_000)).start()
        return replace(ENDLESS_THOUGHT, pause_seconds=pause)

    assert attempt([delegate(), "hello"], sub=answer).run.ending is ending


def test_a_first_thought_that_outlasts_the_limit_is_measured_and_costs_something(attempt):
    run = attempt(ENDLESS_THOUGHT, timeout_seconds=6).run

    assert (run.ending, run.tokens.input) == (Ending.TIME_LIMIT, 1000)
    assert run.tokens.output >= 50
    assert run.cost_usd > 0


def test_a_killed_run_costs_what_claude_code_would_have_reported(attempt):
    costly = {"output_tokens": 4000, "cache_write_tokens": 9000, "cache_read_tokens": 10_000}
    work, report = streamed(delegate(), **costly), streamed("fine", **costly)

    whole = attempt([work, EMPTY], sub=report).run
    killed = attempt([work, HANG], sub=report, timeout_seconds=8).run

    assert not any(json.loads(line)["type"] == "result" for line in killed.trace.split("\n"))
    assert killed.tokens == whole.tokens
    assert (killed.tokens.output, killed.cost_usd) == (8000, pytest.approx(whole.cost_usd))


def test_doctor_notices_a_debug_log_that_tells_nothing(monkeypatch):
    monkeypatch.setattr(DebugLog, "read", lambda log: None)

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        assert next(outage_signs(runner)) == ("an API error in a prompt hook is noticed", False)


@needs_sandbox
@needs("curl")
def test_doctor_notices_logs_that_tell_of_no_request(monkeypatch):
    monkeypatch.setattr(failed_requests, "of_http_hooks", lambda log: [])
    monkeypatch.setattr(launch, "PROXY_LOG_VARIABLE", "RENAMED")

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        assert [holds for _, holds in network_signs(runner, has_sandbox=True)] == [False, False]
