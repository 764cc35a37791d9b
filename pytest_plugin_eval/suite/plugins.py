"""Finding a plugin, and what it offers."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.user_config import config_dir
from pytest_plugin_eval.errors import LoadError, UserError, did_you_mean
from pytest_plugin_eval.suite.case import Plugin
from pytest_plugin_eval.suite.manifest import manifest_file, read_manifest
from pytest_plugin_eval.suite.reading import read_json, read_text


def enclosing_plugin(folder: Path) -> Plugin | None:
    """The nearest folder at or above this one with a manifest; failing that, with a `SKILL.md`."""
    folders = (folder, *folder.parents)
    root = next(filter(manifest_file, folders), None) or next(filter(_is_skill, folders), None)
    return read_plugin(root) if root else None


def read_plugin(folder: Path) -> Plugin:
    """Needs no manifest. A broken one does not raise: see `Plugin.problems`."""
    manifest = read_manifest(folder)
    name = manifest.name or folder.name
    return Plugin(name=name, path=folder, version=manifest.version, problems=manifest.problems)


def find_plugin(name_or_path: str, cwd: Path | None = None) -> Plugin:
    """A plugin's folder, or an installed one by `name`, `name@marketplace` or `name@skills-dir`."""
    cwd = cwd or Path.cwd()
    folder = Path(os.path.normpath(cwd / os.path.expanduser(name_or_path)))
    if any(os.path.exists(folder / mark) for mark in _PLUGIN_MARKS):
        return read_plugin(folder)
    installed = _installed(cwd)
    matches = [key for key in installed if name_or_path in (key, key.rpartition("@")[0])]
    if len(matches) > 1:
        raise UserError(f"--eval-plugin {name_or_path} is ambiguous; choose from {', '.join(matches)}")
    if matches:
        if not os.path.isdir(path := installed[matches[0]]):
            raise UserError(f"--eval-plugin {name_or_path}: its folder {path} is gone; install it again")
        return dataclasses.replace(read_plugin(path), id=matches[0])
    if os.path.exists(folder):
        raise UserError(
            f"--eval-plugin {name_or_path}: {folder} is not a plugin; "
            "name the folder that has .claude-plugin/plugin.json or SKILL.md"
        )
    close = did_you_mean(name_or_path, [*installed, *(key.rpartition("@")[0] for key in installed)])
    choices = f"Installed: {', '.join(installed)}" if installed else "None is installed: give a path"
    raise UserError(f"--eval-plugin {name_or_path}: no such folder or plugin{close or '.'} {choices}")


def skill_names(plugin: Plugin) -> list[str]:
    """`plugin:name` for all that the Skill tool can call: skills and commands."""
    return sorted({*skill_folders(plugin), *(f"{plugin.name}:{name}" for name, _ in _commands(plugin))})


def skill_folders(plugin: Plugin) -> dict[str, Path]:
    """By `plugin:name`. In a folder of skills, the folder's name counts and the frontmatter's does not."""
    places = [plugin.path / "skills", *_paths(plugin, "skills")]
    if not any(map(os.path.isdir, places)):
        places = [plugin.path]
    found = {}
    for place in places:
        if _is_skill(place):
            found[_declared_name(place)] = place
        elif place != plugin.path or len(places) > 1:
            found |= {folder.name: folder for folder in _children(place) if _is_skill(folder)}
    return {f"{plugin.name}:{re.sub(r'[^A-Za-z0-9_-]', '-', name)}": path for name, path in found.items()}


def mcp_server_names(plugin: Plugin) -> list[str]:
    """As the plugin names them, in `.mcp.json` and in its manifest."""
    names: dict[str, object] = {}
    for entry in [".mcp.json", *_entries(plugin, "mcpServers")]:
        declared = _json_object(plugin.path / entry) if isinstance(entry, str) else _object(entry)
        names |= _object(declared.get("mcpServers", declared))
    return [name for name, server in names.items() if isinstance(server, dict)]


