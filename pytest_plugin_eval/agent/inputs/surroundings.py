"""The inputs of a run that lie outside its case and plugin: granted folders, and the machine's programs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import stat
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pytest_plugin_eval.agent.inputs import machine_files
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.of_run import scripts_of_hook
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.fingerprint import BESIDE, GRANTED_FOLDERS, PROGRAMS
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin.declared_hooks import command_hooks
from pytest_plugin_eval.plugin.mentions import paths_beside
from pytest_plugin_eval.plugin.stray_files import looks_like_by_product
from pytest_plugin_eval.plugin.survey import Listing, files_below, hash_file

MAX_GRANTED_FILES = 5000
_LARGEST_READ_DATA_BYTES = 1 << 20
_LARGEST_READ_SETTINGS_BYTES = 8 << 20
_LARGEST_READ_PROGRAM_BYTES = 16 << 10  # scripts, which installers write anew with the same text
_ABSOLUTE_PATH = re.compile(r"(?<![\w./~})-])/[\w.@+-][\w.@+/-]*")
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")


def surroundings(job: Job) -> dict[str, Listing]:
    """List the granted folders and the programs on PATH, each only if a run of the job can reach it."""
    found: dict[str, Listing] = {}
    granted = {}
    for root in _readable_roots(job):
        if _can_be_followed(root, job):
            for file in files_below(root, set(job.hidden)):
                granted[str(file)] = _state(file, _LARGEST_READ_DATA_BYTES)
    if granted:
        found[GRANTED_FOLDERS] = granted
    beside = _beside_plugins(job)
    if beside:
        found[BESIDE] = beside
    has_hooks = any((plugin.path / "hooks").is_dir() for plugin in job.plugins)
    if job.grants.needs_sandbox or has_hooks or any("hooks" in each.settings for each in job.projects):
        found[PROGRAMS] = _programs(os.environ.get("PATH", os.defpath))
    if job.grants.needs_sandbox:
        found[PROGRAMS] = {**found[PROGRAMS], **_opened_by_programs(job)}
    return found


def _beside_plugins(job: Job) -> Listing:
    """List the files that hooks name outside their plugin's folder."""
    listing = {}
    for hook in itertools.chain(*map(command_hooks, job.plugins)):
        text = "\n".join(script.text for script in scripts_of_hook(hook, hook.root, into_code=False))
        for path in paths_beside(hook.root, text):
            for file in itertools.islice(files_below(path), MAX_GRANTED_FILES):
                if not looks_like_by_product(file):  # such as the hook's own log
                    listing[os.path.relpath(file, hook.root)] = _state(file, _LARGEST_READ_DATA_BYTES)
    return listing


def _opened_by_programs(job: Job) -> Listing:
    """List the settings, code and data that a program may open without being told to."""
    listing = dict(_settings(machine_files.SETTINGS_FOLDERS))
    for root in (*_loose_code(os.environ.get("PATH", os.defpath)), *machine_files.given_paths(job)):
        if not machine_files.is_under_test(root, job):
            listing.update(_states_below(root))
    return listing


_loose_code = functools.cache(machine_files.loose_code)


@functools.cache
def _settings(folders: tuple[str, ...]) -> Listing:
    listing = {}
    for file in machine_files.settings_files(folders):
        with contextlib.suppress(OSError):
            status = file.stat()
            if status.st_mode & stat.S_IROTH:
                listing[str(file)] = _state(file, _LARGEST_READ_SETTINGS_BYTES)
            else:  # listings are stored, and a hash would let someone test guesses at a private file
                listing[str(file)] = str(status.st_size)
    return listing


@functools.cache
def _states_below(root: Path) -> Listing:
    files = itertools.islice(files_below(root), MAX_GRANTED_FILES)
    return {str(file): _state(file, _LARGEST_READ_DATA_BYTES) for file in files}


def reads_unfollowed_folder(job: Job) -> bool:
    """Whether the run may read a folder whose changes no input shows."""
    return not all(_can_be_followed(root, job) for root in _readable_roots(job))


