"""Whether the user has agreed to run a folder's hooks and scripts."""

from __future__ import annotations

import json
from pathlib import Path

from platformdirs import user_config_path

from pytest_plugin_eval.host.git import main_checkout, repository_root
from pytest_plugin_eval.host.user_config import read_object, user_state


def trust_scope(folder: Path) -> Path:
    """Trust covers a whole repository."""
    real = folder.resolve()
    return repository_root(real) or real


def is_trusted(folder: Path) -> bool:
    """Trusted here or in Claude Code. Trust in a parent folder does not reach into a repository."""
    trusted = {*_trusted_in_claude_code(), *_remembered()}
    real = folder.resolve()
    repository = repository_root(real)
    candidates = [
        path for path in (real, *real.parents) if repository is None or path.is_relative_to(repository)
    ]
    if repository and (main := main_checkout(repository)):
        candidates.append(main)
    return any(str(path) in trusted for path in candidates)


def remember_trust(folder: Path) -> None:
    path = _own_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"trusted": sorted({*_remembered(), str(trust_scope(folder))})}, indent=2))


def ask_for_trust(folder: Path) -> bool:
    """Ask on the terminal, and remember a yes."""
    print(f"\n{trust_scope(folder)}\nIts hooks and scripts will run on this machine, as you.")
    try:
        agreed = input("Trust this plugin directory? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
    if agreed:
        try:
            remember_trust(folder)
        except OSError as error:
            print(f"Trusted this once, since {_own_file()} cannot be written: {error.strerror}")
    return agreed


def untrusted_message(folder: Path) -> str:
    return (
        f"{folder} is not a trusted plugin directory. Run this in a terminal and answer the question, "
        "or pass --eval-trust-plugin if you would run its code yourself"
    )


def _own_file() -> Path:
    return user_config_path("pytest-plugin-eval") / "trust.json"


def _remembered() -> list[str]:
    paths = read_object(_own_file()).get("trusted")
    return [path for path in paths if isinstance(path, str)] if isinstance(paths, list) else []


def _trusted_in_claude_code() -> list[str]:
    projects = user_state().get("projects")
    return [
        path
        for path, project in (projects.items() if isinstance(projects, dict) else ())
        if isinstance(project, dict) and project.get("hasTrustDialogAccepted") is True
    ]
