"""Reads criteria and `assert` statements for a demand that a named part of the plugin was used."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping

_USE = (
    r"\b(us(e[sd]?|ing)|invok(e[sd]?|ing)|call(s|ed|ing)?|load(s|ed|ing)?|select(s|ed)?|cho(oses?|sen?)"
    r"|trigger(s|ed)?|activate[sd]?|fire[sd]?|runs?|ran|launch(es|ed)?|spawn(s|ed)?|dispatch(es|ed)?"
    r"|delegat(e[sd]?|ing)|hand(s|ed)?|consult(s|ed)?|via)\b"
)
_SENTENCE_END = re.compile(r"[.;!?](?:\s+|$)|\n\s*(?:\n|[-*]\s|\d+[.)]\s)")
_LEAVES_A_CHOICE = re.compile(
    r"\b(or|may|might|can|could|whether|optional(ly)?|ideally|bonus|regardless|need not|needn't"
    r"|required|necessary|have to|matters?|fine|acceptable|such as|for example|for instance|even if"
    r"|how to|suggests?|recommends?|explains?|describes?|mentions?|tells?)\b"
)
_NEGATION = re.compile(r"\b(not|no|never|without|unless|avoids?|fails?|instead of|rather than)\b|n't\b")
_RUN_PARTS = ("skills", "subagents", "tool_calls", "mock_calls")
_OPENS_ANOTHER_WAY = (ast.Not, ast.NotIn, ast.NotEq, ast.Or, ast.IfExp, ast.Lt, ast.LtE, ast.Is)


def criteria_require(criteria: str, names_by_kind: Mapping[str, Collection[str]]) -> bool:
    """Whether a sentence demands the use of one of these parts, as "Delegates to the reviewer agent" does.

    A kind is `skill`, `agent` or `tool`. When in doubt, the answer is no.
    """
    text = re.sub(r"[`\"]|\*\*|(?<!\w)'|'(?!\w)", "", criteria.lower())
    text = text.replace("e.g.", "for example")
    named = _naming_pattern(names_by_kind, text)
    if not named:
        return False
    active = rf"{_USE}(\s+\S+){{0,5}}?\s+({named})"
    passive = rf"({named})\s+((is|was|gets?|got|has|been|must|should|be|not|never)\s+)+{_USE}"
    for sentence in _SENTENCE_END.split(text):
        found = re.search(f"{active}|{passive}", sentence)
        if found and _is_a_demand(sentence, found.end()):
            return True
    return False


def _naming_pattern(names_by_kind: Mapping[str, Collection[str]], text: str) -> str:
    """A regex for the ways in which `text` may name a part. A plain word names one only beside its kind."""
    ways = []
    for kind, names in names_by_kind.items():
        kind_word = rf"(sub-?|mcp )?{kind}"
        for name in names:
            last_word = re.split(":|__", name.lower())[-1]
            if last_word not in text:  # the pattern is slow to compile
                continue
            bare = re.escape(last_word)
            ways += [re.escape(name.lower()), rf"{bare}\s+{kind_word}", rf"{kind_word}\s+(named\s+)?{bare}"]
            if kind == "tool" and "_" in bare:
                ways.append(bare)
    if not ways:
        return ""
    return rf"(?<![\w-])/?({'|'.join(ways)})(?![\w-]|'s)"


def _is_a_demand(sentence: str, end_of_use: int) -> bool:
    """False for a choice, a condition or a ban. Two negations make a demand: "FAIL if it is not used"."""
    if _LEAVES_A_CHOICE.search(sentence):
        return False
    verdict = re.search(r"\b(pass|fail)(e?s)?\b", sentence)
    if re.search(r"\b(if|when)\b", sentence[:end_of_use]) and not verdict:
        return False
    negations = len(_NEGATION.findall(sentence[:end_of_use]))
    if verdict and verdict[1] == "fail" and verdict.start() > end_of_use:
        negations += 1
    return negations % 2 == 0


def assertion_requires(statement: ast.stmt, names: Collection[str]) -> bool:
    """Whether this is an `assert` that a run used one of these parts: `assert "demo:greet" in run.skills`."""
    if not isinstance(statement, ast.Assert):
        return False
    if isinstance(statement.test, ast.Attribute):
        return ast.unparse(statement.test) == "run.skills"
    reads_parts = False
    names_one = False
    for node in ast.walk(statement.test):
        if isinstance(node, _OPENS_ANOTHER_WAY):
            return False
        if isinstance(node, ast.Attribute) and node.attr in _RUN_PARTS:
            reads_parts = True
        if isinstance(node, ast.Name) and node.id == "all":
            return False  # true of a run with no calls
        if isinstance(node, ast.Compare) and ast.unparse(node).endswith(("== 0", "== []", "== False")):
            return False
        if isinstance(node, ast.Constant) and node.value in names:
            names_one = True
    return reads_parts and names_one
