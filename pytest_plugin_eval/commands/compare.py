"""`plugin-eval compare BEFORE AFTER`, and the history of three or more results."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import ValidationError

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.comparison import comparison_lines
from pytest_plugin_eval.report.history import history_lines
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.comparison import compare
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.history import started
from pytest_plugin_eval.store.folder import RESULT_FILE

_MAX_PROBLEMS = 5


def run(before: Path, after: Path) -> int:
    """Print the comparison, and return the exit code.

    It is 1 for a regression that the data supports or a case that has become broken, and 2 when
    missing runs or other models left nothing to compare.
    """
    old, new = _read(before), _read(after)
    for side, path, result in (("Before:", before, old), ("After: ", after, new)):
        print(f"{side} {one_line(str(path), 1000)} ({figures.moment(result.started_at)})")
    comparison = compare(old, new)
    print("", *comparison_lines(comparison, old, new), sep="\n")
    if comparison.conclusion == "regression" or comparison.broken:
        return 1
    if comparison.unmeasured and not comparison.pairs:
        return 2
    if not comparison.pairs and _combinations(old) != _combinations(new):
        print("The cases are named for other models or efforts. Run both sides with the same ones.")
        return 2
    return 0


def _combinations(result: Result) -> set[str]:
    return {case.combination for case in result.cases if case.combination}


def show_history(paths: list[Path]) -> int:
    """Print each case's scores, oldest first. It judges nothing, so the exit code is 0."""
    results = [(path, _read(path)) for path in paths]
    results.sort(key=lambda each: started(each[1]))
    print(*history_lines(results), sep="\n")
    return 0


def _read(path: Path) -> Result:
    """Load a result from its folder or file. Anything else raises `UserError`."""
    file = path
    try:
        if path.is_dir():
            file = _file_in(path)
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {error.filename or file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{file} is not JSON ({error}); give a result's folder or its {RESULT_FILE}"
        ) from None
    if not isinstance(document, dict) or "cases" not in document:
        raise UserError(f"{file} is not an eval result; give a result's folder or its {RESULT_FILE}")
    version = document.get("schemaVersion", 1)
    if version != 1:
        raise UserError(f"{file} has schemaVersion {one_line(repr(version))}, and only 1 can be read")
    try:
        result = Result.model_validate(document)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
    else:
        problems = _impossible_scores(result)
    if not problems:
        return result
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS} more"]
    raise UserError("\n  ".join([f"{file} is not a valid eval result:", *map(one_line, problems)]))


def _file_in(folder: Path) -> Path:
    if (folder / RESULT_FILE).exists():
        return folder / RESULT_FILE
    inner = sorted(folder.glob(f"*/{RESULT_FILE}"))
    advice = "give a result's folder or JSON file"
    if inner:
        advice = f"name one result, such as {inner[-1].parent}"
    raise UserError(f"{folder} has no {RESULT_FILE}; {advice}")


def _impossible_scores(result: Result) -> list[str]:
    problems = []
    for case in result.cases:
        for run in case.arms.get(Arm.WITH, ()):
            if run.score is not None and not 0 <= run.score <= 1:
                problems.append(f"{case.name}: the score {run.score} is not between 0 and 1")
    return problems
