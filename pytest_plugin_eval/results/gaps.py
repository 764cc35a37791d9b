"""What can still be said of a case when a grader broke or skipped in some of its runs."""

from __future__ import annotations

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.document import CaseResult, GraderResult

NOT_SELECTED = "no verdict, since these runs were not selected"
WORKER_LOST = "ended during this run"  # follows the worker's name


def has_broken_run(case: CaseResult) -> bool:
    """Whether a grader or the set-up broke in any run."""
    return any(run.ending is Ending.BROKEN for runs in case.arms.values() for run in runs)


def can_have_score(case: CaseResult) -> bool:
    """False if a run broke, or if a grader skipped in the with-arm.

    Graders tend to break or skip on the wrong answers, so the mean of the other runs would be too high.
    """
    if has_broken_run(case):
        return False
    return not any(run.ending is Ending.SKIPPED and run.graders for run in case.arms.get(Arm.WITH, ()))


def despite_skips(case: CaseResult) -> CaseResult | None:
    """The with-arm as if the graders that skipped were not there. None if that leaves nothing to go by."""
    if any(run.error == NOT_SELECTED for runs in case.arms.values() for run in runs):
        return None
    runs = []
    for run in case.arms[Arm.WITH]:
        if run.score is not None:
            runs.append(run)
        elif any(not grader.error for grader in run.graders):
            # Gates work from the graders. Any score will do to mark the run as measured.
            runs.append(run.model_copy(update={"graders": _excusing_skips(run.graders), "score": 0.0}))
    if not runs:
        return None
    return case.model_copy(update={"arms": {Arm.WITH: runs}})


def _excusing_skips(graders: list[GraderResult]) -> list[GraderResult]:
    """Count the graders that skipped as passed, and without weight if another grader is scored."""
    others_are_scored = any(grader.scored and not grader.error for grader in graders)
    excused = {"passed": True, "scored": not others_are_scored}
    return [grader.model_copy(update=excused) if grader.error else grader for grader in graders]
