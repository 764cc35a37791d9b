"""A worker's side of `--eval-reuse unchanged`: replays stored runs, and makes new ones fit for a replay."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path

from pytest_plugin_eval.agent.inputs.surroundings import reads_unfollowed_folder
from pytest_plugin_eval.agent.replay.names import Names, with_texts
from pytest_plugin_eval.agent.replay.playback import ReplayedModel
from pytest_plugin_eval.agent.replay.sight import Replay
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Attempt, Prepared, Runner
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import FinishReplay, Foresee, PassOver, StoreReplayNotes
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.replay_trials import Kept, Question, ToReplay
from pytest_plugin_eval.engine.run_inputs import plugin_listing
from pytest_plugin_eval.engine.transfer import Transfer
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.fingerprint import REQUEST
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import agent_label, parse_event, trace_lines
from pytest_plugin_eval.plugin.components import agent_files, command_files, skill_folders
from pytest_plugin_eval.store.replay_notes import ReplayNotes, Sight, Tape
from pytest_plugin_eval.store.replayed_run import Effects, is_start_event
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.store.uses import CaseParts, uses_in

# The types of grader that look for a skill, an agent or a file by its name.
_SEEKING_GRADERS = ("tool_used", "tool_order", "route")


class Replayer:
    """Replays runs for one slot of an arm that has a plugin. Each replay wipes the runner's folder.

    `prepare` fills that folder anew for the slot. `is_edited` tells whether the plugin's files are no
    longer those that the slot's job was made from.
    """

    def __init__(
        self,
        runner: Runner,
        controller: Controller,
        transfer: Transfer,
        slot: Slot,
        *,
        prepare: Callable[[], Prepared],
        is_edited: Callable[[], bool],
    ) -> None:
        self._runner = runner
        self._controller = controller
        self._transfer = transfer
        self._slot = slot
        self._prepare = prepare
        self._is_edited = is_edited
        self._unused: Prepared | None = None

    def find(self, plan: Plan, prepared: Prepared) -> Kept | None:
        """The stored run that stands for the slot, once all of its arm's runs have been replayed."""
        self._unused = prepared
        obstacle = _why_never_replayed(prepared)
        if obstacle:
            self._controller.send(PassOver(self._slot, obstacle))
            return None
        wanted = Wanted(fingerprint=prepared.fingerprint, has_project=bool(prepared.job.projects))
        question = Question(slot=self._slot, wanted=wanted, parts=parts_of(plan))
        while True:
            step = self._controller.next_replay(question)
            if not isinstance(step, ToReplay):
                return step
            outcome: Effects | str = "its replay did not end"
            try:
                outcome = self._check(step, plan)
            finally:  # other workers may be waiting for it
                self._controller.send(FinishReplay(step.slot, outcome))

    def prepared(self) -> Prepared:
        """A filled folder in which nothing has run."""
        prepared, self._unused = self._unused, None
        return prepared or self._prepare()

    def note(self, prepared: Prepared, attempt: Attempt, taped: TapedModel, *, redacted: bool) -> None:
        """Replay a new run once, and store what that showed. Later replays are compared with this one.

        The live run itself will not do, since Claude Code asks a custom endpoint in another way.
        """
        if attempt.failure:
            return
        tape = taped.tape(attempt.run)
        obstacle = _why_never_replayed(prepared)
        if redacted or redact(asdict(tape)) != asdict(tape):
            obstacle = "it holds a secret"
        elif attempt.run.ending is Ending.TIME_LIMIT:
            obstacle = "it reached its time limit"
        notes = (
            ReplayNotes(obstacle=obstacle) if obstacle else self._first_replay(attempt.run, tape, taped.names)
        )
        notes = replace(notes, obstacle=redact(notes.obstacle), used=redact(sorted(uses_in(attempt.run))))
        self._controller.send(StoreReplayNotes(self._slot, notes))

    def _first_replay(self, live: Run, tape: Tape, names: Names) -> ReplayNotes:
        try:
            replay, failure = self._play(tape)
        except (NotMeasuredError, UserError, OSError) as error:  # the paid run is graded all the same
            return ReplayNotes(obstacle=f"its first replay failed: {error}")
        obstacle = replay.unlike_live(live, names) or failure
        if obstacle:
            return ReplayNotes(obstacle=obstacle)
        return ReplayNotes(tape=tape, sight=replay.sight)

    def _check(self, step: ToReplay, plan: Plan) -> Effects | str:
        """Replay a stored run. Returns its effects, or the first thing that differed."""
        tape, earlier = step.notes.tape, step.notes.sight
        assert tape is not None
        assert earlier is not None
        prepared = self._unused = self.prepared()
        replay, failure = self._play(tape, earlier)
        difference = replay.first_difference(earlier) or failure
        slower_by = replay.sight.seconds - earlier.seconds
        is_one_exchange = not prepared.job.case.is_conversation  # each exchange has a limit of its own
        spare_seconds = prepared.job.case.timeout_seconds - (step.paid_seconds if is_one_exchange else 0)
        if not difference and slower_by > spare_seconds:
            difference = f"its hooks and commands take {slower_by:.0f} s longer, which passes its time limit"
        commit = replay.commit_named_in(tape)
        if not difference and commit and _is_graded_in_python(plan):
            difference = f"the model named the commit {commit}, which Python code would no longer find"
        if difference:
            return redact(f"in run {step.slot.number}, {difference}")
        record = self._transfer.store_files(replay.run)
        if record["redacted"]:
            return f"the replay of run {step.slot.number} holds a secret"
        start_lines = None
        if replay.sight.start != earlier.start:
            lines = trace_lines(replay.run.trace)
            start_lines = [line for line in lines if is_start_event(parse_event(line) or {})]
        notes = replace(step.notes, sight=replace(earlier, start=replay.sight.start))
        return Effects(record=record, notes=notes, start_lines=start_lines)

    def _play(self, tape: Tape, earlier: Sight | None = None) -> tuple[Replay, str | None]:
        """Make one replay. Returns it, and what makes it worthless if anything does."""
        models = []

        def prepare() -> Prepared:
            prepared = self.prepared()
            models.append(ReplayedModel(tape, prepared.job, self._runner.folder))
            return replace(prepared, job=replace(prepared.job, source=models[-1]))

        attempt = self._runner.play(prepare)
        if attempt.failure and attempt.failure.ending is Ending.INTERRUPTED:
            raise attempt.failure
        replay = Replay(models[-1], attempt.run, lines_of=earlier)
        if attempt.failure:
            return replay, f"the replay failed: {attempt.failure}"
        if self._is_edited():
            return replay, "the plugin's files changed during the replay"
        return replay, None


