"""A workspace before and after a run. Contents are kept apart, by their hash, so each is stored once."""

from __future__ import annotations

import functools
import hashlib
import os
import posixpath
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.sorting import by_code_unit

_MAX_LINK_HOPS = 40
_SECONDS_BETWEEN_AGES = 0.001
# Git's worktrees, its local remotes and Python's environments keep the workspace's full path in these.
_NAMES_ITS_PLACE = re.compile(
    r"(.*/)?(\.git|\.git/(config|worktrees/[^/]+/gitdir)|site-packages/(__editable__[^/]+|[^/]+\.pth))"
)
_A_RUNS_WORKSPACE = re.compile(rb"""/(?!/)[^\s"':]{0,1000}/home/cwd(?![\w.-])""")
_INTERPRETER = re.compile(r"(.*/)?python[\d.]*")


class FileState(NamedTuple):
    """What is at one path of a workspace."""

    kind: Literal["file", "executable", "link"]
    content: str  # the hash of a file's bytes, or where a link points
    size: int = 0


Manifest = Mapping[str, FileState]


class MissingFileError(AssertionError, FileNotFoundError):
    """The run did not leave this file: a failed verdict, not a broken grader."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _no_contents(content_hash: str) -> bytes:
    raise KeyError(content_hash)


@dataclass(frozen=True, kw_only=True)
class Files:
    """A workspace before and after a run. `contents` gives a file's bytes from their hash."""

    before: Manifest = field(default_factory=dict)
    after: Manifest = field(default_factory=dict)
    between: tuple[Manifest, ...] = ()  # in a conversation, at the end of each exchange but the last
    contents: Callable[[str], bytes] = _no_contents
    empty_folders: tuple[str, ...] = ()  # after the run; without them, git does not know a new repository
    by_age: tuple[str, ...] = ()  # the files after the run, the oldest first; `make` goes by that
    modes: Mapping[str, int] = field(default_factory=dict)  # of those with another than 644 or 755

    @classmethod
    def of(cls, created: Mapping[str, str | bytes]) -> Files:
        """Make up a workspace that was empty, and in which a run created these files."""
        after = {}
        contents = {}
        for given, content in created.items():
            path = posixpath.normpath(given)
            if path.partition("/")[0] in ("", ".", ".."):
                raise UserError(f"files: {given} is not inside the workspace; give a relative path")
            if not isinstance(content, str | bytes):
                raise UserError(f"files: {given} needs text or bytes, not {type(content).__name__}")
            if isinstance(content, str):
                content = content.encode()
            after[path] = FileState("file", digest(content), len(content))
            contents[after[path].content] = content
        return cls(after=after, contents=contents.__getitem__)

    @functools.cached_property
    def created(self) -> list[str]:
        return sorted(self.after.keys() - self.before.keys(), key=by_code_unit)

    @functools.cached_property
    def changed(self) -> list[str]:
        return sorted(path for path, state in self.after.items() if self.before.get(path, state) != state)

    @functools.cached_property
    def deleted(self) -> list[str]:
        return sorted(self.before.keys() - self.after.keys())

    def of_exchange(self, index: int) -> Files:
        """The workspace before and after one exchange, counted from 0. It is empty if none was recorded."""
        states = [self.before, *self.between, self.after]
        if index + 1 >= len(states):
            return Files()
        if index == len(self.between):
            return replace(self, before=states[index], between=())
        empty_folders = self._empty_folders_in(self.between[index])
        return Files(
            before=states[index], after=states[index + 1], contents=self.contents, empty_folders=empty_folders
        )

    def _empty_folders_in(self, earlier: Manifest) -> tuple[str, ...]:
        """Only the last are recorded. Those of a repository that was there earlier are what git needs."""
        kept = []
        for path in self.empty_folders:
            repository, is_in_one, _ = f"/{path}".partition("/.git/")
            if is_in_one and f"{repository}/.git/HEAD".removeprefix("/") in earlier:
                kept.append(path)
        return tuple(kept)

    def state(self, path: str) -> FileState:
        """The regular file at `path`, through links that stay inside the workspace."""
        __tracebackhide__ = True
        resolved = self._resolve(path)
        if resolved is None:
            raise MissingFileError(f"{path} leads out of the workspace")
        if resolved not in self.after:
            made = ", ".join(self.created[:10])
            if len(self.created) > 10:
                made += ", ..."
            raise MissingFileError(f"the run left no file {path} (it created {made or 'none'})")
        return self.after[resolved]

    def read(self, path: str) -> bytes:
        __tracebackhide__ = True
        return self.contents(self.state(path).content)

    def write_to(self, folder: Path) -> None:
        """Lay the workspace out again. Of the links that lead out of it, only a venv's Python is kept."""
        ages = {path: age for age, path in enumerate(reversed(self.by_age))}
        # Not the real times, since Python would trust a `.pyc` of the same second as an edit.
        newest = time.time()
        for path, state in self.after.items():
            resolved = path if self._is_python_of_a_venv(path) else self._resolve(path)
            if resolved is None or (state.kind != "link" and resolved != path):
                continue
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if state.kind == "link":
                target.symlink_to(state.content)
            else:
                content = self.contents(state.content)
                if self.names_its_place(path) and b"\0" not in content:
                    content = _A_RUNS_WORKSPACE.sub(lambda _: os.fsencode(folder), content)
                target.write_bytes(content)
                target.chmod(self.modes.get(path, 0o755 if state.kind == "executable" else 0o644) & 0o777)
                written_at = newest - ages.get(path, len(ages)) * _SECONDS_BETWEEN_AGES
                os.utime(target, (written_at, written_at))
        for path in self.empty_folders:
            if self._resolve(path) == path and path not in self.after:
                (folder / path).mkdir(parents=True, exist_ok=True)

    def names_its_place(self, path: str) -> bool:
        """Whether the file works only if it has the full path of the folder that holds the workspace."""
        return bool(_NAMES_ITS_PLACE.fullmatch(path)) or self._is_program_of_a_venv(path)

    def _is_program_of_a_venv(self, path: str) -> bool:
        venv, folder = posixpath.split(posixpath.dirname(path))
        return folder == "bin" and posixpath.join(venv, "pyvenv.cfg") in self.after

    def _is_python_of_a_venv(self, path: str) -> bool:
        state = self.after[path]
        if state.kind != "link" or not self._is_program_of_a_venv(path):
            return False
        is_in_place = self._resolve(posixpath.dirname(path)) == posixpath.dirname(path)
        return is_in_place and all(map(_INTERPRETER.fullmatch, (path, state.content)))

    def _resolve(self, path: str) -> str | None:
        """Follow the links and `..` in a path. None if it leaves the workspace or goes round in a circle."""
        done: list[str] = []
        pending = [path]
        hops = 0
        while pending:
            part = pending.pop()
            if part.startswith("/"):
                return None
            if "/" in part:
                pending.extend(reversed(part.split("/")))
            elif part == "..":
                if not done:
                    return None
                done.pop()
            elif part not in ("", "."):
                state = self.after.get("/".join([*done, part]))
                if state is None or state.kind != "link":
                    done.append(part)
                    continue
                hops += 1
                if hops > _MAX_LINK_HOPS:
                    return None
                pending.append(state.content)
        return "/".join(done)
