"""Which graders say that the plugin was used, rather than that the work was good."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_plugin_eval.grading.settings import GraderSpec


def with_only(spec: GraderSpec, *, mocks_are_plugin_only: bool) -> bool:
    """Whether a two-arm case leaves this grader out of its score, as long as it has others to score.

    `mocks_are_plugin_only`: the case has mocks, and each stands in for a server of the plugin.
    """
    if spec.arm is not None:
        return spec.arm == "with-only"
    if spec.type == "tool_used":
        return spec.tool == "Skill"
    if spec.type == "regex":
        return mocks_are_plugin_only and spec.target == "mock_calls"
    if spec.type == "llm":
        return mocks_are_plugin_only and spec.focus == "mock_calls"
    return False