def outlook(plans: Iterable[Plan], planner: Planner) -> Foresee:
    """What lets the controller guess, before any run, which cases an edit has reached."""
    listings = {}
    cases = {}
    for plan in plans:
        key = plan.case.suite.eval_dir, plan.case.plugins
        if key not in listings:
            listings[key] = plugin_listing(planner.job(plan, Arm.WITH, Path()))  # it exports nothing
        cases[plan.id] = listings[key], parts_of(plan)
    return Foresee(cases)


def parts_of(plan: Plan) -> CaseParts:
    names: dict[str, str] = {}
    for plugin in plan.case.plugins_with_dependencies:
        names |= _names_by_file(plugin)
    sought: list[str] = []
    for spec in specs_of(plan.case):
        if spec.type in _SEEKING_GRADERS:
            sought.append(json.dumps(with_texts(spec.model_dump(exclude={"name"}), _plain), default=str))
    for grader in plan.graders:
        if grader.python:
            sought.append(_plain(grader.python.source))
    is_project = any(plugin.is_project for plugin in plan.case.plugins)
    return CaseParts(names=names, sought="\n".join(sought), is_project=is_project)


def _is_graded_in_python(plan: Plan) -> bool:
    """A run with no graders is a test's, which makes its own assertions."""
    return not plan.graders or any(grader.python for grader in plan.graders)


def _plain(pattern: str) -> str:
    """A pattern as plain words."""
    return re.sub(r"\\[A-Za-z]", " ", pattern).replace("\\", "")


@functools.cache
def _names_by_file(plugin: Plugin) -> dict[str, str]:
    files = {name: folder / "SKILL.md" for name, folder in skill_folders(plugin).items()}
    files |= command_files(plugin)
    files |= {agent_label(name): file for name, file in agent_files(plugin).items()}
    return {os.path.relpath(file, plugin.path): name for name, file in files.items()}


def _why_never_replayed(prepared: Prepared) -> str | None:
    job = prepared.job
    if job.reaches_outside:
        return "a run that can reach the network or a real server is never replayed"
    if reads_unfollowed_folder(job):
        return "a run that is granted a writable or very large folder outside is never replayed"
    if not prepared.fingerprint.get(REQUEST):
        return "managed settings choose the endpoint, so a replay would be paid for"
    return None
