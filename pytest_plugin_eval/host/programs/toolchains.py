"""Tells toolchains and version managers where they are installed, since a run has another home."""

from __future__ import annotations

import contextlib
import os
import sys
import tomllib
from pathlib import Path

from pytest_plugin_eval.host.programs import python_packages

VERSIONS_FILE = ".tool-versions"
# Each names a folder, or a list of folders, that holds only code.
_LIBRARY_VARIABLES = (
    *("PYTHONPATH", "NODE_PATH", "PERL5LIB", "RUBYLIB", "GEM_HOME", "GEM_PATH", "R_LIBS_USER"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "JAVA_HOME", "GOROOT", "DOTNET_ROOT"),
)
_CHOICES = (
    *("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN"),
    *("ASDF_DIR", "CONDA_PREFIX"),
)
_CACHES = "Library/Caches" if sys.platform == "darwin" else ".cache"
# Variable: its default below the home, and the parts that are opened without being on PATH.
_MANAGERS = {
    "RUSTUP_HOME": (".rustup", ("toolchains", "settings.toml")),
    "VOLTA_HOME": (".volta", ("tools", "layout.v*")),
    "PYENV_ROOT": (".pyenv", ()),
    "RBENV_ROOT": (".rbenv", ()),
    "NODENV_ROOT": (".nodenv", ()),
    "ASDF_DATA_DIR": (".asdf", ()),
    "MISE_DATA_DIR": (".local/share/mise", ()),
    "PLAYWRIGHT_BROWSERS_PATH": (f"{_CACHES}/ms-playwright", ("*-*",)),
    "PUPPETEER_CACHE_DIR": (".cache/puppeteer", ("*",)),
}


def variables() -> dict[str, str]:
    """The variables that lead a toolchain to its files from another home."""
    env = {name: os.environ[name] for name in (*_LIBRARY_VARIABLES, *_CHOICES) if os.environ.get(name)}
    for name, (default, _) in _MANAGERS.items():
        folder = os.environ.get(name) or str(Path.home() / default)
        if os.path.isdir(folder):
            env[name] = folder
    return env


def absolute_folders(search_path: str) -> list[Path]:
    """The absolute entries of a search path. In a run, a relative one means the workspace."""
    return [Path(entry) for entry in search_path.split(os.pathsep) if os.path.isabs(entry)]


def libraries() -> list[Path]:
    """What programs load through these variables, or from their default places in the home."""
    env = variables()
    found = []
    for name in _LIBRARY_VARIABLES:
        found += absolute_folders(env.get(name, ""))
    for name, (_, parts) in _MANAGERS.items():
        if name in env:
            for part in parts:
                found += Path(env[name]).glob(part)
    return [*found, *_user_packages()]


def write_default_versions(folder: Path) -> None:
    """Write the user's default versions where asdf and mise find them: above the workspace.

    Only versions are taken from mise's configuration, since it may also hold secrets.
    """
    lines = []
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "mise", "config.toml")
    with contextlib.suppress(OSError, ValueError):
        for tool, wanted in tomllib.loads(config.read_text("utf-8")).get("tools", {}).items():
            lines.append(f"{tool} {_versions(wanted)}")
    with contextlib.suppress(OSError, ValueError):
        lines += (Path.home() / VERSIONS_FILE).read_text("utf-8").splitlines()
    if lines:
        (folder / VERSIONS_FILE).write_text("\n".join(lines) + "\n", "utf-8")


def share_user_packages(run_home: Path) -> None:
    """Let Python import what `pip install --user` installed. New installs still go to the run's home."""
    for packages in _user_packages():
        own = run_home / packages.relative_to(Path.home())
        own.mkdir(parents=True, exist_ok=True)
        (own / "real-home.pth").write_text(f"import site; site.addsitedir({str(packages)!a})\n")


def _user_packages() -> list[Path]:
    on_macos = Path.home().glob("Library/Python/*/lib/python/site-packages")
    return [*python_packages.site_packages(Path.home() / ".local"), *on_macos]


def _versions(wanted: object) -> str:
    if isinstance(wanted, list):
        return " ".join(map(_versions, wanted))
    if isinstance(wanted, dict):
        return str(wanted.get("version", "latest"))
    return str(wanted)
