"""Writes a git commit out to a folder, whole: with its submodules, large files and links."""

from __future__ import annotations

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.git import git_output, outside_any_hook
from pytest_plugin_eval.host.links import is_within, links_out_of, real

_SUBMODULE, _LINK = "160000", "120000"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_POINTER_BYTES = 1024


@dataclass
class Export:
    """A commit of `repository`, in `copy`. `gaps` says why a path in the copy is not as it was then."""

    repository: Path
    copy: Path
    gaps: dict[Path, str] = field(default_factory=dict)

    def today(self, path: Path) -> Path:
        """Where a path of the copy is in the working tree."""
        return self.repository / path.relative_to(self.copy)

    def then(self, path: Path) -> Path:
        """Where a path of the working tree is in the copy."""
        return self.copy / path.relative_to(self.repository)

    def write(self, commit: str) -> None:
        self._check_out(self.repository, commit, self.copy)
        (self.copy / ".git").mkdir()  # marks the root, as in the working tree

    def retarget(self, link: Path) -> None:
        """Make a link in the copy lead where it did then, and never into today's files."""
        target = Path(os.path.normpath(self.today(link).parent / os.readlink(link)))
        if not is_within(target, [self.repository]):
            target = real(target)
        if is_within(target, [self.repository]):
            target = Path(os.path.relpath(self.then(target), link.parent))
        if real(link.parent / target) != real(link):
            link.unlink()
            link.symlink_to(target)

    def parts_used_by(self, plugin: Path) -> list[Path]:
        """A folder of the copy, and all else in the copy that its links lead to."""
        parts = [plugin]
        for part in parts:  # grows as links are found
            for target in map(real, links_out_of(part)):
                if is_within(target, [self.copy]) and not is_within(target, parts):
                    parts.append(target)
        return parts

    def _check_out(self, source: Path, commit: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            # The user's index stays as it is, and nothing is downloaded.
            env = {**outside_any_hook(), "GIT_INDEX_FILE": f"{scratch}/index", "GIT_LFS_SKIP_SMUDGE": "1"}
            git = (f"--work-tree={folder}", "-c", "core.sparseCheckout=false")
            steps = (("read-tree", commit), ("checkout-index", "--all", "--force"))
            if any(git_output(source, *git, *step, env=env) is None for step in steps):
                raise UserError(f"--eval-against: git could not check {commit[:12]} out of {source}")
        listing = git_output(source, "ls-tree", "-rlz", "--full-tree", commit) or ""
        for entry in filter(None, listing.split("\0")):
            details, _, name = entry.partition("\t")
            mode, _, object_id, size = details.split()
            if mode == _SUBMODULE:
                self._add_submodule(source, name, object_id, folder / name)
            elif mode == _LINK:
                if (folder / name).is_symlink():  # under `core.symlinks=false` it is a text file
                    self.retarget(folder / name)
            else:
                self._match_line_ends(folder / name, int(size))
                if int(size) < _MAX_POINTER_BYTES:
                    self._fill_large_file(source, folder / name)

    def _match_line_ends(self, file: Path, stored_size: int) -> None:
        """Under `core.autocrlf` git writes CRLF, even where the working tree has kept an editor's LF."""
        today = self.today(file)
        if file.stat().st_size == stored_size or not today.is_file() or b"\r\n" in today.read_bytes():
            return
        as_stored = file.read_bytes().replace(b"\r\n", b"\n")
        if len(as_stored) == stored_size:
            file.write_bytes(as_stored)

    def _add_submodule(self, parent: Path, name: str, commit: str, folder: Path) -> None:
        # One that has been removed since is still in the parent's own storage.
        places = [_storage(parent) / "modules" / name]
        if (parent / name / ".git").exists():
            places.insert(0, parent / name)
        for place in filter(os.path.isdir, places):
            if git_output(place, f"--work-tree={folder}", "cat-file", "-t", commit) == "commit":
                self._check_out(place, commit, folder)
                return
        self.gaps[folder] = (
            f"is a submodule whose commit {commit[:12]} is not on this machine; "
            "run `git submodule update --init --recursive`, and fetch that commit in it"
        )

    def _fill_large_file(self, source: Path, file: Path) -> None:
        pointer = file.read_bytes()
        if not pointer.startswith(_LFS_POINTER):
            return
        content_hash = pointer.partition(b"oid sha256:")[2][:64].decode(errors="replace")
        stored = _storage(source) / "lfs/objects" / content_hash[:2] / content_hash[2:4] / content_hash
        if content_hash.isalnum() and stored.is_file():
            shutil.copyfile(stored, file)
        else:
            self.gaps[file] = "is in Git LFS and not on this machine; run `git lfs fetch` for that version"


def _storage(repository: Path) -> Path:
    return repository / (git_output(repository, "rev-parse", "--git-common-dir") or ".git")
