"""Reads `script.yaml`, which says what the model does under `--eval-scripted`."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean
from pytest_plugin_eval.grading.judge.voting import is_vote_or_rating
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.reading.documents import Document, read_yaml, text_or_nothing
from pytest_plugin_eval.reading.loose_json import as_object
from pytest_plugin_eval.reading.strict import Strict
from pytest_plugin_eval.scripted.script import Script, Turn, call, say
from pytest_plugin_eval.settings import EFFORTS, Settings
from pytest_plugin_eval.suite.layout import DEFAULTS_FILE, as_list

SCRIPT_FILE = "script.yaml"
_SLIPS = (SCRIPT_FILE, "script.yml", "scripts.yaml", "script.yaml.txt")
_WORDS_IN_MODELS = (
    *("claude", "opus", "sonnet", "haiku", "fable", "opusplan", "default", "best", "latest"),
    *("anthropic", "us", "eu", "apac", "global", "v", "m"),  # as in us.anthropic.….v1, and opus_1m
)


def _tool(name: str) -> str:
    """Refuse a misspelt tool. Any other unknown name passes, since the tool may be newer than we are."""
    if name in BUILT_IN_TOOLS or name.startswith("mcp__"):
        return name
    advice = did_you_mean(name, BUILT_IN_TOOLS)
    if advice:
        raise ValueError(f"{name!r} is not a tool{advice}")
    return name


def _sendable(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(arguments, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("has a value that JSON cannot hold; quote it") from None
    return arguments


class _Turn(Strict):
    say: str | None = None
    call: Annotated[str, AfterValidator(_tool)] | None = None
    input: Annotated[dict[str, Any], AfterValidator(_sendable)] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _is_a_turn(cls, written: Any) -> Any:
        given = {key for key, value in as_object(written).items() if value is not None}
        loose = given - cls.model_fields.keys()
        if loose and "call" in given and "input" not in given:
            raise ValueError(f"has the key {min(map(str, loose))!r}; a call's arguments go under `input`")
        if not loose and "call" not in given and given != {"say"}:
            raise ValueError("needs `say: TEXT`, or `call: TOOL` with its `input`")
        return written


def _vote(text: str) -> str:
    if not is_vote_or_rating(text):
        raise ValueError(
            'must be PASS or FAIL, or a rating; a reason may follow, as in "FAIL: too long", '
            'but not the opposite word or a bare "no"'
        )
    return text


def _as_votes(written: object) -> object:
    """One vote stands for a list of one, and a number for its digits."""
    if not isinstance(written, list):
        written = [written]
    return [str(vote) if isinstance(vote, int | float) else vote for vote in written]


def _users_words(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; write what the user says, or DONE")
    return text


def _as_text(answer: object) -> object:
    if isinstance(answer, dict | list):
        return json.dumps(answer)
    return answer


_Votes = Annotated[
    list[Annotated[str, AfterValidator(_vote)]], BeforeValidator(_as_votes), Field(min_length=1)
]


class _Part(Strict):
    turns: list[_Turn] = Field(min_length=1)
    subagent: list[_Turn] = Field(default_factory=list)
    judge: dict[str, _Votes] = Field(default_factory=dict)
    mocks: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(default_factory=dict)
    user: Annotated[list[Annotated[str, AfterValidator(_users_words)]], BeforeValidator(as_list)] = Field(
        default_factory=list
    )


class _Parts(Strict):
    with_: _Part | None = Field(default=None, alias="with")
    without: _Part | None = None
    against: _Part | None = None


class _File(_Parts):
    cases: dict[str, _Parts] = Field(default_factory=dict)  # for cases that share a folder, by name


def load_scripts(case: Case, arms: tuple[Arm, ...], suffix: str = "") -> dict[Arm, Script]:
    """The script of each arm. Raises `LoadError` if the file is missing or wrong, or lacks an arm.

    An arm's part comes from the case's entry, else its function's, else the top level. An entry for the
    `suffix` of a model and effort comes before them all.
    The earlier version of a plugin plays the `with` part unless it has its own.
    """
    document, file, names = _open(case, suffix)
    scripts = {}
    for arm in arms:
        part = _part_for(arm, names, file)
        if part is None:
            raise LoadError(_no_part(arm, case, names, document, file))
        if case.user and case.is_conversation and "user" not in part.model_fields_set:
            message = f"`{arm}` has no answers for the played user of {case.name}; add `user: [TEXT, DONE]`"
            raise LoadError(document.problem(message, *_keys_of(part, names, file)))
        scripts[arm] = Script(
            turns=[_turn(turn) for turn in part.turns],
            subagent_turns=[_turn(turn) for turn in part.subagent],
            votes=part.judge,
            mock_answers=part.mocks,
            user_answers=part.user,
        )
    return scripts


def unknown_votes(case: Case, arms: tuple[Arm, ...], suffix: str, graders: list[str]) -> Iterator[Problem]:
    """Warn of each vote in the case's parts that is for no grader. Raises as `load_scripts` does."""
    document, file, names = _open(case, suffix)
    for arm in arms:
        part = _part_for(arm, names, file)
        if part is None:
            continue
        keys = _keys_of(part, names, file)
        for name in part.judge:
            if name not in graders and (keys[0] == "cases" or not _may_be_another_cases(name, case)):
                message = (
                    f"the vote for {name!r} names no grader, and is not used{did_you_mean(name, graders)}"
                )
                yield replace(document.problem(message, *keys, "judge", name), severity="warning")


