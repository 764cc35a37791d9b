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
from pytest_plugin_eval.model.suite import Plugin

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
    """The rules for `--allowed-tools`: the job's grants, tied to the run's folders, and its mocked tools."""
    rules = []
    readable = list(job.case.add_dirs)
    for rule in job.grants.allowed:
        # Claude Code checks every kind of write against Edit rules.
        if rule.tool in tools.WRITE_TOOLS and rule.scope:
            rules.append(Rule("Edit", _anchored(rule.scope, folder)))
        elif rule.tool in tools.WRITE_TOOLS:
            rules += [Rule("Edit", _below(folder.workspace)), Rule("Edit", _below(folder.tmp))]
        elif rule.tool in tools.READ_TOOLS and rule.scope:
            rules.append(Rule(rule.tool, _anchored(rule.scope, folder)))
        elif rule.tool in tools.READ_TOOLS:
            readable += [folder.home, folder.tmp, *_plugin_entries(job)]
        else:
            rules.append(rule)
    for path in _with_real_paths(readable):
        scope = _below(path) if path.is_dir() else _exactly(path)
        for tool in tools.READ_TOOLS:
            rules.append(Rule(tool, scope))
    allowed = list(map(str, dict.fromkeys(rules)))
    if job.mocks:
        allowed += sorted(job.mocks.tool_names)
    return allowed


def deny_rules(job: Job, folder: RunFolder, gained_tools: Iterable[str]) -> list[str]:
    """The rules for `--disallowed-tools`: hidden and read-only paths, and every tool that is not granted."""
    unreadable = [folder.config, Path("/proc"), *_hidden(job)]
    unwritable = [folder.config, *_with_real_paths(_folders(job.plugins))]
    for name in _REPOSITORY_PARTS:
        unwritable.append(folder.workspace / name)
    rules = [*_rules_against("Read", unreadable), *read_only_rules(unwritable)]
    denied = (tools.GUARDED_TOOLS - job.grants.available) | job.grants.disallowed | set(gained_tools)
    return [*rules, *sorted(denied)]


def read_only_rules(paths: Iterable[Path]) -> list[str]:
    """The deny rules that keep every tool from writing these paths."""
    return _rules_against("Edit", paths)


def _rules_against(tool: str, paths: Iterable[Path]) -> list[str]:
    rules = []
    for path in paths:
        rules += [str(Rule(tool, _exactly(path))), str(Rule(tool, _below(path)))]
    return rules


def openings(job: Job, folder: RunFolder, env: Mapping[str, str]) -> Openings:
    """Find what Bash may read inside the folders that the sandbox hides."""
    return find_openings(
        job, env.get("PATH", os.defpath), covered=_covered(job, folder), secret=_secret(job, folder, env)
    )


def sandbox_settings(job: Job, folder: RunFolder, env: Mapping[str, str], opened: Openings) -> dict[str, Any]:
    """The value of `sandbox` in the run's settings."""
    plugins = _with_real_paths(_folders(job.plugins))
    private = [*_covered(job, folder), *_secret(job, folder, env), *opened.closed]
    readable = [
        *(folder.home, folder.tmp, folder.shell, *folder.config_for_bash),
        *folder.root.parent.glob(toolchains.VERSIONS_FILE),
        *plugins,
        *_with_real_paths(job.case.add_dirs),
        *opened.paths,
    ]
    unwritable = [folder.config, *plugins]
    for name in _READ_BY_PROGRAMS_OUTSIDE:
        unwritable.append(folder.home / name)
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": False,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": _granted_domains(job)},
        "filesystem": {
            "allowWrite": sandbox_paths([folder.home, folder.tmp]),
            "denyWrite": sandbox_paths(unwritable),
            "denyRead": sandbox_paths(filter(Path.exists, _with_real_paths(private))),
            "allowRead": sandbox_paths(readable),
        },
        "credentials": {"envVars": _denied_variables(env)},
    }


def _granted_domains(job: Job) -> list[str]:
    domains = []
    for rule in job.grants.allowed:
        if rule.tool == "WebFetch" and rule.scope and rule.scope.startswith("domain:"):
            domains.append(rule.scope.removeprefix("domain:"))
    return domains


