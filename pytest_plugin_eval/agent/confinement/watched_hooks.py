"""Sets a run up so that its hooks tell what they lacked, even if they hide their errors."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from pytest_plugin_eval.agent.confinement import hook_requests, hook_tracing, hook_watch
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.of_run import hooks_of_job, scripts_of_hook
from pytest_plugin_eval.agent.scripts.skipped_work import programs_done_without
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.scripts.unwatched_programs import unwatched_part
from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.plugin.declared_hooks import CommandHook


def variables(job: Job, folder: RunFolder, path: str) -> dict[str, str]:
    """Write the watchers, and return what to add to Claude Code's environment. `path` is its PATH."""
    hooks = hooks_of_job(job, folder.workspace)
    if not hooks:
        return {}
    scripts: list[Script] = []
    to_trace = []
    tested_for = set()
    for hook in {(hook.root, hook.command): hook for hook in hooks}.values():
        its_scripts = scripts_of_hook(hook, folder.workspace, into_code=False)
        scripts += its_scripts
        tested_for |= {name for _, name in programs_done_without(its_scripts, path, folder.workspace)}
        if unwatched_part_of(job, hook, its_scripts, path):
            to_trace.append(hook)
    clients = hook_requests.wrap_clients(folder, scripts, path, but=_stand_ins(job))
    lookups = hook_watch.watch_lookups(folder, tested_for)
    return {
        "PATH": os.pathsep.join([str(clients), path, str(lookups)]),
        **hook_watch.install(folder, toolchains.variables().get("PYTHONPATH")),
        **hook_tracing.install(folder, to_trace),
    }


def unwatched_part_of(job: Job, hook: CommandHook, scripts: Sequence[Script], path: str) -> str | None:
    """The program or script of this hook that only tracing can watch."""
    plugins_bin = str(hook.root / "bin")
    wrapped = (*hook_requests.WRAPPED, *_stand_ins(job))
    name = unwatched_part(
        scripts, hook.root, os.pathsep.join([plugins_bin, path]), hook_requests.CLIENTS, wrapped
    )
    return None if name in _stand_ins(job) else name


def _stand_ins(job: Job) -> Collection[str]:
    return job.mocks.program_names if job.mocks else ()
