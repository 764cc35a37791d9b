"""Divides a plugin's files into those that make the plugin and those that no agent may read."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import stat
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

RESULTS_MARKER = "stored-runs.jsonl"
_NEVER_PART = {".git", "__pycache__", ".DS_Store", ".coverage", ".hypothesis", ".tox", ".nox"} | {
    f".{tool}_cache" for tool in ("pytest", "mypy", "ruff")
}
_IN_A_SUITE = ("evals.json", "trigger-eval.json", "routing.yaml", "mocks", "results")
_BESIDE_A_SUITE = ("SKILL.md", ".claude-plugin", "plugin.json")
# A result or report that an earlier invocation left here holds the graders.
_OUR_OUTPUT = re.compile(
    rb'\A\{\s*"schemaVersion": ?1,\s*"claudeVersion"|<meta name="generator" content="pytest-plugin-eval'
    rb"|<title>Eval report \xe2\x80\x94 "  # of `claude plugin eval`
    rb"|\A## \S+ Plugin evals (passed|failed|partial): "
)
_PYTESTS_OUTPUT = re.compile(
    rb'<testsuites name="pytest tests"|<title id="head-title">|\A\S*=+ test session starts'
)


@dataclass(frozen=True, kw_only=True)
class PluginFiles:
    content_hash: str
    hidden: tuple[Path, ...]


def survey(root: Path, private: Collection[Path] = ()) -> PluginFiles:
    """Hash all that an agent could read. `private` paths, suites, results and caches are hidden instead."""
    hidden: list[Path] = []
    total = hashlib.sha256()
    for path, description in _describe(root, frozenset(private), hidden, frozenset()):
        total.update(os.fsencode(f"{path.relative_to(root)}\0{description}\0"))
    return PluginFiles(content_hash=total.hexdigest(), hidden=tuple(hidden))


def hash_folder(root: Path) -> str:
    """Every file below, for a folder that the agent may read whole."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    lines = (f"{path.relative_to(root)}\0{hash_file(path)}\0" for path in files)
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def hash_file(path: Path) -> str:
    status = path.stat()
    return _hash_version(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _hash_version(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe(
    folder: Path, private: frozenset[Path], hidden: list[Path], above: frozenset[Path]
) -> Iterator[tuple[Path, str]]:
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        try:
            mode = path.stat().st_mode
            names = set(os.listdir(path)) if stat.S_ISDIR(mode) else set()
            if path in private or path.name in _NEVER_PART or _holds_evals(path, names):
                hidden.append(path)
            elif "pyvenv.cfg" in names:  # too large to read; its packages' folders name their versions
                yield (
                    path,
                    " ".join(sorted(entry.name for entry in path.glob("lib/*/site-packages/*.dist-info"))),
                )
            elif path.name == "node_modules" and names:  # likewise, by its packages' manifests
                manifests = sorted([*path.glob("*/package.json"), *path.glob("@*/*/package.json")])
                yield path, " ".join([*sorted(names), *map(hash_file, manifests)])
            elif stat.S_ISDIR(mode) and path.resolve() not in above:
                yield from _describe(path, private, hidden, above)
            elif stat.S_ISREG(mode) and _is_our_output(path):
                hidden.append(path)
            elif stat.S_ISREG(mode):
                yield path, hash_file(path) + ("x" if mode & stat.S_IXUSR else "")
        except OSError:
            yield path, "unreadable"


def _holds_evals(folder: Path, children: set[str]) -> bool:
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


def _is_our_output(path: Path) -> bool:
    if path.suffix not in (".json", ".html", ".xml", ".md", ".txt", ".log", ".out"):
        return False
    with path.open("rb") as file:
        head = file.read(2000)
    if path.suffix == ".md":  # may quote the others
        return bool(_OUR_OUTPUT.match(head))
    # An empty one may be where the shell is sending ours. A skill may ship either as an example.
    if not head or _PYTESTS_OUTPUT.search(head):
        return not any((folder / "SKILL.md").exists() for folder in path.parents)
    return bool(_OUR_OUTPUT.search(head))


def git_output(folder: Path, *arguments: str, env: dict[str, str] | None = None) -> str | None:
    """None when git is missing or fails."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], capture_output=True, stdin=subprocess.DEVNULL, env=env
        )
    except FileNotFoundError:
        return None
    return os.fsdecode(done.stdout).strip() if done.returncode == 0 else None


def repository_root(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def main_checkout(repository: Path) -> Path | None:
    """The checkout that has this one among its linked worktrees."""
    try:
        record = repository / (repository / ".git").read_text().removeprefix("gitdir:").strip()
        linked = record / (record / "gitdir").read_text().strip()
    except (OSError, ValueError):
        return None
    # Any folder can claim to be a worktree, so the other side must agree.
    if linked.resolve() != repository.resolve() / ".git":
        return None
    common = record.resolve().parent.parent
    return common.parent if common.name == ".git" else common
