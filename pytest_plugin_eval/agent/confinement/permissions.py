"""Grants as Claude Code's permission rules and sandbox settings."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.confinement.openings import Openings, find_openings, linked_parts
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.git import git_output, main_checkout, repository_root
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.user_config import config_dir
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.grants import Rule

# With these a folder is a git repository, whose configuration can name commands to run.
_REPOSITORY_PARTS = (".git", "HEAD", "objects", "refs", "commondir")
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run/secrets", "/run/credentials", "/run/user")
_READ_BY_PROGRAMS_OUTSIDE = (
    ".gitconfig",
    ".git/config",
    ".git/hooks",
    ".config/git",
    ".config/gcloud",
    ".aws",
    ".claude",
)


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


def openings(job: Job, folder: RunFolder, env: Mapping[str, str]) -> Openings:
    return find_openings(
        job, env.get("PATH", os.defpath), covered=_covered(job, folder), secret=_secret(job, folder, env)
    )


def sandbox_settings(job: Job, folder: RunFolder, env: Mapping[str, str], opened: Openings) -> dict[str, Any]:
    plugins = _with_real_paths(plugin.path for plugin in job.plugins)
    private = [*_covered(job, folder), *_secret(job, folder, env), *opened.closed]
    readable = [
        *(folder.home, folder.tmp, folder.shell, *folder.config_for_bash),
        *folder.root.parent.glob(toolchains.VERSIONS_FILE),
        *plugins,
        *_with_real_paths(job.case.add_dirs),
        *opened.paths,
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
            "allowRead": _absolute(readable),
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in sorted(secrets)]},
    }


def _covered(job: Job, folder: RunFolder) -> list[Path]:
    """Hidden from Bash, except for what the programs on PATH need."""
    home = Path.home().resolve()
    loaded = [plugin.path.resolve() for plugin in job.plugins]
    shell = Path("/bin/sh").resolve()
    return [
        *(path for path in (home, home.parent) if path != path.parent),
        *map(Path, _SHARED_FOLDERS),
        folder.root.parent.parent,  # other workers' runs
        *(plugin.path for plugin in job.case.plugins_with_dependencies if plugin not in job.plugins),
        *(path for path in _checkouts(job) if path not in loaded and not shell.is_relative_to(path)),
    ]


def _secret(job: Job, folder: RunFolder, env: Mapping[str, str]) -> list[Path]:
    """Hidden from Bash, whatever needs them."""
    suite = job.case.suite
    return [
        config_dir(),
        folder.config,
        *_hidden(job),
        *(path / ".git" for path in _checkouts(job)),
        *([suite.scope / suite.eval_dir.name / "results"] if suite.scope else []),
        *(
            Path(value)
            for name, value in env.items()
            if environment.is_access(name) and _is_private_file(name, value)
        ),
    ]


def _checkouts(job: Job) -> list[Path]:
    """Their history holds the suite; beside it are other suites, and results of `--eval-all`."""
    found = []
    plugins = (*job.case.plugins_with_dependencies, *job.plugins)
    for path in (job.case.suite.root, *(plugin.path for plugin in plugins)):
        repository = repository_root(path.resolve()) or path.resolve()
        found += [repository, *_other_checkouts(repository)]
    return list(dict.fromkeys(found))


@functools.cache
def _other_checkouts(repository: Path) -> list[Path]:
    """Its worktrees, the repository that has it as a submodule, and remotes on this machine."""
    if not (repository / ".git").exists():
        return []
    worktrees = git_output(repository, "worktree", "list", "--porcelain") or ""
    remotes = git_output(repository, "config", "--get-regexp", r"^remote\..*\.url$") or ""
    names = [
        *re.findall(r"^worktree (.+)", worktrees, re.MULTILINE),
        *re.findall(r"^\S+ (?:file://)?([/.].*)", remotes, re.MULTILINE),
        git_output(repository, "rev-parse", "--show-superproject-working-tree"),
        main_checkout(repository),
    ]
    return [real(repository / name) for name in names if name]


def _is_private_file(name: str, value: str) -> bool:
    return bool(re.search("CREDENTIALS|TOKEN|KEY|CONFIG", name)) and value.startswith("/")


def _plugin_entries(job: Job) -> Iterator[Path]:
    """A plugin's root itself stays closed, so that no search starts above its suite."""
    for plugin in job.plugins:
        yield from (entry for entry in sorted(plugin.path.iterdir()) if entry not in job.hidden)
    yield from linked_parts(job)


def _hidden(job: Job) -> list[Path]:
    kept = _with_real_paths([*job.case.add_dirs, *(plugin.path for plugin in job.plugins)])
    # Claude Code follows links in rules, so a kept folder is spared under each name of a hidden one.
    names = [(path, real(path)) for path in job.hidden]
    kept += [
        target / each.relative_to(path)
        for path, target in names
        for each in kept
        if each.is_relative_to(path)
    ]
    denied = (
        form
        for path, target in names
        for part in _all_but(target, kept)
        for form in (path / part.relative_to(target), part)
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
    return list(dict.fromkeys(form for path in paths for form in (path, real(path))))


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
