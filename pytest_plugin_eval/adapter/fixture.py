"""The `plugin_eval` fixture."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pytest

from pytest_plugin_eval.adapter.machine import extensions_for, machine_of
from pytest_plugin_eval.adapter.running import Running
from pytest_plugin_eval.adapter.scope import scope_of
from pytest_plugin_eval.adapter.wiring import RUNNING
from pytest_plugin_eval.agent.confined import execute
from pytest_plugin_eval.agent.ending import NotMeasuredError
from pytest_plugin_eval.agent.files import Files
from pytest_plugin_eval.agent.redaction import Redactor
from pytest_plugin_eval.agent.run import Run
from pytest_plugin_eval.engine.evaluator import Extensions
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.errors import LoadError, UserError, did_you_mean
from pytest_plugin_eval.grading import python
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.judge import JudgeRequest, Panel, sitting
from pytest_plugin_eval.results.document import GraderResult
from pytest_plugin_eval.results.store import Slot
from pytest_plugin_eval.scripted.script import Script, Turn
from pytest_plugin_eval.suite.case import Suite
from pytest_plugin_eval.suite.loading import case_from_fields, entries_in
from pytest_plugin_eval.suite.plugins import enclosing_plugin, read_plugin


class PluginEval:
    """Runs the plugin around the test's file, or the one that `--eval-plugin` names."""

    def __init__(self, item: pytest.Item, skip_reason: str) -> None:
        self._item = item
        self._skip_reason = skip_reason
        self._scope = scope_of(item.config)
        self._machine = machine_of(item.config)
        self._numbers = itertools.count(1)
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(sitting(Panel(grader=self._item.name, ask=self._vote)))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    def run(
        self,
        prompt: str,
        *,
        script: Sequence[Turn] | None = None,
        allow_tools: Iterable[str] = (),
        files: Mapping[str, str | bytes] | None = None,
        plugin: str | os.PathLike[str] | None = None,
        **fields: Any,
    ) -> Run:
        """One session with the plugin loaded.

        `script` plays the model. Without it a real model is called, and the test skips unless evals were asked for.
        `files` go into the workspace first. `plugin` is a folder, relative to the test's file.
        `fields` are those of `prompt.md`.
        """
        __tracebackhide__ = True
        running = None if script is not None else self._paying()
        settings = self._machine.settings
        granted = [allow_tools] if isinstance(allow_tools, str) else allow_tools
        planner = Planner(
            replace(settings, allow_tools=(*settings.allow_tools, *granted)), self._machine.outputs
        )
        item = self._item
        case = case_from_fields(
            {"prompt": prompt, **fields},
            name=item.name,
            file=item.path,
            line=item.location[1] + 1 if item.location[1] else 1,
            suite=self._suite(plugin),
        )
        if case.scaffold_script and not settings.scaffold:
            raise UserError("a scaffold_script runs only with --eval-scaffold; files= needs no flag")
        for each in case.plugins:
            if errors := [p for p in self._machine.validation(each.path).result() if p.severity == "error"]:
                raise LoadError(*errors)
        plan = planner.ungraded(item.nodeid, case)
        hooks = extensions_for(item, case)

        def prepare_workspace(workspace: Path) -> None:
            hooks.prepare_workspace(workspace)
            Files.of(files or {}).write_to(workspace)

        extensions = replace(hooks, prepare_workspace=prepare_workspace)
        if running:
            return self._paid_run(running, plan, extensions)
        return self._scripted_run(planner, plan, Script(turns=script or ()), extensions)

    def grade(
        self, run: Run, case: str | os.PathLike[str], *, judge: Mapping[str, str] | None = None
    ) -> dict[str, GraderResult]:
        """A case's verdicts on a run, by grader, for free.

        `case` is its folder, relative to the test's file. `judge` holds the vote on each judged grader;
        one that has no vote is left out.
        """
        __tracebackhide__ = True
        folder = Path(os.path.normpath(self._item.path.parent / case))
        suite, file = self._scope.discovery.suite_at(folder), self._scope.discovery.case_file(folder)
        if suite is None or file is None:
            raise UserError(f"{folder} is not the folder of an eval case")
        pytest.register_assert_rewrite(python.PACKAGE)
        graders = self._machine.planner.graders(entries_in(file, suite)[0].load())
        script = Script(turns=(), votes={name: [vote] for name, vote in (judge or {}).items()})
        chosen = [grader for grader in graders if not grader.judged or grader.name in script.votes]
        graded = grade(run, chosen, lambda name: Panel(grader=name, ask=script.vote))
        if broken := next((each.failure for each in graded if each.failure), None):
            raise UserError(broken.message)
        return {each.result.name: each.result for each in graded}

    def _suite(self, folder: str | os.PathLike[str] | None) -> Suite:
        here, discovery = self._item.path.parent, self._scope.discovery
        plugin = (
            read_plugin((here / folder).resolve())
            if folder
            else discovery.named_plugin or enclosing_plugin(here)
        )
        if plugin is None:
            raise UserError(f"no plugin encloses {here}; pass plugin= or --eval-plugin")
        return replace(discovery.suite_at(here) or discovery.suite_of(plugin), plugin=plugin)

    def _paying(self) -> Running:
        __tracebackhide__ = True
        running: Running | None = self._item.config.pluginmanager.get_plugin(RUNNING)
        if running is None or not self._scope.asked_for(self._item.path):
            pytest.skip(self._skip_reason)
        if self._machine.settings.scripted:
            pytest.skip("this test needs a real model, which --eval-scripted leaves out")
        return running

    def _paid_run(self, running: Running, plan: Plan, extensions: Extensions) -> Run:
        __tracebackhide__ = True
        slot = Slot(plan.id, "with", next(self._numbers))
        while not running.ledger.claim(slot, running.worker):  # the test is being run again
            slot = slot._replace(number=next(self._numbers))
        try:
            obtained = running.evaluator.obtain(plan, slot, extensions)
        except NotMeasuredError as failure:
            running.evaluator.give_up(slot, failure)
            raise _not_measured(failure) from None
        running.evaluator.finish(slot, obtained, ())
        if obtained.attempt.failure:
            raise _not_measured(obtained.attempt.failure)
        return obtained.attempt.run

    def _scripted_run(self, planner: Planner, plan: Plan, script: Script, extensions: Extensions) -> Run:
        __tracebackhide__ = True
        _check_tools(plan, script, real_servers=planner.settings.real_servers)
        runner = self._machine.runner
        job = replace(planner.job(plan, "with", runner.supervisor.folder), script=script)
        try:
            attempt = runner.start(runner.prepare(job, extensions.prepare_workspace), script.answer_mock)
            if attempt.worth_repeating:
                attempt = runner.start(runner.prepare(job, extensions.prepare_workspace), script.answer_mock)
        except NotMeasuredError as failure:
            raise _not_measured(failure) from None
        if planner.settings.keep_temp:
            print(f"kept {runner.keep()}")
        if attempt.failure:
            raise _not_measured(attempt.failure)
        return replace(attempt.run, executor=functools.partial(execute, runner, job.hidden))

    def _vote(self, request: JudgeRequest) -> str:
        answer: str | None = self._item.ihook.pytest_eval_judge(request=request)
        return (
            self._paying().evaluator.ask_judge(Slot(self._item.nodeid, "with", 0), request)
            if answer is None
            else answer
        )


def _check_tools(plan: Plan, script: Script, *, real_servers: bool) -> None:
    """Claude Code refuses a tool that it does not offer before any hook sees the call."""
    __tracebackhide__ = True
    offered = plan.grants.available | plan.mocks.tool_names
    for tool in script.tools:
        if tool in offered or (real_servers and plan.grants.covers_mcp_tool(tool)):
            continue
        way_out = f"pass allow_tools=[{tool!r}]"
        if tool.startswith("mcp__"):
            way_out = f"mock it, or use --eval-allow-real-servers and {way_out}{did_you_mean(tool, plan.mocks.tool_names)}"
        raise UserError(
            f"the script calls {tool}, which is not granted, so no hook would see the call; {way_out}"
        )


def _not_measured(failure: NotMeasuredError) -> BaseException:
    return pytest.fail.Exception(Redactor().text(f"the run was not measured: {failure}"), pytrace=False)