def _denied_variables(env: Mapping[str, str]) -> list[dict[str, str]]:
    """Entries that keep the model's credentials, and a proxy's password, from Bash."""
    denied = []
    for name in sorted(env):
        is_proxy_with_password = "@" in env[name] and "PROXY" in name.upper()
        if environment.is_access(name) or is_proxy_with_password:
            denied.append({"name": name, "mode": "deny"})
    return denied


def _covered(job: Job, folder: RunFolder) -> list[Path]:
    """The folders that are hidden from Bash, except for what the programs on PATH need."""
    home = Path.home().resolve()
    covered = [path for path in (home, home.parent) if path != path.parent]
    covered += map(Path, _SHARED_FOLDERS)
    covered.append(folder.root.parent.parent)  # other workers' runs
    for plugin in job.case.plugins_with_dependencies:
        if plugin not in job.plugins:
            covered.append(plugin.path)
    loaded = [plugin.path.resolve() for plugin in job.plugins]
    shell = Path("/bin/sh").resolve()
    for checkout in _checkouts(job):
        if checkout not in loaded and not shell.is_relative_to(checkout):
            covered.append(checkout)
    return covered


def _secret(job: Job, folder: RunFolder, env: Mapping[str, str]) -> list[Path]:
    """The paths that are hidden from Bash, whatever needs them."""
    secret = [config_dir(), folder.config, *_hidden(job)]
    for checkout in _checkouts(job):
        secret.append(checkout / ".git")
    suite = job.case.suite
    if suite.scope:
        secret.append(suite.scope / suite.eval_dir.name / "results")
    for name, value in env.items():
        if environment.is_access(name) and _is_private_file(name, value):
            secret.append(Path(value))
    return secret


def _checkouts(job: Job) -> list[Path]:
    """Every checkout of the suite and its plugins. They hold graders, in files and in their history."""
    found = []
    plugins = (*job.case.plugins_with_dependencies, *job.plugins)
    projects = [project.root for project in job.projects]
    for path in (job.case.suite.root, *_folders(plugins), *projects):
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
    """What may be read of each plugin. Its root stays closed, so that no search starts above its suite."""
    for plugin in job.plugins:
        for entry in sorted(plugin.path.iterdir()):
            if entry not in job.hidden:
                yield entry
    yield from linked_parts(job)


def _hidden(job: Job) -> list[Path]:
    """The job's hidden paths, under each of their names, but for the plugins and `add_dirs` inside them."""
    given = _with_real_paths([*job.case.add_dirs, *_folders(job.plugins)])
    # Claude Code follows links in rules, so a kept folder is spared under each name of a hidden one.
    kept = list(given)
    for path in job.hidden:
        for each in given:
            if each.is_relative_to(path):
                kept.append(real(path) / each.relative_to(path))
    denied = []
    for path in job.hidden:
        target = real(path)
        for part in _all_but(target, kept):
            denied += [path / part.relative_to(target), part]
    return list(dict.fromkeys(denied))


def _all_but(path: Path, kept: list[Path]) -> Iterator[Path]:
    """Cover a path but for the kept folders in it. Deny beats allow, so their siblings are named instead."""
    if not any(folder.is_relative_to(path) for folder in kept):
        yield path
    elif path not in kept:
        for child in sorted(path.iterdir()):
            yield from _all_but(child, kept)


def _folders(plugins: Iterable[Plugin]) -> list[Path]:
    return [plugin.path for plugin in plugins]


def _with_real_paths(paths: Iterable[Path]) -> list[Path]:
    """Each path as it is given and with its links followed, once."""
    forms = []
    for path in paths:
        forms += [path, real(path)]
    return list(dict.fromkeys(forms))


def _anchored(scope: str, folder: RunFolder) -> str:
    """Make a rule's relative scope start at the workspace."""
    if scope.startswith(("//", "~")):
        return scope
    return f"{_exactly(folder.workspace)}/{scope.removeprefix('./').removeprefix('/')}"


def _exactly(path: Path) -> str:
    # Rules are gitignore patterns inside `Tool(...)`; `?` stands in for what either would misread.
    return "/" + re.sub(r"[\[\]*\\(),\n]", "?", str(path))


def _below(path: Path) -> str:
    return f"{_exactly(path)}/**"


def sandbox_paths(paths: Iterable[Path]) -> list[str]:
    """The paths as the sandbox's settings write them."""
    return [f"/{path}" for path in paths]