def _may_be_another_cases(grader: str, case: Case) -> bool:
    """Whether another case that plays the script's top level may have a grader of this name."""
    if case.source in ("prose", "case_yaml", "mixed"):
        return False  # the folder is this case's alone
    for file in case.folder.iterdir():
        if file.suffix in (".json", ".yaml", ".yml") and file.name not in (SCRIPT_FILE, DEFAULTS_FILE):
            return True  # the graders of its rows may have names that we make up
        if file.suffix == ".py" and re.search(rf"\b{re.escape(grader)}\b", text_or_nothing(file)):
            return True
    return False


def _open(case: Case, suffix: str) -> tuple[Document, _File, list[str]]:
    """The case's script, and the entries under `cases:` that apply to the case, nearest first."""
    path = case.folder / SCRIPT_FILE
    if not path.exists():
        raise LoadError(_not_found(path))
    document, file = _read(path, path.stat().st_mtime_ns)
    names = (case.name + suffix, case.name, case.name.partition("[")[0])
    return document, file, [name for name in names if name in file.cases]


def case_entries(folder: Path) -> dict[str, Document]:
    """The names under `cases:` in the folder's script, each with the document that can point to it."""
    path = folder / SCRIPT_FILE
    document, file = _read(path, path.stat().st_mtime_ns)
    return dict.fromkeys(file.cases, document)


def why_no_combination(label: str, settings: Settings) -> str | None:
    """Why this text in brackets names no model and effort. It need not be one of this session's."""
    known = {*_WORDS_IN_MODELS, *EFFORTS}
    for model in settings.model:
        known.update(re.findall(r"[A-Za-z]+", model))
    words = re.findall(r"[A-Za-z]+", label)
    for word in words or [label]:
        if word not in known:
            advice = did_you_mean(word.lower(), known) or "; correct it, or give that model to --eval-model"
            return f"{word!r} is no model or effort{advice}"
    return None


def _part_for(arm: Arm, names: list[str], file: _File) -> _Part | None:
    """The first part that the arm can play, of those entries or else of the top level."""
    for level in [*(file.cases[name] for name in names), file]:
        if arm == Arm.WITHOUT:
            part = level.without
        elif arm == Arm.AGAINST:
            part = level.against or level.with_
        else:
            part = level.with_
        if part:
            return part
    return None


def _keys_of(part: _Part, names: list[str], file: _File) -> tuple[str, ...]:
    """Where a part stands in the file. `names` are the entries under `cases:` that may hold it."""
    levels: dict[tuple[str, ...], _Parts] = {("cases", name): file.cases[name] for name in names}
    levels[()] = file
    for keys, level in levels.items():
        for key, each in (("with", level.with_), ("without", level.without), ("against", level.against)):
            if each is part:
                return (*keys, key)
    return ()


def _not_found(path: Path) -> Problem:
    advice = "write it, or leave the case out"
    for sibling in path.parent.iterdir():
        if sibling.name.lower() in _SLIPS:
            advice = f"rename {sibling.name}"
            break
    return Problem(path=path, message=f"not found, and --eval-scripted plays the model from it; {advice}")


def _no_part(arm: Arm, case: Case, names: list[str], document: Document, file: _File) -> Problem:
    """The problem of a missing part. `names` are the entries under `cases:` that the case has."""
    where = "at the top level"
    if file.cases:
        where = f"under `cases: {case.name}:`"
    message = f"no `{arm}:` part for {case.name}; add one with its `turns` {where}"
    if names:
        return document.problem(message, "cases", names[0])
    return document.problem(message + did_you_mean(case.name, file.cases))


@functools.lru_cache(maxsize=8)
def _read(path: Path, version: int) -> tuple[Document, _File]:
    """Parse and check the file. It is cached, since every row of a data-driven suite asks for it."""
    document = read_yaml(path)
    if document.data is None:
        return document, _File()
    for keys in ((), ("cases",)):
        for key in document.repeated_keys(*keys):
            raise LoadError(document.problem(f"{key!r} is written twice; keep one", *keys, key))
    return document, document.validate(_File)


def _turn(written: _Turn) -> Turn:
    turn = Turn(())
    if written.say is not None:
        turn = say(written.say)
    if written.call is not None:
        turn = turn + call(written.call, **written.input)
    return turn
