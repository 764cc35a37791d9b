"""What differs in a tool's result by chance alone: the order of found files, and the time of day."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pytest_plugin_eval.agent.replay.names import with_texts
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event, is_model_turn, message_of

# For each program, a command that starts it and its whole lines with a timing. The groups are kept.
_TIMINGS = {
    r"pytest": (
        r"(?:=+ )?((?:\d+ [a-z]+, )*\d+ (?:passed|failed|errors?|skipped|warnings?|deselected|x[a-z]+)"
        r"|no tests ran) in \d+\.\d\ds(?: \([\d:]+\))?(?: =+)?"
    ),
    r"-m unittest|python[\d.]* \S*test\S*\.py": r"(Ran \d+ tests?) in \d+\.\d{3}s",
    r"node .*--test": r"( *[#ℹ]? ?duration_ms):? \d+\.\d+|( *[✔✖▶] .*) \(\d+\.\d+ms\)",  # noqa: RUF001
    r"jest": r"(Time:) +[\d.]+ s(?:, estimated \d+ s)?|( *[✓✕] .*|(?:PASS|FAIL) .*) \([\d.]+ m?s\)",
    r"vitest": r"( *Start at) +[\d:]{8}|( *Duration) +[\d.]+m?s \(.*\)|( *[✓×❯] .*?) +\d+ms",  # noqa: RUF001
    r"mocha": r"( *✔ .*| *\d+ passing) \(\d+(?:ms|s|m)\)",
    r"cargo": r"( *Finished .* target\(s\)|test result: .*; finished) in (?:\d+m )?[\d.]+s",
    r"go test": r"((?:ok  |FAIL)\t\S+)\t\d+\.\d{3}s|( *--- (?:PASS|FAIL|SKIP): \S+) \(\d+\.\d\ds\)",
    r"np[mx]": (
        r"((?:up to date|(?:added|removed|changed) \d+ packages?)(?:,[a-z\d ,]+)?) in \d+(?:ms|s|m)"
        r"|(npm (?:error|ERR!) .*/_logs/)[\dT_-]+Z-debug(?:-\d+)?\.log"
    ),
}
_ANY_RUNNER = r"(?:make|npm|pnpm|yarn)(?: run)? test|tox"
_COMMIT_DATE = re.compile(
    r"^((?:Author|Commit| )?Date: +)(\w{3} \w{3} \d+ [\d:]{8} \d{4} ([+-]\d{4}))$", re.MULTILINE
)
_LISTED_TIME = re.compile(
    r"^([-dl][-rwxsStT]{9}\S? +\d+ \S+ +\S+ +\S+ )(\w{3} [ \d]\d \d\d:\d\d)", re.MULTILINE
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.|2>(?:&1|/dev/null)""")
# A command that prints nothing but numbered matches, once its quoted words are taken out.
_SEARCH = re.compile(
    r"(?:cd \S* && )?(?:grep|rg)(?=[^|]* (?:-[a-zA-Z]*n|--line-number))[^;&|\n]*"
    r"(?:\| *(?:head|grep)\b[^;&|\n]*)*"
)
_NUMBERED_MATCHES = re.compile(r"^[^\s:]+:\d+:.*(?:\n[^\s:]+:\d+:.*)+", re.MULTILINE)


class ToolNoise:
    """Takes that out of the results of one run, whose folder was made at `since`.

    A plugin's script or file can have lines of the same shape, so each mask is only for its own commands.
    """

    def __init__(self, events: Iterable[Event], since: float) -> None:
        self._calls: dict[str, dict[str, Any]] = {}
        self._plugin_folders: list[str] = []
        for event in events:
            if is_model_turn(event):
                for block in field_of(message_of(event), "content", list):
                    self._calls[field_of(block, "id", str)] = block
            elif kind_of(event) == "init":
                self._plugin_folders = [
                    field_of(each, "path", str) for each in field_of(event, "plugins", list)
                ]
        self._since = since - 2  # file systems and git round down
        self._until = time.time()
        self._minutes = set()
        for minute in range(int(self._since // 60), int(self._until // 60) + 1):
            moment = datetime.fromtimestamp(minute * 60)
            self._minutes.add(f"{moment:%b} {moment.day:2} {moment:%H:%M}")
        self._without_times = functools.cache(self._mask_times)  # each request repeats all earlier results

    def settled(self, content: Any) -> Any:
        """A message's content, with its tool results settled."""
        if not isinstance(content, list):
            return content
        return [self._settled_block(block) for block in content]

    def _settled_block(self, block: Any) -> Any:
        if field_of(block, "type", str) != "tool_result":
            return block
        call = self._calls.get(field_of(block, "tool_use_id", str), {})
        if call.get("name") == "Bash":
            command = field_of(call.get("input"), "command", str)
            if _SEARCH.fullmatch(_QUOTED.sub("", command).strip()):
                return with_texts(block, _with_matches_by_file)
            return with_texts(block, functools.partial(self._without_times, command))
        if _has_lines_in_any_order(call) and not block.get("is_error"):  # an error may be a hook's words
            return with_texts(block, _with_lines_sorted)
        return block

    def _mask_times(self, command: str, text: str) -> str:
        if not any(f"{folder}/" in command for folder in self._plugin_folders if folder):
            for runner, line in _TIMINGS.items():
                if re.search(rf"(?<![\w.-])(?:{runner}|{_ANY_RUNNER})(?![\w.-])", command):
                    text = re.sub(rf"(?m)^(?:{line})$", _without_timing, text)
        text = _COMMIT_DATE.sub(self._without_recent_date, text)
        return _LISTED_TIME.sub(self._without_recent_minute, text)

    def _without_recent_date(self, found: re.Match[str]) -> str:
        try:
            moment = datetime.strptime(found[2], "%a %b %d %H:%M:%S %Y %z").timestamp()
        except ValueError:
            return found[0]
        if self._since <= moment <= self._until:
            return f"{found[1]}<now> {found[3]}"
        return found[0]

    def _without_recent_minute(self, found: re.Match[str]) -> str:
        if found[2] in self._minutes:
            return found[1] + "<now>"
        return found[0]


def _without_timing(found: re.Match[str]) -> str:
    """Nothing takes its place, since some runners print no timing for a quick test."""
    return "".join(filter(None, found.groups()))


def _has_lines_in_any_order(call: dict[str, Any]) -> bool:
    """Files are listed by age, or as threads find them. Without its number, a line's place has a meaning."""
    if call.get("name") == "Grep":
        arguments = field_of(call, "input", dict)
        return arguments.get("-n", True) is True and not arguments.get("-o")
    return call.get("name") == "Glob"


def _with_matches_by_file(text: str) -> str:
    """The `grep` of Claude Code's shell searches files side by side. Each file's lines keep their order."""

    def by_file(found: re.Match[str]) -> str:
        return "\n".join(sorted(found[0].split("\n"), key=lambda line: line.partition(":")[0]))

    return _NUMBERED_MATCHES.sub(by_file, text)


def _with_lines_sorted(text: str) -> str:
    listing, gap, rest = text.partition("\n\n")  # a reminder or a hook's text may follow
    return "\n".join(sorted(listing.split("\n"))) + gap + rest
