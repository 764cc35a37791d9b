"""The files of the machine that a program may open by itself, without a command naming them.

The sandbox tells nobody what a command opened. So this covers the places where programs keep their
settings and code, and the paths that are written in the scripts which a run could start.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.programs import python_packages, toolchains
from pytest_plugin_eval.model.run import Run

SETTINGS_FOLDERS = ("/etc", "/usr/local/etc", "/opt/homebrew/etc")
_PACKAGE_LISTS = ("/var/lib/dpkg/status", "/lib/apk/db/installed")
# These differ from one container or network to the next, and a command has no network.
_OF_THE_MOMENT = re.compile(
    r"hostname|hosts|resolv\.conf|mtab|machine-id|adjtime|ld\.so\.cache|ssh_host_.*|.*\.lock|cups|\.git"
)
_CODE_VARIABLES = ("NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH")
_SCRIPT_NAME = re.compile(r".*\.(sh|bash|py|[cm]?js|ts|rb|pl|mk)|(.*/)?(Makefile|justfile|package\.json)")
_MOST_FILES_OF_A_FOLDER = 5000
_MOST_SCRIPTS = 200
_LARGEST_SCRIPT_BYTES = 256 << 10


def settings_files(folders: Sequence[str]) -> Iterator[Path]:
    """The machine's settings, and its list of installed packages."""
    yield from filter(Path.is_file, map(Path, _PACKAGE_LISTS))
    for folder in folders:
        yield from itertools.islice(_settings_below(folder), _MOST_FILES_OF_A_FOLDER)


def _settings_below(root: str) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not _OF_THE_MOMENT.fullmatch(name))
        for name in sorted(files):
            path = Path(parent, name)
            if not _OF_THE_MOMENT.fullmatch(name) and os.path.isfile(path):
                yield path


def loose_code(search_path: str) -> list[Path]:
    """Code that has no version: editable installs, and what is on `PYTHONPATH` or its like."""
    found: list[Path] = []
    for folder in toolchains.absolute_folders(search_path):
        for packages in python_packages.site_packages(folder.parent):
            found += python_packages.editable_modules(packages)
    for folder in toolchains.absolute_folders(os.environ.get("PYTHONPATH", "")):
        found += python_packages.importable(folder)
    for name in _CODE_VARIABLES:
        found += toolchains.absolute_folders(os.environ.get(name, ""))
    return found


def given_paths(job: Job) -> list[Path]:
    """The paths in `EVAL_*` values, less those in folders that are hidden from Bash."""
    hidden = (Path.home(), Path("/tmp"), Path("/var/tmp"), Path("/dev"), Path("/proc"))
    found = []
    for name, value in {**os.environ, **job.case.env}.items():
        is_path = os.path.isabs(value) and value != "/" and os.path.exists(value)
        if name.startswith("EVAL_") and is_path and not any(map(Path(value).is_relative_to, hidden)):
            found.append(Path(value))
    return found


def is_under_test(path: Path, job: Job) -> bool:
    """Whether the path is in the plugin or its suite. The baseline sees neither."""
    own = [job.case.suite.eval_dir, *(plugin.path for plugin in job.case.plugins_with_dependencies)]
    return any(real(path).is_relative_to(real(folder)) for folder in own)


def scripts_within_reach(run: Run, commands: str) -> Iterator[str]:
    """The text of each script on the machine that the commands name, and of the workspace's scripts."""
    for word in sorted(set(re.findall(r"[\w./@+-]+", commands))):
        program = word if os.path.isabs(word) else shutil.which(word)
        with contextlib.suppress(OSError):
            if program and os.path.isfile(program) and os.path.getsize(program) <= _LARGEST_SCRIPT_BYTES:
                with open(program, "rb") as file:
                    if file.read(2) == b"#!" or _SCRIPT_NAME.fullmatch(program):
                        yield file.read().decode(errors="replace")
    scripts = []
    for path, state in run.files.after.items():
        is_script = state.kind == "executable" or _SCRIPT_NAME.fullmatch(path)
        if state.kind == "link":
            yield state.content
        elif is_script and state.size <= _LARGEST_SCRIPT_BYTES and not path.startswith(".git/"):
            scripts.append(path)
    scripts.sort(key=lambda path: (os.path.basename(path) not in commands, path.count("/")))
    for path in scripts[:_MOST_SCRIPTS]:
        yield run.read_bytes(path).decode(errors="replace")
