"""What an earlier version needs and git does not keep: packages, built files and editable installs.

Today's can stand in only where they are the same as they were then. Anything else is a reason to refuse.
"""

from __future__ import annotations

import contextlib
import filecmp
import fnmatch
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.links import is_within, links_out_of, real
from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.programs.installations import needs_of
from pytest_plugin_eval.plugin import mentions
from pytest_plugin_eval.plugin.earlier.export import Export

PACKAGES = "node_modules"
_OTHER_LOCKS = ("yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb")
_LEFTOVERS = (
    *("__pycache__", "*.pyc", "*.egg-info", ".*_cache", ".DS_Store", "*.log", ".coverage"),
    *("coverage", "coverage.xml", "coverage.json", "coverage.lcov"),
    *("htmlcov", ".tox", ".nox", ".hypothesis", ".idea", ".vscode", ".claude", ".git", "evals", "*.swp"),
)
# These describe or develop a plugin. That they name a file does not show that a run uses it.
_NOT_RUN = (
    *("README*", "CHANGELOG*", "CONTRIBUTING*", "CLAUDE.md", "AGENTS.md", "LICENSE*", "Makefile", "tests"),
    *(".*ignore", ".git*", "*.lock", "*-lock.*", "*.toml", "*.ini", "*.cfg", "tsconfig*", "conftest.py"),
    *(PACKAGES, *_LEFTOVERS),
)
_LOADED_UNNAMED = re.compile(
    r"bin/.*|(.*/)?SKILL\.md|(skills|hooks|\.claude-plugin)/|hooks/hooks\.json|\.claude-plugin/plugin\.json"
    r"|(commands|agents|output-styles)/(.*(\.md|/))?"
)
_MAX_TEXT_BYTES = 1 << 20
_BUILD_IT = "build that version in a folder and pass the folder"
_IGNORED = f"git ignores, so that version lacks it; {_BUILD_IT}"


def add_packages(export: Export, plugin: Path, *, links_only: bool) -> list[Path]:
    """Give the copy today's `node_modules`, and return the parts of the copy that the plugin uses.

    They are copied, so that a workspace's links lead to the packages as they were then.
    """
    above = [folder for folder in plugin.parents if is_within(folder, [export.copy])]
    beside = mentions.paths_beside(plugin, running_text(plugin))
    roots = [plugin, *(path for path in beside if is_within(path, [export.copy]) and path.exists())]
    done: set[Path] = set()
    while True:
        parts = _parts_used(export, roots)
        folders = {*above, *_package_folders(parts), plugin}
        if folders <= done:
            return parts
        for folder in sorted(folders - done):
            source, target = export.today(folder) / PACKAGES, folder / PACKAGES
            if source.is_dir() and not os.path.lexists(target):
                _copy_packages(export, source, target, links_only)
            if any((export.today(each) / PACKAGES).is_dir() for each in (folder, *above)):
                _note_other_versions(export, folder, plugin)
            roots += _workspaces_used(export, target, parts)
        done |= folders


def _parts_used(export: Export, roots: list[Path]) -> list[Path]:
    parts = []
    for root in roots:
        parts += export.parts_used_by(root)
    return list(dict.fromkeys(parts))


def _package_folders(parts: list[Path]) -> Iterator[Path]:
    for part in parts:
        for file in _files(part, "package.json"):
            yield file.parent


def _copy_packages(export: Export, source: Path, target: Path, links_only: bool) -> None:
    if not links_only:
        shutil.copytree(source, target, symlinks=True)
    for link in links_out_of(source):
        copied = target / link.relative_to(source)
        if links_only:
            copied.parent.mkdir(parents=True, exist_ok=True)
            copied.symlink_to(os.readlink(link))
        export.retarget(copied)


def _workspaces_used(export: Export, packages: Path, parts: list[Path]) -> list[Path]:
    """Of a repository's linked packages, those that these parts name, and those that they name in turn."""
    unused = {link for link in links_out_of(packages) if is_within(real(link), [export.copy])}
    used: list[Path] = []
    unread = parts
    while unused and unread:
        text = " ".join(map(running_text, unread))
        named = {link for link in unused if _names(text, link.name)}
        unused -= named
        unread = list(map(real, named))
        used += unread
    return used


