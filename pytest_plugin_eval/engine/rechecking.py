"""Decides whether a stored run with today's inputs still stands, though its programs may have read more.

Nothing reports what a command or a hook reads, which may be any file or the clock. So the run is replayed
for free, and stands only if they do just what they did.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from pytest_plugin_eval.agent.inputs.plain_commands import may_have_looked_further
from pytest_plugin_eval.agent.inputs.surroundings import changed_since_named
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.replay import documents
from pytest_plugin_eval.agent.replay.names import Names
from pytest_plugin_eval.agent.replay.playback import ReplayedModel
from pytest_plugin_eval.agent.replay.sight import results_in
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Prepared, Runner
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import StoreReplayNotes
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.fingerprint import REQUEST, hash_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Event
from pytest_plugin_eval.store.replay_notes import NOT_MADE_FOR_REPLAYS, Recheck, ReplayNotes, Tape
from pytest_plugin_eval.store.uses import uses_in

_DIFFER_BY_THEMSELVES = {".git", "__pycache__", ".vite"}  # Vitest keeps timings in the last
# Of what git keeps, these do not depend on the clock, once the hashes and times in a log are taken out.
_STEADY_IN_GIT = re.compile(r"(.*/)?\.git/(config|HEAD|COMMIT_EDITMSG|hooks/.*|(?P<log>logs/.*))")
_CACHE_TAG = "CACHEDIR.TAG"
_LARGEST_MASKED_BYTES = 16 << 10


def may_start_programs(job: Job) -> bool:
    """Whether a run of the job can have commands or hooks."""
    return job.grants.needs_sandbox or bool(job.plugins) or job.loads_project


class Rechecker:
    """A worker has one. Call `note` for a new baseline run, and `why_outdated` for a stored run."""

    def __init__(self, runner: Runner, controller: Controller) -> None:
        self._runner = runner
        self._controller = controller

    def note(self, slot: Slot, job: Job, run: Run, taped: TapedModel) -> None:
        """Store what it takes to recheck the run, if it may ever need that."""
        if not _has_unknown_reads(job, run):
            return
        tape = taped.tape(run)
        recheck = None
        if redact(asdict(tape)) == asdict(tape):
            recheck = Recheck(tape=tape, outcome=_outcome(run, taped.names, taped.hook_responses))
        notes = ReplayNotes(obstacle=NOT_MADE_FOR_REPLAYS, used=redact(sorted(uses_in(run))), recheck=recheck)
        self._controller.send(StoreReplayNotes(slot, notes))

    def why_outdated(
        self, job: Job, run: Run, notes: ReplayNotes | None, prepare: Callable[[], Prepared]
    ) -> str | None:
        """Why the run must be made again. `prepare` fills the runner's folder anew, for a replay."""
        named = changed_since_named(run)
        if named:
            return f"{named}, which a command named, changed since the last run"
        if not _has_unknown_reads(job, run):
            return None
        recheck = notes.recheck if notes else None
        if recheck is None or not run.fingerprint.get(REQUEST):  # or the replay would be paid for
            return "the run's commands or hooks may read anything, and it cannot be replayed"
        if self._replay(recheck.tape, prepare) != recheck.outcome:
            return "the run's commands or hooks now give another result"
        return None

    def _replay(self, tape: Tape, prepare: Callable[[], Prepared]) -> str | None:
        """The outcome of a replay. None if it failed."""
        models = []

        def prepare_replay() -> Prepared:
            prepared = prepare()
            models.append(ReplayedModel(tape, prepared.job, self._runner.folder))
            return replace(prepared, job=replace(prepared.job, source=models[-1]))

        attempt = self._runner.play(prepare_replay)
        if attempt.failure and attempt.failure.ending is Ending.INTERRUPTED:
            raise attempt.failure
        if attempt.failure:
            return None
        return _outcome(attempt.run, models[-1].names, models[-1].hook_responses)


def _has_unknown_reads(job: Job, run: Run) -> bool:
    if run.hooks:
        return True
    if not job.grants.needs_sandbox:
        return False
    may_have_inline_shell = bool(run.invoked or job.main_agent)  # a skill's is no tool call
    return may_have_inline_shell or may_have_looked_further(run)


def _outcome(run: Run, names: Names, hook_responses: Iterable[Event]) -> str:
    """A hash of all that the run's commands and hooks printed and left behind."""
    mask = names.masker()
    printed = []
    for response in hook_responses:
        printed.append([mask(field_of(response, name, str)) for name in ("hook_name", "output", "outcome")])
    # Cargo, pytest and many other tools mark their caches with this file.
    caches = tuple(
        path.removesuffix(_CACHE_TAG) for path in run.files.after if path.endswith(f"/{_CACHE_TAG}")
    )

    def differs_by_itself(path: str) -> bool:
        if path.startswith(caches):
            return True
        return not _STEADY_IN_GIT.fullmatch(path) and not _DIFFER_BY_THEMSELVES.isdisjoint(path.split("/"))

    files = {}
    for path, state in run.files.after.items():
        if state == run.files.before.get(path) or differs_by_itself(path):
            continue
        content = state.content
        if state.kind != "link" and path.endswith(documents.SUFFIXES):
            content = hash_of(documents.without_its_time(run.files.contents(state.content)))
        elif state.kind != "link" and state.size <= _LARGEST_MASKED_BYTES:  # it may name the run's folder
            content = run.files.contents(state.content).decode("latin-1")
        in_git = _STEADY_IN_GIT.fullmatch(path)
        if in_git and in_git["log"]:
            content = "\n".join(line.partition("\t")[2] for line in content.split("\n"))
        files[path] = hash_of([state.kind, mask(content)])
    for path in run.files.before.keys() - run.files.after.keys():
        if not differs_by_itself(path):
            files[path] = "removed"
    return hash_of([results_in(run, names), sorted(printed), files, run.ending.value])
