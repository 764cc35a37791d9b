"""Finds the files from which a scaffold or a workspace hook may fill a workspace, by reading its text.

Most names in such code are of files that it writes. To take one for the suite's file of that name would
void paid runs, and would keep `compare` from seeing a regression.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.plugin.stray_files import is_editors_file
from pytest_plugin_eval.plugin.survey import NEVER_PART
from pytest_plugin_eval.reading.documents import text_or_nothing

_FILE_NAME = re.compile(r"[\w.*-]*\w[\w.*-]*")
# The plain words that these are given are text, or files of the workspace.
_IN_PLACE = ("echo", "printf", "touch", "mkdir", "git", "rm", "chmod", "sed", "tee")
_IN_ANY_REPOSITORY = ("README.md", ".gitignore")  # so a bare one is not the suite's
_ARRAY = re.compile(r"=\(([^()]*)\)")
_LITERAL = re.compile(r"""["']([^\s"']+)["']""")
_FINDS_THE_SUITE = re.compile(r"__file__|__dirname|import\.meta|argv|\$0|\bcase\b|evals")
_LEADS_UP = re.compile(r"\.\.|parent\.parent|parents\[|rootpath|show-toplevel")
_IN_THE_WORKSPACE = re.compile(r"""\bworkspace(?: */ *f?["'][^"']*["'])+""")
_PYTHON_PATH = re.compile(r"""["'] */ *["']""")
# These describe or grade a case, and may be edited before a regrade.
_OF_THE_SUITE = re.compile(r"prompt\.md|(case|script|examples|defaults)\.yaml|graders|results|conftest\.py")
# Anything else outside the suite may be the plugin, which is under test.
_FIXTURES = re.compile(r"(?:(?:tests?|spec)/)?(?:_*fixtures?_*|test-?data|samples?|examples?)(?:/[\w.-]+)*")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py")


def files_named(text: str, holder: Path, case: Case) -> list[Path]:
    """The files and folders that the text of `holder` names, and those that the scripts among them name."""
    found = dict.fromkeys(_named_directly(text, holder, case))
    unread = list(found)
    while unread:
        file = unread.pop()
        if file.suffix in _SCRIPT_SUFFIXES and file.is_file():
            named = _named_directly(text_or_nothing(file), file, case)
            more = [each for each in named if each not in found and each != holder]
            found.update(dict.fromkeys(more))
            unread += more
    return list(found)


def _named_directly(text: str, holder: Path, case: Case) -> Iterator[Path]:
    """Entries of the holder's folder, of the case's and of those above, up to the repository's root."""
    paths = _paths_in(text, holder)
    words = set(_FILE_NAME.findall(paths))
    patterns = [word for word in words if "*" in word]
    root = repository_root(case.suite.root) or case.suite.root
    fixtures = set(_FIXTURES.findall(paths)) if _LEADS_UP.search(text) else set()
    for folder in sorted({*holder.parents, case.folder, *case.folder.parents}, reverse=True):
        if folder.is_relative_to(case.suite.eval_dir):
            names = [name for name in sorted(os.listdir(folder)) if _is_named(name, paths, words, patterns)]
        elif folder.is_relative_to(root):
            names = [name for name in sorted(fixtures) if (folder / name).exists()]
        else:
            continue
        fixtures = {name for name in fixtures if not (folder / name).exists()}  # the nearest is meant
        for name in names:
            path = Path(os.path.normpath(folder / name))
            if path not in (holder, case.file) and _is_data(path):
                yield path


def _paths_in(text: str, holder: Path) -> str:
    """A script without the words that plainly stand for the files of the workspace, in which it runs."""
    first_line = text_or_nothing(holder).partition("\n")[0]
    if holder.suffix not in ("", ".sh", ".bash") or (first_line.startswith("#!") and "sh" not in first_line):
        if not _FINDS_THE_SUITE.search(text_or_nothing(holder)):
            return ""
        return "\n".join(_LITERAL.findall(_PYTHON_PATH.sub("/", _IN_THE_WORKSPACE.sub("", text))))
    kept = _ARRAY.findall(text)
    script = Script(name=holder.name, text=text, language="bash")
    for command in script.commands:
        kept += [target for operator, target in command.redirects if operator == "<"]
        kept += [
            line for line in command.here_document.splitlines() if "$" in line or command.program != "cat"
        ]
        kept += [
            script.expanded(word) for word in command.words if "$" in word or command.program not in _IN_PLACE
        ]
    return "\n".join(word for word in kept if word not in _IN_ANY_REPOSITORY)


def _is_named(name: str, paths: str, words: set[str], patterns: list[str]) -> bool:
    if name in words or (" " in name and name in paths):
        return True
    is_a_case = fnmatch.fnmatchcase(name, "test_*.py")
    return not is_a_case and any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _is_data(path: Path) -> bool:
    if _OF_THE_SUITE.fullmatch(path.name) or path.name in NEVER_PART or not path.exists():
        return False
    if is_editors_file(path):
        return False
    holds_a_case = any(path.glob("**/prompt.md")) or any(path.glob("**/case.yaml"))
    return not holds_a_case
