"""Plans the selected cases, and tells what is wrong with them before anything is spent."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from pytest_plugin_eval.adapter import options
from pytest_plugin_eval.adapter.collection import entry_key
from pytest_plugin_eval.adapter.consent import untrusted_plugins
from pytest_plugin_eval.adapter.printing import for_terminal
from pytest_plugin_eval.adapter.python_cases import body_of, python_case
from pytest_plugin_eval.adapter.resources import Resources
from pytest_plugin_eval.adapter.script_entries import check_entries
from pytest_plugin_eval.adapter.targets import Targets, as_usage_error
from pytest_plugin_eval.engine.archive import earlier_results
from pytest_plugin_eval.engine.case_record import Outline, outline_error, outline_plan, redacted
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.errors import LoadError, Problem, UserError, has_error, shown_path
from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.model.case import Plugin, Suite
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.results.document import PluginInfo
from pytest_plugin_eval.suite.lint.under_test import missing_parts, weigh


@dataclass(frozen=True, kw_only=True)
class Selected:
    item: pytest.Function
    name: str
    suite: Suite
    plan: Plan | None = None  # None when it did not load
    slots: tuple[Slot, ...] = ()
    problems: tuple[Problem, ...] = ()
    first_to_use: tuple[Plugin, ...] = ()  # a plugin's warnings are given once, with its first case

    def all_problems(self, machine: Resources) -> list[Problem]:
        """With those of its plugins, which take a call to Claude Code."""
        problems = list(self.problems)
        if self.plan is None:
            return problems
        for plugin in self.plan.case.plugins:
            for problem in weigh(self.plan.case, plugin, machine.validation(plugin).result()):
                if problem.severity == "error" or plugin in self.first_to_use:
                    problems.append(problem)
        return problems

    def outline(self, machine: Resources) -> Outline:
        untrusted = untrusted_plugins(self.item.config, machine.settings, self.plan.case) if self.plan else []
        problems = untrusted or self.all_problems(machine)
        if self.plan and not has_error(problems):
            outline = outline_plan(self.plan, self.slots)
            outline.result.advisories = [str(problem) for problem in problems] or None
            return redacted(outline)
        outline = outline_error(self.item.nodeid, self.name, self.item.path, self.suite, problems)
        outline.result.tags = [mark.kwargs["name"] for mark in self.item.iter_markers("eval_tag")]
        return redacted(outline)


def select(items: Sequence[pytest.Item], scope: Targets, machine: Resources) -> list[Selected]:
    selected = []
    used: set[Plugin] = set()
    by_id: dict[str, pytest.Item] = {}
    namesakes: dict[tuple[Suite, str], pytest.Item] = {}
    for item in items:
        entry = item.stash.get(entry_key, None)
        suite = entry.suite if entry else item.get_closest_marker("eval_case") and scope.asked_for(item.path)
        if not suite or not isinstance(item, pytest.Function):
            continue
        if (twin := by_id.setdefault(item.nodeid, item)).path != item.path:
            raise UserError(
                f"{shown_path(twin.path)} and {shown_path(item.path)} have the same node id, since pytest's "
                "rootdir is not above both; pass --rootdir with a folder that is"
            )
        item.stash[options.planned] = True
        name = entry.name if entry else item.name
        try:
            case, body = (entry.load(), None) if entry else (python_case(item, suite), body_of(item))
            hooks = item.ihook.pytest_eval_prepare_workspace.get_hookimpls()
            plan = machine.planner.plan(item.nodeid, case, body, hook_fills_workspace=bool(hooks))
            if plan.scripts:
                check_entries(item.config, case)
        except LoadError as error:
            selected.append(Selected(item=item, name=name, suite=suite, problems=error.problems))
            continue
        labels = scope.single_runs.get((item.path, item.nodeid.partition("::")[2]))
        if unknown := (labels or set()) - {slot.label for slot in plan.slots}:
            raise UserError(
                f"{name} has no run {min(unknown)}; it has {', '.join(slot.label for slot in plan.slots)}"
            )
        slots = tuple(slot for slot in plan.slots if labels is None or slot.label in labels)
        warnings = plan.warnings
        if (first := namesakes.setdefault((suite, name), item)) is not item:
            message = (
                f"{shown_path(first.path)} is named {name} too; rename one to tell them apart in reports"
            )
            warnings += (Problem(path=item.path, message=message, severity="warning"),)
        new = tuple(plugin for plugin in case.plugins if plugin not in used)
        used.update(new)
        selected.append(
            Selected(
                item=item, name=name, suite=suite, plan=plan, slots=slots, problems=warnings, first_to_use=new
            )
        )
    return selected


def check_plugins(config: pytest.Config, machine: Resources, plan: Plan, *, is_paid: bool) -> None:
    """For a run that a test starts itself: raises `LoadError` if it would lack what it tests."""
    case = plan.case
    problems = untrusted_plugins(config, machine.settings, case) if is_paid else []
    for plugin in case.plugins:
        problems += weigh(case, plugin, machine.validation(plugin).result())
    has_bash = "Bash" in plan.grants.available
    for field, message in missing_parts(case, has_bash=has_bash, real_servers=machine.settings.real_servers):
        problems.append(case.problem_at(field, message))
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise LoadError(*errors)


def describe_plugins(selected: Sequence[Selected], machine: Resources) -> list[PluginInfo]:
    suites = {
        plugin: each.suite
        for each in selected
        for plugin in (each.plan.case.plugins if each.plan else filter(None, [each.suite.plugin]))
    }
    return [
        PluginInfo(
            name=plugin.name,
            version=plugin.version,
            path=str(plugin.path),
            problem=_plugin_problem(machine.validation(plugin).result()),
            commit=git_output(plugin.path, "rev-parse", "--verify", "--quiet", "HEAD"),
            content_hash=machine.planner.survey(plugin.path, (suite.eval_dir, *machine.outputs)).content_hash,
        )
        for plugin, suite in suites.items()
    ]


def _plugin_problem(problems: Sequence[Problem]) -> str | None:
    files = {problem.path.name for problem in problems if problem.severity == "error"}
    return "manifest_invalid" if "plugin.json" in files else "files_invalid" if files else None


class DryRun:
    """For `--collect-only` and `--setup-plan`: every problem, then the plan."""

    def __init__(self, scope: Targets, machine: Resources) -> None:
        self._scope = scope
        self._machine = machine
        self._problems: list[Problem] = []
        self._plan: str | None = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        from pytest_plugin_eval.engine.forecast import forecast

        machine, scope = self._machine, self._scope
        claude = None
        with contextlib.suppress(UserError):  # a suite can be checked on a machine without it
            claude = machine.claude
        with as_usage_error():
            selected = select(session.items, scope, machine)
        by_case = [(each, each.all_problems(machine) if claude else each.problems) for each in selected]
        self._problems = list(dict.fromkeys(problem for _, problems in by_case for problem in problems))
        if selected:
            plans = [each.plan for each, problems in by_case if each.plan and not has_error(problems)]
            self._plan = forecast(
                plans,
                machine.planner,
                claude,
                earlier_results(scope.results_dirs, scope.settings),
                session.config.rootpath,
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if options.planned in item.stash:
            pytest.skip("an eval case is not set up without being run")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if has_error(self._problems):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for problem in (*self._scope.discovery.warnings, *self._problems):
            is_error = problem.severity == "error"
            terminalreporter.write_line(
                f"{problem.severity}: {for_terminal(plain(str(problem)))}",
                red=is_error,
                yellow=not is_error,
            )
        if self._plan:
            terminalreporter.write_line(self._plan)
