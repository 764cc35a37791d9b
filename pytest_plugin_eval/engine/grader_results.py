"""Writes what came of a grader as a part of the result document."""

from __future__ import annotations

from dataclasses import asdict
from typing import Literal

from pytest_plugin_eval.grading.grade import MAX_EXPLANATION_CHARACTERS, Graded
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.document import GraderResult
from pytest_plugin_eval.store.grading_notes import GradingNotes

_ERRORS: dict[Ending, Literal["broken", "skipped"]] = {
    Ending.BROKEN: "broken",
    Ending.COST_CEILING: "skipped",
    Ending.SKIPPED: "skipped",
}


def result_of(graded: Graded) -> GraderResult:
    grader = graded.grader
    fields: dict[str, object] = {
        "name": grader.name,
        "passed": graded.passed,
        "weight": grader.weight,
        "with_only": grader.with_only,
        "scored": not grader.with_only,
    }
    if graded.verdict:
        fields["explanation"] = graded.verdict.explanation
        if 0 < graded.verdict.score < 1:
            fields["score"] = graded.verdict.score
    if graded.failure:
        fields["explanation"] = graded.failure.message[:MAX_EXPLANATION_CHARACTERS]
        fields["error"] = _ERRORS.get(graded.failure.ending, "outage")
    if graded.set_aside:
        fields["explanation"] = f"set aside: {graded.set_aside.explanation}"
    if graded.missing_grant:
        fields["missing_grant"] = graded.missing_grant
    if graded.doubted:
        fields["doubted"] = True
    if graded.rests_on_plugin_text:
        fields["rests_on_plugin_text"] = True
    if graded.one_sided:
        fields["one_sided"] = True
    if graded.reads_arm:
        fields["reads_arm"] = True
    if graded.needs_plugin is not None:
        fields["needs_plugin"] = graded.needs_plugin
        fields["work_score"] = graded.work_score
    if graded.calls_seen:
        fields["calls_seen"] = asdict(graded.calls_seen)
    if graded.passed and graded.counted_failed_calls:
        fields["rests_on_failed_calls"] = True
    if graded.vote_records:
        fields |= _judge_fields(graded)
    return GraderResult.model_validate(fields)


def _judge_fields(graded: Graded) -> dict[str, object]:
    """What the judge was shown and what it said, over all of the grader's questions."""
    votes: list[bool] = []
    answers: list[str] = []
    ratings: list[list[int]] = []
    fields: dict[str, object] = {"judge_votes": votes, "judge_answers": answers}
    for record in graded.vote_records:
        votes.extend(record.votes)
        answers.extend(record.answers)
        if record.scale:
            ratings.append(record.ratings)
            fields["judge_ratings"] = ratings
        if record.cut:
            fields["evidence_cut"] = True
    if graded.grader.keeps_evidence:
        fields["evidence"] = "\n\n".join(record.evidence for record in graded.vote_records)
    return fields


def compared_with(earlier: GradingNotes, result: GraderResult) -> GraderResult:
    """Mark a verdict that differs from the one which the same run got last time."""
    previously_passed = earlier.passed.get(result.name)
    if result.error or previously_passed is None:
        return result
    changes: dict[str, object] = {}
    if previously_passed != result.passed:
        changes["previously_passed"] = previously_passed
    if earlier.scores.get(result.name) != result.score:
        changes["previous_score"] = earlier.scores.get(result.name, float(previously_passed))
    return result.model_copy(update=changes)
