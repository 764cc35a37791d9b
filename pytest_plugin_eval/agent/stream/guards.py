"""Tells which hooks are guards: they can refuse a prompt, a call or a stop. Without one, a run may pass."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from pytest_plugin_eval.agent.scripts.of_run import scripts_of_hook
from pytest_plugin_eval.plugin.declared_hooks import CommandHook

_ALWAYS_GUARDS = ("PreToolUse", "PermissionRequest")
_MAY_REFUSE = (*_ALWAYS_GUARDS, "UserPromptSubmit", "PostToolUse", "Stop", "SubagentStop")
_REFUSAL = re.compile(r"\b(exit|exitCode|return)[ (=]+2\b|\bdecision\b")


def may_be_among(names: Iterable[str]) -> bool:
    """Whether hooks with these reported names, and code that we cannot read, may hold a guard."""
    return any(name.partition(":")[0] in _MAY_REFUSE for name in names)


def may_need(name: str, hooks: Iterable[CommandHook], workspace: Path) -> bool:
    """Whether a guard names this host or program. If none of the hooks does, any of them may need it."""
    code = {}
    for hook in hooks:
        code[hook] = "\n".join(script.text for script in scripts_of_hook(hook, workspace, into_code=True))
    naming = [hook for hook in code if name.removeprefix("localhost:") in code[hook]]
    return any(_is_a_guard(hook, code[hook]) for hook in naming or code)


def _is_a_guard(hook: CommandHook, code: str) -> bool:
    if hook.is_async or hook.event not in _MAY_REFUSE:
        return False
    return hook.event in _ALWAYS_GUARDS or bool(_REFUSAL.search(code))
