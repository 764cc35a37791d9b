"""Plans the selected cases, and tells what is wrong with them before anything is spent."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

import pytest

from pytest_plugin_eval.adapter import options
from pytest_plugin_eval.adapter.collection import entry_key
from pytest_plugin_eval.adapter.combinations import combination_of
from pytest_plugin_eval.adapter.consent import untrusted_plugins
from pytest_plugin_eval.adapter.example_items import check_examples
from pytest_plugin_eval.adapter.gates.checks import check_gates
from pytest_plugin_eval.adapter.gates.hooks import Gates
from pytest_plugin_eval.adapter.notices import notice_lines, problem_notices
from pytest_plugin_eval.adapter.python_cases import body_of, python_case
from pytest_plugin_eval.adapter.resources import Resources, extensions_for
from pytest_plugin_eval.adapter.script_entries import check_entries
from pytest_plugin_eval.adapter.targets import Targets, as_usage_error
from pytest_plugin_eval.engine.archive import earlier_results
from pytest_plugin_eval.engine.case_record import record_case, record_load_error
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.engine.records import CaseRecord, SessionPlan
from pytest_plugin_eval.errors import LoadError, Problem, UserError, has_error, shown_path
from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.report.defaults_note import defaults_lines
from pytest_plugin_eval.results.document import PluginInfo
from pytest_plugin_eval.suite.lint.under_test import missing_parts, weigh


@dataclass(frozen=True, kw_only=True)
class Selected:
    """A case that pytest selected, with its plan or the reasons why it has none."""

    item: pytest.Function
    name: str
    suite: Suite
    plan: Plan | None = None  # None when it did not load
    slots: tuple[Slot, ...] = ()
    problems: tuple[Problem, ...] = ()
    first_to_use: tuple[Plugin, ...] = ()  # a plugin's warnings are given once, with its first case

    def all_problems(self, resources: Resources) -> list[Problem]:
        """The case's problems with those of its plugins and its effort, which take a call to Claude Code."""
        problems = list(self.problems)
        if self.plan is None:
            return problems
        for plugin in self.plan.case.plugins:
            for problem in weigh(self.plan.case, plugin, resources.validation(plugin).result()):
                if problem.severity == "error" or plugin in self.first_to_use:
                    problems.append(problem)
        return problems + resources.fixture_problems(self.plan.case) + resources.effort_problems(self.plan)

    def record(self, resources: Resources) -> CaseRecord:
        """The case as the ledger keeps it."""
        record = self._plain_record(resources)
        fields = {"name": self.name, "combination": combination_of(self.item).label or None}
        if self.plan and not record.load_errors:
            fields["effort"] = self.plan.case.effort
        return replace(record, description=record.description.model_copy(update=fields))

    def _plain_record(self, resources: Resources) -> CaseRecord:
        problems = []
        if self.plan:
            problems = untrusted_plugins(self.item.config, resources.settings, self.plan.case)
        if not problems:
            problems = self.all_problems(resources)
        if self.plan and not has_error(problems):
            extensions = extensions_for(self.item, self.plan.case)
            hooks = list(extensions.workspace_hooks)
            if any(grader.judge_questions for grader in self.plan.graders):
                hooks += extensions.judge_hooks
            return record_case(self.plan, self.slots, problems, hooks)
        tags = [mark.kwargs["name"] for mark in self.item.iter_markers("eval_tag")]
        return record_load_error(self.item.nodeid, self.name, self.item.path, self.suite, problems, tags)


def select(items: Sequence[pytest.Item], targets: Targets, resources: Resources) -> list[Selected]:
    """Plan each item that is a case. Other tests are left out."""
    selected = []
    used_plugins: set[Plugin] = set()
    by_id: dict[str, pytest.Item] = {}
    by_name: dict[tuple[Suite, str], pytest.Item] = {}
    for item in items:
        suite = _suite_of(item, targets)
        if suite is None or not isinstance(item, pytest.Function):
            continue
        twin = by_id.setdefault(item.nodeid, item)
        if twin.path != item.path:
            raise UserError(
                f"{shown_path(twin.path)} and {shown_path(item.path)} have the same node id, since pytest's "
                "rootdir is not above both; pass --rootdir with a folder that is"
            )
        item.stash[options.planned] = True
        name = item.name
        if entry_key in item.stash:
            name = item.stash[entry_key].name + combination_of(item).suffix
        try:
            plan = _plan(item, suite, resources)
        except LoadError as error:
            selected.append(Selected(item=item, name=name, suite=suite, problems=error.problems))
            continue
        slots = _selected_slots(item, name, plan, targets)
        warnings = plan.warnings
        namesake = by_name.setdefault((suite, name), item)
        if namesake is not item:
            message = (
                f"{shown_path(namesake.path)} is named {name} too; rename one to tell them apart in reports"
            )
            warnings += (Problem(path=item.path, message=message, severity="warning"),)
        new = tuple(plugin for plugin in plan.case.plugins if plugin not in used_plugins)
        used_plugins.update(new)
        selected.append(
            Selected(
                item=item, name=name, suite=suite, plan=plan, slots=slots, problems=warnings, first_to_use=new
            )
        )
    return selected


def _suite_of(item: pytest.Item, targets: Targets) -> Suite | None:
    """The suite of an item that is a case which the session asked for."""
    if entry_key in item.stash:
        return item.stash[entry_key].suite
    if item.get_closest_marker("eval_case"):
        return targets.asked_for(item.path)
    return None


