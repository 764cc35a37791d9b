"""Whether the user has agreed to run a folder's hooks and scripts."""

from __future__ import annotations

import json
from pathlib import Path

from platformdirs import user_config_path

from pytest_plugin_eval.host.git import main_checkout, repository_root
from pytest_plugin_eval.host.user_config import read_object, user_state
from pytest_plugin_eval.model.event_fields import field_of


def trust_scope(folder: Path) -> Path:
    """The folder that a yes would cover: the whole repository, if there is one."""
    real = folder.resolve()
    return repository_root(real) or real


def is_trusted(folder: Path) -> bool:
    """Whether the user has trusted the folder, here or in Claude Code.

    Trust in a parent folder counts, but does not reach into a repository.
    """
    trusted = {*_trusted_in_claude_code(), *_remembered()}
    real = folder.resolve()
    candidates = [real, *real.parents]
    repository = repository_root(real)
    if repository is not None:
        candidates = candidates[: candidates.index(repository) + 1]
        main = main_checkout(repository)
        if main is not None:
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
    paths = field_of(read_object(_own_file()), "trusted", list)
    return [path for path in paths if isinstance(path, str)]


def _trusted_in_claude_code() -> list[str]:
    trusted = []
    for path, project in field_of(user_state(), "projects", dict).items():
        if field_of(project, "hasTrustDialogAccepted", bool):
            trusted.append(path)
    return trusted
