"""The four free graders. Each returns what it found, or raises `AssertionError` saying what it wanted."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.targets import MAX_FILE_BYTES, Target, is_binary, label, text_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import chosen_skill

# A tool's name, or `{"tool": ..., "input_match": ...}`.
ToolSelector = str | Mapping[str, str | None]


def verdict(passed: bool, explanation: str) -> str:
    __tracebackhide__ = True
    if not passed:
        raise AssertionError(explanation)
    return explanation


def assert_regex(
    run: Run, pattern: str, *, flags: str = "", match: str = "contains", target: Target = "last_message"
) -> str:
    """A JavaScript regex is in the target. `match` may also be `not_contains` or `count:N`."""
    __tracebackhide__ = True
    wanted_count = re.fullmatch(r"count:(\d+)", match)
    if not wanted_count and match not in ("contains", "not_contains"):
        raise UserError(f"unknown match {match!r}; use contains, not_contains or count:N")
    text = text_of(run, target)
    shown, where = f"/{pattern}/{flags}", label(target)
    if wanted_count:
        found, wanted = javascript.count(pattern, text, flags), int(wanted_count[1])
        return verdict(found == wanted, f"{shown} matched {_times(found)} in {where}, wanted {wanted}")
    first = javascript.search(pattern, text, flags)
    if first is None:
        return verdict(match == "not_contains", f"{shown} not found in {where}")
    unwanted = ", where it must not" if match == "not_contains" else ""
    return verdict(not unwanted, f"{shown} matched {first!r} in {where}{unwanted}")


def assert_output(run: Run, pattern: str, *, flags: str, match: str, target: Target) -> str:
    """As `assert_regex`, but a match in a text file that the run made or changed counts too."""
    __tracebackhide__ = True
    targets = [target]
    for path in sorted({*run.created_files, *run.changed_files}):
        state = run.files.after[path]
        if state.kind != "link" and state.size <= MAX_FILE_BYTES and not is_binary(run.read_bytes(path)):
            targets.append({"path": path})
    for each in targets:
        if javascript.search(pattern, text_of(run, each), flags) is not None:
            return assert_regex(run, pattern, flags=flags, match=match, target=each)
    explanation = f"/{pattern}/{flags} not found in {label(target)} or in a file that the run made"
    return verdict(match == "not_contains", explanation)


def assert_tool_used(
    run: Run, tool: str, *, input_match: str | None = None, min: int = 1, max: int | None = None
) -> str:
    """The tool was called `min` to `max` times, counting calls whose compact JSON input matches."""
    __tracebackhide__ = True
    if max is not None and max < min:
        raise UserError(
            f"max={max} is below min={min}, so this can never pass; for no call at all, add min=0"
        )
    calls = len(_positions(run, tool, input_match))
    wanted = f"at least {min}" if max is None else str(min) if min == max else f"{min} to {max}"
    passed = min <= calls and (max is None or calls <= max)
    return verdict(passed, f"{_describe(tool, input_match)} called {_times(calls)}, wanted {wanted}")


def assert_tool_order(run: Run, before: ToolSelector, after: ToolSelector) -> str:
    """Both were called, and the first `before` call came ahead of the first `after` call."""
    __tracebackhide__ = True
    sides = [_tool_and_pattern(before), _tool_and_pattern(after)]
    firsts = []
    for side, positions in [(side, _positions(run, *side)) for side in sides]:
        verdict(bool(positions), f"{_describe(*side)} was never called")
        firsts.append(positions[0])
    early, late = (
        f"{_describe(*side)} (call {first + 1})" for side, first in zip(sides, firsts, strict=True)
    )
    in_order = firsts[0] < firsts[1]
    return verdict(in_order, f"{early} {'came' if in_order else 'did not come'} before {late}")


def assert_file_exists(run: Run, path: str | os.PathLike[str], *, exists: bool = True) -> str:
    """The run created a file that matches the glob, or a file in a folder that does."""
    __tracebackhide__ = True
    glob = os.fspath(path)
    found = next((file for file in run.created_files if glob_matches(glob, file)), None)
    if found is None:
        only_new = (
            " (one that was there before does not count)"
            if any(glob_matches(glob, f) for f in run.files.before)
            else ""
        )
        return verdict(not exists, f"no created file matches {glob}{only_new}")
    return verdict(exists, f"created {found}" + ("" if exists else f", but wanted none that matches {glob}"))


def glob_matches(glob: str, path: str) -> bool:
    """`*` stays in a segment, `**` and `?` do not. A plain name also matches what is in that folder."""
    glob = re.sub(r"^(\./)+", "", glob)
    if not re.search(r"[*?]", glob):
        return path == glob or path.startswith(glob.rstrip("/") + "/")
    glob, path = _in_code_units(glob), _in_code_units(path)
    # The set of reachable positions keeps this linear, where a translated regex could backtrack.
    reached = {0}
    for token in re.findall(r"\*\*/|\*\*|.", glob + "**" * glob.endswith("/"), re.DOTALL):
        if not reached:
            return False
        if token == "**":
            reached = set(range(min(reached), len(path) + 1))
        elif token == "**/":
            reached |= {index + 1 for index in range(min(reached), len(path)) if path[index] == "/"}
        elif token == "*":
            for index in range(min(reached), len(path)):
                if index in reached and path[index] != "/":
                    reached.add(index + 1)
        else:
            reached = {index + 1 for index in reached if index < len(path) and token in ("?", path[index])}
    return len(path) in reached


def _in_code_units(text: str) -> str:
    """As in JavaScript, an emoji is two characters, and takes `??`."""
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))


def assert_route(
    run: Run, skill: str | None, *, fires: bool, own_skills: list[str], awaited: str | None = None
) -> str:
    """The run went to `skill`, or did not. The `awaited` skill counts even when another came first."""
    __tracebackhide__ = True
    chosen = chosen_skill(run.skills, own_skills, awaited)
    wanted = (skill or "no skill") if fires else f"anything but {skill}"
    elsewhere = f"{run.skills[0]}, which is no skill of the plugin" if run.skills else "no skill"
    return verdict((chosen == skill) == fires, f"went to {chosen or elsewhere}, wanted {wanted}")


def _tool_and_pattern(side: ToolSelector) -> tuple[str, str | None]:
    if isinstance(side, str):
        return side, None
    if isinstance(side, Mapping) and (tool := side.get("tool")) and set(side) <= {"tool", "input_match"}:
        return tool, side.get("input_match")
    raise UserError(f'{side!r} is not a tool\'s name or {{"tool": ..., "input_match": ...}}')


def _positions(run: Run, tool: str, input_match: str | None) -> list[int]:
    # With no call to try it on, a bad pattern would pass for "never called".
    if input_match is not None and (message := javascript.regex_error(input_match)):
        raise javascript.RegexError(message)
    return [
        position
        for position, call in enumerate(run.tool_calls)
        if call.name == tool
        and (
            input_match is None
            or javascript.search(input_match, javascript.compact(json.dumps(call.input))) is not None
        )
    ]


def _describe(tool: str, input_match: str | None) -> str:
    return tool if input_match is None else f"{tool} with input /{input_match}/"


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
