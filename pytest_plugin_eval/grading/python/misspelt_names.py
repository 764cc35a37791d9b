"""Finds a key, column, file or function that a grader looked up under a misspelling of the name asked for.

Such a lookup fails just as it does on wrong work. It is the grader's mistake if the run used the name that
the case asks for, and nothing that a run could read has the grader's spelling.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.files import Manifest, MissingFileError
from pytest_plugin_eval.model.run import ExecResult, Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.components import component_files
from pytest_plugin_eval.plugin.survey import files_below
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.spelling import letters_of, one_slip_away

_SHORTEST_NAME = 4  # shorter words are one letter from too many others
_MAX_LOOKUPS = 20
# Not a `KeyError`: in a command, the grader's test may have passed an unknown key on purpose.
_NOT_FOUND = re.compile(
    r"(?:no such (?:column|table):|cannot import name|No module named|unexpected keyword argument"
    r"|(?:module '[\w.]+'|'(?!NoneType)[A-Z]\w*' object) has no attribute) '?(?P<name>[\w.]+)"
    r"|can't open file '(?:[^'\n]*/)?(?P<file>[^'/\n]+)'"
)


def keeping_output(run: Run, outputs: list[str]) -> Run:
    """The run, with an `exec` that adds to `outputs` what each failed command printed."""
    execute = run.executor
    if execute is None:
        return run

    def execute_and_keep(copy: Run, command: Sequence[str], timeout_seconds: float) -> ExecResult:
        result = execute(copy, command, timeout_seconds)
        if not result:
            outputs.append(result.stdout + result.stderr)
        return result

    return replace(run, executor=execute_and_keep)


def misspelling(case: Case, run: Run, errors: Sequence[BaseException], outputs: Sequence[str]) -> str | None:
    """A message, if one is behind the errors of a grader that failed or what its commands printed."""
    sought = dict.fromkeys(_words_in(" ".join(_names_not_found(errors, outputs))))
    if not sought:
        return None
    asked = {word for word in _words_in(_what_is_asked(case)) if len(word) >= _SHORTEST_NAME}
    for name in itertools.islice(sought, _MAX_LOOKUPS):
        meant = one_slip_away(name, asked)
        if not meant or _may_be_meant_apart(name, meant) or not _is_in(meant, _work_of(run)):
            continue
        if not _is_in(name, itertools.chain([run.trace], _work_of(run), _all_that_is_given(case, run))):
            return (
                f"it looks for {name!r}, but the case asks for {meant!r} and the run used that; "
                f"correct the grader, or name {name!r} in the prompt"
            )
    return None


def _names_not_found(errors: Sequence[BaseException], outputs: Sequence[str]) -> Iterator[str]:
    texts = list(outputs)
    for error in errors:
        match error:
            case KeyError(args=[str(key)]):
                yield key
            case MissingFileError(path=path):
                yield path
            case FileNotFoundError(filename=str(path)):
                yield os.path.basename(path)
            case _ if not isinstance(error, AssertionError):
                texts.append(str(error))
    for found in _NOT_FOUND.finditer("\n".join(texts)):
        yield found["name"] or found["file"]


def _may_be_meant_apart(name: str, other: str) -> bool:
    """A convention can tell `script` from `scripts`, `maxAge` from `max_age`, and `part1` from `part2`."""
    stems = {re.sub(r"\d", "", letters_of(word)).removesuffix("s") for word in (name, other)}
    return len(stems) == 1


def _what_is_asked(case: Case) -> str:
    texts = [case.prompt, case.baseline_prompt, case.append_system_prompt, case.user]
    texts += [reply.say for reply in case.replies]
    for plugin in case.plugins_with_dependencies:
        texts += [text_or_nothing(file) for _, file in component_files(plugin)]
    return "\n".join(filter(None, texts))


def _all_that_is_given(case: Case, run: Run) -> Iterator[str]:
    """Both arms go by the plugin's files, so that a baseline's verdict is the same as its own would be."""
    yield _what_is_asked(case)
    yield from _texts_of(run.files.before, run)
    places = [plugin.path for plugin in case.plugins_with_dependencies]
    places += filter(None, [*case.add_dirs, *case.mock_dirs, case.history_file])
    for place in places:
        for file in files_below(place, skipped=[case.suite.eval_dir, place / ".git"]):
            yield file.name
            yield text_or_nothing(file)


def _work_of(run: Run) -> Iterator[str]:
    for step in run.conversation:
        if isinstance(step, ToolCall):
            yield json.dumps(step.input, ensure_ascii=False)
        elif step.role == "assistant":
            yield step.text
    made = {path: state for path, state in run.files.after.items() if run.files.before.get(path) != state}
    yield from _texts_of(made, run)


def _texts_of(files: Manifest, run: Run) -> Iterator[str]:
    for path, state in files.items():
        yield path
        if state.kind != "link":
            yield run.files.contents(state.content).decode(errors="replace")


def _is_in(word: str, texts: Iterator[str]) -> bool:
    """An underscore parts words too, and so does a line break that JSON has escaped."""
    pattern = re.compile(rf"(?:(?<![^\W_])|(?<=\\n)){re.escape(word)}(?![^\W_])", re.IGNORECASE)
    return any(map(pattern.search, texts))


def _words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text)
