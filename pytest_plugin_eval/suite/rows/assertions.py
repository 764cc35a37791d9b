"""One entry of `expectations` or `assertions`, as a grader. What cannot be read raises `ValueError`."""

from __future__ import annotations

import json
import re
from typing import Any

from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.grading.types.expectation import ExpectationGrader
from pytest_plugin_eval.grading.types.file_exists import FileExistsGrader
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader
from pytest_plugin_eval.suite.rows.dialects import plain_fields, plain_key
from pytest_plugin_eval.suite.rows.text_assertions import TEXT_KEYS, TEXT_TYPE, in_javascript, text_grader

_SENTENCE_KEYS = (
    "text",
    "description",
    "assertion",
    "expectation",
    "criterion",
    "criteria",
    "statement",
    "check",
    "rubric",
)
_LABEL_KEYS = frozenset(
    {"id", "name", "type", "kind", "category", "tags", "weight", "severity", "priority", "critical"}
    | {"note", "notes", "reason", "rationale", "why", "passed", "evidence"}
)
_CODE_KEYS = ("command", "cmd", "script", "code", "run")
_CODE_TYPES = ("script", "command", "shell", "bash", "python", "javascript")
_JUDGED_TYPES = ("llm", "llm_rubric", "llm_judge", "judge", "rubric", "semantic")
_NEGATION = re.compile(r"(?:^|(?<=_))(?:does_not|must_not|not|no)_")
_PATTERN_PART = re.compile(r'\\.|\[(?:\\.|[^\]\\])*\]|"')  # an escape, a class or a quote
_TOOL_TYPES = ("tool_use", "tool_used", "tool_call", "tool_called")
# In `{"not_contains": "soup"}` the key is the type. Each is listed with the key that its value belongs under.
_TYPES_AS_KEYS = {
    "contains": "substring",
    "not_contains": "substring",
    "pattern": "pattern",
    "regex": "regex",
}


def grader_for(entry: object, name: str) -> GraderSpec:
    """A grader that needs no judge if the entry's meaning is certain, and otherwise a judged one."""
    if isinstance(entry, str):
        if not entry.strip():
            raise ValueError("is blank; write it, or remove the entry")
        return ExpectationGrader(name=name, criteria=entry.strip())
    if not isinstance(entry, dict):
        raise ValueError('must be a text, or a mapping such as {"text": "..."}')
    fields = plain_fields(entry)
    kind = plain_key(fields.get("type", fields.get("kind", "")))
    for key, operand_key in _TYPES_AS_KEYS.items():
        if not kind and key in fields:
            kind = key
            fields[operand_key] = fields.pop(key)
    if kind in _CODE_TYPES or fields.keys() & _CODE_KEYS:
        raise ValueError("runs code, which this file cannot do; write it as a sentence or as a Python grader")
    grader = _exact_grader(kind, fields, name) or _judged_grader(kind, fields, name)
    weight = fields.get("weight", 1)
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 < weight < 1e9:
        raise ValueError(f"has the weight {weight!r}; give a number above 0")
    return grader.model_copy(update={"weight": weight})


def _exact_grader(kind: str, fields: dict[str, Any], name: str) -> GraderSpec | None:
    """None unless the type and every key are understood: an unknown key might turn the meaning round."""
    if kind == "must_not":
        kind = "not_content"
    base, negations = _NEGATION.subn("", kind)
    wanted = negations == 0
    keys = fields.keys() - _LABEL_KEYS - set(_SENTENCE_KEYS)
    if (base == "content" or TEXT_TYPE.fullmatch(base)) and keys <= TEXT_KEYS:
        return text_grader(base, fields, name, wanted=wanted)
    if base in _TOOL_TYPES and keys <= {"tool", "pattern"}:
        return _tool_grader(fields, name, wanted=wanted)
    if kind in ("file_exists", "file_created") and keys in ({"path"}, {"file"}, {"value"}):
        path = fields[keys.pop()]
        if isinstance(path, str):
            return FileExistsGrader(name=name, path=path)
    return None


def _tool_grader(fields: dict[str, Any], name: str, *, wanted: bool) -> ToolUsedGrader | None:
    tool = fields.get("tool")
    pattern = fields.get("pattern", "")
    if not isinstance(tool, str) or not isinstance(pattern, str):
        return None
    pattern, flags = in_javascript(pattern)
    if pattern.startswith("^") or pattern.endswith("$"):
        return None  # it would be anchored to the input's JSON, not to the command
    pattern = _PATTERN_PART.sub(_allow_escaped_quote, pattern)
    if flags:
        pattern = f"(?{flags}:{pattern})"
    if wanted:
        return ToolUsedGrader(name=name, tool=tool, input_match=pattern or None)
    return ToolUsedGrader(name=name, tool=tool, input_match=pattern or None, min=0, max=0)


def _allow_escaped_quote(part: re.Match[str]) -> str:
    """The pattern is tried on the input's JSON, where a command's quotes have a backslash before them."""
    if part[0] in ('"', r"\""):
        return r'(?:\\?")'
    if part[0].startswith("[") and not part[0].startswith("[^") and '"' in part[0]:
        return rf'(?:\\"|{part[0]})'
    return part[0]


def _judged_grader(kind: str, fields: dict[str, Any], name: str) -> ExpectationGrader:
    """The judge is given the author's sentence, with every key that might bear on its meaning."""
    sentence_keys = list(_SENTENCE_KEYS)
    if kind in _JUDGED_TYPES:
        sentence_keys += ["value", "prompt"]
    sentences = {}
    for key in sentence_keys:
        if isinstance(fields.get(key), str):
            sentences[key] = fields[key].strip()
    if not any(sentences.values()):
        what = f"of type {kind!r} " if kind else ""
        raise ValueError(
            f"{what}cannot be checked as it is written; say what must hold in 'text', "
            "or use the type contains, not_contains, regex, tool_use or file_exists"
        )

    details = {}
    for key, value in fields.items():
        if key not in _LABEL_KEYS and key not in sentences:
            details[key] = value
    if kind and (details or TEXT_TYPE.fullmatch(kind) or re.search("not?_|neg|absen|forbid|exclu", kind)):
        details = {"type": kind, **details}
    criteria = "\n".join(dict.fromkeys(sentences.values()))
    if details:
        criteria += f"\nThe author's details of this check: {json.dumps(details, ensure_ascii=False)}"
    return ExpectationGrader(name=name, criteria=criteria)
