"""The `Controller` that does the work, in the process that holds the ledger."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import assert_never

from pytest_plugin_eval.engine import messages
from pytest_plugin_eval.engine.archive import StoredRun
from pytest_plugin_eval.engine.budget import Expense, ModelCall
from pytest_plugin_eval.engine.build_result import case_result
from pytest_plugin_eval.engine.controller import CaseOutcome, SetOutcome, SuiteOutcome
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.engine.observations import Observations
from pytest_plugin_eval.engine.records import SessionRecord
from pytest_plugin_eval.engine.redacting import redacted
from pytest_plugin_eval.engine.replay_trials import Kept, Question, ToReplay
from pytest_plugin_eval.engine.votes import vote_on_example
from pytest_plugin_eval.grading.grade import gravity
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.resurvey import Remembered
from pytest_plugin_eval.report.notes import all_runs
from pytest_plugin_eval.report.sets import rate_line, set_failure_text
from pytest_plugin_eval.report.status import Activity
from pytest_plugin_eval.report.terminal import failure_text, scores_line
from pytest_plugin_eval.results.document import CaseResult, Result
from pytest_plugin_eval.results.sets import conclude_set
from pytest_plugin_eval.store.reuse import Wanted


class LocalController:
    """Serves one worker. It has no state of its own: all workers share the ledger and the observations.

    `Controller` documents the methods.
    """

    def __init__(
        self,
        ledger: Ledger,
        observations: Observations,
        worker: str,
        build_result: Callable[[SessionRecord], Result],
    ) -> None:
        self._build_result = build_result
        self._ledger = ledger
        self._archive = ledger.archive
        self._budget = ledger.budget
        self._pace = ledger.pace
        self._observations = observations
        self._worker = worker

    def send(self, message: messages.Message) -> None:
        self.receive(redacted(message))

    def receive(self, message: messages.Message) -> None:
        """Act on a message whose sender has taken the secrets out."""
        match message:
            case messages.OpenSession():
                self._observations.surveys = message.surveys
                self._ledger.open(message.plan)
            case messages.AgentIsUp():
                self._budget.throttle.starts.leave(self._worker)
            case messages.FirstAnswer():
                earlier = self._archive.earlier()
                earlier.note_answer(message.slot, message.fingerprint, message.model, message.frame)
                self._ledger.settle(message.slot)
            case messages.Charge():
                self._budget.charge(message.slot, message.usd, message.tokens)
                self._pace.note(self._worker, Activity.RUNNING)
            case messages.KeepFolder():
                self._ledger.kept_folders[message.slot] = message.folder
            case messages.FinishRun():
                self._finish(message)
            case messages.ShareFirstRequest():
                self._observations.add_first_request(message.key, message.inputs)
            case messages.StoreContents():
                self._archive.add_contents(message.contents)
            case messages.StoreTrace():
                if message.offset == 0:
                    self._archive.begin_run(message.slot)
                self._archive.add_trace(message.slot, message.piece)
            case messages.StoreRecord():
                self._archive.add_record(message.slot, message.record, message.recordings)
                if message.record["frame"]:
                    self._ledger.settle(message.slot)
            case messages.RedactCopy():
                self._archive.redact_copy(message.slot, message.record, message.trace)
            case messages.StoreGradingNotes():
                self._archive.add_notes(message.slot, message.notes)
            case messages.StoreListings():
                self._archive.add_listings(message.listings)
            case messages.PassOver():
                self._archive.pass_over(message.slot, message.reason)
            case messages.Foresee():
                self._ledger.trials.foresee(message.cases)
            case messages.FinishReplay():
                self._budget.throttle.starts.leave(self._worker)
                self._ledger.trials.finish(message.slot, message.outcome)
            case messages.StoreReplayNotes():
                self._ledger.trials.add_notes(message.slot, message.notes)
            case _:
                assert_never(message)

    def should_open(self) -> bool:
        return self._ledger.should_open(self._worker)

    def surveys(self) -> Mapping[Path, Remembered]:
        return self._observations.surveys

    def claim(self, slot: Slot) -> bool:
        return self._ledger.claim(slot, self._worker)

    def spare_slot(self, case: str | None, *, of_any_case: bool) -> Slot | None:
        return self._ledger.spare_slot(case, of_any_case=of_any_case)

    def outcome(self, case: str) -> CaseOutcome:
        result = case_result(self._ledger.cases[case], self._ledger.wait_for_runs(case))
        explanation = ""
        if result.status != "passed":
            has_namesake = self._ledger.names[result.name] > 1
            explanation = failure_text(result, self._archive.open_run, has_namesake=has_namesake)
        return CaseOutcome(
            case=result,
            scores=scores_line(result),
            explanation=explanation,
            cut_off=self._is_cut_off([result]),
        )

    def set_outcome(self, gate: str) -> SetOutcome:
        cases = []
        for case in self._ledger.plan.cases:
            if case.description.set_id == gate:
                cases.append(case_result(case, self._ledger.wait_for_runs(case.id)))
        [planned] = [each for each in self._ledger.plan.gates if each.id == gate]
        concluded = conclude_set(planned, cases)
        assert concluded.pass_rate is not None
        explanation = ""
        if concluded.status != "passed":
            explanation = set_failure_text(concluded, cases)
        return SetOutcome(
            gate=concluded,
            rate=rate_line(concluded.pass_rate),
            explanation=explanation,
            cut_off=self._is_cut_off(cases),
        )

    def suite_outcome(self) -> SuiteOutcome:
        for case in self._ledger.cases:
            self._ledger.wait_for_runs(case)
        result = self._build_result(self._ledger.record())
        return SuiteOutcome(result=result, cut_off=self._is_cut_off(result.cases))

    def allow(self, expense: Expense) -> None:
        self._budget.allow(expense)

    def wait_for_turn(self, expense: Expense) -> None:
        self._budget.allow(expense)  # its first call can be slow, which is not the rate limit's doing
        self._pace.note_queued(self._worker)
        self._budget.wait_for_turn(self._worker, expense)
        self._pace.note(self._worker, Activity.RUNNING)
        self._budget.throttle.starts.enter(self._worker)
        self._budget.allow(expense)

    def report_refusal(self, *, may_withdraw: bool) -> bool:
        self._pace.note_refused(self._worker)
        return self._budget.throttle.see_refusal(self._worker if may_withdraw else None)

    def ask(self, call: ModelCall) -> Answer:
        if call.is_vote:
            self._pace.note(self._worker, Activity.JUDGING)
        return self._budget.ask(call)

    def example_vote(self, slot: Slot, request: JudgeRequest) -> str:
        return vote_on_example(self._archive, self._budget, slot, request)

    def judge_model(self) -> str:
        return self._budget.judge.model

    def first_request(self, key: str) -> dict[str, str] | None:
        return self._observations.first_request(key)

    def find_stored(self, slot: Slot, wanted: Wanted) -> StoredRun | None:
        if self._archive.earlier().depends_on_new_runs(slot, wanted):
            self._ledger.wait_for_first_answers(slot)
        stored = self._archive.find_stored(slot, wanted)
        if stored and slot.arm.is_baseline:
            self._ledger.settle(slot)
        return stored

    def next_replay(self, question: Question) -> ToReplay | Kept | None:
        wait = functools.partial(self._ledger.wait_for_arm, question.slot.case, Arm.WITH)
        step = self._ledger.trials.next_step(question, self._worker, wait)
        if isinstance(step, ToReplay):
            self._pace.note(self._worker, Activity.REPLAYING)
            starts = self._budget.throttle.starts
            if step.slot in self._ledger.trials.likely_redone():  # a paid run will follow
                starts.enter(self._worker)
            else:
                starts.enter_second_line(self._worker)
        else:
            self._pace.note(self._worker, Activity.RUNNING)
        return step

    def likely_redone(self) -> list[Slot]:
        return self._ledger.trials.likely_redone()

    def read_stored(self, path: str, offset: int, size: int) -> bytes:
        return self._archive.read(path, offset, size)

    def missing_contents(self, hashes: list[str]) -> list[str]:
        return self._archive.store.missing(hashes)

    def disconnect(self) -> None:
        """The worker's process has ended."""
        self._ledger.worker_gone(self._worker)
        self._budget.throttle.worker_gone(self._worker)
        self._ledger.trials.worker_gone(self._worker)

    def _is_cut_off(self, cases: Iterable[CaseResult]) -> bool:
        """Whether pytest began to stop before these cases were complete."""
        endings = {run.ending for case in cases for _, run in all_runs(case)}
        return self._ledger.halted and Ending.INTERRUPTED in endings

    def _finish(self, message: messages.FinishRun) -> None:
        run = message.run
        conflict = self._observations.model_conflict(run.slot, message.answered_by)
        case = self._ledger.cases.get(run.slot.case)
        if case and any(slot.arm.is_baseline for slot in case.selected_slots):
            frame_conflict = self._observations.frame_conflict(run.slot, message.frame)
            conflict = conflict or frame_conflict
        conflict = conflict or self._observations.version_conflict(run.slot, message.versions)
        if conflict and (run.failure is None or gravity(conflict) > gravity(run.failure)):
            run = replace(run, failure=conflict)
        self._budget.note_voters(message.voters)
        self._ledger.finish(run, unreachable=message.unreachable)
        self._budget.throttle.leave(self._worker)
