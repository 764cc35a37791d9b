"""What the workers of a session have observed, kept in the controller so that each thing is seen once."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.frame import Frame, differing_parts
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.resurvey import Remembered

_PATIENCE_SECONDS = 10  # the worker that is observing may have been killed


class Observations:
    """The plugins' files, the first request for each kind of job, and what each run was made with.

    It is thread-safe. The first worker to ask for a first request observes it, and the others wait for that.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._under_way: set[str] = set()
        self._requests: dict[str, dict[str, str]] = {}
        self.surveys: Mapping[Path, Remembered] = {}  # set before the session opens
        self._models: dict[str, dict[Slot, str]] = defaultdict(dict)
        self._frames: dict[str, dict[Slot, Frame]] = defaultdict(dict)
        self._versions: dict[tuple[str, str], set[str]] = defaultdict(set)  # by case and arm

    def first_request(self, key: str) -> dict[str, str] | None:
        """The observed inputs. With None the caller is to observe them, and call `add_first_request`."""
        with self._changed:
            self._changed.wait_for(lambda: key not in self._under_way, _PATIENCE_SECONDS)
            if key not in self._requests:
                self._under_way.add(key)
            return self._requests.get(key)

    def add_first_request(self, key: str, inputs: dict[str, str] | None) -> None:
        """Share what was observed, and wake those who wait. `inputs` is None if observing failed."""
        with self._changed:
            if inputs:
                self._requests[key] = inputs
            self._under_way.discard(key)
            self._changed.notify_all()

    def model_conflict(self, slot: Slot, model: str) -> NotMeasuredError | None:
        """Note which model answered a run. Returns a failure if another answered the case's other arm."""
        if not model:
            return None
        with self._changed:
            known = self._models[slot.case]
            known[slot] = model
            for other, its_model in known.items():
                if other.arm != slot.arm and its_model != model:
                    message = (
                        f"{model} answered this run and {its_model} answered {other.label}, so Δ would "
                        "compare two models; run again, or name one model with --eval-model"
                    )
                    return NotMeasuredError(Ending.BROKEN, message)
        return None

    def frame_conflict(self, slot: Slot, frame: Frame) -> NotMeasuredError | None:
        """Note the frame of a run whose case has two arms. Returns a failure if another run's differs."""
        with self._changed:
            known = self._frames[slot.case]
            known[slot] = frame
            for other, its_frame in known.items():
                parts = differing_parts(frame, its_frame)
                if parts:
                    message = (
                        f"Claude Code's {parts} differed between this run and {other.label}, so Δ would "
                        "not be the plugin's alone; run the case again"
                    )
                    return NotMeasuredError(Ending.BROKEN, message)
        return None

    def version_conflict(self, slot: Slot, versions: Sequence[str]) -> NotMeasuredError | None:
        """Note the versions of the plugin that a run met. Returns a failure if its arm now mixes several."""
        with self._changed:
            known = self._versions[slot.case, slot.arm]
            is_first = not known
            known.update(versions)
            if is_first or not versions or len(known) == 1:
                return None
        message = "the plugin was edited while this case ran, so its score would mix two versions"
        return NotMeasuredError(Ending.INTERRUPTED, message)
