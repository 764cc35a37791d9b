"""Has Claude Code load a run's plugins, and tells from its reports whether it did.

A plugin that is complete in its folder is passed with `--plugin-dir`. One that a marketplace entry shapes is
recorded as installed in the run's own configuration, so that Claude Code applies the entry itself.
Either way its files are read where they are.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.replies import starts_exchange
from pytest_plugin_eval.model.suite import Entry, Plugin
from pytest_plugin_eval.model.trace import is_model_turn, parse_event
from pytest_plugin_eval.plugin.components import dependencies_of
from pytest_plugin_eval.plugin.marketplace import MARKETPLACE_FILE
from pytest_plugin_eval.plugin.options import values_for
from pytest_plugin_eval.reading.loose_json import as_object, listed

_INLINE_REFUSAL = "Shell command permission check failed for pattern"
_LONG_AGO = "2020-01-01T00:00:00.000Z"
# Claude Code refuses some marketplace names from a folder. So a run's marketplace has this name,
# unless a dependency is asked for by the real one.
_MARKETPLACE = "under-test"


def plugin_arguments(plugins: Sequence[Plugin]) -> list[str | Path]:
    """The arguments that make `claude` load those plugins that need no marketplace entry."""
    arguments: list[str | Path] = []
    for plugin in plugins:
        if plugin.entry is None:
            arguments += ["--plugin-dir", plugin.path]
    return arguments


def install(plugins: Sequence[Plugin], options: Mapping[str, Any], config: Path) -> dict[str, Any]:
    """Write Claude Code's records into its configuration folder. Returns the settings that go with them."""
    settings: dict[str, Any] = {}
    asked_for = {marketplace for plugin in plugins for _, marketplace in dependencies_of(plugin)}
    listings: dict[str, list[dict[str, Any]]] = {}
    installed = {}
    for plugin in plugins:
        key = f"{plugin.name}@inline"
        if plugin.entry:
            marketplace = _MARKETPLACE
            if plugin.entry.marketplace in asked_for:
                marketplace = plugin.entry.marketplace
            listings.setdefault(marketplace, []).append(_as_listed(plugin.entry))
            key = f"{plugin.entry.name}@{marketplace}"
            installed[key] = plugin
        values = values_for(plugin, options)
        if values:
            settings.setdefault("pluginConfigs", {})[key] = {"options": values}
    known = {}
    for number, (name, entries) in enumerate(listings.items()):
        location = config / "plugins" / "marketplaces" / str(number)
        _write(location / MARKETPLACE_FILE, {"name": name, "owner": {"name": name}, "plugins": entries})
        source = {"source": "settings", "name": name, "plugins": []}  # has nothing to download
        known[name] = _known(source, location)
    if installed:
        settings |= _record(installed, known, config)
    return settings


def install_in_place(plugin: Plugin, entry: Entry, config: Path) -> None:
    """Record the plugin's real marketplace, which `claude plugin list` needs to find fault with an entry."""
    known = {_MARKETPLACE: _known({"source": "directory", "path": str(entry.root)}, entry.root)}
    _write(config / "settings.json", _record({f"{entry.name}@{_MARKETPLACE}": plugin}, known, config))


def is_harmless(error: object, *, real_servers: bool) -> bool:
    """Whether the plugin and its hooks load in spite of this entry of Claude Code's plugin errors."""
    details = as_object(error)
    kind, message = str(details.get("type")), str(details.get("message"))
    if kind == "path-not-found":
        return not message.endswith("(hooks)")
    if kind.startswith("mcp") or message.startswith("mcp-servers "):
        return not real_servers
    return False


def load_failures(init: Mapping[str, Any], plugins: Sequence[Plugin], *, real_servers: bool) -> list[str]:
    """Why the session that began with this event lacks a plugin or a part that it needs."""
    failures = []
    for error in listed(init.get("plugin_errors")):
        if not is_harmless(error, real_servers=real_servers):
            failures.append(str(as_object(error).get("message") or error))
    loaded = [each for each in listed(init.get("plugins")) if as_object(each).get("path") != "builtin"]
    if not failures and len(loaded) < len(plugins):
        failures.append("Claude Code left it out; `claude plugin validate` may say why")
    return failures


def check_inline_commands(trace: str) -> None:
    """Raises `NotMeasuredError` if a skill or command did not load for want of a grant.

    Claude Code has no field for this. Its words are taken only from where it alone writes:
    the failed result of a Skill call, and the result of an exchange in which the model had no turn.
    """
    if _INLINE_REFUSAL not in trace:
        return
    skill_calls = set()
    has_model_turn = False
    for line in trace.split("\n"):
        event = parse_event(line) or {}
        if starts_exchange(event):
            has_model_turn = False
        has_model_turn = has_model_turn or is_model_turn(event)
        said = []
        if event.get("type") == "result" and not has_model_turn:
            said.append(event.get("result"))
        for block in map(as_object, listed(as_object(event.get("message")).get("content"))):
            if block.get("name") == "Skill":
                skill_calls.add(str(block.get("id")))
            elif block.get("is_error") and str(block.get("tool_use_id")) in skill_calls:
                said.append(block.get("content"))
        for text in said:
            found = re.match(rf'(?:<\w+>)?{_INLINE_REFUSAL} "(.*?)": ', str(text), re.DOTALL)
            if found:
                message = (
                    f"a skill or command did not load, since it may not run {found[1][:200]}; "
                    "grant that with --eval-allow-tools Bash"
                )
                raise NotMeasuredError(Ending.BROKEN, message)


def _as_listed(entry: Entry) -> dict[str, Any]:
    """The entry as the run's marketplace lists it.

    Its dependencies are left out, since they are loaded already. Its source says only whether it is the root.
    """
    fields = {key: value for key, value in entry.fields.items() if key != "dependencies"}
    return {**fields, "source": "./" if entry.folder == entry.root else "./plugin"}


def _known(source: dict[str, Any], location: Path) -> dict[str, Any]:
    return {"source": source, "installLocation": str(location), "lastUpdated": _LONG_AGO}


def _record(plugins: dict[str, Plugin], marketplaces: dict[str, Any], config: Path) -> dict[str, Any]:
    """Record plugins, given by `name@marketplace`, as installed. Returns the settings that enable them."""
    _write(config / "plugins" / "known_marketplaces.json", marketplaces)
    installs = {}
    for key, plugin in plugins.items():
        version = plugin.version or "unknown"
        installs[key] = [{"scope": "user", "installPath": str(plugin.path), "version": version}]
    _write(config / "plugins" / "installed_plugins.json", {"version": 2, "plugins": installs})
    return {"enabledPlugins": dict.fromkeys(installs, True)}


def _write(file: Path, content: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))
