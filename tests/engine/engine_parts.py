"""A controller's parts and records, put together without pytest's hooks or Claude Code."""

from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.engine.budget import Budget
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.engine.local_controller import LocalController
from pytest_plugin_eval.engine.observations import Observations
from pytest_plugin_eval.engine.records import CaseRecord, RunRecord, SessionPlan
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult
from pytest_plugin_eval.settings import Settings

NOW = "2026-05-01T10:00:00.000Z"
BOTH_ARMS = (Arm.WITH, Arm.WITHOUT)


class Session:
    """Keeps what the ledger and the archive tell the user, in `progress`, `cancels` and `announced`."""

    def __init__(self, folder, **settings):
        self.settings = Settings(scripted=True, **settings)
        self.progress, self.cancels, self.announced = [], [], []
        self.archive = Archive(
            self.settings, [folder / "results"], started_at=NOW, root=folder, announce=self.announced.append
        )
        self.budget = Budget(self.settings, lambda: (None, None))
        self.ledger = Ledger(
            self.archive,
            self.budget,
            on_run_end=lambda run, worker: self.progress.append((run.slot, worker)),
            on_cancel=lambda: self.cancels.append(True),
        )
        self._observations = Observations()

    def controller(self, worker):
        return LocalController(self.ledger, self._observations, worker, build_result=None)

    def open(self, *cases):
        self.ledger.open(SessionPlan(cases=cases))
        return self.ledger


def slot(case, number=1, arm=Arm.WITH):
    return Slot(case, arm, number)


def case(name, runs=1, arms=(Arm.WITH,), selected=None, **description):
    slots = tuple(slot(name, number, arm) for number in range(1, runs + 1) for arm in arms)
    return CaseRecord(
        description=CaseResult(id=name, name=name, dir=name, source="prose", **description),
        arms=arms,
        slots=slots,
        selected_slots=slots if selected is None else selected,
    )


def ended(slot, passed=True, failure=None, explanation="", **fields):
    grader = GraderResult(name="g", passed=passed, weight=1, explanation=explanation)
    return RunRecord(
        slot=slot, description=RunResult(started_at=NOW, graders=[grader]), failure=failure, **fields
    )
