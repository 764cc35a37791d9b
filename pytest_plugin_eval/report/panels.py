"""A grader's votes, question by question. A Python grader may put several questions to the judge."""

from __future__ import annotations

from pytest_plugin_eval.results.document import GraderResult


def panels(grader: GraderResult) -> list[list[bool]]:
    """The votes on each question. A question gets two, and a third only if those two differ."""
    found: list[list[bool]] = []
    for vote in grader.judge_votes or ():
        if not found or _is_decided(found[-1]):
            found.append([])
        found[-1].append(vote)
    return found


def split_panels(grader: GraderResult) -> list[list[bool]]:
    """The votes on each question on which the judge disagreed with itself."""
    return [votes for votes in panels(grader) if len(set(votes)) > 1]


def _is_decided(votes: list[bool]) -> bool:
    return votes.count(True) == 2 or votes.count(False) == 2
