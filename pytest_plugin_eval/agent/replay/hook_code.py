"""The files of a plugin that may decide when its hooks end."""

from __future__ import annotations

from pathlib import PurePosixPath

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.plugin.components import declared
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.suite.plugin_files import survey

_MANIFESTS = (".claude-plugin/plugin.json", ".claude-plugin/marketplace.json")
_FIELDS_FOR_HOOKS = ("hooks", "userConfig")


def hash_of_hook_code(job: Job) -> str:
    """A hook can run any file, so this covers all but prose and the manifests' other fields."""
    parts: list[object] = []
    for project in job.projects:
        parts.append(_code_in(project.listing))
    for plugin in job.plugins:
        parts.append(_code_in(survey(plugin.path, job.hidden).listing))
        parts.append([declared(plugin, field) for field in _FIELDS_FOR_HOOKS])
    return hash_of(parts)


def _code_in(listing: Listing) -> dict[str, str]:
    code = {}
    for name, description in listing.items():
        path = PurePosixPath(name)
        is_prose = path.suffix == ".md" and "hooks" not in path.parts
        if not is_prose and name not in _MANIFESTS:
            code[name] = description
    return code
