"""Reads one mock server's folder: `<tool>.md`, `_server.md` and `_tools.json`."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from pytest_plugin_eval.errors import LoadError, Problem, gathering
from pytest_plugin_eval.mocks import template
from pytest_plugin_eval.mocks.expect import Guard, read_guards
from pytest_plugin_eval.mocks.values import well_formed
from pytest_plugin_eval.reading.documents import Document, read_json, read_markdown
from pytest_plugin_eval.reading.loose_json import as_object, listed

SERVER_FILE = "_server"
TOOLS_FILE = "_tools.json"
TOOLS_LIMIT_BYTES = 8 * 1024 * 1024
NAME_RULE = "letters, digits, `-` and single `_`"


@dataclass(frozen=True, kw_only=True)
class Mock:
    """A Markdown file that answers calls."""

    path: Path
    source: str  # the whole file, with any BOM
    type: Literal["fixed", "agent"]
    body: str
    tools: tuple[str, ...]
    guards: tuple[Guard, ...] = ()
    error: bool = False
    abort_when: str | None = None


@dataclass(frozen=True, kw_only=True)
class Signature:
    """What the model is told about a tool."""

    description: str = ""
    input_schema: Mapping[str, Any]
    flaw: Problem | None = None  # counts only if the tool is mocked


@dataclass(frozen=True, kw_only=True)
class ServerFolder:
    """What one folder says about a server. A case may have several for the same server."""

    path: Path
    shared: Mock | None = None  # `_server.md`
    mocks: Mapping[str, Mock] = field(default_factory=dict)
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()


class _Frontmatter(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    type: Literal["fixed", "agent"] = "fixed"
    expect: dict[str, Any] = Field(default_factory=dict)
    error: bool = False
    tools: list[str] | str = Field(default_factory=list)
    abort_when: str = ""


class _ListedTool(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    description: str | None = None
    input_schema: dict[str, Any] = Field(default_factory=dict, alias="inputSchema")


def is_plain_name(name: str) -> bool:
    """Whether it can be one part of `mcp__<server>__<tool>`."""
    return bool(re.fullmatch(r"[A-Za-z0-9_-]+", name)) and "__" not in name


def listing(folder: Path) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """The visible entries by name, each with what changes when it is edited."""
    entries = []
    try:
        with os.scandir(folder) as scan:
            for entry in scan:
                if not entry.name.startswith("."):
                    status = entry.stat(follow_symlinks=entry.is_file())
                    entries.append((entry.name, (status.st_ino, status.st_size, status.st_ctime_ns)))
    except OSError as error:
        raise LoadError(Problem(path=folder, message=f"cannot be read: {error.strerror}")) from None
    return tuple(sorted(entries))


def read_server_folder(folder: Path) -> ServerFolder:
    """Parse the folder. The result is kept for all the cases that share it, until a file is edited."""
    return _read_version(folder, listing(folder))


@functools.lru_cache(maxsize=1024)
def _read_version(folder: Path, entries: tuple[tuple[str, object], ...]) -> ServerFolder:
    problems: list[Problem] = []
    mocks: dict[str, Mock] = {}
    signatures: dict[str, Signature] = {}
    for name, _ in entries:
        path = folder / name
        with gathering(problems):
            if path.name.lower() == TOOLS_FILE:
                signatures = _read_signatures(path)
            elif path.suffix.lower() == ".md" and path.stem in mocks:
                message = f"{mocks[path.stem].path.name} answers the same tool; keep one of the two"
                problems.append(Problem(path=path, message=message))
            elif path.suffix.lower() == ".md" and not path.is_dir():
                mocks[path.stem] = _read_mock(path, problems)
    shared = mocks.pop(SERVER_FILE, None)
    return ServerFolder(
        path=folder, shared=shared, mocks=mocks, signatures=signatures, problems=tuple(problems)
    )


def _read_mock(path: Path, problems: list[Problem]) -> Mock:
    if not is_plain_name(path.stem):
        problems.append(Problem(path=path, message=f"name the file after its tool, with only {NAME_RULE}"))
    elif path.stem.lower() == "readme":
        message = f"this is served as a tool called {path.stem}; move it up into mocks/"
        problems.append(Problem(path=path, message=message, severity="warning"))
    document = read_markdown(path)
    guards = read_guards(document, problems)
    for offset, message, severity in template.mistakes(document.body, path.parent):
        line = (document.body_line or 1) + document.body.count("\n", 0, offset)
        problems.append(Problem(path=path, line=line, message=message, severity=severity))
    header = document.validate(_Frontmatter)
    tools = listed(header.tools)
    problems += _conflicts(document, header, tools)
    if path.stem != SERVER_FILE:
        tools = [path.stem]
    return Mock(
        path=path,
        source=path.read_bytes().decode(errors="replace"),
        type=header.type,
        body=document.body,
        tools=tuple(tools),
        guards=guards,
        error=header.error,
        abort_when=header.abort_when.strip() or None,
    )


def _conflicts(document: Document, header: _Frontmatter, tools: list[str]) -> Iterator[Problem]:
    """The problems of keys that do not suit the mock's type or the file's name."""
    keys = document.data
    if header.type == "agent":
        if not document.body:
            yield document.problem("an agent mock has no body; describe the server below the `---`", "type")
        if "error" in keys:
            yield document.problem("`error` is for fixed mocks; say in the body when a call fails", "error")
    elif "abort_when" in keys:
        message = "`abort_when` is for agent mocks; add `type: agent`, or check the input with `expect`"
        yield document.problem(message, "abort_when")
    if document.path.stem == SERVER_FILE:
        yield from _server_file_conflicts(document, header, tools)
    elif "tools" in keys:
        message = (
            "this file answers only the tool that it is named after; remove `tools`, or call it _server.md"
        )
        yield document.problem(message, "tools")


def _server_file_conflicts(document: Document, header: _Frontmatter, tools: list[str]) -> Iterator[Problem]:
    if header.type != "agent":
        yield document.problem("add `type: agent`, or move a fixed answer to <tool>.md", "type")
    if not tools:
        yield document.problem("list the tools that it answers, as in `tools: [search, fetch]`", "tools")
    for name in tools:
        if not is_plain_name(name):
            yield document.problem(f"{name!r} is no tool name; use only {NAME_RULE}", "tools")
            break
    if len(tools) > 1 and "expect" in document.data:
        message = "`expect` would hold for every tool in `tools`; move it to the <tool>.md that it is for"
        yield document.problem(message, "expect")


def _read_signatures(path: Path) -> dict[str, Signature]:
    document = read_json(path, limit_bytes=TOOLS_LIMIT_BYTES)
    reply = as_object(document.data)
    keys = ["tools"]
    if "tools" not in reply and isinstance(reply.get("result"), dict):  # still in its JSON-RPC envelope
        reply, keys = reply["result"], ["result", "tools"]
    if "tools" not in reply:
        shape = '{"tools": [{"name": …, "description": …, "inputSchema": …}]}'
        raise LoadError(document.problem(f"save the server's reply to tools/list here: {shape}"))
    signatures = {}
    for index, tool in enumerate(document.validate(list[_ListedTool], *keys)):
        flaw = None
        advice = _schema_flaw(tool.input_schema)
        if advice:
            message = f"Claude Code would not offer {tool.name}: in its inputSchema, {advice}"
            flaw = document.problem(message, *keys, index, "inputSchema")
        description = well_formed(tool.description or "")
        schema = {"type": "object", **tool.input_schema}
        signatures[tool.name] = Signature(description=description, input_schema=schema, flaw=flaw)
    return signatures


def _schema_flaw(schema: Mapping[str, Any]) -> str | None:
    """How to mend a schema that Claude Code would refuse, or None if it is sound."""
    required = schema.get("required", [])
    if schema.get("type", "object") != "object":
        return 'set "type": "object"'
    if not isinstance(schema.get("properties", {}), dict):
        return 'make "properties" an object'
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        return 'make "required" a list of names'
    try:
        to_json([[[[schema]]]])  # as deep as it lies in the reply to tools/list
    except ValueError:
        return "take out any lone \\ud800 to \\udfff escape, and any nesting that is hundreds of levels deep"
    return None
