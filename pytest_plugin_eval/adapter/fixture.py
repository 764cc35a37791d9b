"""The `plugin_eval` fixture."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

import pytest

from pytest_plugin_eval.adapter import printing
from pytest_plugin_eval.adapter.planning import check_plugins
from pytest_plugin_eval.adapter.python_cases import graders_for
from pytest_plugin_eval.adapter.resources import extensions_for, resources_of, vote_by_hook
from pytest_plugin_eval.adapter.targets import targets_of
from pytest_plugin_eval.adapter.wiring import RUNNING
from pytest_plugin_eval.adapter.worker_hooks import WorkerHooks
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.sandboxed_command import execute
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.votes import Votes
from pytest_plugin_eval.engine.worker import Extensions
from pytest_plugin_eval.errors import UserError, did_you_mean
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.judge.majority import Judge, using_judge
from pytest_plugin_eval.grading.judge.voting import JudgeRequest, is_vote_or_rating
from pytest_plugin_eval.grading.python import functions
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.run import Executor, Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.plugin.finding import enclosing_plugin, read_plugin
from pytest_plugin_eval.results.document import GraderResult
from pytest_plugin_eval.scripted.api import Request
from pytest_plugin_eval.scripted.script import Script, Turn
from pytest_plugin_eval.suite.conversation_fields import why_no_questions
from pytest_plugin_eval.suite.loading import case_from_fields, entries_in

P = ParamSpec("P")
T = TypeVar("T")


def _without_our_frames(method: Callable[P, T]) -> Callable[P, T]:
    """Leave our frames out of a traceback, so that a mistake is shown at the test's own line."""

    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return method(*args, **kwargs)
        except UserError as error:
            raise error.with_traceback(None) from None
        except NotMeasuredError as failure:
            message = redact(f"the run was not measured: {failure}")
        pytest.fail(message, pytrace=False)

    return wrapper


