"""Decides how a run ended.

What the model did is measured. What the API or the machine did to it is missing, and so is a run of
which Claude Code leaves us unable to tell. Nothing here goes by what the model said.
"""

from __future__ import annotations

import re

from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.host.supervisor import Exit
from pytest_plugin_eval.model.ending import (
    MALFORMED_CALLS,
    Ending,
    NotMeasuredError,
    another_model_answered,
    api_failure,
    machine_took_the_time,
)
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.pauses import SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST, is_stall

_CLAUDE_CODES_HELPERS = {"bwrap", "socat", "git", "rg", "claude"}
_ENDED_WITHOUT_CONTENT = re.compile(r"\[ede_diagnostic] result_type=assistant last_content_type=none")
_CONTEXT_IS_FULL = ("prompt_too_long", "blocking_limit")


def conclude(monitor: StreamMonitor, end: Exit) -> tuple[Ending, str | None]:
    """Return a measured ending and its error text. Any other ending raises `NotMeasuredError`."""
    if monitor.stopped_for:
        raise monitor.stopped_for
    if not (monitor.skill_was_chosen or end.timed_out):
        _check_not_interrupted(end)
    _check_requests_beside_the_agents(monitor)
    if not (monitor.skill_was_chosen or end.timed_out):
        _check_own_requests_got_content(monitor)
    _check_the_set_up(monitor, end)
    if not end.timed_out and monitor.may_owe_its_end_to_extra_time():
        raise _ended_in_extra_time(monitor)
    if monitor.skill_was_chosen:
        return Ending.SKILL_CHOSEN, None
    full_disk = monitor.disk.check()
    if full_disk:
        raise full_disk
    error: str | None
    if end.timed_out and monitor.seconds_held_open() and not monitor.answers.last_was_void:
        monitor.warnings.append(
            "a command was still running in the background, and was ended at the time limit"
        )
        ending, error = Ending.FINISHED, None
    elif end.timed_out:
        ending, error = _at_the_time_limit(monitor)
    else:
        ending, error = _at_its_own_end(monitor, end)
    if monitor.answers.reply_is_split:
        raise api_failure(None, "the API broke off in the middle of the closing reply")
    return ending, error


def left_behind(end: Exit) -> list[str]:
    """The names of the run's own processes that were still running when Claude Code exited."""
    return [name for name in end.survivors if name not in _CLAUDE_CODES_HELPERS]


def _check_not_interrupted(end: Exit) -> None:
    if end.returncode is None:
        raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
    if end.returncode < 0 or end.returncode in (130, 143):
        number = abs(end.returncode) % 128
        raise NotMeasuredError(Ending.INTERRUPTED, f"Claude Code was ended by signal {number}")


def _check_the_set_up(monitor: StreamMonitor, end: Exit) -> None:
    """Raise if a command of the case or a hook could not run."""
    was_killed = monitor.skill_was_chosen or end.timed_out
    failure = monitor.commands.check(was_killed=was_killed)
    if not monitor.skill_was_chosen:  # else the hook came after the choice
        failure = failure or monitor.hooks.failure or monitor.hooks.timed_out_under_load
    if failure:
        raise failure


def _check_requests_beside_the_agents(monitor: StreamMonitor) -> None:
    """Raise if the API failed a subagent, a hook or a summary. The agent had to go on without it."""
    failure = monitor.log.side_failure(run_has_ended=True) or monitor.subagents.outage()
    if failure:
        raise failure
    if monitor.subagents.one_ended_without_content and not _model_chose_silence(monitor):
        raise api_failure(None, "the API's last answer to a subagent was empty")
    fault = monitor.bodies.fault_in_side_answers()
    if fault:
        raise api_failure(None, fault)
    switched_to = monitor.subagents.other_model(monitor.model, monitor.answers.models)
    if switched_to:
        raise another_model_answered(f"a subagent was switched to {switched_to}")
    was_cut = monitor.log.cut_answers > monitor.answers.cuts or monitor.bodies.has_unfinished_side_answer()
    if was_cut and not (monitor.skill_was_chosen or monitor.answers.is_streaming):
        raise api_failure(None, "the API broke off an answer to a subagent, a hook or a tool")


def _check_own_requests_got_content(monitor: StreamMonitor) -> None:
    """Claude Code logs no error for an empty answer, and goes on as if the model had given no verdict."""
    answered = monitor.bodies.own_answers()
    due = monitor.log.own_answers_due - monitor.log.hook_verdicts
    if answered is not None and answered < due and not _model_chose_silence(monitor):
        raise api_failure(None, "the API's answer to a hook, a tool or compaction was empty")


def _model_chose_silence(monitor: StreamMonitor) -> bool:
    """A model that has nothing to add still uses tokens, which show only in the run's total.

    So do those of an agent hook's verdict. After one, nothing tells.
    """
    _, tokens = monitor.usage.total()
    return not monitor.log.hook_verdicts and tokens.output > monitor.bodies.output_tokens()


