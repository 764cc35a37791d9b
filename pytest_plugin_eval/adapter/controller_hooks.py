"""The controller: checks before the first run, progress, and the result at the end."""

from __future__ import annotations

import html
import os
import shlex
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_plugin_eval.adapter import options, preflight, protocol
from pytest_plugin_eval.adapter.brief_failures import BriefFailures
from pytest_plugin_eval.adapter.crashes import Crashes
from pytest_plugin_eval.adapter.html_summary import html_summary
from pytest_plugin_eval.adapter.notices import is_terminal, notice_lines, problem_notices
from pytest_plugin_eval.adapter.printing import SCORES_PROPERTY, for_terminal
from pytest_plugin_eval.adapter.progress import Progress
from pytest_plugin_eval.adapter.reported import after_report, cause_in
from pytest_plugin_eval.adapter.resources import Resources, call_hook
from pytest_plugin_eval.adapter.rpc import WorkerConnection
from pytest_plugin_eval.adapter.signals import Interruptions
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.adapter.untested_plugins import untested_plugins
from pytest_plugin_eval.adapter.worker_hooks import RESULT_HOOKS
from pytest_plugin_eval.agent.runner import timestamp
from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.engine.budget import Budget
from pytest_plugin_eval.engine.build_result import Reported, build_result, with_other_failures
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.engine.local_controller import LocalController
from pytest_plugin_eval.engine.observations import Observations
from pytest_plugin_eval.engine.outputs import Outputs
from pytest_plugin_eval.engine.records import SessionRecord
from pytest_plugin_eval.errors import shown_path
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.report.defaults_note import defaults_lines
from pytest_plugin_eval.report.layout import terminal_columns
from pytest_plugin_eval.report.repeats import mock_notices
from pytest_plugin_eval.report.terminal import summary_lines
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.results.document import Result, SuiteInfo

_PARTIAL = 2  # the exit code of a session in which runs are missing
_GRACE_SECONDS = 3  # for cancelled runs to be stored


