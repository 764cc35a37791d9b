"""Which of a plugin's agents a row of an eval file tests."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import LoadError, Problem, shown_path
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.plugin.agents import agents_called
from pytest_plugin_eval.plugin.components import agent_files, body_of, declared_name
from pytest_plugin_eval.plugin.finding import enclosing_plugin
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.suite.main_agent import full_agent_name
from pytest_plugin_eval.suite.rows.dialects import NamedAgent, WrittenRow

# Other tools name the program under test in `agent`.
_PROGRAM = re.compile(r"claude|codex|gemini|copilot|cursor|opencode|aider|\Adefault\Z", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class RowAgent:
    """The agent that a row tests."""

    name: str  # `plugin:name`
    warnings: tuple[Problem, ...] = ()


def suite_with_agent(suite: Suite, named: NamedAgent, eval_file: Path) -> Suite:
    """The suite, with the repository's one plugin that has the agent if its own plugin lacks it."""
    name, file = _name_and_file(named, suite, eval_file)
    if suite.plugin and (suite.plugin.was_named or _agents_of(suite.plugin, name, file)):
        return suite
    folders = sorted((repository_root(suite.root) or suite.root).glob("plugins/*/agents"))
    if file:
        folders.insert(0, file.parent)
    holders = {}
    for folder in folders:
        plugin = enclosing_plugin(folder)
        if plugin and _agents_of(plugin, name, file):
            if file and folder == file.parent:
                return replace(suite, plugin=plugin)
            holders[plugin.path] = plugin
    if len(holders) == 1:
        return replace(suite, plugin=holders.popitem()[1])
    return suite


def agent_of(document: Document, row: WrittenRow, suite: Suite) -> RowAgent | None:
    """Raises `LoadError` if the row names an agent that the suite's plugin does not have."""
    named = row.named_agent
    if named is None:
        return None
    name, file = _name_and_file(named, suite, document.path)
    plugins = [suite.plugin] if suite.plugin else []
    means_no_agent = _PROGRAM.search(name) or not any(map(agent_files, plugins))
    if means_no_agent and not named.is_path and not agents_called(name, plugins):
        return None
    if named.is_path and file is None:
        message = f"the agent's file {named.text!r} does not exist; give its path from the repository's root"
        raise LoadError(document.problem(message, *named.keys))
    if suite.plugin:
        name = next(iter(_agents_of(suite.plugin, name, file)), name)
    try:
        name = full_agent_name(name, plugins)
    except ValueError as error:
        raise LoadError(document.problem(str(error), *named.keys)) from None

    loaded = agent_files(plugins[0])[name]
    if file is None or body_of(file) == body_of(loaded):
        return RowAgent(name=name)
    message = f"runs use the plugin's {shown_path(loaded)}, whose text differs from that of {named.text}"
    return RowAgent(
        name=name, warnings=(replace(document.problem(message, *named.keys), severity="warning"),)
    )


def _name_and_file(named: NamedAgent, suite: Suite, eval_file: Path) -> tuple[str, Path | None]:
    """A path may start from any folder between the eval file and the repository's root."""
    if not named.is_path:
        return named.text, None
    top = repository_root(suite.root) or suite.root
    for folder in eval_file.parents:
        file = Path(os.path.normpath(folder / named.text))
        if folder.is_relative_to(top) and os.path.isfile(file):
            return declared_name(file) or file.stem, file
    return PurePosixPath(named.text).stem, None


def _agents_of(plugin: Plugin, name: str, file: Path | None) -> list[str]:
    """The plugin's agent in this file or, since a plugin may be built from sources, of this name."""
    for agent, own_file in agent_files(plugin).items():
        if own_file == file:
            return [agent]
    return agents_called(name, [plugin])
