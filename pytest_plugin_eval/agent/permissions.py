"""Grants as Claude Code's permission rules and sandbox settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent import environment, tools
from pytest_plugin_eval.agent.folder import RunFolder
from pytest_plugin_eval.agent.grants import Rule
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.plugin_files import main_checkout, repository_root
from pytest_plugin_eval.agent.user_config import config_dir

# With these a folder is a git repository, whose configuration can name commands to run.
_REPOSITORY_PARTS = (".git", "HEAD", "objects", "refs", "commondir")
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run/secrets", "/run/credentials", "/run/user")
_READ_BY_PROGRAMS_OUTSIDE = (".gitconfig", ".git/config", ".git/hooks", ".config/git", ".aws", ".claude")


def allow_rules(job: Job, folder: RunFolder) -> list[str]:
    rules = []
    readable = list(job.case.add_dirs)
    for rule in job.grants.allowed:
        if rule.tool in tools.WRITE_TOOLS:
            # Claude Code checks every kind of write against Edit rules.
            scopes = (
                [_anchored(rule.scope, folder)] if rule.scope else map(_below, (folder.workspace, folder.tmp))
            )
            rules += [Rule("Edit", scope) for scope in scopes]
        elif rule.tool in tools.READ_TOOLS and rule.scope:
            rules.append(Rule(rule.tool, _anchored(rule.scope, folder)))
        elif rule.tool in tools.READ_TOOLS:
            readable += [folder.home, folder.tmp, *_plugin_entries(job)]
        else:
            rules.append(rule)
    for path in _with_real_paths(readable):
        scope = _below(path) if path.is_dir() else _exactly(path)
        rules += [Rule(tool, scope) for tool in tools.READ_TOOLS]
    return [*map(str, dict.fromkeys(rules)), *sorted(job.mocks.tool_names if job.mocks else ())]


def deny_rules(job: Job, folder: RunFolder, gained_tools: Iterable[str]) -> list[str]:
    unreadable = [folder.config, Path("/proc"), *_hidden(job)]
    unwritable = [
        folder.config,
        *_with_real_paths(plugin.path for plugin in job.plugins),
        *(folder.workspace / name for name in _REPOSITORY_PARTS),
    ]
    rules = [
        Rule(tool, scope)
        for tool, paths in (("Read", unreadable), ("Edit", unwritable))
        for path in paths
        for scope in (_exactly(path), _below(path))
    ]
    denied = (tools.GUARDED_TOOLS - job.grants.available) | job.grants.disallowed | set(gained_tools)
    return [*map(str, rules), *sorted(denied)]


def sandbox_settings(job: Job, folder: RunFolder, env: Mapping[str, str]) -> dict[str, Any]:
    plugins = _with_real_paths(plugin.path for plugin in job.plugins)
    home = Path.home().resolve()
    private = [
        *(path for path in (home, home.parent) if path != path.parent),
        config_dir(),
        *map(Path, _SHARED_FOLDERS),
        folder.root.parent.parent,  # other workers' runs
        folder.config,
        *_hidden(job),
        *(plugin.path for plugin in job.case.plugins if plugin not in job.plugins),
        *_checkouts(job),
        *(
            Path(value)
            for name, value in env.items()
            if environment.is_access(name) and _is_private_file(name, value)
        ),
    ]
    domains = [
        rule.scope.removeprefix("domain:")
        for rule in job.grants.allowed
        if rule.tool == "WebFetch" and rule.scope and rule.scope.startswith("domain:")
    ]
    secrets = (
        name for name in env if environment.is_access(name) or ("@" in env[name] and "PROXY" in name.upper())
    )
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": False,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": domains},
        "filesystem": {
            "allowWrite": _absolute([folder.home, folder.tmp]),
            "denyWrite": _absolute(
                [folder.config, *plugins, *(folder.home / p for p in _READ_BY_PROGRAMS_OUTSIDE)]
            ),
            "denyRead": _absolute(path for path in _with_real_paths(private) if path.exists()),
            "allowRead": _absolute([folder.home, folder.tmp, *plugins, *_with_real_paths(job.case.add_dirs)]),
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in sorted(secrets)]},
    }


def _checkouts(job: Job) -> Iterator[Path]:
    """Their history holds the suite; beside it are other suites, and results of `--eval-all`."""
    suite = job.case.suite
    for path in (suite.root, *(plugin.path for plugin in job.case.plugins)):
        repository = repository_root(path.resolve()) or path.resolve()
        for folder in filter(None, (repository, main_checkout(repository))):
            holds_the_system = Path("/bin/sh").resolve().is_relative_to(folder)
            if not holds_the_system and folder not in (plugin.path.resolve() for plugin in job.plugins):
                yield folder
            yield folder / ".git"
    if suite.scope:
        yield suite.scope / suite.eval_dir.name / "results"


def _is_private_file(name: str, value: str) -> bool:
    return bool(re.search("CREDENTIALS|TOKEN|KEY|CONFIG", name)) and value.startswith("/")


def _plugin_entries(job: Job) -> Iterator[Path]:
    """A plugin's root itself stays closed, so that no search starts above its suite."""
    for plugin in job.plugins:
        yield from (entry for entry in sorted(plugin.path.iterdir()) if entry not in job.hidden)


def _hidden(job: Job) -> list[Path]:
    kept = _with_real_paths([*job.case.add_dirs, *(plugin.path for plugin in job.plugins)])
    # Claude Code follows links in rules, so a kept folder is spared under each name of a hidden one.
    names = [(path, Path(os.path.realpath(path))) for path in job.hidden]
    kept += [
        real / each.relative_to(path) for path, real in names for each in kept if each.is_relative_to(path)
    ]
    denied = (
        form
        for path, real in names
        for part in _all_but(real, kept)
        for form in (path / part.relative_to(real), part)
    )
    return list(dict.fromkeys(denied))


def _all_but(path: Path, kept: list[Path]) -> Iterator[Path]:
    """Deny beats allow, so on the way down to a kept folder each sibling is denied instead."""
    if not any(folder.is_relative_to(path) for folder in kept):
        yield path
    elif path not in kept:
        for child in sorted(path.iterdir()):
            yield from _all_but(child, kept)


def _with_real_paths(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(form for path in paths for form in (path, Path(os.path.realpath(path)))))


def _anchored(scope: str, folder: RunFolder) -> str:
    if scope.startswith(("//", "~")):
        return scope
    return f"{_exactly(folder.workspace)}/{scope.removeprefix('./').removeprefix('/')}"


def _exactly(path: Path) -> str:
    # Rules are gitignore patterns inside `Tool(...)`; `?` stands in for what either would misread.
    return "/" + re.sub(r"[\[\]*\\(),\n]", "?", str(path))


def _below(path: Path) -> str:
    return f"{_exactly(path)}/**"


def _absolute(paths: Iterable[Path]) -> list[str]:
    return [f"/{path}" for path in paths]
