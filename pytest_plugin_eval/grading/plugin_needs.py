"""Tells from how a grader dealt with a run whether only a run with the plugin can meet it."""

from __future__ import annotations

import re
from collections.abc import Collection

from pytest_plugin_eval.grading.demands import Demands
from pytest_plugin_eval.grading.plugin_paths import is_in_workspace
from pytest_plugin_eval.grading.watched_run import CALL_ATTRIBUTES
from pytest_plugin_eval.model.run import Run

_FILE = re.compile(r"\w\.\w|\w/")
_NAMING_INPUTS = frozenset({"skill", "subagent_type"})


def criteria_name_the_plugin(run: Run, demands: Demands, *, has_credit: bool) -> bool:
    """Whether the criteria name a part as such, or have a word that only the plugin's calls show.

    This stands in for a judge that did not say, as a hook or a script may not.
    """
    parts = demands.parts
    if parts is None:
        return False
    if any(map(parts.is_named_in_full, demands.criteria)):
        return True
    for criteria in demands.criteria_on_calls:
        wrote_a_skill = "SKILL.md" in criteria and is_in_workspace("SKILL.md", run)
        if parts.is_about_own_skill(criteria) and not wrote_a_skill:
            return True
        if has_credit and any(parts.is_only_in_own_calls(name, run) for name in parts.names_in(criteria)):
            return True
    return False


def code_needed_plugin(run: Run, texts: Collection[str], demands: Demands) -> bool:
    """Whether the code read the calls and holds the name of a part."""
    parts = demands.parts
    if parts is None or not demands.attributes & CALL_ATTRIBUTES:
        return False
    inputs = "\n".join(str(call.input) for call in run.tool_calls)
    rest = parts.path_remover(run)(inputs)
    if any(_FILE.search(text) and text in inputs and text not in rest for text in texts):
        return True
    names = set(filter(parts.is_own_name, texts))
    if "subagents" in demands.attributes or not _NAMING_INPUTS.isdisjoint(texts):
        return bool(names)
    # A skill may be called `commit`, and the code may be looking for `git commit`.
    return not all(parts.is_word_of_other_calls(name, run) for name in names)
