"""Gathers the ways in which the machine or the network may have kept a run's hooks from their work."""

from __future__ import annotations

import itertools
import re
import shutil
from collections.abc import Collection, Iterator

from pytest_plugin_eval.agent.confinement import hook_requests, hook_tracing
from pytest_plugin_eval.agent.confinement.watched_hooks import unwatched_part_of
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.missing_programs import DESKTOP_PROGRAMS
from pytest_plugin_eval.agent.stream import failed_requests, guards
from pytest_plugin_eval.agent.stream.failed_requests import Hindrance
from pytest_plugin_eval.agent.stream.hidden_needs import HiddenNeeds
from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.agent.stream.traced_hooks import TracedHooks
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt

IGNORED = "EVAL_HOOKS_IGNORE"
# A package manager goes on without its registry where it can, and a test runner runs the agent's code.
_TOOL = re.compile(r"/(np[mx]|pnpm|yarn|corepack|pip[\d.]*|pytest|unittest|jest|vitest|mocha)(/|$)")
_SAYS_IT_LACKS = re.compile(
    r"""\b([A-Za-z][\w+-]*)["'`]? (?:is |was )?(?:not found|not installed|required)"""
)


class HinderedHooks:
    """None of these shows that the hook failed at its work, so they are doubts and do not break a run."""

    def __init__(self, job: Job, folder: RunFolder, needs: HookNeeds, hidden: HiddenNeeds) -> None:
        self._job = job
        self._folder = folder
        self._needs = needs
        self._hidden = hidden
        self._records_before_last_reply = 0
        self._reported: list[Hindrance] = []
        self._of_http_hooks: list[Hindrance] = []

    def see_reply(self) -> None:
        self._records_before_last_reply = len(hook_requests.read_records(self._folder))

    def see_error(self, stderr: str) -> None:
        """A launcher may look for its program in any way, and then say in its own words to install it."""
        if "install" not in stderr.lower():
            return
        for name in map(str.lower, _SAYS_IT_LACKS.findall(stderr[:2000])):
            word = re.escape(name)
            is_a_program = re.compile(rf"""["'`/]{word}["'`]|\b(which|command -v|type|hash) {word}\b""")
            scripts = itertools.chain(*self._hidden.scripts.values())
            if name in DESKTOP_PROGRAMS or shutil.which(name, path=self._needs.path):
                continue
            if any(is_a_program.search(each.text) for each in scripts):
                self._reported.append(Hindrance(name, f"a hook says that it lacks {name}", "install it"))

    def read_log(self, log: str) -> None:
        self._of_http_hooks += failed_requests.of_http_hooks(log)

    def doubts(self, begun: Collection[str], *, were_at_work: bool) -> list[Doubt]:
        """`begun` are the hooks' names. `were_at_work` says that the session's end may have stopped one."""
        variables = {**environment.inherited(), **self._job.case.env}
        ignored = variables.get(IGNORED, "").replace(",", " ").split()
        doubts = []
        for hindrance in (*self._of_http_hooks, *self._hindrances(were_at_work)):
            name, how, way_out, hook = hindrance
            if name in ignored:
                continue
            if hindrance in self._of_http_hooks:
                is_a_guards = guards.may_be_among(begun)
            else:
                is_a_guards = guards.may_need(
                    name, [hook] if hook else self._hidden.scripts, self._folder.workspace
                )
            message = f"{how}; {way_out}, or add {name} to {IGNORED} if no grader depends on it"
            doubts.append(Doubt("guard_hindered" if is_a_guards else "hook_hindered", message))
        return doubts

    def _hindrances(self, were_at_work: bool) -> Iterator[Hindrance]:
        yield from self._reported
        if not self._hidden.scripts:
            return
        yield from self._hidden.given_up()
        yield from self._hidden.unwatched_libraries()
        traced = TracedHooks(hook_tracing.traces_folder(self._folder), self._hidden.own_text)
        records = hook_requests.read_records(self._folder)
        own_servers = {*traced.own_servers, *failed_requests.own_servers(records)}
        yield from failed_requests.in_other_protocols(
            list(filter(self._is_a_hooks_own, records)), own_servers
        )
        if were_at_work:  # a request that began after the last reply had no time to be answered
            late = records[self._records_before_last_reply :]
            del records[self._records_before_last_reply :]
            records += [record for record in late if record.outcome != "begun"]
        yield from failed_requests.of_commands(list(filter(self._is_a_hooks_own, records)), own_servers)
        commands = [hook.command for hook in self._hidden.scripts]
        yield from traced.hindrances(self._needs.path, commands, own_servers)
        for hook, scripts in self._hidden.scripts.items():
            name = unwatched_part_of(self._job, hook, scripts, self._needs.path)
            way_out = name and hook_tracing.why_not(hook)
            if name and way_out:
                yield Hindrance(
                    name, f"a hook runs {name}, which could not be watched for hidden errors", way_out
                )

    def _is_a_hooks_own(self, record: hook_requests.Record) -> bool:
        if not record.caller.startswith("/"):
            return True
        return not (_TOOL.search(record.caller) or self._needs.is_the_agents(record.caller))
