"""What a run used of its plugin, and whether that gives reason to run a case again after an edit.

A replay proves what one run would have seen. But to keep only the runs that did not happen to use an edited
skill would make that skill seem to fire ever less. These rules are against that bias, and prove nothing.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import AGENT_MARK

_WORKSPACE = "./"
_PATH_CHARACTERS = r"[\w.@+/-]+"


@dataclass(frozen=True, kw_only=True)
class CaseParts:
    """What the rules need to know of a case and its plugin."""

    names: Mapping[str, str] = field(default_factory=dict)  # of skills, commands and agents, by their files
    sought: str = ""  # the text of the graders that look at calls, and of the case's route
    is_project: bool = False


def uses_in(run: Run) -> set[str]:
    """Entries such as `called greet`, `read skills/greet/rules.md` and `named scripts/check.sh`."""
    roots = {}  # what stands for each folder in an entry
    for event in run.events:
        if kind_of(event) == "init":
            roots[field_of(event, "cwd", str)] = _WORKSPACE
            for plugin in field_of(event, "plugins", list):
                roots[field_of(plugin, "path", str)] = ""
    uses = {f"called {_bare(name)}" for name in run.invoked}
    for call in run.tool_calls:
        kind, text = "named", field_of(call.input, "command", str)
        if call.name == "Read":
            kind, text = "read", field_of(call.input, "file_path", str)
        elif call.name == "Grep":
            text = f"{field_of(call.input, 'path', str)}\n{call.result}"
        for root, mark in roots.items():
            for path in re.findall(rf"{re.escape(root)}/({_PATH_CHARACTERS})", text):
                uses.add(f"{kind} {mark}{path}")
        for path in re.findall(rf"(?<![\w/])\.claude/{_PATH_CHARACTERS}", text):
            uses.add(f"{kind} {_WORKSPACE}{path}")
    return uses


def reason_to_redo(
    edited: Iterable[str], parts: CaseParts, ever_used: Collection[str], still_used: Collection[str]
) -> str | None:
    """Why the case runs again whatever a replay would show. `still_used` is by the runs to be replayed.

    A file that those only named, such as a script, is left to the replay: a new comment changes nothing.
    """
    for file in edited:
        path = re.sub(r"^[^/]*: ", "", file)  # with several plugins, each file has its plugin's name in front
        name = _bare(parts.names.get(path, ""))
        if name and _has_word(parts.sought, name.removeprefix(AGENT_MARK)):
            return f"{file} was edited, and a grader or route names {name}"
        if "/" in path and path in parts.sought:
            return f"{file} was edited, and a grader names it"
        spellings = [path]
        if parts.is_project:
            spellings.append(_WORKSPACE + path)
        for spelling in spellings:
            was_read = f"called {name}" in ever_used or f"read {spelling}" in ever_used
            if was_read or (f"named {spelling}" in ever_used and f"named {spelling}" not in still_used):
                return f"{file} was edited, and a run of this case has used it"
    return None


def _bare(name: str) -> str:
    """Claude may drop the plugin's prefix."""
    return name.rpartition(":")[2]


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None
