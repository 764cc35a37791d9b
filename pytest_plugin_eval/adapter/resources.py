"""What one pytest process needs to run Claude Code, each part made when it is first used."""

from __future__ import annotations

import functools
import inspect
from concurrent.futures import Future
from pathlib import Path

import pluggy
import pytest

from pytest_plugin_eval.adapter.configuration import outputs_of
from pytest_plugin_eval.adapter.targets import targets_of
from pytest_plugin_eval.agent.inputs.effort import effort_fault
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.sandboxed_command import check_sandbox
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.worker import Extensions
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.grading.python.functions import problem_in
from pytest_plugin_eval.host import operating_system
from pytest_plugin_eval.host.binary import Claude, find_claude
from pytest_plugin_eval.host.credentials import Credentials, find_credentials
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.grants import resolve_grants
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.validation import fixture_errors, validate_plugin
from pytest_plugin_eval.threads import in_background

_resources_key = pytest.StashKey["Resources"]()


class Resources:
    """The binary, credentials, planner and runner of one pytest process, shared by all its tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.settings = targets_of(config).settings
        self.outputs = outputs_of(config, self.settings)
        self.planner = Planner(self.settings, self.outputs)
        self._validations: dict[Plugin, Future[list[Problem]]] = {}
        self._effort_faults: dict[tuple[str | None, str], str | None] = {}
        self._fixture_errors: dict[Path, list[Problem]] = {}
        self._has_sandbox = False
        self._cancelled = False

    @functools.cached_property
    def claude(self) -> Claude:
        return find_claude(self.settings.claude)

    @functools.cached_property
    def credentials(self) -> Credentials | None:
        return None if self.settings.scripted else find_credentials(self.claude)

    @functools.cached_property
    def runner(self) -> Runner:
        runner = Runner(self.claude, lambda: self.credentials)
        self._config.add_cleanup(runner.close)
        if self._cancelled:
            runner.supervisor.cancel()
        return runner

    def cancel(self) -> None:
        """Stop the runs that are going on, and any that start later."""
        self._cancelled = True
        if "runner" in vars(self):
            self.runner.supervisor.cancel()

    def validation(self, plugin: Plugin) -> Future[list[Problem]]:
        """Start Claude Code's check of the plugin in the background, once for each plugin."""
        if self.settings.regrade:  # it loaded when its runs were made, or there are none to grade
            return in_background(list)
        if plugin not in self._validations:
            validate = functools.partial(validate_plugin, real_servers=self.settings.real_servers)
            self._validations[plugin] = in_background(functools.partial(validate, self.claude, plugin))
        return self._validations[plugin]

    def require_sandbox(self, plan: Plan) -> None:
        """Raise `UserError` if only `declared` gives this plan a shell, and the sandbox does not work.

        A shell that the command line names is checked when the session starts.
        """
        is_checked = self._has_sandbox or self.planner.needs_sandbox or self.settings.regrade
        if plan.grants.needs_sandbox and not is_checked:
            check_sandbox(self.runner)
            self._has_sandbox = True

    def fixture_problems(self, case: Case) -> list[Problem]:
        """The errors in the settings that a case loads from its `workspace`. Each folder is checked once."""
        if not (case.project_files and case.workspace) or self.settings.regrade:
            return []
        if case.workspace not in self._fixture_errors:
            self._fixture_errors[case.workspace] = fixture_errors(self.claude, case.workspace)
        return self._fixture_errors[case.workspace]

    def effort_problems(self, plan: Plan) -> list[Problem]:
        """An error if the plan's model would not run at its effort. Each such pair is checked once."""
        case = plan.case
        if not case.effort or self.settings.regrade or not operating_system.can_run():
            return []
        key = plan.model, case.effort
        if key not in self._effort_faults:
            job = Job(case=case, grants=resolve_grants((), (), ()), model=plan.model)
            try:
                self._effort_faults[key] = effort_fault(self.runner, job)
            except NotMeasuredError:  # it was interrupted
                raise KeyboardInterrupt from None
        fault = self._effort_faults[key]
        if fault is None:
            return []
        return [case.problem_at("effort", fault)]


def resources_of(config: pytest.Config) -> Resources:
    """The process's one `Resources`, made on the first call."""
    if _resources_key not in config.stash:
        config.stash[_resources_key] = Resources(config)
    return config.stash[_resources_key]


def extensions_for(item: pytest.Item, case: Case) -> Extensions:
    """The hooks as this item sees them, so that one suite's `conftest.py` does not reach another's.

    The case's `files` go into the workspace after them.
    """
    hooks = item.ihook
    prepare = hooks.pytest_eval_prepare_workspace

    def workspace_files() -> Files:
        return Files.of(case.files)

    def prepare_workspace(workspace: Path) -> None:
        call_hook(prepare, workspace=workspace, case=case)
        workspace_files().write_to(workspace)

    return Extensions(
        prepare_workspace=prepare_workspace,
        workspace_hooks=[each.function for each in prepare.get_hookimpls()],
        workspace_files=workspace_files,
        judge=functools.partial(vote_by_hook, item),
        judge_hooks=[each.function for each in hooks.pytest_eval_judge.get_hookimpls()],
    )


def vote_by_hook(item: pytest.Item, request: JudgeRequest) -> str | None:
    """The vote that `pytest_eval_judge` casts, or None if it leaves that to the model."""
    answer = call_hook(item.ihook.pytest_eval_judge, request=request)
    if answer is None:
        return None
    if isinstance(answer, str | int) and request.is_answered_by(str(answer)):
        return str(answer)
    wanted = '"PASS", "FAIL"'
    if request.scale:
        wanted = f"a {request.valid_answers}, as `request.scale` asks,"
    message = f"pytest_eval_judge returned {answer!r}; return {wanted} or None"
    raise NotMeasuredError(Ending.BROKEN, message)


def call_hook(hook: pluggy.HookCaller, **arguments: object) -> object:
    """Call one of our hooks. An exception in the user's code becomes a message with its file and line."""
    try:
        return hook(**arguments)
    except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception) as error:
        problems = [problem_in(path, error) for path in files_of_hook(hook)]
        cause = max(problems, key=lambda problem: problem.line is not None)
        raise NotMeasuredError(Ending.BROKEN, f"{hook.name} failed: {cause}") from None


def files_of_hook(hook: pluggy.HookCaller) -> list[Path]:
    return [Path(inspect.getfile(each.function)) for each in hook.get_hookimpls()]