def changed_since_named(run: Run) -> Path | None:
    """A file of the machine that the run's commands or scripts named, and that has changed since."""
    commands = [str(call.input.get("command")) for call in run.tool_calls if call.name in tools.SHELL_TOOLS]
    if not commands or not run.started_at:
        return None
    started = datetime.fromisoformat(run.started_at).timestamp()
    for name in _named_paths(run, "\n".join(commands)):
        # A file that has been removed shows in its folder's time.
        path = Path(name) if os.path.exists(name) else Path(name).parent
        with contextlib.suppress(OSError):
            if _is_always_changing(path):
                continue
            files: Iterable[Path] = ()
            if os.path.exists(name):
                files = itertools.islice(files_below(path), MAX_GRANTED_FILES)
            for each in itertools.chain([path], files):
                if each.stat().st_mtime > started:
                    return each
    return None


def _named_paths(run: Run, commands: str) -> list[str]:
    names = set(_ABSOLUTE_PATH.findall(commands))
    for script in machine_files.scripts_within_reach(run, commands):
        for name in set(_ABSOLUTE_PATH.findall(script)):
            # Much in a script only looks like a path, and a folder such as /usr is never its data.
            if len(Path(name).parts) > 2 and os.path.exists(name):
                names.add(name)
    return sorted(names)


def _is_always_changing(path: Path) -> bool:
    """The root, the kernel's folders, or a folder for everybody's temporary files."""
    return (
        len(path.parts) == 1
        or path.parts[1] in ("dev", "proc", "sys")
        or bool(path.stat().st_mode & stat.S_ISVTX)
    )


def _readable_roots(job: Job) -> list[Path]:
    return _roots(job, {*tools.READ_TOOLS, *tools.WRITE_TOOLS})


def _roots(job: Job, of_tools: set[str]) -> list[Path]:
    """For each rule with an absolute path, such as `Read(//data/*.csv)`, the part before any wildcard."""
    roots = set()
    for rule in job.grants.allowed:
        if rule.tool in of_tools and rule.scope and rule.scope.startswith("//"):
            roots.add(Path("/", re.sub(r"[^/]*[*?\[{].*", "", rule.scope).lstrip("/")))
    return sorted(roots)


def _can_be_followed(root: Path, job: Job) -> bool:
    """Whether a folder's changes can be tracked: runs do not write to it, and it is small."""
    for written in _roots(job, set(tools.WRITE_TOOLS)):
        if written.is_relative_to(root) or root.is_relative_to(written):
            return False
    return _is_small(root)


@functools.cache
def _is_small(root: Path) -> bool:
    return next(itertools.islice(files_below(root), MAX_GRANTED_FILES, None), None) is None


@functools.cache
def _programs(search_path: str) -> Listing:
    """List the programs on a PATH, and the packages that are installed beside them."""
    programs: dict[str, str] = {}
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        # The system's packages keep their files' times, and are too many to read.
        largest_read = 0 if folder in _SYSTEM_FOLDERS else _LARGEST_READ_PROGRAM_BYTES
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name not in programs and os.access(entry, os.X_OK) and entry.is_file():
                    programs[entry.name] = _state(entry, largest_read)
        for library in _libraries(Path(folder).parent):
            programs[str(library)] = _state(library, largest_read) if library.is_file() else ""
    return programs


def _libraries(prefix: Path) -> list[Path]:
    """What names the version of each Python and Node package that is installed beside a `bin`."""
    of_python = prefix.glob("lib/python3*/*-packages/*.dist-info")
    of_node = prefix.glob("lib/node_modules/*/package.json")
    return [*of_python, *of_node]


def _state(file: Path | os.DirEntry[str], largest_read_bytes: int) -> str:
    """A text that changes when the file does: its hash or, for a large file, its size and time."""
    try:
        status = file.stat()
        if status.st_size > largest_read_bytes:
            return f"{status.st_size} {status.st_mtime_ns}"
        return hash_file(Path(file))
    except OSError:
        return "unreadable"
