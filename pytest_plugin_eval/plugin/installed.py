"""The plugins that the user has installed, from Claude Code's records."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.host.user_config import config_dir
from pytest_plugin_eval.model.suite import Entry
from pytest_plugin_eval.plugin.manifest import manifest_file, read_manifest
from pytest_plugin_eval.plugin.marketplace import entries_of
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed


class Installation(NamedTuple):
    """Where an installed plugin's files are, and the entry that it was installed from."""

    folder: Path
    entry: Entry | None = None


def installed_plugins(cwd: Path) -> dict[str, Installation]:
    """The installed plugins, by `name@marketplace`."""
    config = config_dir()
    marketplaces = json_object(config / "plugins" / "known_marketplaces.json")
    records = as_object(json_object(config / "plugins" / "installed_plugins.json").get("plugins"))
    found = {}
    for key, installs in records.items():
        usable = [each for each in map(as_object, listed(installs)) if each.get("installPath")]
        # This project's own copy, then the user's, then another project's.
        usable.sort(key=lambda each: (not _is_for(each, cwd), "projectPath" in each))
        if usable:
            name, _, marketplace = key.rpartition("@")
            found[key] = _installation(name, usable[0], as_object(marketplaces.get(marketplace)))
    for skills in (config / "skills", cwd / ".claude" / "skills"):
        for name in names_in(skills):
            if manifest_file(skills / name):
                found[f"{read_manifest(skills / name).name or name}@skills-dir"] = Installation(skills / name)
    return dict(sorted(found.items()))


def _is_for(install: dict[str, Any], cwd: Path) -> bool:
    return "projectPath" in install and cwd.is_relative_to(str(install["projectPath"]))


def _installation(name: str, install: dict[str, Any], marketplace: dict[str, Any]) -> Installation:
    entry = None
    with contextlib.suppress(LoadError):
        entries = entries_of(Path(str(marketplace.get("installLocation"))))
        entry = next((each for each in entries if each.name == name), None)
    # Claude Code reads the plugins of a local marketplace in place, not from their cached copies.
    is_local = as_object(marketplace.get("source")).get("source") in ("directory", "file")
    if is_local and entry and entry.folder and os.path.isdir(entry.folder):
        return Installation(entry.folder, entry)
    return Installation(Path(str(install["installPath"])), entry)