class PluginEval:
    """Runs the plugin around the test's file, or the one that `--eval-plugin` names."""

    def __init__(self, item: pytest.Item, skip_reason: str) -> None:
        self._item = item
        self._skip_reason = skip_reason
        self._targets = targets_of(item.config)
        self._resources = resources_of(item.config)
        self._numbers = itertools.count(1)
        self._stack = contextlib.ExitStack()
        self._votes: Votes | None = None  # stored with the latest run that was paid for
        self._heard: dict[str, Request] = {}  # the latest request of each conversation

    def __enter__(self) -> Self:
        printing.register(self._item.config)
        self._stack.enter_context(using_judge(Judge(grader=self._item.name, ask=self._vote)))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    @property
    def model_saw(self) -> str:
        """All the text that the last scripted run sent to the model. No trace has what hooks add to it."""
        return "\n".join(request.text for request in self._heard.values())

    @_without_our_frames
    def run(
        self,
        prompt: str,
        *,
        script: Sequence[Turn] | None = None,
        subagent: Sequence[Turn] = (),
        mocks: Mapping[str, str] | None = None,
        user_script: Sequence[str] | None = None,
        allow_tools: Iterable[str] = (),
        files: Mapping[str, str | bytes] | None = None,
        plugin: str | os.PathLike[str] | None = None,
        **fields: Any,
    ) -> Run:
        """One session with the plugin loaded.

        `script` plays the model, `subagent` each subagent, and `mocks` answers agent mocks by tool.
        `user_script` lists what the case's `user` says.
        Without a script a real model is called, and the test skips unless evals were asked for.
        `files` go into the workspace first. `plugin` is a folder, relative to the test's file.
        `fields` are those of `prompt.md`.
        """
        self._heard.clear()
        played = _script(script, subagent, mocks, user_script)
        if played and bool(fields.get("user")) != (user_script is not None):
            raise UserError('in a scripted run, user= and user_script=["what the user says"] go together')
        running = None if played else self._paying()
        item, settings = self._item, self._resources.settings
        granted = [allow_tools] if isinstance(allow_tools, str) else allow_tools
        settings = replace(settings, allow_tools=(*settings.allow_tools, *granted))
        planner = Planner(settings, self._resources.outputs)
        if played and len(played.turns) >= Case.max_turns:
            fields.setdefault("max_turns", len(played.turns) + 1)
        if files is not None:
            fields["files"] = files
        case = case_from_fields(
            {"prompt": prompt, **fields},
            name=item.name,
            file=item.path,
            line=(item.location[1] or 0) + 1,
            suite=self._suite(plugin),
        )
        if case.scaffold_script and not settings.scaffold:
            raise UserError("a scaffold_script runs only with --eval-scaffold; files= needs no flag")
        plan = planner.ungraded(item.nodeid, case)
        check_plugins(item.config, self._resources, plan, is_paid=running is not None)
        extensions = extensions_for(item, case)
        if running:
            return self._paid_run(running, plan, extensions)
        assert played is not None
        return self._scripted_run(planner, plan, played, extensions)

    @_without_our_frames
    def grade(
        self, run: Run, case: str | os.PathLike[str], *, judge: Mapping[str, str | int] | None = None
    ) -> dict[str, GraderResult]:
        """A case's verdicts on a run, by grader, for free.

        `case` is its folder, relative to the test's file. `judge` holds the vote on each judged grader;
        a Markdown one that has no vote is left out.
        """
        folder = Path(os.path.normpath(self._item.path.parent / case))
        suite = self._targets.discovery.suite_at(folder)
        file = self._targets.discovery.case_file(folder) if folder.is_dir() else None
        if suite is None or file is None:
            raise UserError(f"{folder} is not the folder of an eval case; give its path from the test's file")
        pytest.register_assert_rewrite(functions.PACKAGE)
        loaded = entries_in(file, suite)[0].load()
        graders = graders_for(self._item, loaded, self._resources.planner.graders(loaded))
        names = [grader.name for grader in graders]
        for name, vote in (judge or {}).items():
            if name not in names:
                raise UserError(f"judge: the case has no grader {name!r}{did_you_mean(name, names)}")
            if not is_vote_or_rating(str(vote)):
                raise UserError(
                    f'judge: the vote on {name} must be "PASS" or "FAIL", or a rating, not {vote!r}'
                )
        script = Script(turns=(), votes={name: [str(vote)] for name, vote in (judge or {}).items()})
        chosen = [grader for grader in graders if not grader.judged or grader.name in script.votes]
        run = replace(run, executor=run.executor or self._executor((suite.eval_dir,)))
        graded = grade(run, chosen, script.vote)
        for each in graded:
            if each.failure:
                raise UserError(each.failure.message)
        return {each.grader.name: result_of(each) for each in graded}

    def _executor(self, hidden: Sequence[Path]) -> Executor:
        return lambda run, command, seconds: execute(self._resources.runner, hidden, run, command, seconds)

    def _suite(self, folder: str | os.PathLike[str] | None) -> Suite:
        here, discovery = self._item.path.parent, self._targets.discovery
        if folder and not (here / folder).is_dir():
            raise UserError(f"plugin: {here / folder} is not a folder; give its path from the test's file")
        plugin: Plugin | None
        if folder:
            plugin = read_plugin((here / folder).resolve())
        else:
            plugin = discovery.named_plugin or enclosing_plugin(here) or discovery.plugin_of_suite_at(here)
        if plugin is None:
            raise UserError(f"no plugin or project encloses {here}; pass plugin= or --eval-plugin")
        return replace(discovery.suite_at(here) or discovery.suite_of(plugin), plugin=plugin)

    def _paying(self) -> WorkerHooks:
        """The hooks through which money is spent. Skips the test if this session spends none."""
        __tracebackhide__ = True
        running: WorkerHooks | None = self._item.config.pluginmanager.get_plugin(RUNNING)
        if running is None or not self._targets.asked_for(self._item.path):
            pytest.skip(self._skip_reason)
        if self._resources.settings.scripted:
            pytest.skip("this test needs a real model, which --eval-scripted leaves out")
        return running

    def _paid_run(self, running: WorkerHooks, plan: Plan, extensions: Extensions) -> Run:
        slot = Slot(plan.id, Arm.WITH, next(self._numbers))
        while not running.controller.claim(slot):  # the test is being run again
            slot = slot._replace(number=next(self._numbers))
        with running.signals_deferred():
            try:
                obtained = running.worker.obtain(plan, slot, extensions)
            except NotMeasuredError as failure:
                running.worker.give_up(slot, failure)
                raise
            running.worker.finish(plan, slot, obtained, ())
        if obtained.attempt.failure:
            raise obtained.attempt.failure
        self._votes = obtained.votes
        return obtained.attempt.run

    def _scripted_run(self, planner: Planner, plan: Plan, script: Script, extensions: Extensions) -> Run:
        _check_tools(plan, script, real_servers=planner.settings.real_servers)
        runner = self._resources.runner
        script = replace(script, listener=self._hear)
        job = replace(planner.job(plan, Arm.WITH, runner.supervisor.folder), source=ScriptedModel(script))
        attempt = runner.run_free(job, extensions.prepare_workspace)
        if planner.settings.keep_temp:
            print(f"kept {runner.keep()}")
        if attempt.failure:
            raise attempt.failure
        return replace(attempt.run, executor=self._executor(job.hidden))

    def _hear(self, request: Request) -> None:
        self._heard[request.opening] = request

    def _vote(self, request: JudgeRequest) -> str:
        answer = vote_by_hook(self._item, request)
        if answer:
            return answer
        if self._votes:
            return self._votes.ask(request)
        return self._paying().worker.ask_judge(Slot(self._item.nodeid, Arm.WITH, 0), request)


