"""One entry of `expectations` or `assertions`, as a grader. What cannot be read raises `ValueError`."""

from __future__ import annotations

import json
import re
from typing import Any

from pytest_plugin_eval.grading.settings import (
    ExpectationGrader,
    FileExistsGrader,
    FileTarget,
    GraderSpec,
    OutputGrader,
    RegexGrader,
    ToolUsedGrader,
)
from pytest_plugin_eval.suite.rows.dialects import plain_fields, plain_key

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
_TEXT_TYPE = re.compile(
    r"((content|output|response|text|file|must)_)?"
    r"(i?contains?|includes?|regex|match(es)?|pattern)(_(phrase|text|string|pattern|regex|match|any|all))?"
)
_TOOL_TYPES = ("tool_use", "tool_used", "tool_call", "tool_called")
_OPERAND_KEYS = ("pattern", "regex", "value", "values", "phrase", "substring")
_TEXT_OPTIONS = ("path", "file", "flags", "case_sensitive", "ignore_case", "case_insensitive")


def grader_for(entry: object, name: str) -> GraderSpec:
    if isinstance(entry, str):
        if not entry.strip():
            raise ValueError("is blank; write it, or remove the entry")
        return ExpectationGrader(name=name, criteria=entry.strip())
    if not isinstance(entry, dict):
        raise ValueError('must be a text, or a mapping such as {"text": "..."}')
    fields = plain_fields(entry)
    kind = plain_key(fields.get("type", fields.get("kind", "")))
    if not kind:
        kind = next((key for key in ("contains", "not_contains", "pattern", "regex") if key in fields), "")
        if kind:  # as in {"not_contains": "soup"}
            fields[kind.replace("not_", "").replace("contains", "substring")] = fields.pop(kind)
    if kind in _CODE_TYPES or any(key in fields for key in _CODE_KEYS):
        raise ValueError("runs code, which this file cannot do; write it as a sentence or as a Python grader")
    grader = _exact_grader(kind, fields, name) or _judged_grader(kind, fields, name)
    weight = fields.get("weight", 1)
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 < weight < 1e9:
        raise ValueError(f"has the weight {weight!r}; give a number above 0")
    return grader.model_copy(update={"weight": weight})


def is_plain_word(value: object) -> bool:
    """Such a value is the thing to find. `any secrets` and `no_placeholders` may only describe it."""
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9.]+", value))


def literal_pattern(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def _exact_grader(kind: str, fields: dict[str, Any], name: str) -> GraderSpec | None:
    """None unless the type and every key are understood: an unknown key might turn the meaning round."""
    base, negations = _NEGATION.subn("", "not_content" if kind == "must_not" else kind)
    wanted = negations == 0
    keys = fields.keys() - _LABEL_KEYS - set(_SENTENCE_KEYS)
    if base == "content" or _TEXT_TYPE.fullmatch(base):
        if keys <= {*_OPERAND_KEYS, *_TEXT_OPTIONS}:
            return _text_grader(base, fields, name, wanted=wanted)
    elif base in _TOOL_TYPES:
        tool, pattern = fields.get("tool"), fields.get("pattern", "")
        if keys <= {"tool", "pattern"} and isinstance(tool, str) and isinstance(pattern, str):
            pattern, flags = _in_javascript(pattern)
            if pattern.startswith("^") or pattern.endswith("$"):
                return None  # it would be anchored to the input's JSON, not to the command
            match = f"(?{flags}:{pattern})" if flags else pattern
            bound = None if wanted else 0
            return ToolUsedGrader(name=name, tool=tool, input_match=match or None, min=bound, max=bound)
    elif kind in ("file_exists", "file_created") and keys in ({"path"}, {"file"}, {"value"}):
        path = fields[keys.pop()]
        if isinstance(path, str):
            return FileExistsGrader(name=name, path=path)
    return None


def _text_grader(base: str, fields: dict[str, Any], name: str, *, wanted: bool) -> RegexGrader | None:
    operands = [key for key in _OPERAND_KEYS if key in fields]
    if not operands and base != "content" and is_plain_word(fields.get("text")):
        operands = ["text"]
    path = fields.get("path", fields.get("file"))
    if len(operands) != 1 or not isinstance(path, str | None) or (base.startswith("file") and not path):
        return None
    value = fields[operands[0]]
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and text for text in texts):
        return None
    is_regex = operands[0] in ("pattern", "regex") or re.search("regex|match|pattern", base)
    flags = set(str(fields.get("flags", "")))
    if "icontain" in base or fields.get("case_sensitive") is False:
        flags.add("i")
    if fields.get("ignore_case") or fields.get("case_insensitive"):
        flags.add("i")
    if len(texts) == 1 and is_regex:
        pattern, inline_flags = _in_javascript(texts[0])
        flags |= set(inline_flags)
    elif is_regex:
        return None
    elif len(texts) == 1 or base.endswith("_any") or (not wanted and not base.endswith("_all")):
        pattern = "|".join(map(literal_pattern, texts))
    elif base.endswith("_all"):
        pattern = "^" + "".join(f"(?=[^]*{literal_pattern(text)})" for text in texts)
    else:
        return None  # any of them, or all?
    if not flags <= set("imsu"):
        return None
    grader = RegexGrader if path else OutputGrader
    return grader(
        name=name,
        pattern=pattern,
        flags="".join(sorted(flags)),
        match="contains" if wanted else "not_contains",
        target=FileTarget(path=path) if path else "last_message",
    )


def _in_javascript(pattern: str) -> tuple[str, str]:
    """The pattern and its flags. These files were written for Python or grep."""
    flags = ""
    if inline := re.match(r"\(\?([ims]+)\)", pattern):
        flags, pattern = inline[1], pattern[inline.end() :]
    # JavaScript would take these for plain letters, and so never find a match.
    for token in re.findall(r"\\.|\[:[a-z]+:\]", pattern):
        if token in (r"\A", r"\Z", r"\z", r"\p", r"\P") or token.startswith("[:"):
            raise ValueError(
                f"has {token} in its pattern, which JavaScript reads otherwise; write it without"
            )
    return pattern.replace("(?P<", "(?<"), flags


def _judged_grader(kind: str, fields: dict[str, Any], name: str) -> ExpectationGrader:
    """The judge is given the author's sentence, with every key that might bear on its meaning."""
    sentence_keys = [*_SENTENCE_KEYS, "value", "prompt"] if kind in _JUDGED_TYPES else _SENTENCE_KEYS
    sentences = {key: fields[key].strip() for key in sentence_keys if isinstance(fields.get(key), str)}
    if not any(sentences.values()):
        what = f"of type {kind!r} " if kind else ""
        raise ValueError(
            f"{what}cannot be checked as it is written; say what must hold in 'text', "
            "or use the type contains, not_contains, regex, tool_use or file_exists"
        )
    criteria = "\n".join(dict.fromkeys(sentences.values()))
    details = {key: value for key, value in fields.items() if key not in _LABEL_KEYS and key not in sentences}
    if kind and (details or _TEXT_TYPE.fullmatch(kind) or re.search("not?_|neg|absen|forbid|exclu", kind)):
        details = {"type": kind, **details}
    if details:
        criteria += f"\nThe author's details of this check: {json.dumps(details, ensure_ascii=False)}"
    return ExpectationGrader(name=name, criteria=criteria)
