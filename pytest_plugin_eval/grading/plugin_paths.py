"""Finds the paths in a run's calls that lead into the plugin, whose files only that arm can read."""

from __future__ import annotations

import re
from collections.abc import Callable

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run

_SCRIPT = re.compile(
    r"(?<![\w./$-])(?P<file>[\w.$-][\w./$-]{0,200}\.(?:py|sh|[cm]?[jt]s|rb))\b"
    r"|(?<=python -m |ython3 -m )(?P<module>\w+\.[\w.]+)"
)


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

    enters_the_plugin = re.compile(rf"""(?:\b(?:cd|pushd) |=)[\\"']{{0,3}}(?:{roots})(?![\w-])""")

    def unless_in_the_workspace(found: re.Match[str]) -> str:
        name = found["file"] or f"{found['module'].replace('.', '/')}.py"
        if is_in_workspace(name, run):
            return found[0]
        return ""

    def remove(line: str) -> str:
        if enters_the_plugin.search(line):  # after that, a script needs no full path
            line = _SCRIPT.sub(unless_in_the_workspace, line)
        return path.sub(unless_a_fixture, line)

    return lambda text: "\n".join(map(remove, text.split("\n")))


def is_in_workspace(path: str, run: Run) -> bool:
    """Whether the run left a file with this one's base name."""
    name = path.rpartition("/")[2]
    return any(each.rpartition("/")[2] == name for each in run.files.after)
