"""The folder that a case names as its `workspace`: what is copied from it, and what it must not hold."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_plugin_eval.errors import did_you_mean, shown_path
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.stray_files import is_editors_file
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout

MAX_ENTRIES = 200_000

_PYTHON_CASE = re.compile(r"\bmark\.eval_case\b")
_LISTS_GRADERS = re.compile(r"""^\W*graders["']?\s*:""", re.MULTILINE)
_ONLY_FIXTURES = "name a folder that holds only what the agent should find"


class WorkspaceError(ValueError):
    """Why a folder cannot be a workspace. The message follows the folder's name."""


class Part(NamedTuple):
    """One thing to copy."""

    name: str  # its path in the workspace
    source: str  # text, since making a `Path` takes longer than copying a small file
    kind: Literal["folder", "file", "link"]


def find_workspace(written: str, start: Path, case_file: Path, suite: Suite) -> Path:
    """The folder that `written` names from `start`. Raises `WorkspaceError` if it cannot be used."""
    folder = Path(os.path.normpath(start / written))
    home = suite.eval_dir
    if not case_file.is_relative_to(home) and folder.is_relative_to(start):
        home = start  # a test outside the suite may keep its fixtures beside it
    if not folder.is_relative_to(home):
        raise WorkspaceError(f"is outside {shown_path(home)}; move it in, or link to it from there")
    if not os.path.exists(folder):
        advice = did_you_mean(folder.name, names_in(folder.parent)) or f"; paths start from {start.name}/"
        raise WorkspaceError(f"does not exist{advice}")
    if not os.path.isdir(folder):
        raise WorkspaceError("is not a folder; name its folder, or use `files`")
    if real(case_file.parent).is_relative_to(real(folder)):
        raise WorkspaceError(f"holds the case itself; {_ONLY_FIXTURES}")
    fault = _fault_of(folder, suite.eval_dir, suite.root)
    if fault:
        raise WorkspaceError(fault)
    return folder


def parts_of(folder: Path, suite_root: Path) -> list[Part]:
    """All that is copied, each folder before what it holds. Raises `WorkspaceError`.

    A relative link that stays in the folder is kept. Any other would lead nowhere in the copy, so what
    it points at is copied in its place.
    """
    repository = real(repository_root(suite_root) or suite_root)
    _check_link(folder, repository)
    parts = []
    for part in _walk(folder, "", real(folder), repository, (real(folder),)):
        parts.append(part)
        if len(parts) > MAX_ENTRIES:
            raise WorkspaceError(f"holds over {MAX_ENTRIES:,} files; keep large data in `add_dirs`")
    return parts


def clash_with(folder: Path, names: Iterable[str]) -> str | None:
    """The first of these files that cannot be written over a copy of the folder."""
    for name in names:
        path = folder / name
        if os.path.isdir(path):
            return name
        if any(os.path.isfile(above) for above in path.parents):
            return name
    return None


def secret_in(folder: Path, suite: Suite) -> str | None:
    """What a folder that the agent reads where it is would show of the suite, in words."""
    return _secret_below(real(folder), real(suite.eval_dir))


def graded_case_in(folder: Path, names: Iterable[str], eval_dir: Path) -> Path | None:
    """The file that makes a folder with these entries a case beyond doubt, or a file of Python cases.

    A `prompt.md` with no graders is not enough: a fixture may have a file of that name.
    """
    names = list(names)
    for wanted in (layout.PROMPT_FILE, layout.CASE_FILE):
        name = layout.find(wanted, names)
        if name and ("graders" in names or _inherits_graders(folder, eval_dir)):
            return folder / name
        if name and wanted == layout.CASE_FILE and _LISTS_GRADERS.search(text_or_nothing(folder / name)):
            return folder / name
    for name in names:
        if name.endswith(".py") and _PYTHON_CASE.search(text_or_nothing(folder / name)):
            return folder / name
    return None


def _inherits_graders(folder: Path, eval_dir: Path) -> bool:
    # Imported late: it brings in every field of a case, which a pytest run without evals rarely needs.
    from pytest_plugin_eval.suite.defaults import defaults_for

    return defaults_for(folder.parent, eval_dir).sets("graders")


