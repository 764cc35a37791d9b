"""Finds what a run's graders looked at, which the page keeps before anything else."""

from __future__ import annotations

import ast
import posixpath
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading import targets
from pytest_plugin_eval.grading.registry import stored_spec
from pytest_plugin_eval.grading.types.regex import RegexGrader
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_AROUND_A_MATCH = 160
_JUDGED_IMAGE = re.compile(r"^\(the image (.+)\)$", re.MULTILINE)
_FAILED_ASSERT_REGEX = re.compile(
    r"^/(?P<pattern>.*)/(?P<flags>[a-z]*) matched .* in (?P<target>.+), (?:where|wanted) ",
    re.MULTILINE,
)
_STRING_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_POSSIBLY_CUT = 100  # a verdict quotes 200 of JavaScript's code units, and a character may take two
_LOOKS_AROUND = re.compile(r"[$^]|\\[bB]|\(\?<?[=!]")  # also `[^a]`, which only costs time
_QUOTED = re.compile(r"""(?<=["'])[^"'\n]+(?=["'])""")


@dataclass(frozen=True, kw_only=True)
class Match:
    """The first match of a regex grader, with the text around it."""

    line: int
    before: str
    text: str
    after: str


def graded_paths(case: CaseResult, result: RunResult) -> list[str]:
    """The paths that graders name: as a target, as an image for the judge, or in Python source."""
    paths = []
    for definition in case.graders:
        for setting in (definition.config, *definition.config.values()):
            if isinstance(setting, dict) and isinstance(setting.get("path"), str):
                paths.append(setting["path"])
        if definition.type == "python":
            paths += _QUOTED.findall(definition.grader_markdown or "")
    for grader in result.graders:
        paths += _JUDGED_IMAGE.findall(grader.evidence or "")
    return list(dict.fromkeys(map(posixpath.normpath, paths)))


def first_match(case: CaseResult, grader: GraderResult, run: Run) -> Match | None:
    """Where a grader's regex matched. None if it has no pattern, or if the match cannot be found again."""
    if grader.error or " matched " not in grader.explanation:
        return None
    try:
        spec = _stored_regex(case, grader) or _asserted_regex(grader, run)
        if spec is None:
            return None
        return _locate(spec, grader.explanation, targets.text_of(_part_graded(spec, run), spec.target))
    except (AssertionError, LookupError, OSError, SyntaxError, UserError, ValueError):
        return None


def _stored_regex(case: CaseResult, grader: GraderResult) -> RegexGrader | None:
    for definition in case.graders:
        if definition.name == grader.name:
            spec = stored_spec(definition.name, definition.type, definition.config)
            if isinstance(spec, RegexGrader):
                return spec
    return None


def _asserted_regex(grader: GraderResult, run: Run) -> RegexGrader | None:
    """The failed `assert_regex` of a Python grader. Its message does not say which exchange it read."""
    found = _FAILED_ASSERT_REGEX.search(grader.explanation)
    if found is None or len(run.exchanges) > 1:
        return None
    target: object = found["target"]
    if target in run.files.after:
        target = {"path": target}
    return RegexGrader.model_validate({**found.groupdict(), "name": grader.name, "target": target})


def _part_graded(spec: RegexGrader, run: Run) -> Run:
    if not spec.exchange:
        return run
    if spec.exchange < 0:
        return run.exchanges[spec.exchange]
    return run.exchanges[spec.exchange - 1]


def _search(pattern: str, text: str, flags: str) -> str:
    """The start of the first match. JavaScript cuts it by code unit, which may leave half a character."""
    matched = javascript.search(pattern, text, flags) or ""
    return re.sub(r"[\ud800-\udbff\ufffd]+\Z", "", matched)


def _quoted_match(spec: RegexGrader, explanation: str, text: str) -> tuple[int, str] | None:
    """The place and text of the match that the verdict quotes, if that leaves no doubt about the place.

    It mostly does, which spares the controller V8 and its 45 MB.
    """
    quoted = _STRING_LITERAL.match(explanation.removeprefix(f"/{spec.pattern}/{spec.flags} matched "))
    if quoted is None:
        return None
    matched = ast.literal_eval(quoted[0])
    start = text.find(matched)
    if not matched or start < 0 or len(matched) >= _POSSIBLY_CUT:
        return None
    # A pattern that does not look around matches the same words wherever they stand, so at their first place.
    looks_around = "y" in spec.flags or _LOOKS_AROUND.search(spec.pattern)
    if looks_around and text.find(matched, start + 1) >= 0:
        return None
    return start, matched


def _searched_match(spec: RegexGrader, text: str) -> tuple[int, str] | None:
    """The place and text of the first match."""
    matched = _search(spec.pattern, text, spec.flags)
    if not matched:
        return None
    start = text.index(matched)
    if text.find(matched, start + 1) >= 0:
        # `\bcat` does not match the first "cat" of "concat, cat". What follows tells the places apart.
        with_sequel = _search(f"(?:{spec.pattern})[^]{{0,200}}", text, spec.flags) or matched
        start = text.index(with_sequel)
        if len(with_sequel) < _AROUND_A_MATCH and text.endswith(with_sequel):
            start = len(text) - len(with_sequel)
    return start, matched


def _locate(spec: RegexGrader, explanation: str, text: str) -> Match | None:
    found = _quoted_match(spec, explanation, text) or _searched_match(spec, text)
    if found is None:
        return None
    start, matched = found
    end = start + len(matched)
    before = text[max(0, start - _AROUND_A_MATCH) : start]
    after = text[end : end + _AROUND_A_MATCH]
    return Match(
        line=text.count("\n", 0, start) + 1,
        before="\n".join(before.split("\n")[-2:]),
        text=matched,
        after="\n".join(after.split("\n")[:2]),
    )