def _note_other_versions(export: Export, folder: Path, plugin: Path) -> None:
    """Note a gap if the folder's lock files or dependencies were not what they are today."""
    today = export.today(folder)
    changed = []
    for name in _OTHER_LOCKS:
        if (folder / name).exists() and differs(folder / name, today / name):
            changed.append(name)
    for name, key in (("package.json", "dependencies"), ("package-lock.json", "packages")):
        now = _versions(today / name, key)
        for package, then in _versions(folder / name, key).items():
            if now.get(package) != then:
                changed.append(package)
    if changed:
        export.gaps[plugin / PACKAGES] = f"held other versions then ({changed[0]}); {_BUILD_IT}"


def _versions(file: Path, key: str) -> dict[str, Any]:
    versions = {}
    with contextlib.suppress(OSError, ValueError, AttributeError):
        for name, entry in json.loads(file.read_bytes()).get(key, {}).items():
            if isinstance(entry, str):
                versions[name] = entry
            elif PACKAGES in name and not entry.get("dev"):
                versions[name] = entry.get("version")
    return versions


def note_ignored_files(export: Export, parts: list[Path]) -> None:
    """Copy local settings such as `.env`. Any other ignored file that the plugin uses is a gap."""
    text = " ".join(map(running_text, parts))
    about_the_plugin = " ".join(running_text(part, with_prose=False) for part in parts)
    for part in parts:
        today = export.today(part)
        if not part.exists() and today.exists():
            if git_output(export.repository, "check-ignore", "--", str(today)):
                export.gaps[part] = _IGNORED
            continue
        listing = git_output(today, "ls-files", "-zoi", "--exclude-standard", "--directory") or ""
        for name in filter(None, listing.split("\0")):
            source, target = today / name, part / name
            steps = Path(name).parts
            if os.path.lexists(target) or any(_is_any(step, (PACKAGES, *_LEFTOVERS)) for step in steps):
                continue
            # Prose may name what lies beside it by a relative path.
            is_of_a_skill = steps[0] in ("skills", "commands", "agents") or any(
                (today / folder / "SKILL.md").exists() for folder in Path(name).parents
            )
            if source.is_file() and (source.name.startswith(".") or ".local." in source.name):
                if target.parent.is_dir():
                    shutil.copy(source, target)
            elif target.parent.is_dir() and _is_used(
                source, name, text if is_of_a_skill else about_the_plugin
            ):
                export.gaps[target] = _IGNORED


def _is_used(source: Path, name: str, text: str) -> bool:
    """Whether a plugin with this text seems to use an ignored file or folder."""
    if _LOADED_UNNAMED.fullmatch(name) or (source / "SKILL.md").exists():
        return True
    word = re.escape(source.name)
    if source.is_dir() and re.search(rf"\b(from|import) \.?{word}\b", text) and any(source.glob("*.py")):
        return True
    if (source / "pyvenv.cfg").exists():  # `.venv` alone means the one of the user's project
        return bool(re.search(rf"(ROOT|\.\.|\))[}}\"'\\]*/{word}/", text))
    if source.is_dir():
        return bool(re.search(rf"(?<![\w.-])(?<!\s/){word}/[\w$*{{]|[\"'/]{word}[\"']", text))
    return _names(text, source.name) or (source.suffix in (".py", ".js") and _names(text, source.stem))


