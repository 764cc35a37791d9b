"""Finds a write that a run's confinement refused, and that the author's own Claude Code would have made.

Claude Code asks before it writes its own settings, git's, or those of editors and package managers. No grant
answers that question in advance, and its sandbox keeps some of these paths read-only.
"""

from __future__ import annotations

import re

from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall

_PROTECTED_NAMES = (
    *(".claude", ".claude.json", ".mcp.json", "config/plugins/data"),
    *(".git", ".gitconfig", ".gitmodules", ".config/git"),
    *(".husky", ".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml"),
    *(".vscode", ".idea", ".devcontainer", ".devcontainer.json", "pyrightconfig.json", ".ripgreprc"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".zshenv", ".envrc"),
    *(".npmrc", ".yarn", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml"),
    *(".cargo", ".mvn", ".bazelrc", "gradle-wrapper.properties"),
)
_PROTECTED = re.compile(
    rf"(?<![\w.-])({'|'.join(map(re.escape, _PROTECTED_NAMES))})(?![\w.-])(/[\w./-]{{0,200}})?"
)
_DENIED_FILE = "<tool_use_error>File is in a directory that is denied"
_REFUSED_BY_RULE = re.compile(rf"Permission to use \w+ (with command|has been denied)|{_DENIED_FILE}")
_READ_ONLY = re.compile("read-only file system|resource busy", re.IGNORECASE)
_WRITING_WORDS = re.compile(
    r">[>|]?\s*[^\s;&|<>]+"
    r"|(?<![\w-])(mkdir|cp|mv|rm|rmdir|ln|install|tee|touch|chmod|sed( -\w+)* (-\w*i\S*|--in-place\S*))"
    r"\s[^;&|\n]*"
)
_ASSIGNMENT = re.compile(r"(?<![\w-])(\w+)=(\S+)")
# No user would approve this, so Claude Code stops it in a terminal too.
_REMOVES_A_REPOSITORY = re.compile(r"rm( -\S+)* (\./)?\.git/?\s*")
_SYSTEM_ERROR = re.compile(
    "read-only file system|permission denied|not permitted|resource busy|not a directory"
    "|does not point back to",  # git's, of a worktree that was there before the run
    re.IGNORECASE,
)
# A command that reads every file stumbles over the sandbox's placeholders.
_ONLY_READ = re.compile(
    r"^(\w*grep|rg|find|bfs|ls|cat|head|tail|wc|du|tar|diff): |for reading|unable to access|can't read"
)
_READS_FILES = re.compile(
    r"(?:(?:cat|head|tail|grep|rg|less|cd|ls|sed -n)\b[^;&|<>$`\n]*+(?:&&|[;|\n]|$)\s*+)++"
)
# A full path that is not in a run's folder, as in a log that the agent was given to read.
_PATH_ELSEWHERE = re.compile(r"(?<![^\s'\"`(])(?![^\s'\"`]*/run/(home|config)/)/[^\s'\"`]*")


def blocked_write(run: Run) -> str | None:
    """The first protected path that the run was kept from writing, if there is one."""
    for call in run.tool_calls:
        if call.denied:  # by a hook, which is the plugin's own doing
            continue
        for text in _texts_naming_a_refused_path(call):
            found = _PROTECTED.search(text)
            if found:
                return found[0]
        guarded = _guarded_file(call, run)
        if guarded:
            return guarded
    return None


def _guarded_file(call: ToolCall, run: Run) -> str | None:
    """A file of the workspace that the call found read-only, as a project's instructions and hooks are."""
    result = call.result or ""
    words = []
    if call.name in tools.WRITE_TOOLS and result.startswith(_DENIED_FILE):
        words.append(str(call.input.get("file_path")))
    elif call.name in tools.SHELL_TOOLS:
        for line in filter(_READ_ONLY.search, result.splitlines()):
            words += re.findall(r"[\w./-]+", line)
    for word in words:
        path = word.rpartition("/home/cwd/")[2].removeprefix("./")
        if path in run.files.before:
            return path
    return None


def _texts_naming_a_refused_path(call: ToolCall) -> list[str]:
    result = call.result or ""
    was_refused = call.is_error and _REFUSED_BY_RULE.match(result)
    if call.name in tools.WRITE_TOOLS and was_refused:
        return [str(call.input.get("file_path") or call.input.get("notebook_path"))]
    if call.name not in tools.SHELL_TOOLS:
        return []
    if was_refused:
        return _writing_parts(str(call.input.get("command")))
    if _READS_FILES.fullmatch(str(call.input.get("command"))):  # so these are the files' own words
        return []
    lines = []
    for line in result.splitlines():
        if _SYSTEM_ERROR.search(line) and not _ONLY_READ.search(line):
            lines.append(_PATH_ELSEWHERE.sub("", line))
    return lines


def _writing_parts(command: str) -> list[str]:
    """The parts of a command that write or remove, with the values of the variables that it sets."""
    values = dict(_ASSIGNMENT.findall(command))
    parts = []
    for found in _WRITING_WORDS.finditer(command):
        if not _REMOVES_A_REPOSITORY.fullmatch(found[0]):
            parts.append(re.sub(r"\$\{?(\w+)\}?", lambda used: values.get(used[1], used[0]), found[0]))
    return parts
