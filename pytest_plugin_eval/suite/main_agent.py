"""Works out a case's `agent`: which of the plugin's agents it names, and so which model both arms run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.agents import agents_called, model_of_agent
from pytest_plugin_eval.plugin.components import agent_files
from pytest_plugin_eval.reading.validation import unknown
from pytest_plugin_eval.suite.draft import Draft


def agent_fields(draft: Draft, values: Mapping[str, Any]) -> dict[str, Any]:
    """The case's `agent` by its full name, and its `model`. What is wrong goes to the draft."""
    if "agent" not in values:
        return {}
    try:
        agent = full_agent_name(values["agent"], values["plugins"])
    except ValueError as error:
        draft.report(str(error), "agent")
        return {}
    # Left alone, Claude Code would run the agent's model with the plugin, and its default one without.
    return {"agent": agent, "model": values.get("model") or model_of_agent(agent, values["plugins"])}


def full_agent_name(written: str, plugins: Sequence[Plugin]) -> str:
    """The agent's `plugin:name`. Raises `ValueError` unless exactly one is called so."""
    found = agents_called(written.strip(), plugins)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"several agents are called {written!r}; choose from {', '.join(found)}")
    if not plugins:
        raise ValueError(f"the agent {written!r} needs a plugin; set `plugins:` or pass --eval-plugin")
    choices = []
    for plugin in plugins:
        for name, file in agent_files(plugin).items():
            if written in (file.stem, file.name):
                raise ValueError(f"unknown agent {written!r}; the agent in {file.name} is called {name!r}")
            choices.append(name if ":" in written else name.partition(":")[2])
    if not choices:
        raise ValueError(f"{unknown('agent', written, [])}; {plugins[0].name} has no agents")
    raise ValueError(unknown("agent", written, choices))