def installed_from_today(today: Path, then: Path, plugin: Path, parts: list[Path]) -> Iterator[Path]:
    """Changed files below `today` that the earlier `plugin` would reach through an installed program.

    An editable install, `npm link` and a link on PATH all lead to the working tree, in both arms.
    """
    folders = toolchains.absolute_folders(os.environ.get("PATH", os.defpath))
    own = today / plugin.relative_to(then)
    # In the earlier arm, PATH names that version's folders in place of the plugin's own.
    swapped = []
    for folder in map(real, folders):
        if is_within(folder, [own]) and (then / folder.relative_to(today)).exists():
            swapped.append(folder)
    folders += [marker.parent / "bin" for marker in plugin.glob("*/pyvenv.cfg")]
    needs = needs_of(tuple(folders), tuple(toolchains.libraries()), real(Path.home()))
    text = " ".join(map(running_text, parts))
    for path in sorted(needs.paths):
        if not is_within(path, [today]) or is_within(own, [path]) or _is_installed(path, today):
            continue
        names = [link.name for link in needs.links if real(link) == path]
        if is_within(path, swapped) and not names:
            continue
        if (path / "__init__.py").exists() or path.suffix == ".py":
            names += [path.stem, path.stem.replace("_", "-"), *_commands_of(path.stem, folders)]
        elif path.is_file() and os.access(path, os.X_OK):
            names.append(path.name)
        elif (path.parent / "package.json").exists():
            names += [link.name for link in needs.links if is_within(real(link), [path.parent])]
        if any(_names(text, name) for name in names) and _has_changed(path, today, then):
            yield path


def named_by_todays_path(today: Path, then: Path, parts: list[Path]) -> Iterator[Path]:
    """Changed files below `today` that the earlier version names by their absolute paths."""
    text = " ".join(map(running_text, parts))
    for name in re.findall(rf"(?<![\w.}}~)-]){re.escape(str(today))}/([\w./-]+\w)", text):
        if (today / name).is_file() and (then / name).is_file() and differs(today / name, then / name):
            yield today / name


def _has_changed(path: Path, today: Path, then: Path) -> bool:
    earlier = then / path.relative_to(today)
    if earlier.exists() or not git_output(today, "check-ignore", "--", str(path)):
        return differs(path, earlier)
    # It was built, from sources that we cannot name: any but prose and suites may be among them.
    for name in (git_output(today, "ls-files", "-z") or "").split("\0"):
        may_be_source = name and not name.endswith(".md") and "evals" not in name.split("/")
        if may_be_source and differs(today / name, then / name):
            return True
    return False


def links_into(folder: Path, today: Path) -> list[Path]:
    """The links in another version's folder that lead back to today's plugin."""
    links = []
    for link in links_out_of(folder):
        target = real(link)
        if is_within(target, [today]) and (PACKAGES not in target.parts or links_out_of(target)):
            links.append(link)
    return links


def _commands_of(module: str, folders: list[Path]) -> Iterator[str]:
    """The commands that run a Python module, in the environments of these folders on PATH."""
    for folder in folders:
        for file in folder.parent.glob("lib/python*/site-packages/*.dist-info/entry_points.txt"):
            yield from re.findall(rf"^(\S+) *= *{re.escape(module)}\b", file.read_text("utf-8"), re.MULTILINE)


def _is_installed(path: Path, root: Path) -> bool:
    """Whether the path lies in `node_modules` or in a Python environment below `root`."""
    for folder in (path, *path.parents):
        if not is_within(folder, [root]):
            continue
        if folder.name == PACKAGES or (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
            return True
    return False


def differs(one: Path, other: Path) -> bool:
    """Whether two files or folders differ, apart from packages and caches."""
    if one.is_dir() and other.is_dir():
        for name in {*os.listdir(one), *os.listdir(other)}:
            if not _is_any(name, (PACKAGES, *_LEFTOVERS)) and differs(one / name, other / name):
                return True
        return False
    return not (one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False))


def running_text(part: Path, *, with_prose: bool = True) -> str:
    """The text of the files that a run may read or execute."""
    texts = []
    for file in _files(part, "*"):
        if file.stat().st_size < _MAX_TEXT_BYTES:
            text = file.read_text("utf-8", "replace")
            texts.append(text if with_prose else mentions.about_the_plugin(file.relative_to(part), text))
    return " ".join(texts)


def _files(part: Path, pattern: str) -> Iterator[Path]:
    if part.is_file() and part.match(pattern):
        yield part
    for parent, folders, files in os.walk(part):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = [name for name in folders if not _is_any(name, _NOT_RUN)]
        for name in fnmatch.filter(files, pattern):
            if not _is_any(name, _NOT_RUN) and os.path.isfile(os.path.join(parent, name)):
                yield Path(parent, name)


def _names(text: str, word: str) -> bool:
    """Whether the text has this word, whole."""
    return bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


def _is_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