def _ended_in_extra_time(monitor: StreamMonitor) -> NotMeasuredError:
    """Nothing tells whether the run would have met its limit on a better day."""
    late = f"ended after its {monitor.job.case.timeout_seconds}s"
    if monitor.rate_limit.seconds_of_exchange() or monitor.seconds_lost_to_api():
        message = f"{late}, in time that it was given for waiting on the API; run it again"
        return NotMeasuredError(Ending.API_ERROR, message)
    return machine_took_the_time(late)


def _at_its_own_end(monitor: StreamMonitor, end: Exit) -> tuple[Ending, str | None]:
    """Decide the ending of a run whose process ended by itself."""
    survivors = left_behind(end)
    if survivors:
        monitor.warnings.append(f"ended processes that the run left behind: {', '.join(survivors)}")
    result = monitor.result
    said = "; ".join(map(str, field_of(result, "errors", list))) or str(result.get("result") or end.stderr)
    error = f"exit {end.returncode}: {said[:1000]}"
    if result.get("subtype") == "error_max_turns":
        if monitor.answers.calls_were_cut:
            raise api_failure(
                None, "the API broke off a turn's tool calls, and the run then ran out of turns"
            )
        return Ending.TURN_LIMIT, error
    if result.get("is_error") and result.get("subtype") == "success":
        return _reported_as_api_error(monitor, error), error
    if _ENDED_WITHOUT_CONTENT.match(said) and result.get("subtype") == "error_during_execution":
        raise api_failure(None, "the API's answer was empty")
    if end.returncode or not result or result.get("is_error"):
        raise NotMeasuredError(Ending.BROKEN, error)
    if monitor.was_answered and not monitor.answers.last_was_void:
        return Ending.FINISHED, None
    if monitor.answers.was_asked:
        raise api_failure(None, "the API's answer was empty")
    if monitor.had_earlier_answer:
        return Ending.FINISHED, None
    return Ending.NO_MODEL_TURN, None


def _reported_as_api_error(monitor: StreamMonitor, error: str) -> Ending:
    """Tell the model's own doing from an outage. Claude Code reports both as an API error."""
    result = monitor.result
    if result.get("api_error") == "max_output_tokens":
        return Ending.OUTPUT_LIMIT
    if result.get("api_error") == MALFORMED_CALLS:
        return Ending.MALFORMED_CALL
    if result.get("stop_reason") == "refusal":
        return Ending.REFUSED
    if result.get("terminal_reason") in _CONTEXT_IS_FULL:
        if monitor.answers.turns or monitor.had_earlier_answer:
            return Ending.CONTEXT_LIMIT
        raise NotMeasuredError(Ending.BROKEN, error)  # the case's own input is too long
    monitor.waits.unreachable = result.get("api_error") == "connection_failed"
    case_model = monitor.job.case.model
    is_of_the_case = case_model is not None and case_model == monitor.job.model
    raise api_failure(
        field_of(result, "api_error_status", int) or None,
        error,
        code=field_of(result, "api_error_code", str) or field_of(result, "api_error", str),
        model_is_shared=not (is_of_the_case or monitor.job.main_agent or monitor.may_have_own_model()),
    )


def _at_the_time_limit(monitor: StreamMonitor) -> tuple[Ending, str]:
    """Decide the ending of a run that ran out of time. It is measured only if the model used that time."""
    limit = monitor.job.case.timeout_seconds
    error = f"timed out after {limit}s"
    cause = _how_the_api_took_the_time(monitor)
    if cause:
        raise NotMeasuredError(Ending.API_ERROR, f"{error} {cause}")
    if monitor.processors.held_up(monitor.exchange_began):
        raise machine_took_the_time(error)
    if monitor.answers.turns or monitor.answers.has_begun or monitor.log.subagent_was_answered:
        return Ending.TIME_LIMIT, error
    if monitor.hooks.running:
        running = ", ".join(monitor.hooks.running.values())
        raise NotMeasuredError(
            Ending.BROKEN, f"{error} with a hook still running ({running}) and no model turn"
        )
    raise NotMeasuredError(Ending.API_ERROR, f"{error} with no answer from the model")


def _how_the_api_took_the_time(monitor: StreamMonitor) -> str | None:
    """Say how the API used up the run's time, if it did."""
    waits, log = monitor.waits, monitor.log
    if waits.pending_retry is not None:
        status = field_of(waits.pending_retry, "error_status", int)
        if status:
            return f"while retrying the API (status {status})"
        return "while retrying the API"
    if log.retrying():
        return f"while {log.retrying()} was retrying the API"
    who, seconds = monitor.silence
    if is_stall(seconds):
        return f"with no answer from the model for {seconds:.0f}s, which {who} was waiting for"
    if log.stalled_in_this_turn or (log.ever_stalled and monitor.subagents.running):
        return "after the API stalled in the middle of an answer"
    if monitor.rate_limit.are_estimated:
        return (
            "after waiting on the API's rate limit (status 429) for a time that Claude Code does not report"
        )
    if any(stall.end >= monitor.silences.looked_at for stall in monitor.stalls_of_others()):
        return "with no sign that the API was still writing its answer to a subagent, a hook or a tool"
    lost = monitor.seconds_lost_to_api()
    if lost > monitor.job.case.timeout_seconds * SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST:
        return f"of which {lost:.0f}s went on retrying the API or waiting for it"
    return None
