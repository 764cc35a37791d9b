"""Checks a session's first event: did Claude Code load what the run is meant to test?"""

from __future__ import annotations

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.project.checks import parts_not_loaded
from pytest_plugin_eval.grading.patterns import matches_input
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event
from pytest_plugin_eval.plugin.plugin_loading import load_failures


def start_problem(job: Job, init: Event) -> str | None:
    """Why the run would measure something else than it is meant to."""
    problems = load_failures(init, job.plugins, real_servers=job.real_servers)
    if problems:
        return f"the plugin did not load: {'; '.join(problems)}"
    missing = parts_not_loaded(job.projects, init)
    if missing:
        return f"the project did not load: Claude Code left out {', '.join(missing)}"
    failed = _servers(init, "failed")
    if failed:
        return f"MCP server {', '.join(failed)} did not start"
    signed_out = _servers(init, "needs-auth")
    if signed_out:
        return f"MCP server {', '.join(signed_out)} needs a login, which runs do not have; mock it"
    # An agent's own list of tools may leave out a mocked one.
    if job.mocks and not job.main_agent:
        dropped = sorted(job.mocks.tool_names - _offered(init))
        if dropped:
            return f"Claude Code did not take the mocked tool {', '.join(dropped)}; check its _tools.json"
    skills = [*field_of(init, "skills", list), *field_of(init, "slash_commands", list)]
    for pattern in job.sought_skills:
        if not any(matches_input(pattern, "skill", str(name)) for name in skills):
            return (
                f"a grader looks for the skill /{pattern}/, and the run has none of that name; "
                'correct its input_match, or write "args":.* before it to look at the arguments'
            )
    gained = gained_tools(job, init)
    if gained:
        return f"Claude Code offered {', '.join(sorted(gained))}, which was not granted"
    return None


def late_server(init: Event) -> NotMeasuredError | None:
    """The model would begin without the tools of a server that the machine or the network held up."""
    late = _servers(init, "pending")
    if not late:
        return None
    message = (
        f"MCP server {', '.join(late)} was not ready when the run began; "
        "use fewer workers, or raise CLAUDE_CODE_MCP_STARTUP_WAIT_MS"
    )
    return NotMeasuredError(Ending.INTERRUPTED, message)


def gained_tools(job: Job, init: Event) -> set[str]:
    """Tools that are new to us, and so were not denied."""
    expected = job.grants.available
    return {tool for tool in _offered(init) if tool not in expected and not tool.startswith("mcp__")}


def _offered(init: Event) -> set[str]:
    return set(map(str, field_of(init, "tools", list)))


def _servers(init: Event, status: str) -> list[str]:
    servers = field_of(init, "mcp_servers", list)
    return [field_of(each, "name", str) for each in servers if field_of(each, "status", str) == status]
