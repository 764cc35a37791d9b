"""What a plugin offers, by the rules with which Claude Code loads it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.manifest import OWN_MANIFEST, has_own_manifest
from pytest_plugin_eval.plugin.marketplace import ADDED_COMPONENTS
from pytest_plugin_eval.plugin.project.layout import FOLDER, SETTINGS, repository_of
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed

_FRONTMATTER = re.compile(r"\s*---(.*?)^---", re.DOTALL | re.MULTILINE)
_OTHER_KEYS = ("outputStyles", "themes", "workflows", "settings", "channels", "modules", "dependencies")
_OTHER_FILES = ("output-styles", "themes", "workflows", "settings.json", "bin", ".mcp.json")


def declared(plugin: Plugin, key: str) -> list[Any]:
    """What the manifest and the marketplace entry list under this key."""
    return [*_in_manifest(plugin, key), *_in_entry(plugin, key)]


def called_name(plugin: Plugin, name: str) -> str:
    """What Claude Code calls the part `plugin:name`. A project's parts have no prefix."""
    if plugin.is_project:
        return name.removeprefix(f"{plugin.name}:")
    return name


def skill_names(plugin: Plugin) -> list[str]:
    """`plugin:name` for all that the Skill tool can call: skills and commands."""
    return sorted({*skill_folders(plugin), *command_files(plugin)})


def skill_folders(plugin: Plugin) -> dict[str, Path]:
    """The folder of each skill, by `plugin:name`.

    In a folder of skills, a skill is named after its own folder, whatever its frontmatter says.
    """
    if plugin.is_project:
        return _of_project(
            plugin, {folder.name: folder for folder in _skills_in(plugin.path / FOLDER / "skills")}
        )
    names: dict[Path, str] = {}
    for place in _skill_places(plugin):
        if is_skill(place):
            names.setdefault(place, declared_name(place / "SKILL.md") or place.name)
            continue
        for folder in _skills_in(place):
            names.setdefault(folder, folder.name)
    folders = {}
    for folder, name in names.items():
        plain_name = re.sub(r"[^A-Za-z0-9_-]", "-", name)
        folders[f"{plugin.name}:{plain_name}"] = folder
    return folders


def _skills_in(place: Path) -> list[Path]:
    return [place / name for name in names_in(place) if is_skill(place / name)]


def _of_project(project: Plugin, parts: dict[str, Path]) -> dict[str, Path]:
    """The parts by `project:name`, without those that no run gets since they link out of the repository."""
    inside = [repository_of(project.path)]
    return {f"{project.name}:{name}": path for name, path in parts.items() if is_within(real(path), inside)}


def _skill_places(plugin: Plugin) -> list[Path]:
    """Where Claude Code looks. Each place is a skill or a folder of skills."""
    places = _paths(plugin, declared(plugin, "skills"))
    chosen = _paths(plugin, _in_entry(plugin, "skills"))
    # Entries that share a marketplace's root each get only the skills that they list.
    shares_root = plugin.entry is not None and plugin.entry.folder == plugin.entry.root
    if not (shares_root and any(map(os.path.isdir, chosen))):
        places.insert(0, plugin.path / "skills")
    if any(map(os.path.isdir, places)):
        return places
    if is_skill(plugin.path):
        return [plugin.path]
    return []


def skill_files(plugin: Plugin) -> dict[str, Path]:
    """The `SKILL.md` of each skill, by `plugin:name`."""
    return {name: folder / "SKILL.md" for name, folder in skill_folders(plugin).items()}


def command_files(plugin: Plugin) -> dict[str, Path]:
    """The file of each command, by `plugin:name`.

    The manifest's `commands` take the place of the `commands/` folder. A marketplace entry's add to it.
    """
    if plugin.is_project:
        place = plugin.path / FOLDER / "commands"
        return _of_project(plugin, {_command_name(file, place): file for file in _markdown_files(place)})
    own = _in_manifest(plugin, "commands") or ["commands"]
    found = {}
    for entry in [*own, *_in_entry(plugin, "commands")]:
        if isinstance(entry, str):
            place = plugin.path / entry
            for file in _markdown_files(place):
                found[f"{plugin.name}:{_command_name(file, place)}"] = file
        for name, command in as_object(entry).items():
            found[f"{plugin.name}:{name}"] = plugin.path / str(as_object(command).get("source", name))
    return found


def _command_name(file: Path, place: Path) -> str:
    """A command's name, from its path: `git/commit.md` and `git/commit/SKILL.md` are `git:commit`."""
    parts: tuple[str, ...] = (file.stem,)
    if file != place:
        parts = file.relative_to(place).with_suffix("").parts
    if file.name == "SKILL.md":
        parts = parts[:-1]
    return ":".join(parts)


def agent_files(plugin: Plugin) -> dict[str, Path]:
    """The file of each agent, by `plugin:name`. The manifest's `agents` take the place of `agents/`."""
    found = {}
    if plugin.is_project:
        for file in _markdown_files(plugin.path / FOLDER / "agents"):
            name = declared_name(file)
            if name:  # any other file there is taken for notes
                found[name] = file
        return _of_project(plugin, found)
    own = _in_manifest(plugin, "agents") or ["agents"]
    for place in _paths(plugin, [*own, *_in_entry(plugin, "agents")]):
        for file in _markdown_files(place):
            subfolders = file.relative_to(place).parts[:-1]
            found[":".join([plugin.name, *subfolders, declared_name(file) or file.stem])] = file
    return found