def _plan(item: pytest.Function, suite: Suite, resources: Resources) -> Plan:
    if entry_key in item.stash:
        case, body = item.stash[entry_key].load(), None
    else:
        case, body = python_case(item, suite), body_of(item)
    check_gates(item, case)
    hooks = item.ihook.pytest_eval_prepare_workspace.get_hookimpls()
    plan = resources.planner.plan(
        item.nodeid, case, body, hook_fills_workspace=bool(hooks), combination=combination_of(item)
    )
    if plan.scripts:
        check_entries(item.config, case, resources.planner.settings)
    return plan


def _selected_slots(item: pytest.Item, name: str, plan: Plan, targets: Targets) -> tuple[Slot, ...]:
    """All of the case's runs, unless the command line names single ones, as in `case[with-1]`."""
    labels = targets.single_runs.get((item.path, item.nodeid.partition("::")[2]))
    if labels is None:
        return plan.slots
    known = [slot.label for slot in plan.slots]
    unknown = labels.difference(known)
    if unknown:
        raise UserError(f"{name} has no run {min(unknown)}; it has {', '.join(known)}")
    return tuple(slot for slot in plan.slots if slot.label in labels)


def check_plugins(config: pytest.Config, resources: Resources, plan: Plan, *, is_paid: bool) -> None:
    """Raise `LoadError` if a run that a test starts itself would lack what it tests."""
    case = plan.case
    problems = []
    if is_paid:
        problems += untrusted_plugins(config, resources.settings, case)
        problems += resources.effort_problems(plan)
        resources.require_sandbox(plan)
    problems += resources.fixture_problems(case)
    for plugin in case.plugins:
        problems += weigh(case, plugin, resources.validation(plugin).result())
    has_bash = "Bash" in plan.grants.available
    for field, message in missing_parts(
        case, has_bash=has_bash, real_servers=resources.settings.real_servers
    ):
        problems.append(case.problem_at(field, message))
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors:
        raise LoadError(*errors)


def plan_session(selected: Sequence[Selected], resources: Resources) -> SessionPlan:
    """What the controller needs to know of the selected cases."""
    cases = []
    suites: dict[Plugin, Suite] = {}
    for each in selected:
        cases.append(each.record(resources))
        if each.plan:
            resources.require_sandbox(each.plan)
            suites |= dict.fromkeys(each.plan.case.plugins, each.suite)
        elif each.suite.plugin:
            suites[each.suite.plugin] = each.suite
    return SessionPlan(
        cases=tuple(cases),
        plugins=tuple(_describe_plugin(plugin, suite, resources) for plugin, suite in suites.items()),
        claude_version=resources.claude.version,
        run_items=sum(len(each.slots) for each in selected),
    )


def _describe_plugin(plugin: Plugin, suite: Suite, resources: Resources) -> PluginInfo:
    survey = resources.planner.survey_project if plugin.is_project else resources.planner.survey
    return PluginInfo(
        name=plugin.name,
        version=plugin.version,
        path=str(plugin.path),
        problem=_plugin_problem(resources.validation(plugin).result()),
        commit=git_output(plugin.path, "rev-parse", "--verify", "--quiet", "HEAD"),
        content_hash=survey(plugin.path, (suite.eval_dir, *resources.outputs)).content_hash,
    )


def _plugin_problem(problems: Sequence[Problem]) -> str | None:
    files = {problem.path.name for problem in problems if problem.severity == "error"}
    if "plugin.json" in files:
        return "manifest_invalid"
    if files:
        return "files_invalid"
    return None


def _wait_for(validation: Future[list[Problem]]) -> None:
    """If no case was selected, nothing else waits for it, and its temporary folders would stay."""
    wait([validation])


class DryRun:
    """Shows every problem and then the plan, for `--collect-only` and `--setup-plan`. It starts no run."""

    def __init__(self, targets: Targets, resources: Resources, gates: Gates) -> None:
        self._targets = targets
        self._gates = gates
        self._resources = resources
        self._problems: list[Problem] = []
        self._plan: str | None = None
        self._defaults: list[str] = []

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Have Claude Code check the plugin while pytest collects."""
        plugins = [suite.plugin for suite in self._targets.suites if suite.plugin]
        if len(plugins) == 1:
            with contextlib.suppress(UserError):  # Claude Code is not installed
                validation = self._resources.validation(plugins[0])
                session.config.add_cleanup(lambda: _wait_for(validation))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        from pytest_plugin_eval.engine.forecast import forecast

        resources, targets = self._resources, self._targets
        claude = None
        with contextlib.suppress(UserError):  # a suite can be checked on a machine without it
            claude = resources.claude
        with as_usage_error():
            selected = select(session.items, targets, resources)
        self._gates.choose(session.items, selected)
        session.items[:] = self._gates.placed(session.items)
        plans = []
        for each in selected:
            problems = each.all_problems(resources) if claude else each.problems
            self._problems += problems
            if each.plan and not has_error(problems):
                plans.append(each.plan)
        examples, of_examples = check_examples(session.items)
        self._problems = list(dict.fromkeys([*self._problems, *of_examples]))
        self._defaults = defaults_lines(plan.case.inherited for plan in plans)
        if selected or examples:
            earlier = earlier_results(targets.results_dirs, targets.settings)
            self._plan = forecast(
                plans, resources.planner, claude, earlier, session.config.rootpath, examples
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if options.planned in item.stash:
            pytest.skip("an eval case is not set up without being run")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if has_error(self._problems):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        config = terminalreporter.config
        problems = [*self._targets.discovery.warnings, *self._problems]
        for severity, colour in (("warning", "yellow"), ("error", "red")):  # errors last, to stay in sight
            of_severity = [problem for problem in problems if problem.severity == severity]
            for line in notice_lines(config, problem_notices(config, severity, of_severity)):
                terminalreporter.write_line(line, **{colour: True})
        for line in notice_lines(config, filter(None, [*self._defaults, self._plan])):
            terminalreporter.write_line(line)
