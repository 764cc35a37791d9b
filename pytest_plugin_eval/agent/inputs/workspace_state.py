"""Describes a filled run folder so that two fillings are equal when the agent could not tell them apart."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import Manifest, digest

# Rewritten with the clock or the inode by every scaffold, so git is asked for their meaning instead.
GIT_STORAGE = re.compile(
    r"(.*\.git)/(?:worktrees/[^/]+/)?(objects/|refs/|logs/|index$|packed-refs$|info/refs$|\w*HEAD$)"
)
_COMMIT_FORMAT = "%H %P%n%at %ct %T %an %ae %cn %ce %B %N"
_REF_FORMAT = (
    "%(refname) %(symref) %(if)%(*objectname)%(then)%(*objectname) %(taggerdate:unix) %(taggername) "
    "%(taggeremail) %(contents)%(else)%(objectname)%(end)"
)
_OBJECT_NAME = re.compile(r"\b[0-9a-f]{7,64}\b")
_TIMESTAMP = re.compile(r"\b\d{10}\b")


class WorkspaceState:
    """Describes a run folder after each filling. `contents` reads a file's content by its hash."""

    def __init__(self, folder: RunFolder, contents: Callable[[str], bytes]) -> None:
        self._folder = folder
        self._contents = contents
        self._digests: dict[str, str] = {}  # by a content's hash, since most fillings have the same files
        self._since = 0.0

    def describe(self, workspace: Manifest, filled_since: float) -> list[object]:
        """List the workspace's files, the layout of the whole folder, and each repository's history.

        Every time since `filled_since` is written as "now", so that two fillings have the same times.
        """
        self._since = filled_since
        parts: list[object] = []
        repositories = {self._folder.home / ".git"}
        layout = list(self._layout(repositories))
        bare = [os.path.relpath(each, self._folder.workspace) for each in repositories if each.name != ".git"]
        for path, state in sorted(workspace.items()):
            storage = GIT_STORAGE.match(path)
            if storage:
                repositories.add(self._folder.workspace / storage[1])
            elif any(_is_storage_of(each, path) for each in bare):
                continue
            elif state.kind == "link":
                parts.append((path, state.kind, self._digest(os.fsencode(state.content))))
            else:
                parts.append((path, state.kind, self._digest_of_content(state.content)))
        parts += layout
        for git in sorted(repositories):
            parts.append(self._history(git))
        return parts

    def _layout(self, repositories: set[Path]) -> Iterator[object]:
        """Each folder and file with its mode and time, and what the files beside the workspace hold.

        Repositories are not entered, but added to `repositories`.
        """
        for parent, folders, files in os.walk(self._folder.root):
            is_beside = not Path(parent).is_relative_to(self._folder.workspace)
            found = {name for name in folders if _is_a_repository(parent, name)}
            repositories.update(Path(parent, name) for name in found)
            folders[:] = sorted(set(folders) - found)
            yield os.path.relpath(parent, self._folder.root)
            for name in (".", *sorted(files)):
                path = f"{parent}/{name}"
                status = os.lstat(path)
                yield name, stat.S_IMODE(status.st_mode), self._time(int(status.st_mtime))
                if is_beside and os.path.isfile(path):
                    yield self._digest(Path(path).read_bytes())

    def _history(self, git: Path) -> object:
        """Describe a repository's commits, references and staged files, apart from when they were made."""
        if not any((git / "objects").glob("*/*")):
            if (git / "HEAD").is_file():
                return (git / "HEAD").read_text()
            return None
        env = {**self._folder.git_env(), "PATH": os.environ.get("PATH", os.defpath)}
        questions = (
            ("log", "--all", "--reflog", "--topo-order", "--reverse", "-z", f"--format={_COMMIT_FORMAT}"),
            ("for-each-ref", f"--format={_REF_FORMAT}"),
            ("ls-files", "--stage"),
        )
        commits, refs, staged = (git_output(git, "--git-dir=.", *each, env=env) for each in questions)
        if commits is None or refs is None or staged is None:
            return time.time()  # unknown, so like no other
        # A commit's hash depends on the clock, so each gets a name from its meaning and that of its parents.
        names: dict[str, str] = {}
        for commit in filter(None, commits.split("\0")):
            own_hash, _, meaning = commit.partition(" ")
            names[own_hash[:7]] = digest(os.fsencode(self._timeless(meaning, names)))
        pointers = [refs]
        for file in (*sorted(git.glob("*HEAD")), git / "logs/refs/stash"):
            if file.is_file():
                pointers.append(f"{file.name} {os.fsdecode(file.read_bytes())}")
        return sorted(names.values()), self._timeless("\n".join(pointers), names), staged

    def _timeless(self, text: str, commit_names: dict[str, str]) -> str:
        text = _TIMESTAMP.sub(lambda stamp: self._time(int(stamp[0])), text)
        text = _OBJECT_NAME.sub(lambda name: commit_names.get(name[0][:7], name[0]), text)
        return text.replace(str(self._folder.root), "")

    def _time(self, seconds: int) -> str:
        # File systems and git round down.
        if self._since - 2 <= seconds <= time.time():
            return "now"
        return str(seconds)

    def _digest_of_content(self, content_hash: str) -> str:
        if content_hash not in self._digests:
            self._digests[content_hash] = self._digest(self._contents(content_hash))
        return self._digests[content_hash]

    def _digest(self, data: bytes) -> str:
        return digest(data.replace(os.fsencode(self._folder.root), b""))


def _is_a_repository(parent: str, name: str) -> bool:
    """A bare one, such as a scaffold's remote, may have any name."""
    return name == ".git" or all(
        os.path.exists(f"{parent}/{name}/{part}") for part in ("HEAD", "objects", "refs")
    )


def _is_storage_of(bare: str, path: str) -> bool:
    return path.startswith(f"{bare}/") and bool(GIT_STORAGE.match(f".git{path.removeprefix(bare)}"))
