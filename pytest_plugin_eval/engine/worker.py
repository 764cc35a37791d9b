"""A worker's side of a run: find it stored or make it, keep it, grade it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_plugin_eval.agent.inputs.observation import answering_model
from pytest_plugin_eval.agent.inputs.workspace_recipe import workspace_recipe
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Attempt, Prepared, Runner
from pytest_plugin_eval.agent.sandboxed_command import execute
from pytest_plugin_eval.engine.archive import StoredRun
from pytest_plugin_eval.engine.attempts import Attempts
from pytest_plugin_eval.engine.budget import Expense
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.grader_results import compared_with, result_of
from pytest_plugin_eval.engine.messages import FinishRun, KeepFolder, PassOver, StoreGradingNotes
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.rechecking import Rechecker, may_start_programs
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.engine.replaying import Replayer
from pytest_plugin_eval.engine.run_description import describe_run, parts_used
from pytest_plugin_eval.engine.run_inputs import RunInputs, is_always_made, may_reuse
from pytest_plugin_eval.engine.transfer import Transfer
from pytest_plugin_eval.engine.votes import LONGEST_DEADLINE_SECONDS, Votes, deadline_for, vote_call
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.grade import Graded, grade, gravity
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.redaction import SecretUnknownError
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.store.first_release import is_of_first_release, why_not_measured
from pytest_plugin_eval.store.grading_notes import GradingNotes
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.threads import in_background


@dataclass(frozen=True, kw_only=True)
class Extensions:
    """What a suite's `conftest.py` adds."""

    prepare_workspace: Callable[[Path], object] = lambda workspace: None
    judge: Callable[[JudgeRequest], str | None] = lambda request: None
    judge_hooks: Sequence[Callable[..., object]] = ()
    # What `prepare_workspace` works from, so that a regrade can tell a change without calling it.
    workspace_hooks: Sequence[Callable[..., object]] = ()
    workspace_files: Callable[[], Files] = Files


@dataclass(frozen=True, kw_only=True)
class Obtained:
    """A run that is stored and ready to be graded."""

    attempt: Attempt
    votes: Votes
    reused: bool  # an earlier session made it
    redacted: bool  # its stored copy had a secret taken out
    first_replay: Callable[[], None] | None = None  # what a new run still needs, to be replayed later
    taped: TapedModel | None = None  # a new run's replies, if it may be replayed
    stored: StoredRun | None = None  # what a reused run was read from
    versions: tuple[str, ...] = ()  # of the plugin's source, at a new run's start and end


