"""Finds a script that ran without a variable that the project's `env` would have given it.

Bash gets no secret. A hook outside `.claude/settings.json`, such as a skill's, gets only the secrets.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.protected_writes import program_that_may_write
from pytest_plugin_eval.agent.scripts.started import Script, without_comment_lines
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.secrets import names_a_secret
from pytest_plugin_eval.model.run import Run


def variable_missed(job: Job, run: Run, of_bash: Sequence[Script], of_hooks: Sequence[Script]) -> str | None:
    """Say what a script lacked, and the way out."""
    env = job.project_env
    if not env.written:
        return None
    inherited = {**environment.inherited(), **job.case.env}
    for name in _without(env.own_names, {*env.for_claude_code, *inherited}):
        scripts = [script for script in of_hooks if f"{name}=" not in script.lineage[-1].text]
        if _is_read(name, scripts, inherited):
            return _message("a hook", name)

    outputs = "\n".join(call.result or "" for call in run.tool_calls if call.name == "Bash")
    # With the network, any program may use a service's secret without being told its name.
    may_use_any = job.grants.reaches_network and program_that_may_write(of_bash)
    for name in _without(env.own_names, {*env.ordinary, *environment.without_access(inherited)}):
        is_missed = re.search(
            rf"(?i)\b{name}\b.*\b(not set|unset|missing|required)|\bmissing.*\b{name}\b", outputs
        )
        may_be_used = may_use_any and names_a_secret(name) and f"EVAL_{name}" not in inherited
        if is_missed or may_be_used or _is_read(name, of_bash, inherited):
            return _message("a command", name)
    return None


def _without(names: Iterable[str], given: Collection[str]) -> list[str]:
    return [name for name in names if name not in given]


def _is_read(name: str, scripts: Sequence[Script], given: Collection[str]) -> bool:
    if f"EVAL_{name}" in given and any(f"EVAL_{name}" in script.text for script in scripts):
        return False
    for script in scripts:
        before = r"\b" if script.language == "other" else r"(\$\{?|(?i:env)\w*\W+(get\W+)?)"
        if re.search(rf"{before}{name}\b", without_comment_lines(script.text)):
            return True
    return False


def _message(who: str, name: str) -> str:
    return (
        f"{who} may need {name}, which it does not get from the project's `env`; "
        f"set EVAL_{name}, and have the script fall back to that"
    )