def runs_own_code(plugin: Plugin) -> bool:
    """Whether it may start processes that need no grant: hooks, monitors or language servers."""
    if any(_entries(plugin, key) for key in ("hooks", "monitors", "lspServers")):
        return True
    if any(os.path.exists(plugin.path / name) for name in ("hooks", "monitors", ".lsp.json")):
        return True
    agents = [plugin.path / "agents", *_paths(plugin, "agents")]
    files = [
        *(folder / "SKILL.md" for folder in skill_folders(plugin).values()),
        *(file for _, file in _commands(plugin)),
        *(file for place in agents for file in _markdown_files(place)),
    ]
    return any(re.search(r"^hooks\s*:", _text(file), re.MULTILINE) for file in files)


_PLUGIN_MARKS = (".claude-plugin/plugin.json", "plugin.json", "SKILL.md", "skills", "commands", "hooks")


def _installed(cwd: Path) -> dict[str, Path]:
    config = config_dir()
    marketplaces = _json_object(config / "plugins" / "known_marketplaces.json")
    records = _object(_json_object(config / "plugins" / "installed_plugins.json").get("plugins"))
    found = {}
    for key, installs in records.items():
        usable = [each for each in map(_object, _listed(installs)) if each.get("installPath")]
        # This project's own copy, then the user's, then another project's.
        usable.sort(key=lambda each: (not _is_for(each, cwd), "projectPath" in each))
        if usable:
            found[key] = _folder_of(usable[0], _object(marketplaces.get(key.rpartition("@")[2])))
    for skills in (config / "skills", cwd / ".claude" / "skills"):
        for folder in filter(manifest_file, _children(skills)):
            found[f"{read_plugin(folder).name}@skills-dir"] = folder
    return dict(sorted(found.items()))


def _is_for(install: dict[str, Any], cwd: Path) -> bool:
    return "projectPath" in install and cwd.is_relative_to(str(install["projectPath"]))


def _folder_of(install: dict[str, Any], marketplace: dict[str, Any]) -> Path:
    """Claude Code reads the plugins of a local marketplace in place, not from their cached copies."""
    relative = _object(install.get("entryDeclarations")).get("relativeSource")
    if relative and _object(marketplace.get("source")).get("source") == "directory":
        folder = Path(os.path.normpath(f"{marketplace.get('installLocation')}/{relative}"))
        if os.path.isdir(folder):
            return folder
    return Path(str(install["installPath"]))


def _commands(plugin: Plugin) -> Iterator[tuple[str, Path]]:
    """The manifest's `commands` take the place of the `commands/` folder."""
    for entry in _entries(plugin, "commands") or ["commands"]:
        if isinstance(entry, str):
            place = plugin.path / entry
            for file in _markdown_files(place):
                parts = file.relative_to(place).with_suffix("").parts if file != place else [file.stem]
                yield ":".join(parts[:-1] if file.name == "SKILL.md" else parts), file
        for name, command in _object(entry).items():
            yield name, plugin.path / str(_object(command).get("source", name))


def _is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / "SKILL.md")


def _declared_name(skill: Path) -> str:
    """By pattern, since Claude Code accepts frontmatter that is not valid YAML."""
    header = re.match(r"\s*---(.*?)^---", _text(skill / "SKILL.md"), re.DOTALL | re.MULTILINE)
    name = header and re.search(r"""^name:[ \t]*["']?([^"'#\r\n]+)""", header[1], re.MULTILINE)
    return name[1].strip() if name and name[1].strip() else skill.name


def _entries(plugin: Plugin, key: str) -> list[Any]:
    return _listed(read_manifest(plugin.path).components.get(key, []))


def _paths(plugin: Plugin, key: str) -> list[Path]:
    return [plugin.path / entry for entry in _entries(plugin, key) if isinstance(entry, str)]


def _markdown_files(place: Path) -> list[Path]:
    return [place] if os.path.isfile(place) else sorted(place.rglob("*.md"))


def _children(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _text(file: Path) -> str:
    with contextlib.suppress(LoadError):
        return read_text(file)
    return ""


def _json_object(file: Path) -> dict[str, Any]:
    with contextlib.suppress(LoadError):
        return _object(read_json(file).data)
    return {}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
