"""The one step that takes secrets out of what a worker sends to the controller, and so out of the result.

It runs in the worker, since only that process knows the secrets which a case or a test brought. A run's
evidence is not touched here: `store.evidence` redacts it in a way that regrading can undo.
"""

from __future__ import annotations

from dataclasses import replace

from pytest_plugin_eval.engine.messages import FinishRun, Message, OpenSession, StoreGradingNotes
from pytest_plugin_eval.engine.records import CaseRecord, RunRecord
from pytest_plugin_eval.host.redaction import Redactor, redact_message
from pytest_plugin_eval.results.document import CaseResult, ExampleResult, RunResult

# A case's own files may hold a credential, as a check for leaks does. Its id must stay as pytest has it.
_WRITTEN_FIELDS = {"prompt_markdown", "graders", "advisories", "reasons"}


def redacted(message: Message) -> Message:
    """A copy of the message without secrets."""
    match message:
        case OpenSession(plan):
            return replace(message, plan=replace(plan, cases=tuple(map(_redacted_case, plan.cases))))
        case FinishRun(run):
            return replace(message, run=_redacted_run(run))
        case StoreGradingNotes(slot, notes):
            redactor = Redactor()
            answers = {key: redactor.text(text) for key, text in notes.answers.items()}
            return StoreGradingNotes(slot, replace(notes, answers=answers))
    return message


def _redacted_case(case: CaseRecord) -> CaseRecord:
    written = case.description.model_dump(include=_WRITTEN_FIELDS)
    safe = redact_message(written)
    if safe == written:
        return case
    errors = []
    for error in case.load_errors:
        errors.append(error.model_copy(update={"message": redact_message(error.message)}))
    description = CaseResult.model_validate(case.description.model_dump() | safe)
    return replace(case, description=description, load_errors=tuple(errors))


def _redacted_run(run: RunRecord) -> RunRecord:
    description = RunResult.model_validate(redact_message(run.description.model_dump()))
    if run.example:
        run = replace(run, example=ExampleResult.model_validate(redact_message(run.example.model_dump())))
    failure = run.failure
    if failure:
        failure = failure.with_message(redact_message(failure.message))
    return replace(run, description=description, failure=failure)
