"""Finds the stored runs that are worth replaying for a case, or says why the case must run again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.fingerprint import DAY, PROGRAMS, RECIPE
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.store import evidence
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.listings import edited_files, read_listing, shortened
from pytest_plugin_eval.store.replay_notes import NOT_MADE_FOR_REPLAYS, ReplayNotes, read_replay_notes
from pytest_plugin_eval.store.replayed_run import read_intact
from pytest_plugin_eval.store.reuse import Stored, StoredRuns, Wanted, changes_sentence
from pytest_plugin_eval.store.uses import CaseParts, reason_to_redo, uses_in

_HISTORY_READ = 30  # a run's notes hold what all earlier ones used, so the newest few are enough
_NO_NOTES = ReplayNotes(obstacle=NOT_MADE_FOR_REPLAYS)


class CannotStandError(Exception):
    """A case's stored runs cannot stand. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A stored run that may stand. If its notes have a tape, it must pass a replay first."""

    folder: Path
    notes: ReplayNotes
    paid_seconds: float


class Candidates:
    """Applies the rules that need no replay. It never looks at a score."""

    def __init__(self, stored_runs: StoredRuns, result_folder: Path) -> None:
        """`result_folder` has the listings of today's inputs."""
        self._stored_runs = stored_runs
        self._result_folder = result_folder
        self._ever_used: dict[str, set[str]] = {}

    def folders_for(self, slots: Sequence[Slot], wanted: Wanted) -> dict[Slot, Path]:
        """A run for each slot that has one: of this very plugin if there are any, else of the latest."""
        case, arm = slots[0].case, slots[0].arm
        oldest = self._stored_runs.oldest_standing(case)
        history = self._stored_runs.of_case(case)
        fitting = []
        for stored in history:
            if stored.entry.started_at >= oldest and not self._why_unfit(stored, wanted):
                fitting.append(stored)
        plugin = wanted.fingerprint["plugin"]
        chosen = [stored for stored in fitting if stored.entry.fingerprint["plugin"] == plugin]
        if not chosen and arm is Arm.WITH:
            chosen = [stored for stored in fitting if stored.entry.arm is Arm.WITH]
        folders = _one_for_each(slots, chosen)
        latest = next((stored for stored in history if stored.entry.slot in slots), None)
        if latest and not folders:
            reason = self._why_unfit(latest, wanted) or self._stored_runs.why_too_old(latest.entry)
            raise CannotStandError(reason or "it has no runs of this version of the plugin")
        return folders

    def examined(
        self, folders: Mapping[Slot, Path], wanted: Wanted, parts: CaseParts
    ) -> dict[Slot, Candidate]:
        """The runs of these folders. Raises `CannotStandError` if the case must run again in any event."""
        candidates = {}
        edited: set[str] = set()
        still_used: set[str] = set()
        ever_used: set[str] = set()
        for slot, folder in folders.items():
            try:
                record, _ = read_intact(folder)
                edited.update(self._edited(folder, record, wanted))
                if edited:
                    still_used |= uses_in(evidence.load_run(folder))
            except (OSError, ValueError, LookupError, TypeError, UserError):
                raise CannotStandError("the files of a stored run are damaged") from None
            notes = read_replay_notes(folder) or _NO_NOTES
            if notes.tape is None and not _needs_no_replay(record, wanted):
                raise CannotStandError(f"run {slot.number} cannot be replayed: {notes.obstacle}")
            ever_used |= self.ever_used(slot.case) | set(notes.used)
            notes = replace(notes, used=sorted(ever_used))
            candidates[slot] = Candidate(folder=folder, notes=notes, paid_seconds=record["duration_seconds"])
        reason = reason_to_redo(sorted(edited), parts, ever_used, still_used)
        if reason:
            raise CannotStandError(reason)
        return candidates

    def ever_used(self, case: str) -> set[str]:
        """What any stored run of the case has used of the plugin, whatever its age."""
        if case not in self._ever_used:
            self._ever_used[case] = self._read_uses(case)
        return self._ever_used[case]

    def has_used_an_edit(self, case: str, listing: Listing, parts: CaseParts) -> bool:
        """A quick guess at whether the case will run again. `listing` has the plugin's files."""
        for stored in self._stored_runs.of_case(case):
            if stored.entry.arm is Arm.WITH:
                old = read_listing(stored.folder, stored.entry.fingerprint.get("plugin", "")) or {}
                used = self.ever_used(case)
                return bool(reason_to_redo(edited_files(old, shortened(listing)), parts, used, used))
        return False

    def _read_uses(self, case: str) -> set[str]:
        used: set[str] = set()
        newest: dict[str, Path] = {}
        for stored in self._stored_runs.of_case(case):
            newest.setdefault(stored.entry.id, stored.run_folder)
        has_met_notes = False
        for folder in list(newest.values())[:_HISTORY_READ]:
            notes = read_replay_notes(folder)
            if notes:
                has_met_notes = True
                used.update(notes.used)
            elif not has_met_notes:
                try:
                    used |= uses_in(evidence.load_run(folder))
                except UserError:
                    continue
        return used

    def _why_unfit(self, stored: Stored, wanted: Wanted) -> str | None:
        """Why the run is another experiment, in something that no replay covers."""
        if not stored.entry.fingerprint.get("plugin"):
            return "the plugin changed during the last run"
        differing = self._stored_runs.differences(stored.entry, wanted)
        differing = [name for name in differing if name not in _covered_by_replay(wanted)]
        if wanted.has_project and stored.entry.fingerprint.get(RECIPE) != wanted.fingerprint.get(RECIPE):
            differing.append(RECIPE)
        if differing:
            return changes_sentence(differing, stored, wanted, self._result_folder)
        return self._stored_runs.why_outdated(stored.entry)

    def _edited(self, folder: Path, record: Record, wanted: Wanted) -> list[str]:
        if not Ending(record["ending"]).measured:
            raise CannotStandError("a run of the plugin as it is now was not measured")
        old_hash, new_hash = record["fingerprint"]["plugin"], wanted.fingerprint["plugin"]
        if old_hash == new_hash:
            return []
        old = read_listing(evidence.result_folder_of(folder), old_hash)
        new = read_listing(self._result_folder, new_hash)
        if old is None or new is None:
            raise CannotStandError("the plugin changed, and the list of its earlier files is gone")
        return edited_files(old, new)


def _covered_by_replay(wanted: Wanted) -> set[str]:
    """A project's files are part of the workspace, so what that is made from is compared in its place."""
    if wanted.has_project:
        return {"plugin", PROGRAMS, "workspace"}
    return {"plugin", PROGRAMS}


def _needs_no_replay(record: Record, wanted: Wanted) -> bool:
    """Whether the run stands as a baseline would: no input has changed, and no hook could read another."""
    names = (record["fingerprint"].keys() | wanted.fingerprint.keys()) - {DAY, RECIPE}
    is_same = all(record["fingerprint"].get(name) == wanted.fingerprint.get(name) for name in names)
    return (
        is_same
        and record.get("hooks") == []
        and record["ending"] != Ending.TIME_LIMIT
        and not record["redacted"]
    )


def _one_for_each(slots: Sequence[Slot], runs: Sequence[Stored]) -> dict[Slot, Path]:
    """For each slot the newest run of its number, and of its arm if there is one."""
    folders = {}
    for slot in slots:
        of_number = [stored for stored in runs if stored.entry.number == slot.number]
        own = [stored for stored in of_number if stored.entry.arm is slot.arm]
        if of_number:
            folders[slot] = (own or of_number)[0].run_folder
    return folders
