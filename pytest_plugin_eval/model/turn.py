"""A reply of the model that a user has written down, for a script or a sample run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_plugin_eval.model.trace import ToolCall


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `say(...) + call(...)` puts both in the same reply."""

    blocks: tuple[dict[str, Any], ...]

    def __add__(self, other: Turn) -> Turn:
        return Turn(self.blocks + other.blocks)

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls in this reply."""
        calls = []
        for block in self.blocks:
            if block["type"] == "tool_use":
                calls.append(ToolCall(name=block["name"], input=block["input"]))
        return calls
