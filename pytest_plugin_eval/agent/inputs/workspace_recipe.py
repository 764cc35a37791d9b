"""Lists what a workspace is made from, without making it. A regrade compares this, and runs no scaffold."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.inputs.workspace_sources import files_named
from pytest_plugin_eval.agent.scripts.started import Script, ScriptFinder
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.plugin.stray_files import looks_like_by_product
from pytest_plugin_eval.plugin.survey import Listing, files_below, hash_file, list_folder

_HOOK = "pytest_eval_prepare_workspace #"
_COMMENT_LINE = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)


def workspace_recipe(case: Case, hooks: Sequence[Callable[..., object]], files: Files) -> Listing:
    """The scaffold, the hooks' code, the suite's files that those name, and the files that are copied in."""
    recipe = {}
    for path, state in files.after.items():
        recipe[f"files: {path}"] = state.content
    for path, text in case.inline_files.items():
        recipe[f"files: {path}"] = hash_of(text)
    if case.workspace:
        for path, content in list_folder(case.workspace).items():
            recipe[f"workspace: {path}"] = content
    if case.scaffold_script:
        recipe[case.scaffold_script.name] = hash_of(_script_text(case.scaffold_script))
    return {**recipe, **workspace_data(case, hooks)}


def order_of_writing(case: Case) -> object:
    """What decides the order in which a case's files are written. Glob, `ls -t` and `make` show that order.

    The files' own times cannot stand for it, since they differ by chance within a tick of the clock or
    between parallel commands. Making them equal would hide from `make` a source that was edited last.
    """
    steps: list[object] = [*case.workspace_files, *case.inline_files]
    if case.scaffold_script:
        text = _script_text(case.scaffold_script)
        scaffold = Script(name="", text=text, language="bash", file=case.scaffold_script)
        finder = ScriptFinder([repository_root(case.suite.root) or case.suite.root])
        steps += [script.text for script in finder.follow(scaffold)]
        for source in files_named(text, case.scaffold_script, case):
            # A scaffold may keep a log beside itself.
            steps += [hash_file(file) for file in files_below(source) if not looks_like_by_product(file)]
    return steps


def hooks_code(recipe: Listing) -> list[str]:
    """The part of a recipe that decides the order in which hooks write."""
    return [content for name, content in recipe.items() if name.startswith(_HOOK)]


def workspace_data(case: Case, hooks: Sequence[Callable[..., object]] = ()) -> Listing:
    """What a case's content hash lacks of the recipe: a row's files, hooks, and what scripts name."""
    data = {}
    sources = list(case.workspace_files.values())
    if case.scaffold_script:
        sources += files_named(_script_text(case.scaffold_script), case.scaffold_script, case)
    for number, hook in enumerate(hooks, 1):
        code = "\n".join(_code_of(hook, case.suite.root, set()))
        data[f"{_HOOK}{number}"] = hash_of(code)
        sources += files_named(code, Path(inspect.getfile(hook)), case)
    for source in sources:
        for file in files_below(source):
            data[str(file.relative_to(source.parent))] = hash_file(file)
    return data


def _script_text(script: Path) -> str:
    return _COMMENT_LINE.sub("", os.fsdecode(script.read_bytes()))


def _code_of(function: Callable[..., object], root: Path, seen: set[object]) -> Iterator[str]:
    """A function's source, with the constants and functions that it names, of the modules below `root`."""
    seen.add(function)
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return
    yield _COMMENT_LINE.sub("", source)
    words = set(re.findall(r"\w+", source)) - {"__file__"}
    names = getattr(function, "__globals__", {})
    values = [(name, names[name]) for name in sorted(words & names.keys())]
    for name, value in values:  # it grows meanwhile
        is_new_code = (inspect.isfunction(value) or inspect.ismodule(value)) and value not in seen
        if is_new_code and inspect.ismodule(value) and _is_below(root, vars(value)):
            seen.add(value)
            values += [(each, vars(value)[each]) for each in sorted(words & vars(value).keys())]
        elif is_new_code and inspect.isfunction(value):
            if value.__globals__ is names or _is_below(root, value.__globals__):
                yield from _code_of(value, root, seen)
        elif isinstance(value, Path | str) and os.path.isabs(value):
            if Path(value).is_relative_to(root):  # the rest depends on where the checkout is
                yield repr(os.path.relpath(value, root))
        elif isinstance(value, Path):
            yield repr(str(value))
        elif name.isupper() and _is_plain(value):
            yield repr(value)


def _is_below(root: Path, module: Mapping[str, object]) -> bool:
    file = Path(str(module.get("__file__")))
    return file.is_relative_to(root) and "site-packages" not in file.parts


def _is_plain(value: object) -> bool:
    """Whether it prints the same in every process."""
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | bytes | int | float)
