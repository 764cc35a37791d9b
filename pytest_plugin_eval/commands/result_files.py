"""Opens a result that the user names, which may be anything."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import ValidationError

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.store.folder import RESULT_FILE

_MAX_PROBLEMS = 5


def read_result(path: Path) -> Result:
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
