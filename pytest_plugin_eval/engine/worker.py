"""A worker's side of a run: find it stored or make it, keep it, grade it."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.agent.inputs.observation import answering_model
from pytest_plugin_eval.agent.inputs.surroundings import changed_since_named
from pytest_plugin_eval.agent.inputs.workspace_recipe import workspace_recipe
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Attempt, Prepared, Runner
from pytest_plugin_eval.agent.sandboxed_command import execute
from pytest_plugin_eval.engine.archive import Verdicts
from pytest_plugin_eval.engine.ledger import Ledger, unmeasured
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.run_inputs import RunInputs
from pytest_plugin_eval.engine.votes import Votes
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.grade import Graded, Grader, grade, gravity
from pytest_plugin_eval.grading.judge.voting import JudgeRequest, Panel, text_block
from pytest_plugin_eval.host.redaction import Redactor, SecretUnknownError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.results.document import Abort, RunResult
from pytest_plugin_eval.results.scoring import run_score
from pytest_plugin_eval.store.evidence import Packer, unpack_as_it_was
from pytest_plugin_eval.store.reuse import Wanted, may_reuse

_PIECE_BYTES = 1 << 20  # evidence travels in pieces, so the controller never holds a whole trace
_ATTEMPTS = 2
_JUDGE_DEADLINE_SECONDS = (10, 120)  # the case's own limit, within these


@dataclass(frozen=True, kw_only=True)
class Extensions:
    """What a suite's `conftest.py` adds."""

    prepare_workspace: Callable[[Path], object] = lambda workspace: None
    judge: Callable[[JudgeRequest], str | None] = lambda request: None
    # What `prepare_workspace` works from, so that a regrade can tell a change without calling it.
    workspace_hooks: Sequence[Callable[..., object]] = ()
    workspace_files: Callable[[], Files] = Files


@dataclass(frozen=True, kw_only=True)
class Obtained:
    attempt: Attempt
    verdicts: Verdicts = field(default_factory=Verdicts)
    reused: bool = False
    redacted: bool = False


