"""Reads `script.yaml`, which says what the model does under `--eval-scripted`."""

from __future__ import annotations

from typing import Any, Self

from pydantic import Field, model_validator

from pytest_plugin_eval.agent.ending import Arm
from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.scripted.script import Script, Turn, call, say
from pytest_plugin_eval.suite.case import Case
from pytest_plugin_eval.suite.graders import Strict
from pytest_plugin_eval.suite.reading import read_yaml

SCRIPT_FILE = "script.yaml"


class _Turn(Strict):
    say: str | None = None
    call: str | None = None
    input: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.call is None and (self.say is None or self.input):
            raise ValueError("a turn needs `say: TEXT`, or `call: TOOL` with its `input`")
        return self


class _Part(Strict):
    turns: list[_Turn] = Field(min_length=1)
    subagent: list[_Turn] = Field(default_factory=list)
    judge: dict[str, str | list[str]] = Field(default_factory=dict)
    mocks: dict[str, str] = Field(default_factory=dict)


class _Parts(Strict):
    with_: _Part | None = Field(default=None, alias="with")
    without: _Part | None = None
    against: _Part | None = None


class _File(_Parts):
    cases: dict[str, _Parts] = Field(default_factory=dict)  # for cases that share a folder, by name


def load_scripts(case: Case, arms: tuple[Arm, ...]) -> dict[Arm, Script]:
    """The earlier version of a plugin plays the `with` part unless it has its own."""
    path = case.folder / SCRIPT_FILE
    if not path.exists():
        raise LoadError(
            Problem(path=path, message="not found; --eval-scripted plays the model from this file")
        )
    document = read_yaml(path)
    file = document.validate(_File)
    parts = file.cases.get(case.name, file)
    by_arm = {"with": parts.with_, "without": parts.without, "against": parts.against or parts.with_}
    scripts = {}
    for arm in arms:
        if (part := by_arm[arm]) is None:
            where = f"`cases: {case.name}:`" if file.cases else "the top level"
            raise LoadError(
                document.problem(f"no `{arm}:` part for this case; add one with its `turns` at {where}")
            )
        scripts[arm] = Script(
            turns=[_turn(turn) for turn in part.turns],
            subagent_turns=[_turn(turn) for turn in part.subagent],
            votes={
                name: [votes] if isinstance(votes, str) else votes
                for name, votes in part.judge.items()
                if votes
            },
            mock_answers=part.mocks,
        )
    return scripts


def _turn(written: _Turn) -> Turn:
    turn = Turn(()) if written.say is None else say(written.say)
    return turn if written.call is None else turn + call(written.call, **written.input)
