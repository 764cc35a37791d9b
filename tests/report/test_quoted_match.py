"""The report finds a regex's match from the verdict's own words, where V8 would."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_results import case, verdict

from pytest_plugin_eval import Run, javascript
from pytest_plugin_eval.grading.types.regex import grade_regex
from pytest_plugin_eval.report.graded import first_match
from pytest_plugin_eval.results.document import GraderDefinition

PATTERNS = ["a+b", "a|b'", r"\bab", "^ab", "b$", "(?<=b)a", "a(?!b)", r"(a)\1", r"[^ ]\\", 'a"', r"a\nb"]


def shown_match(pattern, text, flags="", explanation=None):
    run = Run.sample(text)
    explanation = explanation or grade_regex(run, pattern, flags, "contains", "last_message").explanation
    grader = GraderDefinition(name="r", type="regex", config={"pattern": pattern, "flags": flags})
    return first_match(case("a", graders=[grader]), verdict("r", explanation=explanation), run)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from(PATTERNS), st.sampled_from(["", "i", "m"]), st.text("aabbA \n'\"\\", max_size=20))
def test_it_is_the_match_that_a_new_search_finds(pattern, flags, text):
    assert shown_match(pattern, text, flags) == shown_match(pattern, text, flags, "it matched so")


@pytest.mark.parametrize(("pattern", "text"), [("hel+o", "oh\nhello hello"), (r"\bcat\b", "a\ncat")])
def test_a_match_with_one_possible_place_needs_no_search(monkeypatch, pattern, text):
    explanation = grade_regex(Run.sample(text), pattern, "", "contains", "last_message").explanation
    monkeypatch.delattr(javascript, "search")

    assert shown_match(pattern, text, explanation=explanation).line == 2