class Worker:
    def __init__(self, planner: Planner, runner: Runner, ledger: Ledger) -> None:
        self._planner = planner
        self._settings = planner.settings
        self._runner = runner
        self._ledger = ledger
        self._packer = Packer()
        self._inputs = RunInputs(runner, ledger)
        self.holds_unstored_run = False

    def evaluate(
        self, plan: Plan, slot: Slot, graders: Sequence[Grader], extensions: Extensions
    ) -> tuple[Obtained, list[Graded]]:
        """Make or find the run of a slot that this worker has claimed, and grade it.

        The caller then calls `finish`, or `give_up` if this raised `NotMeasuredError`.
        """
        obtained = self.obtain(plan, slot, extensions)
        graded: list[Graded] = []
        if obtained.attempt.failure is None and not obtained.attempt.run.aborted:
            script, votes = plan.scripts.get(slot.arm), self.votes(plan, slot, obtained)

            def ask(request: JudgeRequest) -> str:
                # A hook's votes are never stored, since nothing tells us when its code has changed.
                return script.vote(request) if script else extensions.judge(request) or votes.ask(request)

            graded = grade(obtained.attempt.run, graders, lambda name: Panel(grader=name, ask=ask))
        return obtained, graded

    def give_up(self, slot: Slot, failure: NotMeasuredError) -> None:
        failure = _redacted(failure)
        self._ledger.finish(slot, unmeasured(slot, failure), failure)

    def obtain(self, plan: Plan, slot: Slot, extensions: Extensions) -> Obtained:
        try:
            job = self._planner.job(plan, slot.arm, self._runner.supervisor.folder)
            obtained = self._stored_or_fresh(plan, slot, job, extensions)
        except (UserError, OSError) as error:
            raise NotMeasuredError(Ending.BROKEN, str(error)) from None
        finally:
            self.holds_unstored_run = False
        run = replace(
            obtained.attempt.run, arm=slot.arm, executor=functools.partial(execute, self._runner, job.hidden)
        )
        return replace(obtained, attempt=replace(obtained.attempt, run=run))

    def votes(self, plan: Plan, slot: Slot, obtained: Obtained) -> Votes:
        return Votes(self._ledger, slot, obtained.verdicts, _deadline(plan))

    def ask_judge(self, slot: Slot, request: JudgeRequest) -> str:
        """A vote that belongs to no stored run."""
        budget = self._ledger.budget
        budget.grant_run(False)
        return budget.ask(slot, request.system, request.content, _JUDGE_DEADLINE_SECONDS[1], True).text

    def finish(
        self,
        plan: Plan,
        slot: Slot,
        obtained: Obtained,
        graded: Sequence[Graded],
        output: dict[str, str] | None = None,
    ) -> None:
        attempt, earlier = obtained.attempt, obtained.verdicts
        run, results = attempt.run, [each.result for each in graded]
        failures = [failure for failure in (attempt.failure, *(each.failure for each in graded)) if failure]
        if not attempt.failure:
            conflict = self._ledger.archive.observations.other_model(slot, answering_model(run))
            if conflict:
                failures.append(NotMeasuredError(Ending.BROKEN, conflict))
        passed = {result.name: result.passed for result in results if not result.error}
        # Not its node id, which depends on where pytest was started.
        case = f"{os.path.relpath(plan.case.file, plan.case.suite.root)}::{plan.case.name}"
        for result in results if earlier.case == case else ():
            if not result.error and earlier.passed.get(result.name) is (not result.passed):
                result.previously_passed = not result.passed
        if graded:
            try:
                self._ledger.archive.add_verdicts(
                    slot, Verdicts(answers=earlier.answers, case=case, passed=passed)
                )
            except NotMeasuredError as error:
                failures.append(error)
        failure = max(failures, key=gravity, default=None)
        score = None if failure else run_score(results)
        summary = RunResult(
            score=None if score is None else float(score),
            passed=score == 1,
            turns=run.turns,
            duration_seconds=round(run.duration_seconds, 2),
            started_at=run.started_at,
            error=failure.message if failure else run.error,
            skipped_paid_graders=any(
                each.failure and each.failure.ending is Ending.COST_CEILING for each in graded
            ),
            aborted=Abort(**run.aborted) if run.aborted else None,
            mocks=run.mocks,
            graders=results,
            number=slot.number,
            ending=failure.ending if failure else run.ending,
            model=run.model,
            reused_from=run.started_at if obtained.reused else None,
            original_cost_usd=run.cost_usd if obtained.reused else None,
            redacted=obtained.redacted or None,
            skills=run.skills,
            warnings=list(run.warnings) or None,
            output=output or None,
        )
        safe = RunResult.model_validate(Redactor().quoting(summary.model_dump()))
        self._ledger.finish(slot, safe, failure and _redacted(failure), attempt.unreachable)

    def _stored_or_fresh(self, plan: Plan, slot: Slot, job: Job, extensions: Extensions) -> Obtained:
        if self._settings.regrade:
            obtained = self._stored(slot, self._inputs.for_regrading(job, _recipe(job, extensions)))
            assert obtained is not None  # the archive raises when it has none to regrade
            return obtained
        prepared = self._prepare(job, slot, extensions)
        if may_reuse(job, self._settings):
            obtained = self._stored(slot, Wanted(fingerprint=prepared.fingerprint))
            if obtained and not self._is_outdated(slot, obtained.attempt.run):
                return obtained
        return self._fresh(plan, slot, prepared, extensions)

    def _is_outdated(self, slot: Slot, run: Run) -> bool:
        """Bash reads much of the machine, so only a run itself shows which of those files matter to it."""
        changed = changed_since_named(run) if self._settings.reuse == "baseline" else None
        if changed:
            self._ledger.archive.pass_over(
                slot, f"{changed}, which a command named, changed since the last run"
            )
        return changed is not None

    def _prepare(self, job: Job, slot: Slot, extensions: Extensions) -> Prepared:
        observed = self._inputs.observed(job, slot)  # first, since it may use the run's folder
        try:
            prepared = self._runner.prepare(job, extensions.prepare_workspace)
        except NotMeasuredError:
            self._keep_folder(slot)  # what a failed scaffold left is what one wants to see
            raise
        return self._inputs.completed(prepared, observed, _recipe(job, extensions))

    def _keep_folder(self, slot: Slot) -> None:
        if self._settings.keep_temp:
            self._ledger.note_kept(slot, str(self._runner.keep()))

    def _stored(self, slot: Slot, wanted: Wanted) -> Obtained | None:
        archive = self._ledger.archive
        if (found := archive.reuse(slot, wanted)) is None:
            return None
        trace = bytearray()
        while len(piece := archive.read_trace(slot, len(trace), _PIECE_BYTES)) == _PIECE_BYTES:
            trace += piece
        record, verdicts = found
        try:
            run = unpack_as_it_was(record, bytes(trace + piece), archive.read_content)
        except SecretUnknownError:
            if slot.arm == Arm.WITH or self._settings.regrade:
                raise  # another run in its place would hide the leak
            return None
        return Obtained(attempt=Attempt(run=run), verdicts=verdicts, reused=True, redacted=record["redacted"])

    def _fresh(self, plan: Plan, slot: Slot, prepared: Prepared, extensions: Extensions) -> Obtained:
        budget = self._ledger.budget

        def ask_mock(system: str, user: str, tool: str) -> tuple[str, float]:
            redactor = Redactor()
            content = [text_block(redactor.text(user))]
            answer = budget.ask(slot, redactor.text(system), content, _deadline(plan), False)
            return answer.text, answer.cost_usd or 0.0

        for number in range(1, _ATTEMPTS + 1):
            budget.grant_run(plan.mocks.has_agent or any(grader.judged for grader in plan.graders))
            self.holds_unstored_run = True
            attempt = self._runner.start(prepared, ask_mock)
            budget.charge(slot, attempt.run.cost_usd, attempt.run.tokens)
            if not attempt.worth_repeating or number == _ATTEMPTS:
                break
            self.holds_unstored_run = False
            prepared = self._prepare(prepared.job, slot, extensions)
        if (
            self._planner.job(plan, slot.arm, self._runner.supervisor.folder).plugin_hashes
            != prepared.job.plugin_hashes
        ):
            attempt = replace(attempt, run=_of_no_known_plugin(attempt.run))
        redacted = self._keep(slot, attempt)
        self._keep_folder(slot)
        return Obtained(attempt=attempt, redacted=redacted)

    def _keep(self, slot: Slot, attempt: Attempt) -> bool:
        """Store a run before it is graded, so that nothing later can lose it. True if it was redacted."""
        archive = self._ledger.archive
        packed = self._packer.pack(attempt.run)
        batch: dict[str, bytes] = {}
        size = 0
        for content_hash in archive.missing(list(packed.contents)) if packed.contents else ():
            batch[content_hash] = packed.contents[content_hash]()
            if (size := size + len(batch[content_hash])) >= _PIECE_BYTES:
                archive.add_contents(batch)
                batch, size = {}, 0
        archive.add_contents(batch)
        archive.begin_run(slot)
        for start in range(0, len(packed.trace) or 1, _PIECE_BYTES):
            archive.add_trace(slot, packed.trace[start : start + _PIECE_BYTES])
        identity = {"id": uuid.uuid4().hex, "answered_by": answering_model(attempt.run)}
        redacted: bool = packed.record["redacted"]
        archive.add_record(slot, {**identity, **packed.record}, () if redacted else attempt.recordings)
        return redacted


def _recipe(job: Job, extensions: Extensions) -> Listing:
    return workspace_recipe(job.case, extensions.workspace_hooks, extensions.workspace_files())


def _of_no_known_plugin(run: Run) -> Run:
    warning = "the plugin's files changed during this run, so it will not be reused or regraded"
    return replace(run, fingerprint={**run.fingerprint, "plugin": ""}, warnings=(*run.warnings, warning))


def _deadline(plan: Plan) -> float:
    shortest, longest = _JUDGE_DEADLINE_SECONDS
    return min(longest, max(shortest, plan.case.timeout_seconds))


def _redacted(failure: NotMeasuredError) -> NotMeasuredError:
    return failure.with_message(Redactor().quoting(failure.message))
