"""Finds the paths that a project's instructions import, and those that its skills and hooks name.

These only read text. What they return may not exist, or may lie outside the project.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php")
OWN_LOCATION = re.compile(
    r"""dirname[ "-]+\$\{?0|\$\{0%|BASH_SOURCE|__file__|__dirname|import\.meta|__dir__|FindBin"""
)
_SCRIPT_FOLDERS = {"scripts", "script", "bin", "tools", "hooks"}
_FENCE = re.compile(r"\s*(```|~~~)")
_CODE_SPAN = re.compile(r"`[^`\n]*`")
_IMPORT = re.compile(r"(?<![^\s*_\[(>|])@((?:\\ |[^\s\\])+)")
_PROJECT_VARIABLE = re.compile(r"""\$\{?CLAUDE_PROJECT_DIR(?::-[^}\n]{0,200})?\}?["']?/""")
_FOLDER_VARIABLE = re.compile(r"\$(?!HOME/)\w+/")
_WORD = re.compile(r"[\w.@+/-]+")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) ([^;#\n]+)", re.MULTILINE)
_LONGEST_PATH = 1024


def imports_in(text: str, folder: Path) -> list[Path]:
    """What `@path` imports in the text of an instruction file in this folder. Code is passed over."""
    paths = []
    in_code = False
    for line in text.splitlines():
        if _FENCE.match(line):
            in_code = not in_code
        if in_code:
            continue
        for written in _IMPORT.findall(_CODE_SPAN.sub(" ", line)):
            name = written.partition("#")[0].replace("\\ ", " ")
            # Markup may close right after the path, as in `**@docs/style.md**`.
            for spelling in dict.fromkeys([name, name.rstrip("*_])|")]):
                if spelling.startswith("~/"):
                    spelling = os.path.expanduser(spelling)
                paths.append(_joined(folder, spelling))
    return paths


def paths_in(text: str, folder: Path) -> list[Path]:
    """Each word of the text that has a dot or a slash, as a path that starts from this folder."""
    text = _FOLDER_VARIABLE.sub("/", _PROJECT_VARIABLE.sub("", text))
    paths = []
    for word in dict.fromkeys([*_WORD.findall(text), *_QUOTED.findall(text)]):
        # A leading slash is what is left of `$(dirname "$0")/` and the like.
        name = word.lstrip("@/").rstrip(".")
        looks_like_path = "/" in word or "." in name
        if name and looks_like_path and len(name) < _LONGEST_PATH:
            paths.append(_joined(folder, name))
    return paths


def paths_from_the_root(text: str, root: Path) -> list[Path]:
    """The paths that the text gives as `$CLAUDE_PROJECT_DIR/path`."""
    paths = []
    for variable in _PROJECT_VARIABLE.finditer(text):
        word = _WORD.match(text, variable.end())
        if word:
            paths.append(_joined(root, word[0].lstrip("/")))
    return paths


def helpers_of(script: Path, text: str) -> list[Path]:
    """The scripts that this one may source or import, going by the paths and modules that it names."""
    helpers = []
    for path in paths_in(text, script.parent):
        if path.suffix in SCRIPT_SUFFIXES:
            helpers.append(path)
        elif script.suffix in (".js", ".cjs", ".ts"):
            helpers.append(Path(f"{path}{script.suffix}"))
    if script.suffix == ".py":
        helpers += [_joined(script.parent, name) for name in python_modules(text)]
    return helpers


def python_modules(text: str) -> list[str]:
    """The files that a script's import statements may mean, as in `from lib import words`."""
    files = []
    for statement in _PYTHON_IMPORT.findall(text):
        words = re.findall(r"\w[\w.]*", statement)
        for word in words:
            for name in (word, f"{words[0]}.{word}"):
                module = name.replace(".", "/")
                files += [f"{module}.py", f"{module}/__init__.py"]
    return files


def is_script(file: Path, root: Path) -> bool:
    """Whether a file of the project is a tool to run, and not the source that a task works on."""
    if not os.path.isfile(file) or not file.is_relative_to(root):
        return False
    if is_among_scripts(file, root):
        return file.suffix in ("", *SCRIPT_SUFFIXES)
    return file.suffix in ("", ".sh") and os.access(file, os.X_OK)


def is_among_scripts(file: Path, root: Path) -> bool:
    """Whether it lies in a folder of the project such as `scripts/`."""
    return file.is_relative_to(root) and not _SCRIPT_FOLDERS.isdisjoint(file.relative_to(root).parts[:-1])


def _joined(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(os.path.join(folder, name.replace("\0", ""))))