def _script(
    turns: Sequence[Turn] | None,
    subagent: Sequence[Turn],
    mocks: Mapping[str, str] | None,
    user: Sequence[str] | None,
) -> Script | None:
    if turns is None:
        if subagent or mocks or user:
            raise UserError("subagent=, mocks= and user_script= are parts of a script; pass script= too")
        return None
    for given in (turns, subagent):
        if not isinstance(given, Sequence) or not all(isinstance(turn, Turn) for turn in given):
            raise UserError(f"a script is a list of call(...) and say(...), not {given!r}")
    said = () if user is None else user
    if not isinstance(said, list | tuple) or not all(isinstance(text, str) and text.strip() for text in said):
        raise UserError(f"user_script is a list of what the user says, not {user!r}")
    return Script(turns=turns, subagent_turns=subagent, mock_answers=mocks or {}, user_answers=said)


def _check_tools(plan: Plan, script: Script, *, real_servers: bool) -> None:
    """Refuse a script that calls a tool which is not offered. No hook would see such a call."""
    offered = plan.grants.available | plan.mocks.tool_names
    no_questions = why_no_questions(plan.case, plan.grants)
    if no_questions and QUESTION_TOOL in script.tools:
        raise UserError(f"the script asks a question, but {no_questions}")
    for tool in script.tools:
        if tool in offered or (real_servers and plan.grants.covers_mcp_tool(tool)):
            continue
        way_out = f"pass allow_tools=[{tool!r}]"
        if tool.startswith("mcp__"):
            way_out = f"mock it, or use --eval-allow-real-servers and {way_out}"
            way_out += did_you_mean(tool, plan.mocks.tool_names)
        elif tool not in BUILT_IN_TOOLS:
            way_out = f"Claude Code has no such tool{did_you_mean(tool, BUILT_IN_TOOLS)}"
        elif tool in plan.grants.disallowed:
            way_out = "take it off the disallowed tools"
        raise UserError(
            f"the script calls {tool}, which is not granted, so no hook would see the call; {way_out}"
        )
