"""Assertions that look for a text or a pattern, such as `{"type": "contains", "value": "rye"}`."""

from __future__ import annotations

import re
from typing import Any

from pytest_plugin_eval.grading.targets import FileTarget
from pytest_plugin_eval.grading.types.output import OutputGrader
from pytest_plugin_eval.grading.types.regex import RegexGrader

TEXT_TYPE = re.compile(
    r"((content|output|response|text|file|must)_)?"
    r"(i?contains?|includes?|regex|match(es)?|pattern)(_(phrase|text|string|pattern|regex|match|any|all))?"
)
_OPERAND_KEYS = ("pattern", "regex", "value", "values", "phrase", "substring")
TEXT_KEYS = frozenset(
    {*_OPERAND_KEYS, "path", "file", "flags", "case_sensitive", "ignore_case", "case_insensitive"}
)


def text_grader(kind: str, fields: dict[str, Any], name: str, *, wanted: bool) -> RegexGrader | None:
    """None if the meaning is not certain. For `not_regex`, `kind` is `regex` and `wanted` is false."""
    operand = _operand_key(kind, fields)
    path = fields.get("path", fields.get("file"))
    if operand is None or not isinstance(path, str | None) or (kind.startswith("file") and not path):
        return None
    texts = fields[operand]
    if not isinstance(texts, list):
        texts = [texts]
    if not all(isinstance(text, str) and text for text in texts):
        return None

    flags = _flags(kind, fields)
    pattern: str | None
    if operand in ("pattern", "regex") or re.search("regex|match|pattern", kind):
        if len(texts) != 1:
            return None
        pattern, inline_flags = in_javascript(texts[0])
        flags.update(inline_flags)
    else:
        pattern = _pattern_for_texts(kind, texts, wanted=wanted)
    if pattern is None or not flags <= set("imsu"):
        return None

    settings: dict[str, Any] = {
        "name": name,
        "pattern": pattern,
        "flags": "".join(sorted(flags)),
        "match": "contains" if wanted else "not_contains",
    }
    if path:
        return RegexGrader(**settings, target=FileTarget(path=path))
    return OutputGrader(**settings, target="last_message")


def is_plain_word(value: object) -> bool:
    """Such a value is the thing to find. `any secrets` and `no_placeholders` may only describe it."""
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9.]+", value))


def literal_pattern(text: str) -> str:
    """A JavaScript pattern that matches this text."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def in_javascript(pattern: str) -> tuple[str, str]:
    """A pattern that was written for Python or grep, as a JavaScript pattern and its flags."""
    flags = ""
    inline = re.match(r"\(\?([ims]+)\)", pattern)
    if inline:
        flags = inline[1]
        pattern = pattern[inline.end() :]
    # JavaScript would take these for plain letters, and so never find a match.
    for token in re.findall(r"\\.|\[:[a-z]+:\]", pattern):
        if token in (r"\A", r"\Z", r"\z", r"\p", r"\P") or token.startswith("[:"):
            raise ValueError(
                f"has {token} in its pattern, which JavaScript reads otherwise; write it without"
            )
    return pattern.replace("(?P<", "(?<"), flags


def _operand_key(kind: str, fields: dict[str, Any]) -> str | None:
    """The one key that holds what to look for."""
    keys = [key for key in _OPERAND_KEYS if key in fields]
    if len(keys) == 1:
        return keys[0]
    if not keys and kind != "content" and is_plain_word(fields.get("text")):
        return "text"
    return None


def _flags(kind: str, fields: dict[str, Any]) -> set[str]:
    flags = set(str(fields.get("flags", "")))
    if "icontain" in kind or fields.get("case_sensitive") is False:
        flags.add("i")
    if fields.get("ignore_case") or fields.get("case_insensitive"):
        flags.add("i")
    return flags


def _pattern_for_texts(kind: str, texts: list[str], *, wanted: bool) -> str | None:
    """None for several wanted texts, unless the type says whether any or all of them are meant."""
    literals = list(map(literal_pattern, texts))
    if len(literals) > 1 and kind.endswith("_all"):
        return "^" + "".join(f"(?=[^]*{literal})" for literal in literals)
    if len(literals) == 1 or kind.endswith("_any") or not wanted:
        return "|".join(literals)
    return None