def component_files(plugin: Plugin) -> list[tuple[str, Path]]:
    """The name and file of each skill, command and agent."""
    return [*skill_files(plugin).items(), *command_files(plugin).items(), *agent_files(plugin).items()]


def mcp_server_names(plugin: Plugin) -> list[str]:
    return list(mcp_servers(plugin))


def mcp_servers(plugin: Plugin) -> dict[str, dict[str, object]]:
    """The settings of the plugin's MCP servers by name, from `.mcp.json` and from its manifest."""
    if plugin.is_project:  # its `.mcp.json` is not loaded
        return {}
    names: dict[str, object] = {}
    for entry in [".mcp.json", *declared(plugin, "mcpServers")]:
        servers = as_object(entry)
        if isinstance(entry, str):
            servers = json_object(plugin.path / entry)
        names |= as_object(servers.get("mcpServers", servers))
    return {name: server for name, server in names.items() if isinstance(server, dict)}


def dependencies_of(plugin: Plugin) -> list[tuple[str, str]]:
    """The name of each dependency, and its marketplace if it says which."""
    needs = []
    for each in declared(plugin, "dependencies"):
        if isinstance(each, str):
            name, marketplace = [*each.split("@"), ""][:2]
            if marketplace.startswith("^"):  # a range of versions
                marketplace = ""
            needs.append((name, marketplace))
        elif "name" in as_object(each):
            needs.append((str(each["name"]), str(each.get("marketplace", ""))))
    return needs


def runs_own_code(plugin: Plugin) -> bool:
    """Whether it may start processes that need no grant: hooks, monitors or language servers."""
    if any(declared(plugin, key) for key in ("hooks", "monitors", "lspServers")):
        return True
    if plugin.is_project:
        if json_object(plugin.path / SETTINGS).get("hooks"):
            return True
    elif any(os.path.exists(plugin.path / name) for name in ("hooks", "monitors", ".lsp.json")):
        return True
    return any(re.search(r"^hooks\s*:", text_of(file), re.MULTILINE) for _, file in component_files(plugin))


def has_only_servers(plugin: Plugin) -> bool:
    """Whether it has no skill, command, agent, hook or output style that could work without a server."""
    return not (component_files(plugin) or runs_own_code(plugin) or (plugin.path / "output-styles").exists())


def is_empty(plugin: Plugin) -> bool:
    """Whether loading it adds nothing to a session."""
    if component_files(plugin) or runs_own_code(plugin):
        return False
    if any(declared(plugin, key) for key in (*_OTHER_KEYS, "mcpServers")):
        return False
    if any(as_object(each).keys() - {"evals"} for each in declared(plugin, "experimental")):
        return False
    return not any(os.path.exists(plugin.path / name) for name in _OTHER_FILES)


def skills_left_out(plugin: Plugin) -> dict[str, Path]:
    """By bare name, the skills that lie in the plugin's folder or that it lists, and that do not load."""
    loaded = set(skill_folders(plugin).values())
    folders = [*skills_near(plugin.path).items()]
    for path in _paths(plugin, declared(plugin, "skills")):
        if not os.path.exists(path):
            folders.append((path.name, path))
    return {name: folder for name, folder in folders if folder not in loaded}


def skills_near(root: Path) -> dict[str, Path]:
    """By bare name, the skills in the usual places of a repository, whether or not anything loads them."""
    found = {}
    for place in (root / ".claude" / "skills", root / "skills"):
        for name in names_in(place):
            if is_skill(place / name):
                found[name] = place / name
    if is_skill(root):
        found[declared_name(root / "SKILL.md") or root.name] = root
    return found


def is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / "SKILL.md")


def declared_name(file: Path) -> str | None:
    """The `name` in a file's frontmatter. A pattern finds it: Claude Code accepts invalid YAML there."""
    name = re.search(r"""^name:[ \t]*["']?([^"'#\r\n]+)""", frontmatter_of(file), re.MULTILINE)
    if name is None:
        return None
    return name[1].strip()


def frontmatter_of(file: Path) -> str:
    """The text between the dashes at a file's top, if there are any."""
    header = _FRONTMATTER.match(text_of(file))
    if header is None:
        return ""
    return header[1]


def body_of(file: Path) -> str:
    """What follows the frontmatter."""
    text = text_of(file)
    header = _FRONTMATTER.match(text)
    if header is None:
        return text
    return text[header.end() :]


def text_of(file: Path) -> str:
    """A component's text. One that cannot be read is empty here, and Claude Code reports it."""
    return text_or_nothing(file)


def _in_manifest(plugin: Plugin, key: str) -> list[Any]:
    if plugin.is_project:
        return []
    return listed(json_object(plugin.path / OWN_MANIFEST).get(key))


def _in_entry(plugin: Plugin, key: str) -> list[Any]:
    if plugin.entry is None:
        return []
    if has_own_manifest(plugin.path) and key not in (*ADDED_COMPONENTS, "dependencies"):
        return []
    return listed(plugin.entry.fields.get(key))


def _paths(plugin: Plugin, entries: list[Any]) -> list[Path]:
    return [plugin.path / entry for entry in entries if isinstance(entry, str)]


def _markdown_files(place: Path) -> list[Path]:
    if os.path.isfile(place):
        return [place]
    return sorted(place.rglob("*.md"))
