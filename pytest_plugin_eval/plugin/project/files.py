"""Works out which of a repository's files make the project. Only they reach a run and its fingerprint."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.host.secrets import remember_secrets_in
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.plugin.project import references
from pytest_plugin_eval.plugin.project.layout import (
    FOLDER,
    INSTRUCTION_FILES,
    LOADED,
    SETTINGS,
    is_local,
    repository_of,
)
from pytest_plugin_eval.plugin.project.settings import allowed_settings, hook_commands, written_env
from pytest_plugin_eval.plugin.project.tree import (
    Tree,
    is_installed_or_private,
    is_private,
    project_tree,
    workspace_tree,
)
from pytest_plugin_eval.plugin.project.variables import ProjectEnv
from pytest_plugin_eval.plugin.survey import Kind, Listing, Survey, hash_listing
from pytest_plugin_eval.reading.documents import text_or_nothing

_IMPORT_DEPTH = 5  # Claude Code follows no more
_NEVER_COPIED = ("settings.json", "worktrees", "scheduled_tasks.json")  # of `.claude/`, even if named
_COMPONENT_FOLDERS = {"skills", "commands", "agents"}


@dataclass(frozen=True, kw_only=True)
class ProjectFiles:
    """What a run gets of a project. Names start from `root`, and are the same in the workspace."""

    root: Path
    names: tuple[str, ...]  # files, and folders of installed packages
    scripts: tuple[str, ...]  # those of them that hooks or skills run
    settings: dict[str, Any]
    listing: Listing
    left_out: Mapping[Path, str]  # what the project uses and a run does not get, with the reason
    lacking: tuple[Path, ...] = ()  # those imports among them that everyone with the repository has
    env: ProjectEnv = field(default_factory=ProjectEnv)

    @property
    def content_hash(self) -> str:
        return hash_listing(self.listing)


def files_of_project(
    root: Path, private: Collection[Path] = (), holds_cases: Callable[[Path], bool] = lambda path: False
) -> ProjectFiles:
    """The files of the project in this folder, as they are now."""
    return ProjectSurvey(project_tree(root), repository_of(root), private, holds_cases).files()


def files_in_workspace(workspace: Path) -> ProjectFiles:
    """The files of the project that a run's workspace itself is."""
    return ProjectSurvey(workspace_tree(workspace), workspace, (), lambda path: False).files()