class ControllerHooks:
    """Plays the controller's part, which without xdist is played by the only process.

    It makes the ledger, checks the set-up at the session's start, and gives each worker a controller. While
    tests run it notes what pytest reports. At the end it closes the ledger, builds the
    result, sets the exit code and writes the outputs. The terminal's summary comes last.
    """

    def __init__(
        self, config: pytest.Config, targets: Targets, resources: Resources, interruptions: Interruptions
    ) -> None:
        self._config = config
        self._targets = targets
        self._settings = targets.settings
        self._resources = resources
        self._interruptions = interruptions
        self._started_at, self._started = timestamp(), time.monotonic()
        self._workers: list[WorkerConnection] = []
        self._progress = Progress(config, self._settings, lambda: self.ledger)
        self._header: list[str] = []
        self._closing_lines: list[str] = []
        self._published: tuple[Result, Path | None] | None = None  # the result, and its report
        self._items = 0
        self._reported = Reported()
        self._result_hooks: set[str] = set()  # the conftests that workers found, from the rootdir
        self._session: pytest.Session | None = None
        budget = Budget(self._settings, lambda: (resources.claude, resources.credentials), self._progress.say)
        archive = Archive(
            self._settings,
            targets.results_dirs,
            started_at=self._started_at,
            root=config.rootpath,
            announce=self._progress.say,
        )
        self.ledger = Ledger(archive, budget, on_run_end=self._progress.note_run, on_cancel=self._cancel_runs)
        self._observations = Observations()
        config.add_cleanup(archive.close)
        config.add_cleanup(budget.cancel)
        interruptions.listeners.append(self._interrupt)
        config.pluginmanager.register(Crashes(config, self.ledger), "plugin-eval-crashes")
        config.pluginmanager.register(self._progress, "plugin-eval-progress")

    def controller_for(self, worker: str) -> LocalController:
        """What serves the calls of the worker with this name."""
        return LocalController(self.ledger, self._observations, worker, self._result_so_far)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        self._session = session
        try:
            self._header = preflight.check(self._config, self._targets, self._resources, self.ledger.budget)
            yield
        except pytest.exit.Exception:
            # pytest prints the reason on stderr, and its terminal reporter would print it again.
            if self._config.pluginmanager.has_plugin("terminalreporter"):
                self._config.pluginmanager.unregister(name="terminalreporter")
            raise
        except KeyboardInterrupt:  # as while workers start; pytest would exit with 2, our "partial"
            pytest.exit("interrupted", self._interruptions.exit_code)

    def pytest_report_header(self) -> list[str]:
        return notice_lines(self._config, self._header)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel, worker = protocol.open_channel(node)
        self._workers.append(WorkerConnection(channel, self.controller_for(worker)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._result_hooks.update(getattr(node, "workeroutput", {}).get(RESULT_HOOKS, ()))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._announce(len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if not self._items:
            self._announce(len(ids))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        assert self._session is not None
        if self.ledger.cases:  # the percentage counts tests, which runs are not
            protocol.leave_out_of_progress(self._session, self._items, self.ledger.plan.run_items)
        self._note_report(report)
        yield
        if self._session.shouldfail or self._session.shouldstop:
            self.ledger.halt(str(self._session.shouldfail or self._session.shouldstop))

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_header(self, cells: list[str]) -> None:
        cells.insert(2, "<th>Scores</th>")

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        scores = dict(getattr(report, "user_properties", ())).get(SCORES_PROPERTY, "")
        cells.insert(2, f"<td>{html.escape(str(scores))}</td>")

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        if self._published:
            page = Path(os.path.expandvars(self._config.option.htmlpath)).expanduser()
            prefix.extend(html_summary(*self._published, self._config.invocation_params.dir / page))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """pytest-html needs the result within this hook, and a conftest may still fail the session there."""
        self._interruptions.finish_undisturbed()
        stopped_by_pytest = self.ledger.halted
        ended_normally = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if self._interruptions.exit_code or not ended_normally:
            self._interrupt()
        record = self.ledger.close(_GRACE_SECONDS)
        result = self._build_result(record, self._reported)
        session.exitstatus = self._exit_code(session, result, stopped_by_pytest=stopped_by_pytest)
        outputs = Outputs(self.ledger.archive, self._settings)
        result, failures = self._write_files(outputs, _agreeing_with(session.exitstatus, result), record)
        if failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        exit_code: int = pytest.ExitCode.TESTS_FAILED  # if another plugin raises
        try:
            yield
            exit_code = session.exitstatus
        finally:
            final = _agreeing_with(exit_code, result)
            if final is not result:
                failures += outputs.write_files(final)
            failures = self._write_streams(outputs, final, record, failures)
            if failures and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._closing_lines:
            terminalreporter.write_sep("=", "plugin evals")
        for line in self._closing_lines:
            terminalreporter.write_line(for_terminal(line))

    def _build_result(self, record: SessionRecord, reported: Reported) -> Result:
        return build_result(
            record,
            reported,
            self._settings,
            self._suite_info(),
            started_at=self._started_at,
            seconds=time.monotonic() - self._started,
            signalled=self._interruptions.exit_code is not None,
        )

    def _result_so_far(self, record: SessionRecord) -> Result:
        """The result for `eval_results`. It leaves out pytest's reports, which under xdist may be late."""
        return self._build_result(record, Reported())

    def _exit_code(self, session: pytest.Session, result: Result, *, stopped_by_pytest: bool) -> int:
        if self._interruptions.exit_code:
            return self._interruptions.exit_code
        if session.exitstatus in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            return session.exitstatus
        if result.partial and not (stopped_by_pytest and result.partial_reason == "interrupted"):
            return _PARTIAL
        if session.exitstatus == pytest.ExitCode.INTERRUPTED and session.testsfailed:
            # pytest's own 2, as after -x under xdist, would read as partial.
            return pytest.ExitCode.TESTS_FAILED
        if session.exitstatus == pytest.ExitCode.OK and result.gates and result.status == "failed":
            return pytest.ExitCode.TESTS_FAILED  # another plugin kept a failed set's gate from running
        return session.exitstatus

    def _note_report(self, report: pytest.TestReport) -> None:
        subject = protocol.subject_of(report)
        if subject in self.ledger.gates:
            so_far = self._reported.gates.get(subject, self.ledger.gates[subject])
            self._reported.gates[subject] = after_report(so_far, report)
        elif subject not in self.ledger.cases:
            if report.failed:
                self._reported.failed_tests.append(subject)
        elif report.failed and report.when == "teardown":
            self._reported.failed_teardowns[subject] = cause_in(report)
        elif report.failed:
            self._reported.failed_cases[subject] = cause_in(report)
            if report.when != "call":
                self._reported.cases_in_error.add(subject)
        elif hasattr(report, "wasxfail"):
            self._reported.xfailed_cases.add(subject)
        elif report.skipped:
            self._reported.skipped_cases.add(subject)

    def _announce(self, items: int) -> None:
        """Print warnings and mocks before the first run, while there is still time to stop."""
        self._items = items
        cases = self.ledger.plan.cases
        verbosity = self._config.get_verbosity()
        warnings = [*self._targets.discovery.warnings, *self.ledger.plan.notes]
        for case in cases:
            warnings += case.description.advisories or ()
        lines = problem_notices(self._config, "warning", warnings)
        if verbosity >= 0:
            lines += mock_notices([(case.name, case.mocked) for case in cases], every_name=verbosity > 0)
        lines += defaults_lines(case.inherited for case in cases)
        for line in lines:
            self._progress.say(line)

    def _write_files(
        self, outputs: Outputs, result: Result, record: SessionRecord
    ) -> tuple[Result, list[str]]:
        """Write the result and give it to the hook. Returns what failed, which the result then says too."""
        has_runs = bool(result.cases or record.runs)
        failures = []
        report = None
        if has_runs:
            failures += outputs.write_files(result)
            if not failures:
                report = outputs.report
        failures += self._call_result_hook(result)
        if failures:
            result = with_other_failures(result, failures)
            outputs.write_files(result)
        if has_runs:
            self._published = result, report
        return result, failures

    def _write_streams(
        self, outputs: Outputs, result: Result, record: SessionRecord, earlier_failures: list[str]
    ) -> list[str]:
        """Write what cannot be taken back, the terminal's summary too. Returns all that failed."""
        failures = list(earlier_failures)
        report = None
        if self._published:
            _, report = self._published
            failures += outputs.write_streams(result)
        if self._settings.json == "-":
            stream = self._config.stash.get(options.json_output, None)
            print(result.to_json(indent=2), file=stream, flush=True)
        self._closing_lines = self._closing(result, len(record.fixture_runs), report)
        self._closing_lines += map(plain, failures)
        self._config.pluginmanager.register(BriefFailures(result), "plugin-eval-brief-failures")
        return failures

    def _call_result_hook(self, result: Result) -> list[str]:
        """Call `pytest_eval_result`. Returns a message if that failed."""
        for file in sorted(self._result_hooks):
            try:
                protocol.load_conftest(self._config, Path(os.path.normpath(self._config.rootpath / file)))
            except Exception as error:
                return [f"{file} did not load for pytest_eval_result: {error}"]
        hook = self._config.hook.pytest_eval_result
        if result.cases and hook.get_hookimpls():
            try:  # with a copy, since a change to it would reach only some of the outputs
                call_hook(hook, result=result.model_copy(deep=True), config=self._config)
            except NotMeasuredError as error:
                return [error.message]
        return []

    def _closing(self, result: Result, fixture_runs: int, report: Path | None) -> list[str]:
        """The lines of the terminal's summary."""
        ledger = self.ledger
        lines = []
        if result.cases or result.grader_examples:
            verbose = self._config.get_verbosity() > 0
            lines += summary_lines(
                result,
                terminal_columns(),
                verbose=verbose,
                with_advice=False,
                with_errors=self._config.getoption("tbstyle", "no") == "no",
                for_log=not is_terminal(self._config),
            )
            if report:
                lines.append(f"Report: {shown_path(report)}")
        elif fixture_runs:
            where = shown_path(ledger.archive.store.folder)
            lines.append(f"{fixture_runs} runs of plugin_eval · ${result.cost_usd:.2f} · {where}")
        for slot, folder in sorted(ledger.kept_folders.items()):
            lines.append(plain(f"Kept {ledger.name_of(slot)}[{slot.label}]: {folder}"))
        if result.partial and lines:
            lines.append(f"To run only what is missing: {self._resume_command()}")
        return lines

    def _suite_info(self) -> SuiteInfo:
        settings, option = self._settings, self._config.option
        named_plugin = self._targets.discovery.named_plugin
        grants = [*sorted(settings.allow_tools), *(f"no {tool}" for tool in sorted(settings.disallow_tools))]
        return SuiteInfo(
            grants=", ".join(grants) or "none",
            root=str(self._targets.root),
            ablation="none",
            model_override=settings.only_model,
            judge_model=settings.judge_model,
            case_filter=option.keyword or None,
            tag_filters=[option.markexpr] if option.markexpr else None,
            plugin_id=named_plugin.id if named_plugin else None,
            threshold=settings.threshold,
            concurrency=len(getattr(option, "tx", None) or "1"),
            against=settings.against,
            max_cost_usd=settings.max_cost_usd,
            plugins_without_suite=untested_plugins(self._config),
        )

    def _resume_command(self) -> str:
        arguments = []
        given = iter(map(str, self._config.invocation_params.args))
        for argument in given:
            if argument == "--eval-reuse":
                next(given, None)
            elif not argument.startswith("--eval-reuse="):
                arguments.append(argument)
        return plain(shlex.join(["pytest", *arguments, "--eval-reuse", "all"]))

    def _interrupt(self) -> None:
        self.ledger.halt("interrupted")
        self.ledger.cancel()

    def _cancel_runs(self) -> None:
        self._resources.cancel()
        for worker in self._workers:
            worker.cancel()


def _agreeing_with(exit_code: int, result: Result) -> Result:
    """The result, or a failed copy if it looks fine while something else fails the session."""
    looks_fine = result.cases and result.status in ("passed", "skipped")
    if looks_fine and exit_code != pytest.ExitCode.OK:
        return with_other_failures(result, [f"pytest's exit code is {int(exit_code)}; see its output"])
    return result
