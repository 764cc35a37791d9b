"""Builds the command line, the settings and the environment with which a run's Claude Code starts."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.confinement import permissions, shell
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import Connection
from pytest_plugin_eval.agent.project.guards import with_guards
from pytest_plugin_eval.agent.stream.services import PROXY_LOG_VARIABLE
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.api_bodies import ApiBodies
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin import plugin_loading
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.suite.lint.history import with_todays_skills


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start Claude Code for one run. The files that it names are written."""

    command: list[str | Path]
    env: dict[str, str]


def set_up_launch(
    job: Job,
    folder: RunFolder,
    *,
    claude: Path,
    connection: Connection,
    mcp_config: Mapping[str, Any] | None,
    gained_tools: Iterable[str],
    project: ProjectFiles | None = None,
) -> Launch:
    """Write a run's configuration into its folder, and say how to start the run.

    `project` is what the run loads from its workspace, and `mcp_config` names its mock servers, if any.
    `gained_tools` are denied on top of the usual.
    """
    job = replace(job, hidden=(*job.hidden, *connection.private))
    # From here on the project's secrets count as credentials, which the sandbox keeps from Bash.
    connection = replace(connection, env={**connection.env, **job.project_env.for_claude_code})
    plugin_settings = plugin_loading.install(job.plugins, job.case.plugin_options, folder.config)
    shell_set_up = shell.set_up(job, folder, claude, connection.env)
    settings = _settings(plugin_settings, connection, shell_set_up)
    if project is not None:
        settings = with_guards(settings, project)
    _write_json(folder.config / "settings.json", settings)
    command = [
        claude,
        *_session_arguments(job, folder),
        *_conversation_arguments(job),
        *plugin_loading.plugin_arguments(job.plugins),
        *_model_arguments(job, folder),
        *_mcp_arguments(job, folder, mcp_config),
        *_permission_arguments(job, folder, gained_tools),
    ]
    env = _environment(job, folder, connection, shell_set_up, has_mocks=mcp_config is not None)
    return Launch(command=command, env=env)


def _settings(
    plugin_settings: Mapping[str, Any], connection: Connection, shell_set_up: shell.ShellSetUp
) -> dict[str, Any]:
    return {
        **plugin_settings,
        **connection.settings,
        **shell_set_up.settings,
        "switchModelsOnFlag": False,  # or another model would answer after a refusal
    }


def _environment(
    job: Job, folder: RunFolder, connection: Connection, shell_set_up: shell.ShellSetUp, *, has_mocks: bool
) -> dict[str, str]:
    env = {**connection.env, **ApiBodies(folder.config).env}
    env.pop("CLAUDE_CODE_DEBUG_LOG_LEVEL", None)  # it would hide the lines that tell of outages
    if job.case.is_conversation:
        env["CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"] = "1"  # tells when it is the user's turn
    if job.case.effort:
        env.pop("CLAUDE_CODE_EFFORT_LEVEL", None)  # it would win over --effort
    if job.grants.needs_sandbox and job.grants.has("WebFetch"):
        env[PROXY_LOG_VARIABLE] = "1"
    if has_mocks or job.real_servers:
        env.setdefault("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "60000")  # or a slow server misses the first turn
    if has_mocks:
        env = environment.bypassing_proxy_on_loopback(env)
    # The run's own variables come last, so that no case can undo them.
    return {**env, **job.case.env, **folder.claude_env(loads_project=job.loads_project), **shell_set_up.env}


def _session_arguments(job: Job, folder: RunFolder) -> list[str]:
    """How the session runs, and what it reports."""
    return [
        *("-p", "--output-format", "stream-json", "--verbose"),
        *("--max-turns", str(job.case.max_turns)),
        *("--permission-mode", "dontAsk"),
        *("--setting-sources", "user,project" if job.loads_project else "user"),
        *("--include-hook-events", "--include-partial-messages"),
        "--forward-subagent-text",  # without it, the calls of a subagent's own subagents are left out
        f"--debug-file={folder.config / DebugLog.FILE_NAME}",
    ]


def _conversation_arguments(job: Job) -> list[str]:
    arguments = []
    if job.case.is_conversation:
        arguments += ["--input-format", "stream-json"]
    if job.offers_questions:
        arguments += ["--permission-prompt-tool", "stdio"]  # without it, the tool does not exist
    return arguments


def _model_arguments(job: Job, folder: RunFolder) -> list[str | Path]:
    """Which model is asked, and what it is told before the prompt."""
    arguments: list[str | Path] = []
    if job.model:
        arguments.append(f"--model={job.model}")
    if job.case.effort:
        arguments.append(f"--effort={job.case.effort}")
    agent = job.main_agent
    if agent:
        arguments.append(f"--agent={agent}")
    if job.case.append_system_prompt:
        appended = folder.config / "appended.txt"
        appended.write_text(job.case.append_system_prompt, "utf-8", "replace")
        arguments.append(f"--append-system-prompt-file={appended}")
    if job.case.history_file:
        # A copy, since Claude Code writes the new session beside it.
        history = folder.config / "history.jsonl"
        history.write_bytes(with_todays_skills(job.case.history_file.read_bytes(), _plugins_in_history(job)))
        arguments += ["--resume", history]
    return arguments


def _plugins_in_history(job: Job) -> list[Plugin]:
    """Those whose skills a history may have loaded, in the version that this arm runs."""
    plugins = list(job.plugins)
    if not job.arm.is_baseline:
        plugins += [plugin for plugin in job.case.plugins if plugin.is_project]
    return plugins


def _mcp_arguments(job: Job, folder: RunFolder, mcp_config: Mapping[str, Any] | None) -> list[str]:
    arguments = []
    if mcp_config is not None:
        path = folder.config / "mocks.json"
        _write_json(path, mcp_config)
        arguments.append(f"--mcp-config={path}")
    if not job.real_servers:
        arguments.append("--strict-mcp-config")
    return arguments


def _permission_arguments(job: Job, folder: RunFolder, gained_tools: Iterable[str]) -> list[str]:
    """Each rule is an argument of its own, since a single argument has a length limit."""
    arguments = []
    allowed = permissions.allow_rules(job, folder)
    if allowed:
        arguments += ["--allowed-tools", *allowed]
    denied = set(gained_tools)
    if job.offers_questions:  # its flag brings the tools of plan mode too, which nobody answers
        denied |= set(tools.NEED_A_USER) - {QUESTION_TOOL}
    return [*arguments, "--disallowed-tools", *permissions.deny_rules(job, folder, denied)]


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content))
