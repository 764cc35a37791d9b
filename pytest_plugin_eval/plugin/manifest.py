"""A plugin's `plugin.json`, as far as evals need it. Claude Code checks the rest when it loads one."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.reading.documents import Document, read_json, text_or_nothing

OWN_MANIFEST = ".claude-plugin/plugin.json"  # Claude Code reads no other
EVAL_DIR_RULE = "give a relative path of folder names, such as quality/evals"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a `plugin.json` says, and what is wrong with it."""

    name: str | None = None
    version: str | None = None
    eval_dir: PurePosixPath | None = None
    problems: tuple[Problem, ...] = ()
    eval_dir_warning: Problem | None = None


def manifest_file(folder: Path) -> Path | None:
    """The folder's `plugin.json`, also where it lies outside `.claude-plugin/`."""
    for file in (folder / OWN_MANIFEST, folder / "plugin.json"):
        if os.path.lexists(file) and not _is_link_saved_as_text(file):
            return file
    return None


def _is_link_saved_as_text(file: Path) -> bool:
    """Whether a skill's link to its plugin's manifest became a file with the path in it, as git may do."""
    if not os.path.isfile(file.parent / "SKILL.md"):
        return False
    text = text_or_nothing(file).strip()
    return text.startswith("../") and text.endswith("/plugin.json")


def has_own_manifest(folder: Path) -> bool:
    """Whether the folder has a manifest where Claude Code looks for one."""
    return os.path.lexists(folder / OWN_MANIFEST)


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest, or an empty one. It raises nothing: what is wrong is in `problems`."""
    file = manifest_file(folder)
    if file is None:
        return Manifest()
    try:
        document = read_json(file)
    except LoadError as error:
        return Manifest(problems=error.problems)
    data = document.data
    if not isinstance(data, dict):
        return Manifest(problems=(document.problem('must be an object such as {"name": "my-plugin"}'),))

    problems = []
    name, version = data.get("name"), data.get("version")
    if file.parent == folder:
        if name not in (None, folder.name):
            message = (
                f"Claude Code ignores this name and calls the plugin {folder.name!r}, after its folder; "
                "move the file into .claude-plugin/"
            )
            problems.append(document.problem(message, "name", severity="warning"))
        name = None
    elif not isinstance(name, str) or not name or " " in name:
        problems.append(document.problem("'name' must be text with no spaces, such as my-plugin", "name"))
        name = None
    eval_dir, fault = _declared_eval_dir(document, folder)
    if fault and fault.severity == "error":
        problems.append(fault)
        fault = None
    if not isinstance(version, str):
        version = None
    return Manifest(
        name=name,
        version=version,
        eval_dir=eval_dir,
        problems=tuple(problems),
        eval_dir_warning=fault,
    )


def relative_folder(text: str) -> PurePosixPath | None:
    """The path, if it stays below the folder that it starts from."""
    path = PurePosixPath(text.strip())
    if path.is_absolute() or not path.parts or ".." in path.parts or "\0" in text:
        return None
    return path


def _declared_eval_dir(document: Document, root: Path) -> tuple[PurePosixPath | None, Problem | None]:
    """The folder that `experimental.evals` names, and what is wrong with that key."""
    keys = ("experimental", "evals")
    experimental = document.data.get("experimental")
    if not isinstance(experimental, dict) or "evals" not in experimental:
        if "evals" not in document.data:
            return None, None
        message = '\'evals\' has no effect here; write "experimental": {"evals": ...}'
        return None, document.problem(message, "evals", severity="warning")
    value = experimental["evals"]
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        return None, document.problem(f"'experimental.evals' must be text; {EVAL_DIR_RULE}", *keys)
    folder = relative_folder(entries[0]) if entries else None
    if folder is None:
        message = f"'experimental.evals' cannot be {value!r}, so evals/ is used; {EVAL_DIR_RULE}"
    elif not os.path.isdir(root / folder):
        message = f"'experimental.evals' names {folder}, which is not a folder; create it or mend the path"
    elif len(entries) > 1:
        message = f"only the first entry of 'experimental.evals' is used; move the other cases into {folder}"
    else:
        return folder, None
    return folder, document.problem(message, *keys, severity="warning")
