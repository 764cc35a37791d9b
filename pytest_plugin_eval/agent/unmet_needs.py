"""Finds what the plugin asked for and the run did not have: a program, a library, a host or a server.

What the model thinks of by itself and does not find is its own mistake. So each need must also be in the
plugin's instructions.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator

from pytest_plugin_eval.agent.confinement.openings import search_path
from pytest_plugin_eval.agent.instructions import Instructions
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.missing_programs import called_unseen
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.agent.stream.services import names_host
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.components import has_only_servers

_NAME = r"[\w][\w.+-]{0,80}"
_NO_PROGRAM = re.compile(
    rf": ({_NAME}): command not found$|: \d+: ({_NAME}): not found$"
    rf"|command not found: ({_NAME})$"
    rf"|env: .?({_NAME}).?: No such file"
    rf"|child_exception_type\(.*\n(?: +[~^]+\n)?FileNotFoundError: .{{,40}}: '([\w-]{{1,80}})'$"
    rf"|\bspawn(?:Sync)? ({_NAME}) ENOENT",
    re.MULTILINE,
)
# Claude often looks for a program first, and then never gets the error of calling it.
_LOOK_UP = re.compile(
    rf"(?:^|[;&|(!]|\bif )\s*(?:which|command -v|type)((?: {_NAME}(?![>/\w]))+)", re.MULTILINE
)
_NO_LIBRARY = re.compile(
    rf"No module named '?(\w{{1,80}})(?![\w.])|Cannot find (?:module|package) '((?:@{_NAME}/)?{_NAME})"
)
# An import, a command that installs or runs a package, or a name that is set as code by itself.
_NAMES_LIBRARIES = re.compile(
    r"""(?:^|["';])[ \t]*(?:from [\w.]+|import [\w., ]+)"""
    r"""|(?:from |require\(|import[ (])["'][^"'\n]+"""
    r"|(?:install|add|-m|--with) .*|^[\w.@/-]+$",
    re.MULTILINE,
)
_DOWNLOAD = re.compile(r"\b(?:(?:pip3?|npm|pnpm|yarn|uv|cargo|gem|go) (?:install|add|ci|sync|get)|uvx|npx)\b")
_SAYS_TO_INSTALL = re.compile(r"not installed|is required but|\b(?:pip3?|pipx|brew|apt|apt-get) install")
_FAILED_DOWNLOAD = re.compile(r"npm (?:error|ERR!)")
# What an installed library says if it lacks what it drives or loads.
_NOT_SET_UP = {
    "playwright": re.compile(r"[Bb]rowserType\.launch\w*: .*|Executable doesn't exist at .*"),
    "puppeteer": re.compile(r"Could not find (?:Chrom|Firefox).*|Failed to launch the browser process.*"),
    "selenium": re.compile(r"Unable to obtain driver for .*"),
    "nltk": re.compile(r"Resource \S+ not found\."),
    "spacy": re.compile(r"Can't find model \S+"),
    "pytesseract": re.compile(r"tesseract is not installed"),
    "pdf2image": re.compile(r"Is poppler installed"),
}


def unmet_needs(job: Job, run: Run, instructions: Instructions) -> Iterator[str]:
    """Say what was lacking, and the way out."""
    if not (job.plugins or job.projects):
        return
    if job.grants.needs_sandbox:
        for call in run.tool_calls:
            if call.name == "Bash":
                yield from _missing_programs(job, call, instructions)
                yield from _missing_libraries(job, run, call, instructions)
                yield from _libraries_not_set_up(call, instructions)
                yield from _refused_hosts(job, call, instructions)
                yield from _asked_to_install(call, instructions)
        yield from _missed_silently(job, instructions)
    yield from _withheld_servers(job, run, instructions)
    yield from _unmocked_tools(job, run, instructions)


def _missing_programs(job: Job, call: ToolCall, instructions: Instructions) -> Iterator[str]:
    for name in (*_names(_NO_PROGRAM, call), *_looked_up_in_vain(call)):
        path = _path_of(job)
        if shutil.which(name, path=path) or _is_slip_of_the_model(job, name, instructions):
            continue
        code = instructions.code
        if shutil.which(f"{name}3", path=path):  # Claude can turn from `python` to `python3`; a script cannot
            code = "\n".join(script.text for script in instructions.scripts if script.language != "other")
        if _has_word(code, name):
            yield _lacks_program(name)


def _is_slip_of_the_model(job: Job, name: str, instructions: Instructions) -> bool:
    """Whether Claude called the plugin's own script without its path, or wrote `name = value` in a shell."""
    assignment = re.compile(rf"(?:^|;)[ \t]*{re.escape(name)}[ \t]+=", re.MULTILINE)
    for script in instructions.started:
        if (
            script.language != "other"
            and script not in instructions.scripts
            and assignment.search(script.text)
        ):
            return True
    return "." in name and any(any(plugin.path.rglob(name)) for plugin in job.plugins)


def _missed_silently(job: Job, instructions: Instructions) -> Iterator[str]:
    """The absent programs that a command or script calls with its errors hidden."""
    path = _path_of(job)
    for script in instructions.started:
        for name in called_unseen(script, instructions.started, path, bash_tells=False):
            if _has_word(instructions.code, name) and not shutil.which(f"{name}3", path=path):
                yield _lacks_program(name)


def _asked_to_install(call: ToolCall, instructions: Instructions) -> Iterator[str]:
    """A script may catch the error, and say in its own words what it lacks."""
    for line in (call.result or "").splitlines():
        found = _SAYS_TO_INSTALL.search(line)
        if not found or not (call.is_error or found[0] == "not installed"):
            continue
        for script in _started_by(call, instructions):
            if found[0] in script.text:
                yield f"{script.name} says {line.strip()[:200]!r}; install that"


def _started_by(call: ToolCall, instructions: Instructions) -> list[Script]:
    command = field_of(call.input, "command", str)
    return [script for script in instructions.scripts if script.lineage[-1].text == command]


def _lacks_program(name: str) -> str:
    return f"the plugin uses {name}, which is not installed; install it, or give it a stand-in"


def _path_of(job: Job) -> str:
    return search_path(job, environment.inherited().get("PATH", os.defpath))


def _looked_up_in_vain(call: ToolCall) -> list[str]:
    """Empty if any was found, since the others may be alternatives, as in `which pnpm yarn npm`."""
    names = " ".join(_LOOK_UP.findall(field_of(call.input, "command", str))).split()
    if any(f"/{name}" in (call.result or "") for name in names):
        return []
    return names


def _missing_libraries(job: Job, run: Run, call: ToolCall, instructions: Instructions) -> Iterator[str]:
    for name in _names(_NO_LIBRARY, call):
        # A skill that speaks of `models.py` means a file that Claude is to write.
        code = re.sub(rf"{re.escape(name)}\.(py|[cm]?js|ts)\b", "", instructions.code)
        as_libraries = "\n".join(_NAMES_LIBRARIES.findall(code))
        is_python = "No module named" in (call.result or "")
        if _has_word(as_libraries, name) and not _is_at_hand(job, run, name, is_python=is_python):
            yield f"the plugin uses the library {name}, which is not installed; install it"


def _is_at_hand(job: Job, run: Run, module: str, *, is_python: bool) -> bool:
    """Whether the workspace or the plugin has it, so that it was only imported in the wrong way."""
    suffixes = ("py",) if is_python else ("js", "mjs", "cjs", "ts")
    as_path = re.compile(rf"(^|/){re.escape(module)}(/.*)?\.({'|'.join(suffixes)})$")
    if any(map(as_path.search, run.files.after)):
        return True
    if not is_python:  # JavaScript names a file of its own by a path
        return False
    for plugin in job.plugins:
        for found in (*plugin.path.rglob(f"{module}.py"), *plugin.path.rglob(f"{module}/")):
            # Deep in a package, as in `validators/docx.py`, it only shares the library's name.
            is_namesake = found.parent.name != "scripts" and (found.parent / "__init__.py").exists()
            if not is_namesake and (found.is_file() or any(found.glob("*.py"))):
                return True
    return False


def _libraries_not_set_up(call: ToolCall, instructions: Instructions) -> Iterator[str]:
    for library, complaint in _NOT_SET_UP.items():
        found = complaint.search(call.result or "")
        if found and _has_word(instructions.code, library):
            yield f"the plugin uses {library}, which says {found[0][:200]!r}; supply what it lacks"


def _refused_hosts(job: Job, call: ToolCall, instructions: Instructions) -> Iterator[str]:
    if "WebFetch" in job.grants.disallowed:  # the case is meant to be offline
        return
    for host in map(str, field_of(call.report, "blocked_hosts", list)):
        if names_host(instructions.text, host) or _is_failed_step_of_plugin(call, instructions):
            yield (
                f"the plugin uses {host}, which the sandbox refused; grant 'WebFetch(domain:{host})', "
                "or pass --eval-disallow-tools WebFetch to score it offline"
            )


def _is_failed_step_of_plugin(call: ToolCall, instructions: Instructions) -> bool:
    """Whether the command failed in a script of the plugin, or in a download that the plugin asks for."""
    if not call.is_error:
        return False
    if _started_by(call, instructions):
        return True
    for download in _DOWNLOAD.findall(field_of(call.input, "command", str)):
        # npx downloads nothing for a tool that is installed, which may fail by itself.
        is_download = download != "npx" or _FAILED_DOWNLOAD.search(call.result or "")
        if is_download and download in instructions.code:
            return True
    return False


def _withheld_servers(job: Job, run: Run, instructions: Instructions) -> Iterator[str]:
    if not (job.mocks and job.mocks.withheld):
        return
    lines_on_mcp = [line for line in instructions.text.lower().splitlines() if "mcp" in line]
    sought = "\n".join([*_searches(run), *lines_on_mcp]).lower().replace("__", " ")
    has_nothing_else = not job.mocks.servers and all(map(has_only_servers, job.plugins))
    for server in job.mocks.withheld:
        if has_nothing_else or any(
            _has_word(sought, name.lower()) for name in (server.server, server.segment)
        ):
            yield (
                f"the plugin uses its server {server.server}, which was not started; "
                "mock it, or pass --eval-allow-real-servers"
            )


def _unmocked_tools(job: Job, run: Run, instructions: Instructions) -> Iterator[str]:
    """A suite need not mock every tool that the plugin names, but only those that a run looks for."""
    if not (job.mocks and job.mocks.servers):
        return
    sought = "\n".join([*_searches(run), *(call.name for call in run.tool_calls)])
    for server in job.mocks.servers:
        for tool in re.findall(rf"{re.escape(server.full_name(''))}([\w-]+)", sought):
            is_named = server.full_name(tool) in instructions.text or _has_word(instructions.code, tool)
            if is_named and tool not in server.mocks:
                yield f"the plugin uses the tool {tool}, which has no mock; add mocks/{server.name}/{tool}.md"


def _searches(run: Run) -> list[str]:
    return [field_of(call.input, "query", str) for call in run.tool_calls if call.name == "ToolSearch"]


def _names(pattern: re.Pattern[str], call: ToolCall) -> list[str]:
    return list(dict.fromkeys(map("".join, pattern.findall(call.result or ""))))


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None