def _walk(folder: Path, prefix: str, top: Path, repository: Path, above: tuple[Path, ...]) -> Iterator[Part]:
    """`top` is the real workspace, and `above` the real folders that are being walked."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise WorkspaceError(f"cannot be read at {shown_path(folder)}: {error.strerror}") from None
    for entry in entries:
        name, source = entry.name, entry.path
        is_file = os.path.isfile(source)
        # A submodule's `.git` is a file that points into the repository around it.
        if name == "__pycache__" or is_editors_file(source) or (name == ".git" and is_file):
            continue
        if entry.is_symlink():
            if _stays_inside(folder / name, prefix, top):
                yield Part(prefix + name, source, "link")
                continue
            _check_link(folder / name, repository)
        if is_file and os.access(source, os.R_OK):
            yield Part(prefix + name, source, "file")
            continue
        path = folder / name
        if not os.path.isdir(path):
            raise WorkspaceError(f"holds {shown_path(path)}, which is no readable file; remove or mend it")
        if any(each.is_relative_to(real(path)) for each in above):
            raise WorkspaceError(f"has a link back to a folder above it, {shown_path(path)}; remove the link")
        yield Part(prefix + name, source, "folder")
        yield from _walk(path, f"{prefix}{name}/", top, repository, (*above, real(path)))


def _stays_inside(link: Path, prefix: str, top: Path) -> bool:
    """Whether the link leads to the same place in a copy of the workspace."""
    target = os.path.normpath(os.path.join(prefix, os.readlink(link)))
    if os.path.isabs(target) or target.split("/")[0] == "..":
        return False
    return real(link).is_relative_to(top) and real(link) == real(top / target)


def _check_link(path: Path, repository: Path) -> None:
    target = real(path)
    if not target.is_relative_to(repository):
        raise WorkspaceError(
            f"leads out of the repository: {shown_path(path)} is really {target}; put a copy in its place"
        )
    if target.is_relative_to(repository / ".git"):
        raise WorkspaceError(f"leads into the repository's history at {shown_path(path)}; remove the link")


@functools.lru_cache(maxsize=256)
def _fault_of(folder: Path, eval_dir: Path, suite_root: Path) -> str | None:
    """Why the folder cannot be copied, or would show the agent how it is graded. Cases share the answer."""
    try:
        parts = parts_of(folder, suite_root)
    except WorkspaceError as error:
        return str(error)
    suite = real(eval_dir)
    for part in (Part("", str(folder), "folder"), *parts):
        is_way_in = not part.name or os.path.islink(part.source)
        if part.kind == "link" or (part.kind == "file" and not is_way_in):
            continue
        secret = _secret_at(real(Path(part.source)), suite, is_way_in=is_way_in)
        if secret:
            return f"would show the agent {secret}; {_ONLY_FIXTURES}"
    return None


@functools.lru_cache(maxsize=256)
def _secret_below(folder: Path, eval_dir: Path) -> str | None:
    if not folder.is_relative_to(eval_dir):
        return None
    for below, _, _ in os.walk(folder):
        secret = _secret_at(Path(below), eval_dir, is_way_in=Path(below) == folder)
        if secret:
            return secret
    return None


def _secret_at(path: Path, eval_dir: Path, *, is_way_in: bool) -> str | None:
    """What the agent must not see at this real path, in words."""
    if eval_dir.is_relative_to(path):
        return "the whole suite"
    if not path.is_relative_to(eval_dir):
        return None
    owner = _case_around(path, eval_dir)
    if owner is None:
        case = graded_case_in(path, names_in(path), eval_dir)
        if case:
            return f"the case {shown_path(case)}"
    if not is_way_in:  # below a fixture, `mocks` and `results` are that project's own
        return None
    names = path.relative_to(owner or eval_dir).parts
    if owner is None:
        for name in names:
            if name in ("graders", *layout.RESERVED_FOLDERS):
                return f"the suite's {name}"
        if _has_suite_mocks(path):
            return f"the mocks of {shown_path(path)}"
    elif names[0] in ("graders", *layout.RESERVED_FOLDERS):
        return f"the {names[0]} of {shown_path(owner)}"
    if os.path.isfile(path) and _describes_cases(path, owner):
        return shown_path(path)
    return None


def _case_around(path: Path, eval_dir: Path) -> Path | None:
    """The folder of the case that this path is a part of. A case's data may look like anything."""
    for folder in layout.groups_down_to(path.parent, eval_dir):
        if os.path.isfile(folder / layout.PROMPT_FILE) or os.path.isfile(folder / layout.CASE_FILE):
            return folder
    return None


def _has_suite_mocks(folder: Path) -> bool:
    """Whether the folder has mocks as a suite writes them: `mocks/<server>/<tool>.md`, or `mocks/_bin`."""
    return os.path.isdir(folder / "mocks" / "_bin") or any(folder.glob("mocks/*/*.md"))


def _describes_cases(file: Path, owner: Path | None) -> bool:
    name = layout.canonical(file.name)
    if owner:
        return file.parent == owner and name in (layout.PROMPT_FILE, *layout.NEVER_COLLECTIONS)
    return name in (layout.DEFAULTS_FILE, layout.EVALS_FILE, layout.TRIGGER_FILE, *layout.ROUTING_FILES)
