"""Tells a file of many cases from another tool's file and from data, by its name and its shape."""

from __future__ import annotations

import enum
import re
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.reading.documents import (
    Document,
    read_json,
    read_json_lines,
    read_yaml,
    text_or_nothing,
)
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.rows.dialects import (
    ANSWER_KEYS,
    EXPECTATION_KEYS,
    PROMPT_KEYS,
    WrittenRow,
    written_rows,
)
from pytest_plugin_eval.suite.rows.homes import loose_home

_READERS = {".json": read_json, ".jsonl": read_json_lines, ".yaml": read_yaml, ".yml": read_yaml}
_HAS_PROMPT = re.compile(rf"""\b({"|".join(PROMPT_KEYS)})["'”]?\s*:""", re.IGNORECASE)
_HAS_CHECK = re.compile(r"""\b(should|expect|assert|ground_truth|checks|rubric)\w*["'”]?\s*:""")
_HAS_RESULTS = re.compile(r'"(trigger_rate|pass_rate|passed)"\s*:\s*[\dtf]')
_PROSE_EVALS = re.compile(
    r"(.*[-_.])?(evals|triggers?([-_](evals?|tests|cases|queries))?)\.(md|csv|toml|txt)"
)


class Shape(enum.Enum):
    """What a file is taken for."""

    CASES = enum.auto()  # collected; what is wrong in it is an error
    LOOKALIKE = enum.auto()  # left out, with a warning
    OTHER = enum.auto()


def read_collection(path: Path) -> Document:
    return _READERS[path.suffix.lower()](path)


def shape_of(path: Path, *, in_plugin: bool = True) -> Shape:
    """Many tools keep questions and answers, so outside a plugin a file must say that it tests a skill."""
    name = layout.canonical(path.name)
    if name in (*layout.ROUTING_FILES, layout.TRIGGER_FILE):
        return Shape.CASES
    if path.suffix.lower() not in _READERS:
        if in_plugin and _PROSE_EVALS.fullmatch(name.lower()):
            return Shape.LOOKALIKE
        return Shape.OTHER
    if name in layout.NEVER_COLLECTIONS or name.endswith(".schema.json"):
        return Shape.OTHER
    is_named = layout.is_named_for_evals(name)
    if not is_named and not in_plugin:  # another tool's data may be thousands of files
        return Shape.OTHER
    has_cases_in_text = mentions_cases(path)
    if not is_named and not has_cases_in_text:
        return Shape.OTHER
    try:
        data = read_collection(path).data
    except LoadError:
        if name == layout.EVALS_FILE or (in_plugin and is_named and has_cases_in_text):
            return Shape.CASES
        return Shape.LOOKALIKE if in_plugin else Shape.OTHER
    rows = written_rows(data)
    if name == layout.EVALS_FILE and isinstance(data, dict) and isinstance(data.get("evals"), list):
        return Shape.CASES
    is_result = not is_named and _HAS_RESULTS.search(text_or_nothing(path))
    if is_result:
        return Shape.OTHER
    is_ours = in_plugin or name == layout.EVALS_FILE
    if any(_is_case(row, path, is_ours=is_ours, is_named=is_named) for row in rows):
        return Shape.CASES
    return Shape.LOOKALIKE if is_ours else Shape.OTHER


def is_loose_eval_file(path: Path) -> bool:
    """Whether this file holds cases of the skill or plugin beside it, outside any eval directory."""
    return loose_home(path) is not None and shape_of(path) is Shape.CASES


def is_record_of_a_row(row: WrittenRow) -> bool:
    """Whether the row is a whole file, as skill-creator writes one for a row of another file."""
    return not row.keys and row.has_key("eval_id")


def _is_case(row: WrittenRow, path: Path, *, is_ours: bool, is_named: bool) -> bool:
    if row.prompt_key is None:
        return False
    if is_record_of_a_row(row):
        # Imported late, here and below: it brings in the graders, which a run without evals never needs.
        from pytest_plugin_eval.suite.rows.records import is_case_of_its_own

        return is_ours and is_case_of_its_own(row, path)
    if row.skill or row.has_key("should_trigger") or row.has_key("expected_skill"):
        return True
    if row.named_agent and row.named_agent.is_path and row.named_agent.text.endswith(".md"):
        return True
    if not is_ours:
        return False
    if "trigger" in path.name.lower() and (row.fires is not None or row.has_key("expected")):
        return True
    if row.keys and str(row.keys[0]).endswith("evals"):
        return True
    # Nothing says that the row is about a skill, so it must be plain. Any tool may write `input`.
    if row.prompt_key == "input":
        return False
    fields = row.fields
    if fields.keys() & EXPECTATION_KEYS:
        from pytest_plugin_eval.suite.rows.checks import can_be_graded

        return can_be_graded(row)
    return is_named and any(key in fields for key in ANSWER_KEYS if key != "expected")


def mentions_cases(path: Path) -> bool:
    """Whether its text has keys such as eval files have, whatever its form."""
    text = text_or_nothing(path)
    return "should_trigger" in text or bool(_HAS_PROMPT.search(text) and _HAS_CHECK.search(text))
