from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.mocks.expect import read_guards, violation
from pytest_plugin_eval.reading import core_yaml
from pytest_plugin_eval.reading.documents import Document

TEXTS = st.text("/\\[]()|^$*+?.a0is{},", max_size=8) | st.sampled_from(["string", "number", "/a/", "a.0"])
SCALARS = st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS | st.text()
VALUES = st.recursive(
    st.none() | SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def read(expect):
    problems = []
    guards = read_guards(Document(path=Path("t.md"), data={"expect": expect}), problems)
    return guards, problems


@pytest.mark.parametrize(
    ("written", "accepted", "refused"),
    [
        ("string", ["", "a"], [1, None, ["a"]]),
        ("number", [0, 1.5], ["1", True]),
        ("boolean", [False], [0, "true"]),
        ("array", [[]], [{}, "[]"]),
        ("object", [{}], [[], None]),
        ("1.50", [1.5, "1.5"], ["1.50", [1.5]]),
        ("true", [True, "true"], [1, "True"]),
        ("'null'", ["null"], [None]),
        ("[low, 1, string, /a/]", ["low", "1", 1, "string", "/a/"], ["a", "LOW", ["low"]]),
        ("/^a.b/is", ["A\nBc"], ["ba.b", ["a.b"]]),
        (r"/\d$/", [12, "a1"], ["1a", "\u0661"]),
        (r"/[(|]\(/", ["(("], ["("]),
        ("//", ["//"], ["a"]),
        ("{b.0: 1, c: {d: string}}", [{"b": [1], "c": {"d": ""}}], [{"b": [1]}, {"b": [2], "c": {"d": ""}}]),
    ],
)
def test_guards(written, accepted, refused):
    guards, problems = read(core_yaml.load(f"a: {written}"))
    assert not problems
    assert [value for value in accepted + refused if not violation(guards, {"a": value})] == accepted
    assert "(missing)" in violation(guards, {})


def test_the_reason_names_the_field_and_stays_short():
    guards, _ = read({"priority": ["low", "high"]})
    assert violation(guards, {"priority": "x"}).endswith('priority = "x" is not one of [low, high]')
    assert len(violation(guards, {"priority": "x" * 100_000})) < 300


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "is empty"),
        ("[]", "empty list"),
        ("[null]", "only texts, numbers and booleans"),
        ("[[a]]", "only texts, numbers and booleans"),
        (".inf", "finite number"),
        ("/usr/bin", "write ['/usr/bin']"),
        ("/a/g", "only flags are i and s"),
        ("/[/", "Invalid regular expression"),
        *((pattern, "no groups") for pattern in ("/(a)/", "/a|b/", r"/a\1/", "/a(?=b)/")),
    ],
)
def test_mistakes(written, message):
    _, [problem] = read(core_yaml.load(f"a: {written}"))
    assert problem.severity == "error"
    assert message in problem.message


def test_a_type_of_another_language_is_a_literal_with_a_warning():
    guards, [problem] = read({"n": "integer"})
    assert problem.severity == "warning"
    assert "write number" in problem.message
    assert violation(guards, {"n": 1})
    assert not violation(guards, {"n": "integer"})


@quick
@given(expected=VALUES | TEXTS.map("/{}/".format), value=VALUES)
def test_any_guard_is_refused_or_gives_a_verdict(expected, value):
    guards, problems = read({"a": expected})
    assert guards or problems or isinstance(expected, dict)
    assert (violation(guards, {"a": value}) or "the input breaks").startswith("the input breaks")


@quick
@given(value=SCALARS)
def test_a_listed_value_accepts_itself(value):
    guards, _ = read({"a": [value]})
    assert violation(guards, {"a": value}) is None
    assert violation(guards, {"a": [value]})
