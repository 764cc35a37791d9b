"""The controller's side of `--eval-reuse unchanged`: decides for each case whether its stored runs stand."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.engine.archive import Archive, StoredRun
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.store.candidates import Candidate, Candidates, CannotStandError
from pytest_plugin_eval.store.replay_notes import ReplayNotes
from pytest_plugin_eval.store.replayed_run import Effects
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.store.uses import CaseParts


@dataclass(frozen=True, kw_only=True)
class Question:
    """A worker has claimed a slot of an arm with a plugin, and asks whether a stored run can fill it."""

    slot: Slot
    wanted: Wanted
    parts: CaseParts


@dataclass(frozen=True, kw_only=True)
class ToReplay:
    """The worker is to replay this run, send `FinishReplay`, and ask again. It may be for another slot."""

    slot: Slot
    notes: ReplayNotes
    paid_seconds: float


@dataclass(frozen=True, kw_only=True)
class Kept:
    """The run that fills the slot."""

    stored: StoredRun
    was_replayed: bool


@dataclass(kw_only=True)
class _Trial:
    """The stored runs of one arm of one case. They stand or fall together."""

    candidates: dict[Slot, Candidate] = field(default_factory=dict)
    waiting: list[Slot] = field(default_factory=list)  # to be replayed
    replaying: dict[Slot, str] = field(default_factory=dict)  # each with its worker
    effects: dict[Slot, Effects] = field(default_factory=dict)
    orphaned: set[Slot] = field(default_factory=set)  # whose replay has once lost its worker
    reason: str = ""  # why they fall
    kept: dict[Slot, Kept] | None = None  # once it is decided

    @property
    def is_replay_due(self) -> bool:
        return bool(self.waiting) and not self.reason


class Trials:
    """Hands out replays, and keeps a case's runs once all of them have shown the model nothing new.

    It is thread-safe. Any worker with a slot of the case takes the next replay that is due. When none is
    left it waits for those that others are making, so it never waits for a slot that nobody has claimed.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._changed = threading.Condition()
        # By the first slot, and by whether the runs are those of the other arm.
        self._trials: dict[tuple[Slot, bool], _Trial] = {}
        self._trial_of: dict[Slot, _Trial] = {}  # for each replay that is under way
        self._candidates: Candidates | None = None
        self._outlook: Mapping[str, tuple[Listing, CaseParts]] = {}
        self._likely_redone: list[Slot] | None = None

    def next_step(
        self, question: Question, worker: str, wait_for_other_arm: Callable[[], object]
    ) -> ToReplay | Kept | None:
        """What the worker is to do next. With None it is to make a new run.

        An earlier version with no runs of its own tries those that the plugin has in this session.
        """
        slot = question.slot
        trial = self._trial(question, of_other_arm=False)
        step = self._step(trial, slot, worker)
        if step is None and slot.arm is Arm.AGAINST and not trial.kept:
            wait_for_other_arm()
            trial = self._trial(question, of_other_arm=True)
            step = self._step(trial, slot, worker)
        if step is None and trial.reason:
            self._archive.say_why_again(slot, trial.reason)
        return step

    def finish(self, slot: Slot, outcome: Effects | str) -> None:
        """End a replay, with its effects or with the way in which it differed."""
        with self._changed:
            trial = self._trial_of.pop(slot, None)
            if trial is None:
                return
            del trial.replaying[slot]
            if isinstance(outcome, Effects):
                trial.effects[slot] = outcome
            elif not trial.reason:
                trial.reason = outcome
            self._changed.notify_all()

    def worker_gone(self, worker: str) -> None:
        """Hand the worker's replay to another, since it is free. One that kills two workers is given up."""
        with self._changed:
            for slot, trial in list(self._trial_of.items()):
                if trial.replaying[slot] != worker:
                    continue
                if slot in trial.orphaned:
                    self.finish(slot, f"worker {worker} ended during a replay")
                else:
                    del self._trial_of[slot], trial.replaying[slot]
                    trial.orphaned.add(slot)
                    trial.waiting.append(slot)
                    self._changed.notify_all()

    def add_notes(self, slot: Slot, notes: ReplayNotes) -> None:
        """Store the notes of a new run, and with them all that its case's earlier runs used."""
        used = set(notes.used)
        if slot.arm.has_plugin:
            with self._changed:
                used |= self._earlier().ever_used(slot.case)
        self._archive.add_replay_notes(slot, replace(notes, used=sorted(used)))

    def foresee(self, outlook: Mapping[str, tuple[Listing, CaseParts]]) -> None:
        """Take each case's plugin files and parts, for `likely_redone`."""
        self._outlook = outlook

    def likely_redone(self) -> list[Slot]:
        """The slots of cases that have used an edited file. They are slow, so they had best start first."""
        with self._changed:
            if self._likely_redone is None:
                self._likely_redone = []
                for case, (listing, parts) in self._outlook.items():
                    if self._earlier().has_used_an_edit(case, listing, parts):
                        self._likely_redone += self._archive.planned_with(Slot(case, Arm.WITH, 1))
            return self._likely_redone

    def _trial(self, question: Question, *, of_other_arm: bool) -> _Trial:
        slots = self._archive.planned_with(question.slot)
        with self._changed:
            key = slots[0], of_other_arm
            if key not in self._trials:
                self._trials[key] = self._open(slots, question, of_other_arm)
            return self._trials[key]

    def _open(self, slots: list[Slot], question: Question, of_other_arm: bool) -> _Trial:
        earlier = self._earlier()
        try:
            if of_other_arm:
                folders = self._runs_of_other_arm(slots)
            else:
                folders = earlier.folders_for(slots, question.wanted)
            candidates = earlier.examined(folders, question.wanted, question.parts)
        except CannotStandError as error:
            return _Trial(reason=str(error))
        waiting = [slot for slot, candidate in candidates.items() if candidate.notes.tape]
        return _Trial(candidates=candidates, waiting=waiting)

    def _runs_of_other_arm(self, slots: list[Slot]) -> dict[Slot, Path]:
        folders = {}
        for slot in slots:
            location = self._archive.locate(slot._replace(arm=Arm.WITH))
            if location is None:
                raise CannotStandError("a run of the plugin as it is now is missing")
            folders[slot] = self._archive.store.folder / location.evidence_dir
        return folders

    def _step(self, trial: _Trial, slot: Slot, worker: str) -> ToReplay | Kept | None:
        with self._changed:
            while trial.replaying and not trial.is_replay_due:
                self._changed.wait()
            if trial.is_replay_due:
                due = trial.waiting.pop(0)
                trial.replaying[due] = worker
                self._trial_of[due] = trial
                candidate = trial.candidates[due]
                return ToReplay(slot=due, notes=candidate.notes, paid_seconds=candidate.paid_seconds)
            if trial.kept is None:
                trial.kept = self._keep(trial)
                trial.candidates, trial.effects = {}, {}  # they are large
            return trial.kept.get(slot)

    def _keep(self, trial: _Trial) -> dict[Slot, Kept]:
        """Store all of the trial's runs at once, so that a session which is stopped leaves the case whole."""
        if trial.reason:
            return {}
        kept = {}
        for slot, candidate in trial.candidates.items():
            effects = trial.effects.get(slot)
            try:
                stored = self._archive.keep(slot, candidate.folder, effects)
            except (OSError, ValueError, LookupError, TypeError):
                trial.reason = "the files of a stored run are damaged"
                return {}
            kept[slot] = Kept(stored=stored, was_replayed=effects is not None)
        return kept

    def _earlier(self) -> Candidates:
        if self._candidates is None:
            self._candidates = Candidates(self._archive.earlier(), self._archive.store.folder)
        return self._candidates
