"""Files that hold many cases: `routing.yaml`, and skill-creator's `trigger-eval.json` and `evals.json`."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.case import Case, Suite
from pytest_plugin_eval.suite.reading import Document, Key, read_json, read_yaml

_SLUG_LENGTH = 48
_Found = Iterator[tuple[str, tuple[Key, ...]]]  # each case's name, and the keys that lead to it


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    tags: tuple[str, ...]
    line: int | None
    build: Callable[[], Case]


def rows_in(file: Path, suite: Suite) -> list[Row]:
    """One for each case. Only the file's outline is checked here; a wrong row fails when it is built."""
    kind = layout.canonical(file.name)
    document = read_yaml(file) if kind in layout.ROUTING_FILES else read_json(file)
    outline = {layout.TRIGGER_FILE: _queries, layout.EVALS_FILE: _evals}.get(kind, _routes)
    rows: dict[str, Row] = {}
    repeats: dict[str, int] = {}
    for wanted, keys in outline(document, suite):
        name = wanted
        while name in rows:
            repeats[wanted] = repeats.get(wanted, 1) + 1
            name = f"{wanted}-{repeats[wanted]}"
        rows[name] = Row(
            name=name,
            tags=() if kind == layout.EVALS_FILE else ("routing",),
            line=document.line_of(*keys),
            build=functools.partial(_build, kind, document, keys, name, suite),
        )
    if not rows:
        raise LoadError(document.problem("has no prompts; add one, or remove the file"))
    return list(rows.values())


def _build(kind: str, document: Document, keys: tuple[Key, ...], name: str, suite: Suite) -> Case:
    from pytest_plugin_eval.suite.collection_cases import eval_case, routing_case, trigger_case

    build = {layout.TRIGGER_FILE: trigger_case, layout.EVALS_FILE: eval_case}.get(kind, routing_case)
    return build(document, keys, name, suite)


def _routes(document: Document, suite: Suite) -> _Found:
    if not isinstance(document.data, dict | None):
        raise LoadError(document.problem('must map skills to prompts, as in `my-skill: ["a prompt"]`'))
    if repeated := document.repeated_keys():  # YAML would drop the earlier prompts without a word
        message = "{!r} is listed twice; put its prompts in one list"
        raise LoadError(*(document.problem(message.format(key), key) for key in repeated))
    for skill, prompts in (document.data or {}).items():
        if isinstance(prompts, list):
            for index, prompt in enumerate(prompts):
                yield _name(skill, prompt), (skill, index)
        else:
            yield _name(skill, prompts), (skill,)


def _queries(document: Document, suite: Suite) -> _Found:
    if not isinstance(document.data, list):
        raise LoadError(document.problem('must be a list of {"query": "...", "should_trigger": true}'))
    for index, row in enumerate(document.data):
        verb = "fires" if _get(row, "should_trigger") else "ignores"
        yield _name(_skill_label(document, suite), verb, _get(row, "query")), (index,)


def _evals(document: Document, suite: Suite) -> _Found:
    bare = isinstance(document.data, list)
    rows = document.data if bare else _get(document.data, "evals")
    if not isinstance(rows, list):
        shape = '{"skill_name": "...", "evals": [{"id": 1, "prompt": "..."}]}'
        raise LoadError(document.problem(f"must be in skill-creator's form, {shape}", "evals"))
    skill = _get(document.data, "skill_name") or _skill_label(document, suite) or "eval"
    for index, row in enumerate(rows):
        label = _get(row, "name") or _get(row, "id")
        yield _name(skill, index + 1 if label is None else label), (index,) if bare else ("evals", index)


def _skill_label(document: Document, suite: Suite) -> str:
    """Tells apart the files of a plugin's skills. Never the root's name, which differs between checkouts."""
    folder = document.path.parent
    if folder != suite.eval_dir:
        return folder.name
    return folder.parent.name if folder.parent != suite.root else ""


def _get(row: object, key: str) -> Any:
    return row.get(key) if isinstance(row, dict) else None


def _name(*parts: object) -> str:
    """Made of the text and not the position, so that adding a prompt renames no other."""
    slugs = []
    for part in parts:
        text = f"{part:g}" if isinstance(part, float) else str(part) if isinstance(part, str | int) else ""
        text = unicodedata.normalize("NFC", text)
        slug = "-".join(re.findall(r"\w+", re.sub(r"['\u2019]", "", text.lower())))
        if len(slug) > _SLUG_LENGTH:
            slug = slug[: _SLUG_LENGTH + 1].rsplit("-", 1)[0]
        slugs.append(slug)
    return "-".join(filter(None, slugs)) or "prompt"
