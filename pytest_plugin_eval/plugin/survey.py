"""Divides a plugin's files into those that make the plugin, strays, and those that no agent may read."""

from __future__ import annotations

import enum
import functools
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.plugin import stray_files
from pytest_plugin_eval.plugin.mentions import Mentions

RESULTS_MARKER = "stored-runs.jsonl"
NEVER_PART = {".git", "__pycache__", ".DS_Store", ".coverage", ".hypothesis", ".tox", ".nox"} | {
    f".{tool}_cache" for tool in ("pytest", "mypy", "ruff")
}
_IN_A_SUITE = ("evals.json", "trigger-eval.json", "routing.yaml", "mocks", "results")
_BESIDE_A_SUITE = ("SKILL.md", ".claude-plugin", "plugin.json")
_PIECE_BYTES = 1 << 16

Listing = Mapping[str, str]  # what each file holds, by its path


@dataclass(frozen=True, kw_only=True)
class PluginFiles:
    """A plugin's own files, with one hash of them all, and the paths that runs must not read."""

    content_hash: str
    hidden: tuple[Path, ...]
    listing: Listing


class Kind(enum.Enum):
    """What a file or folder is to the plugin around it."""

    PART = enum.auto()
    STRAY = enum.auto()  # readable, but no input
    HIDDEN = enum.auto()


class Survey:
    """One walk through a plugin. Make it, then call `take` once.

    `private` paths are hidden, and so is each file for which `holds_cases` is true.
    Afterwards `read` has the files and folders behind the listing, and `passed_over` has the rest.
    """

    def __init__(self, root: Path, private: Collection[Path], holds_cases: Callable[[Path], bool]) -> None:
        self._holds_cases = holds_cases
        self._root = root
        self._prefix = os.path.join(root, "")
        self._private = frozenset(private)
        self._hidden: list[Path] = []
        self.mentions = Mentions(root, files_below)
        self.read: list[Path] = []
        self.passed_over: dict[Path, Kind | None] = {}  # None for what could not be read

    def take(self) -> PluginFiles:
        listing = {}
        for path, description in self._describe(self._root, frozenset()):
            listing[self.name_of(path)] = description
        return PluginFiles(content_hash=hash_listing(listing), hidden=tuple(self._hidden), listing=listing)

    def describe(self, path: Path) -> Iterator[tuple[Path, str]]:
        """Each of the plugin's own files at or below this path, with what it holds."""
        try:
            yield from self._describe_entry(path, frozenset({self._root.resolve()}))
        except OSError:
            yield path, "unreadable"

    def name_of(self, path: Path) -> str:
        """The path from the root. `relative_to` would be a fifth of a large plugin's survey."""
        return str(path).removeprefix(self._prefix)

    def classify(self, path: Path) -> Kind:
        """What an entry of a folder is. Raises `OSError` if that cannot be told."""
        names = set()
        if path.is_dir():
            names = set(os.listdir(path))
        if path in self._private or path.name in NEVER_PART or holds_evals(path, names):
            return Kind.HIDDEN
        return self.kind_of(path)

    def kind_of(self, path: Path) -> Kind:
        if stray_files.is_editors_file(path) and self._stray_unless_read(path) is Kind.STRAY:
            return Kind.STRAY
        if self._holds_cases(path):  # it would give the expectations away
            return Kind.HIDDEN
        status = path.stat()
        kind = _apparent_kind(path, self.name_of(path), _version(status), stat.S_ISREG(status.st_mode))
        if kind is Kind.STRAY:
            return self._stray_unless_read(path)
        is_doubtful = kind is Kind.HIDDEN and not self._is_surely_hidden(path)
        if is_doubtful and self.mentions.gives_path(Path(self.name_of(path))):
            return Kind.PART
        return kind

    def installed_among(self, names: set[str]) -> set[str]:
        """The entries of `node_modules`, less the caches that linters and test runners make there."""
        return names - {".cache", ".vite", ".vite-temp", ".tmp"}

    def linked_packages(self, node_modules: Path) -> list[Path]:
        """The packages that are edited in place, as with `npm link`. Their version does not show an edit."""
        packages = [*node_modules.glob("*"), *node_modules.glob("@*/*")]
        linked = [package for package in packages if package.is_symlink() and package.is_dir()]
        return sorted(each for each in linked if "node_modules" not in each.resolve().parts)

    def _stray_unless_read(self, path: Path) -> Kind:
        if self.mentions.may_read(Path(self.name_of(path))):
            return Kind.PART
        return Kind.STRAY

    def _is_surely_hidden(self, path: Path) -> bool:
        return path.is_file() and stray_files.is_our_output(path, path.relative_to(self._root))

    def _describe(self, folder: Path, above: frozenset[Path]) -> Iterator[tuple[Path, str]]:
        above |= {folder.resolve()}
        for name in sorted(os.listdir(folder)):
            path = folder / name
            try:
                yield from self._describe_entry(path, above)
            except OSError:
                self.passed_over[path] = None
                yield path, "unreadable"

    def _describe_entry(self, path: Path, above: frozenset[Path]) -> Iterator[tuple[Path, str]]:
        kind = self.classify(path)
        if kind is Kind.HIDDEN:
            self._hidden.append(path)
        if kind is not Kind.PART:
            self.passed_over[path] = kind
            return
        mode = path.stat().st_mode
        self.read.append(path)
        names = set()
        if stat.S_ISDIR(mode):
            names = set(os.listdir(path))
        if "pyvenv.cfg" in names:  # too large to read; its packages' folders name their versions
            self.read += [*path.glob("lib"), *path.glob("lib/*"), *path.glob("lib/*/site-packages")]
            yield path, " ".join(sorted(entry.name for entry in path.glob("lib/*/site-packages/*.dist-info")))
        elif path.name == "node_modules" and names:  # likewise, by its packages' manifests
            manifests = sorted([*path.glob("*/package.json"), *path.glob("@*/*/package.json")])
            self.read += [*path.glob("*"), *path.glob("@*/*"), *manifests]
            yield path, " ".join([*sorted(self.installed_among(names)), *map(hash_file, manifests)])
            for package in self.linked_packages(path):
                yield from self._describe_entry(package, above)
        elif stat.S_ISDIR(mode) and path.resolve() not in above:
            yield from self._describe(path, above)
        elif stat.S_ISREG(mode):
            description = hash_file(path)
            if mode & stat.S_IXUSR:
                description += "x"
            yield path, description


