"""What the types of grader share about JavaScript patterns and the tool calls that they select."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator

from pytest_plugin_eval import javascript
from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.spec import Mistake
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall

regex_error = functools.cache(javascript.regex_error)

# What other regex dialects write, and what JavaScript has instead.
_DIALECT_ADVICE = {
    r"\(\?([ims]+)\)": r"take out (?\1) and set `flags: \1`",
    r"\(\?P<(\w+)>": r"write (?<\1>...), without the P",
    r"\(\?P=(\w+)\)": r"write \\k<\1>",
}


def lint_pattern(key: str, pattern: str, flags: str | None = None) -> Iterator[Mistake]:
    """Explain why a pattern does not compile. `flags` is None for a key that cannot have any."""
    error = regex_error(pattern, flags or "")
    if not error:
        return
    advice = "patterns are JavaScript's: put a backslash before ( ) [ ] { } * + ? to mean the character"
    for sign, template in _DIALECT_ADVICE.items():
        found = re.search(sign, pattern)
        if found:
            advice = found.expand(template)
    if flags is None and "`flags:" in advice:
        advice = "input_match takes no flags: wrap the pattern as in (?i:...)"
    if flags and regex_error("", flags):
        key = "flags"
        advice = "give each flag once, and not both u and v"
    yield Mistake(key, f"the pattern does not compile: {error.rpartition(': ')[2]}; {advice}")


@functools.cache
def is_found(pattern: str, text: str, flags: str = "") -> bool:
    """Search for a pattern on behalf of a lint. One that is broken or too slow is reported elsewhere."""
    try:
        return javascript.search(pattern, text, flags) is not None
    except javascript.RegexError:
        return False


def matches_input(pattern: str, field: str, value: str) -> bool:
    """Whether an `input_match` would select a call whose input is this one field."""
    return is_found(pattern, f'{{"{field}":"{value}"}}')


def call_positions(run: Run, tool: str, input_match: str | None) -> list[int]:
    """The indexes in `run.tool_calls` of the calls to this tool whose compact JSON input matches."""
    # Checked first: with no call to try it on, a bad pattern would pass for "never called".
    if input_match is not None:
        error = javascript.regex_error(input_match)
        if error:
            raise javascript.RegexError(error)
    positions = []
    for position, call in enumerate(run.tool_calls):
        if call.name != tool:
            continue
        if input_match is None or javascript.search(input_match, _as_text(call)) is not None:
            positions.append(position)
    if input_match and positions:
        _note_own_paths(run, input_match, [_as_text(run.tool_calls[position]) for position in positions])
    return positions


def _as_text(call: ToolCall) -> str:
    return javascript.compact(json.dumps(call.input))


def _note_own_paths(run: Run, pattern: str, inputs: list[str]) -> None:
    """Take note if the pattern matched these inputs only by a path into the plugin."""
    demands = current_demands()
    if demands.parts is None:
        return
    without_paths = demands.parts.path_remover(run)
    for text in inputs:
        rest = without_paths(text)
        if rest == text or javascript.search(pattern, rest) is not None:
            demands.matched_a_namesake |= demands.parts.has_namesake(pattern, run)
            return
    demands.note_sight("match")


def call_label(tool: str, input_match: str | None) -> str:
    """How a verdict names a call."""
    if input_match is None:
        return tool
    return f"{tool} with input /{input_match}/"


def describe_call(tool: str, input_match: str | None) -> str:
    """How the description of a grader names a call."""
    if not input_match:
        return tool
    return f"{tool} with input matching /{input_match}/"


def times(count: int) -> str:
    if count == 1:
        return "once"
    return f"{count} times"
