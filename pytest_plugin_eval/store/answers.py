"""Tells whether a stored run had the model and the frame that a new run would have."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import REQUEST
from pytest_plugin_eval.model.frame import Frame, differing_parts, hashes_in, is_of_arm_alone
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.store.index import IndexEntry
from pytest_plugin_eval.store.token_counts import why_counted_otherwise

Inputs = frozenset[tuple[str, str]]
_Setting = tuple[str, Inputs]  # a case, and the inputs on which its frame depends in both arms


class Answers:
    """What real runs have shown, stored ones and this session's. The caller holds a lock around it."""

    def __init__(self, newest_first: Sequence[IndexEntry], *, needs_new_runs: bool) -> None:
        """With `needs_new_runs`, this session's runs must bear a stored baseline out, as by default."""
        self._newest_first = newest_first
        self._needs_new_runs = needs_new_runs
        self._by_case: dict[str, list[IndexEntry]] = defaultdict(list)
        for entry in newest_first:
            self._by_case[entry.case].append(entry)
        self._case_models: dict[tuple[str, Inputs], str] = {}  # who answered last, by case and choice
        self._session_models: dict[Inputs, set[str]] = defaultdict(set)
        self._new_frames: dict[_Setting, dict[Inputs, Frame]] = defaultdict(dict)  # the latest of each kind
        self._new_with_plugin: dict[_Setting, Frame] = {}
        self._new_by_arm: dict[_Setting, dict[Arm, Frame]] = defaultdict(dict)
        self._session_frames: set[Inputs] = set()

    def note(self, slot: Slot, fingerprint: Mapping[str, str], model: str, frame: Frame) -> None:
        """Take in what a new run has shown."""
        setting = _setting(slot.case, fingerprint)
        if model:
            self._case_models[slot.case, _model_choice(fingerprint)] = model
            self._session_models[_model_choice(fingerprint)].add(model)
        if frame:
            self._new_frames[setting][_kind(frame, fingerprint)] = frame
            self._new_by_arm[setting][slot.arm] = frame
            self._session_frames.add(_hashes(frame))
        if slot.arm is Arm.WITH and (model or frame):
            self._new_with_plugin[setting] = frame

    def why_outdated(self, entry: IndexEntry, slot: Slot) -> str | None:
        """Why the run cannot fill the slot, in words that follow "passed over:". None if it can."""
        if not self._is_of_todays_model(entry, slot.case):
            return f"they were answered by {entry.answered_by}, and another model answers now"
        setting = _setting(slot.case, entry.fingerprint)
        changed = self._changed_since(entry, setting)
        if changed:
            return f"Claude Code's {changed} changed since the last run"
        if not slot.arm.is_baseline:
            return None
        if self._needs_new_runs and not self._is_borne_out(entry, setting):
            return "no new run has shown yet that Claude Code's system prompt and tools are as they were"
        alike = (
            run
            for run in self._by_case[entry.case]
            if run.answered_by == entry.answered_by and _setting(slot.case, run.fingerprint) == setting
        )
        return why_counted_otherwise(entry, alike, self._new_by_arm[setting])

    def _is_of_todays_model(self, entry: IndexEntry, case: str) -> bool:
        if not entry.answered_by:
            return True
        choice = _model_choice(entry.fingerprint)
        seen = self._session_models.get(choice)
        if self._needs_new_runs and seen and entry.answered_by not in seen:
            return False
        if (case, choice) not in self._case_models:
            for other in self._by_case[case]:
                if other.answered_by and _model_choice(other.fingerprint) == choice:
                    return other.answered_by == entry.answered_by
        return self._case_models.get((case, choice), entry.answered_by) == entry.answered_by

    def _changed_since(self, entry: IndexEntry, setting: _Setting) -> str:
        """The parts in which this run, or a later one of either arm, differs from the latest of its kind."""
        latest = dict(self._new_frames[setting])
        later = [each for each in self._by_case[setting[0]] if each.started_at >= entry.started_at]
        for run in (*later, entry):
            if run.frame and _setting(setting[0], run.fingerprint) == setting:
                parts = differing_parts(
                    run.frame, latest.setdefault(_kind(run.frame, run.fingerprint), run.frame)
                )
                if parts:
                    return parts
        return ""

    def _is_borne_out(self, baseline: IndexEntry, setting: _Setting) -> bool:
        """Whether a new run has the baseline's frame, or the plugin's arm is as it was beside that frame."""
        today = self._new_with_plugin.get(setting)
        frame = _hashes(baseline.frame)
        if today is None or frame in self._session_frames:  # with no new run, both arms are of one time
            return True
        if not (frame and today):
            return False
        earlier = [each for each in self._by_case[baseline.case] if each.arm is Arm.WITH]
        before = [each for each in earlier if each.started_at <= self._last_seen[frame]]
        beside = before[:1] or earlier[-1:]  # the arms may have started side by side
        return any(_hashes(each.frame) == _hashes(today) for each in beside)

    @functools.cached_property
    def _last_seen(self) -> dict[Inputs, str]:
        return {_hashes(entry.frame): entry.started_at for entry in reversed(self._newest_first)}


def _hashes(frame: Frame) -> Inputs:
    return frozenset(hashes_in(frame).items())


def _model_choice(fingerprint: Mapping[str, str]) -> Inputs:
    """The inputs that decide which model is asked."""
    return _inputs(fingerprint, "model", "endpoint", REQUEST)


def _setting(case: str, fingerprint: Mapping[str, str]) -> _Setting:
    return case, _model_choice(fingerprint) | _inputs(fingerprint, "effort")


def _kind(frame: Frame, fingerprint: Mapping[str, str]) -> Inputs:
    """Equal for the runs of one setting whose frames only a login or a provider can set apart."""
    if not is_of_arm_alone(frame):
        return frozenset()
    return _inputs(fingerprint, "plugin", "agent", "mocks", "prompt") | {("arm", min(hashes_in(frame)))}


def _inputs(fingerprint: Mapping[str, str], *names: str) -> Inputs:
    return frozenset([(name, fingerprint.get(name, "")) for name in names])
