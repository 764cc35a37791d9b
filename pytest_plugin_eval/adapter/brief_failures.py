"""Keeps pytest's closing sections from repeating what is wrong. JUnit and pytest-html keep the full text."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Generator

import pytest

from pytest_plugin_eval.adapter.printing import for_terminal
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.report.fields import fit_fields
from pytest_plugin_eval.report.layout import terminal_columns, width
from pytest_plugin_eval.report.notes import all_runs, did_not_load, measured
from pytest_plugin_eval.report.repeats import root_cause, some_of
from pytest_plugin_eval.results.document import CaseResult, Result

_MOST_ALIKE_LISTED = 5  # in the short summary

_Reports = dict[str, list[pytest.TestReport]]  # by pytest's category


class BriefFailures:
    """Shows the terminal reporter edited copies of our failed reports, while it prints its own sections.

    It prints ERRORS and FAILURES before the other plugins' summaries, and its short summary after them.
    So one wrapper goes around it, and another inside it gives those plugins the real reports.
    """

    def __init__(self, result: Result) -> None:
        self._result = result
        self._cases = {case.id: case for case in result.cases}
        self._ours = set(self._cases)
        self._ours.update(gate.id for gate in result.gates if gate.kind != "test")
        self._real: _Reports = {}
        self._said: set[str] = set()

    @pytest.hookimpl(specname="pytest_terminal_summary", wrapper=True, tryfirst=True)
    def pytest_around_the_reporter(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        stats = terminalreporter.stats
        self._real = {category: stats[category] for category in ("error", "failed") if category in stats}
        for category, reports in self._real.items():
            stats[category] = self._in_full(reports, is_terminal=bool(terminalreporter.isatty))
        try:
            yield
        finally:
            stats.update(self._real)

    @pytest.hookimpl(specname="pytest_terminal_summary", wrapper=True, trylast=True)
    def pytest_inside_the_reporter(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        terminalreporter.stats.update(self._real)
        yield
        verbose = terminalreporter.config.get_verbosity() > 0
        for category, reports in self._real.items():
            shown = self._in_short(reports, verbose)
            if terminalreporter.isatty:
                shown = [_cut_to_fit(report) if self._is_ours(report) else report for report in shown]
            terminalreporter.stats[category] = shown

    def _in_full(self, reports: list[pytest.TestReport], *, is_terminal: bool) -> list[pytest.TestReport]:
        """One report for each cause, unless the table's lists or its footer give that cause."""
        shown = []
        for first, *others in self._by_cause(reports):
            if not self._is_ours(first):
                shown.append(first)
                continue
            if self._is_told_by_summary(first, is_shared=bool(others)):
                continue
            text = self._without_repeated_warnings(str(first.longrepr))
            if others:
                names = some_of([report.head_line or report.nodeid for report in others])
                text += f"\n\nThe same error in {len(others):,} more: {names}"
            if is_terminal:  # a log keeps its long lines, which can be searched
                text = "\n".join(fit_fields(text, terminal_columns()))
            shown.append(_saying(first, text))
        return shown

    def _in_short(self, reports: list[pytest.TestReport], verbose: bool) -> list[pytest.TestReport]:
        """The reports with messages of one line. In CI, pytest would print each whole again."""
        shown = []
        for group in self._by_cause(reports):
            first = group[0]
            if not self._is_ours(first):
                shown.append(first)
            elif len(group) > _MOST_ALIKE_LISTED and not verbose:
                shown.append(_saying(first, f"and {len(group) - 1:,} more: {self._headline(first)}"))
            else:
                shown += [_saying(report, self._headline(report)) for report in group]
        return shown

    def _is_ours(self, report: pytest.TestReport) -> bool:
        """Whether we wrote its text. A fixture's failed teardown has a traceback."""
        return (report.nodeid in self._ours or _is_example(report)) and report.when != "teardown"

    def _case_in_error(self, report: pytest.TestReport) -> CaseResult | None:
        case = self._cases.get(report.nodeid)
        if case and case.status == "error" and report.when == "setup":
            return case
        return None

    def _by_cause(self, reports: list[pytest.TestReport]) -> list[list[pytest.TestReport]]:
        """Group the cases or examples that had the same errors. Any other report is a group of its own."""
        groups: dict[object, list[pytest.TestReport]] = {}
        for number, report in enumerate(reports):
            case = self._case_in_error(report)
            key: object = number
            if case and (did_not_load(case) or _causes(case)):
                key = _causes(case)
            elif report.when == "setup" and _is_example(report):
                key = str(report.longrepr).replace("not started: ", "")
            groups.setdefault(key, []).append(report)
        return list(groups.values())

    def _is_told_by_summary(self, report: pytest.TestReport, *, is_shared: bool) -> bool:
        case = self._case_in_error(report)
        if case is None:
            return False
        if did_not_load(case):
            return True
        if _causes(case) != {self._result.partial_detail}:
            return False
        # The entry of a single case also shows its runs that failed, which the summary does not.
        return is_shared or all(run.passed for run in measured(case))

    def _headline(self, report: pytest.TestReport) -> str:
        case = self._case_in_error(report)
        if case and did_not_load(case):
            return "did not load"
        if case:
            for _, run in all_runs(case):
                if run.score is None:
                    return wording.ending(run)
        return str(report.longrepr).partition("\n")[0]

    def _without_repeated_warnings(self, text: str) -> str:
        """Advice was printed before the first run. A warning stays in the first failure that has it."""
        lines = []
        for line in text.split("\n"):
            if line.startswith("advice: ") or line in self._said:
                continue
            if line.startswith("  warning: "):
                self._said.add(line)
            lines.append(line)
        return "\n".join(lines)


def _is_example(report: pytest.TestReport) -> bool:
    # The errors also hold reports of collection, which have no keywords.
    return isinstance(report, pytest.TestReport) and "grader_example" in report.keywords


def _causes(case: CaseResult) -> frozenset[str]:
    """Why runs were not measured. It is empty for a case that did not load."""
    return frozenset(root_cause(run.error) for _, run in all_runs(case) if run.score is None and run.error)


def _cut_to_fit(report: pytest.TestReport) -> pytest.TestReport:
    """pytest means to do this, but miscounts a line that has colours."""
    room = terminal_columns() - width(f"FAILED {report.nodeid} - ")
    return _saying(report, textwrap.shorten(str(report.longrepr), max(room, 1), placeholder="…"))


class _Text(str):
    """The text of a failure. pytest takes its one-line form from `reprcrash`, as it does a traceback's."""

    @property
    def reprcrash(self) -> _Text:
        return _Text(self.partition("\n")[0])

    @property
    def message(self) -> str:
        return str(self)


def _saying(report: pytest.TestReport, text: str) -> pytest.TestReport:
    edited = copy.copy(report)
    edited.longrepr = _Text(for_terminal(text))
    vars(edited).pop("node", None)  # with it, pytest starts the text with the worker's name and its Python
    return edited
