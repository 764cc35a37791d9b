"""Checks a case's `plugin_options` against the `userConfig` of its plugins, and fills in defaults."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.host.secrets import SHORTEST_SECRET, would_be_shown
from pytest_plugin_eval.model.suite import Plugin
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
    """The plugin's values, with its defaults filled in: Claude Code gives hooks only those that are set."""
    values = {}
    for name, option in options_of(plugin).items():
        if name in given:
            values[name] = given[name]
        elif "default" in option:
            values[name] = option["default"]
    return values


def secrets_in(given: Mapping[str, Any], plugins: Sequence[Plugin]) -> Iterator[tuple[str, str]]:
    """The name and text of each value that a plugin calls sensitive."""
    if not given:
        return
    for name, option in _all_options(plugins):
        if option.get("sensitive") is not True:
            continue
        for number, value in enumerate(listed(given.get(name)), 1):
            if number == 1:
                yield name, str(value)
            else:
                yield f"{name}_{number}", str(value)


def wrong_values(given: Mapping[str, Any], plugins: Sequence[Plugin]) -> Iterator[tuple[str, str]]:
    """The name of each wrong option, and a message. No message quotes a value, which may be secret."""
    options = list(_all_options(plugins))
    names = list(dict(options))
    choices = "; it declares no `userConfig`"
    if names:
        choices = f"; choose from {', '.join(names)}"
    for name in given:
        if name not in names:
            yield name, f"the plugin has no option {name!r}{did_you_mean(name, names) or choices}"
    for name, option in options:
        if name not in given:
            continue
        wanted = _unmet_rule(given[name], option)
        if wanted:
            yield name, f"plugin option {name!r} must be {wanted}"
        elif option.get("sensitive") is True and any(
            would_be_shown(str(each)) for each in listed(given[name])
        ):
            message = (
                f"plugin option {name!r} is sensitive, but too short and plain to be kept out of reports; "
                f"use {SHORTEST_SECRET} or more characters, or the placeholder `dummy`"
            )
            yield name, message


def unset_options(given: Mapping[str, Any], plugin: Plugin, *, real_servers: bool) -> list[str]:
    """Required options that have no value. One that only a mocked MCP server reads needs none."""
    unset = []
    for name, option in options_of(plugin).items():
        if option.get("required") and name not in given and "default" not in option:
            unset.append(name)
    if not unset or real_servers:
        return unset
    servers = text_of(plugin.path / ".mcp.json")
    for entry in declared(plugin, "mcpServers"):
        if isinstance(entry, str):
            servers += text_of(plugin.path / entry)
        else:
            servers += json.dumps(entry)
    others = "".join(text_of(file) for _, file in component_files(plugin))
    needed = []
    for name in unset:
        mention = f"${{user_config.{name}}}"
        if mention not in servers or mention in others or runs_own_code(plugin):
            needed.append(name)
    return needed


def _all_options(plugins: Sequence[Plugin]) -> Iterator[tuple[str, dict[str, Any]]]:
    for plugin in plugins:
        yield from options_of(plugin).items()


def _unmet_rule(value: object, option: dict[str, Any]) -> str | None:
    """What the value must be and is not, in words. None if it suits the option."""
    kind = option.get("type")
    if kind == "number":
        return _unmet_number_rule(value, option)
    if kind != "boolean":
        return _unmet_text_rule(value, option)
    if not isinstance(value, bool):
        return "true or false"
    return None


def _unmet_text_rule(value: object, option: dict[str, Any]) -> str | None:
    texts = [value]
    wanted = "text; put it in quotes"
    if option.get("multiple"):
        wanted = "text or a list of texts"
        if isinstance(value, list):
            texts = value
    if not all(isinstance(text, str) for text in texts):
        return wanted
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