class Worker:
    """Makes and grades the runs of one process, one at a time.

    For a slot that it has claimed, the caller:

    1. calls `obtain_and_grade`, or `obtain` for a run that it checks by itself;
    2. calls `finish` once the run's fixtures are torn down, or `give_up` after a `NotMeasuredError`.
    """

    def __init__(self, planner: Planner, runner: Runner, controller: Controller) -> None:
        self._planner = planner
        self._settings = planner.settings
        self._runner = runner
        self._controller = controller
        self._transfer = Transfer(controller)
        self._inputs = RunInputs(runner, controller)
        self._rechecker = Rechecker(runner, controller)
        self._attempts = Attempts(runner, controller)

    @property
    def holds_unstored_run(self) -> bool:
        """True from an agent's start until its run is stored, so that a signal can wait."""
        return self._attempts.holds_unstored_run

    def obtain(self, plan: Plan, slot: Slot, extensions: Extensions) -> Obtained:
        """Find the slot's run among the stored ones, or make it and store it."""
        obtained = self._obtain(plan, slot, extensions)
        _make_first_replay(obtained)
        return obtained

    def obtain_and_grade(
        self, plan: Plan, slot: Slot, graders: Sequence[Grader], extensions: Extensions
    ) -> tuple[Obtained, list[Graded]]:
        """As `obtain`, and apply the graders. The judge need not wait for a new run's first replay."""
        if any(grader.python for grader in graders):  # they need this thread, and may use the run's folder
            obtained = self.obtain(plan, slot, extensions)
            return obtained, self._grade(plan, obtained, graders, extensions)
        obtained = self._obtain(plan, slot, extensions)
        if obtained.first_replay is None:
            return obtained, self._grade(plan, obtained, graders, extensions)
        graded = in_background(functools.partial(self._grade, plan, obtained, graders, extensions))
        try:
            _make_first_replay(obtained)
        except Exception:
            wait([graded])  # so that its votes are charged before the run is given up
            raise
        return obtained, graded.result()

    def _obtain(self, plan: Plan, slot: Slot, extensions: Extensions) -> Obtained:
        try:
            job = self._job(plan, slot, at_a_glance=is_always_made(slot.arm, self._settings))
            obtained = self._stored_or_fresh(plan, slot, job, extensions)
        except (UserError, OSError) as error:
            raise NotMeasuredError(Ending.BROKEN, str(error)) from None
        finally:
            self._attempts.holds_unstored_run = False
        executor = functools.partial(execute, self._runner, job.hidden)
        run = replace(obtained.attempt.run, arm=slot.arm, executor=executor)
        return replace(obtained, attempt=replace(obtained.attempt, run=run))

    def _grade(
        self, plan: Plan, obtained: Obtained, graders: Sequence[Grader], extensions: Extensions
    ) -> list[Graded]:
        """Apply the graders. A run that failed, or that a mock aborted, is not graded."""
        run = obtained.attempt.run
        if obtained.attempt.failure or run.aborted:
            return []
        script = plan.scripts.get(run.arm)

        def ask(request: JudgeRequest) -> str:
            if script:
                return script.vote(request)
            # A hook's votes are never stored, since nothing tells us when its code has changed.
            return extensions.judge(request) or obtained.votes.ask(request)

        if script or extensions.judge_hooks:
            return grade(run, graders, ask)
        recall = obtained.votes.recall if obtained.votes.notes.answers else None
        # 0.1.0 put no side questions, so its stored votes have passed over none.
        by_real_model = not (environment.has_local_endpoint() or is_of_first_release(run))
        return grade(run, graders, ask, recall, by_real_model=by_real_model)

    def finish(
        self,
        plan: Plan,
        slot: Slot,
        obtained: Obtained,
        graded: Sequence[Graded],
        output: dict[str, str] | None = None,
    ) -> None:
        """Store the verdicts, and tell the controller how the run ended. `output` is what graders printed."""
        attempt, earlier = obtained.attempt, obtained.votes.notes
        results = [result_of(each) for each in graded]
        failures = [attempt.failure, *(each.failure for each in graded)]
        case = _lasting_name(plan)
        if earlier.case == case:
            results = [compared_with(earlier, result) for result in results]
        if graded:
            passed = {result.name: result.passed for result in results if not result.error}
            scores = {result.name: result.score for result in results if result.score is not None}
            notes = replace(earlier, case=case, passed=passed, scores=scores)
            try:
                if notes != earlier:
                    self._controller.send(StoreGradingNotes(slot, notes))
            except NotMeasuredError as error:
                failures.append(error)
        run = RunRecord(
            slot=slot,
            description=describe_run(
                plan, attempt.run, graded, results, output, reused=obtained.reused, redacted=obtained.redacted
            ),
            used=parts_used(plan, slot, attempt),
            failure=max(filter(None, failures), key=gravity, default=None),
        )
        answered_by = "" if attempt.failure else answering_model(attempt.run, plan.case)
        frame = {} if attempt.failure else attempt.frame
        voters = sorted(obtained.votes.voters)
        self._controller.send(
            FinishRun(run, answered_by, attempt.unreachable, frame, obtained.versions, voters)
        )

    def give_up(self, slot: Slot, failure: NotMeasuredError) -> None:
        """Tell the controller that the slot has no run."""
        self._controller.send(FinishRun(RunRecord(slot=slot, failure=failure)))

    def ask_judge(self, slot: Slot, request: JudgeRequest) -> str:
        """Get a vote that belongs to no stored run. Like a run, it does not start once the suite stops."""
        self._controller.allow(Expense.RUN)
        return self._controller.ask(vote_call(slot, request, LONGEST_DEADLINE_SECONDS)).text

    def _job(self, plan: Plan, slot: Slot, *, at_a_glance: bool = False) -> Job:
        return self._planner.job(plan, slot.arm, self._runner.supervisor.folder, at_a_glance=at_a_glance)

    def _stored_or_fresh(self, plan: Plan, slot: Slot, job: Job, extensions: Extensions) -> Obtained:
        if self._settings.regrade:
            obtained = self._stored(plan, slot, self._inputs.for_regrading(job, _recipe(job, extensions)))
            assert obtained is not None  # the archive raises when it has none to regrade
            return obtained
        prepared = self._prepare(job, slot, extensions)
        if self._is_replaying(slot):
            return self._replayed_or_fresh(plan, slot, prepared, extensions)
        if may_reuse(job, self._settings):
            obtained = self._stored(plan, slot, Wanted(fingerprint=prepared.fingerprint))
            if obtained:
                prepare = functools.partial(self._prepare, job, slot, extensions)
                if not self._pass_over_if_outdated(slot, job, obtained, prepare):
                    return obtained
                prepared = prepare()  # a replay may have used the folder
        return self._fresh(plan, slot, prepared, extensions)

    def _replayed_or_fresh(
        self, plan: Plan, slot: Slot, prepared: Prepared, extensions: Extensions
    ) -> Obtained:
        job = prepared.job
        replayer = Replayer(
            self._runner,
            self._controller,
            self._transfer,
            slot,
            prepare=functools.partial(self._prepare, job, slot, extensions),
            is_edited=functools.partial(self._is_edited, plan, slot, job),
        )
        kept = replayer.find(plan, prepared)
        if kept:
            obtained = self._loaded(plan, slot, kept.stored)
            if obtained and (
                kept.was_replayed or not self._pass_over_if_outdated(slot, job, obtained, replayer.prepared)
            ):
                return obtained
        prepared = replayer.prepared()
        obtained = self._fresh(plan, slot, prepared, extensions)
        assert obtained.taped is not None
        first_replay = functools.partial(
            replayer.note, prepared, obtained.attempt, obtained.taped, redacted=obtained.redacted
        )
        return replace(obtained, first_replay=first_replay)

    def _is_replaying(self, slot: Slot) -> bool:
        return self._settings.reuse == "unchanged" and slot.arm.has_plugin

    def _is_edited(self, plan: Plan, slot: Slot, job: Job) -> bool:
        """Whether the plugin's files have changed since the job was made."""
        return self._job(plan, slot).plugin_hashes != job.plugin_hashes

    def _pass_over_if_outdated(
        self, slot: Slot, job: Job, obtained: Obtained, prepare: Callable[[], Prepared]
    ) -> bool:
        """Pass over a stored run if its commands or hooks may no longer find what they found."""
        if self._settings.reuse not in ("baseline", "unchanged") or obtained.stored is None:
            return False
        notes = self._transfer.replay_notes(obtained.stored)
        reason = self._rechecker.why_outdated(job, obtained.attempt.run, notes, prepare)
        if reason:
            self._controller.send(PassOver(slot, reason))
        return bool(reason)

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
            self._controller.send(KeepFolder(slot, str(self._runner.keep())))

    def _stored(self, plan: Plan, slot: Slot, wanted: Wanted) -> Obtained | None:
        stored = self._controller.find_stored(slot, wanted)
        if stored is None:
            return None
        return self._loaded(plan, slot, stored)

    def _loaded(self, plan: Plan, slot: Slot, stored: StoredRun) -> Obtained | None:
        try:
            run = self._transfer.load(stored)
        except SecretUnknownError:
            if slot.arm.is_baseline and not self._settings.regrade:
                return None
            raise  # another run in its place would hide the leak
        outage = why_not_measured(run)
        if outage:
            raise NotMeasuredError(Ending.BROKEN, f"{outage}; run the case anew")
        votes = Votes(self._controller, slot, stored.notes, deadline_for(plan.case))
        redacted = stored.record["redacted"] or self._transfer.redact_copy(slot, stored, run)
        attempt = Attempt(run=run, frame=stored.record.get("frame", {}))
        return Obtained(attempt=attempt, votes=votes, reused=True, redacted=redacted, stored=stored)

    def _fresh(self, plan: Plan, slot: Slot, prepared: Prepared, extensions: Extensions) -> Obtained:
        job = prepared.job
        is_taped = self._is_replaying(slot) or (slot.arm.is_baseline and may_start_programs(job))
        prepare = functools.partial(self._prepare, job, slot, extensions)
        versions: tuple[str, ...] = (self._inputs.source_version(job),)
        attempt, taped = self._attempts.make(plan, slot, prepared, prepare, is_taped=is_taped)
        afterwards = self._job(plan, slot)
        if afterwards.plugin_hashes != job.plugin_hashes:
            versions += (self._inputs.source_version(afterwards),)
            edits = self._inputs.edits_between(job, afterwards)
            attempt = replace(attempt, run=_of_no_known_plugin(attempt.run, edits))
        # Before grading, so that nothing later can lose it.
        redacted = self._transfer.store(slot, attempt, answering_model(attempt.run, plan.case))
        if taped and not (self._is_replaying(slot) or attempt.failure or redacted):
            self._rechecker.note(slot, job, attempt.run, taped)
        self._keep_folder(slot)
        votes = Votes(self._controller, slot, GradingNotes(), deadline_for(plan.case))
        return Obtained(
            attempt=attempt, votes=votes, reused=False, redacted=redacted, taped=taped, versions=versions
        )


def _make_first_replay(obtained: Obtained) -> None:
    try:
        if obtained.first_replay:
            obtained.first_replay()
    except (UserError, OSError) as error:
        raise NotMeasuredError(Ending.BROKEN, str(error)) from None


def _lasting_name(plan: Plan) -> str:
    """A name for the case that, unlike its node id, does not depend on where pytest was started."""
    return f"{os.path.relpath(plan.case.file, plan.case.suite.root)}::{plan.case.name}"


def _recipe(job: Job, extensions: Extensions) -> Listing:
    return workspace_recipe(job.case, extensions.workspace_hooks, extensions.workspace_files())


def _of_no_known_plugin(run: Run, edits: str) -> Run:
    warning = "the plugin's files changed during this run, so it will not be reused or regraded"
    if edits:
        warning += f" ({edits})"
    return replace(run, fingerprint={**run.fingerprint, "plugin": ""}, warnings=(*run.warnings, warning))
