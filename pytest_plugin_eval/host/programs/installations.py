"""Finds what the programs on PATH need in order to run: link targets, interpreters and libraries."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.host.links import links_on_the_way, links_out_of, real
from pytest_plugin_eval.host.programs import python_packages

_PROGRAM_FOLDERS = ("bin", "sbin", "condabin")
_LIBRARIES = ("lib", "lib64", "libexec", "pyvenv.cfg")
# Beside `bin`, one of these shows a folder that a package manager filled, and nobody keeps notes in.
_INSTALLED_PREFIX = ("pyvenv.cfg", "conda-meta", "Cellar", "INSTALL_RECEIPT.json", "include", "pkg/tool")
_REST_OF_A_PREFIX = (
    *("bin", "sbin", "share", "include", "conda-meta", "ssl", "fonts", "Cellar", "opt", "Library"),
    *("Frameworks", "conf", "jmods", "release", "etc/fonts", "*-conda-*"),
)
_REST_OF_GO = ("pkg", "src", "go.env", "VERSION")
# What pyenv, rbenv, asdf, mise and their like keep beside `shims`.
_BESIDE_SHIMS = ("bin", "lib", "libexec", "versions", "version", "installs", "plugins", "*env.d")
# Beside package.json or a script, these hold code. Other entries may be somebody's own files.
_PARTS_OF_A_PACKAGE = ("package.json", "node_modules", "bin", "lib", "dist", "build", "src", "out")
_CODE = ("*.js", "*.mjs", "*.cjs", "*.py", "*.sh", "*.rb", "*.so", "*.so.*", "*.dylib", "*.jar")
_SCRIPT_BYTES = 4096  # launchers are short
_INTERPRETER = re.compile(r"\A#!\s*(/\S+)")
_LAUNCHED = re.compile(
    r"""(?:\bexec'?|^\s*(?:\.|source|java -jar|node|python3?))\s+(?:"([^"\n]+)"|'([^'\n]+)'|(\S+))"""
    r"""(?:[ \t]+"?([/$][^"\s]+))?""",
    re.MULTILINE,
)


@dataclass
class Needs:
    """Real paths that must be readable, and the links through which programs reach them."""

    paths: set[Path] = field(default_factory=set)
    links: set[Path] = field(default_factory=set)


@functools.cache
def needs_of(program_folders: tuple[Path, ...], libraries: tuple[Path, ...], home: Path) -> Needs:
    """Find what these programs and libraries need. The caller decides which of it may be opened."""
    search = _Search(home)
    for folder in program_folders:
        search.add_programs(folder)
    for library in libraries:
        search.add_library(library)
    return search.needs


class _Search:
    """Follows each program to what it needs. Every path is visited once, so loops end."""

    def __init__(self, home: Path) -> None:
        self.needs = Needs()
        self._home = home
        self._visited: set[tuple[str, Path]] = set()
        self._real_folders: dict[Path, Path] = {}

    def add_programs(self, folder: Path) -> None:
        if not os.path.isdir(folder) or not self._is_new("programs", real(folder)):
            self._follow(folder)
            return
        self._add_installation(self._add(folder))
        if folder.name in _PROGRAM_FOLDERS:  # `bin` may be a link, with the libraries beside the link
            self._add_prefix(folder.parent)
        for entry in _matching(real(folder), "*"):
            if os.access(entry, os.X_OK):
                self._add_program(entry)

    def add_library(self, folder: Path) -> None:
        """A folder that a variable such as PYTHONPATH names. A project's root is not opened whole."""
        self._follow(folder)
        if any(os.path.exists(folder / mark) for mark in (".git", ".env", "pyproject.toml")):
            for module in python_packages.importable(folder):
                self._add(module)
        elif os.path.exists(folder):
            self._add(folder)
            self._add_site_packages(real(folder))

    def _add_program(self, path: Path) -> None:
        if not os.path.isfile(path) or not self._is_new("program", path):
            return
        program = self._add(path)
        if os.path.islink(path):
            # A virtual environment's Python is a link, and its packages are beside the link.
            for step in filter(os.path.isfile, links_on_the_way(path)):
                self._add_installation(step.parent)
        folder = program.parent
        self._add_installation(folder)
        for launched in self._launched_by(program):
            self._add_program(launched)
        if folder not in self.needs.paths and folder != self._home and self._is_new("code", folder):
            self._add_all(folder, (*_CODE, "lib", "_internal", "*/__init__.py"))

    def _add_installation(self, folder: Path) -> None:
        """What belongs with the programs in this real folder."""
        if not self._is_new("installation", folder):
            return
        if "node_modules" in folder.parts:
            self._add_node_modules(Path(*folder.parts[: folder.parts.index("node_modules") + 1]))
        elif folder.name == "shims":
            self._add_version_manager(folder.parent)
        elif folder.name in _PROGRAM_FOLDERS:
            self._add(folder)
            self._add_prefix(folder.parent)
        for package in (folder, folder.parent):
            if package != self._home and os.path.isfile(package / "package.json"):
                self._add_all(package, (*_PARTS_OF_A_PACKAGE, "*.js", "*.mjs", "*.cjs"))

    def _add_prefix(self, prefix: Path) -> None:
        if not self._is_new("prefix", prefix):
            return
        self._add_all(prefix, _LIBRARIES)
        is_shared = real(prefix) in (self._home, real(self._home / ".local"))
        if is_shared or (os.path.exists(prefix / ".git") and not os.path.isdir(prefix / "Cellar")):
            # `share` holds every application's data here, so only a program's own part is opened.
            self._add_shared_data(prefix)
        elif any(os.path.exists(prefix / mark) for mark in _INSTALLED_PREFIX):
            self._add_all(prefix, _REST_OF_A_PREFIX)
            if os.path.isdir(prefix / "pkg/tool"):
                self._add_all(prefix, _REST_OF_GO)
        else:
            self._add_shared_data(prefix)
        for packages in python_packages.site_packages(prefix):
            self._add_site_packages(packages)
        base = python_packages.base_interpreter_folder(prefix)
        if base is not None:
            self._follow(base)
            self._add_installation(real(base))
        if os.path.isdir(prefix / "lib/node_modules"):
            self._add_node_modules(prefix / "lib/node_modules")

    def _add_shared_data(self, prefix: Path) -> None:
        """`share/NAME` of the program NAME. In `~/.local` that is where it keeps the user's own data."""
        if real(prefix) == real(self._home / ".local"):
            return
        for data in _matching(prefix, "share/*"):
            if os.path.exists(prefix / "bin" / data.name):
                self._add(data)

    def _add_version_manager(self, root: Path) -> None:
        if root == self._home:
            return
        self._add_all(root, _BESIDE_SHIMS)
        for pattern in ("versions/*", "installs/*/*"):
            for version in _matching(root, pattern):
                self._add(version)
                for packages in python_packages.site_packages(version):
                    self._add_site_packages(packages)

    def _add_site_packages(self, folder: Path) -> None:
        if self._is_new("site-packages", folder):
            for module in python_packages.editable_modules(folder):
                self._add(module)

    def _add_node_modules(self, folder: Path) -> None:
        if self._is_new("node_modules", folder):
            self._add(folder)
            for link in links_out_of(folder):  # `npm link`, or a workspace
                self._follow(link)
                if os.path.isfile(link / "package.json"):
                    self._add_installation(real(link))

    def _launched_by(self, program: Path) -> Iterator[Path]:
        """A script's interpreter, and the programs that a launcher hands over to."""
        try:
            with program.open("rb") as file:
                head = os.fsdecode(file.read(_SCRIPT_BYTES))
        except OSError:
            return
        if not head.startswith("#!") or "\0" in head:
            return
        yield from map(Path, _INTERPRETER.findall(head))
        for words in _LAUNCHED.findall(head):
            for word in words:
                word = re.sub(r"^\$\{?basedir\}?", lambda _: str(program.parent), word)  # as pnpm writes it
                path = Path(word)
                is_code = os.access(path, os.X_OK) or any(map(path.match, _CODE))
                if path.is_absolute() and is_code:
                    yield path

    def _add_all(self, folder: Path, patterns: tuple[str, ...]) -> None:
        for pattern in patterns:
            for path in _matching(folder, pattern):
                if path.name == "__init__.py" and "/" in pattern:  # it marks a package
                    self._add(path.parent)
                else:
                    self._add(path)

    def _add(self, path: Path) -> Path:
        target = self._reach(path)
        self.needs.paths.add(target)
        return target

    def _reach(self, path: Path) -> Path:
        """Note the links on the way to a path, and return where it really is."""
        if path.name in ("", "..") or os.path.islink(path):
            self._follow(path)
            return real(path)
        # Thousands of programs lie in a few folders, so the way to each folder is walked once.
        folder = path.parent
        if folder not in self._real_folders:
            self._real_folders[folder] = self._reach(folder)
        real_folder = self._real_folders[folder]
        return path if real_folder == folder else real_folder / path.name

    def _follow(self, path: Path) -> None:
        self.needs.links.update(links_on_the_way(path))

    def _is_new(self, role: str, path: Path) -> bool:
        is_new = (role, path) not in self._visited
        self._visited.add((role, path))
        return is_new


def _matching(folder: Path, pattern: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return [path for path in folder.glob(pattern) if os.path.exists(path)]
    return []