@functools.cache
def _apparent_kind(path: Path, name: str, version: tuple[int, ...], is_file: bool) -> Kind:
    relative = Path(name)
    if is_file and (
        stray_files.is_our_output(path, relative) or stray_files.may_be_receiving_output(path, relative)
    ):
        return Kind.HIDDEN
    if stray_files.is_where_output_goes(relative) and stray_files.looks_like_by_product(path):
        return Kind.STRAY
    if is_file and stray_files.is_in_a_test_report(path, relative):
        return Kind.STRAY
    if stray_files.is_authors_setting(relative) or (is_file and stray_files.is_style_of_a_report(path)):
        return Kind.STRAY
    if name == stray_files.WORKTREES:
        return Kind.HIDDEN
    return Kind.PART


def files_below(root: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """The readable files at or below `root`, through links too, without editors' files and caches."""
    if root.is_file():
        yield root
    for name in _names_below(root, skipped):
        yield root / name


def _names_below(root: Path, skipped: Collection[Path] = ()) -> Iterator[str]:
    """Those files' paths from `root`. They are text, since a `Path` costs more than a call to the system."""
    top = os.path.join(root, "")
    left_out = {str(path) for path in skipped}
    visited = set()
    for parent, folders, files in os.walk(top, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited or RESULTS_MARKER in files:
            folders.clear()
            continue
        visited.add(real_parent)
        start = os.path.join(parent, "")
        folders[:] = [name for name in sorted(folders) if _counts(start + name, name, left_out)]
        for name in sorted(files):
            path = start + name
            if _counts(path, name, left_out) and os.path.isfile(path) and os.access(path, os.R_OK):
                yield path.removeprefix(top)


def _counts(path: str, name: str, left_out: Collection[str]) -> bool:
    is_cache = name in NEVER_PART and name != ".git"
    return not (is_cache or path in left_out or stray_files.is_editors_file(path))


def list_folder(root: Path) -> Listing:
    """The hash of each file in a folder that the agent may read whole."""
    if root.is_file():
        return {".": hash_file(root)}
    top = os.path.join(root, "")
    # Stored hashes depend on this order, which is that of `Path`.
    names = sorted(_names_below(root), key=lambda name: name.split(os.sep))
    return {name: hash_file(top + name) for name in names}


def hash_folder(root: Path) -> str:
    return hash_listing(list_folder(root))


def hash_listing(listing: Listing) -> str:
    lines = "".join(f"{path}\0{description}\0" for path, description in listing.items())
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def hash_file(path: str | Path) -> str:
    """The SHA-256 of the file, which is read again only after an edit."""
    return _hash_version(os.fspath(path), _version(os.stat(path)))


def _version(status: os.stat_result) -> tuple[int, ...]:
    """A key for caches, which changes whenever the file does."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _hash_version(path: str, version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    # `hashlib.file_digest` clears a large buffer for each file, which takes longer than a small file does.
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def holds_evals(folder: Path, children: set[str]) -> bool:
    """Whether the folder is an eval directory, a case or a folder of results."""
    is_suite = (
        folder.name == "evals"
        and "SKILL.md" not in children
        and (
            not children.isdisjoint(_IN_A_SUITE)
            or any((folder.parent / mark).exists() for mark in _BESIDE_A_SUITE)
        )
    )
    is_case = "graders" in children and not children.isdisjoint(("prompt.md", "case.yaml"))
    return is_suite or is_case or not children.isdisjoint((RESULTS_MARKER, "aggregate-result.json"))
