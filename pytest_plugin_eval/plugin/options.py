"""A case's `plugin_options`, held against the `userConfig` of its plugins."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.model.case import Plugin
from pytest_plugin_eval.plugin.components import component_files, declared, runs_own_code, text_of
from pytest_plugin_eval.reading.loose_json import as_object, listed


def options_of(plugin: Plugin) -> dict[str, dict[str, Any]]:
    """How each option is declared, by its name."""
    options = {}
    for block in declared(plugin, "userConfig"):
        for name, option in as_object(block).items():
            options[name] = as_object(option)
    return options


def values_for(plugin: Plugin, given: Mapping[str, Any]) -> dict[str, Any]:
    """With the defaults filled in, since Claude Code gives hooks only the values that are set."""
    values = {}
    for name, option in options_of(plugin).items():
        if name in given:
            values[name] = given[name]
        elif "default" in option:
            values[name] = option["default"]
    return values


def secrets_in(given: Mapping[str, Any], plugins: Sequence[Plugin]) -> Iterator[tuple[str, str]]:
    """The name and text of each value that a plugin calls sensitive."""
    for plugin in plugins if given else ():
        for name, option in options_of(plugin).items():
            if option.get("sensitive") is True:
                for index, value in enumerate(listed(given.get(name))):
                    yield f"{name}_{index + 1}" if index else name, str(value)


def wrong_values(given: Mapping[str, Any], plugins: Sequence[Plugin]) -> Iterator[tuple[str, str]]:
    """The name of each wrong option, and a message. No message quotes a value, which may be secret."""
    options = [pair for plugin in plugins for pair in options_of(plugin).items()]
    names = list(dict.fromkeys(name for name, _ in options))
    for name in given:
        if name not in names:
            choices = f"; choose from {', '.join(names)}" if names else "; it declares no `userConfig`"
            yield name, f"the plugin has no option {name!r}{did_you_mean(name, names) or choices}"
    for name, option in options:
        if name in given and (wanted := _unmet_rule(given[name], option)):
            yield name, f"plugin option {name!r} must be {wanted}"


def unset_options(given: Mapping[str, Any], plugin: Plugin, *, real_servers: bool) -> list[str]:
    """Required options that have no value. One that only a mocked MCP server reads needs none."""
    values = values_for(plugin, given)
    unset = [name for name, each in options_of(plugin).items() if each.get("required") and name not in values]
    if not unset or real_servers:
        return unset
    servers = text_of(plugin.path / ".mcp.json")
    for entry in declared(plugin, "mcpServers"):
        servers += text_of(plugin.path / entry) if isinstance(entry, str) else json.dumps(entry)
    others = "".join(text_of(file) for _, file in component_files(plugin))
    needed = []
    for name in unset:
        mention = f"${{user_config.{name}}}"
        if mention not in servers or mention in others or runs_own_code(plugin):
            needed.append(name)
    return needed


def _unmet_rule(value: object, option: dict[str, Any]) -> str | None:
    kind = option.get("type")
    if kind == "boolean":
        return None if isinstance(value, bool) else "true or false"
    if kind == "number":
        return _unmet_number_rule(value, option)
    texts = listed(value) if option.get("multiple") and value is not None else [value]
    if not all(isinstance(text, str) for text in texts):
        return "text or a list of texts" if option.get("multiple") else "text; put it in quotes"
    if option.get("required") and not any(texts):
        return "set, since it is required"
    choices = listed(option.get("options"))
    if choices and not all(text in choices for text in texts):
        return f"one of {', '.join(map(str, choices))}"
    return None


def _unmet_number_rule(value: object, option: dict[str, Any]) -> str | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "a number"
    if isinstance(value, float) and not math.isfinite(value):
        return "a finite number"
    if isinstance(option.get("min"), int | float) and value < option["min"]:
        return f"at least {option['min']}"
    if isinstance(option.get("max"), int | float) and value > option["max"]:
        return f"at most {option['max']}"
    return None
