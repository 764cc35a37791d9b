"""A plugin's agents as the thing under test: their names, and the model that each asks for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import agent_label
from pytest_plugin_eval.plugin.components import agent_files, called_name, frontmatter_of, skill_names
from pytest_plugin_eval.plugin.project.files import ProjectFiles

_MODEL = re.compile(r"""^model:[ \t]*["']?([^\s"'#\0]+)""", re.MULTILINE)


def routable_names(plugin: Plugin) -> list[str]:
    """All that a prompt can lead Claude to choose: skills and commands, then agents by their labels."""
    return [*skill_names(plugin), *map(agent_label, agent_files(plugin))]


def agents_called(written: str, plugins: Iterable[Plugin]) -> list[str]:
    """The `plugin:name` of each agent that this name may stand for. It may leave out the plugin's."""
    found = []
    for plugin in plugins:
        for name in agent_files(plugin):
            if name in (written, f"{plugin.name}:{written}"):
                found.append(name)
    return found


def agent_argument(case: Case, plugins: Iterable[Plugin], projects: Iterable[ProjectFiles]) -> str | None:
    """What `--agent` is given in a run that loads these. None if none has the agent, as in a baseline."""
    if case.agent is None:
        return None
    loaded = list(plugins)
    for files in projects:  # an earlier version lies in another folder
        loaded += [replace(each, path=files.root) for each in case.plugins if each.is_project]
    for plugin in loaded:
        if case.agent in agent_files(plugin):
            return called_name(plugin, case.agent)
    return None


def model_of_agent(agent: str, plugins: Iterable[Plugin]) -> str | None:
    """The model in the agent's frontmatter. None if it runs on whichever the session has."""
    for plugin in plugins:
        file = agent_files(plugin).get(agent)
        if file is None:
            continue
        written = _MODEL.search(frontmatter_of(file))
        if written and written[1].casefold() not in ("inherit", "null", "~"):
            return written[1]
    return None
