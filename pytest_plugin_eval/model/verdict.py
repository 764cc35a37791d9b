"""One grader's decision on one run."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A score from 0 to 1, and the reason for it. A grader that broke gives no verdict at all."""

    score: float
    explanation: str

    @classmethod
    def of(cls, passed: bool, explanation: str) -> Verdict:
        """The verdict of a grader that can only pass or fail."""
        return cls(score=float(passed), explanation=explanation)

    @property
    def passed(self) -> bool:
        return self.score == 1

    def assert_passed(self) -> str:
        """Return the explanation of a pass, and raise `AssertionError` with that of a failure."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.explanation)
        return self.explanation
