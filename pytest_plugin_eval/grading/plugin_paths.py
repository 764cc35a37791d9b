"""Finds the paths in a run's calls that lead into the plugin, whose files only that arm can read."""

from __future__ import annotations

import re
from collections.abc import Callable

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run


def path_remover(run: Run, eval_dir_name: str) -> Callable[[str], str]:
    """A function that takes those paths out of a text. Fixtures in the eval directory are for both arms.

    The folders come from the run's own trace, since it may have been made on another machine.
    """
    start = next((event for event in run.events if event.get("subtype") == "init"), {})
    folders = [field_of(plugin, "path", str) for plugin in field_of(start, "plugins", list)]
    roots = "|".join(re.escape(folder) for folder in folders if folder.startswith("/"))
    if not roots:
        return str
    path = re.compile(rf"""(?:{roots})(/[^\s"'\\]*)""")

    def unless_a_fixture(found: re.Match[str]) -> str:
        if eval_dir_name in found[1].split("/"):
            return found[0]
        return ""

    return lambda text: path.sub(unless_a_fixture, text)
