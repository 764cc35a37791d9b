"""`plugin-eval compare BEFORE AFTER`, and the history of three or more results."""

from __future__ import annotations

from pathlib import Path

from pytest_plugin_eval.commands.result_files import read_result
from pytest_plugin_eval.report.comparison import comparison_lines, source_lines
from pytest_plugin_eval.report.history import history_lines
from pytest_plugin_eval.report.layout import terminal_columns
from pytest_plugin_eval.results.comparison import compare
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.history import started


def run(before: Path, after: Path) -> int:
    """Print the comparison, and return the exit code.

    It is 1 for a regression that the data supports or a case that has become broken, and 2 when
    missing runs or other models left nothing to compare.
    """
    old, new = read_result(before), read_result(after)
    columns = terminal_columns()
    for side, path, result in (("Before:", before, old), ("After: ", after, new)):
        print(*source_lines(side, path, result, columns), sep="\n")
    comparison = compare(old, new)
    print("", *comparison_lines(comparison, old, new, columns), sep="\n")
    if comparison.conclusion == "regression" or comparison.broken:
        return 1
    if comparison.unmeasured and not comparison.pairs:
        return 2
    if not comparison.pairs and _combinations(old) != _combinations(new):
        print("The cases are named for other models or efforts.\nRun both sides with the same ones.")
        return 2
    return 0


def _combinations(result: Result) -> set[str]:
    return {case.combination for case in result.cases if case.combination}


def show_history(paths: list[Path]) -> int:
    """Print each case's scores, oldest first. It judges nothing, so the exit code is 0."""
    results = [(path, read_result(path)) for path in paths]
    results.sort(key=lambda each: started(each[1]))
    print(*history_lines(results, terminal_columns()), sep="\n")
    return 0
