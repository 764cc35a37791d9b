"""Both arms run one model, so a comparison of versions cannot show that an agent's `model` was changed."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.agents import model_of_agent
from pytest_plugin_eval.plugin.components import agent_files
from pytest_plugin_eval.plugin.earlier.version import earlier_version


def check_agents_model(case: Case, against: str) -> None:
    """Raises `LoadError` if the case leaves the model to its agent, whose versions differ in that."""
    plugin = case.plugins[0]
    if case.agent is None or case.agent not in agent_files(plugin):
        return
    current = model_of_agent(case.agent, [plugin])
    if case.model != current or "model" in case.key_places:
        return
    earlier = _earlier_models(plugin, against).get(case.agent, current)
    if earlier != current:
        message = (
            f"{case.agent} runs on {current or 'the default model'}, and at {against} on "
            f"{earlier or 'the default model'}, but Δ compares on one model; name it with --eval-model, "
            "or give that option twice to see two side by side"
        )
        raise LoadError(case.problem_at("agent", message))


@functools.cache
def _earlier_models(plugin: Plugin, against: str) -> dict[str, str | None]:
    """The model of each agent in the earlier version."""
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as scratch:
        earlier = earlier_version(plugin, against, Path(scratch))
        return {agent: model_of_agent(agent, [earlier]) for agent in agent_files(earlier)}
