"""A case's fields and their rules, once its files are merged."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.grading.settings import Strict
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.suite.layout import as_list, as_words

# Where `case.yaml` has each field. `prompt.md` takes those of the first two rows, less `prompt`.
TOP_LEVEL = ("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome")
EXECUTION = (
    *("prompt", "model", "max_turns", "timeout_seconds", "allowed_tools", "disallowed_tools"),
    *("append_system_prompt", "env", "artifact_publish", "growthbook_overrides"),
)
CONTEXT = ("scaffold_script", "history_file", "add_dirs")
GATES = ("threshold", "min_delta", "required")
OUR_FIELDS = ("baseline_prompt", "plugin_options")  # in frontmatter, or under `pytest:` with the gates
FRONTMATTER = (*TOP_LEVEL, *EXECUTION[1:], *OUR_FIELDS)


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("has a NUL character, which no path, argument or variable can hold; remove it")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; write what a user without the plugin would ask, or remove it")
    return text.strip()


def _built_in(tool: str) -> str:
    if tool not in BUILT_IN_TOOLS:
        advice = did_you_mean(tool, BUILT_IN_TOOLS) or "; give a bare name such as Agent"
        raise ValueError(f"{tool!r} is not a built-in tool{advice}")
    return tool


Text = Annotated[str, AfterValidator(_no_nul)]
Paths = Annotated[list[Text], BeforeValidator(as_list)]
Words = Annotated[list[Text], BeforeValidator(as_words)]
BuiltInTools = Annotated[list[Annotated[str, AfterValidator(_built_in)]], BeforeValidator(as_words)]


class CaseFields(Strict):
    """A field that is not written is empty or zero here; `Case` has the defaults."""

    schema_version: Any = None
    name: str = Field(default="", min_length=1)
    description: str = ""
    expected_outcome: str = ""
    tags: Words = Field(default=[])
    plugins: Paths = Field(default=[])
    plugin_options: dict[str, Any] = Field(default={})
    runs: int = Field(default=0, ge=1, le=50)

    prompt: str = ""
    baseline_prompt: Annotated[str, AfterValidator(_not_blank)] = ""
    model: Text = ""
    max_turns: int = Field(default=0, ge=1, le=200)
    timeout_seconds: int = Field(default=0, ge=1, le=3600)
    allowed_tools: Words = Field(default=[])
    disallowed_tools: BuiltInTools = Field(default=[])
    append_system_prompt: Text = ""
    env: dict[str, Text] = Field(default={})
    artifact_publish: bool = False
    growthbook_overrides: dict[str, Any] = Field(default={})

    scaffold_script: Text = ""
    history_file: Text = ""
    add_dirs: Paths = Field(default=[])

    threshold: float | None = Field(default=None, ge=0, le=1, allow_inf_nan=False)
    min_delta: float | None = Field(default=None, ge=-1, le=1, allow_inf_nan=False)
    required: Annotated[list[str], BeforeValidator(as_list)] = Field(default=[])

    @field_validator("schema_version")
    @classmethod
    def _supported(cls, version: object) -> object:
        if not re.match(r"\s*0*[01](?![0-9])", str(version)):
            raise ValueError(f'{str(version)[:40]!r} is not a supported version; write "1.1"')
        return version

    @field_validator("env")
    @classmethod
    def _eval_variables(cls, env: dict[str, str]) -> dict[str, str]:
        if wrong := [name for name in env if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name)]:
            mended = (re.sub(r"[^A-Z0-9]", "_", name.upper()).removeprefix("EVAL_") for name in wrong)
            renames = ", ".join(f"{old} to EVAL_{new}" for old, new in zip(wrong, mended, strict=True))
            raise ValueError(f"a case can set only EVAL_* variables, in capitals; rename {renames}")
        return env
