"""Gets a run's votes from the judge's model, and never pays for the same one twice."""

from __future__ import annotations

import functools
import threading

from pytest_plugin_eval.engine.archive import Verdicts
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.grading.judge.voting import JudgeRequest, read_vote
from pytest_plugin_eval.host.redaction import Redactor
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.slot import Slot


class Votes:
    """Thread-safe. Each valid vote is stored beside the run as it comes in."""

    def __init__(self, ledger: Ledger, slot: Slot, verdicts: Verdicts, deadline_seconds: float) -> None:
        self._ledger = ledger
        self._slot = slot
        self._verdicts = verdicts
        self._deadline_seconds = deadline_seconds
        self._stored = dict(verdicts.answers)
        self._lock = threading.Lock()
        self._model = functools.cache(ledger.budget.judge_model)
        # Once for the run: when its first votes go out, all of them do.
        self._check_ceiling = functools.cache(lambda: ledger.budget.check_ceiling("not judged"))

    def ask(self, request: JudgeRequest) -> str:
        key = hash_of([self._model(), request.system, request.content, request.vote])
        if read_vote(self._stored.get(key, "")) is not None:
            return self._stored[key]
        with self._lock:
            self._check_ceiling()
        budget = self._ledger.budget
        answer = budget.ask(self._slot, request.system, request.content, self._deadline_seconds, True)
        text = Redactor().text(answer.text)
        if read_vote(text) is not None:
            with self._lock:
                self._verdicts.answers[key] = text
                self._ledger.archive.add_verdicts(self._slot, self._verdicts)
        return text