class ProjectSurvey(Survey):
    """One look at a project. Make it, then call `files` once.

    It starts from what Claude Code finds by itself, and adds what those files import or run.
    Links may lead anywhere in `boundary`. `private` paths are never taken.
    """

    def __init__(
        self, tree: Tree, boundary: Path, private: Collection[Path], holds_cases: Callable[[Path], bool]
    ) -> None:
        super().__init__(tree.root, private, holds_cases)
        self._tree = tree
        self._boundary = real(boundary)
        # A suite that is the whole project would hide all of it.
        self._closed = [real(path) for path in private if not tree.root.is_relative_to(path)]
        self._real_folder = functools.cache(real)
        self._found: dict[Path, str] = {}
        self._scripts: set[Path] = set()
        self._left_out: dict[Path, str] = {}
        self._lacking: list[Path] = []

    def files(self) -> ProjectFiles:
        settings, env = self._settings()
        remember_secrets_in(env.written)
        for home in self._tree.homes:
            for name in INSTRUCTION_FILES:
                self._add(home / name)
            for name in (*LOADED, "hooks"):
                self._add(home / FOLDER / name)
        self._add_imports()
        for command in [*hook_commands(settings), *(env.ordinary.values() if "hooks" in settings else ())]:
            self._follow_hook(command)
        self._add_what_is_named()

        listing = {self.name_of(path): self._found[path] for path in sorted(self._found)}
        names = tuple(listing)
        if env.own_names:
            listing[SETTINGS] = hash_of([settings, {name: env.written[name] for name in env.own_names}])
        elif settings:
            listing[SETTINGS] = hash_of(settings)
        return ProjectFiles(
            root=self._root,
            names=names,
            scripts=tuple(sorted(map(self.name_of, self._scripts))),
            settings=settings,
            listing=listing,
            left_out=self._left_out,
            lacking=tuple(self._lacking),
            env=env,
        )

    def kind_of(self, path: Path) -> Kind:
        if is_local(path) or is_local(self._real(path)):
            return Kind.HIDDEN
        reason = self._why_closed(path)
        if reason:
            self._left_out[path] = reason
            return Kind.HIDDEN
        if path.suffix == ".log" and self._tree.is_ignored(path):  # as hooks write beside themselves
            return Kind.STRAY
        return super().kind_of(path)

    def _settings(self) -> tuple[dict[str, Any], ProjectEnv]:
        file = self._root / SETTINGS
        if not os.path.isfile(file) or self._why_closed(file):
            return {}, ProjectEnv()
        try:
            return allowed_settings(self._root), written_env(self._root)
        except LoadError:
            return {}, ProjectEnv()  # `settings_problems` reports it, before any run

    def _why_closed(self, path: Path) -> str | None:
        """Why no run may get this path, whatever uses it."""
        target = self._real(path)
        if not is_within(target, [self._boundary]):
            return "it leads out of the repository"
        if is_within(target, self._closed):
            return "it belongs to the suite"
        if ".git" in target.parts[len(self._boundary.parts) :]:
            return "it belongs to git"
        if path.is_symlink():
            return self._why_not_in(target, self._boundary)
        return None

    def _real(self, path: Path) -> Path:
        """As `real`, but the links above a folder are followed once for all of its files."""
        if path.name in ("", "..") or os.path.islink(path):
            return real(path)
        return self._real_folder(path.parent) / path.name

    def _why_not_in(self, path: Path, top: Path) -> str | None:
        for folder in path.parents:
            if folder != top and folder.is_relative_to(top) and is_installed_or_private(folder):
                return "it is among installed packages or evals"
        return None

    def _add(self, path: Path) -> list[Path]:
        """Take a file or a folder. Returns the files that were not taken before."""
        if not os.path.exists(path):
            return []
        new = []
        for file, description in self.describe(path):
            if file not in self._found and description != "unreadable":
                self._found[file] = description
                new.append(file)
        return new

    def _add_imports(self) -> None:
        importing = [
            file for file in self._found if file.name in INSTRUCTION_FILES or self._is_in(file, {"rules"})
        ]
        for _ in range(_IMPORT_DEPTH):
            imported = []
            for file in importing:
                for path in references.imports_in(text_or_nothing(file), file.parent):
                    if os.path.isfile(path) and not path.is_relative_to(self._root):
                        self._left_out[path] = "it is imported from outside the project"
                        if self._is_shared(path):
                            self._lacking.append(path)
                    elif os.path.isfile(path) and self._may_import(path):
                        imported += self._add(path)
            importing = imported

    def _may_import(self, file: Path) -> bool:
        """Claude Code reads an import that is generated or installed as it does any other."""
        if file.parent.name == FOLDER and file.name in _NEVER_COPIED:
            return False
        for folder in file.parents:
            if folder != self._root and folder.is_relative_to(self._root) and is_private(folder):
                self._left_out[file] = "it is among evals or caches"
                return False
        return True

    def _is_shared(self, file: Path) -> bool:
        """Whether git tracks the file in the project's repository, so that it is not one person's own."""
        if self._why_closed(file):
            return False
        return bool(git_output(self._boundary, "ls-files", "--", f":(literal){real(file)}"))

    def _add_what_is_named(self) -> None:
        """Add the scripts that skills, commands, agents and other scripts name, and parts of `.claude/`."""
        read: set[Path] = set()
        while len(read) < len(self._found):
            for file in sorted(self._found.keys() - read):
                read.add(file)
                if file.suffix in references.SCRIPT_SUFFIXES or file in self._scripts:
                    self._follow_script(file, text_or_nothing(file))
                elif file.suffix == ".md":
                    self._follow_text(file, text_or_nothing(file))

    def _follow_hook(self, command: str) -> None:
        """Add the scripts and texts that a command names. A `package.json` there is what it works on."""
        paths = references.paths_in(command, self._root)
        self._add_from_claude_folder(paths)
        self._add_tools(command)
        for path in paths:
            if path.suffix in references.SCRIPT_SUFFIXES:
                self._add_named(path, is_run=True)
            elif path.suffix in (".md", ".txt"):
                self._add_named(path, is_run=False)

    def _follow_script(self, file: Path, text: str) -> None:
        self._add_tools(text)
        self._add_from_claude_folder(references.paths_in(text, self._root))
        self._add_from_claude_folder(references.paths_in(text, file.parent))
        if file.parent != self._root:  # there, its neighbours are the repository's source
            for helper in references.helpers_of(file, text):
                if helper.is_relative_to(file.parent) or self._is_tool(helper):
                    self._add_named(helper, is_run=True)
        self._add_data_of(file, text)

    def _add_data_of(self, script: Path, text: str) -> None:
        """Add the files that a script names in its own folder, or among other scripts."""
        knows_its_folder = script.parent != self._root and references.OWN_LOCATION.search(text)
        paths = references.paths_in(text, script.parent) if knows_its_folder else []
        for path in (*paths, *references.paths_in(text, self._root)):
            is_beside = knows_its_folder and path.is_relative_to(script.parent)
            if not (is_beside or references.is_among_scripts(path, self._root)):
                continue
            if os.path.isfile(path) and not self._tree.is_ignored(path):
                self._add_named(path, is_run=False)

    def _follow_text(self, file: Path, text: str) -> None:
        self._add_from_claude_folder(references.paths_in(text, self._root))
        self._add_from_claude_folder(references.paths_in(text, file.parent))
        if self._is_in(file, _COMPONENT_FOLDERS):
            self._add_tools(text)

    def _add_tools(self, text: str) -> None:
        for path in references.paths_from_the_root(text, self._root):
            self._add_named(path, is_run=path.suffix in references.SCRIPT_SUFFIXES or self._is_tool(path))
        for path in references.paths_in(text, self._root):
            if self._is_tool(path):
                self._add_named(path, is_run=True)

    def _add_from_claude_folder(self, paths: Iterable[Path]) -> None:
        """Add the entries of `.claude/` that these paths lie in. Nothing there is the repository's source."""
        folder = self._root / FOLDER
        for path in paths:
            if str(path).startswith(f"{folder}/") and os.path.exists(path):
                entry = folder / path.relative_to(folder).parts[0]
                if entry.name not in (*LOADED, "hooks") and not self._tree.is_ignored(path):
                    self._add_named_entry(entry)

    def _add_named_entry(self, entry: Path) -> None:
        if entry.name in _NEVER_COPIED or (entry.is_dir() and is_installed_or_private(entry)):
            return
        for file in self._add(entry):
            if self._tree.is_ignored(file):
                del self._found[file]

    def _add_named(self, path: Path, *, is_run: bool) -> None:
        if not os.path.isfile(path) or not path.is_relative_to(self._root):
            return
        is_run = is_run and path.suffix in ("", *references.SCRIPT_SUFFIXES)
        if path in self._found or self._may_take(path, is_run=is_run):
            self._add(path)
            self._add_from_claude_folder([path])
        if is_run and path in self._found:
            self._scripts.add(path)

    def _may_take(self, file: Path, *, is_run: bool) -> bool:
        """Whether a file that the project names may be given to a run. A script may have been built."""
        if file.parent.name == FOLDER and file.name in _NEVER_COPIED:
            return False
        reason = self._why_not_in(file, self._root)
        if reason is None and self._tree.is_ignored(file) and not is_run:
            reason = "git ignores it"
        if reason and not is_local(file):
            self._left_out[file] = reason
        return reason is None

    def _is_tool(self, path: Path) -> bool:
        return references.is_script(path, self._root)

    def _is_in(self, file: Path, kinds: set[str]) -> bool:
        """Whether the file lies in one of these folders of a `.claude/`."""
        name = f"/{self.name_of(file)}"
        return any(f"/{FOLDER}/{kind}/" in name for kind in kinds)
