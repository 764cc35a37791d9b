"""Files that hold many cases: `routing.yaml`, and skill-creator's evals and trigger queries."""

from __future__ import annotations

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.reading.documents import Document, Key
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.rows.dialects import NamedAgent, WrittenRow, written_rows
from pytest_plugin_eval.suite.rows.shapes import read_collection
from pytest_plugin_eval.suite.rows.skills import (
    declared_plugin,
    declared_skill,
    has_what_is_tested,
    holding_skill,
    path_labels,
    suite_with_skill,
)

_SLUG_LENGTH = 48
_PROBLEMS_SHOWN = 3  # of a file in which no row loads


@dataclass(frozen=True, kw_only=True)
class Row:
    """One case of such a file. It is loaded only when `build` is called."""

    name: str
    tags: tuple[str, ...]
    line: int | None
    build: Callable[[], Case]


@dataclass(frozen=True, kw_only=True)
class _Found:
    name: str  # another row may want it too
    keys: tuple[Key, ...]
    tags: tuple[str, ...]
    build: Callable[[str], Case]  # takes the name that the row was given


def rows_in(file: Path, suite: Suite) -> list[Row]:
    """One for each case. A wrong row fails when it is built, unless the file has no row that loads."""
    is_routing_file = layout.canonical(file.name) in layout.ROUTING_FILES
    document = read_collection(file)
    rows: dict[str, Row] = {}
    repeats: dict[str, int] = {}
    find = _routes if is_routing_file else _evals
    for found in find(document, suite):
        name = found.name
        while name in rows:
            repeats[found.name] = repeats.get(found.name, 1) + 1
            name = f"{found.name}-{repeats[found.name]}"
        rows[name] = Row(
            name=name,
            tags=found.tags,
            line=document.line_of(*found.keys),
            build=functools.partial(found.build, name),
        )
    if not rows:
        raise LoadError(document.problem("has no prompts; add one, or remove the file"))
    if not is_routing_file and len(rows) > 1:
        _require_one_that_loads(list(rows.values()))
    return list(rows.values())


def _require_one_that_loads(rows: list[Row]) -> None:
    """When every row fails, the cause is mostly one, and is said once."""
    problems: dict[str, Problem] = {}
    for row in rows:
        try:
            row.build()
        except LoadError as error:
            for problem in error.problems:
                if problem.severity == "error":
                    problems.setdefault(problem.message, problem)
        else:
            return
    *shown, last = list(problems.values())[:_PROBLEMS_SHOWN]
    message = f"{last.message} (none of the file's {len(rows)} entries loads)"
    raise LoadError(*shown, dataclasses.replace(last, message=message))


def _routes(document: Document, suite: Suite) -> Iterator[_Found]:
    if not isinstance(document.data, dict | None):
        raise LoadError(document.problem('must map skills to prompts, as in `my-skill: ["a prompt"]`'))
    repeated = document.repeated_keys()
    if repeated:  # YAML would drop the earlier prompts without a word
        message = "{!r} is listed twice; put its prompts in one list"
        raise LoadError(*(document.problem(message.format(key), key) for key in repeated))
    for skill, prompts in (document.data or {}).items():
        places: list[tuple[tuple[Key, ...], object]] = [((skill,), prompts)]
        if isinstance(prompts, list):
            places = [((skill, index), prompt) for index, prompt in enumerate(prompts)]
        for keys, prompt in places:
            build = functools.partial(_routing_case, document, keys, suite)
            yield _Found(name=_name(skill, prompt), keys=keys, tags=("routing",), build=build)


def _routing_case(document: Document, keys: tuple[Key, ...], suite: Suite, name: str) -> Case:
    # Imported late, here and below: it brings in pydantic, which listing `routing.yaml` does not need.
    from pytest_plugin_eval.suite.rows import cases

    return cases.routing_case(document, keys, suite, name)


def _evals(document: Document, suite: Suite) -> Iterator[_Found]:
    from pytest_plugin_eval.suite.rows import agents, cases, firing

    is_in_a_skill = holding_skill(document.path, suite) is not None
    plugin = declared_plugin(document, suite)

    @functools.cache
    def suite_for(declared: str | None) -> Suite:
        if is_in_a_skill:
            return suite
        if plugin and has_what_is_tested(plugin, declared):
            return dataclasses.replace(suite, plugin=plugin)
        if declared:
            return suite_with_skill(suite, [declared])
        return suite_with_skill(suite, path_labels(document.path))

    @functools.cache
    def suite_for_agent(named: NamedAgent) -> Suite:
        return agents.suite_with_agent(suite, named, document.path)

    for number, row in enumerate(written_rows(document.data), 1):
        agent = row.named_agent
        if agent and agent.is_path:
            own_suite = suite_for_agent(agent)
            skill = PurePosixPath(agent.text).stem
        else:
            own_suite = suite_for(declared_skill(row))
            skill = row.skill or _skill_label(document, suite)
        if cases.is_trigger_query(document, row):
            verb = "fires" if firing.wants_a_skill(document, row) else "ignores"
            build = functools.partial(cases.trigger_case, document, row, own_suite)
            yield _Found(name=_name(skill, verb, row.prompt), keys=row.keys, tags=("routing",), build=build)
        else:
            name = _name(skill or "eval", _row_label(row, number))
            build = functools.partial(cases.eval_case, document, row, own_suite)
            yield _Found(name=name, keys=row.keys, tags=(), build=build)


def _row_label(row: WrittenRow, number: int) -> object:
    for key in ("name", "id", "eval_name", "eval_id"):
        if key in row.fields:
            return row.fields[key]
    return number


def _skill_label(document: Document, suite: Suite) -> str:
    """Tells apart the files of a plugin's skills. Never the root's name, which differs between checkouts."""
    folder = document.path.parent
    if folder != suite.eval_dir and folder.is_relative_to(suite.eval_dir):
        return folder.name
    home = suite.eval_dir.parent
    if home == suite.root:
        return ""
    return home.name


def _name(*parts: object) -> str:
    """Made of the text and not the position, so that adding a prompt renames no other."""
    slugs = []
    for part in parts:
        if not isinstance(part, str | int | float):
            continue
        text = f"{part:g}" if isinstance(part, float) else str(part)
        text = unicodedata.normalize("NFC", text)
        slug = "-".join(re.findall(r"\w+", re.sub(r"['\u2019]", "", text.lower())))
        if len(slug) > _SLUG_LENGTH:
            slug = slug[: _SLUG_LENGTH + 1].rsplit("-", 1)[0]
        slugs.append(slug)
    return "-".join(filter(None, slugs)) or "prompt"
